"""Where a branch has commits from that are not its own."""

from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple

from gitloop.errors import listing
from gitloop.tasks.lineage import Lineage


class Why(Enum):
    PURGED = "a force-push has taken them off {}"
    LOST = "{} had them, and no longer has"
    ELSEWHERE = "they are on {}"  # the target, as the remote or this clone has it
    OTHER_TARGET = "they belong to {}"
    PARENT_CHANGED = "they are from {}, which has since rewritten or taken out some of its work"
    PARENT_DROPPED = "they are from {}, which was dropped"
    PARENT_LANDED = "they are from {}, which has landed in another form"
    PARENT_ROLLED_BACK = "they are from {}, which was rolled back"


FROM_A_PARENT = (Why.PARENT_CHANGED, Why.PARENT_DROPPED, Why.PARENT_LANDED, Why.PARENT_ROLLED_BACK)


class Source(NamedTuple):
    why: Why
    name: str
    tip: str | None = None  # where that branch is now


class Own(NamedTuple):
    history: Lineage  # with `left_out`, and without the reverts of others' work
    whole_history: Lineage
    foreign: Mapping[str, Source]  # the branch's commits that are left out, children first
    is_long_lived: bool = False  # or it merges a branch that is. Its history stays as it is
    merged_target: str | None = None  # it has work on top of a merge of this. Only a person can tell if all is to land
    rolled_back: Source | None = None  # a parent task. It has no `tip` if it was dropped since

    def source(self, *whys: Why) -> Source | None:
        return next((source for source in self.foreign.values() if source.why in whys), None)

    def warnings(self) -> list[str]:
        """One sentence for each source."""
        found = []
        if self.rolled_back:
            why = "until that task lands again" if self.rolled_back.tip else "and that task was dropped"
            found.append(f"the rolled-back work of {self.rolled_back.name} is left out, {why}")
        for source in dict.fromkeys(self.foreign.values()):
            if source != self.rolled_back:
                commits = listing(commit[:7] for commit, each in self.foreign.items() if each == source)
                why = source.why.value.format(source.name)
                found.append(f"commits that are not its own are left out ({commits}): {why}")
        return found
