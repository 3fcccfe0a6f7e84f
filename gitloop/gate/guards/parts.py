"""What a hold shows: of each key, test or file, only the lines that differ."""

from collections.abc import Iterable
from difflib import SequenceMatcher
from textwrap import dedent

from msgspec.structs import replace

from gitloop.checks.run.redact import storable
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.git.trees import Entry, FileDiff
from gitloop.receipts.record import HeldPart

_MOST_LINES = 12
_MOST_ALIGNED = 1000  # lines, since that takes quadratic time
_WIDEST = 200
_LARGEST = 256 << 10


def of_text(path: str, what: str, before: str, after: str) -> HeldPart:
    old = before.splitlines()
    new = after.splitlines()
    gone, come = _differing(old, new)
    return HeldPart(storable(path), storable(what), _excerpt(gone), _excerpt(come))


def _differing(old: list[str], new: list[str]) -> tuple[list[str], list[str]]:
    before, after = ([line.strip() for line in lines] for lines in (old, new))
    if max(len(old), len(new)) > _MOST_ALIGNED:
        had, has = set(before), set(after)
        return [line for line in old if line.strip() not in has], [line for line in new if line.strip() not in had]
    edits = [step[1:] for step in SequenceMatcher(None, before, after).get_opcodes() if step[0] != "equal"]
    return [line for i, j, _, _ in edits for line in old[i:j]], [line for _, _, i, j in edits for line in new[i:j]]


def of_file(repo: Repo, file: FileDiff, what: str = "") -> HeldPart:
    before, after = (_text(repo, entry) for entry in (file.before, file.after))
    if not what and file.after == trees.ABSENT:
        what = "deleted"
    elif not what and not file.added and file.before.mode != file.after.mode:
        what = f"mode {file.before.mode} becomes {file.after.mode}"
    return of_text(file.path, what, before, after)


def without_repeats(every: Iterable[HeldPart]) -> list[HeldPart]:
    """One edit may break many tests, as when classes inherit a test. It is shown once."""
    alike: dict[tuple[str, ...], dict[str, HeldPart]] = {}
    for part in every:
        edit = (*part.before, "", *part.after) if part.before or part.after else (part.what,)
        alike.setdefault((part.path, *edit), {})[part.what] = part
    groups = (list(group.values()) for group in alike.values())
    return [replace(first, what=f"{first.what} and {len(rest)} more") if rest else first for first, *rest in groups]


def _text(repo: Repo, entry: Entry) -> str:
    if entry == trees.ABSENT:
        return ""
    if entry.mode == trees.SUBMODULE or trees.size(repo, entry.oid) > _LARGEST:
        return f"(object {entry.oid[:12]})"
    content = trees.content(repo, entry.oid)
    return f"(binary, {entry.oid[:12]})" if b"\0" in content else content.decode(errors="replace")


def _excerpt(lines: list[str]) -> list[str]:
    """Redacted before it is cut, since half a secret is not recognised."""
    text = storable(dedent("\n".join(line for line in lines if line.strip())))
    kept = [line if len(line) <= _WIDEST else f"{line[:_WIDEST]}…" for line in text.splitlines()]
    more = len(kept) - _MOST_LINES
    return [*kept[:_MOST_LINES], f"… and {more} more lines"] if more > 1 else kept
