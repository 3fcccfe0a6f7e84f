"""What any worker is given, and what comes back."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from gitloop.checks import services
from gitloop.checks.run import log
from gitloop.checks.run.redact import Redactor, without_paths
from gitloop.execution.job import NO_ISOLATION, Job, Monitor, ReadyIsolation
from gitloop.execution.site import Need, Site
from gitloop.git import worktrees
from gitloop.git.cli import job_environment
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.policy.config import Budget, Config, Limited, Service, WorkerConfig
from gitloop.policy.values import Command, size_in_bytes
from gitloop.receipts.record import Usage, Worker
from gitloop.toolchains import environment
from gitloop.workers import budget, roster
from gitloop.workers.limits import Limits, Sample
from gitloop.workers.tally import Conversation


class Terms(NamedTuple):
    """On which a worker does one job: its settings, its budget, and what it needs of a machine."""

    name: str
    worker: WorkerConfig
    allowed: budget.Envelope
    site: Site
    need: Need

    def for_receipt(self, usage: Usage | None = None) -> Worker:
        model = self.worker.model if self.worker.agent else None
        return Worker(self.name, model, usage=usage, agent=self.worker.agent, budget=self.allowed)


def terms_for(
    config: Config, name: str, worker: WorkerConfig, where: Site, task: Limited, for_repairs: Budget | None = None
) -> Terms:
    allowed = budget.envelope(config, worker, task.budget, for_repairs)
    spec = config.isolation(worker.isolation, where.isolation)
    memory = allowed.get("memory")
    if spec.mode == "container" and memory and memory.applied:  # gitloop may not see a container's processes
        limit = int(memory.applied)
        spec = replace(spec, memory=min(limit, size_in_bytes(spec.memory or limit)))
    need = Need(spec, worker.resources | task.resources, roster.program_on_path(worker, spec))
    return Terms(name, worker, allowed, where, need)


class Order(NamedTuple):
    terms: Terms
    worktree: Worktree
    variables: dict[str, str]
    brief: Path
    log: Path
    limits: Limits
    secret_files: list[Path]
    base: str  # where the work began, for an agent that starts afresh
    on_sample: Callable[[Sample], None]
    commands: tuple[str, ...] = ()  # that an agent may run
    read_only: bool = False
    conversation: Conversation | None = None
    isolation: ReadyIsolation = NO_ISOLATION
    conflicts: tuple[str, ...] = ()
    services: dict[str, Service] = {}

    @property
    def label(self) -> str:
        return f"{self.terms.name} is reading" if self.read_only else "working"


class Report(NamedTuple):
    worker: Worker
    code: str | None = None  # why it failed
    reason: str = ""
    tail: str = ""
    duration_ms: int = 0
    result: dict[str, Any] = {}  # what it says, redacted and unchecked
    message: str | None = None  # an agent's last
    may_retry: bool = False
    conversation: Conversation | None = None
    limit: str | None = None  # the key of the budget that stopped it
    denied: tuple[str, ...] = ()  # edits that were refused, or failed
    retry_at: int | None = None  # when its rate limit ends


class Launcher:
    """Starts an order's commands, with their variables and isolation."""

    def __init__(self, repo: Repo, order: Order, scratch: Path) -> None:
        self.repo = repo
        self.order = order
        self.root = order.worktree.path
        self.scratch = scratch
        # An isolated worker can't see gitloop's folder.
        brief = Path(shutil.copy(order.brief, scratch / "brief.md")) if order.isolation.isolates else order.brief
        own = {"PWD": str(self.root), "GITLOOP_WORKER": str(repo.common), "GITLOOP_BRIEF": str(brief)}
        env = environment.kept_apart(job_environment() | order.variables, self.root) | own
        # The tests that a worker runs must see its own edits, as the gate's see the candidate.
        self.env = environment.to_gate(env, worktrees.every(repo), self.root)
        self.redactor = Redactor(self.env, order.secret_files)

    def job(
        self, command: Command, env: dict[str, str], timeout: float, stdin: Path, stderr: Path | None = None
    ) -> Job:
        return Job(
            repo=self.repo,
            isolation=self.order.isolation,
            command=command,
            cwd=self.root,
            env=env,
            timeout=timeout,
            stdin=stdin,
            stderr=stderr,
            scratch=self.scratch,
        )

    def run(self, job: Job, monitor: Monitor, translate: Callable[[bytes], bytes] = bytes) -> log.Logged:
        """With the order's services."""
        order = self.order
        with services.prepared(order.services, job, self.redactor.redact) as served:
            monitor = served.worker_monitor(monitor)
            logged = log.run(order.log, served.job, self.redactor, order.label, monitor, translate)
        for failure in served.given_up:
            log.with_addition(logged, b"[%s]\n%s\n" % (failure.reason.encode(), failure.output))
        return logged

    def stored(self, text: str) -> str:
        """`text` as it may be stored: valid UTF-8, with no secrets and no paths of this machine."""
        valid = text.replace("\0", "").encode(errors="replace").decode()
        return without_paths(self.redactor.text(valid), self.root)
