"""`land --detach`: a landing that outlives its caller. `status` has its verdict."""

import os
import time
from collections.abc import Callable
from pathlib import Path

from gitloop import progress
from gitloop.checks.run import log
from gitloop.errors import LoopError
from gitloop.gate.change import Change
from gitloop.gate.codes import Outcome
from gitloop.gate.result import Result
from gitloop.gate.wording import from_error
from gitloop.git.repo import Repo
from gitloop.landing import admission, by_name
from gitloop.process import forks
from gitloop.queue import tickets, unattended

_QUEUE_TIMEOUT = 2.0  # seconds; a review comes before the queue, and may take minutes


def detach(repo: Repo, changes: list[Change], show: Callable[[Result], None]) -> None:
    """Returns once they are in the queue. Uncommitted work is refused here and now."""
    refusals = {change.id: admission.uncommitted(repo, change) for change in changes}
    admitted = [change for change in changes if not refusals[change.id]]
    output = log.new_path(repo, "land")
    if admitted:
        child = forks.fork(lambda: _land(repo, admitted, output))
        deadline = time.monotonic() + _QUEUE_TIMEOUT
        while time.monotonic() < deadline and not _is_queued(repo, admitted[-1]):
            if child.ends_within(0.02):
                break
    for change in changes:
        queued = Result(
            name=change.name,
            outcome=Outcome.QUEUED,
            target=change.target,
            head=change.head,
            message=f"queued for {change.target}. `git loop status` will have the verdict",
            log=str(output),
            next=["git loop status"],
        )
        show(refusals[change.id] or queued)


def _is_queued(repo: Repo, change: Change) -> bool:
    return any(each.id == change.id for each in tickets.TICKETS.all(repo).values())


class _ToLog(progress.Listener):
    def say(self, text: str) -> None:
        os.write(1, f"{text}\n".encode(errors="replace"))

    warn = say


def _land(repo: Repo, changes: list[Change], output: Path) -> int:
    forks.redirect_output(output)
    progress.listen(_ToLog())
    os.chdir(repo.common)  # or this process would keep the caller's worktree in use
    repo.forget_handles()
    left = {change.id: change for change in changes}

    def deliver(change: Change, result: Result) -> None:
        progress.say(f"{change.name}: {result.outcome}: {result.message}\n{result.output}")
        unattended.note(repo, left.pop(change.id), result)

    try:
        by_name.land_pinned(repo, changes, deliver)
    except (LoopError, OSError) as error:
        for change in left.values():
            unattended.note(repo, change, from_error(error))
    return 0
