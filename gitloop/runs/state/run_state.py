"""What a run's events add up to."""

from typing import Literal

from msgspec import Struct

from gitloop.receipts.record import RunPlace, Usage
from gitloop.runs.plan.graph import Graph, overlap
from gitloop.runs.plan.schema import ApprovalMode
from gitloop.runs.state.events import Approved, Started, Supervised, TurnEnd
from gitloop.workers import budget
from gitloop.workers.limits import left_of
from gitloop.workers.tally import Conversation

State = Literal["pending", "running", "waiting", "done", "failed", "blocked", "skipped", "cancelled"]
NEED_UNFINISHED = "need-unfinished"
ROLLBACK_FAILED = "rollback-failed"


class WorkerState(Struct):
    """What earlier attempts left for a task's worker, or for one of its contenders."""

    worker: str = ""
    spent: Usage | None = None
    conversation: Conversation | None = None
    worked_ms: int = 0
    failure: TurnEnd | None = None


class TaskState(Struct, kw_only=True):
    state: State = "pending"
    code: str | None = None
    reason: str = ""
    step: Literal["work", "land"] = "work"  # where its next turn begins
    turn: str | None = None
    round: int = 1
    attempts: int = 0
    repairs: int = 0
    reviews: int = 0  # that sent it back
    workers: dict[str, WorkerState] = {}  # by contender's number, or "" for the task's own worker
    winner: str | None = None
    spent: Usage | None = None  # with its reviewers and judge, in all rounds
    retries: int = 0  # in a row, for trouble in the environment
    retry_at: int | None = None  # the next is not before this time
    changed: bool = True  # by its last attempt
    allow_empty: bool = False  # it had landed, and is reopened only because something that it needs was
    failure: TurnEnd | None = None  # the last, for the next brief
    outcome: TurnEnd | None = None  # that it waits on, or was done with
    approval: Approved | None = None
    notes: list[str] = []
    logs: dict[str, str] = {}  # of its last attempt: by contender, or by "" for its own worker
    worked_ms: int = 0
    duration_ms: int = 0

    @property
    def awaits_approval(self) -> bool:
        return self.state == "waiting" and self.outcome is not None

    @property
    def is_on_offer(self) -> bool:
        """A manual task that a person may take."""
        return (self.state, self.code) == ("waiting", "manual")


class RunState:
    def __init__(self, started: Started) -> None:
        self.id = started.run
        self.at = started.at
        self.target = started.target
        self.base = started.base
        self.plan = started.plan
        self.graph = Graph(started.plan.task)
        self.revision = 1
        self.tasks = {task.id: TaskState() for task in started.plan.task}
        self.policy = started.policy
        self.jobs = started.jobs
        self.isolation = started.isolation
        self.cluster = started.cluster
        self.push = started.push
        self.proposes_to = started.proposes_to
        self.generation = 0
        self.lease: Supervised | None = None
        self.paused = False
        self.approval: ApprovalMode | None = None  # as a person set it, which outlasts a replan
        self.stopped: tuple[str, str] | None = None  # a code and a reason
        self.active_ms = 0
        self.spent: Usage | None = None

    def name(self, task: str, contender: str = "") -> str:
        """A task's full name, or that of one of its contenders."""
        return f"{self.id}-{task}.{contender}" if contender else f"{self.id}-{task}"

    def place(self, task: str) -> RunPlace:
        return RunPlace(self.id, task, self.tasks[task].round)

    def budget_left(self, *under_way: Usage | None) -> dict[str, float]:
        """Of what is metered."""
        return left_of(self.plan.budget.amounts(), budget.total([self.spent, *under_way]))

    def is_current(self, task: str, turn: str) -> bool:
        return task in self.tasks and self.tasks[task].turn == turn

    def is_manual(self, task: str) -> bool:
        return self.plan.is_manual(self.graph.tasks[task])

    def needs_are_met(self, task: str) -> bool:
        return all(self.tasks[need].state == "done" for need in self.graph.tasks[task].needs)

    def running_rival(self, task: str) -> str | None:
        running = (name for name, other in self.tasks.items() if other.state == "running" and name != task)
        return next((name for name in running if overlap(self.graph.tasks[task], self.graph.tasks[name])), None)

    @property
    def complete(self) -> bool:
        """Nothing is left but what a person chose to skip, and what needs that."""
        return all(task.state in ("done", "skipped") for task in self.tasks.values())
