import os

import pytest
from harness import BUSY, CONFIG, FAILED, LANDED, LINES, SMOKE, UNIT, finish, pause, wait_for


def test_landing_merges_writes_a_receipt_and_removes_the_task(repo):
    base, task = repo.rev(), repo.task("cart", {"cart.txt": "cart\n"}, "--intent", "Add a cart")
    head = task.rev("HEAD")
    ran = repo.land("cart")
    (receipt,) = repo.receipts()
    assert ran.verdict == LANDED
    assert (ran.result["commit"], ran.result["receipt"], ran.result["files"]) == (
        repo.rev(),
        receipt["id"],
        ["cart.txt"],
    )
    assert repo.git("log", "-1", "--format=%P|%s") == f"{base} {head}|Land cart: Add a cart"
    assert repo.git("log", "-1", "--format=%(trailers:key=Gitloop-Receipt,valueonly)") == receipt["id"]
    assert repo.read("cart.txt") == "cart\n"
    assert repo.git("status", "--porcelain") == ""
    assert not task.path.exists()
    assert repo.refs("refs/heads") == ["refs/heads/main"]
    assert repo.refs() == []
    assert repo.git("fsck", "--strict", "--no-dangling") == ""


def test_squash_makes_one_commit_and_keeps_the_originals(repo):
    base = repo.configure('strategy = "squash"\n' + UNIT)
    task = repo.start("cart")
    task.write({"a.txt": "a"})
    task.sh("git add -A && git commit -qm First --author 'Agent <agent@example.com>'")
    head = task.commit({"b.txt": "b"}, "Second")
    assert repo.land("cart").verdict == LANDED
    assert repo.git("log", "-1", "--format=%P %an") == f"{base} Agent"
    assert "First\n\nSecond\n\nCo-authored-by: Test" in repo.git("log", "-1", "--format=%B")
    repo.sh("git reflog expire --expire=now --all && git gc -q --prune=now")
    assert repo.show("b.txt", head) == "b"


def test_a_kept_task_goes_on_after_a_squash(repo):
    repo.configure('strategy = "squash"\n' + UNIT)
    task = repo.task("cart", {"cart.txt": "one\n"})
    assert repo.land("cart", "--keep").verdict == LANDED
    assert repo.land("cart", "--keep").verdict == ("unchanged", None, 0)
    task.commit({"cart.txt": "two\n"})
    assert repo.land("cart").verdict == LANDED
    assert repo.show("cart.txt") == "two"


def test_a_failing_change_is_rejected_with_its_output(repo):
    before, task = repo.rev(), repo.task("bad", {"bad.txt": "BROKEN here\n"})
    ran = repo.land("bad")
    assert ran.verdict == FAILED
    assert ran.json["ok"] is False
    assert ran.code == "check-failed"
    assert "bad.txt:1:BROKEN here" in ran.result["output"]
    assert repo.rev() == before
    assert task.has("bad.txt")
    assert repo.receipts() == []
    assert [each["id"] for each in repo.receipts("judgement")] == [ran.result["receipt"]]


def test_changes_that_pass_alone_and_fail_together_name_the_other_half(repo):
    files = {"shop.py": "def price(): pass\n", "main.py": ""}
    repo.configure('[checks.unit]\nrun = "python main.py"\nretries = 0\n', files)
    repo.task("rename", {"shop.py": "def cost(): pass\n"})
    repo.task("docs", {"docs.md": "words\n"})
    repo.task("cart", {"main.py": "import shop\nshop.price()\n"})
    assert repo.loop("check", "cart").verdict == ("passed", None, 0)
    ran = repo.text("land", "rename", "docs", "cart")
    assert ran.status == 1
    assert "(it passes on cart alone)" in ran.out
    assert "no attribute 'price'" in ran.out
    assert ran.out.index("began: rename") < ran.out.index("began: docs")


def test_a_conflict_names_the_files_and_the_landing(repo):
    for name in ("first", "second"):
        repo.task(name, {"app.txt": LINES.replace("line 1\n", f"{name}\n")})
    repo.task("other", {"other.txt": "x"})
    results = repo.land("first", "other", "second").data["results"]
    assert [(r["name"], r["code"]) for r in results] == [("first", None), ("other", None), ("second", "conflict")]
    assert results[2]["files"] == ["app.txt"]
    assert [each["name"] for each in results[2]["landed_since"]] == ["first"]
    assert "stopped (conflict)" in repo.sh(results[2]["next"][0], check=False).out


def test_check_changes_nothing_and_land_reuses_its_pass(repo):
    before = repo.rev()
    task = repo.task("cart", {"cart.txt": "x"})
    assert task.loop("check").verdict == ("passed", None, 0)
    assert repo.rev() == before
    assert repo.receipts() == []
    assert repo.land("cart").result["checks"][0]["cached"] is True


def test_a_task_without_commits_is_unchanged(repo):
    repo.configure(UNIT + SMOKE)
    task = repo.start("idle")
    tip = repo.commit({"other.txt": "LATE\n"})
    assert repo.land("idle").verdict == ("unchanged", None, 0)
    assert repo.rev() == tip
    assert task.path.exists()
    assert repo.receipts() == []


@pytest.mark.parametrize(
    "mess",
    ["echo edit >> app.txt", "echo new > new.txt", "git checkout -q --detach", "git merge -q --no-commit --no-ff side"],
)
def test_uncommitted_work_is_refused(repo, mess):
    repo.branch("side", {"side.txt": "x"})
    before, task = repo.rev(), repo.task("cart", {"cart.txt": "x"})
    task.sh(mess)
    assert repo.land("cart").verdict == ("rejected", "uncommitted", 1)
    assert repo.rev() == before


def test_the_hint_for_uncommitted_work_can_be_run(repo):
    repo.start("cart", "--intent", "it's $(touch pwned)").write({"new file.txt": "x"})
    ran = repo.land("cart")
    assert ran.result["files"] == ["new file.txt"]
    repo.sh(ran.json["next"][0])
    assert repo.land("cart").verdict == LANDED
    assert "pwned" not in repo.files()
    assert "new file.txt" in repo.files()


def test_a_plain_branch_lands_and_is_never_deleted(repo):
    head = repo.branch("feature/x", {"x.txt": "x"})
    repo.branch("loop/mine", {"y.txt": "y"})
    assert repo.land("feature/x", "loop/mine").status == 0
    repo.loop("gc")
    assert repo.rev("feature/x") == head
    assert "refs/heads/loop/mine" in repo.refs("refs/heads")


def test_the_task_stays_for_a_caller_who_stands_in_it(repo):
    task = repo.task("cart", {"deep/cart.txt": "x"})
    assert task.at("deep").land().verdict == LANDED
    assert task.has("deep/cart.txt")
    assert repo.loop("gc").data["removed"] == ["cart"]


def test_the_pinned_commit_lands_and_later_work_stays(repo, tmp_path):
    repo.configure(f'[checks.unit]\nrun = "{pause(tmp_path)}"\n')
    task = repo.task("cart", {"cart.txt": "x"})
    lander = repo.spawn("land", "cart")
    wait_for((tmp_path / "begun").exists)
    later = task.commit({"later.txt": "unchecked"})
    (tmp_path / "go").touch()
    assert finish(lander).verdict == LANDED
    assert "later.txt" not in repo.files()
    assert task.rev("HEAD") == later


def test_all_lands_every_task_and_the_highest_status_wins(repo):
    repo.task("bad", {"bad.txt": "BROKEN"})
    repo.task("good", {"good.txt": "x"})
    repo.task("busy", {"mine.txt": "x"})
    repo.write({"mine.txt": "untracked"})
    ran = repo.land("--all")
    assert [result["outcome"] for result in ran.data["results"]] == ["rejected", "landed", "deferred"]
    assert (ran.status, ran.code) == (3, "checkout-busy")


def test_a_red_target_blames_nobody_and_a_repair_lands(repo):
    red = repo.commit({"old.txt": "BROKEN"})
    repo.task("innocent", {"new.txt": "x"})
    assert repo.land("innocent").verdict == ("deferred", "target-red", 3)
    assert repo.rev() == red
    assert repo.receipts("judgement") == []
    repo.task("repair", {"old.txt": "mended"})
    assert [result["outcome"] for result in repo.land("repair", "innocent").data["results"]] == ["landed", "landed"]


@pytest.mark.parametrize(("move", "verdict"), [("fine", LANDED), ("CLASH", FAILED)])
def test_the_target_moves_during_the_checks(repo, tmp_path, move, verdict):
    repo.configure(f'[checks.unit]\nrun = "{pause(tmp_path)}; ! (test -e cart.txt && grep CLASH *.txt)"\n')
    repo.task("cart", {"cart.txt": "x"})
    lander = repo.spawn("land", "cart")
    wait_for((tmp_path / "begun").exists)
    moved = repo.commit({"direct.txt": move})
    (tmp_path / "go").touch()
    assert finish(lander).verdict == verdict
    assert repo.rev("main^" if verdict == LANDED else "main") == moved
    assert [receipt["checked_tree"] for receipt in repo.receipts()] == [repo.rev("main^{tree}")] * (verdict == LANDED)


def test_a_target_that_is_rewound_during_the_checks_stays_rewound(repo, tmp_path):
    kept = repo.configure(f'[checks.unit]\nrun = "{pause(tmp_path)}"\n')
    repo.task("cart", {"cart.txt": "x"})
    repo.commit({"mistake.txt": "x"})
    lander = repo.spawn("land", "cart")
    wait_for((tmp_path / "begun").exists)
    repo.git("reset", "--hard", kept)
    (tmp_path / "go").touch()
    assert finish(lander).verdict == LANDED
    assert repo.rev("main^") == kept
    assert not repo.has("mistake.txt")


def test_local_files_survive_a_landing_and_a_rollback(repo):
    repo.commit({"staged.txt": "1\n", "unstaged.txt": "1\n"})
    repo.task("cart", {"cart.txt": "x", "app.txt": "new\n"})
    repo.write({"staged.txt": "2\n", "added.txt": "2\n"})
    repo.git("add", "-A")
    repo.write({"staged.txt": "3\n", "unstaged.txt": "2\n", "untracked.txt": "u", ".env": "SECRET=1", "build/x": "b"})
    before = repo.state()
    assert repo.land("cart").verdict == LANDED
    assert repo.state() == before | {"files": before["files"] | {"cart.txt": b"x", "app.txt": b"new\n"}}
    assert repo.loop("rollback").status == 0
    assert repo.state() == before


@pytest.mark.parametrize(
    ("mess", "blocking"),
    [
        ("echo mine >> app.txt", "app.txt"),
        ("echo mine >> app.txt && git add app.txt", "app.txt"),
        ("git update-index --assume-unchanged app.txt && echo mine >> app.txt", "app.txt"),
        ("echo mine > new.txt", "new.txt"),
        ("echo mine > out.log", "out.log"),
        ("mkdir out.log && echo mine > out.log/inside", "out.log/inside"),
        ("echo mine > dir.log", "dir.log"),
    ],
)
def test_local_files_in_the_way_defer_the_landing(repo, mess, blocking):
    task = repo.start("cart")
    task.write({"app.txt": "new\n", "new.txt": "x", "out.log": "x", "dir.log/inside": "x"})
    task.sh("git add -f . && git commit -qm Cart")
    repo.sh(mess)
    tip, before = repo.rev(), repo.state()
    ran = repo.land("cart")
    assert ran.verdict == BUSY
    assert ran.result["files"] == [blocking]
    assert (repo.rev(), repo.state()) == (tip, before)
    assert not repo.has(".git/index.lock")


@pytest.mark.parametrize("operation", ["merge", "rebase", "cherry-pick"])
def test_an_unfinished_operation_in_the_checkout_is_untouched(repo, operation):
    repo.branch("side", {"app.txt": "side\n"})
    repo.task("cart", {"cart.txt": "x"})
    tip = repo.commit({"app.txt": "main\n"})
    assert repo.git(operation, "side", check=False).status == 1
    repo.write({"app.txt": "resolved with care\n"})
    repo.git("add", "app.txt")
    before = repo.state()
    assert repo.land("cart").verdict == BUSY
    assert (repo.rev(), repo.state()) == (tip, before)
    repo.git(operation, "--continue")
    assert repo.land("cart").verdict == LANDED


def test_someone_elses_index_lock_is_left_alone(repo):
    repo.task("cart", {"cart.txt": "x"})
    repo.write({".git/index.lock": ""})
    assert repo.land("cart").verdict == BUSY
    assert repo.has(".git/index.lock")


def test_a_vetoed_move_puts_the_files_back(repo):
    repo.task("cart", {"cart/new.txt": "x", "app.txt": None})
    repo.write({".git/hooks/reference-transaction": "#!/bin/sh\n! grep -q refs/heads/main\n", "mine.txt": "x"})
    tip, before = repo.rev(), repo.state()
    assert repo.land("cart").verdict == ("deferred", "git-failed", 3)
    assert (repo.rev(), repo.state()) == (tip, before)
    assert repo.receipts() == []
    assert not repo.has("cart")


def test_target_checked_out_nowhere(repo):
    repo.task("cart", {"cart.txt": "x"})
    repo.git("switch", "-c", "elsewhere")
    assert repo.land("cart").verdict == LANDED
    assert "cart.txt" in repo.files()
    assert not repo.has("cart.txt")
    assert repo.git("status", "--porcelain") == ""


def test_target_checked_out_in_a_linked_worktree(repo):
    repo.task("cart", {"cart.txt": "x"})
    repo.sh("git switch -c elsewhere && git worktree add ../trunk main")
    assert repo.land("cart").verdict == LANDED
    assert repo.at("../trunk").has("cart.txt")
    assert repo.at("../trunk").git("status", "--porcelain") == ""


def test_bare_repository(repo, home):
    home.git("clone", "--bare", "shop", "hub.git")
    hub = home.at("hub.git")
    assert hub.loop("init").status == 0
    assert hub.task("cart", {"cart.txt": "x"}).path == home.path / "hub.loop/cart"
    assert hub.tasks()["cart"]["ahead"] == 1
    assert hub.land("cart").verdict == LANDED
    assert "cart.txt" in hub.files()
    assert hub.loop("rollback").status == 0
    assert "cart.txt" not in hub.files()


def test_a_task_keeps_the_target_that_it_began_with(repo):
    tip = repo.rev()
    repo.git("branch", "release")
    repo.task("fix", {"fix.txt": "x"}, "--target", "release")
    assert repo.land("fix").verdict == LANDED
    assert repo.rev() == tip
    assert "fix.txt" in repo.files("release")


def test_the_policy_is_the_committed_one(repo):
    repo.task("bad", {"bad.txt": "BROKEN"})
    repo.write({CONFIG: '[checks.unit]\nrun = "true"\n'})
    assert repo.land("bad").verdict == FAILED


def test_landings_and_rollbacks_are_signed_if_git_says_so(repo, home, needs):
    needs("ssh-keygen")
    repo.task("cart", {"cart.txt": "x"})
    home.sh("ssh-keygen -q -t ed25519 -N '' -f key && echo test@example.com $(cat key.pub) > signers")
    repo.sh("git config commit.gpgsign true && git config gpg.format ssh && git config user.signingkey /no/such/key")
    assert repo.land("cart").verdict == ("deferred", "git-failed", 3)
    repo.git("config", "user.signingkey", home.path / "key")
    repo.git("config", "gpg.ssh.allowedSignersFile", home.path / "signers")
    assert repo.land("cart").verdict == LANDED
    assert repo.loop("rollback").status == 0
    repo.git("verify-commit", "main", "main^")


def test_odd_file_names_land(repo):
    names = ["café ☕.txt", "-dash.txt", 'quo"te\n.txt', os.fsdecode(b"latin\xe9.txt"), ":(glob)*.txt"]
    repo.task("odd", dict.fromkeys(names, "x"))
    assert len(repo.land("odd").result["files"]) == len(names)
    assert all(map(repo.has, names))
    assert repo.loop("show", "main").data["intact"]


def test_a_target_that_never_stops_moving_defers_the_change(repo):
    repo.configure(f'[checks.unit]\nrun = "git -C {repo.path} commit -q --allow-empty -m Again"\n')
    repo.branch("cart", {"cart.txt": "x"})
    ran = repo.land("cart", "--no-cache")
    assert (ran.verdict, repo.has("cart.txt")) == (("deferred", "git-failed", 3), False)


def test_check_defers_a_change_whose_isolation_is_not_to_be_had(repo, docker_is_down):
    repo.configure(docker_is_down)
    repo.branch("cart", {"cart.txt": "x"})
    assert repo.loop("check", "cart").result["outcome"] == "deferred"


def test_gc_forgets_what_it_knew_of_a_deleted_branch(repo):
    repo.branch("sly", {"check.sh": "#!/bin/sh\n"})
    assert repo.land("sly").result["outcome"] == "held"
    assert repo.loop("surface", "exclude", "app.txt", "--reason", "Unrelated", "--branch", "sly").status == 0
    assert len(repo.refs()) == 2
    repo.git("branch", "-D", "sly")
    repo.loop("gc")
    assert repo.refs() == []


def test_a_landing_that_was_rolled_back_is_no_suspect(repo):
    repo.task("cart", {"app.txt": LINES.replace("line 1\n", "cart\n")})
    repo.branch("gone", {"app.txt": LINES.replace("line 1\n", "gone\n")})
    repo.land("gone")
    assert repo.loop("rollback", "gone").status == 0
    repo.branch("first", {"app.txt": LINES.replace("line 1\n", "first\n")})
    repo.land("first")
    assert [each["name"] for each in repo.land("cart").result["landed_since"]] == ["first"]
