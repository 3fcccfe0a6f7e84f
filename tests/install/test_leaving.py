"""Taking gitloop out of a repository."""

import os
import re
from pathlib import Path

import pytest
from harness import CONFIG, FAILED, LANDED, SMOKE, UNIT, finish, pause, wait_for
from ledgers import ESCAPES, RULES, record, rule

pytestmark = pytest.mark.slow

IN_THE_PROJECT, IN_EACH_CLONE, SAVED_WORK, NOTES = re.findall(
    r"```sh\n(.*?)```",
    (Path(__file__).parents[2] / "docs/plain-git.md").read_text().partition("## Leaving")[2],
    re.DOTALL,
)
UNDONE = "refs/gitloop/undone/merge"
LEAVE = "git rm -rq .gitloop && git commit -qm Leave"


def follow(folder, lines):
    return folder.sh("".join(f"{{ {line}\n}} || exit\n" for line in lines.splitlines() if line))


def run(repo, *commands):
    for words in commands:
        assert repo.loop(*words.split()).status == 0


def traces(repo):
    found = [str(path.relative_to(repo.path)) for path in repo.path.rglob("*loop*")]
    found += [line for line in repo.git("config", "--local", "--list").splitlines() if "loop" in line]
    found += [ref for ref in repo.refs("refs") if "loop" in ref]
    found += [hook.name for hook in repo.path.glob(".git/hooks/*") if "gitloop" in hook.read_text()]
    return [*found, *(path.name for path in repo.path.parent.glob(f"{repo.path.name}.loop"))]


@pytest.fixture
def used(repo):
    repo.configure(UNIT + SMOKE, {f"{ESCAPES}/e1.json": record("e1"), f"{RULES}/r1.json": rule("r1")})
    assert repo.loop("init").status == 0
    repo.git("config", "loop.jobs", "1")
    repo.task("first", {"first.txt": "x"})
    assert repo.land("first").verdict == LANDED
    return repo


def test_deleting_the_config_is_held_and_judged_by_the_targets_policy(used):
    leave = used.start("leave")
    leave.sh("git rm -rq .gitloop && echo BROKEN > a.txt && git add a.txt && git commit -qm Leave")
    assert used.land("leave").result["outcome"] == "held"
    assert used.land("leave", "--approve").verdict == FAILED
    leave.commit({"a.txt": None})
    landed = used.land("leave")
    assert (landed.verdict, landed.result["warnings"]) == (LANDED, [])
    assert not used.has(".gitloop")
    assert used.loop("verify", "main^..main").status == 0
    assert used.loop("rollback").status == 0
    assert used.has(CONFIG)


def test_the_documented_commands_leave_nothing(used, clone):
    other = clone("other")
    other.loop("init")
    used.task("pushed", {"pushed.txt": "x"})
    assert used.land("pushed", "--push").verdict == LANDED
    used.start("dropped").write({"wip.txt": "x", "notes.log": "x"})
    used.loop("drop", "dropped")
    follow(used, "\n".join([IN_THE_PROJECT, "git push -q origin main", IN_EACH_CLONE, SAVED_WORK, NOTES]))
    assert traces(used) == []
    assert used.at("../origin.git").refs("refs") == ["refs/heads/main"]
    assert used.git("worktree", "list", "--porcelain").count("worktree ") == 1

    other.branch("mine", {"mine.txt": "BROKEN"})
    quiet = other.sh("git pull -q && git merge -q --no-edit mine && git commit -q --allow-empty -m More")
    assert (quiet.out, quiet.err, other.has("mine.txt")) == ("", "", True)
    follow(other, IN_EACH_CLONE + NOTES)
    assert traces(other) == []


@pytest.mark.parametrize("commands", [["hooks uninstall", "gc"], ["gc --purge"]])
def test_after_a_deletion_with_plain_git(used, commands):
    used.sh(LEAVE)
    assert used.loop("gc").json["next"] == [IN_EACH_CLONE.strip()]
    run(used, *commands)
    assert all("notes" in each for each in traces(used))


def test_no_work_is_lost_and_what_stays_is_named(used):
    used.configure(UNIT + '[worktree]\ncopy = ["secret"]\n')
    used.write({"secret": "token"})
    cart = used.task("cart", {"cart.txt": "x"})
    cart.sh("echo staged > app.txt && git add app.txt && echo edited > app.txt && echo x > notes.log")
    before = cart.state()
    used.start("dropped").write({"wip.txt": "x", "notes.log": "mine"})
    dropped = used.loop("drop", "dropped").data
    os.utime(dropped["folder"], (0, 0))
    used.sh(f"git update-ref {UNDONE} loop/cart && git update-ref {UNDONE}-landed main && {LEAVE}")
    kept = used.loop("hooks", "uninstall").data["kept"]
    assert {"refs/heads/loop/cart", str(cart.path), dropped["ref"], dropped["folder"], UNDONE} <= kept.keys()
    assert used.loop("hooks", "uninstall").data["kept"].keys() == kept.keys()
    assert "Nothing was installed" not in used.text("hooks", "uninstall").out
    assert (cart.state(), cart.git("branch", "--show-current")) == (before, "loop/cart")
    assert used.refs() == [dropped["ref"], UNDONE]
    back = used.at(used.loop("restore", "dropped").data["path"])
    assert (back.read("wip.txt"), back.read("notes.log")) == ("x", "mine")


def test_while_a_policy_is_in_use_only_the_hooks_go(used, home):
    used.start("cart")
    states = [
        ("true", []),
        ("rm -r .gitloop", []),
        (LEAVE, ["init --check true"]),
        (LEAVE, ["init --local --check true"]),
        (f"git branch release && {LEAVE}", ["start fix --target release"]),
    ]
    for number, (script, commands) in enumerate(states):
        home.sh(f"mkdir {number} && cp -a shop shop.loop {number}")
        copy = home.at(f"{number}/shop")
        copy.sh(script)
        run(copy, *commands, "hooks uninstall", "gc --purge")
        assert ("refs/gitloop/tasks/cart" in copy.refs(), copy.git("config", "loop.jobs")) == (True, "1"), states[
            number
        ]


def test_nothing_is_taken_from_under_a_running_command(used, home):
    used.configure(f'[checks.unit]\nrun = "{pause(home.path)}"\n')
    used.task("cart", {"cart.txt": "x"})
    checking = used.spawn("check", "cart")
    wait_for(lambda: home.has("begun"))
    used.sh(LEAVE)
    refused = used.loop("hooks", "uninstall")
    home.write({"go": ""})
    assert (refused.code, finish(checking).status) == ("task-busy", 0)


def test_a_copy_that_leaves_takes_nothing_of_the_originals(used, home):
    cart = used.task("cart", {"cart.txt": "x"})
    home.sh(f"cp -a shop copy && cd copy && {LEAVE}")
    run(home.at("copy"), "hooks uninstall")
    assert (cart.git("status", "--porcelain"), home.has("shop.loop/_gate-0/app.txt")) == ("", True)
    assert used.land("cart").verdict == LANDED


def test_a_gate_that_git_has_forgotten_goes_too(used, home):
    home.sh("mkdir new && mv shop shop.loop new")
    moved = home.at("new/shop")
    moved.sh(f"git worktree prune && {LEAVE}")
    run(moved, "hooks uninstall")
    assert not home.has("new/shop.loop")
