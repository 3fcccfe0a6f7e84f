"""What a turn is doing right now. Only for display, and for finding a dead supervisor's workers."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec.structs import asdict, replace

from gitloop import files, progress
from gitloop.checks.run.redact import without_escapes
from gitloop.git import private
from gitloop.git.repo import Repo
from gitloop.process import identity
from gitloop.records import encode
from gitloop.runs.plan.schema import PlanTask
from gitloop.runs.state.run_state import TaskState
from gitloop.workers.limits import Sample


class Snapshot(Sample, kw_only=True):
    turn: str
    began: float
    phase: str = "starting"
    line: str = ""


def folder(repo: Repo, run: str) -> Path:
    return repo.live / "runs" / run


def make_folder(repo: Repo, run: str) -> Path:
    """Only for its owner: it holds prompts."""
    path = folder(repo, run)
    private.make_own_folder(path)
    return path


def write_brief(repo: Repo, run: str, task: str, text: str) -> Path:
    path = make_folder(repo, run) / f"{task}.brief.md"
    files.write_atomically(path, text.encode())
    return path


def logs(repo: Repo, task: TaskState) -> dict[str, Path]:
    """The output of its last attempt: by contender, or by "" for its own worker."""
    paths = {who: repo.live / "logs" / Path(name).name for who, name in task.logs.items()}
    return {who: path for who, path in paths.items() if path.exists()}


def _path(repo: Repo, run: str, task: str) -> Path:
    return folder(repo, run) / f"{task}.pulse.json"


def read(repo: Repo, run: str, task: str) -> Snapshot | None:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(_path(repo, run, task).read_bytes(), type=Snapshot)
    return None


def end_worker(repo: Repo, run: str, task: str) -> bool:
    """Kill what is left of the task's last worker, whose reaper may have been killed. Returns whether all is gone."""
    snapshot = read(repo, run, task)
    return not snapshot or identity.end(snapshot.processes)


def of_turn(repo: Repo, run: str, task: PlanTask, turn: str) -> list[Snapshot]:
    """The task's own, then its contenders'."""
    names = [task.id, *(f"{task.id}.{number}" for number in range(1, len(task.compete) + 1))]
    snapshots = (read(repo, run, name) for name in names)
    return [snapshot for snapshot in snapshots if snapshot and snapshot.turn == turn]


class ProgressFile(progress.Listener):
    """A turn has no terminal: its progress goes to a file, and its warnings into its last event."""

    def __init__(self, repo: Repo, run: str, task: str, turn: str) -> None:
        self.path = _path(repo, run, task)
        self.snapshot = Snapshot(turn=turn, began=time.time())
        self.warnings: list[str] = []

    def phase(self, name: str) -> None:
        self.snapshot = Snapshot(turn=self.snapshot.turn, began=self.snapshot.began, phase=name)
        self._write()

    def sample(self, sample: Sample) -> None:
        self.snapshot = replace(self.snapshot, **asdict(sample))
        self._write()

    def say(self, text: str) -> None:
        self.snapshot.line = text
        self._write()

    def warn(self, text: str) -> None:
        self.warnings.append(text)

    @contextmanager
    def activity(self, label: str) -> Iterator[Callable[[str], None]]:
        def show(line: str) -> None:  # written with the next sample
            self.snapshot.line = without_escapes(line).rpartition("\r")[2][:200]

        self.say("" if label == self.snapshot.phase else label)
        yield show

    def _write(self) -> None:
        files.write_atomically(self.path, encode(self.snapshot))
