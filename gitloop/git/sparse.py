"""A worktree's own sparse checkout."""

from msgspec import Struct

from gitloop import files
from gitloop.git.worktrees import Worktree

_KEYS = ("core.sparseCheckout", "core.sparseCheckoutCone")


class Sparse(Struct):
    is_on: bool
    is_cone: bool
    patterns: str


def of(worktree: Worktree) -> Sparse | None:
    """None if it has never had one."""
    patterns = worktree.git_dir / "info/sparse-checkout"
    if not worktree.exists or not patterns.exists():
        return None
    is_on, is_cone = (worktree.git.config(key, "--type=bool") == "true" for key in _KEYS)
    return Sparse(is_on, is_cone, patterns.read_text(errors="replace"))


def apply(worktree: Worktree, sparse: Sparse | None) -> None:
    """Before its first checkout. A new worktree begins with the main checkout's."""
    if not sparse or sparse == of(worktree):
        return
    files.write_atomically(worktree.git_dir / "info/sparse-checkout", sparse.patterns.encode())
    if worktree.git.config("extensions.worktreeConfig", "--type=bool") == "true":  # or all worktrees would get them
        for key, value in zip(_KEYS, (sparse.is_on, sparse.is_cone), strict=True):
            worktree.git.run("config", "--worktree", key, str(value).lower())
