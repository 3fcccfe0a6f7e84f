"""A batch that has just landed: which of its landings still stand, and what the target is without the others."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from gitloop.checks.result import CheckResult, CheckRun
from gitloop.checks.run.gate_worktree import GateWorktree
from gitloop.errors import Blocked, listing
from gitloop.gate.codes import Code, Outcome
from gitloop.gate.result import Result, from_receipt
from gitloop.git.merge import merge_trees
from gitloop.publish.journal import Landing, MovedBatch


class Rollback(NamedTuple):
    """The attempt to take a landing back."""

    outcome: Outcome
    code: Code | None
    message: str
    commit: str | None = None
    failure: CheckRun | None = None  # of the post-merge check that led to it
    files: Sequence[str] | None = None  # that were in its way, if it failed
    next: Sequence[str] = ()


class Landed:
    def __init__(self, gate: GateWorktree, moved: MovedBatch) -> None:
        self.gate = gate
        self.repo = gate.repo
        self.target = moved.receipt.target
        self.remote = moved.change.remote
        self.landings = moved.landings
        self.base = self.landings[0].receipt.base
        self.top = moved.receipt.commit
        # What has followed the move, by the ids of the receipts.
        self.post_merge_checks: dict[str, list[CheckResult]] = {}
        self.rollbacks: dict[str, Rollback] = {}
        self._warnings: defaultdict[str, list[str]] = defaultdict(list)

    def warn(self, landings: Sequence[Landing], *warnings: str) -> None:
        for landing in landings:
            self._warnings[landing.receipt.id] += warnings

    def result(self, landing: Landing) -> Result:
        receipt = landing.receipt
        message = f"landed on {receipt.target} as {receipt.commit[:7]}" + (", and pushed" if receipt.pushed else "")
        result = replace(
            from_receipt(receipt, Outcome.LANDED, message),
            checks=[*receipt.checks, *self.post_merge_checks.get(receipt.id, ())],
        ).with_warnings(*self._warnings[receipt.id], *landing.change.warnings)
        rollback = self.rollbacks.get(receipt.id)
        return _with_rollback(result, rollback) if rollback else result

    def standing(self) -> list[Landing]:
        return [landing for landing in self.landings if landing.receipt.id not in self.rollbacks]

    def standing_after(self, landing: Landing) -> list[Landing]:
        standing = self.standing()
        return standing[standing.index(landing) + 1 :]

    def _rolled_back_before(self, landing: Landing) -> list[Landing]:
        standing = self.standing()
        return [each for each in self.landings[: self.landings.index(landing)] if each not in standing]

    def commit_after(self, landing: Landing) -> str:
        """The target just after this landing, without those that have been rolled back."""
        commit = landing.receipt.commit
        for gone in reversed(self._rolled_back_before(landing)):
            git = self.gate.checkout(self.top)
            merged = merge_trees(self.repo, git, gone.receipt.commit, commit, gone.receipt.base)
            if not merged.clean:
                raise Blocked("conflict", f"{landing.change.name} can't be checked without {gone.change.name}")
            commit = self.repo.scratch_commit(merged.tree, commit)
        return commit

    def name_after(self, landing: Landing) -> str:
        """Of that commit, for messages."""
        name = f"{self.target} after {landing.change.name}"
        gone = [each.change.name for each in self._rolled_back_before(landing)]
        return f"{name}, without {listing(gone)}" if gone else name


def _with_rollback(landed: Result, rollback: Rollback) -> Result:
    failure = rollback.failure
    return replace(
        landed,
        outcome=rollback.outcome,
        code=rollback.code,
        message=rollback.message,
        rollback=rollback.commit,
        output=failure.result.tail if failure else "",
        log=str(failure.log) if failure else None,
        files=landed.files if rollback.files is None else rollback.files,
        next=rollback.next,
    )
