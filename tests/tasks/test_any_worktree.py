"""Worktrees that other tools made, adopting them, and branches with other names."""

import pytest
from harness import FAILED, LANDED, LINES, SMOKE, UNIT


def foreign(repo, path, *options):
    repo.git("worktree", "add", "-q", *options, path)
    return repo.at((repo.path / path).resolve())


def others(repo):
    return {each["name"]: each for each in repo.loop("status").data["worktrees"]}


def test_status_gives_other_worktrees_the_facts_of_a_task(repo):
    repo.task("cart", {"app.txt": LINES.replace("line 3\n", "cart\n")})
    claude = foreign(repo, ".claude/worktrees/menu", "-b", "worktree-menu")
    claude.commit({"app.txt": LINES.replace("line 3\n", "menu\n")})
    foreign(repo, "../loose", "--detach").write({"wip.txt": "x"})
    assert repo.loop("check", "cart").status == 0  # so that there is a gate worktree
    status = repo.loop("status").data
    (cart,) = status["tasks"]
    loose, menu = sorted(status["worktrees"], key=lambda each: each["name"])
    assert menu.keys() == cart.keys()
    assert (menu["branch"], menu["path"], menu["ahead"]) == ("worktree-menu", str(claude.path), 1)
    assert (menu["conflicts"], cart["conflicts"]) == ({"cart": ["app.txt"]}, {"worktree-menu": ["app.txt"]})
    assert (loose["name"], loose["branch"], loose["dirty"]) == ("loose", None, True)
    assert [each["name"] for each in repo.land("--all").data["results"]] == ["cart"]
    assert others(repo)["worktree-menu"]["next"] == "git loop update worktree-menu"
    assert repo.loop("gc").data["removed"] == []
    assert repo.loop("drop", "worktree-menu").json["next"] == ["git loop adopt worktree-menu"]


def test_adopting_leaves_a_worktree_where_it_is_and_as_it_is(repo):
    login = foreign(repo, "../login", "-b", "feat/login")
    login.commit({"login.txt": "x"})
    login.write({".env": "secret", "wip.txt": "x"})
    before = login.state()
    (adopted,) = repo.loop("adopt", "../login").data["tasks"]
    assert (adopted["name"], adopted["branch"], adopted["path"]) == ("feat-login", "feat/login", str(login.path))
    assert login.state() == before
    assert (list(repo.tasks()), others(repo)) == (["feat-login"], {})
    assert repo.loop("adopt", "feat/login").data["tasks"] == [adopted]
    assert repo.land("feat/login").result["code"] == "uncommitted"
    login.commit({})
    landed = repo.land("feat/login")
    assert landed.verdict == LANDED
    assert repo.at(landed.result["saved"]).read(".env") == "secret"
    assert not login.path.exists()
    assert repo.refs("refs/heads") == ["refs/heads/main"]
    assert repo.loop("rollback", "feat-login").status == 0
    assert repo.tasks()["feat-login"]["branch"] == "feat/login"


def test_adopt_takes_detached_worktrees_and_branches_without_one(repo, clone):
    repo.configure(UNIT + '[worktree]\nsetup = "echo made > setup.log"')
    foreign(repo, "../loose", "--detach").commit({"loose.txt": "x"})
    foreign(repo, "../other", "-b", "other")
    assert [each["branch"] for each in repo.loop("adopt", "--all").data["tasks"]] == ["loop/loose", "other"]
    assert not repo.has("../loose/setup.log")
    repo.branch("plain", {"plain.txt": "x"})
    teammate = clone("teammate")
    teammate.commit({"theirs.txt": "x"})
    teammate.git("push", "-q", "origin", "HEAD:theirs")
    repo.git("fetch", "-q")
    plain, theirs = (repo.at(each["path"]) for each in repo.loop("adopt", "plain", "theirs").data["tasks"])
    assert (plain.read("setup.log"), plain.git("branch", "--show-current")) == ("made\n", "plain")
    assert theirs.git("rev-parse", "--abbrev-ref", "@{u}") == "origin/theirs"
    assert repo.land("--all").status == 0
    assert {"loose.txt", "plain.txt", "theirs.txt"} <= set(repo.files())


def test_what_cannot_be_adopted_stays_as_it_is(repo):
    repo.configure(UNIT + '[worktree]\nsetup = "false"')
    head = repo.branch("plain", {"plain.txt": "x"})
    assert repo.loop("adopt", "plain").code == "setup-failed"
    assert repo.rev("plain") == head
    assert [repo.loop("adopt", name).status for name in ("main", ".", "nowhere", "")] == [2, 2, 2, 2]
    repo.git("switch", "-q", "plain")
    assert "main checkout" in repo.loop("adopt", "plain").json["error"]["message"]
    assert repo.tasks() == {}


def test_a_worktree_that_is_missing_or_in_a_rebase_is_not_adopted(repo):
    repo.sh("git worktree add -q -b missing ../missing && rm -r ../missing")
    assert repo.loop("adopt", "missing").code == "folder-taken"
    busy = foreign(repo, "../busy", "-b", "busy")
    busy.commit({"a.txt": "x"})
    busy.git("rebase", "--exec", "false", "main", check=False)
    for ran in (repo.loop("adopt", "busy"), busy.loop("check")):
        assert "rebase is unfinished" in ran.json["error"]["message"]


def test_a_remotes_branch_stands_for_the_local_one_of_its_name(repo):
    head = repo.branch("feat", {"a.txt": "x"})
    repo.git("update-ref", "refs/remotes/origin/feat", "main")
    (adopted,) = repo.loop("adopt", "origin/feat").data["tasks"]
    assert (adopted["branch"], repo.at(adopted["path"]).rev("HEAD")) == ("feat", head)


def test_a_detached_worktree_is_checked_held_landed_and_rolled_back(repo):
    repo.configure(UNIT + SMOKE)
    loose = foreign(repo, "../loose", "--detach")
    loose.commit({"a.txt": "BROKEN"})
    assert loose.loop("check").verdict == FAILED
    loose.commit({"a.txt": "LATE", "b.txt": "x"})
    assert loose.land().result["outcome"] == "rolled-back"
    loose.commit({"a.txt": "fine", "check.sh": "#!/bin/sh\n"})
    assert repo.land("../loose").result["outcome"] == "held"
    assert repo.loop("gc").status == 0
    assert repo.loop("approve", "loose").verdict == LANDED
    assert (repo.read("a.txt"), repo.read("b.txt")) == ("fine", "x")
    assert others(repo)["loose"]["landed"]


def test_a_detached_worktree_does_not_bring_back_what_it_held_before(repo):
    loose = foreign(repo, "../loose", "--detach")
    loose.commit({"unwanted.txt": "x"})
    assert loose.land().verdict == LANDED
    repo.loop("rollback")
    loose.git("switch", "-q", "--detach", "main")
    loose.commit({"wanted.txt": "x"})
    assert loose.land().result["files"] == ["wanted.txt"]


@pytest.mark.parametrize("is_checked_out", [True, False])
def test_a_task_follows_its_renamed_branch(repo, is_checked_out):
    task = repo.task("cart", {"check.sh": "#!/bin/sh\n"})
    assert repo.land("cart").result["outcome"] == "held"
    if not is_checked_out:
        task.git("switch", "-q", "--detach")
    repo.git("branch", "-m", "loop/cart", "first")
    repo.git("branch", "-m", "first", "feat/cart")
    row = repo.tasks()["cart"]
    assert (row["branch"], row["problem"], row["verdict"]["outcome"]) == ("feat/cart", None, "held")
    task.git("switch", "-q", "feat/cart")
    assert repo.loop("approve", "cart").verdict == LANDED
    assert repo.refs("refs/heads") == ["refs/heads/main"]


def test_a_task_does_not_take_another_branch_for_its_own(repo):
    repo.git("branch", "develop")
    repo.start("cart").git("switch", "-q", "develop")
    repo.git("branch", "-D", "loop/cart")
    assert repo.tasks()["cart"]["problem"] == "the branch loop/cart is gone"
    assert repo.loop("diff", "cart").json["next"] == ["git loop drop cart"]


def test_start_follows_a_teams_branch_names(repo):
    assert repo.loop("start", "--branch", "feat/login").data["name"] == "feat-login"
    task = repo.task("cart", {"cart.txt": "x"}, "--branch", "feat/cart")
    assert task.git("branch", "--show-current") == "feat/cart"
    assert repo.loop("drop", "feat/cart").status == 0
    assert repo.loop("restore", "cart").data["branch"] == "feat/cart"
    repo.git("branch", "taken")
    refused = {name: repo.loop("start", "x", f"--branch={name}") for name in ("a..b", "-x", "@{-1}", "HEAD", "")}
    assert {each.code for each in refused.values()} == {"bad-name"}
    clashes = [repo.loop("start", "x", "--branch", name) for name in ("feat", "feat/cart/y", "feat/cart", "taken")]
    assert {each.code for each in clashes} == {"branch-exists"}
    assert clashes[-1].json["next"] == ["git loop adopt taken"]
    assert repo.land("cart").verdict == LANDED


@pytest.mark.slow
def test_a_task_follows_its_target_but_never_takes_over_another_branch(repo):
    repo.branch("develop", {"d.txt": "x"})
    repo.git("reflog", "expire", "--expire=now", "--all")
    repo.task("cart", {"cart.txt": "x"})
    repo.start("t").sh("git switch -q develop && git branch -D loop/t")
    repo.git("branch", "-m", "main", "master")
    assert [each["name"] for each in repo.land("--all").data["results"]] == ["cart"]
    assert (repo.has("cart.txt"), repo.has("d.txt")) == (True, False)


@pytest.mark.slow
def test_long_lived_branches_outlive_gc_and_a_remotes_branch_is_not_shadowed(repo):
    repo.git("worktree", "add", "-q", "-b", "release", "../release")
    repo.at("../release").commit({"r.txt": "x"})
    repo.git("merge", "-q", "--no-ff", "release", "-m", "Merge")
    assert repo.loop("adopt", "--all").status == 0
    assert repo.loop("gc").data["removed"] == []
    repo.start("hotfix", "--target", "release")
    repo.loop("drop", "release")
    assert repo.rev("release")
    assert repo.loop("adopt", "release").code == "bad-usage"
    repo.git("update-ref", "refs/remotes/origin/dev/typing", "main")
    assert repo.loop("start", "--branch", "dev/typing").json["next"] == ["git loop adopt origin/dev/typing"]
