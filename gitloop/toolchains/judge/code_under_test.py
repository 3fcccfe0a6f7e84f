"""A check runs its own scripts, and maybe the project's programs. Without a sign of the latter, it is a script."""

import posixpath
import re

from gitloop.toolchains.judge.tree import Tree

_TOOLING_FOLDER = r"(^|/)(\.[^/]+|_?scripts?|_?tools?|tooling|ci|hack|dev|devtools|build-aux|checks?|lint\w*|xtask)/"
_TOOLING_NAME = (
    r"(^|[-_.])(check(s|er)?|lint(s|er)?|verify|validate|ci|gate|qa|audit|format|fmt|style|run_?tests?|suite)($|[-_.])"
)
_STARTS_TESTS = r"(run|all|runner)([-_]\w+)?"
_PRODUCT_FOLDER = r"(^|/)(src|app|cmd|pkg)/"
_EXAMPLE_FOLDER = r"(^|/)(examples?|samples?|demos?)/"
_LIBRARY_FOLDER = r"(^|/)(lib|bin)/"
_PRODUCT_NAMES = {"app", "main", "__main__", "cli", "index", "server"}
_TEST_NAMES = ("test_{stem}{suffix}", "{stem}_test{suffix}", "{stem}.test{suffix}", "{stem}.spec{suffix}")


def is_named_as_tooling(path: str) -> bool:
    return bool(re.search(_TOOLING_FOLDER, path) or re.search(_TOOLING_NAME, _stem(path)))


def starts_other_tests(path: str) -> bool:
    """Of a file among the tests, such as tests/run.sh."""
    return bool(re.fullmatch(_STARTS_TESTS, _stem(path)))


def seems_product(tree: Tree, path: str, *, is_compared: bool = False) -> bool:
    """`is_compared`: the check looks at what it prints, so the verdict may be another command's."""
    if is_named_as_tooling(path) or starts_other_tests(path):
        return False
    stem, suffix = posixpath.splitext(posixpath.basename(path))
    is_library = re.search(_LIBRARY_FOLDER, path) and suffix not in ("", ".sh", ".bash")
    is_named_so = stem in _PRODUCT_NAMES or is_library or re.search(_EXAMPLE_FOLDER, path)
    return is_compared or bool(is_named_so) or is_part_of_product(tree, path)


def is_part_of_product(tree: Tree, path: str) -> bool:
    """It stands among the sources, is published, or has a test of its own."""
    stem, suffix = posixpath.splitext(posixpath.basename(path))
    if re.search(_PRODUCT_FOLDER, path):
        return True
    if suffix in (".py", ".js") and _looks_at_nothing_else(tree, path):
        return True
    folder = posixpath.dirname(path)
    tests = (name.format(stem=stem, suffix=suffix) for name in _TEST_NAMES)
    if any(tree.entry(posixpath.join(place, name)) for name in tests for place in (folder, "tests", "test")):
        return True
    return bool(folder and tree.entry(f"{folder}/__init__.py")) or _is_published(tree, path)


def is_part_of_script(tree: Tree, module: str, script: str) -> bool:
    """A script imports its own modules, and maybe the code that it tests."""
    home = posixpath.dirname(script)
    if (home and module.startswith(f"{home}/")) or re.search(_TOOLING_FOLDER, module):
        return True
    return "/" not in module and bool(tree.entry(module)) and is_named_as_tooling(module)


def _looks_at_nothing_else(tree: Tree, path: str) -> bool:
    """Then all that it can test is itself."""
    text = tree.text(path)
    reads = re.search(r"\b(open|Path|glob|os|subprocess|importlib|runpy|stdin|argv|exit|SystemExit|require)\b", text)
    return (
        bool(text) and not reads and not re.search(r"(?m)^\s*(import|from) (?!math|decimal|typing|dataclasses)", text)
    )


def _is_published(tree: Tree, path: str) -> bool:
    for key, value in tree.readable_settings("package.json").items():
        if key.partition(".")[0] in ("bin", "main", "exports") and posixpath.normpath(str(value)) == path:
            return True
    return tree.readable_settings("pyproject.toml").get("project.name") == _stem(path)


def _stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0].lower()
