"""`[worktree] teardown`. It may delete or rewrite any file, so all that is to be saved is copied first."""

from gitloop import files, progress
from gitloop.checks.run import log
from gitloop.checks.run.redact import Redactor
from gitloop.errors import LoopError
from gitloop.execution.job import Job
from gitloop.files import Manifest
from gitloop.git import clearing, keeping, trees
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.policy.values import seconds
from gitloop.tasks import scripts
from gitloop.tasks.disposable import Plan
from gitloop.tasks.record import Task


def is_due(repo: Repo, task: Task) -> bool:
    return bool(scripts.config_for(repo, task).teardown) and task.is_trusted and scripts.run_here(task)


def run(repo: Repo, task: Task, worktree: Worktree, found: Manifest, plan: Plan, name: str) -> Plan:
    """Copy to the saved folder `name` what `plan` saves. Returns the plan for what teardown leaves."""
    root = worktree.path
    wanted = trees.with_folders(found.keys() - plan.to_delete.keys())
    if wanted:
        keeping.copy(repo, root, {root / each for each in plan.to_delete if each not in wanted}, name, plan.note)
    _run(repo, task, worktree)
    # Among the task's saved files, `restore` would put these over its work.
    apart = keeping.new_name(f"{task.name}-teardown")
    for path in clearing.in_the_way(root, (path for path, signature in plan.to_delete.items() if signature)):
        if not files.is_unchanged(root, path, found):
            keeping.keep(repo, root / path, apart, inside=path)
    return Plan(found, plan.note)  # each file that is still as it was found is now in git or among the copies


def put_back(repo: Repo, worktree: Worktree, name: str) -> bool:
    """After a teardown that was cut short, copy back what it has deleted. Returns whether it has changed no file."""
    keeping.discard_draft(repo, name)
    copies = keeping.existing(repo, name)
    if not copies:
        return True
    files.copy(copies, worktree.path)
    names = (path for path, signature in files.inventory(copies).items() if signature != files.FOLDER)
    return all(files.is_same(copies / path, worktree.path / path) for path in names)


def _run(repo: Repo, task: Task, worktree: Worktree) -> None:
    """A failure only warns."""
    config = scripts.config_for(repo, task)
    assert config.teardown
    env = scripts.environment(repo, task, worktree.path)
    try:
        job = Job(
            repo=repo,
            isolation=scripts.isolation(repo, task).for_setup,
            command=config.teardown,
            cwd=worktree.path,
            env=env,
            timeout=seconds(config.setup_timeout),
        )
        redactor = Redactor(env, scripts.copies(repo, task).paths.values())
        logged = log.run(log.new_path(repo, "teardown"), job, redactor, f"teardown of {task.name}")
    except (LoopError, OSError) as error:
        progress.warn(f"The teardown of {task.name} could not run: {error}")
        return
    if logged.exit.status != 0 or logged.exit.stopped:
        how = "timed out" if logged.exit.stopped else f"failed ({logged.exit.failure})"
        progress.warn(f"The teardown of {task.name} {how}, so what it stops may still be running. See {logged.path}")
