"""Fill a task's new worktree: first with git's files and the copies, then by the project's own setup."""

import os

from gitloop import files, progress
from gitloop.checks import outside
from gitloop.checks.run import provision
from gitloop.checks.run.copies import Copies
from gitloop.errors import command, listing
from gitloop.git import clearing, mirror, submodules, worktree_files, worktrees
from gitloop.git import target as targets
from gitloop.git.cli import Git, nul_joined
from gitloop.git.keeping import Installs, Note
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.policy import first_config, load
from gitloop.policy.config import WorktreeConfig
from gitloop.tasks import markers, scripts
from gitloop.tasks.record import Task
from gitloop.toolchains import environment


def check_out(task: Task, worktree: Worktree, detached_at: str | None = None) -> None:
    """The worktree is empty."""
    where = ("--detach", detached_at) if detached_at else (task.branch,)
    worktree.git.run("checkout", "-q", "-f", "--no-recurse-submodules", *where, "--")
    markers.note_checkout(worktree)


def set_up(repo: Repo, task: Task, worktree: Worktree, *, with_setup: bool) -> None:
    """Copies, submodules, setup and hooks. Unless the task `is_trusted`, nothing that it holds is run."""
    path = worktree.path
    config = _config(repo, task.name, task.target)
    copies = Copies.of(repo, task.target, config.copy)
    copies.into(path)
    link_outside(repo, task, worktree, task.start)
    try:
        submodules.update(worktree, repo.common)
        if with_setup and task.is_trusted and scripts.run_here(task):
            env = scripts.environment(repo, task, path)
            provision.run_setup(repo, path, config, env, copies, scripts.isolation(repo, task))
    finally:
        _bring_hooks(repo, worktree)  # a restore goes on without setup
    # As `git worktree add` would, had it done the checkout. It may be a tracked file, and would run without isolation.
    hook = ("hook", "run", "--ignore-missing", "post-checkout", "--", "0" * 40, task.start, "1")
    may_hook = task.is_trusted and not (task.assignment and task.assignment.is_isolated)
    if may_hook and Git(path).run(*hook, hooks=True, check=False).returncode:
        progress.warn("The repository's post-checkout hook failed in the new worktree.")


def link_outside(repo: Repo, task: Task, worktree: Worktree, commit: str) -> None:
    """What the commit names outside the repository. Work in a task may add to that at any time."""
    named = outside.of(repo, commit)
    if missing := mirror.provide(repo, worktree.path, named):
        steps = [command("git", "loop", step, task.name) for step in ("drop", "restore")]
        way = " && ".join([command("cd", named.checkout), *steps])
        progress.warn(
            f"Relative paths don't reach {listing(map(str, missing))} from {task.name}, though they do in the gate. "
            f"To move the task to where they do: {way}"
        )
    elif named.leads_back:
        progress.warn(
            f"Something that {task.name} names outside the repository leads back to {named.checkout}. "
            "Tools that you run in the task may use that code. Checks don't."
        )


def _config(repo: Repo, name: str, target: str) -> WorktreeConfig:
    try:
        policy = load.read(repo, targets.followed(repo, target), f"on {target}")
    except load.BadConfig as error:  # the task may be the one that repairs it
        progress.warn(f"{error.message}. This task gets no copies or setup.")
        return WorktreeConfig()
    if not policy and name != first_config.task_name(target):
        way = first_config.way(repo, target, targets.followed(repo, target))
        progress.warn(f"{target} has no {load.CONFIG} yet, so nothing can land. Next: {way}")
    return policy.config.worktree if policy else WorktreeConfig()


def take_stock(repo: Repo, task: Task, worktree: Worktree) -> None:
    """After setup, whether or not it has passed: undo what it did to tracked files, and list what it made."""
    _reset_tracked_files(repo, worktree)
    markers.mark(worktree, task, files.manifest(worktree.path, provision.untracked(repo, worktree)))


def _reset_tracked_files(repo: Repo, worktree: Worktree) -> None:
    """It was most likely setup that changed them, but someone may have begun to work there. What is staged stays."""
    rewritten = worktree.git.fields("diff", "-z", "--name-only", "--ignore-submodules", "--diff-filter=MDT")
    rewritten = sorted(set(rewritten) - worktree_files.unnormalised(worktree.git, rewritten))
    if rewritten:
        kept = clearing.make_way(repo, worktree, rewritten, {})
        worktree.git.run("checkout-index", "-u", "-z", "--stdin", input=nul_joined(rewritten))
        where = f". The changed ones are in {kept}" if kept else ""
        progress.warn(f"Setup changed tracked files, which are now put back: {listing(rewritten)}{where}")


def warn_of_shared_environments(repo: Repo, worktree: Worktree) -> None:
    for warning in environment.warnings(repo, worktree):
        progress.warn(warning)


def _bring_hooks(repo: Repo, worktree: Worktree) -> None:
    """With a relative core.hooksPath that git ignores, as husky's is, no hook would run in a new worktree."""
    main = worktrees.main(repo)
    setting = worktree.git.config("core.hooksPath", "--type=path")
    if not main or not setting or os.path.isabs(setting) or os.path.normpath(setting).startswith((".git/", "..")):
        return
    root = worktree.path
    names = main.git.using(GIT_LITERAL_PATHSPECS="1").fields("ls-files", "-z", "-o", "--", setting)
    differing = [name for name in names if (root / name).is_file() and not files.is_same(root / name, main.path / name)]
    # Setup made these again, without gitloop's part.
    remade = [name for name in differing if worktree.git.succeeds("check-ignore", "-q", "--", name)]
    clearing.make_way(repo, worktree, remade, {}, Note(installs=Installs(roots=remade)))
    Copies(main.path, names).into(root)
