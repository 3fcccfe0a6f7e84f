"""`update`: merge the target into a task, as its landing would, and keep its uncommitted work."""

from msgspec.structs import replace

from gitloop import progress
from gitloop.checks.run import gate_worktree
from gitloop.checks.run.provision import SetupFailed
from gitloop.errors import LoopError, command, listing
from gitloop.gate import codes, wording
from gitloop.gate.codes import Outcome
from gitloop.gate.merge import own as owning
from gitloop.gate.merge import stale
from gitloop.gate.merge.combine import Combined, Conflict, combine, restored
from gitloop.gate.merge.commits import restoring_subject
from gitloop.gate.merge.conflicts import regenerate, resolver
from gitloop.gate.merge.conflicts.regenerate import RegenerateFailed
from gitloop.gate.refusals import (
    Refused,
)
from gitloop.gate.result import Result
from gitloop.gate.wording import from_error
from gitloop.git import advance, edits, rewritten, submodules, trees, worktree_files
from gitloop.git.advance import EditsInTheWay, IgnoredInTheWay
from gitloop.git.cli import Git
from gitloop.git.merge import Merged
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.landing import hand_merge, repair
from gitloop.policy import commands, load
from gitloop.policy.values import matcher
from gitloop.tasks import lineage, places, prepare, task_locks
from gitloop.tasks.places import Place


def update(repo: Repo, place: Place) -> Result:
    try:
        if place.task and not repo.caller_is_worker:
            task_locks.refuse_if_worked_on(repo, place.task)
        with task_locks.hold(repo, place.name):
            result = _Update(repo, place).run()
            if place.task and place.worktree:
                prepare.link_outside(repo, place.task, place.worktree, places.head_of(repo, place))
    except (Refused, LoopError, OSError) as error:
        result = from_error(error)
    return replace(result, name=place.name, target=place.target, head=repo.ref(place.ref))


def resolve_for(repo: Repo, place: Place, tip: str, merged: Merged) -> str | None:
    """As the gate would. A command that regenerates a file runs in a gate worktree."""
    assert place.worktree
    assignment = place.task.assignment if place.task else None
    with gate_worktree.lease(repo) as gate:
        where = assignment.site if assignment else gate.site
        return resolver.resolve(gate.at(where), place.worktree.git, place.target, tip, merged)


def merge_commit(repo: Repo, git: Git, place: Place, head: str, tip: str, combined: Combined) -> str:
    """Rolled-back work, which a plain merge would take out, gets an ordinary commit: a rebase drops merges."""
    author = repo.identity()
    keeping = lineage.with_trailers(restoring_subject(place.name), combined.restores)
    if repo.contains(head, tip):
        return repo.commit(combined.tree, [head], keeping, author)
    resolving = f", resolving the conflicts in {listing(combined.resolved)}" if combined.resolved else ""
    message = f"Merge {place.target}{resolving}\n"
    if not combined.restores:
        return repo.commit(combined.tree, [head, tip], message, author)
    tree = restored(repo, git, tip, combined.restores)
    if tree:
        return repo.commit(combined.tree, [head, repo.commit(tree, [tip], keeping, author)], message, author)
    return repo.commit(combined.tree, [repo.commit(repo.tree(tip), [head, tip], message, author)], keeping, author)


class _Update:
    def __init__(self, repo: Repo, place: Place) -> None:
        self.repo = repo
        self.place = place
        self.target = place.target
        self.worktree: Worktree = places.require_worktree(place)
        self.git = self.worktree.git
        self.head = places.head_of(repo, place)
        tip = places.tip_for(repo, place.target, place.task)
        self.tip = owning.without_purged(repo, place.target, tip)
        if self.tip != tip:
            progress.warn(f"{place.target} here has commits that were forced off its remote, so the remote's is used.")
        self.own = owning.trace(repo, place.ref, self.head, self.tip, place.target, place.task)
        self.history = self.own.whole_history

    def run(self) -> Result:
        worktree = self.worktree
        if worktree.operation or worktree_files.unmerged(self.git):
            return self._refusal(f"a {worktree.operation or 'conflict'} is unfinished in its worktree", "git status")
        if worktree.ref != self.place.ref:
            branch = self.place.branch
            return self._refusal(f"its worktree is not on {branch}", command("git", "switch", branch))
        found = stale.find(self.repo, self.head, self.tip, self.own)
        needs_repair = repair.is_needed(self.own, found)
        if self.repo.contains(self.head, self.tip) and not self.history.reverts and not needs_repair:
            return Result(outcome=Outcome.UNCHANGED, message=f"it has all of {self.target}")
        try:
            result = self._repair(found) if needs_repair else self._merge()
        except IgnoredInTheWay as error:
            message = f"{self.target} would overwrite what it has ignored: {listing(error.paths)}. Move that first"
            return replace(self._refusal(message, "git status --ignored"), files=error.paths)
        except EditsInTheWay as error:
            return self._commit_first(error.paths)
        submodules.follow(worktree, self.repo.common)  # also in a conflict, or `git add -A` undoes the target's bump
        return result

    def _merge(self) -> Result:
        try:
            combined = combine(self.repo, self.git, self.tip, self.head, self.history, self._resolve)
        except Conflict as conflict:
            return self._leave_conflict(conflict)
        commit = self._commit(combined)
        advance.advance(self.repo, self.worktree, self.head, commit, self._resolve_edits)
        changed = trees.changed_paths(self.repo, self.head, commit)
        message = f"merged {self.target} at {self.tip[:7]}"
        if combined.restores:
            message += ", and kept the work that was rolled back"
        return Result(
            outcome=Outcome.UPDATED,
            message=message,
            commit=commit,
            files=changed,
            resolved=list(combined.resolved),
            warnings=self._setup_warnings(changed),
        )

    def _repair(self, found: list[stale.Stale]) -> Result:
        repo = self.repo
        work = repair.Repair(repo, self.place, self.head, self.tip, self.own, found)
        try:
            made = work.made_aside(self._resolve)
        except Conflict:
            work.begin_rebase()
        else:
            advance.advance(repo, self.worktree, self.head, made.commit, self._resolve_edits)
            rewritten.carry_notes(repo, made.rewritten)
        warnings = [wording.put_back(each.commit, each.paths, each.landings(repo)) for each in found]
        warnings += self.own.warnings()
        if self.worktree.operation:
            return self._stopped("its own work", worktree_files.unmerged(self.git), warnings)
        commit = places.head_of(repo, self.place)
        changed = trees.changed_paths(repo, self.head, commit)
        message = f"made its own commits again on {self.target} at {self.tip[:7]}; it was at {self.head[:7]}"
        warnings += self._setup_warnings(changed)
        return Result(outcome=Outcome.UPDATED, message=message, commit=commit, files=changed, warnings=warnings)

    def _resolve(self, merged: Merged) -> str | None:
        try:
            return resolve_for(self.repo, self.place, self.tip, merged)
        except (RegenerateFailed, SetupFailed) as failure:
            progress.warn(f"{self.place.name}: {listing(merged.conflicts)} could not be regenerated: {failure.cause}")
            return None

    def _resolve_edits(self, merged: Merged) -> str | None:
        """To regenerate a file would drop the uncommitted edit to it."""
        policy = load.usable(self.repo, self.tip)
        if not policy or regenerate.patterns_for(policy.config, merged.conflicts):
            return None
        return resolver.forecast(self.repo, self.git, self.tip, merged)

    def _commit(self, combined: Combined) -> str:
        repo = self.repo
        if not combined.restores and repo.contains(self.tip, self.head):
            return self.tip
        return merge_commit(repo, self.git, self.place, self.head, self.tip, combined)

    def _leave_conflict(self, conflict: Conflict) -> Result:
        warnings = hand_merge.begin(self.repo, self.place, self.head, self.tip, self.history)
        operation = self.worktree.operation
        if not operation:  # with the files at hand, git may settle what it couldn't without
            return Result(outcome=Outcome.UPDATED, message=f"merged {self.target} at {self.tip[:7]}", warnings=warnings)
        paths = worktree_files.unmerged(self.git) or conflict.files
        return self._stopped("its work that was rolled back" if operation == "revert" else "it", paths, warnings)

    def _stopped(self, what: str, paths: list[str], warnings: list[str]) -> Result:
        operation = self.worktree.operation
        go_on = "git rebase --continue" if operation == "rebase" else "git commit"
        message = (
            f"{wording.conflict(self.target, paths, what)}. Resolve that in its worktree, then `git add` and "
            f"`{go_on}`; `git {operation} --abort` goes back"
        )
        way = f"{command('cd', self.worktree.path)} && git status"
        return Result(
            outcome=Outcome.STOPPED, code=codes.CONFLICT, message=message, files=paths, warnings=warnings, next=[way]
        )

    def _commit_first(self, paths: list[str]) -> Result:
        message = f"its uncommitted changes to {listing(paths)} are in the way of the merge. Commit them first"
        steps = [
            edits.commit_all_command(self.worktree, "Work in progress"),
            command("git", "loop", "update", "--target", self.target),
        ]
        return replace(self._refusal(message, " && ".join(steps)), files=paths)

    def _refusal(self, message: str, way: str) -> Result:
        there = command("cd", self.worktree.path)
        return Result(outcome=Outcome.REJECTED, code=codes.UNCOMMITTED, message=message, next=[f"{there} && {way}"])

    def _setup_warnings(self, changed: list[str]) -> list[str]:
        policy = load.usable(self.repo, self.tip)
        config = policy.config.worktree if policy else None
        inputs = list(filter(matcher(config.setup_inputs or []), changed)) if config else []
        if not config or not config.setup or not inputs:
            return []
        return [f"{listing(inputs)} changed, so its setup may need to run again: {commands.text(config.setup)}"]
