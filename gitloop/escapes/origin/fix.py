"""The fix to trace a bug from: a commit, a branch, or the work in this worktree."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gitloop.errors import UsageError
from gitloop.escapes.ledger import work
from gitloop.escapes.ledger.past import Span
from gitloop.git import diffs, revert_message, snapshot, worktrees
from gitloop.git import target as targets
from gitloop.git.diffs import Hunk
from gitloop.git.repo import Repo
from gitloop.source import file_kinds
from gitloop.tasks import record as tasks
from gitloop.tasks.record import branch_named

_BLAME = re.compile(
    rf"(?:^(?P<trailer>Fixes):\s*(?:commit\s+)?|{revert_message.WORDS} )"
    r"(?P<commit>[0-9a-f]{7,40})\b"
    r"""(?:\s+\(["']?(?P<subject>.+?)["']?\)\s*$)?""",
    re.MULTILINE | re.IGNORECASE,
)


class Blame(NamedTuple):
    how: str  # "fixes" or "reverts"
    commit: str  # as written
    subject: str | None


class Fix(NamedTuple):
    base: str  # the last commit with the bug
    head: str | None  # None: the files of this worktree
    hunks: list[Hunk]
    messages: list[str]
    is_white_space: bool = False  # it changes nothing else
    moved: Sequence[str] = ()  # if it changes no line: the files that it renames or whose mode it changes


def between(repo: Repo, base: str, head: str | None, messages: list[str]) -> Fix:
    ends = (base, *filter(None, [head]), "--")
    hunks = list(diffs.hunks(repo.here, *ends))
    if any(file_kinds.is_product(hunk.path) for hunk in hunks):
        return Fix(base, head, hunks, messages)
    # Indentation can be all of a fix, and so can a file's name.
    exact = list(diffs.exact_hunks(repo.here, *ends))
    if exact and (not hunks or any(file_kinds.is_product(hunk.path) for hunk in exact)):
        return Fix(base, head, exact, messages, is_white_space=True)
    listed = ("diff", "-z", "--name-only", "--no-renames", "--no-relative", "--diff-filter=DMT")
    return Fix(base, head, hunks, messages, moved=() if hunks else repo.here.fields(*listed, *ends))


def target_for(repo: Repo, rev: str | None) -> str | None:
    here = worktrees.current(repo)
    task = tasks.find(repo, rev) if rev else work.task_of(repo, here.branch if here else None)
    return task.target if task else targets.default(repo)


def resolve(repo: Repo, rev: str | None) -> Fix:
    target = target_for(repo, rev)
    tip = targets.followed(repo, target) if target and repo.branch(target) else None
    if rev is None:
        work.require_worktree(repo)
        head = repo.require("HEAD")
        base = (repo.merge_base(tip, head) if tip else None) or head
        fix = between(repo, base, None, _messages(repo, base, head))
        if not fix.hunks and not fix.moved:
            message = "This worktree has no change to trace a bug from. Make the fix first, or name its commit."
            raise UsageError("no-fix", message, "git loop escape suspects HEAD")
        return fix
    branch = repo.branch(branch_named(repo, rev)) or repo.branch(rev)
    head = branch or repo.require(rev)
    # A branch that has not landed is the fix as a whole.
    fork = repo.merge_base(tip, head) if branch and tip else None
    before = [fork] if fork and fork != head else repo.parents(head)
    if not before:
        message = f"{rev} has no parent here, so nothing before it can be blamed."
        raise UsageError("no-fix", message, "git log --oneline")
    base = before[0]
    return between(repo, base, head, _messages(repo, base, head))


def span_of(repo: Repo, fix: Fix) -> Span:
    """With the worktree's untracked files, since a new test is often one."""
    if fix.head:
        return Span(fix.base, fix.head)
    here = work.require_worktree(repo)
    return Span(fix.base, snapshot.working_trees(here, here.git, repo.tree(fix.base))[1])


def _messages(repo: Repo, base: str, head: str) -> list[str]:
    return [repo.message(commit) for commit in repo.commits(head, f"^{base}")]


def blamed_by(message: str) -> list[Blame]:
    found = _BLAME.finditer(message)
    return [Blame("fixes" if each["trailer"] else "reverts", each["commit"], each["subject"]) for each in found]


def named_commits(repo: Repo, fix: Fix) -> Iterator[tuple[str, str]]:
    """The commits that the fix's own messages blame, each with how."""
    for message in fix.messages:
        for blame in blamed_by(message):
            commit = repo.resolve(blame.commit)
            if commit and repo.contains(fix.base, commit):
                yield commit, blame.how
