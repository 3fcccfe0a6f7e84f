"""Read a plan, and refuse it whole if anything in it is wrong."""

import re
from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import product
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from gitloop import progress
from gitloop.errors import UsageError, did_you_mean, edit, listing
from gitloop.execution.site import HERE, Need, Site
from gitloop.gate import review
from gitloop.policy import document
from gitloop.policy.config import Config, WorkerConfig
from gitloop.records import readable
from gitloop.runs import brief
from gitloop.runs.plan import MANUAL, Plan, PlanTask
from gitloop.workers import budget, consult, placed, roster
from gitloop.workers.limits import METERED

_MOST_PROBLEMS = 10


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
    table, name, headers, way = (
        _read(source) if isinstance(source, Path) else (source, "the plan", [], "git loop run -h")
    )
    if isinstance(table, dict):
        worker = worker or (None if "worker" in table else fallback)
    return _build(table, config, where, worker, landed or {}, name, headers, way)


def _read(path: Path) -> tuple[Any, str, list[int], str]:
    """Its table, its name, the lines on which its tasks begin, and the command that edits it."""
    try:
        with path.open("rb") as file:
            data = file.read(document.LARGEST + 1)
        table = document.parse_json(data) if path.suffix.lower() == ".json" else document.parse_toml(data)
    except OSError as error:
        raise UsageError("bad-plan", f"Can't read the plan {path}: {error.strerror}.", "git loop run -h") from None
    except document.Invalid as error:
        raise UsageError("bad-plan", f"{path}: {error}", edit(path)) from None
    headers = [number for number, line in enumerate(data.split(b"\n"), 1) if re.match(rb"\s*\[\[\s*task\s*\]\]", line)]
    return table, str(path), headers, edit(path)


def single(prompt: str, config: Config, where: Site, worker: str | None) -> Plan:
    table = {"task": [{"id": "task", "prompt": readable(prompt)}]}
    return _build(table, config, where, worker, {}, "run -m", [], "git loop run -h")


def _build(
    table: Any,
    config: Config,
    where: Site,
    worker: str | None,
    landed: Mapping[str, PlanTask],
    source: str,
    lines: list[int],
    way: str,
) -> Plan:
    entries = table.get("task") if isinstance(table, dict) else None
    entries = entries if isinstance(entries, list) else []

    def place(index: int | None) -> str:
        if index is None:
            return source
        name = entries[index].get("id") if isinstance(entries[index], dict) else None
        line = f":{lines[index]}" if len(lines) == len(entries) else ""
        return f"{source}{line}: task " + (f'"{name}"' if isinstance(name, str) else f"number {index + 1}")

    problems: list[tuple[int | None, str]] = []
    for index, entry in enumerate(entries):
        try:
            document.convert(entry, PlanTask)
        except document.Invalid as error:
            problems.append((index, str(error)))
    if not problems:
        try:
            plan = document.convert(table | {"worker": worker} if worker and entries else table, Plan)
            plan = _routed(plan, config)
            problems = list(_problems(plan, config, where, landed))
            if not problems and (cause := _totals_problem(plan, config)):
                problems = [(None, cause)]
            if not problems:
                return plan
        except document.Invalid as error:
            problems = [(None, str(error))]
    shown = [f"{place(index)}: {cause}" for index, cause in problems[:_MOST_PROBLEMS]]
    more = [f"and {len(problems) - _MOST_PROBLEMS} more"] if problems[_MOST_PROBLEMS:] else []
    raise UsageError("bad-plan", "\n  ".join(shown + more), way)


def _problems(
    plan: Plan, config: Config, where: Site, landed: Mapping[str, PlanTask]
) -> Iterator[tuple[int | None, str]]:
    if not plan.task:
        yield None, "it has no [[task]]"
    by_id, seen = {task.id: task for task in plan.task} | dict(landed), dict[str, int]()
    for index, task in enumerate(plan.task):
        # Names become folders and refs, which some file systems compare without case.
        if (first := seen.setdefault(task.id.casefold(), index)) != index:
            yield index, f"duplicate id: task number {first + 1} has it too (case is ignored)"
        for need in task.needs:
            if need not in by_id:
                yield index, f'it needs "{need}", which is no task{did_you_mean(need, by_id)}'
            elif task.foundation and not by_id[need].foundation:
                yield index, f'a foundation task can\'t need the ordinary task "{need}"'
            elif not by_id[need].land:
                yield index, f'it needs "{need}", which never lands (land = false)'
        if cause := _worker_problem(plan, task, config, where):
            yield index, cause
        if taken := next((n for n in range(1, len(task.compete) + 1) if f"{task.id}.{n}" in by_id), None):
            yield index, f'its contenders are named "{task.id}.{taken}" and so on, as another task is'
        if len(f"{plan.goal}{task.prompt}".encode(errors="replace")) > brief.LIMIT:
            yield index, f"its brief would be over the limit of {brief.LIMIT >> 10} KiB; put the details in a file"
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
    for each in _doers(plan, task, config):
        worker = roster.find(config, each, task.site(where)) if each else WorkerConfig(run=task.run)
        for ceiling in (None, task.repair_budget):
            allowed = budget.envelope(config, worker, task.budget, ceiling)
            yield placed.need_of(config, worker, task.site(where), allowed, task.resources)
    yield from (consult.need_of(config, each, where) for each in _advisers(plan, task, config))


def _doers(plan: Plan, task: PlanTask, config: Config) -> list[str | None]:
    if plan.is_manual(task):
        return []
    first = task.compete or list(filter(None, [plan.worker_of(task)]))
    later = (roster.for_repair(config, name, step) for name in first for step in range(len(config.workers) + 1))
    return [*dict.fromkeys(later)] or [None]


def _advisers(plan: Plan, task: PlanTask, config: Config) -> list[str]:
    reviewer = task.reviewer or plan.reviewer
    return [*(review.consulted(config, reviewer) if reviewer else ()), *filter(None, [task.judge])]


def _totals_problem(plan: Plan, config: Config) -> str | None:
    keys = [key for key in plan.budget.amounts() if key in METERED]
    names = (
        {name for task in plan.task for name in (*_doers(plan, task, config), *_advisers(plan, task, config))}
        if keys
        else ()
    )
    workers = [roster.entry(config, name) if name else WorkerConfig(run="true") for name in names]
    agents = [worker for worker in workers if worker.agent]
    if agents and len(agents) < len(workers):
        progress.warn(f"The run's budget for {listing(keys)} counts its agents. Its commands report none.")
    try:
        for key, worker in product(keys, agents or workers):
            budget.refuse_unenforceable(worker, key, "the run's budget")
    except UsageError as error:
        return error.message
    return None
