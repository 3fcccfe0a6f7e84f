"""serve."""

from contextlib import suppress
from typing import Annotated

import typer

from gitloop.cli.options import Context, Target, begin
from gitloop.git import target as targets
from gitloop.landing import recovery


def serve(
    context: Context,
    port: Annotated[int, typer.Option("--port", min=0, max=65535, metavar="N", help="Default: a free one.")] = 0,
    stop: Annotated[bool, typer.Option("--stop", help="End the one that is running.")] = False,
    target: Target = None,
) -> None:
    """Show a live dashboard, to this machine alone. Prints its link."""
    from gitloop.web import server

    reply = context.obj
    repo = begin()
    recovery.refuse_from_inside(repo)
    if stop:
        reply.data["stopped"] = server.stop(repo)
        reply.line("✓ The dashboard is stopped." if reply.data["stopped"] else "No dashboard is running.")
        return

    def announce(found: server.Address, is_own: bool) -> None:
        reply.data = {"url": found.url, "port": found.port, "pid": found.process.pid, "started": is_own}
        reply.data["token_file"] = server.token_file(repo)
        reply.line(found.url)
        reply.say("Ctrl-C ends the dashboard; runs go on." if is_own else "That dashboard was running already.")
        reply.close()

    with suppress(KeyboardInterrupt):
        server.serve(repo, targets.choose(repo, target), port, announce)
