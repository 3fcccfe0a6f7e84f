"""A batch that has just landed: which of its landings still stand, and what the target is without the others."""

from typing import Any

from msgspec.structs import replace

from gitloop.checks.run.gate_worktree import GateWorktree
from gitloop.errors import Blocked, listing
from gitloop.gate.result import Result, from_receipt
from gitloop.git.merge import merge_trees
from gitloop.publish.journal import Landing, Watch
from gitloop.receipts.record import Receipt


class Landed:
    def __init__(self, gate: GateWorktree, watch: Watch) -> None:
        self.gate = gate
        self.repo = gate.repo
        self.target = watch.receipt.target
        self.remote = watch.change.remote
        self.landings = watch.landings
        self.base = self.landings[0].receipt.base
        self.top = watch.receipt.commit
        self.results = {landing.receipt.id: _as_landed(landing.receipt) for landing in self.landings}
        self.has_new_receipts = False

    def result(self, landing: Landing) -> Result:
        return self.results[landing.receipt.id]

    def update(self, landing: Landing, code: str | None = "check-failed", **fields: Any) -> None:
        self.results[landing.receipt.id] = replace(self.result(landing), code=code, **fields)

    def standing(self) -> list[Landing]:
        return [landing for landing in self.landings if self.result(landing).outcome == "landed"]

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


def _as_landed(receipt: Receipt) -> Result:
    message = f"landed on {receipt.target} as {receipt.commit[:7]}"
    return from_receipt(receipt, "landed", f"{message}, and pushed" if receipt.pushed else message)
