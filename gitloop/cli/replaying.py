"""escape replay."""

from typing import Annotated

import typer

from gitloop.checks.run import gate_worktree
from gitloop.cli.options import Context, Target, begin
from gitloop.display.text import one_line
from gitloop.errors import listing
from gitloop.escapes.ledger import store
from gitloop.escapes.ledger.past import Past
from gitloop.escapes.ledger.record import Escape
from gitloop.escapes.origin.backfill import infer as inferred
from gitloop.escapes.proofs.replay import clusters
from gitloop.escapes.proofs.replay import replay as replay_each
from gitloop.git import target as targets
from gitloop.git.repo import Repo

_MARKS = {"caught": "✓", "missed": "!", "stale": "·"}
_SHOWN = 5
_SHORTEST_COMMIT = 7
_REPLAYED = 30


def replay(
    context: Context,
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ID...]", help="Records, or the commits of their fixes. Default: all."),
    ] = None,
    infer: Annotated[
        bool, typer.Option("--infer", help=f"Also the last {_REPLAYED} fixes that history tells of. Writes nothing.")
    ] = False,
    target: Target = None,
) -> None:
    """Put each recorded bug back on the target, in a gate worktree, and see whether the gate catches it."""
    reply = context.obj
    repo = begin()
    target = targets.choose(repo, target)
    tip = targets.followed(repo, target)
    ledger = _ledger(repo, tip)
    every = [record for record in ledger.escapes.values() if not record.is_exempt]
    if infer:
        every += inferred(Past(repo, target, tip), every, [tip], _REPLAYED)
    every.sort(key=lambda record: record.fixed_at or record.at)
    if infer:
        every.reverse()  # in a long history the newest fixes tell most, and the oldest take longest
    records = [record for name in names for record in _named(ledger, every, name)] if names else every
    reply.data["clusters"] = []
    results = reply.data["escapes"] = []
    if not records:
        reply.line(f"The ledger on {target} has no escape to replay.")
        reply.suggest(*([] if infer else ["git loop escape replay --infer"]))
        return
    with gate_worktree.lease(repo) as gate:
        for each in replay_each(gate, target, tip, ledger, records):
            results.append(each)
            mark = "✗" if each.result == "missed" and each.proven else _MARKS[each.result]
            shown = each.id if each.id in ledger.escapes else (each.fix or "")[:7]
            reply.line(f"{mark} {shown} {each.result}: {one_line(each.summary, 60)} ({each.reason})")
    reply.line(", ".join(f"{sum(each.result == result for each in results)} {result}" for result in _MARKS))
    reply.data["clusters"] = clusters(results)
    if reply.data["clusters"]:
        reply.line("Where these bugs cluster:")
        shown_clusters = reply.data["clusters"][:_SHOWN]
        reply.table([["", each.path, f"{each.escapes} fixes", f"{each.missed} missed"] for each in shown_clusters])
    lost = [each.id for each in results if each.result == "missed" and each.proven]
    if lost:
        message = f"The gate no longer catches bugs that it once caught: {listing(lost)}"
        reply.conclude(1, "escape-missed", message)
        reply.line(f"✗ {message}")
        reply.suggest("git loop escape report")


def _named(ledger: store.Ledger, every: list[Escape], name: str) -> list[Escape]:
    """An inferred record has no lasting id, so it goes by the commit of its fix."""
    of_fix = [record for record in every if len(name) >= _SHORTEST_COMMIT and (record.fix or "").startswith(name)]
    return of_fix or [store.by_id(ledger.escapes, name, "record")]


def _ledger(repo: Repo, tip: str) -> store.Ledger:
    """The target's, and this worktree's records of fixes that are on the target already."""
    landed = store.read(repo, tip).sound("on the target")
    here = store.parse(store.in_folder(repo.top)).escapes.values() if repo.top else ()
    past = {each.id: each for each in here if each.fix and repo.is_commit(each.fix) and repo.contains(tip, each.fix)}
    return landed._replace(escapes=past | landed.escapes)
