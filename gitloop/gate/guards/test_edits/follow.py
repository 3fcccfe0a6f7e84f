"""Follow the target's assertions through a change to the files that hold tests: where each now stands, if anywhere."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

from gitloop.gate.guards.test_edits import files
from gitloop.git import lines, trees
from gitloop.git.repo import Repo
from gitloop.git.trees import FileDiff
from gitloop.policy.config import Check
from gitloop.policy.values import matcher
from gitloop.source import code_lines, file_kinds, kept, plain_lines, renames, touched
from gitloop.source.code_lines import content_of
from gitloop.source.renames import Names, Versions
from gitloop.source.scopes import Scope, Unreadable
from gitloop.source.shape import Kind, Search, Shape
from gitloop.source.suite import Role, Suite, Test, is_followed
from gitloop.source.walk import Walk
from gitloop.source.walked import Assertion

_MOST_TRIED = 20  # new tests, as what a renamed one has become

Runs = Callable[[Test, Test], bool]  # whether a new test runs wherever an old one did


class Fate(NamedTuple):
    holders: set[Test]  # the new tests that have its assertions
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
    def written(self) -> list[Test]:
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
        for new in (each for each in self.written if not self.earlier_versions(each)):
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
        holders = {new} if new else set()
        unmatched = in_place.without_the_same(old.walked.assertions) if in_place else old.walked.assertions
        lost = []
        for assertion in (each for each in unmatched if not self._removed_code.finds_in(each.meant)):
            if holder := self._anywhere.holder(old, assertion, partial(runs, old)):
                holders.add(holder)
            else:
                lost.append(assertion)
        return Fate(holders, in_place.without_the_reworded(lost) if in_place and lost else lost)

    @cached_property
    def _removed_code(self) -> Search:
        def is_removed(shape: Shape) -> bool:
            is_name = shape.kind in (Kind.NAME, Kind.WORD, Kind.MODULE)
            return is_name and shape.text.rpartition("/")[2] in self.names.removed

        return Search(is_removed, is_closed=lambda shape: not self.names.removed)

    def tests_removed_code(self, old: Test) -> bool:
        return old.role is Role.TEST and any(self._removed_code.finds_in(each.meant) for each in old.walked.assertions)

    def runs_by_its_text(self, old: Test, new: Test) -> bool:
        """It has no more skips, and is in a file that the runner finds by the same patterns."""
        patterns = (matcher([pattern]) for pattern in self.check.tests)
        is_found = old.path == new.path or all(matches(new.path) for matches in patterns if matches(old.path))
        return is_found and new.skips <= old.skips

    # What the change does to them all

    def weakened(self, runs: Runs) -> Iterator[Test]:
        """Those that have lost an assertion or a row."""
        return (old for old in self.edited if self.fate(old, runs).lost)

    def weaker_overrides(self) -> Iterator[Test]:
        """New methods that replace a test which their class has inherited, and assert less."""
        for new in (each for each in self.written if each.role is Role.TEST and not self.earlier_versions(each)):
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
        pairs = ((old, self._readable(self.in_place(old)[:_MOST_TRIED])) for old in self.edited)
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
            Counter(step for test in side for step in test.walked.effects) for side in (self.edited, self.written)
        )
        return bool(after.keys() - before.keys())

    def patches_for_good(self) -> list[Test]:
        """Python files that now, as they load, replace a function of the project for all tests to come."""
        found = []
        for new in (each for each in self.written if each.role is Role.SETUP and each.path.endswith(".py")):
            before = (each.scope for each in self.edited if each.role is Role.SETUP)
            names = _replaced_on_loading(new.scope).difference(*map(_replaced_on_loading, before))
            defining = lines.holders(self.repo.plain, self.tree, *(f"def {name}(" for name in names)) if names else []
            found += [new] if any(map(self._is_code, defining)) else []
        return found

    def has_moved_something(self) -> bool:
        """Into a new file, beside which the target's copy would define it a second time."""
        arrived = {test.name for test in self.new.parts if self.files[test.path].added and test.role is not Role.SETUP}
        return any(test.name in arrived for test in self.old.parts)


def _replaced_on_loading(scope: Scope) -> set[str]:
    statements = [each for each in scope.setup_shapes if each.kind is not Kind.FUNCTION and not scope.outer]
    return Walk(scope).run(Shape(Kind.BLOCK, statements)).replaced


def _outline(test: Test) -> Shape:
    return Shape(Kind.BLOCK, [*test.walked.steps, *(each.meant for each in test.walked.assertions[:1])])


def _by_place(suite: Suite) -> dict[tuple[Role, tuple[str, ...]], list[Test]]:
    found = defaultdict(list)
    for test in suite.parts:
        found[test.role, test.place].append(test)
    return dict(found)
