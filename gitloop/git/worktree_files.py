"""Ask git about a worktree's files: which are untracked, ignored, modified or in conflict."""

import os
from collections.abc import Collection

from gitloop.git import trees
from gitloop.git.cli import Git, nul_joined
from gitloop.git.worktrees import Worktree


def untracked(worktree: Worktree, *options: str) -> list[str]:
    """What git doesn't track here. A folder with no tracked file stands for all that is in it."""
    return [name.removesuffix("/") for name in worktree.git.fields("ls-files", "-z", "-o", "--directory", *options)]


def ignored(worktree: Worktree) -> list[str]:
    listed = worktree.git.run("ls-files", "-z", "-o", "-i", "--exclude-standard", "--directory").stdout
    # That also lists a folder which merely holds nothing else so far.
    matched = worktree.git.fields("check-ignore", "-z", "--stdin", input=listed, check=False) if listed else []
    return [name.removesuffix("/") for name in matched]


def modified(worktree: Worktree) -> list[str]:
    """All that `git status` lists."""
    options = ("--porcelain", "-z", "--no-renames", "--untracked-files=normal", "--ignore-submodules=none")
    listed = worktree.git.fields("status", *options)
    untouched = unnormalised(worktree.git, [field[3:] for field in listed if field.startswith(" M")])
    return [field[3:] for field in listed if field[3:] not in untouched]


def unnormalised(git: Git, names: Collection[str]) -> set[str]:
    """Of files that git calls modified, those that are byte for byte as staged.

    They were committed before an attribute such as `text`, so adding them again would change them.
    """
    paths = [
        name for name in names if "\n" not in name and (git.cwd / name).is_file() and not (git.cwd / name).is_symlink()
    ]
    converted = {name for name, value in attributes(git, paths, "text", "eol", "filter") if value != "unspecified"}
    wanted = [name for name in paths if name in converted and os.access(git.cwd / name, os.R_OK)]
    if not wanted:
        return set()
    fields = git.fields("diff-files", "-z", "--raw", "--no-abbrev")
    changes = map(trees.file_diff, fields[::2], fields[1::2])
    staged = {name: before.oid for name, before, after in changes if before.mode == after.mode}
    asked = b"".join(os.fsencode(git.cwd / name) + b"\n" for name in wanted)
    oids = git.text("hash-object", "--no-filters", "--stdin-paths", input=asked).split()
    return {name for name, oid in zip(wanted, oids, strict=True) if staged.get(name) == oid}


def attributes(git: Git, paths: list[str], *names: str) -> list[tuple[str, str]]:
    """Each path with the value of each of these attributes."""
    answers = git.fields("check-attr", "-z", "--stdin", *names, input=nul_joined(paths)) if paths else []
    return list(zip(answers[::3], answers[2::3], strict=True))


def unmerged(git: Git) -> list[str]:
    return sorted({path for _, path in git.rows("ls-files", "-z", "-u")})


def unwatched(git: Git) -> list[str]:
    """Files marked skip-worktree or assume-unchanged, whose edits git doesn't see."""
    return [field[2:] for field in git.fields("ls-files", "-z", "-v") if field[0] == "S" or field[0].islower()]
