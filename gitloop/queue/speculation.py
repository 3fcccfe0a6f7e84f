"""Check several trials at once, each in a child with a gate worktree of its own."""

import select
from collections.abc import Callable, Collection
from functools import partial
from typing import TYPE_CHECKING

from gitloop import progress
from gitloop.checks.result import CheckRun
from gitloop.checks.run import gate_worktree
from gitloop.checks.run.gate_worktree import GateWorktree
from gitloop.errors import UsageError
from gitloop.git.repo import Repo
from gitloop.queue.trials import Stacked

if TYPE_CHECKING:
    from gitloop.process.forks import Call

MOST_JOBS = 32
Run = Callable[[Stacked, GateWorktree | None], list[CheckRun]]


def jobs(repo: Repo) -> int:
    asked = repo.setting("loop.jobs") or "1"
    if not (asked.isascii() and asked.isdigit() and 1 <= int(asked) <= MOST_JOBS):
        message = f'loop.jobs is "{asked}". It must be a number from 1 to {MOST_JOBS}.'
        raise UsageError("bad-usage", message, "git config loop.jobs 1")
    return int(asked)


class Speculation:
    def __init__(self, repo: Repo, jobs: int) -> None:
        self.repo = repo
        self.jobs = jobs
        self._running: dict[str, Call[list[CheckRun]]] = {}

    def keep_only(self, wanted: Collection[str]) -> None:
        for key in self._running.keys() - wanted:
            self._running[key].cancel()
        for key in self._running.keys() - wanted:
            self._running.pop(key).close()

    def first_done(self, stacks: list[Stacked], run: Run) -> tuple[Stacked, list[CheckRun]]:
        """Anything else that is running has become pointless, and is stopped."""
        wanted: dict[str, Stacked] = {}
        for stacked in stacks:
            wanted.setdefault(f"{stacked.commit} {stacked.step.retry}", stacked)
        self.keep_only(wanted)
        if len(wanted) == 1 and not self._running:
            (only,) = wanted.values()
            return only, run(only, None)
        from gitloop.process import forks  # it loads pickle

        for key, stacked in wanted.items():
            if key not in self._running:
                self._running[key] = forks.Call(partial(self._in_own_gate, run, stacked), self.repo.forget_handles)
        ended = select.select([call.ended for call in self._running.values()], [], [])[0]
        key = next(key for key in wanted if self._running[key].ended in ended)
        return wanted[key], self._running.pop(key).result()

    def _in_own_gate(self, run: Run, stacked: Stacked) -> list[CheckRun]:
        progress.listen(progress.Plain())
        with gate_worktree.lease(self.repo, gate_worktree.for_jobs(self.jobs)) as gate:
            return run(stacked, gate)
