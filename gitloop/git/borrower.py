"""Make a repository that shows what a worktree's does, and shares nothing with it that git would write to.

It borrows the objects, and has copies of the refs, the config and the index. The files are written here, since
`git clone --shared` would take far longer, and would rename the branches and leave the config out.
"""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from gitloop.git import config_file, ref_listing
from gitloop.git.config_file import Setting
from gitloop.git.worktrees import Worktree

# git-crypt's keys and transcrypt's scripts are there for their filters.
_COPIED = ("shallow", "info/attributes", "info/exclude", "info/grafts", "git-crypt", "crypt")
_PRIVATE_REFS = (b"refs/stash ", b"refs/gitloop/", b"refs/bisect/", b"refs/worktree/", b"refs/rewritten/")
# These say how the lender is stored, lead back into it, or set its hooks.
_LEFT_OUT = re.compile(
    r"core\.(repositoryformatversion|bare|worktree|sparsecheckout(cone)?)|index\.sparse"
    r"|extensions\.(?!partialclone$).*|include(if)?\..*|hook\..*"
)


def make(lender: Worktree, common: Path, git_dir: Path) -> None:
    """`common` holds the lender's objects. `git_dir` is empty, and becomes the borrower's, with a detached HEAD."""
    for folder in ("objects/info", "objects/pack", "refs/heads", "refs/tags", "info", "hooks"):
        (git_dir / folder).mkdir(parents=True)
    _borrow(git_dir, common / "objects")
    for name in _COPIED:
        _copy(common / name, git_dir / name)
    for index in (lender.git_dir / "index", *lender.git_dir.glob("sharedindex.*")):
        _copy(index, git_dir / index.name)
    _copy_refs(lender, common, git_dir)
    _copy_config(lender, common, git_dir)


def _borrow(git_dir: Path, objects: Path) -> None:
    with (git_dir / "objects/info/alternates").open("ab") as alternates:
        alternates.write(os.fsencode(objects) + b"\n")


def _copy(source: Path, copy: Path) -> None:
    """With its time, by which git spots a file that was edited in the same second as the index."""
    with suppress(FileNotFoundError):
        (shutil.copytree if source.is_dir() else shutil.copy2)(source, copy)


def _copy_refs(lender: Worktree, common: Path, git_dir: Path) -> None:
    packed = []
    for line in ref_listing.lines(lender.git, common, lender.git_dir / "gitloop-refs"):
        if line.startswith(_PRIVATE_REFS):
            continue
        name, oid, leads_to = line.split(b" ")
        if leads_to:
            loose = git_dir / os.fsdecode(name)
            loose.parent.mkdir(parents=True, exist_ok=True)
            loose.write_bytes(b"ref: %s\n" % leads_to)
        else:
            packed.append(b"%s %s\n" % (oid, name))
    (git_dir / "packed-refs").write_bytes(b"".join(packed))
    head = lender.git.text("rev-parse", "HEAD") if lender.branch else lender.parked("HEAD")
    (git_dir / "HEAD").write_text(f"{head}\n")


def _copy_config(lender: Worktree, common: Path, git_dir: Path) -> None:
    seen = config_file.read(lender.git)
    settings = [each for each in seen if each.is_local]
    if any(each.key.startswith("includeif.") and not each.is_local for each in seen):
        settings = _unseen_from(Worktree(lender.path, git_dir), seen) + settings
    settings = [each for each in settings if not _LEFT_OUT.fullmatch(each.key)]
    settings = _with_own_hooks(settings, seen, lender.path, git_dir)
    if storage := config_file.values(seen, "lfs.storage"):
        _borrow_lfs(git_dir, common / (storage[-1] or "lfs"))
        settings.append(Setting("lfs.storage", "lfs"))
    own = {
        "core.repositoryformatversion": "0",
        "core.bare": "false",
        "gc.auto": "0",
        "maintenance.auto": "false",
        "loop.worktrees": str(git_dir / "gitloop-worktrees"),
    }
    (git_dir / "config").write_bytes(config_file.encode([*settings, *(Setting(*each) for each in own.items())]))


def _unseen_from(borrower: Worktree, seen: list[Setting]) -> list[Setting]:
    """What the global config includes on a condition that only the lender meets, such as an identity for its folder."""
    there = config_file.read(borrower.git)
    outer = [each for each in seen if not each.is_local]
    return [each for each in outer if config_file.values(there, each.key) != config_file.values(outer, each.key)]


def _with_own_hooks(settings: list[Setting], seen: list[Setting], root: Path, git_dir: Path) -> list[Setting]:
    """A tool that installs hooks writes them to core.hooksPath, so that may not lead out of the worktree."""
    paths = [each for each in seen if each.key == "core.hookspath"]
    if not paths or (root / os.path.expanduser(paths[-1].value or "")).resolve().is_relative_to(root):
        return settings
    others = [each for each in settings if each.key != "core.hookspath"]
    if all(each.is_local for each in paths):
        return others  # unset where that will do: `pre-commit install` refuses any value
    return [*others, Setting("core.hookspath", str(git_dir / "hooks"))]


def _borrow_lfs(git_dir: Path, storage: Path) -> None:
    """git-lfs reads from the `lfs` beside each borrowed object store, whatever the lender's lfs.storage says."""
    (git_dir / "lfs-lender/objects").mkdir(parents=True)
    (git_dir / "lfs-lender/lfs").symlink_to(storage)
    _borrow(git_dir, git_dir / "lfs-lender/objects")
