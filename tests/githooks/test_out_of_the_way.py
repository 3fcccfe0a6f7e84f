"""Hooks stop nobody who has no gitloop, change nothing that a check sees, and keep nobody waiting."""

import json
import os
import shlex
import shutil
import signal
import sys
from pathlib import Path

import pytest
from generated import ROOT
from harness import LANDED, UNIT, finish, is_running, pause, wait_for

from gitloop.process.locks import is_locked

pytestmark = pytest.mark.slow

AT_COMMIT = UNIT + 'stage = "commit"\n'


def without_gitloop(folder):
    path = [each for each in folder.env["PATH"].split(":") if not Path(each, "git-loop").exists()]
    return type(folder)(folder.path, folder.env | {"PATH": ":".join([str(folder.path.parent / "bin"), *path])})


@pytest.fixture
def bare_python(home):
    """It is there, but lacks the package."""
    home.sh(f"{sys.executable} -m venv --without-pip venv")
    return home.path / "venv/bin/python"


def framework_config(home, names):
    home.git("init", "-q", "hooks")
    rev = home.at("hooks").commit({".pre-commit-hooks.yaml": (ROOT / ".pre-commit-hooks.yaml").read_bytes()})
    hooks = [{"id": f"gitloop-{name}"} for name in names]
    return {
        ".pre-commit-config.yaml": json.dumps({"repos": [{"repo": f"{home.path}/hooks", "rev": rev, "hooks": hooks}]})
    }


@pytest.mark.parametrize("left", ["nothing", "python", "folder", "launcher"])
def test_commits_and_merges_go_ahead_after_gitloop_is_uninstalled(repo, bare_python, left):
    repo.configure(AT_COMMIT)
    repo.write({".git/hooks/pre-commit": "#!/bin/sh\ntest ! -e veto\n"})
    repo.loop("init")
    repo.branch("side", {"b": "x"})
    repo.git("config", "loop.python", "/nowhere/python" if left == "nothing" else bare_python)
    if left == "folder":
        (next(bare_python.parent.parent.glob("lib/*/site-packages")) / "gitloop/__pycache__").mkdir(parents=True)
    repo.write({"../bin/git-loop": f"#!{bare_python}\nimport gitloop.cli\n"} if left == "launcher" else {})
    said = without_gitloop(repo).sh("git commit --allow-empty -m Try && git merge side").err
    assert "no longer installed" in said
    assert "No module" not in said
    assert without_gitloop(repo).sh("touch veto && git commit --allow-empty -m Try", check=False).status == 1


@pytest.mark.parametrize("framework", ["pre-commit", "prek"])
@pytest.mark.parametrize("launcher", [None, "#!/bin/sh\nexit 127\n"])
def test_the_ready_made_hooks_pass_for_someone_without_gitloop(repo, home, framework, launcher):
    names = ("pre-commit", "post-merge", "post-commit", "post-rewrite")
    repo.configure(AT_COMMIT, framework_config(home, names) | ({"../bin/gitloop": launcher} if launcher else {}))
    repo.branch("side", {"b": "x"})
    repo.sh(f"{framework} install -t {' -t '.join(names)}")
    ran = without_gitloop(repo).sh(
        "git commit --allow-empty -m A && git commit --amend --allow-empty && git merge side"
    )
    assert "Passed" in ran.err
    assert "Failed" not in ran.err


def test_a_tracked_hook_that_was_moved_aside_still_runs_without_gitloop(repo, home):
    repo.commit({".githooks/pre-commit": f"#!{sys.executable}\nprint('theirs')\n"})
    repo.git("config", "core.hooksPath", ".githooks")
    assert repo.sh(repo.loop("init").json["next"][0]).err.count("theirs") == 1
    home.git("clone", "-c", "core.hooksPath=.githooks", "shop", "other")
    assert without_gitloop(home.at("other")).sh("git commit -q --allow-empty -m Try").err == "theirs\n"


def test_claude_codes_hooks_work_on_after_gitloop_is_uninstalled(repo, bare_python):
    repo.loop("hooks", "install", "--claude")
    hooks = json.loads(repo.read(".claude/settings.local.json").replace(sys.executable, str(bare_python)))["hooks"]
    ran = {event: repo.sh(f"echo {{}} | {groups[0]['hooks'][0]['command']}") for event, groups in hooks.items()}
    assert repo.at(ran.pop("WorktreeCreate").out.strip()).has("app.txt")
    assert [each.out + each.err for each in ran.values()] == ["", ""]


# The environment

DUMP = '[checks.dump]\nrun = "env -0 > ~/env"\nstage = "commit"\n'
OWN = "export GIT_AUTHOR_EMAIL=own@example.com PRE_COMMIT_COLOR=never; unset GIT_EDITOR; git config core.editor true"
STEPS = {
    "commit": "echo x > c && git add c && git -c user.name=Other --no-pager commit -m C --author 'A <a@example.com>'",
    "merge": "git merge --no-ff side",
    "concluded merge": "git merge --no-ff --no-commit side && git commit -n --no-edit",
    "pull": "git pull --no-rebase",
    "rebase": "git pull --rebase",
}


def seen_by_check(repo, script):
    repo.sh(f"rm -f ~/env; {OWN}; {script}")
    found = dict(each.split("=", 1) for each in repo.read("../home/env").split("\0")[:-1])
    gates_own = ("GITLOOP_PORT", "GITLOOP_TASK", "GITLOOP_REDIRECT", "PWD")
    return {name: value for name, value in found.items() if name not in gates_own}


@pytest.mark.parametrize("manager", ["own hook", "pasted line", "pre-commit"])
def test_a_check_sees_the_same_environment_from_any_hook_as_from_land(repo, home, clone, manager):
    names = ("pre-commit", "post-merge", "post-commit", "post-rewrite")
    repo.configure(DUMP, framework_config(home, names))
    repo.sh("git push -qu origin main")
    other = clone("other")
    repo.loop("init", *["--no-hooks"] * (manager == "pre-commit"))
    if manager == "pre-commit":
        repo.sh(f"pre-commit install -t {' -t '.join(names)}")
    for name in names if manager == "pasted line" else ():  # as husky runs it
        shutil.move(repo.path / f".git/hooks/{name}", repo.path / f".git/{name}")
        script = f'#!/bin/sh\nexport MANAGER=1 PATH="node_modules/.bin:$PATH"\nsh -e .git/{name} "$@"\n'
        repo.write({f".git/hooks/{name}": script})
    repo.branch("landed", {"a": "x"})
    expected = seen_by_check(repo, "git loop land landed")
    for name, step in STEPS.items():
        repo.sh("git branch -D side", check=False)
        repo.branch("side", {name: "x"})
        other.commit({f"their {name}": "x"})
        other.git("push", "-q")
        assert seen_by_check(repo, step) == expected, name


def test_a_command_that_the_users_hook_runs_does_not_pass_on_gits_variables(repo):
    repo.configure(DUMP)
    repo.branch("side", {"a": "x"})
    repo.write({".git/hooks/post-commit": "#!/bin/sh\ngit loop check side\n"})
    found = seen_by_check(repo, "git commit --allow-empty -m Try")
    assert {name for name in found if name.startswith("GIT_")} == {"GIT_CONFIG_NOSYSTEM", "GIT_CEILING_DIRECTORIES"}


# Jobs in the background


@pytest.fixture
def job(tmp_path):
    """A hook's line that leaves a job running, with all that it inherits, until the test is over."""
    yield f"sh -c {shlex.quote(f'cd /; {pause(tmp_path)}')} &\n"
    (tmp_path / "go").touch()


@pytest.mark.parametrize("hook", ["post-checkout", "reference-transaction", "pre-push"])
def test_gitloop_does_not_wait_for_a_hooks_job(repo, clone, job, tmp_path, hook):
    repo.write({f".git/hooks/{hook}": f'#!/bin/sh\n[ -z "$JOB" ] || {job}'})
    started = repo.spawn("start", "cart", JOB="1")
    started.communicate(timeout=60)
    repo.at("../shop.loop/cart").commit({"a": "x"})
    landed = repo.spawn("land", "cart", "--push", JOB="1")
    landed.communicate(timeout=60)
    assert (started.returncode, landed.returncode) == (0, 0)
    wait_for((tmp_path / "begun").exists)
    assert all(map(is_running, repo.read("../begun").split()))


def test_after_a_kill_git_holds_the_queue_and_its_hooks_job_does_not(repo, job, tmp_path):
    (tmp_path / "git").mkdir()
    script = f'#!/bin/sh\n[ -n "$JOB" ] && [ $1 = committed ] || exit 0\n{job}{pause(tmp_path / "git")}\n'
    repo.write({".git/hooks/reference-transaction": script})
    repo.branch("cart", {"a": "x"})
    landing = repo.spawn("land", "cart", JOB="1")
    wait_for((tmp_path / "git/begun").exists)
    os.killpg(landing.pid, signal.SIGKILL)
    finish(landing)
    queue = repo.path / ".git/gitloop/locks/queue"
    assert is_locked(queue)
    (tmp_path / "git/go").touch()
    wait_for(lambda: not is_locked(queue), 20)
    repo.branch("menu", {"b": "x"})
    assert repo.land("menu").verdict == LANDED
