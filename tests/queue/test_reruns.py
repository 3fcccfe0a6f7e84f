"""With `rerun`, a failure is traced by running only the tests that failed."""

import pytest
from batches import branches, codes
from harness import LANDED, ROLLED_BACK, finish, pause, runs, wait_for
from ledgers import PYTEST, WITH_PYTEST, WITH_QUICK_RUNNER

pytestmark = pytest.mark.slow

SIZE = 64
COUNTING = """
import os, pytest

@pytest.fixture(autouse=True)
def count():
    with open(os.path.expanduser("~/tests"), "a") as file:
        file.write("\\n")
"""
# No log names the file that a change edits.
TESTS = """
import pytest

@pytest.mark.parametrize("number", range(32))
def test_part(number):
    assert open(f"parts/{number}").read() != "BROKEN"

@pytest.mark.parametrize("name", [f"$(touch ~/pwned) '{n}; -x" for n in range(32)])
def test_other(name):
    assert open("other").read() != name
"""
CONFIG = WITH_QUICK_RUNNER.replace("retries = 0\n", "")
PYTEST_CONFIG = WITH_PYTEST.replace("retries = 0\n", "")
FLAKY = """
import os

def test_flaky():
    path = os.path.expanduser("~/failures")
    left = len(open(path).read())
    open(path, "w").write("x" * (left - 1))
    assert not left
"""


@pytest.fixture
def shop(repo):
    parts = {f"parts/{number}": "old" for number in range(32)}
    repo.configure(CONFIG, {"conftest.py": COUNTING, "test_parts.py": TESTS, "other": "", **parts})
    return repo


def suites(repo):
    """Since the last call."""
    path = repo.path.parent / "home/tests"
    count = runs(path)
    path.write_text("")
    return count / SIZE


def changes(repo, count, **files):
    return branches(repo, {f"b{n}": files.get(f"b{n}", {f"parts/{n}": "new"}) for n in range(count)})


@pytest.mark.parametrize(("count", "bad", "most"), [(32, [5, 16, 26], 3), (4, [0, 1, 2, 3], 2)])
def test_a_batch_costs_little_more_than_two_suites(shop, count, bad, most):
    shop.configure(PYTEST_CONFIG)
    ran = shop.land(*changes(shop, count, **{f"b{n}": {f"parts/{n}": "BROKEN"} for n in bad}))
    assert codes(ran) == {f"b{n}": "check-failed" for n in bad}
    assert suites(shop) <= most
    rejected = next(each for each in ran.data["results"] if each["code"])
    assert rejected["checks"][0]["failed_tests"] == [f"test_parts::test_part[{bad[0]}]"]
    assert not any(check["partial"] for receipt in shop.receipts() for check in receipt["checks"])


def test_a_change_that_fails_by_itself_is_not_sent_to_other_landings(shop):
    changes(shop, 2, b1={"parts/1": "BROKEN"})
    shop.land("b0")
    rejected = shop.land("b1").result
    assert rejected["message"].endswith("(those tests fail on b1 alone too)")
    assert rejected["landed_since"] == []


def test_a_tests_name_stays_text(shop):
    shop.configure(PYTEST_CONFIG)
    assert codes(shop.land(*changes(shop, 4, b2={"other": "$(touch ~/pwned) '7; -x"}))) == {"b2": "check-failed"}
    assert suites(shop) <= 2.3
    assert not shop.has("../home/pwned")


def test_a_test_that_fails_only_beside_the_others_is_no_flake(shop):
    polluting = {"test_a.py": "def test_a():\n    open('parts/9', 'w').write('BROKEN')\n"}
    ran = shop.land(*changes(shop, 6, b1={"parts/1": "BROKEN"}, b3=polluting))
    assert codes(ran) == {"b1": "check-failed", "b3": "check-failed"}
    assert shop.loop("escape", "report").data["flaky_tests"] == []


def test_a_test_that_needs_the_others_does_not_make_the_target_red(shop):
    ordered = "import os\nseen = []\ndef test_first():\n    seen.extend([] if os.path.exists('off') else [1])\n"
    shop.commit({"test_order.py": ordered + "def test_second():\n    assert seen\n"})
    assert codes(shop.land(*changes(shop, 4, b2={"off": "x"}))) == {"b2": "check-failed"}


def test_a_failure_without_a_tests_name_is_found_by_whole_runs(shop):
    shop.configure(CONFIG.replace('run = "', 'run = "test ! -e off && ', 1))
    assert codes(shop.land(*changes(shop, 4, b2={"off": "x"}))) == {"b2": "check-failed"}


def test_a_red_target_costs_two_suites_for_all_who_wait(shop):
    shop.commit({"parts/30": "BROKEN"})
    assert set(codes(shop.land(*changes(shop, 5))).values()) == {"target-red"}
    assert suites(shop) <= 2.5


def test_one_change_is_judged_with_one_suite_and_told_that_it_passes_alone(shop):
    shop.branch("late", {"new": "x"})
    shop.commit({"test_parts.py": TESTS.replace('open("other").read() != name', 'not __import__("glob").glob("new")')})
    ran = shop.land("late")
    assert (ran.result["code"], "pass on late alone" in ran.result["message"]) == ("check-failed", True)
    assert suites(shop) <= 1.3


def test_a_test_that_vanishes_is_held_though_the_target_has_no_report_yet(shop):
    shop.configure(PYTEST_CONFIG)
    shop.commit(
        {"cases.py": "ALL = [1, 2]\n", "test_parts.py": TESTS.replace("range(32))", "__import__('cases').ALL)")}
    )
    shop.branch("fewer", {"cases.py": "ALL = [1]\n"})
    assert shop.land("fewer").result["code"] == "tests-changed"


def test_a_post_merge_failure_is_traced_with_its_tests(shop):
    shop.configure(f'{CONFIG}stage = "post-merge"\n[checks.quick]\nrun = "true"\n')
    ran = shop.land(*changes(shop, 8, b5={"parts/5": "BROKEN"}))
    assert (codes(ran), ran.data["results"][5]["outcome"]) == ({"b5": "check-failed"}, ROLLED_BACK[0])
    assert suites(shop) <= 2.3


def test_a_known_flaky_test_is_rerun_by_itself_named_and_never_skipped(shop):
    shop.configure(PYTEST_CONFIG, {"test_flaky.py": FLAKY})
    changes(shop, 6)
    for names, failures, verdict, most in (
        (["b0", "b1"], 1, "landed", 2.1),  # it is not known yet
        (["b2", "b3"], 2, "landed", 2.1),  # only a whole run can pass
        (["b4"], 9, "rejected", 2.2),  # with the run on the target
    ):
        shop.write({"../home/failures": "x" * failures})
        if verdict == "rejected":
            shop.commit({"test_flaky.py": FLAKY.replace("assert not left", "assert open('parts/4').read() == 'old'")})
        ran = shop.land(*names)
        assert {each["outcome"] for each in ran.data["results"]} == {verdict}
        assert suites(shop) <= most
    assert {tuple(each["checks"][0]["flaky_tests"]) for each in shop.receipts()} == {("test_flaky::test_flaky",)}
    (listed,) = shop.loop("escape", "report").data["flaky_tests"]
    assert (listed["test"], listed["flaky"]) == ("test_flaky::test_flaky", 2)


def test_a_known_flaky_test_gets_all_the_retries_of_its_check(shop):
    shop.configure(f"{CONFIG}retries = 4\n", {"test_flaky.py": FLAKY})
    changes(shop, 2)
    for name, failures in (("b0", 1), ("b1", 4)):
        shop.write({"../home/failures": "x" * failures})
        ran = shop.land(name)
        assert ran.verdict == LANDED
    assert ran.result["checks"][0]["attempts"] == 5


@pytest.mark.parametrize("run", ["{} -x", "{} && test ! -e off"])
def test_a_flaky_test_cannot_hide_what_did_not_run_after_it(shop, run):
    config = PYTEST_CONFIG.replace(PYTEST, run.format(PYTEST), 2 if "-x" in run else 1)
    shop.configure(config, {"test_flaky.py": FLAKY})
    changes(shop, 2, b1={"parts/1": "BROKEN"} if "-x" in run else {"off": "x"})
    for name, outcome in (("b0", "landed"), ("b1", "rejected")):
        shop.write({"../home/failures": "x"})
        assert shop.land(name).result["outcome"] == outcome


def test_callers_with_their_own_tasks_on_path_share_a_batch_and_another_is_told_why_not(repo):
    check = f"echo >> ~/unit; {pause(repo.path.parent)}"
    repo.configure(f'[checks.unit]\nrun = "{check}"\n', {".gitignore": ".venv/\n"})
    paths = {}
    for name in "abcde":
        task = repo.task(name, {f"{name}.txt": "x"})
        task.write({".venv/bin/tool": "x", **({".venv/bin/other": "x"} if name == "e" else {})})
        paths[name] = f"{task.path}/.venv/bin:{repo.env['PATH']}"
    landers = [repo.spawn("land", "a", "--keep", PATH=paths["a"])]
    wait_for(lambda: repo.has("../begun"))
    landers += [repo.spawn("land", name, "--keep", PATH=paths[name]) for name in "bcde"]
    wait_for(lambda: len(repo.refs("refs/gitloop/queue")) == 5)
    repo.write({"../go": ""})
    results = [finish(each) for each in landers]
    assert {each.verdict for each in results} == {LANDED}
    assert runs(repo.path / "../home/unit") == 3
    assert any("another PATH" in warning for each in results for warning in each.result["warnings"])


def test_writes_survive_a_plain_gc_and_worktree_prune_beside_them(repo):
    loop = "while [ ! -e ../go ]; do git gc -q; git prune-packed; git worktree prune; done 2>/dev/null"
    tidying = repo.launch(["sh", "-c", loop])
    for number in range(12):
        repo.task(f"t{number}", {f"{number}.txt": "x"})
        assert repo.land(f"t{number}").verdict == LANDED
    repo.write({"../go": ""})
    finish(tidying)


def test_an_edited_test_file_and_a_skipped_test_cost_no_second_suite(shop):
    small = "import pytest\ndef test_a():\n    assert 1\n@pytest.mark.skip\ndef test_b():\n    pass\n"
    shop.configure(PYTEST_CONFIG, {"test_small.py": small})
    shop.branch("more", {"test_small.py": small.replace("assert 1", "assert 1\n    assert 2")})
    assert shop.land("more").verdict == LANDED
    assert suites(shop) <= 1.1


def test_a_failing_case_that_the_target_lacks_is_the_changes(shop):
    # The edited test is the whole suite here, and looking for a fix would run it on the target too.
    shop.configure(f"record_fixes = false\n{PYTEST_CONFIG}")
    files = {"test_parts.py": TESTS.replace("range(32))", "range(33))"), "parts/32": "BROKEN"}
    shop.branch("case", files)
    shop.branch("file", {"test_new.py": "def test_new():\n    assert 0\n"})
    for name in ("case", "file"):
        assert shop.land(name).result["code"] == "check-failed"
        assert suites(shop) <= 1.7
