"""Show what became of a change."""

from gitloop.cli.reply import Reply
from gitloop.display import holds
from gitloop.display.text import one_line
from gitloop.errors import command, listing
from gitloop.gate import wording
from gitloop.gate.codes import Outcome
from gitloop.gate.result import Result
from gitloop.policy.load import CONFIG
from gitloop.receipts.record import Recorded

_MARKS = {
    **dict.fromkeys([Outcome.LANDED, Outcome.PASSED, Outcome.UPDATED, Outcome.PROPOSED], "✓"),
    **dict.fromkeys([Outcome.UNCHANGED, Outcome.QUEUED], "·"),
    **dict.fromkeys([Outcome.HELD, Outcome.DEFERRED], "!"),
    Outcome.ROLLED_BACK: "↩",
}
_SHOWN_LINES = 25


def report(reply: Reply, result: Result, *, status: int | None = None, alone: bool = True) -> None:
    """`status` replaces the outcome's usual exit status."""
    reply.data.setdefault("results", []).append(result)
    status = result.outcome.exit_status if status is None else status
    decision = _decision(result) if result.outcome is Outcome.HELD and result.holds else ""
    summary = f"{result.name}: {result.message}"
    reply.conclude(status, result.code or result.outcome, f"{summary}. {decision}" if decision else summary)
    label = f"{result.outcome} ({result.code}): " if status else ""
    reply.line(f"{_MARKS.get(result.outcome, '✗')} {result.name}: {label}{result.message}")
    if result.recorded and not status:
        reply.line(f"  {_recorded(result.recorded, result.outcome)}")
    for line in holds.lines(result.holds):
        reply.line(line)
    reply.indented(result.output.splitlines()[-_SHOWN_LINES:])
    if result.log:
        reply.line(f"  Whole log: {result.log}")
    for suspect in result.landed_since:
        other = f"{one_line(suspect.name)} ({suspect.commit[:7]})"
        reply.line(f"  Landed since {result.name} began: {other}, which changed {listing(suspect.files, 3)}")
    if result.resolved:
        reply.line(f"  Resolved its conflicts with {result.target} in {listing(result.resolved, 10)}")
    if decision:
        reply.line(f"  {decision}")
    if result.saved:
        reply.line(f"  Its ignored files are saved in {result.saved}, installs and build output for a day at most")
    for warning in result.warnings:
        reply.warn(f"{result.name}: {warning}")
    stood_still = alone and result.target and status and not result.commit and reply.command != "hooks"
    if result.next:
        reply.suggest(*result.next, lead=f"  {result.target} is unchanged. " if stood_still else "  ")


def _recorded(fix: Recorded, outcome: Outcome) -> str:
    said = one_line(wording.recorded(fix, has_landed=outcome is not Outcome.PASSED), 400)
    record = fix.record
    if outcome is not Outcome.LANDED or not record.get("check") or record.get("of") or record.get("fix"):
        return said
    return f"{said} To search longer for the origin: {command('git', 'loop', 'escape', 'replay', record['id'])}"


def _decision(result: Result) -> str:
    # An approved change to the config is checked again, under its own policy.
    fails = any(check.status == "failed" for check in result.checks) and CONFIG not in result.files
    return holds.whose_decision(command("git", "loop", "approve", result.name), fails=fails)
