"""What `escape replay` says of its results: each as it comes, and all at the end."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from gitloop import progress
from gitloop.cli.bar import Bar
from gitloop.cli.reply import Reply
from gitloop.display.text import counted, one_line
from gitloop.errors import listing
from gitloop.escapes.replays import replayed
from gitloop.escapes.replays.past_bugs import PastBug
from gitloop.escapes.replays.replayed import Replayed

_MARKS = {"caught": "✓", "missed": "!", "stale": "·"}
_SHOWN = 5


class Outcome:
    """The results so far. The reply has them at any time, whatever ends the command."""

    def __init__(self, reply: Reply, bugs: list[PastBug]) -> None:
        self._reply = reply
        self._bugs = {bug.id: bug for bug in bugs}
        self._by_id: dict[str, Replayed] = {}
        self._bar = Bar(reply, len(bugs))
        self._stop: Literal["budget", "interrupt"] | None = None
        self._publish()

    @property
    def results(self) -> list[Replayed]:
        return [self._by_id[each] for each in self._bugs if each in self._by_id]

    @property
    def left(self) -> list[PastBug]:
        return [bug for bug in self._bugs.values() if bug.id not in self._by_id]

    @property
    def holes(self) -> list[PastBug]:
        """The missed ones that a new test can be tried against."""
        return [self._bugs[each.id] for each in self.results if each.result == "missed" and each.path]

    @property
    def lost(self) -> list[str]:
        return [each.id for each in self.results if each.result == "missed" and each.proven]

    @property
    def is_interrupted(self) -> bool:
        return self._stop == "interrupt"

    @contextmanager
    def until(self, end: float | None) -> Iterator[None]:
        try:
            with (
                progress.in_this_thread(self._bar),
                progress.time_limit(end - time.monotonic() if end else float("inf")),
            ):
                yield
        except progress.OutOfTime:
            self._stop = "budget"
        except KeyboardInterrupt:
            self._stop = "interrupt"

    def add(self, result: Replayed) -> None:
        self._by_id[result.id] = result
        self._publish()
        mark = "✗" if result.result == "missed" and result.proven else _MARKS[result.result]
        name = self._name(result.id)
        self._bar.advance(
            f"{mark} {name} {result.result}: {one_line(result.summary, 60)} ({one_line(result.reason, 160)})"
        )

    def _name(self, id: str) -> str:
        return id if self._bugs[id].record else id[:7]

    def _publish(self) -> None:
        results = self.results
        left = [bug.fix or bug.id for bug in self.left]
        self._reply.data |= {
            "results": results,
            "escapes": results,
            "clusters": replayed.clusters(results),
            "left": left,
        }

    def sum_up(self) -> None:
        reply, results = self._reply, self.results
        counts = [f"{sum(each.result == result for each in results)} {result}" for result in _MARKS]
        reply.line(", ".join(counts))
        if clusters := reply.data["clusters"][:_SHOWN]:
            reply.line("Where these bugs cluster:")
            reply.table([["", each.path, f"{each.escapes} fixes", f"{each.missed} missed"] for each in clusters])
        missed = [each for each in results if each.result == "missed"]
        self._list([each for each in missed if not each.is_back], "could come back", "could come back")
        self._list([each for each in missed if each.is_back], "is back", "are back")
        if self.lost:
            message = f"The gate no longer catches bugs that it once caught: {listing(self.lost)}"
            reply.conclude(1, "escape-missed", message)
            reply.line(f"✗ {message}")
        if self._stop:
            cause = "Interrupted" if self.is_interrupted else "The budget is used up"
            left = listing(self._name(bug.id) for bug in self.left)
            message = f"{cause}, with {len(self.left)} of {len(self._bugs)} left: {left}. The next call carries on."
            if self.is_interrupted:
                reply.conclude(130, "interrupted", message)
                reply.line(message)
            else:
                reply.warn(message)

    def _list(self, results: list[Replayed], of_one: str, of_several: str) -> None:
        if results:
            self._reply.line(f"! {counted(len(results), 'bug')} {of_one if len(results) == 1 else of_several}:")
            self._reply.table([["", self._name(each.id), _place(each), one_line(each.summary)] for each in results])


def _place(result: Replayed) -> str:
    return f"{result.path}:{result.line}" if result.line else result.path or listing(result.paths, 1)
