"""`[worktree] teardown`, and the surroundings that it shares with a task's setup."""

from pathlib import Path

from gitloop import progress
from gitloop.checks import builds, log, provision
from gitloop.checks.copies import Copies
from gitloop.checks.redact import Redactor
from gitloop.errors import LoopError
from gitloop.execution import needs
from gitloop.execution.job import NO_ISOLATION, Job, ReadyIsolation
from gitloop.execution.site import HERE, Need
from gitloop.git.cli import scrubbed_environment
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.policy import load
from gitloop.policy.config import WorktreeConfig
from gitloop.policy.values import seconds
from gitloop.tasks.record import Task


def config_for(repo: Repo, task: Task) -> WorktreeConfig:
    """A target that is gone, or whose config is broken, must not stop a removal."""
    tip = repo.branch(task.target)
    policy = load.usable(repo, tip) if tip else None
    return policy.config.worktree if policy else WorktreeConfig()


def environment(repo: Repo, task: Task, path: Path) -> dict[str, str]:
    own = {"PWD": str(path), "GITLOOP_TASK": task.name, "GITLOOP_PORT": str(task.port)}
    return builds.kept_apart(scrubbed_environment(), path) | own | provision.main_checkout(repo, task.target)


def runs_here(task: Task) -> bool:
    return not (task.assignment and task.assignment.is_for_a_node)


def isolation(repo: Repo, task: Task) -> ReadyIsolation:
    """They may run the task's own files, so they are isolated as its worker is."""
    spec = task.assignment.worker_isolation if task.assignment else None
    return needs.prepare(repo, HERE, [Need(spec, {})])[0] if spec else NO_ISOLATION


def run(repo: Repo, task: Task, worktree: Worktree) -> bool:
    """Returns whether it ran. A failure only warns."""
    config = config_for(repo, task)
    if not config.teardown or not task.is_trusted or not runs_here(task):
        return False
    env = environment(repo, task, worktree.path)
    try:
        job = Job(
            repo=repo,
            isolation=isolation(repo, task).for_setup,
            command=config.teardown,
            cwd=worktree.path,
            env=env,
            timeout=seconds(config.setup_timeout),
        )
        redactor = Redactor(env, Copies.of(repo, task.target, config.copy).paths.values())
        logged = log.run(log.new_path(repo, "teardown"), job, redactor, f"teardown of {task.name}")
    except (LoopError, OSError) as error:
        progress.warn(f"The teardown of {task.name} could not run: {error}")
        return False
    if logged.exit.status != 0 or logged.exit.stopped:
        how = "timed out" if logged.exit.stopped else f"failed ({logged.exit.failure})"
        progress.warn(f"The teardown of {task.name} {how}, so what it stops may still be running. See {logged.path}")
    return True
