"""Follow one start of an agent: tally its events, turn them into lines for its log, and say when it must stop."""

import json
import time
from collections.abc import Callable, Iterator

import msgspec

from gitloop.execution import local
from gitloop.receipts.record import Usage
from gitloop.workers import events as e
from gitloop.workers.agents.base import Adapter
from gitloop.workers.limits import Limits, amount
from gitloop.workers.tally import Tally

_LONGEST_LINE = 64 << 20
_GRACE = 3.0  # for an interrupted agent to report what it has spent


class Stream:
    def __init__(
        self,
        adapter: Adapter,
        tally: Tally,
        limits: Limits,
        earlier: Usage | None,
        redact: Callable[[str], str],
        *,
        strict: bool,
    ) -> None:
        self.adapter = adapter
        self.tally = tally
        self.limits = limits
        self.earlier = earlier
        self.strict = strict
        self.redact = redact
        self.stop: tuple[str, str] | None = None  # a code and a reason
        self.limit: str | None = None
        self._pending = bytearray()
        self._for_log: list[str] = []
        self._reaper: int | None = None
        self._asked_at: float | None = None

    @property
    def usage(self) -> Usage:
        return self.tally.usage.after(self.earlier)

    def feed(self, chunk: bytes) -> bytes:
        self._pending += chunk
        if b"\n" in chunk or len(self._pending) > _LONGEST_LINE:
            *lines, rest = self._pending.split(b"\n")
            self._pending = rest if len(rest) <= _LONGEST_LINE else bytearray()
            for line in filter(bytearray.strip, lines):
                self._line(line)
        text = "".join(self._for_log)
        self._for_log = []
        return text.encode(errors="replace")

    def _line(self, line: bytearray) -> None:
        try:
            event = json.loads(line)
        except (ValueError, RecursionError):
            self._for_log.append(line.decode(errors="replace") + "\n")
        else:
            self.take(lambda: self.adapter.read(event))

    def take(self, source: Callable[[], Iterator[e.Event]]) -> None:
        """An event in a shape that the adapter doesn't know, as after an upgrade, must not end the work."""
        try:
            for event in source():
                event = msgspec.convert(msgspec.to_builtins(event), e.AnyEvent)
                self._for_log.append(self._describe(event))
                self.tally.add(event)
        except (LookupError, TypeError, AttributeError, ValueError, OverflowError) as error:
            self._for_log.append(f"[gitloop could not read an event: {error!r}]\n")
        if not self.stop or self.stop[0] == "context-full":  # no restart for one that turns out to be over budget
            self.stop = self._must_stop() or self.stop
        self._interrupt()

    def _describe(self, event: e.Event) -> str:
        match event:
            case e.Said():
                return event.text if event.continues else f"{event.text}\n"
            case e.Tool() if event.id not in self.tally.tools:
                return f"> {event.name} {' '.join(self.redact(event.detail).split())[:200]}\n"
            case e.Denied():
                return f"! an edit was refused: {event.path}\n"
            case e.Trouble():
                return f"! {event.message}\n"
        return ""

    def _must_stop(self) -> tuple[str, str] | None:
        tally = self.tally
        usage = self.usage
        for key, left in self.limits.left.items():
            used = getattr(usage, key)
            is_shared = key in self.limits.shared
            budget = f"the run's budget.{key}" if is_shared else f"its budget.{key}"
            if used is not None and used > left:
                self.limit = None if is_shared else key
                return "over-budget", f"it used {amount(key, used)}, and {budget} left it {amount(key, left)}"
            is_unknown = used is None and (tally.is_unmetered or (usage.tokens and not self.adapter.limits_cost))
            if is_unknown and key != "tool_calls":
                return "over-budget", f"{budget} can't be enforced: the agent gives no figure for this model"
        # It would retry for minutes with the same key, or squeeze its context again and again.
        if tally.trouble and tally.trouble.cause in ("auth-failed", "context-full"):
            return tally.trouble.cause, tally.trouble.message
        if self.strict and tally.mismatch:
            return "model-mismatch", f"it asked for {tally.resolved} and was served {tally.served}"
        return None

    def _interrupt(self) -> None:
        if self.stop and self._reaper and self._asked_at is None:
            self._asked_at = time.monotonic()
            local.interrupt(self._reaper)

    def watch(self, reaper: int, code: str) -> str:
        """`code` is a reason to stop from outside the stream. SIGINT comes first, since SIGTERM would lose the cost."""
        self._reaper = reaper
        if code and not self.stop:
            self.stop = code, self.limits.why_stopped(code)
            self.limit = self.limits.budget_behind(code)
        self.take(self.adapter.poll)
        grace_is_over = self._asked_at and time.monotonic() - self._asked_at > _GRACE
        return "stop" if code == "memory" or grace_is_over else ""
