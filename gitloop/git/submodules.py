"""Submodules of a linked worktree. Each worktree has its own clones, which go when it goes."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gitloop import files
from gitloop.errors import Blocked
from gitloop.git import clearing, trees, worktrees
from gitloop.git.cli import Git, GitError
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree

_PATHS = r"^submodule\..*\.path$"
_REFLOG_DEPTH = 200


class _Submodule(NamedTuple):
    name: str
    path: str
    commit: str  # as staged


def _declared(worktree: Worktree) -> Iterator[_Submodule]:
    """But for those in conflict."""
    if not (worktree.path / ".gitmodules").is_file():
        return
    commits = gitlinks(worktree)
    for key, path in worktree.git.matching_config("--file", ".gitmodules", _PATHS):
        name = key.removeprefix("submodule.").removesuffix(".path")
        if path in commits and ".." not in Path(name).parts and not Path(name).is_absolute():
            yield _Submodule(name, path, commits[path])


def is_declared(worktree: Worktree, path: str) -> bool:
    return any(submodule.path == path for submodule in _declared(worktree))


def gitlinks(worktree: Worktree) -> dict[str, str]:
    """The commits of other repositories that are staged, by path."""
    staged = worktree.git.rows("ls-files", "-z", "-s")
    return {path: commit for (mode, commit, stage), path in staged if mode == trees.SUBMODULE and stage == "0"}


def paths_in(repo: Repo, tree: str) -> set[str]:
    """Those that the tree's .gitmodules lists."""
    return {path.rstrip("/") for _, path in repo.git.matching_config("--blob", f"{tree}:.gitmodules", _PATHS)}


def checked_out(worktree: Worktree, seeds: Path) -> Iterator[tuple[Worktree, Path]]:
    """Each submodule that is present, nested ones too, with the main checkout's clone of it."""
    for name, path, _ in _declared(worktree):
        inner = _checkout_at(worktree.path / path)
        if inner:
            seed = seeds / "modules" / name
            yield inner, seed
            yield from checked_out(inner, seed)


def _checkout_at(path: Path) -> Worktree | None:
    git_dir = worktrees.owner(path) or path / ".git"
    return Worktree(path, git_dir) if git_dir.is_dir() else None


def stale(worktree: Worktree) -> list[str]:
    """Checkouts that a merge, rebase or reset left behind. git lists them as changes, but nobody made them."""
    found = [path for path, inner in behind(worktree).items() if not _has_edits(inner)]
    if (worktree.git_dir / "modules").exists():  # git also leaves the folder of a submodule that was removed
        for name in worktree.git.fields("ls-files", "-z", "-o", "--exclude-standard"):
            inner = _checkout_at(worktree.path / name) if name.endswith("/") else None
            if inner and inner.git_dir.is_relative_to(worktree.git_dir) and not _has_edits(inner):
                found.append(name.removesuffix("/"))
    return found


def behind(worktree: Worktree) -> dict[str, Worktree]:
    """Those that were left behind, by path, even if someone has edited files in them."""
    return {
        submodule.path: inner
        for submodule in _declared(worktree)
        if (inner := _checkout_at(worktree.path / submodule.path)) and _was_left_behind(worktree, inner, submodule)
    }


def _was_left_behind(worktree: Worktree, inner: Worktree, submodule: _Submodule) -> bool:
    """Whether it stands where the worktree had it earlier, and it was the worktree that moved last."""
    standing = inner.git.text("rev-parse", "-q", "--verify", "HEAD", check=False)
    if standing == submodule.commit:
        return False
    earlier = ["HEAD"]  # during a merge, the index is ahead of it
    if _last_moved(worktree) >= _last_moved(inner):
        earlier += ["ORIG_HEAD", *worktree.git.words("rev-list", "-g", f"-{_REFLOG_DEPTH}", "HEAD", check=False)]
    return any(
        standing == worktree.git.text("rev-parse", "-q", "--verify", f"{commit}:{submodule.path}", check=False)
        for commit in dict.fromkeys(earlier)
    )


def _last_moved(worktree: Worktree) -> int:
    paths = (worktree.git_dir / name for name in ("HEAD", "logs/HEAD", "reftable/tables.list"))
    return max(path.stat().st_mtime_ns for path in paths if path.exists())


def _has_edits(inner: Worktree) -> bool:
    """What its own submodules stand at doesn't count: they are left behind with it."""
    return bool(inner.git.text("status", "--porcelain", "--untracked-files=normal", "--ignore-submodules"))


def update(worktree: Worktree, seeds: Path) -> None:
    """Check out every submodule, from the main checkout's clone (under `seeds`) where there is one.

    It overwrites what is there, so it is for a gate, or a worktree that has just been made.
    """
    for submodule in _declared(worktree):
        _check_out(worktree, submodule, seeds, overwrite=True)


def follow(worktree: Worktree, seeds: Path) -> None:
    """The same where someone works: only those that are missing or left behind, and never over an edit."""
    left_behind = behind(worktree)
    for submodule in _declared(worktree):
        can_move = submodule.path in left_behind and _can_move(left_behind[submodule.path], submodule, seeds)
        if can_move or files.is_vacant(worktree.path / submodule.path):
            _check_out(worktree, submodule, seeds, overwrite=False)


def _can_move(inner: Worktree, submodule: _Submodule, seeds: Path) -> bool:
    """A checkout overwrites ignored files, and what a clean filter strips."""
    _fetch(inner, seeds / "modules" / submodule.name, submodule.commit)
    options = ("-z", "--name-only", "--no-renames", "--ignore-submodules")
    changed = inner.git.run("diff", *options, "HEAD", submodule.commit, check=False)
    paths = os.fsdecode(changed.stdout).split("\0")[:-1]
    return not changed.returncode and clearing.is_all_held(inner, paths, trees.entries_through(inner.git, "HEAD"))


def _check_out(worktree: Worktree, submodule: _Submodule, seeds: Path, *, overwrite: bool) -> None:
    inner = Worktree(worktree.path / submodule.path, worktree.git_dir / "modules" / submodule.name)
    seed = seeds / "modules" / submodule.name
    if not inner.path.is_dir():  # outside a sparse checkout
        return
    leads_to = worktrees.pointer(inner.path)
    if overwrite and leads_to and not leads_to.exists():  # a check has cloned it, into a repository that is gone
        files.remove(inner.path, within=worktree.path)
        inner.path.mkdir()
    is_new = files.is_vacant(inner.path)
    if (seed / "HEAD").exists():
        if not inner.git_dir.exists() and (overwrite or is_new):
            files.remove(inner.path, within=worktree.path)
            _clone(inner, seed)
        if inner.git_dir.exists():
            _fetch(inner, seed, submodule.commit)
    force = ["--force"] if overwrite or is_new else []
    git = Git(worktree.path, env={"GIT_LITERAL_PATHSPECS": "1"})
    done = git.run("submodule", "update", "-q", "--init", "--checkout", *force, "--", submodule.path, check=False)
    if done.returncode and force:
        error = GitError("submodule update", done.stderr)
        advice = "If that commit exists only in a task, push it to the submodule's remote."
        message = f"can't get {submodule.commit[:7]} of the submodule {submodule.path}. {advice} {error.message}"
        raise Blocked(error.code, message, *error.next)
    (update if force else follow)(inner, seed)


def _clone(inner: Worktree, seed: Path) -> None:
    inner.git_dir.parent.mkdir(parents=True, exist_ok=True)
    Git(inner.path.parent).run("clone", "-q", "--no-checkout", "--separate-git-dir", inner.git_dir, seed, inner.path)
    url = _bare(seed).config("remote.origin.url")
    if url:
        inner.git.run("remote", "set-url", "origin", url)


def _fetch(inner: Worktree, seed: Path, commit: str) -> None:
    """`submodule update` would ask the remote again, unless some ref leads to the commit."""
    for source in (seed, "origin"):
        if not inner.git.succeeds("cat-file", "-e", commit):
            inner.git.run("fetch", "-q", source, f"+{commit}:refs/remotes/gitloop/fetched", check=False)
    inner.git.run("update-ref", "refs/gitloop/recorded", commit, check=False)


def _bare(git_dir: Path) -> Git:
    return Worktree(git_dir, git_dir).git


def has_own_commits(git_dir: Path, seed: Path) -> bool:
    """Whether this clone holds commits that neither its remote nor the main checkout's clone has."""
    return _seed_lacks_any(git_dir, seed, "--all", "--not", "--remotes", "--tags")


def _seed_lacks_any(git_dir: Path, seed: Path, *selection: str) -> bool:
    own = _bare(git_dir).words("rev-list", *selection)
    if not own or not (seed / "HEAD").exists():
        return bool(own)
    return " missing" in _bare(seed).text("cat-file", "--batch-check", input="\n".join(own).encode())


def clones_with_own_commits(worktree: Worktree, seeds: Path) -> list[Path]:
    """Among all the clones that would go with the worktree, those of removed submodules too.

    Commits also count that only a reflog reaches, or only a tag: git doesn't note where a tag came from.
    """
    selection = ("--all", "--reflog", "--not", "--remotes")
    clones = [head.parent for head in (worktree.git_dir / "modules").rglob("HEAD") if files.is_repository(head.parent)]
    return [each for each in clones if _seed_lacks_any(each, seeds / each.relative_to(worktree.git_dir), *selection)]
