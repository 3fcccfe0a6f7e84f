"""When a rule fires, and where it points."""

from collections.abc import Callable, Iterable
from functools import cache

from gitloop.escapes import sources
from gitloop.escapes.record import Rule, Trigger
from gitloop.git import lines, trees
from gitloop.git.repo import Repo
from gitloop.policy.values import matcher

RECENT, ENOUGH, MOST_FIRES = 200, 20, 0.3
# Each changed file, with its removed and added lines.
Edits = dict[str, bytes]


def fires(trigger: Trigger, edits: Edits) -> bool:
    """Pure."""
    tokens = [token.encode() for token in trigger.tokens]
    return (
        bool(edits)
        and (not trigger.paths or any(map(matcher(trigger.paths), edits)))
        and (not tokens or any(token in text for text in edits.values() for token in tokens))
    )


def edits(repo: Repo, old: str, new: str) -> Edits:
    return _edits(repo, [(old, new)])[0]


def _edits(repo: Repo, pairs: Iterable[tuple[str, str]]) -> list[Edits]:
    found = lines.edits(repo.git, [(repo.tree(old), repo.tree(new)) for old, new in pairs])
    return [{path: text for path, text in each.items() if not sources.is_gitloops(path)} for each in found]


def noise_gauge(repo: Repo) -> Callable[[Trigger, str], str]:
    """A function that says how a trigger fires too often up to a commit, or else nothing."""

    @cache
    def history(tip: str) -> list[Edits]:
        recent = repo.commits("--first-parent", f"-{RECENT}", tip)
        return _edits(repo, ((trees.before(repo, each), each) for each in recent)) if len(recent) >= ENOUGH else []

    def gauge(trigger: Trigger, tip: str) -> str:
        count, total = sum(fires(trigger, each) for each in history(tip)), len(history(tip))
        too_often = count * 100 > round(MOST_FIRES * 100) * total
        return f"fires on {count} of the last {total} commits, and {MOST_FIRES:.0%} is the most allowed" * too_often

    return gauge


class Expander:
    """The files of one tree that rules expand to."""

    def __init__(self, repo: Repo, tree: str) -> None:
        self.paths = cache(lambda: [path for path in trees.entries(repo, tree) if not sources.is_gitloops(path)])
        self._known = cache(lambda: set(self.paths()))
        self.holding = cache(
            lambda text: [path for path in lines.holders(repo.git, tree, text) if not sources.is_gitloops(path)]
        )

    def matching(self, patterns: list[str]) -> list[str]:
        return list(filter(matcher(patterns), self.paths())) if patterns else []

    def has_any(self, rule: Rule) -> bool:
        """Quick for the plain paths that learned rules have."""
        plain = any(pattern[1:] in self._known() for pattern in rule.expand.paths if pattern.startswith("/"))
        return plain or bool(self.places(rule))

    def places(self, rule: Rule) -> set[str]:
        return {*self.matching(rule.expand.paths), *(p for query in rule.expand.queries for p in self.holding(query))}
