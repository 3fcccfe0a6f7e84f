"""Setup, and keeping git off what it makes. Tasks and gates share this."""

from pathlib import Path

from gitloop import files
from gitloop.checks.run import log, shared_hooks
from gitloop.checks.run.copies import Copies
from gitloop.checks.run.redact import Redactor
from gitloop.errors import Blocked, command
from gitloop.execution.job import Job, ReadyIsolation, whereabouts
from gitloop.git import ignore_lists, submodules, worktree_files, worktrees
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.policy.config import EDIT_CONFIG, WorktreeConfig
from gitloop.policy.values import seconds
from gitloop.toolchains import artifacts

_MANY_FILES = 100


class SetupFailed(Blocked):
    def __init__(self, logged: log.Logged, isolation: ReadyIsolation) -> None:
        exit = logged.exit
        self.cause = "the setup command " + ("timed out" if exit.stopped else f"failed ({exit.failure})")
        self.logged = logged
        output = "".join(f"\n    {line}" for line in logged.tail.splitlines())
        where = whereabouts(isolation.spec.mode, isolation.spec.image, None)
        super().__init__("setup-failed", f"T{self.cause[1:]}{where}{output}", command("less", logged.path), EDIT_CONFIG)


def main_checkout(repo: Repo, target: str) -> dict[str, str]:
    """The variable that tells setup and teardown where that is."""
    found = worktrees.main(repo) or worktrees.checkout_of(repo, target)
    return {"GITLOOP_MAIN": str(found.path if found else repo.common)}


def run_setup(
    repo: Repo, root: Path, config: WorktreeConfig, env: dict[str, str], copies: Copies, isolation: ReadyIsolation
) -> None:
    if config.setup:
        job = Job(
            repo=repo,
            isolation=isolation.for_setup,
            command=config.setup,
            cwd=root,
            env=env,
            timeout=seconds(config.setup_timeout),
        )
        with shared_hooks.left_as_they_were(repo):
            logged = log.run(log.new_path(repo, "setup"), job, Redactor(env, copies.paths.values()), "setup")
        if logged.exit.status != 0 or logged.exit.stopped:
            raise SetupFailed(logged, isolation)


def untracked(repo: Repo, worktree: Worktree) -> list[str]:
    """What git doesn't track in a worktree or its submodules. A folder stands for all that is in it."""
    inside = [worktree, *(inner for inner, _ in submodules.checked_out(worktree, repo.common))]
    return [
        str(each.path.relative_to(worktree.path) / name) for each in inside for name in worktree_files.untracked(each)
    ]


def hide(repo: Repo, worktree: Worktree) -> list[str]:
    """Keep `git add -A` off all that is untracked now, even what .gitignore covers today: the work may change that.

    Returns what git would not have ignored anyway.
    """
    files.remove(worktree.git_dir / "gitloop-config", within=worktree.git_dir)  # a node's worktree is used again
    hidden = _to_ignore(worktree)
    names = [*hidden, *worktree_files.ignored(worktree)]
    if names:
        ignore_lists.ignore(repo, worktree, names)
    return hidden


def _to_ignore(worktree: Worktree) -> list[str]:
    """File by file, so that what the worker adds beside them shows. Only a folder of dependencies goes as a whole."""
    every = [name.removesuffix("/") for name in worktree.git.fields("ls-files", "-z", "-o", "--exclude-standard")]
    names = []
    for root in worktree_files.untracked(worktree, "--exclude-standard", "--no-empty-directory") if every else ():
        inside = [name for name in every if name == root or name.startswith(f"{root}/")]
        names += [root] if len(inside) > _MANY_FILES or Path(root).name in artifacts.CACHES else inside
    return names
