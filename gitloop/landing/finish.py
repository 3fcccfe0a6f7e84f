"""All that follows a move of the target: step 6, and the callers' answers. Recovery repeats it after a crash."""

from gitloop.checks.run.gate_worktree import GateWorktree
from gitloop.errors import Blocked, LoopError
from gitloop.execution import site
from gitloop.gate.conclusion import conclude
from gitloop.gate.result import IN_THE_WAY, Result
from gitloop.git import refs, rewritten
from gitloop.publish import journal, postmerge, upstream
from gitloop.publish.journal import WATCH, Watch
from gitloop.publish.landed import Landed
from gitloop.queue import tickets
from gitloop.tasks import verdicts


def finish(gate: GateWorktree, watch: Watch) -> list[Result]:
    """The caller holds the queue."""
    repo = gate.repo
    landed = Landed(gate, watch)
    rewritten.carry_notes(repo, [pair for landing in watch.landings for pair in landing.change.rewritten])
    _run_post_merge_checks(landed, watch)
    if landed.remote and landed.has_new_receipts:
        trouble = upstream.share_notes(repo, landed.remote)
        landed.results[watch.receipt.id].warnings += [trouble] if trouble else []
    for landing in watch.landings:
        change = landing.change
        result = landed.result(landing)
        result.warnings += change.warnings
        conclude(repo, change, result, [])
        audit = verdicts.AUDITS + verdicts.verdict_key(change.branch)
        if result.outcome == "landed" and repo.ref(audit):
            refs.write(repo, audit, None)
        if result.code != IN_THE_WAY:  # or it is still in the queue, and gets another turn
            tickets.answer(repo, change, result)
    WATCH.delete(repo, "watch")
    return list(landed.results.values())


def _run_post_merge_checks(landed: Landed, watch: Watch) -> None:
    try:
        postmerge.run(landed)
    except (LoopError, OSError) as error:
        if journal.MOVE.get(landed.repo, "move"):
            raise
        if site.is_unreachable(error):
            message = f"{watch.change.name} has landed, and the next landing runs its post-merge checks: {error}"
            raise Blocked(site.UNREACHABLE, message, "git loop status") from None
        # Trying again would fail again, and keep the queue from everyone, `rollback` included.
        for result in landed.results.values():
            result.warnings.append(f"the post-merge checks could not run: {error}")
