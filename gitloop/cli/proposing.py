"""propose."""

from typing import TYPE_CHECKING, Annotated

from msgspec.structs import replace

from gitloop.checks.run.redact import storable
from gitloop.cli.options import Cluster, Context, NoCache, Target, begin, landable
from gitloop.cli.results import report
from gitloop.display import pull_request
from gitloop.gate.change import Options, pin
from gitloop.gate.result import Result
from gitloop.git.repo import Repo
from gitloop.landing import propose as proposing
from gitloop.landing.completeness import Completeness
from gitloop.tasks.places import name_here

if TYPE_CHECKING:
    from gitloop.runs.state.run_state import RunState


def propose(
    context: Context,
    name: Annotated[str | None, landable("A task or branch. Default: this one.")] = None,
    no_cache: NoCache = False,
    cluster: Cluster = None,
    target: Target = None,
) -> None:
    """Check a change on the remote's tip, push it, and open or update its pull request."""
    repo = begin()
    name = name_here(repo, target) if name is None else name
    change = pin(repo, name, Options(target=target, cluster=cluster, use_cache=not no_cache))
    result = proposing.propose(repo, change, lambda receipt: pull_request.wording(repo, receipt))
    report(context.obj, result.with_warnings(*Completeness(repo, [change]).warnings(change)))


def propose_run(repo: Repo, run: "RunState") -> Result:
    """The branch that its tasks have landed on. Safe to repeat."""
    change = pin(repo, f"refs/heads/{run.target}", Options(target=run.proposes_to, cluster=run.cluster))
    tasks = run.plan.task
    intent = run.plan.intent or (tasks[0].intent if len(tasks) == 1 else "")
    intent = storable(intent) or f"The {len(tasks)} tasks of run {run.id}"
    return proposing.propose(repo, change, lambda receipt: pull_request.wording(repo, replace(receipt, intent=intent)))
