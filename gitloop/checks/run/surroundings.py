"""What a check has from the machine that it runs on: its variables, and the programs that it names."""

import os
import re
import stat
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from string import Template

from gitloop import files
from gitloop.checks.named import LARGEST_SCRIPT, Words
from gitloop.execution.job import ReadyIsolation
from gitloop.policy import commands
from gitloop.records import digest
from gitloop.toolchains import TOOLCHAINS, artifacts, environment
from gitloop.toolchains.base import Variables

_OF_THE_SHELL = r"_|PWD|OLDPWD|SHLVL|PS[0-4]|R?PROMPT(_COMMAND)?|HIST(FILE|SIZE|FILESIZE|CONTROL|IGNORE|TIMEFORMAT)"
_OF_ITS_PROMPT = r"VIRTUAL_ENV_PROMPT|(DIRENV|STARSHIP|ATUIN|POSH)_.*"
_OF_THE_TERMINAL = (
    r"TERM(_.*|CAP|INFO)?|COLORTERM|COLORFGBG|COLUMNS|LINES|LS_?COLORS|(GPG_|SSH_)?TTY|SSH_(CLIENT|CONNECTION)"
    r"|WINDOW(ID)?|STY|TMUX(_PANE)?|VTE_VERSION|XDG_SESSION_ID|__CF_USER_TEXT_ENCODING"
    r"|(ITERM|KITTY|WEZTERM|ALACRITTY|KONSOLE|GNOME_TERMINAL|GHOSTTY|WT|ZELLIJ)_.*"
)
_IRRELEVANT = re.compile("|".join(["GITLOOP_.*", _OF_THE_SHELL, _OF_ITS_PROMPT, _OF_THE_TERMINAL]))
_MOST_FILES = 20_000  # of one package. A search path may list a folder that holds far more than packages


def describe(env: Variables, declared: Container[str], words: Words, gate: Path, isolation: ReadyIsolation) -> str:
    """A digest, which is the same in every gate. Values can be guessed from it, so it is not for storing."""
    if isolation.spec.mode == "container":  # its programs are the image's
        return digest({name: env.get(name) for name in isolation.spec.env or ()})
    in_gate = re.compile(re.escape(str(gate)) + r"(?![\w.-])")
    variables = {
        name: ascii(in_gate.sub("\0", value))
        for name, value in env.items()
        if name in declared or not _IRRELEVANT.fullmatch(name)
    }
    programs, words = _programs(words, env, gate)
    folders = {*_outside(env, "PATH", gate), *(path.parent for path in programs)}
    marks = {str(path): _mark(path) for path in programs} | dict(_packages(folders, words, env, gate))
    return digest([variables, ascii(sorted(marks.items()))])


def _outside(env: Variables, variable: str, gate: Path) -> list[Path]:
    """The folders that it lists. What is in the gate comes from the tree, the copies and setup."""
    listed = (Path(os.path.normpath(gate / entry)) for entry in env.get(variable, "").split(os.pathsep))
    return [folder for folder in listed if not folder.is_relative_to(gate)]


def _programs(words: Words, env: Variables, gate: Path) -> tuple[set[Path], Words]:
    """With their interpreters and what they start, each also by its real path. And `words`, with the scripts'."""
    on_path: dict[str, list[Path]] = {}
    for folder in (gate / entry for entry in os.get_exec_path(env)):
        for name in _names_in(folder):
            on_path.setdefault(name, []).append(folder)
    found: set[Path] = set()
    waiting = [words]
    while waiting:
        new = waiting.pop()
        words = words.plus(new)
        for path in set(_resolved(new, env, gate, on_path)) - found:
            found |= {path, Path(os.path.realpath(path))}
            waiting.append(_started_by(path))
    return found, words


def _resolved(words: Words, env: Variables, gate: Path, on_path: dict[str, list[Path]]) -> Iterator[Path]:
    for word in words.every:
        expanded = Template(re.sub("^~/", "$HOME/", word)).safe_substitute(env)
        for each in {expanded, *expanded.split()}:
            places = [gate / each] if "/" in each else [folder / each for folder in on_path.get(each, ())]
            is_interpreted = "/" in each and word in words.interpreted
            found = (path for path in places if _is_program(path) or (is_interpreted and os.path.isfile(path)))
            yield from islice(filter(None, (_leaving(gate, path) for path in found)), 1)


def _leaving(gate: Path, path: Path) -> Path | None:
    """Where it is, unless that is in the gate. Setup may have put a link there, to the program or to its folder."""
    forms = (os.path.normpath(path), os.path.join(os.path.realpath(path.parent), path.name), os.path.realpath(path))
    return next((each for each in map(Path, forms) if not each.is_relative_to(gate)), None)


def _is_program(path: Path) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)


def _started_by(program: Path) -> Words:
    """All of a shell script's words. Of another script, only its interpreter, since its words are no commands."""
    with suppress(OSError):
        first_line = commands.shebang(program)
        is_for_a_shell = re.search(rb"sh\b", first_line) if first_line else not os.access(program, os.X_OK)
        is_read = is_for_a_shell and program.stat().st_size <= LARGEST_SCRIPT
        return Words.of(os.fsdecode(program.read_bytes() if is_read else first_line))
    return Words()


def _packages(folders: Iterable[Path], words: Words, env: Variables, gate: Path) -> Iterator[tuple[str, list[int]]]:
    """An installer's own folder for each has its version in the name. One that a word names is read file by file."""
    installed = {path for folder in folders for each in TOOLCHAINS for path in each.packages_beside(folder)}
    searched = (
        folder / name
        for variable in environment.search_paths()
        if variable != "PATH" and not variable.startswith("GITLOOP_")
        for folder in _outside(env, variable, gate)
        for name in _names_in(folder)
    )
    names = {word.partition(".")[0] for word in words.every} - {""}
    for package in {*installed, *searched}:
        if package.name in artifacts.BYTECODE:
            continue
        if package.name.partition(".")[0] in names:
            yield from _files_of(package)
        elif package in installed and not (package.name.startswith(".") and package.is_dir()):  # that is a cache
            yield str(package), _mark(package)


def _files_of(package: Path) -> Iterator[tuple[str, list[int]]]:
    real = Path(os.path.realpath(package))
    for name, info in islice(files.walk(real.parent, real.name), _MOST_FILES):
        if not stat.S_ISDIR(info.st_mode) and artifacts.BYTECODE.isdisjoint(name.split("/")):
            yield f"{real.parent}/{name}", [info.st_size, info.st_mtime_ns]


def _names_in(folder: Path) -> list[str]:
    with suppress(OSError):
        return os.listdir(folder)
    return []


def _mark(path: Path) -> list[int]:
    """Installers may keep a file's size and time, but not its inode and the time of that."""
    with suppress(OSError):
        info = path.stat()
        is_shared = info.st_nlink > 1  # each new hard link to it changes that time
        if not stat.S_ISDIR(info.st_mode):
            return [info.st_size, info.st_mtime_ns, info.st_ino, 0 if is_shared else info.st_ctime_ns]
    return []
