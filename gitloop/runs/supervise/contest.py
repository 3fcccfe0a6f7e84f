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
from gitloop.gate.codes import Outcome
from gitloop.git import target as targets
from gitloop.git.worktrees import Worktree
from gitloop.landing.check import check
from gitloop.policy.config import Config
from gitloop.process import forks, locks, signals
from gitloop.receipts.fingerprint import fingerprints
from gitloop.receipts.record import Contender, Contest
from gitloop.runs.state import live
from gitloop.runs.state.eventlog import EventLog
from gitloop.runs.state.events import Contested, TurnEnd
from gitloop.runs.state.run_task import RunTask
from gitloop.runs.state.verdicts import failure_of, with_receipt
from gitloop.runs.supervise import work, workspace
from gitloop.runs.supervise.attempt import Attempt
from gitloop.runs.supervise.trace import STRAYED
from gitloop.tasks import lookup, record, remove, task_locks
from gitloop.tasks.record import Task
from gitloop.workers import council
from gitloop.workers.briefing import diff, fenced, sections
from gitloop.workers.consult import Consulting, Question


class _Tried(NamedTuple):
    contender: Contender
    outcome: TurnEnd
    changed: bool
    is_held: bool
    warnings: list[str]


class Contestants(RunTask):
    def __init__(self, log: EventLog, name: str, turn: str, config: Config) -> None:
        super().__init__(log, name)
        self.turn = turn
        self.config = config

    def hold(self, task: Task, worktree: Worktree, begin: Callable[[dict[str, str]], None]) -> TurnEnd | None:
        """Put the winner's work in the task's own worktree. If nobody is eligible, say why."""
        workers = {str(number): worker for number, worker in enumerate(self.spec.compete, 1)}
        attempt = self.state.attempts + 1
        logs = {number: log.new_path(self.repo, f"{task.name}.{number}") for number in workers}
        calls = [partial(self._try, task, number, worker, attempt, logs[number]) for number, worker in workers.items()]
        begin({f"{number} {workers[number]}": path.name for number, path in logs.items()})
        tried = dict(zip(workers, forks.gather(calls, self.repo.forget_handles), strict=True))
        for each in tried.values():
            for warning in each.warnings:
                progress.warn(f"{each.contender.worker}: {warning}")
        eligible = [each.contender for each in tried.values() if each.contender.eligible]
        # With nothing better, one that waits for an approval goes on, to ask for it. Its checks still have to pass.
        eligible = eligible or [each.contender for each in tried.values() if each.is_held]
        contested = Contested(task=self.name, turn=self.turn, changed=any(each.changed for each in tried.values()))
        if not eligible:
            self.log.append(replace(contested, failures={number: each.outcome for number, each in tried.items()}))
            return _nobody(list(tried.values()))
        contest = self._decide([each.contender for each in tried.values()], eligible)
        won = next(number for number, each in tried.items() if each.contender.name == contest.winner)
        with signals.uninterrupted():  # or all of it would be paid for again
            task = self._adopt(task, worktree, contest)
            self.log.append(replace(contested, changed=True, winner=workers[won], contender=won))
        self._save_the_rest(task, contest)
        return None

    def _try(self, parent: Task, number: str, worker: str, attempt_number: int, log_path: Path) -> _Tried:
        """One contender's attempt, in a process of its own."""
        repo = self.repo
        name = f"{parent.name}.{number}"
        reporter = live.ProgressFile(repo, self.run.id, f"{self.name}.{number}", self.turn)
        progress.listen(reporter)
        done = None
        with locks.hold(task_locks.work_lock(repo, name)):
            try:
                space = workspace.ensure(self, number, parent.start)
                attempt = Attempt(self, number, worker, self.config, reporter, space)
                attempt.number = attempt_number
                attempt.log_path = log_path
                done = work.perform(attempt)
                result = done.failure or done.refusal or check(repo, pin(repo, name, Options(cluster=self.run.cluster)))
                result = with_receipt(repo, name, result)
            except (LoopError, OSError) as error:
                result = work.failed(getattr(error, "code", "os-error"), str(error))
        if result.code in ("auth-failed", STRAYED):
            raise LoopError(result.code, result.message)
        eligible = result.outcome is Outcome.PASSED or result.needed_no_change
        contender = Contender(worker, name, eligible, result.head, result.code, None, result.receipt)
        is_held = result.outcome is Outcome.HELD
        if (eligible or is_held) and result.head:
            base = repo.merge_base(targets.tip(repo, self.run.target), result.head) or parent.base
            contender.lines = sum(file.lines or 1 for file in fingerprints(repo, base, result.head))
        outcome = attempt.with_retry(done.report, failure_of(result)) if done else failure_of(result)
        return _Tried(contender, outcome, bool(done and done.changed), is_held, reporter.warnings)

    def _decide(self, every: list[Contender], eligible: list[Contender]) -> Contest:
        if len(eligible) == 1:
            return Contest(eligible[0].name, "the only one left", every)
        judged = self._ask_judge(self.spec.judge, every, eligible) if self.spec.judge else None
        smallest = min(eligible, key=lambda each: each.lines or 0)  # of equals, the first in the plan
        return judged or Contest(smallest.name, "the smallest diff", every)

    def _ask_judge(self, judge: str, every: list[Contender], eligible: list[Contender]) -> Contest | None:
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
        # A judge may answer with a number or with a worker's name, which then means its first candidate.
        named = {each.worker: each for each in reversed(eligible)}
        named |= {str(number): each for number, each in enumerate(eligible, 1)}
        form = '{"winner": "the candidate\'s number", "reason": "why"}'
        text = sections("Pick a winner", parts)
        question = Question(tip, f"Judge {self.full_name}", text, form, "judge", "winner", tuple(named))
        consulting = Consulting(repo, self.config, self.run.target, self, self.log.site)
        try:
            answer = council.record(consulting, question, 1, consulting.ask(judge, question))
        except LoopError as error:  # the contenders' work is paid for, so it goes on without a judge
            progress.warn(f"its judge could not be asked ({error.message}), so the smallest diff wins")
            return None
        if answer.report.code == "auth-failed":
            raise LoopError("auth-failed", answer.report.reason)
        reason = answer.report.reason or str(answer.report.result.get("reason", ""))[:2000]
        if not answer.vote:
            progress.warn(f"its judge picked nobody ({reason or 'no readable winner'}), so the smallest diff wins")
            return None
        why = f"the choice of {judge}: {reason}".removesuffix(": ")
        return Contest(named[answer.vote].name, why, every, answer.citation)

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


def _nobody(tried: list[_Tried]) -> TurnEnd:
    reasons = listing(f"{each.contender.worker}: {each.outcome.reason}" for each in tried)
    first = next((each.outcome for each in tried if each.outcome.kind == "rejected"), tried[0].outcome)
    if first.kind != "rejected" and any(each.outcome.kind == "deferred" for each in tried):
        first = replace(first, kind="deferred")
    return replace(first, code=first.code or "no-change", reason=f"no contender passed ({reasons})")
