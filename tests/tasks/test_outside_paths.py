"""A relative path that leaves the repository leads from a worktree to where it does from the checkout."""

import os
import socket

import pytest
from harness import FAILED, LANDED, UNIT, runs

from gitloop.toolchains import climbing

# It reads the paths as a build tool would, so that the config itself names none.
BUILD = """#!/bin/sh
echo >> "$HOME/runs"
for list in $(find . -name requirements.txt); do
    for path in $(sed -n 's/^-e //p' "$list"); do grep -q fine "$(dirname "$list")/$path/lib.txt" || exit; done
done
"""
CHECK = '[checks.unit]\nrun = "./build.sh"\nretries = 0\n'


@pytest.fixture
def shop(home):
    home.write({f"{name}/lib.txt": "fine" for name in ("top/src/shared", "top/libs/far", "farther")})
    home.git("init", "-q", "top/src/shop")
    shop = home.at("top/src/shop")
    shop.configure(CHECK, {"build.sh": BUILD, "core/lib.txt": "fine"})
    return shop


def needing(path, folder="."):
    return {f"{folder}/requirements.txt": f"-e {path}\n"}


PATHS = [
    needing("../shared"),
    needing("../../../shared", "packages/api"),
    needing("../../libs/far"),
    needing("../../../farther"),
    needing("../../src/shared"),
]


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ('"shared": "file:../shared",', "../shared"),
        ('shared = { path = "../../my libs/shared" }', "../../my libs/shared"),
        ("replace example.com/shared => ../shared // for now", "../shared"),
        ("-e ../shared[test]", "../shared"),
        ('"shared @ file:///${PROJECT_ROOT}/../shared"', "../shared"),
        ('members = ["../libs/*"]', "../libs/"),
    ],
)
def test_a_path_is_found_in_any_format(text, path):
    assert path in climbing.paths_in(text.encode())


@pytest.mark.parametrize("files", PATHS, ids=str)
def test_it_is_found_from_tasks_and_gates(shop, home, files):
    shop.commit(files)
    shop.task("cart", {"cart.txt": "x"}).sh("./build.sh")
    assert shop.land("cart").verdict == LANDED
    assert sorted(os.listdir(home.path / "top/src")) == ["shared", "shop", "shop.loop"]
    assert not list(home.path.glob("top/src/shop.loop/**/cart"))


@pytest.mark.parametrize("files", [PATHS[0], PATHS[2]], ids=str)
def test_a_change_may_add_one(shop, files):
    shop.task("first", {"first.txt": "x"})
    assert shop.land("first").verdict == LANDED
    cart = shop.task("cart", files)
    checked = cart.loop("check")
    assert checked.status == 0
    for warning in checked.json["warnings"]:
        cart.sh(warning.partition("where they do: ")[2])
    shop.at(shop.tasks()["cart"]["path"]).sh("./build.sh")
    shop.task("menu", {"menu.txt": "x"})
    assert [each["outcome"] for each in shop.land("cart", "menu").data["results"]] == ["landed", "landed"]


def test_an_update_may_bring_one(shop):
    cart = shop.task("cart", {"cart.txt": "x"})
    shop.commit(needing("../shared"))
    assert cart.loop("update").status == 0
    cart.sh("./build.sh")


def test_a_tracked_link_and_a_checks_own_command_count(shop):
    (shop.path / "linked").symlink_to("../shared")
    shop.configure('[checks.unit]\nrun = "cat linked/lib.txt ../../libs/far/lib.txt"\n')
    shop.branch("cart", {"cart.txt": "x"})
    assert shop.land("cart").verdict == LANDED


def test_what_it_depends_on_in_turn_is_there_too(shop, home):
    home.write({"top/src/shared/requirements.txt": "-e ../../libs/far"})
    shop.commit(needing("../shared"))
    assert shop.start("cart").read("../../libs/far/lib.txt") == "fine"


@pytest.mark.parametrize("setup", [False, True])
def test_neither_a_pass_nor_a_setup_outlives_a_change_there(shop, home, setup):
    copying = '[worktree]\nsetup = "cp -RL ../shared copy"\nsetup_inputs = []\n' + UNIT.replace("./check.sh", "./c.sh")
    reading = '#!/bin/sh\necho >> "$HOME/runs"; grep -q fine copy/lib.txt'
    shop.configure(copying if setup else CHECK, needing("../shared") | {"c.sh": reading})
    shop.branch("cart", {"cart.txt": "x"})
    assert [shop.loop("check", "cart").status for _ in range(2)] == [0, 0]
    assert runs(home.path / "home/runs") == 1
    home.write({"top/src/shared/lib.txt": "oops"})
    assert shop.land("cart").result["outcome"] != "landed"


@pytest.mark.parametrize("is_older", [True, False])
def test_a_task_may_have_its_name(shop, home, is_older):
    if not is_older:
        shop.commit(needing("../shared"))
        shop.start("other")
    task = shop.task("shared", needing("../shared") | {"lib.txt": "the task's"})
    assert shop.loop("check", "shared").status == 0
    assert shop.loop("drop", "shared").status == 0
    task = shop.at(shop.loop("restore", "shared").data["path"])
    task.sh("./build.sh")
    assert shop.land("shared").verdict == LANDED
    assert os.listdir(home.path / "top/src/shared") == ["lib.txt"]


@pytest.mark.parametrize(
    ("path", "making"),
    [
        ("../shop/core", "true"),
        ("../alias/core", "ln -s shop alias"),
        ("../shared/back", "ln -s ../shop/core shared/back"),
        ("../shared/back", 'ln -s "$PWD/shop/core" shared/back'),
    ],
)
def test_a_path_that_leads_back_gives_the_candidates_code(shop, home, path, making):
    home.at("top/src").sh(making)
    shop.commit(needing(path))
    shop.branch("bad", {"core/lib.txt": "oops"})
    shop.branch("good", {"core/lib.txt": "fine too"})
    assert shop.land("bad").verdict == FAILED
    assert shop.land("good").verdict == LANDED


def test_a_path_by_the_checkouts_name_needs_no_link(shop, home):
    """Some tools compare paths as they are written, and refuse a package that has two."""
    shop.configure("""[checks.unit]\nrun = 'test "$(cd ../shop && pwd)" = "$(pwd -P)"'\n""")
    assert shop.task("cart", {"cart.txt": "x"}).path.name == "shop"
    assert shop.loop("check", "cart").status == 0
    home.sh("mv top new")
    moved = home.at("new/src/shop")
    assert list(moved.tasks()) == ["cart"]
    assert moved.land("cart").verdict == LANDED
    moved.sh("git rm -rq .gitloop && git commit -qm Leave && gitloop hooks uninstall")
    assert not home.has("new/src/shop.loop")


def test_so_does_a_dependency_that_depends_on_the_repository(shop, home):
    home.write({"top/src/shared/requirements.txt": "-e ../shop/core", "top/src/shared/build.sh": BUILD})
    shop.configure('[checks.unit]\nrun = "cd -P ../shared && ./build.sh"\nretries = 0\n')
    shop.branch("bad", {"core/lib.txt": "oops"})
    shop.branch("good", {"core/lib.txt": "fine too"})
    assert shop.land("bad").verdict == FAILED
    assert shop.loop("check", "good").status == 0
    home.write({"top/src/shared/build.sh": "#!/bin/sh\nfalse"})
    assert shop.loop("check", "good").status != 0
    assert "leads back" in " ".join(shop.loop("start", "cart").json["warnings"])


@pytest.mark.parametrize("files", [PATHS[0], PATHS[2]], ids=str)
def test_leaving_removes_the_links_and_nothing_behind_them(shop, home, files):
    shop.commit(files)
    shop.task("cart", {"cart.txt": "x"})
    assert shop.land("cart").verdict == LANDED
    assert shop.loop("gc", "--purge").status == 0
    shop.sh("git rm -rq .gitloop && git commit -qm Leave")
    assert shop.loop("hooks", "uninstall").status == 0
    assert sorted(os.listdir(home.path / "top/src")) == ["shared", "shop"]
    assert [home.read(f"top/{name}/lib.txt") for name in ("src/shared", "libs/far")] == ["fine", "fine"]


def test_a_link_of_the_users_is_used_and_stays(shop, home):
    shop.commit(needing("../shared"))
    shop.sh("mkdir ../shop.loop && ln -s ../shared ../shop.loop/shared")
    assert shop.task("cart", {"cart.txt": "x"}).path == home.path / "top/src/shop.loop/cart"
    assert shop.land("cart").verdict == LANDED
    shop.sh("git rm -rq .gitloop && git commit -qm Leave && gitloop hooks uninstall")
    assert os.listdir(home.path / "top/src/shop.loop") == ["shared"]


@pytest.mark.parametrize("move", ["mv top new", "cp -a top new"])
@pytest.mark.parametrize("files", [PATHS[0], PATHS[2]], ids=str)
def test_it_survives_a_move(shop, home, files, move):
    shop.commit(files)
    shop.task("cart", {"cart.txt": "x"})
    assert shop.loop("check", "cart").status == 0
    home.sh(f"{move} && rm -rf top/libs top/src/shared")
    moved = home.at("new/src/shop")
    moved.at(moved.tasks()["cart"]["path"]).sh("./build.sh")
    assert moved.land("cart", "--no-cache").verdict == LANDED


@pytest.mark.parametrize("files", [PATHS[0], PATHS[2]], ids=str)
def test_a_sandbox_reads_it_and_cannot_write_there(shop, needs, files):
    needs("bwrap")
    run = "./build.sh && ! touch $(cut -c4- requirements.txt)/new"
    shop.configure(f'[checks.unit]\nrun = "{run}"\nisolation = "sandbox"\n', files)
    shop.branch("cart", {"cart.txt": "x"})
    assert shop.land("cart").verdict == LANDED


def test_naming_a_folder_doesnt_show_a_sandbox_the_sockets_that_it_hides(shop, home, needs, monkeypatch):
    needs("bwrap")
    if not str(home.path).startswith(("/tmp/", "/dev/shm/")):
        pytest.skip("a sandbox hides nothing here")
    monkeypatch.chdir(home.path / "top/src/shared")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("socket")
        shop.configure('[checks.unit]\nrun = "! test -e ../shared/socket"\nisolation = "sandbox"\n')
        shop.branch("cart", {"cart.txt": "x"})
        assert shop.land("cart").verdict == LANDED
