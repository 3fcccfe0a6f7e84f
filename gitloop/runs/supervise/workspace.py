"""What a run does to a task's worktree: make it, bring it up to date, and commit what the worker leaves."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from gitloop import files
from gitloop.checks.checker import Checker
from gitloop.checks.run import gate_worktree
from gitloop.checks.run.provision import SetupFailed
from gitloop.checks.run.redact import Redactor
from gitloop.errors import Blocked, LoopError, command, listing
from gitloop.execution import mounts
from gitloop.files import Manifest
from gitloop.gate import codes, wording
from gitloop.gate.merge.combine import Conflict, combine
from gitloop.gate.merge.conflicts.regenerate import RegenerateFailed
from gitloop.git import advance, clearing, edits, submodules, trees, worktree_files
from gitloop.git import target as targets
from gitloop.git.cli import GitError
from gitloop.git.merge import merge
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.landing import update
from gitloop.policy import load
from gitloop.policy.config import Config
from gitloop.runs.plan.schema import MANUAL
from gitloop.runs.state.events import TurnEnd
from gitloop.runs.state.run_task import RunTask
from gitloop.runs.supervise import stashes, users_hooks
from gitloop.runs.supervise.commit_hooks import CommitHooks, Refusal
from gitloop.tasks import lineage, markers, places, record, remove, restore, saved, start
from gitloop.tasks.record import Assignment, Task

_MARKERS = re.compile(rb"^<{7} .*?^={7}\r?\n.*?^>{7} ", re.DOTALL | re.MULTILINE)
_MERGE = ("merge", "-q", "--ff", "--no-edit", "--no-autostash", "--no-verify-signatures", "--no-overwrite-ignore")


class Workspace(NamedTuple):
    task: Task
    worktree: Worktree
    is_new: bool


def assignment_for(of: RunTask, contender: str = "") -> Assignment:
    repo, run, task = of.repo, of.run, of.spec
    if not run.plan.is_whole_for(task):
        raise LoopError("plan-missing", "its plan was in .git/gitloop-private, and is gone; replan gives it back")
    where = of.log.site
    config = load.config_or_default(repo, run.target)
    worker_name = task.compete[int(contender or 1) - 1] if task.compete else run.plan.worker_of(task)
    worker = config.workers.get(worker_name or "")
    isolation = None
    if not run.plan.is_manual(task):
        isolation = config.isolation(worker.isolation if worker else None, task.site(where).isolation)
    reviewer = task.reviewer or run.plan.reviewer
    return Assignment(
        place=run.place(of.name),
        writes=task.writes,
        checks=task.checks,
        approved=task.approved,
        allow_empty=task.allow_empty or of.state.allow_empty,
        fix=task.fix,
        test_for=task.test_for and _fix_on_target(of, task.test_for),
        reviewer=reviewer,
        purpose=Redactor(os.environ).text(f"{run.plan.goal}\n\n{task.prompt}".strip()) if reviewer else "",
        site=where,
        worker_isolation=isolation,
    )


def _fix_on_target(of: RunTask, named: str) -> str:
    """Its whole id. No worker starts on a task that could never land."""
    repo, target = of.repo, of.run.target
    fix = repo.resolve(named)
    if not fix or not repo.contains(targets.tip(repo, target), fix):
        raise LoopError("bad-plan", f"its test_for, {named}, is no commit of {target}; correct the plan, and replan")
    return fix


def ensure(of: RunTask, contender: str = "", at: str | None = None) -> Workspace:
    """The task or contender and its worktree, bound by the plan as it is now."""
    repo = of.repo
    full = of.run.name(of.name, contender)
    wanted = assignment_for(of, contender)
    task = record.find(repo, full)
    worktree = markers.worktree_of(repo, task) if task else None
    if not task or not worktree:
        work = saved.newest(repo, full) if of.state.attempts else None
        if not task and not (work and work.reason == "dropped"):
            return Workspace(*start.start(repo, full, of.run.target, at, of.spec.intent or None, wanted), is_new=True)
        task, worktree = restore.restore(repo, full)
    old = task.assignment
    if old:
        wanted = replace(wanted, attempt=old.attempt, worker=old.worker, claimed=old.claimed, contest=old.contest)
    if wanted != old:
        task = assign(repo, task, wanted)
    if old and old.is_isolated:
        mounts.remove_nested_repositories(repo, worktree)  # a crash may have skipped it
    if old and old.is_for_a_node and not wanted.is_for_a_node:  # setup needs a worktree without uncommitted work
        remove.remove(repo, task, "dropped")
        task, worktree = restore.restore(repo, full)
    return Workspace(task, worktree, is_new=False)


def assign(repo: Repo, task: Task, assignment: Assignment) -> Task:
    task = replace(task, assignment=assignment)
    record.save(repo, task)
    return task


def take_over(repo: Repo, task: Task, worktree: Worktree, commit_id: str) -> None:
    """Bring a contender's work in. Anything that a person has left here stays."""
    _commit_leftovers(repo, task, worktree)
    with _merging(repo, worktree, commit_id, "the winner's work"):
        worktree.git.run(*_MERGE, commit_id)


def _commit_leftovers(repo: Repo, task: Task, worktree: Worktree) -> bool:
    """False if the hooks refuse them. The worker hears of that once it has had its turn."""
    try:
        commit(repo, task, worktree, f"Work in progress on {task.name}")
    except Refusal:
        return False
    return True


@contextmanager
def _merging(repo: Repo, worktree: Worktree, source: str, what: str) -> Iterator[None]:
    """Around a merge, which overwrites what git doesn't see: --no-overwrite-ignore holds only in a fast-forward."""
    head = worktree.git.text("rev-parse", "HEAD")
    changes = trees.changes(repo, head, merge(repo, worktree.git, head, source).tree)
    work = advance.Uncommitted.of(repo, worktree, head)
    try:
        advance.refuse_if_in_the_way(repo, worktree, work, changes)
    except advance.EditsInTheWay as error:
        message = f"merging {what} would overwrite {listing(error.paths)}, which git doesn't see there; move that"
        raise LoopError("checkout-busy", message, command("git", "-C", worktree.path, "status", "--ignored")) from None
    with clearing.rewriting(repo, worktree, work.files, [change.path for change in changes]):
        yield


def require_red(of: RunTask, config: Config) -> None:
    """Before the first attempt at a task with `red_first`."""
    if not of.spec.red_first or of.state.attempts:
        return
    target = of.run.target
    with gate_worktree.lease(of.repo) as gate:
        checker = Checker(gate.at(of.log.site), target, config)
        last = checker.run_all(targets.tip(of.repo, target), assignment_for(of).acceptance(config), target)[-1]
    if last.has_no_verdict:
        raise Blocked("check-error", wording.could_not_run(last))
    if last.passed:
        raise LoopError("not-red", "its checks pass before any work, so they would prove nothing; replan")


def catch_up(of: RunTask, space: Workspace) -> Manifest:
    """Merge the target in. Returns the files that conflict, as they are now."""
    if space.is_new:
        return {}
    repo, task, worktree = of.repo, space.task, space.worktree
    stashes.refuse_if_still_applied(repo, worktree, task.start)
    is_committed = not worktree.operation and _commit_leftovers(repo, task, worktree)
    head = repo.branch(task.branch)
    tip = targets.tip(repo, task.target)
    if head and is_committed and worktree.branch == task.branch and not repo.contains(head, tip):
        _merge(repo, task, worktree, head, tip, of.state.failure)
    submodules.follow(worktree, repo.common)  # also in a conflict, after which the worker may `git add -A`
    marked = _with_merge_markers(repo, worktree)
    return files.manifest(worktree.path, [*worktree_files.unmerged(worktree.git), *marked])


def _with_merge_markers(repo: Repo, worktree: Worktree) -> list[str]:
    """An earlier attempt may have committed the markers of an earlier merge. They name a commit of this repository."""
    options = ("-zIE", "--no-line-number", "--no-column", "--no-color")
    names = []
    for found in worktree.git.text("grep", *options, r"^>{7} [0-9a-f]{40}", check=False).split("\n"):
        name, _, line = found.partition("\0")
        if repo.has(line[8:48]):  # the id after the marker
            names.append(name)
    return names


def _merge(repo: Repo, task: Task, worktree: Worktree, head: str, tip: str, last_failure: TurnEnd | None) -> None:
    history = lineage.trace(repo, f"refs/heads/{task.branch}", head, tip, task)
    source = tip
    # If the gate has called it a conflict, it has tried to resolve it already.
    may_resolve = not last_failure or last_failure.code != codes.CONFLICT
    resolve = partial(update.resolve_for, repo, places.of_task(repo, task), tip)
    with suppress(Conflict, RegenerateFailed, SetupFailed):
        combined = combine(repo, worktree.git, tip, head, history, resolve if may_resolve else None)
        if history.reverts or combined.resolved:
            source = update.merge_commit(repo, worktree.git, places.of_task(repo, task), head, tip, combined)
    with _merging(repo, worktree, source, task.target):
        done = worktree.git.run(*_MERGE, "-m", f"Merge {task.target}", source, check=False)
    if done.returncode and not worktree_files.unmerged(worktree.git):
        raise GitError("merge", done.stderr or done.stdout)


def unresolved(worktree: Worktree, conflicts: Manifest) -> list[str]:
    """Files that still have markers, or that the worker neither touched nor staged."""
    unmerged = worktree_files.unmerged(worktree.git)
    root = worktree.path
    return [
        name
        for name in dict.fromkeys([*conflicts, *unmerged])
        if (name in unmerged and files.is_unchanged(root, name, conflicts))
        or ((root / name).is_file() and _MARKERS.search((root / name).read_bytes()))
    ]


def commit(repo: Repo, task: Task, worktree: Worktree, *messages: str, may_wait: bool = True) -> None:
    """Commit all that is left in the worktree, with the first message that the repository's hooks accept.

    It all stays uncommitted if they raise a `Refusal`, or if there are hooks and the caller may not wait for them.
    """
    git = worktree.git
    lock = worktree.git_dir / "index.lock"
    if lock.exists():
        is_a_persons = task.assignment is not None and task.assignment.worker.name == MANUAL
        if is_a_persons or remove.in_use(worktree):
            message = f"another git process is using the index of {task.name} (if none is, delete its index.lock)"
            raise Blocked("checkout-busy", message, command("git", "-C", worktree.path, "status"))
        files.remove(lock, within=worktree.git_dir)  # a worker that was stopped has left it
    users_hooks.finish_swap(repo, worktree)
    if worktree.operation not in (None, "merge"):
        return  # landing says what is wrong
    if worktree.operation or edits.uncommitted(worktree) or submodules.gitlinks(worktree):
        if not edits.stage_all(worktree):
            return  # such as a nested repository without a commit; landing names what is uncommitted
        if _has_staged(worktree):
            hooks = CommitHooks(repo, task, worktree)
            if hooks.names and not may_wait:
                return
            hooks.approve_files()
            if not hooks.names or _has_staged(worktree):  # a formatter may have taken it all back
                accepted = hooks.approve_message(list(dict.fromkeys(filter(None, [*messages, task.intent]))))
                git.run("commit", "-q", "--cleanup=whitespace", "-F", "-", input=accepted)
                hooks.announce()
    if worktree.branch == task.branch:
        return
    if git.succeeds("merge-base", "--is-ancestor", f"refs/heads/{task.branch}", "HEAD"):
        git.run("checkout", "-q", "--no-overwrite-ignore", "-B", task.branch)


def _has_staged(worktree: Worktree) -> bool:
    is_same = worktree.git.succeeds("diff", "--cached", "--quiet", "--ignore-submodules=none")
    return bool(worktree.operation) or not is_same
