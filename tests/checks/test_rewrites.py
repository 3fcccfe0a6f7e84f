"""A check that leaves tracked files changed has judged its own edits."""

from pathlib import Path

import pytest
from batches import branches, codes, count, counted
from harness import FAILED, LANDED, ROLLED_BACK, UNIT

FIX = "sed -i.log s/UGLY/neat/ *.txt"


def test_a_check_that_fixes_files_fails_with_the_diff_and_is_not_cached(repo):
    repo.configure(counted("unit", f"{FIX}; ! grep UGLY *.txt", ""))
    repo.branch("ugly", {"cart.txt": "UGLY\n"})
    assert repo.loop("check", "ugly").verdict == FAILED
    ran = repo.land("ugly")
    assert ran.verdict == FAILED
    assert ran.result["message"].endswith("it changed tracked files: cart.txt")
    for shown in (ran.result["output"], Path(ran.result["log"]).read_text()):
        assert "+++ b/cart.txt\n@@ -1 +1 @@\n-UGLY\n+neat" in shown
    repo.branch("neat", {"cart.txt": "neat\n"})
    assert repo.land("neat").verdict == LANDED


@pytest.mark.parametrize(
    "edit",
    [
        "rm app.txt",
        "chmod +x app.txt",
        "ln -sf check.sh app.txt",
        "echo >> app.txt; git add -A",
        "echo >> app.txt; git commit -qam fix",
        "git update-index --assume-unchanged app.txt; echo >> app.txt",
        "echo >> app.txt; rm -rf .git",
    ],
)
def test_any_kind_of_edit_fails(repo, edit):
    repo.configure(counted("unit", f"if test -e edit; then {edit}; fi"))
    repo.branch("edit", {"edit": "x"})
    ran = repo.land("edit")
    assert (ran.verdict, "a/app.txt" in ran.result["output"]) == (FAILED, True)


def test_an_edit_in_a_submodule_fails_unless_setup_made_it(with_submodule):
    repo = with_submodule
    edit = "echo two >> vendor/lib/lib.txt"
    repo.configure(counted("unit", f"test ! -e edit || {edit}") + f'[worktree]\nsetup = "{edit}"\n')
    repo.branch("edit", {"edit": "x"})
    repo.branch("fine", {"fine": "x"})
    assert "+++ b/vendor/lib/lib.txt" in repo.land("edit").result["output"]
    assert repo.land("fine").verdict == LANDED


def test_a_retry_does_not_excuse_a_tool_that_remembers_what_it_has_fixed(repo):
    repo.configure(counted("unit", f"! grep UGLY *.txt || test -e ~/seen || {{ touch ~/seen; {FIX}; }}", "retries = 2"))
    names = branches(repo, {"a": {"a.txt": "UGLY"}})
    assert codes(repo.land(*names)) == {"a": "check-failed"}
    assert count(repo) == 2  # with the run on the target


def test_in_a_batch_the_others_land(repo):
    repo.configure(counted("unit", FIX, ""))
    names = branches(repo, {"a": {"a.txt": "fine"}, "b": {"b.txt": "UGLY"}, "c": {"c.txt": "fine"}})
    assert codes(repo.land(*names)) == {"b": "check-failed"}


def test_a_target_with_the_same_fault_is_red(repo):
    repo.configure(counted("unit", FIX), {"old.txt": "UGLY\n"})
    repo.branch("cart", {"cart.txt": "x\n"})
    repo.branch("repair", {"old.txt": "neat\n"})
    assert repo.land("cart").verdict == ("deferred", "target-red", 3)
    assert repo.land("repair").verdict == LANDED


def test_the_report_new_files_and_the_same_bytes_are_no_edit(repo):
    report = "echo '<testsuite><testcase name=\"a\"/></testsuite>' > r.xml"
    repo.commit({"mixed.dat": b"a\r\nb\n", "r.xml": "old"})
    repo.write({".gitattributes": "*.dat text eol=crlf\n"})
    repo.sh("git add .gitattributes && git commit -qm attributes")
    repo.write({".gitloop/config.toml": counted("unit", f"{report}; touch new *.*; {FIX}", 'junit = "r.xml"')})
    repo.sh("git add .gitloop && git commit -qm config")
    assert repo.land(*branches(repo, {"cart": {"cart.txt": "x\n"}})).verdict == LANDED


def test_the_pre_commit_hook_refuses_and_leaves_the_users_file(repo):
    repo.configure(counted("unit", FIX, 'stage = "commit"'))
    repo.loop("init")
    repo.write({"cart.txt": "UGLY\n"})
    ran = repo.sh("git add cart.txt && git commit -m cart", check=False)
    assert (ran.status, "+neat" in ran.out + ran.err, repo.read("cart.txt")) == (1, True, "UGLY\n")


def test_after_a_merge_the_landing_is_rolled_back(repo):
    repo.configure(UNIT + counted("late", FIX, 'stage = "post-merge"'))
    repo.branch("ugly", {"cart.txt": "UGLY\n"})
    assert repo.land("ugly").verdict == ROLLED_BACK


def test_in_a_sandbox(repo, needs):
    needs("bwrap")
    repo.configure(f'[checks.unit]\nrun = "{FIX}"\nisolation = "sandbox"\n')
    repo.branch("ugly", {"cart.txt": "UGLY\n"})
    ran = repo.land("ugly")
    assert (ran.verdict, "+neat" in ran.result["output"]) == (FAILED, True)
