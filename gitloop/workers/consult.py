"""Ask a worker something. It reads a throwaway checkout, so nothing that it writes can last."""

import re
from collections import deque
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from gitloop.checks import gate as gates
from gitloop.checks import log
from gitloop.checks.provision import Copies
from gitloop.errors import Blocked
from gitloop.git import trees, worktrees
from gitloop.git.repo import Repo
from gitloop.policy.config import Budget, Config, Limited, WorkerConfig, WorktreeConfig
from gitloop.receipts.record import Usage
from gitloop.records import readable
from gitloop.workers import agent, budget, command, roster
from gitloop.workers.limits import Sample
from gitloop.workers.order import Order, Report

_LONGEST_DIFF = 200 << 10


def perform(repo: Repo, worker: WorkerConfig, order: Order) -> Report:
    return command.run(repo, worker.run, order) if worker.run else agent.run(repo, worker, order)


class Meter:
    """What may still be spent in all, and who is told of it. A run has its own kind."""

    def left(self) -> dict[str, float]:
        return {}

    def add(self, usage: Usage | None) -> None:
        pass


class Consulting:
    def __init__(self, repo: Repo, config: Config, target: str, meter: Meter | None = None) -> None:
        self.repo, self.config, self.target, self.meter = repo, config, target, meter or Meter()

    def validate(self, name: str) -> None:
        budget.envelope(self.config, roster.find(self.config, name), Budget())

    def ask(
        self,
        name: str,
        role: str,
        commit: str,
        question: str,
        form: str,
        variables: dict[str, str] | None = None,
        among: int = 1,
    ) -> Report:
        """`form` shows the JSON that the answer must have. `among` are asked at once, and share what may be spent."""
        repo, worker = self.repo, roster.find(self.config, name)
        allowed = budget.envelope(self.config, worker, Budget())
        limits = budget.limits(Limited(), worker, allowed).within(
            {key: left / among for key, left in self.meter.left().items()}
        )
        if key := limits.used_up():
            raise Blocked("over-budget", f"the run's budget.{key} is used up, so {name} can't be asked")
        secret_files = list(Copies(repo, self.target, self.config.worktree.copy).paths.values())
        with gates.lease(repo, gates.FOR_READERS) as gate, TemporaryDirectory(prefix="gitloop-brief-") as folder:
            gate.prepare(commit, WorktreeConfig(), Copies(repo, self.target, None))
            worktree, brief = worktrees.at(repo, gate.path), Path(folder, "brief.md")
            assert worktree
            ending = f"This checkout is for reading: change nothing. {how_to_answer(worker)}\n{form}"
            brief.write_bytes(readable(f"{question.rstrip()}\n\n## Your answer\n\n{ending}\n").encode())
            variables, samples = (variables or {}) | {"GITLOOP_ROLE": role}, deque[Sample](maxlen=1)
            order = Order(
                name,
                worktree,
                variables,
                brief,
                log.new_path(repo, name),
                limits,
                secret_files,
                samples.append,
                read_only=True,
            )
            try:
                report = perform(repo, worker, order)
            except KeyboardInterrupt:
                self.meter.add(samples[0].usage if samples else None)
                raise
        self.meter.add(report.worker.usage)
        return report._replace(worker=replace(report.worker, budget=allowed))


def how_to_answer(worker: WorkerConfig) -> str:
    if worker.run:
        return "Write JSON of this form to the file that $GITLOOP_RESULT names:"
    return "End your last message with JSON of this form, on lines of its own, and write nothing after it:"


def sections(title: str, parts: dict[str, str]) -> str:
    return "\n\n".join([f"# {title}", *(f"## {name}\n\n{text}" for name, text in parts.items() if text)]) + "\n"


def fenced(text: str) -> str:
    """Output can't close the fence, and pass for instructions."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}\n{text}\n{fence}" if text else ""


def diff(repo: Repo, old: str, new: str, longest: int = _LONGEST_DIFF) -> str:
    """Fenced. One that is cut says so, and lists every file."""
    text = bytearray()
    for line in repo.plain.lines("diff-tree", "-r", "-p", "-M", "--no-ext-diff", "--no-textconv", old, new):
        text += line[: max(longest + 1 - len(text), 0)]
    shown = fenced(text[:longest].decode(errors="replace").rstrip("\n"))
    if len(text) <= longest:
        return shown
    names = fenced("\n".join(trees.changed_paths(repo, old, new)[:500]))
    return f"{shown}\n\nThat is only the start of the diff. The change touches:\n{names}"
