"""Commits that undo landings without saying so, because their files are older than their parent.

`git reset --soft main && git commit` makes one once main has moved, and so do `git checkout OLD -- .` and
`git merge -s ours main`. The branch's reflog shows how a commit came about. Without one, its content must do.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import pairwise, takewhile
from typing import NamedTuple

from gitloop.gate.own import Own
from gitloop.git import reflogs, trees
from gitloop.git.cli import Git
from gitloop.git.merge import Merged, merge_trees
from gitloop.git.repo import Repo
from gitloop.receipts.index import authorship
from gitloop.tasks import lineage
from gitloop.tasks.lineage import Step

_FURTHEST = 100  # commits of the target, for a commit of which only the content is known
_MOST_PASSED = 5
_COMMITTING = ("commit:", "commit (amend):")


class Stale(NamedTuple):
    """The commit's files are based on `old`, and its history on `new`."""

    commit: str
    old: str
    new: str
    paths: list[str]  # whose changes between the two it lacks

    def without(self, repo: Repo) -> str:
        return trees.splice(repo, self.new, self.old, self.paths)


class _Reset(NamedTuple):
    """It moved the branch from one base to another."""

    before: str
    old: str
    new: str
    later: set[str]  # the authorships of the commits that were made after it
    at_once: set[str]  # of those: before anything else, such as a merge, wrote the files


class _Fate(NamedTuple):
    """What a tree has of each file's change between two commits."""

    undone: set[str]
    kept: set[str]
    unclear: set[str]  # the lines are neither as before nor as after


def find(repo: Repo, head: str, tip: str, own: Own) -> list[Stale]:
    """Oldest first. What a later commit has put right doesn't count."""
    return [] if own.is_a_line else _Search(repo, head, tip, own).run()


def repaired(repo: Repo, git: Git, tree: str, found: list[Stale]) -> str | None:
    """The tree with what it has undone. None if that conflicts."""
    for each in found:
        merged = merge_trees(repo, git, each.without(repo), tree, each.new)
        if not merged.clean:
            return None
        tree = merged.tree
    return tree


def true_bases(repo: Repo, git: Git, found: list[Stale]) -> Mapping[str, str]:
    """For each stale commit, the tree against which it shows only its own work."""
    bases: dict[str, str] = {}
    for each in reversed(found):
        merged = merge_trees(
            repo, git, each.new, bases.get(each.commit) or trees.before(repo, each.commit), each.without(repo)
        )
        bases[each.commit] = trees.splice(repo, merged.tree, each.old, merged.conflicts)
    return bases


def _plainly_has(repo: Repo, tree: str, change: trees.FileDiff) -> bool:
    """Whether it has all the lines that the change added. Most commits do, and this spares them two merges."""
    if not all(entry.mode.startswith("100") for entry in (change.before, change.after)):
        return False
    before, after = (set(trees.content(repo, entry.oid).splitlines()) for entry in (change.before, change.after))
    return bool(after - before) and after - before <= set((trees.read(repo, tree, change.path) or b"").splitlines())


class _Search:
    def __init__(self, repo: Repo, head: str, tip: str, own: Own) -> None:
        self.repo = repo
        self.head = head
        self.tip = tip
        self.history = own.history
        self.reflog = own.history.reflog[::-1]  # oldest first

    def run(self) -> list[Stale]:
        repo = self.repo
        found: list[Stale] = []
        for commit in reversed(repo.ahead([self.head], self.tip, *self.history.copied)):
            if commit in self.history.left_out or not repo.parents(commit) or lineage.announces_a_revert(repo, commit):
                continue
            if len(repo.parents(commit)) > 1:
                found += self._in_merge(commit)
            else:
                found += list(self._after_resets(commit)) or self._by_content(commit)
        return [each for each in found if each.commit == self.head or self._still_lacks(each)]

    def _still_lacks(self, stale: Stale) -> bool:
        return not set(stale.paths) <= self._fate(stale.old, stale.new, self.head).kept

    @cached_property
    def _others(self) -> str:
        """A commit that has all that is not the branch's own."""
        left_out = self.history.left_out
        tops = sorted(left_out.difference(*map(self.repo.parents, left_out)))
        return self.repo.scratch_commit(self.tip, self.tip, *tops) if tops else self.tip

    @cached_property
    def _made(self) -> set[str]:
        return {authorship(self.repo, commit) for commit in lineage.made(self.repo, self.history.reflog)}

    def _base(self, commit: str) -> str | None:
        """The newest commit that it has from others. Its own work may have landed, and been rolled back."""
        repo = self.repo
        base = repo.merge_base(self._others, commit)
        landed = {each for landing in self.history.landings for each in landing.commits}
        while base and (base in landed or authorship(repo, base) in self._made) and repo.parents(base):
            base = repo.parents(base)[-1]
        return base

    def _paths(self, old: str, new: str) -> set[str]:
        return set(trees.changed_paths(self.repo, old, new))

    def _added(self, old: str, new: str) -> set[str]:
        return {change.path for change in trees.changes(self.repo, old, new) if change.added}

    def _merge(self, base: str, ours: str, theirs: str) -> Merged:
        return merge_trees(self.repo, self.repo.here, base, ours, theirs)

    def _touched(self, tree: str, old: str, new: str) -> set[str]:
        """The files of `tree` that would change, or conflict, if it got the change from `old` to `new`."""
        merged = self._merge(old, tree, new)
        return self._paths(tree, merged.tree) | set(merged.conflicts)

    def _fate(self, old: str, new: str, tree: str) -> _Fate:
        paths = self._paths(old, new)
        edited = paths & self._paths(new, tree)
        lacks = edited & self._touched(tree, old, new) if edited else set()
        has = self._touched(tree, new, old) if lacks else set()
        if has - paths:  # it has some of them under another name
            has |= self._added(tree, new)
        return _Fate(undone=lacks - has, kept=paths - lacks, unclear=lacks & has)

    def _is_all_gone(self, old: str, new: str, fate: _Fate) -> bool:
        """`git checkout OLD -- .` undoes all but the files that were added, and those all stay."""
        added = self._added(old, new)
        return bool(fate.undone) and (not fate.kept or (fate.kept <= added and fate.undone.isdisjoint(added)))

    def _in_merge(self, commit: str) -> list[Stale]:
        """It has none of what the target brought, though git would have merged that without a conflict."""
        repo = self.repo
        new = repo.merge_base(self._others, commit)
        side = next((each for each in repo.parents(commit) if new and not repo.contains(each, new)), None)
        old = repo.merge_base(side, new) if side and new else None
        if not side or not new or not old:
            return []
        incoming = self._paths(old, new)
        taken = incoming & self._paths(side, commit)
        dropped = (incoming - taken) & self._paths(side, new)
        if not dropped:
            return []
        merged = self._merge(old, side, new)
        dropped &= self._paths(side, merged.tree)
        if not any(step.commit == commit and "'ours'" in step.action for step in self.reflog):
            # In a conflict, the worker's choice stands. And `update` rightly differs from git on the branch's own work.
            dropped -= set(merged.conflicts) | self._paths_of_own_work(old, new, commit)
        return [Stale(commit, old, new, sorted(dropped))] if dropped and taken <= set(merged.conflicts) else []

    def _paths_of_own_work(self, old: str, new: str, merge: str) -> set[str]:
        """Where the target has landed or reverted the branch's work between these two commits."""
        repo = self.repo
        history = self.history
        restored = [trailer.split()[1] for trailer in lineage.restore_trailers(repo, repo.ahead([merge], new))]
        commits = {*restored, *history.copied.values(), *(revert.commit for revert in history.reverts)}
        spans = [(trees.before(repo, commit), commit) for commit in commits if repo.is_commit(commit)]
        spans += [(landing.base, landing.commit) for landing in history.landings if repo.is_commit(landing.base)]
        between = set(repo.ahead([new], old))
        return {path for before, after in spans if after in between for path in self._paths(before, after)}

    @cached_property
    def _resets(self) -> list[_Reset]:
        repo = self.repo
        found = []
        for place, step in enumerate(self.reflog):
            if not place or not step.action.startswith(reflogs.RESETTING):
                continue
            before = self.reflog[place - 1].commit
            later = self.reflog[place + 1 :]
            at_once = takewhile(lambda each: each.action.startswith((*_COMMITTING, *reflogs.RESETTING)), later)
            commits = self._committed(later), self._committed(at_once)
            # A fold keeps what was stale in the merges that it replaces.
            for merge in (each for each in repo.ahead([before], self._others) if len(repo.parents(each)) > 1):
                found += [_Reset(before, stale.old, stale.new, *commits) for stale in self._in_merge(merge)]
            old, new = self._base(before), self._base(step.commit)
            if old and new and old != new:
                found.append(_Reset(before, old, new, *commits))
        return found

    def _committed(self, steps: Iterable[Step]) -> set[str]:
        return {authorship(self.repo, step.commit) for step in steps if step.action.startswith(_COMMITTING)}

    def _after_resets(self, commit: str) -> Iterator[Stale]:
        """The reset left the files as they were, if the commit has the work from before it, and not the rest."""
        repo = self.repo
        parent = repo.parents(commit)[0]
        identity = authorship(repo, commit)
        for before, old, new, later, at_once in self._resets:
            if identity not in later or not repo.contains(commit, new):
                continue
            changed = self._paths(parent, commit)
            if changed.isdisjoint(self._paths(old, new)):
                continue
            had = self._fate(old, new, before).kept
            fate = self._fate(old, new, commit)
            fate = _Fate(fate.undone - had, fate.kept - had, fate.unclear - had)
            suspects = changed & (fate.undone | fate.unclear)
            work = self._paths(old, before)
            as_before = changed - self._paths(before, commit)
            is_copied = bool(as_before & work) and bool(suspects & (fate.undone | as_before))
            present_work = self._paths(old, commit) & self._paths(new, commit)
            has_work = bool(present_work & work if work else present_work)  # it may never have been committed
            is_edited_copy = identity in at_once and has_work and self._is_all_gone(old, new, fate)
            if is_copied or (is_edited_copy and suspects & fate.undone):
                yield Stale(commit, old, new, sorted(suspects))

    def _by_content(self, commit: str) -> list[Stale]:
        """Beside other work, it takes back the newest commits of the target, each one whole."""
        repo = self.repo
        new = repo.merge_base(self._others, commit)
        changed = self._paths(repo.parents(commit)[0], commit)
        bases = list(self._older_bases(commit, new, changed)) if new else []
        if not new or not bases:
            return []
        old = bases[-1]
        fate = self._fate(old, new, commit)
        work = changed - fate.undone
        if authorship(repo, commit) not in self._made:
            is_stale = bool(work)
        else:  # its maker had those commits in view, so it takes more evidence
            has_lacked_them = any(not repo.contains(step.commit, new) for step in self.reflog)
            with_edits = [
                pair for pair in pairwise([new, *bases]) if self._paths(*pair) - self._added(pair[1], pair[0])
            ]
            are_many = len(with_edits) > 1 and (bool(work) or has_lacked_them)
            is_stale = are_many or self._is_copied_from_a_branch(commit, old, new, work)
        return [Stale(commit, old, new, sorted(changed & (fate.undone | fate.unclear)))] if is_stale else []

    def _older_bases(self, commit: str, new: str, changed: set[str]) -> Iterator[str]:
        """Going back from `new`: each commit of the target since which all is gone from `commit`."""
        repo = self.repo
        own = {each for landing in self.history.landings for each in landing.covers}
        # Commits that only added files are passed over, if there is an edit that an earlier one could explain.
        may_pass = _MOST_PASSED if changed - self._added(repo.parents(commit)[0], commit) else 0
        old = new
        for _ in range(_FURTHEST):
            if not repo.parents(old) or old in own or authorship(repo, old) in self._made:
                return
            old, newer = repo.parents(old)[0], old
            step = self._paths(old, newer)
            if not step - self._added(old, newer) <= changed or (step.isdisjoint(changed) and not may_pass):
                return
            if step.isdisjoint(changed):
                may_pass -= 1
                continue
            edits = (change for change in trees.changes(repo, old, newer) if not change.added)
            if newer == new and any(_plainly_has(repo, commit, change) for change in edits):
                return
            fate = self._fate(old, new, commit)
            if fate.kept and not self._is_all_gone(old, new, fate):
                return
            if fate.undone & step:
                yield old

    def _is_copied_from_a_branch(self, commit: str, old: str, new: str, work: set[str]) -> bool:
        """Whether it has some of its work, to the byte, from a branch that lacks what it undoes."""
        repo = self.repo
        if not work:
            return False
        visited = (entry.commit for entry in reflogs.read(repo, "main-worktree/HEAD")[:_FURTHEST])
        wanted = trees.entries(repo, commit, *work)
        for other in {*repo.refs("refs/heads/").values(), *repo.refs("refs/remotes/").values(), *visited}:
            same = (path for path, entry in wanted.items() if trees.oid_at(repo, other, path) == entry.oid)
            if repo.is_commit(other) and any(same) and repo.contains(other, old) and not repo.contains(other, new):
                return True
        return False
