"""What each page shows. It only reads."""

import json
import re
import threading
import time
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from gitloop.display import ledger, receipts
from gitloop.display.pages import Page
from gitloop.display.runs import describe
from gitloop.errors import UsageError
from gitloop.escapes.report import report
from gitloop.gate import holds
from gitloop.gate.change import Options, pin
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.policy import load
from gitloop.publish import journal
from gitloop.queue import tickets
from gitloop.receipts import history
from gitloop.receipts.store import Receipts, Stored
from gitloop.runs import controls
from gitloop.runs.view import view
from gitloop.status.tasks import status
from gitloop.tasks import record as tasks
from gitloop.web import asks, diffs, runs
from gitloop.web.slow import Slow
from gitloop.workers import roster

_RECENT = 8  # landings on the overview
_PAGE = 50  # landings on a page of their own
_MOST_ASKS = 10
_SHORT_DIFF = 400  # lines
_LONG_DIFF = 4000
_EDITS_SHOW_AFTER = 10  # seconds; no ref tells of them


class Move(NamedTuple):
    stored: Stored
    kind: str
    summary: str
    is_undone: bool


class Board:
    """One thread at a time, under `lock`."""

    def __init__(self, repo: Repo, target: str) -> None:
        self.repo = repo
        self.target = target
        self.lock = threading.Lock()
        self.project = (repo.top or repo.common).name
        self.runs = runs.Runs(repo)
        self._status = Slow(lambda: status(repo.again(), target))
        self._ledger = Slow(lambda: _ledger(Repo(repo.common, repo.common, None), target))

    @property
    def tip(self) -> str:
        return targets.tip(self.repo, self.target)

    def heading(self) -> dict[str, Any]:
        return {"project": self.project, "target": self.target, "tip": self.tip}

    def overview(self) -> dict[str, Any]:
        repo = self.repo
        shown = self.runs.recent()
        moves = self._moves(self.tip, _RECENT)
        marks = [repo.refs(prefix) for prefix in ("refs/heads/", tasks.VERDICTS.prefix)]
        found = self._status.get((marks, time.monotonic() // _EDITS_SHOW_AFTER))
        in_runs = tuple(f"{each.run.run}-" for each in shown)
        asked = [asks.of_verdict(verdict) for verdict in holds.waiting(repo).values()]
        asked += [ask for each in shown for ask in asks.of_run(each.log)]
        asked.sort(key=lambda ask: ask.at)  # so that a new one doesn't take the place of one that is being read
        manual = [
            (each.run.run, row.task)
            for each in shown
            for row in each.rows
            if (row.task.state, row.task.code) == ("waiting", "manual")
        ]
        policy = load.usable(repo, self.tip)
        return {
            "runs": shown,
            "asks": [asks.card(repo, each, _SHORT_DIFF) for each in asked[:_MOST_ASKS]],
            "more_asks": len(asked[_MOST_ASKS:]),
            "manual": manual,
            "waiting": len(asked) + len(manual),
            "queue": tickets.unanswered(repo),
            "watched": {each.change.id for each in journal.watched(repo)},
            "status": found,
            "trouble": self._status.trouble,
            "tasks": [task for task in found.tasks if not task.name.startswith(in_runs)] if found else None,
            "moves": moves,
            "activity": self._activity(shown, moves, in_runs),
            "ledger": self.ledger()["ledger"],
            "workers": [*(policy.config.workers if policy else ()), *roster.installed()],
        }

    def every_run(self) -> dict[str, Any]:
        return {"runs": [(log.events[-1].at, view(log)) for log in self.runs.every()]}

    def run(self, run: str) -> dict[str, Any]:
        return {"shown": runs.show(self.runs.log(run))}

    def change(self, name: str) -> dict[str, Any]:
        """A task or branch outside a run."""
        repo = self.repo
        change = pin(repo, name, Options())
        key = tasks.verdict_key(change.branch)
        verdict = tasks.VERDICTS.get(repo, key)
        beside = (each.receipt for each in Receipts(repo).on(verdict.head)) if verdict else ()
        judged = [each for each in beside if verdict and each.id == verdict.receipt]
        base = repo.merge_base(targets.tip(repo, change.target), change.head) or change.head
        is_held = verdict and key in holds.waiting(repo)
        return {
            "ticket": change,
            "verdict": verdict,
            "failed": [check for each in judged for check in each.checks if check.status != "passed"],
            "ask": asks.card(repo, asks.of_verdict(verdict), _LONG_DIFF) if verdict and is_held else None,
            "diff": diffs.between(repo, base, change.head, _LONG_DIFF),
        }

    def task(self, run: str, task: str) -> dict[str, Any]:
        log = self.runs.log(run)
        name = controls.task_id(log, task)
        shown = runs.show(log)
        ask = next((each for each in asks.of_run(log) if each.name == name), None)
        own = [event for event in log.events if getattr(event, "task", None) == name]
        activity = [(event.at, describe(log, event)) for event in reversed(own)]
        return {
            "run": shown.run,
            "row": next(row for row in shown.rows if row.task.id == name),
            "spec": log.state.graph.tasks[name],
            "ask": asks.card(self.repo, ask, _LONG_DIFF) if ask else None,
            "output": runs.output(log, name),
            "activity": [(at, text) for at, text in activity if text],
        }

    def landings(self, commit: str | None = None) -> dict[str, Any]:
        moves = self._moves(self._known(commit) if commit else self.tip, _PAGE + 1)
        older = moves[_PAGE].stored.receipt.commit if len(moves) > _PAGE else None
        return {"moves": moves[:_PAGE], "older": older}

    def landing(self, commit: str) -> dict[str, Any]:
        stored = history.find(self.repo, self.target, self._known(commit))
        receipt = stored.receipt
        related = history.about(self.repo, receipt, self.target)
        return {
            "receipt": receipt,
            "message": self.repo.message(receipt.commit) if self.repo.is_commit(receipt.commit) else "",
            "undone": [each.receipt for each in related if each.receipt.kind == "rollback"],
            "facts": receipts.facts(stored, related),
            "checks": [
                check
                for each in (stored, *related)
                if each is stored or not each.receipt.moves_target
                for check in each.receipt.checks
            ],
            "raw": json.dumps(stored.raw, indent=2, ensure_ascii=False),
            "diff": diffs.between(self.repo, receipt.base, receipt.commit, _LONG_DIFF),
        }

    def ledger(self) -> dict[str, Any]:
        notes = [self.repo.ref(f"refs/notes/gitloop/{name}") for name in ("receipts", "escapes")]
        return {"ledger": self._ledger.get((self.tip, notes)), "trouble": self._ledger.trouble}

    def _known(self, commit: str) -> str:
        if not re.fullmatch("[0-9a-f]{7,40}", commit):
            raise UsageError("unknown-revision", "That is not a commit.", "git loop log")
        return self.repo.require(commit)

    def _moves(self, tip: str, most: int) -> list[Move]:
        return _moves(self.repo, self.target, tip, most, Receipts(self.repo).notes.tip)

    def _activity(self, shown: list[runs.Shown], moves: list[Move], in_runs: tuple[str, ...]) -> list[tuple[str, str]]:
        lines = []
        for log in (each.log for each in shown):
            for event in log.events[-100:]:
                text = describe(log, event)
                if not text:
                    continue
                line = text.partition("\n")[0]
                if len(shown) > 1 and log.id not in text[:20]:
                    line += f" ({log.id})"
                lines.append((event.at, line))
        for receipt in (move.stored.receipt for move in moves):
            if receipt.kind == "rollback":
                lines.append((receipt.at, f"↩ {receipt.name}: {receipt.reason}"))
            elif not receipt.name.startswith(in_runs):
                lines.append((receipt.at, f"✓ {receipt.name}: landed as {receipt.commit[:7]}"))
        for each in tasks.VERDICTS.all(self.repo).values():
            if each.name and not each.name.startswith(in_runs) and each.outcome not in ("landed", "rolled-back"):
                mark = {"passed": "✓", "rejected": "✗", "unchanged": "·"}.get(each.outcome, "!")
                lines.append((each.at, f"{mark} {each.name}: {each.reason}"))
        return sorted(lines, reverse=True)[: 2 * _RECENT]


def _ledger(repo: Repo, target: str) -> Page:
    """`repo` has no worktree, so only what has landed counts."""
    return ledger.whole(report(repo, target, targets.tip(repo, target))).shortened(100)


@lru_cache(8)
def _moves(repo: Repo, target: str, tip: str, most: int, notes: str | None) -> list[Move]:
    """`notes` only keys the cache."""
    found = list(islice((stored for _, stored in Receipts(repo).along(tip, target=target) if stored), most))
    newest = targets.tip(repo, target)
    reverts = repo.commits("--grep=This reverts commit", newest, f"^{found[-1].receipt.commit}") if found else []
    undone = {stored.receipt.landing for stored in map(Receipts(repo).move_at, reverts) if stored}
    rows = (receipts.row(each.receipt, repo.subject(each.receipt.commit)) for each in found)
    return [Move(each, row[2], row[4], each.receipt.id in undone) for each, row in zip(found, rows, strict=True)]
