"""Scripts that may be in any language: what they start and import, and what they say apart from layout."""

import ast
import posixpath
import re
import shlex
from collections.abc import Iterator

from gitloop.toolchains.judge import shell
from gitloop.toolchains.judge.tree import Tree, inside

_STRING = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|`[^`]*`"""
_STARTS = r"\b(?:run|call|check_call|check_output|Popen|system|sh|exec\w*|spawn\w*|Command)\(\s*[\[(]?\s*f?"
_JAVASCRIPT = r"\.[cm]?[jt]sx?$"
_ENDINGS = ("", ".js", ".ts", ".mjs", ".cjs", ".json", "/index.js", "/index.ts")


def is_shell(path: str, text: str) -> bool:
    if text.startswith("#!"):
        return bool(re.search(r"\b(ba|da|z|k|a)?sh\b", text.partition("\n")[0]))
    return posixpath.splitext(path)[1] in ("", ".sh", ".bash", ".zsh", ".env") and "\0" not in text


def _is_python(path: str, text: str) -> bool:
    return path.endswith(".py") or bool(re.match(r"#!.*(python|uv run)", text))


def meaning(path: str, text: str) -> str:
    """The same for two versions that differ only in comments and layout."""
    if is_shell(path, text):
        return shell.meaning(text)
    first = text.partition("\n")[0] if text.startswith("#!") else ""
    if _is_python(path, text) and (statements := python_statements(text)) is not None:
        needs = re.findall(r"(?ms)^# /// script$.*?^# ///$", text)  # which its launcher installs
        return "\n".join([first, *needs, *map(ast.unparse, statements)])
    if re.search(_JAVASCRIPT, path):
        from gitloop.source import object_literals  # it loads the parsers

        return f"{first}\n{object_literals.code(path, text)}"
    return text


def python_statements(text: str) -> list[ast.stmt] | None:
    """Without docstrings, and the annotations of functions. None if this Python can't read it."""
    try:
        module = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return None
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            node.returns = None
        if isinstance(node, ast.arg):
            node.annotation = None
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            node.body = node.body[1:]
    return module.body


def commands_in(text: str) -> Iterator[tuple[str, bool]]:
    """Each row of strings as a command, and whether it is plainly given to a function that starts one."""
    if "\0" in text:
        return
    text = re.sub(r"(?ms)^\s*(#|//)[^\n]*|^\s*\"\"\".*?\"\"\"", "", text)
    text = text.replace("sys.executable", "'python'").replace("process.execPath", "'node'")
    for found in re.finditer(rf"({_STARTS})?((?:{_STRING})(?:\s*,\s*\[?\s*(?:{_STRING}))*)", text):
        words = [each[1:-1] for each in re.findall(_STRING, found[2])]
        if not re.search(r"\binstall\(\s*$", text[max(found.start() - 40, 0) : found.start()]):
            yield (words[0] if len(words) == 1 or " " in words[0] else shlex.join(words)), bool(found[1])


def imports(tree: Tree, path: str) -> Iterator[str]:
    """The project's files that it imports. For Python, also those that it would if they were there."""
    text = tree.text(path)
    folder = posixpath.dirname(path)
    if not _is_python(path, text):
        for name in re.findall(r"""\b(?:from|import|require|require_relative)\s*\(?\s*["'](\.[^"'\n]*)""", text):
            yield from module_files(tree, folder, name)
        return
    for module, names, plain in re.findall(
        r"(?m)^\s*(?:from +([\w.]+) +import +\(?([\w, ]*)|import +([\w., ]+))", text
    ):
        inner = [f"{module}.{name}" for name in re.findall(r"\w+", names)]
        for dotted in [module, *inner] if module else re.findall(r"[\w.]+", plain):
            stem = dotted.strip(".").replace(".", "/")
            beside = [posixpath.join(folder, stem + ending) for ending in (".py", "/__init__.py")]
            yield from beside
            yield from filter(tree.entry, (f"{stem}.py", f"{stem}/__init__.py"))


def module_files(tree: Tree, folder: str, name: str) -> list[str]:
    """The file that JavaScript finds under this relative name, if there is one."""
    paths = (inside(folder, name + ending) for ending in _ENDINGS)
    return [path for path in paths if path and tree.entry(path)][:1]
