"""What a hold shows of a test, for the person who decides."""

from collections.abc import Iterable
from difflib import SequenceMatcher
from itertools import islice

from gitloop.gate.guards import parts
from gitloop.gate.guards.test_edits.follow import Followed
from gitloop.git.trees import FileDiff
from gitloop.receipts.record import HeldPart
from gitloop.source.ids import TestId
from gitloop.source.suite import Role, Test

MOST = 20
_ALIKE = 0.6  # to be shown as what a test has become
_MOST_COMPARED = 200


def of_ids(followed: Followed, test_ids: Iterable[TestId]) -> list[HeldPart]:
    located: dict[Test | TestId, TestId] = {}
    for test_id in test_ids:
        located.setdefault(followed.old.locate(test_id) or test_id, test_id)
    return [
        of_test(followed, test, test_id) if isinstance(test, Test) else _by_id_alone(test_id)
        for test, test_id in islice(located.items(), MOST)
    ]


def of_test(followed: Followed, old: Test, test_id: str = "") -> HeldPart:
    what = str(test_id) if test_id and old.role is Role.CLASS else " > ".join(old.place[1:])
    if old.path not in followed.files:
        return parts.of_file(followed.repo, followed.files_of(old)[0], f"what {what} in {old.path} uses")
    arrived = [new for new in followed.edited_after if new.role is old.role and not followed.earlier_versions(new)]
    namesakes = followed.in_place(old) or [new for new in arrived if new.name == old.name]
    new = max((namesakes or arrived)[:_MOST_COMPARED], key=lambda new: _similarity(old, new), default=None)
    if not new or (not namesakes and _similarity(old, new) < _ALIKE):
        return parts.of_text(old.path, f"{what} is gone", old.text, "")
    is_same = old.shapes[-2:] == new.shapes[-2:] if old.role is Role.TEST else old.text == new.text
    if is_same or old.role is Role.CLASS:  # so the cause is around it: a table, a helper or its file
        moved = f", now in {new.path}" if new.path != old.path else ""
        around = FileDiff(old.path, followed.files[old.path].before, followed.files_of(new)[0].after)
        return parts.of_file(followed.repo, around, what + moved)
    return parts.of_text(old.path, what, old.text, new.text)


def _by_id_alone(test_id: TestId) -> HeldPart:
    """For a test whose text is not in the change, as when a setting deselects it."""
    return parts.of_text("", f"{test_id} no longer passes", "", "")


def _similarity(old: Test, new: Test) -> float:
    return SequenceMatcher(None, old.text.split(), new.text.split()).quick_ratio()
