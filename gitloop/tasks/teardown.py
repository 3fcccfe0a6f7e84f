"""`[worktree] teardown`. It may delete or rewrite files, and none of the user's is lost by that."""

import os
from contextlib import suppress
from pathlib import Path

from gitloop import files, progress
from gitloop.checks import log
from gitloop.checks.copies import Copies
from gitloop.checks.redact import Redactor
from gitloop.errors import LoopError
from gitloop.execution.job import Job
from gitloop.files import Manifest
from gitloop.git import keeping
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.policy.values import seconds
from gitloop.process import signals
from gitloop.tasks import scripts
from gitloop.tasks.record import Task


def is_due(repo: Repo, task: Task) -> bool:
    return bool(scripts.config_for(repo, task).teardown) and task.is_trusted and scripts.run_here(task)


def run(repo: Repo, task: Task, worktree: Worktree, to_save: Manifest) -> None:
    """`to_save` are the files that git doesn't hold. Those that teardown deletes are put back, to be saved."""
    name = keeping.new_name(f"{task.name}-teardown")
    copies = keeping.copy(repo, worktree.path, to_save, name)
    try:
        _run(repo, task, worktree)
    finally:
        with signals.uninterrupted():
            _put_back(copies, worktree.path, to_save)


def _put_back(copies: Path, root: Path, to_save: Manifest) -> None:
    """A copy stays only if teardown has put another file in the place of its original."""
    needless = []
    for name, signature in to_save.items():  # parents first
        with suppress(OSError):  # such as a folder that has become a file
            if signature == files.FOLDER:
                (root / name).mkdir(parents=True, exist_ok=True)
            elif not os.path.lexists(root / name):
                files.move(copies / name, root / name)
            elif files.is_unchanged(root, name, to_save) or (copies / name).samefile(root / name):
                needless.append(name)
    if copies.exists():
        left = files.manifest(copies, os.listdir(copies))
        folders = {name: signature for name, signature in left.items() if signature == files.FOLDER}
        files.remove(copies, within=copies.parent, only=folders | files.manifest(copies, needless))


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
        redactor = Redactor(env, Copies.of(repo, task.target, config.copy).paths.values())
        logged = log.run(log.new_path(repo, "teardown"), job, redactor, f"teardown of {task.name}")
    except (LoopError, OSError) as error:
        progress.warn(f"The teardown of {task.name} could not run: {error}")
        return
    if logged.exit.status != 0 or logged.exit.stopped:
        how = "timed out" if logged.exit.stopped else f"failed ({logged.exit.failure})"
        progress.warn(f"The teardown of {task.name} {how}, so what it stops may still be running. See {logged.path}")
