"""Gate worktrees: reused for speed, and put back to exactly the candidate before every run."""

import json
import os
import time
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from pathlib import Path

from gitloop import files, progress
from gitloop.checks import cache, outside
from gitloop.checks.run import bytecode, provision
from gitloop.checks.run.copies import Copies
from gitloop.errors import Blocked, listing
from gitloop.execution import ports, site
from gitloop.execution.job import NO_ISOLATION, ReadyIsolation
from gitloop.execution.site import Site
from gitloop.files import Manifest
from gitloop.git import keeping, last_seen, mirror, own_repository, relink, submodules, trees, worktree_files, worktrees
from gitloop.git import target as targets
from gitloop.git.cli import Git, job_environment
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.policy import commands
from gitloop.policy.config import WorktreeConfig
from gitloop.policy.values import matcher
from gitloop.process import locks
from gitloop.records import digest
from gitloop.toolchains import artifacts, environment

SHARED = range(4)
FOR_QUEUE = range(5)  # one more to choose from, so that hooks and `check` can't starve it
FOR_READERS = range(100, 132)  # reviewers and the like, who may take minutes and need no setup
# On a node. Apart, or what a worker leaves in `keep` could make a check pass.
NODE_CHECKS = range(256)
NODE_WORKERS = range(256, 512)
NODE_READERS = range(512, 768)
# The gate sees the whole tree and every edit, whatever shortcuts the user's config takes.
THOROUGH = (
    "core.sparseCheckout=false",
    "index.sparse=false",
    "core.splitIndex=false",
    "core.ignoreStat=false",
    "core.trustctime=true",
    "core.checkStat=default",
    "core.untrackedCache=false",
    "submodule.recurse=false",
)


def for_jobs(jobs: int) -> range:
    return range(len(FOR_QUEUE), len(FOR_QUEUE) + jobs)


@contextmanager
def lease(repo: Repo, slots: range = SHARED) -> Iterator["GateWorktree"]:
    """The first free gate."""
    waiting = False
    while True:
        for slot in slots:
            with locks.attempt(repo.lock(f"gate-{slot}")) as won:
                if won:
                    yield GateWorktree(repo, slot)
                    return
        if not waiting:
            progress.say("waiting for a free gate worktree")
            waiting = True
        time.sleep(0.1)


def remove(repo: Repo, gate: Worktree) -> None:
    """For good. The folder of one that a copy of the repository lists is the original's, and stays."""
    if gate.exists:
        own_repository.remove(repo, gate.path, gate)
        files.remove(gate.path, within=gate.path.parent)
    worktrees.unregister(repo, gate.git_dir)


def remove_pruned(repo: Repo) -> None:
    """Those that git has forgotten, if gitloop's note of them shows that they are this repository's."""
    nested = (mirror.place(repo, name) for name in mirror.nested_names(repo))
    for path in (*worktrees.home(repo).glob(f"{worktrees.GATE_PREFIX}*"), *nested):
        if worktrees.name_of(path).startswith(worktrees.GATE_PREFIX) and _was_ours(repo, path):
            files.remove(path, within=path.parent)


def _was_ours(repo: Repo, path: Path) -> bool:
    name = worktrees.name_of(path)
    seen = last_seen.read(repo.common, name)
    last = Worktree(Path(seen.path), repo.common / "worktrees" / Path(seen.git_dir).name) if seen else None
    return bool(last and relink.find(repo, name, last) == path)


class GateWorktree:
    def __init__(self, repo: Repo, slot: int, where: Site | None = None) -> None:
        self.repo = repo
        self.slot = slot
        self.site = where or site.choose(repo)
        self.name = f"{worktrees.GATE_PREFIX}{slot}"

    @property
    def path(self) -> Path:
        """`checkout` and `prepare` may move it."""
        return mirror.place(self.repo, self.name)

    def move_for(self, commit: str) -> mirror.Outside:
        """To where the commit's paths that leave the repository can work, unless they can here."""
        named = outside.of(self.repo, commit)
        if not mirror.suits(self.repo, self.path, named):
            worktrees.refuse_if_foreign(self.repo, self.path)
            own_repository.remove(self.repo, self.path, self._marked())
            self._discard()
            mirror.reserve(self.repo, self.name, mirror.choose(self.repo, self.name, named))
        return named

    def at(self, where: Site) -> "GateWorktree":
        """The same gate, with its checks run there."""
        return GateWorktree(self.repo, self.slot, where)

    def checkout(self, commit: str) -> Git:
        """git, run where the tracked files are those of `commit`: good for a merge, not for a check."""
        self.move_for(commit)  # now, since settling a conflict may prepare the gate in the middle of the merge
        worktree = self._marked()
        if worktree and worktree.exists and worktree.parked("HEAD") == commit and not _is_altered(worktree):
            return worktree.git.using(*THOROUGH)
        may_have_litter = worktree and own_repository.has_run_a_job(worktree)
        worktree = self._checkout(commit)
        for name in filter(_is_attributes, worktree_files.untracked(worktree) if may_have_litter else ()):
            files.remove(self.path / name, within=self.path)
        return worktree.git.using(*THOROUGH)

    def is_altered(self) -> bool:
        """Whether a job has changed files that a merge here may depend on."""
        worktree = self._marked()
        return not (worktree and worktree.exists) or _is_altered(worktree)

    def worktree(self) -> Worktree:
        """Of a gate that has been prepared."""
        worktree = self._marked()
        if not worktree:
            raise Blocked("check-error", f"git no longer lists {self.path} as a worktree", "git loop doctor")
        return worktree

    def _marked(self) -> Worktree | None:
        """Without the marker, its making was cut short, or jobs have used its git folder, as they did before 0.3.0."""
        worktree = worktrees.at(self.repo, self.path)
        return worktree if worktree and (worktree.git_dir / worktrees.GATE_MARKER).exists() else None

    def _checkout(self, commit: str) -> Worktree:
        worktree = self._worktree(commit)
        git = worktree.git.using(*THOROUGH)
        for leftover in ("index.lock", "HEAD.lock", "info/sparse-checkout"):
            files.remove(worktree.git_dir / leftover, within=worktree.git_dir)
        # An edit to a skip-worktree file survives `checkout -f`, and new attributes don't rewrite unchanged files.
        if worktree_files.unwatched(git) or self._changes_attributes(worktree, commit):
            files.remove(worktree.git_dir / "index", within=worktree.git_dir)
        git.run("checkout", "-q", "-f", "--detach", commit)
        own_repository.forget_job(worktree)
        return worktree

    def _changes_attributes(self, worktree: Worktree, commit: str) -> bool:
        head = worktree.parked("HEAD") or ""
        if not self.repo.is_commit(head):  # someone has put it on a branch
            return not worktree.git.succeeds("diff-tree", "--quiet", "-r", "HEAD", commit, "*.gitattributes")
        return any(path.endswith(".gitattributes") for path in trees.changed_paths(self.repo, head, commit))

    def _worktree(self, commit: str) -> Worktree:
        worktrees.refuse_if_foreign(self.repo, self.path)
        worktree = self._marked()
        own_repository.remove(self.repo, self.path, worktree)
        if worktree and self._is_sound(worktree):
            worktrees.share_keys(self.repo, worktree)
            return worktree
        self._discard()
        self._remove_former()
        worktree = worktrees.add(self.repo, self.path, commit)
        (worktree.git_dir / worktrees.GATE_MARKER).touch()
        worktrees.note_place(self.repo, worktree)
        return worktree

    def _remove_former(self) -> None:
        """That of a submodule lay in the outer repository before 0.3.0."""
        former = worktrees.at(self.repo, worktrees.home_beside(self.repo) / self.name)
        if former:
            remove(self.repo, former)
            keeping.remove_if_empty(former.path.parent)

    def _discard(self) -> None:
        if worktrees.at(self.repo, self.path) or files.is_vacant(self.path) or _was_ours(self.repo, self.path):
            files.remove(self.path, within=self.path.parent)
        else:
            kept = keeping.keep(self.repo, self.path, keeping.new_name(self.name))
            progress.warn(f"{self.path} is not a worktree of this repository, so it was moved to {kept}")
        worktrees.forget(self.repo, self.path)

    def _is_sound(self, worktree: Worktree) -> bool:
        found = Git(self.path).text("rev-parse", "--absolute-git-dir", "HEAD^{tree}", check=False).split("\n")
        return len(found) == 2 and found[0] == str(worktree.git_dir) and self.repo.has(found[1])

    def prepare(
        self,
        commit: str,
        config: WorktreeConfig,
        copies: Copies,
        isolation: ReadyIsolation = NO_ISOLATION,
        variables: dict[str, str] | None = None,
        *,
        renews_setup: bool = False,
        reuses_bytecode: bool = False,
    ) -> dict[str, str]:
        """Leave only the commit's files, the copies, what setup made and `keep`; return the environment to run in."""
        named = self.move_for(commit)
        worktree = self._checkout(commit)
        if missing := mirror.provide(self.repo, self.path, named, may_copy=True):
            raise Blocked("check-error", f"{listing(map(str, missing))} can't be reached from {self.path}")
        submodules.update(worktree, self.repo.common)
        record = worktree.git_dir / "gitloop-setup.json"
        state = json.loads(record.read_bytes()) if record.exists() and not renews_setup else {}
        made: Manifest = state.get("made", {})
        keep = matcher(config.keep)
        fresh = state.get("key") != self._setup_key(commit, config, copies, made, isolation) or not all(
            files.is_unchanged(worktree.path, name, made) for name in made
        )
        if fresh:
            files.remove(record, within=worktree.git_dir)
            made = {}
        untracked = set(provision.untracked(self.repo, worktree))
        staying = made.keys() | (bytecode.up_to_date(worktree.path, untracked, made) if reuses_bytecode else ())
        for name in untracked:
            _prune(worktree.path, name, staying, keep if config.keep else None)
        for folder in trees.folders(self.repo, commit):  # git never lists a .git, as `git init` there would leave
            if os.path.lexists(f"{worktree.path}/{folder}/.git"):
                files.remove(self.path / folder / ".git", within=self.path)
        copies.into(self.path, older_than=(worktree.git_dir / "commondir").stat().st_mtime)  # as the gate was made
        if fresh and config.setup:
            made = self._set_up(worktree, commit, config, copies, isolation, self.environment(variables))
            state = {"key": self._setup_key(commit, config, copies, made, isolation), "made": made}
            files.write_atomically(record, json.dumps(state).encode())
        return self.environment(variables)

    def _set_up(
        self,
        worktree: Worktree,
        commit: str,
        config: WorktreeConfig,
        copies: Copies,
        isolation: ReadyIsolation,
        env: dict[str, str],
    ) -> Manifest:
        copied = files.manifest(self.path, copies.paths)
        env = env | provision.main_checkout(self.repo, targets.default(self.repo) or "")
        provision.run_setup(self.repo, self.path, config, env, copies, isolation)
        self._checkout(commit)  # what is checked is the candidate, even if setup rewrote a tracked file
        submodules.update(worktree, self.repo.common)
        # Bytecode of tracked files is trusted by size and whole seconds, so it would outlive the next edit.
        names = [name for name in provision.untracked(self.repo, worktree) if Path(name).name not in artifacts.BYTECODE]
        keep = matcher(config.keep)
        made = files.manifest(self.path, names).items()
        return {name: mark for name, mark in made if copied.get(name) != mark and not (keep(name) or keep(f"{name}/"))}

    def _setup_key(
        self, commit: str, config: WorktreeConfig, copies: Copies, made: Manifest, isolation: ReadyIsolation
    ) -> str:
        if not config.setup:
            return ""
        scripts = commands.scripts(self.repo, commit, config.setup)
        rewritten = {name: value for name, value in copies.digests.items() if name in made}
        inputs = cache.files_id(self.repo, commit, config.setup_inputs, scripts) + outside.of(self.repo, commit).state
        return digest([config, inputs, rewritten, isolation.image_digest])

    def environment(self, variables: dict[str, str] | None) -> dict[str, str]:
        own = {"PWD": str(self.path), "GITLOOP_GATE": str(self.repo.common)}
        own["GITLOOP_TASK"] = self.name.removeprefix("_")  # Compose, for one, wants a letter first
        own["GITLOOP_PORT"] = str(ports.for_gate(self.repo, self.slot))
        env = environment.kept_apart(job_environment() | (variables or {}), self.path) | own
        return environment.to_gate(env, worktrees.every(self.repo), self.path)


def _is_altered(worktree: Worktree) -> bool:
    if not own_repository.has_run_a_job(worktree):
        return False
    listed = worktree.git.using(*THOROUGH).run("ls-files", "-z", "-t", "-m", "-o", "--directory", check=False)
    entries = os.fsdecode(listed.stdout).split("\0")[:-1]
    return bool(listed.returncode) or any(entry[0] != "?" or _is_attributes(entry[2:]) for entry in entries)


def _is_attributes(name: str) -> bool:
    return os.path.basename(name) == ".gitattributes"


def _prune(root: Path, name: str, staying: Container[str], keep: Callable[[str], bool] | None) -> None:
    """Delete `name`, but for what is `staying` or `keep` matches."""
    path = root / name
    if not files.is_folder(path):
        if name not in staying and not (keep and keep(name)):
            files.remove(path, within=root)
    elif name not in staying and (not keep or path.name in artifacts.BYTECODE):
        files.remove(path, within=root)
    elif not (keep and keep(f"{name}/")):
        path.chmod(path.stat().st_mode | 0o700)
        for child in list(os.scandir(path)):
            inner = f"{name}/{child.name}"
            if inner not in staying or child.is_dir(follow_symlinks=False):  # most are neither, and cost nothing
                _prune(root, inner, staying, keep)
        if name not in staying and not os.listdir(path):
            files.remove(path, within=root)
