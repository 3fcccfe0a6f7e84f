"""surface, and its exclude, include and query."""

from typing import Annotated

import msgspec
import typer

from gitloop.cli import completion
from gitloop.cli.escapes import show_siblings
from gitloop.cli.groups import with_subcommands
from gitloop.cli.options import Context, Target, begin
from gitloop.cli.reply import Reply
from gitloop.display.text import counted, one_line
from gitloop.errors import command, listing
from gitloop.escapes.ledger import work
from gitloop.escapes.rules.surface import AXES, Surface
from gitloop.gate.preview import Preview
from gitloop.receipts.record import Place, Query

_Branch = Annotated[
    str | None,
    typer.Option(
        "--branch",
        metavar="NAME",
        help="A task or branch. Default: this worktree's.",
        autocompletion=completion.landable,
    ),
]
_Paths = Annotated[list[str], typer.Argument(metavar="PATH...", help="Files, or folders for the open places in them.")]
_Reason = Annotated[str, typer.Option("--reason", metavar="TEXT", help="It goes into the receipt.")]
_Axis = Annotated[str, typer.Option("--axis", metavar="AXIS", help=f"What it looks for: {', '.join(AXES)}.")]
_ORDER = ("open", "included", "excluded", "changed")


def _open(context: Context, branch: str | None, target: str | None) -> Preview:
    outer = context.parent.params if context.parent else {}  # as in `surface --branch x exclude ...`
    branch = branch or outer.get("branch")
    target = target or outer.get("target")
    repo = begin()
    return Preview(repo, work.named(repo, branch, target) if branch else work.here(repo, target))


def _list_places(context: Context, branch: _Branch = None, target: Target = None) -> None:
    """List the other places where this change may belong."""
    if not context.invoked_subcommand:
        preview = _open(context, branch, target)
        _show(context.obj, preview, preview.look())


def exclude(context: Context, paths: _Paths, reason: _Reason, branch: _Branch = None, target: Target = None) -> None:
    """Say that this change has nothing to do with a place."""
    preview = _open(context, branch, target)
    _show(context.obj, preview, preview.classify(paths, "excluded", reason))


def include(context: Context, paths: _Paths, reason: _Reason, branch: _Branch = None, target: Target = None) -> None:
    """Say that this change affects a place, which you have checked and found right as it is."""
    preview = _open(context, branch, target)
    _show(context.obj, preview, preview.classify(paths, "included", reason))


def query(
    context: Context,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="A fixed string.")],
    axis: _Axis = AXES[0],
    remove: Annotated[bool, typer.Option("--remove", help="Take the query out again.")] = False,
    branch: _Branch = None,
    target: Target = None,
) -> None:
    """Add the files that hold a string to this change's places."""
    preview = _open(context, branch, target)
    _show(context.obj, preview, preview.ask(Query(axis, text), remove=remove))


surface = with_subcommands(_list_places, exclude, include, query)


def _show(reply: Reply, preview: Preview, found: Surface) -> None:
    audit = found.audit
    blocking = found.blocking(preview.required)
    lessons = preview.lessons()
    reply.data = msgspec.structs.asdict(audit) | {"rules": found.fires, "blocking": [each.path for each in blocking]}
    reply.data["lessons"] = [{"escape": each.id, "lesson": each.lesson} for each in lessons]
    reply.data["siblings"] = []
    if not preview.edits and not audit.places:
        reply.line("There is no change here to audit.")
        return
    for rule in (rule for rule in preview.rules if any(fire.rule == rule.id for fire in found.fires)):
        reply.line(f"Rule {rule.id}{f' (escape {rule.escape})' if rule.escape else ''}: {rule.says}")
    for record in lessons:
        reply.line(f"Lesson of escape {record.id}: {one_line(record.lesson or '', 300)}")
    places = sorted(audit.places, key=lambda place: (_ORDER.index(place.state), not place.rules))
    reply.table([[place.state, place.path.replace("\n", "\\n"), _why(place)] for place in places])
    show_siblings(reply, preview.siblings())
    if audit.dropped:
        reply.line(f"Too common to follow: {listing(audit.dropped, 8)}")
    unsettled = [place for place in places if place.state == "open"]
    if blocking:
        reply.line(f"! {counted(len(blocking), 'place')} must be changed or classified before this can land.")
    elif unsettled:
        reply.line(f"{counted(len(unsettled), 'place')} to look at. This is advice: it can land as it is.")
    else:
        reply.line("✓ No place is left open." if places else "✓ No other file holds what this changes.")
    path = next((place.path for place in unsettled if not place.must_change), None)
    if path:
        path = f"./{path}" if path.startswith("-") else path
        way = command("git", "loop", "surface", "exclude", path)
        reply.line(f"  If one needs no change: {way} --reason TEXT")


def _why(place: Place) -> str:
    rules = f"rule {listing(place.rules)}" if place.rules else ""
    if rules and place.must_change:
        rules += ", must be changed"
    holds = f"holds {listing((one_line(each, 40) for each in place.found_by), 4)}" if place.found_by else ""
    return one_line(place.reason, 100) if place.reason else "; ".join(filter(None, [rules, holds]))
