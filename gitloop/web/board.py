"""What each page shows."""

import threading
import time
from typing import Any, NamedTuple

from gitloop.display import ledger, pages
from gitloop.display.pages import Link, Page
from gitloop.display.runs import describe
from gitloop.errors import UsageError
from gitloop.escapes.replays import replayed
from gitloop.escapes.reports.report import report
from gitloop.gate import holds
from gitloop.gate.change import Options, pin
from gitloop.gate.codes import Outcome
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.policy import load
from gitloop.publish import journal
from gitloop.queue import tickets
from gitloop.receipts.store import Receipts
from gitloop.runs import controls
from gitloop.runs.state.events import Started, Supervised
from gitloop.runs.state.overview import overview
from gitloop.runs.state.view import view
from gitloop.status.landings import details
from gitloop.status.tasks import red_target
from gitloop.tasks import proposals, verdicts
from gitloop.web import asks, attention, diffs, landings, runs, stamps
from gitloop.web.landings import Row
from gitloop.web.slow import Slow
from gitloop.workers import roster

_RECENT = 8  # landings on the overview
_MOST_ASKS = 10
_MOST_IDLE = 2  # runs that the overview shows in full, though they aren't going
_EDITS_SHOW_AFTER = 10  # seconds; no ref tells of them


class Moved(Exception):
    """What was asked for has another page now."""

    def __init__(self, url: str) -> None:
        self.url = url


class Query(NamedTuple):
    search: str
    file: str  # of a diff, to show alone


class _Ledger(NamedTuple):
    page: Page
    html: str


class Board:
    """One thread at a time, under `lock`."""

    def __init__(self, repo: Repo, target: str) -> None:
        self.repo = repo
        self.target = target
        self.lock = threading.Lock()
        self.project = repo.name
        self.runs = runs.Runs(repo)
        self._status = Slow(lambda: overview(repo.again(), target))
        self._ledger = Slow(lambda: _ledger(Repo(repo.common, repo.common, None), target))

    @property
    def tip(self) -> str:
        return targets.followed(self.repo, self.target)

    def heading(self) -> dict[str, Any]:
        return {"project": self.project, "target": self.target, "tip": self.tip}

    def overview(self, query: Query) -> dict[str, Any]:
        repo = self.repo
        shown = self.runs.recent()
        idle = [each for each in shown if not each.run.pid]
        rows = landings.listing(repo, self.target).rows
        marks = [repo.refs(prefix) for prefix in ("refs/heads/", verdicts.VERDICTS.prefix)]
        status = self._status.get((marks, time.monotonic() // _EDITS_SHOW_AFTER))
        in_runs = tuple(f"{each.run.run}-" for each in shown if each.run.state != "done")
        own = [task for task in status.tasks if not task.name.startswith(in_runs)] if status else []
        queue = tickets.unanswered(repo)
        refused = [each for each in holds.refused(repo) if not each.name.startswith(in_runs)]
        found = [
            *attention.of_target(self.target, red_target(repo, self.target)),
            *attention.of_landings(rows),
            *attention.of_runs(shown),
            *attention.of_verdicts(refused, [ticket.name for ticket in queue]),
            *attention.of_tasks([task for task in own if all(task.name != each.name for each in refused)]),
        ]
        policy = load.usable(repo, self.tip)
        return self._waiting(shown) | {
            "problems": found,
            "runs": [each for each in shown if each.run.pid] + idle[:_MOST_IDLE],
            "other_runs": [each.run for each in idle[_MOST_IDLE:] if each.run.state != "done"],
            "queue": queue,
            "watched": {each.change.id for each in journal.unfinished_landings(repo)},
            "status": status,
            "trouble": self._status.trouble,
            "tasks": sorted(own, key=lambda task: all(task.name != each.name for each in found)) if status else None,
            "moves": rows[:_RECENT],
            "activity": self._activity(shown, rows[:_RECENT]),
            "ledger": self.ledger(query)["ledger"],
            "workers": [*(policy.config.workers if policy else ()), *roster.installed()],
        }

    def _waiting(self, shown: list[runs.Shown]) -> dict[str, Any]:
        asked = [asks.of_verdict(verdict) for verdict in holds.waiting(self.repo).values()]
        asked += [ask for each in shown for ask in asks.of_run(each.log)]
        asked.sort(key=lambda ask: ask.at)  # so that a new one doesn't take the place of one that is being read
        manual = [
            (each.run.run, row.task)
            for each in shown
            for row in each.rows
            if (row.task.state, row.task.code) == ("waiting", "manual")
        ]
        return {
            "asks": [asks.card(self.repo, each, diffs.SHORT) for each in asked[:_MOST_ASKS]],
            "more_asks": len(asked[_MOST_ASKS:]),
            "manual": manual,
            "waiting": len(asked) + len(manual),
        }

    def every_run(self, _: Query) -> dict[str, Any]:
        return {"runs": [(log.events[-1].at, view(log)) for log in self.runs.every()]}

    def run(self, _: Query, run: str) -> dict[str, Any]:
        log = self.runs.log(run)
        cards = [asks.card(self.repo, each, diffs.SHORT) for each in asks.of_run(log)[:_MOST_ASKS]]
        return {"shown": runs.show(log), "asks": cards}

    def change(self, query: Query, name: str) -> dict[str, Any]:
        """A task, a branch or a worktree outside a run."""
        repo = self.repo
        landing = landings.last_named(repo, self.target, name)
        try:
            change = pin(repo, name, Options())
        except UsageError:
            if landing:
                raise Moved(f"/landings/{landing.commit}") from None
            raise
        key = verdicts.verdict_key(change.branch)
        verdict = verdicts.VERDICTS.get(repo, key)
        judged = Receipts(repo).by_id(verdict.head, verdict.receipt) if verdict else None
        base = repo.merge_base(targets.followed(repo, change.target), change.head) or change.head
        is_held = verdict and key in holds.waiting(repo)
        if landing and not repo.contains(change.head, landing.head):
            landing = None  # of an earlier task with this name
        proposal = proposals.of_task(repo, change.task) if change.task else proposals.of_branch(repo, change.branch)
        return {
            "ticket": change,
            "verdict": verdict,
            "failed": [check for check in judged.checks if check.status != "passed"] if judged else [],
            "ask": asks.card(repo, asks.of_verdict(verdict), diffs.LONG) if verdict and is_held else None,
            "diff": diffs.of_page(repo, base, change.head, query.file),
            "details": details(repo, self.target, landing) if landing else None,
            "landed_diff": diffs.of_page(repo, landing.base, landing.commit, query.file) if landing else None,
            "pull_request": proposal and (proposal, proposals.state_of(repo, proposal)),
        }

    def task(self, _: Query, run: str, task: str) -> dict[str, Any]:
        log = self.runs.log(run)
        name = controls.task_id(log, task)
        shown = runs.show(log)
        ask = next((each for each in asks.of_run(log) if each.name == name), None)
        own = [event for event in log.events if getattr(event, "task", None) == name]
        activity = [(event.at, describe(log, event)) for event in reversed(own)]
        landing = landings.last_named(self.repo, log.state.target, log.state.name(name))
        return {
            "shown": shown,
            "row": next(row for row in shown.rows if row.task.id == name),
            "spec": log.state.graph.tasks[name],
            "stamp": stamps.of_task(log, name),
            "reopens": stamps.landed_with(log, name),
            "notes": [(event.at, note) for event in reversed(own) if (note := getattr(event, "note", ""))],
            "ask": asks.card(self.repo, ask, diffs.LONG) if ask else None,
            "output": runs.output(log, name),
            "activity": [(at, text) for at, text in activity if text],
            "details": details(self.repo, log.state.target, landing) if landing else None,
        }

    def landings(self, query: Query, commit: str = "") -> dict[str, Any]:
        return {"listing": landings.listing(self.repo, self.target, commit, query.search), "search": query.search}

    def landing(self, query: Query, commit: str) -> dict[str, Any]:
        """`commit` is anything that `show` takes."""
        return landings.page(self.repo, self.target, commit, query.file)

    def ledger(self, _: Query) -> dict[str, Any]:
        notes = [self.repo.ref(f"refs/notes/gitloop/{name}") for name in ("receipts", "escapes")]
        return {
            "ledger": self._ledger.get((self.tip, notes, replayed.stamp(self.repo))),
            "trouble": self._ledger.trouble,
        }

    def _activity(self, shown: list[runs.Shown], rows: list[Row]) -> list[tuple[str, str]]:
        lines = []
        in_runs = tuple(f"{each.run.run}-" for each in shown)
        for log in (each.log for each in shown):
            for event in log.events[-100:]:
                text = describe(log, event)
                if not text:
                    continue
                line = text.partition("\n")[0]
                if len(shown) > 1 and not isinstance(event, Started | Supervised):
                    line += f" ({log.id})"
                lines.append((event.at, line))
        for row in rows:
            if row.kind == "rollback":
                lines.append((row.at, f"↩ {row.name}: {row.summary}"))
            elif row.kind and not row.name.startswith(in_runs):
                lines.append((row.at, f"✓ {row.name}: landed as {row.commit[:7]}"))
        for each in verdicts.VERDICTS.all(self.repo).values():
            is_listed = each.name.startswith(in_runs) or each.outcome in (Outcome.LANDED, Outcome.ROLLED_BACK)
            if each.name and not is_listed:
                mark = {"passed": "✓", "rejected": "✗", "unchanged": "·"}.get(each.outcome, "!")
                lines.append((each.at, f"{mark} {each.name}: {each.reason}"))
        return sorted(lines, reverse=True)[: 2 * _RECENT]


def _ledger(repo: Repo, target: str) -> _Ledger:
    """`repo` has no worktree, so only what has landed counts. It is rendered once, since it may be long."""
    page = ledger.whole(report(repo, target, targets.followed(repo, target)))
    return _Ledger(page, pages.as_html_part(page, _url))


def _url(link: Link) -> str:
    return f"/landings/{link.id}" if link.kind in ("commit", "origin") else f"#{link.anchor}"
