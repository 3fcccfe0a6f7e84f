"""Read, compare and splice trees."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from gitloop.git.cli import Git
from gitloop.git.repo import EMPTY, Repo

EXECUTABLE = "100755"
SYMLINK = "120000"
SUBMODULE = "160000"
_RAW = ("-r", "-z", "--no-renames", "--ignore-submodules=none")


class Entry(NamedTuple):
    mode: str
    oid: str


ABSENT = Entry("000000", "0" * 40)


class FileDiff(NamedTuple):
    path: str
    before: Entry
    after: Entry

    @property
    def added(self) -> bool:
        return self.before == ABSENT


def before(repo: Repo, commit: str) -> str:
    """What a commit's change is measured from."""
    return repo.first_parent(commit) or EMPTY


def changes(repo: Repo, old: str, new: str, *within: str) -> list[FileDiff]:
    """A rename is a deletion and an addition, so that both of its paths are judged."""
    if all(map(repo.has, (old, new))):
        return list(_known_changes(repo, repo.tree(old), repo.tree(new), within))
    return _changes(repo, old, new, within)


def _changes(repo: Repo, old: str, new: str, within: tuple[str, ...]) -> list[FileDiff]:
    fields = repo.git.fields("diff-tree", *_RAW, old, new, "--", *within)
    return list(map(file_diff, fields[::2], fields[1::2]))


def file_diff(summary: str, path: str) -> FileDiff:
    old_mode, new_mode, old_oid, new_oid, _ = summary[1:].split()
    return FileDiff(path, Entry(old_mode, old_oid), Entry(new_mode, new_oid))


_known_changes = lru_cache(256)(_changes)  # a landing asks about the same trees several times


def changes_of(repo: Repo, commits: list[str]) -> dict[str, list[FileDiff]]:
    """Of each commit, from its first parent, with one start of git."""
    asked = "".join(f"{commit} {repo.parents(commit)[0]}\n" for commit in commits).encode()
    fields = iter(repo.git.fields("diff-tree", "--stdin", *_RAW, input=asked))
    found: dict[str, list[FileDiff]] = {commit: [] for commit in commits}
    commit = ""
    for field in fields:
        if field.startswith(":"):
            found[commit].append(file_diff(field, next(fields)))
        else:
            commit = field
    return found


def in_order(files: Iterable[FileDiff]) -> list[FileDiff]:
    """As git lists them, and without those that stay the same."""
    return sorted((file for file in files if file.before != file.after), key=lambda file: os.fsencode(file.path))


def changed_paths(repo: Repo, old: str, new: str) -> list[str]:
    return [change.path for change in changes(repo, old, new)]


def with_folders(paths: Iterable[str]) -> set[str]:
    return {path.rsplit("/", depth)[0] for path in paths for depth in range(path.count("/") + 1)}


def renames(repo: Repo, old: str, new: str) -> dict[str, str]:
    """Former names, by the new ones."""
    fields = repo.git.fields("diff-tree", "-r", "-z", "-M", "-l2000", "--diff-filter=R", "--name-status", old, new)
    return dict(zip(fields[2::3], fields[1::3], strict=True))


def entries(repo: Repo, tree: str, *paths: str) -> dict[str, Entry]:
    """The files of a tree: all, or those at or below `paths`."""
    if paths:  # a landing asks this many times, and git takes 4 ms to start
        with suppress(KeyError):  # a partial clone lacks the tree
            return dict(
                pair for path in paths for pair in _below(repo, repo.tree(tree), "", path.strip("/").split("/"))
            )
    return entries_through(repo.git, tree, *paths)


def matching(repo: Repo, tree: str, counts: Callable[[str, Entry], bool]) -> list[tuple[str, Entry]]:
    """The files that count. A folder that an earlier call has read for the same function is not read again."""
    with suppress(KeyError):  # a partial clone lacks a tree
        return _matching(repo, repo.tree(tree), "", counts)
    return [(path, entry) for path, entry in entries(repo, tree).items() if counts(path, entry)]


@lru_cache(1 << 15)
def _matching(repo: Repo, tree: str, prefix: str, counts: Callable[[str, Entry], bool]) -> list[tuple[str, Entry]]:
    from pygit2 import Tree

    found = []
    for item in repo.objects[tree].peel(Tree):
        path = prefix + os.fsdecode(item.raw_name or b"")
        if item.type_str == "tree":
            found += _matching(repo, str(item.id), f"{path}/", counts)
        elif counts(path, entry := Entry(f"{item.filemode or 0:06o}", str(item.id))):
            found.append((path, entry))
    return found


def entries_through(git: Git, tree: str, *paths: str) -> dict[str, Entry]:
    """The same for any repository, such as a submodule."""
    listed = git.using(GIT_LITERAL_PATHSPECS="1").rows("ls-tree", "-r", "-z", "--full-tree", tree, *paths)
    return {path: Entry(mode, oid) for (mode, _, oid), path in listed}


def _below(repo: Repo, tree: str, prefix: str, parts: list[str]) -> Iterator[tuple[str, Entry]]:
    from pygit2 import Object, Tree

    folder = repo.objects[tree].peel(Tree)
    items: Iterable[Object] = folder
    if parts and parts[0].isascii() and parts[0].isprintable():  # which libgit2 can look up
        items = [folder[parts[0]]] if parts[0] and parts[0] in folder else []
    for item in items:
        name = os.fsdecode(item.raw_name or b"")
        if parts and name != parts[0]:
            continue
        if item.type_str == "tree":
            yield from _below(repo, str(item.id), f"{prefix}{name}/", parts[1:])
        elif len(parts) < 2:
            yield prefix + name, Entry(f"{item.filemode or 0:06o}", str(item.id))


def oid_at(repo: Repo, tree: str, path: str) -> str | None:
    """Of a file or a folder, without listing it."""
    from pygit2 import Tree

    found = repo.tree(tree)
    for part in path.split("/"):
        folder = repo.objects.get(found)
        if folder is None:  # a partial clone may lack it
            return repo.git.text("rev-parse", "-q", "--verify", f"{tree}:{path}", check=False) or None
        if not isinstance(folder, Tree) or part not in folder:
            return None
        found = str(folder[part].id)
    return found


def folders(repo: Repo, tree: str) -> list[str]:
    listed = repo.git.rows("ls-tree", "-r", "-d", "-z", "--full-tree", tree)
    return [path for (mode, _, _), path in listed if mode != SUBMODULE]


def read(repo: Repo, tree: str, path: str) -> bytes | None:
    entry = entries(repo, tree, path).get(path)
    return content(repo, entry.oid) if entry and entry.mode != SUBMODULE else None


def text_lines(repo: Repo, tree: str, path: str) -> list[str]:
    """As git counts them. A missing file is empty."""
    return (read(repo, tree, path) or b"").decode(errors="replace").split("\n")


def content(repo: Repo, oid: str) -> bytes:
    if repo.has(oid):
        return repo.objects[oid].read_raw()
    return repo.git.run("cat-file", "blob", oid).stdout


def size(repo: Repo, oid: str) -> int:
    """Without reading the object."""
    return repo.objects.odb.read_header(oid)[1] if repo.has(oid) else int(repo.git.text("cat-file", "-s", oid))


def blob(repo: Repo, data: bytes) -> str:
    return repo.write_object("blob", data)


@contextmanager
def private_index(git: Git) -> Iterator[tuple[Git, Path]]:
    """`git` with an index of its own, which starts out missing."""
    with TemporaryDirectory(prefix="gitloop-") as folder:
        index = Path(folder, "index")
        yield git.using("core.splitIndex=false", "index.sparse=false", GIT_INDEX_FILE=str(index)), index


def set_entries(git: Git, files: dict[str, Entry]) -> None:
    removals_first = sorted(files.items(), key=lambda item: item[1] != ABSENT)
    lines = b"".join(os.fsencode(f"{entry.mode} {entry.oid}\t{path}\0") for path, entry in removals_first)
    git.run("update-index", "-z", "--index-info", input=lines)


def with_entries(repo: Repo, tree: str, files: dict[str, Entry]) -> str:
    if not files:
        return repo.tree(tree)
    with private_index(repo.git.using("core.sparseCheckout=false")) as (git, _):
        git.run("read-tree", tree)
        set_entries(git, files)
        return git.text("write-tree", "--missing-ok")


def splice(repo: Repo, tree: str, source: str, paths: Collection[str]) -> str:
    """`tree`, with `paths` as they are in `source`."""
    wanted = set(paths)
    return with_entries(repo, tree, {c.path: c.after for c in changes(repo, tree, source) if c.path in wanted})
