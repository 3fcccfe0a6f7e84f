"""A fix may bring a helper or an import that other code has come to use. Those are no part of its bug, and stay."""

import re
from pathlib import PurePosixPath

from gitloop.escapes.proofs import edits
from gitloop.git import lines, trees
from gitloop.git.diffs import Replaced
from gitloop.git.repo import Repo
from gitloop.git.trees import ABSENT, Entry, FileDiff
from gitloop.source import code_lines, file_kinds, moved_edits

_DEFINED = re.compile(r"\s*(?:\w+ )*(?:(?:self|this)\.)?(\w+)(?: ?:?= |: )|\s*(?:\w+ )+(\w+) ?[(:<{]")
_STATEMENT = re.compile(r"\s*(if|elif|else|for|while|return|raise|throw|with|assert|await|yield|case|except|not)\b")


class StillUsed:
    def __init__(self, repo: Repo, before_fix: str, fix: list[FileDiff]) -> None:
        self._repo = repo
        self._before_fix = before_fix
        self._old_words = words_in(repo, [(file.path, file.before) for file in fix])
        self.has_kept_inner_lines = False  # of a class or a function, where they may be a part of the repair

    def kept(self, today: str, reversed_tree: str) -> str:
        """The reversed tree, with what it lacks of the names that the fix brought and that it still uses."""
        repo, tree = self._repo, reversed_tree
        while True:  # a helper that stays may need another
            taken_out = [file for file in trees.changes(repo, tree, today) if file_kinds.is_source(file.path)]
            files = {file.path: entry for file in taken_out if (entry := self._with_names(tree, file)) != file.before}
            if not files:
                return tree
            tree = trees.with_entries(repo, tree, files)
            if not edits.has_substance(repo, trees.changes(repo, today, tree)):  # those names were the whole fix
                self.has_kept_inner_lines = False
                return reversed_tree

    def _with_names(self, tree: str, file: FileDiff) -> Entry:
        """`file` leads from the reversed tree to today's."""
        repo = self._repo
        if file.before == ABSENT:
            module = PurePosixPath(file.path).stem
            return file.after if module not in self._old_words and is_in_source(repo, tree, module) else ABSENT
        content = code_lines.content_of(repo, file.before)
        defined = _defined(code_lines.lines_of(repo, file.path, file.before))
        needed = []
        for hunk in edits.hunks_of(repo, file) or ():
            code = [line for line in hunk.text.decode(errors="replace").splitlines() if file_kinds.is_code(line)]
            if not code:
                continue
            if not edits.is_substantial(file.path, content, hunk):
                needed += [hunk] if self._imports_a_used_name(file, hunk, code) else []
            elif hunk.start == hunk.end:
                is_inner = code[0][0].isspace()
                names = _defined(code[:1] if is_inner else [line for line in code if not line[0].isspace()])
                new = sorted(names - defined - self._old_words)
                # A method with a name that was in use already may override one.
                new = [name for name in new if not (is_inner and is_in_source(repo, self._before_fix, name))]
                if any(is_in_source(repo, tree, name) for name in new):
                    needed.append(hunk)
                    defined |= names
                    self.has_kept_inner_lines |= is_inner
        if not needed:
            return file.before
        return edits.with_content(repo, file.before, moved_edits.with_lines_replaced(content, needed))

    def _imports_a_used_name(self, file: FileDiff, hunk: Replaced, code: list[str]) -> bool:
        content = code_lines.content_of(self._repo, file.before)
        was = b"".join(moved_edits.lines_in(content)[hunk.start : hunk.end]).decode(errors="replace")
        imported = set(file_kinds.words(" ".join(code))) - set(file_kinds.words(was)) - self._old_words
        return bool(imported & words_in(self._repo, [(file.path, file.before)]))


def is_in_source(repo: Repo, tree: str, name: str) -> bool:
    return any(map(file_kinds.is_source, lines.holders_by_word(repo.git, tree, [name])[name]))


def _defined(code: list[str]) -> set[str]:
    found = (_DEFINED.match(line) for line in code if not _STATEMENT.match(line))
    return {each[1] or each[2] for each in found if each}


def words_in(repo: Repo, files: list[tuple[str, Entry]]) -> set[str]:
    code = (line for path, entry in files for line in code_lines.lines_of(repo, path, entry))
    return {word for line in code for word in file_kinds.words(line)}
