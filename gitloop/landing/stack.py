"""Waiting changes stacked on the target, each as the commit that it would land as."""

import os
import re
from pathlib import PurePosixPath
from typing import NamedTuple

from gitloop.checks.gate import Gate
from gitloop.errors import LoopError
from gitloop.git import trees
from gitloop.git.cli import Git
from gitloop.git.repo import Repo
from gitloop.landing import guards
from gitloop.landing.judge import Draft, Judge
from gitloop.landing.planner import Trial
from gitloop.landing.result import Refused
from gitloop.policy.load import CONFIG, RULES


class Link(NamedTuple):
    """One change on top of those before it. A refused one adds nothing, and that is final once they have landed."""

    judge: Judge
    trial: Trial
    commit: str
    draft: Draft | None
    refusal: Refused | LoopError | OSError | None


class Cut(Exception):
    """This change has to wait until those before it are settled."""

    def __init__(self, ticket: str) -> None:
        self.ticket = ticket


class Stack:
    def __init__(self, gate: Gate, tip: str, judges: dict[str, Judge]) -> None:
        self.gate, self.tip, self.judges = gate, tip, judges
        self._links: dict[Trial, Link] = {}
        self._git: Git | None = None
        self._has_other_attributes = False

    def links(self, trial: Trial) -> list[Link]:
        chain: list[Link] = []
        for size in range(1, len(trial) + 1):
            if trial[:size] not in self._links:
                self._links[trial[:size]] = self._link(chain, trial[:size])
            chain.append(self._links[trial[:size]])
        return chain

    def _merging(self) -> Git:
        """The attributes stay the target's whatever the gate holds later, until a change to them has been tried."""
        if not self._git or self._has_other_attributes:
            self._git = self.gate.checkout(self.tip)
        return self._git

    def _link(self, chain: list[Link], trial: Trial) -> Link:
        judge, base = self.judges[trial[-1]], chain[-1].commit if chain else self.tip
        below = [link.draft for link in chain if link.draft]
        try:
            if below and (_ends_batch(below[-1]) or self._depends_on_history(judge, below)):
                raise Cut(trial[-1])
            draft = judge.draft(base, judge.history(self.tip), self._merging)
        except (Refused, LoopError, OSError) as error:
            return Link(judge, trial, base, None, error)
        if below and (_goes_alone(draft) or _edits_new_tests(self.gate.repo, draft, below)):
            raise Cut(trial[-1])
        self._has_other_attributes |= _goes_alone(draft)
        return Link(judge, trial, draft.commit, draft, None)

    def _depends_on_history(self, judge: Judge, below: list[Draft]) -> bool:
        """What has become of a branch's commits is read from receipts and reverts that are really on the target."""
        history = judge.history(self.tip)
        if history.has_arrived or history.reverts:
            return True
        squashed = {commit for draft in below if draft.policy.config.strategy != "merge" for commit in draft.commits}
        reverting = [draft for draft in below if draft.may_revert]
        stacked = squashed | {commit for draft in below if reverting for commit in draft.commits}
        return bool(stacked) and not stacked.isdisjoint(self.gate.repo.ahead([judge.ticket.head], self.tip))


def _goes_alone(draft: Draft) -> bool:
    """A new config must not be the one that judges the changes before it."""
    return any(change.path == CONFIG or change.path.endswith(".gitattributes") for change in draft.changes)


def _ends_batch(draft: Draft) -> bool:
    return _goes_alone(draft) or any(change.path.startswith(RULES) for change in draft.changes)


def _edits_new_tests(repo: Repo, draft: Draft, below: list[Draft]) -> bool:
    """The tests guard puts the target's copies back, and those lack what an earlier change has written: in the same
    file, or in a helper or a data file that it names.
    """
    config = draft.policy.config
    edited = guards.edited_tests(config, draft.changes)
    if not edited:
        return False
    earlier = [change for each in below for change in each.changes]
    if not {change.path for change in edited}.isdisjoint(change.path for change in earlier):
        return True
    stems = {os.fsencode(PurePosixPath(change.path).stem) for change in guards.edited_tests(config, earlier)}
    texts = (trees.content(repo, each.before.oid) for each in edited if each.before.mode != trees.SUBMODULE)
    return bool(stems) and any(stems.intersection(re.findall(rb"[\w-]+", text)) for text in texts)
