"""Find the proposals that a forge has merged. Whichever button it was, the forge's commits have no receipt.

A proposal's receipt is on the branch's commit, which may be gone. So the two are matched by what they change.
"""

from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from gitloop.git import trees
from gitloop.git.notes import Notes
from gitloop.git.repo import Repo
from gitloop.receipts.fingerprint import fingerprints
from gitloop.receipts.record import BY_FORGE, Receipt
from gitloop.receipts.store import Receipts, Stored
from gitloop.records import readable


class Merged(NamedTuple):
    proposal: Stored
    base: str  # the target before
    commits: list[str]  # that the forge put on the target's own line, newest first
    tree: str

    @property
    def commit(self) -> str:
        return self.commits[0]

    @property
    def is_checked(self) -> bool:
        return self.tree == self.proposal.receipt.checked_tree

    @property
    def doubt(self) -> str:
        """Why it is not checked."""
        receipt = self.proposal.receipt
        cause = f"{receipt.name} passed on {receipt.target} at {receipt.base[:7]}, and was merged at {self.base[:7]}"
        return f"the merged tree was never checked: {cause}"

    def as_landing(self) -> Receipt:
        """For readers that go by landings. It is not stored."""
        rebased = self.commits if len(self.commits) > 1 else []
        own = {"commit": self.commit, "base": self.base, "tree": self.tree, "rebased": rebased}
        return replace(self.proposal.receipt, kind="landing", strategy=BY_FORGE, **own)


class Proposals:
    def __init__(self, repo: Repo) -> None:
        self._repo = repo
        self._receipts = Receipts(repo)

    @cached_property
    def _every(self) -> list[Stored]:
        """Newest first."""
        noted = (oid for oid, note in self._receipts.notes.all() if any(b'"kind":"proposal"' in line for line in note))
        found = (each for oid in noted for each in self._receipts.examine(oid)[0] if each.receipt.kind == "proposal")
        usable = (each for each in found if each.intact and self._repo.is_commit(each.receipt.base))
        return sorted(usable, key=lambda each: each.receipt.at, reverse=True)

    def ending_at(self, commit: str) -> Merged | None:
        """Of several that fit, one that was checked as just this tree."""
        repo = self._repo
        if not self._every or not repo.parents(commit):
            return None
        paths = set(map(readable, trees.changed_paths(repo, trees.before(repo, commit), commit)))
        near = (
            each
            for each in self._every
            if commit == each.receipt.head or not paths.isdisjoint(file.path for file in each.receipt.files)
        )
        fitting = (merged for proposal in near for merged in self._fit(proposal, commit))
        return max(fitting, key=lambda merged: merged.is_checked, default=None)

    def _fit(self, proposal: Stored, commit: str) -> Iterator[Merged]:
        repo = self._repo
        receipt = proposal.receipt
        if commit == receipt.base or not repo.contains(commit, receipt.base):
            return
        if commit == receipt.head:  # a fast-forward
            yield Merged(
                proposal, receipt.base, repo.commits("--first-parent", commit, f"^{receipt.base}"), repo.tree(commit)
            )
            return
        wanted = {(file.path, file.fingerprint) for file in receipt.files}
        line = [commit]
        # A merge or a squash is one commit, and a rebase is at most as many as the branch had.
        while len(line) <= max(len(receipt.commits), 1) and repo.parents(line[-1]) and line[-1] != receipt.base:
            base = repo.parents(line[-1])[0]
            is_its_merge = len(line) == 1 and repo.parents(commit)[1:] == [receipt.head]
            if is_its_merge or self._changes(base, commit, wanted):
                yield Merged(proposal, base, line, repo.tree(commit))
                return
            line = [*line, base]

    def _changes(self, old: str, new: str, wanted: set[tuple[str, str]]) -> bool:
        if set(map(readable, trees.changed_paths(self._repo, old, new))) != {path for path, _ in wanted}:
            return False
        return {(readable(file.path), file.fingerprint) for file in fingerprints(self._repo, old, new)} == wanted

    def on(self, tip: str) -> list[Merged]:
        """Newest first. Not those that have had a receipt of their own since."""
        bases = {each.receipt.base for each in self._every if self._repo.contains(tip, each.receipt.base)}
        oldest = self._repo.merge_base(*bases) if bases else None
        found: list[Merged] = []
        for commit, stored in self._receipts.along(tip, f"^{oldest}") if oldest else ():
            is_known = stored or (found and commit in found[-1].commits)
            found += filter(None, [None if is_known else self.ending_at(commit)])
        return found


def on_target(repo: Repo, tip: str) -> list[Merged]:
    return _on_target(repo, tip, Notes(repo, "receipts").tip)


@lru_cache(8)
def _on_target(repo: Repo, tip: str, notes: str | None) -> list[Merged]:
    return Proposals(repo).on(tip) if notes else []


def holding(repo: Repo, tip: str, commit: str) -> Merged | None:
    """The one that brought a commit to the target, or a copy of it."""
    every = on_target(repo, tip)
    return next((each for each in every if commit in (*each.commits, *each.proposal.receipt.commits)), None)
