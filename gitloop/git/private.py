"""Keep output, prompts and a plan's commands out of git, where any ref may be pushed.

A struct that holds such text has a method `without_private`. git gets a record without it. The whole record goes to
a file, which is named by a hash of what git got.
"""

import hashlib
import hmac
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from gitloop import files
from gitloop.git.repo import Repo
from gitloop.process import locks
from gitloop.records import encode

T = TypeVar("T")
MISSING = "[not in git]"  # for text that is still needed, so that its loss can't pass for its absence
_NOT_SHARED = ("umask", "false", "no", "off", "0", "0600")  # values of core.sharedRepository
_SECRET_SIZE = 64


def folder(repo: Repo) -> Path:
    """Not in `repo.live`, which may be deleted while a run is unfinished."""
    return repo.common / "gitloop-private"


def make_own_folder(path: Path) -> None:
    """Closed to all but this user."""
    path.mkdir(parents=True, exist_ok=True)
    if path.stat().st_mode & 0o077 and path.stat().st_uid == os.getuid():
        path.chmod(0o700)


def make_closed_folder(repo: Repo, path: Path) -> None:
    """The same, unless several users share the repository and must all write there."""
    sharing = repo.setting("core.sharedrepository")  # git lists its keys in lower case
    if sharing is None or sharing.lower() in _NOT_SHARED:
        make_own_folder(path)
    else:
        path.mkdir(parents=True, exist_ok=True)


def public(value: T) -> T:
    """The same object, if nothing in it is private."""
    found: Any = value
    if isinstance(value, list):
        items = list(map(public, value))
        found = value if items == value else items
    elif isinstance(value, dict):
        entries = {key: public(each) for key, each in value.items()}
        found = value if entries == value else entries
    elif isinstance(value, Struct):
        own = value.without_private() if hasattr(value, "without_private") else value
        parts = ((name, getattr(own, name)) for name in own.__struct_fields__)
        changed = {name: new for name, old in parts if (new := public(old)) is not old}
        found = replace(own, **changed) if changed else own
        found = value if found == value else found
    result: T = found
    return result


def for_git(repo: Repo, record: Struct) -> bytes:
    """What git may store of it. `whole` gives the rest back."""
    stored = encode(public(record))
    keep(repo, stored, encode(record))
    return stored


def keep(repo: Repo, stored: bytes, everything: bytes) -> None:
    if everything != stored:
        make_closed_folder(repo, folder(repo))
        files.write_atomically(_path(repo, stored), everything + b"\n", 0o600)


def whole(repo: Repo, stored: bytes) -> bytes:
    """`stored` itself in another clone, or if it had nothing private."""
    try:
        found = _path(repo, stored).read_bytes()
    except (FileNotFoundError, PermissionError):
        return stored
    return found if found.endswith(b"}\n") else stored  # a power cut may have truncated it


def forget(repo: Repo, stored: bytes) -> None:
    files.remove(_path(repo, stored), within=folder(repo))


def fingerprint(repo: Repo, value: object) -> str:
    """A digest that git may store: no guess at `value` can be tried against it without this clone's files."""
    return hmac.new(_secret(repo), encode(value), "sha256").hexdigest()


def _secret(repo: Repo) -> bytes:
    path = folder(repo) / "salt"
    new = os.urandom(_SECRET_SIZE // 2).hex().encode()
    with suppress(OSError):
        if not _is_written(path):
            with locks.hold(repo.lock("salt")):
                if not _is_written(path):
                    make_closed_folder(repo, folder(repo))
                    files.write_atomically(path, new)
                    path.chmod(0o644)  # for all who share the repository. To others the folder is closed
        return path.read_bytes()
    return new  # then the fingerprint matches no other


def _is_written(path: Path) -> bool:
    """A power cut may have left it empty."""
    return path.exists() and path.stat().st_size == _SECRET_SIZE


def _path(repo: Repo, stored: bytes) -> Path:
    return folder(repo) / f"{hashlib.sha256(stored.strip()).hexdigest()}.json"
