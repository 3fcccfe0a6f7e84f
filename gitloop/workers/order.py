"""What any worker is given, and what comes back."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from gitloop.checks.run.redact import Redactor, without_paths
from gitloop.execution.job import NO_ISOLATION, Job, ReadyIsolation
from gitloop.git import worktrees
from gitloop.git.cli import job_environment
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.policy.values import Command
from gitloop.receipts.record import Worker
from gitloop.toolchains import environment
from gitloop.workers.limits import Limits, Sample
from gitloop.workers.tally import Conversation


class Order(NamedTuple):
    name: str
    worktree: Worktree
    variables: dict[str, str]
    brief: Path
    log: Path
    limits: Limits
    secret_files: list[Path]
    on_sample: Callable[[Sample], None] = lambda sample: None
    commands: tuple[str, ...] = ()  # that an agent may run
    read_only: bool = False
    conversation: Conversation | None = None
    base: str | None = None  # where the work began, for an agent that starts afresh
    isolation: ReadyIsolation = NO_ISOLATION
    conflicts: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return f"{self.name} is reading" if self.read_only else "working"


class Report(NamedTuple):
    code: str | None  # why it failed
    reason: str
    tail: str
    duration_ms: int
    worker: Worker
    result: dict[str, Any]  # what it says, redacted and unchecked
    message: str | None = None  # an agent's last
    may_retry: bool = False
    conversation: Conversation | None = None
    limit: str | None = None  # the key of the budget that stopped it
    denied: tuple[str, ...] = ()  # edits that were refused, or failed
    retry_at: int | None = None  # when its rate limit ends


class Setting:
    """Where an order is carried out."""

    def __init__(self, repo: Repo, order: Order, scratch: Path) -> None:
        self.repo = repo
        self.root = order.worktree.path
        self.isolation = order.isolation
        self.scratch = scratch
        # An isolated worker can't see gitloop's folder.
        self.brief = Path(shutil.copy(order.brief, scratch / "brief.md")) if order.isolation.isolates else order.brief
        own = {"PWD": str(self.root), "GITLOOP_WORKER": str(repo.common), "GITLOOP_BRIEF": str(self.brief)}
        env = environment.kept_apart(job_environment() | order.variables, self.root) | own
        # The tests that a worker runs must see its own edits, as the gate's see the candidate.
        self.env = environment.to_gate(env, worktrees.every(repo), self.root)
        self.redactor = Redactor(self.env, order.secret_files)

    def job(
        self, command: Command, env: dict[str, str], timeout: float, stdin: Path, stderr: Path | None = None
    ) -> Job:
        return Job(
            repo=self.repo,
            isolation=self.isolation,
            command=command,
            cwd=self.root,
            env=env,
            timeout=timeout,
            stdin=stdin,
            stderr=stderr,
            scratch=self.scratch,
        )

    def stored(self, text: str) -> str:
        """`text` as it may be stored: valid UTF-8, with no secrets and no paths of this machine."""
        valid = text.replace("\0", "").encode(errors="replace").decode()
        return without_paths(self.redactor.text(valid), self.root)


def why_stopped(code: str, limits: Limits) -> str:
    key = "budget.time" if limits.is_short_of_time else "timeout"
    return {
        "timeout": f"the worker reached its {key} after {limits.seconds:.4g} s",
        "stalled": f"the worker printed and changed nothing for {limits.stall or 0:.3g} s",
        "memory": f"the worker used more than {(limits.memory or 0) / 1e6:.0f} MB of memory",
    }[code]
