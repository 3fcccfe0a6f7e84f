"""A target that has no config yet. Each `next` command is run unread, and must end in a gated landing."""

import pytest
from harness import CHECK, CONFIG, FAILED, LANDED, UNIT


@pytest.fixture
def old(empty):
    """Its branch `release` is older than the config."""
    empty.commit({"app.txt": "1", "check.sh": CHECK})
    empty.git("branch", "release")
    empty.configure(UNIT, {"new.txt": "x"})
    return empty


def assert_gated(repo):
    repo.task("bad", {"bad.txt": "BROKEN"}, "--target", "release")
    assert repo.land("bad").verdict == FAILED
    assert repo.land("fix", "--target", "release").verdict == LANDED
    assert repo.files("release") == [CONFIG, "app.txt", "check.sh", "fix.txt"]
    assert repo.loop("verify", "--target", "release").status == 0


@pytest.mark.parametrize("command", ["land", "check"])
@pytest.mark.parametrize("state", ["true", "git switch -q release", "git config loop.target release"])
def test_a_release_branch_gets_the_config(old, command, state):
    old.branch("fix", {"fix.txt": "x"}, "release")
    old.sh(state)
    refused = old.loop(command, "fix", "--target", "release")
    assert refused.code == "no-policy"
    old.sh(refused.json["next"][0])
    assert_gated(old)


def test_start_gives_the_way(old):
    started = old.loop("start", "fix", "--target", "release")
    fix = old.at(started.data["path"])
    fix.commit({"fix.txt": "x"})
    (warning,) = started.json["warnings"]
    fix.sh(warning.partition("Next: ")[2])
    assert_gated(old)


@pytest.mark.parametrize("state", ["git switch -q release", "git config loop.target release"])
def test_init_gives_the_way(old, state):
    old.branch("fix", {"fix.txt": "x"}, "release")
    old.sh(state)
    old.sh(old.loop("init").json["next"][0])
    assert_gated(old)


def test_a_clone_of_the_release_branch_alone_lands_on_the_remote(old, home):
    home.sh("git clone -q --bare shop origin.git && git clone -q -b release origin.git mine")
    mine = home.at("mine")
    mine.sh("git config loop.target release && git config loop.remote origin")
    mine.task("fix", {"fix.txt": "x"})
    mine.sh(mine.land("fix", "--push").json["next"][0])
    home.at("origin.git").git("branch", "-f", "release", "loop/config-release")
    mine.git("fetch", "-q")
    assert mine.land("fix", "--push").verdict == LANDED


def test_a_script_that_the_release_lacks_comes_along(old):
    old.configure('[checks.unit]\nrun = "./newer.sh"\n', {"newer.sh": CHECK})
    old.branch("fix", {"fix.txt": "x"}, "release")
    old.sh(old.land("fix", "--target", "release").json["next"][0])
    assert old.land("fix", "--target", "release").verdict == LANDED


def test_a_config_of_the_releases_own_is_held(old):
    old.configure('[checks.unit]\nrun = "test -f new.txt"\n')
    old.branch("fix", {"fix.txt": "x"}, "release")
    assert old.sh(old.land("fix", "--target", "release").json["next"][0], check=False).status == 1
    assert old.land("fix", "--target", "release").json["next"] == ["git loop land config-release"]
    old.at("../shop.loop/config-release").configure(UNIT)
    assert old.land("config-release").result["outcome"] == "held"
    assert old.loop("approve", "config-release").verdict == LANDED
    assert_gated(old)


def test_a_config_that_init_left_on_another_branch_can_land(empty):
    empty.commit({"app.txt": "1"})
    empty.git("switch", "-qc", "feat")
    empty.sh(empty.loop("init", "--check", "true").json["next"][0])
    assert empty.land().result["outcome"] == "held"
    assert empty.loop("approve", "feat").verdict == LANDED


def test_a_config_that_only_the_upstream_has_is_pulled(old, home):
    home.git("clone", "-q", "shop", "mine")
    mine = home.at("mine")
    mine.git("reset", "-q", "--hard", "origin/release")
    mine.task("fix", {"fix.txt": "x"})
    mine.sh(mine.land("fix").json["next"][0])
    assert mine.rev() == old.rev()
    assert mine.land("fix").verdict == LANDED


def test_a_check_that_is_written_but_not_committed(repo):
    repo.configure("version = 1\n")
    repo.task("fix", {"fix.txt": "x"})
    repo.write({CONFIG: UNIT})
    repo.sh(repo.land("fix").json["next"][0])
    assert repo.land("fix").verdict == LANDED


def test_a_config_that_the_project_ignores_can_be_committed(empty):
    empty.commit({".gitignore": ".*\n!.gitignore\n"})
    empty.branch("a", {"a.txt": "x"})
    empty.write({CONFIG: '[checks.unit]\nrun = "true"\n'})
    empty.sh(empty.land("a").json["next"][0])
    assert empty.land("a").verdict == LANDED
