"""Land one ticket, or say what landing it would do."""

from gitloop.checks.gate import Gate
from gitloop.checks.redact import without_paths
from gitloop.errors import LoopError
from gitloop.escapes import surface
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.landing import assigned, journal, postmerge, waiting
from gitloop.landing.journal import WATCH, Watch
from gitloop.landing.judge import Judge, describe
from gitloop.landing.result import MOST_TRIES, Refused, Result, from_error, keeps_moving, refuse
from gitloop.landing.ticket import Ticket
from gitloop.receipts.record import Approval, Receipt
from gitloop.receipts.store import Receipts
from gitloop.tasks import record as tasks
from gitloop.tasks.record import VERDICTS, Verdict


def land(gate: Gate, ticket: Ticket) -> None:
    """The caller holds the queue. The result goes to whoever waits for the ticket."""
    repo, judge = gate.repo, Judge(gate, ticket, to_land=True)
    try:
        watch = _judge_and_publish(repo, judge, ticket)
    except (Refused, LoopError, OSError) as error:
        if journal.MOVE.get(repo, "move"):
            raise  # half done: only recovery can tell what happened
        result = _refusal(repo, ticket, error)
        if result.outcome in ("rejected", "held") or (result.outcome == "unchanged" and result.commit):
            result.receipt = write_judgement(repo, ticket, result)
        waiting.answer(repo, ticket, conclude(repo, ticket, result, judge.approvals))
        WATCH.delete(repo, "watch")
    else:
        finish(gate, watch)


def _judge_and_publish(repo: Repo, judge: Judge, ticket: Ticket) -> Watch:
    for _ in range(MOST_TRIES):
        receipt = judge.judge(targets.tip(repo, ticket.target))
        if not waiting.is_wanted(repo, ticket):
            raise refuse("deferred", "interrupted", "its caller stopped waiting")
        watch = Watch(ticket=ticket, receipt=receipt)
        WATCH.put(repo, "watch", watch, keeps=receipt.commit)
        if journal.publish(repo, receipt):
            return watch
    raise keeps_moving(ticket.target)


def finish(gate: Gate, watch: Watch) -> Result:
    """All that follows the move."""
    repo, ticket = gate.repo, watch.ticket
    try:
        result = postmerge.follow_up(gate, watch)
    except (LoopError, OSError) as error:
        if journal.MOVE.get(repo, "move"):
            raise
        # Trying again would fail again, and keep the queue from everyone, `rollback` included.
        result = describe(watch.receipt, "landed", f"landed on {ticket.target} as {watch.receipt.commit[:7]}")
        result.warnings.append(f"the post-merge checks could not run: {error}")
    conclude(repo, ticket, result, [])
    if result.outcome == "landed":
        surface.forget(repo, ticket.branch)
    waiting.answer(repo, ticket, result)
    WATCH.delete(repo, "watch")
    return result


def check(gate: Gate, ticket: Ticket) -> tuple[Result, Receipt | None]:
    """With a pass comes the receipt that a landing would get."""
    repo, judge, receipt = gate.repo, Judge(gate, ticket, to_land=False), None
    try:
        receipt = judge.judge(targets.tip(repo, ticket.target))
        result = describe(receipt, "passed", f"would land on {ticket.target}")
        result.next = [ticket.land_command(repo)]
    except (Refused, LoopError, OSError) as error:
        result = _refusal(repo, ticket, error)
    return conclude(repo, ticket, result, judge.approvals), receipt


def _refusal(repo: Repo, ticket: Ticket, error: Refused | LoopError | OSError) -> Result:
    result = from_error(error)
    if result.outcome == "deferred":
        result.next = [*result.next, ticket.land_command(repo)]
    return result


def conclude(repo: Repo, ticket: Ticket, result: Result, approvals: list[Approval]) -> Result:
    """Name the result, and keep it for `status`."""
    result.name, result.target, result.head = ticket.name, ticket.target, ticket.head
    key = tasks.verdict_key(ticket.branch)
    if approvals or (ticket.task and tasks.find(repo, ticket.name)):
        tip = repo.branch(ticket.target) or ticket.head
        verdict = Verdict(
            head=ticket.head,
            base=tip,
            outcome=result.outcome,
            code=result.code,
            receipt=result.receipt,
            approvals=approvals,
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
