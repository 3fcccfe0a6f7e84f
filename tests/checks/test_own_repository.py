"""What runs in a gate worktree sees the user's repository, and can change only a repository of its own."""

import os
import shutil
import time

import pytest
from harness import LANDED, LINES, UNIT, finish, pause, runs, wait_for

from gitloop.git import config_file
from gitloop.git.cli import Git
from gitloop.git.config_file import Setting

pytestmark = pytest.mark.slow

GATE = "../shop.loop/_gate-0"
HOOKS = '"$(git rev-parse --git-path hooks)"'
MISCHIEF = f"""#!/bin/sh -e
git stash -q; git stash pop -q || :
git stash clear
candidate=$(git rev-parse HEAD)
git checkout -q main
git commit -q --allow-empty -m Litter
git tag litter; git tag -d v1; git branch -D spare; git update-ref refs/litter HEAD
git notes add -f -m Litter
git update-ref -d refs/remotes/origin/main; git fetch -q origin main:litter-branch
git worktree add -q --detach "$(mktemp -d "$HOME/worktree.XXXXXX")"
git reflog expire --expire=now --all; git gc -q --prune=now
printf '#!/bin/sh\\nexit 1\\n' > {HOOKS}/pre-commit; chmod +x {HOOKS}/pre-commit
echo '* merge=ours' >> "$(git rev-parse --git-path info/attributes)"
git checkout -q --detach "$candidate"
echo litter >> app.txt; git stash -q
git config user.email litter@example.com; git config core.hooksPath .husky/_; git config core.bare true
"""
IS_FRESH = f"""#!/bin/sh -ex
test "$(git config user.email)" = test@example.com
test -z "$(git stash list; git for-each-ref | grep litter; git config core.hooksPath; git status --porcelain)"
test -z "$(git symbolic-ref -q HEAD)"
test ! -e {HOOKS}/pre-commit
test "$(git check-attr merge app.txt)" = "app.txt: merge: unspecified"
git rev-parse v1 spare origin/main
test -e cart.txt
"""


def configure(repo, script, extra="", files=None):
    files = {"script.sh": f"#!/bin/sh -ex\n{script}\n"} | (files or {})
    repo.configure(f'[checks.unit]\nrun = "./script.sh"\nretries = 0\n{extra}', files)


def passes(repo, name="cart", **env):
    if not repo.refs(f"refs/heads/{name}"):
        repo.branch(name, {f"{name}.txt": "x"})
    ran = repo.loop("check", name, "--no-cache", **env)
    assert ran.status == 0, ran.result["output"]
    return ran


def everything(repo):
    """Of the user's repository, but for gitloop's own refs."""
    listed = repo.git("for-each-ref").split("\n")
    return {
        "refs": [line for line in listed if "/gitloop/" not in line],
        "stash": repo.git("stash", "list"),
        "files": repo.sh("cat .git/config .git/hooks/* .git/info/*; ls .git/objects/pack").out,
        "worktrees": [line.split() for line in repo.git("worktree", "list").split("\n") if "_gate-0" not in line],
        "checkout": repo.state(),
    }


@pytest.fixture
def lived_in(repo, clone):
    repo.write({"mischief.sh": MISCHIEF, "is-fresh.sh": IS_FRESH})
    repo.commit({})
    repo.git("remote", "set-url", "origin", repo.path.parent / "origin.git")
    repo.sh("git tag -a v1 -m One && git branch spare && echo mine >> app.txt && git stash -q")
    return repo


@pytest.mark.parametrize(
    "config",
    [
        '[checks.first]\nrun = "./mischief.sh"\nretries = 0\n',
        '[worktree]\nsetup = "./mischief.sh"\n',
    ],
)
def test_a_job_changes_nothing_for_the_user_or_the_next_check(lived_in, config):
    repo = lived_in
    repo.configure(config + '[checks.second]\nrun = "./is-fresh.sh"\nretries = 0\n')
    repo.branch("cart", {"cart.txt": "x"})
    repo.git("switch", "-qc", "elsewhere")
    unreachable = repo.sh("echo unreachable | git hash-object -w --stdin").out.strip()
    before = everything(repo)
    assert passes(repo).json["warnings"] == []
    assert everything(repo) == before
    assert repo.git("cat-file", "blob", unreachable) == "unreachable"
    assert repo.land("cart").verdict == LANDED
    repo.git("switch", "main")
    repo.git("fsck", "--no-dangling")
    assert os.listdir(repo.path.parent / "shop.loop") == ["_gate-0"]


def test_a_regenerate_command_has_its_own_repository(lived_in):
    repo = lived_in
    making = "grep -c . deps > deps.lock && head -1 deps >> deps.lock"
    command = f"git tag litter && git config user.email litter@example.com && {making} && git add -A"
    repo.configure(UNIT + f'[merge.regenerate]\n"deps.lock" = "{command}"\n', {"deps.lock": "base\n", "deps": LINES})
    repo.branch("cart", {"deps.lock": "21\nline 1\n", "deps": LINES + "cart\n"})
    repo.commit({"deps.lock": "21\nmain\n", "deps": "main\n" + LINES})
    before = everything(repo)
    passes(repo)
    assert everything(repo) == before


def test_a_reviewer_has_its_own_repository(lived_in):
    repo = lived_in
    reviewer = '#!/bin/sh -e\n./mischief.sh\necho \'{"verdict": "pass"}\' > "$GITLOOP_RESULT"\ntouch ~/reviewed\n'
    repo.configure(UNIT + '[workers.critic]\nrun = "./review.sh"\n', {"review.sh": reviewer})
    repo.branch("cart", {"cart.txt": "x"})
    before = everything(repo)
    assert repo.land("cart", "--review", "--reviewer", "critic").verdict == LANDED
    assert repo.has("../home/reviewed")
    assert [everything(repo)[part] for part in ("stash", "files")] == [before["stash"], before["files"]]
    assert repo.refs("refs/tags") == ["refs/tags/v1"]


def test_a_check_that_a_hook_starts_stays_out_of_the_commit(repo):
    configure(repo, "touch litter; git add litter; git tag litter; touch ~/ran", 'stage = "commit"\n')
    repo.loop("init")
    repo.sh("echo more >> app.txt && GIT_DIR=$PWD/.git GIT_WORK_TREE=$PWD git commit -qam More")
    assert repo.has("../home/ran")
    assert "litter" not in repo.files()
    assert repo.refs("refs/tags") == []


def test_a_check_sees_what_the_user_sees(lived_in):
    repo = lived_in
    repo.write(
        {
            ".git/info/exclude": "mine\n",
            ".git/info/attributes": "app.txt colour=red\n",
            ".git/more": "[more]\nalone\n",
            "../home/work": "[user]\nemail = work@example.com\n[list]\nitem = work\n",
        }
    )
    repo.git("config", "--global", f"includeIf.gitdir:{repo.path}/.path", "work")
    repo.git("config", "include.path", "more")
    repo.sh("git remote set-head origin main && git branch -qu origin/main && git notes add -m Noted v1^{}")
    questions = """
        git describe main; git merge-base main origin/main; git diff --stat origin/main main
        git for-each-ref refs/heads refs/remotes refs/tags; git symbolic-ref refs/remotes/origin/HEAD
        git notes show 'v1^{}'; git rev-parse 'main@{upstream}'; git config --local remote.origin.url
        git config user.email; git config --type=bool more.alone; git config --get-all list.item
        git check-ignore mine; git check-attr colour app.txt; git status --porcelain
    """
    configure(repo, '(. ./questions) > "$HOME/seen"', files={"questions": questions})
    passes(repo)
    assert "work@example.com" in repo.read("../home/seen")
    assert repo.read("../home/seen") == repo.sh("sh -e questions").out


def test_among_many_tags_a_check_sees_each_change(repo):
    question = "git for-each-ref --format='%(refname) %(objectname)' | grep -v /gitloop/"
    configure(repo, f'{question} > "$HOME/seen"')
    repo.sh("git branch packed && git branch other && git update-ref refs/other/x main")
    repo.sh("git pack-refs --all && rm -rf .git/refs/other")
    repo.sh("seq 300 | sed 's,.*,create refs/tags/v/& main,' | git update-ref --stdin")
    passes(repo)
    changes = [
        "git tag -f v/7 cart",
        "git tag -d v/7",
        "git tag new",
        "git branch -D other",
        "git branch -f packed cart",
    ]
    for step in (":", *changes):
        repo.sh(step)
        time.sleep(2.1)  # a listing is remembered only once the tags have been left alone
        passes(repo)
        assert repo.read("../home/seen") == repo.sh(question).out


@pytest.mark.parametrize("scope", ["--local", "--global"])
def test_hooks_in_a_folder_of_the_users_are_out_of_reach(repo, scope):
    repo.write({"../home/hooks/commit-msg": "mine"})
    repo.git("config", scope, "core.hooksPath", "~/hooks")
    configure(repo, f"echo litter > {HOOKS}/commit-msg")
    passes(repo)
    assert repo.read("../home/hooks/commit-msg") == "mine"


def test_pre_commit_installs_into_the_gates_repository(repo):
    configure(repo, f"pre-commit install; grep -q pre_commit {HOOKS}/pre-commit")
    passes(repo)
    assert not repo.has(".git/hooks/pre-commit")


@pytest.mark.parametrize(
    "litter",
    [
        "git config merge.default union",
        "echo '* merge=union' > .gitattributes",
        "echo '* merge=union' > docs/.gitattributes",
        "git checkout -q with-union",
    ],
)
def test_a_check_has_no_say_in_the_next_merge(repo, litter):
    configure(repo, f"if test -e litter; then {litter}; fi", files={".gitattributes": "", "docs/a.cfg": "base\n"})
    repo.branch("with-union", {".gitattributes": "* merge=union\n"})
    for name in ("one", "two"):
        repo.branch(name, {"docs/a.cfg": f"{name}\n"})
    assert repo.land("one").verdict == LANDED
    repo.commit({"litter": "x"})
    repo.branch("three", {"three": "x"})
    assert repo.land("three").result["checks"][0]["exit_code"] == 0  # it fails if it has edited a tracked file
    assert repo.land("two").verdict == ("rejected", "conflict", 1)


def test_nor_in_a_later_merge_of_its_batch(repo):
    configure(repo, "echo '* merge=union' > .gitattributes; test ! -e bad", files={"a.cfg": "base\n"})
    repo.branch("bad", {"bad": "x"})
    for name in ("one", "two"):
        repo.branch(name, {"a.cfg": f"{name}\n"})
    results = repo.land("bad", "one", "two").data["results"]
    assert [each["code"] for each in results] == ["check-failed", None, "conflict"]


def test_the_candidate_outlives_a_prune_wherever_the_check_goes(repo):
    configure(repo, f"git checkout -q main; git -C {repo.path} gc -q --prune=now; git checkout -q -")
    repo.branch("cart", {"app.txt": LINES.replace("line 1\n", "cart\n")})
    repo.commit({"app.txt": LINES.replace("line 20", "main")})
    assert repo.land("cart").verdict == LANDED
    repo.git("fsck", "--no-dangling")


@pytest.mark.parametrize(
    "wreck", ["rm .git", "rm .git; git init -q", 'rm -rf "$(git rev-parse --git-dir)"', "ln -sf ~/.gitconfig .git"]
)
def test_a_check_that_wrecks_its_repository_reaches_no_other(repo, tmp_path, wreck):
    repo.git("config", "loop.worktrees", "build/worktrees")
    setup = f'[worktree]\nsetup = "echo >> {tmp_path}/setups"\nsetup_inputs = []\n'
    configure(repo, f"git status; {wreck}; git tag litter || :", setup)
    assert [passes(repo).json["warnings"] for _ in range(2)] == [[], []]
    assert repo.refs("refs/tags") == []
    assert "[user]" in repo.read("../home/.gitconfig")
    assert runs(tmp_path / "setups") == 1


@pytest.mark.parametrize(
    "then", [":", "mv shop new && mv shop.loop new.loop", "cp -a shop new && cp -a shop.loop new.loop"]
)
def test_after_a_kill_in_a_check(with_submodule, home, tmp_path, then):
    repo = with_submodule
    litter = "git tag litter; git -C vendor/lib tag litter"
    configure(repo, f"{litter}; test -e {tmp_path}/go || {{ {pause(tmp_path)}; }}")
    repo.branch("cart", {"cart.txt": "x"})
    checking = repo.spawn("check", "cart")
    wait_for((tmp_path / "begun").exists)
    checking.kill()
    finish(checking)
    (tmp_path / "go").touch()
    home.sh(f"flock shop/.git/gitloop/locks/gate-0 true; {then}" if shutil.which("flock") else f"sleep 3; {then}")
    for each in (each for each in (home.at("new"), repo) if each.path.exists()):
        ran = each.land("cart")
        assert (ran.verdict, ran.json["warnings"]) == (LANDED, [])
        assert os.listdir(f"{each.path}.loop") == ["_gate-0"]
        assert len(each.git("worktree", "list").split("\n")) == 2


def test_a_gate_that_earlier_checks_have_used_as_a_linked_worktree_is_replaced(repo):
    repo.branch("cart", {"cart.txt": "x"})
    repo.sh(f"git switch -qc elsewhere && git worktree add -q {GATE} main && git -C {GATE} bisect start")
    ran = repo.land("cart")
    assert (ran.verdict, ran.json["warnings"]) == (LANDED, [])
    repo.git("switch", "main")


def test_git_can_remove_an_idle_gate(repo):
    passes(repo)
    repo.git("worktree", "remove", "--force", GATE)
    assert os.listdir(repo.path.parent / "shop.loop") == []
    passes(repo)


def test_a_folder_in_the_place_of_its_repository_is_saved(repo):
    repo.write({f"{GATE}.git/mine": "x"})
    passes(repo)
    assert len(list(repo.path.parent.glob("shop.loop/_saved/*/mine"))) == 1


def test_each_submodule_has_its_own_repository_too(with_submodule):
    repo = with_submodule
    inner = "test -z $(git config litter.bin); git config litter.bin full; git tag litter; git checkout -q main"
    configure(repo, f"git submodule update --init; git submodule status | grep '^ '; cd vendor/lib; {inner}")
    repo.branch("cart", {"cart.txt": "x"})
    before = everything(repo)
    passes(repo)
    passes(repo)
    assert everything(repo) == before
    assert repo.at("vendor/lib").refs("refs/tags") == []


@pytest.mark.parametrize("storage", [None, "elsewhere"])
def test_a_check_reads_lfs_files_and_cannot_prune_them(repo, needs, storage):
    needs("git-lfs")
    if storage:
        repo.git("config", "lfs.storage", repo.path.parent / storage)
    repo.sh("git lfs install --local && git lfs track '*.bin'")
    script = (
        'rm a.bin; git checkout a.bin; grep -q payload a.bin; rm -rf "$(git lfs env | sed -n s/^LocalMediaDir=//p)"'
    )
    configure(repo, script, files={"a.bin": "payload"})
    passes(repo)
    repo.sh("rm a.bin && git checkout a.bin && grep -q payload a.bin")


def test_a_check_cannot_lock_the_users_git_crypt(repo, needs):
    needs("git-crypt")
    repo.sh("git-crypt init")
    files = {".gitattributes": "secret filter=git-crypt\n", "secret": "plain\n"}
    configure(
        repo, "rm secret; git checkout secret; grep -q plain secret; git-crypt lock; echo plain > secret", files=files
    )
    repo.task("cart", {"cart.txt": "x"})
    passes(repo, "loop/cart")
    passes(repo, "loop/cart")
    assert repo.has(".git/git-crypt/keys/default")


@pytest.mark.parametrize("option", ["--depth=1", "--filter=blob:none", "--bare", "--sparse", "--reference=shop"])
def test_history_in_any_kind_of_clone(repo, clone, option):
    repo.commit({"app.txt": "newer\n", "far/b": "x"})
    configure(repo, 'git log -p main | grep -q newer; test -e far/b; test -z "$(git status --porcelain)"; git fetch')
    repo.git("push", "-q", "origin", "main")
    repo.git("-C", "../origin.git", "config", "uploadpack.allowFilter", "true")
    other = clone("other", option)
    other.task("cart", {"cart.txt": "x"})
    assert other.land("cart").verdict == LANDED


def test_in_a_sandbox_git_reads_the_gate_and_its_submodules(with_submodule, needs):
    needs("bwrap")
    repo = with_submodule
    repo.git("tag", "v1")
    script = "git describe --tags; git -C vendor/lib log; git diff --quiet HEAD; ! git tag litter"
    configure(repo, script, 'isolation = "sandbox"\n')
    assert [passes(repo).json["warnings"] for _ in range(2)] == [[], []]


def test_any_setting_is_written_as_git_reads_it(empty):
    odd = ' a "b" \\ # ; \t\u00e9\udcff '
    settings = [Setting(f"a.{odd}.x.b", f"{odd}\n\r\n"), Setting("a..b", ""), Setting("a.b", None), Setting("a.b", "2")]
    (empty.path / ".git/config").write_bytes(config_file.encode(settings))
    assert [each for each in config_file.read(Git(empty.path)) if each.is_local] == settings


def test_worktrees_that_are_not_gitloops_stay_as_they_are(repo, home):
    repo.task("cart", {"cart.txt": "x"})
    repo.sh(
        "git worktree add -q --lock ../drive/cart-copy && git worktree add -q ../gone && git worktree add -q ../mine"
    )
    home.sh("mv drive unplugged && rm -r gone && mv shop new")
    moved = home.at("new")

    def registered():
        return moved.sh(
            "cd .git/worktrees; cksum cart-copy/[gi]* cart-copy/locked gone/[gi]* mine/[gi]* ../../../mine/.git"
        ).out

    before = registered()
    assert moved.land("cart").verdict == LANDED
    assert moved.loop("gc").status == 0
    assert registered() == before
