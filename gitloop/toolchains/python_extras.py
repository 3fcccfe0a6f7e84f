"""The extras that a Python project declares. One of them usually holds what its tests need."""

import ast
from functools import partial
from typing import Any

from gitloop.toolchains import formats
from gitloop.toolchains.project import Project


def declared(project: Project, metadata: dict[str, Any]) -> set[str]:
    """`metadata` is the [project] table of pyproject.toml. If there is one, other files count only where it says so."""
    if metadata and "optional-dependencies" not in metadata.get("dynamic", []):
        return set(metadata.get("optional-dependencies", {}))
    keys = project.table("setup.cfg", partial(formats.read, "setup.cfg"))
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
