"""Read a plan, and refuse it whole if anything in it is wrong."""

import re
from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from gitloop.errors import UsageError, command, did_you_mean
from gitloop.policy import document
from gitloop.policy.config import Config, Limited
from gitloop.policy.load import CONFIG
from gitloop.records import readable
from gitloop.runs import brief
from gitloop.runs.plan import MANUAL, Plan, PlanTask
from gitloop.workers import limits

_MOST_PROBLEMS = 10


def load(
    path: Path,
    config: Config,
    *,
    worker: str | None = None,
    fallback: str | None = None,
    landed: Mapping[str, PlanTask] | None = None,
) -> Plan:
    """`worker` overrides the plan's default worker, and `fallback` stands in for it.

    `landed` are tasks of an earlier revision, which this one may need without repeating them.
    """
    edit = f"${{EDITOR:-vi}} {command(path)}"
    try:
        data = path.read_bytes()
        table = document.parse_json(data) if path.suffix.lower() == ".json" else document.parse_toml(data)
    except OSError as error:
        raise UsageError("bad-plan", f"Can't read the plan {path}: {error.strerror}.", "git loop run -h") from None
    except document.Invalid as error:
        raise UsageError("bad-plan", f"{path}: {error}", edit) from None
    headers = [number for number, line in enumerate(data.split(b"\n"), 1) if re.match(rb"\s*\[\[\s*task\s*\]\]", line)]
    if isinstance(table, dict):
        worker = worker or (None if "worker" in table else fallback)
    return _build(table, config, worker, landed or {}, str(path), headers, edit)


def single(prompt: str, config: Config, worker: str | None) -> Plan:
    table = {"task": [{"id": "task", "prompt": readable(prompt)}]}
    return _build(table, config, worker, {}, "run -m", [], "git loop run -h")


def _build(
    table: Any,
    config: Config,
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
            problems = list(_problems(plan, config, landed))
            if not problems:
                return plan
        except document.Invalid as error:
            problems = [(None, str(error))]
    shown = [f"{place(index)}: {cause}" for index, cause in problems[:_MOST_PROBLEMS]]
    more = [f"and {len(problems) - _MOST_PROBLEMS} more"] if problems[_MOST_PROBLEMS:] else []
    raise UsageError("bad-plan", "\n  ".join(shown + more), way)


def _problems(plan: Plan, config: Config, landed: Mapping[str, PlanTask]) -> Iterator[tuple[int | None, str]]:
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
        if cause := _worker_problem(plan, task, config):
            yield index, cause
        if len(f"{plan.goal}{task.prompt}".encode(errors="replace")) > brief.LIMIT:
            yield index, f"its brief would be over the limit of {brief.LIMIT >> 10} KiB; put the details in a file"
    try:
        TopologicalSorter({task.id: task.needs for task in plan.task}).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        yield seen[cycle[0].casefold()], f"a cycle: {' needs '.join(cycle)}"


def _worker_problem(plan: Plan, task: PlanTask, config: Config) -> str | None:
    name = plan.worker_of(task)
    if name == MANUAL:
        return None if task.land else "a manual task is completed by landing it, so it can't have land = false"
    if name is None and task.run is None:
        return 'it has no worker: give it run = "COMMAND" or worker = "NAME", or pass --worker'
    if name is not None and name not in config.workers:
        return f'unknown worker "{name}"{did_you_mean(name, [*config.workers, MANUAL])}; workers are set in {CONFIG}'
    if name is not None and config.workers[name].run is None:
        return f'the worker "{name}" is an agent, and this gitloop runs only commands; give it run = "COMMAND"'
    try:
        limits.resolve(task, config.workers[name] if name else Limited())
    except UsageError as error:
        return error.message
    return None
