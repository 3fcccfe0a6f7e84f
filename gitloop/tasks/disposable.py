"""Which files of a task's worktree can be had again, and so need not be saved."""

from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct, field

from gitloop import files
from gitloop.files import FOLDER, Manifest
from gitloop.git import clearing, ignore_lists, submodules, trees, worktree_files
from gitloop.git.keeping import Installs, Note
from gitloop.git.repo import Repo
from gitloop.git.trees import Entry
from gitloop.git.worktrees import Worktree
from gitloop.policy.values import matcher
from gitloop.tasks import installs, markers, scripts
from gitloop.tasks.record import Task


class Plan(Struct):
    """For a worktree's removal. With no plan, everything is saved."""

    to_delete: Manifest = {}
    note: Note = field(default_factory=Note)  # of the rest


def plan(repo: Repo, task: Task, worktree: Worktree, found: Manifest, in_git: Mapping[str, Entry]) -> Plan:
    """`found` is all that is there: git's own lists leave out a `.git`, and what lies in a folder that is a gitlink."""
    root = worktree.path
    checkouts = [each for each, _ in submodules.checked_out(worktree, repo.common) if (each.path / ".git").is_file()]
    as_checked_out = markers.checked_out(worktree)
    can_go = _held(worktree, root, in_git, found, as_checked_out)
    for checkout in checkouts:
        can_go |= _held(checkout, root, trees.entries_through(checkout.git, "HEAD"), found, as_checked_out)
    can_go |= _unchanged_copies(repo, task, root, found.keys() - can_go)
    must_stay = {name for name, signature in found.items() if signature != FOLDER} - can_go
    if not must_stay:
        return Plan(found)

    # Other empty folders stay with what is saved: a database's data may be useless without them.
    can_go = trees.with_folders(can_go)
    # Part of a repository is useless, so one that holds anything to save is saved whole.
    repositories = {name for name in found if found[name] == FOLDER and installs.is_repository(name, found)}
    repositories -= {str(checkout.path.relative_to(root)) for checkout in checkouts}
    prefixes = tuple(f"{name}/" for name in repositories)
    to_delete = {name: found[name] for name in found if name in can_go and not name.startswith(prefixes)}
    to_save = {name: signature for name, signature in found.items() if name not in to_delete}
    guessed = guess_installs(repo, task, worktree, to_save, trees.with_folders(in_git) | can_go)
    ignored = worktree_files.ignored(worktree) if ignore_lists.has_one(worktree) else []
    return Plan(to_delete, Note(installs=guessed, is_of_removal=True, ignored=ignored))


def guess_installs(repo: Repo, task: Task, worktree: Worktree, to_save: Manifest, tracked: set[str]) -> Installs:
    is_kept = matcher(scripts.config_for(repo, task).keep)
    return installs.guess(to_save, tracked, markers.provisioned(worktree, task), is_kept)


def _held(
    checkout: Worktree, root: Path, entries: Mapping[str, Entry], found: Manifest, as_checked_out: Manifest
) -> set[str]:
    """Of a worktree or one of its submodules, as paths from `root`. Only files written since the checkout are read."""
    prefix = "" if checkout.path == root else f"{checkout.path.relative_to(root)}/"
    present = {name: entry for name, entry in entries.items() if found.get(prefix + name, FOLDER) != FOLDER}
    written = {
        name: each for name, each in present.items() if found[prefix + name] != as_checked_out.get(prefix + name)
    }
    held = (present.keys() - written.keys()) | clearing.held(checkout, written)
    return {prefix + name for name in (".git", *held)}


def _unchanged_copies(repo: Repo, task: Task, root: Path, names: set[str]) -> set[str]:
    """What `copy` brought, while the original is still there and the same."""
    originals = scripts.copies(repo, task).paths
    copies = ((name, originals[name].resolve()) for name in names & originals.keys())
    return {
        name for name, path in copies if not path.is_relative_to(root.resolve()) and files.is_same(path, root / name)
    }
