"""A cached pass holds only for the programs, the environment and the inputs that the check had."""

import re
import sys

import pytest
from batches import branches, codes, count, counted
from harness import FAILED, GITLOOP, LANDED, finish, pause, wait_for

from gitloop.records import digest

PASSED = ("passed", None, 0)
LAX = "#!/bin/sh\ntrue\n"
STRICT = "#!/bin/sh\n! test -e cart\n"


@pytest.fixture
def shop(repo):
    repo.write({"../first/other": LAX, "../bin/lint": LAX})
    root = repo.path.parent
    repo.env["PATH"] = f"{root}/first:{root}/bin:{repo.env['PATH']}"
    return repo


def passes_and_is_cached(repo, **env):
    repo.branch("cart", {"cart": "x"})
    for cached in (False, True):
        ran = repo.loop("check", "cart", **env)
        assert (ran.verdict, ran.result["checks"][0]["cached"]) == (PASSED, cached)


@pytest.mark.parametrize(
    ("run", "files"),
    [
        ("lint", {}),
        ("env A=1 timeout 9 lint", {}),
        ('"$HOME/../bin/lint"', {}),
        ("${LINTER:-lint}", {}),
        ("sh ci/all", {"ci/all": '. "$(dirname "$0")/inner"\n', "ci/inner": "lint\n"}),
        ("make -s test", {"Makefile": b"test:\n\t@lint\n"}),
        ("wrapper", {"../bin/wrapper": '#!/bin/sh\nexec lint "$@"\n'}),
        ("./styled", {"styled": "#!/usr/bin/env lint\n"}),
        ("styled", {"../bin/styled": "#!/usr/bin/env lint\nexit\n"}),
    ],
)
def test_a_pass_does_not_outlive_its_program(shop, needs, run, files):
    needs("make")
    shop.configure(counted("unit", run), files)
    passes_and_is_cached(shop)
    shop.write({"../bin/lint": STRICT})
    assert shop.land("cart").verdict == FAILED


def test_nor_one_that_setup_has_linked_into_the_gate(shop):
    shop.configure(counted("unit", "tools/lint") + "[worktree]\nsetup = 'ln -s $GITLOOP_MAIN/../bin tools'\n")
    passes_and_is_cached(shop)
    shop.write({"../bin/lint": STRICT})
    assert shop.land("cart").verdict == FAILED


@pytest.mark.parametrize(
    "upgrade",
    [
        "cp ../strict ../first/lint",
        "ln -sf ../strict ../bin/lint",
        "cp -p ../bin/lint ../old; printf '#!/bin/sh\\n! : \\n' > ../bin/lint; touch -r ../old ../bin/lint",
    ],
)
def test_however_the_program_is_replaced(shop, upgrade):
    shop.configure(counted("unit", "test ! -e cart || lint"), {"../strict": STRICT})
    passes_and_is_cached(shop)
    shop.sh(upgrade)
    assert shop.land("cart").verdict == FAILED


@pytest.mark.parametrize("place", ["installed", "dependency", "PYTHONPATH"])
def test_nor_a_module_that_python_runs(repo, place):
    repo.sh(f"{sys.executable} -m venv --without-pip ../venv")
    (installed,) = repo.path.parent.glob("venv/lib/*/site-packages")
    folder = repo.at(repo.path.parent / "modules" if place == "PYTHONPATH" else installed)
    folder.write({"tool/__main__.py": "import rules\n", "rules/__init__.py": "", "rules-1.dist-info/RECORD": ""})
    repo.env |= {"PATH": f"{repo.path.parent}/venv/bin:{repo.env['PATH']}", "PYTHONPATH": f"{repo.path.parent}/modules"}
    repo.configure(counted("unit", "python -m tool"))
    passes_and_is_cached(repo)
    strict = "import os\nassert not os.path.exists('cart')\n"
    if place == "dependency":
        folder.write({"rules/__init__.py": strict})
        folder.sh("mv rules-1.dist-info rules-2.dist-info")
    else:
        folder.write({"tool/__main__.py": strict})
    assert repo.land("cart").verdict == FAILED


@pytest.mark.parametrize(
    ("program", "installed"),
    [
        ("usr/bin/python3", "usr/lib/python3/dist-packages/tool.py"),
        ("usr/bin/python3", "usr/local/lib/python3.11/dist-packages/tool.py"),
        ("usr/bin/python3", "home/.local/lib/python3.11/site-packages/tool.py"),
        ("pyenv/shims/python3", "pyenv/versions/3.11.7/lib/python3.11/site-packages/tool.py"),
        ("cargo/bin/rustup", "home/.rustup/toolchains/stable/bin/rustc"),
    ],
)
def test_nor_what_a_program_finds_in_its_other_usual_places(repo, home, program, installed):
    home.write({program: LAX, installed: "1"})
    repo.env["PATH"] = f"{(home.path / program).parent}:{repo.env['PATH']}"
    repo.configure(counted("unit", (home.path / program).name))
    passes_and_is_cached(repo)
    home.write({installed: "2.0"})
    assert (repo.land("cart").verdict, count(repo)) == (LANDED, 2)


def test_nor_a_variable_that_is_not_declared(repo):
    repo.configure(counted("unit", 'test ! -e cart || test -n "$LENIENT"'))
    passes_and_is_cached(repo, LENIENT="1")
    assert repo.land("cart").verdict == FAILED


def test_what_describes_the_shell_or_never_reaches_the_check_makes_no_difference(repo):
    repo.configure(counted("unit", "true"))
    passes_and_is_cached(repo)
    shell = {"TERM": "vt100", "SHLVL": "7", "OLDPWD": "/", "_": "x", "COLUMNS": "9", "TMUX_PANE": "%3"}
    assert repo.land("cart", **shell, GITLOOP_TASK="x", MAKEFLAGS="-i", GH_TOKEN="x", CI="").verdict == LANDED
    assert count(repo) == 1


@pytest.mark.parametrize("strategy", ["merge", "squash", "rebase"])
def test_the_hook_then_check_in_the_task_then_land_from_the_checkout_run_each_check_once(repo, strategy):
    checks = counted("lint", "tool", 'stage = "commit"\n') + counted("unit", "git diff --check HEAD^ && python -V")
    repo.configure(f'strategy = "{strategy}"\n{checks}', {"bin/tool": LAX})
    repo.loop("init")
    task = repo.task("cart", {"cart.txt": "x\n"})
    task.write({"more.txt": "x\n"})
    enter = 'cd {}; PATH="$PWD/bin:$usual"'.format  # as direnv does
    steps = [enter(task.path), "git add -A", "git commit -m More", f"{GITLOOP} check", enter(repo.path)]
    repo.sh("set -e; usual=$PATH; " + "; ".join([*steps, "git loop land cart"]))
    assert (count(repo, "lint"), count(repo, "unit"), repo.has("more.txt")) == (1, 1, True)


def test_a_pass_belongs_to_the_environment_of_whoever_ran_it_and_git_holds_no_clue_to_a_value(repo):
    wait = f"test ! -e first || test -e ~/waited || {{ touch ~/waited; {pause(repo.path.parent)}; }}"
    repo.configure(counted("unit", wait, 'env = ["PIN"]\n'))
    branches(repo, {name: {name: "x"} for name in ("first", "second", "third")})
    landers = [repo.spawn("land", "first", PIN="1234")]
    wait_for(lambda: repo.has("../begun"))
    landers += [repo.spawn("land", name, PIN="1234", SESSION=name) for name in ("second", "third")]
    wait_for(lambda: len(repo.refs("refs/gitloop/queue")) == 3)
    repo.write({"../go": ""})
    assert [finish(each).verdict for each in landers] == [LANDED] * 3
    assert count(repo) == 2  # the last two shared a batch
    objects = repo.git("cat-file", "--batch-all-objects", "--batch")
    stored = re.findall(r'"PIN": ?"([0-9a-f]{64})"', objects)
    guesses = {digest([salt, "1234"]) for salt in re.findall(r'"([0-9a-f]{16})"', objects)}
    assert (len(set(stored)), guesses.isdisjoint(stored)) == (3, True)
    assert repo.read(".git/gitloop-private/salt") not in objects


def test_without_this_clones_secret_no_key_can_be_made_again(repo):
    repo.configure(counted("unit", "true"))
    passes_and_is_cached(repo)
    repo.write({".git/gitloop-private/salt": None})
    assert (repo.land("cart").verdict, count(repo)) == (LANDED, 2)


@pytest.mark.parametrize(
    ("worktree", "path"),
    [
        ('setup = "cat deps.* > build.log"', "deps.txt"),
        ('setup = "true"\nsetup_inputs = ["deps/**"]', "deps/a.txt"),
        ("", "uv.lock"),
        ("", "ci/inner.sh"),
    ],
)
def test_what_setup_reads_a_lock_file_and_an_inner_script_are_inputs(repo, worktree, path):
    config = counted("unit", "sh ci/all.sh", f'inputs = ["src/**"]\n[worktree]\n{worktree}\n')
    scripts = {"ci/all.sh": "sh ci/inner.sh\n", "ci/inner.sh": f"! grep -x '# BROKEN' {path}\n"}
    repo.configure(config, {"src/a": "x", path: "fine\n", **scripts})
    repo.branch("first", {"src/a": "y"})
    assert repo.land("first").verdict == LANDED
    repo.branch("bump", {path: repo.read(path) + "# BROKEN\n"})
    assert repo.land("bump", "--approve").verdict == FAILED


@pytest.mark.parametrize("together", [False, True])
def test_a_break_outside_the_inputs_is_not_blamed_on_the_next_change(repo, together):
    repo.configure(counted("unit", "./check.sh", 'inputs = ["src/**"]\n'), {"src/a": "x"})
    changes = {"first": {"src/a": "y"}, "outside": {"data.txt": "BROKEN"}, "inside": {"src/b": "x"}}
    first, *rest = branches(repo, changes)
    assert repo.land(first).verdict == LANDED
    if not together:
        assert repo.land(rest.pop(0)).verdict == LANDED
    assert codes(repo.land(*rest)) == {"inside": "target-red"}
    repo.branch("repair", {"data.txt": "fine"})
    assert codes(repo.land("repair", "inside")) == {}


def test_nor_when_the_rest_of_its_batch_has_landed_on_an_earlier_pass(repo):
    repo.configure(counted("unit", "./check.sh", 'inputs = ["src/**"]\n'), {"src/a": "x"})
    assert repo.land(*branches(repo, {"first": {"src/a": "y"}})).verdict == LANDED
    repo.commit({"data.txt": "BROKEN"})
    names = branches(repo, {"before": {"a.md": "x"}, "inside": {"src/b": "x"}, "after": {"b.md": "x"}})
    assert codes(repo.land(*names))["inside"] == "target-red"


def test_the_settings_of_a_checks_tool_are_inputs(repo):
    repo.configure(counted("lint", "ruff check src", 'inputs = ["src/**"]\n'), {"src/a.py": "print(1)\n"})
    repo.branch("first", {"a": ""})
    repo.branch("stricter", {"ruff.toml": '[lint]\nextend-select = ["T201"]\n'})
    assert repo.land("first").verdict == LANDED
    assert repo.land("stricter", "--approve").result["code"] == "check-failed"
