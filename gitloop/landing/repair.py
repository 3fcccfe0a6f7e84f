"""`update` for a branch that holds commits of others, or undoes landings: its own commits, made again on the target."""

import shlex
import time
from collections.abc import Iterator

from gitloop.errors import command
from gitloop.gate import codes
from gitloop.gate.merge import changed_parent
from gitloop.gate.merge import stale as staleness
from gitloop.gate.merge.combine import Conflict, Resolve, combine
from gitloop.gate.merge.commits import Made
from gitloop.gate.merge.own import Own, Why
from gitloop.gate.merge.rebase import Replay, commit_all
from gitloop.gate.merge.stale import Stale
from gitloop.gate.refusals import (
    Refused,
    Rejected,
)
from gitloop.git import advance, clearing, trees, worktree_files
from gitloop.git.advance import EditsInTheWay, Uncommitted
from gitloop.git.cli import GitError
from gitloop.git.merge import merge
from gitloop.git.repo import Repo
from gitloop.process import signals
from gitloop.tasks import lineage, places
from gitloop.tasks.places import Place


def is_needed(own: Own, stale: list[Stale]) -> bool:
    """A branch may go on building on commits that are still on their way to the target."""
    waiting = (Why.ELSEWHERE, Why.PARENT_ROLLED_BACK)
    return bool(stale) or any(source.why not in waiting for source in own.foreign.values())


class Repair:
    def __init__(self, repo: Repo, place: Place, head: str, tip: str, own: Own, stale: list[Stale]) -> None:
        self.repo = repo
        self.place = place
        self.worktree = places.require_worktree(place)
        self.git = self.worktree.git
        self.head = head
        self.own = own
        self.stale = stale
        self.onto = self._new_base(tip)
        self.bases = staleness.true_bases(repo, self.git, stale)

    def _new_base(self, tip: str) -> str:
        """The target, with what the branch builds on as that is now."""
        repo = self.repo
        place = self.place
        elsewhere = self.own.source(Why.ELSEWHERE)
        if elsewhere and elsewhere.tip and repo.contains(elsewhere.tip, tip):
            tip = elsewhere.tip
        parent = self.own.source(Why.PARENT_CHANGED)
        now = changed_parent.waiting(repo, self.git, parent, place.target, tip) if parent else None
        if not parent or not now:
            return tip
        if not now.tree or is_needed(now.own, staleness.find(repo, now.head, tip, now.own)):
            message = f"it is stacked on {parent.name}, which needs an update first"
            way = command("git", "loop", "update", parent.name, place.name, "--target", place.target)
            raise Refused(Rejected(codes.CONFLICT, message, next=[way]))
        if repo.contains(now.head, tip):
            return now.head
        return repo.commit(now.tree, [now.head, tip], f"Merge {place.target}\n", repo.identity())

    def _commits(self, *landed: str) -> list[str]:
        ahead = self.repo.ahead([self.head], self.onto, *landed)
        return [commit for commit in ahead if commit not in self.own.history.left_out]

    def made_aside(self, resolve: Resolve) -> Made:
        """Raises `Conflict`."""
        repo = self.repo
        whole = staleness.repaired(repo, self.git, repo.tree(self.head), self.stale)
        if not whole:
            raise Conflict([])
        head = repo.scratch_commit(whole, self.head) if self.stale else self.head
        combined = combine(repo, self.git, self.onto, head, self.own.history, resolve)
        commits = self._commits(*combined.landed)
        work = repo.without_merges(reversed(commits))
        told = lineage.restore_trailers(repo, work)
        every = [*(revert.trailer for revert in combined.restores), *lineage.restore_trailers(repo, commits)]
        trailers = [trailer for trailer in every if trailer not in told]
        if combined.tree == repo.tree(self.onto):
            return Made(self.onto, [])
        if not work:
            message = "\n".join([f"Keep the work of {self.place.name}", "", *trailers, ""])
            return Made(repo.commit(combined.tree, [self.onto], message, repo.identity()), [])
        steps = Replay(repo, self.git, self.onto, self.bases).steps(combined.tree, [[commit] for commit in work])
        copies = commit_all(repo, self.onto, steps, None, trailers)
        return Made([*copies][-1], [], replaced=copies)

    def begin_rebase(self) -> None:
        """git's own, so that `--continue` and `--abort` work. Raises `EditsInTheWay` with nothing changed."""
        repo = self.repo
        worktree = self.worktree
        work = Uncommitted.of(repo, worktree, self.head)
        edited = work.paths(repo, self.head)
        if edited:
            raise EditsInTheWay(sorted(edited))
        picks = list(self._picks())
        changes = trees.changes(repo, self.head, self.onto)
        changes += [change for pick in picks for change in trees.changes(repo, trees.before(repo, pick), pick)]
        advance.refuse_if_in_the_way(repo, worktree, work, changes)
        todo = shlex.join([f"pick {pick}" for pick in picks] or ["noop"])
        settings = ("rebase.missingCommitsCheck=ignore", "submodule.recurse=false")
        git = self.git.using(*settings, GIT_SEQUENCE_EDITOR=f"printf '%s\\n' {todo} >", GIT_EDITOR="true")
        options = ("-i", "--empty=drop", "--no-autosquash", "--no-autostash", "--no-update-refs", "--no-fork-point")
        with signals.uninterrupted(), clearing.rewriting(repo, worktree, work.files, {each.path for each in changes}):
            done = git.run("rebase", *options, "--onto", self.onto, self.head, check=False, shielded=True)
        if done.returncode and not worktree_files.unmerged(git) and not worktree.operation:
            raise GitError("rebase", done.stderr or done.stdout)

    def _picks(self) -> Iterator[str]:
        """Commits that each hold a part of the branch's own work, and nothing else."""
        repo = self.repo
        history = self.own.history
        landed = [] if history.reverts else [each.head for each in history.landings if repo.has(each.head)]
        for commit in reversed(self._commits(*landed, *history.copied)):
            parents = repo.parents(commit)
            base = self.bases.get(commit)
            if len(parents) > 1:  # what was edited in it, besides its conflicts
                merged = merge(repo, self.git, *parents[:2])
                undone = [path for each in self.stale if each.commit == commit for path in each.paths]
                base = trees.splice(repo, merged.tree, commit, [*merged.conflicts, *undone])
                if base == repo.tree(commit):
                    continue
            if not base:
                yield commit
                continue
            # With a later date it is another commit, and what the worker then resolves by hand is not stale again.
            seconds, zone = repo.authored(commit).split()
            date = f"{max(int(time.time()), int(seconds) + 1)} {zone}"
            parent = repo.scratch_commit(base)
            yield repo.commit(repo.tree(commit), [parent], repo.message(commit), repo.author(commit), date)
