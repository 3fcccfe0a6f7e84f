"""How a verdict is named for scripts: its outcome, and the code of its cause."""

from enum import StrEnum
from typing import NewType


class Outcome(StrEnum):
    LANDED = "landed"
    PASSED = "passed"
    UNCHANGED = "unchanged"
    QUEUED = "queued"
    PROPOSED = "proposed"
    UPDATED = "updated"
    STOPPED = "stopped"
    REJECTED = "rejected"
    HELD = "held"
    ROLLED_BACK = "rolled-back"
    DEFERRED = "deferred"
    ROLLBACK_FAILED = "rollback-failed"
    # Of a worker's attempt that did not reach the gate.
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def exit_status(self) -> int:
        match self:
            case self.LANDED | self.PASSED | self.UNCHANGED | self.QUEUED | self.PROPOSED | self.UPDATED:
                return 0
            case self.DEFERRED | self.ROLLBACK_FAILED:
                return 3
        return 1


Code = NewType("Code", str)  # no enum, since each guard and each error brings its own

BAD_CONFIG = Code("bad-config")
BAD_LEDGER = Code("bad-ledger")
CHECK_ERROR = Code("check-error")
CHECK_FAILED = Code("check-failed")
CONFLICT = Code("conflict")
DROPPED = Code("dropped")
ESCAPE_UNPROVEN = Code("escape-unproven")
GIT_FAILED = Code("git-failed")
BUILD_AGAIN = Code("build-again")  # no caller is told this: the change gets another candidate
IN_THE_WAY = Code("in-the-way")  # taken back only so that another landing could be
INTERRUPTED = Code("interrupted")
PARENT_CHANGED = Code("parent-changed")
REVIEW_FAILED = Code("review-failed")
SURFACE_UNCLASSIFIED = Code("surface-unclassified")
TARGET_RED = Code("target-red")
UNCOMMITTED = Code("uncommitted")
UNDOES_LANDINGS = Code("undoes-landings")
