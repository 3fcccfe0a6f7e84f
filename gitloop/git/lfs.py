"""The LFS files of saved work. `git lfs prune` looks at no ref of gitloop's, so each gets a second link elsewhere."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from gitloop import files
from gitloop.git import trees
from gitloop.git.repo import Repo

_POINTER = re.compile(rb"version https://git-lfs\S+\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\n")
_LARGEST_POINTER = 1024


def _store(repo: Repo) -> Path:
    return repo.common / (repo.setting("lfs.storage") or "lfs") / "objects"


def kept_folder(repo: Repo) -> Path:
    return repo.common / "gitloop-saved-lfs"


def _in_store(repo: Repo, oid: str) -> Path:
    return _store(repo) / oid[:2] / oid[2:4] / oid


def keep(repo: Repo, name: str, commit: str, known: list[str]) -> None:
    """Those that `commit` leads to, and the `known` commits don't."""
    if not _store(repo).is_dir():
        return
    small = ("--objects", "--no-object-names", f"--filter=blob:limit={_LARGEST_POINTER}", "--filter=object:type=blob")
    for blob in repo.git.words("rev-list", *small, "--filter-provided-objects", commit, "--not", *known):
        pointer = _POINTER.match(trees.content(repo, blob))
        if pointer and (stored := _in_store(repo, pointer[1].decode())).exists():
            _link(stored, kept_folder(repo) / name / stored.name)


def put_back(repo: Repo, name: str) -> None:
    for kept in (kept_folder(repo) / name).glob("[0-9a-f]*"):
        _link(kept, _in_store(repo, kept.name))


def _link(source: Path, link: Path) -> None:
    """git-lfs never changes a file in its store, so a hard link is as good as a copy."""
    link.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source, link)
    except OSError:  # it is there already, or on another file system
        files.copy(source, link)


def release_all_but(repo: Repo, saved: Callable[[], set[str]]) -> None:
    """The others' saved work is gone. Their files go back to git-lfs, which knows whether anything needs them."""
    folders = list(kept_folder(repo).glob("*"))
    names = saved()  # after the listing, since a ref is written before its folder
    for folder in folders:
        if folder.name not in names:
            put_back(repo, folder.name)
            files.remove(folder, within=kept_folder(repo))
