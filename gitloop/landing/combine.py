"""The tree that a branch and the target make together: git's merge, plus the branch's work that was reverted."""

import re
from typing import NamedTuple

from gitloop.git import trees
from gitloop.git.cli import Git
from gitloop.git.merge import Merged, merge, merge_trees
from gitloop.git.repo import Repo
from gitloop.tasks import lineage
from gitloop.tasks.lineage import Lineage, Revert

_HUNK = re.compile(rb"^<{7} [^\n]*\n(.*?)^\|{7}[^\n]*\n(.*?)^={7}\r?\n(.*?)^>{7} [^\n]*\n", re.DOTALL | re.MULTILINE)


class Conflict(Exception):
    def __init__(self, files: list[str], revert: str | None = None) -> None:
        self.files = files
        self.revert = revert  # set if it is bringing back this revert's work that conflicts


class Combined(NamedTuple):
    tree: str
    restores: list[str]


def combine(repo: Repo, git: Git, tip: str, head: str, history: Lineage) -> Combined:
    """`git` runs in a worktree at the target."""
    ours, theirs = tip, head
    # Made-up parents give git the merge base that a squash, or an amend since the last landing, took away.
    shared = [
        landing.head
        for landing in history.landings
        if repo.has(landing.head) and not repo.contains(head, landing.commit) and repo.contains(head, landing.head)
    ]
    for revert in history.reverts:
        if repo.contains(head, revert.commit):
            theirs = _Restoration(repo, git, revert).into_branch(theirs, tip, head, history)
        else:
            ours = _Restoration(repo, git, revert).onto(ours)
            shared += [revert.head] if revert.head and not _has_landed_into(repo, head, revert, history) else []
    if history.reverts or shared:
        ours, theirs = repo.scratch_commit(ours, tip, *shared), repo.scratch_commit(theirs, head, *shared)
    return Combined(_clean(merge(repo, git, ours, theirs)), [revert.commit for revert in history.reverts])


def _has_landed_into(repo: Repo, head: str, revert: Revert, history: Lineage) -> bool:
    return any(each.head == revert.head and repo.contains(head, each.commit) for each in history.landings)


def _clean(merged: Merged, revert: str | None = None) -> str:
    if not merged.clean:
        raise Conflict(merged.conflicts, revert)
    return merged.tree


class _Restoration:
    def __init__(self, repo: Repo, git: Git, revert: Revert) -> None:
        self.repo, self.git, self.revert = repo, git, revert
        self.before = repo.parents(revert.commit)[0]

    def onto(self, tree: str) -> str:
        return _clean(merge_trees(self.repo, self.git, self.revert.commit, tree, self.before), self.revert.commit)

    def into_branch(self, tree: str, tip: str, head: str, history: Lineage) -> str:
        """The branch took the revert in, by a merge or a rebase, and lost its work there. Redo that step without it."""
        repo, git = self.repo, self.git
        earlier, after = self._arrival(tip, head, history)
        taken = repo.merge_base(after, tip) or after
        shared = [self.revert.head] if self.revert.head else []
        whole = merge(
            repo,
            git,
            repo.scratch_commit(earlier, earlier, *shared),
            repo.scratch_commit(self.onto(taken), taken, *shared),
        )
        paths = set(trees.changed_paths(repo, self.before, self.revert.commit))
        if clashing := sorted(paths.intersection(whole.conflicts)):
            raise Conflict(clashing, self.revert.commit)
        # Where that step conflicted, the worker chose what to keep, and their choice stands.
        plain = merge(repo, git, earlier, taken)
        by_hand = paths.intersection(plain.conflicts)
        resolved = self._apply(plain.tree, after, trees.splice(repo, plain.tree, whole.tree, by_hand))
        return self._apply(after, tree, trees.splice(repo, resolved, whole.tree, paths - by_hand))

    def _arrival(self, tip: str, head: str, history: Lineage) -> tuple[str, str]:
        """The branch just before and just after it took the revert in."""
        if found := lineage.arrival(self.repo, self.revert.commit, history.reflog):
            return found[1], found[0].commit
        for commit in self.repo.commits("--first-parent", "--merges", "--reverse", head, f"^{tip}"):
            first = self.repo.parents(commit)[0]
            if self.repo.contains(commit, self.revert.commit) and not self.repo.contains(first, self.revert.commit):
                return first, commit
        return self.revert.head or self.before, self.repo.merge_base(head, tip) or head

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
            raise Conflict([path for path in merged.conflicts if path not in settled], self.revert.commit)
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
