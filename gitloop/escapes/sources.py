"""Tell code from what surrounds it, in any language, by convention alone."""

import re

_TEST = re.compile(
    r"(^|/)(tests?|testing|specs?|__tests__|testdata|fixtures|t|e2e|[\w.]+\.Tests?)/"
    r"|(^|/)(test[_-][^/]*|conftest\.py|tests?\.\w+)$|[_.-](tests?|spec)\.\w+$|[a-z0-9](Tests?|Spec|IT)\.\w+$"
)
_DOCUMENT = re.compile(
    r"(^|/)(docs?|documentation|release-?notes|changelog(\.d)?|news|\.changeset|\.gitloop)/|\.(md|rst|adoc|rdoc|po|pot)$"
    r"|(^|/)(readme|changelog|changes|news|history|authors|license|todo)(\.txt)?$",
    re.IGNORECASE,
)
_COMMENT = re.compile(r"//|/\*|\*(\s|/|$)|#(\s|#|$)|--\s|<!--|;;")


def is_test(path: str) -> bool:
    return bool(_TEST.search(path))


def is_product(path: str) -> bool:
    """Neither a test, nor a document, nor the ledger."""
    return not is_test(path) and not _DOCUMENT.search(path)


def words(line: str) -> list[str]:
    return re.findall(r"\w+", line)


def tokens(line: str) -> list[str]:
    """Without what formatters change: white space, brackets, commas and the kind of quotes."""
    return re.findall(r"""\w+|[^\w\s()'",;\\{}]""", line)


def is_code(line: str) -> bool:
    return bool(words(line)) and not _COMMENT.match(line.strip())


def is_import(line: str) -> bool:
    return bool(re.match(r"\s*(import|from \S+ import|#\s*include|using|use|require)\b", line))


def is_gitloops(path: str) -> bool:
    return path.startswith(".gitloop/")


def is_generated(path: str) -> bool:
    return bool(re.search(r"(\.lock|-lock\.(json|yaml)|\.min\.(js|css)|\.map|\.svg|go\.sum)$", path))
