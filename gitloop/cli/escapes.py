"""escape suspects and backfill."""

from typing import Annotated

import typer

from gitloop.cli.options import Context, Target, begin
from gitloop.cli.reply import Reply
from gitloop.display.text import counted, one_line
from gitloop.errors import command
from gitloop.escapes.ledger import store, untracked
from gitloop.escapes.ledger.derived import Derived
from gitloop.escapes.ledger.past import Past
from gitloop.escapes.ledger.record import Escape
from gitloop.escapes.ledger.work import require_worktree
from gitloop.escapes.origin import fix as fixes
from gitloop.escapes.origin import suspects as ranking
from gitloop.escapes.origin.backfill import infer as inferred
from gitloop.escapes.origin.backfill import propose
from gitloop.escapes.rules.siblings import Sibling
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.policy.load import ESCAPES

_SHOWN = 5
_INFERRED = 200


def suspects(
    context: Context,
    fix: Annotated[
        str | None, typer.Argument(metavar="[FIX]", help="A commit, task or branch. Default: the work here.")
    ] = None,
    diff_only: Annotated[bool, typer.Option("--diff-only", help="Ignore the fix's message.")] = False,
    check: Annotated[
        str | None,
        typer.Option("--check", metavar="NAME", help="Find the origin by running the fix's tests with this check."),
    ] = None,
    worker: Annotated[
        str | None, typer.Option("--worker", metavar="NAME", help="Let this worker or agent reorder them.")
    ] = None,
) -> None:
    """Rank the commits that may have brought in the bug that a fix corrects."""
    reply = context.obj
    repo = Repo.discover()  # it only reads, so it leaves recovery to other commands
    resolved = fixes.resolve(repo, fix)
    if diff_only:
        resolved = resolved._replace(messages=[])
    found = ranking.suspects(repo, resolved, check)
    if worker is not None:
        from gitloop.escapes.origin.opinion import reranked

        found = reranked(repo, fixes.target_for(repo, fix), worker, resolved, found)
    show_suspects(reply, found)
    if not found:
        reply.line("No suspect: the fix touches no existing line, and takes up no rare name.")
        return
    reply.suggest(command("git", *(["loop"] if found[0].receipt else []), "show", found[0].commit[:12]))


def show_suspects(reply: Reply, found: list[ranking.Suspect]) -> None:
    reply.data = {"suspects": found}
    for each in found[:_SHOWN]:
        landed = f" (landed as {each.landing}, receipt {each.receipt})" if each.receipt else ""
        reply.line(f"{each.confidence:4.0%}  {each.commit[:12]}  {one_line(each.subject)}{landed}")
        for evidence in each.evidence:
            reply.line(f"        {evidence.text}")


def show_siblings(reply: Reply, found: list[Sibling]) -> None:
    reply.data["siblings"] = found
    if found:
        reply.line("  The origin also wrote these lines, which resemble the fixed ones. They may have the same bug:")
        reply.table([["  ", f"{each.path}:{each.line}", one_line(each.text, 100)] for each in found])


def backfill(
    context: Context,
    since: Annotated[str | None, typer.Option("--since", metavar="REV", help="Only fixes after this commit.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Write no file.")] = False,
    infer: Annotated[
        bool, typer.Option("--infer", help="Also for fixes that name no origin, with their suspects as a hint.")
    ] = False,
    target: Target = None,
) -> None:
    """Propose records for the fixes that history tells of, in Fixes: trailers and reverts."""
    reply = context.obj
    repo = begin()
    target = targets.choose(repo, target)
    tip = targets.followed(repo, target)
    root = repo.top if dry_run else require_worktree(repo).path
    ledger = store.parse(store.in_tree(repo, tip) | (store.in_folder(root) if root else {})).sound()
    selection = [tip, *([f"^{repo.require(since)}"] if since else [])]
    past = Past(repo, target, tip)
    # A rollback's record is proposed from its note. The other noted ones join the ledger by themselves.
    noted = {each.id: each for each in untracked.records(repo, target, tip) if each.source != "rollback"}
    known = noted | ledger.escapes
    records = propose(past, known, selection)
    if infer:
        records += inferred(past, [*known.values(), *records], selection, _INFERRED)
    paths = [store.write(root, Derived(past).lean(each)) for each in records if root and not dry_run]
    reply.data = {"records": records, "paths": paths}
    reply.table(list(map(_proposed_row, records)))
    if not records:
        reply.line(f"Nothing to propose: no commit of {target} has an unrecorded Fixes: trailer or revert.")
        reply.suggest(*([] if infer else ["git loop escape backfill --infer"]))
    elif dry_run:
        reply.line(f"Would propose {counted(len(records), 'record')}.")
    else:
        guesses = " Their labels are guesses." if any(record.label for record in records) else ""
        reply.line(f"Wrote {counted(len(records), 'record')} to {ESCAPES}, uncommitted.{guesses}")
        reply.suggest(
            "git loop escape replay", f'git add :/{ESCAPES} && git commit -m "Record past escapes" :/{ESCAPES}'
        )


def _proposed_row(record: Escape) -> list[str]:
    origin = f"fixes {record.of[:7]}" if record.of else "origin unknown"
    return [(record.fix or "")[:7], origin, record.label or "-", one_line(record.summary)]
