"""The parts of docs/reference.md that are made from the code: commands from their help, and keys from their structs.

What a key means is the comment at the end of its line.
"""

import inspect
import json
import re
from typing import get_type_hints

import msgspec
import typer
from commands import every_command
from typer.core import TyperArgument

from gitloop.checks.result import CheckResult
from gitloop.cli.app import app
from gitloop.escapes.ledger.record import Escape
from gitloop.escapes.reports.report import Report
from gitloop.gate.result import Result
from gitloop.landing.gc import Collected
from gitloop.policy import config, isolation
from gitloop.queue.unattended import Unattended
from gitloop.receipts.record import Approval, Receipt
from gitloop.receipts.verify import Findings
from gitloop.runs.plan.schema import Plan, PlanTask
from gitloop.runs.state.view import RunView, TaskView
from gitloop.status.tasks import HeldChange, RedTarget, Status, TaskStatus
from gitloop.web import api

COMMON_OPTIONS = ("--target", "--run", "--cluster", "--no-cache")
CONFIG_TABLES = {
    "Top level": config.Config,
    "`[checks.NAME]`": config.Check,
    "`[services.NAME]`": config.Service,
    "`[worktree]`": config.WorktreeConfig,
    "`[merge]`": config.MergeConfig,
    "`[queue]`": config.QueueConfig,
    "`[probe]`": config.ProbeConfig,
    "`[workers.NAME]`": config.WorkerConfig,
    "A budget": config.Budget,
    "`[routes]`": config.Routes,
    "`[councils.NAME]`": config.Council,
    "`isolation`, as a table, with its defaults in `[sandbox]` and `[container]`": isolation.Isolation,
    "`[cluster]`": isolation.Cluster,
}
JSON_DATA = {
    "`land`, `check`, `propose`, `update` and `rollback` give `results`, each with": Result,
    "`status` gives `runs`, `ci` (the commands that CI has `gained` and `lost`) and": Status,
    "Each of its `tasks` and `worktrees` has": TaskStatus,
    "Its `red`, a failure that plain git left on the target, has": RedTarget,
    "Each of its `held` has": HeldChange,
    "Each of its `landings`, which nobody waited for, has": Unattended,
    "`run`, `resume` and the controls give": RunView,
    "Each of a run's `tasks` has": TaskView,
    "`verify` gives": Findings,
    "`gc` gives": Collected,
    "`escape report` gives": Report,
}


def table(head, rows):
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def commands():
    common = {}
    parts = []
    every = every_command()
    for heading, names in app.headings.items():
        rows = [command_row(path, each, common) for path, each in every.items() if path.partition(" ")[0] in names]
        parts.append(f"**{heading}**\n\n{table(['command', 'does'], rows)}")
    shared = [[f"`{name}`", text] for name, text in common.items()]
    return "\n\n".join(
        [*parts, "These options mean the same wherever `-h` shows them:", table(["option", "is"], shared)]
    )


def command_row(path, command, common):
    context = typer.Context(command, help_option_names=[])
    usage = [path]
    lines = [" ".join(command.help.split())]
    for param in command.params:
        record = param.get_help_record(context)
        if isinstance(param, TyperArgument):
            usage.append(param.make_metavar(context))
        elif record and param.name != "json":
            name, text = record[0], re.sub(r" +\[[^]]*]$", "", record[1])
            if param.opts[-1] in COMMON_OPTIONS:
                common.setdefault(name, text)
            else:
                default = f" Default: {param.default}." if param.default and "Default" not in text else ""
                lines.append(f"`{name}`: {text}{default}")
    return [f"`{' '.join(usage)}`", "<br>".join(lines)]


def comments(struct):
    """By field, with those of its base classes."""
    sources = (inspect.getsource(each) for each in reversed(struct.__mro__) if each.__module__.startswith("gitloop."))
    return dict(re.findall(r"^    (\w+): .*?  # (.*)$", "".join(sources), re.MULTILINE))


def default_of(field):
    if field.required:
        return "required"
    return "" if field.default in (None, "", msgspec.NODEFAULT) else f"`{json.dumps(field.default)}`"


def keys(struct, leaving_out=()):
    """A key without a comment is an error."""
    meanings = comments(struct)
    fields = (field for field in msgspec.structs.fields(struct) if field.name not in leaving_out)
    rows = [[f"`{field.encode_name}`", default_of(field), meanings[field.name]] for field in fields]
    return table(["key", "default", "meaning"], rows)


def config_keys():
    own_tables = {"worktree", "checks", "merge", "queue", "probe", "workers", "routes", "councils"}
    own_tables |= {"services", "sandbox", "container", "cluster"}
    tables = (
        f"{title}:\n\n{keys(struct, own_tables if struct is config.Config else ())}"
        for title, struct in CONFIG_TABLES.items()
    )
    return "\n\n".join(tables)


def plan_keys():
    return f"{keys(Plan, ['task'])}\n\n`[[task]]`:\n\n{keys(PlanTask, config.Limited.__struct_fields__)}"


def names(struct):
    return ", ".join(f"`{name}`" for name in struct.__struct_encode_fields__)


def fields(struct):
    meanings = comments(struct)
    rows = [[f"`{name}`", meanings[name]] for name in struct.__struct_fields__ if name in meanings]
    others = ", ".join(f"`{name}`" for name in struct.__struct_fields__ if name not in meanings)
    return f"{table(['field', 'meaning'], rows)}\n\nThe others are {others}."


def routes():
    rows = [[f"`POST /{control.__name__}`", names(get_type_hints(control)["body"])] for control in api.CONTROLS]
    return table(["route", "body"], [["`GET /status`", ""], *rows])


def receipt_fields():
    parts = [f"Each of `checks` has {names(CheckResult)}.", f"Each approval or hold has {names(Approval)}."]
    return "\n\n".join([fields(Receipt), *parts])


PARTS = {
    "commands": commands,
    "json": lambda: "\n".join(f"- {start} {names(struct)}." for start, struct in JSON_DATA.items()),
    "config": config_keys,
    "plan": plan_keys,
    "api": routes,
    "receipt": receipt_fields,
    "escape": lambda: fields(Escape),
}


def renewed(page):
    for name, make in PARTS.items():
        before, marker, rest = page.partition(f"<!-- scripts/generate: {name} -->\n")
        assert marker, name
        page = f"{before}{marker}\n{make()}\n\n{rest[rest.index('<!-- end -->') :]}"
    return page
