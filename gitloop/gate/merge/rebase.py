"""A branch's commits, made again on another commit."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gitloop.gate.merge import trailers, unfinished
from gitloop.gate.merge.conflicts import resolver
from gitloop.git import trees
from gitloop.git.cli import Git
from gitloop.git.merge import merge_trees
from gitloop.git.repo import Repo
from gitloop.receipts.record import TRAILER


class Step(NamedTuple):
    tree: str
    sources: list[str]


class Replay:
    def __init__(self, repo: Repo, git: Git, tip: str, bases: Mapping[str, str] | None = None) -> None:
        """`bases` has what a commit's change is measured from, where that is not its parent."""
        self.repo = repo
        self.git = git
        self.tip = tip
        self.bases = bases or {}

    def as_git_would(self, commits: list[str]) -> str | None:
        """The tree that `git rebase` makes of these commits, oldest first. None if it stops at a conflict."""
        return self._apply(self.repo.tree(self.tip), commits, may_resolve=False)

    def copy(self, commits: list[str]) -> tuple[str, list[str]]:
        """Oldest first. Returns the last copy, and the commits from the first one that conflicts."""
        repo, tip = self.repo, self.tip
        for place, commit in enumerate(commits):
            tree = self._apply(repo.tree(tip), [commit], may_resolve=False)
            if not tree:
                return tip, commits[place:]
            if tree != repo.tree(tip):
                tip = repo.commit(tree, [tip], repo.message(commit), repo.author(commit), repo.authored(commit))
        return tip, []

    def steps(self, tree: str, *orders: list[list[str]]) -> list[Step]:
        """One for each group of commits, by the first of the orders that applies. The last step has `tree`.

        From a commit whose conflict the branch resolved later, in a merge, the rest becomes one step.
        """
        repo = self.repo
        for groups in orders:
            steps: list[Step] = []
            for place, group in enumerate(groups):
                onto = steps[-1].tree if steps else repo.tree(self.tip)
                step = self._apply(onto, group, may_resolve=True)
                if not step:
                    steps.append(Step(tree, [commit for rest in groups[place:] for commit in rest]))
                    break
                was_empty = all(repo.tree(each) == repo.tree(trees.before(repo, each)) for each in group)
                if step != onto or was_empty:  # git's rebase keeps those
                    steps.append(Step(step, group))
            else:
                everything = [commit for group in groups for commit in group]
                return [*steps[:-1], Step(tree, steps[-1].sources if steps else everything)]
        return steps

    def _apply(self, tree: str, commits: list[str], *, may_resolve: bool) -> str | None:
        repo = self.repo
        for commit in commits:
            base = self.bases.get(commit) or trees.before(repo, commit)
            if repo.tree(base) == tree:
                tree = repo.tree(commit)
                continue
            merged = merge_trees(repo, self.git, base, tree, commit)
            resolved = resolver.forecast(repo, self.git, self.tip, merged) if may_resolve and not merged.clean else None
            if not merged.clean and not resolved:
                return None
            tree = resolved or merged.tree
        return tree


def commit_all(
    repo: Repo, tip: str, steps: list[Step], title: str | None, last: Sequence[str], every: Sequence[str] = ()
) -> dict[str, list[str]]:
    """The new commits, oldest first, each with its sources. `last` and `every` are trailers.

    With a `title`, unfinished messages are left out, and it stands in where no other is left.
    """
    made: dict[str, list[str]] = {}
    for step in steps:
        sources = step.sources
        whole = {source: repo.message(source).strip() for source in sources}
        messages = unfinished.messages(repo, sources) if title else whole
        text, lines = trailers.split("\n\n".join(messages.values()) or title or "")
        if messages != whole:
            lines += [line for message in whole.values() for line in trailers.split(message)[1]]
        lines = [line for line in lines if not every or not line.startswith(f"{TRAILER}: ")]
        lines += [*(last if step is steps[-1] else ()), *every]
        message = "\n\n".join(filter(None, [text or "No message", "\n".join(dict.fromkeys(lines))])) + "\n"
        first = next(iter(messages), sources[0])
        tip = repo.commit(step.tree, [tip], message, repo.author(first), repo.authored(first))
        made[tip] = sources
    return made
