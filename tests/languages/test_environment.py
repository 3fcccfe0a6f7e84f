"""What keeps a command to its own worktree's code. tests/gate/test_right_verdict.py has whole landings."""

import os
import subprocess
import venv

import pytest

from gitloop.git import worktrees
from gitloop.git.repo import Repo
from gitloop.toolchains import artifacts, environment

FINDER = """
import importlib.util, sys
class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name == "shop":
            return importlib.util.spec_from_file_location(name, {init!r})
sys.meta_path.append(Finder)
"""


@pytest.mark.parametrize("kind", ["pth", "finder", "link", "pythonpath", "overridden"])
def test_an_editable_install_of_the_checkout_does_not_hide_a_break(empty, kind):
    empty.commit({"src/shop/__init__.py": "", "src/shop/price.py": "OK = True\n"})
    empty.git("worktree", "add", "--detach", "../gate")
    gate = empty.at(empty.path.parent / "gate")
    venv.create(empty.path / ".venv", symlinks=True)
    (site,) = empty.path.glob(".venv/lib/*/site-packages")
    source = empty.path / "src"
    (site / "sitecustomize.py").write_text("import builtins; builtins.THEIRS = True")
    env = empty.env | {"PATH": f"{empty.path}/.venv/bin:{empty.env['PATH']}", "PYTHONDONTWRITEBYTECODE": "1"}
    if kind in ("pth", "overridden"):
        (site / "shop.pth").write_text(f"{source}\n")
    elif kind == "finder":
        (site / "shop_finder.py").write_text(FINDER.format(init=str(source / "shop/__init__.py")))
        (site / "shop.pth").write_text("import shop_finder\n")
    elif kind == "link":
        (site / "shop").symlink_to(source / "shop")
    else:
        env["PYTHONPATH"] = str(source)
    command = "python -c 'import shop.price, builtins; assert shop.price.OK and builtins.THEIRS'"
    command = f"PYTHONPATH=. {command}" if kind == "overridden" else command
    repo = Repo(empty.path / ".git", empty.path / ".git", empty.path)
    env = environment.to_gate(env, worktrees.every(repo), gate.path)
    env = environment.for_check(env, command, worktrees.at(repo, gate.path))

    def error_after(edit):
        gate.write(edit)
        return subprocess.run(command, shell=True, cwd=gate.path, env=env, capture_output=True, text=True).stderr

    assert error_after({}) == ""
    assert "AssertionError" in error_after({"src/shop/price.py": "OK = False\n"})
    assert "ModuleNotFoundError" in error_after({"src/shop/price.py": None})
    assert "ModuleNotFoundError" in error_after({"src/shop/__init__.py": None})


@pytest.mark.parametrize(
    ("given", "above", "changed"),
    [
        ({"CARGO_TARGET_DIR": "/shared"}, {}, {"CARGO_TARGET_DIR": "target", "CARGO_BUILD_TARGET_DIR": "target"}),
        ({"CARGO_TARGET_DIR": "out"}, {}, {}),
        ({}, {".cargo/config.toml": '[build]\nbuild-dir = "shared"'}, {"CARGO_BUILD_BUILD_DIR": "target"}),
        ({}, {".cargo/config.toml": "[build"}, {}),
        ({"UV_PROJECT_ENVIRONMENT": "../elsewhere"}, {}, {"UV_PROJECT_ENVIRONMENT": None}),
        ({"UV_PROJECT_ENVIRONMENT": "env"}, {}, {}),
        ({"npm_config_virtual_store_dir": "/shared"}, {}, {"npm_config_virtual_store_dir": None}),
        ({"PYTHONPYCACHEPREFIX": "cache"}, {}, {"PYTHONPYCACHEPREFIX": None}),
        ({}, {"go.work": ""}, {"GOWORK": "off"}),
        ({"GOWORK": "mine"}, {"go.work": ""}, {}),
        ({}, {"go.work": "", "gate/go.work": ""}, {}),
    ],
)
def test_a_worktree_has_build_folders_of_its_own(home, given, above, changed):
    home.write(above)
    root = home.path / "gate"
    env = given | {"HOME": home.env["HOME"]}
    task_caches = {"TURBO_CACHE_DIR": ".turbo/cache", "NX_CACHE_DIRECTORY": ".nx/cache", "NX_DAEMON": "false"}
    task_caches["NX_WORKSPACE_DATA_DIRECTORY"] = ".nx/workspace-data"
    expected = {name: value for name, value in (env | task_caches | changed).items() if value}
    found = environment.kept_apart(env, root)
    assert {name: value.removeprefix(f"{root}{os.sep}") for name, value in found.items()} == expected


@pytest.mark.parametrize(
    ("text", "risk"),
    [
        ("python3 -I t.py", "ignore PYTHONPATH"),
        ("CARGO_TARGET_DIR=~/t cargo test", "outside the worktree"),
        ("cargo test --target-dir ../t", "outside the worktree"),
        ('UV_PROJECT_ENVIRONMENT="$HOME/e" uv run x', "outside the worktree"),
        ("CARGO_TARGET_DIR=t python -B t.py", None),
    ],
)
def test_what_cannot_be_corrected_is_known(text, risk):
    assert [risk in each for each in environment.risks(text)] == ([True] if risk else [])


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (".venv/lib/python3.11/site-packages/shop.pth", True),
        ("web/node_modules/.bin/jest", True),
        (".venv/lib/python3.11/site-packages/shop/data.pth", False),
        ("my_node_modules/.bin/jest", False),
    ],
)
def test_installed_files_that_name_their_checkout(path, expected):
    assert artifacts.holds_own_path(path) is expected
