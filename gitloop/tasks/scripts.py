"""What a task's setup and teardown share: their config, their environment and their isolation."""

from pathlib import Path

from gitloop.checks.run import provision
from gitloop.checks.run.copies import Copies
from gitloop.execution import needs
from gitloop.execution.job import NO_ISOLATION, ReadyIsolation
from gitloop.execution.site import HERE, Need
from gitloop.git import target as targets
from gitloop.git.cli import job_environment
from gitloop.git.repo import Repo
from gitloop.policy import load
from gitloop.policy.config import Config, WorktreeConfig
from gitloop.tasks.record import Task
from gitloop.toolchains.environment import kept_apart


def _config(repo: Repo, task: Task) -> Config:
    """A target that is gone, or whose config is broken, must not stop a removal."""
    return load.usable_config(repo, targets.followed(repo, task.target)) if repo.branch(task.target) else Config()


def config_for(repo: Repo, task: Task) -> WorktreeConfig:
    return _config(repo, task).worktree


def copies(repo: Repo, task: Task) -> Copies:
    return Copies.of(repo, task.target, config_for(repo, task).copy)


def environment(repo: Repo, task: Task, path: Path) -> dict[str, str]:
    own = {"PWD": str(path), "GITLOOP_TASK": task.name, "GITLOOP_PORT": str(task.port)}
    env = job_environment(_config(repo, task).declared_variables())
    return kept_apart(env, path) | own | provision.main_checkout(repo, task.target)


def run_here(task: Task) -> bool:
    return not (task.assignment and task.assignment.is_for_a_node)


def isolation(repo: Repo, task: Task) -> ReadyIsolation:
    """They may run the task's own files, so they are isolated as its worker is."""
    spec = task.assignment.worker_isolation if task.assignment else None
    return needs.prepare(repo, HERE, [Need(spec, {})])[0] if spec else NO_ISOLATION
