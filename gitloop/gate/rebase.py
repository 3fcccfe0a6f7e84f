"""The `rebase` strategy: the branch's commits, made again on the target."""

import re
from typing import NamedTuple

from gitloop.gate.conflicts import resolver
from gitloop.git.cli import Git
from gitloop.git.merge import merge_trees
from gitloop.git.repo import EMPTY, Repo


class _Step(NamedTuple):
    tree: str
    sources: list[str]


def replay(repo: Repo, git: Git, tip: str, tree: str, work: list[str], trailers: list[str]) -> list[str]:
    """The new commits, newest first. `work` is oldest first, and the last new commit has `tree`."""
    made: list[str] = []
    steps = _steps(repo, git, tip, tree, work)
    for step in steps:
        message = "\n\n".join(repo.message(source).strip() for source in step.sources)
        own = trailers if step is steps[-1] else trailers[-1:]
        first = step.sources[0]
        parent = made[0] if made else tip
        message = _with_trailers(message, own)
        made.insert(0, repo.commit(step.tree, [parent], message, repo.author(first), repo.authored(first)))
    return made


def _steps(repo: Repo, git: Git, tip: str, tree: str, work: list[str]) -> list[_Step]:
    """From a commit whose conflict the branch resolved later, in a merge, the rest becomes one commit."""
    steps: list[_Step] = []
    for place, commit in enumerate(work):
        onto = steps[-1].tree if steps else repo.tree(tip)
        merged = merge_trees(repo, git, (*repo.parents(commit), EMPTY)[0], onto, commit)
        step = merged.tree if merged.clean else resolver.forecast(repo, git, tip, merged)
        if not step:
            return [*steps, _Step(tree, work[place:])]
        was_empty = repo.tree(commit) == repo.tree((*repo.parents(commit), commit)[0])  # git's rebase keeps those
        if step != onto or was_empty:
            steps.append(_Step(step, [commit]))
    return [*steps[:-1], _Step(tree, steps[-1].sources if steps else work)]


def _with_trailers(message: str, trailers: list[str]) -> str:
    """git reads trailers from the last paragraph alone, so they join those that are there."""
    body, _, last = message.rpartition("\n\n")
    has_trailers = body and all(re.match(r"[\w-]+: |\s|\(cherry picked from ", line) for line in last.split("\n"))
    return (message or "No message") + ("\n" if has_trailers else "\n\n") + "\n".join([*trailers, ""])
