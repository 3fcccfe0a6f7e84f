"""escape report."""

import click
import msgspec

from gitloop.cli.options import begin, subcommand, target_option
from gitloop.cli.reply import Reply
from gitloop.display import ledger, pages
from gitloop.escapes import changes
from gitloop.escapes import report as summing
from gitloop.escapes.ledger import BadLedger
from gitloop.git import target as targets


@subcommand
@click.argument(
    "commits", required=False, metavar="[RANGE]", help="Such as main..HEAD: only what that does to the ledger."
)
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "markdown", "html"]),
    default="text",
    help="html is one page, with charts.",
)
@click.option("--all", "every", is_flag=True, help="List every row, not just the first of each table.")
@target_option
def report(reply: Reply, commits: str | None, form: str, every: bool, target: str | None) -> None:
    """Sum up the ledger: what escaped, what the gate caught, and which rules earn their keep."""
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
