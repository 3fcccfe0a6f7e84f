"""escape declare, learn and retire."""

from typing import Annotated

import typer

from gitloop.cli.escapes import show_siblings, show_suspects
from gitloop.cli.options import Context, Target, begin
from gitloop.cli.reply import Reply
from gitloop.display.text import counted, one_line
from gitloop.errors import LoopError, UsageError, command, listing, options
from gitloop.escapes import proving
from gitloop.escapes.declare import (
    Claim,
    DeclaredFix,
    declare_escape,
    has_missed_a_place,
    locate_fix,
    summary_of,
    withdraw_escape,
)
from gitloop.escapes.ledger import store, work
from gitloop.escapes.ledger.record import LABEL_HELP, Escape
from gitloop.escapes.ledger.work import Work
from gitloop.escapes.ledger.worktree_ledger import WorktreeLedger
from gitloop.escapes.origin import fix as fixes
from gitloop.escapes.origin.suspects import suspects
from gitloop.escapes.proofs import catching
from gitloop.escapes.proofs.proof import Prover
from gitloop.escapes.rules import firing, siblings
from gitloop.escapes.rules.retire import retire_rule
from gitloop.git import edits, trees
from gitloop.git.repo import Repo
from gitloop.policy import load

_HELP = "git loop escape declare -h"
_NOTES = "refs/notes/gitloop/receipts"
_UNLINKED = {
    "no-receipt": "it has no receipt",
    "ambiguous": "several receipts match it equally; choose one with --receipt",
    "not-fetched": f"it names a receipt that this clone has not fetched (git fetch origin {_NOTES}:{_NOTES})",
    "unknown-receipt": "this clone has no landing with that receipt id",
}
_Promote = Annotated[str | None, typer.Option("--promote", metavar="CHECK", help="The check that now catches the bug.")]
_Waive = Annotated[str | None, typer.Option("--waive", metavar="REASON", help="Let the fix land without its proof.")]


def declare(
    context: Context,
    of: Annotated[str | None, typer.Option("--of", metavar="REV", help="The commit that brought the bug in.")] = None,
    label: Annotated[
        str | None,
        typer.Option(
            "--label", metavar="LABEL", help=f"Optional: the earliest gate that could have caught it. {LABEL_HELP}."
        ),
    ] = None,
    pre_existing: Annotated[
        str | None, typer.Option("--pre-existing", metavar="REASON", help="The bug is older than the gate.")
    ] = None,
    external: Annotated[
        str | None, typer.Option("--external", metavar="REASON", help="It came from outside the repository.")
    ] = None,
    fix: Annotated[str | None, typer.Option("--fix", metavar="REV", help="A past fix. Default: the work here.")] = None,
    receipt: Annotated[str | None, typer.Option("--receipt", metavar="ID", help="The receipt to link to.")] = None,
    promote: _Promote = None,
    lesson: Annotated[
        str | None, typer.Option("--lesson", metavar="TEXT", help="What later workers on these files should know.")
    ] = None,
    waive: _Waive = None,
    remove: Annotated[bool, typer.Option("--remove", help="Withdraw the unlanded record.")] = False,
    target: Target = None,
) -> None:
    """Record where the bug that you are fixing came from. A test that fails without the fix is its proof."""
    reply = context.obj
    claim = Claim(of, label, pre_existing, external, receipt, promote, lesson, waive)
    claim.validate()
    if remove and any(each is not None for each in claim):
        raise UsageError("bad-usage", "--remove takes no other option but --fix.", "git loop escape declare --remove")
    repo = begin()
    here = work.here(repo, target)
    local = WorktreeLedger(repo, here)
    located = locate_fix(repo, here, fix)
    if remove:
        record = withdraw_escape(local, located)
        reply.data = {"record": record}
        reply.line(f"✓ Withdrew {record.id}")
        return
    if of is None and pre_existing is None and external is None:
        claim = claim._replace(of=_offered_origin(reply, local, located, claim, fix))
    record = declare_escape(local, located, claim)
    _show(reply, record)
    show_siblings(reply, siblings.find(repo, record, located.span))
    if not record.paths and not record.fix:
        reply.warn("This worktree has no fix yet. If the fix has landed already, name it with --fix.")
    if record.of and record.needs == "rule" and not record.rule and not record.waiver:
        reply.suggest("git loop escape learn")
        return
    if record.of and record.needs == "check" and not record.check and not record.waiver:
        reply.warn("It can't land yet: name the check that fails without the fix, with --promote.")
        first_check = next(iter(proving.available_checks(repo, here)), None)
        if first_check:
            reply.suggest(command("git", "loop", "escape", "learn", "--promote", first_check))
        return
    if record.of and record.needs == "lesson" and lesson is None:
        reply.line("  --lesson TEXT gives later workers a better lesson than the fix's title.")
    if not record.label and not record.rule and has_missed_a_place(repo, record, located.span):
        reply.line("  If those files must always change together, `git loop escape learn` drafts a rule for that.")
    _note_approval(reply, local, record)
    _suggest_commit(reply, repo, here, record, located.landed)


def _offered_origin(reply: Reply, local: WorktreeLedger, located: DeclaredFix, claim: Claim, fix: str | None) -> str:
    """The best suspect: as a question at a terminal, and otherwise in the command to run."""
    of = _best_suspect(reply, local, located, fix, claim.promote)
    if reply.may_ask:
        return str(typer.prompt("The commit that brought it in", default=of, err=True)).strip()
    given = {
        "--of": of,
        "--label": claim.label,
        "--fix": fix,
        "--receipt": claim.receipt,
        "--promote": claim.promote,
        "--lesson": claim.lesson,
        "--waive": claim.waive,
    }
    raise _no_origin(f"Nothing is recorded yet. Give --of (the best suspect is {of}).", given)


def _best_suspect(reply: Reply, local: WorktreeLedger, located: DeclaredFix, fix: str | None, check: str | None) -> str:
    """If the fix brings a test, the commit at which that begins to fail."""
    repo = local.repo
    policy = load.usable(repo, local.work.tip)
    check = catching.check_for(policy.config, trees.changed_paths(repo, *located.span), check) if policy else None
    resolved = fixes.resolve(repo, fix)
    try:
        found = suspects(repo, resolved, check=check)
    except (LoopError, OSError) as error:
        if isinstance(error, LoopError) and error.code == "never-passed":
            raise _older_than_the_suspects(fix) from None
        reply.say(f"The suspects are not tested: {error}")
        found = suspects(repo, resolved)
    show_suspects(reply, found[:3])
    if not found:
        raise UsageError("no-origin", "History points to no suspect. Give --of, --pre-existing or --external.", _HELP)
    if found[0].is_ruled_out:
        raise _older_than_the_suspects(fix)
    return found[0].commit[:12]


def _no_origin(message: str, given: dict[str, str | None]) -> UsageError:
    return UsageError("no-origin", message, command("git", "loop", "escape", "declare", *options(given)))


def _older_than_the_suspects(fix: str | None) -> UsageError:
    reason = "The bug shows as far back as the test of its fix can run"
    message = f"Nothing is recorded yet. {reason}. If you know its origin, give --of."
    return _no_origin(message, {"--pre-existing": reason, "--fix": fix})


def _show(reply: Reply, record: Escape) -> None:
    reply.data = {"record": record, "path": store.path_of(record)}
    subject = one_line(record.of_subject or "", 50)
    what = f"{record.label or ''} escape of {record.of[:7]} ({subject})".lstrip() if record.of else record.origin
    reply.line(f"✓ {store.path_of(record)}: {what}")
    _show_proof(reply, record)
    link = record.link
    if link and link.state == "gated":
        reply.line(f"  Linked to receipt {link.receipt}, by {link.matched_by}")
    elif link:
        text = f"The link is {link.state}: {_UNLINKED.get(link.reason or '', link.reason)}"
        if link.state == "unresolved":
            reply.warn(text)
        else:
            reply.line(f"  {text}")
    if record.declared_label and record.label != record.declared_label and record.needs == "rule":
        seen = (record.label or "").removeprefix("surface-")
        paths = listing(path for path, sighting in record.evidence.items() if sighting == seen)
        how = "excluded" if seen == "excluded" else "never saw"
        reply.line(f"  Declared as {record.declared_label}, but the audit of that landing {how} {paths}")
    elif record.missed_paths:
        reply.line(f"  Fixed here, and not touched there: {listing(record.missed_paths)}")
    if record.rule:
        reply.line(f"  It keeps rule {record.rule}. `git loop escape declare --remove` withdraws both.")
    for risk in record.risks:
        reply.line(f"  Its worker had named this risk: {one_line(risk, 200)}")


def _show_proof(reply: Reply, record: Escape) -> None:
    if record.tests:
        reply.line(f'  Its proof is {listing(record.tests)}, in check "{record.check}"')
    elif record.check:
        reply.line(f'  Its proof is check "{record.check}"')


def _note_approval(reply: Reply, local: WorktreeLedger, record: Escape) -> None:
    if local.has_landed(record):
        reply.line("  This edits a landed record, so it lands only with a person's approval.")


def _suggest_commit(reply: Reply, repo: Repo, here: Work, record: Escape, named_fix: str | None = None) -> None:
    message = summary_of(repo, here, named_fix) or record.summary or "Record an escape"
    reply.suggest(edits.commit_all_command(work.require_worktree(repo), message), *_to_land(here))


def _to_land(here: Work) -> list[str]:
    return [] if here.is_on_target else ["git loop land"]


def learn(
    context: Context,
    name: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="A record. Default: the one just declared.")
    ] = None,
    no_exclude: Annotated[
        bool, typer.Option("--no-exclude", help="The rule's places must be changed, not just classified.")
    ] = False,
    promote: _Promote = None,
    waive: _Waive = None,
    target: Target = None,
) -> None:
    """Give a record its proof: draft a rule that stops the same kind of mistake, or name a check."""
    reply = context.obj
    if sum((no_exclude, promote is not None, waive is not None)) > 1:
        context.fail("Give one of --no-exclude, --promote and --waive.")
    repo = begin()
    here = work.here(repo, target)
    local = WorktreeLedger(repo, here)
    record = local.find(name)
    rule = None
    if promote is not None:
        record = proving.promote(local, record, promote)
        reply.line(f'✓ {store.path_of(record)}: landing will try "{promote}" with and without the fix')
        if record.tests:
            _show_proof(reply, record)
    elif waive is not None:
        record = proving.waive(local, record, waive)
        reply.line(f"✓ {store.path_of(record)}: waived. The report lists it until it is proven")
    else:
        prover = Prover(repo, here.target, here.tip)
        record, rule = proving.learn_rule(local, prover, record, no_exclude=no_exclude)
        reply.line(f"✓ {store.path_of(rule)}: {rule.says}")
        count, total = firing.recent_fires(repo, rule.trigger, here.tip)
        reply.line(f"  It fires on {count} of the last {counted(total, 'commit')}.")
    reply.data = {"record": record.without_guess(), "rule": rule}
    if record.needs == "check" and record.source == "declared" and not record.check and not record.waiver:
        reply.warn(f"A {record.label} escape still needs a check to land: name it with --promote.")
    if not rule:
        _note_approval(reply, local, record)
    _suggest_commit(reply, repo, here, record)


def retire(
    context: Context,
    name: Annotated[str, typer.Argument(metavar="RULE", help="The rule's id.")],
    reason: Annotated[str, typer.Option("--reason", metavar="TEXT", help="Why the rule is no longer worth keeping.")],
    target: Target = None,
) -> None:
    """Remove a rule, and waive the proof of its escape. That lands only with an approval."""
    reply = context.obj
    repo = begin()
    here = work.here(repo, target)
    rule = retire_rule(WorktreeLedger(repo, here), name, reason)
    reply.data = {"rule": rule}
    reply.line(f"✓ Removed {store.path_of(rule)}")
    reply.suggest(command("git", "commit", "-m", f"Retire rule {rule.id}"), *_to_land(here))
