"""The rules and lessons that bear on a piece of work."""

import re
from collections.abc import Callable

from gitloop.errors import listing
from gitloop.escapes.firing import Expander
from gitloop.escapes.ledger import Ledger
from gitloop.escapes.record import Escape, Rule
from gitloop.git.repo import Repo

MOST = 20


def describe(rule: Rule) -> str:
    def either(entries: list[str]) -> str:
        return listing((re.sub(r"^/|\\(.)", r"\1", each) for each in entries), 8)

    def quoted(entries: list[str]) -> str:
        return listing((f"`{each}`" for each in entries), 8)

    when = [f"to {'any of ' * bool(rule.trigger.paths[1:])}{either(rule.trigger.paths)}"] if rule.trigger.paths else []
    when += [f"on a line with {quoted(rule.trigger.tokens)}"] if rule.trigger.tokens else []
    is_group = rule.expand.paths[1:] and set(rule.expand.paths) == set(rule.trigger.paths)
    then = ["the others" if is_group else either(rule.expand.paths)] if rule.expand.paths else []
    then += [f"each file that holds {quoted(rule.expand.queries)}"] if rule.expand.queries else []
    must = "change" if rule.no_exclude else "change or classify"
    return f"A change {' '.join(when) or 'to anything'} must {must} {' and '.join(then) or 'nothing'}"


def lessons(book: Ledger, concerns: Callable[[str], bool], text: str = "") -> list[Escape]:
    """Those about files that `text` names first, then the newest."""
    found = [r for r in book.escapes.values() if r.lesson and (any(map(concerns, r.paths)) or not r.paths)]
    return sorted(found, key=lambda r: (any(path in text for path in r.paths), r.at), reverse=True)[:MOST]


def rules(repo: Repo, tip: str, book: Ledger, concerns: Callable[[str], bool], text: str) -> list[Rule]:
    """Those that a change to the files in question could fire, the ones that `text` speaks of first."""
    tree, ranked = Expander(repo, tip), []
    for rule in book.rules.values():
        trigger = rule.trigger
        files = tree.matching(trigger.paths) or [path for token in trigger.tokens for path in tree.holding(token)]
        if any(map(concerns, files)) or not files:
            ranked.append((any(each in text for each in (*files, *(t.strip(" =:") for t in trigger.tokens))), rule))
    return [rule for _, rule in sorted(ranked, key=lambda pair: not pair[0])[:MOST]]
