"""Changes that are held outside a run, and a person's answer to them."""

from urllib.parse import unquote

from msgspec.structs import replace

from gitloop.checks.run.redact import storable
from gitloop.errors import LoopError
from gitloop.gate.codes import Outcome
from gitloop.git.repo import Repo
from gitloop.process import locks
from gitloop.receipts.record import Approval, Via
from gitloop.records import digest, now
from gitloop.tasks import lookup
from gitloop.tasks import record as tasks
from gitloop.tasks.verdicts import VERDICTS, Verdict, newest


def waiting(repo: Repo) -> dict[str, Verdict]:
    """Those that asked to land, by their keys."""
    return {key: verdict for key, verdict in shown(repo).items() if verdict.asks_to_land}


def shown(repo: Repo) -> dict[str, Verdict]:
    """Also those that `check` has found to be held."""
    return {
        key: _renamed(repo, key, verdict)
        for key, verdict in VERDICTS.all(repo).items()
        if verdict.holds and _is_current(repo, key, verdict)
    }


def refused(repo: Repo) -> list[Verdict]:
    """Those that were rejected or deferred, and have not changed since."""
    every = _named_as_now(repo).items()
    return [
        each
        for key, each in every
        if each.outcome in (Outcome.REJECTED, Outcome.DEFERRED) and _is_current(repo, key, each)
    ]


def key_of(repo: Repo, name: str | None) -> str | None:
    """If `land` has ever judged something of that name outside a run."""
    every = _named_as_now(repo).items()
    return next((key for key, verdict in every if verdict.name == name and not _belongs_to_a_run(repo, key)), None)


def _named_as_now(repo: Repo) -> dict[str, Verdict]:
    return {key: _renamed(repo, key, verdict) for key, verdict in VERDICTS.all(repo).items()}


def _renamed(repo: Repo, key: str, verdict: Verdict) -> Verdict:
    """A task may have taken a branch's name since."""
    return replace(verdict, name=lookup.name_of(repo, _ref(repo, key)))


def _ref(repo: Repo, key: str) -> str:
    branch = unquote(key)
    choices = (f"refs/heads/{branch}", f"refs/remotes/{branch}", branch)
    return next(filter(repo.ref, choices), choices[0])


def _belongs_to_a_run(repo: Repo, key: str) -> bool:
    task = tasks.of_ref(repo, _ref(repo, key))
    return bool(task and task.assignment and task.assignment.worker.name != "manual")


def _is_current(repo: Repo, key: str, verdict: Verdict) -> bool:
    """The branch has not moved, nor been merged since. One that was rolled back was on the target already."""
    tip = repo.branch(verdict.target)
    if _belongs_to_a_run(repo, key) or not tip or repo.ref(_ref(repo, key)) != verdict.head:
        return False
    return not repo.contains(tip, verdict.head) or repo.contains(verdict.base, verdict.head)


def stamp(verdict: Verdict) -> str:
    """It changes with anything that an approval would let happen."""
    return digest([verdict.head, verdict.target, verdict.options, stamp_of_holds(verdict.holds)])


def stamp_of_holds(holds: list[Approval]) -> str:
    """The same holds have the same stamp when they are found again."""
    return digest([(each.code, each.files, each.lost_tests, each.parts) for each in holds])


def refuse_if_changed(name: str, head: str | None, seen: str | None) -> None:
    if seen not in (None, head):
        raise changed(name)


def changed(name: str) -> LoopError:
    message = f"{name} has changed since you looked at it. Nothing was done: look again."
    return LoopError("not-applicable", message, "git loop status")


def answer(
    repo: Repo, key: str, seen: str | None, *, approved: Via | None, note: str = "", seen_stamp: str | None = None
) -> Verdict:
    """Approve or decline it. An approval is kept for the next landing, and covers just the holds that were shown."""
    with locks.hold(repo.lock("refs")):
        verdict = _named_as_now(repo).get(key)
        if not verdict or not verdict.holds:
            raise LoopError("not-applicable", "That change is no longer waiting for approval.", "git loop status")
        refuse_if_changed(verdict.name, verdict.head, seen)
        if seen_stamp not in (None, stamp(verdict)) or not _is_current(repo, key, verdict):
            raise changed(verdict.name)
        if approved:
            by = "{} <{}>".format(*repo.identity())
            given = [replace(hold, by=by, via=approved, at=now()) for hold in verdict.holds]
            verdict = replace(
                verdict,
                approvals=newest([*verdict.approvals, *given]),
                options=[flag for flag in verdict.options if flag != "--no-cache"],  # its checks have just run
                reason="approved, and on its way to the queue",
            )
        else:
            verdict = replace(
                verdict,
                outcome=Outcome.REJECTED,
                code="declined",
                approvals=[],
                reason=storable(f"a person declined it: {note}").removesuffix(":"),
            )
        VERDICTS.put(repo, key, replace(verdict, holds=[], asks_to_land=False, at=now()), keeps=verdict.head)
    return verdict
