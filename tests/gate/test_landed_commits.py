"""The commits that a landing adds: finished ones, with their notes, and whole without the merges."""

import pytest
from harness import LANDED, LINES, UNIT
from ledgers import opened

from gitloop.gate.merge.unfinished import is_unfinished, messages

pytestmark = [pytest.mark.slow, pytest.mark.turns("strategy")]


@pytest.fixture(params=["merge", "squash", "rebase"])
def strategy(request, repo):
    repo.configure(f'strategy = "{request.param}"\n{UNIT}')
    return request.param


def assert_a_rebase_keeps_it(repo, base, name="main"):
    repo.git("worktree", "add", "-q", "--detach", "../rebased", name)
    repo.at("../rebased").git("rebase", "-q", "--force-rebase", base)
    assert repo.at("../rebased").rev("HEAD^{tree}") == repo.rev(f"{name}^{{tree}}")


def assert_the_receipt_lists_its_commits(repo, base, strategy):
    (receipt,) = (each for each in repo.receipts() if each["commit"] == repo.rev())
    listed = {"merge": receipt["commits"], "rebase": receipt["rebased"] or [repo.rev()], "squash": [repo.rev()]}
    assert set(repo.git("rev-list", "--no-merges", f"{base}..main").split()) <= set(listed[strategy])


@pytest.mark.parametrize(
    "subject",
    [
        "WIP: before lunch",
        "wip",
        "WIP on main: 123",
        "[WIP] cart",
        "Cart (wip)",
        "feat: wip",
        "wip!",
        "WIP - cart",
        "wip(cart): totals",
        "wip cart",
        "WIP 2",
        "WIP before lunch",
        "Work in progress on cart",
        "fixup! Cart",
        "amend! x",
    ],
)
def test_unfinished_subjects(subject):
    assert is_unfinished(subject)


@pytest.mark.parametrize(
    "subject",
    [
        "Wipe the cache",
        "Show work in progress",
        "wip.txt is ignored",
        "Fixup the cart",
        "fix: wip counter is off by one",
        "fix: wip, done and todo are counted",
        "WIP limits are shown on the board",
        "WIP on the board is counted",
        "WIP-limit is shown",
        "Work in progress on the board is counted",
        "Limit work in progress (WIP)",
        "wip counter is off by one",
        "wip counter\n\nIt was off by one.",
    ],
)
def test_finished_subjects(subject):
    assert not is_unfinished(subject)


def test_unfinished_commits_land_inside_others(repo, strategy):
    base = repo.rev()
    task = repo.start("cart")
    subjects = ["WIP: before lunch", "Add a cart", "Add a menu", "fixup! Add a cart", "Work in progress, as staged"]
    for number, subject in enumerate(subjects):
        task.commit({f"{number}.txt": subject}, subject)
    task.commit({"5.txt": "x"}, "amend! Add a menu\n\nAdd the menu")
    tree = task.rev("HEAD^{tree}")
    ran = repo.land("cart")
    assert ran.verdict == LANDED
    (warning,) = ran.json["warnings"]
    assert [f'"{subject}"' in warning for subject in subjects] == [True, False, False, True, True]
    assert repo.rev("main^{tree}") == tree
    said = repo.git("log", "--format=%B", f"{base}..main")
    assert not any(word in said for word in ("WIP", "fixup!", "amend!", "progress", "Add a menu"))
    log = repo.git("log", "--reverse", "--no-merges", "--format=%s", "--name-only", f"{base}..main").split("\n")
    cart, menu = ["0.txt", "1.txt", "3.txt"], ["2.txt", "4.txt", "5.txt"]
    expected = ["Add a cart", *(sorted(cart + menu) if strategy == "squash" else [*cart, "Add the menu", *menu])]
    assert list(filter(None, log)) == expected
    assert_the_receipt_lists_its_commits(repo, base, strategy)
    assert repo.loop("verify", f"{base}..main").status == 0


def test_work_that_is_all_unfinished_takes_the_intent_and_can_go_on(repo, strategy):
    base = repo.rev()
    task = repo.start("cart", "--intent", "Add a cart")
    task.commit({"cart.txt": "one\n"}, "wip")
    repo.task("child", {"child.txt": "x"}, "--from", "cart")
    assert repo.land("cart", "--keep").verdict == LANDED
    assert repo.git("log", "--no-merges", "--format=%s", f"{base}..main") == "Add a cart"
    task.commit({"cart.txt": "two\n"}, "Count again")
    assert [each["files"] for each in repo.land("cart", "child").data["results"]] == [["cart.txt"], ["child.txt"]]
    assert "wip" not in repo.git("log", "--format=%B")


@pytest.mark.parametrize("pattern", ["refs/notes/*", "refs/notes/review", None])
def test_notes_follow_the_commits_that_land(repo, strategy, pattern):
    task = repo.task("cart", {"cart.txt": "x"})
    for ref in ("review", "gitloop/other"):
        task.git("notes", f"--ref={ref}", "add", "-m", "Looks good")
    repo.commit({"other.txt": "x"})
    if pattern:
        repo.git("config", "notes.rewriteRef", pattern)
    repo.loop("check", "cart")
    assert len(repo.git("notes", "--ref=review", "list").splitlines()) == 1
    assert repo.land("cart").verdict == LANDED
    for ref, is_carried in (("review", bool(pattern)), ("gitloop/other", False)):
        found = repo.git("log", f"--notes={ref}", "--format=%N").count("Looks good")
        assert found == (is_carried or strategy == "merge")


@pytest.mark.parametrize("then", ["true", "git loop update", "git merge -q --no-edit main"])
@pytest.mark.parametrize("fix", [None, "cart.txt", "fix.txt"])
def test_work_that_comes_back_is_in_an_ordinary_commit(repo, strategy, then, fix):
    task = repo.task("cart", {"cart.txt": "cart\n", "more.txt": "more\n"})
    repo.land("cart", "--keep")
    repo.loop("rollback")
    base = repo.commit({"other.txt": "x"})
    task.sh(then)
    if fix:
        task.commit({fix: "fixed\n"})
    assert repo.land("cart").verdict == LANDED
    assert repo.has("more.txt")
    assert "Gitloop-Restores" in repo.git("log", "--no-merges", "--format=%B", f"{base}..main")
    assert_a_rebase_keeps_it(repo, base)
    assert_the_receipt_lists_its_commits(repo, base, strategy)


def test_what_update_brings_back_survives_a_rebase_of_the_task(repo, strategy):
    task = repo.task("cart", {"cart.txt": "x"})
    repo.land("cart", "--keep")
    repo.loop("rollback")
    task.loop("update")
    task.git("rebase", "-q", "--force-rebase", "main")
    assert task.has("cart.txt")


def test_a_regenerated_file_is_in_an_ordinary_commit(repo):
    repo.configure(f'{UNIT}[merge.regenerate]\n"all.lock" = "cat *.dep > all.lock"\n', {"all.lock": ""})
    repo.task("cart", {"a.dep": "a\n", "all.lock": "a\n"})
    base = repo.commit({"b.dep": "b\n", "all.lock": "b\n"})
    assert repo.land("cart").result["resolved"] == ["all.lock"]
    assert_a_rebase_keeps_it(repo, base)
    assert_the_receipt_lists_its_commits(repo, base, "merge")


def test_an_edit_inside_a_merge_is_in_an_ordinary_commit_too(repo):
    task = repo.task("cart", {"cart.txt": "x"})
    base = repo.commit({"other.txt": "x"})
    task.git("merge", "-q", "--no-commit", "main")
    head = task.commit({"app.txt": LINES + "more\n"}, "Merge main")
    assert repo.land("cart").verdict == LANDED
    assert repo.git("merge-base", "--is-ancestor", head, "main", check=False).status == 0
    assert_a_rebase_keeps_it(repo, base)


def test_a_forge_gets_work_that_comes_back_in_an_ordinary_commit(repo, clone):
    task = repo.task("cart", {"cart.txt": "x"})
    repo.land("cart", "--keep", "--push")
    repo.loop("rollback")
    task.commit({"fix.txt": "x"})
    assert repo.loop("propose", "cart").result["files"] == ["cart.txt", "fix.txt"]
    assert_a_rebase_keeps_it(repo, "main", "origin/loop/cart")


def test_a_squash_commits_paragraph_goes_above_the_trailers(repo):
    first = repo.commit({"a.txt": "x"}, "Add a cart\n\nFixes: 1234567")
    second = repo.commit({"b.txt": "x"}, "squash! Add a cart\n\nIt has a total.\n\nTested-by: CI")
    assert messages(opened(repo), [first, second]) == {
        first: "Add a cart\n\nIt has a total.\n\nFixes: 1234567\nTested-by: CI"
    }
