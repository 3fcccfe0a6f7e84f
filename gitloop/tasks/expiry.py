"""When saved files go. It is the only time that gitloop deletes what may be a user's."""

import os
import shutil
import time
from contextlib import nullcontext, suppress
from pathlib import Path

from msgspec.structs import replace

from gitloop import files, progress
from gitloop.git import clearing, keeping, trees
from gitloop.git.keeping import Installs, Note
from gitloop.git.repo import Repo
from gitloop.process import locks
from gitloop.tasks import saved
from gitloop.tasks.record import TASKS
from gitloop.tasks.saved import SAVED

KEPT_DAYS = 30
INSTALL_DAYS = 1
INSTALL_BYTES = 2 << 30
_DAY = 86400


def lock(repo: Repo) -> Path:
    """Held while saved files are deleted, or restored."""
    return repo.lock("saved")


def expire(repo: Repo, *, dry_run: bool, purge: bool) -> dict[Path, int]:
    """Returns the bytes that go, by path. `purge` takes them however new they are.

    A folder that holds a repository holds commits, and never goes.
    """
    with nullcontext() if dry_run else locks.hold(lock(repo)):
        with suppress(OSError):  # a dry run works in a read-only repository too
            for work in SAVED.all(repo).values():
                keeping.claim(repo, work.folder_name)
        folders = _idle(repo)
        due = list(folders) if purge else _with_installs_due(folders)
        expired = {}
        for folder, note in folders.items():
            installs = install_files(folder, note.installs) if folder in due else {}
            if (purge or _age(folder) > KEPT_DAYS) and not holds_a_repository(folder, note):
                expired[folder] = files.size(folder)
                if not dry_run:
                    keeping.discard(repo, folder.name)
            elif installs:
                expired |= {folder / root: _bytes(installs, root) for root in note.installs.roots}
                if not dry_run:
                    delete_installs(repo, folder, note)
        return expired


def expire_installs(repo: Repo) -> None:
    """After each removal, so that nobody has to run `gc` for a night of tasks to fit on the disk."""
    with locks.attempt(lock(repo)) as is_free:
        folders = _idle(repo) if is_free else {}
        due = _with_installs_due(folders)
        for folder in due:
            delete_installs(repo, folder, folders[folder])
            progress.say(f"Deleted the installs saved in {folder}, which have expired")
    if due:
        saved.forget_empty(repo)


def _idle(repo: Repo) -> dict[Path, Note]:
    """This repository's folders, but for those that a command is working on."""
    folders = keeping.ours(repo)
    tasks = [task for task in TASKS.all(repo).values() if task.state != "ready" or task.saved] if folders else []
    busy = tuple(f"{(task.saved or task.name).partition('/')[0]}-" for task in tasks)
    return {
        folder: note
        for folder, note in folders.items()
        if not folder.name.startswith(busy) and not clearing.is_rewriting(repo, folder.name)
    }


def _with_installs_due(folders: dict[Path, Note]) -> list[Path]:
    """Those of the last removal always get their day, however large they are: it may have been a mistake."""
    with_installs = (folder for folder, note in folders.items() if note.installs.roots)
    newest_first = sorted(with_installs, key=lambda folder: (not folders[folder].is_of_removal, _age(folder)))
    if not newest_first:
        return []
    room = min(INSTALL_BYTES, shutil.disk_usage(newest_first[0]).free)
    due = []
    for place, folder in enumerate(newest_first):
        installs = folders[folder].installs
        room -= installs.bytes
        if (room < 0 and place > 0) or _age(folder) >= INSTALL_DAYS or installs.is_expiring:
            due.append(folder)
    return due


def _age(folder: Path) -> float:
    """In days."""
    return (time.time() - folder.lstat().st_mtime) / _DAY


def delete_installs(repo: Repo, folder: Path, note: Note) -> None:
    keeping.write_note(repo, folder.name, replace(note, installs=replace(note.installs, is_expiring=True)))
    keeping.discard(repo, folder.name, install_files(folder, note.installs))
    if folder.exists():
        keeping.write_note(repo, folder.name, replace(note, installs=Installs()))


def install_files(folder: Path, installs: Installs) -> files.Manifest:
    """With the folders that lead to them, which go only if they are empty then."""
    spared = files.inventory(folder, installs.spared)
    roots = [root for root in installs.roots if os.path.lexists(folder / root)]
    above = dict.fromkeys(trees.with_folders(roots) - set(roots), files.FOLDER)
    # A manifest, since deleting one of two hard links would make the other seem changed.
    return above | {name: each for name, each in files.manifest(folder, roots).items() if name not in spared}


def _bytes(listed: files.Manifest, root: str) -> int:
    return sum(each[0] for name, each in listed.items() if each and f"{name}/".startswith(f"{root}/"))


def holds_a_repository(folder: Path, note: Note) -> bool:
    """Apart from one that is among its installs."""
    rest = files.inventory(folder).keys() - install_files(folder, note.installs).keys()
    return any(files.is_repository(folder / name) for name in ("", *rest))
