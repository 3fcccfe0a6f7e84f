"""Find, add and remove worktrees."""

import os
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from gitloop import files
from gitloop.errors import Blocked, command
from gitloop.git import last_seen, reftable
from gitloop.git.cli import Git
from gitloop.git.repo import LENDER, Repo, is_head
from gitloop.process import locks

GATE_PREFIX = "_gate-"
GATE_MARKER = "gitloop-gate"  # in its git folder
NESTED = "_nested"  # in the folder for worktrees; see mirror.py
PLACE = ".gitloop-place"  # in `_nested/NAME`: the worktree's path from there
_CHECKOUT = "gitloop-checkout"
_IN_REFTABLE = ("HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "MERGE_AUTOSTASH")
_OPERATIONS = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "BISECT_LOG": "bisect",
}


class Worktree(NamedTuple):
    path: Path
    git_dir: Path

    @property
    def git(self) -> Git:
        # Named outright: if its .git file is lost, git must not find some repository further up.
        return Git(self.path, env={"GIT_DIR": str(self.git_dir), "GIT_WORK_TREE": str(self.path)})

    @property
    def exists(self) -> bool:
        """Whether its folder is there, and has not become another repository's."""
        return (self.path / ".git").exists() and not self.is_foreign

    @property
    def is_foreign(self) -> bool:
        """A copy of a repository still lists the original's worktrees."""
        if not (self.git_dir / "gitdir").exists():  # a main checkout, or a submodule
            return False
        found = owner(self.path)
        if found is None:
            return (self.path / ".git").is_dir()
        if found.exists():
            return not found.samefile(self.git_dir)
        # Its repository has moved. If that is this one, `relink` has repaired gitloop's own by now.
        return found.parent.name == "worktrees" and found != self.git_dir and self.key is not None

    @property
    def is_gate(self) -> bool:
        return name_of(self.path).startswith(GATE_PREFIX)

    @property
    def key(self) -> str | None:
        """A gate's name, or the id of the task that it was made for or adopted as. Any other has none."""
        if self.is_gate:
            return name_of(self.path)
        return next((path.stem.rpartition("-")[2] for path in self.git_dir.glob("gitloop-task-*.json")), None)

    @property
    def branch(self) -> str | None:
        head = self._own_ref("HEAD")
        return head.removeprefix("ref: refs/heads/") if head.startswith("ref: refs/heads/") else None

    @property
    def head_ref(self) -> str:
        """git's name for its HEAD, from any other worktree."""
        is_linked = (self.git_dir / "gitdir").exists()
        return f"worktrees/{self.git_dir.name}/HEAD" if is_linked else "main-worktree/HEAD"

    @property
    def ref(self) -> str:
        """What holds its work: its branch, also during a rebase of that, or else its detached HEAD."""
        branch = self.branch or self._parked_branch
        return f"refs/heads/{branch}" if branch else self.head_ref

    @property
    def _parked_branch(self) -> str | None:
        """The one that is checked out again when a rebase or bisect ends."""
        for name in ("rebase-merge/head-name", "rebase-apply/head-name"):
            parked = read_if_there(self.git_dir / name)
            if parked.startswith("refs/heads/"):
                return parked.removeprefix("refs/heads/")
        began = read_if_there(self.git_dir / "BISECT_START")
        return began if began and not re.fullmatch("[0-9a-f]{40}", began) else None

    @property
    def operation(self) -> str | None:
        """The git operation that is unfinished here."""
        return next((name for marker, name in _OPERATIONS.items() if self._has(marker)), None)

    def _has(self, marker: str) -> bool:
        return (self.git_dir / marker).exists() or (marker in _IN_REFTABLE and bool(self._own_ref(marker)))

    def _own_ref(self, name: str) -> str:
        is_in_table = name in _IN_REFTABLE and reftable.is_used(self.git_dir)
        return reftable.as_file(self.git_dir, name) if is_in_table else read_if_there(self.git_dir / name)

    def parked(self, name: str) -> str | None:
        """The first commit in a file such as MERGE_HEAD."""
        return self._own_ref(name)[:40] or None

    @property
    def autostash(self) -> str | None:
        places = ("rebase-merge/autostash", "rebase-apply/autostash", "MERGE_AUTOSTASH")
        return next(filter(None, map(self.parked, places)), None)

    def uses(self, branch: str) -> bool:
        """Whether the branch is checked out here, or will be again. A detached HEAD goes by its `head_ref`."""
        if is_head(branch):
            return branch == self.ref
        return branch in (self.branch, self._parked_branch)

    def holds(self, path: Path) -> bool:
        return path.resolve().is_relative_to(self.path.resolve())


def read_if_there(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes()).removesuffix("\n")
    except (FileNotFoundError, NotADirectoryError):
        return ""


def nested_top(path: Path) -> Path | None:
    """`_nested/NAME`, if that is the place of a nested worktree, or was before a move."""
    if NESTED not in path.parts:
        return None
    top = next((each for each in path.parents if each.parent.name == NESTED), None)
    return top if top and (not top.exists() or top / read_if_there(top / PLACE) == path) else None


def name_of(path: Path) -> str:
    """Of the task or gate that it was made for. A nested worktree's folder may be called otherwise."""
    return (nested_top(path) or path).name


def main(repo: Repo) -> Worktree | None:
    """The main checkout; a bare repository has none."""
    if repo.top and repo.git_dir == repo.common:
        return Worktree(repo.top, repo.common)
    if repo.git.config("core.bare", "--type=bool") == "true":
        return None
    noted = read_if_there(repo.common / _CHECKOUT)
    root = Path(noted) if noted and pointer(Path(noted)) == repo.common else _root(repo)
    return Worktree(root, repo.common) if root != repo.common else None


def note_main(repo: Repo) -> None:
    """After `--separate-git-dir`, nothing in the git folder says where the checkout is. A landing must update it."""
    is_apart = repo.top and repo.git_dir == repo.common and pointer(repo.top) and repo.top != _root(repo)
    if is_apart and read_if_there(repo.common / _CHECKOUT) != str(repo.top):
        with suppress(OSError):  # a read-only repository
            files.write_atomically(repo.common / _CHECKOUT, os.fsencode(str(repo.top)))


@lru_cache(8)
def _root(repo: Repo) -> Path:
    """The folder that the repository is known by; the same from every worktree. A submodule names its own."""
    may_be_named = repo.has_setting("core.worktree") or repo.git_dir != repo.common
    named = repo.git.config("core.worktree") if may_be_named else None
    usual = ".." if repo.common.name in (".git", ".bare") else "."
    return (repo.common / (named or usual)).resolve()


def pointer(path: Path) -> Path | None:
    """The git folder that the `.git` file there names."""
    named = read_if_there(path / ".git") if (path / ".git").is_file() else ""
    return (path / named.removeprefix("gitdir: ")).resolve() if named else None


def owner(path: Path) -> Path | None:
    """The git folder that a linked worktree belongs to, even if it is a gate with a repository of its own just now."""
    found = pointer(path)
    if found and found.name == own_git_dir(path).name and name_of(path).startswith(GATE_PREFIX):
        lender = read_if_there(own_git_dir(path) / LENDER)
        return Path(lender) if lender else None
    return found


def has_broken_link(path: Path) -> bool:
    """Whether the `.git` file there names a git folder that doesn't exist."""
    git_dir = owner(path)
    return git_dir is not None and not git_dir.exists()


def own_git_dir(gate: Path) -> Path:
    """Outside the gate, so that no check searches it, and outside `.git`, which tools find by cutting a path short."""
    return gate.with_name(f"{gate.name}.git")


def gate_holding(repo: Repo, path: Path) -> Worktree | None:
    marked = (registration(marker.parent) for marker in (repo.common / "worktrees").glob(f"*/{GATE_MARKER}"))
    return next((gate for gate in marked if gate and gate.holds(path)), None)


def linked(repo: Repo) -> list[Worktree]:
    """But for those whose folder is another repository's."""
    return [worktree for worktree in registrations(repo) if not worktree.is_foreign]


def registrations(repo: Repo) -> list[Worktree]:
    """Read from git's files: `git worktree list` dies on one that another process is half-way through adding."""
    return list(filter(None, map(registration, sorted((repo.common / "worktrees").glob("*")))))


def registration(git_dir: Path) -> Worktree | None:
    named = read_if_there(git_dir / "gitdir")
    return Worktree(Path(os.path.normpath(git_dir / named)).parent, git_dir) if named else None


def listed(repo: Repo) -> list[Worktree]:
    """The main checkout and every registration. `is_foreign` is slow, so a caller that wants a few asks only those."""
    first = main(repo)
    return [*([first] if first else []), *registrations(repo)]


def every(repo: Repo) -> list[Worktree]:
    return [worktree for worktree in listed(repo) if not worktree.is_foreign]


def at(repo: Repo, path: Path) -> Worktree | None:
    return next((each for each in registrations(repo) if _is_same(each.path, path) and not each.is_foreign), None)


def listed_at(repo: Repo, path: Path) -> Worktree | None:
    """Whatever has become of its folder."""
    return next((worktree for worktree in registrations(repo) if _is_same(worktree.path, path)), None)


def _is_same(known: Path, path: Path) -> bool:
    """On macOS, git writes an accented letter as one character, however the folder's name spells it."""
    if known == path or normalize("NFC", str(known)) != normalize("NFC", str(path)):
        return known == path
    return not known.exists() or (path.exists() and known.samefile(path))


def using(repo: Repo, branch: str) -> list[Worktree]:
    return [worktree for worktree in listed(repo) if worktree.uses(branch) and worktree.exists]


def checkout_of(repo: Repo, target: str) -> Worktree | None:
    """Where the target is checked out, or else the main checkout."""
    return next(iter(using(repo, target)), None) or main(repo)


def current(repo: Repo) -> Worktree | None:
    return Worktree(repo.top, repo.git_dir) if repo.top else None


@lru_cache(8)
def home(repo: Repo) -> Path:
    """The folder for task and gate worktrees."""
    root = _root(repo)
    chosen = repo.git.config("loop.worktrees", "--type=path") if repo.has_setting("loop.worktrees") else None
    if chosen:
        return (root / chosen).resolve()
    outer = _outermost(root)
    if outer == root:
        return home_beside(repo)
    return outer.with_name("-".join(root.relative_to(outer.parent).parts) + ".loop").resolve()


def home_beside(repo: Repo) -> Path:
    """The usual one. A submodule had it too before 0.3.0, and may still have tasks there."""
    root = _root(repo)
    return root.with_name(root.name.removesuffix(".git") + ".loop").resolve()


def _outermost(root: Path) -> Path:
    """The checkout that has this one as a submodule, at any depth; or else itself."""
    if not any(os.path.lexists(folder / ".git") for folder in root.parents) or not root.is_dir():
        return root
    outer = Git(root).text("rev-parse", "--show-superproject-working-tree", check=False)
    return _outermost(Path(outer)) if outer and Path(outer) in root.parents else root


def add(repo: Repo, path: Path, commit: str, target: str | None = None) -> Worktree:
    """Register an empty worktree with a detached HEAD. Parallel registrations fail now and then, hence the lock.

    git gives it the per-worktree settings of the main checkout or, in a bare repository, of the target's.
    """
    with locks.hold(repo.lock("worktrees")):
        first = main(repo) or (checkout_of(repo, target) if target else None)
        git = first.git if first else repo.git
        arguments = ("worktree", "add", "--no-checkout", "--detach", path, commit)
        # `git worktree prune` removes git's folder for a worktree if it comes before that is locked.
        if all(git.run(*arguments, check=False, shielded=True).returncode for _ in range(2)):
            git.run(*arguments, shielded=True)
    added = at(repo, path.resolve())
    assert added
    share_keys(repo, added)
    return added


def note_place(repo: Repo, worktree: Worktree) -> None:
    if key := worktree.key:
        # A gate's `.git` is replaced for each check.
        last_seen.note(repo.common, key, worktree.path, worktree.git_dir, with_hard_link=not worktree.is_gate)


def share_keys(repo: Repo, worktree: Worktree) -> None:
    """git-crypt looks for its keys in each worktree's own git folder, and can't check a file out without them."""
    link = worktree.git_dir / "git-crypt"
    if (repo.common / "git-crypt").is_dir() and not os.path.lexists(link):
        link.symlink_to("../../git-crypt")


def unregister(repo: Repo, git_dir: Path) -> None:
    with locks.hold(repo.lock("worktrees")):
        if (git_dir / "gitloop-config").exists():
            section = config_section(git_dir)
            repo.git.run("config", "--local", "--remove-section", section, check=False, shielded=True)
        # git ignores a worktree without this file, so it never sees the rest half-deleted.
        files.remove(git_dir / "gitdir", within=git_dir)
        files.remove(git_dir, within=repo.common / "worktrees")


def refuse_if_foreign(repo: Repo, path: Path) -> None:
    """Two repositories may have been given the same folder for their worktrees."""
    found = owner(path)
    if found and found.exists() and not found.is_relative_to(repo.common):
        message = f"{path} belongs to another repository. Give this one its own folder for worktrees."
        raise Blocked("folder-taken", message, command("git", "config", "loop.worktrees", f"{path.parent}-2"))


def forget(repo: Repo, path: Path) -> None:
    """Unregister the worktree that was at `path`, however far its making got."""
    with locks.hold(repo.lock("worktrees")):
        worktree = listed_at(repo, path)
        if worktree:
            unregister(repo, worktree.git_dir)
        half_made = repo.common / "worktrees" / path.name
        # One with an index may be the user's, whose folder has the same name.
        is_own = not (half_made / "index").exists() or any(half_made.glob("gitloop-*"))
        if half_made.is_dir() and not read_if_there(half_made / "gitdir") and is_own:
            files.remove(half_made, within=half_made.parent)


def config_section(git_dir: Path) -> str:
    """Of the repository's config. It includes settings for this worktree alone."""
    return f"includeIf.gitdir:./worktrees/{git_dir.name}"


def hooks_folder(worktree: Git) -> Path:
    return Path(worktree.text("rev-parse", "--path-format=absolute", "--git-path", "hooks", hooks=True))


def remove_empty_parents(root: Path, name: str) -> None:
    with suppress(OSError):
        for parent in Path(name).parents[:-1]:
            (root / parent).rmdir()
