"""Which earlier landing is the other half of a conflict or a failure."""

import re
from itertools import islice

from gitloop.gate import codes
from gitloop.gate.change import Change
from gitloop.gate.result import Result, Suspect
from gitloop.git import diffs, trees
from gitloop.git.repo import Repo
from gitloop.receipts import walk
from gitloop.receipts.record import Receipt

_MOST_READ = 50
_MOST_LINES = 2000
_MOST_SHOWN = 5


def rank(repo: Repo, change: Change, tip: str, result: Result) -> list[Suspect]:
    began = change.task.base if change.task else repo.merge_base(tip, change.head)
    if not began:
        return []
    said = words(result.output)
    ranked = []
    since = list(islice(walk.along(repo, tip, f"^{began}", target=change.target), _MOST_READ))
    rollbacks = {stored.receipt.reverts: commit for commit, stored in since if stored and stored.receipt.reverts}
    undone = {each for commit, _ in since if commit in rollbacks for each in (commit, rollbacks[commit])}
    for commit, stored in since:
        if commit in undone or not repo.parents(commit) or (stored and _is_own(stored.receipt, change)):
            continue
        base = stored.receipt.base if stored else repo.parents(commit)[0]
        paths = trees.changed_paths(repo, base, commit)
        shared = [path for path in paths if path in result.files]
        named = [path for path in paths if path in result.output and path not in shared]
        if result.code == codes.CONFLICT:
            score = len(shared)
        else:
            # A name that the landing took away, and that the failure speaks of, is the best sign.
            score = 3 * len(said & removed_words(repo, base, commit))
            score += 2 if shared else 0
            score += 1 if named else 0
        name = stored.receipt.name if stored else repo.subject(commit)
        ranked.append((score, Suspect(name, commit, list(dict.fromkeys([*shared, *named, *paths]))[:20])))
    if result.code == codes.CONFLICT and any(score for score, _ in ranked):
        ranked = [pair for pair in ranked if pair[0]]
    return [suspect for _, suspect in sorted(ranked, key=lambda pair: -pair[0])[:_MOST_SHOWN]]


def _is_own(landing: Receipt, change: Change) -> bool:
    return landing.task == change.task.id if change.task else not landing.task and landing.name == change.name


def words(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d]\w{2,}", text))


def removed_words(repo: Repo, base: str, commit: str) -> set[str]:
    sides: dict[bytes, set[str]] = {b"+": set(), b"-": set()}
    for line in islice(diffs.changed_lines(diffs.between(repo.git, base, commit)), _MOST_LINES):
        sides[line[:1]] |= words(line.decode(errors="replace"))
    return sides[b"-"] - sides[b"+"]
