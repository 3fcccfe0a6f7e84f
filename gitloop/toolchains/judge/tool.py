"""A program that a check may start, and where it finds its settings."""

import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from gitloop.toolchains.formats import Settings, is_under
from gitloop.toolchains.judge.tree import Tree, is_named

_USUAL_FILES = [".{}", ".{}rc*", "{}rc", ".{}.*", "{}.config.*", "{}.conf.*", ".config/{}*", ".{}/config*"]
_USUAL_FILES += [".{}ignore", ".{}[-_]*"]
_USUAL_FILES += [f"{{}}.{suffix}" for suffix in ("toml", "ini", "cfg", "conf", "json", "jsonc", "yaml", "yml", "xml")]
_USUAL_FILES += ["{}.xml.dist", "{}.neon*", "{}-baseline.*", "{}[-_]config.*", "{}config.json", "_{}.toml"]
_USUAL_TABLES = {
    "pyproject.toml": ["tool.{}"],
    "setup.cfg": ["{}", "{}[-:]*", "tool:{}"],
    "tox.ini": ["{}", "{}[-:]*"],
    "package.json": ["{}"],
}
_OWN_KEYS = ("bin", "dependencies", "files", "main", "name", "scripts", "types", "version")  # of a manifest
SHARED_FILES = tuple(_USUAL_TABLES)


class Call(NamedTuple):
    words: tuple[str, ...]  # or "" and the path of a script that is to be read
    folder: str = ""  # where it runs
    home: str = ""  # the folder of the script that it stands in
    is_compared: bool = False  # another command looks at its output
    is_guess: bool = False  # these words may be no command at all
    is_ignored: bool = False  # what starts it goes on as if it had passed

    def option(self, *names: str) -> list[str]:
        """The values that it gives to these options."""
        found = []
        for before, word in zip(self.words, self.words[1:], strict=False):
            name, equals, value = word.partition("=")
            if before in names:
                found.append(word)
            elif equals and name in names:
                found.append(value)
        return found

    @property
    def operands(self) -> list[str]:
        """With the values of options, which can't be told from them."""
        return [word for word in self.words[1:] if not word.startswith("-")]


class Tool(NamedTuple):
    name: str
    aliases: Sequence[str] = ()  # other programs that are the same tool
    files: Sequence[str] = ()  # the names of its own settings files, in any folder
    tables: Mapping[str, Sequence[str]] = {}  # its keys in files that hold much else
    harmless: Sequence[str] = ()  # keys, below its table, that decide no verdict
    merges: bool = False  # each of its files counts. Otherwise a new one may replace another
    is_listed: bool = True  # its files are known, and not taken from its name
    checks: bool = True  # False: it installs or starts others
    runs_tests: bool = False
    also: Sequence[str] = ()  # the tools whose settings it reads too
    heeds_gitignore: Sequence[str] = ()  # the names of the files that it then leaves out
    comments: Mapping[str, str] = {}  # by a file's ending, a regular expression for one that excuses the whole file
    packages: Sequence[str] = ()  # patterns for what it and its rules are installed as, besides its name
    loads: Sequence[str] = ()  # the names of files of code that it runs unasked, which its toolchain judges
    without_additions: Callable[[Settings, Settings], Settings] | None = None  # the new settings, less further checks
    follow: Callable[[Any, Call], None] | None = None  # tells a `Walk` what a call of it starts

    def reads(self, path: str) -> bool:
        return is_named(path, [*self.files, *self.tables])

    def settings(self, tree: Tree, path: str) -> Settings:
        """Those of the file that are its own. Raises `Invalid`."""
        tables = self.tables.get(posixpath.basename(path))
        every = tree.settings(path)
        return every if tables is None else {key: value for key, value in every.items() if is_under(key, tables)}

    def readable_settings(self, tree: Tree, path: str) -> Settings:
        return self.settings(tree, path) if tree.readable_settings(path) else {}

    def own_key(self, key: str) -> str:
        """The same for a setting in whichever file it stands."""
        return re.sub(rf"^(tool[.:])?{re.escape(self.name)}(Config)?(\.ini_options)?([.:]|$)", "", key)


def usual(name: str, *more_files: str, **fields: Any) -> Tool:
    """A tool whose settings are taken to be where most tools have theirs."""
    tables = {file: [key.format(name) for key in keys] for file, keys in _USUAL_TABLES.items() if name not in _OWN_KEYS}
    files = [*(form.format(name) for form in _USUAL_FILES), *more_files]
    return Tool(name, files=files, tables=tables, is_listed=False)._replace(**fields)
