"""Python files that a tool loads unasked: a module with its own name, a conftest.py or a plugin."""

import ast
import posixpath
import re
import sys
from collections.abc import Iterator

from gitloop.git.trees import FileDiff
from gitloop.source import file_kinds
from gitloop.toolchains.base import Loosening
from gitloop.toolchains.judge import code_under_test, programs
from gitloop.toolchains.judge.tree import Tree
from gitloop.toolchains.judge.walk import Walk

_NEEDED_BY_TOOLS = {"_pytest", "pluggy", "iniconfig", "py", "packaging", "pygments", "pyflakes", "pycodestyle", "click"}
_TYPE_CHECKERS = {"mypy", "pyright", "ty", "pyrefly", "pyre", "pytype"}
_BUILT_IN_FIXTURES = r"cap(sys|fd|log)\w*|tmp_?(path|dir)\w*|monkeypatch|request|recwarn|cache|pytestconfig|mocker"
_READ_BY_PYTEST = r"pytest_\w+|pytestmark|collect_ignore\w*|\*"


def loosenings(walk: Walk, after: Tree, file: FileDiff) -> Iterator[Loosening]:
    if not re.search(r"\.(py[ci]?|so)$", file.path):
        return
    if file.added and _stands_in_for_another(walk, file.path):
        yield Loosening(file.path, "it would be imported in place of an installed module")
    elif file.path.endswith(".pyi"):
        if file.added and after.entry(file.path[:-1]) and not _TYPE_CHECKERS.isdisjoint(walk.tools):
            yield Loosening(file.path, f"its types would be checked in place of {file.path[:-1]}")
    elif _is_loaded_by_pytest(walk, file.path) and not _only_adds_fixtures(walk.tree, after, file.path):
        yield Loosening(file.path)


def _is_loaded_by_pytest(walk: Walk, path: str) -> bool:
    return "pytest" in walk.tools and (posixpath.basename(path) == "conftest.py" or _is_plugin(walk, path))


def _stands_in_for_another(walk: Walk, path: str) -> bool:
    """`python -m` looks in the current folder first. An editable install adds the root or src/ for every tool."""
    names = {name.replace("-", "_") for tool in walk.tools.values() for name in (tool.name, *tool.aliases)}
    module = re.sub(r"(/__(init|main)__)?(\.[\w-]+)?\.(pyc?|so)$", "", path)
    folder, name = posixpath.split(module)
    if name in ("sitecustomize", "usercustomize"):
        return folder in ("", "src", *walk.module_folders) and not {"python", "pytest"}.isdisjoint(walk.tools)
    if walk.tree.entry(f"{module}.py") or walk.tree.entry(f"{module}/__init__.py"):
        return False  # the project's own, which becomes a package or a module
    return folder in walk.module_folders and name in names | _NEEDED_BY_TOOLS | sys.stdlib_module_names


def _is_plugin(walk: Walk, path: str) -> bool:
    tree = walk.tree
    texts = map(tree.text, tree.named(["conftest.py", "pytest.ini", "pyproject.toml", "setup.cfg", "tox.ini"]))
    lists = (
        each for text in texts for each in re.findall(r"pytest_plugins\s*=\s*(?:[\[(][^\])]*|.*)|-p\W+[\w.]+", text)
    )
    names = {name.replace(".", "/") for each in lists for name in re.findall(r"[\w.]+", each)[1:]}
    is_named = any(f"/{path}".endswith(f"/{name}.py") for name in names)
    return is_named and (file_kinds.is_test(path) or not code_under_test.seems_product(tree, path))


def _only_adds_fixtures(before: Tree, after: Tree, path: str) -> bool:
    """Or other names that no test has used so far. What was there stays, in its order, but for imports."""
    old, new = (programs.python_statements(tree.text(path)) for tree in (before, after))
    if old is None or new is None:
        return False
    for statement in (*old, *new):
        if isinstance(statement, ast.ImportFrom):
            statement.names.sort(key=lambda each: each.name)
    remaining = [ast.dump(each) for each in old if not _is_plain_import(each, before, after, path)]
    others = "\n".join(map(before.text, [path, *before.named(["conftest.py"])]))
    for statement in new:
        if remaining and ast.dump(statement) == remaining[0]:
            remaining.pop(0)
        elif not _is_plain_import(statement, before, after, path):
            name = _defined_name(statement)
            if not name or re.fullmatch(f"{_READ_BY_PYTEST}|{_BUILT_IN_FIXTURES}", name):
                return False
            if re.search(rf"(?m)^(def|async def|class) {name}\b|^{name}\b|^(from|import) .*\b{name}\b", others):
                return False
    return not remaining


def _is_plain_import(statement: ast.stmt, before: Tree, after: Tree, path: str) -> bool:
    """Of an installed package, or code under test that was there. Another module may bring hooks and fixtures."""
    if isinstance(statement, ast.Import):
        modules = [each.name for each in statement.names]
    elif isinstance(statement, ast.ImportFrom) and not statement.level:
        if any(re.fullmatch(_READ_BY_PYTEST, each.asname or each.name) for each in statement.names):
            return False
        modules = [statement.module or ""]
    else:
        return False

    def is_plain(name: str) -> bool:
        folders = ("", "src", posixpath.dirname(path))
        places = (posixpath.join(folder, name + ending) for folder in folders for ending in (".py", "/__init__.py"))
        own = [place for place in places if before.entry(place) or after.entry(place)]
        return name not in ("tests", "test") and all(
            before.entry(each) and not file_kinds.is_test(each) for each in own
        )

    return all(is_plain(module.partition(".")[0]) for module in modules)


def _defined_name(statement: ast.stmt) -> str | None:
    """If the statement does nothing but define it."""
    match statement:
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            decorators = map(ast.unparse, statement.decorator_list)
            plain = r"[\w.]*(fixture|contextmanager)(\((?!.*(autouse|name=|\*\*)).*\))?"
            return statement.name if all(re.fullmatch(plain, each) for each in decorators) else None
        case ast.ClassDef():
            is_plain = all(
                isinstance(each, ast.Pass | ast.AnnAssign) or _defined_name(each) or isinstance(each, ast.FunctionDef)
                for each in statement.body
            )
            return statement.name if is_plain else None
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            calls = (ast.unparse(node.func) for node in ast.walk(statement) if isinstance(node, ast.Call))
            return name if all(re.match(r"(pathlib\.)?Path\b|os\.path\.", call) for call in calls) else None
    return None
