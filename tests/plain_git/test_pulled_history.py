"""A landing is found wherever plain git has put its change."""

import pytest
from harness import LANDED, LINES, ROLLED_BACK, SMOKE, UNIT
from ledgers import declare
from prepared import prepared

pytestmark = [pytest.mark.slow, pytest.mark.turns("strategy")]

STRATEGIES = ("merge", "squash", "rebase")


@pytest.fixture
def team(repo, clone):
    """Gives `repo` a strategy, and returns the clone of a colleague who has no gitloop."""

    def make(strategy="merge", checks=UNIT):
        publish(repo, strategy, checks)
        return clone("plain")

    return make


def publish(repo, strategy, checks=UNIT):
    repo.configure(f'strategy = "{strategy}"\n{checks}')
    repo.git("push", "-qu", "origin", "main")


def land(repo, name, *options):
    """A task of two commits."""
    task = repo.task(name, {f"{name}.txt": "one\n"})
    task.commit({f"{name}.txt": "one\ntwo\n", f"{name}-more.txt": "x"})
    ran = repo.land(name, *options)
    assert ran.verdict == LANDED
    return ran.result["commit"]


def land_branch(repo, name, *options):
    repo.branch(name, {f"{name}.txt": "x"})
    assert repo.land(name, *options).verdict == LANDED
    return repo.rev()


def three_landings(repo, strategy, *options):
    publish(repo, strategy)
    return {"old": land_branch(repo, "old", "--push"), "a": land(repo, "a", *options), "b": land(repo, "b", *options)}


@pytest.fixture
def landings(repo, clone):
    """Gives the commits of the landings old, a and b. `options` are for the last two; the first is pushed."""
    return lambda strategy="merge", *options: prepared(repo, three_landings, strategy, *options)


def push(plain, name):
    plain.commit({name: "x"})
    plain.sh("git pull -q --no-rebase && git push -q")
    return plain.rev()


def logged(repo, *options):
    return [(each["kind"], each["name"]) for each in repo.loop("log", *options).data["receipts"]]


def undone_by(repo, *rev):
    before = set(repo.files())
    assert repo.loop("rollback", *rev).result["outcome"] == "rolled-back"
    assert set(repo.files()) <= before
    return before - set(repo.files())


def gaps(repo, *args):
    return {gap["commit"]: gap["code"] for gap in repo.loop("verify", *args).data["gaps"]}


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_landings_behind_a_colleagues_pull(repo, landings, clone, strategy):
    start, _, b = landings(strategy, "--push").values()
    plain = clone("plain")
    plain.git("reset", "-q", "--hard", start)
    theirs = plain.commit({"theirs": "x"})
    plain.sh("git pull -q --no-rebase && git push -q")
    repo.git("pull", "-q")
    fresh = clone("fresh")
    fresh.loop("sync")
    assert logged(fresh) == [("landing", "b"), ("landing", "a"), ("landing", "old")]
    assert fresh.loop("show", b).data["receipt"]["name"] == "b"
    assert fresh.loop("escape", "report").data["landings"] == 3
    assert gaps(fresh, f"{start}..main") == {theirs: "ungated", plain.rev(): "unchecked"}
    assert undone_by(repo) == {"b.txt", "b-more.txt"}
    assert repo.rev("origin/main") == repo.rev()
    assert gaps(repo, f"{start}..main") == {theirs: "ungated"}


def test_the_merge_of_a_pull_is_a_gap_if_it_adds_something_of_its_own(repo, landings, clone):
    start = landings("merge", "--push")["old"]
    plain = clone("plain")
    plain.git("reset", "-q", "--hard", start)
    theirs = plain.commit({"theirs": "x"})
    plain.git("pull", "-q", "--no-rebase", "--no-commit")
    merge = plain.commit({"smuggled": "x"})
    repo.git("pull", "-q", "../plain", "main")
    land_branch(repo, "later")
    assert gaps(repo, f"{start}..main") == {theirs: "ungated", merge: "ungated"}


def test_verify_begins_at_the_first_config_also_where_a_pull_brought_that(empty, home):
    empty.commit({"old": "x"})
    home.git("clone", "-q", "shop", "plain")
    first = empty.configure('[checks.unit]\nrun = "true"\n')
    land_branch(empty, "a")
    plain = home.at("plain")
    plain.commit({"theirs": "x"})
    plain.git("pull", "-q", "--no-rebase")
    empty.git("pull", "-q", "../plain", "main")
    found = empty.loop("verify").data
    assert (found["base"], found["receipts"]) == (first, 1)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("pull", ["--rebase", "--rebase=merges", "--no-rebase"])
def test_local_landings_after_a_pull(repo, landings, clone, strategy, pull):
    b = landings(strategy)["b"]
    start = push(clone("plain"), "theirs")
    repo.git("pull", "-q", pull)
    assert [each["commit"] for each in repo.loop("status").data["ungated"]] == []
    land_branch(repo, "c", "--push")  # which takes the others along
    fresh = clone("fresh")  # it lacks the commits that a rebase has replaced
    fresh.loop("sync")
    for each in (repo, fresh):
        receipts = {receipt["name"]: receipt["id"] for receipt in each.loop("log").data["receipts"]}
        assert list(receipts) == ["c", "b", "a", "old"]
        assert each.loop("show", b).data["receipt"]["name"] == "b"
        assert gaps(each, f"{start}..main") == {}
    assert fresh.loop("escape", "report").data["landings"] == 4
    (origin,) = fresh.git("log", "-1", "--format=%H", "--no-merges", "--", "a-more.txt").split()
    assert fresh.loop("show", origin).data["receipt"]["name"] == "a"
    assert declare(fresh, origin, "scenario")["link"]["receipt"] == receipts["a"]
    fresh.git("reset", "-q", "--hard")
    assert undone_by(fresh, "b") == {"b.txt", "b-more.txt"}
    repo.git("pull", "-q")
    repo.loop("sync")
    assert repo.loop("rollback", "b").result["outcome"] == "unchanged"
    assert [each["kind"] for each in repo.loop("show", "b").data["related"]] == ["rollback"]
    assert "rolled back" in repo.text("log").out


def test_a_rebase_puts_other_landings_between_the_commits_of_one(repo, team, clone):
    plain = team()
    task = repo.task("long", {"app.txt": LINES.replace("line 2\n", "first\n")})
    repo.task("short", {"app.txt": LINES.replace("line 10\n", "short\n")})
    repo.land("short")
    task.git("merge", "-q", "main")
    task.commit({"app.txt": task.read("app.txt").replace("line 19\n", "last\n")}, "Last")
    repo.land("long")
    push(plain, "theirs")
    repo.sh("git pull -q --rebase && git push -q")
    repo.loop("sync")
    assert "short" in repo.git("show", "main~")
    fresh = clone("fresh")
    fresh.loop("sync")
    assert logged(fresh) == [("landing", "long"), ("landing", "short")]
    assert fresh.loop("rollback").status == 0
    assert fresh.read("app.txt") == LINES.replace("line 10\n", "short\n")


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_rollback_and_its_work_survive_a_rebase(repo, team, strategy):
    plain = team(strategy, UNIT + SMOKE)
    repo.task("late", {"late.txt": "LATE\n", "work": "x"})
    assert repo.land("late").verdict == ROLLED_BACK
    push(plain, "theirs")
    repo.git("pull", "-q", "--rebase")
    assert logged(repo) == [("rollback", "late"), ("landing", "late")]
    assert repo.loop("rollback").result["outcome"] == "unchanged"
    assert repo.loop("escape", "report").data["escapes"] == 1
    repo.at("../shop.loop/late").commit({"late.txt": "fine\n"}, "Mend it")
    assert repo.land("late").verdict == LANDED
    push(plain, "more")
    repo.git("pull", "-q", "--rebase")
    assert (repo.read("late.txt"), repo.read("work")) == ("fine\n", "x")
    assert logged(repo) == [("landing", "late"), ("rollback", "late"), ("landing", "late")]
    assert undone_by(repo) == {"late.txt", "work"}


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_backport_by_cherry_pick_is_rolled_back_on_its_own_branch(repo, landings, strategy):
    old, a, _ = landings(strategy).values()
    repo.sh(f"git switch -qc release {old} && git cherry-pick $(git rev-list --reverse --no-merges {a}..main)")
    assert logged(repo, "--target", "release") == [("landing", "b"), ("landing", "old")]
    assert repo.loop("show", repo.rev("release"), "--target", "main").data["receipt"]["name"] == "b"
    assert repo.loop("rollback", "a", "--target", "release").code == "not-a-landing"
    assert repo.loop("rollback", "b", "--target", "release").status == 0
    assert "b.txt" not in repo.files("release")
    assert "b.txt" in repo.files("main")
    assert logged(repo) == [("landing", "b"), ("landing", "a"), ("landing", "old")]


def test_a_landing_that_was_picked_again_after_its_rollback_can_be_rolled_back_again(repo, landings):
    commit = landings()["b"]
    repo.loop("rollback")
    repo.git("cherry-pick", "-m1", commit)
    assert logged(repo)[:3] == [("landing", "b"), ("rollback", "b"), ("landing", "a")]
    assert undone_by(repo, "b") == {"b.txt", "b-more.txt"}


def test_a_landing_is_not_rolled_back_across_a_commit_between_its_own_that_edits_its_lines(repo, landings):
    _, a, b = landings().values()
    repo.sh(f"git reset -q --hard {a} && git cherry-pick {b}^2~")
    repo.commit({"b.txt": "someone else's\n"})
    repo.sh(f"git checkout {b} -- b-more.txt && git commit -qC {b}^2")
    assert repo.loop("rollback", "b").code == "conflict"
    assert repo.read("b.txt") == "someone else's\n"


def test_a_copy_is_no_sounder_than_its_receipt(repo, landings):
    _, a, b = landings().values()
    receipt = repo.loop("show", "b").data["receipt"]
    repo.sh(f"git reset -q --hard {a} && git merge -q --squash {b} && git commit -qm Squashed")
    assert gaps(repo, f"{a}..main") == {}
    repo.renote(b, receipt | {"checks": []})
    assert gaps(repo, f"{a}..main") == {repo.rev(): "policy"}


def test_a_conflict_that_was_resolved_in_the_rebase_is_rolled_back(repo, team):
    plain = team()
    repo.task("a", {"app.txt": LINES + "ours\n", "a": "x"})
    repo.land("a")
    plain.commit({"app.txt": LINES + "theirs\n"})
    plain.git("push", "-q")
    repo.git("pull", "-q", "--rebase", check=False)
    repo.write({"app.txt": LINES + "theirs\nours, resolved\n"})
    repo.sh("git add -A && git rebase --continue")
    assert [each["form"] for each in repo.loop("log").data["copies"].values()] == ["changed"]
    assert undone_by(repo) == {"a"}
    assert repo.read("app.txt") == LINES + "theirs\n"


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(
    "rewrite",
    [
        "git reset -q --soft $before && echo x > extra && git add extra && git commit -qm 'All of it'",
        "git rebase -qf $before && echo x > extra && git add extra && git commit -q --amend --no-edit",
    ],
)
def test_rollback_refuses_a_landing_that_is_mixed_with_other_work(repo, landings, strategy, rewrite):
    before = landings(strategy)["a"]
    repo.sh(f"before={before}; {rewrite}")
    tip = repo.rev()
    for named in ((), ("b",)):
        ran = repo.loop("rollback", *named)
        assert ran.status
        assert "has not landed" not in ran.out
        assert repo.rev() == tip
    repo.sh(ran.json["next"][0])
    assert repo.rev() == tip
    assert set(gaps(repo, f"{before}..main")) == {tip}
    assert undone_by(repo, "a") == {"a.txt", "a-more.txt"}


def test_a_name_means_its_newest_landing_or_none(repo, landings):
    before = landings()["b"]
    repo.task("b", {"second": "x"})
    repo.land("b")
    repo.sh(f"git reset -q --soft {before} && echo x > extra && git add extra && git commit -qm Mixed")
    assert repo.loop("rollback", "b").code == "not-a-landing"
    assert repo.has("b.txt")


def test_landings_that_were_folded_into_one_commit_are_listed(repo, landings):
    before = landings()["old"]
    repo.sh(f"git reset -q --soft {before} && git commit -qm Both")
    assert logged(repo) == [("landing", "b"), ("landing", "a"), ("landing", "old")]
    ran = repo.loop("rollback")
    assert ran.code == "not-a-landing"
    changed = repo.sh(f"{{ {ran.json['next'][0]}; }} >&2 && git diff --name-only main").out
    assert changed.split() == ["b-more.txt", "b.txt"]
    assert gaps(repo, f"{before}..main") == {}


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_landings_of_two_clones_in_the_order_of_their_receipts(repo, landings, clone, strategy):
    landings(strategy)
    land_branch(clone("other"), "theirs", "--push")
    land_branch(repo, "c")
    repo.git("pull", "-q", "--no-rebase")
    for named in ((), ("theirs",)):
        assert repo.loop("rollback", *named).json["next"] == ["git loop sync"]
    repo.loop("sync")
    assert [name for _, name in logged(repo)] == ["c", "theirs", "b", "a", "old"]
    assert undone_by(repo) == {"c.txt"}


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_landings_that_were_set_aside_and_landed_as_one_are_still_listed(repo, landings, clone, strategy):
    landings(strategy)
    push(clone("plain"), "theirs")
    repo.branch("c", {"c": "x"})
    repo.sh(" && ".join(repo.land("c", "--push").json["next"]))
    assert {"a", "b", "c"} <= {name for _, name in logged(repo)}


def test_a_renamed_target_keeps_its_landings(repo, landings, clone):
    landings()
    push(clone("plain"), "theirs")
    repo.sh("git pull -q --rebase && git branch -m main master")
    assert [name for _, name in logged(repo)] == ["b", "a", "old"]
    assert repo.loop("rollback", "a").status == 0
    assert not repo.has("a.txt")


def test_a_fresh_clone_is_told_to_sync(landings, clone):
    landings("merge", "--push")
    fresh = clone("fresh")
    commands = (["log"], ["show"], ["show", "a"], ["rollback", "a"], ["rollback"])
    for command in commands:
        assert fresh.loop(*command).json["next"] == ["git loop sync"]
    assert "othing has landed" not in fresh.text("log").out + fresh.text("rollback").out
    fresh.loop("sync")
    assert not fresh.loop("log").json["next"]
    assert [fresh.loop(*command).status for command in commands[1:]] == [0] * 4


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("named", [(), ("a",), ("b",)])
def test_a_shallow_clone_is_told_to_fetch_the_rest(landings, clone, strategy, named):
    landings(strategy, "--push")
    shallow = clone("shallow", "--depth=1")
    shallow.loop("sync")
    assert shallow.loop("log").json["next"] == ["git fetch --unshallow"]
    assert shallow.loop("show", *named).status == shallow.loop("status").status == 0
    ran = shallow.loop("rollback", *named)
    assert (ran.status, ran.code) == (3, "shallow-clone")
    shallow.sh(ran.json["next"][0])
    name = (*named, "b")[0]
    assert undone_by(shallow, *named) == {f"{name}.txt", f"{name}-more.txt"}


@pytest.mark.turns("pull")
@pytest.mark.parametrize("pull", ["--rebase", "--no-rebase"])
@pytest.mark.parametrize("clashes", [False, True])
def test_verify_checks_a_pull_that_nobody_has(repo, team, clone, pull, clashes):
    other = team(checks='[checks.unit]\nrun = "test ! -e a.txt -o ! -e clash.txt"\nretries = 0\n')
    land_branch(repo, "a")
    land_branch(other, "clash" if clashes else "b", "--push")
    repo.loop("sync")
    repo.sh(f"git pull -q {pull} && git push -q")
    fresh = clone("fresh")
    fresh.loop("sync")
    ran = fresh.loop("verify", f"{other.rev()}~..")
    assert [(gap["commit"], gap["code"]) for gap in ran.data["gaps"]] == [(repo.rev(), "unchecked")]
    fresh.sh(ran.json["next"][0], check=False)
    found = fresh.loop("verify", f"{other.rev()}~..").data
    assert (bool(found["gaps"]), found["unchecked"]) == (clashes, [])


def test_rollback_does_not_pass_over_a_failed_merge_that_stayed(repo, landings):
    landings()
    repo.loop("init")
    repo.branch("bad", {"bad.txt": "BROKEN"})
    repo.sh("git -c core.hooksPath=/dev/null merge -q --no-ff bad && git push -q")
    assert repo.loop("rollback").code == "not-a-landing"
    assert repo.has("b.txt")


def reorder(repo, base, todo):
    """`git rebase -i`, with a line such as "pick 2" for each commit; 0 is the oldest."""
    commits = repo.git("rev-list", "--reverse", "--topo-order", "--no-merges", f"{base}..").split()
    repo.write({"../todo": "".join(f"{each.split()[0]} {commits[int(each.split()[1])]}\n" for each in todo)})
    repo.sh(f"GIT_SEQUENCE_EDITOR='cp ../todo' git rebase -qi {base}")


def test_a_name_may_mean_a_landing_whose_receipt_is_missing(repo, landings, clone):
    landings("rebase", "--push")
    other = clone("other")
    land_branch(other, "theirs", "--push")
    repo.git("pull", "-q")
    assert undone_by(repo, "a") == {"a.txt", "a-more.txt"}
    repo.at("../shop.loop/a").commit({"again": "x"})
    assert repo.land("a", "--push").verdict == LANDED
    other.git("pull", "-q")
    assert other.loop("rollback", "a").json["next"] == ["git loop sync"]


def test_a_landing_that_was_folded_into_an_older_commit_is_not_passed_over(repo):
    base = repo.rev()
    repo.commit({"plain": "x"})
    for name in "ab":
        land_branch(repo, name)
    reorder(repo, base, ["pick 0", "fixup 2", "pick 1"])
    assert repo.loop("rollback").code == "not-a-landing"


def test_the_command_for_a_revert_by_hand_takes_nothing_else(repo):
    base = repo.rev()
    land(repo, "a")
    repo.commit({"other": "x"})
    reorder(repo, base, ["pick 0", "pick 2", "pick 1"])
    repo.commit({"check.sh": "#!/bin/sh\ntest -e a.txt\n"})
    ran = repo.loop("rollback", "a")
    assert ran.verdict == ("rollback-failed", "check-failed", 3)
    changed = repo.sh(f"{{ {ran.json['next'][0]}; }} >&2 && git diff --name-only main").out
    assert changed.split() == ["a-more.txt", "a.txt"]


def test_a_change_that_differs_only_in_white_space_is_no_copy(repo):
    repo.task("call", {"app.txt": LINES + "    call()\n"})
    repo.land("call")
    repo.git("reset", "-q", "--hard", "main~")
    repo.commit({"app.txt": LINES + "call()\n"}, "Always call")
    assert logged(repo) == []
    assert repo.loop("rollback", "call").code == "not-a-landing"


def test_log_marks_a_landing_that_plain_git_has_reverted(repo, landings):
    commit = landings()["a"]
    repo.git("revert", "-m1", "--no-edit", commit)
    assert "rolled back" in repo.text("log").out
    repo.git("revert", "--no-edit", "main")
    assert "rolled back" not in repo.text("log").out


def test_a_backport_to_a_branch_from_before_the_config_verifies(empty):
    empty.commit({"old": "x"})
    empty.git("branch", "release")
    empty.configure('[checks.unit]\nrun = "true"\n')
    empty.task("fix", {"fix": "x"})
    empty.sh(empty.land("fix", "--target", "release").json["next"][0])
    assert empty.land("fix", "--target", "release").verdict == LANDED
    assert gaps(empty, "--target", "release") == {}


@pytest.mark.parametrize("who", ["colleague", "rebase"])
def test_a_fix_stays_guarded_after_a_pull(repo, team, clone, who):
    plain = team(checks='[checks.unit]\nrun = "for each in tests/*.sh; do sh $each || exit; done"\nretries = 0\n')
    bug = repo.commit({"price.sh": "echo 2\n", "tests/test_runs.sh": "sh price.sh\n"})
    repo.git("push", "-q")
    fix = repo.task("fix", {"price.sh": "echo 3\n", "tests/test_price.sh": 'test "$(sh price.sh)" = 3\n'})
    declare(fix, bug, "scenario")
    fix.commit({}, "Record it")
    assert repo.land("fix", *["--push"] * (who == "colleague")).verdict == LANDED
    push(plain, "theirs")
    repo.sh("git pull -q --rebase && git push -q")
    repo.loop("sync")
    fresh = clone("fresh")
    fresh.branch("back", {"price.sh": "echo 2\n", "tests/test_price.sh": "true\n"})

    def holds():
        return [hold["code"] for hold in fresh.land("back").result["holds"]]

    assert "fix-undone" in holds()
    fresh.loop("sync")
    assert "fix-undone" in holds()
    (entry,) = fresh.loop("escape", "report").data["records"]
    assert (entry["proof"]["state"], entry["fix"]["name"]) == ("proven", "fix")
