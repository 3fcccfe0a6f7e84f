"""What `init` shows: the commands that it will run, their results, and what the gate lacks."""

import re
import sys
from collections.abc import Sequence

import typer

from gitloop.cli.reply import Reply
from gitloop.display.text import aligned, counted, one_line
from gitloop.errors import command
from gitloop.gate.codes import CHECK_FAILED
from gitloop.install.init import Declined, Initialised
from gitloop.install.trial import Row
from gitloop.policy import commands
from gitloop.workflows.taken import Uncovered

_OUTPUT_SHOWN = 12


def approve(reply: Reply, lines: list[str]) -> None:
    reply.say("To run, in a worktree of gitloop's own:")
    for line in lines:
        reply.say(f"    {line}".replace("\n", "\n        "))
    if reply.may_ask and sys.stderr.isatty() and not typer.confirm("Run them?", default=True, err=True):
        raise Declined


def outcome(reply: Reply, done: Initialised, path: str) -> None:
    if done.rows:
        reply.line()
        reply.table([["CHECK", "FROM", "RESULT", "TIME"], *map(_cells, done.rows)])
        reply.line()
    is_proved = done.rows is not None and all(row.result != "failed" for row in done.rows)
    mark = "✓" if is_proved or not (done.written or done.rows) else "!"
    unproved = ". It has not been run, so it may not pass" if done.written and done.rows is None else ""
    reply.line(f"{mark} {'Wrote' if done.written else 'Kept'} {path}, for landings on {done.target}{unproved}")
    if done.rows is None:
        setup = [("setup", done.config.worktree.setup)] if done.config.worktree.setup else []
        for name, run in [*setup, *((name, check.run) for name, check in done.config.checks.items())]:
            reply.line(f"    {name}: {commands.text(run).strip()}".replace("\n", "\n        "))
    if done.uncovered:
        reply.line("! CI has these, and the gate doesn't:")
        uncovered(reply, done.uncovered)


def _cells(row: Row) -> list[str]:
    result = f"{row.result}, {counted(row.excused, 'known failure')}" if row.excused else row.result
    result += f", with the packages of {row.as_of}" if row.as_of else ""
    return [row.name, _short(row.source), result, f"{row.duration_ms / 1000:.1f} s"]


def _short(source: str) -> str:
    return re.sub(r"^\.\w+/workflows/", "", source)


def uncovered(reply: Reply, every: Sequence[Uncovered]) -> None:
    reply.indented(aligned([[_short(each.source), one_line(each.command, 48), each.reason] for each in every]))


def failures(reply: Reply, rows: list[Row], edit: str) -> None:
    for row in rows:
        message = f'check "{row.name}" can\'t pass here: {row.reason}'
        reply.line(f"✗ {message}")
        reply.indented(row.tail.splitlines()[-_OUTPUT_SHOWN:])
        if row.log:
            reply.line(f"  All of its output: {command('less', row.log)}")
        reply.conclude(1, CHECK_FAILED, message)
    reply.line("  Nothing can land until it passes. Commit a repair, or correct the check, its setup or its services.")
    reply.suggest(edit, "git loop init --update")
