"""Repositories and worktrees that are moved, copied and restored with plain tools."""

from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from harness import LANDED, UNIT

pytestmark = pytest.mark.slow

UNCOMMITTED = ("rejected", "uncommitted", 1)


@pytest.fixture
def tmp_path():
    """Not in memory: a disk gives the inode of a deleted folder to a new one, and gitloop compares inodes."""
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        yield Path(folder).resolve()


@pytest.fixture
def shop(repo, home):
    """In the folder `old`, with a task that is half committed."""
    home.sh("mkdir old && mv shop old")
    shop = home.at("old/shop")
    shop.task("cart", {"cart.txt": "x"}).write({"app.txt": "edited", "wip.txt": "new", "notes.log": "ignored"})
    return shop


@pytest.fixture
def gate(shop):
    shop.branch("plain", {"plain.txt": "x"})
    assert shop.loop("check", "plain").status == 0


def links(folder):
    return {path: path.read_text() for path in folder.path.rglob(".git") if path.is_file()}


def assert_whole(repo, cart):
    """The task is in that folder, and plain git there sees this repository, the task's branch and its edits."""
    row = repo.tasks()["cart"]
    assert (row["path"], row["dirty"], row["problem"]) == (str(cart.path), True, None)
    seen = cart.sh("git rev-parse --path-format=absolute --git-common-dir && git status --porcelain --branch").out
    git_dir, branch, *edits = seen.splitlines()
    assert (git_dir, branch) == (f"{repo.path}/.git", f"## {row['branch']}")
    assert edits == [" M app.txt", "?? wip.txt"]


def assert_all_of_it_lands(repo):
    refused = repo.land("cart")
    assert (refused.verdict, refused.result["files"]) == (UNCOMMITTED, ["app.txt", "wip.txt"])
    repo.sh(refused.result["next"][0])
    assert repo.land("cart").verdict == LANDED
    assert (repo.read("cart.txt"), repo.read("app.txt"), repo.read("wip.txt")) == ("x", "edited", "new")


@pytest.mark.parametrize("tidying", ["true", "git worktree prune"])
@pytest.mark.parametrize(
    ("move", "repository", "task"),
    [
        ("mv old new", "new/shop", "new/shop.loop/cart"),
        ("cp -a old new && rm -rf old", "new/shop", "new/shop.loop/cart"),
        ("mkdir far && cp -a old/shop far && rm -rf old/shop", "far/shop", "old/shop.loop/cart"),
        ("mv old/shop old/store", "old/store", "old/shop.loop/cart"),
        ("mv old/shop old/store && mv old/shop.loop old/store.loop", "old/store", "old/store.loop/cart"),
        ("mv old new && mv new/shop new/store", "new/store", "new/shop.loop/cart"),
        ("mv old/shop.loop old/trees", "old/shop", "old/trees/cart"),
        ("mv old/shop.loop/cart old/shop.loop/basket", "old/shop", "old/shop.loop/basket"),
        ("mv old/shop.loop/cart old/basket", "old/shop", "old/basket"),
        ("git -C old/shop worktree move cart ../basket && mv old new", "new/shop", "new/basket"),
    ],
)
def test_a_task_is_found_with_its_edits(shop, home, move, repository, task, tidying):
    home.sh(f"{move} && cd {repository} && {tidying}")
    assert_whole(home.at(repository), home.at(task))


@pytest.mark.parametrize(
    ("move", "repository"),
    [
        ("mv old/shop old/store", "old/store"),
        ("mv old new && git -C new/shop worktree prune", "new/shop"),
        ("mv old/shop.loop old/trees", "old/shop"),
    ],
)
def test_after_a_move_all_of_a_task_lands_and_no_gate_is_saved(shop, gate, home, move, repository):
    home.sh(move)
    assert_all_of_it_lands(home.at(repository))
    assert not list(home.path.glob("*/*/_saved/_gate*"))


def test_a_pruned_task_whose_branch_was_renamed_is_found_by_the_first_command(shop, home):
    home.sh("git -C old/shop branch -m loop/cart basket && mv old new && git -C new/shop worktree prune")
    assert_whole(home.at("new/shop"), home.at("new/shop.loop/cart"))
    assert home.at("new/shop.loop/cart").git("branch", "--show-current") == "basket"


def test_a_pruned_task_whose_branch_was_deleted_comes_back_detached(shop, home):
    home.sh("mv old new && cd new/shop && git worktree prune && git branch -D loop/cart")
    assert "with a detached HEAD" in home.at("new/shop").loop("status").json["warnings"][0]
    assert home.at("new/shop.loop/cart").git("status", "--porcelain") == " M app.txt\n?? cart.txt\n?? wip.txt"


def test_finding_a_pruned_task_survives_a_kill_at_each_write(shop, home):
    home.sh("mv old new && git -C new/shop worktree prune && cp -a new start")
    moved = home.at("new/shop")
    armed = {"FUSE_LOG": str(home.path / "home/writes"), "FUSE_ROOT": str(home.path / "new")}
    for writes in count():
        home.sh("rm -rf new && cp -a start new")
        if moved.loop("status", FUSE=str(writes), **armed).status != -9:
            break
        data = moved.loop("status").data
        assert [(row["name"], row["problem"]) for row in (*data["tasks"], *data["worktrees"])] == [("cart", None)]
        assert home.at("new/shop.loop/cart").git("status", "--porcelain") == " M app.txt\n?? wip.txt"
    assert writes > 5


def test_saved_files_are_found_in_a_renamed_folder(shop, home):
    shop.loop("drop", "cart")
    home.sh("mv old/shop.loop old/trees")
    assert shop.at(shop.loop("restore", "cart").data["path"]).read("notes.log") == "ignored"


def test_an_adopted_worktree_inside_the_checkout_moves_with_it(repo, home):
    repo.sh("git worktree add -q -b cart build/trees/one")
    repo.at("build/trees/one").commit({"cart.txt": "x"})
    repo.loop("adopt", "cart")
    repo.at("build/trees/one").write({"app.txt": "edited", "wip.txt": "new"})
    home.sh("mv shop store && git -C store worktree prune")
    assert_whole(home.at("store"), home.at("store/build/trees/one"))


def test_after_a_prune_drop_saves_the_edits_and_gc_keeps_them(shop, home):
    home.sh("mv old new && cd new/shop && git worktree prune && git merge -q loop/cart")
    moved = home.at("new/shop")
    assert moved.loop("gc").data["kept"] == {"cart": "it has uncommitted work"}
    assert moved.loop("drop", "cart").status == 0
    cart = moved.at(moved.loop("restore", "cart").data["path"])
    assert [cart.read(name) for name in ("app.txt", "wip.txt", "notes.log")] == ["edited", "new", "ignored"]


def test_after_a_prune_copies_stay_ignored_and_a_sparse_checkout_deletes_nothing(repo, home):
    repo.configure(UNIT + '[worktree]\ncopy = ["secret"]\nsetup = "touch made"\n', {"far/a.txt": "x"})
    repo.sh("echo token > secret && git sparse-checkout set near")
    repo.start("cart")
    home.sh("mkdir new && mv shop shop.loop new && git -C new/shop worktree prune")
    row = home.at("new/shop").tasks()["cart"]
    assert (row["dirty"], row["problem"]) == (False, None)
    assert not home.has("new/shop.loop/cart/far")


def test_after_a_prune_a_submodules_edits_are_saved(with_submodule, home):
    with_submodule.task("cart", {"cart.txt": "x"}).write({"vendor/lib/lib.txt": "edited"})
    home.sh("mkdir new && mv shop shop.loop new && git -C new/shop worktree prune")
    landed = home.at("new/shop").land("cart")
    assert landed.verdict == LANDED
    (saved,) = home.path.glob("new/shop.loop/_saved/*/lib.txt")
    assert saved.read_text() == "edited"
    assert any(str(saved.parent) in warning for warning in landed.json["warnings"])


@pytest.mark.parametrize("tidying", ["true", "git -C new/shop worktree prune"])
def test_the_first_command_may_run_in_the_task(shop, home, tidying):
    home.sh(f"mv old new && {tidying}")
    assert home.at("new/shop.loop/cart").land().verdict == UNCOMMITTED


def test_a_command_in_a_copied_task_leads_to_the_copy(shop, home):
    home.sh("cp -a old twin")
    cart = home.at("twin/shop.loop/cart")
    cart.sh(cart.loop("status").json["next"][0])
    assert cart.loop("land").verdict == UNCOMMITTED


@pytest.mark.parametrize("tidying", ["true", "git worktree prune"])
def test_a_folder_that_is_out_of_sight_stops_a_landing_until_a_command_runs_in_it(shop, home, tidying):
    home.sh(f"mkdir -p far/far/away && mv old/shop.loop/cart far/far/away/basket && cd old/shop && {tidying}")
    for command in ("check", "land"):
        refused = shop.loop(command, "cart")
        assert (refused.verdict, "old/shop.loop/cart" in refused.result["message"]) == (UNCOMMITTED, True)
    home.at("far/far/away/basket").tasks()
    assert_whole(shop, home.at("far/far/away/basket"))


def test_the_way_on_without_that_folder_leaves_its_files_alone(shop, home):
    home.sh("mkdir -p far/far/away && mv old/shop.loop/cart far/far/away/basket")
    shop.sh(shop.land("cart").result["next"][0])
    assert shop.land("cart").verdict == LANDED
    assert home.read("far/far/away/basket/wip.txt") == "new"


@pytest.mark.parametrize("tidying", ["true", "git worktree prune"])
def test_a_folder_that_looks_deleted_lands_with_a_warning_and_its_task_stays(shop, home, tidying):
    home.sh("mkdir -p far/far/away && cp -a old/shop.loop/cart far/far/away/basket && rm -rf old/shop.loop/cart")
    shop.sh(tidying)
    checked = shop.text("check", "cart")
    assert "any edits are still in it" in checked.out + checked.err
    landed = shop.land("cart")
    assert (landed.verdict, "any edits are still in it" in landed.result["warnings"][0]) == (LANDED, True)
    assert "git loop drop cart" in shop.loop("gc").data["kept"]["cart"]
    row = home.at("far/far/away/basket").tasks()["cart"]
    assert (row["path"], row["dirty"]) == (str(home.path / "far/far/away/basket"), True)


@pytest.mark.parametrize(
    ("then", "branch", "status"),
    [
        ("true", "side", ""),
        ("echo more >> side.txt", "side", " M side.txt"),
        ("git switch -q loop/cart && echo x > wip.txt", "loop/cart", "?? wip.txt"),
        ("git switch -q - && git branch -f side main && rm cart.txt", "loop/cart", " D cart.txt"),
    ],
)  # fmt: skip
def test_a_pruned_worktree_comes_back_on_the_branch_that_its_files_match(repo, then, branch, status):
    cart = repo.task("cart", {"cart.txt": "x"})
    cart.git("switch", "-qc", "side")
    cart.commit({"side.txt": "x", "cart.txt": None})
    cart.sh(then)
    repo.sh("mv ../shop.loop/cart ../shop.loop/basket && git worktree prune")
    refused = repo.land("cart")
    basket = repo.at("../shop.loop/basket")
    assert (basket.git("branch", "--show-current"), basket.git("status", "--porcelain")) == (branch, status)
    assert f"on {branch}, which its files match best" in " ".join(refused.json["warnings"])
    assert (refused.verdict, "is not on loop/cart" in refused.result["message"]) == (UNCOMMITTED, branch == "side")


def test_a_backup_does_not_take_the_worktrees_of_an_original_that_is_out_of_sight(shop, home):
    home.sh("mkdir -p backup far/far/away && cp -a old/shop backup && mv old/shop far/far/away")
    before = links(home)
    refused = home.at("backup/shop").land("cart")
    assert (refused.verdict, links(home)) == (UNCOMMITTED, before)
    assert_whole(home.at("far/far/away/shop"), home.at("old/shop.loop/cart"))


def test_a_repository_that_may_be_a_backup_says_how_to_claim_its_worktrees(shop, home):
    home.sh("mkdir far && cp -a old/shop far/store && rm -rf old/shop")
    store = home.at("far/store")
    assert store.tasks()["cart"]["problem"] == "its worktree points to a repository that has moved or is gone"
    store.sh(store.land("cart").result["message"].split("`")[1])
    assert_whole(store, home.at("old/shop.loop/cart"))


@pytest.mark.parametrize("loss", ["mv old/shop.loop/cart far/far/away", "rm old/shop.loop/cart/.git"])
def test_staged_work_without_a_worktree_stops_a_landing(shop, home, loss):
    home.sh(f"git -C old/shop.loop/cart add wip.txt && mkdir -p far/far && {loss}")
    refused = shop.land("cart")
    assert refused.verdict == UNCOMMITTED
    assert "wip.txt" in refused.result["files"]
    shop.sh(refused.result["next"][0])
    assert shop.tasks()["cart"]["problem"] is None


@pytest.mark.parametrize("first", ["copy", "original"])
@pytest.mark.parametrize("tidying", ["true", "git worktree prune"])
@pytest.mark.parametrize(
    ("steps", "original", "task", "copy", "copied_task"),
    [
        ("cp -a old/shop old/backup", "old/shop", "old/shop.loop/cart", "old/backup", None),
        ("cp -a old/shop old/backup && mv old/shop old/store", "old/store", "old/shop.loop/cart", "old/backup", None),
        ("cp -a old/shop old/backup && mv old new", "new/shop", "new/shop.loop/cart", "new/backup", None),
        ("cp -a old twin", "old/shop", "old/shop.loop/cart", "twin/shop", "twin/shop.loop/cart"),
        ("cp -a old twin && mv old/shop old/new", "old/new", "old/shop.loop/cart", "twin/shop", "twin/shop.loop/cart"),
        ("cp -a old twin && mv old new", "new/shop", "new/shop.loop/cart", "twin/shop", "twin/shop.loop/cart"),
    ],
)  # fmt: skip
@pytest.mark.turns("first")
def test_a_copy_and_its_original_each_keep_their_own(
    shop, home, steps, original, task, copy, copied_task, tidying, first
):
    home.sh(f"{steps} && (cd {original} && {tidying}) && cd {copy} && {tidying}")
    if first == "original":
        home.at(original).tasks()
    before = links(home.at(task).at(".."))
    if copied_task:
        assert_whole(home.at(copy), home.at(copied_task))
    else:
        assert home.at(copy).tasks()["cart"]["path"] is None
        assert "shop.loop/cart" in " ".join(home.at(copy).loop("drop", "cart").json["warnings"])
    assert links(home.at(task).at("..")) == before
    assert_whole(home.at(original), home.at(task))


def test_a_copy_and_its_original_each_land_through_their_own_gate(shop, gate, home):
    home.sh("cp -a old twin")
    before = links(home.at("old"))
    assert_all_of_it_lands(home.at("twin/shop"))
    assert links(home.at("old")) == before
    assert_all_of_it_lands(shop)


def test_a_backup_does_not_take_the_worktrees_of_a_renamed_original(shop, gate, home):
    home.sh("cp -a old/shop old/backup && mv old/shop old/store")
    before = links(home)
    backup = home.at("old/backup")
    assert backup.land("cart").verdict == UNCOMMITTED
    assert "app.txt, wip.txt" in " ".join(backup.loop("drop", "cart").json["warnings"])
    assert links(home) == before
    assert_whole(home.at("old/store"), home.at("old/shop.loop/cart"))


def test_a_copy_keeps_its_worktree_when_the_originals_was_deleted(shop, home):
    home.sh("cp -a old twin && rm -rf old/shop.loop/cart")
    assert_whole(home.at("twin/shop"), home.at("twin/shop.loop/cart"))


def test_a_backup_of_a_tasks_folder_is_not_taken_for_it(shop, home):
    home.sh("cp -a old/shop.loop/cart old/cart-backup && rm -rf old/shop.loop/cart")
    assert shop.loop("drop", "cart").status == 0
    assert home.read("old/cart-backup/wip.txt") == "new"


def test_a_command_in_a_backup_of_a_tasks_folder_leads_to_the_task(shop, home):
    home.sh("cp -a old/shop.loop/cart old/cart-backup")
    refused = home.at("old/cart-backup").loop("status")
    assert (refused.code, refused.json["next"]) == ("copied-worktree", [f"cd {home.path}/old/shop.loop/cart"])


def test_a_task_whose_repository_is_gone_says_so(shop, home):
    home.sh("git init -q old/other && mkdir old/other/.git/gitloop && rm -rf old/shop")
    refused = home.at("old/shop.loop/cart").loop("status")
    assert (refused.code, "unharmed" in refused.json["error"]["message"]) == ("not-a-repository", True)


def test_a_restored_backup_has_its_tasks_and_names_the_folders_of_later_ones(shop, home):
    home.sh("cp -a old/shop backup")
    home.at("old/shop.loop/cart").commit({})
    menu = shop.task("menu", {"menu.txt": "x"})
    home.sh("rm -rf old/shop && cp -a backup old/shop")
    for command in ("status", "gc"):
        assert str(menu.path) in " ".join(shop.loop(command).json["warnings"])
    assert_whole(shop, home.at("old/shop.loop/cart"))
    assert menu.read("menu.txt") == "x"
    home.sh("mv old new")
    assert "new/shop.loop/menu" in " ".join(home.at("new/shop").loop("status").json["warnings"])


def test_a_task_from_before_places_were_noted_is_found_too(shop, home):
    home.sh("rm -rf old/shop/.git/gitloop-places && mv old new && git -C new/shop worktree prune")
    assert_whole(home.at("new/shop"), home.at("new/shop.loop/cart"))


def test_a_command_in_a_copied_task_never_gives_it_to_the_original(shop, home):
    home.sh("cp -a old twin && rm -rf old/shop.loop/cart")
    assert home.at("twin/shop.loop/cart").loop("status").code == "copied-worktree"
    assert shop.tasks()["cart"]["path"] is None


def test_a_plain_branchs_worktree_that_has_moved_is_mentioned(repo, home):
    repo.git("worktree", "add", "-q", "-b", "feat", "../feat")
    home.at("feat").commit({"feat.txt": "x"})
    home.sh("mv feat elsewhere")
    assert "gone from" in " ".join(repo.land("feat").result["warnings"])


def test_copies_stay_ignored_after_gits_own_repair(repo, home):
    repo.configure(UNIT + '[worktree]\ncopy = ["secret"]\n')
    repo.write({"secret": "token"})
    repo.start("cart")
    home.sh("mv shop store && git -C store worktree repair")
    assert home.at("store").tasks()["cart"]["dirty"] is False
