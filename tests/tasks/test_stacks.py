"""A task that is stacked on another."""

import pytest
from harness import LANDED, LINES, UNIT

from gitloop.git.reflogs import Position
from gitloop.git.repo import Repo
from gitloop.tasks import lineage

pytestmark = pytest.mark.turns("stack")

STRATEGIES = ["squash", *(pytest.param(name, marks=pytest.mark.slow) for name in ("merge", "rebase"))]


def app(first="line 1", second="line 10"):
    return {"app.txt": LINES.replace("line 1\n", f"{first}\n").replace("line 10\n", f"{second}\n")}


@pytest.fixture(params=STRATEGIES)
def stack(request, repo):
    """The child rewrites one of its parent's two lines."""
    repo.configure(f'strategy = "{request.param}"\n{UNIT}')
    parent = repo.start("parent")
    parent.commit(app("parent", "parent"), "The parent's work")
    child = repo.start("child", "--from", "parent")
    child.commit(app("child", "parent"), "The child's work")
    return parent, child


def test_status_shows_the_stack(repo):
    repo.git("branch", "next")
    repo.task("parent", {"a.txt": "x"}, "--target", "next").write({"wip.txt": "x"})
    repo.start("other")
    assert "which child doesn't get" in " ".join(repo.loop("start", "child", "--from", "parent").json["warnings"])
    assert repo.start("grandchild", "--from", "loop/child").has("a.txt")
    rows = repo.tasks()
    assert [row["parent"] for row in rows.values()] == [None, None, "parent", "child"]
    assert rows["grandchild"]["target"] == "next"
    names = [line[:14].rstrip() for line in repo.text("status").out.splitlines()[3:] if not line.startswith("    ")]
    assert names == ["parent", "└ child", "  └ grandchild", "other"]


@pytest.mark.parametrize("updates", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("parent_does", ["nothing", "commit", "amend"])
def test_the_child_brings_only_its_own_work_once_its_parent_has_landed(repo, stack, parent_does, updates):
    parent, child = stack
    second = "parent" if parent_does == "nothing" else "revised"
    if parent_does != "nothing":
        parent.write(app("parent", second))
        parent.git("commit", "-qam", "Revise", *(["--amend"] if parent_does == "amend" else []))
    assert repo.land("parent").verdict == LANDED
    before = repo.rev()
    row = repo.tasks()["child"]
    assert (row["parent"], row["ahead"], row["conflicts"]) == (None, 1, {})
    assert "-parent\n+child\n line 2" in child.loop("diff").data["patch"]
    if updates:
        assert child.loop("update").status == 0
        assert child.read("app.txt") == app("child", second)["app.txt"]
    assert repo.land("child").verdict == LANDED
    assert repo.read("app.txt") == app("child", second)["app.txt"]
    assert "The parent's work" not in repo.git("log", "--first-parent", "--format=%B", f"{before}..main")


@pytest.mark.slow
def test_both_land_in_one_command_after_the_parent_was_amended(repo, stack):
    parent, _ = stack
    parent.write(app("parent", "revised"))
    parent.git("commit", "-qam", "Revise", "--amend")
    assert repo.land("--all").status == 0
    assert repo.read("app.txt") == app("child", "revised")["app.txt"]


@pytest.mark.parametrize(
    "updating", ["parent child", *(pytest.param(names, marks=pytest.mark.slow) for names in ("", "parent", "child"))]
)
def test_the_child_is_right_after_its_parent_is_rolled_back_and_mended(repo, stack, updating):
    parent, child = stack
    repo.land("parent")
    repo.loop("rollback")
    rows = repo.tasks()
    assert (rows["child"]["parent"], rows["child"]["next"]) == ("parent", rows["parent"]["next"])
    for name in updating.split():
        assert repo.loop("update", name).status == 0
    assert child.read("app.txt") == app("child", "parent")["app.txt"]
    assert repo.land("--all").data["results"] == []
    parent.commit(app("parent", "mended"))
    assert repo.land("parent").verdict == LANDED
    assert repo.tasks()["child"]["conflicts"] == {}
    assert repo.land("child").verdict == LANDED
    assert repo.read("app.txt") == app("child", "mended")["app.txt"]


@pytest.mark.slow
def test_a_task_under_a_rebased_parent_is_never_taken_for_landed_without_its_work(repo):
    repo.task("a", {"a.txt": "a"})
    b = repo.task("b", {"b.txt": "b"}, "--from", "a")
    repo.task("c", {"c.txt": "c"}, "--from", "b")
    b.git("rebase", "-q", "--onto", "main", "loop/a")
    assert repo.land("b").verdict == repo.land("c").verdict == LANDED
    assert repo.tasks()["a"]["landed"] == repo.has("a.txt")


@pytest.mark.slow
def test_what_was_amended_out_of_a_grandparent_stays_out(repo):
    a = repo.task("a", {"a.txt": "a", "secret.txt": "s"})
    repo.task("b", {"a.txt": "b"}, "--from", "a")
    repo.task("d", {"d.txt": "d"}, "--from", "b")
    a.sh("git rm -q secret.txt && git commit -q --amend -m a")
    for command in ("land a", "update b", "land b", "rollback", "update d", "land d"):
        assert repo.loop(*command.split()).status == 0
    assert (repo.has("secret.txt"), repo.read("a.txt"), repo.read("d.txt")) == (False, "a", "d")
    assert repo.land("b").verdict == LANDED
    assert (repo.has("secret.txt"), repo.read("a.txt"), repo.read("d.txt")) == (False, "b", "d")


@pytest.mark.slow
def test_land_all_leaves_out_the_child_of_a_parent_that_was_rolled_back_and_dropped(repo):
    repo.task("parent", {"bad.txt": "x"})
    repo.task("child", {"child.txt": "x"}, "--from", "parent")
    for command in ("land parent", "rollback", "drop parent"):
        assert repo.loop(*command.split()).status == 0
    assert repo.land("--all").data["results"] == []


@pytest.mark.slow
def test_diff_leaves_out_the_parents_work_after_both_were_updated(repo):
    repo.task("a", {"a.txt": "a"})
    repo.task("b", {"b.txt": "b"}, "--from", "a")
    repo.commit({"other.txt": "x"})
    assert repo.loop("update", "--all").status == repo.land("a").status == 0
    assert repo.loop("diff", "b").data["files"] == ["b.txt"]


def test_a_branch_that_was_reset_to_before_a_revert_has_not_taken_it_in(repo):
    before, revert = repo.rev(), repo.commit({"a.txt": "x"})
    own = Repo(repo.path / ".git", repo.path / ".git", repo.path)
    reflog = [Position(commit, 0, "") for commit in (before, revert, before)]
    assert [lineage.arrival(own, revert, each) for each in (reflog[1:], reflog)] == [(before, revert), None]
