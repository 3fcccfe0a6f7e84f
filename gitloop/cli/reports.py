"""escape report."""

from enum import StrEnum
from typing import Annotated

import msgspec
import typer

from gitloop.cli import ledger_pages, pages
from gitloop.cli.options import Json, Target, begin
from gitloop.escapes import report as summing
from gitloop.escapes import review as reviewing
from gitloop.escapes.ledger import BadLedger
from gitloop.git import target as targets


class Format(StrEnum):
    text = "text"
    markdown = "markdown"
    html = "html"


def report(
    context: typer.Context,
    commits: Annotated[
        str | None, typer.Argument(metavar="RANGE", help="Such as main..HEAD: only what that does to the ledger.")
    ] = None,
    form: Annotated[Format, typer.Option("--format", help="html is one page, with charts.")] = Format.text,
    every: Annotated[bool, typer.Option("--all", help="List every row, not just the first of each table.")] = False,
    target: Target = None,
    json: Json = False,
) -> None:
    """Sum up the ledger: what escaped, what the gate caught, and which rules earn their keep."""
    repo, reply = begin(context)
    target = targets.choose(repo, target)
    tip = targets.tip(repo, target)
    found: summing.Report | reviewing.Review
    if commits is None:
        found = summing.report(repo, target, tip)
        page = ledger_pages.whole(found)
    else:
        found = reviewing.review(repo, target, tip, reviewing.ends(repo, commits, tip))
        page = ledger_pages.of_range(found)
    reply.data = msgspec.structs.asdict(found)
    if form is Format.html:
        text = pages.as_html(page)
    else:
        shown = page if every or commits else page.shortened()
        text = pages.as_markdown(shown) if form is Format.markdown else pages.as_text(shown)
    reply.line(text)
    if form is not Format.text:
        reply.data["text"] = text
    if found.refused:
        reply.fail(BadLedger(found.refused))
