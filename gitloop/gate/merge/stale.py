"""Commits that undo landings without saying so, because their files are older than their parent.

`git reset --soft main && git commit` makes one once main has moved, and so do `git checkout OLD -- .` and
`git merge -s ours main`. A reflog shows if a commit can have come about that way. Without one, its content must do.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from gitloop.gate.merge.own import Own
from gitloop.git import reflogs, trees
from gitloop.git.cli import Git
from gitloop.git.merge import Merged, merge_trees
from gitloop.git.repo import Repo
from gitloop.receipts.index import authorship
from gitloop.tasks import lineage
from gitloop.tasks.lineage import Lineage

_FURTHEST = 100  # commits of the target
_MOST_PASSED = 5  # of those that only added files, which an old checkout leaves in place
_COMMITTING = ("commit:", "commit (amend):")


class Stale(NamedTuple):
    """The commit's files are based on `old`, and its history on `new`."""

    commit: str
    old: str
    new: str
    paths: list[str]  # whose changes between the two it lacks

    def new_without_changes(self, repo: Repo) -> str:
        """The tree of `new`, without the changes that the commit lacks."""
        return trees.splice(repo, self.new, self.old, self.paths)

    def landings(self, repo: Repo) -> list[str]:
        """The target's commits that made those changes, for a message."""
        between = repo.commits("--first-parent", self.new, f"^{self.old}")
        changes = {each: trees.changed_paths(repo, trees.before(repo, each), each) for each in between[:_FURTHEST]}
        return [f'{each[:7]} "{repo.subject(each)}"' for each, paths in changes.items() if set(paths) & set(self.paths)]


class _Reset(NamedTuple):
    """It moved the branch from the base `old` to the base `new`."""

    before: str  # the branch
    old: str
    new: str
    later: list[reflogs.Position]  # the rest of the reflog


class _Fate(NamedTuple):
    """What a tree has of each file's change between two commits."""

    undone: set[str]
    kept: set[str]
    unclear: set[str]  # the lines are neither as before nor as after


def find(repo: Repo, head: str, tip: str, own: Own) -> list[Stale]:
    """Oldest first. What a later commit has put right doesn't count."""
    return [] if own.is_long_lived else _Search(repo, head, tip, own.history).run()


def repaired(repo: Repo, git: Git, tree: str, found: list[Stale]) -> str | None:
    """The tree with the undone changes put back. None if that conflicts."""
    for each in found:
        merged = merge_trees(repo, git, each.new_without_changes(repo), tree, each.new)
        if not merged.clean:
            return None
        tree = merged.tree
    return tree


def true_bases(repo: Repo, git: Git, found: list[Stale]) -> Mapping[str, str]:
    """For each stale commit, the tree against which it shows only its own work."""
    bases: dict[str, str] = {}
    for each in reversed(found):
        merged = merge_trees(
            repo,
            git,
            each.new,
            bases.get(each.commit) or trees.before(repo, each.commit),
            each.new_without_changes(repo),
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
    def __init__(self, repo: Repo, head: str, tip: str, history: Lineage) -> None:
        self.repo = repo
        self.head = head
        self.tip = tip
        self.history = history
        self.reflog = history.reflog[::-1]  # oldest first

    def run(self) -> list[Stale]:
        repo = self.repo
        found: list[Stale] = []
        for commit in reversed(repo.ahead([self.head], self.tip, *self.history.copied)):
            if commit in self.history.left_out or not repo.parents(commit) or lineage.announces_a_revert(repo, commit):
                continue
            found += self._merged_as_ours(commit) if len(repo.parents(commit)) > 1 else self._in_commit(commit)
        return [each for each in found if each.commit == self.head or self._still_lacks(each)]

    def _in_commit(self, commit: str) -> list[Stale]:
        found = self._after_resets(commit)
        suspect = None if found else self._takes_back_newest(commit)
        if not suspect:
            return found
        if self._was_committed(commit, self.reflog):
            ways = (self._checked_out_earlier_state, self._checked_out_another_branch, self._squashed_a_stale_branch)
            return [suspect] if any(way(suspect) for way in ways) else []
        reflog = self._reflog_that_made(commit)  # a parent's, or that of the branch which it was picked from
        if reflog:
            return self._with_reflog(reflog)._in_commit(commit)
        return [suspect] if self._other_work(suspect) else []

    def _with_reflog(self, reflog: list[reflogs.Position]) -> "_Search":
        return _Search(self.repo, self.head, self.tip, self.history._replace(reflog=reflog))

    def _was_committed(self, commit: str, steps: Iterable[reflogs.Position]) -> bool:
        """By one of these steps, though it may have been rebased since."""
        identity = authorship(self.repo, commit)
        return any(
            each.action.startswith(_COMMITTING) and authorship(self.repo, each.commit) == identity for each in steps
        )

    def _reflog_that_made(self, commit: str) -> list[reflogs.Position] | None:
        every = (lineage.reflog_of(self.repo, f"refs/heads/{name}") for name in self.repo.refs("refs/heads/"))
        return next((reflog for reflog in every if self._was_committed(commit, reflog)), None)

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

    def _edited(self, old: str, new: str) -> set[str]:
        return self._paths(old, new) - self._added(old, new)

    def _changed_by(self, commit: str) -> set[str]:
        return self._paths(trees.before(self.repo, commit), commit)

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

    # A merge.

    def _merged_as_ours(self, commit: str) -> list[Stale]:
        """`git merge -s ours main`: it has none of what the target brought, though git would have merged that."""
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
        restored = lineage.restored_by(repo, repo.ahead([merge], new))
        commits = {*restored, *history.copied.values(), *(revert.commit for revert in history.reverts)}
        spans = [(trees.before(repo, commit), commit) for commit in commits if repo.is_commit(commit)]
        spans += [(landing.base, landing.commit) for landing in history.landings if repo.is_commit(landing.base)]
        between = set(repo.ahead([new], old))
        return {path for before, after in spans if after in between for path in self._paths(before, after)}

    # A reset.

    @cached_property
    def _resets(self) -> list[_Reset]:
        repo = self.repo
        found = []
        for place, step in enumerate(self.reflog):
            if not place or not step.action.startswith(reflogs.RESETTING):
                continue
            before = self.reflog[place - 1].commit
            later = self.reflog[place + 1 :]
            # A fold keeps what was stale in the merges that it replaces.
            for merge in (each for each in repo.ahead([before], self._others) if len(repo.parents(each)) > 1):
                found += [_Reset(before, stale.old, stale.new, later) for stale in self._merged_as_ours(merge)]
            old, new = self._base(before), self._base(step.commit)
            if old and new and old != new:
                found.append(_Reset(before, old, new, later))
        return found

    def _after_resets(self, commit: str) -> list[Stale]:
        return [stale for reset in self._resets if (stale := self._committed_after(reset, commit))]

    def _committed_after(self, reset: _Reset, commit: str) -> Stale | None:
        """The reflog doesn't tell `--soft` from `--hard`, so the commit's files must show that they were kept."""
        old, new = reset.old, reset.new
        if not self._was_committed(commit, reset.later) or not self.repo.contains(commit, new):
            return None
        changed = self._changed_by(commit)
        if changed.isdisjoint(self._paths(old, new)):
            return None
        # What the branch had even before the reset, it can only have taken out on purpose.
        not_brought = self._fate(old, new, reset.before).kept
        fate = _Fate(*(paths - not_brought for paths in self._fate(old, new, commit)))
        stale = Stale(commit, old, new, sorted(changed & (fate.undone | fate.unclear)))
        return (
            stale
            if self._reset_and_committed(reset, stale, fate) or self._reset_and_edited(reset, stale, fate)
            else None
        )

    def _reset_and_committed(self, reset: _Reset, stale: Stale, fate: _Fate) -> bool:
        """`git reset --soft main && git commit`: some of the branch's work, and some stale file, are as before."""
        same_as_before = self._changed_by(stale.commit) - self._paths(reset.before, stale.commit)
        has_earlier_work = not same_as_before.isdisjoint(self._paths(reset.old, reset.before))
        return has_earlier_work and not (fate.undone | same_as_before).isdisjoint(stale.paths)

    def _reset_and_edited(self, reset: _Reset, stale: Stale, fate: _Fate) -> bool:
        """`git reset main`, edits, `git commit -a`: all that the reset brought is gone, but the work is there."""
        until_a_merge = takewhile(lambda step: step.action.startswith((*_COMMITTING, *reflogs.RESETTING)), reset.later)
        if not self._was_committed(stale.commit, until_a_merge) or fate.undone.isdisjoint(stale.paths):
            return False
        work = self._paths(reset.old, stale.commit) & self._paths(reset.new, stale.commit)
        earlier_work = self._paths(reset.old, reset.before) or work  # it may never have been committed
        return not work.isdisjoint(earlier_work) and self._is_all_gone(reset.old, reset.new, fate)

    # A checkout, which leaves no entry in a reflog.

    def _takes_back_newest(self, commit: str) -> Stale | None:
        """If the target's newest commits are gone from it, each one whole. That may yet be on purpose."""
        repo = self.repo
        new = repo.merge_base(self._others, commit)
        if not new:
            return None
        changed = self._changed_by(commit)
        found = None
        for newer in self._newest_in_its_files(commit, new):
            old = repo.parents(newer)[0]
            edits = (change for change in trees.changes(repo, old, newer) if not change.added)
            if newer == new and any(_plainly_has(repo, commit, change) for change in edits):
                break
            fate = self._fate(old, new, commit)
            if fate.kept and not self._is_all_gone(old, new, fate):
                break
            if fate.undone & self._changed_by(newer):
                found = Stale(commit, old, new, sorted(changed & (fate.undone | fate.unclear)))
        return found

    def _newest_in_its_files(self, commit: str, new: str) -> Iterator[str]:
        """Others' commits from `new` back, for as long as `commit` changes every file that they edited."""
        changed = self._changed_by(commit)
        passed = 0
        for each in self._others_from(new):
            theirs = self._changed_by(each)
            passed += changed.isdisjoint(theirs)
            if passed > _MOST_PASSED or not theirs - changed <= self._added(trees.before(self.repo, each), each):
                return
            if not changed.isdisjoint(theirs):
                yield each

    def _others_from(self, commit: str) -> Iterator[str]:
        """The target's first parents, back to the branch's own work."""
        repo = self.repo
        own = {each for landing in self.history.landings for each in landing.covers}
        for _ in range(_FURTHEST):
            if not repo.parents(commit) or commit in own or authorship(repo, commit) in self._made:
                return
            yield commit
            commit = repo.parents(commit)[0]

    def _other_work(self, stale: Stale) -> set[str]:
        """The files in which it does more than take changes back."""
        return self._changed_by(stale.commit) - self._fate(stale.old, stale.new, stale.commit).undone

    def _checked_out_earlier_state(self, stale: Stale) -> bool:
        """`git merge main && git checkout ORIG_HEAD -- .`: all is gone that came since some state of the branch.

        If that is a single landing, a deliberate undo looks the same, and is more likely.
        """
        repo = self.repo
        earlier = {self._base(step.commit) for step in self.reflog if not repo.contains(step.commit, stale.new)}
        for old in filter(None, earlier):
            since = self._others_since(old, stale.new)
            edits = [each for each in since if self._edited(trees.before(repo, each), each)]
            if len(edits) > 1 and self._is_all_gone(old, stale.new, self._fate(old, stale.new, stale.commit)):
                return True
        return False

    def _others_since(self, old: str, new: str) -> list[str]:
        return list(takewhile(lambda each: not self.repo.contains(old, each), self._others_from(new)))

    def _checked_out_another_branch(self, stale: Stale) -> bool:
        """`git checkout loop/cart -- .`: some of its work is on a branch that lacks what it undoes."""
        repo = self.repo
        visited = (entry.commit for entry in reflogs.read(repo, "main-worktree/HEAD")[:_FURTHEST])
        others = {*repo.refs("refs/heads/").values(), *repo.refs("refs/remotes/").values(), *visited}
        having = self._having_its_work(stale, others)
        return any(repo.contains(other, stale.old) and not repo.contains(other, stale.new) for other in having)

    def _squashed_a_stale_branch(self, stale: Stale) -> bool:
        """`git merge --squash loop/cart`, where cart is stale by a reset or a merge."""
        repo = self.repo
        branches = repo.refs("refs/heads/")
        having = set(self._having_its_work(stale, branches.values()))
        for name in (name for name, head in branches.items() if head in having):
            search = self._with_reflog(lineage.reflog_of(repo, f"refs/heads/{name}"))
            for commit in repo.ahead([branches[name]], self.tip, self.head):
                if search._merged_as_ours(commit) if len(repo.parents(commit)) > 1 else search._after_resets(commit):
                    return True
        return False

    def _having_its_work(self, stale: Stale, others: Iterable[str]) -> Iterator[str]:
        """Those that have a file of its other work, to the byte."""
        repo = self.repo
        work = self._other_work(stale) & self._paths(stale.old, stale.commit)
        wanted = trees.entries(repo, stale.commit, *work) if work else {}
        for other in filter(repo.is_commit, others):
            if any(trees.oid_at(repo, other, path) == entry.oid for path, entry in wanted.items()):
                yield other
