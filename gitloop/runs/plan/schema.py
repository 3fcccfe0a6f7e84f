"""The schema of a plan."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from gitloop.execution.site import Site
from gitloop.git.private import MISSING
from gitloop.policy.config import Budget, Limited
from gitloop.policy.isolation import Mode, as_table, strongest
from gitloop.policy.values import Command, validate_command, validate_patterns
from gitloop.tasks.naming import NAME_RULE, is_valid_name

MANUAL = "manual"
MOST_CONTENDERS = 4
BRIEF_LIMIT = 512 << 10  # in bytes
ApprovalMode = Literal["always", "held", "never"]
_WEIGHTS = {"trivial": 1, "simple": 3, "complex": 9}


def _intent_of(prompt: str) -> str:
    """The one part of a prompt or a goal that may leave the clone."""
    return next(iter(prompt.strip().splitlines()), "")[:200]


class PlanTask(Limited, frozen=True, omit_defaults=True):
    id: str  # the task is named RUN-ID
    run: Command | None = None  # a command
    worker: str | None = None  # in place of `run`: a worker of the config, an agent, or "manual"
    prompt: str = ""  # what to do. Its first line is the task's intent
    needs: list[str] = []  # the ids of tasks that must land first
    writes: list[str] = []  # the files that it may change, from the root. Unset, any
    checks: list[Command] = []  # acceptance commands, run after the policy's checks
    foundation: bool = False  # it starts before other ready tasks, and can need only others of its kind
    upstream_sync: bool = False  # it starts next after those
    complexity: Literal["trivial", "simple", "complex"] = "simple"  # its weight (1, 3 or 9), and the key to `[routes]`
    allow_empty: bool = False  # changing nothing is a success, if its `checks` pass
    red_first: bool = False  # one of its `checks` must fail before the work
    approved: list[str] = []  # the files that it may change without a hold
    land: bool = True  # false checks the branch and keeps it
    fix: bool = False  # it must declare the bug's origin
    test_for: str | None = None  # the commit of a past fix. It must add a test that fails without that fix
    reviewer: str | None = None  # in place of the plan's
    compete: list[str] = []  # in place of `run` or `worker`: two to four workers that all try it
    judge: str | None = None  # who picks among those
    repair_budget: Budget = field(default_factory=Budget)  # a higher ceiling, once an attempt has failed
    isolation: Mode | None = None  # the weakest mode that its worker may have

    def __post_init__(self) -> None:
        super().__post_init__()
        as_table(self.isolation)
        if not is_valid_name(self.id) or len(self.id.encode()) > 80:
            raise ValueError(f"an id starts with {NAME_RULE}, and has at most 80 bytes")
        if self.run is not None:
            validate_command("run", self.run)
            if self.worker is not None:
                raise ValueError("give run or worker, not both")
        has_own_worker = self.run is not None or self.worker is not None
        if self.compete and (has_own_worker or not 2 <= len(self.compete) <= MOST_CONTENDERS):
            raise ValueError("compete lists two to four workers, in place of run or worker")
        if self.judge and not self.compete:
            raise ValueError("a judge needs compete")
        first = self.budget.amounts()
        for key, most in self.repair_budget.amounts().items():
            if most < first.get(key, 0):
                raise ValueError(
                    f"repair_budget.{key} is a ceiling for all attempts, so it can't be below budget.{key}"
                )
        for check in self.checks:
            validate_command("a command in checks", check)
        validate_patterns("writes", self.writes)
        for pattern in self.writes:
            if ".." in pattern.split("/"):
                raise ValueError(f"writes: {pattern!r} leaves the repository")
        validate_patterns("approved", self.approved)
        if self.red_first and not self.checks:
            raise ValueError("red_first needs checks that fail before the work")
        if self.test_for is not None:
            if not re.fullmatch("[0-9a-f]{7,40}", self.test_for):
                raise ValueError("test_for is a commit's id, of 7 to 40 digits, which `git rev-parse` prints")
            if self.fix or self.allow_empty:
                raise ValueError("a task with test_for adds a test and no more, so it can't have fix or allow_empty")

    def without_private(self) -> "PlanTask":
        checks: list[Command] = [MISSING for _ in self.checks]
        return replace(self, run=self.run and MISSING, prompt=self.prompt and MISSING, checks=checks)

    def site(self, of_run: Site) -> Site:
        """Its worker's."""
        return Site(strongest(self.isolation, of_run.isolation), of_run.cluster)

    @property
    def intent(self) -> str:
        return _intent_of(self.prompt)

    @property
    def weight(self) -> int:
        return _WEIGHTS[self.complexity]


class Plan(Struct, frozen=True, omit_defaults=True):
    goal: str = ""  # goes into every brief
    on_failure: Literal["stop", "continue"] = "stop"  # "stop" cancels the rest; "continue" skips only dependents
    repairs: Annotated[int, Meta(ge=0, le=100)] = 2  # further attempts after a rejection
    approval: ApprovalMode = "held"  # when to wait for a person: "always", "held", or "never", so that a hold fails
    budget: Budget = field(default_factory=Budget)  # the run's totals. Its time leaves out pauses and waits
    worker: str | None = None  # for tasks that name none
    reviewer: str | None = None  # who reviews each task
    review_cycles: Annotated[int, Meta(ge=0, le=100)] = 2  # how often a review may send a task back
    task: list[PlanTask] = []

    def __post_init__(self) -> None:
        if self.budget.memory:
            raise ValueError("a run's budget can't hold memory, which belongs to a task or a worker")

    def without_private(self) -> "Plan":
        return replace(self, goal=self.goal and MISSING)

    @property
    def intent(self) -> str:
        return _intent_of(self.goal)

    def is_whole_for(self, task: PlanTask) -> bool:
        return MISSING not in (self.goal, task.run, task.prompt, *task.checks)

    def worker_of(self, task: PlanTask) -> str | None:
        """None for a task with its own command, or with contenders."""
        if task.run is not None or task.compete:
            return None
        return task.worker or self.worker

    def is_manual(self, task: PlanTask) -> bool:
        return self.worker_of(task) == MANUAL
