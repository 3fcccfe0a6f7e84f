"""log and show."""

import os
from itertools import islice
from typing import Annotated

import typer

from gitloop.cli.options import Context, Target, begin
from gitloop.display.receipts import facts, row, utc
from gitloop.errors import listing
from gitloop.git import target as targets
from gitloop.receipts import history, merged
from gitloop.receipts.merged import Merged
from gitloop.status import landings


def log(
    context: Context,
    paths: Annotated[
        list[str] | None, typer.Argument(metavar="[PATH...]", help="Only those that changed these files or folders.")
    ] = None,
    limit: Annotated[int | None, typer.Option("-n", "--limit", min=1, metavar="N", help="Only the newest N.")] = None,
    target: Target = None,
) -> None:
    """List the target's landings and rollbacks, newest first."""
    reply = context.obj
    repo = begin()
    target = targets.choose(repo, target)
    wanted = [os.path.relpath(path or ".", repo.top or ".") for path in paths or ()]
    past = (entry.found for entry in landings.entries(repo, target, wanted) if entry.found)
    moves = list(islice(past, limit))
    pulled = [each for each in moves if isinstance(each, Merged)]
    reply.data = {
        "target": target,
        "receipts": [(each.proposal if isinstance(each, Merged) else each).whole for each in moves],
        "merged": {each.proposal.receipt.id: _merge_facts(each) for each in pulled},
    }
    if not moves:
        reply.line(
            f"No landing on {target} changed {listing(wanted)}." if wanted else f"Nothing has landed on {target} yet."
        )
    receipts = [each.as_landing() if isinstance(each, Merged) else each.receipt for each in moves]
    undone = {receipt.landing for receipt in receipts}
    reply.table([row(each, landings.summary(repo, each), is_undone=each.id in undone) for each in receipts])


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
    reply.data = {"receipt": stored.whole, "intact": stored.intact, "related": [each.whole for each in related]}
    details = landings.details(repo, target, receipt)
    reply.data |= {"authors": details.authors, "landed_by": details.landed_by, "commands": details.commands}
    reply.line(f"{receipt.kind} {receipt.id}: {receipt.name} on {receipt.target}, {utc(receipt.at)}")
    reply.table([["", name, value] for name, value in facts(stored, related, details)])
    if receipt.kind == "proposal":
        every = merged.on_target(repo, targets.followed(repo, target))
        found = next((each for each in every if each.proposal.receipt.id == receipt.id), None)
        reply.data["merged"] = _merge_facts(found) if found else None
        if found and found.is_checked:
            reply.line(f"It was merged as {found.commit[:7]}, which has the tree that was checked.")
        elif found:
            reply.line(f"! It was merged as {found.commit[:7]}, but {found.doubt}.")
            reply.suggest("git loop verify --check")
