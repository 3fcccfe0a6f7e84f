"""What became of landings that nobody waited for: detached ones, and those whose caller died. `status` shows them."""

from datetime import UTC, datetime, timedelta
from urllib.parse import unquote

from msgspec.structs import replace

from gitloop.checks.run.redact import without_paths
from gitloop.errors import command
from gitloop.gate import codes
from gitloop.gate.change import Change, Options, pin
from gitloop.gate.codes import Outcome
from gitloop.gate.result import Result
from gitloop.git.refs import Store
from gitloop.git.repo import Repo
from gitloop.publish.journal import unfinished_landings
from gitloop.records import Record
from gitloop.tasks import lookup, renames, verdicts

_SHOWN_FOR = timedelta(days=1)
_LINES = 10


class Unattended(Record, kw_only=True):
    """Its id is the change's."""

    kind: str = "unattended"
    name: str
    ref: str
    target: str
    head: str
    outcome: Outcome
    code: str | None
    message: str
    commit: str | None
    output: str  # the end of what a failing check printed
    warnings: list[str]
    next: list[str]
    options: list[str] = []  # of that `land`

    def without_private(self) -> "Unattended":
        return replace(self, message="", output="", warnings=[])


UNATTENDED = Store("unattended", Unattended)


def note(repo: Repo, change: Change, result: Result) -> None:
    if change.assignment:
        return  # its run keeps track of it
    again = [f"{change.land_command(repo)} --detach"] if result.outcome is Outcome.DEFERRED else []
    if result.outcome is Outcome.REJECTED and result.receipt:
        again = [command("git", "loop", "show", result.receipt)]
    record = Unattended(
        id=change.id,
        name=change.name,
        ref=change.ref,
        target=change.target,
        head=change.head,
        outcome=result.outcome,
        code=result.code,
        message=without_paths(result.message),
        commit=result.commit,
        output="\n".join(result.output.splitlines()[-_LINES:]),
        warnings=list(map(without_paths, result.warnings)),
        next=again,
        options=change.options(),
    )
    UNATTENDED.put(repo, verdicts.verdict_key(change.branch), record, keeps=change.head)


def note_interruption(repo: Repo, change: Change) -> None:
    """Unless another process has seen it to its end since."""
    known = UNATTENDED.get(repo, verdicts.verdict_key(change.branch))
    if known and known.id == change.id:
        return
    if any(landing.change.id == change.id for landing in unfinished_landings(repo)):
        message = "its caller stopped before its post-merge checks ended. The next landing runs them"
        note(repo, change, Result(outcome=Outcome.LANDED, code=codes.INTERRUPTED, message=message))
    else:
        message = "its caller was stopped or killed before the verdict, so it has not landed"
        note(repo, change, Result(outcome=Outcome.DEFERRED, code=codes.INTERRUPTED, message=message))


def forget(repo: Repo, changes: list[Change]) -> None:
    """For changes that are being landed again."""
    UNATTENDED.delete(repo, *(verdicts.verdict_key(change.branch) for change in changes))


def follow_renames(repo: Repo) -> None:
    for key, each in UNATTENDED.all(repo).items():
        if each.outcome == Outcome.LANDED:
            continue
        branch = renames.new_branch_name(repo, unquote(key), each.head, recorded_at=each.at)
        if branch:
            ref = f"refs/heads/{branch}"
            name = lookup.name_of(repo, ref)
            ways = each.next
            if each.outcome is Outcome.DEFERRED:
                options = replace(Options.from_flags(each.options), target=each.target)
                ways = [f"{pin(repo, ref, options).land_command(repo)} --detach"]
            UNATTENDED.put(repo, verdicts.verdict_key(branch), replace(each, ref=ref, name=name, next=ways), each.head)
            UNATTENDED.delete(repo, key)


def recent(repo: Repo) -> list[Unattended]:
    """Oldest first."""
    return sorted((each for each in UNATTENDED.all(repo).values() if _is_news(repo, each)), key=lambda each: each.at)


def forget_old(repo: Repo) -> None:
    UNATTENDED.delete(repo, *(key for key, each in UNATTENDED.all(repo).items() if not _is_news(repo, each)))


def _is_news(repo: Repo, landing: Unattended) -> bool:
    """One that didn't land, until its branch moves. One that did, for a day."""
    if landing.outcome in (Outcome.LANDED, Outcome.UNCHANGED):
        return datetime.now(UTC) - datetime.fromisoformat(landing.at) < _SHOWN_FOR
    return repo.ref(landing.ref) == landing.head
