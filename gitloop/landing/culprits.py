"""What a failure points to: which change of a batch, or which landing as the other half of a clash."""

import re
from collections.abc import Callable, Mapping
from itertools import islice
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.landing.result import Result, Suspect
from gitloop.landing.ticket import Ticket
from gitloop.policy.values import matcher
from gitloop.receipts.record import Receipt
from gitloop.receipts.store import Receipts

if TYPE_CHECKING:
    from gitloop.landing.judge import Draft

_MOST_READ, _MOST_LINES, _MOST_SHOWN = 50, 2000, 5


def landed_since(repo: Repo, ticket: Ticket, tip: str, result: Result) -> list[Suspect]:
    began = ticket.task.base if ticket.task else repo.merge_base(tip, ticket.head)
    if not began:
        return []
    said = _words(result.output)
    ranked = []
    for commit, stored in islice(Receipts(repo).along(tip, f"^{began}", target=ticket.target), _MOST_READ):
        if not repo.parents(commit) or (stored and _is_own(stored.receipt, ticket)):
            continue
        base = stored.receipt.base if stored else repo.parents(commit)[0]
        paths = trees.changed_paths(repo, base, commit)
        shared = [path for path in paths if path in result.files]
        named = [path for path in paths if path in result.output and path not in shared]
        if result.code == "conflict":
            score = len(shared)
        else:
            # A name that the landing took away, and that the failure speaks of, is the best sign.
            score = 3 * len(said & _removed_words(repo, base, commit)) + 2 * bool(shared) + bool(named)
        name = stored.receipt.name if stored else repo.subject(commit)
        ranked.append((score, Suspect(name, commit, list(dict.fromkeys([*shared, *named, *paths]))[:20])))
    if result.code == "conflict" and any(score for score, _ in ranked):
        ranked = [pair for pair in ranked if pair[0]]
    return [suspect for _, suspect in sorted(ranked, key=lambda pair: -pair[0])[:_MOST_SHOWN]]


def _is_own(landing: Receipt, ticket: Ticket) -> bool:
    return landing.task == ticket.task.id if ticket.task else not landing.task and landing.name == ticket.name


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d]\w{2,}", text))


def _removed_words(repo: Repo, base: str, commit: str) -> set[str]:
    sides: dict[bytes, set[str]] = {b"+": set(), b"-": set()}
    for line in islice(trees.patch(repo, base, commit), _MOST_LINES):
        if line[:1] in sides and not line.startswith((b"+++ ", b"--- ")):
            sides[line[:1]] |= _words(line.decode(errors="replace"))
    return sides[b"-"] - sides[b"+"]


def in_batch(checker: Checker, drafts: Mapping[str, "Draft"], failure: CheckRun) -> list[str]:
    """Which of the changes a failure points to: by the first kind of sign that singles out at most half of them."""
    repo, result = checker.repo, failure.result
    check, tests = checker.config.checks[result.name], _words(" ".join(result.failed_tests))
    said = set(re.findall(r"[\w.+-]*\w", result.tail))
    tail, reads = result.tail, matcher(check.inputs or [])

    def paths(draft: "Draft") -> list[str]:
        return [change.path for change in draft.changes]

    def is_tested(path: str) -> bool:
        stem = PurePosixPath(path).name.partition(".")[0]
        return not tests.isdisjoint((stem, f"test_{stem}", f"{stem}_test", f"{stem}Test"))

    signs: list[Callable[[Draft], bool]] = [
        lambda draft: any(map(is_tested, paths(draft))),
        lambda draft: any(PurePosixPath(path).name in said and path in tail for path in paths(draft)),
        lambda draft: any(PurePosixPath(path).name in said for path in paths(draft)),
        lambda draft: not checker.has_passed(draft.head, check),
        lambda draft: bool(tail) and not _words(tail).isdisjoint(_removed_words(repo, draft.base, draft.commit)),
        lambda draft: True,
    ]
    possible = (
        {name: draft for name, draft in drafts.items() if any(map(reads, paths(draft)))} if check.inputs else drafts
    )
    found = ([name for name, draft in possible.items() if sign(draft)] for sign in signs)
    return next((names for names in found if 0 < 2 * len(names) <= len(drafts)), [])
