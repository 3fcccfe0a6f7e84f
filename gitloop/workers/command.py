"""A worker that is a command: the brief goes in, and it may leave a result."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from gitloop import files, progress
from gitloop.checks import log, redirect
from gitloop.checks.redact import Redactor, without_paths
from gitloop.execution.local import Job
from gitloop.git import worktrees
from gitloop.git.cli import scrubbed_environment
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.policy import document
from gitloop.policy.values import Command
from gitloop.receipts.record import Claimed, RunPlace
from gitloop.workers.limits import Limits, Sample, Watcher

TRY_AGAIN = 75  # EX_TEMPFAIL
_LARGEST_RESULT = 1 << 20


class Order(NamedTuple):
    place: RunPlace
    attempt: int
    worktree: Worktree
    port: int
    brief: Path
    log: Path
    limits: Limits
    secret_files: list[Path]


class Report(NamedTuple):
    code: str | None  # why it failed
    reason: str
    tail: str
    duration_ms: int
    claimed: Claimed | None
    may_retry: bool


def run(repo: Repo, command: Command, order: Order, on_sample: Callable[[Sample], None]) -> Report:
    root, result = order.worktree.path, order.brief.with_suffix(".result.json")
    files.remove(result)
    env = scrubbed_environment() | {
        "PWD": str(root),
        "GITLOOP_WORKER": str(repo.common),
        "GITLOOP_RUN": order.place.id,
        "GITLOOP_TASK": order.place.task,
        "GITLOOP_ATTEMPT": str(order.attempt),
        "GITLOOP_PORT": str(order.port),
        "GITLOOP_BRIEF": str(order.brief),
        "GITLOOP_RESULT": str(result),
    }
    # The tests that a worker runs must see its own edits, as the gate's see the candidate.
    env = redirect.to_gate(env, worktrees.every(repo), root)
    redactor = Redactor(env, order.secret_files)
    limits = order.limits
    allowed = min(limits.timeout, limits.time or limits.timeout)
    job = Job(redirect.keep_site(command), root, env, allowed, order.brief)
    logged = log.run(order.log, job, redactor, "working", Watcher(order.limits, order.worktree, on_sample))
    exit = logged.exit
    key = "timeout" if allowed == limits.timeout else "budget.time"
    reasons = {
        "timeout": f"the worker reached its {key} after {allowed:.4g} s",
        "stalled": f"the worker printed and changed nothing for {limits.stall or 0:.3g} s",
        "memory": f"the worker used more than {(limits.memory or 0) / 1e6:.0f} MB of memory",
        "worker-failed": f"the worker failed ({exit.failure})",
    }
    code = exit.stopped or ("worker-failed" if exit.failure else None)

    def stored(text: str) -> str:
        return without_paths(redactor.text(text), root)

    claimed = _read_result(result, stored)
    reason = stored(reasons[code]) if code else ""
    return Report(
        code, reason, stored(logged.tail), exit.duration_ms, claimed, exit.status == TRY_AGAIN and not exit.stopped
    )


def _read_result(path: Path, stored: Callable[[str], str]) -> Claimed | None:
    """The work is judged by the checks, so a result that can't be read is only a warning."""
    if not path.is_file():
        return None
    try:
        if path.stat().st_size > _LARGEST_RESULT:
            raise document.Invalid("it is larger than 1 MiB")
        said = document.parse_json(path.read_bytes())
        if isinstance(said, dict):
            said = {key: said[key] for key in Claimed.__struct_fields__ if said.get(key) is not None}
            said |= {"risks": [said["risks"]]} if isinstance(said.get("risks"), str) else {}
        # NaN is Python's addition to JSON, and other readers of receipts would fail on it.
        return document.convert(json.loads(json.dumps(_clean(said, stored)), parse_constant=str), Claimed)
    except (document.Invalid, RecursionError) as error:
        progress.warn(f"its result file was ignored: {error}")
        return None


def _clean(value: Any, stored: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {_clean(key, stored): _clean(item, stored) for key, item in value.items()}
    if isinstance(value, list):
        return [_clean(item, stored) for item in value]
    return stored(value.encode(errors="replace").decode()) if isinstance(value, str) else value
