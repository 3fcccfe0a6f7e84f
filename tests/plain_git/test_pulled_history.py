"""A landing is found wherever plain git has put its change."""

import pytest
from harness import LANDED, LINES, ROLLED_BACK, SMOKE, UNIT

pytestmark = [pytest.mark.slow, pytest.mark.turns("strategy")]

STRATEGIES = ("merge", "squash", "rebase")


@pytest.fixture
def team(repo, clone):
    """Gives `repo` a strategy, and returns the clone of a colleague who has no gitloop."""

    def make(strategy="merge", checks=UNIT):
        repo.configure(f'strategy = "{strategy}"\n{checks}')
        repo.git("push", "-qu", "origin", "main")
        return clone("plain")

    return make


def land(repo, name, *options):
    """Of two commits."""
    task = repo.task(name, {f"{name}.txt": "one\n"})
    task.commit({f"{name}.txt": "one\ntwo\n", f"{name}-more.txt": "x"})
    ran = repo.land(name, *options)
    assert ran.verdict == LANDED
    return ran.result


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
def test_landings_behind_a_colleagues_pull(repo, team, clone, strategy):
    plain = team(strategy)
    start = land(repo, "old", "--push")["commit"]
    plain.git("pull", "-q")
    land(repo, "a", "--push")
    b = land(repo, "b", "--push")
    theirs = plain.commit({"theirs": "x"})
    plain.sh("git pull -q --no-rebase && git push -q")
    repo.git("pull", "-q")
    fresh = clone("fresh")
    fresh.loop("sync")
    for each in (repo, fresh):
        assert logged(each) == [("landing", "b"), ("landing", "a"), ("landing", "old")]
        assert each.loop("show", b["commit"]).data["receipt"]["name"] == "b"
        assert each.loop("escape", "report").data["landings"] == 3
    assert gaps(fresh, f"{start}..main") == {theirs: "ungated", plain.rev(): "unchecked"}
    assert undone_by(repo) == {"b.txt", "b-more.txt"}
    assert repo.rev("origin/main") == repo.rev()
    assert gaps(repo, f"{start}..main") == {theirs: "ungated"}
    assert undone_by(repo, "a") == {"a.txt", "a-more.txt"}


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("pull", ["--rebase", "--rebase=merges", "--no-rebase"])
def test_local_landings_after_a_pull(repo, team, clone, strategy, pull):
    plain = team(strategy)
    land(repo, "old", "--push")
    land(repo, "a")
    b = land(repo, "b")
    start = push(plain, "theirs")
    repo.git("pull", "-q", pull)
    assert [each["commit"] for each in repo.loop("status").data["ungated"]] == []
    land(repo, "c", "--push")  # which takes the others along
    fresh = clone("fresh")
    fresh.loop("sync")
    for each in (repo, fresh):
        assert [name for _, name in logged(each)] == ["c", "b", "a", "old"]
        assert each.loop("show", b["commit"]).data["receipt"]["name"] == "b"
        assert gaps(each, f"{start}..main") == {}
        assert each.loop("escape", "report").data["landings"] == 4
    (origin,) = fresh.git("log", "-1", "--format=%H", "--no-merges", "--", "a-more.txt").split()
    assert fresh.loop("show", origin).data["receipt"]["name"] == "a"
    fix = fresh.task("fix", {"a.txt": "mended\n"})
    link = fix.loop("escape", "declare", "--of", origin, "--label", "scenario").data["record"]["link"]
    assert link["receipt"] == fresh.loop("show", "a").data["receipt"]["id"]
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
    repo.sh("git pull -q --rebase && git push -q && gitloop sync")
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
def test_a_backport_by_cherry_pick_is_rolled_back_on_its_own_branch(repo, team, strategy):
    team(strategy)
    repo.git("branch", "release")
    land(repo, "feature")
    before = repo.rev()
    land(repo, "fix")
    repo.sh(f"git switch -q release && git cherry-pick $(git rev-list --reverse --no-merges {before}..main)")
    assert logged(repo, "--target", "release") == [("landing", "fix")]
    assert repo.loop("rollback", "feature", "--target", "release").code == "not-a-landing"
    assert repo.loop("rollback", "fix", "--target", "release").status == 0
    assert "fix.txt" not in repo.files("release")
    assert "fix.txt" in repo.files("main")
    assert logged(repo) == [("landing", "fix"), ("landing", "feature")]


def test_a_landing_that_was_picked_again_after_its_rollback_can_be_rolled_back_again(repo):
    commit = land(repo, "a")["commit"]
    repo.loop("rollback")
    repo.git("cherry-pick", "-m1", commit)
    assert logged(repo) == [("landing", "a"), ("rollback", "a")]
    assert undone_by(repo, "a") == {"a.txt", "a-more.txt"}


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
def test_rollback_refuses_a_landing_that_is_mixed_with_other_work(repo, team, strategy, rewrite):
    team(strategy)
    land(repo, "old")
    before = repo.rev()
    land(repo, "new")
    repo.sh(f"before={before}; {rewrite}")
    tip = repo.rev()
    for named in ((), ("new",)):
        ran = repo.loop("rollback", *named)
        assert ran.status
        assert "has not landed" not in ran.out
        assert repo.rev() == tip
    repo.sh(ran.json["next"][0])
    assert repo.rev() == tip
    assert set(gaps(repo, f"{before}..main")) == {tip}
    assert undone_by(repo, "old") == {"old.txt", "old-more.txt"}


def test_a_name_means_its_newest_landing_or_none(repo):
    land(repo, "fix")
    before = repo.rev()
    repo.task("fix", {"second": "x"})
    repo.land("fix")
    repo.sh(f"git reset -q --soft {before} && echo x > extra && git add extra && git commit -qm Mixed")
    assert repo.loop("rollback", "fix").code == "not-a-landing"
    assert repo.has("fix.txt")


def test_landings_that_were_folded_into_one_commit_are_listed(repo):
    before = repo.rev()
    land(repo, "a")
    land(repo, "b")
    repo.sh(f"git reset -q --soft {before} && git commit -qm Both")
    assert logged(repo) == [("landing", "b"), ("landing", "a")]
    ran = repo.loop("rollback")
    assert ran.code == "not-a-landing"
    changed = repo.sh(f"{{ {ran.json['next'][0]}; }} >&2 && git diff --name-only main").out
    assert changed.split() == ["b-more.txt", "b.txt"]
    assert gaps(repo) == {}


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_landings_of_two_clones_in_the_order_of_their_receipts(repo, team, strategy):
    other = team(strategy)
    land(repo, "a")
    land(other, "b", "--push")
    land(repo, "c")
    repo.git("pull", "-q", "--no-rebase")
    assert repo.loop("rollback").json["next"] == ["git loop sync"]
    repo.loop("sync")
    assert [name for _, name in logged(repo)] == ["c", "b", "a"]
    assert undone_by(repo) == {"c.txt", "c-more.txt"}


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_landings_that_were_set_aside_and_landed_as_one_are_still_listed(repo, team, strategy):
    plain = team(strategy)
    land(repo, "a")
    push(plain, "theirs")
    repo.task("b", {"b": "x"})
    repo.sh(" && ".join(repo.land("b", "--push").json["next"]))
    assert {"a", "b"} <= {name for _, name in logged(repo)}


def test_a_renamed_target_keeps_its_landings(repo, team):
    plain = team()
    land(repo, "a")
    push(plain, "theirs")
    repo.sh("git pull -q --rebase && git branch -m main master")
    assert logged(repo) == [("landing", "a")]
    assert repo.loop("rollback", "a").status == 0
    assert not repo.has("a.txt")


def test_a_fresh_clone_is_told_to_sync(repo, team, clone):
    team()
    land(repo, "a", "--push")
    for name, command in enumerate((["log"], ["show", "a"], ["rollback"], ["rollback", "a"])):
        fresh = clone(f"fresh{name}")
        assert "othing has landed" not in fresh.text(*command).out
        (way,) = fresh.loop(*command).json["next"]
        fresh.sh(way)
        assert fresh.loop(*command).status == 0
        assert not fresh.loop("log").json["next"]


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("named", [(), ("a",), ("b",)])
def test_a_shallow_clone_is_told_to_fetch_the_rest(repo, team, clone, strategy, named):
    team(strategy)
    land(repo, "a", "--push")
    land(repo, "b", "--push")
    shallow = clone("shallow", "--depth=1")
    shallow.loop("sync")
    assert shallow.loop("log").json["next"] == ["git fetch --unshallow"]
    assert shallow.loop("show", *named).status == shallow.loop("status").status == 0
    ran = shallow.loop("rollback", *named)
    assert (ran.status, ran.code) == (3, "shallow-clone")
    shallow.sh(ran.json["next"][0])
    name = (*named, "b")[0]
    assert undone_by(shallow, *named) == {f"{name}.txt", f"{name}-more.txt"}


@pytest.mark.parametrize("pull", ["--rebase", "--no-rebase"])
@pytest.mark.parametrize("clashes", [False, True])
def test_verify_checks_a_pull_that_nobody_has(repo, team, clone, pull, clashes):
    other = team(checks='[checks.unit]\nrun = "test ! -e a.txt -o ! -e clash.txt"\nretries = 0\n')
    land(repo, "a")
    land(other, "clash" if clashes else "b", "--push")
    repo.sh(f"gitloop sync && git pull -q {pull} && git push -q")
    fresh = clone("fresh")
    fresh.loop("sync")
    ran = fresh.loop("verify", f"{other.rev()}~..")
    assert [(gap["commit"], gap["code"]) for gap in ran.data["gaps"]] == [(repo.rev(), "unchecked")]
    fresh.sh(ran.json["next"][0], check=False)
    assert bool(gaps(fresh, f"{other.rev()}~..")) == clashes
    assert not fresh.loop("verify", f"{other.rev()}~..").data["unchecked"]


def test_rollback_does_not_pass_over_a_failed_merge_that_stayed(repo, team):
    team()
    repo.loop("init")
    land(repo, "a")
    repo.branch("bad", {"bad.txt": "BROKEN"})
    repo.sh("git -c core.hooksPath=/dev/null merge -q --no-ff bad && git push -q")
    assert repo.loop("rollback").code == "not-a-landing"
    assert repo.has("a.txt")


def reorder(repo, base, todo):
    """`git rebase -i`, with a line such as "pick 2" for each commit; 0 is the oldest."""
    commits = repo.git("rev-list", "--reverse", "--topo-order", "--no-merges", f"{base}..").split()
    repo.write({"../todo": "".join(f"{each.split()[0]} {commits[int(each.split()[1])]}\n" for each in todo)})
    repo.sh(f"GIT_SEQUENCE_EDITOR='cp ../todo' git rebase -qi {base}")


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_name_may_mean_a_landing_whose_receipt_is_missing(repo, team, strategy):
    other = team(strategy)
    land(repo, "fix", "--push")
    land(other, "theirs", "--push")
    repo.git("pull", "-q")
    assert undone_by(repo, "fix") == {"fix.txt", "fix-more.txt"}
    repo.at("../shop.loop/fix").commit({"again": "x"})
    assert repo.land("fix", "--push").verdict == LANDED
    other.git("pull", "-q")
    assert other.loop("rollback", "fix").json["next"] == ["git loop sync"]


def test_a_landing_that_was_folded_into_an_older_commit_is_not_passed_over(repo):
    base = repo.rev()
    repo.commit({"plain": "x"})
    for name in "ab":
        repo.task(name, {name: "x"})
        repo.land(name)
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


def test_log_marks_a_landing_that_plain_git_has_reverted(repo):
    commit = land(repo, "a")["commit"]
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
@pytest.mark.parametrize("has_receipts", [True, False])
def test_a_fix_stays_guarded_after_a_pull(repo, team, clone, who, has_receipts):
    plain = team(checks='[checks.unit]\nrun = "for each in tests/*.sh; do sh $each || exit; done"\nretries = 0\n')
    repo.task("bug", {"price.sh": "echo 2\n", "tests/test_runs.sh": "sh price.sh\n"})
    bug = repo.land("bug", "--push").result["commit"]
    fix = repo.task("fix", {"price.sh": "echo 3\n", "tests/test_price.sh": 'test "$(sh price.sh)" = 3\n'})
    fix.loop("escape", "declare", "--of", bug, "--label", "scenario")
    fix.commit({}, "Record it")
    assert repo.land("fix", *["--push"] * (who == "colleague")).verdict == LANDED
    push(plain, "theirs")
    repo.sh("git pull -q --rebase && git push -q && gitloop sync")
    fresh = clone("fresh")
    if has_receipts:
        fresh.loop("sync")
        (entry,) = fresh.loop("escape", "report").data["records"]
        assert (entry["proof"]["state"], entry["fix"]["name"]) == ("lesson", "fix")
    fresh.task("back", {"price.sh": "echo 2\n", "tests/test_price.sh": "true\n"})
    assert "fix-undone" in [hold["code"] for hold in fresh.land("back").result["holds"]]
