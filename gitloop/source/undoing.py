"""Whether a change takes a fix out again, going by the text of the code."""

from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

from gitloop.git.repo import Repo
from gitloop.git.trees import FileDiff
from gitloop.source import code_lines, file_kinds

Lines = tuple[str, ...]


class _Edit(NamedTuple):
    """One place of a fix, with the line of code on either side."""

    above: Lines
    removed: Lines
    added: Lines
    below: Lines


class Undone(NamedTuple):
    files: list[FileDiff]
    is_all_it_does: bool  # the change writes no new code, so it is no refactoring


def undone(repo: Repo, fix: list[FileDiff], change: list[FileDiff]) -> Undone | None:
    """`change` is its part in the fix's files, and in files that the fix's lines may have moved to."""
    edits = [edit for file in fix for edit in _edits(repo, file)]
    before = [_Text(code_lines.lines_of(repo, file.path, file.before)) for file in change]
    after = [_Text(code_lines.lines_of(repo, file.path, file.after)) for file in change]
    gained = _line_counts(after) - _line_counts(before)
    writes_code = bool(gained.keys() - {line.strip() for edit in edits for line in edit.removed})

    def growth(lines: Lines, is_indented: bool) -> int:
        return sum(
            new.count(lines, is_indented) - old.count(lines, is_indented)
            for old, new in zip(before, after, strict=True)
        )

    def is_undone(edit: _Edit) -> bool:
        # Indentation counts only if that is all that the fix changed.
        is_indented = _stripped(edit.removed) == _stripped(edit.added)
        loses_the_fix = bool(edit.added) and growth(edit.added, is_indented) < 0
        as_it_was = (*edit.above, *edit.removed, *edit.below)
        if (edit.removed or len(as_it_was) == 2) and growth(as_it_was, is_indented) > 0:
            return True
        if edit.removed:
            return loses_the_fix and growth(edit.removed, is_indented) > 0
        # The fix only added lines. If those around them go too, the feature goes, and its bug with it.
        around = [(line,) for line in (*edit.above, *edit.below)]
        return loses_the_fix and not writes_code and all(growth(line, False) >= 0 for line in around)

    if not any(map(is_undone, edits)):
        return None
    return Undone([file for file in change if not file.added] or change, not writes_code)


def _edits(repo: Repo, file: FileDiff) -> Iterator[_Edit]:
    old = code_lines.lines_of(repo, file.path, file.before)
    new = code_lines.lines_of(repo, file.path, file.after)
    for kind, start, end, new_start, new_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        removed, added = tuple(old[start:end]), tuple(new[new_start:new_end])
        # An import or a bracket comes and goes with the code that needs it, unless it is all of the fix.
        is_minor = all(file_kinds.is_import(line) or not file_kinds.words(line) for line in (*removed, *added))
        is_whole_fix = old[:start] == new[:new_start] and old[end:] == new[new_end:]
        if kind != "equal" and (is_whole_fix or not is_minor):
            yield _Edit(tuple(old[max(start - 1, 0) : start]), removed, added, tuple(old[end : end + 1]))


def _stripped(lines: Lines) -> Lines:
    return tuple(line.strip() for line in lines)


class _Text:
    def __init__(self, lines: list[str]) -> None:
        self.lines = _stripped(tuple(lines))
        self._indented = "\n".join(["", *lines, ""])
        self._stripped = "\n".join(["", *self.lines, ""])

    def count(self, lines: Lines, is_indented: bool) -> int:
        text = self._indented if is_indented else self._stripped
        return text.count("\n".join(["", *(lines if is_indented else _stripped(lines)), ""]))


def _line_counts(texts: list[_Text]) -> Counter[str]:
    return Counter(line for text in texts for line in text.lines)
