"""A landing or a rollback, at the place where a history has its change now."""

from enum import Enum
from typing import NamedTuple

from gitloop.receipts.record import Receipt


class Form(Enum):
    ORIGINAL = "original"  # the commit that carries the receipt
    COPY = "copy"  # other commits that make the same change: rebased, cherry-picked or squashed
    CHANGED = "changed"  # copies of its commits, whose change is no longer the same
    SHARED = "shared"  # one commit that it shares with other landings


class Located(NamedTuple):
    written: Receipt  # as in its note, skimmed. That of a merged pull request is the proposal's
    form: Form
    commits: list[str]  # that have it in this history, newest first
    below: str  # the commit under those
    # As if it had landed here: its change is from `base` to `commit`. It is not stored.
    receipt: Receipt

    @classmethod
    def original(cls, receipt: Receipt) -> "Located":
        return cls(receipt, Form.ORIGINAL, receipt.rebased or [receipt.commit], receipt.base, receipt)

    @property
    def commit(self) -> str:
        return self.commits[0]

    @property
    def noted_on(self) -> str:
        return self.written.commit

    @property
    def is_pull_request(self) -> bool:
        """Whether a forge merged it, and the result has had no receipt of its own since."""
        return self.written.kind == "proposal"

    @property
    def is_checked(self) -> bool:
        """Whether its commit has the tree that the gate saw."""
        return self.receipt.tree == self.written.tree

    @property
    def doubt(self) -> str:
        """Why it is not checked."""
        receipt = self.written
        passed = f"{receipt.name} passed on {receipt.target} at {receipt.base[:7]}"
        if self.is_pull_request:
            return f"the merged tree was never checked: {passed}, and was merged at {self.below[:7]}"
        return f"its tree was never checked: {passed}, and is now on top of {self.below[:7]}"


class HistoryItem(NamedTuple):
    """One step of a target's history. Without `found`, it is a commit that no receipt covers."""

    commit: str
    found: Located | None

    @property
    def receipt(self) -> Receipt | None:
        return self.found.receipt if self.found else None
