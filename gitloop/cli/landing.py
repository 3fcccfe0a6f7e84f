"""check, land and rollback."""

from functools import partial

import click

from gitloop.cli import completion
from gitloop.cli.options import begin, cluster_option, no_cache_option, subcommand, target_option
from gitloop.cli.reply import Reply
from gitloop.cli.results import report
from gitloop.errors import UsageError
from gitloop.execution import site
from gitloop.gate.change import Options, name_here
from gitloop.git import target as targets
from gitloop.landing import by_name
from gitloop.landing import rollback as rolling_back


@subcommand
@click.argument(
    "name",
    required=False,
    metavar="[NAME]",
    help="A task or branch. Default: this worktree's.",
    shell_complete=completion.landable,
)
@no_cache_option
@cluster_option
@target_option
def check(reply: Reply, name: str | None, no_cache: bool, cluster: str | None, target: str | None) -> None:
    """Give the verdict that land would give, without landing."""
    repo = begin()
    name = name_here(repo, target) if name is None else name
    report(reply, by_name.check_named(repo, name, Options(target=target, cluster=cluster, use_cache=not no_cache)))


@subcommand
@click.argument(
    "names",
    nargs=-1,
    metavar="[NAME...]",
    help="Tasks or branches. Default: this worktree's.",
    shell_complete=completion.landable,
)
@click.option("--all", "every", is_flag=True, help="Land every task, oldest first.")
@click.option("--approve", is_flag=True, help="Let a change to protected files or tests land.")
@click.option("--keep", is_flag=True, help="Keep the task's worktree and branch.")
@click.option("--push", is_flag=True, help="Land on the remote's tip, and push the target with its receipts.")
@click.option("--review", is_flag=True, help="Once the checks pass, ask the config's reviewer.")
@click.option("--reviewer", metavar="NAME", help="The same, with this worker or council.")
@no_cache_option
@cluster_option
@target_option
def land(
    reply: Reply,
    names: tuple[str, ...],
    every: bool,
    approve: bool,
    keep: bool,
    push: bool,
    review: bool,
    reviewer: str | None,
    no_cache: bool,
    cluster: str | None,
    target: str | None,
) -> None:
    """Merge, check, and move the target if the checks pass."""
    if every and approve:
        raise UsageError(
            "bad-usage", "--all --approve would approve changes unseen. Approve them by name.", "git loop land --all"
        )
    if every and names:
        raise UsageError("bad-usage", "Give names or --all, not both.", "git loop land --all")
    repo = begin()
    reply.data["results"] = []
    if every:
        names = tuple(by_name.every_task(repo, target))
        if not names:
            reply.line(f"There are no tasks to land on {targets.choose(repo, target)}.")
            return
    chosen = names or [name_here(repo, target)]
    if review or reviewer is not None:
        from gitloop.gate.review import choose

        reviewer = choose(repo, targets.choose(repo, target), reviewer, site.choose(repo, cluster))
    options = Options(
        target=target, cluster=cluster, reviewer=reviewer, approve=approve, keep=keep, push=push, use_cache=not no_cache
    )
    by_name.land_named(repo, chosen, options, partial(report, reply, alone=len(chosen) == 1))
    if repo.refs("refs/gitloop/runs/"):  # one of these may have been a run's task
        from gitloop.runs import landed

        landed.reconcile_all(repo)


@subcommand
@click.argument(
    "rev", required=False, metavar="[REV]", help="Any commit of the landing, or its name. Default: the newest."
)
@click.option("--no-push", is_flag=True, help="Even if the landing was pushed, leave the remote alone.")
@cluster_option
@target_option
def rollback(reply: Reply, rev: str | None, no_push: bool, cluster: str | None, target: str | None) -> None:
    """Revert a whole landing, through the gate."""
    repo = begin()
    result = rolling_back.rollback(repo, rev, target, may_push=not no_push, cluster=cluster)
    report(reply, result, status=0 if result.outcome == "rolled-back" else None)
