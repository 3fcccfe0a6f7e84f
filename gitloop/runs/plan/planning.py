"""Have a worker write the plan for a goal."""

import json
from pathlib import Path
from typing import Any

from gitloop import files, progress
from gitloop.checks.run.redact import storable
from gitloop.errors import Blocked, LoopError, UsageError, command, edit
from gitloop.execution.site import Site
from gitloop.git.repo import Repo
from gitloop.policy import commands
from gitloop.policy.config import Config
from gitloop.receipts.record import Usage
from gitloop.records import new_id
from gitloop.runs.plan import planfile
from gitloop.runs.plan.schema import Plan
from gitloop.workers import budget, council
from gitloop.workers.briefing import fenced, sections
from gitloop.workers.consult import Consulting, Question

MOST_TRIES = 3
_FORM = """{"task": [{"id": "short-name", "prompt": "all that its worker needs to know", "needs": ["an earlier id"],
  "writes": ["src/part/**"], "checks": ["a shell command that passes once it is done"], "complexity": "simple"}]}"""
_HOW = """Read this checkout, and split the goal into as few tasks as it needs. Each is done by a worker that sees
only the goal and its own prompt, in a worktree of its own, and must pass the project's checks by itself. Tasks run
side by side unless one `needs` another or their `writes` overlap. A change outside `writes` is refused, so include
the tests. Only `id` and `prompt` are required. `complexity` is "trivial", "simple" or "complex", and `"fix": true`
marks a bug fix."""


def draft(
    repo: Repo, config: Config, target: str, tip: str, goal: str, planner: str, worker: str | None, where: Site
) -> tuple[Plan, Path, Usage | None]:
    """A valid plan, the file that holds it, and what it took. `worker` does the tasks that name none."""
    consulting = Consulting(repo, config, target, where=where)
    path = repo.live / "plans" / f"{new_id()[:8]}.json"
    parts = {
        "Goal": goal,
        "How to plan": _HOW,
        "The project's checks": fenced("\n".join(commands.text(check.from_root()) for check in config.checks.values())),
        "Workers that a task may name with `worker`": ", ".join(config.workers),
    }
    spent: Usage | None = None
    for number in range(1, MOST_TRIES + 1):
        which_try = f" (try {number})" if number > 1 else ""
        progress.say(f"asking {planner} for a plan{which_try}")
        question = Question(tip, f"Plan: {goal}", sections("Write a plan", parts), _FORM, "planner")
        report = consulting.ask(planner, question, {"GITLOOP_ATTEMPT": str(number)})
        council.record(consulting, question, number, report)
        spent = budget.total([spent, report.worker.usage])
        if report.code:
            message = f"{planner} wrote no plan: {report.reason}\n{report.tail[-1000:]}".strip()
            raise Blocked(report.code, message, "git loop doctor")
        text = json.dumps(_table(report.result, goal, worker), indent=2, ensure_ascii=False) + "\n"
        files.write_atomically(path, text.encode())
        try:
            plan = planfile.load(path, config, where)
            if not any(task.approved for task in plan.task):
                return plan, path, spent
            faults = "`approved` is for a person to give; leave it out"
        except UsageError as error:
            faults = error.message.replace(str(path), "the plan")
        parts |= {"Your last plan": fenced(text[:50_000]), "What is wrong with it": fenced(faults)}
    message = f"{planner} wrote no valid plan in {MOST_TRIES} tries. The last is in {path}:\n  {faults}"
    raise LoopError("bad-plan", message, f"{edit(path)} && {command('git', 'loop', 'run', path)}")


def _table(answer: dict[str, Any], goal: str, worker: str | None) -> dict[str, Any]:
    """Only the tasks and their worker: when a person is asked, and what may be spent, is not the planner's to say."""
    if isinstance(answer.get("plan"), dict):  # models like to wrap it
        answer = answer["plan"]
    table = {"goal": storable(goal), "worker": worker or answer.get("worker"), "task": answer.get("task", [])}
    return {key: value for key, value in table.items() if value is not None}
