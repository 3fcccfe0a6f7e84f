"""Make a task: whole, or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from gitloop import files, progress
from gitloop.checks import outside
from gitloop.checks.run import provision
from gitloop.checks.run.redact import Redactor, without_paths
from gitloop.errors import UsageError, command, listing, options
from gitloop.git import edits, keeping, last_seen, mirror, reflogs, refs, trees, worktrees
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.process import signals
from gitloop.records import now, readable
from gitloop.tasks import lookup, markers, naming, prepare, record, remove, scripts, task_locks
from gitloop.tasks.record import TASKS, Assignment, Parent, Task
from gitloop.tasks.saved import SAVED


def start(
    repo: Repo,
    name: str,
    target: str,
    rev: str | None = None,
    intent: str | None = None,
    assignment: Assignment | None = None,
    *,
    fix: bool = False,
    branch: str | None = None,
    with_setup: bool = True,
) -> tuple[Task, Worktree]:
    naming.validate_name(name)
    if name in (target, "HEAD"):
        message = f'A task called "{name}" would be mistaken for the real one.'
        raise UsageError("bad-name", message, "git loop start my-task")
    if branch is not None:
        _validate_branch(repo, name, branch)
    tip = targets.tip(repo, target) if assignment else targets.followed(repo, target)  # a run lands here
    parent = parent_meant_by(repo, rev)
    commit = repo.require(parent.ref if parent else rev or tip)
    task = Task(
        name=name,
        target=target,
        base=repo.merge_base(tip, commit) or commit,
        start=commit,
        port=0,
        intent=intent,
        fix=fix,
        assignment=assignment,
        other_branch=None if branch == record.BRANCHES + name else branch,
        parent=_as_parent(parent, commit) if parent else None,
        is_removable=True,
        has_default_target=target == targets.default(repo),
    )
    if parent and (below := markers.worktree_of(repo, parent)) and edits.uncommitted(below):
        progress.warn(f"{parent.name} has uncommitted changes, which {name} doesn't get.")
    return create(repo, task, with_setup=with_setup)


def _as_parent(task: Task, head: str) -> Parent:
    return Parent(task.id, task.name, now(), task.parent.head if task.parent else task.start, head, task.parent)


def parent_meant_by(repo: Repo, rev: str | None) -> Task | None:
    """For `--from`: a task's name or its branch's. Another branch or a tag of that name comes first."""
    if not rev:
        return None
    refs_meant = (ref for ref in (f"refs/tags/{rev}", f"refs/heads/{rev}", rev) if ref.startswith("refs/"))
    ref = next(filter(repo.ref, refs_meant), None)
    return record.of_ref(repo, ref) if ref else record.find(repo, rev)


def _validate_branch(repo: Repo, name: str, branch: str) -> None:
    is_text = "\0" not in branch and readable(branch) == branch
    # git answers with the name that it would use, which differs for such as @{-1}.
    is_valid = is_text and repo.git.text("check-ref-format", "--branch", branch, check=False) == branch
    if not is_valid or branch in ("", "@"):
        message = f"{branch!r} can't be a branch's name. `git help check-ref-format` has the rules."
        raise UsageError("bad-name", message, command("git", "loop", "start", name))
    owner = record.of_ref(repo, f"refs/heads/{branch}")
    if owner:
        message = f'The branch "{branch}" belongs to the task {owner.name}.'
        raise UsageError("branch-exists", message, command("git", "loop", "switch", owner.name))
    taken = [branch] if repo.branch(branch) else lookup.on_remotes(repo, branch)
    if taken:
        message = f'There is a branch "{taken[0]}" already. Make a task of it, or choose another name.'
        raise UsageError("branch-exists", message, command("git", "loop", "adopt", taken[0]))


def create(repo: Repo, task: Task, *, with_setup: bool = True) -> tuple[Task, Worktree]:
    if task.intent:
        redactor = Redactor(os.environ, scripts.copies(repo, task).paths.values())
        task = replace(task, intent=without_paths(redactor.text(task.intent)))
    with creating(repo, task) as (task, worktree):
        prepare.check_out(task, worktree)
        prepare.set_up(repo, task, worktree, with_setup=with_setup)
        prepare.take_stock(repo, task, worktree)
        if hidden := listing(provision.hide(repo, worktree)):
            progress.say(f"git ignores these in {task.name}, as setup's output (`git add -f` adds one): {hidden}")
        prepare.warn_of_shared_environments(repo, worktree)
    return replace(task, state="ready"), worktree


@contextmanager
def creating(repo: Repo, task: Task) -> Iterator[tuple[Task, Worktree]]:
    """Yields the task with its branch and an empty worktree, for the caller to fill.

    The record comes first and says "starting" until all is there, so a crash at any point can be undone.
    """
    with task_locks.hold(repo, task.name):
        _refuse_if_taken(repo, task)
        path = _place_for(repo, task)
        try:
            task = record.add(repo, replace(task, state="starting"))
            if not task.found_branch:
                refs.write(repo, task.ref, task.start, "", reason=record.STARTED)
            mirror.reserve(repo, task.name, path)
            worktree = worktrees.add(repo, path, task.start, task.target)
            markers.mark(worktree, task, {})
            worktrees.note_place(repo, worktree)
            yield task, worktree
            record.save(repo, replace(task, state="ready"))
        except BaseException:
            with signals.uninterrupted():
                undo(repo, task)
            raise


def _place_for(repo: Repo, task: Task) -> Path:
    return mirror.choose(repo, task.name, outside.of(repo, task.start))


def undo(repo: Repo, task: Task) -> bool:
    """Take back an unfinished start. Returns False if someone works there by now, and the task stays."""
    worktree = markers.registered_worktree(repo, task)
    name = keeping.new_name(task.name)
    if worktree and worktree.exists:
        if _is_worked_in(repo, task, worktree):
            record.save(repo, replace(task, state="ready", saved=None))  # what is saved stays, for another `restore`
            return False
        # Half of setup's output can't be told from what someone has put there, so it is saved.
        remove.set_aside(repo, task, worktree, files.inventory(worktree.path), task.start, name)
    if worktree:
        remove.clear(repo, task, worktree, name)
        if kept := keeping.existing(repo, name):
            progress.warn(f"What was in the unfinished worktree of {task.name} is saved in {kept}")
    else:
        _forget_unmarked(repo, mirror.place(repo, task.name))
    mirror.release(repo, task.name)
    if not task.found_branch and repo.branch(task.branch) == task.start and not worktrees.using(repo, task.branch):
        refs.write(repo, task.ref, None, task.start)
    last_seen.forget(repo.common, task.id)
    TASKS.delete(repo, task.name)
    return True


def _is_worked_in(repo: Repo, task: Task, worktree: Worktree) -> bool:
    if repo.branch(task.branch) != task.start or remove.is_locked(worktree) or remove.in_use(worktree):
        return True
    # A restore moves HEAD and stages files itself.
    work = SAVED.get(repo, task.saved) if task.saved else None
    commits = {task.start, *([work.checked_out, *work.earlier] if work else [])}
    if any(entry.commit not in commits for entry in reflogs.read(repo, worktree.head_ref)):
        return True
    if not (worktree.git_dir / "index").exists():
        return False
    staged = [work.checked_out, work.worktree, work.index] if work else [task.start]
    return not any(
        worktree.git.succeeds("diff-index", "--quiet", "--cached", "--ita-invisible-in-index", each) for each in staged
    )


def _forget_unmarked(repo: Repo, path: Path) -> None:
    """Before it is marked, gitloop's worktree is empty, and on no branch. Anything else at `path` is not gitloop's."""
    worktree = worktrees.listed_at(repo, path)
    if worktree and (worktree.is_foreign or worktree.branch or (worktree.git_dir / "index").exists()):
        return
    if worktree and worktree.exists and os.listdir(path) == [".git"]:
        files.remove(path, within=path.parent, only=files.manifest(path, [".git"]))
    if not worktree or files.is_vacant(path):
        worktrees.forget(repo, path)


def _refuse_if_taken(repo: Repo, task: Task) -> None:
    other = TASKS.get(repo, task.name)
    if other:
        worktree = markers.worktree_of(repo, other)
        way = command("cd", worktree.path) if worktree else command("git", "loop", "restore", task.name)
        raise UsageError("task-exists", f'There is a task "{task.name}" already.', way)
    clash = None if task.found_branch else branch_in_the_way(repo, task.branch)
    if clash:
        message = f'The branch "{clash}" is in the way of {task.branch}. Rename it, or choose another name.'
        free = next(name for name in (clash + "-old" * n for n in count(1)) if not repo.branch(name))
        raise UsageError("branch-exists", message, command("git", "branch", "-m", clash, free))
    refuse_if_folder_taken(repo, task, to_restore=bool(task.saved))


def _options_for_the_same(task: Task) -> list[str]:
    """Without them, a backport would become a task for the default target."""
    origin = task.parent.name if task.parent else None if task.start == task.base else task.start
    target = None if task.has_default_target else task.target
    return options({"--target": target, "--from": origin, "--intent": task.intent or None}) + ["--fix"] * task.fix


def branch_in_the_way(repo: Repo, branch: str) -> str | None:
    """git can't have both `a` and `a/b`."""
    below = (f"{branch}/{name}" for name in repo.refs(f"refs/heads/{branch}/"))
    return next((name for name in (*trees.with_folders([branch]), *below) if repo.branch(name)), None)


def refuse_if_folder_taken(repo: Repo, task: Task, *, to_restore: bool) -> None:
    path = _place_for(repo, task)
    listed = worktrees.listed_at(repo, path)
    own = markers.registered_worktree(repo, task)
    if listed and listed == own and not own.is_foreign:
        return  # removing the task says what is wrong with it
    if not files.is_vacant(path):
        if to_restore:
            message = f"{path} exists, and is not this task's. Move it, or give this repository its own folder."
            way = command("git", "config", "loop.worktrees", f"{path.parent}-2")
        else:
            message = f"{path} exists, and is not gitloop's. Move it, or choose another name."
            way = command("git", "loop", "start", f"{task.name}-2", *_options_for_the_same(task))
        raise UsageError("folder-taken", message, way)
    if listed:
        message = f"git still lists a missing worktree at {path}."
        raise UsageError("folder-taken", message, command("git", "worktree", "remove", path))
