"""Changes that `land` has held, outside a run, and a person's answer to them."""

from msgspec.structs import replace

from gitloop.checks.redact import storable
from gitloop.errors import LoopError
from gitloop.git.repo import Repo
from gitloop.process import locks
from gitloop.records import now
from gitloop.tasks import record as tasks
from gitloop.tasks.record import VERDICTS, Verdict


def waiting(repo: Repo) -> dict[str, Verdict]:
    """By their keys."""
    return {key: verdict for key, verdict in VERDICTS.all(repo).items() if verdict.hold and _stands(repo, verdict)}


def key_of(repo: Repo, name: str | None) -> str | None:
    """If `land` has ever judged something of that name outside a run."""
    named = (
        key for key, verdict in VERDICTS.all(repo).items() if verdict.name == name and not _is_a_runs(repo, verdict)
    )
    return next(named, None)


def _is_a_runs(repo: Repo, verdict: Verdict) -> bool:
    task = tasks.find(repo, verdict.name)
    return bool(task and task.assignment and task.assignment.worker.name != "manual")


def _stands(repo: Repo, verdict: Verdict) -> bool:
    task = tasks.find(repo, verdict.name)
    if _is_a_runs(repo, verdict):
        return False
    places = (
        [f"refs/heads/{task.branch}"] if task else [at + verdict.name for at in ("refs/heads/", "refs/remotes/", "")]
    )
    tip = repo.branch(verdict.target)
    return (
        verdict.head in map(repo.ref, places)
        and tip is not None
        and not (repo.contains(tip, verdict.head) and not repo.contains(verdict.base, verdict.head))
    )


def refuse_if_changed(name: str, head: str | None, seen: str | None) -> None:
    if seen not in (None, head):
        raise LoopError("not-applicable", f"{name} has changed since you looked at it. Look again.", "git loop status")


def answer(repo: Repo, key: str, seen: str | None, *, approved: bool, note: str = "") -> Verdict:
    """An approval is kept for the next landing, and covers just the files that were held."""
    with locks.hold(repo.lock("refs")):
        verdict = VERDICTS.get(repo, key)
        if not verdict or not verdict.hold:
            raise LoopError("not-applicable", "That change is no longer waiting for approval.", "git loop status")
        refuse_if_changed(verdict.name, verdict.head, seen)
        refuse_if_changed(verdict.name, verdict.head if _stands(repo, verdict) else None, verdict.head)
        if approved:
            given = replace(verdict.hold, by="{} <{}>".format(*repo.identity()), at=now())
            verdict = replace(
                verdict,
                approvals=[*(each for each in verdict.approvals if each.code != given.code), given],
                reason="approved, and on its way to the queue",
            )
        else:
            verdict = replace(
                verdict,
                outcome="rejected",
                code="declined",
                reason=storable(f"a person declined it: {note}").removesuffix(":"),
            )
        VERDICTS.put(repo, key, replace(verdict, hold=None, at=now()), keeps=verdict.head)
    return verdict
