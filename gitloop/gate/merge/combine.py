"""The tree that a branch and the target make together: git's merge, plus the branch's work that was reverted."""

import re
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import NamedTuple

from gitloop.git import trees
from gitloop.git.cli import Git
from gitloop.git.merge import Merged, merge, merge_trees
from gitloop.git.repo import Repo
from gitloop.tasks import lineage
from gitloop.tasks.lineage import Lineage, Revert

_HUNK = re.compile(rb"^<{7} [^\n]*\n(.*?)^\|{7}[^\n]*\n(.*?)^={7}\r?\n(.*?)^>{7} [^\n]*\n", re.DOTALL | re.MULTILINE)

Resolve = Callable[[Merged], str | None]  # to a tree without conflicts, if it can


class Conflict(Exception):
    def __init__(self, files: list[str], revert: str | None = None, merged: Merged | None = None) -> None:
        self.files = files
        self.merged = merged  # set if it is the merge of the branch itself, which a resolver may yet finish
        self.revert = revert  # set if it is bringing back this revert's work that conflicts


class Combined(NamedTuple):
    tree: str
    restores: list[Revert]
    landed: list[str]  # earlier states of the branch, whose work a squash or a rebase has put on the target
    resolved: Sequence[str] = ()  # files that conflicted


class Sides(NamedTuple):
    """What is merged in place of the target and the branch."""

    ours: str  # trees or commits, each with the reverted work that it lacks
    theirs: str
    shared: list[str]  # commits that both count as having, so that git finds the right merge base


def combine(repo: Repo, git: Git, tip: str, head: str, history: Lineage, resolve: Resolve | None = None) -> Combined:
    """`git` runs in a worktree at the target."""
    ours, theirs, shared = sides(repo, git, tip, head, history)
    if history.reverts or shared or theirs != head:
        ours = repo.scratch_commit(ours, tip, *shared)
        theirs = repo.scratch_commit(theirs, head, *shared)
    merged = merge(repo, git, ours, theirs)
    landed = [] if history.reverts else _squashed(repo, head, history)
    combined = Combined(merged.tree, history.reverts, [*landed, *history.copied])
    if merged.clean:
        return combined
    resolved = resolve(merged) if resolve else None
    if not resolved:
        raise Conflict(merged.conflicts, merged=merged)
    return combined._replace(tree=resolved, resolved=merged.conflicts)


def sides(repo: Repo, git: Git, tip: str, head: str, history: Lineage) -> Sides:
    ours = tip
    theirs = head
    # Made-up parents give git the merge base that a squash, or an amend since the last landing, took away.
    shared = _squashed(repo, head, history)
    shared += [commit for commit, landing in history.copied.items() if not repo.contains(head, landing)]
    taken_in = [revert for revert in history.reverts if repo.contains(head, revert.commit)]
    for step, reverts in groupby(taken_in, lambda revert: _arrival(repo, revert, tip, head, history)):
        theirs = _Restoration(repo, git, list(reverts)).into_branch(theirs, tip, *step)
    outside = [revert for revert in history.reverts if revert not in taken_in]
    if outside:
        ours = _Restoration(repo, git, outside).onto(ours)
        shared += [each.head for each in outside if each.head and not _has_landed_into(repo, head, each, history)]
    if history.landings or history.has_arrived or history.copied:
        shared += _base_with_restored_work(repo, git, tip, head, shared)
    if history.left_out:
        theirs, below = _leave_out(repo, git, theirs, repo.ahead([head], tip, *shared), history.left_out)
        shared += below
    return Sides(ours, theirs, list(dict.fromkeys(shared)))


def _leave_out(repo: Repo, git: Git, tree: str, held: list[str], left_out: frozenset[str]) -> tuple[str, list[str]]:
    """Those below all of the branch's own commits become merge bases. Any others are taken out of its tree."""
    above: set[str] = set()
    for commit in reversed(held):
        if commit not in left_out or not above.isdisjoint(repo.parents(commit)):
            above.add(commit)
    for commit in held:
        if commit in above and commit in left_out and len(repo.parents(commit)) == 1:
            merged = merge_trees(repo, git, commit, tree, repo.parents(commit)[0])
            if not merged.clean:
                raise Conflict(merged.conflicts)
            tree = merged.tree
    below = set(held) - above
    return tree, sorted(below.difference(*map(repo.parents, below)))


def restored(repo: Repo, git: Git, tip: str, reverts: list[Revert]) -> str | None:
    """The target's tree with the reverted work. None if that conflicts."""
    try:
        return _Restoration(repo, git, reverts).onto(tip)
    except Conflict:
        return None


def _squashed(repo: Repo, head: str, history: Lineage) -> list[str]:
    return [
        landing.head
        for landing in history.landings
        if repo.has(landing.head) and not repo.contains(head, landing.commit) and repo.contains(head, landing.head)
    ]


def _base_with_restored_work(repo: Repo, git: Git, tip: str, head: str, shared: list[str]) -> list[str]:
    """A merge base that has the rolled-back work which both sides have since brought back.

    Say a parent is rolled back, `update` brings its work back into the child, and the parent lands again with a fix.
    From git's own base, both sides add that work, and the fix conflicts with the child's copy.
    """
    reverts = lineage.restored_on_both(repo, head, tip)
    fork = repo.merge_base(tip, head) if reverts else None
    if not fork or any(not repo.contains(fork, revert.commit) for revert in reverts):
        return []
    if any(repo.contains(commit, fork) for commit in shared):  # that is a later base
        return []
    try:
        return [repo.scratch_commit(_Restoration(repo, git, reverts).onto(fork), fork, *shared)]
    except Conflict:
        return []


def _has_landed_into(repo: Repo, head: str, revert: Revert, history: Lineage) -> bool:
    return any(each.head == revert.head and repo.contains(head, each.commit) for each in history.landings)


def _clean(merged: Merged, revert: str) -> str:
    if not merged.clean:
        raise Conflict(merged.conflicts, revert)
    return merged.tree


def _arrival(repo: Repo, revert: Revert, tip: str, head: str, history: Lineage) -> tuple[str, str]:
    """The branch just before and just after it took the revert in."""
    found = lineage.arrival(repo, revert.commit, history.reflog)
    if found:
        return found
    for commit in repo.commits("--first-parent", "--merges", "--reverse", head, f"^{tip}"):
        first = repo.parents(commit)[0]
        if repo.contains(commit, revert.commit) and not repo.contains(first, revert.commit):
            return first, commit
    heads = (landing.head for landing in history.landings if repo.has(landing.head))
    return next(heads, revert.head or repo.parents(revert.commit)[0]), repo.merge_base(head, tip) or head


class _Restoration:
    def __init__(self, repo: Repo, git: Git, reverts: list[Revert]) -> None:
        self.repo = repo
        self.git = git
        self.reverts = reverts
        self.newest = reverts[0].commit

    def onto(self, tree: str) -> str:
        for revert in self.reverts:
            before = self.repo.parents(revert.patch)[0]
            tree = _clean(merge_trees(self.repo, self.git, revert.patch, tree, before), revert.commit)
        return tree

    def into_branch(self, tree: str, tip: str, earlier: str, after: str) -> str:
        """The branch lost its work when a merge or rebase took it from `earlier` to `after`. Redo that step."""
        repo = self.repo
        git = self.git
        taken = repo.merge_base(after, tip) or after
        restored = self.onto(taken)
        shared = [revert.head for revert in self.reverts if revert.head]
        sides = repo.scratch_commit(earlier, earlier, *shared), repo.scratch_commit(restored, taken, *shared)
        whole = merge(repo, git, *sides)
        paths = set(trees.changed_paths(repo, taken, restored))
        clashing = sorted(paths.intersection(whole.conflicts))
        if clashing:
            raise Conflict(clashing, self.newest)
        # Where that step conflicted, the worker chose what to keep, and their choice stands.
        plain = merge(repo, git, earlier, taken)
        by_hand = paths.intersection(plain.conflicts)
        resolved = self._apply(plain.tree, after, trees.splice(repo, plain.tree, whole.tree, by_hand))
        return self._apply(after, tree, trees.splice(repo, resolved, whole.tree, paths - by_hand))

    def _apply(self, base: str, branch: str, restored: str) -> str:
        """Merge restored work into the branch. Lines that the branch has since written anew are its fix, and win."""
        merged = merge_trees(self.repo, self.git, base, branch, restored)
        if merged.clean:
            return merged.tree
        was, now, marked = (trees.entries(self.repo, tree, *merged.conflicts) for tree in (base, branch, merged.tree))
        settled = {}
        for path in merged.conflicts:
            if path in now and path not in was:
                settled[path] = now[path]
            elif path in now and (text := _keep_rewrites(trees.read(self.repo, merged.tree, path) or b"")) is not None:
                settled[path] = trees.Entry(marked[path].mode, trees.blob(self.repo, text))
        if not merged.conflicts or len(settled) < len(merged.conflicts):
            raise Conflict([path for path in merged.conflicts if path not in settled], self.newest)
        return trees.with_entries(self.repo, merged.tree, settled)


def _keep_rewrites(marked: bytes) -> bytes | None:
    """Take the branch's side of each conflict, unless one is not plainly a rewrite of the restored lines."""
    hunks = [[side.splitlines() for side in hunk] for hunk in _HUNK.findall(marked)]
    for branch, base, restored in hunks:
        replaced = set(base) - set(restored)
        rewritten = bool(replaced) and replaced.isdisjoint(branch) and len(branch) >= len(restored)
        if not rewritten and not (set(restored) <= set(branch) and replaced.isdisjoint(branch)):
            return None
    return _HUNK.sub(rb"\1", marked) if hunks else None
