"""The rules of a run: which events may happen, and what each does. Pure: the state depends on the events alone."""

from collections.abc import Sequence
from typing import Literal

from msgspec.structs import replace

from gitloop.runs.plan.graph import Graph
from gitloop.runs.state import events as e
from gitloop.runs.state.run_state import NEED_UNFINISHED, ROLLBACK_FAILED, RunState, State, TaskState, WorkerState

MOST_RETRIES = 5


def fold(events: Sequence[e.Event]) -> RunState:
    assert isinstance(events[0], e.Started)
    run = RunState(events[0])
    for event in events[1:]:
        apply(run, event)
    return run


def objection(run: RunState, event: e.Event) -> str | None:
    """Why the event can't happen now. A control that is sent twice meets one the second time."""
    match event:
        case e.Supervised() if event.generation != run.generation + 1:
            return "another supervisor has taken the run"
        case e.Clocked() | e.Released() | e.Dispatched() if not run.lease or event.generation != run.generation:
            return "it comes from an older supervisor"
        case e.ApprovalChanged() if run.complete:
            return "the run has ended"
        case e.Paused() | e.Halted() if run.stopped or run.complete:
            return "the run has ended"
        case e.Paused() if run.paused:
            return "the run is paused already"
        case e.Replanned():
            known = {task.id for task in event.plan.task}
            known |= {name for name, task in run.tasks.items() if task.state == "done"}
            lost = next((need for task in event.plan.task for need in task.needs if need not in known), None)
            return f'the new plan needs "{lost}", which has been reopened' if lost else None
        case e.Spent():
            return None
        case e.TaskEvent():
            return _task_objection(run, event) if event.task in run.tasks else f'the plan has no task "{event.task}"'
    return None


def _task_objection(run: RunState, event: e.TaskEvent) -> str | None:
    task = run.tasks[event.task]
    match event:
        case e.TurnEvent():
            return None if task.turn == event.turn else "it comes from a turn that is over"
        case e.Dispatched() | e.Claimed() if run.paused or run.stopped:
            return "the run is paused" if run.paused else "the run has stopped"
        case e.Dispatched() | e.Claimed() if rival := run.running_rival(event.task):
            return f"{rival} is running, and may write the same files as {event.task}"
        case e.Dispatched():
            allowed = task.state == "pending" and run.needs_are_met(event.task)
        case e.Claimed():
            allowed = task.is_on_offer
        case e.Found():
            allowed = task.state != "done" and event.round == task.round and run.needs_are_met(event.task)
        case e.Undone():
            allowed = task.state == "done" and task.outcome is not None and task.outcome.receipt == event.receipt
        case e.Approved() | e.Rejected():
            if task.state != "waiting" or not task.outcome:
                state = "for a person to do" if task.code == "manual" else task.state
                return f"{event.task} is not waiting for approval; it is {state}"
            allowed = not isinstance(event, e.Approved) or event.head == task.outcome.head
        case e.SetAside():
            allowed = task.state != "done" and (task.state, task.code) != (event.state, event.state)
        case _:
            allowed = not _is_yet_to_start(task)
    return None if allowed else f"{event.task} is {task.state}"


def _is_yet_to_start(task: TaskState) -> bool:
    """Then its state follows from the tasks that it needs."""
    return task.state == "pending" or task.code == NEED_UNFINISHED or task.is_on_offer


def apply(run: RunState, event: e.Event) -> None:
    if objection(run, event):
        return
    match event:
        case e.Supervised():
            run.generation = event.generation
            run.lease = event
            run.jobs = event.jobs
            for task in run.tasks.values():
                if task.turn:
                    _set(task, "pending")
        case e.Clocked():
            run.active_ms = event.active_ms
        case e.Released():
            run.active_ms = event.active_ms
            run.lease = None
        case e.Moved():
            run.cluster = event.cluster
        case e.PolicyChanged():
            run.policy = event.policy
            for task in run.tasks.values():
                _void_verdict(task)
        case e.Paused():
            run.paused = True
        case e.Unpaused():
            run.paused = False
        case e.Resumed():
            run.paused = False
            run.stopped = None
            for task in run.tasks.values():
                if task.state in ("failed", "cancelled"):
                    _reopen(task)
        case e.Halted():
            _stop(run, event.code, event.reason)
        case e.Replanned():
            _replan(run, event)
        case e.ApprovalChanged():
            run.plan = replace(run.plan, approval=event.mode)
            run.approval = event.mode
            for task in run.tasks.values():
                if _asks_needlessly(run, task):
                    _set(task, "pending")
        case e.Spent():
            _spend(run, event)
        case e.TaskEvent():
            _apply_to_task(run, run.tasks[event.task], event)
    if not isinstance(event, e.Began | e.Worked | e.Clocked | e.Dispatched | e.Spent):
        _follow_needs(run)


def _apply_to_task(run: RunState, task: TaskState, event: e.TaskEvent) -> None:
    match event:
        case e.Dispatched():
            _set(task, "running")
            task.turn = event.id
        case e.Began():
            task.attempts = event.attempt
            task.logs = event.logs or {"": event.log}
        case e.Worked():
            task.step = "land"
            task.changed = event.changed
            task.worked_ms += event.duration_ms
        case e.Contested():
            _end_contest(task, event)
        case e.Finished():
            task.duration_ms += event.duration_ms
            task.worked_ms += event.outcome.worked_ms
            _conclude(run, event.task, event.outcome)
        case e.Found():
            _conclude(run, event.task, event.outcome)
        case e.Undone():
            _set(task, "blocked", "rolled-back", f"its landing was reverted by {event.by[:7]}")
        case e.Claimed():
            _set(task, "running", "manual", "a person has it")
            task.attempts += 1
        case e.Approved():
            _set(task, "pending")
            task.approval = event
        case e.Rejected():
            _reopen(task, event.note, step="work")
        case e.SetAside():
            _set(task, event.state, event.state, event.note or "a person said so")
        case e.Reworked():
            for name in run.graph.descendants(event.task):
                later = run.tasks[name]
                if later.code not in ("blocked", "skipped"):
                    if later.state == "done" or later.step == "land":
                        later.allow_empty = True
                    _rework(later, "")
            _rework(task, event.note)


def _end_contest(task: TaskState, event: e.Contested) -> None:
    task.changed = event.changed
    task.winner = event.winner
    for contender, failure in event.failures.items():
        task.workers.setdefault(contender, WorkerState()).failure = failure
    if event.winner:
        winner = task.workers.get(event.contender, WorkerState())
        task.step = "land"
        task.workers = {"": WorkerState(spent=winner.spent)}  # its conversation belongs to a folder that is gone
        task.worked_ms = winner.worked_ms


def _spend(run: RunState, event: e.Spent) -> None:
    task = run.tasks.get(event.task) or TaskState()  # a replan may have dropped the task
    spender = WorkerState() if event.contender is None else task.workers.setdefault(event.contender, WorkerState())
    spender.worker = event.worker
    spender.conversation = event.conversation
    spender.worked_ms += event.duration_ms
    if event.cancelled and event.contender == "":
        task.worked_ms += event.duration_ms
    if event.usage:
        run.spent = event.usage.after(run.spent)
        task.spent = event.usage.after(task.spent)
        spender.spent = event.usage.after(spender.spent)


def _rework(task: TaskState, note: str) -> None:
    """A new round, so that a landing which is under way doesn't pass for the new work."""
    task.round += 1
    task.worked_ms = task.duration_ms = 0
    task.workers = {}
    task.winner = None
    _reopen(task, note, step="work")


def _conclude(run: RunState, name: str, outcome: e.TurnEnd) -> None:
    task = run.tasks[name]
    if outcome.kind == "deferred" and task.retries < MOST_RETRIES:
        task.retries += 1
        task.retry_at = outcome.retry_at
        _set(task, "pending", outcome.code, outcome.reason)
        return
    task.retries = 0
    task.approval = None
    if outcome.kind == "done":
        _set(task, "done", outcome.code, outcome.reason)
        task.outcome = outcome
        task.failure = None
        task.notes = []
    elif outcome.kind == "ask":
        _set(task, "waiting", outcome.code, outcome.reason)
        task.outcome = outcome
        task.failure = None
        if outcome.policy != run.policy:
            _void_verdict(task)
        elif _asks_needlessly(run, task):
            _set(task, "pending")
    else:
        _repair_or_fail(run, name, outcome)


def _repair_or_fail(run: RunState, name: str, outcome: e.TurnEnd) -> None:
    task = run.tasks[name]
    stuck = task.failure is not None and task.failure.code == outcome.code and not task.changed
    task.failure = outcome
    if outcome.kind != "deferred" and not outcome.work_stands:
        task.step = "work"
    by_review = outcome.code == "review-failed"
    has_more = task.reviews < run.plan.review_cycles if by_review else task.repairs < run.plan.repairs
    if outcome.kind == "rejected" and not stuck and has_more:
        if by_review:
            task.reviews += 1
        else:
            task.repairs += 1
        _set(task, "pending", outcome.code, outcome.reason)
        return
    reason = outcome.reason
    if outcome.kind == "rejected":
        reason += " (the same failure twice, with no progress)" if stuck else " (no repairs left)"
    elif outcome.kind == "deferred":
        reason += f" (still so after {MOST_RETRIES} retries)"
    _set(task, "failed", outcome.code, reason)
    # After a failed rollback nothing more should be built on the target, and without a key nothing can be.
    if run.plan.on_failure == "stop" or outcome.code in (ROLLBACK_FAILED, "auth-failed"):
        _stop(run, outcome.code or "failed", f"{name} failed")


def _asks_needlessly(run: RunState, task: TaskState) -> bool:
    """It waits only because every task once had to."""
    return (task.state, task.code) == ("waiting", "approval") and run.plan.approval != "always"


def _set(task: TaskState, state: State, code: str | None = None, reason: str = "") -> None:
    task.state = state
    task.code = code
    task.reason = reason
    task.turn = None


def _reopen(task: TaskState, note: str = "", step: Literal["work", "land"] | None = None) -> None:
    _set(task, "pending")
    if step:
        task.step = step
    if note:
        task.notes = [*task.notes, note]
    task.repairs = task.reviews = task.retries = 0
    task.approval = None
    task.outcome = None


def _void_verdict(task: TaskState) -> None:
    """What was judged or approved under the old policy is judged again."""
    task.approval = None
    task.changed = True
    if task.awaits_approval:
        _set(task, "pending")


def _stop(run: RunState, code: str, reason: str) -> None:
    run.stopped = run.stopped or (code, reason)
    for task in run.tasks.values():
        if task.turn or (task.state == "pending" and task.code):
            _set(task, "cancelled", "cancelled", reason)


def _replan(run: RunState, event: e.Replanned) -> None:
    """Landed tasks stay landed, and a later rework uses their new definition. Any other that changed starts again."""
    old = run.graph.tasks
    new = {task.id: task for task in event.plan.task}
    kept = {name for name, task in run.tasks.items() if task.state == "done"}
    left_out = {name: task for name, task in old.items() if name in kept and name not in new}
    tasks = left_out | new
    for name in kept:
        # Only needs that have landed too, and none that could close a cycle with the new plan's.
        needs = [need for need in tasks[name].needs if need in (left_out if name in left_out else kept)]
        tasks[name] = replace(tasks[name], needs=needs, land=old[name].land)
    plan = replace(event.plan, task=list(tasks.values()), approval=run.approval or event.plan.approval)
    for name, task in run.tasks.items():
        if name not in new or name in kept:
            continue
        if old[name] != new[name] or run.plan.worker_of(old[name]) != plan.worker_of(new[name]):
            _reopen(task, step="work")
            if old[name].compete != new[name].compete:
                task.winner = None
    run.plan = plan
    run.graph = Graph(plan.task)
    run.revision += 1
    run.tasks = {name: run.tasks.get(name) or TaskState() for name in tasks}


def _follow_needs(run: RunState) -> None:
    """Skip what needs a task that won't land, until that is reopened; and offer manual tasks that are ready."""
    for name in run.graph.topological:
        task = run.tasks[name]
        if not _is_yet_to_start(task):
            continue
        needs = {need: run.tasks[need].state for need in run.graph.tasks[name].needs}
        lost = next((need for need, state in needs.items() if state in ("failed", "skipped")), None)
        if lost:
            fate = "failed" if needs[lost] == "failed" else "was skipped"
            _set(task, "skipped", NEED_UNFINISHED, f"it needs {lost}, which {fate}")
        elif run.is_manual(name) and run.needs_are_met(name):
            _set(task, "waiting", "manual", "ready for a person")
        elif task.state != "pending":
            _set(task, "pending")
