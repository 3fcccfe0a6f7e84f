"""sync, land --push and the rebase strategy."""

import pytest
from harness import BUSY, FAILED, LANDED, LINES, ROLLED_BACK, SMOKE, UNIT, finish, pause, runs, wait_for
from ledgers import landed

pytestmark = pytest.mark.slow

NOTES = "refs/notes/gitloop/receipts"
PROTECT = (
    '#!/bin/sh\nwhile read a b ref; do [ $ref != refs/heads/main ] || { echo "main is protected"; exit 1; }; done\n'
)


def names(folder, kind="landing"):
    return sorted(each["name"] for each in folder.receipts(kind))


def push(repo, name, files=None, *options):
    repo.branch(name, files or {name: "x"})
    return repo.land(name, "--push", *options)


def test_two_clones_that_both_wrote_keep_everything(repo, clone):
    repo.configure(UNIT + SMOKE)
    other, origin = clone("other"), repo.at("../origin.git")
    first = landed(repo, "a", {"a": "x"})["commit"]
    repo.git("push", "-q", "origin", "main")
    other.git("pull", "-q")
    other.git("notes", "--ref=gitloop/receipts", "add", "-m", "not even JSON", first)  # the same note, laid out flat
    other.branch("b", {"b.txt": "LATE"})
    assert other.land("b").verdict == ROLLED_BACK
    other.git("config", "--add", "remote.origin.fetch", "+refs/notes/*:refs/notes/*")
    assert repo.loop("sync").data["receipts"] == {"received": 0, "sent": 2, "unsent": 0}  # with its post-merge run
    before = origin.rev(NOTES)
    assert other.loop("sync").data["receipts"] == {"received": 2, "sent": 4, "unsent": 0}
    assert repo.loop("sync").data["escapes"]["received"] == 1
    assert repo.rev(NOTES) == other.rev(NOTES) == origin.rev(NOTES)
    assert origin.git("merge-base", before, NOTES) == before
    assert len(repo.git("notes", "--ref=gitloop/receipts", "show", first).splitlines()) == 3
    assert origin.refs("refs/notes") == ["refs/notes/gitloop/escapes", NOTES]
    assert not origin.refs()
    assert repo.loop("show", "b").status == repo.loop("escape", "report").status == 0  # of commits that it lacks
    assert any("fetch drops" in each["message"] for each in other.loop("doctor").data["findings"])
    repo.git("notes", "--ref=gitloop/receipts", "remove", first)
    assert repo.loop("sync").data["receipts"]["received"] == 3


def test_sync_in_a_fresh_clone_with_read_only_access(repo, clone):
    assert push(repo, "a").verdict == LANDED
    repo.write({"../origin.git/hooks/pre-receive": "#!/bin/sh\necho Permission denied; exit 1\n"})
    fresh = clone("fresh")
    ran = fresh.loop("sync")
    assert (ran.status, ran.json["warnings"]) == (0, [])
    assert fresh.loop("show").data["intact"]
    landed(fresh, "b", {"b": "x"})
    ran = fresh.loop("sync")
    assert ran.status == 0
    assert ran.data["receipts"]["unsent"] == 1
    assert "Permission denied" in ran.json["warnings"][0]
    assert 'did you mean "origin"' in fresh.loop("sync", "orgin").json["error"]["message"]
    assert fresh.text("sync", "--", "--upload-pack=touch x:").status == 2
    fresh.git("remote", "set-url", "origin", "../gone")
    assert (ran := fresh.loop("sync")).status == 3
    assert ran.code == "remote-failed"


def test_sync_retries_a_lost_race(repo, clone):
    other = clone("other")
    landed(repo, "a", {"a": "x"})
    landed(other, "b", {"b": "x"})
    rival = f"#!/bin/sh\nmkdir ~/raced 2>/dev/null && (unset GIT_DIR; cd {other.path}; gitloop sync) >&2\n"
    repo.write({"../receive": rival + 'exec git receive-pack "$@"\n'})
    repo.git("config", "remote.origin.receivepack", repo.path.parent / "receive")
    assert repo.loop("sync").data["receipts"] == {"received": 1, "sent": 1, "unsent": 0}
    assert names(repo.at("../origin.git")) == ["a", "b"]


def test_a_push_is_checked_again_if_the_remote_moved(repo, clone, tmp_path):
    slow = f"test ! -e slow || {{ {pause(tmp_path)}; }}; test ! -e slow -o ! -e clash"
    repo.configure(f'[checks.unit]\nrun = "{slow}"\nretries = 0\n')
    repo.git("push", "-q", "origin", "main")
    other, origin = clone("other"), repo.at("../origin.git")
    repo.task("slow", {"slow": "x"})
    lander = repo.spawn("land", "slow", "--push")
    wait_for((tmp_path / "begun").exists)
    assert push(other, "clash").verdict == LANDED
    (tmp_path / "go").touch()
    assert finish(lander).verdict == FAILED
    assert runs(tmp_path / "begun") == 2
    assert repo.rev() == origin.rev() == other.rev()
    assert repo.has("clash")
    assert names(repo) == ["clash"]


def test_a_protected_branch_loses_nothing_and_the_other_route_works(repo, clone):
    repo.write({"../origin.git/hooks/pre-receive": PROTECT})
    origin, before = repo.at("../origin.git"), repo.rev()
    repo.task("a", {"a": "x"})
    ran = repo.land("a", "--push")
    assert ran.verdict == ("deferred", "push-refused", 3)
    assert "main is protected" in ran.result["message"]
    assert "pull request" in ran.result["message"]
    assert repo.rev() == origin.rev() == before
    assert "a" in repo.tasks()
    assert not repo.receipts()
    assert not origin.refs("refs/notes")
    assert not repo.refs("refs/gitloop/journal")
    assert "--push" in repo.tasks()["a"]["next"]
    repo.sh(ran.json["next"][0])
    (receipt,) = origin.receipts("proposal")
    assert origin.rev("loop/a") == receipt["commit"]
    assert receipt["checks"][0]["cached"]


def test_a_pre_push_hook_that_refuses_is_heard(repo, clone):
    repo.write({".git/hooks/pre-push": "#!/bin/sh\necho lint is red; exit 1\n"})
    ran = push(repo, "a")
    assert ran.verdict == ("deferred", "push-refused", 3)
    assert ran.result["message"].endswith("lint is red")


def test_only_gated_work_goes_along(repo, clone):
    origin = repo.at("../origin.git")
    landed(repo, "local", {"local": "x"})
    assert push(repo, "a").verdict == LANDED
    assert names(origin) == ["a", "local"]
    landed(repo, "private", {"private": "x"})
    assert repo.loop("rollback", "local").status == 0
    assert {"local", "private"}.isdisjoint(origin.files())
    repo.git("reset", "-q", "--hard", "origin/main")
    repo.commit({"direct": "x"})
    ran = push(repo, "b")
    assert ran.verdict == ("deferred", "unpushed", 3)
    assert "direct" not in origin.files()
    repo.sh(" && ".join(ran.json["next"]))
    assert {"direct", "b"} <= set(origin.files())
    assert repo.loop("verify").status == 0


def test_what_was_removed_from_the_remote_is_not_pushed_again(repo, clone):
    push(repo, "secret")
    repo.at("../origin.git").git("branch", "-f", "main", "main~")
    assert push(repo, "b").verdict == ("deferred", "unpushed", 3)


def test_rollback_neither_guesses_nor_hides_what_the_remote_has(repo, clone):
    other = clone("other")
    landed(repo, "a", {"a": "x"})
    repo.git("push", "-q", "origin", "main")
    assert "origin has the landing too" in repo.loop("rollback").json["warnings"][0]
    repo.git("push", "-q", "origin", "main")
    push(other, "b")
    repo.git("pull", "-q", "origin", "main")
    assert repo.loop("rollback").json["next"] == ["git loop sync"]


def test_an_integration_branch_can_take_in_the_ledger_of_main(repo):
    repo.git("branch", "next")
    landed(repo, "x", {"x": "x"})
    repo.loop("rollback")
    assert repo.land("x").status == 0
    assert repo.land("main", "--target", "next").verdict == LANDED


def test_a_push_that_is_cut_off_cannot_arrive_later(repo, clone):
    origin = repo.at("../origin.git")
    waits = "grep -q heads/main || exit 0; kill $(cat ~/link); until [ -e ~/go ]; do sleep 0.02; done"
    repo.write({"../origin.git/hooks/pre-receive": f"#!/bin/sh\n{waits}\n"})
    # A link that can drop while the server goes on.
    link = """#!/bin/sh
    fifo=$(mktemp -u ~/fifo.XXXX); mkfifo $fifo; exec 3<&0; echo $$ > ~/link
    { trap '' PIPE; git receive-pack "$@"; echo >> ~/served; } <&3 > $fifo 2>/dev/null &
    exec cat $fifo
    """
    repo.write({"../link": link.replace("    ", "")})
    repo.git("config", "remote.origin.receivepack", repo.path.parent / "link")
    assert push(repo, "a").verdict == ("deferred", "remote-failed", 3)
    repo.write({"../home/go": ""})
    wait_for(lambda: runs(repo.path / "../home/served") == 2)
    assert origin.rev() == repo.rev()
    assert not origin.receipts()
    assert not repo.refs("refs/gitloop/journal")


def test_a_busy_checkout_or_a_remote_out_of_reach_pushes_nothing(repo, clone):
    origin, before = repo.at("../origin.git"), repo.rev()
    repo.write({"a": "mine"})
    assert push(repo, "a").verdict == BUSY
    assert origin.rev() == before
    assert repo.read("a") == "mine"
    repo.git("remote", "set-url", "origin", "../gone")
    assert push(repo, "b").verdict == ("deferred", "remote-failed", 3)
    assert repo.land("b").verdict == LANDED


def test_a_landing_stands_if_the_checkout_gets_in_the_way_during_the_push(repo, clone):
    repo.write({".git/hooks/pre-push": "#!/bin/sh\necho mine > a\n"})
    ran = push(repo, "a")
    assert ran.verdict == LANDED
    assert "git pull" in ran.json["warnings"][0]
    assert repo.read("a") == "mine\n"
    assert repo.rev("origin/main") == ran.result["commit"]
    assert names(repo) == ["a"]
    repo.sh("rm a && git merge -q origin/main")
    repo.configure(UNIT + SMOKE)
    repo.git("push", "-q", "--no-verify", "origin", "main")
    repo.write({".git/hooks/pre-push": "#!/bin/sh\ngit commit -q --allow-empty -m Meanwhile\n"})
    assert push(repo, "late", {"late.txt": "LATE"}).verdict == ROLLED_BACK
    assert "late.txt" not in repo.files("origin/main")


def test_rollbacks_of_pushed_landings_are_pushed(repo, clone):
    repo.configure(UNIT + SMOKE)
    repo.git("push", "-q", "origin", "main")
    origin, other = repo.at("../origin.git"), clone("other")
    assert push(repo, "late", {"late.txt": "LATE"}).verdict == ROLLED_BACK
    assert origin.rev() == repo.rev()
    assert push(repo, "a").verdict == push(other, "b").verdict == LANDED
    assert names(origin, "post-merge") == ["a", "b", "late"]
    assert repo.loop("rollback").status == 0
    assert origin.rev() == repo.rev()
    assert repo.has("b")
    assert not repo.has("a")
    assert other.loop("rollback", "a").result["outcome"] == "unchanged"
    assert len(origin.git("notes", "--ref=gitloop/escapes", "list").splitlines()) == 1
    repo.write({"../origin.git/hooks/pre-receive": PROTECT})
    ran = repo.loop("rollback", "b")
    assert ran.verdict == ("deferred", "push-refused", 3)
    assert repo.has("b")
    repo.sh(ran.json["next"][0])
    assert not repo.has("b")
    assert "b" in origin.files()


@pytest.mark.parametrize("point", ["before 1 push --atomic", "after 1 push --atomic", "after 1 read-tree -m -u"])
def test_a_killed_push_lands_once(repo, clone, crash, point):
    origin = repo.at("../origin.git")
    repo.task("a", {"a": "x"})
    crash(point, "land", "a", "--push")
    repo.loop("status")
    assert repo.rev() == origin.rev()
    assert repo.has("a") == point.startswith("after")
    assert names(repo) == names(origin)
    assert repo.land("a", "--push").status == 0
    assert repo.loop("sync").status == 0
    assert names(origin) == ["a"]
    assert not repo.git("status", "--porcelain")
    assert not repo.refs("refs/gitloop/journal")


def test_three_clones_push_at_once_and_a_fourth_verifies_it_all(repo, clone):
    repo.configure(UNIT + SMOKE)
    repo.git("push", "-q", "origin", "main")
    clones, wanted = {name: clone(name) for name in "abc"}, []
    for name, each in clones.items():
        for number in range(4):
            each.branch(f"{name}{number}", {f"{name}{number}.txt": "BROKEN" if number == 2 else "fine"})
            wanted += [f"{name}{number}"] * (number != 2)
    script = "for n in 0 1 2 3; do gitloop land $0$n --push; done"
    for lander in [each.launch(["sh", "-c", script, name]) for name, each in clones.items()]:
        finish(lander)
    fresh = clone("fresh")
    assert fresh.loop("verify", f"{repo.rev()}..").status == 1
    assert fresh.loop("sync").status == 0
    ran = fresh.loop("verify", f"{repo.rev()}..")
    assert (ran.status, ran.data["commits"]) == (0, 9)
    assert names(fresh) == names(fresh, "post-merge") == wanted
    assert [name[:-4] for name in fresh.files() if name.endswith(".txt") and name != "app.txt"] == wanted


def test_rebase_keeps_each_commit_and_rolls_back_and_returns_whole(repo):
    base = repo.configure('strategy = "rebase"\n' + UNIT)
    task = repo.start("t")
    task.sh("echo 1 > one && git add . && git commit -qsm One --author 'A <a@example.com>' --date '1700000000 -0330'")
    task.commit({"two": "2"}, "Two")
    repo.branch("other", {"other": "x"})
    receipt = repo.land("other", "t").data["results"][1]["receipt"]
    assert repo.git("log", "--format=%s %an", f"{base}..").split("\n")[:2] == ["Two Test", "One A"]
    assert repo.git("log", "-1", "--format=%ad %(trailers:keyonly,separator=%x20)", "--date=raw", "main~") == (
        "1700000000 -0330 Signed-off-by Gitloop-Receipt"
    )
    assert not repo.git("rev-list", "--merges", "main")
    assert repo.loop("show", "main~").data["receipt"]["id"] == receipt
    assert repo.loop("status").data["ungated"][0]["commit"] == base
    assert len(repo.loop("log").data["receipts"]) == 2
    assert repo.loop("verify", f"{base}..main~").status == 0
    assert repo.loop("rollback", "main~").status == 0
    assert not repo.has("one")
    assert not repo.has("two")
    repo.at("../shop.loop/t").commit({"three": "3"})
    assert repo.land("t").verdict == LANDED
    assert all(map(repo.has, ("one", "two", "three", "other")))
    assert repo.loop("verify", f"{base}..").data["gaps"] == []
    assert repo.git("fsck", "--strict", "--no-dangling") == ""


def test_rebase_lands_a_branch_that_resolved_a_conflict_in_a_merge(repo):
    repo.configure('strategy = "rebase"\n' + UNIT)
    task = repo.task("t", {"first": "x"})
    task.commit({"app.txt": LINES + "mine\n"}, "Mine")
    repo.commit({"app.txt": LINES + "theirs\n"})
    task.git("merge", "main", check=False)
    task.commit({"app.txt": LINES + "both\n"})
    assert repo.land("t", "--keep").verdict == LANDED
    assert repo.read("app.txt") == LINES + "both\n"
    task.commit({"more": "x"}, "More")
    assert repo.land("t").verdict == LANDED
    assert repo.git("log", "-2", "--format=%s").split() == ["More", "Mine"]


def test_a_fetch_that_was_cut_short_is_made_again(repo, clone):
    repo.git("push", "-q", "origin", "main")
    other = clone("other")
    for each, name in ((other, "one"), (other, "two"), (repo, "ours")):
        each.branch(name, {name: "x"})
        each.land(name)
    other.loop("sync")
    repo.sh(f"git -C {other.path} cat-file commit refs/notes/gitloop/receipts | git hash-object -w -t commit --stdin")
    assert repo.loop("sync").status == 0
    assert sorted(each["name"] for each in repo.receipts()) == ["one", "ours", "two"]


def test_a_rollback_that_stays_here_says_that_the_remote_has_moved_on(repo, clone):
    other = clone("other")
    assert push(repo, "a").verdict == LANDED
    other.sh("git pull -q && git commit -q --allow-empty -m Later && git push -q")
    repo.git("fetch", "-q")
    assert "has moved on. Pull" in repo.loop("rollback", "--no-push").json["warnings"][-1]


def test_a_rollback_is_pushed_though_local_edits_keep_the_target_here_behind(repo, clone):
    other = clone("other")
    assert push(repo, "a").verdict == LANDED
    other.git("pull", "-q")
    other.commit({"app.txt": "theirs"})
    other.git("push", "-q")
    repo.write({"app.txt": "uncommitted"})
    assert repo.loop("rollback").status == 0
    assert ("a" in repo.at("../origin.git").files(), repo.read("app.txt")) == (False, "uncommitted")


@pytest.mark.parametrize(
    ("rewrite", "outcome"),
    [("git rebase -qf --onto top main^", "rolled-back"), ("git reset -q --hard top", "rollback-failed")],
)
def test_a_rollback_looks_for_the_landing_again_on_a_remote_that_was_rewritten(repo, clone, rewrite, outcome):
    other = clone("other")
    other.branch("top", {"top": "x"})
    assert push(repo, "a").verdict == LANDED
    other.sh(f"git pull -q && {rewrite} && git push -qf")
    ran = repo.loop("rollback")
    assert ran.result["outcome"] == outcome
    assert {"a", "top"} & set(repo.at("../origin.git").files()) == {"top"}


def test_a_remote_that_takes_no_notes_gets_nothing_and_the_way_on_lands_here(repo, clone):
    repo.write({"../origin.git/hooks/update": '#!/bin/sh\ncase $1 in refs/notes/*) echo "no $1"; exit 1; esac\n'})
    before = repo.rev()
    ran = push(repo, "a")
    assert (ran.result["code"], ran.result["next"]) == ("push-refused", ["git loop land a"])
    assert repo.rev() == repo.at("../origin.git").rev() == before


def test_a_post_merge_receipt_that_the_remote_refuses_is_sent_by_sync(repo, clone):
    repo.configure(UNIT + SMOKE)
    repo.git("push", "-q", "origin", "main")
    hook = "../origin.git/hooks/pre-receive"
    repo.write({hook: "#!/bin/sh\ngrep -q refs/heads/main\n"})
    ran = push(repo, "a")
    assert (ran.verdict, "only here until `git loop sync`" in ran.json["warnings"][0]) == (LANDED, True)
    repo.write({hook: None})
    repo.loop("sync")
    assert names(repo.at("../origin.git"), "post-merge") == ["a"]


def test_a_comment_needs_a_forge(repo, clone):
    landed(repo, "a", {"a": "x"})
    assert repo.loop("escape", "report", "main^..main", "--comment").code == "forge-failed"
