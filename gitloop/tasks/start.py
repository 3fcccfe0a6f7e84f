"""Make a task: whole, or not at all."""

import os
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from gitloop import files, progress
from gitloop.checks import provision
from gitloop.checks.redact import Redactor, without_paths
from gitloop.errors import UsageError, command, listing
from gitloop.execution import ports, site
from gitloop.execution.job import OPEN
from gitloop.execution.site import HERE, Need
from gitloop.git import refs, submodules, worktrees
from gitloop.git import target as targets
from gitloop.git.cli import Git, scrubbed_environment
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.policy import load
from gitloop.policy.config import WorktreeConfig
from gitloop.process import locks, signals
from gitloop.records import now
from gitloop.tasks import record, saved
from gitloop.tasks.record import TASKS, Assignment, Task


def start(
    repo: Repo,
    name: str,
    target: str,
    rev: str | None = None,
    intent: str | None = None,
    assignment: Assignment | None = None,
    *,
    fix: bool = False,
) -> tuple[Task, Worktree]:
    record.validate_name(name)
    if name in (target, "HEAD"):
        raise UsageError(
            "bad-name", f'A task called "{name}" would be mistaken for the real one.', "git loop start my-task"
        )
    tip = targets.tip(repo, target)
    commit = repo.require(rev) if rev else tip
    base = repo.merge_base(tip, commit) or commit
    return create(
        repo,
        Task(name=name, target=target, base=base, start=commit, port=0, intent=intent, fix=fix, assignment=assignment),
    )


def create(
    repo: Repo, task: Task, fill: Callable[[Worktree], None] | None = None, *, trusted: bool = True
) -> tuple[Task, Worktree]:
    """The record comes first and says "starting" until all is there, so a crash at any point can be undone.

    Unless it is `trusted`, nothing that the task holds is run.
    """
    path = worktrees.home(repo) / task.name
    config = _worktree_config(repo, task.target)
    copies = provision.Copies.of(repo, task.target, config.copy)
    if task.intent:
        task = replace(task, intent=without_paths(Redactor(os.environ, copies.paths.values()).text(task.intent)))
    with locks.hold(record.lock(repo, task.name), f"waiting for another command on {task.name}"):
        _refuse_if_taken(repo, task, path)
        try:
            with locks.hold(repo.lock("refs")):
                others = TASKS.all(repo).values()
                at = task.at if fill else now(other.at for other in others)
                port = ports.for_task(repo, {other.port for other in others})
                task = replace(task, at=at, state="starting", saved=None, port=port)
                record.save(repo, task)
            refs.write(repo, f"refs/heads/{task.branch}", task.start, "", reason="gitloop: start")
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


def undo(repo: Repo, task: Task, *, crashed: bool = False) -> None:
    path = worktrees.home(repo) / task.name
    worktree = record.worktree_of(repo, task)
    if crashed:
        refs.clear_stale_lock(repo, f"refs/heads/{task.branch}", task.start)
    if worktree and repo.branch(task.branch) != task.start:
        record.save(repo, replace(task, state="ready"))  # someone has committed there since
        return
    if worktree and crashed and (names := worktrees.uncommitted(worktree)):
        # Probably half of setup's output, but someone may have worked there since.
        saved.move_files(worktree.path, names, saved.folder(repo, f"{task.name}-{task.id}"))
    worktrees.discard(repo, path)
    if repo.branch(task.branch) == task.start:
        refs.write(repo, f"refs/heads/{task.branch}", None, task.start)
    TASKS.delete(repo, task.name)


def _worktree_config(repo: Repo, target: str) -> WorktreeConfig:
    try:
        policy = load.read(repo, targets.tip(repo, target), f"on {target}")
    except load.BadConfig as error:  # the task may be the one that repairs it
        progress.warn(f"{error.message}. This task gets no copies or setup.")
        return WorktreeConfig()
    if not policy:
        progress.warn(f"{target} has no {load.CONFIG} yet, so nothing can land. `git loop init` writes one.")
    return policy.config.worktree if policy else WorktreeConfig()


def _refuse_if_taken(repo: Repo, task: Task, path: Path) -> None:
    if other := TASKS.get(repo, task.name):
        worktree = record.worktree_of(repo, other)
        way = command("cd", worktree.path) if worktree else command("git", "loop", "restore", task.name)
        raise UsageError("task-exists", f'There is a task "{task.name}" already.', way)
    if clash := _branch_in_the_way(repo, task.branch):
        message = f'The branch "{clash}" is in the way of {task.branch}. Rename it, or choose another name.'
        raise UsageError("branch-exists", message, command("git", "branch", "-m", clash, f"{clash}-old"))
    _refuse_if_in_use(path, task)
    if worktrees.at(repo, path):
        raise UsageError("folder-taken", f"git still lists a missing worktree at {path}.", "git worktree prune")


def _branch_in_the_way(repo: Repo, branch: str) -> str | None:
    below = (f"{branch}/{name}" for name in repo.refs(f"refs/heads/{branch}/"))
    return next((name for name in (branch, record.BRANCHES.rstrip("/"), *below) if repo.branch(name)), None)


def _refuse_if_in_use(path: Path, task: Task) -> None:
    if os.path.lexists(path) and not (files.is_folder(path) and not os.listdir(path)):
        message = f"{path} exists, and is not gitloop's. Move it, or choose another name."
        raise UsageError("folder-taken", message, command("git", "loop", "start", f"{task.name}-2"))


def _add_worktree(
    repo: Repo, task: Task, path: Path, config: WorktreeConfig, copies: provision.Copies, trusted: bool
) -> Worktree:
    worktree = worktrees.add(repo, path, task.start)
    worktree.git.run("checkout", "-q", "-f", "--no-recurse-submodules", task.branch, "--")
    record.mark(worktree, task, {})
    submodules.update(worktree, repo.common)
    copies.into(path)
    env = scrubbed_environment() | {"PWD": str(path), "GITLOOP_PORT": str(task.port)}
    spec = task.assignment.worker_isolation if task.assignment else None
    if trusted and not (task.assignment and task.assignment.is_for_a_node):
        walls = site.prepare(repo, HERE, [Need(spec, {})])[0] if spec else OPEN
        provision.run_setup(repo, path, config, env, copies, walls)
    _bring_hooks(repo, worktree)
    # As `git worktree add` would, had it done the checkout. It may be a tracked file, and would run outside any walls.
    hook = ("hook", "run", "--ignore-missing", "post-checkout", "--", "0" * 40, task.start, "1")
    may_hook = trusted and not (task.assignment and task.assignment.is_isolated)
    if may_hook and Git(path).run(*hook, hooks=True, check=False).returncode:
        progress.warn("The repository's post-checkout hook failed in the new worktree.")
    if rewritten := worktree.git.fields("diff", "-z", "--name-only", "--ignore-submodules", "HEAD"):
        worktree.git.run("reset", "-q", "--hard", "--no-recurse-submodules")
        progress.warn(f"Setup changed tracked files, which are now put back: {listing(rewritten)}")
    provision.hide(repo, worktree)
    record.mark(worktree, task, provision.manifest(path, provision.untracked(repo, worktree)))
    return worktree


def _bring_hooks(repo: Repo, worktree: Worktree) -> None:
    """With a relative core.hooksPath that git ignores, as husky's is, no hook would run in a new worktree."""
    main, setting = worktrees.main(repo), worktree.git.config("core.hooksPath", "--type=path")
    if not main or not setting or os.path.isabs(setting) or os.path.normpath(setting).startswith((".git/", "..")):
        return
    for name in main.git.using(GIT_LITERAL_PATHSPECS="1").fields("ls-files", "-z", "-o", "--", setting):
        if (worktree.path / name).is_file() and worktree.git.succeeds("check-ignore", "-q", "--", name):
            files.remove(worktree.path / name)  # setup made it again, without gitloop's part
        provision.copy_file(main.path / name, worktree.path, name)
