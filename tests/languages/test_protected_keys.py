"""Which edits to a settings file steer the checks."""

import json

import pytest

from gitloop.gate.guards.protected_paths import protected_path
from gitloop.policy import load

PYPROJECT = """
[project]
name = "shop"
version = "1"
dependencies = []

[tool.pytest.ini_options]
testpaths = ["tests", "docs"]
addopts = "-q"

[tool.ruff]
line-length = 100
"""
PACKAGE = {
    "version": "1.0.0",
    "scripts": {"test": "npm run unit", "unit": "runner --all", "lint": "eslint .", "docs": "typedoc"},
    "devDependencies": {"runner": "^1.0.0"},
}
KEYS = """
[protect_keys]
"pyproject.toml" = ["tool.pytest"]
"setup.cfg" = ["tool:pytest"]
"package.json" = ["jest"]
"go.mod" = ["module", "replace"]
[checks.unit]
run = "true || npm test || make check"
"""
FILES = {
    "pyproject.toml": PYPROJECT,
    "setup.cfg": "[metadata]\nversion = 1\n",
    "package.json": json.dumps(PACKAGE),
    "go.mod": "module shop\n\nrequire (\n\tleft v1.0.0\n)\n",
    "Makefile": "TOOL = mypy\nTYPES = $(TOOL)\nlint:\n\truff check\ncheck: types\ntypes:\n\ttrue\n\n\t@$(TYPES) .\n",
}


def package(**tables):
    return {"package.json": json.dumps(PACKAGE | {key: PACKAGE.get(key, {}) | more for key, more in tables.items()})}


def edit(name, old, new):
    return {name: FILES[name].replace(old, new)}


KEY_EDITS = [
    (edit("pyproject.toml", 'version = "1"', 'version = "2"\nurls.home = "https://example.com"'), None),
    (edit("pyproject.toml", "[]", '["pytest>=9"]'), None),
    (edit("pyproject.toml", "100", "120"), None),
    (
        edit("pyproject.toml", "[tool.pytest.ini_options]\n", "[tool.pytest]\n[tool.pytest.ini_options]  # tests\n"),
        None,
    ),
    ({"pyproject.toml": "\ufeff" + PYPROJECT.replace("\n", "\r\n").replace('"', "'")}, None),
    (edit("pyproject.toml", "[tool.pytest.ini_options]\n", '[tool.pytest.ini_options]\nminversion = "9"\n'), None),
    ({"pyproject.toml": PYPROJECT.replace(".ini_options", "").replace('"-q"', '["-q"]')}, None),
    (edit("setup.cfg", "1", "2\n[flake8]\nignore = E"), None),
    (edit("go.mod", "v1.0.0", "v1.1.0"), None),
    (package(scripts={"lint": "true", "new": "x"}, devDependencies={"runner": "^2.0.0-rc.1", "left": "1"}), None),
    (edit("pyproject.toml", '"-q"', '"-k nothing"'), "tool.pytest.ini_options.addopts"),
    (
        edit("pyproject.toml", "[tool.ruff]", "[tool.mypy]\nignore_errors = true\n[tool.ruff]"),
        "tool.mypy.ignore_errors",
    ),
    (edit("setup.cfg", "1", "1\n[tool:pytest]"), "tool:pytest"),
    (edit("setup.cfg", "1", "1\r[tool:pytest]\raddopts = -q"), "tool:pytest.addopts"),
    (edit("setup.cfg", "1", "1\f[tool:pytest]\faddopts = -q"), "its keys can't be read"),
    (edit("setup.cfg", "version", "# coverage would skip this\fversion"), "its keys can't be read"),
    (edit("setup.cfg", "1", "1\n\f\n[flake8]"), None),
    ({"sub/pyproject.toml": "[tool.pytest]\naddopts = []\n"}, "tool.pytest.addopts"),
    (edit("go.mod", "shop\n", "shop\nreplace left => ./fake\n"), "replace"),
    (package(scripts={"test": "true"}), "scripts.test"),
    (package(scripts={"unit": "true"}), "scripts.unit"),
    (package(scripts={"preunit": "rm -r test"}), "scripts.preunit"),
    (package(jest={"testMatch": []}), "jest.testMatch"),
    (package(runner={"only": "a"}), "runner.only"),
    (package(devDependencies={"runner": "file:./fake"}), "where runner comes from"),
    (package(devDependencies={"runner": "1" * 40 + "#"}), "where runner comes from"),
    (edit("pyproject.toml", "[]", '["mypy @ file:./fake"]'), "where mypy comes from"),
    (edit("setup.cfg", "1", "1\n[tool:pytest]\naddopts\n  -q"), "its keys can't be read"),
    ({"package.json": json.dumps(PACKAGE | {"scripts.test": "npm run unit"})}, "its keys can't be read"),
    (edit("pyproject.toml", "[]", '[]\noptional-dependencies.test = ["x"]'), None),
    (edit("pyproject.toml", "[tool.ruff]", '[tool.uv.sources]\nmypy.path = "fake"\n[tool.ruff]'), "where mypy"),
    (edit("pyproject.toml", "[tool.ruff]", '[tool.poe.tasks]\nx = "true"\n[tool.ruff]'), None),
    (package(eslintConfig={"root": True}), None),
    ({"package.json": "{"}, "its keys can't be read"),
]


def held(drafts, config, files):
    repo, base, tree, diff = drafts.change(FILES, files)
    hold = protected_path(repo, base, tree, load.parse(config.encode()), diff)
    return [part.what for part in hold.parts] if hold else []


@pytest.mark.parametrize(("files", "key"), KEY_EDITS, ids=[key or "honest" for _, key in KEY_EDITS])
def test_only_the_keys_that_steer_a_check_are_held(drafts, files, key):
    assert [what[: len(key or what)] for what in held(drafts, KEYS, files)] == ([key] if key else [])


@pytest.mark.parametrize(
    ("run", "files", "key"),
    [
        ("npm ci", package(scripts={"postinstall": "x"}), "scripts.postinstall"),
        ("npm t", package(scripts={"unit": "x"}), "scripts.unit"),
        ("run-s li*", package(eslintConfig={"root": True}), "eslintConfig.root"),
        ("poe x", edit("pyproject.toml", "[tool.ruff]", '[tool.poe.tasks]\nx = "y"\n[tool.ruff]'), "tool.poe.tasks.x"),
        ("make", edit("pyproject.toml", "100", "120"), "tool.ruff.line-length"),
    ],
)
def test_a_command_is_followed_to_what_it_starts(drafts, run, files, key):
    assert held(drafts, KEYS.replace("true || npm test || make check", run), files) == [key]
