"""Which files of a task's worktree can go without loss. All the others are saved."""

import os
from collections.abc import Collection
from pathlib import Path

from gitloop import files
from gitloop.files import Manifest
from gitloop.git import snapshot, submodules, trees, worktrees
from gitloop.git.cli import nul_joined
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.policy.values import matcher
from gitloop.tasks import markers, scripts
from gitloop.tasks.record import Task

_CACHE_FOLDERS = ("node_modules", "__pycache__")
_CACHE_TAG = b"Signature: 8a477f597d28d172789f06886806bc55"  # the Cache Directory Tagging Specification


def inventory(worktree: Worktree) -> Manifest:
    """Everything there. git's own lists leave out a `.git`, and all that lies in a folder which it has as a gitlink."""
    return files.manifest(worktree.path, os.listdir(worktree.path))


def choose(repo: Repo, task: Task, worktree: Worktree, found: Manifest, in_git: Collection[str]) -> Manifest:
    """Those of `found` that can go: what git holds, what is still as `copy` and `setup` made it, and caches."""
    made = markers.provisioned(worktree, task)
    made |= _caches(worktree.path, found, in_git, scripts.config_for(repo, task).keep)
    root = worktree.path
    checkouts = [each for each, _ in submodules.checked_out(worktree, repo.common) if (each.path / ".git").is_file()]
    stored = {".git", *in_git} - _filtered(worktree, in_git)
    stored.update(name for checkout in checkouts for name in _tracked_in(checkout, root))
    found_files = {name for name, signature in found.items() if signature != files.FOLDER}
    can_go = {name for name in found_files if made.get(name) == found[name]}
    can_go |= {name for name in found_files & stored if snapshot.git_can_read(root / name)}
    must_stay = found_files - can_go
    if not must_stay:
        return found

    # Other empty folders stay with what is saved: a database's data may be useless without them.
    folders = trees.with_folders(can_go) | made.keys()
    can_go |= folders & (found.keys() - found_files)
    # Part of a repository is useless, so one that holds anything to save is saved whole.
    repositories = {root / name for name in trees.with_folders(must_stay) if files.is_repository(root / name)}
    repositories -= {checkout.path for checkout in checkouts}
    prefixes = tuple(f"{path.relative_to(root)}/" for path in repositories)
    return {name: found[name] for name in can_go if not name.startswith(prefixes)}


def others(found: Manifest, chosen: Manifest) -> Manifest:
    """Those that must be saved."""
    return {name: signature for name, signature in found.items() if name not in chosen}


def _caches(root: Path, found: Manifest, in_git: Collection[str], keep: list[str]) -> Manifest:
    """What a build makes again: all that `keep` names, and folders that are plainly caches. Never a repository."""
    is_kept = matcher(keep)
    tracked = trees.with_folders(in_git)
    is_cached = {"": False}  # by folder
    in_repository = set()
    caches = {}
    for name, signature in found.items():  # parents first
        parent = name.rpartition("/")[0]
        if signature != files.FOLDER:
            can_go = is_cached[parent] or is_kept(name)
        else:
            if parent in in_repository or f"{name}/.git" in found or _is_bare_repository(name, found):
                in_repository.add(name)
            can_go = is_cached[name] = name not in tracked and (is_cached[parent] or _is_cache(root, name, found))
            can_go = can_go or is_kept(f"{name}/")
        if can_go and name not in tracked and not {name, parent} & in_repository:
            caches[name] = signature
    return caches


def _is_bare_repository(folder: str, found: Manifest) -> bool:
    return all(f"{folder}/{name}" in found for name in ("HEAD", "objects", "refs"))


def _is_cache(root: Path, folder: str, found: Manifest) -> bool:
    if folder.rpartition("/")[2] in _CACHE_FOLDERS or f"{folder}/pyvenv.cfg" in found:
        return True
    tag = root / folder / "CACHEDIR.TAG"
    is_tagged = f"{folder}/CACHEDIR.TAG" in found and tag.is_file() and os.access(tag, os.R_OK)
    return is_tagged and tag.read_bytes().startswith(_CACHE_TAG)


def _tracked_in(submodule: Worktree, root: Path) -> list[str]:
    unseen = {*worktrees.unwatched(submodule.git), *worktrees.modified(submodule)}
    names = [".git", *(name for name in submodule.git.fields("ls-files", "-z") if name not in unseen)]
    return [str(submodule.path.relative_to(root) / name) for name in names]


def _filtered(worktree: Worktree, names: Collection[str]) -> set[str]:
    """Files of which git holds less than is there, such as notebooks whose output a clean filter strips."""
    answers = worktree.git.fields("check-attr", "-z", "--stdin", "filter", input=nul_joined(list(names)))
    drivers = zip(answers[::3], answers[2::3], strict=True)
    filtered = [name for name, driver in drivers if driver not in ("unspecified", "unset", "lfs")]
    return {name for name in filtered if _differs_from_checkout(worktree, name)}


def _differs_from_checkout(worktree: Worktree, name: str) -> bool:
    path = worktree.path / name
    if path.is_symlink() or not os.access(path, os.R_OK) or not path.is_file():
        return False
    return worktree.git.run("cat-file", "--filters", f"HEAD:{name}", check=False).stdout != path.read_bytes()
