"""The target's history since some branches left it, read once. Asking git would walk all of it for each branch."""

from collections.abc import Collection, Iterable
from functools import cached_property
from typing import NamedTuple

from gitloop.git.repo import Repo

_MOST_OWN = 1000  # commits; a branch with more is left to git


class Distance(NamedTuple):
    fork: str | None  # the merge base
    ahead: list[str]
    behind: int


class Graph:
    def __init__(self, repo: Repo, tip: str, commits: Collection[str]) -> None:
        """It reaches back to the newest commit that the tip and all of `commits` have."""
        self._repo = repo
        self.tip = tip
        self.parents: dict[str, list[str]] = {}
        self.limits: list[str] = []  # for `git rev-list`: what came after the commit that all of them have
        self._by_borders: dict[frozenset[str], tuple[str, int] | None] = {}
        if not commits or not repo.has_plain_history:
            return
        floor = repo.git.text("merge-base", "--octopus", *sorted(commits), check=False)
        self._read(floor)
        if floor and floor not in self.parents:  # all of them are stacked on work that has not landed
            self._read(repo.merge_base(tip, floor))

    def _read(self, floor: str | None) -> None:
        self.limits = [f"^{floor}"] if floor else []
        self.parents = self._repo.graph(self.tip, f"^{floor}^@") if floor else {}

    @cached_property
    def trunk(self) -> set[str]:
        """The tip's first parents."""
        found = set()
        commit = self.tip
        while commit in self.parents:
            found.add(commit)
            commit = next(iter(self.parents[commit]), "")
        return found

    def unlanded(self, *heads: str) -> set[str] | None:
        """The commits that the target lacks. None if the heads' history leads past this graph."""
        found: set[str] = set()
        waiting = list(heads)
        while waiting:
            commit = waiting.pop()
            if commit in found or commit in self.parents:
                continue
            parents = self._repo.parents(commit) if self.parents else []
            if not parents or len(found) == _MOST_OWN:
                return None
            found.add(commit)
            waiting += parents
        return found

    def distance(self, head: str) -> Distance:
        own = self.unlanded(head)
        if own is not None:
            borders = frozenset({head, *(parent for commit in own for parent in self._repo.parents(commit))} - own)
            if borders not in self._by_borders:
                self._by_borders[borders] = self._fork_and_behind(borders)
            known = self._by_borders[borders]
            if known:
                return Distance(known[0], list(own), known[1])
        repo = self._repo
        return Distance(
            repo.merge_base(self.tip, head), repo.ahead([head], self.tip), len(repo.ahead([self.tip], head))
        )

    def _fork_and_behind(self, borders: frozenset[str]) -> tuple[str, int] | None:
        """`borders` are where a branch's commits meet the target's. None if there are several merge bases."""
        older = self._reachable(parent for commit in borders for parent in self.parents[commit])
        forks = borders - older
        return (min(forks), len(self.parents) - len(older) - 1) if len(forks) == 1 else None

    def _reachable(self, commits: Iterable[str]) -> set[str]:
        found = set()
        waiting = list(commits)
        while waiting:
            commit = waiting.pop()
            if commit not in found and commit in self.parents:
                found.add(commit)
                waiting += self.parents[commit]
        return found
