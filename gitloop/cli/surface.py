"""surface, and its exclude, include and query."""

import click
import msgspec

from gitloop.cli import completion
from gitloop.cli.options import (
    begin,
    json_option,
    subcommand,
    target_option,
)
from gitloop.cli.reply import Reply
from gitloop.display.text import counted, one_line
from gitloop.errors import command, listing
from gitloop.escapes import advice, work
from gitloop.escapes.surface import AXES, Surface
from gitloop.gate.preview import Preview
from gitloop.receipts.record import Place, Query

_branch = click.option(
    "--branch", metavar="NAME", help="A task or branch. Default: this worktree's.", shell_complete=completion.landable
)
_paths = click.argument(
    "paths", nargs=-1, required=True, metavar="PATH...", help="Files, or folders for the open places in them."
)
_reason = click.option("--reason", required=True, metavar="TEXT", help="It goes into the receipt.")
_ORDER = ("open", "included", "excluded", "changed")


def _open(branch: str | None, target: str | None) -> Preview:
    parent = click.get_current_context().parent
    outer = parent.params if parent else {}  # as in `surface --branch x exclude ...`
    repo, branch, target = begin(), branch or outer.get("branch"), target or outer.get("target")
    return Preview(repo, work.named(repo, branch, target) if branch else work.here(repo, target))


@click.group(invoke_without_command=True)
@_branch
@target_option
@json_option
@click.pass_context
def surface(context: click.Context, branch: str | None, target: str | None) -> None:
    """List the other places where this change may belong."""
    if not context.invoked_subcommand:
        preview = _open(branch, target)
        _show(context.obj, preview, preview.look())


@subcommand
@_paths
@_reason
@_branch
@target_option
def exclude(reply: Reply, paths: tuple[str, ...], reason: str, branch: str | None, target: str | None) -> None:
    """Say that this change has nothing to do with a place."""
    preview = _open(branch, target)
    _show(reply, preview, preview.classify(paths, "excluded", reason))


@subcommand
@_paths
@_reason
@_branch
@target_option
def include(reply: Reply, paths: tuple[str, ...], reason: str, branch: str | None, target: str | None) -> None:
    """Say that this change affects a place, which you have checked and found right as it is."""
    preview = _open(branch, target)
    _show(reply, preview, preview.classify(paths, "included", reason))


@subcommand
@click.argument("text", metavar="TEXT", help="A fixed string.")
@click.option("--axis", default=AXES[0], metavar="AXIS", help=f"What it looks for: {', '.join(AXES)}.")
@click.option("--remove", is_flag=True, help="Take the query out again.")
@_branch
@target_option
def query(reply: Reply, text: str, axis: str, remove: bool, branch: str | None, target: str | None) -> None:
    """Add the files that hold a string to this change's places."""
    preview = _open(branch, target)
    _show(reply, preview, preview.ask(Query(axis, text), remove=remove))


for each in (exclude, include, query):
    surface.add_command(each)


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
