"""How many branches stand against one target, for about the cost of one walk through its history."""

from contextlib import suppress
from functools import cached_property

import msgspec

from gitloop.gate.merge import own as owning
from gitloop.git import reflogs
from gitloop.git import target as targets
from gitloop.git.cli import Git
from gitloop.git.graph import Distance, Graph
from gitloop.git.notes import Notes
from gitloop.git.repo import Repo
from gitloop.landing import standing
from gitloop.landing.standing import Standing
from gitloop.receipts import history
from gitloop.tasks import lineage
from gitloop.tasks.lineage import Lineage
from gitloop.tasks.places import Place

FAR = 2000  # commits behind; from here on, git's own search for a merge base takes longer than the merge


class _Mentions(msgspec.Struct):
    """The part of a receipt that ties it to a branch."""

    task: str | None = None
    head: str = ""
    commits: list[str] = []


class Survey:
    def __init__(self, repo: Repo, tip: str, heads: list[tuple[Place, str]]) -> None:
        self.repo = repo
        self.tip = tip
        self._target = heads[0][0].target
        self.git: Git = standing.merging_git(repo, heads[0][0])
        beginnings = (commit for place, head in heads for commit in (head, self._beginning(place)))
        self._graph = Graph(repo, tip, {commit for commit in beginnings if repo.is_commit(commit)})

    def _beginning(self, place: Place) -> str:
        if place.task:
            return place.task.base
        return next((step.commit for step in reversed(lineage.reflog_of(self.repo, place.ref))), "")

    def look_at(self, place: Place, head: str) -> tuple[Distance, Standing]:
        """`ahead`, the conflicts and the changes are without the commits that `land` leaves out."""
        distance, whole = self._look_at_all_commits(place, head)
        if whole.landed or not self._may_have_others(place, distance.ahead):
            return distance, whole
        own = owning.trace(self.repo, place.ref, head, self.tip, place.target, place.task)
        if not own.foreign:
            return distance, whole
        alone = standing.assess(self.repo, self.git, head, self.tip, distance.fork, own.history)
        ahead = [commit for commit in distance.ahead if commit not in own.foreign]
        return distance._replace(ahead=ahead), whole._replace(conflicts=alone.conflicts, changes=alone.changes)

    def _may_have_others(self, place: Place, ahead: list[str]) -> bool:
        """Only a force-push can take from a branch what it has made itself."""
        repo = self.repo
        made = set(lineage.made(repo, lineage.reflog_of(repo, place.ref))) if ahead else set()
        has_made_all = all(commit in made or len(repo.parents(commit)) > 1 for commit in ahead)
        return not has_made_all or not self._purged.isdisjoint(ahead)

    @cached_property
    def _purged(self) -> set[str]:
        refs = targets.upstream_refs(self.repo, self._target, with_forks=False)
        lost = [loss.old for ref in refs for loss in reflogs.losses(self.repo, ref)]
        return set(self.repo.ahead(lost, self.tip) if lost else ())

    def _look_at_all_commits(self, place: Place, head: str) -> tuple[Distance, Standing]:
        repo = self.repo
        distance = self._graph.distance(head)
        past = self._history(place, head)
        if past.copied and place.task and place.task.parent:
            distance = distance._replace(ahead=repo.ahead([head], self.tip, *past.copied))
        if distance.behind > FAR and distance.fork and distance.ahead and past is lineage.NOTHING:
            # The same three trees, without the history between them.
            fork = repo.scratch_commit(distance.fork)
            head, tip = (repo.scratch_commit(commit, fork) for commit in (head, self.tip))
            return distance, standing.assess(repo, self.git, head, tip, fork, past)
        return distance, standing.assess(repo, self.git, head, self.tip, distance.fork, past)

    def _history(self, place: Place, head: str) -> Lineage:
        if self._has_never_arrived(place, head):
            return lineage.NOTHING
        return lineage.trace(self.repo, place.ref, head, self.tip, place.task)

    def _has_never_arrived(self, place: Place, head: str) -> bool:
        """Whether it is plain that none of the branch's work has been on the target, in any form."""
        reflog = lineage.reflog_of(self.repo, place.ref)
        states = {head, *(step.commit for step in reflog)}
        own = self._graph.unlanded(*states) if reflog else None
        if own is None or any(commit in self._graph.parents for commit in lineage.made(self.repo, reflog)):
            return False
        # A line of the branch that meets the target beside its trunk has been merged.
        ends = (states | {self.repo.parents(commit)[0] for commit in own}) - own
        task = place.task
        ids = [task.id, task.parent and task.parent.id] if task else []
        has_reverts = any(lineage.announces_a_revert(self.repo, commit) for commit in own)
        return ends <= self._graph.trunk and self._mentioned.isdisjoint([*own, *ids]) and not has_reverts

    @cached_property
    def _mentioned(self) -> set[str]:
        """The tasks and commits that the target's receipts name."""
        decoder = msgspec.json.Decoder(_Mentions)
        found: set[str] = set()
        for line in Notes(self.repo, "receipts").among(self._graph.parents):
            with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):  # `doctor` counts those
                receipt = decoder.decode(line)
                found.update(filter(None, (receipt.task, receipt.head, *receipt.commits)))
        for copy in (each.receipt for each in history.copies(self.repo, self.tip, *self._graph.limits)):
            found.update(filter(None, (copy.task, copy.head, *copy.commits)))
        return found
