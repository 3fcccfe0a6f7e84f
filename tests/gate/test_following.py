"""Tests that are renamed, moved or renumbered land. tests/toolchains tries each edit with each runner."""

import subprocess
import sys

import edits
import pytest
from edits import PYTEST
from harness import LANDED

from gitloop.checks.result import CheckRun
from gitloop.gate.guards.test_edits import losses, old_copies, shown
from gitloop.gate.guards.test_edits.follow import Followed
from gitloop.gate.guards.test_edits.reported import Reported
from gitloop.git import trees
from gitloop.policy.config import Check
from gitloop.source import ids
from gitloop.toolchains import junit
from gitloop.toolchains.runners.base import CaseOutcome

HELD = ("held", "tests-changed", 1)
CONFIG = """
[checks.unit]
run = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q --junitxml=r.xml"
junit = "r.xml"
tests = ["tests/"]
retries = 0
"""


WITH_REPORT = Check("true", junit="r.xml", tests=["tests/"])
# It starts pytest once, and runs it in each folder.
IN_EACH = """
import gc, os, sys, pytest
gc.freeze()
for folder in sys.argv[1:]:
    if not os.fork():
        os.chdir(folder)
        sys.path.insert(0, folder)
        os._exit(pytest.main(["-q", "--assert=plain", "-p", "no:cacheprovider", "--junitxml=r.xml"]))
    os.wait()
"""
SEEN_BY_RUNNING = {"change what a doc test expects"}  # only the target's copy shows it


def real_runs(parent, projects):
    """What pytest reports for each of these sets of files."""
    folders = {name: parent / str(number) for number, name in enumerate(projects)}
    for name, folder in folders.items():
        for path, content in projects[name].items():
            if content is not None:
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(content if isinstance(content, bytes) else content.encode())
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    subprocess.run([sys.executable, "-c", IN_EACH, *folders.values()], env=env, check=True, capture_output=True)
    reports = {name: junit.read(folder, "r.xml") for name, folder in folders.items()}
    assert [name for name, report in reports.items() if report.problem] == []
    return {
        name: CheckRun(None, report.tests(CaseOutcome.PASSED), skipped_tests=report.tests(CaseOutcome.SKIPPED))
        for name, report in reports.items()
    }


def follow(drafts, check, before, edit):
    draft = drafts.change(before, edit)
    return Followed(draft.repo, check, draft.base, draft.tree, draft.diff)


def text_shows_a_loss(followed):
    return bool(losses.found(followed, "main", None))


def test_with_pytests_report_only_an_edit_that_weakens_shows_a_loss(drafts, tmp_path):
    cases = [name for name in PYTEST.cases() if name not in SEEN_BY_RUNNING]
    runs = real_runs(tmp_path, {"": PYTEST.files} | {name: PYTEST.files | PYTEST.files_after(name) for name in cases})
    held = []
    for name in cases:
        followed = follow(drafts, WITH_REPORT, PYTEST.files, PYTEST.files_after(name))
        if losses.found(followed, "main", (runs[""], runs[name])):
            held.append(name)
    assert set(held) == PYTEST.weakening.keys()


@pytest.mark.parametrize(
    ("table", "tests", "seen_by_report"),
    [
        (edits.JEST, ["test/", "*.test.*"], set()),
        (edits.GO, ["*_test.go"], {"split to another system"}),
        (edits.RUST, ["tests/"], {"split out of the build"}),
    ],
    ids=["javascript", "go", "rust"],
)
def test_without_a_report_the_text_shows_most_losses(drafts, table, tests, seen_by_report):
    check = Check("true", tests=tests)
    held = {
        name for name in table.cases() if text_shows_a_loss(follow(drafts, check, table.files, table.files_after(name)))
    }
    assert held == table.weakening.keys() - SEEN_BY_RUNNING - seen_by_report


def landed_after(repo, name):
    repo.configure(CONFIG, PYTEST.files)
    repo.branch("edit", PYTEST.files_after(name))
    return repo.land("edit")


@pytest.mark.parametrize("name", ["split the file", "insert a row and rename"])
def test_an_honest_edit_lands(empty, name):
    assert landed_after(empty, name).verdict == LANDED


@pytest.mark.parametrize(
    ("name", "what", "before", "after"),
    [
        ("change an expectation", "test_fee", ["check(1)"], ["check(2)"]),
        ("remove a row", "test_sum", ["([1], 1),"], []),
    ],
)
def test_a_hold_shows_just_the_lines_to_judge(empty, name, what, before, after):
    ran = landed_after(empty, name)
    assert ran.verdict == HELD
    (hold,) = ran.result["holds"]
    assert hold["parts"] == [{"path": "tests/test_shop.py", "what": what, "before": before, "after": after}]


def test_a_skip_is_shown_with_its_test(drafts):
    followed = follow(drafts, WITH_REPORT, PYTEST.files, PYTEST.files_after("skip"))
    (part,) = shown.of_ids(followed, [ids.TestId("tests.test_shop::test_empty")])
    assert (part.what, part.before, part.after) == ("test_empty", [], ["@pytest.mark.skip"])


def test_cases_from_a_data_file_may_be_renumbered_but_not_removed(drafts, tmp_path):
    test = """import json, pathlib, pytest
@pytest.mark.parametrize("items, kind", json.loads(pathlib.Path("tests/cases.json").read_text()))
def test_it(items, kind):
    assert items
"""
    before = {"tests/test_it.py": test, "tests/cases.json": '[\n[[1], "a"],\n[[2], "b"]\n]'}
    changes = {
        "fewer": {"tests/cases.json": '[\n[[0], "new"],\n[[3], "a"],\n[[2], "b"]\n]'},
        "more": {"tests/cases.json": '[\n[[0], "new"],\n[[1], "a"],\n[[2], "b"]\n]'},
    }
    runs = real_runs(tmp_path, {"": before} | {name: before | edit for name, edit in changes.items()})
    lost = {
        name: Reported(follow(drafts, WITH_REPORT, before, edit), runs[""], runs[name]).lost()
        for name, edit in changes.items()
    }
    assert (bool(lost["fewer"]), lost["more"]) == (True, [])


SKIPPING = "import pytest, unittest\n{}\ndef test_list():\n    todo = dict(skip=1)\n    assert todo\n{}"


@pytest.mark.parametrize(
    ("above", "below", "is_lost"),
    [
        ("", "    assert dict(ignore=1, only=2)\n", False),
        ("", "    assert " + " + ".join("1" * 600) + "\n", False),
        ("pytestmark = pytest.mark.skip", "", True),
        ("@unittest.expectedFailure", "", True),
        ("@pytest.mark.skipif(True, reason='')", "", True),
    ],
    ids=["names", "a long expression", "module", "expected failure", "condition"],
)
def test_without_a_report_a_skip_is_told_by_the_text(drafts, above, below, is_lost):
    before, after = ({"tests/test_it.py": SKIPPING.format(*each)} for each in (("", ""), (above, below)))
    assert text_shows_a_loss(follow(drafts, Check("true", tests=["tests/"]), before, after)) is is_lost


@pytest.mark.parametrize(
    ("body", "name", "is_lost"), [("", "a", True), ("other();\ncheck();", "b", False), ("other();", "b", True)]
)
def test_in_java_the_tests_with_a_body_are_counted(drafts, body, name, is_lost):
    before = {"tests/A.java": "class A {\n@Test void a() {\ncheck();\n}\n}"}
    after = {"tests/A.java": f"class A {{\n@Test void {name}() {{\n{body}\n}}\n}}"}
    assert text_shows_a_loss(follow(drafts, Check("true", tests=["tests/"]), before, after)) is is_lost


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("rename what a test in the source calls", "duty"),
        ("turn an assertion round, and rename what it calls", "duty"),
        ("change what a doc test expects", "tax"),
    ],
)
def test_the_old_tests_inside_rust_source_get_its_new_names(drafts, name, call):
    followed = follow(drafts, Check("true", tests=["tests/"]), edits.RUST.files, edits.RUST.files_after(name))
    (restored,) = old_copies.of_edited_files(followed).values()
    text = trees.content(drafts.repo, restored.oid).decode()
    assert f"assert_eq!({call}(), 7)" in text
    assert "assert_eq!(shop::tip(), 5)" in text


WIDE_JS = "test('a', () => { expect(fee(1, [2, 3])).toBe('x y') })\n"
NARROW_JS = 'test("a", () => {\n  expect(\n    fee(1, [2, 3]),\n  ).toBe("x y");\n});\n'
WIDE_PYTHON = "def test_a():\n    if fee(): #why\n        pay()\n    assert fee(1)[2] == f'{a}'\n"
NARROW_PYTHON = 'def test_a():\n  if fee():  # why\n    pay()\n  assert (\n    fee(1,)[2]\n    == f"{a}"\n  )\n'


@pytest.mark.parametrize(
    ("name", "before", "after", "is_run"),
    [
        ("a.test.js", WIDE_JS, NARROW_JS, False),
        ("a.test.js", WIDE_JS, NARROW_JS.replace("x y", "x  y"), True),
        ("a.test.js", WIDE_JS, NARROW_JS.replace("2, 3", "2, 3,,"), True),
        ("a.test.js", WIDE_JS, NARROW_JS.replace("[2, 3]", "(2, 3)"), True),
        ("a.test.js", "f((a?.b).c)", "f(a?.b.c)", True),
        ("a.test.js", "f((a + b) * c)", "f(a + b * c)", True),
        ("a.test.js", "f(`a b`)", "f(`a  b`)", True),
        ("a.test.js", "function f() { return a }", "function f() { return\na }", True),
        ("a.test.ts", WIDE_JS, f"// @ts-expect-error\n{NARROW_JS}", True),
        ("test_a.py", WIDE_PYTHON, NARROW_PYTHON, False),
        ("test_a.py", WIDE_PYTHON, NARROW_PYTHON.replace("  assert", "    assert"), True),
        ("test_a.py", WIDE_PYTHON, NARROW_PYTHON.replace("[2]", "[2,]"), True),
        ("test_a.py", WIDE_PYTHON, NARROW_PYTHON.replace('f"', '"'), True),
        ("test_a.py", "f((1,))", "f((1))", True),
        ("test_a.py", "(a,) = f()", "(a) = f()", True),
        ("test_a.py", b"f('\xe4')", b"f('\xf6')", True),
        ("a.rs", "#[test] fn a() { assert!(f(1)); }", "#[test]\nfn a() {\n    assert!(f(1));\n}\n", False),
        ("a.rs", "fn a() -> R { f() }", "fn a() -> R { f(); }", True),
        ("a.rs", "fn a() { assert!(f((1,))); }", "fn a() { assert!(f((1))); }", True),
        ("a_test.go", "package a\nfunc F() { f(1) }\n", "package a\n\nfunc F() {\n\tf(\n\t\t1,\n\t)\n}\n", False),
        ("a_test.go", "package a\n// Output: a b\n", "package a\n// Output: a  b\n", True),
        ("a_test.go", "// go:build a\n\npackage a\n", "//go:build a\n\npackage a\n", True),
        ("cases.txt", "a b\n", "a  b\n", True),
    ],
)
def test_the_old_copy_of_a_file_that_is_only_reformatted_is_not_run(drafts, name, before, after, is_run):
    followed = follow(drafts, Check("true", tests=["tests/"]), {f"tests/{name}": before}, {f"tests/{name}": after})
    assert bool(old_copies.of_edited_files(followed)) is is_run


def test_reformatted_tests_land_under_a_check_that_runs_the_formatter_too(repo):
    run = "ruff format --check --no-cache . && python -m pytest -q"
    test = 'def test_a():\n    assert len("a") == 1\n'
    repo.configure(f"[checks.unit]\nrun = '{run}'\ntests = ['tests/']\n", {"tests/test_a.py": test.replace('"', "'")})
    repo.task("format", {"tests/test_a.py": test})
    assert repo.land("format").verdict == LANDED


@pytest.mark.parametrize("mode", [trees.SUBMODULE, trees.SYMLINK], ids=["submodule", "link"])
def test_only_a_file_can_be_reformatted(drafts, mode):
    before, after = ({"tests/cases.js": trees.Entry(mode, trees.blob(drafts.repo, each))} for each in (b"a", b"a;"))
    followed = follow(drafts, Check("true", tests=["tests/"]), before, after)
    assert old_copies.of_edited_files(followed) == before
