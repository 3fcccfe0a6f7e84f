"""The last verdict on each branch, as `status` and `approve` read it."""

from msgspec.structs import replace

from gitloop.git.refs import Store
from gitloop.git.repo import Repo
from gitloop.receipts.record import Approval
from gitloop.records import Record


class Verdict(Record, kw_only=True):
    """The last that `check` or `land` said of a branch."""

    kind: str = "verdict"
    head: str
    base: str
    outcome: str
    code: str | None
    receipt: str | None = None
    reviewer: str | None = None
    approvals: list[Approval] = []  # given, and not yet used by a landing. They are stored nowhere else
    name: str = ""
    target: str = ""
    reason: str = ""
    options: list[str] = []  # of that `land`
    holds: list[Approval] = []  # all that `land` or `check` has shown
    asks_to_land: bool = False  # so that the holds wait for a person, and were not only shown by `check`
    # Those of a `land --approve` that has no verdict yet, by its change's id. If it is cancelled, no other has them.
    provisional: dict[str, list[Approval]] = {}

    def without_private(self) -> "Verdict":
        """The reason may quote a plan's command, or a program's output."""
        return replace(self, reason="")


def newest(approvals: list[Approval]) -> list[Approval]:
    """Each replaces an earlier one of its code."""
    return list({each.code: each for each in approvals}.values())


VERDICTS = Store("verdicts", Verdict)
AUDITS = "refs/gitloop/surface/"  # by the same keys as verdicts


def verdict_key(branch: str) -> str:
    """Flat, because the verdict of a deleted branch `a` must not stand in the way of one for `a/b`."""
    return branch.replace("%", "%25").replace("/", "%2F")


def of_branch(repo: Repo, branch: str) -> Verdict | None:
    return VERDICTS.get(repo, verdict_key(branch))
