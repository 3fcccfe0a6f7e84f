"""escape report."""

from typing import Annotated, Literal

import msgspec
import typer

from gitloop.cli.options import Context, Target, begin
from gitloop.display import ledger, pages
from gitloop.escapes import changes
from gitloop.escapes import report as summing
from gitloop.escapes.ledger import BadLedger
from gitloop.git import target as targets


def report(
    context: Context,
    commits: Annotated[
        str | None, typer.Argument(metavar="[RANGE]", help="Such as main..HEAD: only what that does to the ledger.")
    ] = None,
    form: Annotated[
        Literal["text", "markdown", "html"], typer.Option("--format", help="html is one page, with charts.")
    ] = "text",
    every: Annotated[bool, typer.Option("--all", help="List every row, not just the first of each table.")] = False,
    target: Target = None,
) -> None:
    """Sum up the ledger: what escaped, what the gate caught, and which rules are useful."""
    reply = context.obj
    repo = begin()
    target = targets.choose(repo, target)
    tip = targets.tip(repo, target)
    found: summing.Report | changes.LedgerChanges
    if commits is None:
        found = summing.report(repo, target, tip)
        page = ledger.whole(found)
    else:
        found = changes.between(repo, target, tip, changes.ends(repo, commits, tip))
        page = ledger.of_range(found)
    reply.data = msgspec.structs.asdict(found)
    if form == "html":
        text = pages.as_html(page)
    else:
        shown = page if every or commits else page.shortened()
        text = pages.as_markdown(shown) if form == "markdown" else pages.as_text(shown)
    reply.line(text)
    if form != "text":
        reply.data["text"] = text
    if found.refused:
        reply.fail(BadLedger(found.refused))
