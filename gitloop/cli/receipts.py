"""log and show."""

from itertools import islice
from typing import Annotated

import typer

from gitloop.cli.options import Context, Target, begin
from gitloop.display.receipts import facts, row, utc
from gitloop.git import target as targets
from gitloop.receipts import history, merged
from gitloop.receipts.merged import Merged


def log(
    context: Context,
    limit: Annotated[int | None, typer.Option("-n", "--limit", min=1, metavar="N", help="Only the newest N.")] = None,
    target: Target = None,
) -> None:
    """List the target's landings and rollbacks, newest first."""
    reply = context.obj
    repo = begin()
    target = targets.choose(repo, target)
    past = (found for _, found in history.entries(repo, target) if found)
    moves = list(islice(past, limit))
    pulled = [each for each in moves if isinstance(each, Merged)]
    reply.data = {
        "target": target,
        "receipts": [(each.proposal if isinstance(each, Merged) else each).raw for each in moves],
        "merged": {each.proposal.receipt.id: _merge_facts(each) for each in pulled},
    }
    if not moves:
        reply.line(f"Nothing has landed on {target} yet.")
    receipts = (each.as_landing() if isinstance(each, Merged) else each.receipt for each in moves)
    reply.table([row(receipt, repo.subject(receipt.commit)) for receipt in receipts])


def _merge_facts(found: Merged) -> dict[str, object]:
    return {"commit": found.commit, "checked": found.is_checked}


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
    if receipt.kind == "proposal":
        every = merged.on_target(repo, targets.followed(repo, target))
        found = next((each for each in every if each.proposal.receipt.id == receipt.id), None)
        reply.data["merged"] = _merge_facts(found) if found else None
        if found and found.is_checked:
            reply.line(f"It was merged as {found.commit[:7]}, which has the tree that was checked.")
        elif found:
            reply.line(f"! It was merged as {found.commit[:7]}, but {found.doubt}.")
            reply.suggest("git loop verify --check")
