"""The temporary folder of a job's services. A record of it lets the next command clear up after a crash."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import gettempdir

import msgspec
from msgspec import Struct

from gitloop import files, progress
from gitloop.execution import local
from gitloop.execution.job import NO_ISOLATION, Job
from gitloop.git.cli import job_environment
from gitloop.git.repo import Repo
from gitloop.policy.values import Command
from gitloop.process import locks, signals
from gitloop.records import new_id

_PREFIX = "gitloop-services-"
_STOP_TIMEOUT = 60


class Stop(Struct):
    name: str  # of the service
    command: Command
    variables: dict[str, str]  # gitloop's own


class _Record(Struct):
    repository: str
    folder: str
    stops: list[Stop]


def _records(repo: Repo) -> Path:
    return repo.live / "services"


def new_path() -> Path:
    return Path(gettempdir(), _PREFIX + new_id()).resolve()


@contextmanager
def made(repo: Repo, folder: Path, stops: list[Stop]) -> Iterator[None]:
    """A job's reaper inherits the lock, so nothing is deleted under a service that still runs."""
    sweep(repo)
    path = _records(repo) / f"{folder.name}.json"
    with locks.hold(path.with_suffix(".lock")):
        try:
            files.write_json(path, _Record(str(repo.common), str(folder), stops))
            folder.mkdir(mode=0o700)
            folder.chmod(0o711)  # for a service that runs as another user
            yield
        finally:
            with signals.uninterrupted():
                _clear(repo, path)


def sweep(repo: Repo) -> None:
    for path in _records(repo).glob("*.lock"):
        if not locks.is_own(path):
            with locks.reclaim(path) as is_free:
                if is_free:
                    _clear(repo, path.with_suffix(".json"))


def _clear(repo: Repo, path: Path) -> None:
    try:
        with suppress(FileNotFoundError, ValueError, msgspec.ValidationError):
            record = files.read_json(path, _Record)
            if _is_ours(repo, record, path.stem):
                for stop in reversed(record.stops):
                    _stop(repo, stop)
                files.remove(Path(record.folder), within=Path(record.folder).parent)
    except OSError as error:
        progress.warn(f"A service's data can't be deleted yet, and the next command tries again: {error}")
        return
    files.remove(path, within=path.parent)
    locks.delete(path.with_suffix(".lock"))


def _is_ours(repo: Repo, record: _Record, name: str) -> bool:
    """A copy of the repository has the original's records, without its locks."""
    is_a_copy = os.path.exists(record.repository) and not os.path.samefile(record.repository, repo.common)
    folder = Path(record.folder)
    return not is_a_copy and folder.name == name and folder.lstat().st_uid == os.geteuid()


def _stop(repo: Repo, stop: Stop) -> None:
    data = Path(stop.variables["GITLOOP_DATA"])
    if not data.is_dir():
        return
    env = job_environment() | stop.variables | {"PWD": str(data)}
    job = Job(repo=repo, isolation=NO_ISOLATION, command=stop.command, cwd=data, env=env, timeout=_STOP_TIMEOUT)
    exit = local.run(job, lambda _: None)
    if exit.failure:
        progress.warn(f'The stop command of the service "{stop.name}" failed ({exit.stopped or exit.failure}).')
