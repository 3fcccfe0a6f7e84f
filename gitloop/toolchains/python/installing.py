"""The setup that installs a Python project and what its tests need. It never touches the user's own environment."""

import ast
import os
import re
import shlex
import shutil
import subprocess
from functools import partial
from typing import Any, NamedTuple

from gitloop import progress
from gitloop.errors import UsageError
from gitloop.policy import document
from gitloop.toolchains import formats
from gitloop.toolchains.project import Project

MANIFESTS = ("pyproject.toml", "setup.py")
COMPILED = ("*.c", "*.cc", "*.cpp", "*.h", "*.pyx", "*.pxd", "*.rs")  # an editable install builds these once
_TEST_GROUPS = ("test", "tests", "testing", "dev")
_REQUIREMENTS = r"(?:(?:dev|tests?)[-_])?requirements(?:[-_/](?:dev|tests?|testing|base))?\.txt"
_VENV = ".venv/bin/python"


class Setup(NamedTuple):
    python: str
    command: str | None
    inputs: list[str]


def setup_for(project: Project, runners: list[str], members: list[str], *, all_extras: bool = False) -> Setup:
    pyproject = project.table("pyproject.toml", document.parse_toml)
    meta = pyproject.get("project", {})
    tools = pyproject.get("tool", {})
    declared = _extras(project, meta)
    extra = next((name for name in _TEST_GROUPS if name in declared), None)
    extra = ",".join(sorted(declared)) if all_extras and declared else extra
    group = next((name for name in _TEST_GROUPS if name in pyproject.get("dependency-groups", {})), None)
    if project.has("/uv.lock") and shutil.which("uv"):
        return _uv(tools.get("uv", {}), extra, group, runners)
    if project.has("/poetry.lock") and shutil.which("poetry"):
        setup = (
            f"python3 -m venv .venv && . .venv/bin/activate && poetry install -q && pip install -q {' '.join(runners)}"
        )
        return Setup(_VENV, setup, ["pyproject.toml", "poetry.lock", *_copied_by_poetry(project)])
    requirements = [name for name in project.names if re.fullmatch(_REQUIREMENTS, name)]
    wanted = []
    if "build-system" in pyproject or meta.get("dependencies") or extra or project.has("/setup.py"):
        wanted += ["-e", f".[{extra}]" if extra else "."]
    wanted += [word for folder in members for word in ("-e", f"./{folder}")]
    wanted += [word for name in requirements for word in ("-r", name)]
    wanted += ["--group", group] if group else []
    if not wanted and (python := next(filter(_has_pytest, ("python", "python3")), None)):
        return Setup(python, None, [])
    steps = ["python3 -m venv .venv", shlex.join([".venv/bin/pip", "install", "-q", *wanted, *runners])]
    if group:
        steps.insert(1, ".venv/bin/pip install -q 'pip>=25.1'")
    # Without -e, pip installs a copy of a local package, which the next change to it must renew.
    local = re.findall(r"^(?:[\w.-]+ *@ *file:)?(\.[\w./-]*)", "\n".join(map(project.text, requirements)), re.MULTILINE)
    inputs = [*MANIFESTS, "setup.cfg", "*requirements*", *map(_whole_folder, local)]
    return Setup(_VENV, " && ".join(steps), inputs)


def _uv(settings: dict[str, Any], extra: str | None, group: str | None, runners: list[str]) -> Setup:
    sources = settings.get("sources", {}).items()
    copied = {name: each["path"] for name, each in sources if "path" in each and not each.get("editable")}
    options = ["--all-packages"] if "workspace" in settings else []
    options += ["--group", group] if group else []
    options += [word for name in (extra or "").split(",") if name for word in ("--extra", name)]
    # uv builds a local package again only when its pyproject.toml changes.
    options += [f"--reinstall-package={name}" for name in copied]
    sync = shlex.join(["uv", "sync", "-q", "--locked", *options])
    inputs = ["pyproject.toml", "uv.lock", *map(_whole_folder, copied.values())]
    return Setup(_VENV, f"{sync} && uv pip install -q -p .venv {' '.join(runners)}", inputs)


def _copied_by_poetry(project: Project) -> list[str]:
    packages = project.table("poetry.lock", document.parse_toml).get("package", [])
    sources = (each.get("source", {}) for each in packages if not each.get("develop"))
    return [_whole_folder(source["url"]) for source in sources if source.get("type") == "directory"]


def _whole_folder(path: str) -> str:
    folder = os.path.normpath(path)
    return "*" if folder == "." else f"/{folder}"


def _has_pytest(python: str) -> bool:
    is_there = bool(shutil.which(python))
    return is_there and not subprocess.run([python, "-c", "import pytest"], capture_output=True).returncode


def _extras(project: Project, metadata: dict[str, Any]) -> set[str]:
    """`metadata` is the [project] table of pyproject.toml. If there is one, other files count only where it says so."""
    if metadata and "optional-dependencies" not in metadata.get("dynamic", []):
        return set(metadata.get("optional-dependencies", {}))
    try:
        keys = project.table("setup.cfg", partial(formats.read, "setup.cfg"))
    except UsageError as error:  # it may hold only some tool's settings, which that tool reads its own way
        progress.warn(f"{error.message}. So no extra is taken from it.")
        keys = {}
    in_setup_cfg = {key.rpartition(".")[2] for key in keys if key.startswith("options.extras_require.")}
    return in_setup_cfg | _in_setup_py(project.text("setup.py"))


def _in_setup_py(script: str) -> set[str]:
    """The script is not run, so only names that are written out in it are found."""
    try:
        nodes = list(ast.walk(ast.parse(script)))
    except SyntaxError:
        return set()  # it may be written for a newer Python than gitloop's
    tables = [value for node in nodes for name, value in _named_values(node) if name == "extras_require"]
    variables = {table.id for table in tables if isinstance(table, ast.Name)}  # extras_require=EXTRAS
    for node in nodes:
        tables += [value for name, value in _named_values(node) if name in variables]
        match node:
            case ast.Assign(targets=[ast.Subscript(value=ast.Name(id=variable))]) if variable in variables:
                tables.append(node)  # EXTRAS["test"] = [...]
            case ast.Call(func=ast.Attribute(value=ast.Name(id=variable), attr="update")) if variable in variables:
                tables += [node, *node.args]
    return {name for table in tables for name, _ in _named_values(table)}


def _named_values(node: ast.AST) -> list[tuple[str, ast.AST]]:
    """The name and the value in `f(name=value)`, `{"name": value}`, `name = value` and `table["name"] = value`."""
    match node:
        case ast.Call(keywords=keywords):
            return [(keyword.arg, keyword.value) for keyword in keywords if keyword.arg]
        case ast.Dict(keys=keys, values=values):
            pairs = zip(keys, values, strict=True)
            return [(str(key.value), value) for key, value in pairs if isinstance(key, ast.Constant)]
        case ast.Assign(targets=[ast.Name(id=name)], value=value):
            return [(name, value)]
        case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value):
            return [(name, value)]
        case ast.Assign(targets=[ast.Subscript(slice=ast.Constant(value=str(name)))], value=value):
            return [(name, value)]
    return []
