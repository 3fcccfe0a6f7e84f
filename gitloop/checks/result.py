"""What running a check gave."""

from pathlib import Path
from typing import Literal

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from gitloop.policy.config import Check
from gitloop.source.ids import TestId

NOT_FOUND = (126, 127)  # the shell's statuses for a command that is missing or can't be run


class CheckResult(Struct, kw_only=True):
    """As a receipt stores it."""

    name: str
    stage: str
    status: Literal["passed", "failed", "error"]
    attempts: int
    flaky: bool = False
    cached: bool = False
    duration_ms: int = 0
    exit_code: int | None = None
    reason: str = ""
    output_digest: str = ""
    tail: str = ""
    failed_tests: list[str] = []
    flaky_tests: list[str] = []  # they failed, and then passed
    tests: int | None = None  # how many its report names
    excused: int | UnsetType = UNSET  # how many known failures failed again, if the check lists any
    tree: str | None = None  # that it ran on
    partial: bool = False  # `rerun` ran only some tests. That is a hint, and never a pass
    isolation: str = "worktree"
    image: str | None = None
    image_digest: str | None = None
    node: str | None = None

    @property
    def excuse(self) -> str:
        """In words; empty if no known failure was excused."""
        return f"{self.excused} known failure{'s' * (self.excused != 1)} excused" if self.excused else ""

    def without_private(self) -> "CheckResult":
        """Why a check could not start may quote its command, or another program's output."""
        return replace(self, tail="", reason="" if self.status == "error" else self.reason)


class CheckRun(Struct):
    result: CheckResult
    passed_tests: list[TestId] = []
    log: Path | None = None
    asserted: list[TestId] = []  # tests that ran and failed
    skipped_tests: list[TestId] = []
    excused_tests: list[TestId] = []  # known failures that failed again. They are in none of the other lists
    setup_failed: bool = False
    setup_status: int | None = None  # the exit status of a setup that failed
    failures: dict[TestId, str] = {}  # all tests that didn't pass, each with the start of its message
    surroundings: str = ""  # a digest of the variables and programs that it had, if its pass may be cached
    rewritten: list[str] = []  # the tracked files that it left changed
    is_plain_exit: bool = False  # its exit status is all that there is to say of how it failed
    service_failed: bool = False  # one of its services ended, or never got ready
    service_status: int | None = None  # the exit status of that service
    service_was_in_use: bool = False  # it failed only once the check had begun
    passed_files: list[str] = []  # of tests, if its runner names those

    @property
    def is_partial(self) -> bool:
        return self.result.partial

    @property
    def passed(self) -> bool:
        return self.result.status == "passed"

    @property
    def failed(self) -> bool:
        return self.result.status == "failed"

    @property
    def has_no_verdict(self) -> bool:
        """Any other status: it is not retried, cached or held against the change."""
        return not (self.passed or self.failed)

    @property
    def not_found(self) -> bool:
        return self.result.exit_code in NOT_FOUND

    def has_retries_left(self, check: Check) -> bool:
        """A tool that has rewritten files may remember that it has, and then pass the same files untouched.

        After a merge that is the safe side, since only a failure that repeats takes a landing back.
        """
        may_be_an_accident = not self.rewritten or check.stage == "post-merge"
        return self.failed and may_be_an_accident and self.result.attempts <= check.retries_in_force
