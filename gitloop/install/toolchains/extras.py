"""The extras that a Python project declares. One of them usually holds what its tests need."""

import ast
from collections.abc import Iterator
from functools import partial
from typing import Any

from gitloop.install.project import Project
from gitloop.policy import settings


def declared(project: Project, metadata: dict[str, Any]) -> set[str]:
    """`metadata` is the [project] table of pyproject.toml. If there is one, other files count only where it says so."""
    if metadata and "optional-dependencies" not in metadata.get("dynamic", []):
        return set(metadata.get("optional-dependencies", {}))
    keys = project.table("setup.cfg", partial(settings.read, "setup.cfg"))
    in_setup_cfg = {key.rpartition(".")[2] for key in keys if key.startswith("options.extras_require.")}
    return in_setup_cfg | _in_setup_py(project.text("setup.py"))


def _in_setup_py(script: str) -> set[str]:
    """The script is not run, so names that it computes are missed."""
    try:
        entries = list(_entries(ast.parse(script)))
    except SyntaxError:
        return set()  # it may be written for a newer Python than gitloop's
    tables = [value for name, value in entries if name == "extras_require"]
    variables = {table.id for table in tables if isinstance(table, ast.Name)}
    tables += [value for name, value in entries if name in variables]
    written = {name for table in tables for name, _ in _entries(table)}
    added_later = {name.partition(".")[2] for name, _ in entries if name.partition(".")[0] in variables}
    return written | added_later


def _entries(tree: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    """Each name that is given a value: `f(a=...)`, `{"a": ...}`, `a = ...`, and `a["b"] = ...` as "a.b"."""
    for node in ast.walk(tree):
        match node:
            case ast.keyword(arg=str(name), value=value):
                yield name, value
            case ast.Dict(keys=keys, values=values):
                pairs = zip(keys, values, strict=True)
                yield from ((str(key.value), value) for key, value in pairs if isinstance(key, ast.Constant))
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                yield name, value
            case ast.Assign(targets=[ast.Subscript(value=ast.Name(id=name), slice=ast.Constant() as key)], value=value):
                yield f"{name}.{key.value!s}", value
