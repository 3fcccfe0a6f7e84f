"""The files of nox and Invoke, in which a function is a task."""

import ast
import re
from functools import cache

from gitloop.toolchains.judge import programs


@cache
def asked_part(text: str, chosen: str) -> str:
    """The file, without the functions that neither the chosen tasks nor its other statements lead to."""
    statements = programs.python_statements(text) or []
    functions = {node.name: node for node in statements if isinstance(node, ast.FunctionDef)}
    rest = [node for node in statements if node not in functions.values()]
    decorators = {name: " ".join(map(ast.unparse, node.decorator_list)) for name, node in functions.items()}
    tasks = {name: marks for name, marks in decorators.items() if re.search("session|task", marks)}
    default = re.search(r"options\.sessions *=.*", "\n".join(map(ast.unparse, rest)))
    asked = re.findall(r"[\w-]*[a-z]", re.sub(r"-\d[\d.]*", "", chosen or (default[0] if default else "")))
    kept = [
        name
        for name, marks in tasks.items()
        if any(name == each.replace("-", "_") or f"name='{each}'" in marks for each in asked)
        or (not asked and "default=False" not in marks)
    ]
    if not kept:
        return text
    kept += (name for name in functions if name not in kept and any(name in _used_by(node) for node in rest))
    for name in kept:
        kept += (each for each in sorted(_used_by(functions[name]) & functions.keys()) if each not in kept)
    return "\n".join(map(ast.unparse, [*rest, *(functions[name] for name in kept)]))


def _used_by(statement: ast.stmt) -> set[str]:
    """The names in it, and the sessions that it has nox run afterwards."""
    names = {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
    return names | set(re.findall(r"notify\('(\w+)", ast.unparse(statement).replace("-", "_")))
