"""Every command of the command line."""

import typer
from typer.core import TyperGroup

from gitloop.cli.app import app


def subcommands(command):
    context = typer.Context(command)
    names = command.list_commands(context) if isinstance(command, TyperGroup) else ()
    return {name: command.get_command(context, name) for name in names}


def every_command():
    """By the words after `git loop`. A walk that saw no commands would let its callers pass, so it checks itself."""
    found, waiting = {}, [("", app)]
    while waiting:
        path, command = waiting.pop(0)
        found[path] = command
        waiting[:0] = [(f"{path} {name}".strip(), each) for name, each in subcommands(command).items()]
    assert {"land", "escape declare", "surface exclude"} <= found.keys()
    assert "--approve" in options(found["land"])
    return found


def options(command):
    return {option for param in command.params for option in param.opts if option.startswith("-")}
