"""run, resume and tail."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import typer
from msgspec.structs import replace

from gitloop.checks.run.redact import without_escapes
from gitloop.cli import completion, forecast, run_display
from gitloop.cli.options import Cluster, Context, Run, Target, begin
from gitloop.cli.reply import Reply
from gitloop.cli.results import report
from gitloop.display.receipts import spending
from gitloop.display.runs import describe, headline
from gitloop.errors import LoopError, UsageError, command, options
from gitloop.execution import site
from gitloop.gate.codes import Outcome
from gitloop.gate.result import Result
from gitloop.git import target as targets
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.landing import recovery
from gitloop.policy import load
from gitloop.policy.isolation import NO_VM, Mode
from gitloop.runs import controls
from gitloop.runs.plan import planfile, planning
from gitloop.runs.state import eventlog, live
from gitloop.runs.state.eventlog import EventLog
from gitloop.runs.state.events import Released, Unpaused
from gitloop.runs.state.view import view
from gitloop.runs.supervise import detach as background
from gitloop.runs.supervise import supervisor
from gitloop.workers import roster

_Jobs = Annotated[int | None, typer.Option("-j", "--jobs", min=1, max=256, metavar="N", help="Tasks at a time.")]
_Detach = Annotated[bool, typer.Option("--detach", help="Go on in the background.")]


def run(
    context: Context,
    plan: Annotated[Path | None, typer.Argument(readable=False, metavar="[PLAN]", help="A TOML or JSON file.")] = None,
    message: Annotated[
        str | None, typer.Option("-m", "--message", metavar="PROMPT", help="A plan of one task.")
    ] = None,
    worker: Annotated[str | None, typer.Option("--worker", metavar="NAME", help="For tasks that name none.")] = None,
    goal: Annotated[
        str | None,
        typer.Option("--goal", metavar="TEXT", help="Have a worker write the plan, and show it for approval."),
    ] = None,
    planner: Annotated[
        str | None, typer.Option("--planner", metavar="NAME", help="Who writes that plan. Default: --worker.")
    ] = None,
    yes: Annotated[bool, typer.Option("-y", "--yes", help="Run that plan unseen.")] = False,
    jobs: _Jobs = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Validate the plan and show its order.")] = False,
    mermaid: Annotated[bool, typer.Option("--mermaid", help="A dry run, as a Mermaid flowchart.")] = False,
    detach: _Detach = False,
    serve: Annotated[bool, typer.Option("--serve", help="Show it on the dashboard.")] = False,
    push: Annotated[bool, typer.Option("--push", help="Each landing goes to the remote.")] = False,
    propose: Annotated[bool, typer.Option("--propose", help="The whole run becomes one pull request.")] = False,
    isolation: Annotated[
        Mode | None, typer.Option("--isolation", metavar="MODE", help="At least `sandbox` or `container`, for all.")
    ] = None,
    cluster: Cluster = None,
    target: Target = None,
) -> None:
    """Take a plan of dependent tasks to a green target, with parallel workers."""
    reply = context.obj
    if sum(each is not None for each in (plan, message, goal)) != 1:
        context.fail("Give one of a plan file, -m PROMPT and --goal TEXT.")
    if goal is None and (planner or yes):
        context.fail("--planner and --yes go with --goal.")
    if goal is not None and not (goal.strip() and (planner or worker)):
        context.fail(f"--goal needs a text, and --worker or --planner{roster.hint()}.")
    if push and propose:
        context.fail("Give --push or --propose, not both.")
    if isolation == "vm":
        raise UsageError("bad-usage", f"{NO_VM}, under [container].", load.EDIT_CONFIG)
    sharing: Literal["push", "propose"] | None = "push" if push else "propose" if propose else None
    repo = begin()
    recovery.refuse_from_inside(repo)
    where = site.choose(repo, cluster, isolation)
    target = targets.choose(repo, target)
    tip = targets.followed(repo, target)
    config = load.config_or_default(repo, target)
    if goal is not None:
        load.require(repo, target, tip)  # before anything is spent
        loaded, path, spent = planning.draft(repo, config, target, tip, goal, planner or worker or "", worker, where)
        forecast.present(reply, loaded, path)
        if spent:
            reply.say(f"Planning took {spending(spent)}.")
        if not (yes or dry_run or mermaid or _agrees(reply)):
            named = None if target == targets.default(repo) else target
            given = options({"--target": named, "--isolation": isolation, "--cluster": cluster})
            again = command("git", "loop", "run", path, *given, *([f"--{sharing}"] if sharing else []))
            message = "The plan has not been run. Read it, and if you approve, run its file."
            raise LoopError("plan-unapproved", message, again)
    elif plan:
        loaded = planfile.load(plan, config, where, worker=worker)
    else:
        loaded = planfile.single(message or "", config, where, worker)
    if dry_run or mermaid:
        forecast.show(reply, loaded, list(trees.entries(repo, tip)), as_mermaid=mermaid)
        return
    with _dashboard(reply, repo, target, stays=detach) if serve else nullcontext():
        log = controls.begin(repo, loaded, target, jobs or controls.DEFAULT_JOBS, cluster, isolation, sharing)
        _drive(reply, log, jobs, detach=detach)


def resume(
    context: Context,
    name: Annotated[
        str | None,
        typer.Argument(metavar="[RUN]", help="Default: the newest that is unfinished.", autocompletion=completion.runs),
    ] = None,
    jobs: _Jobs = None,
    detach: _Detach = False,
    cluster: Cluster = None,
    run: Run = None,
) -> None:
    """Go on with a run that is paused, halted, failed or crashed."""
    reply = context.obj
    repo = begin()
    recovery.refuse_from_inside(repo)
    log = eventlog.choose_to_resume(repo, name or run)
    if not log.state.complete:
        controls.relocate(log, cluster)
    if log.supervisor and log.state.paused and not log.state.stopped:
        log.append(Unpaused())
        reply.data = msgspec.structs.asdict(view(log))
        reply.line(f"✓ Run {log.id} goes on.")
    elif log.state.complete and not log.supervisor:
        run_display.summarise(reply, view(log))
        _propose_if_complete(reply, log)
    else:
        _drive(reply, log, jobs, detach=detach)


@contextmanager
def _dashboard(reply: Reply, repo: Repo, target: str, *, stays: bool) -> Iterator[None]:
    from gitloop.web import server

    with server.beside(repo, target, stays=stays) as found:
        until = " until `git loop serve --stop`" if stays else ""
        reply.say(f"The dashboard is at {found.url}{until}")
        try:
            yield
        finally:
            reply.data["url"] = found.url


def _agrees(reply: Reply) -> bool:
    """Ctrl-C is a no, which prints the command that runs the plan later."""
    with suppress(typer.Abort):
        return reply.may_ask and typer.confirm("Run it?", err=True)
    return False


def _drive(reply: Reply, log: EventLog, jobs: int | None, *, detach: bool) -> None:
    resume = bool(log.state.generation or log.state.stopped or log.state.paused)
    reply.data = {"run": log.id}
    if log.supervisor:
        raise supervisor.owned(log)
    if detach:
        background.detach(log, jobs=jobs, resume=resume, afterwards=_proposed)
        reply.data = msgspec.structs.asdict(view(log))
        reply.line(f"✓ Run {log.id} goes on in the background.")
        reply.suggest(log.command("tail", "-f"))
        return
    try:
        with run_display.following(reply, log, len(log.events) if resume else 0) as observe:
            supervisor.supervise(log, observe, jobs=jobs, resume=resume)
    except KeyboardInterrupt:
        run_display.summarise(reply, view(log))
        message = "Interrupted. The workers are stopped, and their work is kept."
        reply.fail(LoopError("interrupted", message, log.command("resume")), 130)
    else:
        run_display.summarise(reply, view(log))
        _propose_if_complete(reply, log)


def _propose_if_complete(reply: Reply, log: EventLog) -> None:
    result = _proposed(log)
    if result:
        if result.outcome is Outcome.DEFERRED:
            result = replace(result, next=[log.command("resume")])
        report(reply, result, alone=False)


def _proposed(log: EventLog) -> Result | None:
    run = log.refresh()
    if not run.proposes_to or not run.complete:
        return None
    from gitloop.cli.proposing import propose_run

    return propose_run(log.repo, run)


def tail(
    context: Context,
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="[TASK]",
            help="Its worker's output. Default: the run's events.",
            autocompletion=completion.run_tasks,
        ),
    ] = None,
    lines: Annotated[int, typer.Option("-n", "--lines", min=1, metavar="N", help="How many of the last lines.")] = 40,
    follow: Annotated[bool, typer.Option("-f", "--follow", help="Go on until the task or run ends.")] = False,
    run: Run = None,
) -> None:
    """Show a run's latest events, or a worker's latest output."""
    reply = context.obj
    log = eventlog.choose(Repo.discover(), run, name)
    task = controls.task_id(log, name) if name is not None else None
    news = _output(log, task) if task else _events(log)
    shown = deque(next(news), maxlen=lines)
    reply.data = {"run": log.id, "task": task}
    if shown:
        reply.line("\n".join(shown))
    else:
        reply.say(f"The worker of {task} has printed nothing.")
    while follow and _goes_on(log, task):
        time.sleep(0.2)
        log.refresh()
        for line in next(news):
            shown.append(line)
            reply.line(line)
    reply.data["lines"] = list(shown)


def _events(log: EventLog) -> Iterator[list[str]]:
    """Each time, the lines that are new."""
    seen = 0
    while True:
        news = log.events[seen:]
        seen += len(news)
        lines = [f"{event.at[11:19]} {text}" for event in news if (text := describe(log, event))]
        has_ended = news and isinstance(news[-1], Released)
        yield [*lines, f"{news[-1].at[11:19]} {headline(view(log))}"] if has_ended else lines


def _output(log: EventLog, task: str) -> Iterator[list[str]]:
    """The same, of what the task's workers print."""
    offsets: dict[str, int] = {}
    while True:
        state = log.state.tasks.get(task)
        lines = []
        for who, path in live.logs(log.repo, state).items() if state else ():
            with path.open("rb") as file:
                file.seek(offsets.get(path.name, 0))
                text = file.read().decode(errors="replace")
                offsets[path.name] = file.tell()
            prefix = f"{who}: " if who else ""
            lines += [prefix + line for line in without_escapes(text).splitlines()]
        yield lines


def _goes_on(log: EventLog, task: str | None) -> bool:
    unfinished = (name for name, each in log.state.tasks.items() if each.state in ("pending", "running"))
    return log.supervisor is not None and (not task or task in unfinished)
