"""The schema of `.gitloop/config.toml`."""

import re
from pathlib import PurePosixPath
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from gitloop.policy.values import Command, Duration, seconds, validate_command, validate_patterns

Stage = Literal["commit", "land", "post-merge"]


class Check(Struct, frozen=True, omit_defaults=True):
    run: Command
    stage: Stage = "land"
    timeout: Duration = "30m"
    retries: Annotated[int, Meta(ge=0, le=20)] = 1
    inputs: list[str] | None = None
    env: list[str] = []
    tests: list[str] = []
    junit: str | None = None

    def __post_init__(self) -> None:
        validate_command("run", self.run)
        seconds(self.timeout)
        validate_patterns("inputs", self.inputs)
        validate_patterns("tests", self.tests)
        if self.inputs == []:
            raise ValueError("inputs is empty, so one pass would hold for ever; list patterns, or leave it out")
        if self.junit is not None:
            report = PurePosixPath(self.junit)
            if report.is_absolute() or not report.parts or {"..", ".git"} & set(report.parts):
                raise ValueError("junit must be a file inside the worktree")
        if any("=" in name for name in self.env):
            raise ValueError("env lists the names of variables, without values")


class WorktreeConfig(Struct, frozen=True, omit_defaults=True):
    copy: list[str] = []
    setup: Command | None = None
    setup_inputs: list[str] | None = None
    setup_timeout: Duration = "30m"
    keep: list[str] = []

    def __post_init__(self) -> None:
        if self.setup is not None:
            validate_command("setup", self.setup)
        seconds(self.setup_timeout)
        for key in ("copy", "setup_inputs", "keep"):
            validate_patterns(key, getattr(self, key))


class QueueConfig(Struct, frozen=True, omit_defaults=True):
    batch: Annotated[int, Meta(ge=1)] = 32


class WorkerConfig(Struct, frozen=True, omit_defaults=True):
    run: Command | None = None
    agent: str | None = None
    model: str | None = None
    effort: str | None = None
    args: list[str] = []

    def __post_init__(self) -> None:
        if (self.run is None) == (self.agent is None):
            raise ValueError("a worker needs either run or agent")
        if self.run is not None:
            validate_command("run", self.run)


class Config(Struct, frozen=True, omit_defaults=True):
    version: Literal[1] = 1
    strategy: Literal["merge", "squash"] = "merge"
    protect: list[str] = []
    test_edits: Literal["hold", "record"] = "hold"
    worktree: WorktreeConfig = field(default_factory=WorktreeConfig)
    checks: dict[str, Check] = {}
    queue: QueueConfig = field(default_factory=QueueConfig)
    workers: dict[str, WorkerConfig] = {}

    def __post_init__(self) -> None:
        validate_patterns("protect", self.protect)
        for name in self.checks:
            if not re.fullmatch(r"\w[\w .:+-]{0,63}", name):
                raise ValueError(f"the check name {name!r} may hold only letters, digits, spaces and . : + - _")

    def staged(self, *stages: Stage) -> dict[str, Check]:
        """The checks of these stages, stage by stage and then in the file's order."""
        return {name: check for stage in stages for name, check in self.checks.items() if check.stage == stage}

    def declared_variables(self) -> list[str]:
        return sorted({name for check in self.checks.values() for name in check.env})

    def commands(self) -> list[Command]:
        return [*(check.run for check in self.checks.values()), *filter(None, [self.worktree.setup])]
