"""What an attempt's worker is given: its brief, its variables, and the commands that it may run."""

from gitloop.checks.run.copies import Copies
from gitloop.files import Manifest
from gitloop.git import target as targets
from gitloop.git.worktrees import Worktree
from gitloop.policy import commands
from gitloop.records import readable
from gitloop.runs.state import live
from gitloop.runs.supervise import brief
from gitloop.runs.supervise.attempt import Attempt
from gitloop.tasks.record import Task
from gitloop.workers.order import Order

# What an agent may run besides the checks. gitloop commits for it.
_ALWAYS = ("git status", "git diff", "git log", "git show", "git loop check", "git loop surface", "git loop escape")


def order_for(attempt: Attempt, task: Task, worktree: Worktree, conflicts: Manifest) -> Order:
    """Also writes the brief's file."""
    repo, run, config = attempt.repo, attempt.run, attempt.config
    failure = attempt.last_failure
    text = brief.write(repo, run, attempt.name, config, attempt.number, list(conflicts), attempt.worker, failure)
    brief_path = live.write_brief(repo, run.id, task.name.removeprefix(f"{run.id}-"), readable(text))

    copies = Copies.of(repo, run.target, config.worktree.copy)
    checks = [*(check.run for check in config.checks.values()), *attempt.spec.checks]
    base = repo.merge_base(targets.tip(repo, run.target), repo.branch(task.branch) or task.start) or task.base
    return Order(
        name=attempt.worker_name,
        worktree=worktree,
        variables={
            "GITLOOP_RUN": run.id,
            "GITLOOP_TASK": attempt.name,
            "GITLOOP_ATTEMPT": str(attempt.number),
            "GITLOOP_PORT": str(task.port),
            "GITLOOP_ROLE": "worker",
        },
        brief=brief_path,
        log=attempt.log_path,
        limits=attempt.limits,
        secret_files=[*copies.paths.values(), *(worktree.path / each for each in copies.paths)],
        on_sample=attempt.reporter.sample,
        commands=(*(part for check in checks for part in commands.parts(check)), *_ALWAYS),
        conversation=attempt.conversation,
        base=base,
        conflicts=tuple(conflicts),
    )
