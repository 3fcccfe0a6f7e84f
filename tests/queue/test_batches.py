from random import Random

import plans
import pytest
from batches import branches, codes, count, counted, numbered
from harness import CHECK, CONFIG, LINES, SMOKE, UNIT, finish, is_running, pause, wait_for
from ledgers import RULES, noted, rule

SILENT, TELLING = "! grep -q BROKEN *.txt", "! grep -H BROKEN *.txt"


@pytest.mark.parametrize("strategy", ["merge", "squash"])
def test_all_that_waits_is_checked_once_and_keeps_its_own_commit_and_receipt(repo, strategy):
    base = repo.configure(
        f'strategy = "{strategy}"\n' + counted("unit", SILENT) + counted("smoke", "true", 'stage = "post-merge"')
    )
    names = numbered(repo, 6)
    ran = repo.land(*names)
    assert ran.status == 0
    assert (count(repo), count(repo, "smoke")) == (1, 1)
    assert not repo.git("status", "--porcelain")
    line = repo.git("rev-list", "--first-parent", "--reverse", f"{base}..main").split()
    receipts = {each["commit"]: each for each in repo.receipts()}
    assert [each["commit"] for each in ran.data["results"]] == line
    assert [receipts[each]["name"] for each in line] == names
    assert [receipts[each]["base"] for each in line] == [base, *line[:-1]]
    assert {(each["checked_commit"], each["checked_tree"]) for each in receipts.values()} == {
        (line[-1], repo.rev("main^{tree}"))
    }
    assert [[file["path"] for file in receipts[each]["files"]] for each in line] == [[f"{name}.txt"] for name in names]
    assert repo.git("fsck", "--strict", "--no-dangling") == ""
    assert len(repo.receipts("post-merge")) == 6


@pytest.mark.parametrize(("check", "most"), [(TELLING, 3), ("echo b3.txt; " + SILENT, 7)])
def test_the_culprit_is_found_in_few_runs_whatever_the_log_says(repo, check, most):
    repo.configure(counted("lint", "true") + counted("unit", check))
    ran = repo.land(*numbered(repo, 16, b9="BROKEN"))
    assert codes(ran) == {"b9": "check-failed"}
    assert len(repo.receipts()) == 15
    assert count(repo) <= most
    assert count(repo, "lint") == 1 + len({each["checked_commit"] for each in repo.receipts()})


def test_only_the_deciding_run_is_retried_and_a_flake_lands(repo):
    repo.configure(counted("unit", SILENT, "retries = 2\n"))
    assert codes(repo.land(*numbered(repo, 4, b2="BROKEN"))) == {"b2": "check-failed"}
    assert count(repo) == 4 + 2
    repo.configure(counted("unit", "test -e ~/once || ! touch ~/once", ""))
    assert repo.land(*branches(repo, {name: {name: "x"} for name in "xyz"})).status == 0
    assert [each["name"] for each in repo.receipts() if each["checks"][0]["flaky"]] == ["z"]


@pytest.mark.parametrize("seed", range(4))
def test_a_batch_ends_as_one_by_one_does(repo, seed):
    """Breaks, clashes, conflicts, holds and copies, in a random order."""
    kinds = [
        {"bad.txt": "BROKEN"},
        {"left": "x"},
        {"right": "x"},
        {"app.txt": "mine"},
        {"app.txt": "ours", "b.txt": "BROKEN"},
    ]
    kinds += [{"app.txt": "theirs"}, {"left": "x"}, {"check.sh": CHECK + "#"}, {"one": "1"}, {"two": "2"}]
    Random(seed).shuffle(kinds)
    start = repo.configure(UNIT + '[checks.pair]\nrun = "test ! -e left -o ! -e right"\nretries = 0\n')
    names = branches(repo, {f"b{number}": files for number, files in enumerate(kinds)})
    repo.git("branch", "serial", start)
    repo.git("config", "loop.jobs", 1 + seed % 2 * 2)
    together = codes(repo.land(*names))
    assert together == {
        key: value for name in names for key, value in codes(repo.land(name, "--target", "serial")).items()
    }
    assert repo.rev("main^{tree}") == repo.rev("serial^{tree}")
    assert len(together) >= 5


def test_a_later_change_can_hide_a_break_unless_batch_is_1(repo):
    needs = "test ! -e caller || test -e callee"
    repo.configure(counted("unit", needs) + "[queue]\nbatch = 1\n")
    assert codes(repo.land(*branches(repo, {"a": {"caller": "x"}, "b": {"callee": "x"}}))) == {"a": "check-failed"}


def test_a_new_config_judges_no_earlier_change_and_a_new_rule_every_later_one(repo):
    new_rule = rule("r", {"paths": ["c"]}, {"paths": ["app.txt"]})
    changes = {
        "bad": {"a.txt": "BROKEN"},
        "lax": {CONFIG: counted("unit", "true")},
        "rule": {f"{RULES}/r.json": new_rule},
    }
    ran = repo.land(*branches(repo, changes | {"c": {"c": "x"}, "now-fine": {"b.txt": "BROKEN"}}), "--approve")
    assert codes(ran) == {"bad": "check-failed", "c": "surface-unclassified"}


def test_the_tests_guard_costs_one_run_and_misses_nothing(repo):
    suite = counted("unit", "for t in tests/*; do . ./$t || exit 1; done", 'retries = 0\ntests = ["tests/**"]\n')
    repo.configure(suite, {f"tests/{n}": f"grep -q 'line {n}$' app.txt\n" for n in range(1, 7)})
    kind = {f"k{n}": {f"tests/{n}": f"grep -q 'line {n}$' app.txt # tidied\n"} for n in range(1, 5)}
    assert repo.land(*branches(repo, kind)).status == 0
    assert count(repo) == 2
    changes = {
        "tidy": {"tests/6": "grep -q 'line 6$' app.txt # tidied\n"},
        "weaken": {"tests/5": "true\n", "app.txt": LINES.replace("line 5\n", "")},
        "add": {"tests/new": "test ! -e harm\n"},
    }
    names = branches(repo, changes)
    repo.branch("undo", {"tests/new": "true\n", "harm": "x"}, start="add")
    assert codes(repo.land(*names, "undo")) == {"weaken": "tests-changed", "undo": "tests-changed"}


def test_local_edits_and_a_red_target_defer_only_what_they_must(repo):
    names = numbered(repo, 3)
    repo.write({"b1.txt": "mine"})
    assert codes(repo.land(*names)) == {"b1": "checkout-busy"}
    assert repo.read("b1.txt") == "mine"
    repo.commit({"red.txt": "BROKEN"})
    assert codes(repo.land(*branches(repo, {name: {name: "x"} for name in "xyz"}))) == dict.fromkeys(
        "xyz", "target-red"
    )


def test_post_merge_checks_find_each_culprit(repo):
    repo.configure(UNIT + SMOKE)
    ran = repo.land(*numbered(repo, 6, b1="LATE", b4="LATE"))
    assert codes(ran) == {"b1": "check-failed", "b4": "check-failed"}
    assert len(repo.receipts("rollback")) == 2
    assert [name for name in repo.files() if name.startswith("b")] == ["b0.txt", "b2.txt", "b3.txt", "b5.txt"]


@pytest.mark.parametrize("files", [{"a.txt": "LATE, and more\n"}, {"own": "x"}])
def test_what_builds_on_a_culprit_goes_with_it_and_the_fix_lands_whole(repo, files):
    repo.configure(UNIT + SMOKE)
    task = repo.task("culprit", {"a.txt": "LATE\n", "part": "x"})
    repo.branch("on-top", files, start="loop/culprit")
    culprit, on_top = repo.land("culprit", "on-top").data["results"]
    assert culprit["outcome"] == "rolled-back"
    assert on_top["outcome"] == ("landed" if "own" in files else "rejected")  # on its next turn, by itself
    assert (repo.has("a.txt"), repo.has("part")) == (False, False)
    escaped = repo.git("notes", "--ref=gitloop/escapes", "list").split()[1::2]
    assert noted(repo, culprit["commit"])
    assert set(escaped) == {culprit["commit"]}
    task.commit({"a.txt": "fine\n"})
    assert repo.land("culprit").status == 0
    assert repo.has("part")
    assert repo.has("own") == ("own" in files)


def test_work_that_came_back_with_another_branch_and_went_again_lands_whole(repo):
    repo.configure(UNIT + SMOKE)
    task = repo.task("culprit", {"a.txt": "LATE\n", "part": "x"})
    repo.branch("on-top", {"own": "x"}, start="loop/culprit")
    repo.git("reflog", "expire", "--expire=now", "refs/heads/on-top")  # so it can't tell whose commits those are
    assert [each["outcome"] for each in repo.land("culprit", "on-top").data["results"]] == ["rolled-back"] * 2
    task.commit({"a.txt": "fine\n"})
    assert repo.land("culprit").result["files"] == ["a.txt", "part"]


@pytest.mark.parametrize("needs", [{"c": "x"}, {"b.txt": "fine"}])
def test_what_was_only_in_the_way_of_a_rollback_lands(repo, needs):
    repo.configure(counted("unit", "test ! -e c || test -e b.txt") + SMOKE)
    repo.branch("b", {"b.txt": "LATE", "d.txt": "LATE"})
    repo.branch("c", needs, start="main" if "c" in needs else "b")
    ran = repo.land("b", "c", *branches(repo, {"e": {"e": "x"}, "g": {"g": "x"}}))
    assert codes(ran) == {"b": "check-failed", "c": "check-failed"}
    assert not repo.refs("refs/gitloop/queue")
    assert repo.has("e")
    assert repo.has("g")
    assert not repo.has("b.txt")


def test_a_post_merge_check_that_a_batch_repairs_and_breaks_again(repo):
    repo.configure(UNIT + SMOKE, {"r.txt": "LATE"})
    names = branches(repo, {"a": {"r.txt": "fine"}, "b": {"b.txt": "LATE"}, "c": {"c": "x"}})
    assert codes(repo.land(*names)) == {"b": "check-failed"}
    assert repo.has("c")


def test_a_later_change_cannot_skip_or_weaken_what_an_earlier_one_brings(repo):
    report = """#!/bin/sh
    sh tests/run || exit 1
    for t in $(cat *.lst); do echo "<testcase name='$t'>$(grep -qs $t skip && echo '<skipped/>')</testcase>"; done |
    { echo '<testsuite>'; cat; echo '</testsuite>'; } > r.xml
    """
    files = {"suite": report, "0.lst": "t0\n", "tests/run": "ls $(cat tests/want)", "tests/want": "app.txt", "y": "x"}
    repo.configure(counted("unit", "./suite", 'junit = "r.xml"\ntests = ["tests/**"]\n'), files)
    assert codes(repo.land(*branches(repo, {"a": {"a.lst": "t1\n"}, "b": {"skip": "t1"}}))) == {"b": "tests-changed"}
    repo.branch("strict", {"tests/want": "y"})
    repo.branch("lax", {"tests/run": "true", "y": None})
    assert codes(repo.land("strict", "lax")) == {"lax": "tests-changed"}


def test_a_rejected_change_does_not_lend_its_merge_attributes(repo):
    names = branches(repo, {"a": {".gitattributes": "f merge=union", "a.txt": "BROKEN"}, "b": {"f": "theirs\n"}})
    repo.configure(UNIT + "[queue]\nbatch = 1\n", {"f": "ours\n"})
    assert codes(repo.land(*names)) == {"a": "check-failed", "b": "conflict"}


def test_jobs_never_check_a_passing_tree_twice(repo):
    repo.configure(counted("unit", f"sleep 0.2; {SILENT} && git rev-parse HEAD^{{tree}} >> ~/passed", ""))
    repo.git("config", "loop.jobs", "3")
    assert codes(repo.land(*numbered(repo, 6, b3="BROKEN"))) == {"b3": "check-failed"}
    passed = repo.read("../home/passed").split()
    assert len(passed) == len(set(passed))


def test_separate_processes_and_a_run_share_a_batch(repo, tmp_path):
    repo.configure(counted("unit", f"test ! -e b0.txt || {{ {pause(tmp_path)}; }}"))
    first, *others = numbered(repo, 3)
    landers = [repo.spawn("land", first)]
    wait_for((tmp_path / "begun").exists)
    landers += [repo.spawn("land", others[0], "--approve"), repo.spawn("land", others[1])]
    landers.append(repo.spawn("run", plans.plan(repo, plans.task("x", checks=["test -e x.txt"]), plans.task("y"))))
    wait_for(lambda: len(repo.refs("refs/gitloop/queue")) == 5)
    (tmp_path / "go").touch()
    assert [finish(lander).status for lander in landers] == [0] * 4
    assert count(repo) == 2
    assert len(repo.receipts()) == 5


def test_a_failed_acceptance_check_stops_only_its_own_task(repo, tmp_path):
    repo.configure(counted("unit", f"test ! -e b0.txt || {{ {pause(tmp_path)}; }}"))
    holder = repo.spawn("land", *numbered(repo, 1))
    wait_for((tmp_path / "begun").exists)
    tasks = plans.task("x"), plans.task("y", checks=["false"]), plans.task("z")
    runner = repo.spawn("run", plans.plan(repo, *tasks, repairs=0, on_failure="continue"))
    wait_for(lambda: len(repo.refs("refs/gitloop/queue")) == 4)
    (tmp_path / "go").touch()
    assert plans.states(finish(runner).data) == {"x": "done", "y": "failed", "z": "done"}
    assert finish(holder).status == 0


def test_jobs_check_side_by_side_and_the_pointless_are_cancelled(repo, tmp_path):
    # The first fails once all three have begun. Those stacked on it would never end by themselves.
    waits = "echo $$ $GITLOOP_PORT $PWD >> ~/begun; until [ $(wc -l < ~/begun) -ge 3 ]; do sleep 0.02; done"
    repo.configure(
        counted("unit", f"test ! -e b0.txt || {{ {waits}; test -e b1.txt && sleep 600; false; }}")
        + "[queue]\nbatch = 1\n"
    )
    repo.git("config", "loop.jobs", "3")
    assert codes(repo.land(*numbered(repo, 3))) == {"b0": "check-failed"}
    pids, ports, folders = zip(*(line.split() for line in repo.read("../home/begun").splitlines()), strict=True)
    assert len(set(ports)) == len(set(folders)) == len(pids)
    assert not any(map(is_running, pids))
    repo.git("config", "loop.jobs", "many")
    assert repo.land("b0").status == 2


def test_a_check_can_run_alone(repo):
    alone = counted("unit", "mkdir ~/busy && sleep 0.3 && rmdir ~/busy", "retries = 0\nalone = true\n")
    repo.configure(alone + counted("lint", "test ! -e ~/busy") + "[queue]\nbatch = 1\n")
    repo.git("config", "loop.jobs", "3")
    assert repo.land(*numbered(repo, 3)).status == 0


def test_earlier_passes_are_used_and_frequent_failures_shrink_the_batch(repo):
    repo.configure(counted("unit", SILENT) + counted("docs", "true", 'inputs = ["docs/**"]\n'))
    names = numbered(repo, 4, b3="BROKEN")
    for name in names[:3]:
        repo.loop("check", name)
    before = count(repo)
    assert codes(repo.land(*names)) == {"b3": "check-failed"}
    assert (count(repo) - before, count(repo, "docs")) == (2, 1)
    repo.land(*branches(repo, {f"bad{n}": {f"bad{n}.txt": "BROKEN"} for n in range(4)}))
    repo.land(*branches(repo, {f"good{n}": {f"good{n}": "x"} for n in range(12)}))
    assert len({each["checked_commit"] for each in repo.receipts() if each["name"].startswith("good")}) > 1


def test_a_hook_with_nothing_to_do_starts_no_python(repo):
    repo.loop("init")
    repo.write({"../python": "#!/bin/sh\necho $6 >> ~/started\n"})
    repo.git("config", "loop.python", repo.path.parent / "python")
    repo.sh("git switch -qc a && git commit -q --allow-empty -m A && git switch -qc b main && git merge -q a")
    assert not repo.has("../home/started")
    repo.sh(
        "git switch -q main && git merge -q a && mkdir -p .gitloop/rules && touch .gitloop/rules/r.json && git add ."
    )
    repo.sh("cd .gitloop/rules && git --literal-pathspecs commit -qm Rule")
    repo.configure(UNIT + "stage = 'commit'\n")
    repo.sh("git switch -q a && git commit -q --allow-empty -m B")
    assert repo.read("../home/started").split() == ["post-merge", "pre-commit", "pre-commit"]


def test_a_checks_inputs_point_to_the_culprit(repo):
    repo.configure(counted("unit", "! grep -qs BROKEN src/*", 'inputs = ["src/"]\nretries = 0\n'), {"src/a": ""})
    names = branches(repo, {f"b{n}": {"src/a": "BROKEN"} if n == 5 else {f"{n}.txt": "x"} for n in range(8)})
    assert codes(repo.land(*names)) == {"b5": "check-failed"}
    assert count(repo) == 3  # all of them, those up to the culprit, and the rest


def test_a_post_merge_flake_during_the_search_does_not_blame_an_innocent_landing(repo):
    flake = "if [ ! -e b2.txt ] && [ -e b0.txt ] && [ ! -e ~/flaked ]; then touch ~/flaked; exit 1; fi"
    repo.configure(f'{UNIT}[checks.smoke]\nrun = "{flake}; ! grep -qs LATE *.txt"\nstage = "post-merge"\n')
    assert codes(repo.land(*numbered(repo, 4, b3="LATE"))) == {"b3": "check-failed"}
    assert repo.has("../home/flaked")
