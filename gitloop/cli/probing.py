"""probe."""

from typing import Annotated

import msgspec
import typer

from gitloop.checks.checker import Checker
from gitloop.checks.run import gate_worktree
from gitloop.cli.options import Context, Target, begin, landable
from gitloop.cli.reply import Reply
from gitloop.display.text import counted
from gitloop.errors import command, listing
from gitloop.gate import probe as probing
from gitloop.git import target as targets
from gitloop.landing import contribution
from gitloop.policy import load
from gitloop.receipts.record import Probe
from gitloop.tasks import places


def probe(
    context: Context,
    name: Annotated[str | None, landable("A task or branch. Default: the target.")] = None,
    budget: Annotated[int, typer.Option("--budget", metavar="RUNS", min=1, help="How often to run the checks.")] = 30,
    target: Target = None,
) -> None:
    """List the target's files, or a change's hunks, whose breaking no check notices. Changes nothing."""
    reply = context.obj
    repo = begin()
    target = targets.choose(repo, target) if name is None else places.named(repo, name, target).target
    config = load.current(repo, target).config
    with gate_worktree.lease(repo) as gate:
        checker = Checker(gate, target, config)
        if name is None or name == target:
            found = probing.of_target(checker, targets.followed(repo, target), budget)
            _show(reply, found, "source file", "broken")
        else:
            base, tree = contribution.span(repo, places.named(repo, name, target))
            found = probing.of_change(checker, base, repo.scratch_commit(tree), budget)
            _show(reply, found, "source hunk", "taken out")
    reply.data = msgspec.structs.asdict(found)
    if found.untried:
        reply.suggest(
            command("git", "loop", "probe", *filter(None, [name]), "--budget", 2 * budget + len(found.untried))
        )


def _show(reply: Reply, found: Probe, noun: str, broken: str) -> None:
    total = len(found.blind) + len(found.untried) + found.noticed
    if not total:
        reply.line(f"There is no {noun} to probe.")
        return
    if found.blind:
        reply.line(f"! Every check still passes with these {broken}:")
        reply.indented(map(str, found.blind))
    mark = "" if found.blind or found.untried else "✓ "
    noticed = f"at least {found.noticed}" if found.untried else found.noticed
    reply.line(f"{mark}The checks notice {noticed} of {counted(total, noun)}. That took {counted(found.runs, 'run')}.")
    if found.untried:
        reply.line(f"Undecided, for lack of budget: {listing(map(str, found.untried), 10)}")
