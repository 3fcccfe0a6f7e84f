"""Tell code from what surrounds it, in any language, by convention alone."""

import re

_TEST = re.compile(
    r"(^|/)(tests?|testing|specs?|__(tests|mocks|snapshots)__|test-d|testdata|fixtures|t|e2e|[\w.]+\.Tests?)/"
    r"|(^|/)(test[_-][^/]*|conftest\.py|tests?\.\w+)$|[_.-](tests?|spec)\.\w+$|[a-z0-9](Tests?|Spec|IT)\.\w+$"
    r"|\.((test|spec)-d|tst|cy|e2e)\.[cm]?[jt]sx?$|\.snap$"
)
_DOCUMENT = re.compile(
    r"(^|/)(docs?|documentation|release-?notes|changelog(\.d)?|news|\.changeset|\.gitloop)/|\.(md|rst|adoc|rdoc|po|pot)$"
    r"|(^|/)(readme|changelog|changes|news|history|authors|license|todo)(\.txt)?$",
    re.IGNORECASE,
)
_TEST_MARK = re.compile(r"(?m)^\s*(?:#\[(?:\w+::)*(?:rs)?test\b|@\w*Test\b|@(?:pytest\.)?fixture\b)")
_COMMENT = re.compile(r"//|/\*|\*(\s|/|$)|#(\s|#|$)|--\s|<!--|;;")
_LANGUAGES = """asm bash c cc cjs clj cljs cpp cr cs cts cu cxx d dart el elm erl ex exs f90 fish fs go groovy h hh hpp
hs java jl js jsx kt kts lisp lua m mjs ml mm mts nim php pl pm ps1 py pyx r rb rkt rs scala scm sh sol sql svelte swift
tcl ts tsx v vue zig zsh"""
_SOURCE_SUFFIXES = frozenset(_LANGUAGES.split())
JAVASCRIPT_SUFFIXES = (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts")  # TypeScript too


def is_test(path: str) -> bool:
    return bool(_TEST.search(path))


def is_test_program(path: str) -> bool:
    """A file that a runner can be asked to run, unlike a helper or a data file."""
    name = path.rpartition("/")[2]
    is_named_so = is_test(name) or "__tests__/" in path
    return is_named_so and name != "conftest.py" and is_source(name)


def may_be_given_to_a_runner(path: str) -> bool:
    """Of the files among a project's tests. Not every project names its test programs so."""
    return is_source(path) and not path.endswith(("conftest.py", "__init__.py"))


def has_test_mark(head: str) -> bool:
    """Whether the decorators, attributes or annotations of a definition make it a test or a fixture."""
    return bool(_TEST_MARK.search(head))


def may_hold_tests_inside(path: str) -> bool:
    """Rust keeps most tests inside its source files."""
    return path.endswith(".rs")


def is_used_without_its_name(path: str) -> bool:
    """Other files get what it defines, though none of their imports names it."""
    return path.endswith(("conftest.py", "__init__.py", ".go"))


def is_source(path: str) -> bool:
    """In some programming language, going by its name."""
    return path.rpartition("/")[2].rpartition(".")[2] in _SOURCE_SUFFIXES and "." in path and not is_generated(path)


def is_product(path: str) -> bool:
    """Neither a test, nor a document, nor the ledger."""
    return not is_test(path) and not _DOCUMENT.search(path)


def words(line: str) -> list[str]:
    return re.findall(r"\w+", line)


def tokens(line: str) -> list[str]:
    """Without what formatters change: white space, brackets, commas and the kind of quotes."""
    return re.findall(r"""\w+|[^\w\s()'",;\\{}]""", line)


def statement(path: str, line: str) -> tuple[str, ...]:
    """The tokens of a line, without its comment."""
    comment = r"\s#.*" if path.endswith(".py") else r"\s(#|//).*"
    return () if is_comment(line) else tuple(tokens(re.sub(comment, "", line)))


def is_code(line: str) -> bool:
    return bool(words(line)) and not is_comment(line)


def is_comment(line: str) -> bool:
    return bool(_COMMENT.match(line.strip()))


def is_import(line: str) -> bool:
    return bool(re.match(r"\s*(import|from \S+ import|#\s*include|using|use|require)\b", line))


def is_gitloops(path: str) -> bool:
    return path.startswith(".gitloop/")


def is_generated(path: str) -> bool:
    return bool(re.search(r"(\.lock|-lock\.(json|yaml)|\.min\.(js|css)|\.map|\.svg|go\.sum)$", path))
