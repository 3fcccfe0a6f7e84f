"""What newer versions of git have added. NEW_GIT may name a folder that holds such a version."""

import os

import pytest
from harness import FAILED, LANDED, ROLLED_BACK, SMOKE, UNIT
from plans import plan, task

pytestmark = pytest.mark.slow


@pytest.fixture
def home(home):
    if os.environ.get("NEW_GIT"):
        home.env["PATH"] = f"{os.environ['NEW_GIT']}:{home.env['PATH']}"
    if tuple(map(int, home.git("version").split()[2].split(".")[:2])) < (2, 54):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("this takes git 2.54")
    return home


def use_reftable(repo):
    if not repo.has(".git/reftable"):
        repo.git("refs", "migrate", "--ref-format=reftable")


def test_hooks_in_the_config_are_treated_like_hooks_in_files(repo):
    for event in ("commit-msg", "pre-commit", "post-checkout", "post-merge"):
        repo.git("config", f"hook.my {event}.event", event)
        repo.git("config", f"hook.my {event}.command", f'echo {event} >> "$HOME/hooks"; false')
    started = repo.loop("start", "cart")
    assert started.status == 0
    assert "post-checkout hook failed" in " ".join(started.json["warnings"])
    assert repo.loop("run", plan(repo, task("a"), repairs=0)).code == "hook-refused"
    for event in ("commit-msg", "pre-commit"):
        repo.git("config", f"hook.my {event}.command", f'echo {event} >> "$HOME/hooks"; true')
    assert repo.loop("resume").status == 0
    assert set(repo.read("../home/hooks").split()) == {"post-checkout", "pre-commit", "commit-msg"}


def test_a_day_in_a_reftable(repo):
    begun = repo.configure(UNIT + SMOKE)
    use_reftable(repo)
    assert repo.loop("init").status == 0
    for name, text in {"good": "x", "bad": "BROKEN", "late": "LATE"}.items():
        repo.task(name, {f"{name}.txt": text})
    assert [repo.land(name).verdict for name in ("good", "bad", "late")] == [LANDED, FAILED, ROLLED_BACK]
    assert repo.loop("drop", "bad").status == repo.loop("restore", "bad").status == 0
    assert repo.loop("update", "bad").status == 0
    assert repo.loop("run", plan(repo, task("a"))).status == 0
    repo.branch("plain", {"plain.txt": "BROKEN"})
    repo.git("merge", "plain", check=False)
    assert not repo.has("plain.txt")
    assert sorted(repo.tasks()) == ["bad", "late"]
    assert repo.loop("verify", f"{begun}..main").status == repo.loop("gc").status == 0
    repo.git("fsck")
    assert not repo.has(".git/refs/gitloop")


def test_repair_keeps_the_older_receipts_of_a_reftable_with_or_without_reflogs(repo, home):
    use_reftable(repo)
    for name in ("one", "two"):
        repo.branch(name, {f"{name}.txt": "x"})
        repo.land(name)
    home.sh("cp -a shop unlogged")
    repo.prune("refs/notes/gitloop/receipts")
    unlogged = home.at("unlogged")
    unlogged.git("reflog", "drop", "refs/notes/gitloop/receipts")
    unlogged.prune(unlogged.git("notes", "--ref=gitloop/receipts", "list", "main"))
    for each in (repo, unlogged):
        each.loop("doctor", "--repair")
        assert [receipt["name"] for receipt in each.loop("log").data["receipts"]] == ["one"]
    repo.git("fsck", "--no-dangling")
    repo.git("config", "core.logAllRefUpdates", "false")
    assert "reflogs are switched off" in repo.text("doctor").out


def test_extensions(repo, clone):
    repo.git("config", "core.repositoryFormatVersion", "1")
    for extension in ("partialClone=origin", "submodulePathConfig=true", "relativeWorktrees=true"):
        repo.git("config", *f"extensions.{extension}".split("="))
    repo.task("cart", {"a.txt": "x"})
    assert repo.land("cart").verdict == LANDED
