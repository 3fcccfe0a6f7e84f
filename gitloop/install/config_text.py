"""The text of a first config, with the comments that explain it."""

from collections.abc import Mapping

import tomlkit
from tomlkit import TOMLDocument
from tomlkit.items import Table

from gitloop.toolchains.base import Detected

_Value = str | list[str] | None


def render(heading: str, project: Detected, checks: Mapping[str, Detected], copy: list[str]) -> str:
    """`project` gives all but the checks."""
    config = tomlkit.document()
    config.add(tomlkit.comment(heading))
    config["version"] = 1
    config["strategy"] = tomlkit.item("merge").comment('or "squash", "rebase"')
    config.add(tomlkit.nl())
    comment = "A change to this file, or one that loosens a check's scripts or its tools' settings, waits for a person"
    config.add(tomlkit.comment(comment))
    config.add(tomlkit.comment("to run `git loop approve`. So does any change to the paths that you list here."))
    config["protect"] = []

    merge = tomlkit.table()
    merge.add(tomlkit.comment("Resolves a conflict in which both sides only added lines."))
    merge["resolve"] = True
    _add_table(merge, "regenerate", "On a conflict, takes the target's copy and runs the command.", project.regenerate)
    config["merge"] = merge

    comment = "Prepares each new worktree. Setup runs again when setup_inputs change; by default, any file."
    worktree = {"copy": copy, "setup": project.setup, "setup_inputs": project.setup_inputs, "keep": project.keep}
    _add_table(config, "worktree", comment, worktree)

    config["checks"] = {name: _check_table(check) for name, check in checks.items()}
    config.add(tomlkit.nl())
    comment = 'stage = "commit" runs a check in the pre-commit hook too; "post-merge" runs it after a landing,'
    config.add(tomlkit.comment(comment))
    config.add(tomlkit.comment("and rolls that landing back if it fails."))
    return config.as_string()


def _check_table(check: Detected) -> Table:
    table = tomlkit.table()
    _add(table, {"run": check.run, "runner": check.runner, "junit": check.junit, "report": check.report})
    _add(table, {"rerun": check.rerun}, "Runs only some tests, to find out quickly which change or commit broke them.")
    _add(table, {"tests": check.tests}, "A change that edits these must also pass with the target's copies.")
    return table


def _add_table(parent: TOMLDocument | Table, name: str, comment: str, values: Mapping[str, _Value]) -> None:
    if any(values.values()):
        table = tomlkit.table()
        _add(table, values, comment)
        parent[name] = table


def _add(table: Table, values: Mapping[str, _Value], comment: str = "") -> None:
    """Only those that are set."""
    if comment and any(values.values()):
        table.add(tomlkit.comment(comment))
    for key, value in values.items():
        if value and isinstance(value, list):
            table[key] = list(dict.fromkeys(value))
        elif value and isinstance(value, str):
            table[key] = _string(value)


def _string(text: str) -> object:
    """A script of several lines stays readable, if a literal string can hold it."""
    is_script = "\n" in text and "'''" not in text and text.replace("\n", "").replace("\t", "").isprintable()
    return tomlkit.value(f"'''\n{text}\n'''") if is_script else text
