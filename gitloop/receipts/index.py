"""All receipts of changes, by what a copy of the change would have in common with them."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from zlib import crc32

import msgspec

from gitloop import files
from gitloop.git.repo import Repo
from gitloop.receipts.fingerprint import is_same
from gitloop.receipts.record import TRAILER, FileChange, Receipt
from gitloop.receipts.store import Receipts, Stored
from gitloop.records import digest, readable

_WORTH_SAVING = 200  # notes; 10,000 take half a second to read
_TRAILER = re.compile(rf"^{TRAILER}: *(\w+)\s*$", re.MULTILINE)


def trailers(repo: Repo, commit: str) -> list[str]:
    """The receipts that its message names. A commit that gitloop made names its own last."""
    return list(dict.fromkeys(_TRAILER.findall(repo.message(commit))))


def authorship(repo: Repo, commit: str) -> str:
    """A digest of its author, the author's date and its subject, which a rebase and a cherry-pick keep."""
    return digest([repo.author(commit)[1], repo.authored(commit), repo.subject(commit)])[:16]


def authorships(repo: Repo, commits: Iterable[str]) -> list[str]:
    """Those of the commits that a rebase would copy: all but the merges."""
    return [authorship(repo, each) for each in repo.without_merges(commits)]


def landed_authorships(repo: Repo, receipt: Receipt) -> list[str]:
    """The authorships of the commits that a landing's merge brought. 0.2.0 didn't record them."""
    keeps_commits = receipt.kind == "landing" and receipt.strategy in ("merge", "git-merge")
    return (receipt.authorships or authorships(repo, receipt.commits)) if keeps_commits else []


def _paths_key(paths: Iterable[str]) -> str:
    return "\0".join(sorted(map(readable, paths)))


def _change_key(changes: Iterable[FileChange]) -> str:
    return f"change {crc32(''.join(sorted(file.fingerprint for file in changes)).encode())}"


class _Tables(msgspec.Struct):
    """A cache: all of it comes from the notes."""

    notes: str = ""
    earliest: tuple[str, str] | None = None  # that receipt's time and base
    places: dict[str, tuple[str, str]] = {}  # the time and the commit of each receipt, by its id
    ids: dict[str, list[str]] = {}  # by what the receipts have in common with a copy
    most_commits: dict[str, int] = {}  # of any change to a path
    most_for_paths: dict[str, int] = {}  # of any change to just these paths

    def add(self, repo: Repo, receipt: Receipt) -> None:
        if receipt.id in self.places or not (receipt.moves_target or receipt.kind == "proposal"):
            return
        self.places[receipt.id] = receipt.at, receipt.commit
        self.earliest = min(filter(None, [self.earliest, (receipt.at, receipt.base)]))
        keys = [f"head {receipt.head}" if receipt.kind == "proposal" else f"tree {receipt.tree}"]
        keys += [f"author {each}" for each in landed_authorships(repo, receipt)]
        # Anyone may revert the same lines, so a rollback is not known by its change.
        keys.append(f"undoes {receipt.landing}" if receipt.kind == "rollback" else _change_key(receipt.files))
        for key in set(keys):
            self.ids.setdefault(key, []).append(receipt.id)
        count = max(len(receipt.commits), 1)
        paths = [file.path for file in receipt.files]
        self.most_commits |= {path: max(count, self.most_commits.get(path, 0)) for path in paths}
        self.most_for_paths[_paths_key(paths)] = max(count, self.most_for_paths.get(_paths_key(paths), 0))


class Index:
    """Looks up the receipts of landings, rollbacks and proposals. It gives only those that are intact."""

    def __init__(self, repo: Repo) -> None:
        self._repo = repo
        self._receipts = Receipts(repo)
        self._tables = _read(repo, self._receipts)

    def __contains__(self, receipt_id: str) -> bool:
        return receipt_id in self._tables.places

    @property
    def earliest_base(self) -> str | None:
        return self._tables.earliest and self._tables.earliest[1]

    def by_ids(self, ids: Iterable[str]) -> Iterator[Stored]:
        for wanted in filter(self.__contains__, ids):
            beside = self._receipts.examine(self._tables.places[wanted][1])[0]
            yield from [each for each in beside if each.receipt.id == wanted and each.intact][:1]

    def _by_key(self, key: str) -> Iterator[Stored]:
        return self.by_ids(self._tables.ids.get(key, ()))

    def later_than(self, at: str) -> Iterator[Stored]:
        return self.by_ids(each for each, (written, _) in self._tables.places.items() if written > at)

    def proposing(self, head: str) -> Iterator[Stored]:
        return self._by_key(f"head {head}")

    def with_tree(self, tree: str) -> Iterator[Stored]:
        """Not those that were rolled back."""
        return (each for each in self._by_key(f"tree {tree}") if f"undoes {each.receipt.id}" not in self._tables.ids)

    def with_change(self, changes: list[FileChange]) -> Iterator[Stored]:
        return (each for each in self._by_key(_change_key(changes)) if is_same(each.receipt.files, changes))

    def most_commits_with(self, path: str) -> int:
        return self._tables.most_commits.get(readable(path), 0)

    def most_commits_for(self, paths: Iterable[str]) -> int:
        return self._tables.most_for_paths.get(_paths_key(paths), 0)

    def claims(self, commit: str) -> list[str]:
        """The ids of the landings of which it is a commit, or a copy of one, whatever it changes by now."""
        repo = self._repo
        same = self._tables.ids.get(f"author {authorship(repo, commit)}", []) if len(repo.parents(commit)) < 2 else []
        return list(dict.fromkeys([*filter(self.__contains__, trailers(repo, commit)[-1:]), *same]))


def _read(repo: Repo, receipts: Receipts) -> _Tables:
    """The saved tables, with the notes that have come since."""
    path = repo.live / "receipts.index"
    tables = _Tables()
    with suppress(FileNotFoundError, msgspec.DecodeError):
        tables = msgspec.msgpack.decode(path.read_bytes(), type=_Tables)
    added = receipts.notes.added_since(tables.notes) if repo.is_commit(tables.notes) else None
    if added is None:
        tables = _Tables()
    notes = list(receipts.notes.all()) if added is None else [(each, receipts.notes.lines(each)) for each in added]
    for commit, lines in notes:
        for receipt in receipts.skim_note(commit, lines):
            tables.add(repo, receipt)
    if len(notes) >= _WORTH_SAVING:
        tables.notes = receipts.notes.tip or ""
        with suppress(OSError):  # a repository may be read-only
            files.write_atomically(path, msgspec.msgpack.encode(tables))
    return tables


def of(repo: Repo) -> Index:
    return _of(repo, Receipts(repo).notes.tip)


@lru_cache(2)
def _of(repo: Repo, notes: str | None) -> Index:
    """`notes` only keys the cache."""
    return Index(repo)


def names_missing_receipt(repo: Repo, commit: str) -> bool:
    """Whether gitloop made it in a clone whose receipts have not come here."""
    return any(each not in of(repo) for each in trailers(repo, commit)[-1:])
