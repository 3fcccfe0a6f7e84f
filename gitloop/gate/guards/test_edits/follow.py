"""Follow the target's assertions through a change to the files that hold tests: where each now stands, if anywhere."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from pathlib import PurePosixPath
from typing import NamedTuple

from gitloop.gate.guards.test_edits import files
from gitloop.git import lines, trees
from gitloop.git.repo import Repo
from gitloop.git.trees import FileDiff
from gitloop.policy.config import Check
from gitloop.policy.values import matcher
from gitloop.source import code_lines, effects, file_kinds, kept, plain_lines, renames, touched
from gitloop.source.code_lines import content_of
from gitloop.source.implied import PURE
from gitloop.source.renames import Names, Versions
from gitloop.source.scopes import Unreadable
from gitloop.source.shape import NOTHING, Kind, Search, Shape, within
from gitloop.source.suite import Role, Suite, Test, is_followed
from gitloop.source.walk import Walk
from gitloop.source.walked import Assertion

_MOST_TRIED = 20  # new tests, as what a renamed one has become

Runs = Callable[[Test, Test], bool]  # whether a new test runs wherever an old one did


class Fate(NamedTuple):
    kept_in: set[Test]  # the new tests that have its assertions
    lost: list[Assertion]


class Followed:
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

    # Reading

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
        is_shared = any(path.endswith(("conftest.py", "__init__.py", ".go")) for path in self.old.files)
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
        is_gone = {name: not any(map(self._is_code, paths)) for name, paths in users.items()}
        return names._replace(removed=frozenset(filter(is_gone.get, names.removed)))

    @cached_property
    def surviving_lines(self) -> set[bytes]:
        return {line.strip() for file in self.files.values() for line in content_of(self.repo, file.after).splitlines()}

    def _is_code(self, path: str) -> bool:
        return file_kinds.is_source(path) and not self.is_test(path)

    def _readable(self, tests: list[Test]) -> list[Test]:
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
        return self._readable([test for test in self.old.parts if test not in self.untouched])

    @cached_property
    def edited_after(self) -> list[Test]:
        """The same of the change's."""
        return self._readable([test for test in self.new.parts if test not in self.untouched])

    # What a test has become

    def in_place(self, old: Test) -> list[Test]:
        return self._new_at.get((old.role, old.place), [])

    def earlier_versions(self, new: Test) -> list[Test]:
        return self._old_at.get((new.role, new.place), [])

    def successors(self, old: Test) -> list[Test]:
        """Those of its name; or else a new test that has its assertions, and all its names and values."""
        found = self.in_place(old) or self._arrived.get((old.role, old.place[1:]))
        if found:
            return self._readable(found[:_MOST_TRIED])
        alike = (self._arrived.get(each.written, []) for each in old.walked.assertions)
        rarest = min(filter(None, alike), key=len, default=[])
        candidates = [*self._arrived.get(_outline(old), [])[:_MOST_TRIED], *rarest[:_MOST_TRIED]]
        return [new for new in dict.fromkeys(candidates) if new.role is old.role and kept.does_all_of(old, new)]

    @cached_property
    def _arrived(self) -> dict[object, list[Test]]:
        """Those that are new to their place, by their name, their steps, and each of their assertions."""
        found = defaultdict(list)
        for new in (each for each in self.edited_after if not self.earlier_versions(each)):
            for key in {(new.role, new.place[1:]), _outline(new), *(each.written for each in new.walked.assertions)}:
                found[key].append(new)
        return found

    @cached_property
    def _anywhere(self) -> kept.Anywhere:
        return kept.Anywhere(test for test in self._readable(self.new.parts) if test.role is not Role.HELPER)

    def fate(self, old: Test, runs: Runs) -> Fate:
        if old in self.untouched:
            return Fate(set(self.in_place(old)), [])
        successors = [new for new in self.successors(old) if old.role is not Role.TEST or runs(old, new)]
        if old.role is Role.HELPER and not successors:  # its callers have changed too, and they have its assertions
            return Fate(set(), [])
        fates = [self._fate(old, new, runs) for new in successors] or [self._fate(old, None, runs)]
        return min(fates, key=lambda fate: len(fate.lost))

    def _fate(self, old: Test, new: Test | None, runs: Runs) -> Fate:
        in_place = kept.InPlace(old, new) if new else None
        kept_in = {new} if new else set()
        unmatched = in_place.without_the_same(old.walked.assertions) if in_place else old.walked.assertions
        lost = []
        for assertion in (each for each in unmatched if not self._removed_code.finds_in(each.meant)):
            if holder := self._anywhere.holder(old, assertion, partial(runs, old)):
                kept_in.add(holder)
            else:
                lost.append(assertion)
        return Fate(kept_in, in_place.without_the_reworded(lost) if in_place and lost else lost)

    @cached_property
    def _removed_code(self) -> Search:
        """For assertions about it. One that passes it to a function which stays, tests that function."""

        def is_removed(shape: Shape) -> bool:
            is_name = shape.kind in (Kind.NAME, Kind.WORD, Kind.MODULE)
            return is_name and shape.text in self.names.removed

        def stays(shape: Shape) -> bool:
            callee = shape.parts[0] if shape.kind is Kind.CALL and shape.parts else NOTHING
            is_of_the_code = effects.is_imported(callee) or (callee.kind is Kind.NAME and callee.text not in PURE)
            return is_of_the_code and not any(map(is_removed, within([callee])))

        return Search(is_removed, is_closed=lambda shape: not self.names.removed or stays(shape))

    def tests_removed_code(self, old: Test) -> bool:
        return old.role is Role.TEST and any(self._removed_code.finds_in(each.meant) for each in old.walked.assertions)

    def runs_by_its_text(self, old: Test, new: Test) -> bool:
        """It has no more skips, and is in a file that the runner finds by the same patterns."""
        patterns = (matcher([pattern]) for pattern in self.check.tests)
        is_found = old.path == new.path or all(matches(new.path) for matches in patterns if matches(old.path))
        is_found &= file_kinds.is_test_program(new.path) >= file_kinds.is_test_program(old.path)
        return is_found and new.skips <= old.skips

    # What the change does to them all

    def weakened(self, runs: Runs) -> Iterator[Test]:
        """Those that have lost an assertion or a row."""
        return (old for old in self.edited if self.fate(old, runs).lost)

    def weaker_overrides(self) -> Iterator[Test]:
        """New methods that replace a test which their class has inherited, and assert less."""
        for new in (each for each in self.edited_after if each.role is Role.TEST and not self.earlier_versions(each)):
            inherited = self._readable(list(filter(None, [self.old.inherited(new.place)])))
            if inherited and f".{new.name}(" not in new.text:  # which would call it
                in_place = kept.InPlace(inherited[0], new)
                if in_place.without_the_reworded(in_place.without_the_same(inherited[0].walked.assertions)):
                    yield new

    def short_of_lines(self) -> list[FileDiff]:
        """Of the files whose assertions can't be followed, those that have lost something."""
        unparsed = self.old.unparsed | self.new.unparsed
        plain = [
            self.versions(file)
            for path, file in self.files.items()
            if not is_followed(path) or path in unparsed or trees.SYMLINK in (file.before.mode, file.after.mode)
        ]
        return [self.files[path] for path in plain_lines.lost(plain, self.names.renamed)]

    def changed(self) -> list[Test]:
        """Those that are gone, or that do something else than they did, besides asserting more."""
        pairs = ((old, self.successors(old)) for old in self.edited)
        return [old for old, news in pairs if not any(kept.is_unchanged(old, new) for new in news)]

    def only_adds(self) -> bool:
        """Whether the tests that were there do what they did, and no new one may reach them."""
        plain = (self.versions(file) for path, file in self.files.items() if not is_followed(path) and not file.added)
        if self.changed() or any(map(plain_lines.differ, plain)) or self.reaches_other_tests():
            return False
        return not self.unreadable

    def reaches_other_tests(self) -> bool:
        """Whether the change's tests have a new step whose result those in other files may see."""
        before, after = (
            Counter(step for test in side for step in test.walked.effects) for side in (self.edited, self.edited_after)
        )
        return bool(after.keys() - before.keys())

    def patches_for_good(self) -> list[Test]:
        """Python files that now, as they load, replace something of the project for all tests to come."""
        before = set[str]().union(*(_replaced_on_loading(each) for each in self.edited))
        found = []
        for new in self.edited_after:
            names = _replaced_on_loading(new) - before
            named = lines.occurrences(self.repo.plain, self.tree, names)
            defines = re.compile(rf"\s*(?:async )?(?:def|class) (?:{'|'.join(names)})\b|(?:{'|'.join(names)}) *[:=]")
            found += [new] if any(self._is_code(path) and defines.match(line) for path, _, line in named) else []
        return found

    def has_moved_something(self) -> bool:
        """Into a new file, beside which the target's copy would define it a second time."""
        arrived = {
            test.name for test in self.new.parts if test.path not in self.old.files and test.role is not Role.SETUP
        }
        return any(test.name in arrived for test in self.old.parts)


def _replaced_on_loading(part: Test) -> set[str]:
    if part.role is not Role.SETUP or part.scope.outer or not part.path.endswith(".py"):
        return set()
    statements = [each for each in part.scope.setup_shapes if each.kind is not Kind.FUNCTION]
    steps = Walk(part.scope).run(Shape(Kind.BLOCK, statements)).effects
    targets = (each.parts[0] for each in steps if each.kind is Kind.SET and effects.is_imported(each.parts[0]))
    patched = (name for each in steps if each.kind is Kind.CALL for name in effects.patched_by(each) or ())
    return {name for name in (*(each.last_word for each in targets), *patched) if name.isidentifier()}


def _outline(test: Test) -> Shape:
    return Shape(Kind.BLOCK, [*test.walked.steps, *(each.meant for each in test.walked.assertions[:1])])


def _by_place(suite: Suite) -> dict[tuple[Role, tuple[str, ...]], list[Test]]:
    found = defaultdict(list)
    for test in suite.parts:
        found[test.role, test.place].append(test)
    return dict(found)
