"""A run as a person or a script sees it."""

import math
import time

from msgspec import Struct

from gitloop.errors import command
from gitloop.execution.site import UNREACHABLE
from gitloop.receipts.record import Usage
from gitloop.runs.state import live, schedule
from gitloop.runs.state.eventlog import EventLog
from gitloop.runs.state.run_state import NEED_UNFINISHED, RunState, TaskState
from gitloop.tasks.record import branch_named
from gitloop.workers import budget


class TaskView(Struct, kw_only=True):
    id: str
    name: str
    state: str
    attempts: int
    commit: str | None
    code: str | None
    reason: str
    receipt: str | None
    files: list[str]
    output: str
    seconds: float
    phase: str | None = None
    line: str | None = None
    cpu: float | None = None
    memory: int | None = None
    model: str | None = None
    usage: Usage | None = None
    next: list[str] = []


class RunView(Struct, kw_only=True):
    run: str
    state: str
    goal: str
    target: str
    revision: int
    generation: int
    jobs: int
    approval: str
    pid: int | None
    code: str | None
    reason: str
    active_seconds: float
    eta_seconds: float | None
    usage: Usage | None
    tasks: list[TaskView]
    next: list[str]


def view(log: EventLog) -> RunView:
    run = log.state
    pid = log.supervisor
    tasks = [_task(log, name, task, supervised=pid is not None) for name, task in run.tasks.items()]
    state, code, reason = _run_state(run, tasks, pid)
    # There is no telling how long a person takes.
    unattended = state == "running" and not any(task.state == "waiting" or task.code == "manual" for task in tasks)
    left = schedule.seconds_left(run, {task.id: task.seconds for task in tasks if task.phase}) if unattended else None
    next_step = log.command("tail", "-f") if state == "running" else _resume_command(log)
    return RunView(
        run=run.id,
        state=state,
        goal=run.plan.goal,
        target=run.target,
        revision=run.revision,
        generation=run.generation,
        jobs=run.jobs,
        approval=run.plan.approval,
        pid=pid,
        code=code,
        reason=reason,
        active_seconds=run.active_ms / 1000,
        eta_seconds=None if left is None else round(left, 1),
        usage=run.spent,
        tasks=tasks,
        next=[] if run.complete else [next_step],
    )


def _run_state(run: RunState, tasks: list[TaskView], pid: int | None) -> tuple[str, str | None, str]:
    """Its state, with a code and a reason."""
    if run.complete:
        return "done", None, ""
    if pid and not run.stopped:
        return "paused" if run.paused else "running", None, ""
    code, reason = run.stopped or (None, "")
    if code in ("halted", "interrupted", "budget", "crash-loop", UNREACHABLE):
        return "halted", code, reason
    failed = next((task for task in tasks if task.state == "failed"), None)
    if failed:
        return "failed", failed.code, f"{failed.id} failed"
    return "stopped", "unfinished", "its supervisor died" if run.lease else "tasks are left"


def _task(log: EventLog, name: str, task: TaskState, *, supervised: bool) -> TaskView:
    run = log.state
    last = task.outcome if task.state in ("done", "waiting") else task.failure
    shown = TaskView(
        id=name,
        name=run.name(name),
        state=task.state,
        attempts=task.attempts,
        commit=last.commit if last else None,
        code=task.code,
        reason=task.reason,
        receipt=last.receipt if last else None,
        files=last.files if last else [],
        output=last.output if last else "",
        seconds=task.duration_ms / 1000,
        usage=task.spent,
        next=_next(log, name, task, supervised),
    )
    if task.turn and not supervised:
        shown.state = "pending"
        shown.reason = "its supervisor died"
    elif task.turn:
        _add_progress(shown, live.of_turn(log.repo, run.id, run.graph.tasks[name], task.turn))
    elif task.state == "pending" and not task.reason:
        needs = [need for need in run.graph.tasks[name].needs if run.tasks[need].state != "done"]
        if needs:
            shown.reason = f"it needs {', '.join(needs[:3])}"
        elif not supervised:
            shown.reason = "not started"
    return shown


def _add_progress(shown: TaskView, snapshots: list[live.Snapshot]) -> None:
    if not snapshots:
        shown.phase = "starting"
        return
    own = snapshots[0]
    shown.phase = own.phase
    shown.cpu = own.cpu
    shown.memory = own.memory
    shown.model = own.model
    shown.line = next((snapshot.line for snapshot in snapshots if snapshot.line), "")
    shown.seconds = round(shown.seconds + max(time.time() - own.began, 0), 1)
    shown.usage = budget.total([shown.usage, *(snapshot.usage for snapshot in snapshots)])


def _next(log: EventLog, name: str, task: TaskState, supervised: bool) -> list[str]:
    run = log.state
    match task.state, task.code:
        case "done", _:
            return [] if run.graph.tasks[name].land else [command("git", "loop", "land", run.name(name))]
        case "waiting", "manual":
            return [log.command("next")]
        case "running", "manual":
            return [command("git", "loop", "land", run.name(name))]
        case "waiting", _:
            return [command("git", "diff", f"{run.target}...{branch_named(log.repo, run.name(name))}")]
        case "blocked" | "skipped", code if code != NEED_UNFINISHED:
            return [log.command("rework", name)]
        case "failed", _:
            again = log.command("rework", name) if supervised else _resume_command(log)
            return [log.command("tail", name), again] if task.logs else [again]
    return [] if supervised or run.complete else [_resume_command(log)]


def _resume_command(log: EventLog) -> str:
    run = log.state
    is_out_of_time = run.active_ms / 1000 >= run.plan.budget.amounts().get("time", math.inf)
    if is_out_of_time or any(left <= 0 for left in run.budget_left().values()):
        ask = "printf 'The plan, with a larger budget: ' && read -r plan"
        return f'{ask} && git loop replan "$plan" --run {run.id} && {log.command("resume")}'
    spent = [name for name, task in run.tasks.items() if (task.state, task.code) == ("failed", "over-budget")]
    return " && ".join([*(log.command("rework", name) for name in spent), log.command("resume")])
