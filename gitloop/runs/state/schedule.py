"""Which tasks start next, and when the run is over. Pure."""

from collections.abc import Collection, Iterator

from gitloop.runs.plan.graph import overlap
from gitloop.runs.plan.schema import PlanTask
from gitloop.runs.state.run_state import RunState


def next_tasks(run: RunState, busy: Collection[PlanTask], backing_off: Collection[str] = ()) -> list[str]:
    """`busy` have a process, even if it is only being stopped. `backing_off` wait for a retry."""
    chosen: list[str] = []
    if run.paused or run.stopped:
        return chosen
    unavailable = {*(task.id for task in busy), *backing_off}
    under_way = (name for name, task in run.tasks.items() if task.state == "running" or name in backing_off)
    holding = [*busy, *(run.graph.tasks[name] for name in under_way)]
    # A task between two attempts goes first, so that nothing slips in under its writes.
    for name in sorted(run.graph.by_priority, key=lambda name: not run.tasks[name].code):
        if len(busy) + len(chosen) >= run.jobs:
            break
        task = run.graph.tasks[name]
        is_ready = run.tasks[name].state == "pending" and name not in unavailable and run.needs_are_met(name)
        if is_ready and not any(other.id != name and overlap(task, other) for other in holding):
            chosen.append(name)
            holding.append(task)
    return chosen


def next_manual(run: RunState) -> Iterator[str]:
    """The manual tasks that a person may take now, best first."""
    for name in run.graph.by_priority:
        if run.tasks[name].is_on_offer and not run.running_rival(name):
            yield name


def is_over(run: RunState) -> bool:
    """Whether nothing more can happen, by a worker or by a person who has been asked."""
    return bool(run.stopped) or not any(
        task.state in ("running", "waiting") or (task.state == "pending" and run.needs_are_met(name))
        for name, task in run.tasks.items()
    )


def seconds_left(run: RunState, elapsed: dict[str, float]) -> float | None:
    """From the pace of the tasks that are done. `elapsed` is how long the running ones have taken so far."""
    timed = {name: task.duration_ms for name, task in run.tasks.items() if task.state == "done" and task.duration_ms}
    if not timed:
        return None
    pace = sum(timed.values()) / 1000 / sum(run.graph.tasks[name].weight for name in timed)

    def cost(task: PlanTask) -> float:
        to_do = run.tasks[task.id].state in ("pending", "running") and not run.plan.is_manual(task)
        # One that is late is taken to need as long again as it is late, or the estimate would stand still.
        return abs(task.weight * pace - elapsed.get(task.id, 0)) if to_do else 0

    return max(*run.graph.longest_paths(cost).values(), sum(map(cost, run.plan.task)) / run.jobs)
