"""One turn of one task, in a process of its own: prepare, let the worker work, verify, land."""

import time
from functools import partial

from msgspec.structs import replace

from gitloop import progress
from gitloop.checks.run.redact import without_paths
from gitloop.errors import Blocked, LoopError
from gitloop.execution import site
from gitloop.gate import approvals, codes, wording
from gitloop.gate.change import Options, pin
from gitloop.gate.codes import Code, Outcome
from gitloop.gate.result import Result
from gitloop.git import target as targets
from gitloop.landing import recovery
from gitloop.landing.check import check
from gitloop.landing.land import land
from gitloop.policy import load
from gitloop.process import locks
from gitloop.publish.journal import unfinished_landings
from gitloop.receipts.record import Approval
from gitloop.receipts.store import Receipts
from gitloop.runs.state import landed, live
from gitloop.runs.state.eventlog import EventLog, Objection
from gitloop.runs.state.events import Approved, Began, Finished, Halted, TurnEnd, Worked
from gitloop.runs.state.run_state import ROLLBACK_FAILED
from gitloop.runs.state.run_task import RunTask, budget_halt
from gitloop.runs.state.verdicts import failure_of, with_receipt
from gitloop.runs.supervise import contest, work, workspace
from gitloop.runs.supervise.attempt import Attempt
from gitloop.tasks import lineage, record, task_locks
from gitloop.workers import roster

_ROLLED_BACK = "it landed and was rolled back"


def _granted(event: Approved, asked: TurnEnd) -> list[Approval]:
    """An approval covers the holds that the person was asked about, and no others."""
    holds = asked.holds or [Approval(code=approvals.OF_WHOLE_CHANGE, by="", files=[])]
    return [replace(hold, by="{} <{}>".format(*event.by), via=event.via, at=event.at) for hold in holds]


class Turn(RunTask):
    def __init__(self, log: EventLog, name: str, turn: str) -> None:
        super().__init__(log, name)
        self.turn = turn
        self.reporter = live.ProgressFile(self.repo, self.run.id, name, turn)

    def take(self) -> None:
        progress.listen(self.reporter)
        began = time.monotonic()
        # The last turn's reaper holds this lock until that worker's processes are gone.
        with locks.hold(task_locks.work_lock(self.repo, self.full_name)):
            try:
                outcome = self._recover_last_turn() or self._work() or self._land()
            except Objection:
                return  # overtaken by a control, or by a newer supervisor
            except (Blocked, OSError) as error:
                outcome = TurnEnd(
                    kind="deferred", code=getattr(error, "code", "os-error"), reason=without_paths(str(error))
                )
            except LoopError as error:
                outcome = TurnEnd(kind="failed", code=error.code, reason=without_paths(error.message))
            if outcome.code == "over-budget":
                self._halt_if_spent()
            elif outcome.code == site.UNREACHABLE:  # every task would wait, and try again, to the same end
                self.log.offer(Halted(code=outcome.code, reason=outcome.reason))
            duration = round((time.monotonic() - began) * 1000)
            warnings = list(map(without_paths, self.reporter.warnings))
            self.log.offer(
                Finished(task=self.name, turn=self.turn, outcome=outcome, duration_ms=duration, warnings=warnings)
            )

    def _halt_if_spent(self) -> None:
        """If it is the run's budget that has run out, the task is not at fault."""
        key = next((key for key, left in self.left().items() if left <= 0), None)
        if key:
            self.log.offer(budget_halt(key, self.run.plan))

    def _recover_last_turn(self) -> TurnEnd | None:
        """An earlier turn may have been cut short at any point, also after it had landed."""
        repo = self.repo
        if not (self.state.attempts or self.state.retries or self.run.generation > 1):
            return None
        if not live.end_worker(repo, self.run.id, self.name):
            raise Blocked("worker-alive", "a process of its last worker can't be stopped")
        recovery.recover(repo)
        if any(each.change.name == self.full_name for each in unfinished_landings(repo)):
            with recovery.holding_queue(repo, self.run.cluster):
                pass  # taking the queue runs the post-merge checks that are due
        receipt = landed.landings(repo, self.run).get(self.run.place(self.name))
        if not receipt:
            return None
        if not lineage.reverted_by(repo, receipt, targets.tip(repo, self.run.target)):
            landed.remove_task(repo, self.full_name, receipt.head)
            return landed.done(receipt)
        if self.state.step == "land" and receipt.head == repo.branch(record.branch_named(repo, self.full_name)):
            checks = (each for stored in Receipts(repo).on(receipt.commit) for each in stored.receipt.checks)
            output = next((each.tail for each in checks if each.status == "failed"), "")
            return TurnEnd(
                kind="rejected", code="check-failed", reason=_ROLLED_BACK, output=output, commit=receipt.commit
            )
        return None

    def _work(self) -> TurnEnd | None:
        """None if there is work to land."""
        state = self.state
        self.reporter.phase("preparing")
        space = workspace.ensure(self)
        if state.step == "land" and not space.is_new:
            return None
        config = load.current(self.repo, self.run.target).config
        workspace.require_red(self, config)
        if self.spec.compete and not state.winner:
            begin = partial(self._begin, state.attempts + 1, "", "competing")
            return contest.Contestants(self.log, self.name, self.turn, config).hold(space.task, space.worktree, begin)
        worker = state.winner or self.run.plan.worker_of(self.spec)
        if worker:
            worker = roster.for_repair(config, worker, state.repairs + state.reviews)
        attempt = Attempt(self, "", worker, config, self.reporter, space)
        done = work.perform(attempt, partial(self._begin, attempt.number, attempt.log_path.name, "working"))
        worked_ms = done.report.duration_ms
        if done.failure:
            outcome = replace(self._judged(done.failure), worked_ms=worked_ms, retry_at=done.report.retry_at)
            return attempt.with_retry(done.report, outcome)
        self.log.append(Worked(task=self.name, turn=self.turn, changed=done.changed, duration_ms=worked_ms))
        if done.refusal:
            return self._judged(done.refusal)
        last = state.failure
        if not done.changed and last and last.was_rolled_back:
            # Landing it again would only put the same bad commit on the target for a while.
            code = Code(last.code or codes.CHECK_FAILED)
            again = Result(outcome=Outcome.REJECTED, code=code, message=last.reason, output=last.output)
            return replace(self._judged(again), commit=last.commit)
        return None

    def _begin(self, attempt: int, log: str, phase: str, logs: dict[str, str] | None = None) -> None:
        self.log.append(Began(task=self.name, turn=self.turn, attempt=attempt, log=log, logs=logs or {}))
        self.reporter.phase(phase)

    def _land(self) -> TurnEnd:
        repo, run, state = self.repo, self.run, self.state
        self.reporter.phase("landing" if self.spec.land else "checking")
        if not self.log.refresh().is_current(self.name, self.turn):
            raise Objection("not-applicable", "the turn is over")
        head = repo.branch(record.branch_named(repo, self.full_name))
        policy = load.current_hash(repo, run.target)
        approval = state.approval
        if approval and (approval.head != head or run.policy != policy):
            approval = None
        change = pin(repo, self.full_name, Options(cluster=run.cluster, push=run.push))
        if not self.spec.land or (run.plan.approval == "always" and not approval):
            result = check(repo, change, self)
        else:
            if approval and state.outcome:
                approvals.give(repo, change, _granted(approval, state.outcome))
            results: list[Result] = []
            change = replace(change, author=repo.identity())
            land(repo, [change], lambda _, result: results.append(result), self)
            (result,) = results
        is_yet_to_land = result.outcome is Outcome.DEFERRED or (result.outcome is Outcome.PASSED and self.spec.land)
        outcome = self._outcome(result) if result.receipt or is_yet_to_land else self._judged(result)
        return replace(outcome, policy=policy)

    def _judged(self, result: Result) -> TurnEnd:
        return self._outcome(with_receipt(self.repo, self.full_name, result))

    def _outcome(self, result: Result) -> TurnEnd:
        self.reporter.warnings += result.warnings
        head = result.head
        outcome = failure_of(result)
        match result.outcome:
            case Outcome.LANDED:
                landed.remove_task(self.repo, self.full_name, head)
                fix = result.recorded and f"landed as {result.commit:.7}. {wording.recorded(result.recorded)}"
                return replace(outcome, kind="done", commit=result.commit, reason=fix or "")
            case Outcome.UNCHANGED if result.needed_no_change:
                landed.remove_task(self.repo, self.full_name, head)
                return replace(outcome, kind="done", reason="nothing to change")
            case Outcome.UNCHANGED:
                reason = "the worker changed nothing (allow_empty permits that)"
                return replace(
                    outcome, code="no-change", reason=without_paths("; ".join([reason, *self.reporter.warnings]))
                )
            case Outcome.PASSED if not self.spec.land:
                return replace(
                    outcome,
                    kind="done",
                    commit=head,
                    reason=f"kept on {record.branch_named(self.repo, self.full_name)}",
                )
            case Outcome.PASSED:
                return replace(outcome, kind="ask", code="approval", reason="it passed its checks")
            case Outcome.HELD if self.run.plan.approval == "never" or not self.spec.land:
                return replace(outcome, reason=f"{outcome.reason}; list such files in `approved`, and replan")
            case Outcome.HELD:
                return replace(outcome, kind="ask", holds=list(result.holds))
            case Outcome.ROLLED_BACK:
                return replace(
                    outcome, kind="rejected", commit=result.commit, reason=f"{_ROLLED_BACK}: {outcome.reason}"
                )
            case Outcome.ROLLBACK_FAILED:
                return replace(outcome, code=ROLLBACK_FAILED)
            case Outcome.DEFERRED if result.code in ("review-error", "auth-failed", "over-budget"):
                # To ask again would cost as much, and end the same.
                return replace(outcome, kind="failed", work_stands=True)
        return outcome
