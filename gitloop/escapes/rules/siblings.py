"""A mistake is often made more than once in one commit. These are its other lines that resemble the fixed ones."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from itertools import islice
from typing import NamedTuple

from msgspec import Struct

from gitloop.escapes.ledger import evidence
from gitloop.escapes.ledger.past import Span
from gitloop.escapes.ledger.record import Escape
from gitloop.escapes.rules import firing
from gitloop.git import diffs, trees
from gitloop.git.repo import Repo
from gitloop.source import code_lines, file_kinds, terms

_ALIKE = 0.5
_MOST = 10
_MOST_FIXED = 40  # lines
_MOST_WRITTEN = 5000


class Sibling(Struct):
    path: str
    line: int
    text: str
    like: str  # the line that the fix changes


class _Fixed(NamedTuple):
    text: str
    tokens: list[str]
    names: set[str]


def find(repo: Repo, record: Escape, fix: Span) -> list[Sibling]:
    """The most alike first, as they stand with the fix."""
    origin = evidence.escaped_commit(repo, record)
    hunks = [hunk for hunk in diffs.hunks(repo.plain, *fix, "--") if file_kinds.is_product(hunk.path)]
    replaced = [line.strip() for hunk in hunks for line in hunk.removed if _is_telling(line)][:_MOST_FIXED]
    if not origin or not replaced:
        return []
    fixed = [_Fixed(text, file_kinds.tokens(text), terms.names_in(text)) for text in replaced]
    written_by_fix = {line.strip() for hunk in hunks for line in hunk.added}
    scored = []
    for path, number, text in islice(_surviving(repo, origin, fix), _MOST_WRITTEN):
        likeness, like = max((_likeness(text, each), each.text) for each in fixed)
        if likeness < _ALIKE or text in written_by_fix:
            continue
        # The fix may say the same in another language, with a `const` before it.
        if _is_part_of(text, replaced) or not _is_part_of(text, written_by_fix):
            scored.append((likeness, Sibling(path, number, text, like)))
    return [sibling for _, sibling in sorted(scored, key=lambda pair: -pair[0])[:_MOST]]


def _is_part_of(text: str, others: Iterable[str]) -> bool:
    return any(re.search(rf"(?<!\w){re.escape(text)}(?!\w)", other) for other in others)


def _is_telling(line: str) -> bool:
    return file_kinds.is_code(line) and not file_kinds.is_import(line) and len(file_kinds.tokens(line)) > 2


def _surviving(repo: Repo, origin: str, fix: Span) -> Iterator[tuple[str, int, str]]:
    """The lines of code that the origin wrote, and that are still there word for word."""
    written: dict[str, set[str]] = defaultdict(set)
    for hunk in diffs.hunks(repo.plain, trees.before(repo, origin), origin, "--"):
        if file_kinds.is_product(hunk.path):
            written[hunk.path] |= {line.strip() for line in hunk.added if _is_telling(line)}
    moves = firing.moves(repo, trees.before(repo, origin), fix.old) if repo.parents(origin) else {}
    for former, texts in written.items():
        path = moves.get(former, former)
        numbered = code_lines.numbered_lines(path, trees.read(repo, fix.new, path) or b"")
        yield from ((path, number, line.strip()) for number, line in numbered.items() if line.strip() in texts)


def _likeness(text: str, fixed: _Fixed) -> float:
    """From 0 to 1: how much they share, in order. Lines that share no name are alike only by chance."""
    tokens = file_kinds.tokens(text)
    if fixed.names.isdisjoint(terms.names_in(text)):
        return 0.0
    same = sum(
        block.size for block in SequenceMatcher(None, tokens, fixed.tokens, autojunk=False).get_matching_blocks()
    )
    return same / math.sqrt(min(len(tokens), len(fixed.tokens)) * (len(tokens) + len(fixed.tokens)) / 2)
