"""Move the target for changes that have passed, and tell each ticket what became of it."""

from contextlib import suppress

from msgspec.structs import replace

from gitloop.checks.gate import Gate
from gitloop.checks.redact import without_paths
from gitloop.errors import Blocked, LoopError
from gitloop.execution import site
from gitloop.git import refs
from gitloop.git import target as targets
from gitloop.git.remote import PushFailed
from gitloop.git.repo import Repo
from gitloop.landing import assigned, journal, upstream, waiting
from gitloop.landing.journal import WATCH, Landing, Watch
from gitloop.landing.judge import Judge, Unexplained, describe
from gitloop.landing.postmerge import FollowUp
from gitloop.landing.result import IN_THE_WAY, Refused, Result, from_error
from gitloop.landing.ticket import Ticket
from gitloop.receipts.record import Approval, Receipt
from gitloop.receipts.store import Receipts
from gitloop.tasks import record as tasks
from gitloop.tasks.record import VERDICTS, Verdict


def publish(gate: Gate, landings: list[Landing]) -> list[Result] | None:
    """The caller holds the queue. None if the target has moved. The results go to whoever waits for the tickets too."""
    *earlier, last = landings
    for landing in landings:
        landing.receipt.pushed = bool(landing.ticket.remote)
    repo, watch = gate.repo, Watch(ticket=last.ticket, receipt=last.receipt, earlier=earlier)
    WATCH.put(repo, "watch", watch, keeps=last.receipt.commit)
    try:
        moved = journal.publish(repo, *(landing.receipt for landing in landings), remote=last.ticket.remote)
    except (LoopError, OSError):
        if not journal.MOVE.get(repo, "move"):
            WATCH.delete(repo, "watch")
        raise
    if not moved:
        WATCH.delete(repo, "watch")
    return finish(gate.at(watch.ticket.site), watch) if moved else None


def finish(gate: Gate, watch: Watch) -> list[Result]:
    """All that follows the move."""
    repo, follow_up = gate.repo, FollowUp(gate, watch)
    try:
        follow_up.run()
    except (LoopError, OSError) as error:
        if journal.MOVE.get(repo, "move"):
            raise
        if site.is_unreachable(error):
            message = f"{watch.ticket.name} has landed, and the next landing runs its post-merge checks: {error}"
            raise Blocked(site.UNREACHABLE, message, "git loop status") from None
        # Trying again would fail again, and keep the queue from everyone, `rollback` included.
        for result in follow_up.results.values():
            result.warnings.append(f"the post-merge checks could not run: {error}")
    if watch.ticket.remote and follow_up.has_recorded and (trouble := upstream.share_notes(repo, watch.ticket.remote)):
        follow_up.results[watch.receipt.id].warnings.append(trouble)
    for landing, result in zip(watch.landings, follow_up.results.values(), strict=True):
        conclude(repo, landing.ticket, result, [])
        if result.outcome == "landed" and repo.ref(audit := tasks.AUDITS + tasks.verdict_key(landing.ticket.branch)):
            refs.write(repo, audit, None)
        if result.code != IN_THE_WAY:  # or it is still in the queue, and gets another turn
            waiting.answer(repo, landing.ticket, result)
    WATCH.delete(repo, "watch")
    return list(follow_up.results.values())


def turn_away(judge: Judge, error: Refused | LoopError | OSError) -> Result:
    repo, ticket, result = judge.repo, judge.ticket, _refusal(judge, error)
    if result.is_a_judgement:
        result.receipt = write_judgement(repo, ticket, result)
    waiting.answer(repo, ticket, conclude(repo, ticket, result, judge.approvals))
    return result


def check(gate: Gate, ticket: Ticket) -> tuple[Result, Receipt | None]:
    """With a pass comes the receipt that a landing would get."""
    repo, judge, receipt = gate.repo, Judge(gate, ticket, to_land=False), None
    try:
        receipt = judge.judge(targets.tip(repo, ticket.target))
        result = describe(receipt, "passed", f"would land on {ticket.target}")
        result.next = [ticket.land_command(repo)]
    except (Refused, LoopError, OSError) as error:
        result = _refusal(judge, error)
    return conclude(repo, ticket, result, judge.approvals), receipt


def _refusal(judge: Judge, error: Refused | LoopError | OSError) -> Result:
    if isinstance(error, Unexplained):
        with suppress(LoopError, OSError):
            judge.explain(error)
    result = from_error(error)
    if isinstance(error, PushFailed) and error.by_remote and "refs/notes/" in error.message:
        result.message += ". If the remote takes no notes, land without --push, and push the branch yourself"
        result.next = [replace(judge.ticket, remote=None).land_command(judge.repo)]
    elif isinstance(error, PushFailed) and error.by_remote:
        result.message += (
            f". If {judge.ticket.target} is protected, land on another branch and open a pull request from it"
        )
        result.next = [upstream.by_pull_request(judge.repo, judge.ticket)]
    elif result.outcome == "deferred":
        result.next = [*result.next, judge.ticket.land_command(judge.repo)]
    return result


def conclude(repo: Repo, ticket: Ticket, result: Result, approvals: list[Approval]) -> Result:
    """Name the result, and keep it for `status`."""
    result.name, result.target, result.head = ticket.name, ticket.target, ticket.head
    key = tasks.verdict_key(ticket.branch)
    hold = result.hold if result.receipt else None  # `check` asks for no landing
    if result.hold and not hold and (last := VERDICTS.get(repo, key)) and last.hold and last.head == ticket.head:
        return result
    if result.outcome == "deferred" and approvals:  # so that the person who approved it sees that, and can try again
        hold = approvals[-1]
    if approvals or hold or (ticket.task and tasks.find(repo, ticket.name)):
        tip = repo.branch(ticket.target) or ticket.head
        verdict = Verdict(
            head=ticket.head,
            base=tip,
            outcome=result.outcome,
            code=result.code,
            receipt=result.receipt,
            reviewer=ticket.reviewer,
            approvals=approvals,
            name=ticket.name,
            target=ticket.target,
            reason=without_paths(result.message),
            options=ticket.options,
            hold=hold,
        )
        VERDICTS.put(repo, key, verdict, keeps=ticket.head)
    else:
        VERDICTS.delete(repo, key)
    return result


def write_judgement(repo: Repo, ticket: Ticket, result: Result) -> str:
    receipt = Receipt(
        kind="judgement",
        name=ticket.name,
        target=ticket.target,
        commit=ticket.head,
        tree=repo.tree(ticket.head),
        base=targets.tip(repo, ticket.target),
        head=ticket.head,
        checks=result.checks,
        rules=result.rules,
        review=result.review,
        task=ticket.task.id if ticket.task else None,
        outcome=result.outcome,
        code=result.code,
        reason=without_paths(result.message),
    )
    Receipts(repo).write(assigned.stamped(receipt, ticket.assignment))
    return receipt.id
