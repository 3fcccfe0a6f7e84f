"""Refs that lead to missing objects, as `git gc --prune=now` beside a write, or a power cut, can leave."""

import re
from collections.abc import Collection, Iterator
from itertools import count, takewhile

from gitloop import files
from gitloop.git import ref_listing, reflogs, refs, reftable
from gitloop.git.cli import revision_lines
from gitloop.git.libgit2 import written
from gitloop.git.notes import Notes, differences
from gitloop.git.repo import EMPTY, Repo

NOTES = "refs/notes/gitloop/"
_FOLDERS = ("refs/gitloop/", NOTES, "refs/heads/")


def broken_refs(repo: Repo) -> list[str]:
    """Of gitloop's own refs and the branches."""
    values = _values(repo)
    branches = [oid for name, oid in values.items() if name.startswith("refs/heads/") and repo.is_commit(oid)]
    own = {name: oid for name, oid in values.items() if oid not in branches}
    if is_whole(repo, own.values(), branches):
        return []
    return sorted(name for name, oid in own.items() if not is_whole(repo, [oid], branches))


def _values(repo: Repo) -> dict[str, str]:
    read = reftable.refs if repo.has_reftable else ref_listing.from_files
    values = (each for folder in _FOLDERS for each in read(repo.common, folder).items())
    return {name: value for name, value in values if not value.startswith("ref: ")}


def is_whole(repo: Repo, oids: Collection[str], known: Collection[str] = ()) -> bool:
    """Whether every object is there that these lead to and the `known` commits don't."""
    if not all(map(repo.has, oids)):
        return False
    asked = revision_lines(oids, known)
    return not repo.git.run("rev-list", "--objects", "--quiet", "--stdin", input=asked, check=False).returncode


def is_missing_object(repo: Repo, error: Exception) -> bool:
    """Whether it is libgit2's complaint about an object that isn't there."""
    import pygit2

    named = re.findall(r"\b[0-9a-f]{40}\b", str(error))
    if isinstance(error, KeyError | pygit2.GitError) and not all(map(repo.has, named)):
        return True
    return isinstance(error, pygit2.GitError) and "invalid object specified" in str(error)


def delete(repo: Repo, name: str) -> None:
    # git refuses to touch a file that it can't read as a ref.
    if not repo.has_reftable and not repo.has(_values(repo).get(name, "")):
        files.remove(repo.common / name, within=repo.common / "refs")
    refs.write(repo, name, None)


def readable_part(repo: Repo, tree: str) -> str | None:
    """The tree without the files and folders that are missing."""
    from pygit2 import Tree

    if not repo.has(tree):
        return None
    builder = repo.objects.TreeBuilder()
    for entry in repo.objects[tree].peel(Tree):
        oid = readable_part(repo, str(entry.id)) if entry.type_str == "tree" else str(entry.id)
        if oid and (entry.type_str == "commit" or repo.has(oid)):
            builder.insert(entry.name or "", oid, entry.filemode)
    return str(written(builder.write))


def rebuild_notes(repo: Repo, name: str) -> int:
    """From the newest whole state that the reflog knows, and all that can be read of later ones. Returns the lines."""
    salvaged: list[tuple[str, bytes]] = []
    whole = None
    for commit in filter(repo.is_commit, _states(repo, name)):
        if is_whole(repo, [commit]):
            whole = commit
            break
        if tree := readable_part(repo, repo.tree(commit)):
            _, lines = differences(repo, tree, EMPTY)
            salvaged += lines
    if whole:
        if repo.has_reftable:
            refs.write(repo, name, whole)
        else:  # `update-ref` can't replace a garbled file
            files.write_atomically(repo.common / name, f"{whole}\n".encode())
        repo.git.run("reflog", "expire", "--expire=all", name)  # or `git fsck` would go on naming the lost commits
    else:
        delete(repo, name)
    notes = Notes(repo, name.removeprefix(NOTES))
    notes.extend(salvaged)
    return sum(len(lines) for _, lines in notes.all())


def _states(repo: Repo, name: str) -> Iterator[str]:
    """What the ref has pointed to, newest first."""
    yield _values(repo).get(name, "")  # there may be no reflog
    if repo.has_reftable:
        # `git log -g` dies if the newest commit is missing. `rev-parse` reads no object.
        logged = (repo.git.text("rev-parse", "-q", "--verify", f"{name}@{{{age}}}", check=False) for age in count())
        yield from takewhile(bool, logged)
    else:
        yield from (entry.commit for entry in reflogs.read(repo, name))
