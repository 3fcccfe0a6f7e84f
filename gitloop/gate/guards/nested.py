"""Other repositories inside a change. Unless one is a submodule, a clone can't get its files."""

from collections.abc import Iterator
from pathlib import Path

from gitloop.errors import command, listing
from gitloop.gate.change import Change
from gitloop.gate.codes import Code
from gitloop.gate.guards.interface import MergedChange
from gitloop.gate.refusals import Rejected
from gitloop.git import keeping, submodules, trees, worktrees
from gitloop.git.repo import Repo
from gitloop.git.trees import FileDiff
from gitloop.tasks import naming

CODE = Code("nested-repository")


def guard(merged: MergedChange) -> Iterator[Rejected]:
    paths = _bare_gitlinks(merged.repo, merged.base, merged.tree, merged.diff)
    if paths:
        yield _refusal(merged.repo, merged.change, paths)


def _bare_gitlinks(repo: Repo, base: str, tree: str, diff: list[FileDiff]) -> list[str]:
    """Paths where the change leaves another repository's commit id, and no way for a clone to get its files."""
    paths = {file.path for file in diff if file.after.mode == trees.SUBMODULE}
    if any(file.path == ".gitmodules" for file in diff):
        declared = submodules.paths_in(repo, base)
        entries = trees.entries(repo, tree, *declared).items() if declared else ()
        paths |= {path for path, entry in entries if path in declared and entry.mode == trees.SUBMODULE}
    return sorted(paths - submodules.paths_in(repo, tree)) if paths else []


def _refusal(repo: Repo, change: Change, paths: list[str]) -> Rejected:
    steps = [change.cd_command(repo)]
    here = next(iter(worktrees.using(repo, change.branch)), None)
    if here and all((here.path / path / ".git").exists() for path in paths):
        steps += [
            *move_out_commands(repo, change, paths),
            command("git", "--literal-pathspecs", "add", "--", *paths),
            command("git", "commit", "-m", f"Add the files of {listing(paths)}"),
        ]
    return Rejected(CODE, describe(paths), paths, [" && ".join(steps)])


def describe(paths: list[str]) -> str:
    return (
        f"{listing(paths)} is a git repository of its own, so git records its commit id and none of its files. "
        "Move its .git folder out of the worktree and add its files, or make it a submodule"
    )


def move_out_commands(repo: Repo, change: Change, paths: list[str]) -> Iterator[str]:
    """Commands that keep each repository's history, where `gc` never deletes it."""
    folder = keeping.folder(repo, keeping.new_name(naming.nearest_name(change.name)))
    for path in paths:
        yield command("mkdir", "-p", folder / path)
        yield command("mv", "--", Path(path, ".git"), folder / path)
    yield command("git", "update-index", "--force-remove", "--", *paths)
