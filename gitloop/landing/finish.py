"""All that follows a move of the target: step 6, and the callers' answers. Recovery repeats it after a crash."""

from gitloop.checks.run.gate_worktree import GateWorktree
from gitloop.errors import Blocked, LoopError
from gitloop.execution import site
from gitloop.gate import codes
from gitloop.gate.codes import Outcome
from gitloop.gate.conclusion import conclude
from gitloop.gate.result import Result
from gitloop.git import refs, rewritten
from gitloop.publish import journal, postmerge, upstream
from gitloop.publish.journal import MOVED_BATCH, MovedBatch
from gitloop.publish.landed import Landed
from gitloop.queue import tickets
from gitloop.tasks import verdicts


def finish(gate: GateWorktree, moved: MovedBatch) -> list[Result]:
    """The caller holds the queue."""
    repo = gate.repo
    landed = Landed(gate, moved)
    rewritten.carry_notes(repo, [pair for landing in moved.landings for pair in landing.change.rewritten])
    _run_post_merge_checks(landed, moved)
    if landed.remote and landed.post_merge_checks and (trouble := upstream.share_notes(repo, landed.remote)):
        landed.warn(moved.landings[-1:], trouble)
    results = []
    for landing in moved.landings:
        change = landing.change
        result = conclude(repo, change, landed.result(landing))
        audit = verdicts.AUDITS + verdicts.verdict_key(change.branch)
        if result.outcome is Outcome.LANDED and repo.ref(audit):
            refs.write(repo, audit, None)
        if result.code != codes.IN_THE_WAY:  # or it is still in the queue, and gets another turn
            tickets.answer(repo, change, result)
        results.append(result)
    MOVED_BATCH.delete(repo, "watch")
    return results


def _run_post_merge_checks(landed: Landed, moved: MovedBatch) -> None:
    try:
        postmerge.run(landed)
    except (LoopError, OSError) as error:
        if journal.MOVE.get(landed.repo, "move"):
            raise
        if site.is_unreachable(error):
            message = f"{moved.change.name} has landed, and the next landing runs its post-merge checks: {error}"
            raise Blocked(site.UNREACHABLE, message, "git loop status") from None
        # Trying again would fail again, and keep the queue from everyone, `rollback` included.
        landed.warn(moved.landings, f"the post-merge checks could not run: {error}")
