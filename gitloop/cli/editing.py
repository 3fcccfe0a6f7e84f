"""completion and schema: help for shells and editors."""

import json
from importlib.resources import files

import click

from gitloop.cli.options import subcommand
from gitloop.cli.reply import Reply
from gitloop.display import schemas


@subcommand
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]), metavar="bash|zsh|fish")
def completion(reply: Reply, shell: str) -> None:
    """Print the script that completes commands and task names."""
    reply.data["script"] = files("gitloop.cli").joinpath("shells", shell).read_text()
    reply.line(reply.data["script"].rstrip())


@subcommand
@click.argument("name", type=click.Choice(list(schemas.KINDS)), metavar="|".join(schemas.KINDS))
def schema(reply: Reply, name: str) -> None:
    """Print the JSON Schema of one of gitloop's formats."""
    reply.data["schema"] = schemas.of(name)
    reply.line(json.dumps(reply.data["schema"], indent=2))
