"""The commits that a change lands as, under each strategy.

All that gitloop adds is in ordinary commits, because `git rebase` and `git pull --rebase` drop merges.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from gitloop.gate.change import Change
from gitloop.gate.merge import trailers, unfinished
from gitloop.gate.merge.combine import Combined, restored
from gitloop.gate.merge.own import Own
from gitloop.gate.merge.rebase import Replay, commit_all
from gitloop.git import trees
from gitloop.git.cli import Git
from gitloop.git.merge import merge
from gitloop.git.repo import Repo
from gitloop.git.trees import FileDiff
from gitloop.policy.load import ESCAPES
from gitloop.receipts.record import TRAILER
from gitloop.tasks import lineage

_KEEPING = "Keep the work of "
_MOST_LISTED = 20


class Made(NamedTuple):
    commit: str
    commits: list[str]  # newest first: the branch's own; under `merge`, all that the merge brings
    rebased: Sequence[str] = ()
    replaced: Mapping[str, list[str]] = {}  # the new commits, each with the branch's that it stands for

    @property
    def rewritten(self) -> list[tuple[str, str]]:
        return [(old, new) for new, sources in self.replaced.items() for old in sources]


def restoring_subject(name: str) -> str:
    return f"{_KEEPING}{name} that was rolled back"


class Commits:
    def __init__(
        self, repo: Repo, merging: Callable[[], Git], change: Change, tip: str, own: Own, combined: Combined
    ) -> None:
        self.repo = repo
        self.merging = merging
        self.change = change
        self.tip = tip
        self.own = own
        self.combined = combined
        ahead = repo.ahead([change.head], tip, *combined.landed)
        self.commits = [commit for commit in ahead if commit not in own.history.left_out]
        self.work = repo.without_merges(reversed(self.commits))
        self.intent = " ".join((change.task.intent or "").split()) if change.task else ""
        self.restores = [revert.trailer for revert in combined.restores]

    def for_checking(self, tree: str, strategy: str) -> Made:
        """It needs neither an identity nor a signature."""
        parents = [self.tip, self.change.head] if strategy == "merge" and not self.own.foreign else [self.tip]
        return Made(self.repo.scratch_commit(tree, *parents), self.commits)

    def for_landing(self, tree: str, strategy: str, receipt: str) -> Made:
        """`tree` has the gate's edits."""
        stamp = f"{TRAILER}: {receipt}"
        if strategy == "merge":
            return self._merge(tree, stamp)
        if strategy == "rebase" and self.work:
            copies = self._copies(tree, [stamp])
            return Made([*copies][-1], self.commits, [*reversed(copies)], copies)
        return self._squash(tree, stamp)

    def for_a_forge(self, tree: str) -> Made:
        """A branch that gives `tree` when git merges it."""
        if self.own.foreign:
            copies = self._copies(tree, [])
            return Made([*copies][-1], [*reversed(copies)], replaced=copies)
        side = self._extended(tree, [])
        if not side or not (self.repo.contains(side, self.tip) or self._merges_to(side, tree)):
            side = self._add(tree, self._joining(self.tip), f"Merge {self.change.target}", self.restores)
        return Made(side, self.repo.ahead([side], self.tip, *self.combined.landed))

    def _merges_to(self, side: str, tree: str) -> bool:
        merged = merge(self.repo, self.merging(), self.tip, side)
        return merged.clean and merged.tree == tree

    @property
    def _title(self) -> str:
        return self.intent or f"Land {self.change.name}"

    @property
    def _author(self) -> tuple[str, str]:
        return self.change.author if all(self.change.author) else self.repo.identity()

    @cached_property
    def _all_restores(self) -> list[str]:
        """Also those of `update`, whose commits may not reach the target."""
        return list(dict.fromkeys([*self.restores, *lineage.restore_trailers(self.repo, self.commits)]))

    def _add(self, tree: str, parents: list[str], subject: str, ending: list[str]) -> str:
        message = "\n\n".join(filter(None, [subject, "\n".join(ending)]))
        return self.repo.commit(tree, parents, f"{message}\n", self._author)

    def _copies(self, tree: str, stamp: list[str]) -> dict[str, list[str]]:
        """The new commits, oldest first, each with those of the branch that it stands for."""
        repo = self.repo
        if not self.work:
            return {self._add(tree, [self.tip], self._title, [*self._all_restores, *stamp]): []}
        # Work that `update` brought back comes before its fixes.
        work = sorted(self.work, key=lambda commit: not lineage.restore_trailers(repo, [commit]))
        orders = [unfinished.groups(repo, work), unfinished.groups(repo, work, reorder=False)]
        steps = Replay(repo, self.merging(), self.tip).steps(tree, *orders[: 1 if orders[0] == orders[1] else 2])
        told = lineage.restore_trailers(repo, (source for step in steps for source in step.sources))
        untold = [trailer for trailer in self._all_restores if trailer not in told]
        return commit_all(repo, self.tip, steps, self._title, untold, stamp)

    def _merge(self, tree: str, stamp: str) -> Made:
        repo = self.repo
        head = self.change.head
        is_all_wanted = len(self.commits) == len(repo.ahead([head], self.tip))
        is_finished = self.own.is_long_lived or unfinished.finished(repo, self.work) == self.work
        side = self._extended(tree, [stamp]) if is_all_wanted and is_finished else None
        has_additions = tree != self.combined.tree or self._all_restores or self.combined.resolved
        if not side and is_all_wanted and is_finished and (self.own.is_long_lived or not has_additions):
            side = head  # the branch has resolved a conflict in a merge of its own, and a rebase would ask again
        copies = {} if side else self._copies(tree, [stamp])
        side = side or [*copies][-1]
        subjects = [message.partition("\n")[0] for message in unfinished.messages(repo, self.work).values()]
        summary = self.intent or (subjects[0] if len(subjects) == 1 else "")
        listed = [f"* {subject}" for subject in subjects[:_MOST_LISTED]] if self.intent or len(subjects) > 1 else []
        listed += [f"* and {len(subjects) - _MOST_LISTED} more"] if len(subjects) > _MOST_LISTED else []
        paragraphs = [f"Land {self.change.name}{': ' if summary else ''}{summary}", "\n".join(listed)]
        commit = self._add(tree, [self.tip, side], "\n\n".join(filter(None, paragraphs)), [*self.restores, stamp])
        return Made(commit, self.commits if side == head else repo.ahead([side], self.tip), replaced=copies)

    def _joining(self, other: str) -> list[str]:
        head = self.change.head
        return [head] if self.repo.contains(head, other) else [head, other]

    def _extended(self, tree: str, stamp: list[str]) -> str | None:
        """The branch, with the ordinary commits that it takes for a rebase to give `tree`. None if that conflicts."""
        repo = self.repo
        combined = self.combined
        side = self.change.head
        records = trees.changes(repo, combined.tree, tree) if tree != combined.tree else []
        if records and all(file.added and file.path.startswith(ESCAPES) for file in records):
            without = self._extended(combined.tree, stamp)
            return self._with_records(without, records, stamp) if without else None
        if (
            tree == combined.tree
            and not combined.restores
            and not combined.resolved
            and self.work == self.commits[::-1]
        ):
            return side
        git = self.merging()
        below = self.tip
        if combined.restores:
            back = restored(repo, git, self.tip, combined.restores)
            if not back:
                return None
            subject = restoring_subject(self.change.name)
            below = self._add(back, [self.tip], subject, [*self.restores, *stamp])
        picks = repo.commits("--topo-order", "--reverse", "--no-merges", side, f"^{self.tip}")
        rebased = Replay(repo, git, below).as_git_would(picks)
        if not rebased:
            return None
        if repo.contains(below, side):
            side = below
        elif below != self.tip:  # a rebase takes the first parent's commits first
            side = self._add(rebased, [below, side], f"Merge {self.change.name}", stamp)
        elif rebased != tree and (repo.tree(side) != rebased or not repo.contains(side, self.tip)):
            if repo.contains(side, self.tip):  # one of its merges holds an edit
                side = self._add(rebased, [self.tip, side], f"Merge {self.change.name}", stamp)
            else:
                side = self._add(rebased, [side, self.tip], f"Merge {self.change.target}", stamp)
        if rebased == tree:
            return side
        untold = [each for each in self._all_restores if each not in lineage.restore_trailers(repo, [below, *picks])]
        return self._add(tree, [side], "Complete the change as the gate checked it", [*untold, *stamp])

    def _with_records(self, side: str, records: list[FileDiff], stamp: list[str]) -> str:
        """New files conflict with nothing, so the branch needs no merge of the target for them."""
        repo = self.repo
        is_conventional = any(re.match(r"[a-z]+(\(.*\))?!?: ", repo.subject(commit)) for commit in self.work)
        subject = "chore: record a fixed bug in the ledger" if is_conventional else "Record a fixed bug in the ledger"
        return self._add(trees.with_entries(repo, side, {f.path: f.after for f in records}), [side], subject, stamp)

    def _squash(self, tree: str, stamp: str) -> Made:
        repo = self.repo
        # Work that comes back after a rollback keeps its authors and its messages.
        heads = {revert.head for revert in self.combined.restores if not revert.partial}
        landings = (landing for landing in self.own.history.landings if landing.head in heads)
        earlier = [commit for landing in landings for commit in repo.without_merges(reversed(landing.commits))]
        work = list(dict.fromkeys([*earlier, *self.work]))
        author, *others = dict.fromkeys(map(repo.author, work)) or [self._author]
        paragraphs, kept = _squashed(repo, work, self.intent)
        credits = (f"Co-authored-by: {name} <{email}>" for name, email in others)
        ending = "\n".join(dict.fromkeys([*kept, *credits, *self._all_restores, f"{stamp}\n"]))
        message = "\n\n".join(filter(None, [*(paragraphs or [self._title]), ending]))
        commit = repo.commit(tree, [self.tip], message, author)
        return Made(commit, self.commits, replaced={commit: work})


def _squashed(repo: Repo, work: list[str], intent: str) -> tuple[list[str], list[str]]:
    """The paragraphs of one message for all these commits, and their trailers, which git reads only at the end."""
    kept = [line for commit in work for line in trailers.split(repo.message(commit))[1]]
    messages = [trailers.split(message)[0] for message in unfinished.messages(repo, work).values()]
    if not messages:
        return [], kept
    first = messages.pop(_leading(messages))
    return [first, "" if intent in first else intent, *messages], kept


def _leading(messages: list[str]) -> int:
    """The first message; or, among conventional commits, the first of the kind that matters most to a release."""
    kinds = (r"\w+(\(.*\))?!: ", r"feat(\(.*\))?: ", r"fix(\(.*\))?: ", f"(?!{_KEEPING})")
    return next((place for kind in kinds for place, each in enumerate(messages) if re.match(kind, each)), 0)
