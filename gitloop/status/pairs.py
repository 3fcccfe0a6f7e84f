"""Which tasks would conflict with each other.

git merges each pair that shares a file, while there are few. The number of pairs grows with the square of the number of
tasks, so beyond that the answer is an estimate, from the lines that each task changes.
"""

from collections import defaultdict
from functools import cache
from itertools import combinations, product
from typing import NamedTuple

from gitloop.gate.merge.conflicts import regenerate, resolver
from gitloop.git import diffs, trees
from gitloop.git.diffs import Replaced
from gitloop.git.graph import Distance
from gitloop.git.merge import merge, merge_trees, with_union_merge
from gitloop.git.repo import EMPTY, Repo
from gitloop.git.trees import ABSENT, FileDiff
from gitloop.policy import load
from gitloop.status.survey import FAR, Survey

_FEW = 10  # pairs
Pair = tuple[int, int]  # places in the list of tasks


class Side(NamedTuple):
    head: str
    distance: Distance
    changes: list[FileDiff]


def conflicts(survey: Survey, sides: list[Side]) -> dict[Pair, list[str]]:
    """The files in which each pair conflicts, if gitloop wouldn't resolve that."""
    shared = _shared_paths(sides)
    if len(shared) > _FEW or any(side.distance.behind > FAR for side in sides):
        return _Estimate(survey, sides).conflicts(shared)
    merges = {pair: merge(survey.repo, survey.git, sides[pair[0]].head, sides[pair[1]].head) for pair in shared}
    return {
        pair: merged.conflicts
        for pair, merged in merges.items()
        if not merged.clean and not resolver.forecast(survey.repo, survey.git, survey.tip, merged)
    }


def _shared_paths(sides: list[Side]) -> dict[Pair, list[str]]:
    """Those that both change, or that are a file in one and a folder in the other."""
    as_file = defaultdict(list)
    as_either = defaultdict(list)
    for place, side in enumerate(sides):
        paths = [change.path for change in side.changes]
        for path in paths:
            as_file[path].append(place)
        for path in trees.with_folders(paths):
            as_either[path].append(place)
    shared = defaultdict(list)
    for path in sorted(as_file):
        files = set(as_file[path])
        for first, second in combinations(as_either[path], 2):
            if first in files or second in files:
                shared[first, second].append(path)
    return dict(sorted(shared.items()))


class _Edit(NamedTuple):
    """What one task does to one file."""

    file: FileDiff
    parts: list[Replaced] | None  # None if it can't be merged line by line
    borders: frozenset[int]  # git finds a conflict where two changes so much as touch


class _Estimate:
    def __init__(self, survey: Survey, sides: list[Side]) -> None:
        self.survey = survey
        self.repo: Repo = survey.repo
        self.sides = sides
        self._files = [{change.path: change for change in side.changes} for side in sides]
        self._commits = [set(side.distance.ahead) for side in sides]
        self._edit = cache(self._read)
        self._resolvable: dict[str, bool] = {}

    def conflicts(self, shared: dict[Pair, list[str]]) -> dict[Pair, list[str]]:
        never = self._never_conflicting({path for paths in shared.values() for path in paths})
        found = {}
        for (first, second), paths in shared.items():
            if self._commits[first].isdisjoint(self._commits[second]):  # or one is stacked on the other
                found[first, second] = [
                    path for path in paths if path not in never and self._clash(first, second, path)
                ]
        return {pair: paths for pair, paths in found.items() if paths}

    def _never_conflicting(self, paths: set[str]) -> set[str]:
        policy = load.usable(self.repo, self.survey.tip)
        regenerated = {path for path in paths if policy and regenerate.patterns_for(policy.config, [path])}
        return regenerated | with_union_merge(self.survey.git, sorted(paths))

    def _clash(self, first: int, second: int, path: str) -> bool:
        ours = self._edit(first, path)
        theirs = self._edit(second, path)
        if not ours or not theirs:  # a file in one, and a folder in the other
            return all(edit.file.after != ABSENT for edit in (ours, theirs) if edit)
        if ours.parts is not None and theirs.parts is not None and ours.file.after == ABSENT == theirs.file.after:
            return True  # both rename it
        is_same = ours.file.after == theirs.file.after and ours.parts == theirs.parts
        if is_same or ours.file.before != theirs.file.before:
            return False  # the same edit; or one conflicts with the target there, which is shown anyway
        if ours.parts is None or theirs.parts is None:
            return True
        if ours.borders.isdisjoint(theirs.borders):
            return False
        for one, other in product(ours.parts, theirs.parts):
            do_touch = one.start <= other.end and other.start <= one.end and one != other
            both_only_add = one.start == one.end and other.start == other.end
            if do_touch and not (both_only_add and self._is_resolvable(ours.file, theirs.file)):
                return True
        return False

    def _read(self, place: int, path: str) -> _Edit | None:
        file = self._files[place].get(path)
        if not file:
            return None
        after = file.after if file.after != ABSENT else self._renamed(place, file.path)
        if not (file.before.mode.startswith("100") and after.mode.startswith("100")):
            return _Edit(file, None, frozenset())
        parts = diffs.replaced(trees.content(self.repo, file.before.oid), trees.content(self.repo, after.oid))
        return _Edit(file, parts, frozenset(line for part in parts or () for line in range(part.start, part.end + 1)))

    def _renamed(self, place: int, path: str) -> trees.Entry:
        side = self.sides[place]
        added = [change for change in side.changes if change.added]
        former = trees.renames(self.repo, side.distance.fork or EMPTY, side.head) if added else {}
        return next((change.after for change in added if former.get(change.path) == path), ABSENT)

    def _is_resolvable(self, ours: FileDiff, theirs: FileDiff) -> bool:
        """Where both only add lines, that mostly depends on the file. So one pair answers for all."""
        if ours.path not in self._resolvable:
            repo, git, tip = self.repo, self.survey.git, self.survey.tip
            policy = load.usable(repo, tip)
            may_resolve = bool(policy and policy.config.merge.resolve)
            if may_resolve and len(self._resolvable) < _FEW:
                versions = (
                    trees.with_entries(repo, tip, {ours.path: e}) for e in (ours.before, ours.after, theirs.after)
                )
                merged = merge_trees(repo, git, *versions)
                may_resolve = merged.clean or bool(resolver.forecast(repo, git, tip, merged))
            self._resolvable[ours.path] = may_resolve
        return self._resolvable[ours.path]
