"""Runs, as the pages show them."""

from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from gitloop import progress
from gitloop.checks.run.log import lines_of
from gitloop.errors import Blocked
from gitloop.git.repo import Repo
from gitloop.receipts.record import Usage, Worker
from gitloop.receipts.store import Receipts
from gitloop.runs.state import eventlog, landed, live
from gitloop.runs.state.eventlog import EventLog
from gitloop.runs.state.view import RunView, TaskView, view
from gitloop.web import graph, stamps
from gitloop.workers import budget

_URGENCY = ("failed", "blocked", "waiting", "running", "cancelled", "done", "skipped", "pending")
_MOST_LISTED = 50
_LOG_BYTES = 64 << 10


class Row(NamedTuple):
    task: TaskView
    worker: str
    model: str | None


class Shown(NamedTuple):
    log: EventLog
    run: RunView
    rows: list[Row]  # what needs a person comes first
    counts: dict[str, int]
    drawing: graph.Drawing
    stamps: dict[str, str]  # by control

    @property
    def usage(self) -> Usage | None:
        """With what is being spent now, which the run counts only afterwards."""
        so_far = budget.total(row.task.usage for row in self.rows) if self.run.pid else None
        return so_far or self.run.usage


class Runs:
    """Keeps each log, so that only new events are read."""

    def __init__(self, repo: Repo) -> None:
        self.repo = repo
        self._logs: dict[str, EventLog] = {}
        self._reconciled: dict[str, str | None] = {}  # at which tip of its target, by run

    def every(self) -> list[EventLog]:
        """Newest first."""
        tips = self.repo.refs(eventlog.PREFIX)
        names = sorted(tips, key=lambda name: eventlog.last_event(self.repo, name, tips[name]).at, reverse=True)
        return list(map(self.log, names[:_MOST_LISTED]))

    def recent(self) -> list[Shown]:
        """The unfinished ones, as `status` lists them, and the last that has finished."""
        logs, ended = [], []
        for name, tip in self.repo.refs(eventlog.PREFIX).items():
            try:
                if at := eventlog.completed_at(self.repo, name, tip):
                    ended.append((at, name))
                else:
                    logs.append(self.log(name))
            except Blocked as error:
                progress.warn(error.message)
        if ended:
            _, latest = max(ended)
            logs.append(self.log(latest))
        logs.sort(
            key=lambda log: (bool(log.supervisor), log.state.at if log.supervisor else log.events[-1].at), reverse=True
        )
        return list(map(show, logs))

    def log(self, name: str) -> EventLog:
        if name not in self._logs:
            self._logs[name] = eventlog.choose(self.repo, name)
        log = self._logs[name]
        run = log.refresh()
        tip = self.repo.branch(run.target)
        if tip and tip != self._reconciled.get(name) and not run.complete and not log.supervisor:
            landed.reconcile(log)  # as `status` does: a person may have landed a task, or rolled one back
            self._reconciled[name] = tip
        return log


def show(log: EventLog) -> Shown:
    run = view(log)
    rows = [_row(log, task) for task in sorted(run.tasks, key=lambda task: _URGENCY.index(task.state))]
    counts = Counter(row.task.state for row in rows)
    seen = {control: stamps.of_run(log, control, run.state) for control in stamps.ACTS_ON}
    return Shown(log, run, rows, counts, _drawing(log.state.graph), seen)


_drawing = lru_cache(8)(graph.draw)


def _row(log: EventLog, task: TaskView) -> Row:
    run = log.state
    state = run.tasks[task.id]
    spec = run.graph.tasks[task.id]
    last = state.outcome or state.failure
    recorded = _worker(log.repo, last.noted_on, last.receipt) if last and last.noted_on else Worker()
    own = state.workers.get("")
    name = (own and own.worker) or state.winner or run.plan.worker_of(spec) or ", ".join(spec.compete) or "command"
    return Row(task, name, task.model or recorded.model_served or recorded.model_asked)


@lru_cache(4096)
def _worker(repo: Repo, commit: str, receipt: str | None) -> Worker:
    found = Receipts(repo).by_id(commit, receipt)
    return found.worker if found else Worker()


def output(log: EventLog, task: str) -> dict[str, str]:
    """The end of each of its logs."""
    found = {}
    for who, path in live.logs(log.repo, log.state.tasks[task]).items():
        with path.open("rb") as file:
            start = max(path.stat().st_size - _LOG_BYTES, 0)
            file.seek(start)
            lines = lines_of(file.read(_LOG_BYTES))
        if start and len(lines) > 1:
            del lines[0]  # it was cut
        found[who] = "\n".join(lines)
    return found
