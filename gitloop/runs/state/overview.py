"""All that is under way: tasks, the queue and runs."""

from msgspec.structs import asdict

from gitloop.git.repo import Repo
from gitloop.runs.plan.schema import MOST_CONTENDERS
from gitloop.runs.state import landed
from gitloop.runs.state.view import RunView, TaskView, view
from gitloop.status import ci
from gitloop.status.tasks import Status, status


class Overview(Status):
    runs: list[RunView]
    ci: dict[str, list[str]]  # the commands that it has `gained` and `lost` since the config was written

    def in_runs(self) -> dict[str, TaskView]:
        """By the names of their worktrees, and of their contenders'."""
        own = {task.name: task for run in self.runs for task in run.tasks if task.state != "done"}
        numbers = range(1, MOST_CONTENDERS + 1)
        contenders = {f"{name}.{number}": task for name, task in own.items() for number in numbers}
        return contenders | own


def overview(repo: Repo, target: str) -> Overview:
    runs = [view(log) for log in landed.reconcile_all(repo)]
    of_tasks = status(repo, target)
    found = Overview(runs=runs, ci=ci.changes(repo, target, of_tasks.commit), **asdict(of_tasks))
    in_runs = found.in_runs()
    for task in found.tasks:
        if task.name in in_runs:
            task.next = (in_runs[task.name].next or ["git loop status"])[-1]
    return found
