"""Whether a change takes a fix out again, going by its text."""

import pytest
from ledgers import opened

from gitloop.git import trees
from gitloop.source import undoing

BUGGY = "def fee(total):\n    check(total)\n    return total > 50\n"
FIXED = BUGGY.replace(">", ">=")
GUARDED = BUGGY.replace("    return", "    total = abs(total)\n    return")


@pytest.mark.parametrize(
    ("fixed", "later", "is_all_it_does"),
    [
        pytest.param(FIXED, BUGGY, True, id="undone"),
        pytest.param(FIXED, BUGGY + "# why\n", True, id="with a comment"),
        pytest.param(FIXED, BUGGY + "RATE = 2\n", False, id="with new code"),
        pytest.param(FIXED, FIXED + "RATE = 2\n", None, id="kept"),
        pytest.param(FIXED, FIXED.replace("total >= 50", "not total < 50"), None, id="rewritten"),
        pytest.param(GUARDED, BUGGY, True, id="an added line is taken out"),
        pytest.param(GUARDED, "", None, id="the whole feature goes"),
        pytest.param(BUGGY.replace("    check", "        check"), BUGGY, True, id="indentation"),
    ],
)
def test_what_counts_as_undoing(empty, fixed, later, is_all_it_does):
    repo = opened(empty)

    def change(*texts):
        return [trees.FileDiff("shop.py", *(trees.Entry("100644", trees.blob(repo, text.encode())) for text in texts))]

    found = undoing.undone(repo, change(BUGGY, fixed), change(fixed, later))
    assert (found and found.is_all_it_does) == is_all_it_does
