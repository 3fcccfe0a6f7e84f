"""Which runner a check starts, what its report says, and how it is told to run some tests."""

import tracemalloc

import pytest
from harness import CONFIG, LANDED, UNIT, finish
from plans import plan, task

from gitloop import toolchains
from gitloop.checks import selection
from gitloop.checks.selection import Mode, Selection
from gitloop.policy import load
from gitloop.policy.config import Check
from gitloop.records import digest
from gitloop.source import ids
from gitloop.toolchains import junit
from gitloop.toolchains.runners.base import CaseOutcome

PASSED, FAILED, ERROR, SKIPPED = CaseOutcome


@pytest.mark.parametrize(
    ("rerun", "name"),
    [
        ('pytest -q "$@"', "pytest"),
        (["py.test", "-q"], "pytest"),
        ('A=1 .venv/bin/python -W error -m pytest "$@"', "pytest"),
        ('cd api &&\nuv run --frozen \\\n pytest "$@" | tee log', "pytest"),
        ('coverage run -m pytest "$@"', "pytest"),
        ('docker compose run --rm app pytest "$@"', "pytest"),
        (["sh", "-ec", 'if true; then exec pytest "$@"; fi', "sh"], "pytest"),
        ('npx vitest run "$@"', "vitest"),
        ("node --test", "node:test"),
        ("go test -v ./...", "go"),
        ('cargo test -- "$@"', "cargo"),
        ('./not-pytest.sh "$@"', ""),
        ('./run --junitxml=pytest.xml "$@"', ""),
        ('./run pytest "$@"', ""),
        ('uv pip install pytest && ./run "$@"', ""),
        ('go vet && ./run "$@"', ""),
        ("A=1", ""),
    ],
)
def test_without_the_key_the_runner_is_the_program_that_gets_the_tests(rerun, name):
    assert toolchains.runner_of(Check("true", junit="r.xml", rerun=rerun)).name == name


def test_a_check_that_names_its_runner_is_believed():
    assert toolchains.runner_of(Check("jest", runner="pytest")).name == "pytest"
    assert toolchains.runner_of(Check("pytest", report="go")).name == "go"


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ('runner = "nose"', "checks.unit.runner: invalid value 'nose'; use 'pytest' or 'unittest' or"),
        ('report = "vitest"', "checks.unit.report: invalid value 'vitest'; use 'pytest' or"),
        ('report = "go"\nrunner = "cargo"', "different runners"),
    ],
)
def test_a_wrong_runner_is_an_error_in_the_config(keys, said):
    with pytest.raises(load.BadConfig) as raised:
        load.parse(f'[checks.unit]\nrun = "true"\n{keys}'.encode())
    assert said in raised.value.message


def test_a_wrong_runner_is_refused_wherever_a_config_comes_in(repo):
    wrong = '[checks.unit]\nrun = "true"\nrunner = "nose"\nstage = "commit"\n'
    repo.branch("cart", {"cart.txt": "x"})
    repo.branch("wrong", {CONFIG: wrong})
    assert repo.land("wrong", "--approve").verdict == ("rejected", "bad-config", 1)
    repo.sh(f"git checkout -q wrong -- {CONFIG}")
    assert "use 'pytest' or" in repo.sh("gitloop hooks run pre-commit", check=False).err
    repo.commit({})
    assert repo.sh("gitloop hooks run pre-commit").status == 0
    assert "Nothing can land" in repo.sh("gitloop status").err
    # The installed program, since the harness has imported everything already.
    for words in (["land", "cart"], ["doctor"], ["probe"], ["run", plan(repo, task("a"))]):
        ran = finish(repo.spawn(*words))
        assert (ran.status, ran.code) == (2, "bad-config")
    repo.branch("repair", {CONFIG: UNIT})
    assert repo.land("repair", "--approve").verdict == LANDED


def test_a_check_without_the_key_keeps_the_digest_under_which_its_passes_are_cached():
    rerun = 'pytest -q --junitxml=junit.xml "$@"'
    unit = Check("pytest -q --junitxml=junit.xml", rerun=rerun, junit="junit.xml")
    checks = {"unit": unit, "go": Check("go test ./... -v", report="go")}
    assert digest(checks) == "d9632c1c6d410dd318566555ef2eca560a219a82915cb2f1dd9f94313dda137a"  # by 0.2.0


@pytest.mark.parametrize(
    ("check", "expected"),
    [
        (Check("x"), False),
        (Check("x", junit="r.xml", runner="jest"), True),
        (Check("x", report="go"), True),
        (Check("jest", report="jest"), False),
        (Check("jest --verbose=false", report="jest"), False),
        (Check(["jest", "--verbose"], report="jest"), True),
    ],
)
def test_which_checks_name_the_tests_that_pass(check, expected):
    assert toolchains.names_passing_tests(check) is expected


# JUnit XML


def read_junit(folder, text):
    (folder / "r.xml").write_text(text)
    return junit.read(folder, "r.xml")


def test_each_outcome_of_a_case(tmp_path):
    inside = ["", '<failure message="one&#10;two"/>', '<error message="setup"/>', "<skipped/><error/>"]
    cases = "".join(f'<testcase classname="m" name="t{n}">{each}</testcase>' for n, each in enumerate(inside))
    report = read_junit(tmp_path, f"<testsuite>{cases}</testsuite>")
    assert report.outcomes == [("m::t0", PASSED), ("m::t1", FAILED), ("m::t2", ERROR), ("m::t3", ERROR)]
    assert report.failures == {"m::t1": "one", "m::t2": "setup", "m::t3": ""}


@pytest.mark.parametrize(
    ("around", "owner", "expected"),
    [
        ("{}", "test", "adds"),
        ('<testsuite name="a"><testsuite name="b">{}</testsuite></testsuite>', "test", "a::b::adds"),
        ('<testsuite name="pytest">{}</testsuite>', "test", "test::adds"),
        ('<testsuite name="a">{}</testsuite>', "a.test.js", "a.test.js::adds"),
    ],
)
def test_the_id_of_a_case(tmp_path, around, owner, expected):
    case = f'<testcase name="adds" classname="{owner}"/>'
    report = read_junit(tmp_path, f"<testsuites>{around.format(case)}</testsuites>")
    assert (report.tests(PASSED), report.problem) == ([expected], "")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("<testsuite/>", "ran no tests"),
        ("<testsuite><testcase name='a'><skipped/></testcase></testsuite>", "ran no tests"),
        ("<testsuites><testsuite><testcase name='a'><failure/></testcase></testsuite></testsuites>", "failed tests"),
        ("<testsuite><testcase name='a'/><testcase name='b'><error/></testcase></testsuite>", "failed tests"),
        ("<testsuite", "not JUnit XML"),
        ("<html/>", "not JUnit XML"),
    ],
)
def test_a_report_that_is_no_pass(tmp_path, text, problem):
    assert problem in read_junit(tmp_path, text).problem


def test_a_report_is_not_held_in_memory(tmp_path):
    output = f"<testcase name='a'><system-out>{'x' * 100_000}</system-out></testcase>"
    (tmp_path / "junit.xml").write_text(f"<testsuite>{output * 200}</testsuite>")
    tracemalloc.start()
    report = junit.read(tmp_path, "junit.xml")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(report.outcomes) == 200
    assert peak < (tmp_path / "junit.xml").stat().st_size / 4


# A runner's output

GO_OUTPUT = """=== RUN   TestA
=== PAUSE TestA
=== RUN   TestB
=== RUN   TestB/x_y
    p_test.go:4: sub
--- FAIL: TestB (0.00s)
    --- FAIL: TestB/x_y (0.00s)
=== RUN   TestOk
    p_test.go:5: fine
--- PASS: TestOk (0.00s)
=== CONT  TestA
    p_test.go:3: got 3,
        want 5
--- FAIL: TestA (0.00s)
FAIL
FAIL\tshop/p\t0.003s
=== RUN   TestA
--- FAIL: TestA (0.00s)
panic: runtime error: index out of range

goroutine 21 [running]:
\tq/q_test.go:3 +0x9
FAIL\tshop/q\t0.008s
"""
CARGO_OUTPUT = """     Running unittests src/lib.rs (target/debug/deps/shop-0123456789abcdef)
test a ... FAILED
test c ... FAILED

---- a stdout ----
hi

thread 'a' (15254) panicked at src/lib.rs:1:33:
assertion `left == right` failed
  left: 3
 right: 5
stack backtrace:
   0: __rustc::rust_begin_unwind

---- c stdout ----
Error: 1


failures:
    a
    c
"""


JEST_OUTPUT = """FAIL test/a.test.js
  sums
    \u2713 adds (3 ms)
    \u2715 takes
  \u25cb skipped later

  \u25cf sums \u203a takes

    Expected: 1
    Received: 2

    > 3 | expect(2).toBe(1)
  \u25cf  process.exit called with "1"
      at Command._exit (index.js:891:13)
      at Object.<anonymous> (tests/command.test.js:79:13)
"""


@pytest.mark.parametrize(
    ("runner", "output", "passed", "skipped", "failures"),
    [
        (
            "go",
            GO_OUTPUT + "--- SKIP: TestLater (0.00s)\nok  \tshop/r\t0.1s",
            ["shop/p::TestOk"],
            ["shop/r::TestLater"],
            {
                "shop/p::TestA": "got 3, want 5",
                "shop/p::TestB": "sub",
                "shop/p::TestB/x_y": "sub",
                "shop/q::TestA": "panic: runtime error: index out of range",
            },
        ),
        (
            "cargo",
            CARGO_OUTPUT + "test m::b - should panic ... ok\ntest d ... ignored\ntest src/lib.rs - f (line 3) ... ok",
            ["shop::m::b"],
            ["shop::d"],
            {"shop::a": "assertion `left == right` failed left: 3 right: 5", "shop::c": "Error: 1"},
        ),
        (
            "jest",
            JEST_OUTPUT,
            ["test/a.test.js::sums \u203a adds"],
            ["test/a.test.js::later"],
            {
                "test/a.test.js::sums \u203a takes": "Expected: 1 Received: 2",
                "tests/command.test.js::": 'process.exit called with "1"',
            },
        ),
    ],
    ids=["go", "cargo", "jest"],
)
def test_the_tests_in_the_output(runner, output, passed, skipped, failures):
    report = toolchains.known_runners()[runner].read_output(output.splitlines())
    assert (report.tests(PASSED), report.tests(SKIPPED), report.failures) == (passed, skipped, failures)


@pytest.mark.parametrize(
    ("summary", "is_whole"),
    [("2 tests collected", True), ("2/5 tests collected", True), ("2 tests collected, 1 error", False), ("", False)],
)
def test_a_list_of_tests_counts_only_if_it_is_whole(summary, is_whole):
    lines = ["tests/test_a.py::test_x[a::b]", "test_b.py::TestB::test_y", summary]
    expected = ["tests.test_a::test_x[a::b]", "test_b.TestB::test_y"] if is_whole else None
    assert toolchains.known_runners()["pytest"].listed_tests(lines) == expected


# Running chosen tests

PY = "tests/test_a.py"


def chosen(*tests, **more):
    return Selection(tuple(map(ids.TestId, tests)), **more)


@pytest.mark.parametrize(
    ("runner", "only", "arguments"),
    [
        ("pytest", chosen("tests.test_a::test_x[1.2]"), [f"{PY}::test_x[1.2]"]),
        (
            "pytest",
            chosen("tests.test_a::test_x[1]", "tests.test_a::test_x[2]", mode=Mode.ALL_CASES),
            [f"{PY}::test_x"],
        ),
        ("pytest", chosen("tests.test_a.TestA::test_inherited"), [f"{PY}::TestA::test_inherited"]),
        ("pytest", chosen("tests.test_a.TestA::test_inherited", mode=Mode.ALL_CASES), [f"{PY}::TestA"]),
        ("pytest", chosen("tests.test_a"), [PY]),
        ("pytest", chosen("tests.test_a::test_gone", "tests.test_gone::test_x", "tests.test_a.Gone::test_x"), None),
        ("pytest", chosen(files=(PY, "gone.py")), [PY]),
        ("pytest", chosen(files=("gone.py",)), None),
        ("pytest", chosen(mode=Mode.LIST), ["--collect-only", "--verbosity=-1"]),
        ("jest", chosen("a.test.js::one", "a.test.js::two", "gone.test.js::one"), ["a.test.js"]),
        ("vitest", chosen("a.test.js::sums > one"), ["a.test.js"]),
        ("cargo", chosen("shop::tests::one"), ["tests::one"]),
        ("cargo", chosen(files=(PY,)), []),
        (None, chosen("a.test.js::one"), ["a.test.js"]),
        (None, chosen("-rf", "@options", "$(a\0b)"), ["./-rf", "./@options", "$(ab)"]),
    ],
)
def test_the_arguments_of_a_rerun(tmp_path, runner, only, arguments):
    (tmp_path / "tests").mkdir()
    (tmp_path / PY).write_text("def test_x(n): pass\nclass TestA(Base): pass\n")
    (tmp_path / "a.test.js").touch()
    command = selection.command(Check("x", rerun=["x"], runner=runner), only, tmp_path)
    assert command == (None if arguments is None else ["x", *arguments])


@pytest.mark.parametrize(
    ("runner", "tests", "pattern"),
    [
        ("go", ["shop::TestA/x_y", "shop::TestA", "shop::TestB"], "(?:TestA|TestB)$"),
        ("node:test", ["sums::[a+b]"], r"(?:sums|\[a\+b\])$"),
        ("vitest", ["a.js::sums > one"], r"(?:a\.js|sums|one)$"),
        ("jest", [], ""),
    ],
)
def test_the_pattern_of_a_rerun(runner, tests, pattern):
    assert selection.pattern(Check("x", runner=runner), chosen(*tests)) == pattern


@pytest.mark.parametrize(
    ("most", "sample"), [(2, "a::1 c::1"), (4, "a::1 b::1 c::1 d::1"), (6, "a::1 b::1 c::1 d::1 a::2 c::2")]
)
def test_a_sample_comes_from_as_many_files_as_it_can(most, sample):
    tests = map(ids.TestId, ["a::1", "a::2", "a::3", "b::1", "c::1", "c::2", "d::1"])
    assert " ".join(selection.spread(tests, most)) == sample


@pytest.mark.parametrize(("limit", "said"), [("_LARGEST", "1 GiB"), ("_MOST_TESTS", "1 tests")])
def test_a_report_over_a_limit_tells_nothing(tmp_path, monkeypatch, limit, said):
    monkeypatch.setattr(junit, limit, 1)
    (tmp_path / "r.xml").write_text('<testsuite><testcase name="a"/><testcase name="b"/></testsuite>')
    report = junit.read(tmp_path, "r.xml")
    assert (report.is_over_limit, report.outcomes, report.problem.endswith(said)) == (True, (), True)
