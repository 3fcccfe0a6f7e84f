"""What a job's commands leave behind for those after them: a folder, variables and sourced files."""

import posixpath
import re
import shlex
from string import Template

from gitloop.toolchains.common import CI_VARIABLE
from gitloop.toolchains.judge.tree import Tree, inside
from gitloop.workflows.model import ONLY_IN_CI, SECRET, SECRET_VARIABLE, Step
from gitloop.workflows.statements import Statement

_ROOT = r"\$\{?(GITHUB_WORKSPACE|CI_PROJECT_DIR)\b\}?"
_ALWAYS_SET = ("HOME", "TERM", "CI")  # by this machine, or by the gate
# These suit CI's machine, or only its logs.
_FOR_CI = r"(FORCE|NO|PY|CARGO_TERM)_COLORS?|CLICOLOR\w*|\w+_CACHE_(DIR|HOME|FOLDER)|(?i:npm_config_cache)|GO\w*CACHE"
_FOR_CI += r"|(GIT|DOCKER|FF)_\w+|UV_(SYSTEM_|MANAGED_)?PYTHON\w*|PIP_(USER|TARGET|PREFIX)"
_CI_FILES = {"GITHUB_STEP_SUMMARY": "/dev/stdout", "GITHUB_OUTPUT": "/dev/null"}
_TO_LATER_STEPS = r"""echo +(.+?) *>> *"?\$\{?GITHUB_(ENV|PATH)\}?"?"""


class ShellState:
    def __init__(self, tree: Tree) -> None:
        self.folder = ""
        self.is_lost = False  # it has entered a folder that can't be told from the text
        self._tree = tree
        self._step = Step(script="")
        self._for_later_steps: dict[str, str] = {}
        self._exported: dict[str, str] = {}
        self._sourced: list[str] = []
        self._computed: set[str] = set()  # variables whose values can't be told from the text

    def begin(self, step: Step) -> None:
        if not self._step.shares_shell:
            self._exported, self._sourced, self.folder = {}, [], step.folder
            self.is_lost = False
        self._step = step

    def _every_variable(self) -> dict[str, str]:
        return self._step.variables | self._for_later_steps | self._exported

    def variables(self, text: str) -> dict[str, str]:
        """Those that a check with this command gets."""
        left_out = {*self.withheld(), *_ALWAYS_SET}
        files = {name: place for name, place in _CI_FILES.items() if name in text}
        return {name: value for name, value in self._every_variable().items() if name not in left_out} | files

    def withheld(self) -> dict[str, str]:
        """Those that CI has and a check won't, each with the obstacle for a command that uses it."""
        found = self._step.withheld | dict.fromkeys(self._computed, ONLY_IN_CI)
        every = self._every_variable()
        for name, value in every.items():
            used = re.findall(r"\$\{?(\w+)", value.replace("$$", ""))
            is_of_ci = value.startswith("~") or any(re.fullmatch(f"HOME|{CI_VARIABLE}", each) for each in used)
            undefined = [each for each in used if each not in every or each == name]
            if why := next((found[each] for each in used if each in found), ""):
                found[name] = why
            elif any(re.fullmatch(SECRET_VARIABLE, each) for each in undefined):
                found[name] = SECRET
            elif is_of_ci or re.fullmatch(_FOR_CI, name):
                found[name] = ONLY_IN_CI
        return {name: why for name, why in found.items() if name not in _ALWAYS_SET}

    @property
    def sourcing(self) -> str:
        """What must stand in front of a command, for the files that were sourced before it."""
        paths = (posixpath.relpath(path, self.folder or ".") for path in self._sourced)
        return "".join(f"source {shlex.quote(f'./{path}')} && " for path in paths)

    def note(self, statement: Statement) -> bool:
        """Returns whether all that it does is to change the state."""
        words = statement.plain_words
        sent = re.fullmatch(_TO_LATER_STEPS, statement.text)
        if statement.sets:
            self._exported |= {name: self._expanded(value) for name, value in statement.sets.items()}
        elif sent:
            name, equals, value = sent[1].strip("\"'").partition("=")
            if sent[2] == "ENV" and equals and re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
                self._for_later_steps[name] = self._expanded(value)
                self._computed.update([name] if re.search("[`(]", value) else ())
        elif len(words) == 2 and words[0] == "cd":
            return self._enter(words[1])
        elif len(words) == 2 and words[0] in (".", "source"):
            return self._source(words[1])
        else:
            assigned = re.findall(r"(?:^|[\s;\"'])([A-Za-z_]\w*)=", statement.text)
            is_for_later = "GITHUB_ENV" in statement.text or (self._step.shares_shell and not statement.words)
            self._computed.update(assigned if is_for_later else ())
            self.is_lost |= self._step.shares_shell and bool(re.match(r"(cd|pushd) ", statement.text))
            return False
        return True

    def _expanded(self, value: str) -> str:
        """With the values that its variables have now. Afterwards `$PWD` is the root."""
        here = {"PWD": posixpath.join("$PWD", self.folder).rstrip("/")}
        filled = Template(value.replace("$$", "$$$$")).safe_substitute(self._every_variable() | here)
        return re.sub(_ROOT, "$PWD", filled)

    def _enter(self, word: str) -> bool:
        path = self._expanded(word)
        folder = inside("", path.replace("$PWD", ".", 1)) if path.startswith("$PWD") else inside(self.folder, path)
        if folder is None or re.search("^~|[$`]", folder) or path.startswith("~"):
            self.is_lost = True
            return False
        self.folder = folder
        return True

    def _source(self, word: str) -> bool:
        path = inside(self.folder, word) if word[:1] not in "~$" else None
        if path and path.endswith("/bin/activate"):
            self._exported["PATH"] = self._expanded("$PATH").replace("$PATH", f"$PWD/{posixpath.dirname(path)}:$PATH")
        elif path and self._tree.entry(path):
            self._sourced.append(path)
        else:
            return word.endswith("/activate")  # of an environment that setup replaces
        return True
