"""The rules and lessons that bear on a piece of work."""

from collections.abc import Callable

from gitloop.escapes.ledger.record import Escape, Rule
from gitloop.escapes.ledger.store import Ledger
from gitloop.escapes.rules.firing import Expander
from gitloop.git.repo import Repo

MOST = 20


def lessons(ledger: Ledger, concerns: Callable[[str], bool], text: str = "") -> list[Escape]:
    """Those about files that `text` names first, then the newest."""
    found = [r for r in ledger.escapes.values() if r.lesson and (any(map(concerns, r.paths)) or not r.paths)]
    return sorted(found, key=lambda r: (any(path in text for path in r.paths), r.at), reverse=True)[:MOST]


def rules(repo: Repo, tip: str, ledger: Ledger, concerns: Callable[[str], bool], text: str) -> list[Rule]:
    """Those that a change to the files in question could fire, the ones that `text` speaks of first."""
    tree = Expander(repo, tip)
    is_mentioned = {}
    for rule in ledger.rules.values():
        trigger = rule.trigger
        files = tree.matching(trigger.paths) or [path for token in trigger.tokens for path in tree.holding(token)]
        if not files or any(map(concerns, files)):
            names = [token.strip(" =:") for token in trigger.tokens]
            is_mentioned[rule.id] = any(each in text for each in files + names)
    return [ledger.rules[name] for name in sorted(is_mentioned, key=lambda name: not is_mentioned[name])[:MOST]]
