"""A fingerprint for each file of a change, which survives a rebase, a squash or a cherry-pick."""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Literal

from gitloop.git import diffs, trees
from gitloop.git.diffs import Patch
from gitloop.git.repo import Repo
from gitloop.receipts.record import FileChange
from gitloop.records import readable


def fingerprints(repo: Repo, old: str, new: str) -> list[FileChange]:
    """Of text: the changed lines, without their numbers or white space. Of anything else: its new mode and blob."""
    return _of(trees.changes(repo, old, new), diffs.between(repo.git, old, new))


def fingerprints_of(
    repo: Repo, spans: list[tuple[str, str]], changes: list[list[trees.FileDiff]] | None = None
) -> list[list[FileChange]]:
    """For several changes, with one start of git if their `changes` are known."""
    changes = changes or [trees.changes(repo, *span) for span in spans]
    patches = diffs.between_each(repo.git, [(repo.tree(old), repo.tree(new)) for old, new in spans])
    return [_of(files, own) for files, own in zip(changes, patches, strict=True)]


def is_same(one: Iterable[FileChange], other: Iterable[FileChange]) -> bool:
    ours, theirs = ({(readable(file.path), file.fingerprint) for file in files} for files in (one, other))
    return ours == theirs


def changed_lines(repo: Repo, old: str, new: str) -> list[tuple[str, list[bytes]]]:
    """With their white space, and with the names of their files."""
    return [(patch.path, list(patch.changed_lines())) for patch in diffs.between(repo.git, old, new)]


def commits_making(repo: Repo, change: list[FileChange], *selection: str, backwards: bool = False) -> Iterator[str]:
    """Those that `git rev-list` selects and that make just this change; or `backwards`, that undo just this change."""
    paths = [file.path for file in change]
    git = repo.git.using(GIT_LITERAL_PATHSPECS="1")
    near = git.words("rev-list", "--full-history", *selection, "--", paths[0]) if paths else []
    near = [commit for commit in near if any(map(repo.is_commit, repo.parents(commit)[:1]))]
    for commit, files in trees.changes_of(repo, near).items() if near else ():
        span = (commit, repo.parents(commit)[0]) if backwards else (repo.parents(commit)[0], commit)
        if [file.path for file in files] == paths and is_same(fingerprints(repo, *span), change):
            yield commit


def _of(changes: list[trees.FileDiff], patches: Iterable[Patch]) -> list[FileChange]:
    by_file = groupby(patches, lambda patch: patch.path)
    return [_of_file(change, own) for change, (_, own) in zip(changes, by_file, strict=True)]


def _of_file(change: trees.FileDiff, patches: Iterable[Patch]) -> FileChange:
    hashed = hashlib.sha256()
    count = 0
    for line in diffs.changed_lines(patches):
        hashed.update(b"".join(line.split()) + b"\n")
        count += 1
    if not count:
        hashed.update(" ".join(change.after).encode())
    return FileChange(change.path, _status(change), hashed.hexdigest(), count)


def _status(change: trees.FileDiff) -> Literal["added", "modified", "deleted"]:
    if change.added:
        return "added"
    return "deleted" if change.after == trees.ABSENT else "modified"
