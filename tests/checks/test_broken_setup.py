"""Whose fault it is when setup fails."""

from batches import branches, codes
from harness import CONFIG, FAILED, LANDED, UNIT

ERROR = ("deferred", "check-error", 3)
BAD = {"prepare.txt": "echo unexpected token; exit 1\n"}


def configure(repo, setup="sh < prepare.txt", more=""):
    repo.configure(f'{UNIT}[worktree]\nsetup = "{setup}"\n{more}', {"prepare.txt": "true\n"})


def test_a_change_that_breaks_setup_is_rejected_with_the_output(repo):
    configure(repo)
    repo.branch("bad", BAD)
    for ran in (repo.loop("check", "bad"), repo.land("bad")):
        assert (ran.verdict, ran.result["output"]) == (FAILED, "unexpected token")
        assert ran.result["message"] == "on main + bad, the setup command failed (exit 1)"


def test_in_a_batch_the_others_land(repo):
    configure(repo)
    names = branches(repo, {"a": {"a": "x"}, "bad": BAD, "c": {"c": "x"}, "d": {"d": "x"}})
    assert codes(repo.land(*names)) == {"bad": "check-failed"}


def test_a_setup_that_fails_once_is_not_held_against_the_change(repo):
    configure(repo, "test ! -e cart || test -e ~/tried || { touch ~/tried; false; }")
    repo.branch("cart", {"cart": "x"})
    assert [repo.land("cart").verdict for _ in range(2)] == [ERROR, LANDED]


def test_nor_is_an_outage_though_the_target_was_set_up_before_it(repo):
    configure(repo, "test ! -e ~/down", 'setup_inputs = ["lock"]')
    repo.branch("first", {"first": "x"})
    assert repo.land("first").verdict == LANDED
    repo.write({"../home/down": ""})
    repo.branch("bump", {"lock": "2"})
    assert repo.land("bump").verdict == ERROR


def test_a_new_setup_command_is_the_changes_to_pass_unless_its_program_is_missing(repo):
    configure(repo)
    for name, verdict in (("false", FAILED), ("missing-program", ERROR)):
        repo.branch(name, {CONFIG: f'{UNIT}[worktree]\nsetup = "{name}"\n'})
        assert repo.land(name, "--approve").verdict == verdict


def test_a_plain_merge_that_breaks_setup_is_undone(repo):
    configure(repo)
    repo.loop("init")
    repo.branch("bad", BAD)
    repo.git("merge", "--no-ff", "--no-edit", "bad", check=False)
    assert repo.show("prepare.txt") == "true"


def test_a_run_sends_it_to_repair(repo):
    worker = "if test -e begun; then echo : > prepare.txt; else touch begun; echo false > prepare.txt; fi"
    configure(repo, more=f'[workers.w]\nrun = "{worker}"\n')
    ran = repo.loop("run", "-m", "Edit the script", "--worker", "w")
    assert (ran.status, repo.show("prepare.txt")) == (0, ":")
