"""log and show."""

import os
from typing import Annotated

import typer

from gitloop.cli.options import Context, Target, begin
from gitloop.display.receipts import facts, row, utc, whereabouts
from gitloop.display.text import counted
from gitloop.errors import listing
from gitloop.git import target as targets
from gitloop.receipts import history, index, naming
from gitloop.receipts.located import Form, Located
from gitloop.receipts.store import Receipts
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
    moves: list[Located] = []
    items = []
    for item in landings.entries(repo, target, wanted):
        items.append(item)
        moves += [item.found] if item.found else []
        if len(moves) == limit:
            break
    unknown = [commit for commit, found in items if not found and index.names_missing_receipt(repo, commit)]
    receipts = Receipts(repo)
    copies = [each for each in moves if each.form is not Form.ORIGINAL]
    reply.data = {
        "target": target,
        "receipts": [receipts.whole(each.written).whole for each in moves],
        "merged": {each.receipt.id: _merge_facts(each) for each in copies if each.is_pull_request},
        "copies": {each.receipt.id: _copy_facts(each) for each in copies if not each.is_pull_request},
        "missing": unknown,
    }
    undone = landings.undone(repo, items)
    reply.table(
        [row(each, landings.summary(repo, each.receipt), is_undone=each.receipt.id in undone) for each in moves]
    )
    if unknown or (not receipts.notes.tip and targets.upstreams(repo, target)):
        lacking = f"the receipts of {counted(len(unknown), 'commit')}" if unknown else "receipts"
        reply.warn(f"This clone lacks {lacking}. git doesn't fetch or push them: the clone that landed must sync too.")
        reply.suggest("git loop sync")
    elif repo.is_shallow and len(moves) != limit:
        reply.warn("This clone is shallow, so older landings are missing.")
        reply.suggest(*history.shallow_clone().next)
    elif not moves:
        reply.line(
            f"No landing on {target} changed {listing(wanted)}." if wanted else f"Nothing has landed on {target} yet."
        )


def _merge_facts(found: Located) -> dict[str, object]:
    return {"commit": found.commit, "checked": found.is_checked}


def _copy_facts(found: Located) -> dict[str, object]:
    return {"commit": found.commit, "commits": found.commits, "form": found.form.value}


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
    stored = naming.find(repo, target, rev)
    receipt = stored.receipt
    related = history.about(repo, receipt, target)
    reply.data = {"receipt": stored.whole, "intact": stored.intact, "related": [each.whole for each in related]}
    details = landings.details(repo, target, receipt)
    reply.data |= {"authors": details.authors, "landed_by": details.landed_by, "commands": details.commands}
    reply.line(f"{receipt.kind} {receipt.id}: {receipt.name} on {receipt.target}, {utc(receipt.at)}")
    reply.table([["", name, value] for name, value in facts(stored, related, details)])
    found = landings.copy_of(repo, target, receipt)
    if receipt.kind == "proposal":
        reply.data["merged"] = _merge_facts(found) if found else None
    else:
        reply.data["copy"] = _copy_facts(found) if found else None
    is_doubtful = found and found.is_pull_request and not found.is_checked
    if found:
        reply.line(f"{'! ' if is_doubtful else ''}{whereabouts(found)}")
    if is_doubtful:
        reply.suggest("git loop verify --check")
