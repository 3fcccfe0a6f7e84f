"""A commit whose files are older than its parent undoes the landings in between."""

import pytest
from harness import LANDED, LINES, UNIT

pytestmark = [pytest.mark.slow, pytest.mark.turns("shop")]

STALE = ("rejected", "undoes-landings", 1)
STRATEGIES = ["merge", "squash", "rebase"]
FOLDS = {
    "soft": "git reset -q --soft main && git commit -qm Fold",
    "mixed": "git reset -q main && git add -A && git commit -qm Fold",
    "checkout": "git reset -q --hard main && git checkout ORIG_HEAD -- . && git commit -qm Fold",
    "ours": "git merge -q --no-edit -s ours main",
}


def app(**lines):
    return "".join(f"{lines.get(f'n{number}', f'line {number}')}\n" for number in range(1, 21))


@pytest.fixture(params=STRATEGIES)
def shop(request, repo):
    repo.configure(f'strategy = "{request.param}"\n{UNIT}')
    return repo


def land(repo, files, name="other"):
    repo.branch(name, files)
    assert repo.land(name).verdict == LANDED


@pytest.fixture
def cart(shop):
    """A task with two commits, behind a landing."""
    task = shop.task("cart", {"cart.txt": "x"})
    task.commit({"app.txt": app(n3="mine")})
    land(shop, {"app.txt": app(n15="theirs"), "other.txt": "other"})
    return task


def repair(repo, name):
    ran = repo.land(name)
    assert ran.verdict == STALE
    return repo.sh(ran.result["next"][0], check=False)


@pytest.mark.parametrize("then", ["nothing", "commit", "amend", "merge", "rebase", "fold"])
@pytest.mark.parametrize("fold", FOLDS)
def test_it_is_sent_back_and_repaired(shop, cart, fold, then):
    cart.sh(FOLDS[fold])
    if then in ("commit", "amend"):
        cart.write({"cart.txt": "more"})
        cart.git("commit", "-qam", "More", *(["--amend"] if then == "amend" else []))
    elif then != "nothing":
        land(shop, {"later.txt": "later"}, "later")
        cart.sh(FOLDS["soft"] if then == "fold" else f"git {then} -q main")
    if (fold, then) != ("ours", "rebase"):  # that drops the merge
        assert shop.land("cart").verdict == STALE
        assert cart.loop("update").status == 0
    assert shop.land("cart").result["files"] == ["app.txt", "cart.txt"]
    assert shop.read("app.txt") == app(n3="mine", n15="theirs")
    assert shop.read("cart.txt") == ("more" if then in ("commit", "amend") else "x")


@pytest.mark.parametrize("fold", FOLDS)
def test_a_pushed_branch_is_judged_by_its_content(shop, clone, fold):
    other = clone("other")
    other.git("switch", "-qc", "cart")
    other.commit({"cart.txt": "x"})
    land(shop, {"app.txt": app(n15="theirs")})
    land(shop, {"other.txt": "other"}, "later")
    shop.git("push", "-q", "origin", "main")
    other.sh(f"git fetch -q origin main:main && {FOLDS[fold]} && git push -q origin cart")
    shop.git("fetch", "-q")
    assert repair(shop, "origin/cart").status == 0
    assert shop.land("cart").result["files"] == ["cart.txt"]


@pytest.mark.parametrize("fold", FOLDS)
def test_a_conflict_is_left_to_the_worker_whose_choice_stands(shop, fold):
    task = shop.task("cart", {"app.txt": app(n3="mine"), "cart.txt": "x"})
    land(shop, {"app.txt": app(n3="theirs")})
    task.sh(FOLDS[fold])
    task.write({"cart.txt": "uncommitted"})
    assert (task.loop("update").result["files"], task.read("cart.txt")) == (["cart.txt"], "uncommitted")
    task.git("restore", "cart.txt")
    stopped = task.text("update")
    assert (stopped.status, "puts back" in stopped.out + stopped.err) == (1, True)
    assert "theirs" in task.read("app.txt")
    task.write({"app.txt": app(n3="mine")})
    task.sh("git add -A && git rebase --continue")
    assert shop.land("cart").result["files"] == ["app.txt", "cart.txt"]


def test_the_repair_keeps_uncommitted_work_and_propose_refuses_too(shop, cart, clone):
    cart.sh(FOLDS["soft"])
    assert shop.loop("propose", "cart").verdict == shop.loop("check", "cart").verdict == STALE
    cart.write({"app.txt": app(n3="mine", n8="edit"), "new.txt": "x"})
    assert cart.loop("update").status == 0
    assert cart.read("app.txt") == app(n3="mine", n8="edit", n15="theirs")
    assert cart.git("status", "--porcelain").splitlines() == [" M app.txt", "?? new.txt"]


def test_a_fold_of_work_that_was_never_committed(shop):
    task = shop.start("cart")
    task.write({"cart.txt": "x"})
    land(shop, {"other.txt": "other"})
    task.sh(FOLDS["mixed"])
    assert repair(shop, "cart").status == 0
    assert shop.land("cart").result["files"] == ["cart.txt"]


def test_a_new_branch_with_an_old_ones_files(shop, cart):
    shop.start("again").sh("git checkout loop/cart -- . && git commit -qm Again")
    assert repair(shop, "again").status == 0
    assert shop.land("again").verdict == LANDED
    assert shop.read("app.txt") == app(n3="mine", n15="theirs")


def test_a_fold_does_not_hide_a_lost_commit(shop):
    shop.commit({"leak.txt": "secret"})
    task = shop.task("cart", {"cart.txt": "x"})
    shop.git("reset", "-q", "--hard", "HEAD~")
    task.sh(FOLDS["soft"])
    assert repair(shop, "cart").status == 0
    assert shop.land("cart").result["files"] == ["cart.txt"]


def test_a_fold_after_a_rollback_keeps_the_tasks_work(shop):
    task = shop.task("cart", {"cart.txt": "x"})
    shop.land("cart", "--keep")
    shop.loop("rollback")
    land(shop, {"other.txt": "other"})
    task.commit({"fix.txt": "x"})
    task.sh(FOLDS["soft"])
    assert repair(shop, "cart").status == 0
    assert shop.land("cart").result["files"] == ["cart.txt", "fix.txt"]


HONEST = {
    "revert": "git revert --no-edit -m1 main",
    "revert-without-its-message": "git revert -n -m1 main && git commit -qm 'Take it back'",
    "edit": "sed -i s/theirs/better/ app.txt && git commit -qam Edit",
    "delete": "git rm -q other.txt && echo y > more.txt && git add -A && git commit -qm Delete",
    "rename": "git mv other.txt moved.txt && git commit -qm Move",
    "edit-and-fold": f"sed -i /theirs/d app.txt && git commit -qam Edit && {FOLDS['soft']}",
}


@pytest.mark.parametrize("catch_up", ["update", "git rebase -q main", "git reset -q --hard main"])
@pytest.mark.parametrize("work", HONEST)
def test_honest_work_on_what_has_just_landed_lands(shop, cart, catch_up, work):
    assert (cart.loop("update") if catch_up == "update" else cart.sh(catch_up)).status == 0
    cart.sh(HONEST[work])
    tree = cart.rev("HEAD^{tree}")
    assert shop.land("cart").verdict == LANDED
    assert shop.rev("main^{tree}") == tree


@pytest.mark.parametrize("work", HONEST)
def test_honest_work_lands_from_a_branch_without_a_reflog(shop, clone, work):
    land(shop, {"app.txt": app(n15="theirs"), "other.txt": "other"})
    shop.git("push", "-q", "origin", "main")
    clone("other").sh(f"git switch -qc cart && {HONEST[work]} && git push -q origin cart")
    shop.git("fetch", "-q")
    assert shop.land("origin/cart").verdict == LANDED


UNDOS = {
    "by-hand": "sed -i s/theirs/mine/ a.txt b.txt",
    "revert": "git revert -n -m1 main main~",
}


@pytest.fixture
def before_two_landings(shop):
    """The task "early" is behind both."""
    shop.commit({"a.txt": "mine\n", "b.txt": "mine\n"})
    task = shop.task("early", {"early.txt": "x"})
    land(shop, {"a.txt": "theirs\n"}, "first")
    land(shop, {"b.txt": "theirs\n"}, "second")
    return task


@pytest.mark.parametrize(
    ("undo", "then"), [("by-hand", "land"), ("revert", "land"), ("revert", "stack"), ("by-hand", "cherry-pick")]
)
def test_a_deliberate_undo_of_several_landings_lands(shop, before_two_landings, undo, then):
    shop.start("cart").sh(f"{UNDOS[undo]} && echo more >> app.txt && git commit -qam 'Go back, and say so'")
    if then == "stack":
        shop.task("next", {"next.txt": "x"}, "--from", "cart")
    elif then == "cherry-pick":
        shop.start("next").git("cherry-pick", "loop/cart")
    assert shop.land("cart" if then == "land" else "next").verdict == LANDED
    assert (shop.read("a.txt"), shop.read("b.txt")) == ("mine\n", "mine\n")


@pytest.mark.parametrize("then", ["true", "echo more >> app.txt"])
def test_a_checkout_of_an_earlier_state_is_repaired_and_update_names_what_it_puts_back(shop, before_two_landings, then):
    task = before_two_landings
    task.sh(f"git merge -q --no-edit main && git checkout ORIG_HEAD -- . && {then} && git commit -qam Again")
    assert shop.land("early").verdict == STALE
    assert shop.tasks()["early"]["next"] == "git loop update early"
    (warning,) = task.loop("update").json["warnings"]
    assert all(each in warning for each in ("a.txt, b.txt", shop.rev()[:7], shop.rev("main~")[:7], "git revert"))
    assert shop.land("early").verdict == LANDED
    assert (shop.read("a.txt"), shop.read("b.txt")) == ("theirs\n", "theirs\n")


@pytest.mark.parametrize("how", ["git cherry-pick loop/cart", "git merge -q --squash loop/cart && git commit -qm New"])
def test_a_stale_commit_is_still_stale_in_another_branch(shop, cart, how):
    cart.sh(FOLDS["soft"])
    shop.start("picked").sh(how)
    assert shop.land("picked").verdict == STALE


def test_a_fold_that_is_done_right_lands(shop, cart):
    cart.sh("git reset -q --soft $(git merge-base HEAD main) && git commit -qm Fold")
    assert shop.land("cart").result["files"] == ["app.txt", "cart.txt"]
    assert shop.read("app.txt") != LINES
