"""Load libgit2 and open a repository with it. Loading is slow, and a hook with nothing to do never needs it."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from gitloop.errors import Blocked

if TYPE_CHECKING:
    import pygit2

_MOST_WRITES = 5
# They don't bear on the objects, which are all that libgit2 is asked for.
_EXTENSIONS = ["refstorage", "partialclone", "submodulepathconfig", "relativeworktrees"]


def open_objects(common: Path) -> "pygit2.Repository":
    _load()
    import pygit2
    from pygit2.enums import Option, RepositoryOpenFlag

    pygit2.option(Option.ENABLE_FSYNC_GITDIR, True)
    pygit2.option(Option.SET_OWNER_VALIDATION, False)  # git has already applied safe.directory
    pygit2.option(Option.ENABLE_STRICT_HASH_VERIFICATION, False)  # as git does; it doubles the cost of a read
    pygit2.option(Option.SET_EXTENSIONS, _EXTENSIONS, len(_EXTENSIONS))
    try:
        return pygit2.Repository(str(common), RepositoryOpenFlag.NO_SEARCH | RepositoryOpenFlag.BARE)
    except pygit2.GitError as error:
        raise Blocked("unsupported-repository", f"gitloop can't open this repository: {error}") from None


def _load() -> None:
    """pygit2 reads all of the system's TLS certificates as it loads, though only git itself ever goes to a remote."""
    if "pygit2" in sys.modules:
        return
    without = {"SSL_CERT_FILE": os.devnull, "SSL_CERT_DIR": os.path.dirname(__file__)}
    before = {name: os.environ[name] for name in without if name in os.environ}
    os.environ.update(without)
    try:
        import_module("pygit2")
    finally:
        for name in without:
            del os.environ[name]
        os.environ.update(before)


def written(write: "Callable[[], pygit2.Oid]") -> "pygit2.Oid":
    """`git gc` removes empty folders of loose objects. libgit2 gives up if that is the one it has just made."""
    import pygit2

    for _ in range(_MOST_WRITES - 1):
        with suppress(OSError, KeyError, pygit2.GitError):
            return write()
    return write()
