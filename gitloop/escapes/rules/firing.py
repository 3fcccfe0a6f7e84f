"""When a rule fires, and where it points."""

from collections.abc import Iterable
from functools import cache, lru_cache

from msgspec.structs import replace

from gitloop.escapes.ledger.record import MOST_PATHS, Rule, Trigger
from gitloop.git import diffs, lines, trees
from gitloop.git.repo import Repo
from gitloop.policy.values import forms, literal, matcher
from gitloop.source import file_kinds

RECENT = 200  # commits to try a trigger on
ENOUGH = 20  # commits, to call a trigger noisy
MOST_PERCENT = 30  # of them that it may fire on
# Each changed file, with its removed and added lines.
Edits = dict[str, bytes]


def fires(trigger: Trigger, edits: Edits) -> bool:
    """Pure."""
    tokens = [form.encode() for token in trigger.tokens for form in forms(token)]
    return (
        bool(edits)
        and (not trigger.paths or any(map(matcher(trigger.paths), edits)))
        and (not tokens or any(token in text for text in edits.values() for token in tokens))
    )


def followed(rule: Rule, moves: dict[str, str]) -> Rule:
    """The rule, with the new names of files that have moved out of its patterns. Pure."""

    def widened(patterns: list[str]) -> list[str]:
        matches = matcher(patterns)
        new_names = [literal(new) for old, new in moves.items() if matches(old) and not matches(new)]
        return (patterns + new_names)[:MOST_PATHS]

    trigger = replace(rule.trigger, paths=widened(rule.trigger.paths))
    expand = replace(rule.expand, paths=widened(rule.expand.paths))
    return replace(rule, trigger=trigger, expand=expand)


def moves(repo: Repo, old: str, new: str) -> dict[str, str]:
    """New names, by the old ones. Landing by landing too, since a file that was also edited may look like another."""
    found: dict[str, str] = {}
    if repo.is_commit(new):
        options = ("--first-parent", "--diff-merges=first-parent", "--reverse", "--no-show-signature", "--format=")
        fields = repo.git.fields("log", *options, "-z", "-M", "--diff-filter=R", "--name-status", new, f"^{old}", "--")
        for former, name in zip(fields[1::3], fields[2::3], strict=True):
            found = {first: name if last == former else last for first, last in found.items()} | {former: name}
    return found | {former: name for name, former in trees.renames(repo, old, new).items()}


def edits(repo: Repo, old: str, new: str) -> Edits:
    return _edits(repo, [(old, new)])[0]


def _edits(repo: Repo, pairs: Iterable[tuple[str, str]]) -> list[Edits]:
    tree_pairs = [(repo.tree(old), repo.tree(new)) for old, new in pairs]
    return list(map(_edits_in, diffs.between_each(repo.plain, tree_pairs)))


def _edits_in(patches: Iterable[diffs.Patch]) -> Edits:
    found: Edits = {}
    for patch in patches:
        found[patch.path] = found.get(patch.path, b"") + b"".join(line[1:] for line in patch.changed_lines())
    return {path: text for path, text in found.items() if not file_kinds.is_gitloops(path)}


@lru_cache(4)
def recent_edits(repo: Repo, tip: str) -> list[Edits]:
    recent = repo.commits("--first-parent", f"-{RECENT}", tip)
    return _edits(repo, ((trees.before(repo, each), each) for each in recent))


def recent_fires(repo: Repo, trigger: Trigger, tip: str) -> tuple[int, int]:
    """On how many commits, out of how many."""
    recent = recent_edits(repo, tip)
    return sum(fires(trigger, each) for each in recent), len(recent)


def is_too_often(count: int, total: int) -> bool:
    return total >= ENOUGH and count * 100 > MOST_PERCENT * total


class Expander:
    """The files of one tree that rules expand to."""

    def __init__(self, repo: Repo, tree: str) -> None:
        def paths() -> set[str]:
            return {path for path in trees.entries(repo, tree) if not file_kinds.is_gitloops(path)}

        def holding(text: str) -> list[str]:
            return [path for path in lines.holders(repo.plain, tree, *forms(text)) if not file_kinds.is_gitloops(path)]

        self.paths = cache(paths)
        self.holding = cache(holding)

    def matching(self, patterns: list[str]) -> list[str]:
        return sorted(filter(matcher(patterns), self.paths())) if patterns else []

    def has(self, path: str) -> bool:
        return path in self.paths()

    def has_any(self, rule: Rule) -> bool:
        """Quick for the plain paths that learned rules have."""
        plain = any(self.has(pattern[1:]) for pattern in rule.expand.paths if pattern.startswith("/"))
        return plain or bool(self.places(rule))

    def places(self, rule: Rule) -> set[str]:
        return {*self.matching(rule.expand.paths), *(p for query in rule.expand.queries for p in self.holding(query))}
