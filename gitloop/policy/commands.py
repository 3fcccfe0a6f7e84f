"""Which programs a command starts, and which tracked files it names."""

import os
import posixpath
import re
import shlex
import subprocess
from collections.abc import Container, Iterator
from fnmatch import fnmatchcase
from itertools import dropwhile, groupby, pairwise
from pathlib import Path
from typing import Literal

from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.policy.values import Command

Role = Literal["executable", "sourced", "argument"]  # sourced: given to a shell, or run from a pattern
_GLOB = re.compile(r"[*?]")
_INTERPRETER = re.compile(r"python[\d.]*|node|ruby|perl|\w{0,2}sh")
_STARTS_A_COMMAND = (";", "&&", "||", "|", "(")
_KEYWORDS = {"!", "{", "if", "then", "elif", "else", "while", "until", "do"}
_SHELLS = {"sh", "bash", "dash", "zsh", "ksh"}
_SOURCE = (".", "source")


def words(command: Command) -> list[str]:
    """The words of a command, including those of a script quoted inside it, as in `sh -c "..."`."""
    outer = split(command) if isinstance(command, str) else command
    return [inner for word in outer for inner in (word, *(split(word) if re.search(r"[\s;&|`]", word) else ()))]


def split(script: str) -> list[str]:
    lexer = shlex.shlex(script, posix=True, punctuation_chars="();<>|&`")
    lexer.whitespace_split = True
    lexer.commenters = ""
    try:
        return list(lexer)
    except ValueError:  # an odd quote, in a comment or a here-document
        return re.split(r"""[\s();<>|&`"']+""", script)


def steps(command: Command) -> list[list[str]]:
    """The words of each simple command in it, from the program on."""
    if isinstance(command, str):
        joined = command.replace("\\\n", " ").replace("\n", " ; ")
        parts = [list(part) for is_between, part in groupby(split(joined), _is_between_steps) if not is_between]
    else:
        parts = [command]
    found = []
    for part in parts:
        step = list(dropwhile(lambda word: word in _KEYWORDS or re.match(r"\w+=", word), part))
        if len(step) > 2 and posixpath.basename(step[0]) in _SHELLS and re.fullmatch(r"-\w*c", step[1]):
            found += steps(step[2])
        elif step:
            found.append(step)
    return found


def _is_between_steps(word: str) -> bool:
    return bool(re.fullmatch(r"[;&|()`]+", word))


def launched(step: list[str], launchers: Container[str]) -> Iterator[list[str]]:
    """The commands that a step may be, each with its program's bare name. A launcher's own options aren't known."""
    starts = range(len(step)) if posixpath.basename(step[0]) in launchers else [0]
    for start in starts:
        yield [posixpath.basename(step[start]), *step[start + 1 :]]


def shebang(path: Path) -> bytes:
    """A script's first line. Empty for any other file."""
    if not os.access(path, os.R_OK):
        return b""
    with path.open("rb") as file:
        line = file.readline(200)
    return line if line.startswith(b"#!") else b""


def _inside(folder: str, word: str) -> str | None:
    path = posixpath.normpath(posixpath.join(folder, word))
    return None if path == "." or path.startswith(("/", "../")) or path == ".." else path


def _mentions(command: Command) -> Iterator[tuple[str, Role]]:
    """Each path that a word may stand for, from the worktree's root."""
    folder = ""
    previous = ""
    listing = False  # within the words of `for x in ...`
    sourced = {step[1] for step in steps(command) if step[0] in _SOURCE and step[1:]}  # "." may be a folder too
    for flag, word in pairwise(["", *words(command)]):
        if word.startswith("-") or not word or re.fullmatch(r"[-+]\w*o", flag):  # as in `bash -o pipefail`
            continue
        if previous == "cd":
            folder = _inside(folder, word) or ""
        listing = previous == "in" or (listing and word not in (";", "do"))
        is_run = word in sourced if previous in _SOURCE else posixpath.basename(previous) in _SHELLS
        # What stands before the first slash in $PWD/x or $(pwd)/x is most likely the root.
        tail = re.sub(r"^(?:\$\{?\w+\}?)?/", "", word)
        for path in filter(None, {_inside(folder, tail), _inside("", tail)}):
            if not _GLOB.search(path) or is_run or listing:
                yield path, "sourced" if is_run else "argument"
        previous = word


def programs(command: str) -> Iterator[str]:
    """The words that are run: as a command, or as an interpreter's script."""
    plain = (word for word in words(command) if not re.match(r"-|\w+=", word))
    for before, word in pairwise([";", *plain]):
        is_run = before in _STARTS_A_COMMAND or _INTERPRETER.fullmatch(posixpath.basename(before))
        if is_run and word not in _STARTS_A_COMMAND:
            yield word.removeprefix("./")


def named_files(repo: Repo, tree: str, command: Command) -> dict[str, Role]:
    """The tracked files that `command` names, and those that they link to."""
    named: dict[str, Role] = {}
    matched: dict[str, Role] = {}
    for path, role in _mentions(command):
        if _GLOB.search(path):
            for name, entry in trees.entries(repo, tree).items():
                is_match = name.count("/") == path.count("/") and fnmatchcase(name, path)
                if is_match and (role == "sourced" or entry.mode == trees.EXECUTABLE):
                    matched[name] = "sourced"
        elif named.get(path) != "sourced":
            named[path] = role
    found: dict[str, Role] = {}
    while named:
        entries = {path: entry for path, entry in trees.entries(repo, tree, *named).items() if path in named}
        linked: dict[str, Role] = {}
        for path, entry in entries.items():
            found[path] = "executable" if entry.mode in (trees.EXECUTABLE, trees.SYMLINK) else named[path]
            if entry.mode == trees.SYMLINK:
                end = _inside(posixpath.dirname(path), os.fsdecode(trees.read(repo, tree, path) or b""))
                if end and end not in found:
                    linked[end] = named[path]
        named = linked
    return matched | found


def scripts(repo: Repo, tree: str, *commands: Command) -> set[str]:
    """Those of their `named_files` that they run."""
    named = (named_files(repo, tree, command) for command in commands)
    return {path for files in named for path, role in files.items() if role != "argument"}


def is_known_to_shell(program: str) -> bool:
    """A program on PATH, a builtin or a keyword."""
    return not subprocess.run(["/bin/sh", "-c", 'command -v "$1"', "sh", program], capture_output=True).returncode


def text(command: Command) -> str:
    return command if isinstance(command, str) else shlex.join(command)


def parts(command: Command) -> list[str]:
    """The command, and those that it chains: an agent's permissions are asked for each by itself."""
    whole = text(command).strip()
    chained = (each.strip().removeprefix("! ") for each in re.split(r"&&|\|\||[;|\n]", whole))
    return [each for each in dict.fromkeys([whole, *chained]) if each and "\n" not in each]
