"""The schema of `.gitloop/config.toml`."""

import re
import shlex
from pathlib import PurePosixPath
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from gitloop.errors import UsageError
from gitloop.policy.isolation import (
    Cluster,
    Container,
    Isolation,
    Mode,
    Resources,
    Sandbox,
    as_table,
    resolve,
    strongest,
)
from gitloop.policy.values import (
    Command,
    Duration,
    Size,
    composed,
    placed,
    seconds,
    size_in_bytes,
    validate_command,
    validate_patterns,
    validate_values,
    validate_variables,
)

CONFIG = ".gitloop/config.toml"
EDIT_CONFIG = f'${{EDITOR:-vi}} "$(git rev-parse --show-toplevel)/{CONFIG}"'
Stage = Literal["commit", "land", "post-merge"]
BEFORE_LANDING: tuple[Stage, ...] = ("commit", "land")
ALL_STAGES: tuple[Stage, ...] = (*BEFORE_LANDING, "post-merge")


class Check(Struct, frozen=True, omit_defaults=True):
    run: Command  # the command. Exit 0 is a pass
    stage: Stage = "land"  # "commit" also runs in the pre-commit hook; "post-merge" runs after the target has moved
    timeout: Duration = "30m"  # for each attempt. A timeout is a failure
    retries: Annotated[int, Meta(ge=0, le=20)] = 1  # after a failure. A post-merge check gets at least one
    inputs: list[str] | None = None  # a cached pass holds while these files don't change. Unset, the whole tree
    env: list[str] = []  # the names of variables that affect the result
    tests: list[str] = []  # its test files, for the guard of the tests
    junit: str | None = None  # the JUnit report that the command writes, or a pattern for several
    report: str | None = None  # in place of `junit`: the runner whose output names the tests
    alone: bool = False  # no other check may run at the same time
    isolation: Mode | Isolation | None = None  # a mode, or a table
    resources: Resources = {}  # what it needs of a cluster's node
    rerun: Command | None = None  # a command that runs only some of the tests
    runner: str | None = None  # which runner the command starts, if a script hides it
    folder: str = ""  # where the command runs. Unset, the worktree's root
    variables: dict[str, str] = {}  # set for the command. `$NAME` in a value is filled in, and `$PWD` is the root
    services: list[str] = []  # started for this check, and stopped after it
    known_failures: list[str] = []  # tests that fail already, as the runner writes them

    def __post_init__(self) -> None:
        as_table(self.isolation)
        validate_command("run", self.run)
        validate_command("rerun", self.rerun)
        seconds(self.timeout)
        validate_patterns("inputs", self.inputs)
        validate_patterns("tests", self.tests)
        if self.inputs == []:
            raise ValueError("inputs is empty, so one pass would hold for ever; list patterns, or leave it out")
        if self.junit is not None and not (_is_inside(self.junit) and PurePosixPath(self.junit).parts):
            raise ValueError("junit must be a file inside the worktree")
        if not _is_inside(self.folder):
            raise ValueError("folder must be inside the worktree")
        if self.known_failures and not self.names_its_tests:
            raise ValueError("known_failures needs junit or report, to tell which tests failed")
        validate_values(self.variables)
        if self.junit and self.report:
            raise ValueError("junit and report both say where the tests' names come from; keep one")
        if self.report and self.runner and self.report != self.runner:
            raise ValueError("report and runner name different runners")
        validate_variables(self.env)

    @property
    def retries_in_force(self) -> int:
        """Only a failure that repeats may take a landing back."""
        return max(self.retries, 1) if self.stage == "post-merge" else self.retries

    @property
    def names_its_tests(self) -> bool:
        return bool(self.junit or self.report)

    def from_root(self, command: Command | None = None) -> Command:
        """`run`, or another command, with the check's folder and variables: as one would type it at the root."""
        return placed(command or self.run, self.folder, self.variables)


def _is_inside(path: str) -> bool:
    return not path.startswith("/") and "\0" not in path and {"..", ".git"}.isdisjoint(path.split("/"))


class Service(Struct, frozen=True, omit_defaults=True):
    start: Command  # gets $GITLOOP_PORT and an empty $GITLOOP_DATA of its own, and runs until it is stopped
    ready: Command | None = None  # exits 0 once the service can be used. Unset, its port must accept a connection
    variables: dict[str, str] = {}  # set for its commands and for those who use it, with its port and data filled in
    timeout: Duration = "2m"  # for getting ready
    stop: Command | None = None  # runs in $GITLOOP_DATA afterwards, for what outlives `start`, such as a container
    unprivileged: bool = False  # if gitloop runs as root, `start` runs as nobody

    def __post_init__(self) -> None:
        validate_command("start", self.start)
        validate_command("ready", self.ready)
        validate_command("stop", self.stop)
        validate_values(self.variables)
        seconds(self.timeout)
        if any(name.startswith("GITLOOP_") for name in self.variables):
            raise ValueError("variables: the names that begin with GITLOOP_ are gitloop's")

    def commands(self) -> list[Command]:
        """Those that run at the worktree's root, with its variables."""
        return [placed(command, variables=self.variables) for command in (self.start, self.ready) if command]


class WorktreeConfig(Struct, frozen=True, omit_defaults=True):
    copy: list[str] = []  # untracked files to copy from the main checkout, besides those of `.worktreeinclude`
    setup: Command | None = None  # runs in each new worktree, after the files are copied
    setup_inputs: list[str] | None = None  # what setup builds from. Unset, the whole tree; with `[]`, it runs once
    setup_timeout: Duration = "30m"  # for teardown too
    keep: list[str] = []  # build caches that stay in a gate worktree. Their tool must notice changed sources
    teardown: Command | None = None  # runs before a task's worktree is removed

    def __post_init__(self) -> None:
        validate_command("setup", self.setup)
        validate_command("teardown", self.teardown)
        seconds(self.setup_timeout)
        for key in ("copy", "setup_inputs", "keep"):
            validate_patterns(key, getattr(self, key))


class MergeConfig(Struct, frozen=True, omit_defaults=True):
    resolve: bool = False  # join what both sides added at one place. Off unless set
    regenerate: dict[str, Command] = {}  # the commands that make files again, by a path or pattern from the root

    def __post_init__(self) -> None:
        validate_patterns("regenerate", list(self.regenerate))
        for pattern, command in self.regenerate.items():
            validate_command(f'regenerate."{pattern}"', command)


class QueueConfig(Struct, frozen=True, omit_defaults=True):
    batch: Annotated[int, Meta(ge=1)] = 32  # the most changes that are checked together


class ProbeConfig(Struct, frozen=True, omit_defaults=True):
    landings: bool = False  # probe each change that lands
    runs: Annotated[int, Meta(ge=1)] = 8  # of the checks, for one change


class Budget(Struct, frozen=True, omit_defaults=True):
    time: Duration | None = None  # a duration
    memory: Size | None = None  # such as "2GB", for all its processes together
    tool_calls: Annotated[int, Meta(ge=1)] | None = None  # of an agent
    tokens: Annotated[int, Meta(ge=1)] | None = None  # an agent's input, cached or not, plus its output
    cost: Annotated[float, Meta(gt=0)] | None = None  # in US dollars

    def __post_init__(self) -> None:
        if self.time is not None:
            seconds(self.time)
        if self.memory is not None:
            size_in_bytes(self.memory)

    def amounts(self) -> dict[str, float]:
        """Those that are set, in seconds, bytes, counts and dollars."""
        every = {
            "tool_calls": self.tool_calls,
            "tokens": self.tokens,
            "cost": self.cost,
            "time": seconds(self.time) if self.time else None,
            "memory": size_in_bytes(self.memory) if self.memory else None,
        }
        return {key: amount for key, amount in every.items() if amount}


class Limited(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """What a worker or a plan's task may set."""

    timeout: Duration | None = None  # for one attempt. Unset, two hours
    stall: Duration | None = None  # stop a worker that prints nothing and changes no file for this long
    budget: Budget = field(default_factory=Budget)  # for all attempts at a task together
    resources: Resources = {}  # what it needs of a cluster's node

    def __post_init__(self) -> None:
        for duration in (self.timeout, self.stall):
            if duration is not None:
                seconds(duration)


class WorkerConfig(Limited, frozen=True, omit_defaults=True):
    run: Command | None = None  # the command
    agent: str | None = None  # in place of `run`: claude, codex, gemini, opencode, pi or acp
    model: str | None = None  # passed to the agent
    effort: str | None = None  # passed to the agent. Gemini and ACP take none
    args: list[str] = []  # more arguments for the agent
    program: Command | None = None  # the agent's command, if that is not its name
    allow: list[str] = []  # more shell commands for the agent, each by its first words
    mismatch: Literal["warn", "fail"] = "warn"  # "fail" stops it if another model is served than was asked for
    max_budget: Budget = field(default_factory=Budget)  # the most that a task may ask for
    escalate: str | None = None  # the worker that takes over for a repair
    isolation: Mode | Isolation | None = None  # a mode, or a table

    def __post_init__(self) -> None:
        super().__post_init__()
        as_table(self.isolation)
        if (self.run is None) == (self.agent is None):
            raise ValueError("a worker needs either run or agent")
        validate_command("run", self.run)
        validate_command("program", self.program)
        if isinstance(self.program, str):
            shlex.split(self.program)
        most = self.max_budget.amounts()
        for key, amount in self.budget.amounts().items():
            if key in most and amount > most[key]:
                raise ValueError(f"budget.{key} is above max_budget.{key}")


class Council(Struct, frozen=True, omit_defaults=True):
    members: list[str]  # two to five workers
    rounds: int = 1  # up to three. From the second, they see each other's answers
    synthesis: Literal["none", "vote", "judge"] | None = None  # "none", "vote" or "judge"
    judge: str | None = None  # the worker that weighs the answers

    def __post_init__(self) -> None:
        if not 2 <= len(self.members) <= 5 or not 1 <= self.rounds <= 3:
            raise ValueError("a council has two to five members, and one to three rounds")
        if (self.method == "judge") != bool(self.judge):
            raise ValueError('the synthesis "judge" needs a judge, and no other takes one')

    @property
    def method(self) -> str:
        return self.synthesis or ("judge" if self.judge else "none")


class Routes(Struct, frozen=True, omit_defaults=True):
    """Workers, by a task's complexity."""

    trivial: str | None = None  # the worker for tasks of this complexity that name none
    simple: str | None = None  # the same
    complex: str | None = None  # the same


class Config(Struct, frozen=True, omit_defaults=True):
    version: Literal[1] = 1  # of this format
    strategy: Literal["merge", "squash", "rebase"] = "merge"  # or "squash" or "rebase"
    protect: list[str] = []  # a change to these paths is held
    protect_keys: dict[str, list[str]] = {}  # dotted keys whose change is held, by the pattern of their files
    test_edits: Literal["hold", "record"] = "hold"  # "record" lands a change that weakens tests, and notes that
    surface: Literal["advise", "require"] = "advise"  # with "require", each place must be changed or classified
    record_fixes: bool = True  # with false, a landing neither looks for a fix nor records one
    worktree: WorktreeConfig = field(default_factory=WorktreeConfig)
    checks: dict[str, Check] = {}
    services: dict[str, Service] = {}
    from_ci: dict[str, list[str]] = {}  # by a check's name, the commands in CI that it came from
    merge: MergeConfig = field(default_factory=MergeConfig)
    queue: QueueConfig = field(default_factory=QueueConfig)
    probe: ProbeConfig = field(default_factory=ProbeConfig)
    workers: dict[str, WorkerConfig] = {}
    reviewer: str | None = None  # the worker or council for `land --review`. Unset, a worker called reviewer
    budget_cap: Budget = field(default_factory=Budget)  # no worker's budget may exceed it
    routes: Routes = field(default_factory=Routes)
    councils: dict[str, Council] = {}
    sandbox: Sandbox = field(default_factory=Sandbox)
    container: Container = field(default_factory=Container)
    cluster: Cluster = field(default_factory=Cluster)

    def __post_init__(self) -> None:
        for check in self.checks.values():
            resolve(check.isolation, None, self.sandbox, self.container)
        isolations = {
            name: resolve(worker.isolation, None, self.sandbox, self.container) for name, worker in self.workers.items()
        }
        for name, worker in self.workers.items():
            first = isolations[name]
            then = isolations.get(worker.escalate or name, as_table(None))
            if strongest(first.mode, then.mode) != then.mode or (first.network is False and then.network is not False):
                raise ValueError(f'workers.{name} escalates to "{worker.escalate}", which needs as strict an isolation')
        validate_patterns("protect", self.protect)
        validate_patterns("protect_keys", list(self.protect_keys))
        if "manual" in self.workers:
            raise ValueError('"manual" stands for a person in plans, so no worker can have that name')
        both = self.workers.keys() & self.councils.keys()
        if both:
            raise ValueError(f'"{min(both)}" is both a worker and a council')
        for name in self.checks:
            if not re.fullmatch(r"\w[\w .:+-]{0,63}", composed(name)):
                raise ValueError(f"the check name {name!r} may hold only letters, digits, spaces and . : + - _")
        for name in self.services:
            if not re.fullmatch(r"\w[\w .:+-]{0,63}", composed(name)):
                raise ValueError(f"the service name {name!r} may hold only letters, digits, spaces and . : + - _")
        for name, check in self.checks.items():
            for unknown in (each for each in check.services if each not in self.services):
                raise ValueError(f"checks.{name} names the service {unknown!r}, but there is no such [services] table")

    def services_of(self, *checks: Check) -> dict[str, Service]:
        """In the order in which they start."""
        return {name: self.services[name] for check in checks for name in check.services}

    def staged(self, *stages: Stage) -> dict[str, Check]:
        """The checks of these stages, stage by stage and then in the file's order."""
        return {name: check for stage in stages for name, check in self.checks.items() if check.stage == stage}

    def isolation(self, asked: Mode | Isolation | None, floor: Mode | None) -> Isolation:
        try:
            return resolve(asked, floor, self.sandbox, self.container)
        except ValueError as error:
            raise UsageError("bad-config", f"{CONFIG}: {error}", EDIT_CONFIG) from None

    def commands_from_ci(self) -> set[str]:
        """Also those whose check has been deleted."""
        return {command for sources in self.from_ci.values() for command in sources}

    def declared_variables(self) -> list[str]:
        return sorted({name for check in self.checks.values() for name in check.env})

    def commands(self) -> list[Command]:
        commands = [check.from_root() for check in self.checks.values()]
        commands += [check.from_root(check.rerun) for check in self.checks.values() if check.rerun]
        commands += [command for service in self.services.values() for command in service.commands()]
        if self.worktree.setup:
            commands.append(self.worktree.setup)
        return commands
