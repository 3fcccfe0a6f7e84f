"""A run's events, under `refs/gitloop/runs/`."""

from collections.abc import Callable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from gitloop import progress
from gitloop.errors import Blocked, LoopError, UsageError, command, did_you_mean
from gitloop.execution import site
from gitloop.git import chain, private, refs, renamed
from gitloop.git.repo import Repo
from gitloop.process import locks, signals
from gitloop.runs.plan.schema import Plan
from gitloop.runs.state import fold
from gitloop.runs.state.events import AnyEvent, Event, Released, Replanned, Started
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
        return [self._with_older_plan(_decode(message, self.ref)) for message in messages]

    def _with_older_plan(self, event: Event) -> Event:
        """gitloop 0.2.0 stored a plan redacted, and kept it whole beside the run's briefs."""
        if not isinstance(event, Started | Replanned):
            return event
        path = self.repo.live / "runs" / self.id / f"plan-{event.id}.json"
        return replace(event, plan=msgspec.json.decode(path.read_bytes(), type=Plan)) if path.exists() else event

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
            reason = fold.objection(self.state, event)
            if reason:
                raise Objection("not-applicable", f"Run {self.id}: {reason}.", "git loop status")
            chain.append(self.repo, self.ref, self.tip, private.for_git(self.repo, event))
        self.refresh()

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


def _decode(message: bytes, ref: str) -> Event:
    return refs.decode(message, _DECODER, ref)


def last_event(repo: Repo, run: str, tip: str) -> Event:
    return _decode(repo.message(tip).encode(), PREFIX + run)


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


def choose(repo: Repo, run: str | None, task: str | None = None, *, to_resume: bool = False) -> EventLog:
    """The run that the user means: the one named, or the only one going, or else the newest."""
    if run and to_resume and (tip := repo.ref(ABANDONED + run)):
        refs.write(repo, PREFIX + run, repo.ref(PREFIX + run) or tip)
        refs.write(repo, ABANDONED + run, None)
    known = repo.refs(PREFIX)
    if run is None and task and task.partition("-")[0] in known:  # a task's full name says which
        run = task.partition("-")[0]
    if run is not None:
        if run not in known:
            raise UsageError("unknown-run", f'There is no run "{run}"{did_you_mean(run, known)}.', "git loop status")
        return EventLog(repo, run)
    if not known:
        raise UsageError("unknown-run", "There is no run yet.", "git loop run -h")
    logs = unfinished(repo)
    going = [log for log in logs if log.supervisor]
    if len(going) > 1:
        message = f"Several runs are going: {', '.join(log.id for log in going)}. Name one with --run."
        raise UsageError("bad-usage", message, "git loop status")
    if going:
        return going[0]
    if logs and to_resume:
        return logs[-1]
    return max((EventLog(repo, each) for each in known), key=lambda log: log.state.at)
