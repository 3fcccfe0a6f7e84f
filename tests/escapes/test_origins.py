"""What the fix's test, run at older commits, says of an origin."""

import pytest
from ledgers import opened, record

from gitloop.escapes.ledger.past import Past, Span
from gitloop.escapes.origin import backfill, locate
from gitloop.escapes.origin.fix_tests import Shows

BUGGY = "def fee(total):\n    return 0 if total > 50 else 5\n"
OLDER = BUGGY.replace("fee", "cost")
BEGIN, END = "def fee(total):\n    cost = 5\n", "    return 0 if total > 50 else cost\n"
SHOWS = {"+": Shows.PASS, "b": Shows.BUG, "-": Shows.ABSENT, "?": Shows.UNCLEAR}


class Outcomes:
    """A history, with what the fix's test shows at each commit, oldest first."""

    def __init__(self, repo, shown):
        self.commits = [repo.commit({"notes.md": str(number)}) for number in range(len(shown))]
        self.fix, self.code = Span(self.commits[-1], repo.commit({"shop.py": "fixed"})), ["shop.py"]
        self.tried = []
        self.budget = None
        self._shown = dict(zip(self.commits, shown, strict=True))

    def at(self, commit):
        return {"test": SHOWS[self._shown[commit]]}

    def fails_at(self, commit):
        self.tried.append(self.commits.index(commit))
        return self._shown[commit] == "b"

    def is_part_of_setup(self, path):
        return False


@pytest.mark.parametrize(
    ("shown", "state"),
    [
        ("+bb", "tested"),
        ("++b", "wrong"),
        ("bbb", "wrong"),
        ("?bb", "untested"),
        ("+?b", "untested"),
        ("--b", "untested"),
    ],
)
def test_the_verdict_on_the_second_of_three_commits(empty, shown, state):
    tests = Outcomes(empty, shown)
    assert locate.judge(opened(empty), tests, tests.commits[1]).state == state


def test_the_search_skips_suspects_that_an_earlier_answer_has_ruled_out(empty):
    tests = Outcomes(empty, "+++bbb")
    first, second, _, fourth, *_ = tests.commits
    assert locate.search(opened(empty), tests, [second, first, fourth]) == fourth
    assert tests.tried == [2, 3]


@pytest.mark.parametrize(
    ("older_files", "buggy", "is_new"),
    [
        pytest.param({"shop.py": "LIMIT = 50\n"}, BUGGY, True, id="new code"),
        pytest.param({"shop.py": OLDER.replace("5\n", "5  # at fifty?\n")}, BUGGY, False, id="a comment dropped"),
        pytest.param({"old.py": "class Shop:\n  " + OLDER}, BUGGY, False, id="moved and renamed"),
        pytest.param({"untouched.py": OLDER}, BUGGY, False, id="copied"),
        pytest.param({"a.py": OLDER.replace("5\n", "5 // 2\n"), "a.md": OLDER}, BUGGY, True, id="only alike"),
        pytest.param({"post.py": BEGIN + "    return cost\n"}, BEGIN + END, True, id="a line is added to new code"),
        pytest.param({"post.py": BEGIN + END}, BEGIN + END, False, id="a line is added to a copy"),
    ],
)
def test_a_commit_that_only_copied_or_moved_the_fixed_code_did_not_bring_it(empty, older_files, buggy, is_new):
    empty.commit({"shop.py": "", "old.py": "", **older_files})
    claimed = empty.commit({"shop.py": buggy, "old.py": ""})
    fixed = BUGGY.replace(">", ">=") if buggy == BUGGY else f"{BEGIN}    total += 1\n{END}"
    fix = Span(claimed, empty.commit({"shop.py": fixed}))
    assert locate.brought_the_fixed_code(opened(empty), fix, ["shop.py"], claimed) == is_new


def test_a_merged_fix_is_inferred_once_and_a_typo_is_no_bug(empty):
    def change(number, message):
        return empty.commit({"shop.py": f"fee = {number}\n", "test_shop.py": f"assert {number}\n"}, message)

    change(1, "Begin")
    older = change(2, "Fix the fee")
    empty.git("switch", "-qc", "side")
    change(3, "Fix the fee again")
    empty.sh("git switch -q main && git merge -q --no-ff side -m 'Merge pull request #1' -m 'Fix the fee for good'")
    merge = empty.rev()
    change(4, "Fix a typo")
    empty.write({".gitloop/escapes/e.json": record("e")})
    tip = change(5, "Fix a bug, with its record")
    for most, fixes in ((9, [older, merge]), (1, [merge])):
        assert [each.fix for each in backfill.infer(Past(opened(empty), "main", tip), [], [tip], most)] == fixes
