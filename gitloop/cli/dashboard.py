"""serve."""

from contextlib import suppress

import click

from gitloop.cli.options import begin, subcommand, target_option
from gitloop.cli.reply import Reply
from gitloop.git import target as targets
from gitloop.landing import recovery


@subcommand
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="Default: a free one.")
@click.option("--stop", is_flag=True, help="End the one that is running.")
@target_option
def serve(reply: Reply, port: int, stop: bool, target: str | None) -> None:
    """Show a live dashboard, to this machine alone. Prints its link."""
    from gitloop.web import server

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
