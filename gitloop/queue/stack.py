"""Waiting changes stacked on the target, each as the candidate that it would land as."""

from typing import NamedTuple

from gitloop.checks.run.gate_worktree import GateWorktree
from gitloop.errors import LoopError
from gitloop.gate import candidate as candidates
from gitloop.gate.candidate import Base, Candidate
from gitloop.gate.change import Change, Purpose
from gitloop.gate.codes import Code
from gitloop.gate.guards.test_edits.files import with_tests
from gitloop.gate.merge import own as owning
from gitloop.gate.merge.own import Own
from gitloop.gate.refusals import (
    Deferred,
    Refusal,
    Refused,
    refusal_of,
)
from gitloop.git import revert_message
from gitloop.git.cli import Git
from gitloop.git.repo import Repo
from gitloop.policy.load import CONFIG, RULES
from gitloop.queue.planner import Trial


class Link(NamedTuple):
    """One change on top of those before it. A refused one adds nothing, and that is final once they have landed."""

    change: Change
    commit: str  # the top, so far
    candidate: Candidate | None = None
    refusal: Refusal | None = None  # if it made no candidate
    held: Candidate | None = None  # it is checked when that is final


class MustWait(Exception):
    """This change can't be stacked until those before it are settled."""

    def __init__(self, change: Change, reason: str) -> None:
        self.change = change
        self.reason = reason


class Stack:
    def __init__(self, gate: GateWorktree, tip: str, changes: dict[str, Change]) -> None:
        self.built: set[str] = set()  # the ids of the changes that have had a candidate
        self._gate = gate
        self._tip = tip
        self._changes = changes
        self._links: dict[Trial, Link] = {}
        self._owns: dict[str, Own] = {}
        self._git: Git | None = None
        self._has_other_attributes = False

    def links(self, trial: Trial) -> list[Link]:
        chain: list[Link] = []
        for size in range(1, len(trial) + 1):
            if trial[:size] not in self._links:
                self._links[trial[:size]] = self._link(chain, self._changes[trial[size - 1]])
            chain.append(self._links[trial[:size]])
        return chain

    def candidates(self, trial: Trial, landed: Trial) -> list[Candidate]:
        """Those of the trial that are not refused, and have not landed."""
        return [link.candidate for link in self.links(trial)[len(landed) :] if link.candidate]

    def own(self, change: Change) -> Own:
        if change.id not in self._owns:
            repo = self._gate.repo
            self._owns[change.id] = owning.trace(repo, change.ref, change.head, self._tip, change.target, change.task)
        return self._owns[change.id]

    def _merging(self) -> Git:
        """The attributes stay the target's whatever the gate holds later, until a change to them has been tried."""
        if not self._git or self._git.cwd != self._gate.path or self._has_other_attributes or self._gate.is_altered():
            self._git = self._gate.checkout(self._tip)
        return self._git

    def _link(self, chain: list[Link], change: Change) -> Link:
        top = chain[-1].commit if chain else self._tip
        below = [link.candidate for link in chain if link.candidate]
        try:
            if below and _ends_batch(below[-1]):
                raise MustWait(change, f"{below[-1].change.name} changes how it is judged or merged")
            if below and self._depends_on_history(change, below):
                raise MustWait(change, "it shares commits with an earlier change or landing")
            base = Base(top, self.own(change), self._merging)
            candidate = candidates.build(self._gate, change, base, Purpose.LAND)
        except (Refused, LoopError, OSError) as error:
            return Link(change, top, refusal=refusal_of(error))
        except Exception as error:
            if isinstance(error, MustWait) or len(self._changes) == 1:
                raise
            # A bug in gitloop, which must not keep the others from landing. Landed alone, it gives a traceback.
            message = f"gitloop failed on this change ({type(error).__name__}: {error})"
            return Link(change, top, refusal=Deferred(Code("bug"), message))
        self.built.add(change.id)
        if candidate.unapproved:
            return Link(change, top, held=candidate)
        if below and _goes_alone(candidate):
            raise MustWait(change, "it changes how others are judged or merged")
        if below and _alters_tests(self._gate.repo, candidate, below):
            raise MustWait(change, "it alters tests, and an earlier change has written some")
        self._has_other_attributes |= _goes_alone(candidate)
        return Link(change, candidate.commit, candidate)

    def _depends_on_history(self, change: Change, below: list[Candidate]) -> bool:
        """What has become of a branch's commits is read from receipts and reverts that are really on the target."""
        repo = self._gate.repo
        own = self.own(change)
        if own.history.has_arrived or own.whole_history.reverts or own.source(*owning.FROM_A_PARENT):
            return True
        squashed = {old for each in below for old, _ in each.change.rewritten}
        every = squashed.union(*(each.commits for each in below))
        may_revert = any(revert_message.WORDS in repo.message(commit) for commit in every)
        unsure = every if may_revert else squashed
        return bool(unsure) and not unsure.isdisjoint(repo.ahead([change.head], self._tip))


def _goes_alone(candidate: Candidate) -> bool:
    """A new config must not be the one that judges the changes before it."""
    return any(file.path == CONFIG or file.path.endswith(".gitattributes") for file in candidate.diff)


def _ends_batch(candidate: Candidate) -> bool:
    return _goes_alone(candidate) or any(file.path.startswith(RULES) for file in candidate.diff)


def _alters_tests(repo: Repo, candidate: Candidate, below: list[Candidate]) -> bool:
    """The guard runs the target's tests, and those lack what an earlier change has written for the same check."""
    for check in candidate.policy.config.checks.values():
        if with_tests(check, candidate.diff) and any(with_tests(check, each.diff) for each in below):
            from gitloop.gate.guards.test_edits import follow, reach  # they load the parsers

            if not reach.only_adds(follow.Followed(repo, check, candidate.base, candidate.commit, candidate.diff)):
                return True
    return False
