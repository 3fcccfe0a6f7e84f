"""Read a plan, and refuse it whole if anything in it is wrong."""

import re
from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from gitloop import progress
from gitloop.errors import UsageError, did_you_mean, edit, listing
from gitloop.execution.site import HERE, Need, Site
from gitloop.gate import review
from gitloop.policy import document
from gitloop.policy.config import Budget, Config, WorkerConfig
from gitloop.records import readable
from gitloop.runs.plan.schema import BRIEF_LIMIT, MANUAL, Plan, PlanTask
from gitloop.workers import budget, consult, roster
from gitloop.workers.limits import METERED
from gitloop.workers.order import Terms, terms_for

_MOST_PROBLEMS = 10
_Problem = tuple[int | None, str]  # the index of its task, if it has one, and the cause


class _Source(NamedTuple):
    table: Any
    name: str
    task_lines: list[int]  # on which its tasks begin
    next_command: str = "git loop run -h"

    @property
    def tasks(self) -> list[Any]:
        tasks = self.table.get("task") if isinstance(self.table, dict) else None
        return tasks if isinstance(tasks, list) else []

    def place(self, index: int | None) -> str:
        """Such as `plan.toml:12: task "cart"`."""
        if index is None:
            return self.name
        table = self.tasks[index]
        task_id = table.get("id") if isinstance(table, dict) else None
        task = f'"{task_id}"' if isinstance(task_id, str) else f"number {index + 1}"
        line = f":{self.task_lines[index]}" if len(self.task_lines) == len(self.tasks) else ""
        return f"{self.name}{line}: task {task}"


def load(
    source: Path | dict[str, Any],
    config: Config,
    where: Site = HERE,
    *,
    worker: str | None = None,
    fallback: str | None = None,
    landed: Mapping[str, PlanTask] | None = None,
) -> Plan:
    """`worker` overrides the plan's default worker, and `fallback` stands in for it.

    `landed` are tasks of an earlier revision, which this one may need without repeating them.
    """
    read = _read(source) if isinstance(source, Path) else _Source(source, "the plan", [])
    if not worker and isinstance(read.table, dict) and "worker" not in read.table:
        worker = fallback
    return _build(read, config, where, worker, landed or {})


def _read(path: Path) -> _Source:
    try:
        with path.open("rb") as file:
            data = file.read(document.LARGEST + 1)
        table = document.parse_json(data) if path.suffix.lower() == ".json" else document.parse_toml(data)
    except OSError as error:
        raise UsageError("bad-plan", f"Can't read the plan {path}: {error.strerror}.", "git loop run -h") from None
    except document.Invalid as error:
        raise UsageError("bad-plan", f"{path}: {error}", edit(path)) from None
    headers = [number for number, line in enumerate(data.split(b"\n"), 1) if re.match(rb"\s*\[\[\s*task\s*\]\]", line)]
    return _Source(table, str(path), headers, edit(path))


def single(prompt: str, config: Config, where: Site, worker: str | None) -> Plan:
    table = {"task": [{"id": "task", "prompt": readable(prompt)}]}
    return _build(_Source(table, "run -m", []), config, where, worker, {})


def _build(source: _Source, config: Config, where: Site, worker: str | None, landed: Mapping[str, PlanTask]) -> Plan:
    problems: list[_Problem] = []
    for index, table in enumerate(source.tasks):
        try:
            document.convert(table, PlanTask)
        except document.Invalid as error:
            problems.append((index, str(error)))
    if problems:
        raise _refusal(source, problems)

    table = source.table
    if worker and source.tasks:
        table = table | {"worker": worker}
    try:
        plan = _routed(document.convert(table, Plan), config)
    except document.Invalid as error:
        raise _refusal(source, [(None, str(error))]) from None
    problems = list(_problems(plan, config, where, landed)) or _problems_of_totals(plan, config)
    if problems:
        raise _refusal(source, problems)
    return plan


def _refusal(source: _Source, problems: list[_Problem]) -> UsageError:
    lines = [f"{source.place(index)}: {cause}" for index, cause in problems[:_MOST_PROBLEMS]]
    if len(problems) > _MOST_PROBLEMS:
        lines.append(f"and {len(problems) - _MOST_PROBLEMS} more")
    return UsageError("bad-plan", "\n  ".join(lines), source.next_command)


def _problems(plan: Plan, config: Config, where: Site, landed: Mapping[str, PlanTask]) -> Iterator[_Problem]:
    if not plan.task:
        yield None, "it has no [[task]]"
    by_id = {task.id: task for task in plan.task} | dict(landed)
    seen: dict[str, int] = {}
    for index, task in enumerate(plan.task):
        # Names become folders and refs, which some file systems compare without case.
        first = seen.setdefault(task.id.casefold(), index)
        if first != index:
            yield index, f"duplicate id: task number {first + 1} has it too (case is ignored)"
        for need in task.needs:
            if need not in by_id:
                yield index, f'it needs "{need}", which is no task{did_you_mean(need, by_id)}'
            elif task.foundation and not by_id[need].foundation:
                yield index, f'a foundation task can\'t need the ordinary task "{need}"'
            elif not by_id[need].land:
                yield index, f'it needs "{need}", which never lands (land = false)'
        cause = _worker_problem(plan, task, config, where)
        if cause:
            yield index, cause
        taken = next((n for n in range(1, len(task.compete) + 1) if f"{task.id}.{n}" in by_id), None)
        if taken:
            yield index, f'its contenders are named "{task.id}.{taken}" and so on, as another task is'
        if len(f"{plan.goal}{task.prompt}".encode(errors="replace")) > BRIEF_LIMIT:
            yield index, f"its brief would be over the limit of {BRIEF_LIMIT >> 10} KiB; put the details in a file"
    try:
        TopologicalSorter({task.id: task.needs for task in plan.task}).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        yield seen[cycle[0].casefold()], f"a cycle: {' needs '.join(cycle)}"


def _routed(plan: Plan, config: Config) -> Plan:
    """The policy's routes are for tasks that neither the plan nor the command line gives a worker."""

    def routed(task: PlanTask) -> PlanTask:
        is_free = not plan.worker and not task.worker and task.run is None and not task.compete
        return replace(task, worker=getattr(config.routes, task.complexity)) if is_free else task

    return replace(plan, task=list(map(routed, plan.task)))


def _worker_problem(plan: Plan, task: PlanTask, config: Config, where: Site) -> str | None:
    name = plan.worker_of(task)
    if name == MANUAL and not task.land:
        return "a manual task is completed by landing it, so it can't have land = false"
    if name == MANUAL and task.isolation not in (None, "worktree"):
        return "a manual task is done by a person, whom gitloop can't isolate"
    if name is None and task.run is None and not task.compete:
        return f'it has no worker: give it run = "COMMAND" or worker = "NAME", or pass --worker{roster.hint()}'
    try:
        list(needs_of(plan, task, config, where))
    except UsageError as error:
        if error.code == "bad-config":
            raise
        return error.message
    return None


def needs_of(plan: Plan, task: PlanTask, config: Config, where: Site) -> Iterator[Need]:
    """Of all who may work on the task, or be asked about it."""
    for each in _workers(plan, task, config):
        for ceiling in (None, task.repair_budget):
            yield terms_of(task, config, each, where, ceiling).need
    yield from (consult.terms_of(config, each, where).need for each in _advisers(plan, task, config))


def terms_of(task: PlanTask, config: Config, name: str | None, of_run: Site, for_repairs: Budget | None) -> Terms:
    """No `name` is the task's own command."""
    where = task.site(of_run)
    worker = roster.find(config, name, where) if name else WorkerConfig(run=task.run)
    return terms_for(config, name or "command", worker, where, task, for_repairs)


def _workers(plan: Plan, task: PlanTask, config: Config) -> list[str | None]:
    """With all to whom a repair may escalate. None stands for the task's own command."""
    if plan.is_manual(task):
        return []
    own = plan.worker_of(task)
    first = [own] if own else task.compete
    if not first:
        return [None]
    later = (roster.for_repair(config, name, step) for name in first for step in range(len(config.workers) + 1))
    return list(dict.fromkeys(later))


def _advisers(plan: Plan, task: PlanTask, config: Config) -> list[str]:
    reviewer = task.reviewer or plan.reviewer
    names = list(review.consulted(config, reviewer)) if reviewer else []
    if task.judge:
        names.append(task.judge)
    return names


def _problems_of_totals(plan: Plan, config: Config) -> list[_Problem]:
    keys = [key for key in plan.budget.amounts() if key in METERED]
    if not keys:
        return []
    names = {name for task in plan.task for name in (*_workers(plan, task, config), *_advisers(plan, task, config))}
    workers = [roster.settings_of(config, name) if name else WorkerConfig(run="true") for name in names]
    agents = [worker for worker in workers if worker.agent]
    if agents and len(agents) < len(workers):
        progress.warn(
            f"The run's budget for {listing(keys)} counts its agents. Workers that are plain commands report none."
        )
    try:
        for key, worker in product(keys, agents or workers):
            budget.refuse_unenforceable(worker, key, "the run's budget")
    except UsageError as error:
        return [(None, error.message)]
    return []
