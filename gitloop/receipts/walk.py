"""Go through a history, and say of each part which landing it is. All that asks what has landed asks here."""

from collections import Counter
from collections.abc import Iterator
from enum import IntEnum
from functools import cached_property

from msgspec.structs import replace

from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.receipts import index
from gitloop.receipts.copies import Copies
from gitloop.receipts.located import Form, HistoryItem, Located
from gitloop.receipts.record import Receipt
from gitloop.receipts.store import Receipts


class _Role(IntEnum):
    """How a commit came to the target. One that is reached in several ways has the highest role."""

    INSIDE = 0  # a landing brought it
    BRANCH = 1  # a merge without a receipt brought it, and stands for it
    TARGET = 2  # it is on the target's own line, in this clone or in one that was pulled from


def along(repo: Repo, tip: str, *limits: str, target: str | None = None) -> Iterator[HistoryItem]:
    """Landings, rollbacks, merged pull requests, and commits that no receipt covers. `limits` are for `git rev-list`.

    Later ones come first. Of landings on the two sides of a pull, that is the one whose receipt is later.
    """
    return _Walk(repo, tip, limits, target).entries()


def moves(repo: Repo, tip: str, *limits: str, target: str | None = None) -> Iterator[Located]:
    return (found for _, found in along(repo, tip, *limits, target=target) if found)


def is_on_its_base(repo: Repo, receipt: Receipt) -> bool:
    """Whether the receipt's base is below its commit, as in any that gitloop wrote."""
    base, commit = receipt.base, receipt.commit
    return base == repo.first_parent(commit) or (
        base != commit and repo.is_commit(base) and repo.contains(commit, base)
    )


def is_pull(repo: Repo, commit: str, target: str | None) -> bool:
    """Whether it is a merge that joins two lines of the target, and not a branch to it."""
    first, *merged = repo.parents(commit) or [""]
    if not merged or not all(map(repo.is_commit, (first, *merged))):
        return False
    side = repo.ahead(merged, first)
    return _is_pull(repo, commit, side, Copies(repo, target, side))


def _is_pull(repo: Repo, merge: str, side: list[str], copies: Copies) -> bool:
    receipts = Receipts(repo)
    if any(copies.by_head(merge)) or index.trailers(repo, merge):  # a pull request, or a copy of a landing
        return False
    if receipts.pull_at(merge) or any(index.names_missing_receipt(repo, commit) for commit in side):
        return True
    if any(copies.is_for_target(each) for commit in side for each in receipts.moves_at(commit)):
        return True
    found = (each for commit in side for each in copies.ending_at(commit))
    # The branch of a pull request has the proposal's own commit.
    return any(copies.is_for_target(each.receipt) and each.commit != each.noted_on for each in found)


class _Walk:
    def __init__(self, repo: Repo, tip: str, limits: tuple[str, ...], target: str | None) -> None:
        self.repo = repo
        self.tip = tip
        self.limits = limits
        self.target = target
        self.receipts = Receipts(repo)
        self.parents = repo.graph(tip, *limits)
        self.roles = {tip: _Role.TARGET}
        self.covered: set[str] = set()

    def entries(self) -> Iterator[HistoryItem]:
        children = Counter(parent for parents in self.parents.values() for parent in parents)
        ready = [self.tip] if self.tip in self.parents else []
        waiting: list[list[Located]] = []
        while ready or waiting:
            if ready:
                commit = ready.pop()
                found = self._step(commit)
                if found:
                    waiting.append(found)
                    continue
                if self.roles.get(commit) is _Role.TARGET and commit not in self.covered:
                    self.receipts.on(commit)  # warns if it has one that doesn't count
                    yield HistoryItem(commit, None)
            else:
                found = max(waiting, key=lambda each: each[0].receipt.at)
                waiting.remove(found)
                commit = found[0].commit
                yield from (HistoryItem(commit, each) for each in found)
            for parent in self.parents[commit]:
                children[parent] -= 1
                if not children[parent] and parent in self.parents:
                    ready.append(parent)

    def _step(self, commit: str) -> list[Located]:
        """What ends at the commit. Also gives their roles to the commits before it."""
        role = self.roles.get(commit, _Role.INSIDE)
        first, *merged = self.parents[commit] or [""]
        if role is _Role.INSIDE or commit in self.covered:
            self._give(role, first)
            return self._landed_inside(commit)
        receipt = max(self.receipts.moves_at(commit), key=lambda each: each.target == self.target, default=None)
        if receipt:
            self.covered.update(receipt.covers)
            # After a fast-forward, the first parent is the merged branch's past, not the target's.
            self._give(role, receipt.base if is_on_its_base(self.repo, receipt) else first)
            return [Located.original(receipt), *self._squashed_into(Located.original(receipt))]
        is_recent = commit in self.recent
        is_pull = is_recent and merged and _is_pull(self.repo, commit, self.repo.ahead(merged, first), self.copies)
        found = self.copies.ending_at(commit) if is_recent and not is_pull else []
        if found:
            self.covered.update(found[0].commits)
            self._give(role, found[0].below if commit == found[0].receipt.head else first)
        else:
            self._give(role, first)
            self._give(role if is_pull else _Role.BRANCH, *merged)
        return found

    def _give(self, role: _Role, *commits: str) -> None:
        for commit in commits:
            self.roles[commit] = max(role, self.roles.get(commit, _Role.INSIDE))

    def _landed_inside(self, commit: str) -> list[Located]:
        """A branch may bring what another clone has landed. What landed on another target counts as that branch."""
        ours = (each for each in self.receipts.moves_at(commit) if targets.is_same(self.repo, self.target, each.target))
        return [Located.original(each) for each in ours][:1]

    def _squashed_into(self, outer: Located) -> Iterator[Located]:
        """The landings on a branch that `outer` has squashed or rebased."""
        place = outer.receipt
        if place.strategy not in ("squash", "rebase"):
            return
        replaced = (commit for commit in place.commits if commit not in self.parents)
        for inner in (each.written for commit in replaced for each in self._landed_inside(commit)):
            receipt = replace(inner, commit=place.commit, base=place.base, tree=place.tree, rebased=place.rebased)
            yield outer._replace(written=inner, form=Form.SHARED, receipt=receipt)

    @cached_property
    def recent(self) -> dict[str, None]:
        """The commits that may be copies: not those that the target had before its earliest receipt."""
        base = index.of(self.repo).earliest_base
        if base is None:
            return {}
        is_here = self.repo.is_commit(base)
        return dict.fromkeys(self.repo.commits(f"^{base}", self.tip, *self.limits) if is_here else self.parents)

    @cached_property
    def copies(self) -> Copies:
        return Copies(self.repo, self.target, list(self.recent), self.tip)
