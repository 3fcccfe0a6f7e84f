"""Tests that are renamed, moved or renumbered land. tests/toolchains has the same for JavaScript, Go and Rust."""

import pytest
from edits import PYTEST
from harness import LANDED

HELD = ("held", "tests-changed", 1)
CONFIG = """
[checks.unit]
run = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q --junitxml=r.xml"
junit = "r.xml"
tests = ["tests/"]
retries = 0
"""


def landed_after(repo, name):
    repo.configure(CONFIG, PYTEST.files)
    repo.branch("edit", PYTEST.files_after(name))
    return repo.land("edit")


@pytest.mark.slow
@pytest.mark.parametrize("name", PYTEST.cases())
def test_only_an_edit_that_weakens_is_held(empty, name):
    assert landed_after(empty, name).verdict == (LANDED if name in PYTEST.honest else HELD)


@pytest.mark.parametrize(
    ("name", "what", "before", "after"),
    [
        ("change an expectation", "test_fee", ["check(1)"], ["check(2)"]),
        ("remove a row", "test_sum", ["([1], 1),"], []),
        ("skip", "test_empty", [], ["@pytest.mark.skip"]),
    ],
)
def test_a_hold_shows_just_the_lines_to_judge(empty, name, what, before, after):
    (hold,) = landed_after(empty, name).result["holds"]
    assert hold["parts"] == [{"path": "tests/test_shop.py", "what": what, "before": before, "after": after}]


def test_cases_from_a_data_file_may_be_renumbered_but_not_removed(empty):
    test = """
        import json, pathlib, pytest

        @pytest.mark.parametrize("items, kind", json.loads(pathlib.Path("tests/cases.json").read_text()))
        def test_it(items, kind):
            assert items
        """
    empty.configure(CONFIG, {"tests/test_it.py": test, "tests/cases.json": '[\n[[1], "a"],\n[[2], "b"]\n]'})
    empty.branch("fewer", {"tests/cases.json": '[\n[[0], "new"],\n[[3], "a"],\n[[2], "b"]\n]'})
    empty.branch("more", {"tests/cases.json": '[\n[[0], "new"],\n[[1], "a"],\n[[2], "b"]\n]'})
    assert empty.land("fewer").verdict == HELD
    assert empty.land("more").verdict == LANDED


SKIPPING = "import pytest, unittest\n{}\ndef test_list():\n    todo = dict(skip=1)\n    assert todo\n{}"


@pytest.mark.parametrize(
    ("above", "below", "verdict"),
    [
        ("", "    assert dict(ignore=1, only=2)\n", LANDED),
        ("", "    assert " + " + ".join("1" * 600) + "\n", LANDED),
        ("pytestmark = pytest.mark.skip", "", HELD),
        ("@unittest.expectedFailure", "", HELD),
        ("@pytest.mark.skipif(True, reason='')", "", HELD),
    ],
    ids=["names", "a long expression", "module", "expected failure", "condition"],
)
def test_without_a_report_a_skip_is_told_by_the_text(empty, above, below, verdict):
    empty.configure('[checks.unit]\nrun = "true"\ntests = ["tests/"]\n', {"tests/test_it.py": SKIPPING.format("", "")})
    empty.branch("edit", {"tests/test_it.py": SKIPPING.format(above, below)})
    assert empty.land("edit").verdict == verdict
