"""A merge is judged whatever becomes of its hook, at the latest by the next command."""

import json

import pytest
from generated import ROOT
from harness import LANDED, UNIT, finish, pause, wait_for

pytestmark = pytest.mark.slow

MERGE = "git -c core.hooksPath=/dev/null merge -q --no-edit"


@pytest.fixture
def hooked(repo):
    repo.loop("init")
    repo.branch("bad", {"bad.txt": "BROKEN"})
    repo.branch("good", {"good.txt": "fine"})
    return repo


def warnings(repo, *args):
    return "\n".join(repo.loop(*args or ["status"]).json["warnings"])


@pytest.mark.parametrize(
    "merge", ["git merge bad", "git merge --no-ff bad", "git merge --squash bad && git commit -m S"]
)
def test_a_hook_that_stashes_does_not_hide_the_merge(repo, merge):
    repo.write({".git/hooks/post-merge": "#!/bin/sh\ngit stash -q && git stash pop -q --index\n"})
    repo.loop("init")
    base = repo.rev()
    repo.branch("bad", {"bad.txt": "BROKEN"})
    repo.write({"app.txt": "edited"})
    assert "is back at" in repo.sh(merge).err
    assert (repo.rev(), repo.read("app.txt")) == (base, "edited")


@pytest.mark.parametrize("how", ["--ff", "--no-ff"])
def test_the_next_command_judges_each_in_turn(hooked, how):
    hooked.sh(f"{MERGE} {how} good && git branch -d good")
    good = hooked.rev()
    hooked.sh(f"GIT_REFLOG_ACTION=script {MERGE} {how} bad")
    assert "is back at" in warnings(hooked)
    assert (hooked.rev(), [each["name"] for each in hooked.receipts()]) == (good, ["good"])
    assert warnings(hooked) == ""


def test_a_hook_that_was_replaced_is_repaired(hooked):
    hooked.write({".git/hooks/post-merge": "#!/bin/sh\necho theirs\n"})
    hooked.git("merge", "good")
    assert "line is back in" in warnings(hooked)
    said = hooked.sh("git merge bad").err
    assert "theirs" in said
    assert "is back at" in said


@pytest.mark.parametrize("how", ["--ff", "--no-ff"])
def test_a_merge_that_has_been_pushed_stays_and_is_shown(hooked, clone, how):
    hooked.sh(f"{MERGE} {how} bad && git push -q origin main")
    tip = hooked.rev()
    status = hooked.loop("status")
    assert "has been pushed" in status.json["warnings"][0]
    assert (hooked.rev(), status.data["red"]["check"]) == (tip, "unit")


@pytest.mark.parametrize("build", ["git commit -q --allow-empty -m Top", "git branch next", "git tag v1"])
def test_a_merge_that_has_been_built_on_is_reverted_and_not_rewound(hooked, build):
    hooked.sh(f"{MERGE} --no-ff bad && {build}")
    tip = hooked.rev()
    assert "reverted the merge" in warnings(hooked)
    assert (hooked.rev("main^"), hooked.has("bad.txt")) == (tip, False)


def test_a_merge_that_local_edits_keep_in_place_is_shown(hooked):
    hooked.sh(f"{MERGE} bad && echo mine >> bad.txt")
    assert hooked.loop("status").data["red"]["check"] == "unit"
    assert hooked.read("bad.txt") == "BROKENmine\n"


def test_a_merge_is_not_blamed_for_what_the_next_commands_shell_lacks(repo):
    repo.configure('[checks.unit]\nrun = "test -n \\"$READY\\""\nretries = 0\n')
    repo.loop("init")
    repo.branch("first", {"a": "x"})
    assert repo.land("first", READY="1").verdict == LANDED
    repo.branch("good", {"b": "x"})
    repo.sh(f"{MERGE} good")
    assert "The merge stays" in warnings(repo)
    assert repo.has("b")


def test_a_bare_rollback_does_not_go_on_to_the_landing_before(hooked):
    assert hooked.land("good").verdict == LANDED
    hooked.sh(f"{MERGE} bad")
    assert hooked.loop("rollback").status == 1
    assert (hooked.has("good.txt"), hooked.has("bad.txt")) == (True, False)


@pytest.mark.parametrize("before", ["true", "gitloop status", "gitloop init && rm .git/gitloop-seen"])
def test_merges_from_before_init_or_an_upgrade_are_not_judged(repo, before):
    repo.branch("bad", {"bad.txt": "BROKEN"})
    repo.sh(f"{before} && {MERGE} bad")
    assert warnings(repo, "init") == warnings(repo) == ""
    repo.git("commit", "--allow-empty", "-m", "More")
    assert repo.has("bad.txt")


def test_a_merge_that_was_given_up_or_put_back_on_purpose_is_left_alone(hooked):
    hooked.sh(f"{MERGE} --no-ff bad && git reset -q --hard HEAD^ && git reset -q --hard main@{{1}}")
    assert warnings(hooked) == ""
    assert hooked.has("bad.txt")


@pytest.mark.parametrize(
    "before",
    [
        "git reflog expire --expire=all --all",
        "rm -rf .git/gitloop",
        "git config core.logAllRefUpdates false && rm -rf .git/logs .git/gitloop-seen && gitloop init",
        "git branch -m trunk && git config loop.target trunk",
        "export GIT_COMMITTER_DATE='2001-01-01 00:00'",
    ],
)
def test_a_merge_is_found_whatever_came_before_it(hooked, before):
    hooked.sh(f"{before} && {MERGE} bad")
    assert "is back at" in warnings(hooked)


def test_a_command_leaves_a_merge_to_the_hook_that_is_on_its_way(repo, tmp_path):
    repo.write({".git/hooks/post-merge": f"#!/bin/sh\n{pause(tmp_path)}\n"})
    repo.loop("init")
    repo.branch("bad", {"bad.txt": "BROKEN"})
    merge = repo.spawn_git("merge", "--no-ff", "bad")
    wait_for((tmp_path / "begun").exists)
    assert warnings(repo) == ""
    (tmp_path / "go").touch()
    assert "is back at" in finish(merge).err


def test_an_older_runner_is_brought_up_to_date(hooked):
    hooked.write({".git/gitloop-hook": "#!/bin/sh\n", ".git/hooks/post-rewrite": None})
    assert warnings(hooked) == ""
    assert hooked.has(".git/hooks/post-rewrite")
    assert "is back at" in hooked.sh("git merge bad").err


@pytest.mark.parametrize("obstacle", ["unstaged config", "fail_fast"])
def test_pre_commit_may_skip_the_hook(repo, home, obstacle):
    home.git("init", "-q", "hooks")
    rev = home.at("hooks").commit({".pre-commit-hooks.yaml": (ROOT / ".pre-commit-hooks.yaml").read_bytes()})
    first = {
        "id": "a",
        "name": "a",
        "language": "system",
        "entry": "false",
        "always_run": True,
        "stages": ["post-merge"],
    }
    ours = {"repo": f"{home.path}/hooks", "rev": rev, "hooks": [{"id": "gitloop-post-merge"}]}
    config = {"fail_fast": obstacle == "fail_fast", "repos": [{"repo": "local", "hooks": [first]}, ours]}
    base = repo.configure(UNIT, {".pre-commit-config.yaml": json.dumps(config)})
    repo.loop("init", "--no-hooks")
    repo.branch("bad", {"bad.txt": "BROKEN"})
    repo.sh("pre-commit install -t post-merge")
    repo.write({".pre-commit-config.yaml": json.dumps(config) + "\n"} if obstacle == "unstaged config" else {})
    repo.sh("git merge bad")
    assert repo.rev() != base
    said = warnings(repo)
    assert repo.rev() == base
    repo.sh(said.rpartition(": ")[2])
    assert "is back at" in repo.sh("git merge bad").err


@pytest.mark.parametrize(
    ("config", "said"),
    [('[checks.unit]\nrun = ["no-such-program"]\n', "The merge stays on main, not gated"), ("[checks\n", "not gated")],
)
def test_a_merge_that_cannot_be_checked_stays_and_says_so(hooked, config, said):
    hooked.configure(config)
    assert said in hooked.sh("git merge --no-edit bad").err
    assert (hooked.has("bad.txt"), hooked.receipts()) == (True, [])


def test_a_merge_stays_if_its_checks_isolation_is_not_to_be_had(hooked, docker_is_down):
    hooked.configure(docker_is_down)
    said = hooked.sh("git merge --no-edit bad").err
    assert ("The daemon is down" in said, "not gated" in said, hooked.has("bad.txt")) == (True, True, True)
