"""git's own merge, without touching any checkout."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from gitloop.errors import Blocked
from gitloop.git.cli import Git, GitError
from gitloop.git.repo import Repo
from gitloop.git.trees import ABSENT, Entry
from gitloop.git.worktree_files import attributes

_ABOUT_CONTENT = ("Auto-merging", "CONFLICT (contents)", "CONFLICT (binary)")


class Stages(NamedTuple):
    """A file that conflicts, as the merge base and the two sides have it."""

    base: Entry = ABSENT
    ours: Entry = ABSENT
    theirs: Entry = ABSENT


class Merged(NamedTuple):
    tree: str  # with conflict markers, if not clean
    clean: bool
    stages: dict[str, Stages]
    is_only_content: bool  # no conflict is about a deletion, a rename or a mode
    sides: tuple[str, str]  # our commit and theirs

    @property
    def conflicts(self) -> list[str]:
        return list(self.stages)


def merge(repo: Repo, git: Git, ours: str, theirs: str) -> Merged:
    """Merge attributes and drivers come from the worktree that `git` runs in."""
    git = git.using("merge.conflictStyle=diff3")
    done = git.run("merge-tree", "--write-tree", "-z", ours, theirs, check=False)
    files, _, messages = os.fsdecode(done.stdout).partition("\0\0")
    tree, *conflicted = files.removesuffix("\0").split("\0")
    if done.returncode in (0, 1) and tree:
        is_only_content = all(kind in _ABOUT_CONTENT for kind in _kinds(messages))
        return Merged(tree, done.returncode == 0, stages_of(conflicted), is_only_content, (ours, theirs))
    if repo.is_shallow and not repo.merge_base(ours, theirs):
        message = "This shallow clone lacks the commit where the two branches part, so git can't merge them."
        raise Blocked("git-failed", message, "git fetch --unshallow")
    raise GitError("merge-tree", done.stderr)


def stages_of(lines: list[str]) -> dict[str, Stages]:
    """From lines as `ls-files -u` prints them."""
    found: dict[str, Stages] = {}
    for line in lines:
        summary, _, path = line.partition("\t")
        mode, oid, stage = summary.split()
        side = Stages._fields[int(stage) - 1]
        found[path] = found.get(path, Stages())._replace(**{side: Entry(mode, oid)})
    return found


def _kinds(messages: str) -> Iterator[str]:
    """Each message is a number of paths, those paths, its kind and its text. Advice on submodules may follow."""
    fields = messages.split("\0")
    while fields[0].isdigit():
        paths = int(fields[0])
        yield fields[paths + 1]
        fields = fields[paths + 3 :]


def merge_trees(repo: Repo, git: Git, base: str, ours: str, theirs: str) -> Merged:
    """Apply the change from `base` to `theirs` on `ours`. git 2.39 has no --merge-base, so the history is made up."""
    root = repo.scratch_commit(base)
    return merge(repo, git, repo.scratch_commit(ours, root), repo.scratch_commit(theirs, root))


def has_merge_attribute(git: Git, path: str) -> bool:
    """Whether .gitattributes says how to merge the file, or that it is binary."""
    return any(driver not in ("unspecified", "set", "text") for _, driver in attributes(git, [path], "merge"))


def with_union_merge(git: Git, paths: list[str]) -> set[str]:
    """Those for which .gitattributes has git keep the lines of both sides."""
    return {path for path, driver in attributes(git, paths, "merge") if driver == "union"}
