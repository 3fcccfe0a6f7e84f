"""gc."""

from pathlib import Path
from typing import Annotated

import msgspec
import typer

from gitloop.cli.options import Context, begin, refresh_pull_requests, shell_of
from gitloop.display.text import size
from gitloop.errors import listing
from gitloop.install import leave
from gitloop.landing import gc as collector
from gitloop.landing import recovery
from gitloop.landing.gc import Collected
from gitloop.runs.state import abandoned
from gitloop.tasks import absent
from gitloop.tasks.expiry import KEPT_DAYS
from gitloop.tasks.proposals import PROPOSALS, state_of

_FOLDERS_SHOWN = 10


def gc(
    context: Context,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    purge: Annotated[
        bool, typer.Option("--purge", help="Also delete saved files, and set stopped runs aside, however new.")
    ] = False,
) -> None:
    """Remove landed tasks, abandoned runs and expired saved files, and show the size of what stays."""
    reply = context.obj
    repo = begin()
    had_left = leave.is_done(repo)
    absent.warn_of_strays(repo)
    refresh_pull_requests(repo)
    if purge:
        recovery.refuse_from_inside(repo)
    with shell_of(context).stepping_out(repo) as repo:
        done = collector.collect(repo, dry_run=dry_run, purge=purge)
        done.runs = abandoned.collect(repo, dry_run=dry_run, purge=purge)
        collector.list_saved_folders(repo, done)
    reply.data = msgspec.structs.asdict(done)
    verb = "Would remove" if dry_run else "Removed"
    reply.line("\n".join(_removals(done, verb, "" if purge else ", which has expired")) or "Nothing to remove.")
    not_merged = [each.name for each in PROPOSALS.all(repo).values() if state_of(repo, each) == "pushed"]
    if not_merged:
        reply.line(f"Proposed, and not seen merged: {listing(not_merged)}. After a merge, run `git fetch` first.")
    if done.saved:
        total = size(sum(folder.bytes for folder in done.saved))
        reply.line(f"Saved files take {total} in {Path(done.saved[0].path).parent}:")
        shown = done.saved[:_FOLDERS_SHOWN]
        notes = {True: "holds a repository, so gitloop never deletes it", False: ""}
        reply.table([["", size(each.bytes), Path(each.path).name, notes[each.has_repository]] for each in shown])
        reply.line(f"They go after {KEPT_DAYS} days, and installs after one. `git loop gc --purge` deletes them now.")
    if done.not_ours:
        reply.line(f"Left alone, since this clone has no record of saving it: {listing(done.not_ours)}")
    if leave.has_deleted_config(repo):
        if (purge or had_left) and not dry_run:
            from gitloop.cli.setup import uninstall

            uninstall(repo, reply)
        elif not had_left:
            reply.line("The config has been deleted. One command removes all else of gitloop's, but for your work.")
            reply.suggest(leave.COMMAND)


def _removals(done: Collected, verb: str, why: str) -> list[str]:
    lines = [f"{verb} {name}, which has landed" for name in done.removed]
    lines += [f"{verb} {folder}{why}" for folder in done.expired]
    if done.expired:
        lines.append(f"That frees {size(done.freed_bytes)}")
    lines += [f"{verb} the abandoned run {run}. `git loop resume {run}` brings it back" for run in done.runs]
    lines += [f"{verb} the container {name}, which a crash had left" for name in done.containers]
    return lines + [f"Kept {name}: {cause}" for name, cause in done.kept.items()]
