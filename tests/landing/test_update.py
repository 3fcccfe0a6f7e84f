"""`diff` and `update`."""

import pytest
from harness import LANDED, LINES, SMOKE, UNIT

pytestmark = pytest.mark.turns("strategy")

UPDATED = ("updated", None, 0)
STOPPED = ("stopped", "conflict", 1)
IN_THE_WAY = ("rejected", "uncommitted", 1)
STRATEGIES = ["merge", *(pytest.param(name, marks=pytest.mark.slow) for name in ("squash", "rebase"))]


def edited(**lines):
    text = LINES
    for number, line in lines.items():
        text = text.replace(f"line {number[1:]}\n", f"{line}\n")
    return text


def test_diff_shows_commits_edits_and_untracked_files_but_not_the_targets(repo):
    task = repo.task("cart", {"src/cart.txt": "committed\n"})
    task.write({"app.txt": edited(n2="edited"), "new.txt": "untracked\n", "x.log": "ignored"})
    repo.commit({"later.txt": "x"})
    before = task.state()
    assert task.sh("git loop diff --name-status").out == "M\tapp.txt\nA\tnew.txt\nA\tsrc/cart.txt\n"
    assert task.state() == before
    assert repo.sh("git loop diff --name-only cart -Sthe -Scommitted").out == "src/cart.txt\n"
    assert task.at("src").sh("git loop diff --name-only -- cart.txt").out == "src/cart.txt\n"
    assert task.sh("git loop diff --quiet", check=False).status == 1
    assert "+untracked" in repo.loop("diff", "cart").data["patch"]
    repo.branch("plain", {"plain.txt": "x"})
    assert repo.loop("diff", "plain").data["files"] == ["plain.txt"]
    assert repo.loop("diff", "carts").code == "unknown-branch"


def test_diff_uses_gits_pager(repo, needs):
    needs("script")
    repo.task("cart", {"cart.txt": "x\n"})
    repo.git("config", "core.pager", "sed s/^/paged:/")
    assert "paged:cart.txt" in repo.sh("script -qc 'git loop diff cart --name-only' /dev/null").out


def test_update_keeps_staged_unstaged_and_untracked_work_without_the_stash(repo):
    task = repo.task("cart", {"cart.txt": "x"})
    repo.sh("echo mine >> app.txt; git stash -q")
    task.write({"app.txt": edited(n1="staged")})
    task.git("add", "app.txt")
    task.write({"app.txt": edited(n1="staged", n5="unstaged"), "new.txt": "new", ".env": "secret"})
    repo.git("mv", "app.txt", "moved.txt")
    repo.commit({"moved.txt": edited(n15="theirs")})
    stash = repo.git("stash", "list", "--format=%H")
    assert task.loop("update").verdict == UPDATED
    assert task.read("moved.txt") == edited(n1="staged", n5="unstaged", n15="theirs")
    assert task.show("moved.txt", "") + "\n" == edited(n1="staged", n15="theirs")
    assert task.git("status", "--porcelain", "--ignored").splitlines() == ["MM moved.txt", "?? new.txt", "!! .env"]
    assert repo.git("stash", "list", "--format=%H") == stash
    assert repo.refs("refs/gitloop/updating") == []
    assert repo.loop("update", "cart").verdict == ("unchanged", None, 0)


@pytest.mark.parametrize(
    ("mine", "expected"),
    [
        ({"app.txt": edited(n5="mine")}, IN_THE_WAY),
        ({"new.txt": "mine"}, IN_THE_WAY),
        ({"app.txt": edited(n1="mine"), "x.log": "mine"}, IN_THE_WAY),
    ],
    ids=["edit", "untracked", "ignored"],
)
def test_update_changes_nothing_if_uncommitted_work_is_in_the_way(repo, mine, expected):
    task = repo.task("cart", {"cart.txt": "x"})
    repo.write({"x.log": "theirs"})
    repo.git("add", "-f", "x.log")
    repo.commit({"app.txt": edited(n5="theirs"), "new.txt": "theirs"})
    task.write(mine)
    before = task.state(), task.rev("HEAD")
    assert task.loop("update").verdict == expected
    assert (task.state(), task.rev("HEAD")) == before


def test_a_real_conflict_is_left_as_git_leaves_it(repo):
    task = repo.task("cart", {"app.txt": edited(n5="mine")})
    repo.commit({"app.txt": edited(n5="theirs")})
    assert repo.land("cart").result["next"] == [f"cd {task.path} && git loop update"]
    task.write({"wip.txt": "wip"})
    task.git("add", "wip.txt")
    assert repo.loop("update", "--all").verdict == STOPPED
    assert task.git("status", "--porcelain").splitlines() == ["UU app.txt", "?? wip.txt"]
    assert "<<<<<<< HEAD\nmine\n=======\ntheirs\n>>>>>>> main\n" in task.read("app.txt")
    assert task.loop("update").verdict == IN_THE_WAY
    task.git("merge", "--abort")
    assert task.read("wip.txt") == "wip"
    task.loop("update")
    task.commit({"app.txt": edited(n5="both")})
    assert repo.land("cart").verdict == LANDED


def test_update_resolves_what_a_landing_would(repo):
    regenerate = '[merge.regenerate]\n"all.lock" = "cat *.dep > all.lock"\n'
    notes = "# Changes\n\n- first\n"
    repo.configure(f"{UNIT}[merge]\nresolve = true\n{regenerate}", {"CHANGELOG.md": notes, "all.lock": ""})
    task = repo.task("cart", {"CHANGELOG.md": notes + "- cart\n", "a.dep": "a\n", "all.lock": "a\n"})
    repo.commit({"CHANGELOG.md": notes + "- menu\n", "b.dep": "b\n", "all.lock": "b\n"})
    assert task.loop("update").result["resolved"] == ["CHANGELOG.md", "all.lock"]
    assert (task.read("CHANGELOG.md"), task.read("all.lock")) == (notes + "- menu\n- cart\n", "a\nb\n")


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("by_hand", ["true", "git merge -q main", "git rebase -q main"])
def test_after_a_rollback_the_work_stays_in_view(repo, strategy, by_hand):
    repo.configure(f'strategy = "{strategy}"\n{UNIT}{SMOKE}')
    task = repo.task("cart", {"cart.txt": "cart", "bug.txt": "LATE"})
    assert repo.land("cart").result["outcome"] == "rolled-back"
    repo.commit({"later.txt": "x"})
    task.sh(by_hand)
    assert task.loop("diff").data["files"] == ["bug.txt", "cart.txt"]
    assert task.loop("update").verdict == UPDATED
    assert (task.read("cart.txt"), task.read("bug.txt"), task.read("later.txt")) == ("cart", "LATE", "x")
    assert task.loop("diff").data["files"] == ["bug.txt", "cart.txt"]
    assert repo.land("--all").data["results"] == []  # it would only undo the rollback
    task.commit({"bug.txt": "fixed"})
    assert repo.land("--all").verdict == LANDED
    assert (repo.read("cart.txt"), repo.read("bug.txt")) == ("cart", "fixed")


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("line", ["n5", "n15"], ids=["rolled-back-line", "new-line"])
def test_a_conflict_after_a_rollback_loses_none_of_the_work(repo, strategy, line):
    repo.configure(f'strategy = "{strategy}"\n{UNIT}')
    task = repo.task("cart", {"cart.txt": "cart", "app.txt": edited(n5="mine")})
    repo.land("cart", "--keep")
    repo.loop("rollback")
    task.commit({"app.txt": edited(n5="mine", n15="mine")})
    repo.commit({"app.txt": edited(**{line: "theirs"})})
    assert task.loop("diff").data["files"] == ["app.txt", "cart.txt"]
    assert task.loop("update").verdict == STOPPED
    assert "<<<<<<< HEAD\nmine\n=======\ntheirs\n>>>>>>> main\n" in task.read("app.txt")
    task.git("merge", "--abort")
    assert task.git("status", "--porcelain") == ""
    task.loop("update")
    task.commit({"app.txt": edited(n5="both", n15="both")})
    assert task.read("cart.txt") == "cart"
    assert repo.land("cart").verdict == LANDED
    assert (repo.read("cart.txt"), repo.read("app.txt")) == ("cart", edited(n5="both", n15="both"))


@pytest.mark.slow
@pytest.mark.parametrize("conflicts", [False, True])
@pytest.mark.parametrize(("mine", "theirs"), [("a.log/x", "a.log"), ("a.log", "a.log/x"), ("a.log", "a.log")])
def test_an_ignored_file_in_the_way_is_named_and_stays(repo, mine, theirs, conflicts):
    task = repo.task("cart", {"app.txt": edited(n1="mine")})
    task.write({mine: "only copy"})
    repo.write({theirs: "theirs"})
    repo.git("add", "-f", theirs)
    repo.commit({"app.txt": edited(n1="theirs") if conflicts else LINES})
    refused = task.loop("update")
    assert (refused.verdict, refused.result["files"], task.read(mine)) == (IN_THE_WAY, ["a.log"], "only copy")


@pytest.mark.slow
def test_a_private_edit_stays_hidden_from_git(repo):
    task = repo.start("cart")
    task.git("update-index", "--skip-worktree", "app.txt")
    task.write({"app.txt": edited(n20="private")})
    repo.commit({"app.txt": edited(n1="theirs")})
    assert task.loop("update").verdict == UPDATED
    assert (task.read("app.txt"), task.git("status", "--porcelain")) == (edited(n1="theirs", n20="private"), "")


@pytest.mark.slow
def test_the_way_out_keeps_what_is_only_staged(repo):
    task = repo.task("cart", {"app.txt": edited(n1="mine")})
    task.sh("echo staged > new.txt && git add new.txt && rm new.txt")
    repo.commit({"app.txt": edited(n1="theirs")})
    repo.sh(task.loop("update").result["next"][0], check=False)
    assert task.show("new.txt", "HEAD^") == "staged"


def test_after_a_squash_a_conflict_shows_only_the_new_work(repo):
    repo.configure(f'strategy = "squash"\n{UNIT}')
    task = repo.task("cart", {"cart.txt": "x"})
    repo.land("cart", "--keep")
    task.commit({"app.txt": edited(n5="mine")})
    repo.commit({"app.txt": edited(n5="theirs")})
    assert task.loop("diff").data["files"] == ["app.txt"]
    assert task.loop("update").result["files"] == ["app.txt"]
    assert task.git("status", "--porcelain") == "UU app.txt"


def test_update_says_when_setup_must_run_again_and_leaves_another_branch_alone(repo):
    repo.configure(f'{UNIT}[worktree]\nsetup = "true"\nsetup_inputs = ["deps"]\n')
    task = repo.task("cart", {"cart.txt": "x"})
    repo.commit({"deps": "x"})
    task.git("switch", "-q", "--detach")
    refused = repo.loop("update", "cart")
    assert (refused.verdict, task.has("deps")) == (IN_THE_WAY, False)
    repo.sh(refused.result["next"][0])
    assert repo.loop("update", "cart").result["warnings"] == ["deps changed, so its setup may need to run again: true"]


def test_an_uncommitted_edit_to_a_generated_file_is_not_regenerated_away(repo):
    repo.configure(f'{UNIT}[merge.regenerate]\n"all.lock" = "cat *.dep > all.lock"\n', {"all.lock": ""})
    task = repo.start("cart")
    task.write({"all.lock": "pinned\n"})
    repo.commit({"b.dep": "b\n", "all.lock": "b\n"})
    assert (task.loop("update").verdict, task.read("all.lock")) == (IN_THE_WAY, "pinned\n")
