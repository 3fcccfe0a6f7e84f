"""What is said of a receipt, a hold or a table, for the parts that few landings have."""

import pytest
from ledgers import opened, receipt_on

from gitloop.checks.result import CheckResult
from gitloop.display import holds, pages, pull_request, receipts, runs
from gitloop.display.text import duration, size
from gitloop.receipts import record as r
from gitloop.receipts.store import Stored
from gitloop.runs.state.events import ApprovalChanged
from gitloop.status.landings import Details

COMMIT = "a" * 40
HOLD = r.Approval(code="protected-path", by="", files=[r.HeldFile("ci.sh", "", "")], reason="it changes ci.sh")
CITATION = r.Citation("c", "d", "cart", 1)
CONTENDERS = [
    r.Contender("ann", "cart-1", True, COMMIT, None, 3, None),
    r.Contender("bob", "cart-2", False, COMMIT, "check-failed", 9, None),
]
BUDGET = {"cost": r.Allowance(9, 2, "its limit"), "time": r.Allowance(None, None, "unset")}
PLACES = [r.Place("a", "open"), r.Place("b", "open"), r.Place("c", "excluded")]


def check(**fields):
    return CheckResult(**{"name": "unit", "stage": "land", "status": "passed", "attempts": 1} | fields)


@pytest.mark.parametrize(
    ("fields", "name", "said"),
    [
        ({"checked_commit": "b" * 40}, "checked", [f"in a batch, as {'b' * 40}"]),
        ({"review": r.Review("ann", "fail", COMMIT, ["No\ntest"], [], CITATION)}, "finding", ["No test"]),
        (
            {"contest": r.Contest("cart-1", "the smallest", CONTENDERS)},
            "contender",
            ["ann (3 lines), won as the smallest", "bob (check-failed), saved as cart-2"],
        ),
        ({"holds": [HOLD]}, "held", ["protected-path, for the pull request's reviewer: ci.sh"]),
        ({"surface": r.Audit(True, PLACES)}, "surface", ["2 open, 1 excluded (confirmed by the task)"]),
        ({"surface": r.Audit(False, [])}, "surface", ["no other place (not confirmed by the task)"]),
        ({"worker": r.Worker(usage=r.Usage(tokens=5), total=r.Usage(tokens=1200))}, "all attempts", ["1,200 tokens"]),
        (
            {"worker": r.Worker(budget=BUDGET)},
            "budget",
            ["$2.00 (its limit)", "no time (unset)"],
        ),
        ({"worker": r.Worker(node="n1")}, "worked", ["on the node n1"]),
        (
            {"checks": [check(attempts=2, flaky=True, flaky_tests=["t::a"], duration_ms=1500), check(partial=True)]},
            "check",
            [
                "unit passed (1.5 s, flaky: 2 attempts, failed and then passed: t::a)",
                "unit passed (0.0 s, only some of its tests)",
            ],
        ),
    ],
)
def test_the_facts_of_a_receipt(fields, name, said):
    details = Details([], None, {}, [], None, None, None, None, None)
    facts = receipts.facts(Stored(receipt_on(COMMIT, **fields), {}), [], details)
    assert [value for key, value in facts if key == name] == said


def test_a_pull_request_tells_its_holds_commits_worker_and_checks(repo):
    base = repo.rev()
    commits = [repo.commit({name: "x"}, f"Add *{name}*") for name in "ab"][::-1]
    checks = [check(tests=3, flaky=True, flaky_tests=["a"], duration_ms=2000)]
    fields = {"base": base, "checked_commit": commits[0], "commits": commits, "holds": [HOLD], "resolved": ["NEWS"]}
    title, text = pull_request.wording(opened(repo), receipt_on(commits[0], kind="proposal", checks=checks, **fields))
    assert title == "Add *a*"
    assert text.startswith("### Held for the reviewer's decision (protected-path)\n\nIt changes ci.sh.")
    assert "\n- Add \\*a\\*\n- Add \\*b\\*\n\n**Worker:** Test\n" in text
    assert text.endswith("- unit: passed (3 tests, 2.0 s, flaky: a)\n- gitloop resolved its conflicts in NEWS")


def test_a_long_hold_says_that_there_is_more():
    parts = [r.HeldPart(f"file{number}", "", [], []) for number in range(11)]
    lines = list(holds.lines([r.Approval(code="protected-path", by="", files=[], parts=parts)]))
    assert lines[9:] == ["    file9", "    and more"]


def test_a_short_page_keeps_the_first_rows_of_a_table_and_the_last_months():
    rows = [[pages.Cell(f"row{number:02}"), pages.Cell("1")] for number in range(12)]
    tables = [pages.Table("Paths", ["a", "b"], rows, "a note"), pages.Table("Months", ["a", "b"], rows, "", "columns")]
    page = pages.Page("Title", [], [], tables).shortened()
    assert "  row09  1\n  and 2 more (--all lists them)\n\nMonths\n  row02  1\n" in pages.as_text(page)
    assert pages.as_text(page).endswith("  row11  1\n  and 2 earlier (--all lists them)")
    assert "#### Paths\n\nA note.\n\n| a | b |" in pages.as_markdown(page)
    assert "| row09 | 1 |\n\nAnd 2 more." in pages.as_markdown(page)


def test_amounts_and_events():
    assert list(map(duration, (5, 65, 3900))) == ["5s", "1m05s", "1h05m"]
    assert list(map(size, (999, 2e6, 2.5e9))) == ["999 bytes", "2 MB", "2.5 GB"]
    assert runs.describe(None, ApprovalChanged(mode="never")) == "· Approval is now: never"
