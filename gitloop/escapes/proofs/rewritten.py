"""Reverse a fix hunk by hunk, where git's merge conflicts because the code has changed since."""

from collections import defaultdict
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

from gitloop.escapes.proofs import edits
from gitloop.git import diffs, lines, trees
from gitloop.git.diffs import Replaced
from gitloop.git.repo import Repo
from gitloop.git.trees import ABSENT, Entry, FileDiff
from gitloop.source import behaviour, code_lines, file_kinds, moved_edits
from gitloop.source.moved_edits import Splice

_MOST_FILES = 8  # to which a hunk may have moved
_RARE_WORDS = 6


class Reversed(NamedTuple):
    files: dict[str, Entry]
    is_whole: bool  # no hunk of code was left out


class Rewritten:
    """`fix` has the files that conflict. `tree` is today's, with the fix's other files reversed already."""

    def __init__(self, repo: Repo, fixed_at: str, fix: list[FileDiff], tree: str) -> None:
        self._repo = repo
        self._fixed_at = fixed_at
        self._fix = fix
        self._tree = tree

    @cached_property
    def _names_today(self) -> dict[str, str]:
        return {old: new for new, old in trees.renames(self._repo, self._fixed_at, self._tree).items()}

    def _entry(self, path: str) -> Entry:
        return trees.entries(self._repo, self._tree, path).get(path, ABSENT)

    def _content(self, path: str) -> bytes:
        return code_lines.content_of(self._repo, self._entry(path))

    def _name_today(self, path: str) -> str:
        return path if self._entry(path) != ABSENT else self._names_today.get(path, path)

    def reversed(self) -> Reversed:
        """The hunks that can still be found, unless that breaks their file."""
        found = [splice for file in self._fix for splice in self._splices(file.path, file.after, file.before)]
        by_path = defaultdict(list)
        for splice in filter(None, found):
            by_path[splice.path].append(splice)
        files = {}
        for path, splices in by_path.items():
            content = self._content(path)
            edited = moved_edits.spliced(content, splices)
            overlap = any(one.end > other.start for one, other in combinations(sorted(splices), 2))
            if not overlap and not behaviour.is_broken_by(path, content, edited):
                files[path] = edits.with_content(self._repo, self._entry(path), edited)
        return Reversed(files, all(found) and len(files) == len(by_path))

    def is_undone(self) -> bool:
        """Whether the whole fix could be made again, in its own files."""
        found = [splice for file in self._fix for splice in self._splices(file.path, file.before, file.after)]
        own = {self._name_today(file.path) for file in self._fix}
        return bool(found) and all(splice and splice.path in own for splice in found)

    def _splices(self, old_path: str, start: Entry, end: Entry) -> list[Splice | None]:
        """None for each hunk of code that has no place today. An import may stay as it is."""
        path = self._name_today(old_path)
        hunks = edits.hunks_of(self._repo, FileDiff(path, start, end))
        if hunks is None:
            return [None]
        content = code_lines.content_of(self._repo, start)
        own = {path: self._content(path)} if self._entry(path) != ABSENT else {}
        found = []
        for hunk in (each for each in hunks if moved_edits.changes_code(path, content, each)):
            splice = moved_edits.locate(path, content, hunk, own)
            if edits.is_substantial(path, content, hunk):
                found.append(splice or moved_edits.locate(path, content, hunk, self._likely_homes(path, content, hunk)))
            elif splice:
                found.append(splice)
        return found

    def _likely_homes(self, path: str, content: bytes, hunk: Replaced) -> dict[str, bytes]:
        """The other source files that have most of the long words in and around it."""
        text = b"".join(moved_edits.lines_in(content)[max(hunk.start - 1, 0) : hunk.end + 1]).decode(errors="replace")
        words = sorted(set(file_kinds.words(text)), key=lambda word: (-len(word), word))[:_RARE_WORDS]
        holders = lines.holders_by_word(self._repo.git, self._tree, words).values()
        paths = {
            each for held in holders for each in held if file_kinds.is_source(each) and file_kinds.is_product(each)
        }
        ranked = sorted(paths - {path}, key=lambda each: (-sum(each in held for held in holders), each))
        then = {each: trees.read(self._repo, self._fixed_at, each) or b"" for each in ranked[:_MOST_FILES]}
        # A file that had such code all along has a copy of its own.
        new = [each for each, text in then.items() if not moved_edits.locate(path, content, hunk, {each: text})]
        return {each: self._content(each) for each in new}

    def with_old_lines(self) -> tuple[dict[str, Entry], dict[str, Entry]] | None:
        """The files without the fix and with it, and without the later changes to its lines. None if one is gone."""
        broken, fixed = {}, {}
        for file in self._fix:
            path = self._name_today(file.path)
            today = self._entry(path)
            if today == ABSENT:
                return None
            broken[path], fixed[path] = file.before, file.after
            undoing = edits.hunks_of(self._repo, FileDiff(path, file.after, file.before))
            if undoing is None:
                continue
            content, now = code_lines.content_of(self._repo, file.after), self._content(path)
            later = diffs.replaced(content, now) or []
            kept = [hunk for hunk in later if not any(edits.touch(hunk, each) for each in undoing)]
            both = [moved_edits.with_lines_replaced(content, hunks) for hunks in ([*kept, *undoing], kept)]
            if not any(behaviour.is_broken_by(path, now, each) for each in both):
                broken[path], fixed[path] = (edits.with_content(self._repo, today, each) for each in both)
        return broken, fixed
