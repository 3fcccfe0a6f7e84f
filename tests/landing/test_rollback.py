import pytest
from harness import BUSY, CONFIG, LANDED, LINES, ROLLED_BACK, SMOKE, UNIT, finish, pause, runs, wait_for
from ledgers import record

pytestmark = pytest.mark.turns("either")

FAILED_ROLLBACK = ("rollback-failed", "check-failed", 3)
WORK = {"feature.txt": "feature\n", "marker.txt": "LATE\n", "app.txt": LINES.replace("line 3\n", "three\n")}


@pytest.fixture(params=["merge", "squash"])
def either(repo, request):
    repo.configure(f'strategy = "{request.param}"\n' + UNIT + SMOKE)
    return repo


def test_a_four_commit_landing_is_rolled_back_whole(either):
    repo, base = either, either.rev()
    task = repo.start("big")
    for number in range(4):
        task.commit({f"{number}.txt": "LATE" if number == 1 else "fine"})
    ran = repo.land("big")
    assert ran.verdict == ROLLED_BACK
    assert "1.txt:1:LATE" in ran.result["output"]
    assert repo.rev("main^{tree}") == repo.rev(f"{base}^{{tree}}")
    assert repo.rev("main~2") == base
    (landing,), (rollback,) = repo.receipts(), repo.receipts("rollback")
    assert (rollback["landing"], rollback["commit"]) == (landing["id"], repo.rev())
    assert [check["name"] for check in rollback["checks"]] == ["unit"]
    assert task.has("3.txt")
    assert not repo.has("3.txt")
    assert repo.loop("gc").data["removed"] == []
    assert repo.tasks()["big"]["reverted_by"] == [repo.rev()]


@pytest.mark.parametrize("update", ["true", "git merge --no-edit main", "git rebase main"])
@pytest.mark.parametrize("fix_first", [True, False], ids=["fix-then-update", "update-then-fix"])
def test_land_roll_back_fix_land(either, update, fix_first):
    repo = either
    task = repo.task("feature", WORK)
    assert repo.land("feature").verdict == ROLLED_BACK
    repo.commit({"other.txt": "someone else's\n"})
    if fix_first:
        task.commit({"marker.txt": None, "fix.txt": "fix\n"})
    task.sh(update)
    if not fix_first:
        task.commit({"marker.txt": "mended\n", "fix.txt": "fix\n"})
    assert repo.land("feature").verdict == LANDED
    assert {"feature.txt", "fix.txt", "other.txt"} <= set(repo.files())
    assert "three" in repo.show("app.txt")
    assert ("marker.txt" in repo.files()) != fix_first


def test_a_fix_by_amending_and_a_second_rollback(either):
    repo = either
    task = repo.task("feature", {"feature.txt": "feature\n"})
    task.commit({"marker.txt": "LATE\n"})
    assert repo.land("feature").verdict == ROLLED_BACK
    task.commit({"marker.txt": "still LATE\n"})
    assert repo.land("feature").verdict == ROLLED_BACK
    task.sh("echo mended > marker.txt && git commit -qa --amend --no-edit")
    assert repo.land("feature").verdict == LANDED
    assert (repo.show("feature.txt"), repo.show("marker.txt")) == ("feature", "mended")


def test_a_fix_that_rewrites_the_reverted_line_wins(repo):
    repo.configure(UNIT + SMOKE)
    task = repo.task("feature", {"app.txt": LINES.replace("line 3\n", "LATE\n").replace("line 18\n", "kept\n")})
    assert repo.land("feature").verdict == ROLLED_BACK
    task.git("merge", "main")
    task.commit({"app.txt": LINES.replace("line 3\n", "mended\n")})
    assert repo.land("feature").verdict == LANDED
    assert repo.read("app.txt") == LINES.replace("line 3\n", "mended\n").replace("line 18\n", "kept\n")


def test_work_is_never_dropped_to_settle_a_clash_with_the_fix(repo):
    task = repo.task("feature", {"app.txt": LINES + "original\n"})
    repo.land("feature", "--keep")
    repo.loop("rollback")
    task.git("merge", "main")
    task.commit({"app.txt": LINES + "something else\n"})
    ran = repo.land("feature")
    assert ran.verdict == ("rejected", "conflict", 1)
    repo.sh(ran.json["next"][0], check=False)
    task.write({"app.txt": LINES + "original\nsomething else\n"})
    task.sh("git add -A && git revert --continue")
    assert repo.land("feature").verdict == LANDED
    assert repo.read("app.txt").endswith("original\nsomething else\n")


def test_a_conflict_with_the_revert_that_was_resolved_by_hand(repo):
    repo.configure(UNIT + SMOKE)
    task = repo.task("feature", WORK)
    repo.land("feature")
    task.commit({"marker.txt": "mended\n"})
    assert task.git("merge", "main", check=False).status == 1
    task.commit({"marker.txt": "mended twice\n"})
    assert repo.land("feature").verdict == LANDED
    assert (repo.show("marker.txt"), repo.show("feature.txt")) == ("mended twice", "feature")


@pytest.mark.parametrize(
    "revert",
    ["git revert --no-edit -m1 main", "git revert --no-edit feature", "git revert -n -m1 main && git commit -m Oops"],
)
def test_work_reverted_by_hand_comes_back(repo, revert):
    repo.branch("feature", {"feature.txt": "x"})
    repo.land("feature")
    repo.sh(revert)
    assert repo.land("feature").verdict == LANDED
    assert repo.has("feature.txt")
    assert repo.land("feature").verdict == ("unchanged", None, 0)


def test_reverted_work_does_not_come_back_with_other_branches(repo):
    repo.task("feature", {"feature.txt": "x"})
    repo.land("feature")
    repo.task("between", {"between.txt": "x"})
    repo.branch("plain", {"plain.txt": "x"})
    repo.loop("rollback")
    repo.loop("drop", "feature")
    repo.task("feature", {"afresh.txt": "x"})
    assert repo.land("between", "plain", "feature").status == 0
    assert {"between.txt", "plain.txt", "afresh.txt"} <= set(repo.files())
    assert not repo.has("feature.txt")


def test_resetting_the_task_to_the_target_starts_afresh(repo):
    repo.configure(UNIT + SMOKE)
    task = repo.task("feature", WORK)
    repo.land("feature")
    task.git("reset", "--hard", "main")
    task.commit({"other-way.txt": "x"})
    assert repo.land("feature").verdict == LANDED
    assert not repo.has("feature.txt")


def test_a_post_merge_check_that_fails_once_rolls_nothing_back(repo, tmp_path):
    flaky = f"echo >> {tmp_path}/runs; test $(wc -l < {tmp_path}/runs) != 1"
    repo.configure(UNIT + f'[checks.smoke]\nrun = "{flaky}"\nstage = "post-merge"\nretries = 0\n')
    repo.branch("cart", {"cart.txt": "x"})
    ran = repo.land("cart")
    assert ran.verdict == LANDED
    assert "flaky" in ran.json["warnings"][0]
    assert repo.receipts("post-merge")[0]["checks"][0]["flaky"]
    assert runs(tmp_path / "runs") == 2


def test_a_post_merge_failure_that_was_there_before_rolls_nothing_back(repo):
    repo.configure(UNIT + SMOKE, {"old.txt": "LATE"})
    repo.branch("cart", {"cart.txt": "x"})
    ran = repo.land("cart")
    assert ran.verdict == LANDED
    assert "as it did before" in ran.json["warnings"][0]
    assert repo.has("cart.txt")


def test_only_a_rollback_on_request_is_a_persons(repo):
    repo.configure(UNIT + SMOKE)
    repo.branch("late", {"late.txt": "LATE"})
    repo.branch("cart", {"cart.txt": "x"})
    assert repo.land("late").verdict == ROLLED_BACK
    assert repo.receipts("rollback")[0]["by"] == "gitloop"
    assert repo.land("cart").verdict == LANDED
    repo.loop("rollback")
    person = repo.receipts("landing")[0]["by"]
    assert {each["name"]: each["by"] for each in repo.receipts("rollback")} == {"late": "gitloop", "cart": person}


def test_a_commit_made_during_the_post_merge_checks_survives_the_rollback(repo, tmp_path):
    repo.configure(UNIT + f'[checks.smoke]\nrun = "{pause(tmp_path)}; test ! -e bad"\nstage = "post-merge"\n')
    repo.branch("bad", {"bad": "x"})
    lander = repo.spawn("land", "bad")
    wait_for((tmp_path / "begun").exists)
    repo.commit({"direct.txt": "x"})
    (tmp_path / "go").touch()
    assert finish(lander).verdict == ROLLED_BACK
    assert repo.has("direct.txt")
    assert not repo.has("bad")


def test_an_automatic_rollback_that_cannot_move_says_that_the_target_needs_a_person(repo):
    smoke = f"test ! -e bad || {{ echo edit >> {repo.path}/bad; false; }}"
    repo.configure(UNIT + f'[checks.smoke]\nrun = "{smoke}"\nstage = "post-merge"\n')
    repo.branch("bad", {"bad": "x"})
    ran = repo.land("bad")
    assert ran.verdict == ("rollback-failed", "checkout-busy", 3)
    assert "edit" in repo.read("bad")
    assert repo.loop("rollback").verdict == BUSY
    repo.git("restore", "bad")
    repo.sh(ran.json["next"][-1])
    assert not repo.has("bad")


def test_rollback_makes_the_task_again(either):
    repo = either
    task = repo.task("cart", {"cart.txt": "x"}, "--intent", "Add a cart")
    repo.land("cart")
    repo.commit({"unrelated.txt": "x"})
    assert repo.loop("rollback").verdict == ("rolled-back", None, 0)
    assert repo.has("unrelated.txt")
    assert not repo.has("cart.txt")
    assert task.has("cart.txt")
    assert repo.tasks()["cart"]["intent"] == "Add a cart"
    assert repo.land("cart").verdict == LANDED
    assert repo.has("cart.txt")


def test_rolling_back_twice_does_not_take_an_older_landing(repo):
    for name in "ab":
        repo.branch(name, {f"{name}.txt": "x"})
    repo.land("a", "b")
    repo.loop("rollback")
    tip = repo.rev()
    assert repo.loop("rollback").verdict == ("unchanged", None, 0)
    assert repo.rev() == tip
    assert repo.has("a.txt")
    assert repo.loop("escape", "report").data["rollbacks"][0]["name"] == "b"


def test_an_older_landing_is_rolled_back_by_any_of_its_commits(repo):
    inner = repo.branch("a", {"a.txt": "x"})
    repo.branch("b", {"b.txt": "x"})
    repo.land("a", "b")
    assert repo.loop("rollback", inner).status == 0
    assert repo.has("b.txt")
    assert not repo.has("a.txt")


def test_a_revert_that_conflicts_or_fails_its_checks_changes_nothing(repo):
    repo.configure('[checks.unit]\nrun = "test ! -e user || test -e library"\n')
    repo.branch("a", {"a.txt": "one\n"})
    repo.branch("library", {"library": "x"})
    repo.land("a", "library")
    tip = repo.commit({"a.txt": "two\n", "user": "x"})
    ran = repo.loop("rollback", "a")
    assert ran.verdict == ("rollback-failed", "conflict", 3)
    assert ran.result["files"] == ["a.txt"]
    assert repo.loop("rollback", "library").verdict == FAILED_ROLLBACK
    assert repo.rev() == tip
    assert repo.git("status", "--porcelain") == ""
    assert "CONFLICT" in repo.sh(ran.json["next"][0], check=False).out


def test_a_near_miss_of_a_landings_name_is_suggested(repo):
    repo.task("feat-login", {"login.txt": "x"})
    repo.land("feat-login")
    assert 'did you mean "feat-login"?' in repo.loop("rollback", "feat/login").json["error"]["message"]


def test_only_a_landing_can_be_rolled_back(repo):
    tip = repo.commit({"direct.txt": "x"})
    assert [repo.loop("rollback", *rev).status for rev in ([], ["main"], ["nonsense"])] == [2, 2, 2]
    assert repo.rev() == tip


def test_a_rollback_skips_the_guards_and_keeps_the_ledger(repo):
    repo.branch("fix", {CONFIG: UNIT + "# edited\n", ".gitloop/escapes/e1.json": record("e1"), "fix.txt": "x"})
    repo.land("fix", "--approve")
    assert repo.loop("rollback").status == 0
    assert repo.read(CONFIG) == UNIT
    assert repo.has(".gitloop/escapes/e1.json")
    assert not repo.has("fix.txt")
    assert repo.land("fix", "--approve").verdict == LANDED
    assert repo.has("fix.txt")


def test_what_a_task_undid_itself_stays_undone_and_the_rest_stays(either):
    repo = either
    task = repo.task("own", {"a.txt": "x"})
    task.commit({"b.txt": "x"})
    task.git("revert", "--no-edit", "HEAD")
    assert repo.land("own", "--keep").verdict == LANDED
    for change in ({"debug.txt": "x"}, {"debug.txt": None}, {"c.txt": "x"}):
        task.commit(change)
        assert repo.land("own", "--keep").verdict == LANDED
    assert [name for name in repo.files() if name.endswith(".txt")] == ["a.txt", "app.txt", "c.txt"]
    assert "Revert" not in repo.git("log", "-1", "--format=%B")
    assert repo.loop("gc").data["removed"] == ["own"]


def test_a_revert_that_was_squashed_with_other_work_is_undone_alone(repo):
    repo.configure('strategy = "squash"\n' + UNIT)
    repo.task("feature", {"feature.txt": "x"})
    repo.land("feature", "--keep")
    mixed = repo.task("mixed", {"other.txt": "x"})
    mixed.git("revert", "--no-edit", "main")
    repo.land("mixed")
    assert repo.land("feature").verdict == LANDED
    assert repo.has("feature.txt")
    assert repo.has("other.txt")


def test_rollback_by_name_never_takes_the_landing_that_a_task_stands_on(repo):
    for name in ("cart", "other"):
        repo.task(name, {f"{name}.txt": "x"})
    repo.land("cart", "other")
    repo.start("empty")
    repo.start("cart")
    assert [repo.loop("rollback", name).status for name in ("empty", "loop/empty", "cart")] == [2, 2, 0]
    assert repo.has("other.txt")
    assert not repo.has("cart.txt")


def test_all_does_not_undo_a_rollback(either):
    repo = either
    task = repo.task("cart", {"cart.txt": "x"})
    repo.land("cart")
    repo.loop("rollback")
    assert "rolled back" in repo.land("--all").json["warnings"][0]
    assert not repo.has("cart.txt")
    task.commit({"fix.txt": "x"})
    assert repo.land("--all").verdict == LANDED
    assert repo.has("cart.txt")


def test_a_fast_forward_that_pushes_the_targets_line_aside(repo):
    repo.loop("init")
    repo.branch("side", {"side.txt": "x"})
    bystander = repo.start("bystander")
    repo.task("x", {"x.txt": "x"})
    repo.land("x")
    bystander.git("merge", "main")
    bystander.commit({"by.txt": "x"})
    repo.loop("rollback")
    repo.sh("git switch side && git merge --no-edit main && git switch main && git merge side")
    assert repo.land("bystander").verdict == LANDED
    assert not repo.has("x.txt")
    assert [receipt["name"] for receipt in repo.loop("log").data["receipts"]] == ["bystander", "side", "x", "x"]
    assert repo.land("x").verdict == LANDED
    assert repo.has("x.txt")


@pytest.mark.parametrize("update", ["merge", "rebase"])
def test_work_comes_back_in_a_bare_repository(repo, home, update):
    home.git("clone", "--bare", "shop", "hub.git")
    hub = home.at("hub.git")
    repo.git("switch", "-c", "feature")
    repo.commit({"work.txt": "x"})
    repo.git("push", hub.path, "feature")
    assert hub.land("feature").verdict == LANDED
    assert hub.loop("rollback").status == 0
    repo.commit({"more.txt": "x"})
    repo.sh(f"git fetch {hub.path} main && git {update} FETCH_HEAD")
    repo.commit({"fix.txt": "x"})
    repo.git("push", "-f", hub.path, "feature")
    assert hub.land("feature").verdict == LANDED
    assert {"work.txt", "more.txt", "fix.txt"} <= set(hub.files())


def test_a_fresh_start_survives_a_merge_before_it_and_a_drop_after_it(repo):
    repo.configure(UNIT + SMOKE)
    task = repo.task("feature", WORK)
    repo.land("feature")
    task.sh("git merge main && git reset --hard main")
    task.commit({"other-way.txt": "x"})
    repo.loop("drop", "feature")
    repo.loop("restore", "feature")
    assert repo.land("feature").verdict == LANDED
    assert not repo.has("feature.txt")


def test_work_that_was_rolled_back_in_two_steps_comes_back(repo):
    task = repo.task("feature", {"f.txt": "one\n"})
    first = repo.land("feature", "--keep").result["commit"]
    task.commit({"f.txt": "two\n"})
    repo.land("feature", "--keep")
    assert repo.loop("rollback").status == repo.loop("rollback", first).status == 0
    task.git("merge", "main")
    task.commit({"fix.txt": "x"})
    assert repo.land("feature").verdict == LANDED
    assert repo.read("f.txt") == "two\n"


def test_post_merge_checks_that_cannot_be_prepared_block_nothing(repo):
    repo.configure(SMOKE)
    task = repo.task("dead", {".gitmodules": '[submodule "lib"]\npath = lib\nurl = ./nowhere\n'})
    task.sh(f"mkdir lib && git update-index --add --cacheinfo 160000,{'1' * 40},lib && git commit -qm Dead")
    ran = repo.land("dead", "--keep")
    assert ran.verdict == LANDED
    assert "could not run" in ran.json["warnings"][-1]
    assert repo.loop("status").status == repo.loop("rollback").status == 0


def test_a_task_that_landed_inside_another_comes_back_alone(either):
    repo = either
    repo.task("a", {"a.txt": "x"})
    repo.task("b", {"b.txt": "x"}, "--from", "loop/a")
    repo.land("b")
    repo.loop("rollback")
    assert repo.loop("gc").data["removed"] == []
    assert repo.land("a", "--keep").verdict == LANDED
    assert repo.has("a.txt")
    assert not repo.has("b.txt")
    assert repo.loop("gc").data["removed"] == ["a"]
    assert repo.land("b").verdict == LANDED
    assert repo.has("b.txt")


def test_the_hints_show_restored_work_that_the_worktree_lacks(repo):
    repo.configure('protect = ["feature.txt"]\n' + UNIT + SMOKE)
    task = repo.task("feature", WORK)
    repo.land("feature", "--approve")
    task.git("merge", "main")
    task.commit({"no-fix.txt": "x"})
    assert "+feature" in repo.sh(repo.land("feature").json["next"][0]).out
    ran = repo.land("feature", "--approve")
    assert ran.verdict == ROLLED_BACK
    assert not task.has("marker.txt")
    repo.sh(ran.json["next"][0])
    task.commit({"marker.txt": None})
    assert repo.land("feature", "--approve").verdict == LANDED
    assert repo.has("feature.txt")


def test_a_plain_merge_warns_that_reverted_work_stays_out(repo):
    repo.loop("init")
    task = repo.task("feature", WORK)
    repo.land("feature")
    repo.loop("rollback")
    task.commit({"fix.txt": "x"})
    assert "Next: git loop land feature" in repo.sh("git merge --no-edit loop/feature").err


def test_a_rollback_is_not_rolled_back_and_a_landing_that_is_gone_is_left_alone(repo):
    for name in "ab":
        repo.branch(name, {f"{name}.txt": "x"})
    repo.land("a", "b")
    again = repo.loop("rollback", repo.loop("rollback").result["commit"])
    assert (again.code, again.json["next"]) == ("not-a-landing", ["git loop land b"])
    tip = repo.commit({"a.txt": None})
    assert (repo.loop("rollback", "a").verdict, repo.rev()) == (("unchanged", None, 0), tip)


def test_a_revert_does_not_land_on_a_red_target_or_without_a_verdict(repo):
    repo.branch("cart", {"cart.txt": "x"})
    repo.land("cart")
    repo.commit({"bad.txt": "BROKEN"})
    ran = repo.loop("rollback")
    assert (ran.verdict, "fails on main as it is" in ran.result["message"]) == (FAILED_ROLLBACK, True)
    tip = repo.configure('[checks.unit]\nrun = ["no-such-program"]\n')
    assert (repo.loop("rollback").verdict, repo.rev()) == (("deferred", "check-error", 3), tip)


def test_a_rollback_waits_for_the_queue_and_takes_what_was_meant(repo, tmp_path):
    repo.configure(f'[checks.unit]\nrun = "test ! -e b.txt || {{ {pause(tmp_path)}; }}"\n')
    for name in "ab":
        repo.branch(name, {f"{name}.txt": "x"})
    repo.land("a")
    landing = repo.spawn("land", "b")
    wait_for((tmp_path / "begun").exists)
    rollback = repo.spawn("rollback")
    assert "waiting for the queue" in rollback.stderr.readline()
    (tmp_path / "go").touch()
    assert (finish(landing).status, finish(rollback).status) == (0, 0)
    assert (repo.has("a.txt"), repo.has("b.txt")) == (False, True)


@pytest.mark.parametrize("make", ["task", "branch"])
def test_what_is_suggested_after_a_rollback_leads_to_the_work_and_does_not_land_it_again(repo, make):
    repo.configure(UNIT + SMOKE)
    getattr(repo, make)("cart", {"late.txt": "LATE"})
    ran = repo.land("cart")
    tip = repo.rev()
    assert repo.sh(" && ".join([*ran.json["next"], "cat late.txt"]), check=False).out.endswith("LATE")
    assert (ran.verdict, repo.rev()) == (ROLLED_BACK, tip)


def test_a_post_merge_check_that_could_not_run_before_the_landing_rolls_nothing_back(repo):
    repo.configure(f'{UNIT}[checks.smoke]\nrun = ["./smoke"]\nstage = "post-merge"\n')
    repo.branch("cart", {"smoke": "#!/bin/sh\nexit 1\n"})
    ran = repo.land("cart", "--approve")
    assert (ran.verdict, "could not run on the commit before" in ran.json["warnings"][0]) == (LANDED, True)


def test_a_shallow_clone_that_lacks_the_landing_says_so(repo, clone):
    repo.branch("cart", {"cart.txt": "x"})
    repo.land("cart", "--push")
    repo.commit({"later.txt": "x"})
    repo.git("push", "-q", "origin", "main")
    shallow = clone("shallow", "--depth=1")
    assert shallow.loop("rollback").code == "shallow-clone"
    shallow.loop("sync")
    assert [shallow.loop("rollback", *name).code for name in ([], ["cart"])] == ["shallow-clone"] * 2
