"""escape replay."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Literal

import typer

from gitloop import progress
from gitloop.checks.checker import Checker
from gitloop.checks.run import gate_worktree
from gitloop.cli.bar import Bar
from gitloop.cli.options import Context, NoCache, Target, begin
from gitloop.cli.reply import Reply
from gitloop.display.text import counted, one_line
from gitloop.errors import UsageError, command, listing, options
from gitloop.escapes.origin import later
from gitloop.escapes.replays import replayed
from gitloop.escapes.replays.past_bugs import NEWEST, PastBug, PastBugs
from gitloop.escapes.replays.replay import Replay
from gitloop.escapes.replays.replayed import Replayed
from gitloop.git import target as targets
from gitloop.policy import load
from gitloop.policy.values import seconds
from gitloop.runs.plan import holes

_MARKS = {"caught": "✓", "missed": "!", "stale": "·"}
_SHOWN = 5
_BUDGET = "5m"
_PLAN = "tests.toml"


def replay(
    context: Context,
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ID...]", help="Records, or the commits of any fixes. Default: all records."),
    ] = None,
    infer: Annotated[
        bool, typer.Option("--infer", help=f"Also the last {NEWEST} fixes that history tells of. Writes no record.")
    ] = False,
    budget: Annotated[
        str | None,
        typer.Option(
            "--budget",
            metavar="TIME",
            help=f"Stop after this time; the next call carries on. With --infer or an ID, the default is {_BUDGET}.",
        ),
    ] = None,
    plan: Annotated[
        Path | None,
        typer.Option(
            "--plan", metavar="FILE", help="Write a plan for `run`: a test for each bug that could come back."
        ),
    ] = None,
    no_cache: NoCache = False,
    target: Target = None,
) -> None:
    """Put past bugs back on the target, in a gate worktree, and see which of them no test catches."""
    reply = context.obj
    allowed = _seconds(budget or _BUDGET)
    end = time.monotonic() + allowed
    if plan:
        holes.require_place(plan)
    repo = begin()
    again = [*(names or ()), *(["--infer"] if infer else []), *options({"--target": target})]
    target = targets.choose(repo, target)
    tip = targets.followed(repo, target)
    past = PastBugs(repo, target, tip)
    if names:
        bugs = list({bug.id: bug for name in names for bug in past.named(name)}.values())
    else:
        bugs = past.with_inferred() if infer else past.recorded
    outcome = _Outcome(reply, bugs)
    if not bugs:
        where = f"Neither the ledger nor the history of {target} has a fix" if infer else None
        reply.line(f"{where or f'The ledger on {target} has no escape'} to replay.")
        reply.suggest("git loop probe" if infer else "git loop escape replay --infer")
        return
    config = load.require(repo, target, tip).config
    # A CI job replays the ledger's proofs, and must not pass for lack of time.
    is_limited = bool(budget or infer or names)
    with gate_worktree.lease(repo) as gate:
        checker = Checker(gate, target, config, use_cache=not no_cache)
        with outcome.until(end if is_limited else None):
            for result in Replay(checker, tip, past.ledger).results(bugs):
                outcome.add(result)
        outcome.sum_up()
        if plan and not outcome.is_interrupted:
            _write_plan(reply, checker, plan, outcome.holes)
        if not outcome.left and not outcome.is_interrupted:
            _find_origins(reply, checker, tip, bugs, end)
    if outcome.left:
        # The run that was stopped starts anew, and may be longer than this budget.
        longer = budget if outcome.results or outcome.is_interrupted else f"{2 * allowed:g}s"
        reply.suggest(_replay(*again, *options({"--budget": longer, "--plan": plan})))
    elif outcome.holes and not plan:
        reply.suggest(_replay(*again, "--plan", _PLAN))
    elif outcome.lost and not plan:
        reply.suggest("git loop escape report")
    if plan and reply.data.get("plan"):
        reply.suggest(command("git", "loop", "run", plan))


def _replay(*words: object) -> str:
    return command("git", "loop", "escape", "replay", *words)


def _seconds(budget: str) -> float:
    try:
        return seconds(f"{budget}s" if budget.replace(".", "", 1).isdecimal() else budget)
    except ValueError as error:
        raise UsageError("bad-usage", f"--budget: {error}.", _replay("--infer", "--budget", _BUDGET)) from None


class _Outcome:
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


def _write_plan(reply: Reply, checker: Checker, path: Path, bugs: list[PastBug]) -> None:
    spans = [bug.span for bug in bugs if bug.span]
    reply.data["plan"] = str(path) if spans else None
    if not spans:
        reply.line(f"No bug needs a new test, so {path} was not written.")
        return
    if saved := holes.write(checker.repo, path, spans, holes.worker_for(checker.config)):
        reply.warn(f"The file that was at {path} is now {saved}")
    reply.line(f"Wrote {path}, with {counted(len(set(spans)), 'task')}.")


def _find_origins(reply: Reply, checker: Checker, tip: str, bugs: list[PastBug], end: float) -> None:
    """With what is left of the budget."""
    records = [bug.record for bug in bugs if bug.record]
    left = end - time.monotonic()
    with suppress(progress.OutOfTime), progress.time_limit(left):
        for found in later.search(checker, checker.target, tip, records, left):
            reply.line(f"Found the origin of {found.id}: {(found.of or '')[:7]} ({one_line(found.of_subject or '')})")
