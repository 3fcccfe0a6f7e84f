"""A toolchain is one class and a line in a list, and nothing else names its tools."""

import json
import re
from pathlib import Path

import detecting
import pytest

import gitloop
from gitloop import toolchains
from gitloop.checks import selection
from gitloop.install import init
from gitloop.policy import load
from gitloop.source import ids
from gitloop.toolchains.base import Detected, Toolchain
from gitloop.toolchains.project import Project
from gitloop.toolchains.runners.base import Runner
from gitloop.workflows import offer

PACKAGE = Path(gitloop.__file__).parent
# These are also plain English, so they count only as commands.
ENGLISH = {"go", "make", "node"}
DEMO = {"cli/demo.py": "unittest"}  # with which the demo's own project is tested
INSTALLS_GITLOOP = re.compile(r"\b(install|inject)\b.*\bgitloop\b")  # as does the CI job in workflow.yml
SAMPLE = {
    **dict.fromkeys(["pyproject.toml", "requirements.txt", "test_a.py", "Cargo.toml", "go.mod"], ""),
    "package.json": json.dumps({"scripts": {"test": "jest"}}),
    "Makefile": "test:\n",
}


def names_of_tools(project):
    for toolchain in toolchains.TOOLCHAINS:
        yield from (runner.name for runner in toolchain.runners)
        yield from (*toolchain.launchers, *toolchain.linters)
        yield from (name for tool in toolchain.tools for name in tool.loads)
        yield from (name for tool in toolchain.tools if tool.runs_tests for name in (*tool.files, *tool.tables))
        yield from (*toolchain.recipes, *toolchain.recipes.values())
        yield from (*toolchain.locks, *toolchain.installs, *toolchain.install_markers, *toolchain.bytecode)
        yield from (*toolchain.search_paths, *toolchain.to_gate({}, [], project.root))
        yield from (*toolchain.manifests, *toolchain.found_from_below)
        if usual := toolchain.detect(project):
            yield from (*(usual.setup_inputs or ()), usual.environment or "")


def test_only_toolchains_and_source_name_a_languages_tools(home):
    home.write(SAMPLE)
    names = {name.strip("/*") for name in names_of_tools(Project(home.path, list(SAMPLE)))} - {"", "requirements"}
    assert {"pytest", "npm", "cargo", "uv", "node_modules", "package.json", "conftest.py", ".venv"} <= names
    patterns = [rf"{name} (test|check|mod|--)" if name in ENGLISH else re.escape(name) for name in names]
    naming = re.compile(rf"(?<!\w)({'|'.join(patterns)})(?!\w)", re.IGNORECASE)
    files = {str(path.relative_to(PACKAGE)): path for path in PACKAGE.rglob("*") if path.is_file()}
    found = [
        f"{name}: {line}"
        for name, path in files.items()
        if not name.startswith(("toolchains/", "source/", "install/workflow.yml")) and path.suffix != ".pyc"
        for line in path.read_text().splitlines()
        if naming.search(line.replace(DEMO.get(name, ""), "")) and not INSTALLS_GITLOOP.search(line)
    ]
    assert found == []


class Mix(Runner):
    name = "mix"


class Elixir(Toolchain):
    name = "elixir"
    title = "Elixir"
    runners = (Mix(),)

    def detect(self, project):
        if project.has("/mix.exs"):
            return Detected(run="mix test", rerun='mix test "$@"', runner="mix", junit="r.xml", tests=["test/"])
        return None


def test_a_new_toolchain_needs_only_its_names_and_detect(tmp_path, monkeypatch):
    project = Project(tmp_path, ["mix.exs"])
    with pytest.raises(init.UsageError, match="Found no"):
        detecting.config_for(project, None)
    monkeypatch.setattr(toolchains, "TOOLCHAINS", [*toolchains.TOOLCHAINS, Elixir()])
    check = load.parse(detecting.config_for(project, None).encode()).checks["unit"]
    assert ([each.toolchain for each in offer.detected(project)], type(toolchains.runner_of(check))) == (
        ["elixir"],
        Mix,
    )
    only = selection.Selection((ids.TestId("Cart::adds"),))
    assert selection.command(check, only, tmp_path)[-1] == "Cart::adds"
    assert selection.command(check, only._replace(mode=selection.Mode.ALL_CASES), tmp_path)[-1] == "Cart::adds"
    assert (Mix().read_output(["1 test"]).outcomes, Mix().listed_tests(["1 test"])) == ((), None)
