"""A node's side of a request. It runs in a thread of a Dask worker, with a bare cache of the repository."""

import os
import pickle
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import psutil

from gitloop import __version__, files, progress
from gitloop.errors import LoopError
from gitloop.execution import here
from gitloop.execution.job import ReadyIsolation
from gitloop.execution.site import Need
from gitloop.git import packs, refs
from gitloop.git.cli import Git, jobs_get
from gitloop.git.discovery import require_git
from gitloop.git.repo import Repo
from gitloop.process import locks

_KNOWN = "refs/gitloop/known/"
_MOST_KNOWN = 32
_LOG_PIECE = 1 << 20
# What Dask's nanny sets for its worker, unless it is set already.
_NANNYS_DEFAULTS = {
    "PYTHONHASHSEED": "6640",
    "MALLOC_TRIM_THRESHOLD_": "65536",
    **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
}


class NodeRequest(NamedTuple):
    function: Callable[..., Any]  # given the session, then `args`
    args: tuple[Any, ...]
    repository: str
    commits: list[str]
    branches: dict[str, str]
    shallow: bytes


class Answer(NamedTuple):
    value: Any
    error: tuple[str, ...]
    warnings: list[str]
    log: bytes


class NodeSession(progress.Listener):
    """What a request may use, and what the coordinator may look at meanwhile."""

    def __init__(self, worker: Any, key: str, repo: Repo, folder: Path) -> None:
        self.name = str(worker.name)
        self.repo = repo
        self.folder = folder
        self.log = folder / "log"
        self.news: Any = None
        self.line = ""
        self.warnings: list[str] = []
        self.is_stopped = False
        self.has_pack = threading.Event()
        self._worker = worker
        self._key = key
        self.log.touch()

    def warn(self, text: str) -> None:
        self.warnings.append(text)

    @contextmanager
    def activity(self, label: str) -> Iterator[Callable[[str], None]]:
        def show(line: str) -> None:
            self.line = line[:200]

        yield show

    def tick(self) -> None:
        """Dask can't end a thread: it only marks the task, when it is cancelled or its client is gone."""
        task = self._worker.state.tasks.get(self._key)
        is_cancelled = not task or task.state == "cancelled"
        if self.is_stopped or is_cancelled or self._worker.status.name in ("closing", "closed"):
            raise KeyboardInterrupt


_sessions: dict[str, NodeSession] = {}


def _cache(worker: Any, name: str) -> Repo:
    path = Path(worker.local_directory, "gitloop", f"{name}.git").resolve()
    with locks.hold(path.with_suffix(".lock")):
        if not (path / "HEAD").exists():
            Git(path.parent).run("init", "-q", "--bare", "--template=", path)
            Repo(path, path, None).git.run("config", "loop.worktrees", path.with_suffix(".loop"))
    repo = Repo(path, path, None)
    repo.read_settings()
    return repo


def examine(worker: Any, version: str, needs: bytes) -> list[ReadyIsolation | str]:
    """For each need, its isolation or what is in the way."""
    _require_fit(version)
    return [_meet(_cache(worker, "probe"), need) for need in pickle.loads(needs)]


def _require_fit(version: str) -> None:
    if version != __version__:
        raise RuntimeError(f"it has gitloop {__version__}, and the coordinator {version}")
    try:
        require_git(Git(Path("/")))
    except LoopError as error:
        raise RuntimeError(error.message) from None


def _meet(repo: Repo, need: Need) -> ReadyIsolation | str:
    if need.program and not shutil.which(need.program):
        return f"{need.program} is not on its PATH"
    try:
        return here.probe_isolation(repo, need.spec)
    except LoopError as error:
        return error.message


def serve(worker: Any, version: str, key: str, topic: str, sent: bytes) -> bytes:
    _require_fit(version)  # it may have joined since the survey
    request: NodeRequest = pickle.loads(sent)
    repo = _cache(worker, request.repository)
    value = None
    error: tuple[str, ...] = ()
    with TemporaryDirectory(dir=repo.common.parent) as folder:
        session = _sessions[key] = NodeSession(worker, key, repo, Path(folder))

        def announce(known: list[str] | None) -> None:
            worker.log_event(topic, {"key": key, "address": worker.address, "name": session.name, "known": known})

        try:
            with progress.in_this_thread(session), jobs_get(_before_dask(worker)), suppress(KeyboardInterrupt):
                _fetch(session, request, announce)
                value = request.function(session, *request.args)
        except (LoopError, OSError) as failure:
            error = getattr(failure, "code", "os-error"), f"on the node {session.name}: {failure}"
        finally:
            del _sessions[key]
        return pickle.dumps(Answer(value, error, session.warnings, session.log.read_bytes()))


def _before_dask(worker: Any) -> dict[str, str | None]:
    """With one hash seed and one thread, a check would miss what it finds on any other machine."""
    if not worker.nanny:
        return {}
    started_with: dict[str, str] = {}
    with suppress(psutil.Error):
        started_with = psutil.Process(os.getppid()).environ()  # the nanny's, before it changed any
    return {name: started_with.get(name) for name, value in _NANNYS_DEFAULTS.items() if os.environ.get(name) == value}


def _fetch(session: NodeSession, request: NodeRequest, announce: Callable[[list[str] | None], None]) -> None:
    repo = session.repo
    with locks.hold(repo.lock("fetch")):
        known = repo.refs(_KNOWN)
        # Only a commit under a ref is known to have come whole.
        lacking = [
            each
            for each in request.commits
            if not any(repo.has(each) and repo.contains(k, each) for k in known.values())
        ]
        announce(list(known.values()) if lacking else None)
        if lacking:
            while not session.has_pack.wait(0.2):
                session.tick()
            if request.shallow:
                files.write_atomically(repo.common / "shallow", request.shallow)
            packs.keep(repo, session.folder / "pack")
        changes: dict[str, str | None] = {_KNOWN + name: None for name in sorted(known)[:-_MOST_KNOWN]}
        changes |= {f"{_KNOWN}{time.time_ns()}-{each}": each for each in lacking}
        changes |= {f"refs/heads/{name}": tip for name, tip in request.branches.items() if repo.branch(name) != tip}
        refs.write_all(repo, changes)
        if lacking:
            repo.git.using("gc.auto=6700", "gc.autoDetach=false").run("gc", "--auto", "-q", check=False)


def receive_pack(worker: Any, key: str, piece: bytes | None) -> bool:
    """A piece of the pack; None after the last."""
    session = _sessions.get(key)
    if not session:
        return False
    if piece is None:
        session.has_pack.set()
    else:
        with (session.folder / "pack").open("ab") as pack:
            pack.write(piece)
    return True


def poll(worker: Any, key: str, offset: int, stop: bool) -> bytes | None:
    """The log from `offset` on, the last line and the latest news. None if the request is not running here."""
    session = _sessions.get(key)
    if not session:
        return None
    if stop:
        session.is_stopped = True
    with session.log.open("rb") as log:
        log.seek(offset)
        return pickle.dumps((log.read(_LOG_PIECE), session.line, session.news))
