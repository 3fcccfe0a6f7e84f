"""Which tracked files a command names."""

import os
import posixpath
import re
import shlex
import subprocess
from typing import Literal

from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.policy.values import Command

Role = Literal["executable", "sourced", "argument"]  # sourced: not executable, but given to a shell
_SHELLS = {"sh", "bash", "dash", "zsh", "ksh", ".", "source"}


def words(command: Command) -> list[str]:
    """The words of a command, including those of a script quoted inside it, as in `sh -c "..."`."""
    outer = _split(command) if isinstance(command, str) else command
    return [inner for word in outer for inner in (word, *(_split(word) if re.search(r"[\s;&|`]", word) else ()))]


def _split(script: str) -> list[str]:
    lexer = shlex.shlex(script, posix=True, punctuation_chars="();<>|&`")
    lexer.whitespace_split = True
    lexer.commenters = ""
    try:
        return list(lexer)
    except ValueError:  # an odd quote, in a comment or a here-document
        return re.split(r"""[\s();<>|&`"']+""", script)


def _inside(folder: str, word: str) -> str | None:
    path = posixpath.normpath(posixpath.join(folder, re.sub(r"^\$\{?PWD\}?/", "", word)))
    return None if path == "." or path.startswith(("/", "../")) or path == ".." else path


def named_files(repo: Repo, tree: str, command: Command) -> dict[str, Role]:
    """The tracked files that `command` names, and those that they link to."""
    named: dict[str, Role] = {}
    folder, previous = "", ""
    for word in words(command):
        if word.startswith("-") or not word:
            continue
        if previous == "cd":
            folder = _inside(folder, word) or ""
        for path in filter(None, {_inside(folder, word), _inside("", word)}):
            named[path] = "sourced" if posixpath.basename(previous) in _SHELLS else named.get(path, "argument")
        previous = word
    found: dict[str, Role] = {}
    while named:
        entries = {path: entry for path, entry in trees.entries(repo, tree, *named).items() if path in named}
        linked: dict[str, Role] = {}
        for path, entry in entries.items():
            found[path] = "executable" if entry.mode in (trees.EXECUTABLE, trees.SYMLINK) else named[path]
            if entry.mode == trees.SYMLINK:
                end = _inside(posixpath.dirname(path), os.fsdecode(trees.read(repo, tree, path) or b""))
                linked |= {end: named[path]} if end and end not in found else {}
        named = linked
    return found


def is_known_to_shell(program: str) -> bool:
    """A program on PATH, a builtin or a keyword."""
    return not subprocess.run(["/bin/sh", "-c", 'command -v "$1"', "sh", program], capture_output=True).returncode
