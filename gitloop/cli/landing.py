"""check, land and rollback."""

from contextlib import nullcontext
from functools import partial
from typing import Annotated

import typer

from gitloop.cli.options import Cluster, Context, NoCache, Target, begin, landable, refuse_names_with_all, shell_of, via
from gitloop.cli.results import report
from gitloop.cli.shell import home_of
from gitloop.errors import UsageError
from gitloop.execution import site
from gitloop.gate.change import Change, Options
from gitloop.gate.codes import Outcome
from gitloop.gate.holds import refuse_if_changed
from gitloop.gate.result import Result
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.landing import by_name
from gitloop.tasks import markers
from gitloop.tasks.places import name_here


def check(
    context: Context,
    name: Annotated[str | None, landable("A task or branch. Default: this worktree's.")] = None,
    no_cache: NoCache = False,
    cluster: Cluster = None,
    target: Target = None,
) -> None:
    """Give the verdict that land would give, without landing."""
    reply = context.obj
    repo = begin()
    name = name_here(repo, target) if name is None else name
    report(reply, by_name.check_named(repo, name, Options(target=target, cluster=cluster, use_cache=not no_cache)))


def land(
    context: Context,
    names: Annotated[list[str] | None, landable("Tasks or branches. Default: this worktree's.", "[NAME...]")] = None,
    every: Annotated[bool, typer.Option("--all", help="Land every task, oldest first.")] = False,
    approve: Annotated[bool, typer.Option("--approve", help="Approve every hold, shown or not.")] = False,
    keep: Annotated[bool, typer.Option("--keep", help="Keep the task's worktree and branch.")] = False,
    push: Annotated[
        bool, typer.Option("--push", help="Land on the remote's tip, and push the target with its receipts.")
    ] = False,
    review: Annotated[bool, typer.Option("--review", help="Once the checks pass, ask the config's reviewer.")] = False,
    reviewer: Annotated[
        str | None, typer.Option("--reviewer", metavar="NAME", help="The same, with this worker or council.")
    ] = None,
    detach: Annotated[bool, typer.Option("--detach", help="Queue it and return. `status` has the verdict.")] = False,
    no_cache: NoCache = False,
    cluster: Cluster = None,
    target: Target = None,
    head: Annotated[
        str | None, typer.Option("--head", metavar="COMMIT", help="Refuse if the branch is no longer at this commit.")
    ] = None,
) -> None:
    """Merge, check, and move the target if the checks pass."""
    reply = context.obj
    if every and approve:
        raise UsageError(
            "bad-usage", "--all --approve would approve changes unseen. Approve them by name.", "git loop land --all"
        )
    refuse_names_with_all(context)
    repo = begin()
    reply.data["results"] = []
    if every:
        names = by_name.every_task(repo, target)
        if not names:
            reply.line(f"There are no tasks to land on {targets.choose(repo, target)}.")
            return
    chosen = names or [name_here(repo, target)]
    if review or reviewer is not None:
        from gitloop.gate.review import choose

        reviewer = choose(repo, targets.choose(repo, target), reviewer, site.choose(repo, cluster))
    options = Options(
        target=target,
        cluster=cluster,
        reviewer=reviewer,
        approve=approve,
        via=via(),
        keep=keep,
        is_named=not every,
        push=push,
        use_cache=not no_cache,
    )
    changes = by_name.pin_all(repo, chosen, options)
    for change in changes:
        refuse_if_changed(change.name, change.head, repo.require(head) if head else None)
    if detach:
        from gitloop.landing.detach import detach as land_detached

        land_detached(repo, changes, partial(report, reply, alone=len(changes) == 1))
    else:
        land_and_report(context, repo, changes)


def land_and_report(context: Context, repo: Repo, changes: list[Change]) -> None:
    """If the shell can follow, a task that it stands in is tidied up too."""
    shell = shell_of(context)
    own = next((each for each in changes if _is_here(repo, each) and not each.keep), None)
    with shell.stepping_out(repo, own.target) if own else nullcontext(repo) as outside:

        def show(change: Change, result: Result) -> None:
            report(context.obj, result, alone=len(changes) == 1)
            if change.id == (own and own.id) and result.outcome is Outcome.LANDED and shell.can_move:
                shell.go(repo, home_of(outside, change.target))

        by_name.land_pinned(outside, changes, show)
    if outside.refs("refs/gitloop/runs/"):  # one of these may have been a run's task
        from gitloop.runs.state import landed

        landed.reconcile_all(outside)


def _is_here(repo: Repo, change: Change) -> bool:
    worktree = markers.worktree_of(repo, change.task) if change.task else None
    return worktree is not None and worktree.git_dir == repo.git_dir


def rollback(
    context: Context,
    rev: Annotated[
        str | None, typer.Argument(metavar="[REV]", help="Any commit of the landing, or its name. Default: the newest.")
    ] = None,
    no_push: Annotated[
        bool, typer.Option("--no-push", help="Even if the landing was pushed, leave the remote alone.")
    ] = False,
    cluster: Cluster = None,
    target: Target = None,
) -> None:
    """Revert a whole landing, through the gate."""
    from gitloop.landing import rollback as rolling_back

    reply = context.obj
    repo = begin(acts_on_newest=rev is None)
    result = rolling_back.rollback(repo, rev, target, may_push=not no_push, cluster=cluster)
    report(reply, result, status=0 if result.outcome is Outcome.ROLLED_BACK else None)
