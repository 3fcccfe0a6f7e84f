"""The repository's commit hooks, for the commits that a run makes of a worker's files.

A hook may run the worker's code, so it runs as a job with the worker's isolation. There git can't commit. So gitloop
calls the hooks itself, in git's order, on a copy of the index.
"""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from gitloop import files, progress
from gitloop.checks.run import log
from gitloop.checks.run.copies import Copies
from gitloop.checks.run.redact import Redactor, without_paths
from gitloop.errors import Blocked, LoopError, listing
from gitloop.execution.job import Job, whereabouts
from gitloop.git import config_file, edits, trees, worktrees
from gitloop.git.cli import Git, job_environment
from gitloop.git.config_file import Setting
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.policy import load
from gitloop.runs.supervise import shared_config, users_hooks
from gitloop.runs.supervise.users_hooks import ConfigSwap, scripts
from gitloop.tasks import scripts as task_scripts
from gitloop.tasks.record import Task
from gitloop.toolchains import environment

REFUSED = "hook-refused"
_MOST_REWRITES = 3
_TIMEOUT = 3600  # seconds


class Refusal(LoopError):
    def __init__(self, message: str, output: str) -> None:
        super().__init__(REFUSED, message)
        self.output = output


class CommitHooks:
    def __init__(self, repo: Repo, task: Task, worktree: Worktree) -> None:
        self.repo = repo
        self.task = task
        self.worktree = worktree
        settings = [each for each in config_file.read(worktree.git) if shared_config.is_for_hooks(each.key)]
        noted = users_hooks.noted(repo, task.assignment.place.id) if task.assignment else None
        if noted and not (noted.scripts or noted.settings):
            noted = None  # there was none to get past
        self.overrides = _overrides(noted.settings, settings) if noted else {}
        self.folder = _folder(repo, task, worktree, self.overrides)
        present = scripts(self.folder)
        # Those in a checkout follow the target, as its other files do.
        is_shared = self.folder.is_relative_to(repo.common) or not any(
            each.holds(self.folder) for each in worktrees.listed(repo)
        )
        earlier = noted.scripts if noted and is_shared else {}
        self.replaced = {name: script for name, script in earlier.items() if present.get(name) != script}
        if self.overrides or self.replaced:
            progress.warn(
                "the commit hooks have changed, so the earlier ones judge its files; see to that before a resume"
            )
        configured = [*settings, *(noted.settings if noted else [])]
        events = (each.value or "" for each in configured if each.key.endswith(".event"))
        self.names = {*present, *self.replaced, *events} & set(users_hooks.NAMES)

    def _swap(self) -> ConfigSwap | None:
        swap = ConfigSwap.of(self.repo, self.task.target, self.worktree) if self.names else None
        if not swap:
            return None
        for name in swap.paths:
            if os.path.lexists(self.worktree.path / name) and not trees.oid_at(self.repo, swap.own, name):
                raise Refusal(f"the hooks can't run as the target has them: {name} is there, but no longer tracked", "")
        return swap

    def _changes_more_than(self, swap: ConfigSwap) -> bool:
        """If not, the target's config has nothing to judge, and a task can repair one that is broken."""
        head = self.worktree.git.text("rev-parse", "HEAD")
        return not {*trees.changed_paths(self.repo, head, swap.own)} <= {*swap.paths}

    def approve_files(self) -> None:
        """Of all that is staged. If that changes the hooks' config, the target's copy judges the rest first."""
        if "pre-commit" not in self.names:
            return
        swap = self._swap()
        if swap and self._changes_more_than(swap):
            self._approve_files(self._config_of_target)
        # A task that removes the config has retired those hooks, which would only say that it is missing.
        if not swap or not swap.removes(self.repo):
            self._approve_files(nullcontext)

    def _approve_files(self, config: Callable[[Path], AbstractContextManager[object]]) -> None:
        """What a hook rewrites is staged too, as a formatter expects."""
        git = self.worktree.git
        for turn in range(1, _MOST_REWRITES + 1):
            offered = git.text("write-tree")
            with self._scratch() as scratch:
                with config(scratch):
                    refusal = self._run(scratch, "pre-commit")
                edits.stage_all(self.worktree)
                staged = git.text("write-tree")
                if not refusal:
                    left = git.using(GIT_INDEX_FILE=str(_regular(scratch / "index")))
                    options = ("-z", "--cached", "--name-only", "--no-renames")
                    differing = [left.fields("diff-index", *options, tree) for tree in (offered, staged)]
                    if not all(differing):
                        return
                    refusal = Refusal(f"the pre-commit hook kept {listing(differing[1])} out of the commit", "")
            if staged == offered or turn == _MOST_REWRITES:
                raise refusal

    def approve_message(self, messages: Sequence[str]) -> bytes:
        """The first that the hooks accept, as they leave it."""
        refusals = []
        for message in messages:
            with self._scratch() as scratch, self._config_of_target(scratch):
                path = scratch / "COMMIT_EDITMSG"
                path.write_bytes(f"{message}\n".encode(errors="replace"))
                refusal = self._run(scratch, "prepare-commit-msg", str(path), "message")
                refusal = refusal or self._run(scratch, "commit-msg", str(path))
                if not refusal:
                    return _regular(path).read_bytes()
                refusals.append(refusal)
        raise refusals[0]

    def announce(self) -> None:
        """As in git, the commit stands whatever this hook says."""
        with self._scratch() as scratch, suppress(Blocked):
            self._run(scratch, "post-commit")

    @contextmanager
    def _config_of_target(self, scratch: Path) -> Iterator[None]:
        """In the worktree and in the hook's index, since pre-commit refuses a config that is not staged."""
        swap = self._swap()
        if not swap or not (self._changes_more_than(swap) or swap.removes(self.repo)):
            yield
            return

        def stage(tree: str) -> None:
            git = self.worktree.git.using(GIT_INDEX_FILE=str(_regular(scratch / "index")), GIT_LITERAL_PATHSPECS="1")
            git.run("reset", "-q", tree, "--", *swap.paths)

        with swap.applied(self.worktree):
            stage(swap.targets)
            yield
        stage(swap.own)

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        with TemporaryDirectory(prefix="gitloop-scratch-") as name:
            scratch = Path(name).resolve()
            (scratch / "objects").mkdir()
            if self.names:
                shutil.copy2(self.worktree.git_dir / "index", scratch / "index")
            if self.replaced:  # beside their neighbours, which a hook may call
                if self.folder.is_dir():
                    shutil.copytree(self.folder, scratch / "hooks", ignore_dangling_symlinks=True)
                for name, script in self.replaced.items():
                    files.write_atomically(scratch / "hooks" / name, script, 0o700)
            yield scratch

    def _run(self, scratch: Path, name: str, *args: str) -> Refusal | None:
        if name not in self.names:
            return None
        repo, root = self.repo, self.worktree.path
        isolation = task_scripts.isolation(repo, self.task)
        # GITLOOP_GATE makes gitloop's own hook stand aside: the gate runs those checks.
        own = {"PWD": str(root), "GITLOOP_GATE": str(repo.common), "GITLOOP_PORT": str(self.task.port)}
        own |= {"GIT_INDEX_FILE": str(scratch / "index"), "GIT_EDITOR": ":"}
        if isolation.isolates:
            own["GIT_OBJECT_DIRECTORY"] = str(scratch / "objects")
            own["GIT_ALTERNATE_OBJECT_DIRECTORIES"] = str(repo.common / "objects")
        env = environment.to_gate(environment.kept_apart(job_environment(), root) | own, worktrees.every(repo), root)
        settings = self.overrides | {"core.hookspath": str(scratch / "hooks" if self.replaced else self.folder)}
        options = (word for key, value in settings.items() for word in ("-c", f"{key}={value}"))
        argv = ["git", *options, "hook", "run", "--ignore-missing", name, "--", *args]
        job = Job(repo=repo, isolation=isolation, command=argv, cwd=root, env=env, timeout=_TIMEOUT, scratch=scratch)
        copies = Copies.of(repo, self.task.target, load.config_or_default(repo, self.task.target).worktree.copy)
        logged = log.run(log.new_path(repo, name), job, Redactor(env, copies.paths.values()), f"the {name} hook")
        where = whereabouts(isolation.spec.mode, isolation.spec.image, None)
        if logged.exit.status is None:
            raise Blocked("check-error", f"the {name} hook could not run: {logged.exit.failure}{where}")
        if not (logged.exit.failure or logged.exit.stopped):
            return None
        how = "timed out" if logged.exit.stopped else f"refused its commit ({logged.exit.failure})"
        return Refusal(f"the {name} hook {how}{where}", without_paths(logged.tail, root))


def _overrides(earlier: list[Setting], now: list[Setting]) -> dict[str, str]:
    """The settings that bring the earlier hooks back. An empty core.hookspath stands for none."""
    old, new = ({each.key: each.value or "true" for each in settings} for settings in (earlier, now))
    defaults = {key: "true" for key in new if key.endswith(".enabled")} | {"core.hookspath": ""}
    return {key: value for key, value in (defaults | old).items() if new.get(key, "") != value}


def _folder(repo: Repo, task: Task, worktree: Worktree, overrides: dict[str, str]) -> Path:
    """With a relative core.hooksPath, a worktree may lack the hooks, as under husky, or its worker may change them."""

    def of(git: Git) -> Path:
        if "core.hookspath" in overrides:
            git = git.using(f"core.hooksPath={overrides['core.hookspath'] or repo.common / 'hooks'}")
        return worktrees.hooks_folder(git)

    own = of(worktree.git)
    if not own.is_relative_to(worktree.path):
        return own
    checkout = worktrees.main(repo) or worktrees.checkout_of(repo, task.target)
    usual = of(checkout.git) if checkout and checkout.exists else own
    return own if scripts(usual).items() <= scripts(own).items() else usual


def _regular(path: Path) -> Path:
    """A link could name a file that the hook's sandbox hides."""
    if path.is_symlink() or not path.is_file():
        raise Refusal(f"a hook has removed or replaced {path.name}", "")
    return path
