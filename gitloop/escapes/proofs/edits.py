"""An edit of today's files that puts a bug in, and how several are made at once."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import product

from gitloop.git import diffs, trees
from gitloop.git.diffs import Replaced
from gitloop.git.repo import Repo
from gitloop.git.trees import ABSENT, Entry, FileDiff
from gitloop.receipts.record import Spot
from gitloop.records import readable
from gitloop.source import code_lines, file_kinds, moved_edits


class Edit:
    """Each file's `before` is today's."""

    def __init__(self, repo: Repo, files: list[FileDiff]) -> None:
        self._repo = repo
        self.files = files

    @cached_property
    def hunks(self) -> dict[str, list[Replaced] | None]:
        """None for a file that can only be changed as a whole."""
        return {file.path: hunks_of(self._repo, file) for file in self.files}

    def overlaps(self, other: "Edit") -> bool:
        for path in self.hunks.keys() & other.hunks.keys():
            ours, theirs = self.hunks[path], other.hunks[path]
            if ours is None or theirs is None or any(touch(*pair) for pair in product(ours, theirs)):
                return True
        return False

    @cached_property
    def spot(self) -> Spot:
        """The first place where it changes code, other than an import."""
        files = sorted(self.files, key=lambda file: (not file_kinds.is_source(file.path), file.after == ABSENT))
        for file in files:
            content = code_lines.content_of(self._repo, file.before)
            for hunk in self.hunks[file.path] or ():
                if is_substantial(file.path, content, hunk):
                    code = code_lines.numbered_lines(file.path, content)
                    line = next((n for n in range(hunk.start + 1, hunk.end + 1) if n in code), hunk.start + 1)
                    return Spot(readable(file.path), line, hunk.end + 1 - line)
        first = self.hunks[files[0].path]
        return Spot(readable(files[0].path), first[0].start + 1 if first else None)


def hunks_of(repo: Repo, file: FileDiff) -> list[Replaced] | None:
    sides = (file.before, file.after)
    is_text = file.before.mode == file.after.mode and file.before.mode.startswith("100")
    if not is_text or any(code_lines.is_too_large(repo, side) for side in sides):
        return None
    return diffs.replaced(*(code_lines.content_of(repo, side) for side in sides))


def touch(one: Replaced, other: Replaced) -> bool:
    """Whether they replace the same line, or one only adds lines at the edge of the other."""
    if one.start == one.end or other.start == other.end:
        return one.start <= other.end and other.start <= one.end
    return one.start < other.end and other.start < one.end


def is_substantial(path: str, content: bytes, hunk: Replaced) -> bool:
    """An import comes and goes with the code that needs it."""
    lines = [*moved_edits.lines_in(content)[hunk.start : hunk.end], *moved_edits.lines_in(hunk.text)]
    is_import = all(file_kinds.is_import(line.decode(errors="replace")) for line in lines if line.strip())
    return not is_import and moved_edits.changes_code(path, content, hunk)


def has_substance(repo: Repo, diff: list[FileDiff]) -> bool:
    """Whether this much of a reversal can hold the bug. Imports, settings and whole files can't."""
    return any(
        is_substantial(file.path, code_lines.content_of(repo, file.before), hunk)
        for file in diff
        if file_kinds.is_source(file.path)
        for hunk in hunks_of(repo, file) or ()
    )


def with_content(repo: Repo, entry: Entry, content: bytes) -> Entry:
    return entry._replace(oid=trees.blob(repo, content))


def apart(edits: Iterable[Edit]) -> list[list[Edit]]:
    """In few groups, within each of which no two overlap."""
    groups: list[list[Edit]] = []
    for edit in edits:
        fitting = next((group for group in groups if not any(map(edit.overlaps, group))), None)
        if fitting is None:
            groups.append([edit])
        else:
            fitting.append(edit)
    return groups


def tree_with(repo: Repo, today: str, edits: list[Edit]) -> str:
    """No two of them overlap."""
    by_path = defaultdict(list)
    for edit in edits:
        for file in edit.files:
            by_path[file.path].append((file, edit.hunks[file.path] or []))

    def joined(parts: list[tuple[FileDiff, list[Replaced]]]) -> Entry:
        file = parts[0][0]
        if len(parts) == 1:
            return file.after
        hunks = [hunk for _, own in parts for hunk in own]
        content = moved_edits.with_lines_replaced(code_lines.content_of(repo, file.before), hunks)
        return with_content(repo, file.before, content)

    return trees.with_entries(repo, today, {path: joined(parts) for path, parts in by_path.items()})
