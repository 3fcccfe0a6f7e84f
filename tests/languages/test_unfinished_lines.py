"""Go's and Cargo's results are read though a test has printed into their lines. The samples are the tools' own."""

from gitloop.toolchains.cargo import CargoTest
from gitloop.toolchains.go import GoTest

GO = """\
=== RUN   TestPass
text--- PASS: TestPass (0.00s)
=== RUN   TestFail
x    a_test.go:4: bad
text--- FAIL: TestFail (0.00s)
=== RUN   TestOwn
x=== RUN   TestOwn/skip
    a_test.go:6: later
=== NAME  TestOwn
    a_test.go:6: own
--- FAIL: TestOwn (0.00s)
    --- SKIP: TestOwn/skip (0.00s)
=== RUN   TestQuote
    a_test.go:7: --- FAIL: TestQuote (0.00s)
--- PASS: TestQuote (0.00s)
FAIL
FAIL\tshop\t0.009s
texttext--- FAIL: TestQuiet (0.00s)
    a_test.go:4: worse
FAIL\tother\t0.002s
"""
PROGRAM = "     Running unittests src/lib.rs (target/debug/deps/shop-507999230d6984fa)\n\nrunning 5 tests\n"
SUMMARY = "\nfailures:\n    t::b\n    t::d\n\ntest result: FAILED. 2 passed; 2 failed; 1 ignored\n"
IN_THREADS = """\
texttest t::a ... ok
textone
test t::c ... ok
test t::b ... FAILED
looks oktest t::d ... FAILED
test t::e ... ignored, why

failures:

---- t::b stdout ----
test t::quoted ... ok
"""
IN_TURN = """\
test t::a ... textok
test t::b ... text
FAILED
test t::c ... one
ok
test t::d ... ok
FAILED
test t::e ... ignored, why

failures:
"""


def outcomes(report):
    return {test.name: outcome.name for test, outcome in report.outcomes}


def test_go():
    report = GoTest().read_output(GO.splitlines())
    assert {test.name: text for test, text in report.failures.items()} == {
        "TestFail": "bad",
        "TestOwn": "own",
        "TestQuiet": "worse",
    }
    others = {name: outcome for name, outcome in outcomes(report).items() if outcome != "FAILED"}
    assert others == {"TestPass": "PASSED", "TestOwn/skip": "SKIPPED", "TestQuote": "PASSED"}


def test_cargo():
    expected = {"t::a": "PASSED", "t::b": "FAILED", "t::c": "PASSED", "t::d": "FAILED", "t::e": "SKIPPED"}
    for output in (IN_THREADS, IN_TURN):
        assert outcomes(CargoTest().read_output((PROGRAM + output + SUMMARY).splitlines())) == expected
