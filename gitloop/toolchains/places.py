"""Whether a path in a command lies outside the worktree."""

import posixpath
import re

from gitloop.toolchains.common import CI_VARIABLE
from gitloop.toolchains.judge.tool import Call
from gitloop.toolchains.judge.tree import inside

_HOME = r"~|\$\{?(HOME|XDG_\w+|\w+_HOME)\b"
_ABSOLUTE = "/(?!dev/|$)"
_WRITABLE = "/(tmp|var|home|root|Users|mnt|srv|work|data)/"
_SCRATCH_FILE = r"/tmp/[^/]+\.\w+"
# `$_` stands for a command's output, such as a new temporary folder.
_VARIABLE = r"\$\{?(?!PWD\b|_(?!\w)|GITHUB_(?:ENV|PATH|OUTPUT|STEP_SUMMARY))(\w+)"


def may_be_written(word: str) -> bool:
    """Of a tool's arguments, among which are patterns and the system's own files."""
    return bool(re.match(rf"{_HOME}|{_WRITABLE}|\.\./", word))


class Places:
    """For one command. `direct` are the calls that stand in it, and `every` has those of its scripts too."""

    def __init__(self, direct: list[Call], every: list[Call]) -> None:
        entering = [call for call in every if call.words[0] in ("cd", "pushd") and call.operands]
        self._direct = direct
        self._entered = [call.operands[0] for call in entering if call in direct]
        self._scripts_stay = all(call in direct for call in entering)

    def is_outside(self, call: Call, path: str) -> bool:
        if re.fullmatch(_SCRATCH_FILE, path):
            return False
        if re.match(f"{_HOME}|{_ABSOLUTE}", path):
            return True
        # One that isn't set here leaves the root of the disk in its place. A script may have set one of its own.
        if variable := re.match(_VARIABLE, path):
            return call in self._direct or bool(re.fullmatch(CI_VARIABLE, variable[1]))
        if path.startswith("/") or not (call in self._direct or self._scripts_stay):
            return False
        is_entered = call.words[0] in ("cd", "pushd") and path in self._entered
        before = self._entered[: self._entered.index(path)] if is_entered else self._entered
        folders = [posixpath.join("", *before[:count]) for count in range(len(before) + 1)]
        return all(inside(folder, path) is None for folder in (*folders, *([] if is_entered else [call.folder])))
