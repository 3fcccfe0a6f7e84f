"""shell-init, completion and schema: help for shells and editors."""

import json
from importlib.resources import files
from typing import Annotated, Literal

import typer

from gitloop.cli.options import Context
from gitloop.display import schemas

_Shell = Annotated[Literal["bash", "zsh", "fish"], typer.Argument(metavar="bash|zsh|fish")]
_SCRIPTS = files("gitloop.cli") / "shells"


def completion(context: Context, shell: _Shell) -> None:
    """Print the script that completes commands and task names."""
    reply = context.obj
    reply.data["script"] = (_SCRIPTS / shell).read_text()
    reply.line(reply.data["script"].rstrip())


def shell_init(context: Context, shell: _Shell) -> None:
    """Print a `gitloop` shell function that can change folder, with completion."""
    reply = context.obj
    function = (_SCRIPTS / ("function.fish" if shell == "fish" else "function.sh")).read_text()
    completing = (_SCRIPTS / shell).read_text().partition("\n")[2]
    reply.data["script"] = f"{function}\n{completing}"
    reply.line(reply.data["script"].rstrip())


def schema(
    context: Context,
    name: Annotated[
        Literal["config", "plan", "receipt", "escape", "rule"], typer.Argument(metavar="|".join(schemas.KINDS))
    ],
) -> None:
    """Print the JSON Schema of one of gitloop's formats."""
    reply = context.obj
    reply.data["schema"] = schemas.of(name)
    reply.line(json.dumps(reply.data["schema"], indent=2))
