"""probe."""

from typing import Annotated

import msgspec
import typer

from gitloop import progress
from gitloop.checks.checker import Checker
from gitloop.checks.run import gate_worktree
from gitloop.cli.bar import Bar
from gitloop.cli.options import Context, NoCache, Target, begin, landable
from gitloop.cli.reply import Reply
from gitloop.display.text import counted, one_line
from gitloop.errors import command, listing, options
from gitloop.gate import probe as probing
from gitloop.gate.probe import Place
from gitloop.git import target as targets
from gitloop.landing import contribution
from gitloop.policy import load
from gitloop.receipts.record import Probe
from gitloop.tasks import places

_BUDGET = 30


def probe(
    context: Context,
    name: Annotated[str | None, landable("A task or branch. Default: the target.")] = None,
    budget: Annotated[
        int,
        typer.Option("--budget", metavar="RUNS", min=1, help="How often to run each check. The next call carries on."),
    ] = _BUDGET,
    no_cache: NoCache = False,
    target: Target = None,
) -> None:
    """List the target's statements, or a change's hunks, that no test misses if they are taken out. Changes nothing."""
    reply = context.obj
    repo = begin()
    again = [*filter(None, [name]), *options({"--target": target})]
    target = targets.choose(repo, target) if name is None else places.named(repo, name, target).target
    config = load.current(repo, target).config
    with gate_worktree.lease(repo) as gate:
        checker = Checker(gate, target, config, use_cache=not no_cache)
        if name is None or name == target:
            commit, noun = targets.followed(repo, target), "place"
            wanted = probing.of_target(checker, commit)
        else:
            base, tree = contribution.span(repo, places.named(repo, name, target))
            commit, noun = repo.scratch_commit(tree), "source hunk"
            wanted = probing.of_change(checker, base, commit)
        bar = Bar(reply, len(wanted))
        blind = []

        def tell(place: Place, is_blind: bool) -> None:
            blind.extend([place] if is_blind else [])
            bar.advance()

        try:
            with progress.in_this_thread(bar):
                found = probing.search(checker, commit, wanted, budget, tell)
        finally:  # also on Ctrl-C
            _show_blind(reply, [place for place in wanted.values() if place in blind])
    reply.data = msgspec.structs.asdict(found)
    _sum_up(reply, found, noun)
    if found.untried:
        reply.suggest(
            command("git", "loop", "probe", *again, "--budget", max(budget, min(len(found.untried), _BUDGET)))
        )


def _show_blind(reply: Reply, blind: list[Place]) -> None:
    if blind:
        reply.line("! No test fails with one of these taken out:")
        reply.table([["  ", str(each.spot), _fixed(each), one_line(each.what, 80)] for each in blind])


def _fixed(place: Place) -> str:
    return f"file fixed {counted(place.fixes, 'time')}" if place.fixes else ""


def _sum_up(reply: Reply, found: Probe, noun: str) -> None:
    total = len(found.blind) + len(found.untried) + found.noticed
    if not total:
        reply.line(f"There is no {noun} to probe.")
        return
    mark = "" if found.blind or found.untried else "✓ "
    tried = counted(total - len(found.untried), noun)
    reply.line(f"{mark}The tests notice {found.noticed} of {tried}. That took {counted(found.runs, 'run')}.")
    if found.untried:
        reply.line(f"Undecided, for lack of budget: {listing(map(str, found.untried), 3)}")
