"""The test files of a change, as the target has them and as the change does."""

import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import PurePosixPath

from gitloop.gate.guards.test_edits import files
from gitloop.git import lines, trees
from gitloop.git.repo import Repo
from gitloop.git.trees import FileDiff
from gitloop.policy.config import Check
from gitloop.policy.values import matcher
from gitloop.source import code_lines, file_kinds, renames, touched
from gitloop.source.code_lines import content_of
from gitloop.source.renames import Names, Versions
from gitloop.source.scopes import Unreadable
from gitloop.source.suite import Role, Suite, Test, is_followed


class Sides:
    def __init__(self, repo: Repo, check: Check, base: str, tree: str, diff: list[FileDiff]) -> None:
        self.repo = repo
        self.check = check
        self.tree = tree
        self.diff = diff
        self.is_test = matcher(check.tests)
        self.files = {file.path: file for file in files.with_tests(check, diff)}
        self.unreadable: dict[str, str] = {}  # why, by path
        self.on_target = files.Others(repo, base, self.is_test)
        self.old = self._suite(self.on_target, lambda file: file.before)
        self.new = self._suite(files.Others(repo, tree, self.is_test), lambda file: file.after)
        self._read_users()
        self.untouched = touched.untouched(self.old, self.new)
        self._old_at = _by_place(self.old)
        self._new_at = _by_place(self.new)

    def _suite(self, others: files.Others, side: Callable[[FileDiff], trees.Entry]) -> Suite:
        suite = Suite(self.names.renamed, others.paths, others.content, self.names.moved)
        for path, file in self.files.items():
            try:
                if code_lines.is_too_large(self.repo, side(file)):
                    raise Unreadable(f"is over {code_lines.LARGEST >> 20} MiB")
                (suite.read if self.is_test(path) else suite.read_source)(path, content_of(self.repo, side(file)))
            except Unreadable as limit:
                self.unreadable[path] = str(limit)
        return suite

    def _read_users(self) -> None:
        """Test files that the change leaves alone, but that may take rows or helpers from one that it edits."""
        names = touched.edited_definitions(self.old, self.new)
        users = lines.holders_by_word(self.repo.plain, self.tree, names) if names else {}
        paths = sorted({path for each in users.values() for path in each if self.is_test(path)} - self.files.keys())
        modules = {PurePosixPath(path).stem.encode() for path in self.old.files}
        is_shared = any(map(file_kinds.is_used_without_its_name, self.old.files))
        for path in paths:
            content = self.on_target.content(path)
            if is_shared or not modules.isdisjoint(re.findall(rb"[\w-]+", content)):
                with suppress(Unreadable):
                    self.old.read(path, content)
                    self.new.read(path, content)

    def files_of(self, test: Test) -> list[FileDiff]:
        """Its own; or if the change leaves that alone, those that it may take something from."""
        own = self.files.get(test.path)
        return [own] if own else [file for path, file in self.files.items() if path in self.old.files]

    def versions(self, file: FileDiff) -> Versions:
        """A link's content is where it leads."""
        before, after = (
            trees.content(self.repo, entry.oid) if entry.mode == trees.SYMLINK else content_of(self.repo, entry)
            for entry in (file.before, file.after)
        )
        return Versions(file.path, before, after)

    @cached_property
    def names(self) -> Names:
        """Those that the change replaces or removes in the code."""
        tests = [self.versions(file) for file in self.files.values()]
        if not any(set(each.before.splitlines()) - set(each.after.splitlines()) for each in tests):
            return Names()
        code = [self.versions(file) for file in self.diff if is_followed(file.path) and not self.is_test(file.path)]
        names = renames.in_change(code, tests)
        users = lines.holders_by_word(self.repo.plain, self.tree, names.removed)
        is_gone = {name: not any(map(self.is_code, paths)) for name, paths in users.items()}
        return names._replace(removed=frozenset(filter(is_gone.get, names.removed)))

    @cached_property
    def surviving_lines(self) -> set[bytes]:
        return {line.strip() for file in self.files.values() for line in content_of(self.repo, file.after).splitlines()}

    def is_code(self, path: str) -> bool:
        return file_kinds.is_source(path) and not self.is_test(path)

    def readable(self, tests: list[Test]) -> list[Test]:
        found = []
        for test in tests:
            try:
                found += [test] if test.walked else []
            except Unreadable as limit:
                self.unreadable[test.path] = str(limit)
        return found

    @cached_property
    def edited(self) -> list[Test]:
        """The target's tests, helpers and setup that the change may have altered."""
        return self.readable([test for test in self.old.parts if test not in self.untouched])

    @cached_property
    def edited_after(self) -> list[Test]:
        """The same of the change's."""
        return self.readable([test for test in self.new.parts if test not in self.untouched])

    def in_place(self, old: Test) -> list[Test]:
        return self._new_at.get((old.role, old.place), [])

    def earlier_versions(self, new: Test) -> list[Test]:
        return self._old_at.get((new.role, new.place), [])


def _by_place(suite: Suite) -> dict[tuple[Role, tuple[str, ...]], list[Test]]:
    found = defaultdict(list)
    for test in suite.parts:
        found[test.role, test.place].append(test)
    return dict(found)
