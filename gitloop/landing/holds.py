"""Changes that `land` has held, outside a run, and a person's answer to them."""

from msgspec.structs import replace

from gitloop.errors import LoopError
from gitloop.git.repo import Repo
from gitloop.process import locks
from gitloop.records import now
from gitloop.tasks import record as tasks
from gitloop.tasks.record import VERDICTS, Verdict


def waiting(repo: Repo) -> dict[str, Verdict]:
    """By their keys."""
    return {key: verdict for key, verdict in VERDICTS.all(repo).items() if verdict.hold and _stands(repo, verdict)}


def _stands(repo: Repo, verdict: Verdict) -> bool:
    task = tasks.find(repo, verdict.name)
    if task and task.assignment and task.assignment.worker.name != "manual":
        return False  # its run asks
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


def answer(repo: Repo, key: str, seen: str | None, *, approved: bool) -> Verdict:
    """An approval is kept for the next landing, and covers just the files that were held."""
    with locks.hold(repo.lock("refs")):
        verdict = VERDICTS.get(repo, key)
        if not verdict or not verdict.hold:
            raise LoopError("not-applicable", "That change is no longer waiting for approval.", "git loop status")
        refuse_if_changed(verdict.name, verdict.head, seen)
        if approved:
            given = replace(verdict.hold, by="{} <{}>".format(*repo.identity()), at=now())
            verdict = replace(verdict, approvals=[*verdict.approvals, given], reason="it is approved")
        else:
            verdict = replace(verdict, outcome="rejected", code="declined", reason="a person declined it")
        VERDICTS.put(repo, key, replace(verdict, hold=None, at=now()), keeps=verdict.head)
    return verdict
