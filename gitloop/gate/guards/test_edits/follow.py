"""Follow the target's assertions through a change to the files that hold tests: where each now stands, if anywhere."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

from gitloop.gate.guards.test_edits.sides import Sides
from gitloop.git import trees
from gitloop.git.trees import FileDiff
from gitloop.policy.values import matcher
from gitloop.source import effects, file_kinds, kept, plain_lines
from gitloop.source.implied import PURE
from gitloop.source.shape import NOTHING, Kind, Search, Shape, within
from gitloop.source.suite import Role, Test, is_followed
from gitloop.source.walked import Assertion

_MOST_TRIED = 20  # new tests, as what a renamed one has become

Runs = Callable[[Test, Test], bool]  # whether a new test runs wherever an old one did


class Fate(NamedTuple):
    kept_in: set[Test]  # the new tests that have its assertions
    lost: list[Assertion]


class Followed(Sides):
    # What a test has become

    def successors(self, old: Test) -> list[Test]:
        """Those of its name; or else a new test that has its assertions, and all its names and values."""
        found = self.in_place(old) or self._arrived.get((old.role, old.place[1:]))
        if found:
            return self.readable(found[:_MOST_TRIED])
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
        return kept.Anywhere(test for test in self.readable(self.new.parts) if test.role is not Role.HELPER)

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
            inherited = self.readable(list(filter(None, [self.old.inherited(new.place)])))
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

    def has_moved_something(self) -> bool:
        """Into a new file, beside which the target's copy would define it a second time."""
        arrived = {
            test.name for test in self.new.parts if test.path not in self.old.files and test.role is not Role.SETUP
        }
        return any(test.name in arrived for test in self.old.parts)


def _outline(test: Test) -> Shape:
    return Shape(Kind.BLOCK, [*test.walked.steps, *(each.meant for each in test.walked.assertions[:1])])
