"""A task's record."""

from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from gitloop.errors import Blocked
from gitloop.execution import ports
from gitloop.execution.site import HERE, Site
from gitloop.git import reflogs
from gitloop.git.private import MISSING
from gitloop.git.refs import Store
from gitloop.git.repo import Repo
from gitloop.policy.config import Check, Config
from gitloop.policy.isolation import MODES, Isolation, Mode, as_table
from gitloop.policy.values import Command
from gitloop.process import locks
from gitloop.receipts.record import Claimed, Contest, RunPlace, Worker
from gitloop.records import Record, now

BRANCHES = "loop/"
STARTED = "gitloop: start"  # in the reflog of a branch that gitloop made


class Assignment(Struct, kw_only=True):
    """What a plan asks of a task. It binds whoever lands the task, the run or a person."""

    place: RunPlace
    writes: list[str] = []
    checks: list[Command] = []
    approved: list[str] = []
    allow_empty: bool = False
    fix: bool = False
    test_for: str | None = None  # the commit of a past fix, which its test must guard
    reviewer: str | None = None
    purpose: str = ""  # the goal and the prompt, for that reviewer
    contest: Contest | None = None
    attempt: int | None = None
    worker: Worker = field(default_factory=Worker)
    claimed: Claimed | None = None
    site: Site = HERE  # the run's
    worker_isolation: Isolation | None = None  # for its setup. None for a person's task

    def without_private(self) -> "Assignment":
        return replace(self, checks=[MISSING for _ in self.checks], purpose=self.purpose and MISSING)

    @property
    def is_isolated(self) -> bool:
        return as_table(self.worker_isolation).mode != "worktree"

    @property
    def is_for_a_node(self) -> bool:
        """Then its setup runs there."""
        return bool(self.worker_isolation and self.site.cluster)

    def acceptance(self, config: Config) -> dict[str, Check]:
        """They run the work's code as the policy's checks do, so they are isolated like the strictest of those."""
        if MISSING in self.checks:
            message = "The task's checks were in .git/gitloop-private, and are gone. `git loop replan` gives them back."
            raise Blocked("plan-missing", message, "git loop replan -h")
        asked = (check.isolation for check in config.checks.values())
        strictest = max(asked, key=lambda each: MODES.index(as_table(each).mode), default=None)
        if any(config.isolation(check.isolation, None).network is False for check in config.checks.values()):
            strictest = replace(as_table(strictest), network=False)
        services = list(config.services_of(*config.checks.values()))
        checks = (Check(run, isolation=strictest, services=services) for run in self.checks)
        return {f"acceptance/{number}": check for number, check in enumerate(checks, 1)}


class Parent(Struct, frozen=True):
    """The task that another is stacked on, as it was at that time."""

    id: str
    name: str
    at: str
    start: str  # its own work lay between these two commits
    head: str
    parent: "Parent | None" = None

    def stack(self) -> "list[Parent]":
        """From the lowest task up to this one."""
        return [*(self.parent.stack() if self.parent else []), self]


class Task(Record, kw_only=True):
    kind: str = "task"
    name: str
    target: str
    base: str  # the newest commit of the target that it began with
    start: str
    port: int
    intent: str | None = None
    has_default_target: bool = False  # so it goes along if another branch takes that one's place
    fix: bool = False
    assignment: Assignment | None = None
    state: Literal["starting", "ready", "removing"] = "starting"
    # The key of its saved work: while it is "removing", while a restore has it "starting", and once it is "ready"
    # until its saved files have moved in.
    saved: str | None = None
    other_branch: str | None = None  # if it is not loop/NAME
    found_branch: bool = False  # while starting: the branch was there before, so an undo leaves it
    is_trusted: bool = True  # otherwise neither setup nor teardown may run on its files
    is_removable: bool | None = None  # gitloop made it, or it was adopted by name. If None, its reflog tells
    parent: Parent | None = None

    @property
    def branch(self) -> str:
        return self.other_branch or BRANCHES + self.name

    @property
    def ref(self) -> str:
        return f"refs/heads/{self.branch}"

    @property
    def least_isolation(self) -> Mode | None:
        """For its checks, whoever lands it."""
        return self.assignment.site.isolation if self.assignment else None

    @property
    def needs_origin(self) -> bool:
        return self.fix or bool(self.assignment and self.assignment.fix)


TASKS = Store("tasks", Task)


def by_name(repo: Repo, name: str) -> Task | None:
    task = TASKS.get(repo, name)
    return task if task and task.state == "ready" else None


def find(repo: Repo, name: str) -> Task | None:
    """By its name, or by its branch's."""
    return by_name(repo, name) or of_ref(repo, f"refs/heads/{name}")


def of_ref(repo: Repo, ref: str) -> Task | None:
    """The task whose branch has this full name."""
    if not ref.startswith("refs/heads/"):
        return None
    usual = by_name(repo, ref.removeprefix(f"refs/heads/{BRANCHES}"))
    if usual and usual.ref == ref:
        return usual
    return next((task for task in ready(repo) if task.ref == ref), None)


def branch_named(repo: Repo, name: str) -> str:
    """The branch of the task, or the one that such a task would get."""
    task = by_name(repo, name)
    return task.branch if task else BRANCHES + name


def ready(repo: Repo) -> list[Task]:
    return sorted((task for task in TASKS.all(repo).values() if task.state == "ready"), key=lambda task: task.at)


def may_remove_unasked(repo: Repo, task: Task) -> bool:
    """Whether a command that doesn't name the task may remove it. One from `adopt --all` may be a long-lived branch."""
    if task.is_removable is None:
        return any(entry.action == STARTED for entry in reflogs.read(repo, task.ref))
    return task.is_removable


def add(repo: Repo, task: Task) -> Task:
    """Save it with a port of its own, and as the newest. One that is being restored keeps its place in the order."""
    with locks.hold(repo.lock("refs")):
        others = TASKS.all(repo).values()
        at = task.at if task.saved else now(other.at for other in others)
        task = replace(task, at=at, port=ports.for_task(repo, {other.port for other in others}))
        save(repo, task)
    return task


def save(repo: Repo, task: Task) -> None:
    TASKS.put(repo, task.name, task, keeps=task.start)
