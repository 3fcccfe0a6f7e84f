"""The files that are made from the code. Run it to write them."""

import json
import re
from pathlib import Path

import reference
import typer
from commands import every_command
from typer.core import TyperArgument

from gitloop import __version__
from gitloop.cli.app import app
from gitloop.display import schemas
from gitloop.install import workflow

ROOT = Path(__file__).parents[2]
EXITS = {
    "0": "Done.",
    "1": "The work was refused, held or rolled back; a run ended unfinished; or verify found a gap.",
    "2": "Bad usage, config or plan. Nothing changed.",
    "3": "No verdict: the environment is in the way. Nothing is lost.",
    "70, 130": "A bug in gitloop; interrupted.",
}
FILES = {
    ".gitloop/config.toml": "The policy, as the target has it. `git loop schema config` lists its keys.",
    ".gitloop/escapes/, .gitloop/rules/": "The ledger of bugs that got past the gate, and what was learned from them.",
    "refs/notes/gitloop/": "Receipts, escape records and the cache of passed checks.",
    "../REPO.loop/": "The worktrees of tasks and of the gate.",
}


def roff(text):
    return re.sub(r"^[.']", r"\\&\g<0>", " ".join(text.split()).replace("\\", r"\e").replace("-", r"\-"))


def entries(pairs):
    return [line for name, text in pairs for line in (".TP", rf"\fB{roff(name)}\fR", roff(text))]


def command_lines(command, path):
    context = typer.Context(command, help_option_names=[])
    own = [param for param in command.params if param.name != "json"]
    arguments = [param for param in own if isinstance(param, TyperArgument)]
    lines = entries([(" ".join([path, *(each.make_metavar(context) for each in arguments)]), command.help)])
    records = [param.get_help_record(context) for param in own]
    if explained := [record for record in records if record and record[1]]:
        lines += [".RS", *entries(explained), ".RE"]
    return lines


def man_page():
    lines = [f'.TH GIT\\-LOOP 1 "" "gitloop {__version__}" "Git Manual"', ".nh", ".ad l", ".SH NAME"]
    lines += [r"git\-loop \- land many workers' changes on a branch that stays green", ".SH SYNOPSIS"]
    lines += [
        r"\fBgit loop\fR \fICOMMAND\fR [\fIARGUMENTS\fR] [\fB\-\-json\fR]",
        ".SH DESCRIPTION",
        roff(app.help),
        ".PP",
    ]
    lines += [roff("Begin with `git loop init`. Every command takes -h for help, and --json to print one JSON object.")]
    lines += [".SH COMMANDS"]
    commands = every_command()
    for heading, names in app.headings.items():
        lines.append(f".SS {roff(heading)}")
        for path, command in commands.items():
            if path.partition(" ")[0] in names:
                lines += command_lines(command, path)
    return "\n".join([*lines, ".SH EXIT STATUS", *entries(EXITS.items()), ".SH FILES", *entries(FILES.items()), ""])


def every():
    made = {f"docs/schemas/{name}.json": json.dumps(schemas.of(name), indent=2) + "\n" for name in schemas.KINDS}
    made["docs/reference.md"] = reference.renewed((ROOT / "docs/reference.md").read_text())
    return made | {"docs/git-loop.1": man_page(), "docs/github-workflow.yml": workflow.text("main", "git+URL@COMMIT")}


if __name__ == "__main__":
    for name, text in every().items():
        (ROOT / name).parent.mkdir(exist_ok=True)
        (ROOT / name).write_text(text)
