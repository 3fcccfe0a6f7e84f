"""The repository's commit hooks, for the commits that a run makes of a worker's files.

A hook may run the worker's code, so it runs as a job with the worker's isolation. There git can't commit. So gitloop
calls the hooks itself, in git's order, on a copy of the index.
"""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from gitloop.checks import builds, log, redirect
from gitloop.checks.copies import Copies
from gitloop.checks.redact import Redactor, without_paths
from gitloop.errors import Blocked, LoopError, listing
from gitloop.execution import needs
from gitloop.execution.job import NO_ISOLATION, Job, whereabouts
from gitloop.execution.site import HERE, Need
from gitloop.git import edits, worktrees
from gitloop.git.cli import job_environment
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.install import hooks as installed
from gitloop.policy import load
from gitloop.tasks.record import Task

REFUSED = "hook-refused"
_NAMES = ("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit")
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
        self.folder = _folder(repo, task, worktree)
        configured = worktree.git.fields("config", "-z", "--get-regexp", r"^hook\..*\.event$", check=False)
        self.names = {*_scripts(self.folder), *(each.partition("\n")[2] for each in configured)} & set(_NAMES)

    def approve_files(self) -> None:
        """Of all that is staged. What a hook rewrites is staged too, as a formatter expects."""
        git = self.worktree.git
        for turn in range(1, _MOST_REWRITES + 1) if "pre-commit" in self.names else ():
            offered = git.text("write-tree")
            with self._scratch() as scratch:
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
            with self._scratch() as scratch:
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
    def _scratch(self) -> Iterator[Path]:
        with TemporaryDirectory(prefix="gitloop-scratch-") as name:
            scratch = Path(name).resolve()
            (scratch / "objects").mkdir()
            if self.names:
                shutil.copy2(self.worktree.git_dir / "index", scratch / "index")
            yield scratch

    def _run(self, scratch: Path, name: str, *args: str) -> Refusal | None:
        if name not in self.names:
            return None
        repo, root, assignment = self.repo, self.worktree.path, self.task.assignment
        spec = assignment and assignment.worker_isolation
        isolation = needs.prepare(repo, HERE, [Need(spec, {})])[0] if spec else NO_ISOLATION
        # GITLOOP_GATE makes gitloop's own hook stand aside: the gate runs those checks.
        own = {"PWD": str(root), "GITLOOP_GATE": str(repo.common), "GITLOOP_PORT": str(self.task.port)}
        own |= {"GIT_INDEX_FILE": str(scratch / "index"), "GIT_EDITOR": ":"}
        if isolation.isolates:
            own["GIT_OBJECT_DIRECTORY"] = str(scratch / "objects")
            own["GIT_ALTERNATE_OBJECT_DIRECTORIES"] = str(repo.common / "objects")
        env = redirect.to_gate(builds.kept_apart(job_environment(), root) | own, worktrees.every(repo), root)
        argv = ["git", "-c", f"core.hooksPath={self.folder}", "hook", "run", "--ignore-missing", name, "--", *args]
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


def _folder(repo: Repo, task: Task, worktree: Worktree) -> Path:
    """With a relative core.hooksPath, a worktree may lack the hooks, as under husky, or its worker may change them."""
    own = worktrees.hooks_folder(worktree.git)
    if not own.is_relative_to(worktree.path):
        return own
    checkout = worktrees.main(repo) or worktrees.checkout_of(repo, task.target)
    usual = worktrees.hooks_folder(checkout.git) if checkout and checkout.exists else own
    return own if _scripts(usual).items() <= _scripts(own).items() else usual


def _scripts(folder: Path) -> dict[str, bytes]:
    """The commit hooks there that git would run, but for those that only call gitloop."""
    paths = (folder / name for name in _NAMES)
    runnable = (path for path in paths if path.is_file() and os.access(path, os.X_OK))
    return {path.name: path.read_bytes() for path in runnable if not installed.is_only_ours(path)}


def _regular(path: Path) -> Path:
    """A link could name a file that the hook's sandbox hides."""
    if path.is_symlink() or not path.is_file():
        raise Refusal(f"a hook has removed or replaced {path.name}", "")
    return path
