"""Several workers try one task, each in a worktree of its own. The best that passes the checks goes on."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from gitloop import progress
from gitloop.checks.run import log
from gitloop.errors import LoopError, listing
from gitloop.escapes.rules import surface
from gitloop.gate.change import Options, pin
from gitloop.gate.codes import Code, Outcome
from gitloop.gate.result import Result
from gitloop.git import target as targets
from gitloop.git.worktrees import Worktree
from gitloop.landing.check import check
from gitloop.policy.config import Config
from gitloop.process import forks, locks, signals
from gitloop.receipts.fingerprint import fingerprints
from gitloop.receipts.record import Citation, Contender, Contest
from gitloop.runs.state import live
from gitloop.runs.state.eventlog import EventLog
from gitloop.runs.state.events import Contested, TurnEnd
from gitloop.runs.state.meter import RunMeter
from gitloop.runs.state.verdicts import failure_of, with_receipt
from gitloop.runs.supervise import work, workspace
from gitloop.runs.supervise.attempt import Attempt
from gitloop.runs.supervise.trace import STRAYED
from gitloop.tasks import lookup, record, remove, task_locks
from gitloop.tasks.record import Task
from gitloop.workers import council
from gitloop.workers.briefing import diff, fenced, sections
from gitloop.workers.consult import Consulting
from gitloop.workers.council import Question


class _Entry(NamedTuple):
    contender: Contender
    outcome: TurnEnd
    changed: bool
    kind: str  # a landing's outcome, or "failed"
    warnings: tuple[str, ...]


def smallest(eligible: list[Contender]) -> Contender:
    """Of equals, the first in the plan. Pure."""
    return min(eligible, key=lambda each: each.lines or 0)


class Contestants:
    def __init__(self, log: EventLog, name: str, turn: str, config: Config) -> None:
        self.log = log
        self.repo = log.repo
        self.run = log.state
        self.name = name
        self.turn = turn
        self.config = config
        self.spec = self.run.graph.tasks[name]

    def hold(self, task: Task, worktree: Worktree, begin: Callable[[dict[str, str]], None]) -> TurnEnd | None:
        """Put the winner's work in the task's own worktree. If nobody is eligible, say why."""
        workers = {str(number): worker for number, worker in enumerate(self.spec.compete, 1)}
        attempt = self.run.tasks[self.name].attempts + 1
        logs = {number: log.new_path(self.repo, f"{task.name}.{number}") for number in workers}
        tries = [partial(self._try, task, number, worker, attempt, logs[number]) for number, worker in workers.items()]
        begin({f"{number} {workers[number]}": path.name for number, path in logs.items()})
        entries = dict(zip(workers, forks.gather(tries, self.repo.forget_handles), strict=True))
        for entry in entries.values():
            for warning in entry.warnings:
                progress.warn(f"{entry.contender.worker}: {warning}")
        eligible = [entry.contender for entry in entries.values() if entry.contender.eligible]
        # With nothing better, one that waits for an approval goes on, to ask for it. Its checks still have to pass.
        eligible = eligible or [entry.contender for entry in entries.values() if entry.kind == "held"]
        contested = Contested(task=self.name, turn=self.turn, changed=any(entry.changed for entry in entries.values()))
        if not eligible:
            self.log.append(replace(contested, failures={number: entry.outcome for number, entry in entries.items()}))
            return _nobody(list(entries.values()))
        contest = self._decide([entry.contender for entry in entries.values()], eligible)
        won = next(number for number, entry in entries.items() if entry.contender.name == contest.winner)
        with signals.uninterrupted():  # or all of it would be paid for again
            task = self._adopt(task, worktree, contest)
            self.log.append(replace(contested, changed=True, winner=workers[won], seat=won))
        self._save_the_rest(task, contest)
        return None

    def _try(self, parent: Task, number: str, worker: str, attempt_number: int, log_path: Path) -> _Entry:
        """One contender's attempt, in a process of its own."""
        repo = self.repo
        name = f"{parent.name}.{number}"
        reporter = live.ProgressFile(repo, self.run.id, f"{self.name}.{number}", self.turn)
        progress.listen(reporter)
        changed = may_retry = may_repair = False
        with locks.hold(task_locks.work_lock(repo, name)):
            try:
                attempt = Attempt(self.log, self.name, number, worker, self.config, reporter)
                attempt.number = attempt_number
                attempt.log_path = log_path
                task, worktree, is_new = workspace.ensure(repo, self.run, self.name, number, parent.start)
                conflicts = (
                    {} if is_new else workspace.catch_up(repo, task, worktree, self.log.state.tasks[self.name].failure)
                )
                done = work.perform(attempt, task, worktree, conflicts)
                changed = done.changed
                may_retry = done.report.may_retry
                may_repair = attempt.repair_has_more_budget(done.report)
                result = done.failure or done.refusal or check(repo, pin(repo, name, Options(cluster=self.run.cluster)))
                result = with_receipt(repo, name, result)
            except (LoopError, OSError) as error:
                result = Result(
                    outcome=Outcome.FAILED, code=Code(getattr(error, "code", "os-error")), message=str(error)
                )
        if result.code in ("auth-failed", STRAYED):
            raise LoopError(result.code, result.message)
        eligible = result.outcome is Outcome.PASSED or result.needed_no_change
        contender = Contender(worker, name, eligible, result.head, result.code, None, result.receipt)
        if (eligible or result.outcome is Outcome.HELD) and result.head:
            base = repo.merge_base(targets.tip(repo, self.run.target), result.head) or parent.base
            contender.lines = sum(file.lines or 1 for file in fingerprints(repo, base, result.head))
        kind: str = result.outcome
        if may_repair:
            kind = "rejected"
        elif may_retry:
            kind = "deferred"
        return _Entry(contender, failure_of(result), changed, kind, tuple(reporter.warnings))

    def _decide(self, every: list[Contender], eligible: list[Contender]) -> Contest:
        if len(eligible) == 1:
            return Contest(eligible[0].name, "the only one left", every)
        if self.spec.judge:
            try:
                picked, reason, citation = self._ask_judge(self.spec.judge, eligible)
                if picked:
                    why = f"the choice of {self.spec.judge}: {reason}".removesuffix(": ")
                    return Contest(picked.name, why, every, citation)
            except LoopError as error:
                if error.code == "auth-failed":
                    raise
                reason = error.message
            progress.warn(f"its judge picked nobody ({reason or 'no readable winner'}), so the smallest diff wins")
        return Contest(smallest(eligible).name, "the smallest diff", every)

    def _ask_judge(self, judge: str, eligible: list[Contender]) -> tuple[Contender | None, str, Citation]:
        repo = self.repo
        tip = targets.tip(repo, self.run.target)
        parts = {
            "What to do": "Each candidate below has passed the checks. Pick the one that does the task best.",
            "Goal": self.run.plan.goal,
            "The task": self.spec.prompt,
        }
        for number, each in enumerate(eligible, 1):
            head = each.commit or tip
            shown = diff(repo, repo.merge_base(tip, head) or tip, head, 64 << 10)
            parts[f"Candidate {number} ({each.worker})"] = shown or fenced("No change")
        # A judge may answer with a number or with a worker's name, which then means its first entry.
        names = {each.worker: each for each in reversed(eligible)}
        names |= {str(number): each for number, each in enumerate(eligible, 1)}
        form = '{"winner": "the candidate\'s number", "reason": "why"}'
        matter = Question(
            tip, f"Judge {self.run.name(self.name)}", sections("Pick a winner", parts), form, "winner", tuple(names)
        )
        consulting = Consulting(
            repo, self.config, self.run.target, RunMeter(self.log, self.name), workspace.site_of(repo, self.run)
        )
        answer = council.record(consulting, matter, 1, consulting.ask(judge, "judge", tip, matter.question, form))
        if answer.report.code == "auth-failed":
            raise LoopError("auth-failed", answer.report.reason)
        reason = answer.report.reason or str(answer.report.result.get("reason", ""))[:2000]
        return names.get(answer.vote or ""), reason, answer.citation

    def _adopt(self, task: Task, worktree: Worktree, contest: Contest) -> Task:
        repo = self.repo
        winner = lookup.require(repo, contest.winner)
        head = repo.branch(winner.branch) or winner.start
        workspace.take_over(repo, task, worktree, head)
        answers = surface.answers_of(repo, winner.branch, winner)
        if answers:
            surface.keep(repo, task.branch, replace(answers, task=task.id), head)
        assert winner.assignment
        return workspace.assign(repo, task, replace(winner.assignment, contest=contest))

    def _save_the_rest(self, task: Task, contest: Contest) -> None:
        for each in contest.contenders:
            other = record.find(self.repo, each.name)
            if other:
                reason = "landed" if each.name == contest.winner else "dropped"
                removed = remove.remove_unless_in_use(self.repo, other, reason)
                each.saved = removed.ref if removed else None
        assert task.assignment
        workspace.assign(self.repo, task, replace(task.assignment, contest=contest))


def _nobody(entries: list[_Entry]) -> TurnEnd:
    reasons = listing(f"{entry.contender.worker}: {entry.outcome.reason}" for entry in entries)
    repairable = next((entry for entry in entries if entry.kind == "rejected"), None)
    first = (repairable or entries[0]).outcome
    outcome = replace(first, code=first.code or "no-change", reason=f"no contender passed ({reasons})")
    if repairable:
        return replace(outcome, kind="rejected")
    if any(entry.kind == "deferred" for entry in entries):
        return replace(outcome, kind="deferred")
    return replace(outcome, kind="failed")
