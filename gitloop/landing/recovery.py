"""Finish or undo what a killed command left, and judge what plain git did unseen. Every command starts here."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from gitloop import progress
from gitloop.checks import service_data
from gitloop.checks.run import gate_worktree, shared_hooks
from gitloop.checks.run.gate_worktree import GateWorktree
from gitloop.errors import LoopError, UsageError
from gitloop.execution import site
from gitloop.gate import environment
from gitloop.gate.codes import Outcome
from gitloop.gate.result import Result
from gitloop.git import advance, checkout, clearing, refs, relink, renamed, worktrees
from gitloop.git.repo import Repo
from gitloop.landing import merges, red, seen
from gitloop.landing.finish import finish
from gitloop.landing.merges import Caller, Pull
from gitloop.process import holders, locks
from gitloop.publish import journal
from gitloop.publish.journal import MOVED_BATCH, PLAIN_MERGE, PlainMerge
from gitloop.queue import tickets, unattended
from gitloop.queue.call import Waiting
from gitloop.receipts.store import Receipts
from gitloop.tasks import absent, renames, task_locks
from gitloop.tasks import record as tasks


def recover(repo: Repo) -> list[Result]:
    """Returns the verdicts on merges and pulls that no hook had judged.

    A step that can't be finished now only warns: the caller may be on their way to fix it.
    """
    missed: list[Result] = []
    with _or_warn("the queue"):
        relink.repair(repo)
        if shared_hooks.note_path(repo).exists():
            shared_hooks.finish(repo)
        tickets.withdraw_the_dead(repo)
        if not repo.caller_is_worker and (
            repo.refs(journal.MOVE.prefix) or merges.first_unjudged(repo) or red.is_out_of_date(repo)
        ):
            with locks.reclaim(repo.lock("queue")) as free:
                if free:
                    missed = _resume(repo, None, Caller.PASSING)
                    _check_red_target(repo)
    with _or_warn("a service"):
        service_data.sweep(repo)
    with _or_warn("an update"):
        if repo.refs(advance.BEFORE):
            advance.finish_unfinished(repo)
        clearing.finish_rewrites(repo)
    every = tasks.TASKS.all(repo)
    if every:
        _recover_tasks(repo, every)
    with _or_warn("a rename"):
        has_renames = renamed.has_happened(repo)
        ready = [task for task in every.values() if task.state == "ready"]
        renames.update_records(repo, ready, has_renames=has_renames)
        if has_renames:
            unattended.follow_renames(repo)
    with _or_warn("a moved worktree"):
        absent.find_pruned(repo, every.values())
    return missed


def _recover_tasks(repo: Repo, every: dict[str, tasks.Task]) -> None:
    from gitloop.tasks import remove, restore, start

    for name in [name for name, task in every.items() if task.state != "ready" or task.saved]:
        with _or_warn(name), locks.reclaim(task_locks.lock(repo, name)) as free:
            task = tasks.TASKS.get(repo, name) if free else None
            if task and task.state == "starting":
                refs.clear_stale_lock(repo, task.ref, task.start)
                if start.undo(repo, task):
                    progress.warn(f"The start of {name} was cut short, and is now undone.")
                else:
                    progress.warn(
                        f"The start of {name} was cut short. It stays, since someone works in it; run setup there."
                    )
            elif task and task.state == "removing":
                remove.resume(repo, task)
            elif task and task.saved:
                restore.finish(repo, task)


@contextmanager
def _or_warn(subject: str) -> Iterator[None]:
    try:
        yield
    except (LoopError, OSError) as error:
        progress.warn(f"An unfinished step of {subject} can't be finished yet, and will be tried again: {error}")


def refuse_from_inside(repo: Repo) -> None:
    """gitloop's own workers and checks don't get to move the target or to steer."""
    if repo.caller_is_worker:
        message = "A worker can't land, roll back, approve or steer. Finish the work and exit; gitloop does the rest."
        raise UsageError("worker-forbidden", message, "git loop check")
    if repo.is_checking_caller:
        raise UsageError(
            "inside-check", "A check can't land on the repository that it is checking: it would wait for itself."
        )


@contextmanager
def holding_queue(repo: Repo, cluster: str | None = None) -> Iterator[GateWorktree]:
    """Wait for the queue, and find it in order."""
    with _queue_lock(repo):
        resume_journal(repo, cluster)
        with gate_worktree.lease(repo, gate_worktree.FOR_QUEUE) as gate:
            yield gate.at(site.choose(repo, cluster))


@contextmanager
def _queue_lock(repo: Repo) -> Iterator[None]:
    path = repo.lock("queue")
    waiting = Waiting(repo)
    while True:
        with nullcontext(True) if locks.is_own(path) else locks.attempt(path) as won:
            if won:
                yield
                return
        waiting.pause()


def resume_journal(repo: Repo, cluster: str | None) -> None:
    """The caller holds the queue, to move the target."""
    _resume(repo, cluster, Caller.LANDING)


def after_hook(repo: Repo) -> list[Result]:
    """Judge what git has just done, and what earlier hooks missed."""
    with _queue_lock(repo):
        return _resume(repo, None, Caller.HOOK)


def _resume(repo: Repo, cluster: str | None, caller: Caller) -> list[Result]:
    """Returns the verdicts on the merges and pulls that had none."""
    journal.settle(repo, crashed=True)
    _resume_moved_batch(repo, cluster, caller)
    _resume_merge(repo, caller)
    results = []
    for result in _judge_unseen(repo, caller):
        if caller is not Caller.HOOK:
            _report_missed(result)
        results.append(result)
    return results


def _judge_unseen(repo: Repo, caller: Caller) -> Iterator[Result]:
    """Oldest first, so none is judged while an earlier merge is put off."""
    in_hook = caller is Caller.HOOK
    while not PLAIN_MERGE.get(repo, "plain-merge") and (found := merges.first_unjudged(repo, in_hook=in_hook)):
        move = found.move
        if not in_hook:
            checkouts = worktrees.using(repo, move.target)
            if any(holders.is_git_at_work(each.path, found.steps[-1].time) for each in checkouts):
                return  # its hooks are still running, and gitloop's will tell the one who typed it
            checkout.close_committed_merge(repo, move.target)
        if isinstance(move, Pull):
            result = _check_pull(repo, move)
            seen.write(repo, move.target, found.steps)
        else:
            PLAIN_MERGE.put(repo, "plain-merge", move, keeps=move.new)
            seen.write(repo, move.target, found.steps)
            result = _gate_merge(repo, move, caller if found.is_last else _for_earlier_merge(caller))
        if result:
            yield result


def _check_pull(repo: Repo, pull: Pull) -> Result | None:
    from gitloop.landing import pulls

    with gate_worktree.lease(repo, gate_worktree.FOR_QUEUE) as gate:
        return pulls.check(gate, pull)


def _check_red_target(repo: Repo) -> None:
    if red.is_out_of_date(repo):
        from gitloop.landing import pulls

        with gate_worktree.lease(repo, gate_worktree.FOR_QUEUE) as gate:
            pulls.check_again(gate)


def _for_earlier_merge(caller: Caller) -> Caller:
    """Only its own merge is new to a hook. Earlier ones may have been built on, so it judges them as a landing does."""
    return Caller.LANDING if caller is Caller.HOOK else caller


def _gate_merge(repo: Repo, merge: PlainMerge, caller: Caller) -> Result | None:
    from gitloop.landing import plain_merge

    with gate_worktree.lease(repo, gate_worktree.FOR_QUEUE) as gate:
        result = plain_merge.gate_merge(gate, merge, caller)
    if not result:
        progress.warn(
            f"The merge of {merge.name} fails a check here, but a variable of that check is not set. "
            "The next `git loop land` judges it."
        )
    return result


def _resume_moved_batch(repo: Repo, cluster: str | None, caller: Caller) -> None:
    """On the caller's `cluster`, since the landing's may be gone for good."""
    moved = MOVED_BATCH.get(repo, "watch")
    if moved:
        landing = moved.receipt
        change = moved.change
        is_pushed = change.remote and Receipts(repo).move_at(landing.commit)  # even if the target here can't follow
        if not is_pushed and not _is_on(repo, landing.target, landing.commit):
            MOVED_BATCH.delete(repo, "watch")
        elif caller is not Caller.PASSING or (not change.differing_variables(repo) and not change.site.cluster):
            with gate_worktree.lease(repo, gate_worktree.FOR_QUEUE) as gate:
                for result in finish(gate.at(site.choose(repo, cluster, change.site.isolation)), moved):
                    _report(result)
        else:
            _put_off(landing.name)


def _resume_merge(repo: Repo, caller: Caller) -> None:
    merge = PLAIN_MERGE.get(repo, "plain-merge")
    if merge:
        checkout.close_committed_merge(repo, merge.target)
        if not _is_on(repo, merge.target, merge.new) or Receipts(repo).move_at(merge.new):
            PLAIN_MERGE.delete(repo, "plain-merge")
        elif caller is not Caller.PASSING or environment.fingerprint(repo, merge.target, merge.id) == merge.environment:
            if result := _gate_merge(repo, merge, _for_earlier_merge(caller)):
                _report(result)
        else:
            _put_off(merge.name)


def _is_on(repo: Repo, target: str, commit: str) -> bool:
    tip = repo.branch(target)
    return tip is not None and repo.contains(tip, commit)


def _report(result: Result) -> None:
    _warn(f"Finished the landing of {result.name}, which was cut short: {result.message}.", result)


def _warn(text: str, result: Result) -> None:
    for line in (text, *(f"{result.name}: {warning}" for warning in result.warnings)):
        progress.warn(line)


def _report_missed(result: Result) -> None:
    if result.outcome is Outcome.PASSED:
        progress.say(f"No hook had checked it, but {result.message}.")
        return
    what = "a pull" if result.name == merges.PULL else f"the merge of {result.name}"
    way = f" Next: {result.next[0]}" if result.next else ""
    _warn(f"No hook had judged {what}, so this command did: {result.message}.{way}", result)


def _put_off(name: str) -> None:
    progress.warn(f"The landing of {name} was cut short before its last checks. The next `git loop land` runs them.")
