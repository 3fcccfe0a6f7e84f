"""run, resume and tail."""

import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import get_args

import click
import msgspec

from gitloop.checks.redact import without_escapes
from gitloop.cli import completion, forecast, run_display
from gitloop.cli.options import FILE, begin, cluster_option, run_option, subcommand, target_option
from gitloop.cli.reply import Reply
from gitloop.display.receipts import spending
from gitloop.display.runs import describe, headline
from gitloop.errors import LoopError, UsageError, command
from gitloop.execution import site
from gitloop.git import target as targets
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.landing import recovery
from gitloop.policy import load
from gitloop.policy.isolation import NO_VM, Mode
from gitloop.runs import controls, eventlog, live, planfile, planning, supervisor
from gitloop.runs import detach as background
from gitloop.runs.eventlog import EventLog
from gitloop.runs.events import Released, Unpaused
from gitloop.runs.view import view
from gitloop.workers import roster

_jobs = click.option("-j", "--jobs", type=click.IntRange(1, 256), metavar="N", help="Tasks at a time.")
_detach = click.option("--detach", is_flag=True, help="Go on in the background.")


@subcommand
@click.argument("plan", type=FILE, required=False, metavar="[PLAN]", help="A TOML or JSON file.")
@click.option("-m", "--message", metavar="PROMPT", help="A plan of one task.")
@click.option("--worker", metavar="NAME", help="For tasks that name none.")
@click.option("--goal", metavar="TEXT", help="Have a worker write the plan, and show it for approval.")
@click.option("--planner", metavar="NAME", help="Who writes that plan. Default: --worker.")
@click.option("-y", "--yes", is_flag=True, help="Run that plan unseen.")
@_jobs
@click.option("--dry-run", is_flag=True, help="Validate the plan and show its order.")
@click.option("--mermaid", is_flag=True, help="A dry run, as a Mermaid flowchart.")
@_detach
@click.option("--serve", is_flag=True, help="Show it on the dashboard.")
@click.option(
    "--isolation", type=click.Choice(get_args(Mode)), metavar="MODE", help="At least `sandbox` or `container`, for all."
)
@cluster_option
@target_option
def run(
    reply: Reply,
    plan: Path | None,
    message: str | None,
    worker: str | None,
    goal: str | None,
    planner: str | None,
    yes: bool,
    jobs: int | None,
    dry_run: bool,
    mermaid: bool,
    detach: bool,
    serve: bool,
    isolation: Mode | None,
    cluster: str | None,
    target: str | None,
) -> None:
    """Take a plan of dependent tasks to a green target, with parallel workers."""
    if sum(each is not None for each in (plan, message, goal)) != 1:
        raise UsageError("bad-usage", "Give one of a plan file, -m PROMPT and --goal TEXT.", "git loop run -h")
    if goal is None and (planner or yes):
        raise UsageError("bad-usage", "--planner and --yes go with --goal.", "git loop run -h")
    if goal is not None and not (goal.strip() and (planner or worker)):
        raise UsageError(
            "bad-usage", f"--goal needs a text, and --worker or --planner{roster.hint()}.", "git loop run -h"
        )
    if isolation == "vm":
        raise UsageError("bad-usage", f"{NO_VM}, under [container].", load.EDIT_CONFIG)
    repo = begin()
    recovery.refuse_from_inside(repo)
    where = site.choose(repo, cluster, isolation)
    target = targets.choose(repo, target)
    tip = targets.tip(repo, target)
    config = load.config_or_default(repo, target)
    if goal is not None:
        load.require(repo, target, tip)  # before anything is spent
        loaded, path, spent = planning.draft(repo, config, target, tip, goal, planner or worker or "", worker, where)
        forecast.present(reply, loaded, path)
        if spent:
            reply.say(f"Planning took {spending(spent)}.")
        options = {
            "--target": target != targets.default(repo) and target,
            "--isolation": isolation,
            "--cluster": cluster,
        }
        again = command("git", "loop", "run", path, *(word for pair in options.items() if pair[1] for word in pair))
        if not (yes or dry_run or mermaid or _agrees(reply)):
            raise LoopError("plan-unapproved", "The plan waits for your approval. To give it, run the file.", again)
    else:
        loaded = (
            planfile.load(plan, config, where, worker=worker)
            if plan
            else planfile.single(message or "", config, where, worker)
        )
    if dry_run or mermaid:
        forecast.show(reply, loaded, list(trees.entries(repo, tip)), as_mermaid=mermaid)
        return
    with _dashboard(reply, repo, target, stays=detach) if serve else nullcontext():
        _drive(
            reply,
            controls.begin(repo, loaded, target, jobs or controls.DEFAULT_JOBS, cluster, isolation),
            jobs,
            detach=detach,
            resume=False,
        )


@subcommand
@click.argument(
    "name",
    required=False,
    metavar="[RUN]",
    help="Default: the newest that is unfinished.",
    shell_complete=completion.runs,
)
@_jobs
@_detach
@cluster_option
@run_option
def resume(
    reply: Reply, name: str | None, jobs: int | None, detach: bool, cluster: str | None, run: str | None
) -> None:
    """Go on with a run that is paused, halted, failed or crashed."""
    repo = begin()
    recovery.refuse_from_inside(repo)
    log = eventlog.choose(repo, name or run, to_resume=True)
    if not log.state.complete:
        controls.relocate(log, cluster)
    if log.supervisor and log.state.paused and not log.state.stopped:
        log.append(Unpaused())
        reply.data = msgspec.structs.asdict(view(log))
        reply.line(f"✓ Run {log.id} goes on.")
    elif log.state.complete and not log.supervisor:
        run_display.summarise(reply, view(log))
    else:
        _drive(
            reply, log, jobs, detach=detach, resume=bool(log.state.generation or log.state.stopped or log.state.paused)
        )


@contextmanager
def _dashboard(reply: Reply, repo: Repo, target: str, *, stays: bool) -> Iterator[None]:
    from gitloop.web import server

    with server.beside(repo, target, stays=stays) as found:
        reply.say(f"The dashboard is at {found.url}" + " until `git loop serve --stop`" * stays)
        try:
            yield
        finally:
            reply.data["url"] = found.url


def _agrees(reply: Reply) -> bool:
    with suppress(click.Abort):
        return sys.stdin.isatty() and not reply.as_json and click.confirm("Run it?", err=True)
    return False


def _drive(reply: Reply, log: EventLog, jobs: int | None, *, detach: bool, resume: bool) -> None:
    reply.data = {"run": log.id}
    supervisor.refuse_if_owned(log)
    if detach:
        background.detach(log, jobs=jobs, resume=resume)
        reply.data = msgspec.structs.asdict(view(log))
        reply.line(f"✓ Run {log.id} goes on in the background.")
        reply.suggest(log.command("tail", "-f"))
        return
    try:
        with run_display.following(reply, log, len(log.events) if resume else 0) as observe:
            supervisor.supervise(log, observe, jobs=jobs, resume=resume)
    except KeyboardInterrupt:
        run_display.summarise(reply, view(log))
        reply.fail(
            LoopError(
                "interrupted", "Interrupted. The workers are stopped, and their work is kept.", log.command("resume")
            ),
            130,
        )
    else:
        run_display.summarise(reply, view(log))


@subcommand
@click.argument(
    "name",
    required=False,
    metavar="[TASK]",
    help="Its worker's output. Default: the run's events.",
    shell_complete=completion.run_tasks,
)
@click.option("-n", "--lines", type=click.IntRange(1), default=40, metavar="N", help="How many of the last lines.")
@click.option("-f", "--follow", is_flag=True, help="Go on until the task or run ends.")
@run_option
def tail(reply: Reply, name: str | None, lines: int, follow: bool, run: str | None) -> None:
    """Show a run's latest events, or a worker's latest output."""
    log = eventlog.choose(Repo.discover(), run, name)
    task = controls.task_id(log, name) if name is not None else None
    source = _Output(log, task) if task else _Events(log)
    shown = deque(source.read(), maxlen=lines)
    reply.data = {"run": log.id, "task": task}
    if shown:
        reply.line("\n".join(shown))
    else:
        reply.say(f"The worker of {task} has printed nothing.")
    while follow and source.goes_on():
        time.sleep(0.2)
        log.refresh()
        for line in source.read():
            shown.append(line)
            reply.line(line)
    reply.data["lines"] = list(shown)


class _Events:
    def __init__(self, log: EventLog) -> None:
        self.log, self.seen = log, 0

    def read(self) -> list[str]:
        news, self.seen = self.log.events[self.seen :], len(self.log.events)
        lines = [f"{event.at[11:19]} {text}" for event in news if (text := describe(self.log, event))]
        ended = news and isinstance(news[-1], Released)
        return [*lines, f"{news[-1].at[11:19]} {headline(view(self.log))}"] if ended else lines

    def goes_on(self) -> bool:
        return self.log.supervisor is not None


class _Output:
    def __init__(self, log: EventLog, task: str) -> None:
        self.log, self.task = log, task
        self.offsets: dict[str, int] = {}

    def read(self) -> list[str]:
        state = self.log.state.tasks.get(self.task)
        lines = []
        for who, path in live.logs(self.log.repo, state).items() if state else ():
            with path.open("rb") as file:
                file.seek(self.offsets.get(path.name, 0))
                text = file.read().decode(errors="replace")
                self.offsets[path.name] = file.tell()
            lines += [f"{who}: " * bool(who) + line for line in without_escapes(text).splitlines()]
        return lines

    def goes_on(self) -> bool:
        state = self.log.state.tasks.get(self.task)
        return self.log.supervisor is not None and state is not None and state.state in ("pending", "running")
