"""The surface of unlanded work, as its landing will see it, and the task's answers to it."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from gitloop.checks.run.redact import storable
from gitloop.errors import LoopError, UsageError, command, did_you_mean, listing
from gitloop.escapes.ledger import store
from gitloop.escapes.ledger.past import Span
from gitloop.escapes.ledger.record import LONGEST_TEXT, Escape, is_query
from gitloop.escapes.ledger.work import Work
from gitloop.escapes.rules import advice, firing, siblings, surface
from gitloop.escapes.rules.siblings import Sibling
from gitloop.escapes.rules.surface import Answers, Decision, Surface
from gitloop.gate import ledger_rules
from gitloop.gate.merge import own
from gitloop.gate.merge.combine import Conflict, combine
from gitloop.gate.merge.conflicts import resolver
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.policy import load
from gitloop.process import locks
from gitloop.receipts.record import Place, Query
from gitloop.records import readable

_MOST_MATCHES = 200
_HELP = "git loop surface -h"


class Preview:
    def __init__(self, repo: Repo, work: Work) -> None:
        self.repo = repo
        self.work = work
        self.old, self.new = self._candidate()
        self.edits = firing.edits(repo, self.old, self.new)
        changes = trees.changes(repo, self.old, self.new, ".gitloop")
        self.rules = ledger_rules.rules_in_force(repo, work.target, work.tip, changes, store.written_by(repo, changes))
        policy = load.usable(repo, work.tip)
        self.required = bool(policy and policy.config.surface == "require")

    def _candidate(self) -> tuple[str, str]:
        """The target may have gained places since the work began."""
        repo = self.repo
        work = self.work
        if work.branch and work.base != work.tip:
            history = own.trace(repo, f"refs/heads/{work.branch}", work.head, work.tip, work.target, work.task).history
            git = work.worktree.git if work.worktree else repo.git
            with suppress(Conflict):
                head = repo.scratch_commit(work.tree, work.head)
                resolve = partial(resolver.forecast, repo, git, work.tip)
                return work.tip, combine(repo, git, work.tip, head, history, resolve).tree
        return work.base, work.tree

    def _answers(self) -> Answers:
        work = self.work
        known = surface.answers_of(self.repo, work.branch, work.task) if work.branch else None
        return known or Answers(task=work.task.id if work.task else None)

    def _survey(self, answers: Answers) -> Surface:
        return surface.survey(self.repo, self.old, self.new, self.edits, self.rules, answers)

    def _update(self, change: Callable[[Answers], Answers]) -> Surface:
        work = self.work
        if not work.branch or work.is_on_target:
            message = f"An audit belongs to a task or a branch, and this is {work.branch or 'a detached HEAD'}."
            raise UsageError("bad-usage", message, "git loop status")
        with locks.hold(self.repo.lock("refs")):
            answers = change(self._answers())
            surface.keep(self.repo, work.branch, answers, work.head)
        return self._survey(answers)

    def look(self) -> Surface:
        """To look and find nothing left open confirms the audit."""
        found = self._survey(self._answers())
        if not self.work.branch or self.work.is_on_target or not self.edits or found.audit.confirmed:
            return found
        with locks.hold(self.repo.lock("refs")):
            answers = self._answers()
            found.audit.confirmed = answers.confirmed or not found.blocking(required=True)
            surface.keep(self.repo, self.work.branch, replace(answers, confirmed=found.audit.confirmed), self.work.head)
        return found

    def siblings(self) -> list[Sibling]:
        """For each escape that this work declares."""
        added = [file for file in trees.changes(self.repo, self.old, self.new, ".gitloop") if file.added]
        own = (record for record in store.written_by(self.repo, added).escapes.values() if not record.fix)
        return [each for record in own for each in siblings.find(self.repo, record, Span(self.old, self.new))]

    def lessons(self) -> list[Escape]:
        book = store.read(self.repo, self.work.tip, load.ESCAPES)
        return [record for record in advice.lessons(book, self.edits.__contains__) if record.paths]

    def ask(self, query: Query, *, remove: bool) -> Surface:
        if query.axis not in surface.AXES and not remove:
            raise UsageError("bad-usage", f"--axis must be one of {', '.join(surface.AXES)}.", _HELP)
        if not is_query(query.text) or storable(query.text) != query.text.strip():
            message = (
                f"A query is one line of up to {LONGEST_TEXT:,} characters, without a secret or a path of this machine."
            )
            raise UsageError("bad-usage", message, _HELP)
        if not remove and (count := len(firing.Expander(self.repo, self.new).holding(query.text))) > _MOST_MATCHES:
            raise UsageError(
                "bad-usage", f"{count} files contain that text, too many to classify. Search for a longer one.", _HELP
            )
        if remove and all(each.text != query.text for each in self._answers().queries):
            raise UsageError("bad-usage", "This audit has no such query.", "git loop surface")

        def change(answers: Answers) -> Answers:
            others = [each for each in answers.queries if each.text != query.text]
            return replace(answers, queries=others if remove else [*others, query])

        return self._update(change)

    def classify(
        self, typed: Sequence[str], state: Literal["included", "excluded"], reason: str, *, from_root: bool = False
    ) -> Surface:
        if not 0 < len(reason.strip()) <= LONGEST_TEXT:
            raise UsageError("bad-usage", f"--reason must have 1 to {LONGEST_TEXT:,} characters.", _HELP)
        places = {place.path: place for place in self._survey(self._answers()).audit.places}
        paths = [path for each in typed for path in self._paths(each, places, None if from_root else self.repo.top)]
        fixed = [path for path in paths if path in places and places[path].must_change and path not in self.edits]
        if fixed:
            message = f"Rule {places[fixed[0]].rules[0]} allows no exclusion: {listing(fixed)} must be changed."
            raise LoopError("no-exclude", message, command("git", "loop", "escape", "report"))
        decisions = dict.fromkeys(paths, Decision(state, storable(reason)))
        return self._update(lambda answers: replace(answers, decisions=answers.decisions | decisions, confirmed=True))

    def _paths(self, typed: str, places: dict[str, Place], top: Path | None) -> list[str]:
        """From the current folder, or else from the root. A folder stands for the open places in it."""
        here = os.path.relpath(Path.cwd() / typed, top) if top else typed
        for path in (here, os.path.normpath(typed)):
            if readable(path) in places or path in trees.entries(self.repo, self.new, path):
                return [readable(path)]
            inside = [
                p for p, place in places.items() if place.state == "open" and (path == "." or p.startswith(f"{path}/"))
            ]
            if inside:
                return inside
        hint = did_you_mean(typed, places)
        message = f'"{typed}" is neither a file of this change nor a folder with places left to classify{hint}.'
        raise UsageError("unknown-path", message, "git loop surface")
