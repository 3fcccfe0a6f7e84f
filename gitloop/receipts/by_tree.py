"""Recognise landings that a forge has since squashed or merged, by their tree.

A tree that once passed is not enough: an unbroken chain of receipts must lead to it from what the branch had before.
"""

from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

from gitloop.git.repo import Repo
from gitloop.policy.load import CONFIG
from gitloop.receipts.compliance import Compliance
from gitloop.receipts.record import TRAILER
from gitloop.receipts.store import Flaw, Receipts, Stored


class Match(NamedTuple):
    chain: list[Stored]  # newest first
    base: str


class TreeMatcher:
    def __init__(self, repo: Repo, receipts: Receipts, compliance: Compliance) -> None:
        self.repo = repo
        self.receipts = receipts
        self.compliance = compliance

    @cached_property
    def _by_tree(self) -> dict[str, dict[str, None]]:
        found: dict[str, dict[str, None]] = defaultdict(dict)
        moves = [receipt for receipt in self.receipts.skim() if receipt.moves_target]
        undone = {receipt.landing for receipt in moves}
        for receipt in moves:
            if receipt.id not in undone:
                found[receipt.tree][receipt.commit] = None
        return found

    def _moves(self, commit: str) -> list[Stored]:
        return [each for each in self.receipts.examine(commit)[0] if each.intact and each.receipt.moves_target]

    def recognise(self, commit: str, later_trees: set[str]) -> Match | Flaw | None:
        repo = self.repo
        flaw = None
        for source in self._by_tree.get(repo.tree(commit), ()):
            parents = repo.parents(commit)
            if not parents or (repo.is_commit(source) and repo.contains(parents[0], source)):
                continue  # it goes back to a tree that the branch had before
            if source == commit:
                continue
            for stored in self._moves(source):
                base = self._before(commit, stored)
                chain = self._chain(stored, base)
                if isinstance(chain, Flaw):
                    flaw = chain
                    continue
                flaw = self._fault(chain, base, commit, later_trees)
                if not flaw:
                    return Match(chain, base)
        return flaw

    def _before(self, commit: str, stored: Stored) -> str:
        """A forge that rebases makes a copy of each commit of a landing."""
        base = self.repo.parents(commit)[0]
        for _ in stored.receipt.rebased[1:]:
            if f"{TRAILER}: {stored.receipt.id}" in self.repo.message(base) and self.repo.parents(base):
                base = self.repo.parents(base)[0]
        return base

    def _chain(self, last: Stored, base: str) -> list[Stored] | Flaw:
        """The landings from `last` back to one that began at the tree of `base`."""
        repo = self.repo
        chain = [last]
        while True:
            start = chain[-1].receipt.base
            below = next((each for each in self._moves(start) if each not in chain), None)
            if repo.is_commit(start):
                start_tree: str | None = repo.tree(start)
            else:
                start_tree = below.receipt.tree if below else None
            if start_tree == repo.tree(base):
                return chain
            is_behind_base = repo.is_commit(start) and repo.contains(base, start)
            # Or the branch moved on meanwhile, and one of these landings took it in.
            if is_behind_base and any(base in each.receipt.commits for each in chain):
                return chain
            if is_behind_base or not below:
                reason = f"its tree is that of {last.receipt.name}, but no receipts lead there from {base[:7]}"
                return Flaw("ungated", reason)
            chain.append(below)

    def _fault(self, chain: list[Stored], base: str, commit: str, later_trees: set[str]) -> Flaw | None:
        """The landings' own commits may have gone with their branch."""
        before = base
        trees = later_trees | {each.receipt.tree for each in chain}
        for receipt in (each.receipt for each in reversed(chain)):
            after = commit if any(file.path == CONFIG for file in receipt.files) else before
            is_here = self.repo.is_commit(receipt.base) and self.repo.is_commit(receipt.commit)
            if receipt.checked_tree not in trees:
                return Flaw("unchecked", f"{receipt.name} was checked only in a batch that is not all here", receipt.id)
            old, new = (receipt.base, receipt.commit) if is_here else (before, after)
            flaw = self.compliance.fault(receipt, old, new)
            if flaw:
                return flaw
            before = after
        return None
