"""A change brings in only its own commits."""

import json
import time

import pytest
from harness import LANDED, LINES, UNIT
from ledgers import record

pytestmark = [pytest.mark.slow, pytest.mark.turns("shop", "begin")]

STRATEGIES = ["merge", "squash", "rebase"]
CONFLICT = ("rejected", "conflict", 1)
PARENT_CHANGED = ("rejected", "parent-changed", 1)


@pytest.fixture(params=STRATEGIES)
def shop(request, repo):
    repo.configure(f'strategy = "{request.param}"\n{UNIT}')
    return repo


@pytest.fixture(params=["task", "branch"])
def begin(request, repo):
    """Begins the work "cart", as a task or as a plain branch."""

    def make(start="main", *options):
        if request.param == "task":
            return repo.start("cart", *([] if start == "main" else ["--from", start]), *options)
        repo.git("worktree", "add", "-q", "-b", "cart", "../cart", start)
        return repo.at("../cart")

    return make


def ever(repo, rev="main"):
    """Each file that some commit of that history has added."""
    return set(repo.git("log", "-m", "--format=", "--name-only", "--diff-filter=A", rev).split())


def follow(repo, ran):
    (way,) = ran.result["next"]
    return repo.sh(way, check=False)


@pytest.mark.parametrize(
    "loss",
    [
        "git reset -q --hard HEAD~",
        "git rm -q leak.txt && git commit -q --amend -m Clean",
        "git update-ref refs/heads/main HEAD~ && git reset -q --hard",
    ],
)
def test_what_the_target_has_lost_stays_out(shop, begin, loss):
    shop.commit({"leak.txt": "secret", "fine.txt": "x"})
    begin().commit({"cart.txt": "x"})
    shop.sh(loss)
    assert shop.loop("check", "cart").result["files"] == ["cart.txt"]
    ran = shop.land("cart")
    assert (ran.verdict, ran.result["files"]) == (LANDED, ["cart.txt"])
    assert "not its own" in ran.json["warnings"][0]
    assert "leak.txt" not in ever(shop)


@pytest.mark.parametrize("how", ["git merge -q --no-edit main", "git rebase -q main", "git loop update"])
@pytest.mark.parametrize("then", ["true", "git rebase -q main", "git loop update"])
def test_a_lost_commit_that_came_in_later_stays_out(shop, how, then):
    task = shop.task("cart", {"cart.txt": "x"})
    shop.commit({"leak.txt": "secret"})
    task.sh(how)
    task.commit({"more.txt": "x"})
    shop.git("reset", "-q", "--hard", "HEAD~")
    shop.commit({"later.txt": "x"})
    task.write({"notes.txt": "uncommitted"})
    task.sh(then)
    assert task.read("notes.txt") == "uncommitted"
    assert ("leak.txt" in ever(task, "HEAD")) == ("update" not in then)
    task.write({"notes.txt": None})
    assert shop.land("cart").result["files"] == ["cart.txt", "more.txt"]
    assert "leak.txt" not in ever(shop)


@pytest.mark.parametrize("then", [None, {"more.txt": "x"}])
def test_commits_that_were_moved_from_the_target_to_a_branch_land(shop, then):
    shop.commit({"cart.txt": "x"})
    shop.sh("git branch cart && git reset -q --hard HEAD~")
    if then:
        shop.git("switch", "-q", "cart")
        shop.commit(then)
        shop.git("switch", "-q", "main")
    assert shop.land("cart").result["files"] == ["cart.txt", *(then or ())]


@pytest.mark.parametrize("merge", ["--ff-only", "--no-ff"])
def test_an_undone_merge_is_its_branchs_work_and_nobody_elses(shop, merge):
    shop.branch("side", {"side.txt": "x"})
    shop.git("merge", "-q", merge, "side")
    shop.task("cart", {"cart.txt": "x"})
    shop.git("reset", "-q", "--hard", "ORIG_HEAD")
    assert shop.land("cart").result["files"] == ["cart.txt"]
    assert shop.land("side").result["files"] == ["side.txt"]


def test_a_landing_that_was_reset_away_lands_again(shop):
    shop.task("cart", {"cart.txt": "x"})
    shop.land("cart", "--keep")
    shop.git("reset", "-q", "--hard", "HEAD~")
    assert shop.land("cart").result["files"] == ["cart.txt"]


def test_status_forecasts_without_what_is_left_out(shop):
    shop.commit({"app.txt": LINES.replace("line 5\n", "lost\n")})
    shop.task("cart", {"cart.txt": "x"})
    shop.task("needy", {"app.txt": LINES.replace("line 5\n", "mine\n")})
    shop.git("reset", "-q", "--hard", "HEAD~")
    assert shop.tasks()["needy"]["conflicts"] == {"main": ["app.txt"]}
    shop.commit({"app.txt": LINES.replace("line 5\n", "later\n")})
    row = shop.tasks()["cart"]
    assert (row["ahead"], row["conflicts"], row["next"]) == (1, {}, "git loop land cart")


def test_work_that_needs_a_lost_commit_is_repaired_by_hand(shop, begin):
    shop.commit({"leak.txt": "secret", "app.txt": LINES.replace("line 5\n", "lost\n")})
    task = begin()
    task.commit({"cart.txt": "x"})
    head = task.commit({"app.txt": LINES.replace("line 5\n", "mine\n")})
    shop.git("reset", "-q", "--hard", "HEAD~")
    ran = shop.land("cart")
    assert ran.verdict == CONFLICT
    assert follow(shop, ran).status == 1
    task.git("rebase", "--abort")
    assert task.rev("HEAD") == head
    follow(shop, ran)
    task.write({"app.txt": LINES.replace("line 5\n", "mine\n")})
    task.sh("git add -A && git rebase --continue")
    assert shop.land("cart").result["files"] == ["app.txt", "cart.txt"]
    assert "leak.txt" not in ever(shop)


def test_landings_that_a_pull_has_rebased_do_not_come_twice(shop, clone, begin):
    other = clone("other")
    shop.task("first", {"first.txt": "one\n"})
    shop.land("first")
    begin().commit({"first.txt": "two\n"})
    other.commit({"other.txt": "x"})
    other.git("push", "-q")
    shop.git("pull", "-q", "--rebase", "origin", "main")
    before = shop.rev()
    assert shop.land("cart").verdict == LANDED
    assert shop.read("first.txt") == "two\n"
    assert shop.git("rev-list", "--count", "--no-merges", f"{before}..main") == "1"


# The remote


@pytest.mark.parametrize("how", ["begin", "git merge -q --no-edit origin/main", "git rebase -q origin/main"])
def test_a_colleagues_commit_is_not_swallowed(shop, clone, begin, how):
    other = clone("other")
    other.commit({"theirs.txt": "x"})
    other.git("push", "-q")
    shop.git("fetch", "-q")
    task = begin("origin/main" if how == "begin" else "main")
    task.commit({"cart.txt": "x"})
    task.sh("true" if how == "begin" else how)
    assert task.loop("update").result["outcome"] == "unchanged"
    assert shop.land("cart").result["files"] == ["cart.txt"]
    assert "theirs.txt" not in ever(shop)


@pytest.mark.parametrize("checkout", ["main", "--detach"])
def test_work_that_needs_the_colleagues_commit_is_told_to_pull(shop, clone, checkout):
    shop.git("switch", "-q", checkout)
    other = clone("other")
    theirs = other.commit({"theirs.txt": "one\n"})
    other.git("push", "-q")
    shop.git("fetch", "-q")
    shop.task("cart", {"theirs.txt": "two\n"}, "--from", "origin/main")
    ran = shop.land("cart")
    assert ran.verdict == CONFLICT
    follow(shop, ran)
    assert shop.rev() == theirs
    assert shop.land("cart").verdict == LANDED


def purge(other):
    other.sh("git pull -q && git reset -q --hard HEAD~ && git push -q --force")


@pytest.mark.parametrize("command", ["land", "propose"])
def test_a_purged_commit_is_not_pushed_again(shop, clone, begin, command):
    other = clone("other")
    other.commit({"leak.txt": "secret"})
    other.git("push", "-q")
    shop.git("pull", "-q", "origin", "main")
    task = begin()
    task.commit({"cart.txt": "x"})
    purge(other)
    if command == "land":
        shop.sh("git fetch -q && git reset -q --hard origin/main")
    assert shop.loop(command, "cart", *(["--push"] if command == "land" else [])).status == 0
    pushed = ever(shop.at("../origin.git"), "--all")
    assert ("cart.txt" in pushed, "leak.txt" in pushed) == (True, False)


@pytest.mark.parametrize("how", ["git merge -q origin/trunk", "git merge -q origin/trunk && git loop update"])
def test_a_purged_commit_stays_out_if_the_upstream_has_another_name(shop, clone, how):
    other = clone("other")
    shop.git("push", "-q", "-u", "origin", "main:trunk")
    other.sh("git fetch -q && git switch -q trunk")
    other.commit({"leak.txt": "secret"})
    other.git("push", "-q")
    shop.git("fetch", "-q")
    task = shop.start("cart")
    task.sh(how)
    task.commit({"cart.txt": "x"})
    purge(other)
    shop.git("fetch", "-q")
    assert shop.land("cart").result["files"] == ["cart.txt"]
    assert "leak.txt" not in ever(shop)


def test_a_release_that_tracks_mains_upstream_is_no_copy_of_it(release, clone):
    clone("other")
    release.git("branch", "-u", "origin/main", "release")
    assert release.land("main", "--target", "release").result["files"] == ["feature.txt"]


def test_a_purged_landing_does_not_come_back_with_its_own_task(shop, clone):
    other = clone("other")
    task = shop.task("cart", {"leak.txt": "secret"})
    assert shop.land("cart", "--push", "--keep").verdict == LANDED
    purge(other)
    shop.sh("git fetch -q && git reset -q --hard origin/main")
    assert shop.land("cart").result["outcome"] == "unchanged"
    task.commit({"cart.txt": "x"})
    assert shop.land("cart", "--push").result["files"] == ["cart.txt"]
    assert "leak.txt" not in ever(shop)


def test_update_brings_no_purged_commit_that_the_target_here_still_has(shop, clone):
    task = shop.task("cart", {"cart.txt": "x"})
    other = clone("other")
    other.commit({"fine.txt": "x"})
    other.commit({"leak.txt": "secret"})
    other.git("push", "-q")
    shop.git("pull", "-q", "origin", "main")
    purge(other)
    shop.git("fetch", "-q")
    assert task.loop("update").result["files"] == ["fine.txt"]


def test_a_long_lived_branch_is_not_rewritten_for_a_proposal(shop, clone):
    shop.commit({"local.txt": "x"})
    shop.git("branch", "next")
    shop.task("cart", {"cart.txt": "x"}, "--target", "next")
    shop.land("cart")
    assert shop.loop("propose", "next").verdict == ("deferred", "unpushed", 3)


def test_a_fresh_clone_knows_what_was_purged_since(shop, clone):
    other = clone("other")
    other.commit({"leak.txt": "secret"})
    other.git("push", "-q")
    fresh = clone("fresh")
    fresh.git("branch", "keep")
    purge(other)
    fresh.sh("git fetch -q && git reset -q --hard origin/main")
    assert fresh.land("keep").result["outcome"] == "unchanged"


def test_what_was_purged_from_a_pull_request_is_not_pushed_again(shop, clone):
    other = clone("other")
    task = shop.task("cart", {"cart.txt": "x"})
    task.commit({"leak.txt": "secret"})
    shop.loop("propose", "cart")
    other.sh("git fetch -q && git switch -q loop/cart && git reset -q --hard HEAD~ && git push -q --force")
    task.commit({"more.txt": "x"})
    assert shop.loop("propose", "cart").result["files"] == ["cart.txt", "more.txt"]
    assert "leak.txt" not in ever(shop.at("../origin.git"), "loop/cart")


def test_a_pull_request_that_someone_rewrote_is_not_merged_with_its_past(shop, clone):
    other = clone("other")
    task = shop.task("cart", {"cart.txt": "x", "leak.txt": "secret"})
    shop.loop("propose", "cart")
    other.sh("git fetch -q && git switch -q loop/cart && git rm -q leak.txt && git commit -q --amend -m Cart")
    other.git("push", "-q", "--force")
    task.commit({"more.txt": "x"})
    assert follow(shop, shop.loop("propose", "cart")).status == 0
    assert shop.loop("propose", "cart").result["files"] == ["cart.txt", "more.txt"]
    assert "leak.txt" not in ever(shop.at("../origin.git"), "loop/cart")


def test_a_proposal_that_needs_a_commit_of_this_clone_shows_it(repo, clone):
    local = repo.commit({"local.txt": "one\n"})
    repo.task("cart", {"local.txt": "two\n"})
    ran = repo.loop("propose", "cart")
    assert (ran.verdict, follow(repo, ran).out.split()[0]) == (CONFLICT, local[:7])


def test_propose_leaves_out_what_is_only_on_this_clones_target(shop, clone):
    shop.commit({"local.txt": "x"})
    shop.task("cart", {"cart.txt": "x"})
    shop.branch("plain", {"cart.txt": "x"})
    for name, branch in (("cart", "loop/cart"), ("plain", "plain")):
        assert shop.loop("propose", name).result["files"] == ["cart.txt"]
        assert "local.txt" not in ever(shop.at("../origin.git"), branch)


# Other targets


@pytest.fixture
def release(shop):
    shop.git("branch", "release")
    shop.task("old-fix", {"old-fix.txt": "old"}, "--target", "release")
    shop.land("old-fix")
    shop.task("feature", {"feature.txt": "x"})
    shop.land("feature")
    return shop


@pytest.mark.parametrize("first", ["nothing", "land", "rebase", "update"])
def test_a_backport_leaves_main_behind(release, begin, first):
    task = begin()
    task.commit({"fix.txt": "x"})
    if first == "land":
        assert release.land("cart", "--keep").verdict == LANDED
    task.sh({"rebase": "git rebase -q release", "update": "git loop update --target release"}.get(first, "true"))
    assert release.land("cart", "--target", "release").result["files"] == ["fix.txt"]
    assert "feature.txt" not in ever(release, "release")


def test_a_fix_that_was_begun_on_a_release_lands_alone_on_main(release):
    release.task("task", {"task.txt": "x"}, "--target", "release")
    release.branch("plain", {"plain.txt": "x"}, "release")
    ran = release.land("task", "plain", "--target", "main")
    assert [each["files"] for each in ran.data["results"]] == [["task.txt"], ["plain.txt"]]
    assert "old-fix.txt" not in ever(release)


def test_a_backport_that_conflicts_is_repaired_for_its_target(release):
    task = release.task("fix", {"feature.txt": "fixed"})
    ran = release.land("fix", "--target", "release")
    assert ran.verdict == CONFLICT
    assert follow(release, ran).status == 1
    task.sh("git add -A && git rebase --continue")
    assert release.land("fix", "--target", "release").result["files"] == ["feature.txt"]
    assert "Land feature" not in release.git("log", "--format=%s", "release")


def test_main_merged_into_a_release_task_by_mistake(release):
    task = release.task("fix", {"fix.txt": "x"}, "--target", "release")
    task.git("merge", "-q", "--no-edit", "main")
    assert release.land("fix").result["files"] == ["fix.txt"]
    assert "feature.txt" not in ever(release, "release")


@pytest.mark.parametrize("in_a_task", [False, True])
@pytest.mark.parametrize(("source", "target"), [("main", "release"), ("release", "main")])
def test_a_deliberate_merge_lands_whole(release, source, target, in_a_task):
    if in_a_task:
        release.start("sync", "--target", target).git("merge", "-q", "--no-edit", source)
    assert release.land("sync" if in_a_task else source, "--target", target).verdict == LANDED
    assert {"feature.txt", "old-fix.txt"} <= set(release.files(target))


def test_a_person_decides_on_a_merge_of_main_with_work_on_top(release):
    task = release.start("sync", "--target", "release")
    task.git("merge", "-q", "--no-edit", "main")
    task.commit({"fix.txt": "x"})
    assert release.land("sync").verdict == ("held", "merges-branch", 1)
    assert release.land("sync", "--approve").result["files"] == ["feature.txt", "fix.txt"]


# Parents

TAKING_OUT = {
    "amend": "git rm -q secret.txt && git commit -q --amend -m Clean",
    "reset": "git reset -q --hard HEAD~",
    "revert": "git revert --no-edit HEAD",
    "delete": "git rm -q secret.txt && git commit -qm Remove",
}


@pytest.mark.parametrize("lands", [False, True], ids=["waiting", "landed"])
@pytest.mark.parametrize("how", TAKING_OUT)
def test_what_a_parent_has_taken_out_stays_out(shop, begin, how, lands):
    parent = shop.task("parent", {"parent.txt": "x"})
    parent.commit({"secret.txt": "s", "also.txt": "x"})
    begin("loop/parent").commit({"cart.txt": "x"})
    parent.sh(TAKING_OUT[how])
    if lands:
        assert shop.land("parent").verdict == LANDED
    else:
        ran = shop.land("cart")
        assert ran.verdict == PARENT_CHANGED
        assert follow(shop, ran).status == 0
    assert shop.land("cart").verdict == LANDED
    assert {"cart.txt", "parent.txt"} <= set(shop.files())
    assert "secret.txt" not in (ever(shop) if how in ("amend", "reset") else shop.files())


@pytest.mark.parametrize("way", ["update", "parent first", "together", "parent kept"])
def test_a_child_does_not_land_without_a_parent_that_has_fixed_a_typo(shop, way):
    parent = shop.task("parent", {"lib.txt": "one\ntwoo\n"})
    shop.task("child", {"use.txt": "x"}, "--from", "parent")
    parent.write({"lib.txt": "one\ntwo\n"})
    parent.git("commit", "-qam", "Fix a typo", *(["--amend"] if way == "parent kept" else []))
    assert shop.land("child").verdict == PARENT_CHANGED
    if way == "update":
        shop.sh(shop.tasks()["child"]["next"])
    elif way != "together":
        shop.land("parent", "--keep")
        parent.commit({"later.txt": "x"})
    assert shop.land(*(["--all"] if way == "together" else ["child"])).status == 0
    assert (shop.read("lib.txt"), shop.has("use.txt"), shop.has("later.txt")) == ("one\ntwo\n", True, False)


def test_a_child_lands_alone_if_its_parent_has_taken_back_everything(shop):
    parent = shop.task("parent", {"secret.txt": "s"})
    shop.task("child", {"child.txt": "x"}, "--from", "parent")
    parent.sh(TAKING_OUT["reset"])
    ran = shop.land("child")
    assert (ran.result["files"], "not its own" in ran.json["warnings"][0]) == (["child.txt"], True)


def test_a_child_that_needs_its_changed_parent_is_stacked_on_it_again(shop):
    parent = shop.task("parent", {"parent.txt": "one\n", "secret.txt": "s"})
    child = shop.task("child", {"parent.txt": "two\n"}, "--from", "parent")
    parent.sh(TAKING_OUT["amend"])
    shop.commit({"later.txt": "x"})
    ran = shop.land("child")
    assert ran.verdict == PARENT_CHANGED
    assert follow(shop, ran).status == 0
    assert (child.read("parent.txt"), child.has("secret.txt"), child.has("later.txt")) == ("two\n", False, True)
    assert shop.land("child").verdict == LANDED
    assert (shop.read("parent.txt"), "secret.txt" in ever(shop)) == ("two\n", False)


def test_a_parent_that_has_only_added_comes_along(shop):
    parent = shop.task("parent", {"parent.txt": "one\n"})
    shop.task("child", {"child.txt": "x"}, "--from", "parent")
    parent.commit({"parent.txt": "one\ntwo\n"})
    assert shop.land("child").result["files"] == ["child.txt", "parent.txt"]


@pytest.mark.parametrize(
    "fate",
    [
        "drop parent",
        "land parent, rollback",
        "land parent, rollback, update child",
        "land parent, rollback, drop parent",
        "land parent, rollback, drop parent, gc --purge",
    ],
)
def test_a_parent_that_was_dropped_or_rolled_back_stays_out(shop, fate):
    shop.task("parent", {"parent.txt": "x"})
    shop.task("child", {"child.txt": "x"}, "--from", "parent")
    shop.branch("plain", {"plain.txt": "x"}, "loop/parent")
    for command in fate.split(", "):
        assert shop.loop(*command.split()).status == 0
    assert shop.land("child").result["files"] == ["child.txt"]
    if "rollback" in fate:
        ran = shop.land("plain")
        assert ran.result["files"] == ["plain.txt"]
        assert "rolled-back work of parent is left out" in ran.json["warnings"][0]
    if "drop" not in fate:
        assert shop.land("parent").result["files"] == ["parent.txt"]


@pytest.mark.parametrize("then", ["status", "drop parent"])
def test_a_plain_branch_on_a_part_of_a_rolled_back_task_leaves_it_out(shop, then):
    parent = shop.task("parent", {"parent.txt": "x"})
    shop.branch("plain", {"plain.txt": "x"}, "loop/parent")
    parent.commit({"more.txt": "x"})
    for command in ("land parent", "rollback", then):
        assert shop.loop(*command.split()).status == 0
    assert shop.land("plain").result["files"] == ["plain.txt"]


def test_a_task_that_mends_a_plain_branch_brings_its_rolled_back_work(shop):
    shop.branch("cart", {"cart.txt": "x"})
    shop.land("cart")
    shop.loop("rollback")
    shop.task("mend", {"fix.txt": "x"}, "--from", "cart")
    assert shop.land("mend").result["files"] == ["cart.txt", "fix.txt"]


def test_a_later_commit_that_the_child_merged_and_the_parent_dropped(shop):
    parent = shop.task("parent", {"parent.txt": "x"})
    child = shop.task("child", {"child.txt": "x"}, "--from", "parent")
    parent.commit({"secret.txt": "s"})
    child.git("merge", "-q", "--no-edit", "loop/parent")
    parent.sh(TAKING_OUT["reset"])
    assert [each["files"] for each in shop.land("parent", "child").data["results"]] == [["parent.txt"], ["child.txt"]]
    assert "secret.txt" not in ever(shop)


def test_a_child_waits_for_a_changed_parent_that_conflicts_with_the_target(repo):
    parent = repo.task("parent", {"app.txt": "parent\n", "secret.txt": "s"})
    child = repo.task("child", {"child.txt": "x"}, "--from", "parent")
    parent.sh(TAKING_OUT["amend"])
    repo.commit({"app.txt": "main\n"})
    assert repo.land("child").verdict == PARENT_CHANGED
    refused = child.loop("update")
    assert (refused.verdict, refused.result["next"]) == (CONFLICT, ["git loop update parent child --target main"])


@pytest.mark.parametrize(
    "then", ["git commit -q --amend -m Reworded", "echo two >> parent.txt && git commit -qam More"]
)
def test_a_child_lands_beside_a_parent_that_has_gone_on(shop, then):
    parent = shop.task("parent", {"parent.txt": "one\n"})
    shop.task("child", {"child.txt": "x"}, "--from", "parent")
    parent.sh(then)
    wanted = parent.read("parent.txt")
    ran = shop.land("parent", "child")
    assert [each["files"] for each in ran.data["results"]] == [["parent.txt"], ["child.txt"]]
    assert shop.read("parent.txt") == wanted


def test_a_branch_that_took_over_anothers_commits_owns_them(repo):
    repo.sh("git switch -qc first")
    repo.commit({"cart.txt": "x"})
    repo.sh("git branch second && git reset -q --hard main && git switch -q second")
    repo.commit({"more.txt": "x"})
    repo.git("switch", "-q", "main")
    assert repo.land("second").result["files"] == ["cart.txt", "more.txt"]


@pytest.mark.parametrize(("days", "files"), [(1, ["cart.txt", "more.txt"]), (-1, ["more.txt"])])
def test_moved_commits_are_the_branchs_only_if_its_work_began_after_the_move(repo, days, files):
    repo.commit({"cart.txt": "x"})
    repo.sh("git worktree add -q -b cart ../cart && git reset -q --hard HEAD~")
    later = f"GIT_COMMITTER_DATE='{int(time.time()) + days * 86400} +0000'"
    repo.at("../cart").sh(f"echo x > more.txt && git add -A && {later} git commit -qm More")
    assert repo.land("cart").result["files"] == files


def test_what_another_target_has_lost_stays_out_of_a_backport(repo):
    repo.git("branch", "release")
    repo.commit({"leak.txt": "secret"})
    repo.branch("fix", {"fix.txt": "x"})
    repo.git("reset", "-q", "--hard", "HEAD~")
    assert repo.land("fix", "--target", "release").result["files"] == ["fix.txt"]


def test_a_task_that_fast_forwards_to_another_target_brings_it(repo):
    repo.git("branch", "release")
    repo.commit({"feature.txt": "x"})
    repo.start("sync", "--target", "release").git("merge", "-q", "--ff-only", "main")
    assert repo.land("sync").result["files"] == ["feature.txt"]


@pytest.mark.parametrize("catch_up", ["git rebase -q main", "git merge -q --no-edit main"])
def test_work_on_a_lost_commit_conflicts_even_if_both_have_one_subject_and_date(repo, catch_up):
    repo.env["GIT_AUTHOR_DATE"] = "2020-02-02T02:02:02Z"
    task = repo.task("cart", {"cart.txt": "x"})
    repo.commit({"leak.txt": "secret\n"}, "Save")
    task.sh(catch_up)
    repo.git("reset", "-q", "--hard", "HEAD~")
    task.commit({"leak.txt": "secret\nedited\n"}, "Save")
    assert (repo.land("cart").verdict, repo.has("leak.txt")) == (CONFLICT, False)


def test_a_task_with_nothing_but_a_lost_commit_is_put_on_the_target(repo):
    repo.commit({"leak.txt": "secret"})
    task = repo.start("cart")
    repo.git("reset", "-q", "--hard", "HEAD~")
    assert task.loop("update").status == 0
    assert task.rev("HEAD") == repo.rev()


def test_a_record_lands_with_a_change_that_has_a_lost_commit(repo):
    repo.commit({"leak.txt": "secret"})
    declared = record("e1", summary="Fix a bug that is external", lesson="Look")
    repo.start("fix").commit({".gitloop/escapes/e1.json": declared, "fix.txt": "x"}, "Mend it")
    repo.git("reset", "-q", "--hard", "HEAD~")
    assert repo.land("fix").result["files"] == [".gitloop/escapes/e1.json", "fix.txt"]
    assert json.loads(repo.read(".gitloop/escapes/e1.json"))["summary"] == "Mend it"


def test_a_branch_with_a_history_of_its_own_is_refused(repo):
    task = repo.start("cart")
    task.sh("git reset -q --hard $(git commit-tree -m Afresh HEAD^{tree})")
    task.commit({"app.txt": "other"})
    tip = repo.rev()
    assert repo.tasks()["cart"]["conflicts_with_target"]
    assert (repo.land("cart").result["outcome"] in ("rejected", "deferred"), repo.rev()) == (True, tip)


def test_a_lost_commit_between_the_branchs_own_cannot_be_left_out_once_it_is_edited(repo):
    base = repo.rev()
    task = repo.task("cart", {"cart.txt": "x"})
    repo.git("merge", "-q", "loop/cart")
    repo.commit({"leak.txt": "secret\n"}, "Leak")
    task.git("merge", "-q", "main")
    repo.git("reset", "-q", "--hard", base)
    task.commit({"leak.txt": "secret\nedited\n"})
    assert (repo.land("cart").verdict, repo.rev()) == (CONFLICT, base)


@pytest.mark.parametrize(
    ("meanwhile", "code"),
    [("git commit -q --allow-empty -m More", "git-failed"), ("echo mine > local.txt", "uncommitted")],
)
def test_propose_does_not_rewrite_a_branch_that_is_worked_on_during_its_checks(repo, clone, meanwhile, code):
    repo.configure(f'[checks.unit]\nrun = "cd {repo.path}.loop/cart && {meanwhile}"\n')
    repo.git("push", "-q", "origin", "main")
    repo.commit({"local.txt": "x"})
    task = repo.task("cart", {"cart.txt": "x"})
    head = task.rev("HEAD")
    assert repo.loop("propose", "cart").result["code"] == code
    assert head in task.git("rev-list", "HEAD")
    assert repo.at("../origin.git").refs("refs/heads") == ["refs/heads/main"]
