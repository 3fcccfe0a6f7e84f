"""What commands say in their less usual cases."""

import json
import shutil
from types import SimpleNamespace

import pytest
from harness import CONFIG, UNIT
from ledgers import declare, missed_copy

from gitloop.cli import demo, status
from gitloop.cli.reply import Reply
from gitloop.errors import Blocked

NOTHING_TO_DO = {
    "adopt --all": "There is no worktree to adopt.",
    "update --all": "There are no tasks to update.",
    "escape replay": "The ledger on main has no escape to replay.",
    "surface": "There is no change here to audit.",
    "hooks uninstall": "Nothing was installed.",
}


def test_nothing_to_do_is_no_error(repo):
    for words, said in NOTHING_TO_DO.items():
        ran = repo.text(*words.split())
        assert (ran.status, ran.out.splitlines()[0]) == (0, said)
    repo.task("notes", {"notes.md": "x"})
    assert repo.text("probe", "notes").out == "There is no source hunk to probe.\n"


def test_adopt_leaves_out_an_unborn_branch_and_drop_says_where_to_go(repo):
    repo.sh("git worktree add -q --detach ../new && git -C ../new checkout -q --orphan new")
    task = repo.start("fix")
    ran = repo.loop("adopt", "--all")
    assert (ran.data["tasks"], ran.json["warnings"][0].split(".")[0]) == ([], "Left out new")
    assert task.loop("drop", "fix").json["warnings"] == [f"You were standing in it. Leave with: cd {repo.path}"]


def test_init_warns_if_git_cannot_find_gitloop_and_leaving_names_the_tasks_that_go(repo):
    repo.task("cart", {"cart.txt": "x"})
    repo.git("merge", "-q", "loop/cart")
    (repo.path.parent / "bin").mkdir()
    (repo.path.parent / "bin/git").symlink_to(shutil.which("git"))
    warnings = repo.loop("hooks", "install", PATH=str(repo.path.parent / "bin")).json["warnings"]
    assert any("git-loop is not on PATH" in each for each in warnings)
    repo.commit({CONFIG: None})
    assert "Removed the tasks that have landed: cart" in repo.text("hooks", "uninstall").out
    assert repo.loop("gc", "--dry-run").json["next"] == []


def test_verify_cuts_a_long_list_and_says_what_it_did_not_see(repo, clone):
    repo.sh("for n in $(seq 53); do git commit -q --allow-empty -m $n; done; git push -qu origin main")
    repo.git("reset", "-q", "--hard", "HEAD^")
    assert "and 2 more, which --json lists" in repo.text("verify", "main~52..main").out
    assert "The remote's main has commits that this one lacks" in repo.text("verify").err


def test_a_council_in_which_nobody_answers_and_one_whose_answers_are_no_text(repo):
    listing = json.dumps("""echo '{"answer": ["a"], "summary": "A list"}' > $GITLOOP_RESULT""")
    repo.configure(f'{UNIT}[workers.mute]\nrun = "false"\n[workers.w]\nrun = {listing}\n')
    ran = repo.loop("council", "?", "--member", "mute,mute")
    assert (ran.status, ran.code) == (3, "no-answer")
    assert [each["answer"] for each in repo.loop("council", "?", "--member", "mute,w").data["answers"]] == [
        None,
        '["a"]',
    ]


def test_declare_and_learn_say_what_is_still_to_do(repo):
    bad, fix = missed_copy(repo)
    idle = repo.start("idle")
    assert "has no fix yet" in idle.text("escape", "declare", "--of", bad, "--label", "scenario").err
    idle.write({"new.py": "x = 1\n"})
    assert "History points to no suspect" in idle.text("escape", "declare").err
    assert fix.text("escape", "declare", "--of", bad).status == 0  # a label is optional
    suspect = repo.rev(f"{bad}^2")[:12]
    assert f"Give --of (the best suspect is {suspect})." in fix.text("escape", "declare", "--label", "surface").err
    declare(fix, bad, "verify")
    assert "still needs a check to land" in fix.text("escape", "learn", "--no-exclude").err
    assert "It keeps rule" in fix.text("escape", "declare", "--of", bad, "--label", "surface").out
    fix.commit({})
    assert repo.land("fix").status == 0
    later = repo.task("later", {"server.py": "MAX_ITEMS = 30\nPORT = 1\n"})
    assert "must be changed\n" in later.text("surface").out
    (path,) = (repo.path / ".gitloop/escapes").iterdir()
    said = later.text("escape", "learn", json.loads(path.read_text())["id"], "--waive", "It can't happen any more").out
    assert "lands only with a person's approval" in said


def claude_hook(folder, hook, **fields):
    return folder.sh(f"echo '{json.dumps({'cwd': str(folder.path)} | fields)}' | gitloop hooks run claude-{hook}").out


def test_claude_code_is_told_to_stop_for_what_is_not_its_to_settle(repo):
    assert "expects Claude Code's JSON" in repo.text("hooks", "run", "claude-stop").err
    held = repo.task("held", {"check.sh": "#!/bin/sh\n"})
    assert "git loop approve held" in json.loads(claude_hook(held, "stop"))["reason"]
    repo.configure('[checks.unit]\nrun = ["no-such-program"]')
    assert "not this change's fault" in claude_hook(repo.task("stuck", {"a": "x"}), "stop")


def test_claude_codes_hooks_leave_the_target_and_a_worktree_that_is_gone(repo):
    repo.sh("git switch -qc side && git worktree add -q ../main main && touch ../main/new")
    assert claude_hook(repo.at("../main"), "stop") == ""
    assert claude_hook(repo, "worktree-remove", cwd=f"{repo.path}/gone", worktree_path=f"{repo.path}/gone") == ""


def test_a_worktree_that_claude_code_never_used_leaves_nothing(repo):
    path = claude_hook(repo, "worktree-create", name="cart").strip()
    claude_hook(repo, "worktree-remove", worktree_path=path)
    assert repo.refs() == []


def test_a_failure_of_an_earlier_tip_says_which(capsys):
    red = SimpleNamespace(check="unit", message="it failed", output="", current=False, checked="a" * 40, next="x")
    status._red(Reply("status"), "main", red)
    assert "That was at aaaaaaa. main is checked again" in capsys.readouterr().out


def test_a_demo_that_fails_says_where_and_one_that_is_kept_stays(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))
    (tmp_path / "shop").mkdir()
    with pytest.raises(Blocked, match="`git loop status` ended with status 2"):
        demo._Tour(Reply("demo"), tmp_path).loop("status")
    monkeypatch.setattr(demo.tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(demo._Tour, "run", lambda tour: tour.main.mkdir())
    reply = Reply("demo")
    demo.demo(SimpleNamespace(obj=reply), keep=True)
    assert reply.data["path"].is_dir()
    assert reply.next == [f"cd {reply.data['path']}"]
