"""The tracked files that a check has left changed. Its verdict was then on its own edits, not on the candidate.

The gate's index is out of the check's reach, so it makes no difference whether the check has staged or committed them.
"""

import stat
from collections.abc import Collection, Iterator
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from gitloop import files
from gitloop.checks.run.gate_worktree import THOROUGH
from gitloop.git import submodules
from gitloop.git.cli import Git, nul_joined
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree

_MOST_FILES_SHOWN = 100
_MOST_LINES_SHOWN = 5000
_LONGEST_LINE = 500


class Rewrites(NamedTuple):
    paths: list[str]
    diff: bytes


NONE = Rewrites([], b"")


def find(repo: Repo, gate: Worktree, exempt: Collection[Path]) -> Rewrites:
    """In the gate and in its submodules."""
    paths: list[str] = []
    diffs = []
    for worktree in [gate, *(inner for inner, _ in submodules.checked_out(gate, repo.common))]:
        git = worktree.git.using(*THOROUGH, GIT_LITERAL_PATHSPECS="1")
        changed = [name for name in _changed(git) if worktree.path / name not in exempt]
        folder = worktree.path.relative_to(gate.path)
        paths += [str(folder / name) for name in changed]
        if changed:
            diffs.append(_diff(git, folder, changed[:_MOST_FILES_SHOWN]))
    return Rewrites(paths, b"".join(islice(chain(*diffs), _MOST_LINES_SHOWN)))


def _changed(git: Git) -> list[str]:
    listed = git.fields("status", "--porcelain", "-z", "--no-renames", "-uno", "--ignore-submodules=dirty")
    names = [field[3:] for field in listed]
    if not names:
        return []
    # git also lists a file that was committed before a filter or an attribute such as `text`, as soon as it writes it.
    with TemporaryDirectory(prefix="gitloop-") as fresh:
        git.run("checkout-index", "-f", "-z", "--stdin", f"--prefix={fresh}/", input=nul_joined(names), check=False)
        return [name for name in names if not _is_same_file(git.cwd / name, Path(fresh, name))]


def _is_same_file(one: Path, other: Path) -> bool:
    return files.is_same(one, other) and not (one.lstat().st_mode ^ other.lstat().st_mode) & stat.S_IXUSR


def _diff(git: Git, folder: Path, names: list[str]) -> Iterator[bytes]:
    prefixes = (f"--src-prefix={'a' / folder}/", f"--dst-prefix={'b' / folder}/")
    for line in git.lines("diff-files", "-p", "--no-ext-diff", "--no-textconv", *prefixes, "--", *names):
        yield line if len(line) <= _LONGEST_LINE else b"%b[a line of %d bytes]\n" % (line[:1], len(line))
