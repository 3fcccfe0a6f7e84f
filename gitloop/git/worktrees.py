"""Find, add and remove worktrees."""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from gitloop import files
from gitloop.errors import Blocked, command
from gitloop.git import last_seen, reftable
from gitloop.git.cli import Git, nul_joined
from gitloop.git.repo import LENDER, Repo, is_head
from gitloop.process import locks

GATE_PREFIX = "_gate-"
GATE_MARKER = "gitloop-gate"  # in its git folder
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
        return self.path.name.startswith(GATE_PREFIX)

    @property
    def key(self) -> str | None:
        """A gate's name, or the id of the task that it was made for or adopted as. Any other has none."""
        if self.is_gate:
            return self.path.name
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
            parked = _read(self.git_dir / name)
            if parked.startswith("refs/heads/"):
                return parked.removeprefix("refs/heads/")
        began = _read(self.git_dir / "BISECT_START")
        return began if began and not re.fullmatch("[0-9a-f]{40}", began) else None

    @property
    def operation(self) -> str | None:
        """The git operation that is unfinished here."""
        return next((name for marker, name in _OPERATIONS.items() if self._has(marker)), None)

    def _has(self, marker: str) -> bool:
        return (self.git_dir / marker).exists() or (marker in _IN_REFTABLE and bool(self._own_ref(marker)))

    def _own_ref(self, name: str) -> str:
        is_in_table = name in _IN_REFTABLE and reftable.is_used(self.git_dir)
        return reftable.as_file(self.git_dir, name) if is_in_table else _read(self.git_dir / name)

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


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes()).removesuffix("\n")
    except (FileNotFoundError, NotADirectoryError):
        return ""


def main(repo: Repo) -> Worktree | None:
    """The main checkout; a bare repository has none."""
    if repo.top and repo.git_dir == repo.common:
        return Worktree(repo.top, repo.common)
    if repo.git.config("core.bare", "--type=bool") == "true":
        return None
    root = _root(repo)
    return Worktree(root, repo.common) if root != repo.common else None  # a --separate-git-dir's is unknown


@lru_cache(8)
def _root(repo: Repo) -> Path:
    """The folder that the repository is known by; the same from every worktree. A submodule names its own."""
    named = (
        repo.git.config("core.worktree") if repo.has_setting("core.worktree") or repo.git_dir != repo.common else None
    )
    named = named or (".." if repo.common.name in (".git", ".bare") else ".")
    return (repo.common / named).resolve()


def pointer(path: Path) -> Path | None:
    """The git folder that the `.git` file there names."""
    named = _read(path / ".git") if (path / ".git").is_file() else ""
    return (path / named.removeprefix("gitdir: ")).resolve() if named else None


def owner(path: Path) -> Path | None:
    """The git folder that a linked worktree belongs to, even if it is a gate with a repository of its own just now."""
    found = pointer(path)
    if found and path.name.startswith(GATE_PREFIX) and found.name == own_git_dir(path).name:
        lender = _read(own_git_dir(path) / LENDER)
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
    named = _read(git_dir / "gitdir")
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
    return (root / chosen if chosen else root.with_name(root.name.removesuffix(".git") + ".loop")).resolve()


def add(repo: Repo, path: Path, commit: str) -> Worktree:
    """Register an empty worktree with a detached HEAD. Parallel registrations fail now and then, hence the lock."""
    with locks.hold(repo.lock("worktrees")):
        first = main(repo)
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
            section = _own_config_key(git_dir)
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
        if half_made.is_dir() and not _read(half_made / "gitdir") and is_own:
            files.remove(half_made, within=half_made.parent)


def untracked(worktree: Worktree, *, ignored: bool = True) -> list[str]:
    """What git doesn't track here. A folder with no tracked file stands for all that is in it."""
    options = () if ignored else ("--exclude-standard", "--no-empty-directory")
    return [name.removesuffix("/") for name in worktree.git.fields("ls-files", "-z", "-o", "--directory", *options)]


def ignored(worktree: Worktree) -> list[str]:
    listed = worktree.git.run("ls-files", "-z", "-o", "-i", "--exclude-standard", "--directory").stdout
    # That also lists a folder which merely holds nothing else so far.
    matched = worktree.git.fields("check-ignore", "-z", "--stdin", input=listed, check=False) if listed else []
    return [name.removesuffix("/") for name in matched]


def modified(worktree: Worktree, *, with_submodules: bool = True) -> list[str]:
    """All that `git status` lists."""
    ignored = "none" if with_submodules else "all"
    options = ("--porcelain", "-z", "--no-renames", "--untracked-files=normal", f"--ignore-submodules={ignored}")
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
    answers = (
        git.fields("check-attr", "-z", "--stdin", "text", "eol", "filter", input=nul_joined(paths)) if paths else []
    )
    converted = {name for name, value in zip(answers[::3], answers[2::3], strict=True) if value != "unspecified"}
    wanted = [name for name in paths if name in converted and os.access(git.cwd / name, os.R_OK)]
    if not wanted:
        return set()
    # Of `:old-mode new-mode staged-id ...` and the name.
    fields = git.fields("diff-files", "-z", "--raw", "--no-abbrev")
    staged = {name: summary[1:].split() for summary, name in zip(fields[::2], fields[1::2], strict=True)}
    asked = b"".join(os.fsencode(git.cwd / name) + b"\n" for name in wanted)
    oids = git.text("hash-object", "--no-filters", "--stdin-paths", input=asked).split()
    pairs = zip(wanted, oids, strict=True)
    return {name for name, oid in pairs if name in staged and staged[name][1:3] == [staged[name][0], oid]}


def unmerged(git: Git) -> list[str]:
    return sorted({field.partition("\t")[2] for field in git.fields("ls-files", "-z", "-u")})


def unwatched(git: Git) -> list[str]:
    """Files marked skip-worktree or assume-unchanged, whose edits git doesn't see."""
    return [field[2:] for field in git.fields("ls-files", "-z", "-v") if field[0] == "S" or field[0].islower()]


def _own_config_key(git_dir: Path) -> str:
    return f"includeIf.gitdir:./worktrees/{git_dir.name}"


def ignore(repo: Repo, worktree: Worktree, names: list[str]) -> None:
    """Make git ignore these paths in this worktree alone; info/exclude is shared by all."""
    default = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git", "ignore")
    inherited = worktree.path / (worktree.git.config("core.excludesFile", "--type=path") or default)
    literal = ("/" + "".join(f"\\{c}" if c in "\\*?[ " else c for c in name) for name in names if "\n" not in name)
    use_ignore_list(repo, worktree, os.fsencode("\n".join([_read(inherited), *literal, ""])))


def use_ignore_list(repo: Repo, worktree: Worktree, patterns: bytes) -> None:
    (worktree.git_dir / "gitloop-exclude").write_bytes(patterns)
    if own := worktree.key:
        files.write_atomically(last_seen.ignore_list(repo.common, own), patterns)
    follow_ignore_list(repo, worktree)
    config = worktree.git_dir / "gitloop-config"
    with locks.hold(repo.lock("worktrees")):
        key = f"{_own_config_key(worktree.git_dir)}.path"
        repo.git.run("config", "--local", key, config.relative_to(repo.common), shielded=True)


def has_ignore_list(worktree: Worktree) -> bool:
    return (worktree.git_dir / "gitloop-exclude").exists()


def follow_ignore_list(repo: Repo, worktree: Worktree) -> None:
    """git needs the list's absolute path, which changes when the repository moves."""
    patterns = worktree.git_dir / "gitloop-exclude"
    if patterns.exists():
        repo.git.run("config", "--file", worktree.git_dir / "gitloop-config", "core.excludesFile", patterns)


def hooks_folder(worktree: Git) -> Path:
    return Path(worktree.text("rev-parse", "--path-format=absolute", "--git-path", "hooks", hooks=True))


def remove_empty_parents(root: Path, name: str) -> None:
    with suppress(OSError):
        for parent in Path(name).parents[:-1]:
            (root / parent).rmdir()
