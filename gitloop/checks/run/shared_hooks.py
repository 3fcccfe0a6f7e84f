"""All worktrees share git's hooks. A setup that installs some, as lefthook's does, would point them into its own."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from gitloop import files, progress
from gitloop.errors import listing
from gitloop.git import keeping
from gitloop.git.repo import Repo
from gitloop.process import locks, signals


class _Hook(msgspec.Struct):
    content: bytes  # or where it leads
    mode: int


class _Hooks(msgspec.Struct):
    by_name: dict[str, _Hook]
    settings: bytes  # as `git config -z` lists them


def note_path(repo: Repo) -> Path:
    """It holds the hooks as they were before the first of the setups that are running."""
    return repo.live / "hooks-before-setup"


@contextmanager
def left_as_they_were(repo: Repo) -> Iterator[None]:
    try:
        with locks.share(repo.lock("setups"), alone=False):
            with locks.hold(repo.lock("hooks")):
                if not note_path(repo).exists():
                    files.write_atomically(note_path(repo), msgspec.msgpack.encode(_read(repo)))
            try:
                yield
            finally:
                with signals.uninterrupted(), locks.hold(repo.lock("hooks")):
                    _put_back(repo)
    finally:
        finish(repo)


def finish(repo: Repo) -> None:
    """Once no setup is running. Also after a crash."""
    with locks.attempt(repo.lock("setups"), sign=False) as is_idle:
        if is_idle:
            _put_back(repo)
            files.remove(note_path(repo), within=repo.live)


def _read(repo: Repo) -> _Hooks:
    by_name = {}
    for path in (repo.common / "hooks").glob("*"):
        if path.is_symlink() or path.is_file():
            content = os.fsencode(os.readlink(path)) if path.is_symlink() else path.read_bytes()
            by_name[path.name] = _Hook(content, path.lstat().st_mode)
    listed = repo.git.run("config", "--local", "-z", "--get-regexp", r"^(core\.hookspath|hook\..*)$", check=False)
    return _Hooks(by_name, listed.stdout)


def _put_back(repo: Repo) -> None:
    if not note_path(repo).exists():
        return
    before = msgspec.msgpack.decode(note_path(repo).read_bytes(), type=_Hooks)
    now = _read(repo)
    changed = sorted(name for name in before.by_name | now.by_name if before.by_name.get(name) != now.by_name.get(name))
    saved = keeping.new_name("hooks")
    for name in changed:
        path = repo.common / "hooks" / name
        if name in now.by_name:  # a person may have written it meanwhile
            keeping.keep(repo, path, saved, inside=name)
        hook = before.by_name.get(name)
        if hook and stat.S_ISLNK(hook.mode):
            path.symlink_to(os.fsdecode(hook.content))
        elif hook:
            files.write_atomically(path, hook.content)
            path.chmod(stat.S_IMODE(hook.mode))
    if before.settings != now.settings:
        _set(repo, now.settings, before.settings)
        changed.append("their settings")
    if changed:
        progress.warn(f"Setup changed the hooks that all worktrees share, which are now put back: {listing(changed)}")


def _set(repo: Repo, present: bytes, wanted: bytes) -> None:
    def entries(listed: bytes) -> list[tuple[str, str]]:
        return [entry.partition("\n")[::2] for entry in os.fsdecode(listed).split("\0")[:-1]]

    with locks.hold(repo.lock("worktrees")):  # as for any write to git's config
        for key in dict(entries(present)):
            repo.git.run("config", "--local", "--unset-all", key)
        for key, value in entries(wanted):
            repo.git.run("config", "--local", "--add", key, value)
