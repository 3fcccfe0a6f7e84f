"""The one module that deletes, moves and copies files."""

import errno
import os
import shutil
import stat
import sys

import pytest

from gitloop import files


def test_nothing_is_deleted_through_a_link(home):
    home.write({"outside/mine": "x", "inside/a": "x"})
    (home.path / "inside/link").symlink_to("../outside")
    with pytest.raises(OSError, match="a link leads out"):
        files.remove(home.path / "inside/link/mine", within=home.path / "inside")
    files.remove(home.path / "inside", within=home.path)
    assert (home.has("inside"), home.has("outside/mine")) == (False, True)


def test_a_file_that_has_gone_has_changed(home):
    home.write({"a": "x"})
    listed = files.inventory(home.path, ["a"])
    home.write({"a": None})
    assert not files.is_unchanged(home.path, "a", listed)


def test_a_pipe_is_copied_without_being_opened(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    files.copy(tmp_path / "pipe", tmp_path / "copy")
    assert stat.S_ISFIFO((tmp_path / "copy").stat().st_mode)
    assert files.is_same(tmp_path / "pipe", tmp_path / "copy")


def test_a_move_never_overwrites(home):
    home.write({"from/clash/a": "ours", "from/b": "ours", "to/clash": "theirs"})
    files.move(home.path / "from", home.path / "to")
    files.copy(home.path / "from", home.path / "to")
    assert [home.read(name) for name in ("from/clash/a", "to/b", "to/clash")] == ["ours", "ours", "theirs"]
    with pytest.raises(FileNotFoundError):
        files.move(home.path / "missing", home.path / "anywhere")


def test_a_copy_that_differs_never_gets_its_name(home, monkeypatch):
    home.write({"from/a": "whole"})
    monkeypatch.setattr(shutil, "copy2", lambda _, copy: copy.write_text("wrong"))
    with pytest.raises(OSError, match="read back") as raised:
        files.copy(home.path / "from", home.path / "to")
    assert (raised.value.errno, os.listdir(home.path / "to")) == (errno.EIO, [])


WITHOUT_ROOT = """
from pathlib import Path
from gitloop import files
files.copy(Path("tree/unreadable"), Path("copy"))
files.remove(Path("tree/read-only/a"), within=Path("tree"))
assert Path("tree/read-only").stat().st_mode & 0o777 == 0o555
files.remove(Path("tree"), within=Path())
"""


def test_closed_files_and_folders_are_copied_and_deleted_without_root(home, needs):
    needs("bwrap")
    home.write({"tree/read-only/a": "x", "tree/closed/a": "x", "tree/unreadable": "mine", "script.py": WITHOUT_ROOT})
    home.sh("chmod 555 tree/read-only && chmod 0 tree/closed tree/unreadable")
    home.sh(f"bwrap --dev-bind / / --unshare-user --uid 1000 --cap-drop ALL {sys.executable} script.py")
    assert (home.has("tree"), home.sh("chmod 600 copy && cat copy").out) == (False, "mine")
