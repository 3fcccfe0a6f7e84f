"""log and show."""

from itertools import islice
from typing import Annotated

import typer

from gitloop.cli.options import Context, Target, begin
from gitloop.display.receipts import facts, row, utc
from gitloop.git import target as targets
from gitloop.receipts import history


def log(
    context: Context,
    limit: Annotated[int | None, typer.Option("-n", "--limit", min=1, metavar="N", help="Only the newest N.")] = None,
    target: Target = None,
) -> None:
    """List the target's landings and rollbacks, newest first."""
    reply = context.obj
    repo = begin()
    target = targets.choose(repo, target)
    moves = list(islice(history.moves(repo, target), limit))
    reply.data = {"target": target, "receipts": [move.raw for move in moves]}
    if not moves:
        reply.line(f"Nothing has landed on {target} yet.")
    reply.table([row(move.receipt, repo.subject(move.receipt.commit)) for move in moves])


def show(
    context: Context,
    rev: Annotated[
        str, typer.Argument(metavar="[REV]", help="Any commit of a landing, its name or a receipt id.")
    ] = "HEAD",
    target: Target = None,
) -> None:
    """Show the receipt of the landing that brought a commit in."""
    reply = context.obj
    repo = begin()
    target = targets.choose(repo, target)
    stored = history.find(repo, target, rev)
    receipt = stored.receipt
    related = history.about(repo, receipt, target)
    reply.data = {"receipt": stored.raw, "intact": stored.intact, "related": [each.raw for each in related]}
    reply.line(f"{receipt.kind} {receipt.id}: {receipt.name} on {receipt.target}, {utc(receipt.at)}")
    reply.table([["", name, value] for name, value in facts(stored, related)])
