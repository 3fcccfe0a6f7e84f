"""A hold: a guard's request for a person's approval."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gitloop.checks.run.redact import without_paths
from gitloop.gate.codes import Code
from gitloop.git.trees import FileDiff
from gitloop.receipts.record import Approval, HeldFile, HeldPart
from gitloop.records import readable

_MOST_PARTS = 100


class Hold(NamedTuple):
    code: Code
    reason: str
    diff: list[FileDiff]
    parts: Sequence[HeldPart]
    lost_tests: tuple[str, ...] = ()
    needs_approval: bool = True  # otherwise the policy only has it recorded

    @property
    def paths(self) -> list[str]:
        return [file.path for file in self.diff]

    @property
    def files(self) -> list[HeldFile]:
        return [HeldFile(readable(c.path), " ".join(c.before), " ".join(c.after)) for c in self.diff]

    def record(self, trees: list[str]) -> Approval:
        """As it is shown and stored. Nobody has approved it yet."""
        return Approval(
            code=self.code,
            by="",
            files=self.files,
            lost_tests=list(self.lost_tests),
            reason=without_paths(self.reason),
            parts=list(self.parts[:_MOST_PARTS]),
            trees=trees,
        )

    @classmethod
    def from_record(cls, record: Approval, diff: list[FileDiff]) -> "Hold":
        paths = {file.path for file in record.files}
        held = [file for file in diff if readable(file.path) in paths]
        return cls(Code(record.code), record.reason, held, record.parts, tuple(record.lost_tests))

    def joined_with(self, other: "Hold") -> "Hold":
        return self._replace(
            reason=f"{self.reason}; {other.reason}",
            diff=sorted({*self.diff, *other.diff}),
            parts=[*self.parts, *other.parts],
            lost_tests=self.lost_tests + other.lost_tests,
        )

    def is_covered_by(self, approval: Approval) -> bool:
        same = set(self.files) <= set(approval.files) and set(self.lost_tests) <= set(approval.lost_tests)
        return approval.code == self.code and same


def one_for_each_code(holds: Iterable[Hold]) -> list[Hold]:
    """An approval replaces the last one of its code, so two holds of one code could never both be approved."""
    by_code: dict[Code, Hold] = {}
    for hold in holds:
        first = by_code.get(hold.code)
        by_code[hold.code] = first.joined_with(hold) if first else hold
    return list(by_code.values())


def paths_held_by(code: Code, holds: Sequence[Hold]) -> list[str]:
    return [path for hold in holds if hold.code == code for path in hold.paths]
