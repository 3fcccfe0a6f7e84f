"""What a person can ask of a run. Each is an event, so none needs a living supervisor."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from gitloop.checks.checker import needs_of
from gitloop.checks.run.redact import Redactor
from gitloop.errors import Blocked, LoopError, UsageError, command, did_you_mean, listing
from gitloop.execution import needs, site
from gitloop.execution.site import Site
from gitloop.gate.holds import refuse_if_changed
from gitloop.git import refs
from gitloop.git import remote as remotes
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.landing import recovery
from gitloop.policy import load
from gitloop.policy.config import Config
from gitloop.policy.isolation import Mode
from gitloop.process import locks
from gitloop.publish import upstream
from gitloop.publish.journal import unfinished_landings
from gitloop.receipts.record import Via, Worker
from gitloop.records import new_id, now, readable
from gitloop.runs.plan import planfile
from gitloop.runs.plan.schema import MANUAL, Plan
from gitloop.runs.state import eventlog, landed, live, schedule
from gitloop.runs.state import events as e
from gitloop.runs.state.eventlog import EventLog
from gitloop.runs.state.run_task import RunTask
from gitloop.runs.supervise import brief, workspace
from gitloop.tasks import record, task_locks
from gitloop.tasks.record import Task

DEFAULT_JOBS = 4
_HALT_TIMEOUT = 60.0


class Handed(NamedTuple):
    id: str
    task: Task
    worktree: Worktree
    brief: str
    brief_path: Path


def begin(
    repo: Repo,
    plan: Plan,
    target: str,
    jobs: int,
    cluster: str | None = None,
    isolation: Mode | None = None,
    sharing: Literal["push", "propose"] | None = None,
) -> EventLog:
    repo.identity()  # or every task would fail at its commit
    tip = _first_commit(repo, target, sharing)
    policy = load.require(repo, target, tip)
    _require_site(repo, plan, policy.config, site.choose(repo, cluster, isolation))
    name = f"r{new_id()[:6]}"
    proposes_to = target if sharing == "propose" else None
    if proposes_to:
        target = f"loop-{name}"
        refs.write(repo, f"refs/heads/{target}", tip, "", reason="gitloop: run")
    return EventLog.create(
        repo,
        e.Started(
            at=now(eventlog.last_event(repo, *each).at for each in repo.refs(eventlog.PREFIX).items()),
            run=name,
            plan=plan,
            target=target,
            base=tip,
            policy=policy.hash,
            jobs=jobs,
            isolation=isolation,
            cluster=cluster,
            push=sharing == "push",
            proposes_to=proposes_to,
        ),
    )


def _first_commit(repo: Repo, target: str, sharing: Literal["push", "propose"] | None) -> str:
    """A remote or a login that doesn't work shows here, before anything is spent."""
    if sharing == "propose":
        from gitloop.publish.forges.choose import forge_of

        remote = remotes.choose(repo, target)
        forge = forge_of(repo, remote)
        if forge:
            next(forge.open_pull_requests(target), None)
        return upstream.fetch_tip(repo, remote, target)
    if sharing == "push":
        with recovery.holding_queue(repo):
            upstream.catch_up(repo, remotes.choose(repo, target), target)
    elif targets.followed(repo, target) != targets.tip(repo, target):
        with recovery.holding_queue(repo):
            upstream.follow_as_fetched(repo, target)
    return targets.tip(repo, target)


def _require_site(repo: Repo, plan: Plan, config: Config, where: Site) -> None:
    """Before any work starts."""
    of_workers = [need for task in plan.task for need in planfile.needs_of(plan, task, config, where)]
    needs.prepare(repo, where, [*of_workers, *needs_of(config, where)])


def relocate(log: EventLog, cluster: str | None) -> None:
    """Before a run goes on: make sure of where it runs, which may be another cluster now."""
    run = log.state
    left = [task for task in run.plan.task if run.tasks[task.id].state not in ("done", "skipped")]
    where = site.choose(log.repo, run.cluster if cluster is None else cluster, run.isolation)
    _require_site(log.repo, replace(run.plan, task=left), load.current(log.repo, run.target).config, where)
    if cluster is not None:
        log.append(e.Moved(cluster=cluster))


def task_id(log: EventLog, name: str) -> str:
    """By its id in the plan, or by its full name."""
    for each in (name, name.removeprefix(record.BRANCHES).removeprefix(f"{log.id}-")):
        if each in log.state.tasks:
            return each
    message = f'Run {log.id} has no task "{name}"{did_you_mean(name, log.state.tasks)}.'
    raise UsageError("unknown-task", message, "git loop status")


def _asked_about(log: EventLog, name: str | None) -> str:
    if name is not None:
        return task_id(log, name)
    waiting = [each for each, task in log.state.tasks.items() if task.awaits_approval]
    if not waiting:
        raise LoopError("not-applicable", f"Run {log.id}: no task is waiting for approval.", "git loop status")
    if len(waiting) > 1:
        raise UsageError("bad-usage", f"Several tasks are waiting: {listing(waiting)}. Name one.", "git loop status")
    return waiting[0]


def _note(text: str | None) -> str:
    return Redactor(os.environ).text(text or "")


def _require_head_seen(log: EventLog, name: str, seen: str | None) -> str | None:
    """The commit that the task waits with. `seen` is the one that the person looked at."""
    outcome = log.state.tasks[name].outcome
    head = outcome.head if outcome else seen
    refuse_if_changed(name, head, seen)
    return head


def approve(log: EventLog, name: str | None, via: Via, seen: str | None = None) -> str:
    name = _asked_about(log, name)
    log.append(e.Approved(task=name, by=log.repo.identity(), head=_require_head_seen(log, name, seen), via=via))
    return name


def reject(log: EventLog, name: str | None, note: str, seen: str | None = None) -> str:
    name = _asked_about(log, name)
    _require_head_seen(log, name, seen)
    log.append(e.Rejected(task=name, note=_note(note) or "A person rejected the change."))
    return name


def set_aside(log: EventLog, name: str, state: Literal["blocked", "skipped"], note: str | None) -> str:
    name = task_id(log, name)
    if any(each.change.name == log.state.name(name) for each in unfinished_landings(log.repo)):
        message = f"Too late: {name} has passed its checks and is going onto {log.state.target}. It can be rolled back."
        raise LoopError("not-applicable", message, command("git", "loop", "rollback", log.state.name(name)))
    log.append(e.SetAside(task=name, state=state, note=_note(note)))
    _wait_until(lambda: not task_locks.is_worked_on(log.repo, log.state.name(name)))
    return name


def rework(log: EventLog, name: str, note: str | None) -> str:
    name = task_id(log, name)
    log.append(e.Reworked(task=name, note=_note(note)))
    return name


def replan(log: EventLog, source: Path | dict[str, Any]) -> None:
    run = log.state
    done = {name: run.graph.tasks[name] for name, task in run.tasks.items() if task.state == "done"}
    config = load.current(log.repo, run.target).config
    where = log.site
    plan = planfile.load(source, config, where, fallback=run.plan.worker, landed=done)
    _require_site(log.repo, plan, config, where)
    log.append(e.Replanned(plan=plan))


def halt(log: EventLog) -> None:
    """Returns when the workers are gone."""
    log.append(e.Halted(code="halted", reason="the run was halted"))

    def has_stopped() -> bool:
        log.refresh()
        return not log.supervisor

    _wait_until(has_stopped)


def _wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _HALT_TIMEOUT
    while not condition():
        if time.monotonic() > deadline:
            raise Blocked(
                "still-stopping", "That is recorded, but the run has not stopped within a minute.", "git loop status"
            )
        time.sleep(0.05)


def hand_out(log: EventLog) -> Handed:
    """Give a person the next manual task that is ready."""
    repo, run = log.repo, log.state
    with locks.hold(repo.lock(f"next-{log.id}")):
        landed.reconcile(log)
        name = next(schedule.next_manual(run), None)
        if not name:
            held = [
                run.name(each) for each, task in run.tasks.items() if (task.state, task.code) == ("running", "manual")
            ]
            taken = f" Already handed out: {listing(held)}." if held else ""
            raise LoopError("nothing-ready", f"Run {log.id} has no manual task ready.{taken}", "git loop status")
        log.refuse_if_objected(e.Claimed(task=name), log.command("resume"))
        config = load.current(repo, run.target).config
        manual = RunTask(log, name)
        attempt = manual.state.attempts + 1
        workspace.require_red(manual, config)
        space = workspace.ensure(manual)
        conflicts = workspace.catch_up(manual, space)
        text = readable(brief.write(manual, config, attempt, list(conflicts), None, manual.state.failure))
        assignment = replace(workspace.assignment_for(manual), attempt=attempt, worker=Worker(MANUAL))
        task = workspace.assign(repo, space.task, assignment)
        path = live.write_brief(repo, log.id, name, text)
        log.append(e.Claimed(task=name))
    return Handed(name, task, space.worktree, text, path)
