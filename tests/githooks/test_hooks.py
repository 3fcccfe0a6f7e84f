import os
import sys

import pytest
from harness import CONFIG, FAILED, LANDED, SMOKE, UNIT, runs

LINT = '[checks.lint]\nrun = "! grep -rn UGLY *.txt"\nstage = "commit"\nretries = 0\n'


@pytest.fixture
def hooked(repo):
    repo.configure(UNIT + LINT + SMOKE)
    repo.loop("init")
    return repo


def commits(folder, *args):
    return folder.git("commit", "-qm", "Try", *args, check=False).status == 0


def test_pre_commit_checks_the_staged_tree_and_nothing_else(hooked):
    task = hooked.start("cart")
    task.sh("echo UGLY > a.txt && git add a.txt && echo fine > a.txt")
    refused = task.git("commit", "-m", "Try", check=False)
    assert refused.status == 1
    assert "a.txt:1:UGLY" in refused.err
    assert task.read("a.txt") == "fine\n"
    task.sh("git add a.txt && echo UGLY > a.txt && echo fine >> app.txt")
    assert commits(task)
    assert not commits(task, "-a")
    assert commits(task, "app.txt")


def test_landing_does_not_depend_on_the_hook(hooked):
    hooked.task("ugly", {"a.txt": "UGLY"})
    assert hooked.land("ugly").verdict == FAILED


def test_pre_commit_validates_a_staged_config(hooked):
    hooked.write({CONFIG: UNIT + "timeuot = 3\n"})
    refused = hooked.git("commit", "-am", "Try", check=False)
    assert refused.status == 1
    assert 'did you mean "timeout"' in refused.err


def test_the_first_commit_is_checked_too(empty):
    empty.write({CONFIG: LINT, "a.txt": "UGLY"})
    empty.loop("init")
    empty.git("add", "-A")
    assert not commits(empty)
    empty.write({"a.txt": "fine"})
    assert commits(empty, "-a")


def test_a_check_that_cannot_run_does_not_stop_a_commit(hooked):
    hooked.configure(LINT.replace("! grep", "no-such-linter"))
    assert "goes ahead unchecked" in hooked.sh("git commit --allow-empty -m Try").err


def test_a_check_that_runs_git_init_from_inside_a_hook(hooked, tmp_path):
    run = f"cd $(mktemp -d {tmp_path}/x.XXX) && git init -q && touch x && git add x && git commit -qm x && test -d .git"
    hooked.configure(f'[checks.git]\nrun = "{run}"\nstage = "commit"\n')
    task, config = hooked.start("cart"), hooked.read(".git/config")
    task.write({"app.txt": "edited"})
    assert commits(task, "-a")
    assert len(list(tmp_path.glob("x.*/.git"))) == 1
    assert task.git("diff", "--name-only", "main") == "app.txt"
    assert hooked.read(".git/config") == config


def test_a_hook_does_not_import_from_the_repository(hooked):
    hooked.write({"gitloop.py": "raise SystemExit(1)", "msgspec.py": "raise SystemExit(1)"})
    assert commits(hooked, "--allow-empty")


@pytest.mark.parametrize("kind", ["shell", "python", "link", "no-shebang"])
def test_existing_hooks_keep_working_and_come_back(repo, kind):
    repo.configure(UNIT + LINT)
    shell = 'basename "$0" >> ../ran; test ! -e ../veto; exit $?\n'
    python = "import os, sys\nprint(os.path.basename(sys.argv[0]), file=open('../ran', 'a'))\n"
    python += "sys.exit(os.path.exists('../veto'))"
    hook = repo.path / ".git/hooks/pre-commit"
    if kind == "link":
        repo.commit({"tools/dispatch": "#!/bin/sh\n" + shell})
        hook.symlink_to("../../tools/dispatch")
    else:
        hook.write_text(
            {"shell": "#!/bin/bash -eu\n" + shell, "python": f"#!{sys.executable}\n{python}"}.get(kind, shell)
        )
        hook.chmod(0o750)
    repo.git("config", "alias.land", "log -1")

    def installed():
        hooks = {
            p.name: (p.lstat().st_mode, p.is_symlink() and os.readlink(p), p.read_bytes())
            for p in hook.parent.iterdir()
        }
        return hooks, repo.git("config", "--local", "-l"), repo.git("status", "--porcelain")

    before = installed()
    assert "alias `git land` stays" in repo.loop("init").json["warnings"][0]
    repo.loop("hooks", "install")
    assert commits(repo, "--allow-empty")
    assert repo.read("../ran") == "pre-commit\n"
    repo.write({"../veto": ""})
    assert not commits(repo, "--allow-empty")
    repo.write({"../veto": None, "app.txt": "UGLY"})
    assert not commits(repo, "-a")
    repo.git("restore", "app.txt")
    repo.loop("hooks", "uninstall")
    assert installed() == before


def test_husky_works_in_task_worktrees_too(repo, tmp_path):
    repo.configure(UNIT + LINT, {".husky/pre-commit": f"pwd >> {tmp_path}/ran\n"})
    helper = 'script="$(dirname "$(dirname "$0")")/$(basename "$0")"\nsh -e "$script"\nexit $?\n'
    shim = '#!/usr/bin/env sh\n. "$(dirname "$0")/h"'
    repo.write({".husky/_/.gitignore": "*", ".husky/_/h": helper, ".husky/_/pre-commit": shim})
    repo.git("config", "core.hooksPath", ".husky/_")
    repo.loop("init")
    task = repo.start("cart")
    for folder in (repo, task):
        folder.write({"app.txt": "UGLY"})
        assert not commits(folder, "-a")
        folder.write({"app.txt": "fine"})
        assert commits(folder, "-a")
    assert runs(tmp_path / "ran") == 4
    assert str(task.path) in repo.read("../ran")
    repo.loop("hooks", "uninstall")
    assert repo.read(".husky/_/pre-commit") == task.read(".husky/_/pre-commit") == shim


def test_tracked_hooks_get_a_line_that_does_nothing_in_other_clones(repo, home):
    repo.configure(UNIT + LINT, {".githooks/pre-commit": "#!/bin/sh\necho theirs\n"})
    repo.git("config", "core.hooksPath", ".githooks")
    repo.sh(repo.loop("init").json["next"][0])
    assert repo.git("status", "--porcelain") == ""
    assert sys.executable not in repo.read(".githooks/pre-commit")
    home.git("clone", "-c", "core.hooksPath=.githooks", "shop", "other")
    assert home.at("other").sh("echo UGLY > app.txt && git commit -qam Try").err == "theirs\n"


def test_post_checkout_runs_in_a_new_task_but_not_in_the_gate(repo, tmp_path):
    repo.write({".git/hooks/post-checkout": f"#!/bin/sh\npwd >> {tmp_path}/ran\n"})
    task = repo.task("cart", {"cart.txt": "x"})
    assert repo.land("cart").verdict == LANDED
    assert repo.read("../ran") == f"{task.path}\n"


@pytest.mark.parametrize("how", ["--ff", "--no-ff"])
def test_a_plain_merge_that_passes_gets_a_receipt(hooked, how):
    repo, base = hooked, hooked.rev()
    repo.branch("first", {"a.txt": "x"})
    repo.branch("feature", {"b.txt": "x"}, start="first")
    repo.git("merge", how, "--no-edit", "feature")
    (receipt,) = repo.receipts()
    assert (receipt["name"], receipt["base"], receipt["commit"]) == ("feature", base, repo.rev())
    assert [check["name"] for check in receipt["checks"]] == ["lint", "unit", "smoke"]
    assert [each["commit"] for each in repo.loop("status").data["ungated"]] == [base]
    assert repo.loop("rollback").status == 0
    assert not repo.has("a.txt")
    assert repo.land("feature").verdict == LANDED
    assert repo.has("a.txt")


@pytest.mark.parametrize(("how", "flaw"), [("--ff", "BROKEN"), ("--no-ff", "LATE")])
def test_a_plain_merge_that_fails_is_undone_with_local_edits_intact(hooked, how, flaw):
    repo, base = hooked, hooked.rev()
    head = repo.branch(
        "bad", {"bad.txt": flaw, "check.sh": "#!/bin/sh\n! grep BROKEN *.txt\n", CONFIG: "version = 1\n"}
    )
    repo.write({"app.txt": "edited", "untracked.txt": "u", ".env": "e"})
    if how == "--ff":  # git refuses a true merge over staged changes
        repo.sh("echo s > staged.txt && git add staged.txt")
    before = repo.state()
    merge = repo.git("merge", how, "--no-edit", "bad", check=False)
    assert (repo.rev(), repo.state()) == (base, before)
    assert not repo.has(".git/MERGE_HEAD")
    (saved,) = repo.refs()
    assert saved in merge.err
    assert head in repo.git("rev-list", saved)
    assert repo.receipts() == []


def test_guards_only_warn_after_a_plain_merge(hooked):
    hooked.branch("sly", {"check.sh": "#!/bin/sh\n"})
    assert "would have held" in hooked.git("merge", "sly", check=False).err
    assert hooked.receipts()[0]["unapproved"] == ["check.sh"]


def test_a_plain_merge_into_a_red_target_stays_and_is_not_gated(hooked):
    hooked.commit({"old.txt": "BROKEN"})
    head = hooked.branch("feature", {"a.txt": "x"})
    assert "as it did before" in hooked.git("merge", "feature", check=False).err
    assert hooked.rev() == head == hooked.loop("status").data["ungated"][0]["commit"]


def test_the_hook_leaves_other_branches_and_the_upstream_alone(hooked, home):
    home.git("clone", "shop", "mine")
    mine = home.at("mine")
    mine.loop("init")
    hooked.commit({"upstream.txt": "BROKEN"})
    own = mine.commit({"own.txt": "x"})
    mine.git("pull", "--no-rebase", "--no-edit")
    mine.sh(f"git switch -c side {own} && git merge main && git switch main")
    assert mine.rev("side") == mine.rev() != own
    assert mine.receipts() == []
    assert [each["outcome"] for each in mine.receipts("pull")] == ["failed"]
    assert [each["commit"] for each in mine.loop("status").data["ungated"]] == [own]


def test_without_hooks_merges_show_as_not_gated(hooked):
    repo = hooked
    repo.branch("clash", {"app.txt": "theirs"})
    repo.branch("squashed", {"s.txt": "x"})
    repo.branch("gated", {"app.txt": "ours"})
    repo.land("gated")
    repo.git("merge", "clash", check=False)
    repo.loop("hooks", "uninstall")
    repo.sh("echo both > app.txt && git commit -qam Resolved && git merge --squash squashed && git commit -qm Squashed")
    assert [each["subject"] for each in repo.loop("status").data["ungated"]] == ["Squashed", "Resolved", "Configure"]
    assert "not gated (3)" in repo.text("status").out


def test_a_hook_that_runs_itself_again_gives_one_receipt(repo):
    repo.write({".git/hooks/post-merge": '#!/bin/sh\n[ -n "$AGAIN" ] || AGAIN=1 exec sh -e "$0" "$@"\n'})
    repo.loop("init")
    repo.branch("wide\u3000space", {"a.txt": "x"})
    repo.git("merge", "wide\u3000space")
    assert [receipt["name"] for receipt in repo.receipts()] == ["wide\u3000space"]
    assert repo.loop("gc").status == 0


@pytest.mark.parametrize("text", ["fine", "BROKEN"])
@pytest.mark.parametrize(
    "merge",
    [
        "git merge theirs; echo both > app.txt && git commit -qam Resolved",
        "git merge theirs; echo both > app.txt && git add -u && git merge --continue",
        "git merge --no-commit -X theirs theirs && git commit -q --no-edit",
        "git merge --squash -X theirs theirs && git commit -qm Squashed",
        "git merge --squash theirs; echo both > app.txt && git commit -qam Squashed",
    ],
)
def test_a_merge_that_git_commit_concludes_is_gated(hooked, merge, text):
    hooked.branch("theirs", {"app.txt": "theirs", "new.txt": text})
    before = hooked.commit({"app.txt": "ours"})
    hooked.sh(merge, check=False)
    assert hooked.has("new.txt") == (text == "fine")
    assert [each["commit"] for each in hooked.receipts()] == ([hooked.rev()] if text == "fine" else [])
    assert (hooked.rev() == before) == (text == "BROKEN")
    assert hooked.git("status", "--porcelain") == ""


def test_an_ordinary_commit_after_an_abandoned_squash_is_no_merge(hooked):
    hooked.branch("theirs", {"new.txt": "x"})
    hooked.sh("git merge --squash theirs && git reset --hard && echo y > y.txt && git add -A && git commit -m Own")
    assert hooked.receipts() == []
