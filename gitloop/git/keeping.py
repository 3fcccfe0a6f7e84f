"""`_saved/`: where files go that are in gitloop's way, and that it can't show to be its own."""

import os
import re
from contextlib import suppress
from pathlib import Path

from gitloop import files
from gitloop.git import worktrees
from gitloop.git.repo import Repo
from gitloop.records import new_id

_OWNER = "_repository"  # beside _saved/, since a copy of the repository knows that folder too
_PLACES = "gitloop-saved"  # in the git folder, since a repository can move without its worktrees


def folder(repo: Repo, name: str) -> Path:
    """Where the files of that name are, or else would go."""
    paths = [place / name for place in _places(repo)]
    return next((path for path in paths if os.path.lexists(path)), paths[0])


def keep(repo: Repo, source: Path, name: str, inside: str = "") -> Path:
    """Move `source` to the folder `name`, or to a path `inside` it. Returns that folder."""
    kept = _prepared(repo, name)
    files.move(source, kept / inside)
    kept.chmod(0o700)
    os.utime(kept)  # it expires by this time
    return kept


def copy(repo: Repo, root: Path, listed: files.Manifest, name: str) -> Path:
    """Copy the listed files of `root` to the folder `name`, as hard links where that works. Returns that folder."""
    names = [path for path, signature in listed.items() if signature != files.FOLDER]
    kept = _prepared(repo, name) if names else folder(repo, name)
    for path in names:
        (kept / path).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        files.copy_over(root / path, kept / path)
    return kept


def _prepared(repo: Repo, name: str) -> Path:
    kept = folder(repo, name)
    kept.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    _note_place(repo, kept.parent)
    return kept


def new_name(label: str) -> str:
    return f"{label}-{new_id()}"


def every(repo: Repo) -> list[Path]:
    """The folders that gitloop made, and that are this repository's to delete."""
    found = (path for place in _places(repo) for path in sorted(place.glob("*")))
    return [path for path in found if re.search("-[0-9a-f]{16}$", path.name) and is_ours(repo, path)]


def is_ours(repo: Repo, kept: Path) -> bool:
    return _other_owner(repo, kept.parent) is None


def _other_owner(repo: Repo, place: Path) -> Path | None:
    with suppress(FileNotFoundError):
        owner = Path(os.fsdecode(place.with_name(_OWNER).read_bytes()))
        if owner.exists() and not owner.samefile(repo.common):
            return owner
    return None


def _places(repo: Repo) -> list[Path]:
    return list(dict.fromkeys([worktrees.home(repo) / "_saved", *_noted_places(repo)]))


def _noted_places(repo: Repo) -> list[Path]:
    listed = repo.common / _PLACES
    return [Path(os.fsdecode(line)) for line in listed.read_bytes().splitlines()] if listed.exists() else []


def _note_place(repo: Repo, place: Path) -> None:
    if place not in _noted_places(repo):
        with (repo.common / _PLACES).open("ab") as listed:
            listed.write(os.fsencode(place) + b"\n")
    if _other_owner(repo, place) is None:
        files.write_atomically(place.with_name(_OWNER), os.fsencode(repo.common))
