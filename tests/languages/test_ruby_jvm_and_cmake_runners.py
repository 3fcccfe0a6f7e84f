"""outputs/ holds what RSpec 3.12, Minitest 5.17, Rails 6.1, test-unit 3.5, CTest 3.25 and Surefire 2.22 printed."""

from pathlib import Path

import pytest

from gitloop import toolchains
from gitloop.source import ids
from gitloop.toolchains.runners.base import CaseOutcome

PASSED, FAILED, ERROR, SKIPPED = CaseOutcome
RUNNERS = toolchains.known_runners()
CART = "spec/a_spec.rb::Cart"
FAILED_EXAMPLES = {f"{CART} when empty fails": FAILED, f"{CART} when empty raises": FAILED}
FAILED_METHODS = {"ATest::test_bad": FAILED, "ATest::test_err": FAILED}
CTEST = {"ok": PASSED, "Cart.adds (a+b)": FAILED, "crash": FAILED, "skips": SKIPPED, "off": SKIPPED, "regex": FAILED}


def printed(name):
    runner = next(each for key, each in RUNNERS.items() if name.startswith(key))
    return runner, (Path(__file__).parent / "outputs" / f"{name}.txt").read_text().splitlines()


@pytest.mark.parametrize(
    ("name", "outcomes"),
    [
        (
            "rspec",
            FAILED_EXAMPLES
            | {f"{CART} adds": PASSED, f"{CART} when empty skips": SKIPPED}
            | {f"{CART} when empty is expected to eq 3": PASSED},
        ),
        ("rspec-plain", FAILED_EXAMPLES),
        ("rspec-exit", {"s/exit.rb::A a": PASSED, "s/exit.rb::A exits": ERROR}),  # its status is 0
        (
            "minitest",
            FAILED_METHODS
            | dict.fromkeys(["ATest::test_ok", "ATest::test_loud", "A.B thing::does = it"], PASSED)
            | {"ATest::test_skip": SKIPPED},
        ),
        ("minitest-quiet", FAILED_METHODS),
        (
            "minitest-rails",
            {"CartTest::test_is_a_cart": PASSED, "CartTest::test_later": SKIPPED, "CartTest::test_has_a_total": FAILED},
        ),
        ("test-unit", {"UTest::test_bad": FAILED}),
        ("ctest", CTEST),
        ("ctest-missing", CTEST | {"missing": ERROR}),
    ],
)
def test_the_output_names_the_tests(name, outcomes):
    runner, lines = printed(name)
    report = runner.read_output(lines)
    assert sorted(report.outcomes) == sorted(outcomes.items())
    assert report.problem == "its report has failed tests"


@pytest.mark.parametrize(
    ("name", "test", "message"),
    [
        ("rspec", f"{CART} when empty fails", "expected: 2 got: 1 (compared using ==)"),
        ("minitest", "ATest::test_err", "RuntimeError: boom"),
        ("ctest", "crash", "Exception: SegFault"),
    ],
)
def test_a_failure_has_its_message(name, test, message):
    runner, lines = printed(name)
    assert runner.read_output(lines).failures[test] == message


@pytest.mark.parametrize(
    ("name", "summary", "problem"),
    [
        ("rspec", "0 examples, 0 failures", "it ran no tests"),
        ("rspec", "2 examples, 0 failures, 2 pending", "it ran no tests"),
        ("rspec", "1 example, 0 failures", ""),
        ("minitest", "", "it ran no tests"),  # as rake does if no file matches
        ("minitest", "3 runs, 2 assertions, 0 failures, 0 errors, 1 skips", ""),
        ("test-unit", "1 tests, 0 assertions, 0 failures, 0 errors, 0 pendings, 1 omissions", "it ran no tests"),
        ("ctest", "No tests were found!!!", "it ran no tests"),
    ],
)
def test_a_run_without_tests_is_no_pass(name, summary, problem):
    assert RUNNERS[name].read_output([summary]).problem == problem


def test_the_tests_that_are_not_named_are_counted():
    runner, lines = printed("test-unit")
    assert runner.read_output(lines).total == 4


def test_minitest_names_tests_that_run_side_by_side():
    lines = ["FooTest#test_a = SumTest#test_b = 0.05 s = .", "0.10 s = ."]
    summary = "2 runs, 1 assertions, 0 failures, 0 errors, %d skips"
    assert RUNNERS["minitest"].read_output([*lines, summary % 0]).tests(PASSED) == [
        "FooTest::test_a",
        "SumTest::test_b",
    ]
    assert RUNNERS["minitest"].read_output([*lines, summary % 1]).tests(PASSED) == []


@pytest.mark.parametrize(
    ("name", "status", "is_only_reason"),
    [
        ("rspec", 1, True),
        ("rspec-plain", 1, True),
        ("rspec", 2, False),
        ("rspec-hook", 1, False),
        ("rspec-simplecov", 1, False),
        ("rspec-rake", 1, False),
        ("minitest", 1, True),
        ("minitest-rails", 1, True),
        ("ctest", 8, True),
        ("ctest-stopped", 8, False),
        ("ctest-missing", 8, False),
        ("maven-crash", 0, False),
    ],
)
def test_whether_failed_tests_are_the_only_reason(name, status, is_only_reason):
    runner, lines = printed(name)
    assert runner.has_only_failed_tests(status, lines) is is_only_reason


def test_a_failure_that_is_not_named_is_another_reason():
    runner, lines = printed("minitest")
    assert not runner.has_only_failed_tests(1, [line.replace("1 errors", "2 errors") for line in lines])


@pytest.mark.parametrize("name", ["maven", "gradle"])
def test_a_build_that_ended_at_its_failed_tests_has_not_run_all_of_it(name):
    assert [RUNNERS[name].has_only_failed_tests(status, []) for status in (0, 1)] == [True, False]


def test_ctest_is_given_exactly_that_test(tmp_path):
    assert RUNNERS["ctest"].arguments(ids.TestId("Cart.adds (a+b)"), tmp_path) == [r"^Cart\.adds \(a\+b\)$"]
