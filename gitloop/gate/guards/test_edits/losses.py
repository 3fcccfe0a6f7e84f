"""The holds that need no further run: for lost tests and assertions, and for files that are past reading."""

from collections.abc import Iterator
from itertools import islice

from gitloop.checks.result import CheckRun
from gitloop.errors import listing
from gitloop.gate.guards import parts
from gitloop.gate.guards.test_edits import files, in_source, reach, shown
from gitloop.gate.guards.test_edits.files import CODE
from gitloop.gate.guards.test_edits.follow import Followed, Runs
from gitloop.gate.guards.test_edits.reported import Reported
from gitloop.gate.hold import Hold
from gitloop.git import trees
from gitloop.git.trees import FileDiff
from gitloop.records import readable
from gitloop.source.ids import TestId
from gitloop.source.suite import Role, is_followed


def found(followed: Followed, target: str, runs: tuple[CheckRun, CheckRun] | None) -> list[Hold]:
    """`runs` are of the target and of the change, if the check names its tests."""
    reported = Reported(followed, *runs) if runs else None
    lost = reported.lost() if reported else []
    holds = [*_by_report(followed, target, lost)]
    holds += _assertions(followed, target, reported.runs if reported else followed.runs_by_its_text, lost)
    holds += _lines(followed, target) if not lost else []
    holds += _of_files(
        followed,
        f"doc tests that {target} runs are now gone, weaker or switched off",
        in_source.short_of_doc_tests(followed),
    )
    overriding = list(dict.fromkeys(file for new in followed.weaker_overrides() for file in followed.files_of(new)))
    holds += _of_files(followed, "a test that a class inherits is replaced by one that asserts less", overriding)
    patching = [file for new in reach.patches_for_good(followed) for file in followed.files_of(new)]
    holds += _of_files(followed, "something of the code is now replaced for all tests, as this file loads", patching)
    return [*_unreadable(followed), *holds]


def _by_report(followed: Followed, target: str, lost: list[TestId]) -> Iterator[Hold]:
    if lost:
        with_tests = list(followed.files.values())
        edited = [file for file in with_tests if not file.added]
        held = with_tests if any(file.after == trees.ABSENT for file in edited) else edited or followed.diff
        reason = f"tests that pass on {target} are now skipped, changed or gone: {listing(lost, 3)}"
        yield Hold(CODE, reason, held, shown.of_ids(followed, lost), tuple(map(str, lost)))


def _assertions(followed: Followed, target: str, runs: Runs, named_already: list[TestId]) -> Iterator[Hold]:
    known = set(map(followed.old.locate, named_already))
    weakened = [old for old in followed.weakened(runs) if old not in known and old.path not in followed.unreadable]
    weakened = [old for old in weakened if old.role is not Role.CLASS or not named_already]
    if weakened:
        names = tuple(dict.fromkeys(readable(TestId.of(old.path, old.name)) for old in weakened))
        reason = f"assertions or rows that {target} has are now gone, changed or switched off, in {listing(names, 3)}"
        held = list(dict.fromkeys(file for old in weakened for file in followed.files_of(old)))
        yield Hold(CODE, reason, held, [shown.of_test(followed, old) for old in islice(weakened, shown.MOST)], names)


def _lines(followed: Followed, target: str) -> Iterator[Hold]:
    counted = [file for path, file in followed.files.items() if not is_followed(path)]
    emptied = [file for file, _ in files.emptied(followed.repo, counted)]
    held = [
        file for file in dict.fromkeys([*emptied, *followed.short_of_lines()]) if file.path not in followed.unreadable
    ]
    yield from _of_files(followed, f"tests, assertions or rows that {target} has are now gone or changed", held)


def _of_files(followed: Followed, reason: str, held: list[FileDiff]) -> Iterator[Hold]:
    if held:
        excerpts = [parts.of_file(followed.repo, file) for file in held]
        yield Hold(CODE, f"{reason}: {listing(file.path for file in held)}", held, excerpts)


def _unreadable(followed: Followed) -> Iterator[Hold]:
    """A new file can't have lost anything."""
    for path, limit in followed.unreadable.items():
        file = followed.files.get(path)
        if file and not file.added:
            reason = f"{path} {limit}, so gitloop can't tell what its tests still assert"
            yield Hold(CODE, reason, [file], [parts.of_file(followed.repo, file)])
