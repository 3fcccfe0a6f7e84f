"""Ask a worker something. It reads a throwaway checkout, so nothing that it writes can last."""

from collections import deque
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from gitloop.checks.run import gate_worktree, log
from gitloop.checks.run.copies import Copies
from gitloop.errors import Blocked
from gitloop.execution import needs, site
from gitloop.execution.site import Site
from gitloop.git import worktrees
from gitloop.git.repo import Repo
from gitloop.policy.config import Config, Limited, WorktreeConfig
from gitloop.receipts.record import Usage
from gitloop.records import readable
from gitloop.workers import budget, placed, roster
from gitloop.workers.briefing import how_to_answer
from gitloop.workers.limits import Sample
from gitloop.workers.order import Order, Report, Terms, terms_for


class Meter:
    """What may still be spent in all, and who is told of it. A run has its own kind."""

    def left(self) -> dict[str, float]:
        return {}

    def add(self, usage: Usage | None) -> None:
        pass


class Question(NamedTuple):
    """About a commit."""

    commit: str
    title: str
    text: str
    form: str  # shows the JSON that an answer must have
    role: str
    key: str = ""  # of the answer, the one that is voted on
    choices: tuple[str, ...] = ()
    view: str | None = None  # what to check out, if not `commit`


def terms_of(config: Config, name: str, where: Site) -> Terms:
    return terms_for(config, name, roster.find(config, name, where), where, Limited())


class Consulting:
    def __init__(
        self, repo: Repo, config: Config, target: str, meter: Meter | None = None, where: Site | None = None
    ) -> None:
        self.repo = repo
        self.config = config
        self.target = target
        self.meter = meter or Meter()
        self.site = where or site.choose(repo)

    def validate(self, name: str) -> None:
        needs.prepare(self.repo, self.site, [terms_of(self.config, name, self.site).need])

    def ask(self, name: str, question: Question, variables: dict[str, str] | None = None, among: int = 1) -> Report:
        """`among` are asked at once, and share what may be spent."""
        repo = self.repo
        terms = terms_of(self.config, name, self.site)
        own = budget.limits(Limited(), terms.worker, terms.allowed)
        limits = own.within({key: left / among for key, left in self.meter.left().items()})
        key = limits.used_up()
        if key:
            raise Blocked("over-budget", f"the run's budget.{key} is used up, so {name} can't be asked")
        secret_files = list(Copies.of(repo, self.target, self.config.worktree.copy).paths.values())
        with (
            gate_worktree.lease(repo, gate_worktree.FOR_READERS) as gate,
            TemporaryDirectory(prefix="gitloop-brief-") as folder,
        ):
            shown = question.view or question.commit
            gate.prepare(shown, WorktreeConfig(), Copies(gate.path))
            worktree = worktrees.at(repo, gate.path)
            assert worktree
            brief = Path(folder, "brief.md")
            ending = f"This checkout is for reading: change nothing. {how_to_answer(terms.worker)}\n{question.form}"
            brief.write_bytes(readable(f"{question.text.rstrip()}\n\n## Your answer\n\n{ending}\n").encode())
            samples = deque[Sample](maxlen=1)
            order = Order(
                terms=terms,
                worktree=worktree,
                variables=(variables or {}) | {"GITLOOP_ROLE": question.role},
                brief=brief,
                log=log.new_path(repo, name),
                limits=limits,
                secret_files=secret_files,
                base=shown,
                on_sample=samples.append,
                read_only=True,
            )
            try:
                report = placed.perform(repo, self.config, self.target, order)
            except KeyboardInterrupt:
                self.meter.add(samples[0].usage if samples else None)
                raise
        self.meter.add(report.worker.usage)
        return report
