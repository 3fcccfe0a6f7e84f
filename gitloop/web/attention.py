"""What has gone wrong and needs a person, besides the changes that wait for approval."""

from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import quote

from gitloop.status.tasks import RedTarget, TaskStatus
from gitloop.tasks.verdicts import Verdict
from gitloop.web.landings import Row
from gitloop.web.runs import Shown


class Problem(NamedTuple):
    name: str
    url: str
    state: str
    reason: str


def of_target(target: str, red: RedTarget | None) -> Iterator[Problem]:
    if red:
        since = "" if red.current else f"at {red.checked[:7]} (`git loop status` checks it again): "
        yield Problem(target, "/landings", "failed", since + red.message)


def of_landings(rows: list[Row]) -> Iterator[Problem]:
    for row in rows:
        if row.is_broken:
            reason = "a post-merge check failed, and it is still on the target"
            yield Problem(row.name, f"/landings/{row.commit}", "failed", reason)


def of_runs(runs: list[Shown]) -> Iterator[Problem]:
    for shown in runs:
        for task, _, _ in shown.rows:
            if task.state == "failed" or task.code == "rolled-back":
                url = f"/runs/{quote(shown.run.run)}/{quote(task.id)}"
                yield Problem(task.id, url, "failed" if task.state == "failed" else "rolled-back", task.reason)


def of_verdicts(refused: list[Verdict], queue: list[str]) -> Iterator[Problem]:
    for verdict in sorted(refused, key=lambda each: each.at, reverse=True):
        if verdict.name not in queue:
            yield Problem(verdict.name, f"/changes/{quote(verdict.name)}", verdict.outcome, verdict.reason)


def of_tasks(tasks: list[TaskStatus]) -> Iterator[Problem]:
    for task in tasks:
        url = f"/changes/{quote(task.name)}"
        if task.problem:
            yield Problem(task.name, url, "failed", task.problem)
        elif task.reverted_by and not task.queued:
            yield Problem(task.name, url, "rolled-back", "its work is kept, and can land again")
