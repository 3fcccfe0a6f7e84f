"""Write refs, and keep records under `refs/gitloop/`."""

import os
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from typing import Generic, TypeVar

import msgspec

from gitloop import files, progress, upgrades
from gitloop.errors import Blocked
from gitloop.git import packs, private
from gitloop.git.cli import LOCK_TIMEOUT
from gitloop.git.repo import Repo
from gitloop.process import locks
from gitloop.records import Record

R = TypeVar("R", bound=Record)
UNDONE = "refs/gitloop/undone/"  # keeps what gitloop has taken off a target
REPAIR = "git loop doctor --repair"
_MOST_TRIES = 8
T = TypeVar("T")


def write(repo: Repo, name: str, new: str | None, old: str | None = None, reason: str = "") -> None:
    """Set a ref that gitloop owns, or delete it. With `old` ("" for absent), only if that is its value."""
    args = [*(["-m", reason, "--create-reflog"] if reason else []), *([name, new] if new else ["-d", name])]
    with _safe_from_gc(repo, {name: new}):
        _update(repo, [name], [*args, *([] if old is None else [old])])


def write_all(repo: Repo, values: dict[str, str | None]) -> None:
    """With one start of git. A crash may leave some written and others not."""
    orders = (f"update {name}\0{new}\0\0" if new else f"delete {name}\0\0" for name, new in values.items())
    if len(values) == 1:
        write(repo, *next(iter(values.items())))
    elif values:
        with _safe_from_gc(repo, values):
            _update(repo, list(values), ["-z", "--stdin"], os.fsencode("".join(orders)))


def _safe_from_gc(repo: Repo, values: dict[str, str | None]) -> AbstractContextManager[None]:
    wanted = list(filter(None, values.values()))
    if not wanted or not packs.is_gc_at_work(repo):
        return nullcontext()
    return packs.pinned(repo, wanted, [*repo.refs("refs/heads/").values(), *filter(None, map(repo.ref, values))])


def despite_gc(repo: Repo, step: Callable[[], T]) -> T:
    """Repeat a step that writes objects and then a ref, if a gc prunes those objects in between."""
    for _ in range(_MOST_TRIES - 1):
        try:
            return step()
        except packs.Pruned:
            continue
        except Exception:  # git and libgit2 have many ways to say that an object is missing
            if not packs.is_gc_at_work(repo):
                raise
    return step()


def _update(repo: Repo, names: list[str], args: list[str], orders: bytes = b"") -> None:
    with locks.hold(repo.lock("refs")):
        for name in names:
            if name.startswith(("refs/gitloop/", "refs/notes/gitloop/")):
                clear_stale_lock(repo, name)
        repo.git.run("update-ref", *args, input=orders, shielded=True)


def clear_stale_lock(repo: Repo, name: str, *holding: str) -> bool:
    """Remove the lock file of a ref that only a dead gitloop can have been writing.

    With `holding`, only if the file is empty or has one of these values.
    """
    path = repo.common / f"{name}.lock"
    try:
        first = path.stat()
        deadline = time.monotonic() + LOCK_TIMEOUT
        while time.monotonic() < deadline:
            if not os.path.samestat(first, path.stat()):
                return False
            time.sleep(0.02)
        if holding and path.read_text().strip() not in ("", *holding):
            return False
        files.remove(path, within=path.parent)
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


def _tag(repo: Repo, record: Record, keeps: str) -> str:
    header = f"object {keeps}\ntype commit\ntag gitloop\ntagger gitloop <gitloop@localhost> {time.time():.0f} +0000"
    return repo.write_object("tag", header.encode() + b"\n\n" + private.for_git(repo, record) + b"\n")


class Store(Generic[R]):
    """Records of one kind, a ref each.

    The ref points at an annotated tag whose message is the record. The tag keeps one commit from `git gc`, and,
    unlike a commit, adds nothing to `git log --all`.
    """

    def __init__(self, folder: str, kind: type[R]) -> None:
        self.prefix = f"refs/gitloop/{folder}/"
        self.kind = kind

    @cached_property
    def _decoder(self) -> msgspec.json.Decoder[R]:
        return msgspec.json.Decoder(self.kind)

    def get(self, repo: Repo, key: str) -> R | None:
        oid = repo.ref(self.prefix + key)
        return self._read(repo, key, oid) if oid else None

    def all(self, repo: Repo, folder: str = "") -> dict[str, R]:
        found = {}
        for key, oid in repo.refs(self.prefix + folder).items():
            try:
                found[folder + key] = self._read(repo, folder + key, oid)
            except Blocked as error:
                progress.warn(error.message)
        return found

    def put(self, repo: Repo, key: str, record: R, keeps: str) -> None:
        self.put_all(repo, {key: (record, keeps)})

    def put_and_read_back(self, repo: Repo, key: str, record: R, keeps: str, known: Collection[str]) -> None:
        """For work whose other copy is about to be deleted. `known` commits are safe on a branch."""
        tag = _tag(repo, record, keeps)
        with packs.pinned(repo, [tag], known):
            _update(repo, [self.prefix + key], [self.prefix + key, tag])

    def put_all(self, repo: Repo, records: dict[str, tuple[R, str]]) -> None:
        def write_tags() -> None:
            write_all(repo, {self.prefix + key: _tag(repo, *pair) for key, pair in records.items()})

        with self._forgetting_replaced(repo, records):
            despite_gc(repo, write_tags)

    def delete(self, repo: Repo, *keys: str) -> None:
        with self._forgetting_replaced(repo, keys):
            write_all(repo, dict.fromkeys(self.prefix + key for key in keys if repo.ref(self.prefix + key)))

    @contextmanager
    def _forgetting_replaced(self, repo: Repo, keys: Collection[str]) -> Iterator[None]:
        def stored() -> set[bytes]:
            tags = filter(None, (repo.ref(self.prefix + key) for key in keys))
            return {_message(repo, tag) for tag in tags if repo.has(tag)}

        before = stored()
        yield
        for each in before - stored() if before else ():
            private.forget(repo, each)

    def _read(self, repo: Repo, key: str, oid: str) -> R:
        if not repo.has(oid):
            raise Blocked("damaged-record", f"{self.prefix + key} points to an object that is missing.", REPAIR)
        stored = _message(repo, oid)
        whole = private.whole(repo, stored)
        if whole is stored and (newer := repo.ref(self.prefix + key)) and newer != oid:
            return self._read(repo, key, newer)  # it was replaced just now, and its private text is forgotten
        return decode(whole, self._decoder, self.prefix + key)


def _message(repo: Repo, tag: str) -> bytes:
    return repo.objects[tag].read_raw().partition(b"\n\n")[2]


def decode(data: bytes, decoder: msgspec.json.Decoder[R], ref: str) -> R:
    try:
        if msgspec.json.decode(data, type=Record).v > 1:
            raise Blocked("newer-record", f"{ref} was written by a newer gitloop. Upgrade to read it.")
        return decoder.decode(upgrades.upgraded(data))
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Blocked("damaged-record", f"{ref} is damaged: {error}", f"git show {ref}") from None
