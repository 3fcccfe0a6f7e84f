"""Follow commands through one tree, to every script, recipe and tool that they start."""

import posixpath
import re
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from gitloop.git import trees
from gitloop.policy.values import Command
from gitloop.source import file_kinds
from gitloop.toolchains.judge import code_under_test, programs, shell
from gitloop.toolchains.judge.tool import SHARED_FILES, Call, Tool, usual
from gitloop.toolchains.judge.tree import Tree, inside, is_glob, is_match

_WRITES = r"awk|cp|curl|git|gzip|install|ln|mkdir|mv|patch|rm|rmdir|chmod|sed|tar|tee|touch|unzip|wget"
_READ_PATTERNS = ("grep", "awk", "sed")
_SUBCOMMANDS = {"run", "exec", "x", "dlx", "tool"}
_SETTINGS_OPTION = r"--?[\w-]*(config|conf|cfg|rc|rcfile|settings|ini|project|options|rules|baseline)(-?(file|path))?"
_SETTINGS_OPTION += r"|--[\w-]*(ignore|exclude|suppressions?|allowlist|whitelist)-(path|file|from|words|list|location)"
_SETTINGS_VARIABLE = r"\w*(CONFIG|CONF|RC|RCFILE)(_FILE|_PATH)?"
_LIST_OF_RULES = r"(?!-|.*gitignore)(?=.*\.)[\w./-]*"
_LIST_OF_RULES += r"(ignore|baseline|(allow|white|black|deny)list|excludes?|banned|forbidden|suppress|lint)[\w.-]*"
_MOST_CALLS = 20_000
ROOT = Call(())  # stands for the command that is followed


class Part(NamedTuple):
    """Of a file of recipes: one rule, variable or task."""

    value: Any  # None: it was looked for, and is not there
    files: frozenset[str]
    only_tightens: Callable[[Any, Any], bool] | None = None


class Walk:
    def __init__(
        self, tree: Tree, known: Mapping[str, Tool], is_test: Callable[[str], bool], *, is_exact: bool = False
    ) -> None:
        """`is_exact` asks what really runs: it reads every script, and follows no task that is only mentioned."""
        self.tree = tree
        self.tools: dict[str, Tool] = {}
        self.scripts: set[str] = set()  # with those that would run if they were there
        self.doubtful: set[str] = set()  # the programs that it runs which only seem to be the code under test
        self.writers: set[str] = set()  # the commands that may change files, by their first words
        self.patterns: set[str] = set()  # for more of those
        self.named: dict[str, Tool] = {}  # the settings files that a command or another such file names
        self.parts: dict[tuple[str, str], Part] = {}  # by the file or folder that they belong to, and their name
        self.requirements: set[str] = set()  # the lists of packages that are installed
        self.module_folders: set[str] = set()  # where a module would be imported in place of an installed one
        self.checked: set[str] = set()  # the files that a tool is asked to read
        self.started: dict[Call, list[Call]] = {}  # by the call that starts them
        self.in_order = {ROOT}  # the calls that start theirs one after another, as they are listed
        self.files_run: dict[Call, list[str]] = {}  # the project's own
        self.outputs: list[tuple[Call, str]] = []  # the files that output is redirected to
        self.is_complete = True
        self.is_exact = is_exact
        self._current = ROOT
        self._known = known
        self._is_test = is_test
        self._is_setup = False
        self._search_path: list[str] = []
        self._pending: deque[Call] = deque()
        self._seen: set[Call] = set()

    def follow(self, command: Command, *, is_setup: bool = False) -> None:
        """Setup gives no verdict, so only its shell scripts and its installers count. The rest builds the code."""
        self._is_setup = is_setup
        self._seen.clear()
        self._current = ROOT
        if isinstance(command, str):
            self.shell(command, ROOT)
        else:
            self.start(Call(tuple(command)))
        while self._pending:
            self._current = self._pending.popleft()
            self._visit(self._current)

    def start(self, call: Call) -> None:
        if call.words:
            self.started.setdefault(self._current, []).append(call)
        if len(self._seen) > _MOST_CALLS:
            self.is_complete = False
        elif call.words and call not in self._seen:
            self._seen.add(call)
            self._pending.append(call)

    def shell(self, script: str, place: Call) -> None:
        """The script runs where `place` does."""
        for step in filter(lambda step: step.words[0], shell.steps(script)):
            is_compared = step.is_compared or (place.is_compared and place.words[:1] == ("",))
            is_guess = place.is_guess or step.is_function
            call = place._replace(words=step.words, is_compared=is_compared, is_guess=is_guess)
            call = call._replace(is_ignored=place.is_ignored or step.is_ignored) if self.is_exact else call
            if step.output and not is_guess:
                self.writers.add(f"{step.words[0]} > {step.output}")
                self.outputs.append((call, step.output))
            if step.words[0] in ("cd", "pushd"):
                self.started.setdefault(self._current, []).append(call)
                place = self.moved(call, call.operands)
                continue
            self.start(call)
            if step.words[0] not in shell.PLAIN_PROGRAMS:
                for word in step.inserted:
                    self.settings_file(word, call, usual(step.words[0]))

    def moved(self, call: Call, folders: Iterable[str]) -> Call:
        """The call, in the first of these folders that is there."""
        paths = (path for word in folders for path in self.paths(word, call))
        return call._replace(folder=next(filter(self.tree.has, paths), call.folder))

    def launch(self, call: Call) -> None:
        """What follows its own options is a command. A word after an option may be that, or the option's value."""
        for place, word in enumerate(call.words[1:], 1):
            if re.match(r"\w+=", word):
                self.start(call._replace(words=(word,)))
            elif re.search(r"\s", word):
                self.shell(word, call)
            elif not re.match(r"[-\d]", word) and word not in _SUBCOMMANDS:
                self.start(call._replace(words=call.words[place:]))
                if not re.fullmatch(r"-[^=]+", call.words[place - 1]) or call.words[place - 1] == "--":
                    return

    def start_arguments(self, call: Call) -> None:
        """A program that isn't known here may start a tool or a script that its arguments name."""
        for place, word in enumerate(call.words[1:], 1):
            if posixpath.basename(word) in self._known or code_under_test.is_named_as_tooling(word):
                self.start(call._replace(words=call.words[place:], is_guess=True))
                return

    def use(self, name: str) -> None:
        tool = self._known.get(name) or usual(name)
        if tool.name not in self.tools and not (self._is_setup and tool.checks):
            self.tools[tool.name] = tool
            for other in tool.also:
                self.use(other)

    def files(self, word: str, call: Call) -> list[str]:
        """Those that a word stands for; or where the file would be, if there is none."""
        paths = list(filter(None, self.paths(word, call)))
        found = (path for pattern in paths for path in self.tree.matching(pattern) if self.tree.entry(path))
        return list(found) or paths[:1]

    def script(self, word: str, call: Call) -> bool:
        """The call runs this file. Returns whether it is there."""
        if re.search(r"\$[^/]*\.\w+$|^[\w.]+/[^/]*\$[^/]*$", word):  # a name that is computed may be any
            word = re.sub(r"\$(\{[^}]*\}|\w+)(?=[^/]*$)", "*", word)
        paths = self.files(word, call)
        if is_glob(word) and not file_kinds.is_test(word):
            self.patterns.update(filter(code_under_test.is_named_as_tooling, self.paths(word, call)))
        for path in paths:
            is_shell = programs.is_shell(path, self.tree.text(path))
            if self.tree.entry(path):
                self.files_run.setdefault(self._current, []).append(path)
            if self.is_exact:
                if self.tree.entry(path):
                    self.add_script(path, call)
                continue
            if self._is_setup and not is_shell:
                continue
            if not is_shell and not is_glob(word) and not self._is_test(path):
                self.writers.add(path)
            if self._is_judge(path, call, is_one_of_many=is_glob(word)):
                self.add_script(path, call)
            elif code_under_test.starts_other_tests(path):
                self.start(Call(("", path), call.folder))
            elif not self._is_test(path) and not code_under_test.is_part_of_product(self.tree, path):
                self.doubtful.add(path)
                if is_shell:
                    self.start(Call(("", path), call.folder, is_compared=True))
        return any(map(self.tree.entry, paths))

    def may_write(self, call: Call) -> None:
        if not call.is_guess:
            self.writers.add(" ".join([call.words[0], *call.operands[:1]]))

    def add_script(self, path: str, call: Call) -> None:
        chain = self.tree.with_links(path)
        self.scripts.update(chain)
        self.start(Call(("", chain[-1]), call.folder))

    def add_checked(self, call: Call) -> None:
        self.checked.update(path for word in call.operands for path in self.files(word, call))

    def is_script(self, path: str) -> bool:
        return path in self.scripts or any(is_match(path, pattern) for pattern in self.patterns)

    def settings_file(self, word: str, call: Call, tool: Tool) -> None:
        for path in self.files(word, call) if not self._is_setup else ():
            for each in self.tree.with_links(path):
                if posixpath.basename(each) not in SHARED_FILES:  # of which the tool's tables count anyway
                    self.named.setdefault(each, tool)

    def paths(self, word: str, call: Call) -> list[str]:
        """What stands before the first slash in $DIR/x is most likely the script's own folder, or the root."""
        tail, is_computed = re.subn(r"^.*\$(\{[^}]*\}|\w+)(/|$)", "", word)
        folders = (call.home, call.folder, "") if is_computed else (call.folder, call.home, "")
        return [path for folder in dict.fromkeys(folders) if (path := inside(folder, tail)) is not None]

    def _is_judge(self, path: str, call: Call, *, is_one_of_many: bool) -> bool:
        """Tests have a guard of their own."""
        if self._is_test(path):
            return False
        if code_under_test.starts_other_tests(path):
            return True
        if is_one_of_many and file_kinds.is_test(path):
            return False
        if file_kinds.is_test(path) and not programs.is_shell(path, self.tree.text(path)):
            return code_under_test.is_named_as_tooling(path)
        return not code_under_test.seems_product(self.tree, path, is_compared=call.is_compared)

    def _visit(self, call: Call) -> None:
        program = call.words[0]
        self._lists_of_rules(call)
        if re.fullmatch(_WRITES, program) or "install" in call.words[1:3]:
            self.may_write(call)
        if not program:
            self._read_script(call)
        elif variable := re.fullmatch(r"\$\{?(\w+)\}?", program):
            self._run_chosen(variable[1].lower(), call)
        elif re.match(r"\w+=", program):
            self._assign(call)
        elif program in shell.PLAIN_PROGRAMS:
            options = (word for word in call.words if re.fullmatch(r"-[a-zA-Z]*f", word))
            for word in call.option(*options, "--file", "--exclude-from") if program in _READ_PATTERNS else ():
                self.settings_file(word, call, Tool(program))
        else:
            self._run(call)

    def _run_chosen(self, variable: str, call: Call) -> None:
        """The caller chooses the program, so the variable's name is all that tells which it is."""
        names = ("python" if word == "py" else "sh" if word == "shell" else word for word in variable.split("_"))
        if name := next(filter(self._known.__contains__, names), None):
            self.start(call._replace(words=(name, *call.words[1:])))
        else:
            self.start_arguments(call)

    def _lists_of_rules(self, call: Call) -> None:
        """A script's own settings, such as the findings that it excuses."""
        for word in call.words:
            is_list = re.fullmatch(_LIST_OF_RULES, word) and not file_kinds.is_source(word)
            if is_list and (call.words[0] == "cat" or any(map(self.tree.entry, self.files(word, call)))):
                self.settings_file(word, call, Tool(call.words[0]))

    def _assign(self, call: Call) -> None:
        name, _, value = call.words[0].partition("=")
        if name == "PATH":
            self._search_path += (path for entry in value.split(":") for path in self.paths(entry, call) if path)
        elif re.fullmatch(_SETTINGS_VARIABLE, name):
            self.settings_file(value, call, Tool(name))

    def _run(self, call: Call) -> None:
        program = call.words[0]
        name = re.sub(r"(?<=[a-z])[\d.]+$|(@|==).*|\.[cm]?js$", "", posixpath.basename(program))
        name = name if name in self._known else re.sub(r"(@|==).*", "", posixpath.basename(program))
        places = [program] if "/" in program else [f"{folder}/{program}" for folder in self._search_path]
        is_own = [self.script(each, call) for each in places if not call.is_guess or self._can_run(each, call)]
        is_sure = not call.is_guess and not any(is_own) and bool(re.fullmatch(r"\w[\w.-]*", name))
        tool = self._known.get(name)
        if tool or is_sure:
            self.use(name)
        if tool or not call.is_guess:
            self._options(call, tool or usual(name))
        if tool and tool.follow:
            tool.follow(self, call)
        elif tool:
            self.add_checked(call)
        else:
            self.start_arguments(call)

    def _can_run(self, word: str, call: Call) -> bool:
        entries = map(self.tree.entry, self.files(word, call))
        return not is_glob(word) and any(entry and entry.mode in (trees.EXECUTABLE, trees.SYMLINK) for entry in entries)

    def _options(self, call: Call, tool: Tool) -> None:
        names = [word.partition("=")[0] for word in call.words[1:]]
        named = call.option(*(name for name in names if re.fullmatch(_SETTINGS_OPTION, name)))
        named += [word[1:] for word in call.words[1:] if word.startswith("@")]
        for word in call.option("-c", "-p", "-f") if tool.checks else ():  # which may mean anything
            if re.search(r"\.(toml|ini|cfg|conf|jsonc?|ya?ml)$|config|rc\b", word):
                named.append(word)
        for word in named:
            self.settings_file(word, call, tool)

    def _read_script(self, call: Call) -> None:
        self.read(call.words[1], self.tree.text(call.words[1]), call)

    def read(self, path: str, text: str, call: Call) -> None:
        """The call runs this much of a script."""
        place = call._replace(home=posixpath.dirname(path))
        if programs.is_shell(path, text):
            self.in_order.add(call)
            self.shell(text, place)
            return
        if path.endswith(".py"):
            self.module_folders.add(place.home)
        for command, is_sure in programs.commands_in(text):
            if is_sure or not self.is_exact or " " in command:
                self.shell(command, place._replace(is_guess=not is_sure))
        for imported in programs.imports(self.tree, path):
            if code_under_test.is_part_of_script(self.tree, imported, path) and not self._is_test(imported):
                self.add_script(imported, call)
