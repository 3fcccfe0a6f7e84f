"""`check` and `land`, from the names that a user gave to their results."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from gitloop import progress
from gitloop.checks import gate as gates
from gitloop.errors import LoopError, command, listing
from gitloop.git import remote as remotes
from gitloop.git import target as targets
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.landing import land as landing
from gitloop.landing import queue, recovery, rollback, speculation, upstream, whole
from gitloop.landing.result import Refused, Result, from_error
from gitloop.landing.ticket import Ticket, pin
from gitloop.policy import load
from gitloop.receipts import history
from gitloop.receipts.record import Approval
from gitloop.receipts.store import Receipts
from gitloop.tasks import lineage, remove
from gitloop.tasks import record as tasks

if TYPE_CHECKING:
    from gitloop.workers.consult import Meter


def check(
    repo: Repo, name: str, target: str | None, *, use_cache: bool, cluster: str | None, meter: "Meter | None" = None
) -> Result:
    """With a run's `meter`, the task's reviewer is asked too."""
    ticket = replace(pin(repo, name, target, cluster), use_cache=use_cache)
    _require_policy(repo, ticket)
    if refused := _uncommitted(repo, ticket):
        return refused
    result = _examined(repo, ticket, _reviewer_of(ticket) if meter else None, meter)
    if not meter:
        _warn_of_halves(repo, ticket, result, whole.brought_along(repo, [ticket])[ticket.id])
    return result


def _warn_of_halves(repo: Repo, ticket: Ticket, result: Result, others: dict[str, int]) -> None:
    result.warnings += whole.left_out(repo, ticket)
    for name, count in others.items():
        result.warnings.append(f"it holds {count} commit(s) of the task {name}, which had not landed")


def _reviewer_of(ticket: Ticket) -> str | None:
    return ticket.assignment.reviewer if ticket.assignment else None


def _examined(repo: Repo, ticket: Ticket, reviewer: str | None, meter: "Meter | None" = None) -> Result:
    """Outside the queue, which a review would hold up for minutes."""
    with gates.lease(repo) as gate:
        result, checked = landing.check(gate, ticket)
    if not checked or not reviewer:
        return result
    from gitloop.landing import review  # with all the adapters

    try:
        return replace(result, review=review.obtain(repo, ticket, checked, reviewer, meter))
    except (Refused, LoopError, OSError) as error:
        refusal = replace(from_error(error), checks=result.checks)
    refusal.next = (
        [ticket.go_there(repo)] if refusal.outcome == "rejected" else [*refusal.next, ticket.land_command(repo)]
    )
    return landing.conclude(repo, ticket, refusal, checked.approvals)


def _made_ready(repo: Repo, ticket: Ticket, meter: "Meter | None" = None) -> Ticket | Result:
    """The ticket for the queue, or why it doesn't get that far."""
    if refused := _uncommitted(repo, ticket):
        return refused
    if not (reviewer := _reviewer_of(ticket) or ticket.reviewer):
        last = Receipts(repo).newest_review(ticket.head)  # a person may land against it, but on the record
        return replace(ticket, review=last.review) if last else ticket
    result = _examined(repo, ticket, reviewer, meter)
    if result.outcome == "passed":
        return replace(ticket, review=result.review, use_cache=True)
    if result.is_a_judgement:
        result.receipt = landing.write_judgement(repo, ticket, result)
    return result


def land(
    repo: Repo,
    names: Sequence[str],
    target: str | None,
    deliver: Callable[[Result], None],
    *,
    approver: tuple[str, str] | None = None,
    keep: bool = False,
    use_cache: bool = True,
    reviewer: str | None = None,
    push: bool = False,
    cluster: str | None = None,
) -> None:
    """Results are delivered in the order of `names`. A bad name or policy is an error before anything lands."""
    recovery.refuse_from_inside(repo)
    pinned = list({ticket.ref: ticket for ticket in (pin(repo, name, target, cluster) for name in names)}.values())
    for ticket in pinned:
        _require_policy(repo, ticket)
        if ticket.task:
            tasks.refuse_if_worked_on(repo, ticket.task)
    author = repo.identity()
    speculation.jobs(repo)  # a bad setting is an error before anything lands
    tickets = [
        replace(ticket, author=author, approver=approver, reviewer=reviewer, use_cache=use_cache, keep=keep)
        for ticket in pinned
    ]
    if push:
        tickets = [replace(ticket, remote=remotes.choose(repo, ticket.target)) for ticket in tickets]
    prepared = {ticket.id: _made_ready(repo, ticket) for ticket in tickets}
    results = {key: each if isinstance(each, Result) else None for key, each in prepared.items()}

    def flush() -> None:
        while results and (result := results[first := next(iter(results))]):
            del results[first]
            deliver(result)

    others, landed = whole.brought_along(repo, tickets), set[str]()

    def settled(ticket: Ticket, result: Result) -> None:
        _warn_of_halves(repo, ticket, result, {name: n for name, n in others[ticket.id].items() if name not in landed})
        if result.outcome == "landed":
            landed.add(ticket.name)
        if result.outcome == "landed" and not keep:
            _clear_away(repo, ticket, result)
        elif result.outcome == "rolled-back":
            _hand_back(repo, ticket, result)
        elif result.outcome == "unchanged" and ticket.remote and upstream.is_ahead(repo, ticket.remote, ticket.target):
            result.warnings.append(f"{ticket.remote} lacks some of {ticket.target}, and nothing was pushed")
            result.next = [upstream.by_hand(ticket.remote, ticket.target)]
        results[ticket.id] = result
        flush()

    clean = [each for each in prepared.values() if isinstance(each, Ticket)]
    flush()
    try:
        queue.submit(repo, clean, settled)
    except KeyboardInterrupt:
        if tickets[1:] and (left := [each.name for each in clean if results.get(each.id, True) is None]):
            progress.warn(f"No answer yet for {listing(left)}. `git loop log` shows what has landed.")
        raise


def land_for_run(repo: Repo, name: str, granted: list[Approval], meter: "Meter", cluster: str | None) -> Result:
    """The run tidies up itself, and has tasks waiting for this one."""
    ready = _made_ready(repo, replace(pin(repo, name, None, cluster), author=repo.identity(), granted=granted), meter)
    if isinstance(ready, Result):
        return ready
    results: list[Result] = []
    queue.submit(repo, [ready], lambda _, result: results.append(result), hurry=True)
    return results[0]


def every_task(repo: Repo, target: str | None) -> list[str]:
    """Oldest first. One that was rolled back and has not changed since must be named: --all won't undo a rollback."""
    names = []
    for task in (task for task in tasks.ready(repo) if target in (None, task.target)):
        if task.assignment:
            progress.warn(f"Left out {task.name}, which belongs to a run. Name it to land it by hand.")
            continue
        head, tip = repo.branch(task.branch), repo.branch(task.target)
        if not head or not tip:
            progress.warn(f"Left out {task.name}: its branch or its target is gone.")
            continue
        reverts = lineage.trace(repo, f"refs/heads/{task.branch}", head, tip, task).reverts
        if reverts and not repo.commits("--no-merges", head, "--not", tip, *filter(None, (r.head for r in reverts))):
            progress.warn(
                f"Left out {task.name}, which was rolled back and has no new commit. Name it to land it again."
            )
        else:
            names.append(task.name)
    return names


def _require_policy(repo: Repo, ticket: Ticket) -> None:
    tip = targets.tip(repo, ticket.target)
    try:
        load.require(repo, ticket.target, tip)
    except load.BadConfig as error:
        # The one change that may face a broken config is one that repairs it.
        if load.CONFIG not in trees.changed_paths(repo, repo.merge_base(tip, ticket.head) or tip, ticket.head):
            error.message += ". Repair it in a task, and land that with --approve."
            error.next = [command("git", "loop", "start", "repair-config", "--target", ticket.target)]
            raise


def _uncommitted(repo: Repo, ticket: Ticket) -> Result | None:
    try:
        whole.refuse_if_uncommitted(repo, ticket)
    except Refused as refusal:
        last = tasks.VERDICTS.get(repo, tasks.verdict_key(ticket.branch))
        return landing.conclude(repo, ticket, refusal.result, last.approvals if last else [])
    return None


def _clear_away(repo: Repo, ticket: Ticket, result: Result) -> None:
    task = tasks.find(repo, ticket.name) if ticket.task else None
    if not task or not ticket.task or task.id != ticket.task.id:
        return
    try:
        if cause := remove.reason_to_stay(repo, task, ticket.head):
            result.warnings.append(
                f"the task stays, because {cause}; `git loop gc` removes it once all of it has landed"
            )
        elif folder := remove.remove(repo, task, "landed").folder:
            result.saved = str(folder)
    except (LoopError, OSError) as error:
        result.warnings.append(f"the task stays: {error}")


def _hand_back(repo: Repo, ticket: Ticket, result: Result) -> None:
    with suppress(LoopError):
        landed = history.find(repo, ticket.target, result.commit or "").receipt
        rollback.reopen(repo, landed, result)
        if result.next and result.rollback and any(repo.contains(ticket.head, each) for each in landed.restores):
            # The branch had merged an earlier rollback, so the failing work is not in its worktree.
            back = command("git", "revert", "--no-edit", result.rollback[:12])
            result.next[0] += f" && {command('git', 'merge', '--no-edit', ticket.target)} && {back}"
    result.next.append(ticket.land_command(repo))
