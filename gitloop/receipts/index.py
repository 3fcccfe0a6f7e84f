"""All receipts of changes, by what a copy of the change would have in common with them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from gitloop.git.repo import Repo
from gitloop.receipts.record import TRAILER, Receipt
from gitloop.receipts.store import Receipts
from gitloop.records import digest

_TRAILER = re.compile(rf"^{TRAILER}: *(\w+)\s*$", re.MULTILINE)


def trailers(repo: Repo, commit: str) -> list[str]:
    """The receipts that its message names. A commit that gitloop made names its own last."""
    return list(dict.fromkeys(_TRAILER.findall(repo.message(commit))))


def authorship(repo: Repo, commit: str) -> str:
    """A digest of its author, the author's date and its subject, which a rebase and a cherry-pick keep."""
    return digest([repo.author(commit)[1], repo.authored(commit), repo.subject(commit)])[:16]


def authorships(repo: Repo, commits: Iterable[str]) -> list[str]:
    """Of those that a rebase would copy."""
    return [authorship(repo, each) for each in commits if repo.is_commit(each) and len(repo.parents(each)) < 2]


class Index:
    """Of landings, rollbacks and proposals. Their digests are not verified."""

    def __init__(self, repo: Repo) -> None:
        self._repo = repo
        every = [each for each in Receipts(repo).skim(quiet=True) if each.moves_target or each.kind == "proposal"]
        self.earliest = min(every, key=lambda each: each.at, default=None)
        self.by_id = {each.id: each for each in every}
        self.by_head: dict[str, list[Receipt]] = defaultdict(list)  # of proposals
        self.by_tree: dict[str, list[Receipt]] = defaultdict(list)  # of what was not rolled back
        self.by_paths: dict[frozenset[str], list[Receipt]] = defaultdict(list)
        self.by_authorship: dict[str, list[Receipt]] = defaultdict(list)
        self.most_commits: dict[str, int] = defaultdict(int)  # of any change to a path
        undone = {each.landing for each in every}
        for receipt in every:
            if receipt.kind == "proposal":
                self.by_head[receipt.head].append(receipt)
            elif receipt.id not in undone:
                self.by_tree[receipt.tree].append(receipt)
            for key in self.authorships(receipt):
                self.by_authorship[key].append(receipt)
            if receipt.kind != "rollback":  # anyone may revert the same lines, so only its trailer tells a rollback
                self._add_paths(receipt)

    def _add_paths(self, receipt: Receipt) -> None:
        paths = frozenset(file.path for file in receipt.files)
        self.by_paths[paths].append(receipt)
        for path in paths:
            self.most_commits[path] = max(self.most_commits[path], len(receipt.commits), 1)

    def authorships(self, receipt: Receipt) -> list[str]:
        """Of the commits that a landing put on the target unchanged. 0.2.0 didn't record them."""
        keeps_commits = receipt.kind == "landing" and receipt.strategy in ("merge", "git-merge")
        return (receipt.authorships or authorships(self._repo, receipt.commits)) if keeps_commits else []

    def claiming(self, commit: str) -> list[Receipt]:
        """The landings and rollbacks of which it is a commit, or a copy of one, whatever it changes by now."""
        repo = self._repo
        named = [self.by_id[each] for each in trailers(repo, commit)[-1:] if each in self.by_id]
        same = self.by_authorship.get(authorship(repo, commit), []) if len(repo.parents(commit)) < 2 else []
        return [*named, *(each for each in same if each not in named)]


def of(repo: Repo) -> Index:
    return _of(repo, Receipts(repo).notes.tip)


@lru_cache(2)
def _of(repo: Repo, notes: str | None) -> Index:
    """`notes` only keys the cache."""
    return Index(repo)


def names_missing_receipt(repo: Repo, commit: str) -> bool:
    """Whether gitloop made it in a clone whose receipts have not come here."""
    return any(each not in of(repo).by_id for each in trailers(repo, commit)[-1:])
