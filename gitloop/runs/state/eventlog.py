"""A run's events, under `refs/gitloop/runs/`."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import msgspec

from gitloop import progress, upgrades
from gitloop.errors import Blocked, LoopError, UsageError, command, did_you_mean
from gitloop.execution import site
from gitloop.git import chain, private, refs, renamed
from gitloop.git.repo import Repo
from gitloop.process import locks, signals
from gitloop.runs.state import fold
from gitloop.runs.state.events import AnyEvent, Event, Released, Started
from gitloop.runs.state.run_state import RunState

PREFIX = "refs/gitloop/runs/"
ABANDONED = "refs/gitloop/abandoned/"  # where `gc` moves a run's events
_DECODER: msgspec.json.Decoder[Event] = msgspec.json.Decoder(AnyEvent)


class Objection(LoopError):
    pass


class EventLog:
    def __init__(self, repo: Repo, run: str) -> None:
        self.repo = repo
        self.id = run
        self.ref = PREFIX + run
        self.tip = repo.ref(self.ref)
        assert self.tip
        self.events = self._read(self.tip, None)
        self.state: RunState = fold.fold(self.events)
        if not repo.branch(self.state.target):
            self.state.target = renamed.to(repo, self.state.target) or self.state.target
        self.precondition: Callable[[], None] = lambda: None  # may raise, to refuse the next event

    @classmethod
    def create(cls, repo: Repo, started: Started) -> "EventLog":
        chain.append(repo, PREFIX + started.run, None, private.for_git(repo, started))
        return cls(repo, started.run)

    def _read(self, tip: str, since: str | None) -> list[Event]:
        messages = (private.whole(self.repo, each) for each in chain.read(self.repo, tip, since))
        events = (refs.decode(message, _DECODER, self.ref) for message in messages)
        return [upgrades.with_whole_plan(event, self.repo.live / "runs" / self.id) for event in events]

    def refresh(self) -> RunState:
        tip = self.repo.ref(self.ref)
        if not tip:
            raise Blocked("unknown-run", f"{self.ref} has been deleted.", "git loop status")
        if tip != self.tip:
            new = self._read(tip, self.tip)
            with signals.uninterrupted():
                for event in new:
                    fold.apply(self.state, event)
                self.events += new
                self.tip = tip
        return self.state

    def append(self, event: Event) -> None:
        """Deciding and writing under one lock is what applies each control exactly once."""
        with locks.hold(self.repo.lock("refs")):
            self.refresh()
            self.precondition()
            self.refuse_if_objected(event, "git loop status")
            chain.append(self.repo, self.ref, self.tip, private.for_git(self.repo, event))
        self.refresh()

    def refuse_if_objected(self, event: Event, next_command: str) -> None:
        reason = fold.objection(self.state, event)
        if reason:
            raise Objection("not-applicable", f"Run {self.id}: {reason}.", next_command)

    def offer(self, event: Event) -> bool:
        """Append the event unless it has been overtaken."""
        try:
            self.append(event)
        except Objection:
            return False
        return True

    @property
    def lease_lock(self) -> Path:
        return self.repo.lock(f"run-{self.id}")

    @property
    def supervisor(self) -> int | None:
        """The pid of the living holder of the lease."""
        lease = self.state.lease
        return lease.process.pid if lease and lease.process.find() else None

    @property
    def site(self) -> site.Site:
        return site.choose(self.repo, self.state.cluster, self.state.isolation)

    def command(self, *words: str) -> str:
        if words == ("resume",):
            return command("git", "loop", "resume", self.id)
        return command("git", "loop", *words, "--run", self.id)


@lru_cache(4096)  # the dashboard asks every second
def last_event(repo: Repo, run: str, tip: str) -> Event:
    return refs.decode(repo.message(tip).encode(), _DECODER, PREFIX + run)


def completed_at(repo: Repo, run: str, tip: str) -> str | None:
    """A complete run shows that in its last event, and need not be read further."""
    last = last_event(repo, run, tip)
    return last.at if isinstance(last, Released) and last.complete else None


def unfinished(repo: Repo) -> list[EventLog]:
    """Oldest first."""
    logs = []
    for run, tip in repo.refs(PREFIX).items():
        try:
            if not completed_at(repo, run, tip):
                logs.append(EventLog(repo, run))
        except Blocked as error:
            progress.warn(error.message)
    return sorted((log for log in logs if log.supervisor or not log.state.complete), key=lambda log: log.state.at)


def choose(repo: Repo, run: str | None, task: str | None = None) -> EventLog:
    """The run that the user means: the one named, or the only one going, or else the newest."""
    known = repo.refs(PREFIX)
    if run is None and task and task.partition("-")[0] in known:  # a task's full name says which
        run = task.partition("-")[0]
    if run is not None:
        if run not in known:
            raise UsageError("unknown-run", f'There is no run "{run}"{did_you_mean(run, known)}.', "git loop status")
        return EventLog(repo, run)
    if not known:
        raise UsageError("unknown-run", "There is no run yet.", "git loop run -h")
    going = [log for log in unfinished(repo) if log.supervisor]
    if len(going) > 1:
        message = f"Several runs are going: {', '.join(log.id for log in going)}. Name one with --run."
        raise UsageError("bad-usage", message, "git loop status")
    return going[0] if going else max((EventLog(repo, each) for each in known), key=lambda log: log.state.at)


def choose_to_resume(repo: Repo, run: str | None) -> EventLog:
    """The same, but the newest that is unfinished comes first, and one that `gc` has set aside comes back."""
    if run and (tip := repo.ref(ABANDONED + run)):
        refs.write(repo, PREFIX + run, repo.ref(PREFIX + run) or tip)
        refs.write(repo, ABANDONED + run, None)
    logs = unfinished(repo) if run is None else []
    return logs[-1] if logs and not any(log.supervisor for log in logs) else choose(repo, run)
