"""Several workers try one task, each in a worktree of its own. The best that passes the checks goes on."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from gitloop import progress
from gitloop.checks import log
from gitloop.errors import LoopError, listing
from gitloop.escapes import surface
from gitloop.gate.change import Options, pin
from gitloop.gate.result import Result
from gitloop.git import target as targets
from gitloop.git.worktrees import Worktree
from gitloop.landing.check import check
from gitloop.policy.config import Config
from gitloop.process import forks, locks, signals
from gitloop.receipts.fingerprint import fingerprints
from gitloop.receipts.record import Citation, Contender, Contest
from gitloop.runs import live, workspace
from gitloop.runs.attempt import Attempt, RunMeter, failure_of, judged
from gitloop.runs.eventlog import EventLog
from gitloop.runs.events import Contested, Outcome
from gitloop.tasks import record, remove
from gitloop.tasks.record import Task
from gitloop.workers import council
from gitloop.workers.briefing import diff, fenced, sections
from gitloop.workers.consult import Consulting
from gitloop.workers.council import Matter


class _Entry(NamedTuple):
    contender: Contender
    outcome: Outcome
    changed: bool
    kind: str  # a landing's outcome, or "failed"
    warnings: tuple[str, ...]


def smallest(eligible: list[Contender]) -> Contender:
    """Of equals, the first in the plan. Pure."""
    return min(eligible, key=lambda each: each.lines or 0)


class Contestants:
    def __init__(self, log: EventLog, name: str, turn: str, config: Config) -> None:
        self.log, self.repo, self.run, self.name, self.turn, self.config = log, log.repo, log.state, name, turn, config
        self.spec = self.run.graph.tasks[name]

    def hold(self, task: Task, worktree: Worktree, begin: Callable[[dict[str, str]], None]) -> Outcome | None:
        """Put the winner's work in the task's own worktree. If nobody is eligible, say why."""
        seats = {str(n): worker for n, worker in enumerate(self.spec.compete, 1)}
        number = self.run.tasks[self.name].attempts + 1
        logs = {seat: log.new_path(self.repo, f"{task.name}.{seat}") for seat in seats}
        tries = [partial(self._try, task, seat, worker, number, logs[seat]) for seat, worker in seats.items()]
        begin({f"{seat} {seats[seat]}": path.name for seat, path in logs.items()})
        entries = dict(zip(seats, forks.gather(tries, self.repo.forget_handles), strict=True))
        for entry in entries.values():
            for warning in entry.warnings:
                progress.warn(f"{entry.contender.worker}: {warning}")
        eligible = [entry.contender for entry in entries.values() if entry.contender.eligible]
        # With nothing better, one that waits for an approval goes on, to ask for it. Its checks still have to pass.
        eligible = eligible or [entry.contender for entry in entries.values() if entry.kind == "held"]
        contested = Contested(task=self.name, turn=self.turn, changed=any(entry.changed for entry in entries.values()))
        if not eligible:
            self.log.append(replace(contested, failures={seat: entry.outcome for seat, entry in entries.items()}))
            return _nobody(list(entries.values()))
        contest = self._decide([entry.contender for entry in entries.values()], eligible)
        seat = next(seat for seat, entry in entries.items() if entry.contender.name == contest.winner)
        with signals.uninterrupted():  # or all of it would be paid for again
            task = self._adopt(task, worktree, contest)
            self.log.append(replace(contested, changed=True, winner=seats[seat], seat=seat))
        self._save_the_rest(task, contest)
        return None

    def _try(self, parent: Task, seat: str, worker: str, number: int, log_path: Path) -> _Entry:
        repo, name = self.repo, f"{parent.name}.{seat}"
        beacon = live.Beacon(repo, self.run.id, f"{self.name}.{seat}", self.turn)
        progress.listen(beacon)
        changed = may_retry = may_go_on = False
        with locks.hold(record.work_lock(repo, name)):
            try:
                attempt = Attempt(self.log, self.name, seat, worker, self.config, beacon)
                attempt.number, attempt.log_path = number, log_path
                task, worktree, is_new = workspace.ensure(repo, self.run, self.name, seat, parent.start)
                done = attempt.make(task, worktree, {} if is_new else workspace.catch_up(repo, task, worktree))
                changed, may_retry, may_go_on = done.changed, done.report.may_retry, attempt.may_go_on(done)
                result = judged(
                    repo,
                    name,
                    done.failure or check(repo, pin(repo, name, Options(cluster=self.run.cluster))),
                )
            except (LoopError, OSError) as error:
                result = Result(outcome="failed", code=getattr(error, "code", "os-error"), message=str(error))
        if result.code == "auth-failed":
            raise LoopError(result.code, result.message)
        eligible = result.outcome == "passed" or (result.outcome == "unchanged" and bool(result.commit))
        contender = Contender(worker, name, eligible, result.head, result.code, None, result.receipt)
        if (eligible or result.outcome == "held") and result.head:
            base = repo.merge_base(targets.tip(repo, self.run.target), result.head) or parent.base
            contender.lines = sum(file.lines or 1 for file in fingerprints(repo, base, result.head))
        kind = "rejected" if may_go_on else "deferred" if may_retry else result.outcome
        return _Entry(contender, failure_of(result), changed, kind, tuple(beacon.warnings))

    def _decide(self, every: list[Contender], eligible: list[Contender]) -> Contest:
        if not eligible[1:]:
            return Contest(eligible[0].name, "the only one left", every)
        if self.spec.judge:
            try:
                picked, reason, citation = self._ask_judge(self.spec.judge, eligible)
                if picked:
                    return Contest(
                        picked.name, f"the choice of {self.spec.judge}: {reason}".removesuffix(": "), every, citation
                    )
            except LoopError as error:
                if error.code == "auth-failed":
                    raise
                reason = error.message
            progress.warn(f"its judge picked nobody ({reason or 'no readable winner'}), so the smallest diff wins")
        return Contest(smallest(eligible).name, "the smallest diff", every)

    def _ask_judge(self, judge: str, eligible: list[Contender]) -> tuple[Contender | None, str, Citation]:
        repo, tip = self.repo, targets.tip(self.repo, self.run.target)
        parts = {
            "What to do": "Each candidate below has passed the checks. Pick the one that does the task best.",
            "Goal": self.run.plan.goal,
            "The task": self.spec.prompt,
        }
        for number, each in enumerate(eligible, 1):
            head = each.commit or tip
            parts[f"Candidate {number} ({each.worker})"] = diff(
                repo, repo.merge_base(tip, head) or tip, head, 64 << 10
            ) or fenced("No change")
        names = {each.worker: each for each in reversed(eligible)} | {
            str(n): each for n, each in enumerate(eligible, 1)
        }
        form = '{"winner": "the candidate\'s number", "reason": "why"}'
        matter = Matter(
            tip, f"Judge {self.run.name(self.name)}", sections("Pick a winner", parts), form, "winner", tuple(names)
        )
        consulting = Consulting(
            repo, self.config, self.run.target, RunMeter(self.log, self.name), workspace.site_of(repo, self.run)
        )
        answer = council.record(consulting, matter, 1, consulting.ask(judge, "judge", tip, matter.question, form))
        if answer.report.code == "auth-failed":
            raise LoopError("auth-failed", answer.report.reason)
        return (
            names.get(answer.vote or ""),
            answer.report.reason or str(answer.report.result.get("reason", ""))[:2000],
            answer.citation,
        )

    def _adopt(self, task: Task, worktree: Worktree, contest: Contest) -> Task:
        repo = self.repo
        winner = record.require(repo, contest.winner)
        head = repo.branch(winner.branch) or winner.start
        workspace.take_over(task, worktree, head)
        if answers := surface.answers_of(repo, winner.branch, winner):
            surface.keep(repo, task.branch, replace(answers, task=task.id), head)
        assert winner.assignment
        return workspace.assign(repo, task, replace(winner.assignment, contest=contest))

    def _save_the_rest(self, task: Task, contest: Contest) -> None:
        for each in contest.contenders:
            if other := record.find(self.repo, each.name):
                reason = "landed" if each.name == contest.winner else "dropped"
                removed = remove.remove_unless_in_use(self.repo, other, reason)
                each.saved = removed.ref if removed else None
        assert task.assignment
        workspace.assign(self.repo, task, replace(task.assignment, contest=contest))


def _nobody(entries: list[_Entry]) -> Outcome:
    reasons = listing(f"{entry.contender.worker}: {entry.outcome.reason}" for entry in entries)
    repairable = next((entry for entry in entries if entry.kind == "rejected"), None)
    kind = "rejected" if repairable else "deferred" if any(entry.kind == "deferred" for entry in entries) else "failed"
    first = (repairable or entries[0]).outcome
    return replace(first, kind=kind, code=first.code or "no-change", reason=f"no contender passed ({reasons})")
