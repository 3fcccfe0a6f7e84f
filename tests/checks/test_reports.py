"""Test reports of every shape and size, and a check that runs out of room."""

import tracemalloc

import pytest
from harness import FAILED, LANDED

from gitloop.checks import junit, printed

COPY = '[checks.unit]\nrun = "cp report.txt junit.xml"\njunit = "junit.xml"\nretries = 0\n'
CASE = '<testcase name="adds" classname="test"/>'


def test_cases_straight_under_testsuites(repo):
    repo.configure(COPY, {"report.txt": f"<testsuites>{CASE}</testsuites>"})
    repo.branch("good", {"a.txt": "x"})
    repo.branch("bad", {"report.txt": '<testsuites><testcase name="adds"><failure/></testcase></testsuites>'})
    assert [repo.land(name).verdict for name in ("good", "bad")] == [LANDED, FAILED]


def test_a_report_is_not_held_in_memory(tmp_path):
    output = f"<testcase name='a'><system-out>{'x' * 100_000}</system-out></testcase>"
    (tmp_path / "junit.xml").write_text(f"<testsuite>{output * 200}</testsuite>")
    tracemalloc.start()
    report = junit.read(tmp_path, "junit.xml")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(report.passed) == 200
    assert peak < (tmp_path / "junit.xml").stat().st_size / 4


def test_a_report_past_a_limit_gives_no_verdict(repo):
    repo.configure(COPY, {"report.txt": f"<testsuites>{CASE}</testsuites>"})
    repo.branch("deep", {"report.txt": f"{'<testsuite>' * 5000}{CASE}{'</testsuite>' * 5000}"})
    ran = repo.land("deep")
    assert ran.verdict == ("deferred", "check-error", 3)
    assert "over the limit of 200 nested elements" in ran.result["message"]


@pytest.mark.parametrize("writer", ["echo x", "cp app.txt /dev/stdout", "python -c 'print(1)'"])
def test_a_full_disk_is_not_the_fault_of_the_change(repo, writer):
    repo.configure(f'[checks.unit]\nrun = ["bash", "-c", "[ ! -e a.txt ] || {writer} > /dev/full"]\n')
    repo.branch("good", {"a.txt": "x"})
    ran = repo.land("good")
    assert ran.verdict == ("deferred", "check-error", 3)
    assert "a disk is full" in ran.result["message"]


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


def test_the_messages_of_go_and_cargo_tell_one_failure_from_another():
    assert printed.read("go", GO_OUTPUT.splitlines()).messages == {
        "shop/p::TestA": "got 3, want 5",
        "shop/p::TestB": "sub",
        "shop/p::TestB/x_y": "sub",
        "shop/q::TestA": "panic: runtime error: index out of range",
    }
    assert printed.read("cargo", CARGO_OUTPUT.splitlines()).messages == {
        "shop::a": "assertion `left == right` failed left: 3 right: 5",
        "shop::c": "Error: 1",
    }


def test_a_test_that_ends_jest_is_known_by_its_file():
    lines = [
        '  \u25cf  process.exit called with "1"',
        "      at Command._exit (index.js:891:13)",
        "      at Object.<anonymous> (tests/command.test.js:79:13)",
    ]
    assert printed.read("jest", lines).messages == {"tests/command.test.js::": 'process.exit called with "1"'}
