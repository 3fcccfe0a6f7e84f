"""A run's events are in git, and may be pushed. So its plan is stored redacted, and kept whole beside its logs."""

import os
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from gitloop import files, progress
from gitloop.checks.redact import Redactor
from gitloop.git.repo import Repo
from gitloop.records import encode
from gitloop.runs.events import Event, Replanned, Started
from gitloop.runs.plan import Plan

_FREE_TEXT = ("goal", "prompt", "run", "checks")


def _whole_plan(repo: Repo, run: str, event: Event) -> Path:
    return repo.live / "runs" / run / f"plan-{event.id}.json"


def for_storing(repo: Repo, run: str, event: Event) -> Event:
    if not isinstance(event, Started | Replanned):
        return event
    whole = msgspec.to_builtins(event.plan)
    redacted = _redacted(whole, Redactor(os.environ), is_text=False)
    if redacted == whole:
        return event
    files.write_atomically(_whole_plan(repo, run, event), encode(whole), 0o600)
    plan = msgspec.convert(redacted, Plan)
    if [task.checks for task in plan.task] != [task.checks for task in event.plan.task]:
        progress.warn("A task's `checks` hold what looks like a secret, and its record keeps that. Use a variable.")
    return replace(event, plan=plan)


def _redacted(value: Any, redactor: Redactor, *, is_text: bool) -> Any:
    if isinstance(value, dict):
        return {key: _redacted(each, redactor, is_text=key in _FREE_TEXT) for key, each in value.items()}
    if isinstance(value, list):
        return [_redacted(each, redactor, is_text=is_text) for each in value]
    return redactor.text(value) if is_text and isinstance(value, str) else value


def as_given(repo: Repo, run: str, event: Event) -> Event:
    path = _whole_plan(repo, run, event) if isinstance(event, Started | Replanned) else None
    return replace(event, plan=msgspec.json.decode(path.read_bytes(), type=Plan)) if path and path.exists() else event
