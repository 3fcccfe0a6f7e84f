"""`probe`: the places that no check notices."""

import pytest
from harness import LANDED
from ledgers import declare

pytestmark = pytest.mark.slow

CHECK = '[checks.unit]\nrun = "python -B test_shop.py"\ntests = ["test_*.py"]\n'
SHOP = "def fee():\n    return {}\n\n\ndef name():\n    return 'shop'\n\n\ndef tax():\n    return {}\n"
TEST = "import shop, rates\nassert shop.fee() >= {}\n"


@pytest.fixture
def shop(repo):
    unused = {f"tools/t{number}.py": "x = 1\n" for number in range(12)}
    repo.configure(
        CHECK,
        {"shop.py": SHOP.format(1, 1), "rates.py": "x = 1\n", "test_shop.py": TEST.format(1), "check.sh": None}
        | unused,
    )
    return repo


def places(spots):
    return [f"{each['path']}:{each['line']}" for each in spots]


UNTESTED = {"shop.py:6", "shop.py:10", "rates.py:1", *(f"tools/t{number}.py:1" for number in range(12))}


def test_it_lists_the_statements_that_no_test_misses_and_changes_nothing(shop):
    before = shop.state(), shop.refs("refs")
    found = shop.loop("probe").data
    assert set(places(found["blind"])) == UNTESTED
    assert (found["noticed"], found["untried"]) == (1, [])
    assert (shop.state(), shop.refs("refs")) == before


def test_each_call_carries_on(shop):
    first = shop.loop("probe", "--budget", "1")
    assert (first.status, places(first.data["blind"]), len(first.data["untried"])) == (0, ["rates.py:1"], 15)
    assert first.json["next"] == ["git loop probe --budget 15"]
    second = shop.loop("probe", "--budget", "1").data
    assert (len(second["untried"]), second["runs"]) == (14, 1)
    assert len(shop.loop("probe", "--budget", "1", "--no-cache").data["untried"]) == 15


def test_it_begins_where_fixes_cluster_and_a_linter_hides_nothing(shop):
    shop.configure(f'[checks.lint]\nrun = "! grep -rq pass tools shop.py"\n{CHECK}', {"run.sh": "echo run\n"})
    shop.commit({"tools/t7.py": "x = 2\n"}, "Fix x")
    fix = shop.commit({"shop.py": SHOP.format(1, 2)}, "Fix the tax")
    shop.commit({"tools/t7.py": "x = 3\n"}, "Fix x again")
    blind = places(shop.loop("probe").data["blind"])
    assert blind[:2] == ["tools/t7.py:1", "shop.py:10"]
    assert set(blind) == {*UNTESTED, "run.sh:None"}
    assert f"file fixed 1 time   the fix {fix[:7]} (Fix the tax)" in shop.text("probe").out


def test_a_failing_target_shows_nothing(shop):
    shop.commit({"test_shop.py": TEST.format(9)})
    assert shop.loop("probe").code == "check-failed"


def test_a_changes_untested_hunk_is_on_its_receipt_and_in_a_later_escape(shop):
    shop.configure(f"{CHECK}[probe]\nlandings = true\n")
    shop.task("raise", {"shop.py": SHOP.format(2, 20), "test_shop.py": TEST.format(2)})
    blind = [{"path": "shop.py", "line": 10, "lines": 1}]
    assert shop.loop("probe", "raise").data["blind"] == blind
    assert shop.land("raise").verdict == LANDED
    assert shop.loop("show").data["receipt"]["probe"]["blind"] == blind
    assert "shop.py:10" in shop.text("show").out
    for name, text, expected in (("tax", SHOP.format(2, 2), True), ("fee", SHOP.format(3, 20), False)):
        assert declare(shop.task(name, {"shop.py": text}), shop.rev(), "scenario")["from_untested_hunk"] is expected


def test_a_renamed_file_is_probed_only_where_it_changed(shop):
    files = {"shop.py": None, "store.py": SHOP.format(1, 20), "test_shop.py": "import store\nassert store.fee()\n"}
    shop.task("rename", files)
    assert shop.loop("probe", "rename").data["blind"] == [{"path": "store.py", "line": 10, "lines": 1}]


def test_a_check_that_cannot_start_shows_nothing(shop):
    shop.configure('[checks.unit]\nrun = ["no-such-program"]\n')
    assert shop.loop("probe").code == "check-error"
