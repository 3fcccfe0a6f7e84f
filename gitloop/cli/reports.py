"""escape report."""

from contextlib import suppress
from datetime import date
from typing import TYPE_CHECKING, Annotated, Literal

import msgspec
import typer

from gitloop.cli.options import Context, Target, begin
from gitloop.display import ledger, pages, to_do
from gitloop.errors import Blocked, UsageError
from gitloop.escapes.ledger.store import BadLedger
from gitloop.escapes.reports import changes
from gitloop.escapes.reports import report as summing
from gitloop.git import remote as remotes
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.landing import recovery

if TYPE_CHECKING:
    from gitloop.publish.forges.rest import Forge


def report(
    context: Context,
    commits: Annotated[
        str | None, typer.Argument(metavar="[RANGE]", help="Such as main..HEAD: only what that does to the ledger.")
    ] = None,
    form: Annotated[
        Literal["text", "markdown", "html"], typer.Option("--format", help="html is one page, with charts.")
    ] = "text",
    every: Annotated[bool, typer.Option("--all", help="List every row, not just the first of each table.")] = False,
    comment: Annotated[bool, typer.Option("--comment", help="Keep that on its pull request, as one comment.")] = False,
    pull: Annotated[
        int | None, typer.Option("--pull", min=1, metavar="NUMBER", help="Which pull request. Default: RANGE's.")
    ] = None,
    from_receipts: Annotated[
        bool, typer.Option("--from-receipts", help="Run none of RANGE's code: give proofs as its receipts tell.")
    ] = False,
    target: Target = None,
) -> None:
    """Sum up the ledger: what escaped, what the gate caught, and which rules are useful."""
    reply = context.obj
    if (commits is None and (comment or from_receipts)) or (pull and not comment):
        context.fail("--comment and --from-receipts need a RANGE, and --pull goes with --comment.")
    repo = begin()
    target = targets.choose(repo, target)
    tip = targets.followed(repo, target)
    found: summing.Report | changes.LedgerChanges
    place = None
    if commits is None:
        found = summing.report(repo, target, tip)
        page = ledger.whole(found)
        reply.next += to_do.first_step(found)  # the page itself has each in its place
    else:
        span = changes.ends(repo, commits, tip)
        place = _pull_request(repo, target, span.new, pull) if comment else None  # before any check runs
        found = changes.between(repo, target, tip, span, changes.receipts_in(repo, span) if from_receipts else None)
        page = ledger.of_range(found)
    reply.data = msgspec.structs.asdict(found)
    if form == "html":
        at = found.head if isinstance(found, changes.LedgerChanges) else tip
        text = pages.as_html(page, f"{repo.name} at {at[:12]}, as of {date.today()}", _project_page(repo, target))
    else:
        shown = page if every or commits else page.shortened()
        text = pages.as_markdown(shown) if form == "markdown" else pages.as_text(shown)
    reply.line(text)
    if form != "text":
        reply.data["text"] = text
    if place and isinstance(found, changes.LedgerChanges):
        from gitloop.publish.pull_requests import keep_comment

        action, made = keep_comment(*place, pages.as_markdown(page), is_news=found.is_news)
        reply.data["comment"] = {"action": action, "url": made.url if made else None}
        reply.say(
            f"✓ The comment is {action}: {made.url}" if made else "There is nothing to say, so no comment is posted."
        )
    if found.refused:
        reply.fail(BadLedger(found.refused))


def _project_page(repo: Repo, target: str) -> str | None:
    """If the remote is known to be on a forge. No server is asked."""
    from gitloop.publish.forges.choose import address_of, named_kind

    with suppress(UsageError):
        address = address_of(repo, remotes.choose(repo, target))
        if address and address.page.startswith("http") and named_kind(repo, address) not in (None, "none"):
            return address.page
    return None


def _pull_request(repo: Repo, target: str, head: str, number: int | None) -> "tuple[Forge, int]":
    """The open one that ends at `head`, or whose branch does here."""
    from gitloop.publish.forges.choose import forge_of

    recovery.refuse_from_inside(repo)
    remote = remotes.choose(repo, target)
    forge = forge_of(repo, remote)
    if not forge:
        message = f"{remote} is no forge that gitloop knows. If it is GitHub, Gitea or Forgejo, say so in loop.forge."
        raise Blocked("forge-failed", message, "git remote -v")
    if number:
        return forge, forge.pull_request(number).number
    for pull in forge.open_pull_requests():
        if head in (pull.head, pull.branch and repo.branch(pull.branch)):
            return forge, pull.number
    message = f"No open pull request ends at {head[:7]}. Propose it first, or name one with --pull."
    raise UsageError("no-pull-request", message, "git loop status")
