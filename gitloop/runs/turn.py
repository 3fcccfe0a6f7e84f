"""One turn of one task, in a process of its own: prepare, let the worker work, verify, land."""

import time
from contextlib import suppress

from msgspec.structs import replace

from gitloop import files, progress
from gitloop.checks import log as logs
from gitloop.checks.provision import Copies, Manifest
from gitloop.checks.redact import without_paths
from gitloop.errors import Blocked, LoopError, listing
from gitloop.git import target as targets
from gitloop.git.worktrees import Worktree
from gitloop.landing import land, recovery, requests
from gitloop.landing.journal import WATCH
from gitloop.landing.result import Result
from gitloop.landing.ticket import pin
from gitloop.policy import load
from gitloop.policy.config import Config, WorkerConfig
from gitloop.process import identity, locks, signals
from gitloop.receipts.record import Worker
from gitloop.receipts.store import Receipts
from gitloop.records import readable
from gitloop.runs import brief, landed, live, workspace
from gitloop.runs.eventlog import EventLog, Objection
from gitloop.runs.events import Began, Finished, Outcome, Worked
from gitloop.tasks import lineage, record
from gitloop.tasks.record import Task
from gitloop.workers import command, limits

_ROLLED_BACK = "it landed and was rolled back"


class _Ended(Exception):
    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


class Turn:
    def __init__(self, log: EventLog, name: str, turn: str) -> None:
        self.log, self.repo, self.run, self.name, self.turn = log, log.repo, log.state, name, turn
        self.full, self.spec, self.state = self.run.name(name), self.run.graph.tasks[name], self.run.tasks[name]
        self.beacon = live.Beacon(self.repo, self.run.id, name, turn)

    def take(self) -> int:
        progress.listen(self.beacon)
        began = time.monotonic()
        # The last turn's reaper holds this lock until that worker's processes are gone.
        with locks.hold(record.work_lock(self.repo, self.full)):
            try:
                outcome = self._steps()
            except _Ended as ended:
                outcome = ended.outcome
            except Objection:
                return 0  # overtaken by a control, or by a newer supervisor
            except (Blocked, OSError) as error:
                outcome = Outcome(
                    kind="deferred", code=getattr(error, "code", "os-error"), reason=without_paths(str(error))
                )
            except LoopError as error:
                outcome = Outcome(kind="failed", code=error.code, reason=without_paths(error.message))
            duration, warnings = (
                round((time.monotonic() - began) * 1000),
                list(map(without_paths, self.beacon.warnings)),
            )
            self.log.offer(
                Finished(task=self.name, turn=self.turn, outcome=outcome, duration_ms=duration, warnings=warnings)
            )
        return 0

    def _steps(self) -> Outcome:
        if self.state.attempts or self.state.retries or self.run.generation > 1:
            self._pick_up()
        self.beacon.phase("preparing")
        task, worktree, is_new = workspace.ensure(self.repo, self.run, self.name)
        if is_new or self.state.step == "work":
            self._work(task, worktree, is_new)
        return self._land()

    def _pick_up(self) -> None:
        """An earlier turn may have been cut short at any point."""
        repo = self.repo
        last = live.read(repo, self.run.id, self.name)
        if last and not identity.end(last.processes):
            raise Blocked("worker-alive", "a process of its last worker can't be stopped")
        recovery.recover(repo)
        if (watch := WATCH.get(repo, "watch")) and watch.ticket.name == self.full:
            with recovery.holding_queue(repo):
                pass
        if receipt := landed.landings(repo, self.run).get(self.run.place(self.name)):
            if not lineage.reverted_by(repo, receipt, targets.tip(repo, self.run.target)):
                landed.clear_away(repo, self.full, receipt.head)
                raise _Ended(landed.done(receipt))
            if self.state.step == "land" and receipt.head == repo.branch(record.BRANCHES + self.full):
                checks = (check for stored in Receipts(repo).on(receipt.commit) for check in stored.receipt.checks)
                output = next((check.tail for check in checks if check.status == "failed"), "")
                raise _Ended(Outcome(kind="rejected", code="check-failed", reason=_ROLLED_BACK, output=output))

    def _work(self, task: Task, worktree: Worktree, is_new: bool) -> None:
        repo, state = self.repo, self.state
        config = load.current(repo, self.run.target).config
        if self.spec.red_first and not state.attempts:
            workspace.require_red(repo, self.run, self.name, config)
        conflicts = {} if is_new else workspace.catch_up(repo, task, worktree)
        before = repo.tree(repo.branch(task.branch) or task.start)
        task, report = self._run_worker(task, worktree, config, conflicts)
        if not worktree.exists:
            raise _Ended(
                self._judged(Result(outcome="failed", code="worker-failed", message="it deleted its worktree"))
            )
        unresolved = workspace.unresolved(worktree, conflicts)
        if not unresolved:
            workspace.commit(task, worktree, self._commit_message(task))
        changed = repo.tree(repo.branch(task.branch) or task.start) != before
        if report.code:
            result = Result(outcome="failed", code=report.code, message=report.reason, output=report.tail)
            outcome = replace(self._judged(result), worked_ms=report.duration_ms)
            raise _Ended(replace(outcome, kind="deferred") if report.may_retry else outcome)
        self.log.append(Worked(task=self.name, turn=self.turn, changed=changed, duration_ms=report.duration_ms))
        if unresolved:
            message = f"it conflicts with {self.run.target} in {listing(unresolved)}"
            raise _Ended(self._judged(Result(outcome="rejected", code="conflict", message=message, files=unresolved)))
        if not changed and (last := state.failure) and last.reason.startswith(_ROLLED_BACK):
            # Landing it again would only put the same bad commit on the target for a while.
            raise _Ended(
                self._judged(Result(outcome="rejected", code=last.code, message=last.reason, output=last.output))
            )

    def _run_worker(
        self, task: Task, worktree: Worktree, config: Config, conflicts: Manifest
    ) -> tuple[Task, command.Report]:
        repo, attempt, name = self.repo, self.state.attempts + 1, self.run.plan.worker_of(self.spec)
        worker = config.workers.get(name) if name else WorkerConfig(run=self.spec.run)
        if not worker or not worker.run:
            raise LoopError("unknown-worker", f'the policy no longer has a command for the worker "{name}"')
        allowed = limits.resolve(self.spec, worker)
        if allowed.time:
            allowed = allowed._replace(time=allowed.time - self.state.worked_ms / 1000)
            if allowed.time is not None and allowed.time <= 0:
                raise LoopError("timeout", "its budget.time is used up; rework gives it a new one")
        text = brief.write(repo, self.run, self.name, config, attempt, list(conflicts))
        path = live.brief_path(repo, self.run.id, self.name)
        files.write_atomically(path, readable(text).encode())
        copies = Copies(repo, self.run.target, config.worktree.copy)
        secret_files = [*copies.paths.values(), *(worktree.path / each for each in copies.names)]
        order = command.Order(
            self.run.place(self.name),
            attempt,
            worktree,
            task.port,
            path,
            logs.new_path(repo, self.full),
            allowed,
            secret_files,
        )
        self.log.append(Began(task=self.name, turn=self.turn, attempt=attempt, log=order.log.name))
        assert task.assignment
        assignment = replace(task.assignment, attempt=attempt, worker=Worker(name or "command"))
        self.beacon.phase("working")
        try:
            report = command.run(repo, worker.run, order, self.beacon.sample)
        except KeyboardInterrupt:
            with signals.uninterrupted(), suppress(LoopError, OSError):
                task = workspace.assign(repo, task, assignment)
                if not workspace.unresolved(worktree, conflicts):
                    workspace.commit(task, worktree, f"Unfinished work on {self.name}")
                self._judged(Result(outcome="cancelled", code="cancelled", message="the worker was cancelled"))
            raise
        self.beacon.phase("landing" if self.spec.land else "checking")
        return workspace.assign(repo, task, replace(assignment, claimed=report.claimed or assignment.claimed)), report

    def _commit_message(self, task: Task) -> str:
        repair = f"Repair {self.name} (attempt {self.state.attempts})" if self.state.failure else ""
        return repair or task.intent or f"Do {self.name}"

    def _land(self) -> Outcome:
        repo, run, state = self.repo, self.run, self.state
        self.beacon.phase("landing" if self.spec.land else "checking")
        self._confirm_turn()
        head, policy = repo.branch(record.BRANCHES + self.full), load.current_hash(repo, run.target)
        approval = state.approval if state.approval and (state.approval.head, run.policy) == (head, policy) else None
        if not self.spec.land or (run.plan.approval == "always" and not approval):
            result = requests.check(repo, self.full, None, use_cache=True)
        else:
            # An approval covers the hold that the person was asked about, and no other.
            hold = state.outcome.hold if state.outcome else None
            granted = [replace(hold, by="{} <{}>".format(*approval.by), at=approval.at)] if approval and hold else []
            result = requests.land_for_run(repo, self.full, granted)
        if not result.receipt and result.outcome != "deferred" and (result.outcome != "passed" or not self.spec.land):
            return replace(self._judged(result), policy=policy)
        return replace(self._outcome(result), policy=policy)

    def _confirm_turn(self) -> None:
        if (task := self.log.refresh().tasks.get(self.name)) is None or task.turn != self.turn:
            raise Objection("not-applicable", "the turn is over")

    def _judged(self, result: Result) -> Outcome:
        """Write the attempt's receipt, which otherwise the queue does."""
        ticket = pin(self.repo, self.full, None)
        result.head = result.head or ticket.head
        result.receipt = land.write_judgement(self.repo, replace(ticket, head=result.head), result)
        return self._outcome(result)

    def _outcome(self, result: Result) -> Outcome:
        head = result.head
        self.beacon.warnings += result.warnings
        outcome = Outcome(
            kind="failed",
            code=result.code,
            reason=without_paths(result.message),
            output=result.output,
            files=result.files if result.outcome in ("rejected", "held") else [],
            others=[f"{each.name} ({each.commit[:7]}): {listing(each.files)}" for each in result.landed_since],
            head=head,
            receipt=result.receipt,
            noted_on=result.commit if result.outcome == "landed" else head,
        )
        match result.outcome:
            case "landed":
                landed.clear_away(self.repo, self.full, head)
                return replace(outcome, kind="done", commit=result.commit, reason="")
            case "unchanged" if result.commit:
                landed.clear_away(self.repo, self.full, head)
                return replace(outcome, kind="done", reason="nothing to change")
            case "unchanged":
                return replace(
                    outcome, code="no-change", reason="the worker changed nothing (allow_empty permits that)"
                )
            case "passed" if not self.spec.land:
                return replace(outcome, kind="done", commit=head, reason=f"kept on {record.BRANCHES}{self.full}")
            case "passed":
                return replace(outcome, kind="ask", code="approval", reason="it passed its checks")
            case "held" if self.run.plan.approval == "never" or not self.spec.land:
                return replace(outcome, reason=f"{outcome.reason}; list such files in `approved`, and replan")
            case "held":
                return replace(outcome, kind="ask", hold=result.hold)
            case "rolled-back":
                return replace(outcome, kind="rejected", reason=f"{_ROLLED_BACK}: {outcome.reason}")
            case "rollback-failed":
                return replace(outcome, code="rollback-failed")
            case "rejected" | "deferred" as kind:
                return replace(outcome, kind=kind)
        return outcome
