"""`escape replay --infer`: which past bugs could come back."""

import json
import signal
import time
import tomllib

import pytest
from ledgers import WITH_QUICK_RUNNER

pytestmark = pytest.mark.slow

FEE = "def fee(total):\n    return 0 if total {} 50 else 5\n"
TEST = "import shop\n\n\ndef test_small():\n    assert shop.fee(1) == 5\n"
PROOF = f"{TEST}\n\ndef test_limit():\n    assert shop.fee(50) == 0\n"


@pytest.fixture
def counter(tmp_path):
    return tmp_path / "runs"


def plain(counter, then="python -B test_shop.py"):
    return f'[checks.unit]\nrun = "echo >> {counter} && {then}"\n'


def results(repo, *arguments):
    return {each["fix"]: each["result"] for each in repo.loop("escape", "replay", *arguments).data["results"]}


def begin(repo, config=WITH_QUICK_RUNNER):
    repo.configure(config, {"shop.py": FEE.format(">"), "test_shop.py": TEST})


def test_fixes_without_tests_come_first_and_share_runs_and_a_second_call_runs_nothing(repo, counter):
    files = {f"m{number}.py": "x = 0\n" for number in range(12)}
    repo.configure(plain(counter), files | {"shop.py": FEE.format(">"), "test_shop.py": "import shop\n"})
    untested = [repo.commit({name: "# why\nx = 1\n"}, f"Fix {name}") for name in files]
    tested = repo.commit({"shop.py": FEE.format(">="), "test_shop.py": f"{PROOF}test_limit()\n"}, "Fix the limit")
    ran = repo.loop("escape", "replay", "--infer")
    expected = [*((fix, "missed") for fix in reversed(untested)), (tested, "caught")]
    assert [(each["fix"], each["result"]) for each in ran.data["results"]] == expected
    assert (ran.status, ran.json["next"]) == (0, ["git loop escape replay --infer --plan tests.toml"])
    runs = len(counter.read_text())
    assert runs == 1 + 6 + 2
    planned = repo.text("escape", "replay", "--infer", "--plan", "tests.toml").out
    assert ("m3.py:2 " in planned, "Next: git loop run tests.toml --worker " in planned) == (True, True)
    assert len(counter.read_text()) == runs
    assert {task["test_for"] for task in tomllib.loads((repo.path / "tests.toml").read_text())["task"]} == {*untested}
    assert {each["fix"] for each in repo.loop("escape", "report").data["could_come_back"]} == {*untested}
    repo.commit({"test_shop.py": "import m3\nassert m3.x\n"})
    assert results(repo, untested[3]) == {untested[3]: "caught"}


def test_two_reversals_that_cancel_are_both_caught(repo, counter):
    files = {f"m{number}.py": "x = 0\n" for number in range(8)}
    repo.configure(plain(counter), files | {"test_shop.py": "import m2, m5\nassert m2.x == m5.x\n"})
    fixes = [repo.commit({name: "x = 1\n"}, f"Fix {name}") for name in files]
    assert {fix for fix, result in results(repo, "--infer").items() if result == "caught"} == {fixes[2], fixes[5]}


@pytest.mark.parametrize(
    "config",
    [
        f'[checks.lint]\nrun = "sh lint.sh"\n{WITH_QUICK_RUNNER}',
        '[checks.all]\nrun = "sh lint.sh && python -B test_shop.py"\n',
    ],
)
def test_a_linter_that_objects_to_the_old_text_hides_no_hole(repo, config):
    repo.configure(config, {"shop.py": "import os\n" + FEE.format(">"), "test_shop.py": TEST})
    fix = repo.commit({"shop.py": FEE.format(">=")}, "Fix the limit")
    repo.commit({"lint.sh": "! grep -q 'import os' shop.py\n"})
    assert results(repo, "--infer") == {fix: "missed"}


def test_a_helper_that_later_code_uses_stays_and_code_that_cannot_load_catches_nothing(repo):
    begin(repo)
    helper = "def is_free(total):\n    return total >= 50\n\n\nRATE = 1\n\n\n"
    old = "RATE = 1\n\n\n" + FEE.format(">")
    repo.commit({"shop.py": old, "tax.py": "from shop import RATE\n\nA = 1\nB = 2\nC = 3\n"})
    fixed = helper + "def fee(total):\n    return 0 if is_free(total) else 5\n"
    kept = repo.commit({"shop.py": fixed}, "Fix the limit")
    gone = repo.commit({"tax.py": "A = 1\nB = 2\nC = 4\n"}, "Fix the tax")
    test = "import tax\nfrom shop import is_free\n" + TEST
    repo.commit({"shop.py": fixed.replace("RATE = 1", "OTHER = 1"), "test_shop.py": test})
    assert results(repo, "--infer") == {kept: "missed", gone: "stale"}


def test_a_fix_is_found_after_reformatting_a_move_and_a_changelog(repo):
    old = "def label(kind, size):\n    names = {'a': 'small', 'b': 'big'}\n    return names.get(kind, %s) * size\n"
    repo.configure(WITH_QUICK_RUNNER, {"old.py": old % "None", "test_shop.py": "def test_it(): pass\n", "LOG": "1\n"})
    fix = repo.commit({"old.py": old % "'other'", "LOG": "2\n"}, "Fix a crash")
    moved = (
        "".join(f"N{number} = {number}\n" for number in range(30)) + old.replace("'", '"') % '\n        "other",\n    '
    )
    repo.commit({"old.py": "x = 1\n", "new.py": moved, "LOG": "3\n"})
    (found,) = repo.loop("escape", "replay", "--infer").data["results"]
    assert (found["result"], found["path"], found["line"]) == ("missed", "new.py", 33)
    repo.commit({"test_shop.py": "import new\n\n\ndef test_it():\n    assert new.label('c', 1) == 'other'\n"})
    assert results(repo, "--infer") == {fix: "caught"}


@pytest.mark.parametrize(("test", "result"), [(TEST, "missed"), (PROOF, "caught")])
def test_a_fix_of_which_one_hunk_has_been_rewritten_is_still_judged(repo, test, result):
    tax = "\n\nA = 1\nB = 2\n\n\ndef tax(total):\n    return total // {}\n"
    repo.configure(WITH_QUICK_RUNNER, {"shop.py": FEE.format(">") + tax.format(100), "test_shop.py": TEST})
    fix = repo.commit({"shop.py": FEE.format(">=") + tax.format(10), "test_shop.py": test}, "Fix the sums")
    repo.commit({"shop.py": "def fee(amount):\n    return 5 * (amount < 50)\n" + tax.format(10)})
    assert results(repo, "--infer") == {fix: result}


def test_a_flaky_failure_catches_nothing(repo, counter):
    begin(repo, plain(counter, f"test $(wc -l < {counter}) != 2"))
    fix = repo.commit({"shop.py": FEE.format(">=")}, "Fix the limit")
    assert results(repo, "--infer") == {fix: "missed"}


def test_any_commit_of_the_target_can_be_named(repo):
    begin(repo)
    fix = repo.commit({"shop.py": FEE.format(">=")}, "Deliver free at fifty")
    types = repo.commit({"shop.py": "# Fees\n" + FEE.format(">=").replace("(total)", "(total: int) -> int")}, "Fix it")
    assert results(repo, "--infer") == {}
    assert results(repo, fix[:7], "HEAD", fix) == {fix: "missed", types: "stale"}
    repo.branch("side", {"a": "a"})
    for arguments in (["side"], ["nothing"], ["--budget", "soon"]):
        assert repo.loop("escape", "replay", *arguments).status == 2


def test_a_recorded_fix_appears_once_and_is_back_after_a_revert(repo):
    begin(repo)
    repo.branch("fix", {"shop.py": FEE.format(">="), "test_shop.py": PROOF})
    repo.sh("git switch -q fix && git commit -q --amend -m 'Fix the limit' && git switch -q main")
    fix = repo.rev("fix")
    repo.land("fix")
    (found,) = repo.loop("escape", "replay", "--infer").data["results"]
    assert (found["fix"], found["result"], found["proven"]) == (fix, "caught", True)
    repo.git("revert", "--no-edit", "-m1", "HEAD")
    ran = repo.text("escape", "replay")
    assert (ran.status, "1 bug is back" in ran.out) == (1, True)


@pytest.fixture
def hanging(repo, counter):
    """The newer fix is judged at once, and the check hangs without the older one."""
    repo.configure(plain(counter, "grep -q 1 slow.py || exec sleep 99"), {"slow.py": "x = 0\n", "quick.py": "x = 0\n"})
    return [repo.commit({name: "x = 1\n"}, f"Fix {name}") for name in ("slow.py", "quick.py")]


def test_the_budget_stops_a_check_that_hangs(repo, hanging):
    ran = repo.loop("escape", "replay", "--infer", "--budget", "5s")
    assert (ran.status, [each["fix"] for each in ran.data["results"]], ran.data["left"]) == (
        0,
        hanging[1:],
        hanging[:1],
    )
    assert ran.json["next"] == ["git loop escape replay --infer --budget 5s"]


def test_ctrl_c_gives_what_is_known(repo, hanging, counter):
    process = repo.spawn("escape", "replay", "--infer", "--json")
    while process.poll() is None and (not counter.exists() or len(counter.read_text()) < 3):
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    reply = json.loads(process.communicate()[0])
    assert (process.returncode, reply["error"]["code"]) == (130, "interrupted")
    assert ([each["result"] for each in reply["data"]["results"]], reply["data"]["left"]) == (["missed"], hanging[:1])


@pytest.mark.parametrize(
    ("with_bug", "result"),
    [
        ("echo not ok 1 is free; echo 1..1", "caught"),
        ("echo TypeError: total is undefined", "caught"),
        ("echo ReferenceError: newer is not defined", "stale"),
        ("echo ok 1 is free; echo 1..1; echo coverage is too low", "missed"),
    ],
)
def test_output_tells_a_failing_test_from_a_missing_name_and_from_low_coverage(repo, with_bug, result):
    script = f"echo TAP version 13; echo '# fee'\ngrep -q '>=' shop.py || {{ {with_bug}; exit 1; }}\n"
    begin(repo, '[checks.unit]\nrun = "sh run.sh"\n')
    fix = repo.commit({"shop.py": FEE.format(">=")}, "Fix the limit")
    repo.commit({"run.sh": f"{script}echo ok 1 is free; echo 1..1\n"})
    assert results(repo, "--infer") == {fix: result}


def test_a_check_without_rerun_runs_only_a_fixs_own_tests_where_they_catch_it(repo, counter):
    slow = f"\n\ndef test_slow():\n    open('{counter}', 'a').write('.')\n"
    config = '[checks.unit]\nrun = "sh run.sh"\n'
    repo.configure(config, {"shop.py": FEE.format(">"), "test_shop.py": TEST + slow, "run.sh": "python -m pytest -q"})
    fix = repo.commit({"shop.py": FEE.format(">="), "test_shop.py": PROOF + slow}, "Fix the limit")
    assert (results(repo, "--infer"), counter.read_text()) == ({fix: "caught"}, ".")
    repo.commit({"test_shop.py": PROOF.replace("fee(50)", "fee(99)") + slow})
    assert results(repo, "--infer") == {fix: "missed"}


def test_a_fixs_test_that_fails_only_without_the_others_catches_nothing(repo):
    older = "import shop\n\nseen = []\n\n\ndef test_add():\n    seen.append(1)\n"
    repo.configure('[checks.unit]\nrun = "python -m pytest -q"\n', {"shop.py": FEE.format(">"), "test_shop.py": older})
    own = "\n\ndef test_free():\n    assert shop.fee(99) == 0\n\n\ndef test_count():\n    assert seen\n"
    fix = repo.commit({"shop.py": FEE.format(">="), "test_shop.py": older + own}, "Fix the limit")
    assert results(repo, "--infer") == {fix: "missed"}


def test_a_step_that_objects_to_few_tests_hides_nothing_on_old_code(repo):
    config = '[checks.unit]\nrun = "python -m pytest -q test_shop.py && python -m pytest -q test_more.py"\n'
    repo.configure(config, {"shop.py": FEE.format(">"), "test_shop.py": TEST, "test_more.py": TEST})
    weak = PROOF.replace("fee(50)", "fee(99)")
    fix = repo.commit({"shop.py": FEE.format(">="), "test_shop.py": weak}, "Fix the limit")
    later = PROOF.replace("test_limit", "test_fifty")
    repo.commit({"shop.py": "def fee(amount):\n    return 5 * (amount < 50)\n", "test_more.py": later})
    assert results(repo, "--infer") == {fix: "caught"}


def test_a_crash_about_a_name_that_other_files_always_used_is_the_bug(repo):
    files = {"shop.py": "from limit import NAME\n\n\ndef label():\n    return NAME.upper()\n", "limit.py": "NAME = 1\n"}
    repo.configure(WITH_QUICK_RUNNER, files | {"test_shop.py": "import shop\n"})
    test = "import shop\n\n\ndef test_label():\n    assert shop.label()\n"
    fix = repo.commit({"limit.py": "NAME = 'a'\n", "test_shop.py": test}, "Fix a crash")
    assert results(repo, "--infer") == {fix: "caught"}


def test_the_name_of_a_task_and_a_linters_findings_make_no_fix(repo):
    begin(repo)
    repo.branch("bug", {"shop.py": FEE.format(">=")})
    repo.land("bug")
    repo.commit({"shop.py": FEE.format("> 1 +")}, "Fix existing eslint findings")
    assert results(repo, "--infer") == {}


def test_a_replay_compiles_only_what_has_changed_and_a_landing_compiles_all(repo, counter):
    same_second = "touch -t 202001010000 shop.py"
    note = f"(test -e __pycache__/other.*.pyc && echo kept || echo new) >> {counter}"
    run = f"{note}; {same_second}; PYTHONDONTWRITEBYTECODE= python -c 'import other, shop; assert shop.OK'"
    repo.configure(f'[checks.unit]\nrun = "{run}"\n', {"shop.py": "OK = 0\n", "other.py": "x = 1\n"})
    fix = repo.commit({"shop.py": "OK = 1\n"}, "Fix the shop")
    assert results(repo, "--infer") == {fix: "caught"}
    assert counter.read_text().split() == ["new", "kept", "kept"]
    repo.branch("next", {"a": "a"})
    assert (repo.land("next").status, counter.read_text().split()[3:]) == (0, ["new"])
