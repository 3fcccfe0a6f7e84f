"""The control API: each route's body, and what it calls."""

import json
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from gitloop.checks.run import log as logs
from gitloop.errors import Blocked, LoopError, UsageError
from gitloop.execution import site
from gitloop.gate import holds
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.policy import load
from gitloop.runs import controls
from gitloop.runs.plan import planfile
from gitloop.runs.plan.schema import ApprovalMode
from gitloop.runs.state import eventlog
from gitloop.runs.state.events import ApprovalChanged, Paused
from gitloop.runs.state.view import view
from gitloop.web import stamps

Name = Annotated[str, Meta(pattern=r"\A[^\x00]+\Z", max_length=4096)]
Jobs = Annotated[int, Meta(ge=1, le=256)]
Source = Name | dict[str, Any]  # a file, or the plan itself
_GITLOOP = (sys.executable, "-P", "-m", "gitloop")


class Body(Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class Start(Body):
    plan: Source | None = None
    message: str | None = None
    worker: Name | None = None
    jobs: Jobs = controls.DEFAULT_JOBS
    target: Name | None = None
    isolation: Literal["worktree", "sandbox", "container"] | None = None
    cluster: Name | None = None


class OfRun(Body, kw_only=True):
    run: Name | None = None
    seen: Name | None = None  # the stamp of the run, the task or the held change, as a page showed it


class Resume(OfRun):
    jobs: Jobs | None = None


class Approve(OfRun):
    task: Name | None = None
    head: Name | None = None  # the commit that was looked at


class Reject(Approve):
    note: str = ""


class Rework(OfRun):
    task: Name
    note: str = ""


class Replan(OfRun):
    plan: Source


class Approval(OfRun):
    mode: ApprovalMode


def run(repo: Repo, body: Start) -> object:
    has_plan = body.plan is not None
    has_message = bool((body.message or "").strip())
    if has_plan == has_message:
        raise UsageError("bad-usage", "Give one of a plan and a message.")
    target = targets.choose(repo, body.target)
    config = load.config_or_default(repo, target)
    where = site.choose(repo, body.cluster, body.isolation)
    if body.plan is None:
        plan = planfile.single(body.message or "", config, where, body.worker)
    else:
        plan = planfile.load(_source(body.plan), config, where, worker=body.worker)
    log = controls.begin(repo, plan, target, body.jobs, body.cluster, body.isolation)
    return resume(repo, Resume(run=log.id))


def resume(repo: Repo, body: Resume) -> object:
    """A supervisor forks, which a process with threads must not. It also has to outlive this one."""
    log = eventlog.choose_to_resume(repo, body.run)
    stamps.require_run(log, body.seen, "resume")
    if log.supervisor and not log.state.paused and not log.state.stopped:
        raise LoopError("not-applicable", f"Run {log.id} is going already.")
    argv = [*_GITLOOP, "resume", log.id, "--detach", "--json"]
    if body.jobs:
        argv.append(f"--jobs={body.jobs}")
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, start_new_session=True)
    if not done.stdout:
        raise Blocked("detach-failed", f"The supervisor of {log.id} did not start.", log.command("resume"))
    said = json.loads(done.stdout)
    error = said["error"]
    if error:
        kind = {1: LoopError, 2: UsageError}.get(done.returncode, Blocked)
        raise kind(error["code"], error["message"], *said["next"])
    return said["data"]


def halt(repo: Repo, body: OfRun) -> object:
    log = _run_as_seen(repo, body, "halt")
    controls.halt(log)
    return view(log)


def pause(repo: Repo, body: OfRun) -> object:
    log = _run_as_seen(repo, body, "pause")
    log.append(Paused())
    return view(log)


def approve(repo: Repo, body: Approve) -> object:
    key = _held(repo, body)
    if key:
        verdict = holds.answer(repo, key, body.head, approved="dashboard", seen_stamp=body.seen)
        _in_background(repo, "land", *verdict.options, f"--head={verdict.head}", "--", verdict.name)
        return {"name": verdict.name, "state": "landing"}
    log = _task_as_seen(repo, body, body.task)
    controls.approve(log, body.task, "dashboard", body.head)
    return view(log)


def reject(repo: Repo, body: Reject) -> object:
    key = _held(repo, body)
    if key:
        verdict = holds.answer(repo, key, body.head, approved=None, note=body.note, seen_stamp=body.seen)
        return {"name": verdict.name, "state": "declined"}
    log = _task_as_seen(repo, body, body.task)
    controls.reject(log, body.task, body.note, body.head)
    return view(log)


def rework(repo: Repo, body: Rework) -> object:
    log = _task_as_seen(repo, body, body.task)
    controls.rework(log, body.task, body.note)
    return view(log)


def replan(repo: Repo, body: Replan) -> object:
    log = _run_as_seen(repo, body, "replan")
    controls.replan(log, _source(body.plan))
    return view(log)


def approval(repo: Repo, body: Approval) -> object:
    log = _run_as_seen(repo, body, "approval")
    log.append(ApprovalChanged(mode=body.mode))
    return view(log)


def _run_as_seen(repo: Repo, body: OfRun, control: str) -> eventlog.EventLog:
    log = eventlog.choose(repo, body.run)
    stamps.require_run(log, body.seen, control)
    return log


def _task_as_seen(repo: Repo, body: OfRun, task: str | None) -> eventlog.EventLog:
    log = eventlog.choose(repo, body.run, task)
    stamps.require_task(log, body.seen, controls.task_id(log, task) if task else None)
    return log


def _source(plan: str | dict[str, Any]) -> Path | dict[str, Any]:
    return Path(plan) if isinstance(plan, str) else plan


def _held(repo: Repo, body: Approve) -> str | None:
    """Without a run, the name may be of a change that `land` has held."""
    return None if body.run else holds.key_of(repo, body.task)


def _in_background(repo: Repo, *args: str) -> None:
    with logs.new_path(repo, args[0]).open("wb") as log:
        child = subprocess.Popen(
            [*_GITLOOP, *args], stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
    threading.Thread(target=child.wait, daemon=True).start()


CONTROLS: list[Callable[[Repo, Any], object]] = [run, halt, pause, resume, approve, reject, replan, rework, approval]
