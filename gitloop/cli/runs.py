"""run, resume and tail."""

import time
from collections import deque
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from gitloop.checks.redact import without_escapes
from gitloop.cli import forecast, run_display
from gitloop.cli.options import Json, Run, Target, begin
from gitloop.cli.reply import Reply
from gitloop.errors import LoopError, UsageError
from gitloop.git import target as targets
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.landing import recovery
from gitloop.policy import load
from gitloop.policy.config import Config
from gitloop.runs import controls, eventlog, planfile, supervisor
from gitloop.runs import detach as background
from gitloop.runs.eventlog import EventLog
from gitloop.runs.events import Released, Unpaused
from gitloop.runs.view import view

DEFAULT_JOBS = 4
Jobs = Annotated[int | None, typer.Option("-j", "--jobs", min=1, max=256, metavar="N", help="Tasks at a time.")]
Detach = Annotated[bool, typer.Option("--detach", help="Go on in the background.")]


def run(
    context: typer.Context,
    plan: Annotated[Path | None, typer.Argument(metavar="PLAN", help="A TOML or JSON file.")] = None,
    message: Annotated[
        str | None, typer.Option("-m", "--message", metavar="PROMPT", help="A plan of one task.")
    ] = None,
    worker: Annotated[str | None, typer.Option("--worker", metavar="NAME", help="For tasks that name none.")] = None,
    jobs: Jobs = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Validate the plan and show its order.")] = False,
    mermaid: Annotated[bool, typer.Option("--mermaid", help="A dry run, as a Mermaid flowchart.")] = False,
    detach: Detach = False,
    target: Target = None,
    json: Json = False,
) -> None:
    """Take a plan of dependent tasks to a green target, with parallel workers."""
    if (plan is None) == (message is None):
        raise UsageError("bad-usage", "Give either a plan file or -m PROMPT.", "git loop run -h")
    repo, reply = begin(context)
    recovery.refuse_from_inside(repo)
    target = targets.choose(repo, target)
    tip = targets.tip(repo, target)
    policy = load.read(repo, tip, f"on {target}")
    config = policy.config if policy else Config()
    loaded = planfile.load(plan, config, worker=worker) if plan else planfile.single(message or "", config, worker)
    if dry_run or mermaid:
        forecast.show(reply, loaded, list(trees.entries(repo, tip)), as_mermaid=mermaid)
    else:
        _drive(reply, controls.begin(repo, loaded, target, jobs or DEFAULT_JOBS), jobs, detach=detach, resume=False)


def resume(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(metavar="RUN", help="Default: the newest that is unfinished.")] = None,
    jobs: Jobs = None,
    detach: Detach = False,
    run: Run = None,
    json: Json = False,
) -> None:
    """Go on with a run that is paused, halted, failed or crashed."""
    repo, reply = begin(context)
    recovery.refuse_from_inside(repo)
    log = eventlog.choose(repo, name or run, to_resume=True)
    if log.supervisor and log.state.paused and not log.state.stopped:
        log.append(Unpaused())
        reply.data = msgspec.structs.asdict(view(log))
        reply.line(f"✓ Run {log.id} goes on.")
    elif log.state.complete and not log.supervisor:
        run_display.summarise(reply, view(log))
    else:
        _drive(reply, log, jobs, detach=detach, resume=True)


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


def tail(
    context: typer.Context,
    name: Annotated[
        str | None, typer.Argument(metavar="TASK", help="Its worker's output. Default: the run's events.")
    ] = None,
    lines: Annotated[int, typer.Option("-n", "--lines", min=1, metavar="N", help="How many of the last lines.")] = 40,
    follow: Annotated[bool, typer.Option("-f", "--follow", help="Go on until the task or run ends.")] = False,
    run: Run = None,
    json: Json = False,
) -> None:
    """Show a run's latest events, or a worker's latest output."""
    reply: Reply = context.obj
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
        lines = [f"{event.at[11:19]} {text}" for event in news if (text := run_display.describe(self.log, event))]
        ended = news and isinstance(news[-1], Released)
        return [*lines, f"{news[-1].at[11:19]} {run_display.headline(view(self.log))}"] if ended else lines

    def goes_on(self) -> bool:
        return self.log.supervisor is not None


class _Output:
    def __init__(self, log: EventLog, task: str) -> None:
        self.log, self.task = log, task
        self.offsets: dict[str, int] = {}

    def read(self) -> list[str]:
        state = self.log.state.tasks.get(self.task)
        if not state or not state.log or not (path := self.log.repo.live / "logs" / Path(state.log).name).exists():
            return []
        with path.open("rb") as file:
            file.seek(self.offsets.get(state.log, 0))
            text = file.read().decode(errors="replace")
            self.offsets[state.log] = file.tell()
        return without_escapes(text).splitlines()

    def goes_on(self) -> bool:
        state = self.log.state.tasks.get(self.task)
        return self.log.supervisor is not None and state is not None and state.state in ("pending", "running")
