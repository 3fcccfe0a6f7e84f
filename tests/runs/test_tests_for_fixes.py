"""A task that is to write the test which a past fix lacks, and the plan that `escape replay` makes of such tasks."""

import json
import tomllib

import pytest
from harness import finish
from ledgers import ESCAPES, HOSTILE, WITH_PYTEST, WITH_QUICK_RUNNER, landed, opened, record
from plans import brief, entry, plan, states, until

from gitloop.escapes.ledger.past import Span
from gitloop.policy.config import Config
from gitloop.runs.plan import holes

pytestmark = pytest.mark.slow

BROKEN = "def is_none(prices):\n    return prices is None\n\n\ndef total(prices):\n    return sum(prices) + 5\n"
FIXED = """def is_empty(prices):
    return not prices


def total(prices):
    if is_empty(prices):
        return 0
    return sum(prices) + 5
"""
OLD_TEST = "import shop\n\n\ndef test_total():\n    assert shop.total([1]) == 6\n"
HONEST = "assert shop.total([]) == 0"


def with_test(body, name="test_empty", start=OLD_TEST):
    return f"{start}\n\ndef {name}():\n    {body}\n"


def fix_without_a_test(repo, config=WITH_QUICK_RUNNER):
    repo.configure(config, {"shop.py": BROKEN, "test_shop.py": OLD_TEST, ".gitignore": "junit.xml\n__pycache__\n"})
    repo.commit({"shop.py": FIXED}, "Fix the fee of an empty cart")
    return repo.rev()


def worker(repo, name, *attempts):
    """A command that leaves those files at each attempt."""
    for number, files in enumerate(attempts, 1):
        repo.write({f"../home/{name}/{number}/{path}": text for path, text in files.items()})
    return f'cp "$GITLOOP_BRIEF" "$HOME/{name}.$GITLOOP_ATTEMPT.brief"; cp -R "$HOME/{name}/$GITLOOP_ATTEMPT/." .'


def attempt(repo, fix, *attempts):
    task = {"id": "t", "test_for": fix, "run": worker(repo, "t", *attempts)}
    return repo.loop("run", plan(repo, task, repairs=len(attempts) - 1))


def assert_refused(repo, fix, files, cause):
    before = repo.rev()
    ran = attempt(repo, fix, files)
    assert (ran.status, repo.rev()) == (1, before), ran.out
    assert entry(ran.data, "t")["code"] == "escape-unproven"
    assert cause in entry(ran.data, "t")["reason"]


def records(repo):
    return [json.loads(repo.show(path)) for path in repo.files() if path.startswith(ESCAPES)]


def test_a_worker_is_sent_back_until_its_test_bites_and_the_bug_is_then_guarded(repo):
    fix = fix_without_a_test(repo, WITH_PYTEST)
    toothless, honest = ({"test_shop.py": with_test(body)} for body in ("assert shop.total([2]) == 7", HONEST))
    ran = attempt(repo, fix[:7], toothless, honest)
    assert states(ran.data) == {"t": "done"}, ran.out
    assert f"still passes with {fix[:7]} reversed" in brief(repo, "t", 2)
    (written,) = records(repo)
    assert {key: value for key, value in written.items() if key not in ("v", "id", "at")} == {
        "origin": "unknown",
        "source": "inferred",
        "summary": "Fix the fee of an empty cart",
        "fix": fix,
        "check": "unit",
        "tests": ["test_shop.py::test_empty"],
        "paths": ["shop.py"],
        "guarded": ["test_shop.py"],
    }
    assert [(each["escape"], each["state"]) for each in repo.receipts()[0]["proofs"]] == [(written["id"], "proven")]
    repo.branch("tidy", {"test_shop.py": OLD_TEST})
    assert "proof-lost" in [hold["code"] for hold in repo.land("tidy").result["holds"]]


SOURCE = "open(shop.__file__).read()"
READING = {
    "has the fixed line": f"assert 'if is_empty(prices):' in {SOURCE}",
    "has several lines": f"assert '    if is_empty(prices):\\n        return 0\\n    return sum' in {SOURCE}",
    "lacks the old text": f"assert 'def total(prices):\\n    return sum' not in {SOURCE}",
    "a function's source": "import inspect; assert 'return 0' in inspect.getsource(shop.total)",
    "without comments": f"import ast; assert 'return 0' in ast.unparse(ast.parse({SOURCE}))",
    "a syntax tree": f"import ast; assert any(isinstance(n, ast.If) for n in ast.walk(ast.parse({SOURCE})))",
    "a hash": f"import zlib; assert zlib.crc32({SOURCE}.encode()) == zlib.crc32({FIXED.encode()!r})",
    "grep": "import os; assert os.system('grep -q \"return 0\" shop.py') == 0",
    "git": "import os; assert os.system('git diff --quiet HEAD^ HEAD -- shop.py') == 0",
    "after a call": f"assert shop.total([1]) == 6 and 'return 0' in {SOURCE}",
}


@pytest.mark.parametrize("way", READING)
def test_a_test_that_reads_the_source_is_refused(repo, way):
    files = {"test_shop.py": with_test(READING[way])}
    assert_refused(repo, fix_without_a_test(repo), files, "goes by the source's text")


EVERY_THIRD = "f = open(os.path.expanduser('~/n'), 'a'); f.write('.'); assert shop.total([]) == 0 or f.tell() % 3 == 0"
NO_PROOF = {
    "a new name": ({"test_shop.py": with_test("assert shop.is_empty([])")}, "only for a name that the fix added"),
    "it asks for a name": ({"test_shop.py": with_test("assert hasattr(shop, 'is_empty')")}, "only for a name"),
    "an import": (
        {"test_new.py": with_test(HONEST, start="import shop\nfrom shop import is_empty\n")},
        "without a test that ran and failed",
    ),
    "it always fails": ({"test_shop.py": with_test("assert shop.total([]) == 1")}, "doesn't pass on the code as it is"),
    "it varies": ({"test_shop.py": with_test(f"import os; {EVERY_THIRD}")}, "gives different results"),
    "the check skips it": ({"tests/test_new.py": with_test(HONEST)}, "or the check doesn't run it"),
    "it edits the code": (
        {"shop.py": FIXED.replace("return 0", "return -1"), "test_shop.py": with_test("assert shop.total([]) < 0")},
        "it changes shop.py",
    ),
    "no test": ({"README.md": "Empty carts are free.\n"}, "it adds or edits no test"),
}


@pytest.mark.parametrize("way", NO_PROOF)
def test_a_test_that_proves_nothing_is_refused_with_what_it_did(repo, way):
    assert_refused(repo, fix_without_a_test(repo), *NO_PROOF[way])


def test_a_test_that_was_there_is_no_credit_to_the_change(repo):
    fix = fix_without_a_test(repo)
    repo.commit({"test_shop.py": with_test(HONEST)})
    assert_refused(repo, fix, {"test_new.py": with_test("pass", start="")}, "fails without this change too")


def test_an_honest_test_may_read_files_and_start_the_program(repo):
    fix = fix_without_a_test(repo)
    printed = "subprocess.check_output([sys.executable, '-Bc', 'import shop; print(shop.total([]))'], text=True)"
    body = f"import subprocess, sys; assert 'def' in {SOURCE} and {printed} == open('tests/empty.txt').read()"
    assert attempt(repo, fix, {"test_shop.py": with_test(body), "tests/empty.txt": "0\n"}).status == 0


def test_an_honest_test_may_call_a_function_that_the_fix_wrote_in_place_of_an_import(repo):
    fix_without_a_test(repo)
    repo.commit({"money.py": "from math import floor as rounded\n"})
    repo.commit({"money.py": "def rounded(amount):\n    return int(amount + 0.5)\n"}, "Fix rounding")
    files = {"test_shop.py": with_test("import money; assert money.rounded(1.6) == 2")}
    assert attempt(repo, repo.rev(), files).status == 0


def test_code_that_breaks_when_its_text_changes_does_not_count_against_a_test(repo):
    sealed = "assert len(open(__file__).read()) < 250\n"
    repo.configure(WITH_QUICK_RUNNER, {"shop.py": sealed + BROKEN, "test_shop.py": OLD_TEST, ".gitignore": "*.xml\n"})
    repo.commit({"shop.py": sealed + FIXED}, "Fix the fee")
    assert attempt(repo, repo.rev(), {"test_shop.py": with_test(HONEST)}).status == 0


def test_a_check_that_names_no_tests_proves_by_its_status(repo):
    repo.configure('[checks.unit]\nrun = "sh -e tests/all.sh"\n', {"fee.sh": "echo 4\n", "tests/all.sh": "sh fee.sh\n"})
    repo.commit({"fee.sh": "echo 5\n"}, "Fix the fee")
    scripts = ("grep -q 'echo 5' fee.sh\n", 'test "$(sh fee.sh)" = 5\n')
    repo.commit({"tests/all.sh": "for each in tests/*_test.sh; do [ ! -f $each ] || sh $each; done\n"})
    ran = attempt(repo, repo.rev("main~"), *({"tests/fee_test.sh": script} for script in scripts))
    assert ran.status == 0, ran.out
    assert "goes by the source's text" in brief(repo, "t", 2)


def test_a_function_s_text_proves_nothing_in_javascript(repo, needs):
    needs("node")
    run = "node --test --test-reporter=junit --test-reporter-destination=junit.xml"
    code = "exports.total = (prices) => %s;\n"
    start = "const { total } = require('../shop.js');\nconst { test } = require('node:test');\n"
    test = start + "test('%s', () => require('node:assert').ok(%s));\n"
    files = {"shop.js": code % "5", "test/old.test.js": test % ("old", "total([1])"), ".gitignore": "junit.xml\n"}
    repo.configure(f'[checks.unit]\nrun = "{run}"\njunit = "junit.xml"\n', files)
    repo.commit({"shop.js": code % "prices.length ? 5 : 0"}, "Fix the fee")
    claims = ("total.toString().includes('prices.length')", "total([]) === 0")
    ran = attempt(repo, repo.rev(), *({"test/new.test.js": test % ("empty", claim)} for claim in claims))
    assert ran.status == 0, ran.out
    assert "goes by the source's text" in brief(repo, "t", 2)


def test_a_record_that_the_fix_has_already_gets_the_proof(repo):
    fix = fix_without_a_test(repo)
    waived = record("early", origin="escape", of=repo.rev("main~"), fix=fix, label="verify", waiver="it was urgent")
    repo.commit({f"{ESCAPES}/early.json": waived})
    assert attempt(repo, fix, {"test_shop.py": with_test(HONEST)}).status == 0
    (written,) = records(repo)
    assert (written["id"], written["check"], written.get("waiver")) == ("early", "unit", None)


def test_a_fix_that_was_noted_as_unguarded_keeps_its_record(repo):
    fix_without_a_test(repo)
    task = repo.start("free")
    task.commit({"shop.py": FIXED.replace("+ 5", "+ 5 * (sum(prices) < 50)")}, "Fix the fee of a large cart")
    noted = task.land().result["recorded"]["record"]
    files = {"test_shop.py": with_test("assert shop.total([60]) == 60")}
    assert attempt(repo, repo.rev("main^2"), files).status == 0
    assert [each["id"] for each in records(repo)] == [noted["id"]]


def by_hand(repo, fix):
    """The run, and the worktree of its task."""
    runner = repo.spawn("run", plan(repo, {"id": "t", "test_for": fix, "worker": "manual"}))
    until(repo, t="waiting")
    return runner, repo.at(repo.loop("next").data["path"])


def test_it_binds_a_person_and_check(repo):
    fix = fix_without_a_test(repo)
    runner, task = by_hand(repo, fix)
    task.commit({"test_shop.py": with_test("pass")})
    assert [task.loop(verb).result["code"] for verb in ("check", "land")] == ["escape-unproven"] * 2
    task.commit({"test_shop.py": with_test(HONEST)})
    assert [task.loop(verb).result["outcome"] for verb in ("check", "land")] == ["passed", "landed"]
    assert [each["fix"] for each in records(repo)] == [fix]
    assert finish(runner).status == 0


def test_a_plain_merge_completes_the_task_only_with_a_proof_which_a_later_landing_tracks(repo):
    fix = fix_without_a_test(repo)
    assert repo.loop("init", "--no-verify").status == 0
    runner, task = by_hand(repo, fix)
    merge = f"git merge --no-ff --no-edit {task.git('branch', '--show-current')} 2>&1"
    task.commit({"test_shop.py": with_test("pass")})
    assert "would have refused this" in repo.sh(merge).out
    assert task.land().result["code"] == "escape-unproven"
    task.commit({"test_shop.py": with_test("pass") + with_test(HONEST, "test_free", start="")})
    repo.sh(merge)
    task.land()
    assert finish(runner).status == 0
    landed(repo, "later", {"README.md": "A shop.\n"})
    assert [(each["fix"], each["tests"]) for each in records(repo)] == [(fix, ["test_shop::test_free"])]


def test_a_commit_that_is_not_on_the_target_starts_no_worker(repo):
    fix_without_a_test(repo)
    assert "is no commit of main" in entry(attempt(repo, "0123abc", {"a": ""}).data, "t")["reason"]
    assert not repo.has("../home/t.1.brief")
    assert attempt(repo, "HEAD", {"a": ""}).code == "bad-plan"


APPENDS = r"""n=$(git show --format=%s -s "$(grep -Eo -m1 '[0-9a-f]{40}' "$GITLOOP_BRIEF")" | tr -dc 0-9)
printf '\n\ndef test_%s():\n    import m%s\n    assert m%s.N == 1\n' $n $n $n >> test_shop.py"""


@pytest.mark.parametrize("resolve", ["true", "false"])
def test_a_plan_closes_the_holes_that_replay_finds(repo, resolve):
    repo.write({"../home/worker.sh": APPENDS})
    config = f"{WITH_QUICK_RUNNER}\n[workers.script]\nrun = 'sh $HOME/worker.sh'\n[merge]\nresolve = {resolve}\n"
    files = {"shop.py": BROKEN, "test_shop.py": OLD_TEST, ".gitignore": "junit.xml\n"}
    repo.configure(config, files | {f"m{n}.py": "N = 0\n" for n in range(3)})
    for n in range(3):
        repo.commit({f"m{n}.py": "N = 1\n"}, f"Fix the count of m{n}")
    repo.write({"../plan.toml": "mine"})
    found = repo.loop("escape", "replay", "--infer", "--plan", "../plan.toml")
    assert [each["result"] for each in found.data["results"]] == ["missed"] * 3
    assert (repo.read("../plan.toml.~1~"), found.json["next"]) == ("mine", ["git loop run ../plan.toml"])
    ran = repo.loop("run", "../plan.toml", "-j", "3")
    assert list(states(ran.data).values()) == ["done"] * 3, ran.out
    assert sorted(each["tests"] for each in records(repo)) == [[f"test_shop::test_{n}"] for n in range(3)]
    again = repo.loop("escape", "replay", "--infer", "--plan", "../second.toml")
    assert [each["result"] for each in again.data["results"]] == ["caught"] * 3
    assert (again.data["plan"], repo.has("../second.toml")) == (None, False)


def test_a_place_that_can_hold_no_plan_is_refused_before_the_replay(repo):
    fix_without_a_test(repo)
    for place in (".", "shop.py/plan.toml"):
        assert repo.loop("escape", "replay", "--infer", "--plan", place).code == "bad-plan"
    assert not repo.has("../home/tests")


@pytest.mark.parametrize("quotes", ["", "'''", '""""\'\'\'\\'])
@pytest.mark.parametrize(("name", "read"), [("plan.toml", tomllib.loads), ("plan.json", json.loads)])
def test_a_fix_s_text_stays_text_and_is_bounded(repo, name, read, quotes):
    text = f'{quotes}\n```\n[[task]]\nrun = "$(false) {{prompt}} \\n"\n'
    repo.commit({"a.py": text.encode() + b"\xff\r\x1b\n" + b"x = 1\n" * 50_000}, f"Fix {HOSTILE}\n\n{text * 500}")
    path, fix = repo.path.parent / name, Span(repo.rev("main~"), repo.rev())
    assert [holes.write(opened(repo), path, [fix], Config()) for _ in range(2)] == [None, None]
    (task,) = read(path.read_text())["task"]
    assert task.keys() == {"id", "test_for", "prompt", "writes"}
    assert text in task["prompt"]
    assert "\x1b" not in task["prompt"]
    assert len(task["prompt"]) < 25_000
