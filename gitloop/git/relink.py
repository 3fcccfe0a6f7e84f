"""Link a repository and gitloop's worktrees up again, after they were moved or copied.

A repository takes a folder that was its worktree. A copy of it takes only a folder that came along with the copy,
or one whose own repository no longer exists, as after a move to another file system.
`git worktree repair` won't do: in a copy of a repository, it takes the original's worktrees over.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, count
from pathlib import Path

from gitloop import files
from gitloop.errors import Blocked, command
from gitloop.git import ignore_lists, keeping, last_seen, mirror, worktrees
from gitloop.git.last_seen import LastSeen, identity
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.process import locks

_DRAFT = "_relinking"
_LEVELS_SEARCHED = 3


def repair(repo: Repo, also: Path | None = None) -> None:
    """Link up the worktrees that git still lists. They are also looked for where the caller stands, and at `also`."""
    worktrees.note_main(repo)
    for listed in worktrees.registrations(repo):
        key = listed.key
        if not key:
            continue
        if worktrees.owner(listed.path) == listed.git_dir:
            if _was_repaired_by_git(repo, key, listed):
                with locks.hold(repo.lock("worktrees")):
                    _link(repo, listed)
            worktrees.note_place(repo, listed)
        elif (place := find(repo, key, listed, also)) and not _is_away(listed, place):
            with locks.hold(repo.lock("worktrees")):
                if worktrees.registration(listed.git_dir) == listed:
                    _link(repo, Worktree(place, listed.git_dir))


def _was_repaired_by_git(repo: Repo, key: str, listed: Worktree) -> bool:
    """Whether `git worktree repair` has followed a move. That leaves out the ignore list and the submodules."""
    seen = None if listed.is_gate else last_seen.read(repo.common, key)
    return seen is not None and Path(seen.git_dir) != listed.git_dir


def _is_away(listed: Worktree, place: Path) -> bool:
    """Whether it is locked, and so is expected back where it was."""
    return (listed.git_dir / "locked").exists() and worktrees.owner(place) == listed.git_dir


def find(repo: Repo, key: str, last: Worktree, also: Path | None = None) -> Path | None:
    """Returns the folder of the worktree that was at `last`, if it can be found and this repository may take it."""
    seen = last_seen.read(repo.common, key)
    at_home = worktrees.home(repo) / mirror.from_home(last.path)
    earlier = [os.path.relpath(each, seen.git_dir) for each in (last.path, seen.path)] if seen else []
    moved_along = [(last.git_dir / each).resolve() for each in earlier]
    expected = list(dict.fromkeys([last.path, at_home, *moved_along]))
    renamed = (each for each in _near(expected) if seen and identity(each) == seen.folder)
    for place in chain(renamed if seen else (), expected, filter(None, [also, repo.top])):
        former = None if mirror.is_own(place) else worktrees.owner(place)
        if not former or not _was(place, former, last, seen) or _is_in_use(place, former, last):
            continue
        if not seen or seen.repository == identity(repo.common) or former.parent.parent == repo.common:
            return place
        if place != Path(seen.path) and _came_along(repo, place, seen, at_home, moved_along):
            return place
        # A backup under another name is not taken for an original that has gone to another file system.
        if not former.exists() and last_seen.repository_was_deleted(seen, place) and _has_same_name(repo, seen):
            return place
    return None


def _near(places: list[Path]) -> Iterator[Path]:
    """Yields the places, and then where renaming one of them, or the folder that holds it, may have put it."""
    yield from places
    for place in places:
        for folder in (place.parent, place.parent.parent):
            with suppress(OSError):
                for name in os.listdir(folder):
                    yield from (folder / name, folder / name / place.name)


def _was(place: Path, former: Path, last: Worktree, seen: LastSeen | None) -> bool:
    """Whether it is that worktree, or a copy of it. `former` is the git folder that it points to."""
    if place.name.startswith("_removing-"):
        return False
    if not seen:
        return former.name == last.git_dir.name
    is_renamed = former.name == last.git_dir.name and identity(place) == seen.folder
    return is_renamed or former in (last.git_dir, Path(seen.git_dir))


def _is_in_use(place: Path, former: Path, last: Worktree) -> bool:
    """Whether the folder is registered as some other worktree than `last`."""
    listed = worktrees.registration(former)
    if not listed or not listed.path.exists():
        return False
    return listed.path.samefile(place) and listed != last


def _came_along(repo: Repo, place: Path, seen: LastSeen, at_home: Path, moved_along: list[Path]) -> bool:
    """Whether the folder was copied together with this copy of the repository.

    Its place alone doesn't show that: a backup beside the original is as near to the worktrees as the original is.
    """
    if place == at_home and not repo.has_setting("loop.worktrees"):
        return True
    return place in moved_along and _has_same_name(repo, seen) and identity(place) != seen.folder


def _has_same_name(repo: Repo, seen: LastSeen) -> bool:
    original = Path(seen.git_dir).parent.parent
    return Repo(original, original, None).name == repo.name


def register_again(repo: Repo, place: Path, commit: str, prepare: Callable[[Worktree], None]) -> Worktree:
    """Returns the worktree at `place`, registered again after `git worktree prune`.

    The files stay as they are. HEAD is detached at `commit`, with its index, and `prepare` may then change both.
    git's folder for it is made aside, and counts only once it is whole. The caller holds the lock for worktrees.
    """
    empty = place.with_name(_DRAFT)
    _remove_draft(empty)
    worktrees.forget(repo, empty)
    files.remove(repo.common / "worktrees" / _DRAFT, within=repo.common)
    draft = Worktree(place, worktrees.add(repo, empty, commit).git_dir)
    _remove_draft(empty)
    draft.git.run("reset", "-q")  # unlike read-tree, it leaves out what a sparse checkout lacks
    files.remove(draft.git_dir / "gitdir", within=draft.git_dir)
    prepare(draft)
    former = worktrees.owner(place)
    assert former
    choices = (draft.git_dir.with_name(f"{former.name}{number or ''}") for number in count())
    worktree = Worktree(place, draft.git_dir.rename(next(each for each in choices if not each.exists())))
    patterns = last_seen.ignore_list(repo.common, worktree.key or "")
    if patterns.exists():
        ignore_lists.use(repo, worktree, patterns.read_bytes())
    _link(repo, worktree)
    return worktree


def _remove_draft(empty: Path) -> None:
    if (empty / ".git").is_file():
        files.remove(empty, within=empty.parent, only=files.manifest(empty, [".git"]))


def link_command(worktree: Worktree) -> str:
    """Returns the shell command that writes the `.git` file of a worktree that has lost it."""
    return f"{command('printf', 'gitdir: %s', worktree.git_dir)} > {command(worktree.path / '.git')}"


def repositories_near(place: Path) -> list[Path]:
    """Returns the git folders that a worktree may belong to, if its `.git` leads nowhere or to its original's."""
    former = worktrees.owner(place)
    folders = [former.parent.parent] if former else []
    for above in place.parents[:_LEVELS_SEARCHED]:
        with suppress(OSError):
            for name in (".", *sorted(os.listdir(above))):
                folders += [above / name / inside for inside in (".", ".git", ".bare")]
    own = ("gitloop", last_seen.FOLDER)
    used = (each for each in dict.fromkeys(folders) if any(os.path.isdir(each / name) for name in own))
    return [each for each in used if (each / "objects").is_dir() and each.stat().st_uid == os.getuid()]


def refuse_if_in_a_copy(repo: Repo) -> None:
    """Refuse in a copy of a worktree, where git, and so gitloop, would act on the original."""
    original = worktrees.registration(repo.git_dir) if repo.top else None
    if not repo.top or not original or (original.exists and original.path.samefile(repo.top)):
        return
    message = f"This folder is a copy of the worktree {original.path}, and still points to that one's repository. "
    for common in repositories_near(repo.top) if original.key else ():
        copy = Repo(common, common, None)
        listed = worktrees.registration(common / "worktrees" / repo.git_dir.name)
        if common != repo.common and listed and listed.key and find(copy, listed.key, listed) == repo.top:
            message += "Any gitloop command in the copy's repository links it up."
            raise Blocked("copied-worktree", message, command("git", "-C", common, "loop", "status"))
    if original.exists:  # otherwise it was moved here
        raise Blocked("copied-worktree", f"{message}Work in the original.", command("cd", original.path))


def _link(repo: Repo, worktree: Worktree) -> None:
    """Point the worktree and its git folder at each other. `.git` comes last, so a repair cut short is made again."""
    before = worktrees.owner(worktree.path)
    assert before
    _link_submodules(repo, worktree, before)
    keeping.note_place(repo, worktree.path.parents[len(mirror.from_home(worktree.path).parts) - 1])
    ignore_lists.follow(repo, worktree)
    files.write_atomically(worktree.git_dir / "gitdir", os.fsencode(f"{worktree.path}/.git\n"))
    for draft in worktree.path.glob("..git." + "[0-9a-f]" * 16):  # of a repair that was killed
        files.remove(draft, within=worktree.path)
    files.write_atomically(worktree.path / ".git", os.fsencode(f"gitdir: {worktree.git_dir}\n"))
    worktrees.note_place(repo, worktree)


def _link_submodules(repo: Repo, worktree: Worktree, old_git_dir: Path) -> None:
    if not (worktree.git_dir / "modules").exists():
        return
    modules = f"/worktrees/{old_git_dir.name}/modules/"
    for folder, _, names in os.walk(worktree.path):
        inner = Path(folder)
        _, found, name = str(worktrees.owner(inner) if ".git" in names else "").partition(modules)
        git_dir = worktree.git_dir / "modules" / name
        if found and git_dir.is_dir():
            repo.git.run("config", "--file", git_dir / "config", "core.worktree", inner)
            files.write_atomically(inner / ".git", os.fsencode(f"gitdir: {git_dir}\n"))
