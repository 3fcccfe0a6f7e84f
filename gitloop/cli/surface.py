"""surface, and its exclude, include and query."""

from typing import Annotated

import msgspec
import typer

from gitloop.cli.options import Json, Target, begin
from gitloop.cli.reply import Reply, counted, one_line
from gitloop.errors import command, listing
from gitloop.escapes import advice, work
from gitloop.escapes.surface import AXES, Surface
from gitloop.landing.preview import Preview
from gitloop.receipts.record import Place, Query

Branch = Annotated[
    str | None, typer.Option("--branch", metavar="NAME", help="A task or branch. Default: this worktree's.")
]
Paths = Annotated[list[str], typer.Argument(metavar="PATH", help="Files, or folders for the open places in them.")]
Reason = Annotated[str, typer.Option("--reason", metavar="TEXT", help="It goes into the receipt.")]
_ORDER = ("open", "included", "excluded", "changed")


def _open(context: typer.Context, branch: str | None, target: str | None) -> tuple[Preview, Reply]:
    repo, reply = begin(context)
    outer = context.parent.params if context.parent else {}  # as in `surface --branch x exclude ...`
    branch, target = branch or outer.get("branch"), target or outer.get("target")
    return Preview(repo, work.named(repo, branch, target) if branch else work.here(repo, target)), reply


def surface(context: typer.Context, branch: Branch = None, target: Target = None, json: Json = False) -> None:
    """List the other places where this change may belong."""
    if not context.invoked_subcommand:
        preview, reply = _open(context, branch, target)
        _show(reply, preview, preview.look())


def exclude(
    context: typer.Context,
    paths: Paths,
    reason: Reason,
    branch: Branch = None,
    target: Target = None,
    json: Json = False,
) -> None:
    """Say that this change has nothing to do with a place."""
    preview, reply = _open(context, branch, target)
    _show(reply, preview, preview.classify(paths, "excluded", reason))


def include(
    context: typer.Context,
    paths: Paths,
    reason: Reason,
    branch: Branch = None,
    target: Target = None,
    json: Json = False,
) -> None:
    """Say that this change affects a place, which you have checked and found right as it is."""
    preview, reply = _open(context, branch, target)
    _show(reply, preview, preview.classify(paths, "included", reason))


def query(
    context: typer.Context,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="A fixed string.")],
    axis: Annotated[str, typer.Option("--axis", metavar="AXIS", help=f"What it looks for: {', '.join(AXES)}.")] = AXES[
        0
    ],
    remove: Annotated[bool, typer.Option("--remove", help="Take the query out again.")] = False,
    branch: Branch = None,
    target: Target = None,
    json: Json = False,
) -> None:
    """Add the files that hold a string to this change's places."""
    preview, reply = _open(context, branch, target)
    _show(reply, preview, preview.ask(Query(axis, text), remove=remove))


def _show(reply: Reply, preview: Preview, found: Surface) -> None:
    audit, blocking, lessons = found.audit, found.blocking(preview.required), preview.lessons()
    reply.data = msgspec.structs.asdict(audit) | {"rules": found.fires, "blocking": [each.path for each in blocking]}
    reply.data["lessons"] = [{"escape": each.id, "lesson": each.lesson} for each in lessons]
    if not preview.edits and not audit.places:
        reply.line("There is no change here to audit.")
        return
    for rule in (rule for rule in preview.rules if any(fire.rule == rule.id for fire in found.fires)):
        reply.line(f"Rule {rule.id}{f' (escape {rule.escape})' if rule.escape else ''}: {advice.describe(rule)}")
    for record in lessons:
        reply.line(f"Lesson of escape {record.id}: {one_line(record.lesson or '', 300)}")
    places = sorted(audit.places, key=lambda place: (_ORDER.index(place.state), not place.rules))
    reply.table([[place.state, place.path.replace("\n", "\\n"), _why(place)] for place in places])
    if audit.dropped:
        reply.line(f"Too common to follow: {listing(audit.dropped, 8)}")
    unsettled = [place for place in places if place.state == "open"]
    if blocking:
        reply.line(f"! {counted(len(blocking), 'place')} must be changed or classified before this can land.")
    elif unsettled:
        reply.line(f"{counted(len(unsettled), 'place')} to look at. This is advice: it can land as it is.")
    else:
        reply.line("✓ No place is left open." if places else "✓ No other file holds what this changes.")
    if first := next((place for place in unsettled if not place.must_change), None):
        way = command("git", "loop", "surface", "exclude", "./" * first.path.startswith("-") + first.path)
        reply.line(f"  If one needs no change: {way} --reason TEXT")


def _why(place: Place) -> str:
    rules = f"rule {listing(place.rules)}{', must be changed' * place.must_change}" if place.rules else ""
    holds = f"holds {listing((one_line(each, 40) for each in place.found_by), 4)}" if place.found_by else ""
    return one_line(place.reason, 100) if place.reason else "; ".join(filter(None, [rules, holds]))
