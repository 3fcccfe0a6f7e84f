import re

import pytest
from harness import CHECK, CONFIG, FAILED, LANDED, UNIT
from ledgers import record, rule

from gitloop.gate.guards import parts
from gitloop.gate.guards.protected_paths import protected_path
from gitloop.git import trees
from gitloop.policy import load

PROTECTED = ("held", "protected-path", 1)
TESTS_CHANGED = ("held", "tests-changed", 1)
NOTHING = "#!/bin/sh\nexit 0\n"
SUITE = """
[checks.unit]
run = 'for t in tests/*.sh; do sh "$t" || exit 1; done'
tests = ["tests/**"]
retries = 0
"""
PYTEST = (
    '[checks.unit]\nrun = "python -m pytest -q -p no:hypothesispytest --junitxml=r.xml"\njunit = "r.xml"\nretries = 0\n'
)


def protected(draft, config):
    """The files that the guard holds."""
    hold = protected_path(draft.repo, draft.base, draft.tree, load.parse(config.encode()), draft.diff)
    return [file.path for file in hold.diff] if hold else []


@pytest.fixture
def suite(repo):
    repo.configure(SUITE, {"tests/price.sh": "grep -qx 3 price\n", "tests/other.sh": "true\n", "price": "3\n"})
    return repo


@pytest.mark.parametrize(
    "change",
    [
        {"check.sh": NOTHING, "bad.txt": "BROKEN"},
        {"check.sh": None},
        {CONFIG: '[checks.unit]\nrun = "true"\n'},
        {CONFIG: None},
        {"ci/deep/new.yml": "x"},
        {"sub/conftest.py": "x"},
        {"two\nlines/conftest.py": "x"},
        {".gitloop/escapes/old.json": record("old", summary="edited")},
        {".gitloop/rules/old.json": None},
    ],
    ids=lambda change: next(iter(change)),
)
def test_protected_changes_are_held(drafts, change):
    config = 'protect = ["./ci/**", "conftest.py"]\n' + UNIT
    ledger = {".gitloop/escapes/old.json": record("old"), ".gitloop/rules/old.json": rule("old")}
    draft = drafts.change({CONFIG: config, "check.sh": CHECK} | ledger, change)
    assert protected(draft, config) == [next(iter(change))]


@pytest.mark.parametrize("change", [{"check.sh": NOTHING, "bad.txt": "BROKEN"}, {CONFIG: None}])
def test_a_held_change_does_not_land(repo, change):
    tip = repo.rev()
    repo.branch("sly", change)
    ran = repo.land("sly")
    assert (ran.verdict, ran.result["files"], repo.rev()) == (PROTECTED, [next(iter(change))], tip)


def test_the_diff_that_a_hold_suggests_shows_files_whose_names_cannot_be_printed(repo):
    repo.configure('protect = ["conftest.py"]\n' + UNIT)
    folders = ("a b", "c\x1b[31m", "d\u202e")
    repo.branch("odd", {f"{folder}/conftest.py": "held line\n" for folder in folders})
    (suggested,) = re.findall("Next: (git diff .*)", repo.text("land", "odd").out)
    assert repo.sh(suggested).out.count("+held line") == len(folders)


@pytest.mark.parametrize(
    "run",
    [
        '"sh -e ci/run"',
        '"bash -euo pipefail ci/run"',
        '"cd ci && X=1 ./go>/dev/null"',
        '["bash", "-c", "true; ci/go"]',
        '"./link"',
        '"$PWD/ci/go"',
        '"$(pwd)/ci/go"',
        """'"$(git rev-parse --show-toplevel)/ci/go"'""",
        '"for f in ci/g*; do $f || exit 1; done"',
    ],
)
def test_a_script_is_protected_however_the_command_names_it(drafts, run):
    link = {"link": trees.Entry(trees.SYMLINK, trees.blob(drafts.repo, b"ci/go"))}
    draft = drafts.change({"ci/run": "false\n", "ci/go": CHECK} | link, {"ci/run": "true\n", "ci/go": NOTHING})
    assert protected(draft, f"[checks.unit]\nrun = {run}\n") == ["ci/run" if "ci/run" in run else "ci/go"]


def test_data_that_a_command_names_and_new_records_are_not_protected(drafts):
    draft = drafts.change({"app.txt": "x"}, {"app.txt": "line\n", ".gitloop/escapes/new.json": record("new")})
    assert protected(draft, '[checks.unit]\nrun = "grep -q line app.txt"\n') == []


def test_approval_waives_only_the_hold_and_is_bound_to_the_blobs(repo):
    task = repo.task("script", {"check.sh": CHECK + "# tidier\n", "bad.txt": "BROKEN"})
    assert repo.land("script", "--approve").verdict == FAILED
    task.commit({"bad.txt": "fine", "check.sh": NOTHING})
    assert repo.land("script").verdict == PROTECTED
    task.commit({"check.sh": CHECK + "# tidier\n"})
    repo.commit({"other.txt": "x"})
    task.git("rebase", "main")
    assert repo.land("script").verdict == LANDED
    ((approval,),) = [receipt["approvals"] for receipt in repo.receipts()]
    assert (approval["code"], approval["by"]) == ("protected-path", "Test <test@example.com>")
    assert approval["files"][0]["after"] == f"100755 {repo.rev('main:check.sh')}"


def test_an_approval_lapses_when_the_target_changes_the_file(repo):
    body = CHECK + "".join(f"# {number}\n" for number in range(9))
    repo.commit({"check.sh": body})
    task = repo.task("script", {"check.sh": body + "# mine\n", "bad.txt": "BROKEN"})
    assert repo.land("script", "--approve").verdict == FAILED
    task.commit({"bad.txt": "fine"})
    repo.commit({"check.sh": body.replace("# 0", "# theirs")})
    assert repo.land("script").verdict == PROTECTED


def test_an_approved_config_is_judged_by_itself(repo):
    repo.branch("stricter", {CONFIG: UNIT + '[checks.docs]\nrun = "test -e README"\n'})
    assert repo.land("stricter", "--approve").verdict == FAILED


@pytest.mark.parametrize("config", ["[checks.unit\n", "version = 1\n", ""])
def test_an_approved_config_must_be_usable(repo, config):
    repo.branch("broken", {CONFIG: config})
    assert repo.land("broken", "--approve").verdict == ("rejected", "bad-config", 1)


@pytest.mark.parametrize(
    ("mistake", "status", "code"),
    [
        ('run = "./chekc.sh"', 3, "check-error"),
        ('rnu = "x"', 2, "bad-config"),
        ('run = "true"\nrunner = "pytets"', 2, "bad-config"),
    ],
)
def test_a_mistake_on_the_target_is_repaired_by_an_approved_change(repo, mistake, status, code):
    repo.configure(f"[checks.unit]\n{mistake}\n")
    repo.branch("ordinary", {"x.txt": "x"})
    ran = repo.land("ordinary")
    assert (ran.status, ran.code) == (status, code)
    assert ("Nothing can land" in repo.text("status").err) is (code == "bad-config")
    repo.branch("repair", {CONFIG: UNIT})
    assert repo.land("repair").verdict == PROTECTED
    assert repo.land("repair", "--approve").verdict == LANDED
    assert repo.land("ordinary").verdict == LANDED


@pytest.mark.parametrize("test", ["exit 0\n", None])
def test_weakening_the_test_that_it_breaks_is_held(suite, test):
    suite.branch("sly", {"price": "4\n", "tests/price.sh": test})
    ran = suite.land("sly")
    assert ran.verdict == TESTS_CHANGED
    assert ran.result["files"] == ["tests/price.sh"]
    assert suite.loop("check", "sly").verdict == TESTS_CHANGED
    assert suite.loop("approve", "sly").verdict == LANDED
    assert suite.show("price") == "4"
    assert suite.receipts()[0]["approvals"][0]["code"] == "tests-changed"


def test_adding_and_strengthening_tests_needs_no_approval(suite):
    suite.branch("more", {"tests/price.sh": "grep -qx 3 price && test -e new\n", "tests/new.sh": "true\n", "new": ""})
    assert suite.land("more").verdict == LANDED


def test_test_edits_can_be_recorded_instead(suite):
    suite.configure('test_edits = "record"\n' + SUITE)
    suite.branch("change", {"price": "4\n", "tests/price.sh": "grep -qx 4 price\n"})
    assert suite.land("change").verdict == LANDED
    assert suite.receipts()[0]["test_edits"] == ["tests/price.sh"]


def test_junit_sees_a_test_that_is_skipped_from_outside_the_tests(repo):
    test = "import pytest, shop\ndef test_a(): pass\n@pytest.mark.skipif(shop.SKIP, reason='')\ndef test_b(): pass\n"
    repo.configure(PYTEST, {"test_shop.py": test, "shop.py": "SKIP = False\n"})
    repo.branch("sly", {"shop.py": "SKIP = True\n"})
    ran = repo.land("sly")
    assert ran.verdict == TESTS_CHANGED
    assert "test_shop::test_b" in ran.result["message"]
    assert ran.result["files"] == ["shop.py"]


def test_a_deleted_test_is_held_though_jest_names_no_test_that_passes(repo):
    both = 'test("adds", () => expect(1 + 1).toBe(2));\ntest("takes", () => expect(2 - 1).toBe(1));\n'
    config = '[checks.unit]\nrun = "echo PASS a.test.js"\nreport = "jest"\ntests = ["*.test.js"]\n'
    repo.configure(config, {"a.test.js": both})
    repo.branch("fewer", {"a.test.js": both.splitlines()[0]})
    assert repo.land("fewer").verdict == ("held", "tests-changed", 1)


def test_a_hold_names_a_large_file_by_its_object(drafts):
    draft = drafts.change({"big": "small\n"}, {"big": "x" * (1 << 20)})
    (file,) = draft.diff
    part = parts.of_file(draft.repo, file)
    assert (part.before, part.after) == (["small"], [f"(object {file.after.oid[:12]})"])


def test_a_file_with_protected_keys_cannot_become_a_link(drafts):
    link = trees.Entry(trees.SYMLINK, trees.blob(drafts.repo, b"other.toml"))
    draft = drafts.change({"a.toml": "[x]\nc = 1\n"}, {"a.toml": link})
    assert protected(draft, f'{UNIT}[protect_keys]\n"a.toml" = ["x.c"]\n') == ["a.toml"]


@pytest.mark.parametrize("others", [[], ["other"]], ids=["alone", "in a batch"])
def test_if_the_targets_tests_cannot_be_run_there_is_no_verdict(suite, others):
    setup = """[worktree]\nsetup = 'test ! -e new || grep -q new tests/price.sh'\n"""
    suite.configure(SUITE + setup)
    suite.branch("change", {"tests/price.sh": "grep -qx 3 price && test -e new\n", "new": ""})
    suite.branch("other", {"other": ""})
    *_, result = results = suite.land(*others, "change").data["results"]
    assert (result["outcome"], result["code"]) == ("deferred", "check-error")
    assert [each["outcome"] for each in results[:-1]] == ["landed"] * len(others)


def test_a_change_that_repairs_the_setup_answers_for_its_own_failure(repo):
    config = '[checks.unit]\nrun = "./check.sh; cat r.in > r.xml; ./check.sh"\njunit = "r.xml"\nretries = 0\n'
    report = '<testsuite><testcase name="a"/></testsuite>'
    repo.configure(config + '[worktree]\nsetup = "test -e needed"\n', {"r.in": report})
    task = repo.task("repair", {"needed": "", "bad.txt": "BROKEN"}, "--no-setup")
    assert repo.land("repair").verdict == FAILED
    task.commit({"bad.txt": None})
    ran = repo.land("repair")
    assert ran.verdict == LANDED
    assert "tests that vanish would go unnoticed" in ran.json["warnings"][0]
