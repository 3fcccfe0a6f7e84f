"""The lines of a file that do something."""

from functools import lru_cache

from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.git.trees import Entry, FileDiff
from gitloop.source import file_kinds

LARGEST = 4 << 20


def is_too_large(repo: Repo, entry: Entry) -> bool:
    return entry.mode.startswith("100") and trees.size(repo, entry.oid) > LARGEST


def content_of(repo: Repo, entry: Entry) -> bytes:
    """Empty for what is missing, too large or no file. Whoever gives a verdict asks `is_too_large` first."""
    is_readable = entry.mode.startswith("100") and not is_too_large(repo, entry)
    return trees.content(repo, entry.oid) if is_readable else b""


@lru_cache(256)
def numbered_lines(path: str, content: bytes) -> dict[int, str]:
    """Counted from 1. Not blank lines, comments or docstrings."""
    from gitloop.source.code import without_comments  # it loads the parsers

    code = without_comments(path, content)
    lines = enumerate((content if code is None else code).decode(errors="replace").split("\n"), 1)
    return {
        number: line.rstrip() for number, line in lines if line.strip() and (code or not file_kinds.is_comment(line))
    }


def lines_of(repo: Repo, path: str, entry: Entry) -> list[str]:
    return list(numbered_lines(path, content_of(repo, entry)).values())


def differs(repo: Repo, file: FileDiff) -> bool:
    """Whether more has changed than comments, docstrings and blank lines."""
    before, after = (lines_of(repo, file.path, entry) for entry in (file.before, file.after))
    is_unread = not all(content_of(repo, entry) for entry in (file.before, file.after))
    return before != after or file.before.mode != file.after.mode or is_unread
