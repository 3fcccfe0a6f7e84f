"""A day's commands, in each of the ways that people lay a repository out."""

import os

import pytest
from harness import CHECK, CONFIG, FAILED, LANDED, LINES

SUBMODULE = "git -c protocol.file.allow=always submodule -q"
IN_OUTER = f"git init -q outer && cd outer && {SUBMODULE} add ../seed libs/shop && git commit -qm Add"
PER_WORKTREE = "git config extensions.worktreeConfig true"
# The commands that make each from `seed`, and the checkout.
LAYOUTS = {
    "bare": ("git clone -q --bare seed shop.git && git -C shop.git worktree add -q ../shop main", "shop"),
    "inside bare": ("git clone -q --bare seed shop.git && git -C shop.git worktree add -q main main", "shop.git/main"),
    ".bare": (
        "git clone -q --bare seed shop/.bare && cd shop && echo 'gitdir: ./.bare' > .git && git worktree add -q main",
        "shop/main",
    ),
    "bare as .git": ("git clone -q --bare seed shop/.git && git -C shop worktree add -q main", "shop/main"),
    "core.bare per worktree": (
        f"git clone -q --bare seed shop.git && cd shop.git && git worktree add -q ../shop main && {PER_WORKTREE}"
        " && git config --unset core.bare && git config --worktree core.bare true",
        "shop",
    ),
    "core.worktree per worktree": (
        f"{IN_OUTER} && cd libs/shop && {PER_WORKTREE} && git config --worktree core.worktree"
        ' "$(git config core.worktree)" && git config --local --unset core.worktree',
        "outer/libs/shop",
    ),
    "sparse": ("git clone -q seed shop && git -C shop sparse-checkout set .gitloop", "shop"),
    "submodule": (IN_OUTER, "outer/libs/shop"),
    "nested submodule": (
        f"{IN_OUTER} && cd .. && git init -q top && cd top && {SUBMODULE} add ../outer mid && git commit -qm Add"
        f" && {SUBMODULE} update --init --recursive && git -C mid/libs/shop switch -q main",
        "top/mid/libs/shop",
    ),
    "separate git dir": ("mkdir store && git clone -q --separate-git-dir store/shop.git seed shop", "shop"),
    "develop": ("git -C seed branch -m develop && git clone -q seed shop", "shop"),
    "release/1.x": (
        "git clone -q seed shop && cd shop && git switch -qc release/1.x && git config loop.target release/1.x",
        "shop",
    ),
}
ODD_NAMES = ["HEAD", "main", "loop/cart", "cart", "-rf", "--all", ":(top)x", ":!y", "*", "[a]", "@{u}", "a\nb", "a\\b"]
ODD_NAMES += ['"q"', "MERGE_HEAD", "ORIG_HEAD", "refs/heads/main", "HEAD^", " space "]


@pytest.fixture
def lay_out(home):
    def make(layout, files=None):
        home.git("init", "-q", "seed")
        seed = {"app.txt": LINES, "check.sh": CHECK, ".gitignore": ".env\n", "far/far.txt": "x"}
        home.at("seed").commit(seed | (files or {}))
        script, checkout = LAYOUTS[layout]
        home.sh(script)
        return home.at(checkout)

    return make


def a_day(shop, names=("app.txt",)):
    def edits(text):
        return dict.fromkeys(names, text)

    target = shop.git("branch", "--show-current")
    assert shop.loop("init", "--check", "./check.sh").status == 0
    shop.configure(shop.read(CONFIG) + '[checks.quick]\nrun = "! grep EARLY app.txt"\nstage = "commit"\n')
    assert shop.loop("hooks", "install").status == 0
    assert shop.loop("doctor").status == 0

    cart = shop.task("cart", edits("cart\n") | {"cart.txt": "BROKEN"})
    assert cart.loop("check").verdict == FAILED
    cart.commit({"cart.txt": "x"})
    menu = shop.task("menu", {"menu.txt": "x"})
    assert set(cart.tasks()) == set(shop.tasks()) == {"cart", "menu"}
    assert menu.land().verdict == LANDED
    assert (shop.read("menu.txt"), shop.git("status", "--porcelain")) == ("x", "")

    cart.write(edits("staged\n"))
    cart.git("add", "-A")
    cart.write(edits("unstaged\n") | {".env": "mine", "new/" + names[0]: "x"})
    assert cart.loop("update").status == 0
    assert cart.loop("diff").status == 0
    before = cart.state()
    assert shop.loop("drop", "cart").status == 0
    cart = shop.at(shop.loop("restore", "cart").data["path"])
    assert cart.state() == before
    cart.sh("git reset -q --hard && rm -r new")

    assert shop.land("cart").verdict == LANDED
    assert [shop.read(name) for name in names] == ["cart\n"] * len(names)
    assert shop.loop("rollback").status == 0
    assert (shop.has("cart.txt"), shop.git("status", "--porcelain")) == (False, "")

    tip = shop.rev(f"refs/heads/{target}")
    shop.branch("bad", edits("bad\n") | {"bad.txt": "BROKEN"}, tip)
    shop.git("merge", "--no-edit", "refs/heads/bad", check=False)
    assert (shop.has("bad.txt"), shop.git("status", "--porcelain")) == (False, "")
    shop.write(edits("again\n") | {"app.txt": "EARLY"})
    assert shop.git("commit", "-am", "Break it", check=False).status
    shop.git("reset", "-q", "--hard")

    for command in ("gc", "log", "show", "status"):
        assert shop.loop(command).status == 0
    assert list(shop.tasks()) == ["cart"]  # which the rollback brought back


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_day(lay_out, layout):
    a_day(lay_out(layout))


@pytest.mark.slow
@pytest.mark.parametrize(("layout", "target"), [("develop", "develop"), ("release/1.x", "release/1.x")])
def test_a_day_with_names_that_git_could_take_for_something_else(lay_out, layout, target):
    names = [*ODD_NAMES, target]
    a_day(lay_out(layout, dict.fromkeys(names, "old\n")), names)


@pytest.mark.parametrize("layout", [name for name in LAYOUTS if name not in ("sparse", "develop", "release/1.x")])
def test_every_worktree_agrees_on_the_checkout(lay_out, layout):
    shop = lay_out(layout)
    shop.write({".env": "mine", "../shared/lib.txt": "x"})
    shop.configure('[worktree]\ncopy = [".env"]\n[checks.unit]\nrun = "cat .env ../shared/lib.txt"\n')
    cart = shop.task("cart", {"cart.txt": "x"})
    menu = cart.start("menu")
    assert (menu.path.parent, menu.read(".env")) == (cart.path.parent, "mine")
    assert cart.land().verdict == LANDED
    assert (shop.read("cart.txt"), shop.git("status", "--porcelain")) == ("x", "")


@pytest.mark.parametrize("layout", ["submodule", "nested submodule"])
def test_a_submodule_leaves_nothing_in_the_outer_repository(lay_out, home, layout):
    shop = lay_out(layout)
    shop.configure('[checks.unit]\nrun = "./check.sh"\n')
    shop.task("cart", {"cart.txt": "x"})
    assert shop.loop("check", "cart").status == 0
    outermost = home.at(shop.path.relative_to(home.path).parts[0])
    assert not list(outermost.path.rglob("*.loop"))


def test_a_submodules_worktrees_in_the_old_place_keep_working(lay_out, home):
    shop = lay_out("submodule")
    shop.configure('[checks.unit]\nrun = "./check.sh"\n')
    shop.git("config", "loop.worktrees", "../shop.loop")
    cart = shop.task("cart", {"cart.txt": "x"})
    shop.start("menu").write({".env": "mine"})
    shop.sh("gitloop check cart && gitloop drop menu && git config --unset loop.worktrees")
    assert shop.at(shop.loop("restore", "menu").data["path"]).read(".env") == "mine"
    cart.commit({"cart.txt": "y"})
    assert shop.land("cart").verdict == LANDED
    assert os.listdir(home.path / "outer/libs") == ["shop"]


def test_in_a_bare_repository_the_default_branch_is_suggested_as_the_target(lay_out, home):
    lay_out("bare").sh("git branch -m develop && git branch another")
    assert home.at("shop.git").loop("status").json["next"] == ["git config loop.target develop"]


def test_a_worktrees_own_identity_is_used(lay_out):
    shop = lay_out("bare")
    shop.configure('[checks.unit]\nrun = "./check.sh"\n')
    shop.sh(f"{PER_WORKTREE} && git config --unset core.bare && git -C ../shop.git config --worktree core.bare true")
    shop.git("config", "--worktree", "user.email", "work@example.com")
    cart = shop.task("cart", {"cart.txt": "x"})
    assert cart.git("log", "-1", "--format=%ae") == "work@example.com"
    assert shop.land("cart").verdict == LANDED
    assert shop.git("log", "-1", "--format=%ce") == "work@example.com"


def test_a_worktrees_own_ignore_list_doesnt_replace_the_tasks(repo, home):
    home.write({"ignored": "*.mine\n"})
    repo.sh(f"{PER_WORKTREE} && git config --worktree core.excludesFile {home.path}/ignored")
    repo.configure('[worktree]\nsetup = "touch made"\n[checks.unit]\nrun = "./check.sh"\n')
    cart = repo.start("cart")
    cart.write({"a.mine": "x"})
    assert (cart.has("made"), cart.git("status", "--porcelain")) == (True, "")
