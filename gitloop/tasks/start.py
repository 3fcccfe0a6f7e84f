"""Make a task: whole, or not at all."""

import os
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from gitloop import files, progress
from gitloop.checks import provision, venvs
from gitloop.checks.copies import Copies
from gitloop.checks.redact import Redactor, without_paths
from gitloop.errors import UsageError, command, listing
from gitloop.execution import ports
from gitloop.files import Manifest
from gitloop.git import edits, keeping, refs, submodules, trees, worktrees
from gitloop.git import target as targets
from gitloop.git.cli import Git
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.policy import load
from gitloop.policy.config import WorktreeConfig
from gitloop.process import locks, signals
from gitloop.records import now, readable
from gitloop.tasks import disposable, markers, naming, record, remove, saved, scripts, task_locks, teardown
from gitloop.tasks.record import TASKS, Assignment, Parent, Task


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
        raise UsageError(
            "bad-name", f'A task called "{name}" would be mistaken for the real one.', "git loop start my-task"
        )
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
    if (
        not is_text
        or branch in ("", "@")
        or repo.git.text("check-ref-format", "--branch", branch, check=False) != branch
    ):
        message = f"{branch!r} can't be a branch's name. `git help check-ref-format` has the rules."
        raise UsageError("bad-name", message, command("git", "loop", "start", name))
    owner = record.of_ref(repo, f"refs/heads/{branch}")
    if owner:
        message = f'The branch "{branch}" belongs to the task {owner.name}.'
        raise UsageError("branch-exists", message, command("git", "loop", "switch", owner.name))
    if repo.branch(branch):
        message = f'There is a branch "{branch}" already. Make a task of it, or choose another name.'
        raise UsageError("branch-exists", message, command("git", "loop", "adopt", branch))
    theirs = next((each for each in repo.refs("refs/remotes/") if each.partition("/")[2] == branch), None)
    if theirs:
        message = f'There is a branch "{theirs}" already. Make a task of it, or choose another name.'
        raise UsageError("branch-exists", message, command("git", "loop", "adopt", theirs))


def create(
    repo: Repo,
    task: Task,
    fill: Callable[[Worktree], None] | None = None,
    *,
    trusted: bool = True,
    with_setup: bool = True,
    found_branch: bool = False,
) -> tuple[Task, Worktree]:
    """The record comes first and says "starting" until all is there, so a crash at any point can be undone.

    Unless it is `trusted`, nothing that the task holds is run.
    """
    path = worktrees.home(repo) / task.name
    config = _worktree_config(repo, task.target)
    if not with_setup:
        config = replace(config, setup=None)
    task = replace(task, found_branch=found_branch, is_trusted=trusted)
    copies = Copies.of(repo, task.target, config.copy)
    if task.intent:
        task = replace(task, intent=without_paths(Redactor(os.environ, copies.paths.values()).text(task.intent)))
    with task_locks.hold(repo, task.name):
        _refuse_if_taken(repo, task, to_restore=bool(fill))
        try:
            with locks.hold(repo.lock("refs")):
                others = TASKS.all(repo).values()
                at = task.at if fill else now(other.at for other in others)
                port = ports.for_task(repo, {other.port for other in others})
                task = replace(task, at=at, state="starting", saved=None, port=port)
                record.save(repo, task)
            if not found_branch:
                refs.write(repo, task.ref, task.start, "", reason="gitloop: start")
            worktree = _add_worktree(repo, task, path, config, copies, trusted)
            if fill:
                fill(worktree)
            task = replace(task, state="ready")
            record.save(repo, task)
        except BaseException:
            with signals.uninterrupted():
                undo(repo, task)
            raise
    return task, worktree


def undo(repo: Repo, task: Task, *, crashed: bool = False) -> bool:
    """Take back an unfinished start. Returns False if someone works there by now, and the task stays."""
    if crashed:
        refs.clear_stale_lock(repo, task.ref, task.start)
    worktree = markers.registered_worktree(repo, task)
    if worktree and worktree.exists:
        if _is_worked_in(repo, task, worktree):
            record.save(repo, replace(task, state="ready"))
            return False
        _clear(repo, task, worktree)
    elif worktree and not worktree.is_foreign and remove.set_aside(worktree, task).exists():  # an undo was cut short
        _save_the_rest(repo, task, remove.set_aside(worktree, task), {})
    if worktree:
        remove.unregister(repo, worktree)
    else:
        _forget_unmarked(repo, worktrees.home(repo) / task.name)
    if not task.found_branch and repo.branch(task.branch) == task.start and not worktrees.using(repo, task.branch):
        refs.write(repo, task.ref, None, task.start)
    TASKS.delete(repo, task.name)
    return True


def _is_worked_in(repo: Repo, task: Task, worktree: Worktree) -> bool:
    if repo.branch(task.branch) != task.start or remove.in_use(worktree):
        return True
    is_restoring = any(work.task.id == task.id for work in saved.SAVED.all(repo).values())
    if is_restoring or not (worktree.git_dir / "index").exists():
        return False
    return not worktree.git.succeeds("diff-index", "--quiet", "--cached", task.start)


def _clear(repo: Repo, task: Task, worktree: Worktree) -> None:
    """Half of setup's output can't be told from what someone has put there, so it is saved."""
    found = disposable.inventory(worktree)
    # A nested repository may be half restored, and git fails on one that it can't open.
    modified = worktrees.modified(worktree, with_submodules=False)
    unchanged = set(worktree.git.fields("ls-files", "-z")) - set(modified)
    unchanged -= set(worktrees.unwatched(worktree.git))
    to_delete = disposable.choose(repo, task, worktree, found, unchanged)
    if teardown.is_due(repo, task):
        teardown.run(repo, task, worktree, disposable.others(found, to_delete))
    aside = worktree.path.rename(remove.set_aside(worktree, task))
    _save_the_rest(repo, task, aside, to_delete)


def _save_the_rest(repo: Repo, task: Task, aside: Path, to_delete: Manifest) -> None:
    kept = remove.clear(repo, aside, to_delete, keeping.new_name(task.name))
    if kept:
        progress.warn(f"What was in the unfinished worktree of {task.name} is saved in {kept}")


def _forget_unmarked(repo: Repo, path: Path) -> None:
    """Before it is marked, gitloop's worktree is empty, and on no branch. Anything else at `path` is not gitloop's."""
    worktree = worktrees.listed_at(repo, path)
    if worktree and (worktree.is_foreign or worktree.branch or (worktree.git_dir / "index").exists()):
        return
    if worktree and worktree.exists and os.listdir(path) == [".git"]:
        files.remove(path, within=path.parent, only=files.manifest(path, [".git"]))
    if not worktree or files.is_vacant(path):
        worktrees.forget(repo, path)


def _worktree_config(repo: Repo, target: str) -> WorktreeConfig:
    try:
        policy = load.read(repo, targets.followed(repo, target), f"on {target}")
    except load.BadConfig as error:  # the task may be the one that repairs it
        progress.warn(f"{error.message}. This task gets no copies or setup.")
        return WorktreeConfig()
    if not policy:
        progress.warn(f"{target} has no {load.CONFIG} yet, so nothing can land. `git loop init` writes one.")
    return policy.config.worktree if policy else WorktreeConfig()


def _refuse_if_taken(repo: Repo, task: Task, *, to_restore: bool) -> None:
    other = TASKS.get(repo, task.name)
    if other:
        worktree = markers.worktree_of(repo, other)
        way = command("cd", worktree.path) if worktree else command("git", "loop", "restore", task.name)
        raise UsageError("task-exists", f'There is a task "{task.name}" already.', way)
    clash = None if task.found_branch else branch_in_the_way(repo, task.branch)
    if clash:
        message = f'The branch "{clash}" is in the way of {task.branch}. Rename it, or choose another name.'
        raise UsageError("branch-exists", message, command("git", "branch", "-m", clash, f"{clash}-old"))
    refuse_if_folder_taken(repo, task, to_restore=to_restore)


def branch_in_the_way(repo: Repo, branch: str) -> str | None:
    """git can't have both `a` and `a/b`."""
    below = (f"{branch}/{name}" for name in repo.refs(f"refs/heads/{branch}/"))
    return next((name for name in (*trees.with_folders([branch]), *below) if repo.branch(name)), None)


def refuse_if_folder_taken(repo: Repo, task: Task, *, to_restore: bool) -> None:
    path = worktrees.home(repo) / task.name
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
            way = command("git", "loop", "start", f"{task.name}-2")
        raise UsageError("folder-taken", message, way)
    if listed:
        raise UsageError("folder-taken", f"git still lists a missing worktree at {path}.", "git worktree prune")


def _add_worktree(
    repo: Repo, task: Task, path: Path, config: WorktreeConfig, copies: Copies, trusted: bool
) -> Worktree:
    worktree = worktrees.add(repo, path, task.start)
    markers.mark(worktree, task, {})
    worktree.git.run("checkout", "-q", "-f", "--no-recurse-submodules", task.branch, "--")
    submodules.update(worktree, repo.common)
    copies.into(path)
    if copies.paths:
        markers.mark(worktree, task, files.manifest(path, copies.paths))
    if trusted and scripts.run_here(task):
        env = scripts.environment(repo, task, path)
        provision.run_setup(repo, path, config, env, copies, scripts.isolation(repo, task))
    _bring_hooks(repo, worktree)
    # As `git worktree add` would, had it done the checkout. It may be a tracked file, and would run without isolation.
    hook = ("hook", "run", "--ignore-missing", "post-checkout", "--", "0" * 40, task.start, "1")
    may_hook = trusted and not (task.assignment and task.assignment.is_isolated)
    if may_hook and Git(path).run(*hook, hooks=True, check=False).returncode:
        progress.warn("The repository's post-checkout hook failed in the new worktree.")
    rewritten = worktree.git.fields("diff", "-z", "--name-only", "--ignore-submodules", "HEAD")
    rewritten = sorted(set(rewritten) - worktrees.unnormalised(worktree.git, rewritten))
    if rewritten:
        _reset_tracked_files(repo, worktree, rewritten)
    provision.hide(repo, worktree)
    if not (config.setup and remove.in_use(worktree)):  # or some of these files may be that process's work
        markers.mark(worktree, task, files.manifest(path, provision.untracked(repo, worktree)))
    _warn_of_shared_environments(repo, worktree)
    return worktree


def _reset_tracked_files(repo: Repo, worktree: Worktree, rewritten: list[str]) -> None:
    """It was most likely setup that changed them, but someone may have begun to work there."""
    name = keeping.new_name(worktree.path.name)
    for path in rewritten:
        if os.path.lexists(worktree.path / path):
            keeping.keep(repo, worktree.path / path, name, inside=path)
    worktree.git.run("reset", "-q", "--hard", "--no-recurse-submodules")
    kept = keeping.folder(repo, name)
    where = f". The changed ones are in {kept}" if kept.exists() else ""
    progress.warn(f"Setup changed tracked files, which are now put back: {listing(rewritten)}{where}")


def _warn_of_shared_environments(repo: Repo, worktree: Worktree) -> None:
    environments = [path.parent for path in worktree.path.glob("*/pyvenv.cfg")]
    others = [each.path for each in worktrees.every(repo) if each != worktree] if environments else []
    for environment in environments:
        for source in venvs.editable_sources(environment, others):
            if not worktree.holds(source):
                progress.warn(
                    f"The Python in {environment.name} imports {source}, not this task's files. "
                    "Have `setup` make that environment, in place of `copy`."
                )


def _bring_hooks(repo: Repo, worktree: Worktree) -> None:
    """With a relative core.hooksPath that git ignores, as husky's is, no hook would run in a new worktree."""
    main = worktrees.main(repo)
    setting = worktree.git.config("core.hooksPath", "--type=path")
    if not main or not setting or os.path.isabs(setting) or os.path.normpath(setting).startswith((".git/", "..")):
        return
    names = main.git.using(GIT_LITERAL_PATHSPECS="1").fields("ls-files", "-z", "-o", "--", setting)
    for name in names:
        if (worktree.path / name).is_file() and worktree.git.succeeds("check-ignore", "-q", "--", name):
            files.remove(worktree.path / name, within=worktree.path)  # setup made it again, without gitloop's part
    Copies(main.path, names).into(worktree.path)
