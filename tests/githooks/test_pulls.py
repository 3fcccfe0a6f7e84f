"""A pull that makes a new tree on the target is checked, and never undone."""

from itertools import count

import fuse
import pytest
from harness import CONFIG, LANDED, runs
from promises import IS_SOAK
from serving import Server

pytestmark = pytest.mark.slow

CLASH = '[checks.unit]\nrun = "echo >> ~/ran; ! cat ours theirs"\nretries = 0\n'
PULLS = {
    "merge": "git pull --no-rebase --no-edit",
    "rebase": "git pull --rebase",
    "autostash": "echo edit >> check.sh && git pull --rebase --autostash && git diff --stat | grep check.sh",
    "fetch, merge": "git fetch && git merge --no-edit origin/main",
    "fetch, rebase": "git fetch && git rebase origin/main",
    "address": "git pull --no-rebase --no-edit ../origin.git main",
    "squash": "git pull --no-rebase --squash && git commit -m Pulled",
}
CONFLICTED = {
    "conflict, commit": "git pull --no-rebase; echo both > app.txt && git commit -a --no-edit",
    "conflict, continue": "git pull --rebase; echo both > app.txt && git add -u && git rebase --continue",
}
NO_HOOKS = "git -c core.hooksPath=/dev/null"


@pytest.fixture
def team(repo, clone):
    """Two clones. `diverge` lands a change in each, and pushes the other's."""
    repo.configure(CLASH)
    repo.sh("git push -qu origin main")
    repo.loop("init")
    other = clone("other")

    def diverge(ours, theirs):
        other.branch("menu", theirs)
        assert other.land("menu", "--push").verdict == LANDED
        repo.branch("cart", ours)
        assert repo.land("cart").verdict == LANDED

    diverge.other = other
    return diverge


def red(repo):
    return repo.loop("status").data["red"]


def ran(repo):
    return runs(repo.path.parent / "home/ran")


def clash(repo, team, pull=PULLS["merge"]):
    team.other.commit({"theirs": "x"}, "menu")
    team.other.git("push", "-q")
    repo.commit({"ours": "x"}, "cart")
    return repo.sh(pull)


@pytest.mark.parametrize("how", [*PULLS, *CONFLICTED])
def test_a_clash_is_told_at_once_and_stays_in_status(repo, team, how):
    conflict = how in CONFLICTED
    team(
        {"ours": "x"} | ({"app.txt": "a"} if conflict else {}), {"theirs": "x"} | ({"app.txt": "b"} if conflict else {})
    )
    pulled = repo.sh((PULLS | CONFLICTED)[how])
    for expected in ('check "unit" failed on main after the pull', "passes on each side alone", "cart", "menu"):
        assert expected in pulled.out + pulled.err
    assert {"ours", "theirs"} <= set(repo.files())
    before = ran(repo)
    status = repo.loop("status")
    found = status.data["red"]
    assert (found["commit"], found["check"], found["current"]) == (repo.rev(), "unit", True)
    assert "No hook" not in status.out
    assert ([each["name"] for each in found["ours"]], found["theirs"][0]["files"][-1]) == (["cart"], "theirs")
    assert "main is red" in repo.text("status").out
    assert ran(repo) == before


@pytest.mark.parametrize("how", ["merge", "rebase"])
def test_a_pull_that_passes_gets_a_receipt_and_is_no_landing(repo, team, how):
    team({"a": "x"}, {"b": "x"})
    old = repo.rev()
    repo.sh(PULLS[how])
    (receipt,) = repo.receipts("pull")
    expected = {
        "commit": repo.rev(),
        "base": old,
        "head": repo.rev("origin/main"),
        "outcome": "passed",
        "strategy": how,
    }
    assert {key: receipt[key] for key in expected} == expected
    assert red(repo) is None
    assert "pull" not in [each["kind"] for each in repo.loop("log").data["receipts"]]


def test_a_fast_forward_costs_nothing(repo, team):
    team.other.commit({"ours": "x", "theirs": "x"})
    team.other.git("push", "-q")
    repo.write({"../python": "#!/bin/sh\ntouch ~/started\n"})
    repo.git("config", "loop.python", repo.path.parent / "python")
    repo.sh("git pull")
    assert (red(repo), ran(repo), repo.has("../home/started"), repo.receipts()) == (None, 0, False, [])


@pytest.mark.parametrize("how", ["--no-rebase", "--rebase"])
@pytest.mark.parametrize("then", ["true", "git push -q", "git commit -q --amend -m Other"])
def test_without_a_hook_the_next_command_checks_it(repo, team, how, then):
    repo.loop("hooks", "uninstall")
    repo.loop("status")  # gitloop is still in use
    clash(repo, team, f"git pull {how} && {then}")
    tip = repo.rev()
    log = repo.loop("log")
    assert 'check "unit" failed' in log.json["warnings"][0]
    assert "git loop hooks install" in log.err
    assert (red(repo)["commit"], repo.rev()) == (tip, tip)


def test_a_rebase_that_calls_its_hook_before_it_moves_the_branch_is_the_next_commands(repo, team):
    clash(repo, team, "git fetch && git rebase --apply origin/main")
    assert red(repo)["commit"] == repo.rev()


def test_a_pull_is_not_undone_when_the_upstream_has_been_rewritten_since(repo, team):
    clash(repo, team, f"git fetch && {NO_HOOKS} merge origin/main")
    tip = repo.rev()
    team.other.sh("git push -qf origin main^:main")
    repo.git("fetch")
    assert (red(repo)["commit"], repo.rev()) == (tip, tip)


@pytest.mark.parametrize(
    "repair",
    [
        "git rm -q ours && git commit -m Repair",
        "git reset --hard origin/main",
        "git push -q && cd ../other && git pull && git rm ours && git commit -m R && git push && cd - && git pull",
        "git rm -q ours && git commit -m Repair && git branch -m trunk && git config loop.target trunk",
        f"git rm -q {CONFIG} && git commit -m Leave",
    ],
    ids=["commit", "reset", "pull", "rename", "no policy"],
)
def test_it_leaves_status_however_the_target_becomes_green(repo, team, repair):
    clash(repo, team)
    repo.sh(repair)
    assert red(repo) is None
    assert repo.refs("refs/gitloop/red") == []


def test_its_next_command_leads_to_a_repair(repo, team):
    repo.git("config", "loop.remote", "origin")
    clash(repo, team)
    path = repo.sh(f"{red(repo)['next']} && pwd").out.strip()
    assert repo.sh(f"{red(repo)['next']} && pwd").out.strip() == path
    repo.at(path).commit({"ours": None})
    assert repo.at(path).land().verdict == LANDED
    before = ran(repo)
    assert (red(repo), ran(repo)) == (None, before)


def test_it_stays_with_its_clash_while_the_target_moves_and_is_still_red(repo, team):
    clash(repo, team)
    pull = repo.rev()
    repo.commit({"more": "x"})
    assert (red(repo)["commit"], red(repo)["checked"]) == (pull, repo.rev())
    team.other.commit({"later": "x"})
    team.other.git("push", "-q")
    assert "cart" in repo.sh(PULLS["rebase"]).err
    repo.sh("rm -r .git/gitloop")
    assert [each["name"] for each in red(repo)["ours"]] == ["cart"]


def test_the_dashboard_shows_it(repo, team):
    clash(repo, team)
    server = Server.start(repo)
    assert "passes on each side alone" in server.get("/").out
    repo.task("repair", {"ours": None})
    repo.land("repair")
    assert "passes on each side alone" not in server.get("/").out


def test_a_hook_that_is_killed_at_any_write_loses_no_verdict(repo, team, tmp_path):
    team({"ours": "x"}, {"theirs": "x"})
    fuse.init_with_hooks(repo)
    before = repo.rev()
    log = tmp_path / "writes"
    for point in count(0, 1 if IS_SOAK else 7):
        repo.sh(f"FUSE={point} FUSE_LOG={log} FUSE_ROOT={tmp_path} {PULLS['merge']}")
        assert red(repo)["commit"] == repo.rev()
        repo.git("reset", "--hard", before)
        assert red(repo) is None
        if runs(log) <= point:
            break
    assert point


def test_a_later_commit_decides_what_status_says_of_a_pull_that_no_hook_saw(repo, team):
    clash(repo, team, f"git fetch && {NO_HOOKS} merge origin/main")
    pull = repo.rev()
    repo.commit({"more": "x"})
    assert (red(repo)["commit"], red(repo)["checked"]) == (pull, repo.rev())
    repo.configure('[checks.unit]\nrun = ["no-such-program"]\n')
    assert red(repo)["check"] == "unit"  # no verdict takes nothing from a known failure
    repo.configure('[checks.lint]\nrun = "false"\n')
    assert red(repo)["check"] == "lint"


@pytest.mark.parametrize(("config", "code"), [("[checks\n", "bad-config"), (None, None)])
def test_a_pull_may_bring_a_broken_config_or_delete_it(repo, team, config, code):
    team.other.commit({CONFIG: config})
    team.other.git("push", "-q")
    repo.commit({"a": "x"})
    repo.sh(f"git fetch && {NO_HOOKS} merge origin/main")
    assert (red(repo) or {}).get("code") == code


def test_a_side_that_fails_alone_is_named(repo, team):
    team.other.commit({"ours": "x", "theirs": "x"})
    team.other.git("push", "-q")
    repo.commit({"a": "x"})
    assert "and on origin/main too" in repo.sh(PULLS["merge"]).err


def test_a_pull_that_could_not_be_checked_is_tried_again_with_another_path(repo, team, tmp_path):
    repo.configure('[checks.unit]\nrun = "tool"\n', {"../tools/tool": "#!/bin/sh\n"})
    team.other.commit({"b": "x"})
    team.other.git("push", "-q")
    assert "could not run" in repo.sh(PULLS["merge"]).err
    assert red(repo)["check"] is None
    assert repo.loop("status", PATH=f"{tmp_path}/tools:{repo.env['PATH']}").data["red"] is None
