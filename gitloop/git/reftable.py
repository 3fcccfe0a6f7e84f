"""Read refs that are kept in a reftable. libgit2 can't, so git is asked, once for each state of the refs."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from gitloop.git.cli import Git


def is_used(git_dir: Path) -> bool:
    return (git_dir / "reftable").is_dir()


def ask(git_dir: Path, *args: str) -> str:
    """The answer may depend only on the refs of that folder: a worktree's own, or the shared ones."""
    tables = b""
    with suppress(FileNotFoundError):
        tables = (git_dir / "reftable" / "tables.list").read_bytes()  # every write changes it
    return _ask(git_dir, args, tables)


@lru_cache(1024)
def _ask(git_dir: Path, args: tuple[str, ...], tables: bytes) -> str:
    git = Git.without_worktree(git_dir).using(GIT_REF_PARANOIA="1")  # which lists broken refs too
    return git.text(*args, check=args[0] == "for-each-ref")


def refs(common: Path, pattern: str) -> dict[str, str]:
    """By their full names."""
    lines = ask(common, "for-each-ref", "--format=%(objectname)%(refname)", pattern).split("\n")
    return {line[40:]: line[:40] for line in lines if line}


def as_file(git_dir: Path, name: str) -> str:
    """What a worktree's file HEAD, CHERRY_PICK_HEAD or the like would hold without a reftable."""
    branch = ask(git_dir, "symbolic-ref", "-q", name) if name == "HEAD" else ""
    return f"ref: {branch}" if branch else ask(git_dir, "rev-parse", "-q", "--verify", name)
