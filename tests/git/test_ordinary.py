"""What everyday repositories have: old line endings, git-crypt, and setups that install hooks."""

import pytest
from harness import LANDED, UNIT, finish, pause, wait_for
from plans import plan, task

SETUP = UNIT + '[worktree]\nsetup = "./setup.sh"\n'


@pytest.fixture
def crlf(repo):
    repo.commit({"old.txt": b"one\r\ntwo\r\n"})
    repo.write({".gitattributes": "* text eol=lf\n"})
    repo.sh("git add .gitattributes && git commit -qm Attributes")
    return repo


def test_a_file_committed_before_its_attribute_is_no_edit(crlf):
    work = crlf.start("cart")
    work.sh("touch old.txt && echo x > a.txt && git add a.txt && git commit -qm Add")
    assert "old.txt" in work.git("status", "--porcelain")
    assert not crlf.tasks()["cart"]["dirty"]
    assert crlf.land("cart").verdict == LANDED
    assert crlf.loop("run", plan(crlf, task("a", "touch old.txt"))).status == 0
    assert crlf.git("cat-file", "-s", "main:old.txt") == "10"


def test_its_repair_lands_and_a_real_edit_still_counts(crlf):
    other = crlf.start("other")
    crlf.start("repair").sh("git add --renormalize . && git commit -qm Normalise")
    crlf.sh("touch old.txt")
    assert crlf.land("repair").verdict == LANDED
    assert (crlf.path / "old.txt").read_bytes() == b"one\ntwo\n"
    other.write({"old.txt": b"one\r\nthree\r\n"})
    assert crlf.tasks()["other"]["dirty"]
    other.write({"old.txt": b"one\r\ntwo\r\n"})
    assert crlf.loop("update", "other").status == 0
    assert (other.path / "old.txt").read_bytes() == b"one\ntwo\n"


def test_git_crypt(repo, needs):
    needs("git-crypt")
    repo.sh("git-crypt init")
    files = {".gitattributes": "secret.txt filter=git-crypt diff=git-crypt\n", "secret.txt": "plain one\n"}
    repo.configure(UNIT + '[checks.reads]\nrun = "grep -q plain secret.txt"\n', files)
    work = repo.start("cart")
    assert work.read("secret.txt") == "plain one\n"
    work.commit({"secret.txt": "plain two\n"})
    assert repo.land("cart").verdict == LANDED
    assert repo.read("secret.txt") == "plain two\n"
    assert repo.git("cat-file", "blob", "main:secret.txt").startswith("\0GITCRYPT")
    assert repo.loop("gc").status == 0
    assert repo.has(".git/git-crypt/keys/default")


INSTALLS_HOOKS = """#!/bin/sh
printf "#!/bin/sh\\nexec $PWD/tool\\n" > "$(git rev-parse --git-common-dir)/hooks/pre-commit"
ln -s "$PWD/tool" "$(git rev-parse --git-common-dir)/hooks/commit-msg"
git config core.hooksPath "$PWD/hooks"
"""


def test_a_setup_that_installs_hooks_leaves_other_worktrees_alone(repo):
    repo.configure(SETUP, {"setup.sh": INSTALLS_HOOKS})
    repo.loop("init")

    def hooks():
        return repo.sh("ls -l --time-style=+ .git/hooks; cat .git/hooks/pre-commit; git config core.hooksPath; :").out

    before = hooks()
    assert "put back" in " ".join(repo.loop("start", "cart").json["warnings"])
    repo.branch("other", {"a.txt": "x"})
    assert repo.land("other").verdict == LANDED
    repo.loop("drop", "cart")
    assert hooks() == before
    repo.git("commit", "--allow-empty", "-m", "Still works")


def test_hooks_are_put_back_after_a_crash_in_setup(repo, tmp_path):
    script = f'#!/bin/sh\necho gone > "$(git rev-parse --git-common-dir)/hooks/pre-commit"\n{pause(tmp_path)}\n'
    repo.configure(SETUP, {"setup.sh": script})
    repo.write({".git/hooks/pre-commit": "#!/bin/sh\n: mine\n"})
    starting = repo.spawn("start", "cart")
    wait_for((tmp_path / "begun").exists)
    starting.kill()
    finish(starting)
    wait_for(lambda: repo.loop("status") and "mine" in repo.read(".git/hooks/pre-commit"))


def test_a_link_becomes_a_folder(repo):
    repo.write({"real/a.txt": "x"})
    repo.sh("ln -s real docs && git add -A && git commit -qm Link")
    waiting = repo.start("waiting")
    repo.start("folder").sh("rm docs && mkdir docs && echo y > docs/a.txt && git add -A && git commit -qm Folder")
    assert repo.land("folder").verdict == LANDED
    assert repo.loop("update", "waiting").status == 0
    assert [each.read(name) for each in (repo, waiting) for name in ("real/a.txt", "docs/a.txt")] == ["x", "y\n"] * 2


def test_restore_keeps_the_intent_to_add(repo):
    work = repo.start("cart")
    work.sh("echo x > '[new].txt' && echo y > n.txt && git add -N ':(literal)[new].txt'")
    before = work.git("status", "--porcelain")
    repo.loop("drop", "cart")
    repo.loop("restore", "cart")
    assert work.git("status", "--porcelain") == before


def test_a_path_with_decomposed_accents(repo, home):
    """As on macOS, git lists the worktree by the composed name, and both spellings open it."""
    repo.git("config", "loop.worktrees", home.path / "cafe\u0301")
    work = repo.task("cart", {"a.txt": "x"})
    (home.path / "caf\u00e9").symlink_to("cafe\u0301")
    listed = repo.path / work.git("rev-parse", "--git-dir") / "gitdir"
    listed.write_text(listed.read_text().replace("e\u0301", "\u00e9"))
    assert repo.tasks()["cart"]["problem"] is None
    assert repo.land("cart").verdict == LANDED


@pytest.mark.parametrize(("sharing", "is_closed"), [("group", False), ("umask", True)])
def test_the_logs_are_closed_to_others_unless_the_repository_is_shared(repo, sharing, is_closed):
    repo.git("config", "core.sharedRepository", sharing)
    repo.branch("work", {"a.txt": "x"})
    repo.sh("umask 002 && git loop check work")
    assert (repo.path / ".git/gitloop/logs").stat().st_mode & 0o777 == (0o700 if is_closed else 0o775)
