"""A fingerprint for each file of a change, which survives a rebase, a squash or a cherry-pick."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Literal

from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.receipts.record import FileChange
from gitloop.records import readable


def fingerprints(repo: Repo, old: str, new: str) -> list[FileChange]:
    """Of text: the changed lines, without their numbers or white space. Of anything else: its new mode and blob."""
    return _of(trees.changes(repo, old, new), trees.patch(repo, old, new))


def fingerprints_of(
    repo: Repo, spans: list[tuple[str, str]], changes: list[list[trees.FileDiff]] | None = None
) -> list[list[FileChange]]:
    """For several changes, none of them empty, with one start of git if their `changes` are known."""
    changes = changes or [trees.changes(repo, *span) for span in spans]
    return [_of(files, patch) for files, patch in zip(changes, trees.patches(repo, spans), strict=True)]


def is_same(one: Iterable[FileChange], other: Iterable[FileChange]) -> bool:
    ours, theirs = ({(readable(file.path), file.fingerprint) for file in files} for files in (one, other))
    return ours == theirs


def changed_lines(repo: Repo, old: str, new: str) -> list[bytes]:
    """With their white space, and with the names of their files."""
    return [line for line in trees.patch(repo, old, new) if line[:1] in b"+-"]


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


def _of(changes: list[trees.FileDiff], patch: Iterable[bytes]) -> list[FileChange]:
    files = []
    for change, (fingerprint, lines) in zip(changes, _sections(patch), strict=True):
        if not lines:
            fingerprint = hashlib.sha256(" ".join(change.after).encode()).hexdigest()
        files.append(FileChange(change.path, _status(change), fingerprint, lines))
    return files


def _status(change: trees.FileDiff) -> Literal["added", "modified", "deleted"]:
    if change.added:
        return "added"
    return "deleted" if change.after == trees.ABSENT else "modified"


def _sections(patch: Iterable[bytes]) -> Iterator[tuple[str, int]]:
    """For each file in a patch, the hash of its changed lines, and their count."""
    header = b""
    hashed = hashlib.sha256()
    count = 0
    in_hunk = False
    for line in patch:
        if line.startswith(b"diff --git "):
            in_hunk = False
            if line != header:  # a file that changes its type has two sections
                if header:
                    yield hashed.hexdigest(), count
                header = line
                hashed = hashlib.sha256()
                count = 0
        elif line.startswith(b"@@"):
            in_hunk = True
        elif in_hunk and line[:1] in b"+-":
            hashed.update(b"".join(line.split()) + b"\n")
            count += 1
    if header:
        yield hashed.hexdigest(), count
