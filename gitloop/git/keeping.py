"""`_saved/`: the folders for files that are in gitloop's way, and that it can't show to be its own.

Each folder has a note in the git folder of the repository that made it. Only that repository deletes the folder.
"""

import glob
import os
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from gitloop import files
from gitloop.git import worktrees
from gitloop.git.repo import Repo
from gitloop.records import new_id

_NOTES = "gitloop-saved-notes"
_PLACES = "gitloop-saved"  # in the git folder, since a repository can move without its worktrees
_OWNER_WITHOUT_NOTES = "_repository"  # beside _saved/; 0.2.0 wrote it


class Installs(Struct):
    """The part of a saved folder that is guessed to be installs and build output, and expires first."""

    roots: list[str] = []
    spared: list[str] = []  # what lies in them, but looks like someone's work
    bytes: int = 0
    is_expiring: bool = False  # so part of them may be gone


class Note(Struct):
    repository: str = ""  # its git folder at the time, since a copy of the repository has the note too
    installs: Installs = field(default_factory=Installs)
    is_of_removal: bool = False  # otherwise the files were only in the way of something
    ignored: list[str] = []  # what git ignored in the worktree, which may have had an ignore list of its own


def new_name(label: str) -> str:
    return f"{label}-{new_id()}"


def folder(repo: Repo, name: str) -> Path:
    """Where the files of that name are, or else would go."""
    paths = [place / name for place in _places(repo)]
    if not any(map(os.path.lexists, paths)) and _note_path(repo.common, name).exists():
        # The folder for worktrees may have been renamed, with no worktree in it to show that.
        paths += [path for place in _places(repo) for path in place.parent.parent.glob(f"*/_saved/{glob.escape(name)}")]
    return next(filter(os.path.lexists, paths), paths[0])


def existing(repo: Repo, name: str) -> Path | None:
    kept = folder(repo, name)
    return kept if kept.exists() else None


def keep(repo: Repo, source: Path, name: str, inside: str = "", note: Note | None = None) -> Path:
    """Move `source` to the folder `name`, or to a path `inside` it. Returns that folder."""
    kept = _prepared(repo, name, note)
    files.move(source, kept / inside)
    _seal(kept)
    return kept


def copy(repo: Repo, root: Path, leave_out: Container[Path], name: str, note: Note) -> None:
    """Copy a worktree to the new folder `name`, which appears only once it is whole."""
    kept = _prepared(repo, name, note)
    draft = _draft(kept)
    try:
        files.copy(root, draft, leave_out)
        _seal(draft)
        draft.rename(kept)
    finally:
        discard_draft(repo, name)


def copy_file(repo: Repo, root: Path, path: str, name: str) -> None:
    """Copy one file of a worktree to the folder `name`."""
    kept = _prepared(repo, name, None)
    (kept / path).parent.mkdir(parents=True, exist_ok=True)
    _seal(kept)
    files.copy(root / path, kept / path)


def _draft(kept: Path) -> Path:
    return kept.with_name(f".{kept.name}")


def discard_draft(repo: Repo, name: str) -> None:
    """Of a `copy` that was cut short. The originals are still there."""
    draft = _draft(folder(repo, name))
    files.remove(draft, within=draft.parent)


def _prepared(repo: Repo, name: str, note: Note | None) -> Path:
    kept = folder(repo, name)
    kept.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    note_place(repo, kept.parent.parent)
    if not _note_path(repo.common, name).exists():
        write_note(repo, name, note or Note())
    return kept


def note_place(repo: Repo, home: Path) -> None:
    """Of the `_saved/` in a folder for worktrees, if it has one."""
    place = home / "_saved"
    if place.is_dir() and place not in _noted_places(repo):
        with (repo.common / _PLACES).open("ab") as listed:
            listed.write(os.fsencode(place) + b"\n")


def _seal(kept: Path) -> None:
    kept.chmod(0o700)
    os.utime(kept)  # it expires by this time


def discard(repo: Repo, name: str, only: files.Manifest | None = None) -> None:
    """Delete a folder of this repository's, or the listed part of it. Its note goes when nothing is left."""
    kept = folder(repo, name)
    if kept.exists():
        saved_at = kept.stat().st_mtime
        files.remove(kept, within=kept.parent, only=only)
        with suppress(FileNotFoundError):
            os.utime(kept, (saved_at, saved_at))
    if not kept.exists():
        files.remove(_note_path(repo.common, name), within=repo.common)


def _note_path(git_dir: Path, name: str) -> Path:
    return git_dir / _NOTES / f"{name}.json"


def read_note(repo: Repo, name: str) -> Note | None:
    try:
        return files.read_json(_note_path(repo.common, name), Note)
    except (FileNotFoundError, ValueError):  # without a note that can be read, the folder is never deleted
        return None


def write_note(repo: Repo, name: str, note: Note) -> None:
    files.write_json(_note_path(repo.common, name), replace(note, repository=str(repo.common)))


def is_ours(repo: Repo, name: str, note: Note | None) -> bool:
    """A fresh clone lacks the note. A copy has it, but leaves the folder to the original while that has it too."""
    if not note:
        return False
    writer = Path(note.repository)
    return not _note_path(writer, name).exists() or writer.samefile(repo.common)


def claim(repo: Repo, name: str) -> None:
    """Give a note to a folder from 0.2.0 or earlier. The caller has a saved ref that names it."""
    kept = existing(repo, name)
    if not kept or _note_path(repo.common, name).exists():
        return
    named = kept.parent.with_name(_OWNER_WITHOUT_NOTES)
    owner = Path(os.fsdecode(named.read_bytes())) if named.exists() else repo.common
    if not owner.exists() or owner.samefile(repo.common):
        write_note(repo, name, Note())


def every(repo: Repo) -> list[Path]:
    """All that lies where this repository saves, whoever put it there."""
    return [path for place in _places(repo) for path in sorted(place.glob("[!.]*"))]


def ours(repo: Repo) -> dict[Path, Note]:
    notes = {path: read_note(repo, path.name) for path in every(repo)}
    return {path: note for path, note in notes.items() if note and is_ours(repo, path.name, note)}


def records(repo: Repo) -> list[Path]:
    """What the git folder holds about the saved folders."""
    return [repo.common / _NOTES, repo.common / _PLACES]


def remove_if_empty(home: Path) -> None:
    """A folder for worktrees."""
    with suppress(OSError):
        (home / "_saved").rmdir()
    with suppress(OSError):
        if os.listdir(home) == [_OWNER_WITHOUT_NOTES]:
            files.remove(home / _OWNER_WITHOUT_NOTES, within=home)
        home.rmdir()


def _places(repo: Repo) -> list[Path]:
    return list(dict.fromkeys([worktrees.home(repo) / "_saved", *_noted_places(repo)]))


def _noted_places(repo: Repo) -> list[Path]:
    listed = repo.common / _PLACES
    return [Path(os.fsdecode(line)) for line in listed.read_bytes().splitlines()] if listed.exists() else []
