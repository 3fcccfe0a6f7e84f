"""A fix is recognised as it lands, and recorded with its test and its origin."""

import plans
import pytest
from harness import CONFIG, FAILED, LANDED, ROLLED_BACK
from ledgers import ESCAPES, PYTEST, WITH_PYTEST, WITH_QUICK_RUNNER, history, landed, noted
from shops import BUGGY, FIX, PROOF, RIGHT, SHOP, TESTS, change, entries, stage_bug, tracked

from gitloop.escapes.origin.limits import Budget, OutOfBudget

pytestmark = pytest.mark.slow
UNDONE = ("held", "fix-undone", 1)
PROOF_LOST = ("held", "proof-lost", 1)
NO_JSON = '[checks.lint]\nrun = "sh lint.sh"\nretries = 0\n'
LINT = {"lint.sh": 'echo >> ~/lints; ! git ls-files "*.json" | grep -v -F -f ignored\n', "ignored": "none\n"}


def fix(repo, message="Fix the free delivery", files=FIX):
    return change(repo, "fix", (files, message))


def assert_guarded(repo):
    repo.branch("undo", {"shop.py": BUGGY, "test_shop.py": TESTS})
    repo.branch("tidy", {"test_shop.py": TESTS})
    assert (repo.land("undo").verdict, repo.land("tidy").verdict) == (UNDONE, PROOF_LOST)


@pytest.mark.parametrize("strategy", ["merge", "squash", "rebase"])
def test_a_fix_with_a_test_is_recorded_and_guarded(repo, strategy):
    bug = stage_bug(repo, f'strategy = "{strategy}"\n{WITH_PYTEST}')
    fix(repo)
    repo.commit({"notes.md": "later"})
    ran = repo.text("land", "fix")
    assert f"  Recorded as a fix of {bug.origin[:7]} (Spell the limit out); test_fifty guards it.\n" in ran.out
    (record,) = tracked(repo)
    assert (record["of"], record["summary"]) == (bug.origin, "Fix the free delivery")
    assert record["tests"] == ["test_shop.py::test_fifty"]
    assert len(repo.show(f"{ESCAPES}/{record['id']}.json").splitlines()) <= 13
    (receipt,) = repo.receipts()
    assert receipt["checked_tree"] == repo.rev("main^{tree}")
    assert repo.git("log", "--no-merges", "--oneline", "--", ESCAPES)  # a rebase keeps it
    assert len(repo.git("log", "--merges", "--oneline").splitlines()) == (strategy == "merge")
    (entry,) = entries(repo)
    assert (entry["proof"]["state"], entry["origin_tested"]) == ("proven", True)
    assert_guarded(repo)


def test_a_test_that_passed_earlier_needs_no_word_in_the_message(repo):
    bug = stage_bug(repo)
    fix(repo, "Deliver free at fifty")
    assert repo.land("fix").result["recorded"]["record"]["of"] == bug.origin


FEATURE = f"{BUGGY}\n\ndef discount(total):\n    return 3\n"
NEW_NAME = {"shop.py": FEATURE, "test_shop.py": f"{TESTS}def test_new():\n    assert shop.discount(1) == 3\n"}
IMPORTED = {
    "shop.py": FEATURE.replace("return 3", "return RATE\nRATE = 3"),
    "test_new.py": "from shop import discount\ndef test_new():\n    assert discount(1) == 3\n",
}
NEW_TAX = f"{TESTS}def test_tax():\n    assert shop.tax(100) == 20\n"
NEW_VALUE = {"shop.py": BUGGY.replace("// 10", "// 5"), "test_shop.py": NEW_TAX}


@pytest.mark.parametrize(
    "commits",
    [
        pytest.param([(NEW_NAME, "Fix the lack of a discount")], id="a name that doesn't exist yet"),
        pytest.param([(IMPORTED, "Fix the lack of a discount")], id="a new name that needs another"),
        pytest.param([(NEW_VALUE, "Raise the tax")], id="new behaviour"),
        pytest.param([(FIX, "feat!: deliver free at fifty, as at first")], id="a change back that is meant"),
        pytest.param([({"shop.py": FEATURE}, "feat: discounts"), (NEW_VALUE, "fix review comments")], id="a review"),
        pytest.param([(NEW_VALUE, "Add the new tax (fixes #12)")], id="a request"),
        pytest.param(
            [(NEW_VALUE | {"shop.py": BUGGY.replace("// 10", "// 0")}, "Raise the tax"), (NEW_VALUE, "Fix a crash")],
            id="a fix of its own work",
        ),
        pytest.param(
            [({"shop.py": f"{BUGGY}LIMIT = 1\n"}, "Fix the limit"), (NEW_VALUE, "Raise the tax")], id="after a fix"
        ),
    ],
)
def test_a_feature_is_no_escape(repo, commits):
    stage_bug(repo)
    change(repo, "work", *commits)
    assert (repo.land("work").verdict, tracked(repo)) == (LANDED, [])


def test_a_crash_counts_and_so_does_a_fix_that_follows_other_work(repo):
    crashing = "def name(user):\n    return user.strip()\n"
    repo.configure(WITH_QUICK_RUNNER, {"shop.py": BUGGY, "test_shop.py": TESTS})
    origin = repo.commit({"shop.py": BUGGY + crashing}, "Name users")
    mended = BUGGY + crashing.replace("user.strip()", '(user or "").strip()')
    proof = f'{TESTS}def test_nobody():\n    assert shop.name(None).strip() == ""\n'
    change(
        repo, "work", ({"other.py": "A = 1\n"}, "Add A"), ({"shop.py": mended, "test_shop.py": proof}, "fix: no user")
    )
    assert repo.land("work").verdict == LANDED
    assert [(each["of"], each["summary"]) for each in tracked(repo)] == [(origin, "fix: no user")]
    assert repo.git("log", "-1", "--format=%s", "main^2").startswith("chore: ")


def test_a_fix_without_a_test_is_noted_and_nothing_runs_for_it(repo):
    stage_bug(repo)
    fix(repo, files={"shop.py": RIGHT})
    ran = repo.text("land", "fix")
    assert (ran.status, "Noted as an unguarded fix" in ran.out, "before the change" in ran.err) == (0, True, False)
    (note,) = noted(repo, "main")
    assert (note["origin"], note["check"], note["worker"], tracked(repo)) == ("unknown", None, None, [])
    landed(repo, "undo", {"shop.py": BUGGY})
    assert tracked(repo) == []


def test_an_origin_that_the_test_does_not_show_is_unknown_and_names_nobody(empty):
    empty.configure(WITH_QUICK_RUNNER, {"shop.py": "def fee(total):\n    return 5 * (total <= 50)\n"})
    empty.commit({"test_shop.py": TESTS, "helper.py": ""})
    rewrite = empty.commit({"shop.py": BUGGY})
    # What it prints differs from commit to commit, and from run to run.
    varying = (
        "import helper, os\ndef test_fifty():\n    assert shop.fee(50) == 0, os.urandom(9).hex() + str(os.getpid())\n"
    )
    fix(empty, files=FIX | {"test_shop.py": TESTS + varying})
    assert "Recorded as a fix of unknown origin; test_fifty guards it." in empty.text("land", "fix").out
    (record,) = tracked(empty)
    assert (record["origin"], record["suspects"][0], "of" in record) == ("unknown", rewrite[:12], False)
    report = empty.loop("escape", "report").data
    assert (report["by_worker"], report["escaped_landings"]) == ({}, 0)
    assert f"Found no origin of {record['id']}" in empty.text("escape", "replay", record["id"]).out


def test_a_test_that_fails_only_now_and_then_blames_nobody(repo):
    stage_bug(repo, WITH_QUICK_RUNNER.replace("retries = 0", "retries = 1"))
    repo.commit({"shop.py": SHOP.format("> 50.0")}, "An innocent rewrite")
    flaky = """def test_fifty():
    if shop.fee(50):
        path = __import__("pathlib").Path.home() / "turns"
        path.write_text(path.read_text() + "x" if path.exists() else "x")
        assert path.read_text() == "xx"
"""
    fix(repo, files=FIX | {"test_shop.py": TESTS + flaky})
    assert repo.land("fix").verdict == LANDED
    assert [each.get("of") for each in tracked(repo)] == [None]


BEHIND_A_SCRIPT = '[checks.unit]\nrun = "sh run.sh"\ntests = ["test_*.py"]\nretries = 0\n'


def test_behind_a_script_another_tests_failure_blames_nobody(repo):
    script = {"run.sh": PYTEST.replace(" --junitxml=junit.xml", "")}
    bug = stage_bug(repo, BEHIND_A_SCRIPT, script)
    more = "def test_other():\n    assert shop.tax(100) == 20\n"
    repo.commit({"shop.py": BUGGY.replace("// 10", "// 5"), "test_shop.py": TESTS + more}, "Raise the tax")
    fix(repo, files={"shop.py": RIGHT.replace("// 10", "// 5"), "test_shop.py": PROOF + more})
    assert repo.land("fix").verdict == LANDED
    assert [(each["of"], each["tests"]) for each in tracked(repo)] == [(bug.origin, ["test_shop.py::test_fifty"])]


def test_a_test_that_is_skipped_at_the_parent_has_not_passed_there(repo):
    script = {"run.sh": PYTEST.replace(" --junitxml=junit.xml", "")}
    repo.configure(BEHIND_A_SCRIPT, script | {"shop.py": BUGGY, "test_shop.py": TESTS})
    innocent = repo.commit({"extra.py": "", "shop.py": BUGGY.replace("> 50", "> 50.0")})
    proof = PROOF.replace(
        "    assert shop.fee(50)", "    __import__('pytest').importorskip('extra')\n    assert shop.fee(50)"
    )
    fix(repo, files=FIX | {"test_shop.py": proof})
    assert repo.land("fix").verdict == LANDED
    assert tracked(repo)[0].get("of") != innocent


@pytest.mark.parametrize("runner", ["unittest", "shell", "tap"])
def test_other_runners(repo, runner):
    case = "import shop, unittest\nclass T(unittest.TestCase):\n    def test_fee(self):\n        pass\n"
    run, tests, more, written = {
        "unittest": (
            "python -B -m unittest",
            case,
            "    def test_it(self):\n        1 / (5 - shop.fee(50))\n",
            ["test_shop.T.test_it"],
        ),
        "tap": (
            "python -B test_shop.py",
            "import shop\nprint('TAP version 13\\n# tax\\nok 1 is a tenth')\n",
            "print('# fee')\nassert not shop.fee(50)\nprint('ok 2 is free\\n1..2')\n",
            ["fee"],
        ),
        "shell": ("python -B test_shop.py", "import shop\n", "assert shop.fee(50) == 0\n", None),
    }[runner]
    bug = stage_bug(repo, f'[checks.unit]\nrun = "{run}"\ntests = ["test_*.py"]\n', {"test_shop.py": tests})
    fix(repo, files={"shop.py": RIGHT, "test_shop.py": tests + more})
    assert repo.land("fix").verdict == LANDED
    assert [(each["of"], each.get("tests")) for each in tracked(repo)] == [(bug.origin, written)]


def test_an_origin_beyond_the_budget_is_found_later_and_noted(repo):
    repo.configure(
        WITH_QUICK_RUNNER,
        {
            "shop.py": "from limit import LIMIT\n" + SHOP.format(">= LIMIT"),
            "test_shop.py": TESTS,
            "limit.py": "LIMIT = 50\n",
        },
    )
    origin = repo.commit({"limit.py": "LIMIT = 51\n"})
    history(repo, [("other.py", f"A = {number}\n") for number in range(600)])
    fix(repo, files={"shop.py": "from limit import LIMIT\n" + SHOP.format(">= LIMIT - 1"), "test_shop.py": PROOF})
    ran = repo.text("land", "fix")
    assert (tracked(repo)[0]["origin"], ran.err.count("with the fix's tests: ") <= 8) == ("unknown", True)
    assert repo.sh(ran.out.partition("To search longer for the origin: ")[2].splitlines()[0]).status == 0
    assert [each["of"] for each in noted(repo, origin)] == [origin]
    assert [(each["record"]["of"], each["origin_tested"]) for each in entries(repo)] == [(origin, True)]


@pytest.mark.parametrize("age", [10, 60])
def test_a_landing_looks_behind_innocent_suspects_only_if_they_are_recent(repo, age):
    shop = "from limit import LIMIT\n" + SHOP.format(">= LIMIT")
    repo.configure(WITH_QUICK_RUNNER, {"shop.py": shop, "test_shop.py": TESTS, "limit.py": "LIMIT = 50\n"})
    origin = repo.commit({"limit.py": "LIMIT = 51\n"})
    repo.commit({"shop.py": "import bonus\n" + shop.replace(">= LIMIT", ">= LIMIT - bonus.N"), "bonus.py": "N = 0\n"})
    history(repo, [("other.py", f"A = {number}\n") for number in range(age)])
    fix(repo, files={"bonus.py": "N = 1\n", "test_shop.py": PROOF})
    repo.land("fix")
    assert tracked(repo)[0].get("of") == (origin if age == 10 else None)
    repo.loop("escape", "replay", tracked(repo)[0]["id"])
    assert [each["record"]["of"] for each in entries(repo)] == [origin]


def test_a_landing_and_the_commit_that_it_brought_share_one_run(repo):
    repo.configure('[checks.unit]\nrun = "python -B -m pytest -q"\nretries = 0\n', FIX | {"test_shop.py": TESTS})
    origin = landed(repo, "limit", {"shop.py": SHOP.format("> 25 * 2")})["head"]
    landed(repo, "tidy", {"shop.py": BUGGY})
    fix(repo)
    runs = repo.text("land", "fix").err.count("with the fix's tests: ")
    assert (tracked(repo)[0]["of"], runs) == (origin, 2)


@pytest.mark.parametrize("config", [WITH_PYTEST, BEHIND_A_SCRIPT.replace("sh run.sh", "python -B -m pytest -q")])
def test_a_test_that_fails_only_for_running_alone_is_no_proof(repo, config):
    first = f"{TESTS}SEEN = []\ndef test_first():\n    SEEN.append(1)\n"
    stage_bug(repo, config)
    landed(repo, "first", {"test_shop.py": first})
    needs_first = "from test_shop import SEEN\ndef test_second():\n    assert SEEN\n"
    fix(repo, files={"shop.py": RIGHT, "test_then.py": needs_first})
    assert ("unguarded" in repo.text("land", "fix").out, tracked(repo)) == (True, [])


LIKE_JEST = """import glob, runpy, sys
failed = 0
for path in sys.argv[1:] or glob.glob("unit/*.py"):
    try:
        runpy.run_path(path)
        print("PASS", path)
    except AssertionError:
        failed += 1
        print(f"FAIL {path}\\n  \\u25cf it works\\n\\n    wrong\\n")
print(f"Tests: {failed} failed, 1 total" if failed else "Tests: 1 passed, 1 total")
sys.exit(failed)
"""


@pytest.mark.parametrize("folder", ["unit", "manual"])
def test_a_file_that_is_missing_among_those_that_passed_guards_nothing(repo, folder):
    commands = """run = "python -B like_jest.py"\nrerun = 'python -B like_jest.py "$@"'"""
    config = f'[checks.unit]\n{commands}\nreport = "jest"\ntests = ["test_*.py"]\n'
    stage_bug(repo, config, {"like_jest.py": LIKE_JEST, "unit/test_old.py": ""})
    fix(repo, files={"shop.py": RIGHT, f"{folder}/test_fee.py": "import shop\nassert shop.fee(50) == 0\n"})
    assert (repo.land("fix").verdict, len(tracked(repo))) == (LANDED, folder == "unit")


@pytest.mark.parametrize("code", [RIGHT, SHOP.format("> 51")], ids=["that works", "that fails"])
def test_a_check_that_runs_only_whole_is_not_run_twice_on_a_fix(repo, code):
    stage_bug(repo, BEHIND_A_SCRIPT, {"run.sh": PYTEST.replace(" --junitxml=junit.xml", "")})
    landed(repo, "notes", {"notes.md": "Its receipt tells how long the check takes"})
    fix(repo, files=FIX | {"shop.py": code})
    ran = repo.text("land", "fix")
    assert (ran.status == 0, len(tracked(repo))) == (code == RIGHT, code == RIGHT)
    assert "unit on the change: " not in ran.err


def test_a_search_gets_more_time_once_there_is_an_origin_to_find():
    budget = Budget(8, 100)
    with pytest.raises(OutOfBudget):
        budget.spend(150)
    budget.allow_to_finish()
    budget.spend(150)
    budget.allow_to_finish()
    with pytest.raises(OutOfBudget):
        budget.spend(250)


def test_land_reuses_what_check_has_found(repo):
    stage_bug(repo)
    assert "It would be recorded as a fix of" in fix(repo).text("check").out
    ran = repo.text("land", "fix")
    assert ("passed before" in ran.err, "tests of unit" in ran.err, len(tracked(repo))) == (True, False, 1)


def test_a_fix_that_fails_is_rejected_for_that(repo):
    stage_bug(repo)
    fix(repo, files=FIX | {"shop.py": SHOP.format("> 51")})
    landed(repo, "notes", {"notes.md": "Its receipt tells how long the check takes"})
    ran = repo.land("fix")
    assert (ran.verdict, ran.json["warnings"], ran.result["recorded"]) == (FAILED, [], None)
    assert "with the fix's tests" not in ran.err


def test_a_test_that_the_check_does_not_run_guards_nothing(repo):
    stage_bug(repo, WITH_QUICK_RUNNER.replace('quick_runner.py"', 'quick_runner.py test_shop.py"'))
    fix(repo, files={"shop.py": RIGHT, "test_more.py": PROOF})
    assert ("unguarded" in repo.text("land", "fix").out, tracked(repo)) == (True, [])


def test_a_test_that_hangs_on_the_old_code_stops_nothing(repo):
    repo.configure(
        WITH_QUICK_RUNNER,
        {"shop.py": "def fee(total):\n    while total == 50: pass\n    return 5\n", "test_shop.py": TESTS},
    )
    fix(repo)
    assert repo.land("fix").verdict == LANDED


@pytest.mark.parametrize("command", ["land", "check"])
def test_a_record_that_a_linter_objects_to_is_a_note_until_the_linter_allows_it(repo, command):
    bug = stage_bug(repo, WITH_QUICK_RUNNER + NO_JSON, LINT)
    fix(repo)
    ran = repo.loop(command, "fix")
    assert (ran.status, 'check "lint" objects' in ran.json["warnings"][0]) == (0, True)
    assert command == "land" or repo.land("fix").verdict == LANDED
    assert (tracked(repo), noted(repo, bug.origin)[0]["fix"]) == ([], repo.rev())
    assert_guarded(repo)
    lints = repo.sh("cat ~/lints").out
    landed(repo, "other", {"other.py": "A = 1\n"})
    assert repo.sh("cat ~/lints").out == lints + "\n"  # it isn't asked again
    repo.commit({"ignored": ".gitloop/\n"})
    landed(repo, "next", {"other.py": "A = 2\n"})
    assert [each["of"] for each in tracked(repo)] == [bug.origin]


def test_a_post_merge_check_that_objects_rolls_nothing_back(repo):
    stage_bug(repo, f'{WITH_QUICK_RUNNER}{NO_JSON}stage = "post-merge"\n', LINT)
    fix(repo)
    assert repo.land("fix").verdict == LANDED


def test_a_post_merge_check_that_fails_for_the_change_itself_rolls_it_back(repo):
    stage_bug(
        repo, f'{WITH_QUICK_RUNNER}[checks.log]\nrun = "! git log --format=%s | grep WIP"\nstage = "post-merge"\n'
    )
    fix(repo, "fix: the fee, and a WIP")
    assert repo.land("fix").verdict == ROLLED_BACK


def test_a_check_of_messages_that_objects_to_the_records_commit_stops_nothing(repo):
    signed = '[checks.log]\nrun = "! git log --no-merges --format=%s HEAD^..HEAD | grep -v SHOP-1"\n'
    stage_bug(repo, WITH_QUICK_RUNNER + signed)
    fix(repo, "SHOP-1 Fix the fee")
    assert (repo.land("fix").verdict, tracked(repo), len(entries(repo))) == (LANDED, [], 1)


def test_a_crash_in_a_name_that_the_fix_only_keeps_is_a_failure(repo):
    stage_bug(repo, files={"names.py": "def name(user):\n    return user.strip()\n"})
    proof = "import names\ndef test_number():\n    assert names.name(1) == ' 1'.strip()\n"
    fix(repo, files={"names.py": "def name(user):\n    return str(user).strip()\n", "test_names.py": proof})
    assert (repo.land("fix").verdict, len(tracked(repo))) == (LANDED, 1)


def test_a_test_file_may_import_a_name_that_the_fix_adds(repo):
    bug = stage_bug(repo, WITH_PYTEST)
    proof = "from shop import LIMIT, fee\ndef test_limit():\n    assert fee(LIMIT) == 0\n"
    fix(repo, files={"shop.py": "LIMIT = 50\n" + SHOP.format(">= LIMIT"), "test_limit.py": proof})
    assert (repo.land("fix").verdict, [each["of"] for each in tracked(repo)]) == (LANDED, [bug.origin])
    repo.branch("tidy", {"test_limit.py": None})
    assert repo.land("tidy").verdict == PROOF_LOST


def test_a_commit_that_only_gave_the_test_its_names_is_no_origin(repo):
    stage_bug(repo)
    repo.commit({"shop.py": BUGGY.replace("total", "amount")}, "Rename a parameter")
    proof = PROOF.replace("fee(50)", "fee(amount=50)")
    fix(repo, files={"shop.py": RIGHT.replace("total", "amount"), "test_shop.py": proof})
    assert (repo.land("fix").verdict, tracked(repo)[0]["origin"]) == (LANDED, "unknown")


def test_two_fixes_in_one_change_do_not_share_an_origin(repo):
    stage_bug(repo)
    repo.commit({"shop.py": BUGGY.replace("// 10", "// 11")})
    tax = {"shop.py": RIGHT, "test_shop.py": f"{PROOF}def test_tax():\n    assert shop.tax(100) == 10\n"}
    change(repo, "two", (FIX | {"shop.py": RIGHT.replace("// 10", "// 11")}, "Fix the fee"), (tax, "Fix the tax"))
    assert repo.land("two").verdict == LANDED
    (record,) = tracked(repo)
    assert (record["origin"], record["summary"], len(record["tests"])) == ("unknown", "Fix the fee; Fix the tax", 2)


def test_node_runs_only_the_file_of_the_fixs_test(empty, needs):
    needs("npm")
    test = "const t = require('node:test'), a = require('assert'), shop = require('../shop');\n"
    other = f"{test}require('fs').appendFileSync(process.env.HOME + '/other', 'x'); t('other', () => {{}});\n"
    shop = "exports.fee = (total) => (total >= 50 ? 0 : 5);\n"
    empty.commit({"package.json": '{"scripts": {"test": "node --test"}}', "shop.js": shop, "test/other.test.js": other})
    empty.env |= {"npm_config_offline": "true", "npm_config_update_notifier": "false"}
    assert empty.loop("init", "--no-verify").status == 0
    empty.commit({})
    origin = empty.commit({"shop.js": shop.replace(">=", ">")})
    fix(empty, files={"shop.js": shop, "test/fee.test.js": f"{test}t('is free', () => a.equal(shop.fee(50), 0));\n"})
    ran = empty.land("fix")
    assert (ran.verdict, [each["of"] for each in tracked(empty)]) == (LANDED, [origin])
    whole_runs = [line for line in ran.err.splitlines() if line.startswith("unit on ") and line.endswith(" ...")]
    assert len(empty.sh("cat ~/other").out) == len(whole_runs)


def test_a_config_of_this_clones_own_keeps_records_out_of_the_repository(repo):
    stage_bug(repo)
    repo.write({".git/gitloop-config.toml": WITH_QUICK_RUNNER})
    repo.commit({CONFIG: None})
    fix(repo)
    assert (repo.land("fix").verdict, tracked(repo), len(entries(repo))) == (LANDED, [], 1)
    assert_guarded(repo)


def test_the_config_can_turn_it_off(repo):
    stage_bug(repo, f"record_fixes = false\n{WITH_QUICK_RUNNER}")
    fix(repo)
    assert (repo.land("fix").result["recorded"], tracked(repo)) == (None, [])


def test_fixes_in_a_batch_get_a_record_each(repo):
    bug = stage_bug(repo)
    second = repo.commit({"tax.py": "def rate():\n    return 1 / 0\n"})
    fix(repo)
    rate = {"tax.py": "def rate():\n    return 1\n", "test_tax.py": "import tax\ndef test_rate():\n    tax.rate()\n"}
    change(repo, "tax", (rate, "Fix the rate"))
    assert repo.land("fix", "tax").status == 0
    assert {each["of"] for each in tracked(repo)} == {bug.origin, second}


def test_a_task_that_was_started_as_a_fix_needs_no_declaration_if_it_has_a_test(repo):
    bug = stage_bug(repo)
    change(repo, "fix", (FIX, "Deliver free at fifty"), options=["--fix"])
    assert (repo.land("fix").verdict, tracked(repo)[0]["of"]) == (LANDED, bug.origin)


def test_a_record_that_was_declared_before_its_test_gets_that_as_it_lands(repo):
    bug = stage_bug(repo)
    task = fix(repo, files={"shop.py": RIGHT})
    assert task.loop("escape", "declare", "--of", bug.origin, "--label", "scenario").status == 0
    task.commit({"test_shop.py": PROOF})
    assert repo.land("fix").verdict == LANDED
    assert [each["tests"] for each in tracked(repo)] == [["test_shop::test_fifty"]]
    assert_guarded(repo)


def test_a_worker_that_has_never_heard_of_escapes(repo):
    bug = stage_bug(repo)
    repo.write({f"../made/{name}": text for name, text in FIX.items()})
    task = {"id": "fee", "prompt": "Fix the fee at fifty", "run": f"cp {repo.path.parent}/made/* ."}
    ran = repo.text("run", plans.plan(repo, task))
    assert (ran.status, f"Recorded as a fix of {bug.origin[:7]}" in ran.out + ran.err) == (0, True)
    assert_guarded(repo)


@pytest.mark.parametrize("how", ["--no-ff", "--ff-only"])
def test_a_plain_merge_is_noted_and_guarded_and_its_record_joins_the_next_landing(repo, how):
    bug = stage_bug(repo)
    assert repo.loop("hooks", "install").status == 0
    change(repo, "fix", ({"shop.py": RIGHT}, "Fix the fee"), ({"test_shop.py": PROOF}, "Test it"))
    ran = repo.sh(f"git merge -q --no-edit {how} loop/fix")
    assert f"Recorded as a fix of {bug.origin[:7]}" in ran.out + ran.err
    assert (tracked(repo), entries(repo)[0]["proof"]["state"]) == ([], "proven")
    assert_guarded(repo)
    landed(repo, "other", {"other.py": "A = 1\n"})
    assert [each["of"] for each in tracked(repo)] == [bug.origin]
    assert len(entries(repo)) == 1
    assert repo.land("tidy").verdict == PROOF_LOST


@pytest.mark.parametrize("objects", [False, True])
def test_a_proposal_has_its_record_once(repo, clone, objects):
    bug = stage_bug(repo, WITH_QUICK_RUNNER + NO_JSON * objects, LINT)
    repo.git("config", "loop.remote", "origin")
    repo.git("push", "-q", "origin", "main")
    task = fix(repo)
    assert repo.loop("propose", "fix").result["recorded"]["record"]["of"] == bug.origin
    task.commit({"notes.md": "for the reviewer"})
    assert repo.loop("propose", "fix").status == 0
    assert len(tracked(repo, "origin/loop/fix")) == (not objects)
    clone("forge").sh("git merge -q --squash origin/loop/fix && git commit -qm Squashed && git push -q")
    repo.git("pull", "-q", "--ff-only", "origin", "main")
    assert [each["record"]["of"] for each in entries(repo)] == [bug.origin]
    assert_guarded(repo)
