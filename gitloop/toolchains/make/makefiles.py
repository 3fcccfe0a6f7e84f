"""The parts of a Makefile that a call of make reaches. Make itself isn't asked, since that would run the file."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from gitloop.toolchains.judge import shell, strictness
from gitloop.toolchains.judge.tool import Call
from gitloop.toolchains.judge.tree import is_glob
from gitloop.toolchains.judge.walk import Part, Walk

NAMES = ["GNUmakefile", "makefile", "Makefile"]  # in the order that make prefers them
_ASSIGNMENT = r"((?:(?:export|override|private) +)*)([^\s:=#?+!]+)\s*(?::{0,3}|[?+!])=\s*(.*)"
_RULE = r"((?>\$[({][^)}]*[)}]|[^:=])+?)\s*&?::?(?!=)([^;]*)(?:;(.*))?"
_REFERENCE = r"\$[({]([\w.-]+)[)}]|\$([A-Za-z])"
# Make reads these itself, or they are in the environment already, so that a recipe gets the new value.
_ALWAYS_READ = r"\.?[A-Z]*(SHELL|FLAGS|PATH)[A-Z]*|\.(?!DEFAULT_GOAL)[A-Z_]+|CI|HOME|CC|CXX|MAKE|.*\$.*"
_SPECIAL_TARGETS = (".IGNORE", ".ONESHELL", ".DEFAULT", ".POSIX", ".EXPORT_ALL_VARIABLES", ".SECONDEXPANSION")
_ALWAYS_MADE = [*_SPECIAL_TARGETS, *NAMES]  # make first brings its own file up to date
_LISTS_FILES = r"(?i)(?!.*(exclu|ignor|skip|omit|disabl|fail)).*(src|source|obj|file|test|header|dir|module)"
_VALUED_OPTIONS = ("-C", "--directory", "-f", "--file", "--makefile", "-I", "-o", "-W")
_DEEPEST = 8
_LONGEST = 1 << 16


class Line(NamedTuple):
    path: str
    conditions: str  # the `ifeq` and `else` lines that it stands under
    text: str


class Rule(NamedTuple):
    head: Line  # its text is the prerequisites
    recipe: list[Line]


class Makefile:
    """With all that it includes."""

    def __init__(self, walk: Walk, call: Call, paths: list[str]) -> None:
        self.rules: dict[str, list[Rule]] = defaultdict(list)
        self.variables: dict[str, list[Line]] = defaultdict(list)
        self.others: list[Line] = []
        self.files: set[str] = set()
        self._given = dict(word.split("=", 1) for word in call.operands if "=" in word)
        self._values: dict[str, list[str]] = defaultdict(list)
        self._walk = walk
        self._call = call
        for path in paths:
            self._read(path, "")

    def expanded(self, text: str) -> str:
        """Where a variable is set in several ways, with the first."""

        def value(found: re.Match[str]) -> str:
            name = found[1] or found[2]
            known = {"MAKE": "make", "CURDIR": "$PWD"} | self._given
            return known.get(name) or " ".join(self._values.get(name, [f"$\0{name}"]))[:_LONGEST]

        def called(found: re.Match[str]) -> str:
            arguments = ["", *found[2].split(",")[1:], *[""] * 9]
            body = " ".join(self._values.get(found[1], []))
            return re.sub(r"\$[({]?(\d)[)}]?", lambda each: arguments[int(each[1])], body)

        for _ in range(_DEEPEST):
            text = re.sub(r"\$\(call +([\w.-]+)([^()]*)\)", called, text)[:_LONGEST]
            text = re.sub(_REFERENCE, value, text.replace("$$", "$\0"))[:_LONGEST]
        return text.replace("$\0", "$")

    def _read(self, path: str, under: str) -> None:
        if path in self.files or len(self.files) > 200:
            return
        self.files.update(self._walk.tree.with_links(path))
        conditions = [under]
        recipe: list[Line] | None = None
        lines = iter(re.sub(r"[ \t]*\\\n\s*", " ", self._walk.tree.text(path).replace("\r\n", "\n")).split("\n"))
        for raw in lines:
            line = Line(path, " ".join(conditions).strip(), " ".join(re.sub(r"(?<!\\)#.*", "", raw).split()))
            word = re.split(r"[ (]", line.text)[0]
            if raw.startswith("\t") and recipe is not None:
                recipe += [line._replace(text=text) for text in [shell.meaning(f" {raw}")] if text.strip("@")]
            elif word in ("ifeq", "ifneq", "ifdef", "ifndef"):
                conditions.append(line.text)
            elif word == "else":
                conditions[-1] += f" {line.text}"
            elif word == "endif":
                conditions = conditions[:-1] or [under]
            elif defined := re.match(r"((?:(?:export|override) )*)define ([^\s=]+)", line.text):
                body = "\n".join(iter(lambda: next(lines, "endef").strip(), "endef"))
                self._assign(line._replace(text=f"{line.text}\n{body}"), defined[1], defined[2], body)
            elif line.text:
                recipe = self._statement(line)

    def _statement(self, line: Line) -> list[Line] | None:
        """Returns the recipe that it opens."""
        if assignment := re.fullmatch(_ASSIGNMENT, line.text):
            self._assign(line, *assignment.groups())
        elif included := re.fullmatch(r"[-s]?include (.*)", line.text):
            self.others.append(line)
            for word in re.findall(r"[^\s()]+", self.expanded(included[1]).replace("$(wildcard ", "")):
                self.files.update(filter(is_glob, self._walk.paths(word, self._call)))
                for path in self._walk.files(word, self._call):
                    self._read(path, line.conditions)
        elif not re.match(r"\$[({]\w+ ", line.text) and (rule := re.fullmatch(_RULE, line.text)):
            recipe = [line._replace(text=rule[3].strip())] if rule[3] else []
            for target in self.expanded(rule[1]).split():
                self.rules[target].append(Rule(line._replace(text=rule[2].strip()), recipe))
            return recipe
        else:
            self.others.append(line)
        return None

    def _assign(self, line: Line, modifiers: str, name: str, value: str) -> None:
        self.variables[name].append(line._replace(text=re.sub(r" ?([:?+!]*=) ?", r" \1 ", line.text, count=1)))
        if "export" in modifiers:
            self.others.append(line._replace(text=f"export {name}"))
        if "+=" in line.text or name not in self._values:
            self._values[name].append(value)


def follow(walk: Walk, call: Call) -> None:
    values = call.option(*_VALUED_OPTIONS)
    here = walk.moved(call, call.option("-C", "--directory"))._replace(home="")
    named = [path for word in call.option("-f", "--file", "--makefile") for path in walk.files(word, here)]
    usual = [posixpath.join(here.folder, name) for name in NAMES]
    makefile = Makefile(walk, here, named or list(filter(walk.tree.entry, usual))[:1])
    files = frozenset({*makefile.files, *(named or usual)})
    owner = " ".join([here.folder, *named])
    goals = [word for word in call.operands if "=" not in word and word not in values and not word.isdigit()]
    if not goals:
        chosen = makefile.expanded("$(.DEFAULT_GOAL)").split() if ".DEFAULT_GOAL" in makefile.variables else []
        goals = chosen[:1] or [target for target in makefile.rules if target[0] != "." and "%" not in target][:1]
        walk.parts[owner, "the default goal"] = Part(goals, files)
    if any("$" in goal for goal in goals):
        goals += makefile.rules
    used = [*makefile.others]
    phony = {name for rule in makefile.rules.get(".PHONY", ()) for name in makefile.expanded(rule.head.text).split()}
    if not any(re.match(r"-[a-z]*[ijk]|--(keep-going|jobs|ignore-errors)", word) for word in call.words):
        walk.in_order.add(call)
    for target, rules in _reached(makefile, goals):
        lines = [line for rule in rules for line in (rule.head, *rule.recipe)]
        used += lines
        can_grow = rules and ".ONESHELL" not in makefile.rules and target not in _SPECIAL_TARGETS
        walk.parts[owner, target] = Part(_shown(rules) if rules else None, files, _only_adds if can_grow else None)
        if any(rule.recipe for rule in rules):
            path = posixpath.join(here.folder, target)
            needs_nothing = not any(rule.head.text for rule in rules)
            is_done = needs_nothing and target not in phony and walk.tree.has(path)  # so make doesn't run the recipe
            walk.parts[owner, f"{target} is a file"] = Part(
                is_done, files | {path} if needs_nothing else files, lambda _, now: not now
            )
        for line in (line for rule in rules for line in rule.recipe):
            first = next((rule.head.text.split()[0] for rule in rules if rule.head.text), "")
            command = makefile.expanded(line.text.replace("$@", target).replace("$<", first))
            may_fail = here._replace(is_ignored=here.is_ignored or bool(re.match(r"[@+ \t]*-", command)))
            walk.shell(re.sub(r"(?m)^[@+ \t-]+", "", _without_functions(command)), may_fail)
    walk.parts[owner, "lines outside its rules"] = Part([_text(line) for line in makefile.others], files)
    for name in _used_variables(makefile, used):
        lines = makefile.variables.get(name, [])
        grows = _only_adds_files if re.match(_LISTS_FILES, name) else None
        walk.parts[owner, f"$({name})"] = Part("\n".join(map(_text, lines)), files, grows)
        if len(lines) > 1:  # any of its values may be a program
            for line in lines:
                walk.shell(
                    _without_functions(makefile.expanded(line.text.partition("=")[2])), here._replace(is_guess=True)
                )
    unknown = sorted(name for name in makefile.variables if re.fullmatch(_ALWAYS_READ, name) and _is_for_all(name))
    walk.parts[owner, "variables that every recipe gets"] = Part(unknown, files)


def _is_for_all(name: str) -> bool:
    """A compiler's are read only by rules that are built in, which then use them by name."""
    return not re.fullmatch(r"CC|CXX|(?!.*(MAKE|SHELL|GO|RUST))[A-Z]*FLAGS", name)


def _reached(makefile: Makefile, goals: list[str]) -> Iterator[tuple[str, list[Rule]]]:
    """In the order in which make runs them: each after its prerequisites."""
    pending: list[tuple[str, list[Rule] | None]] = [(each, None) for each in reversed([*_ALWAYS_MADE, *goals])]
    seen = set()
    patterns = [target for target in makefile.rules if "%" in target]
    while pending:
        target, rules = pending.pop()
        if rules is not None and (rules or target in goals or target in _ALWAYS_MADE):
            yield target, rules
        if target in seen:
            continue
        seen.add(target)
        matching = [
            each
            for each in patterns
            if target not in (each, *_ALWAYS_MADE) and fnmatchcase(target, each.replace("%", "*"))
        ]
        rules = [rule for each in (target, *matching) for rule in makefile.rules.get(each, ())]
        heads = (makefile.expanded(rule.head.text) for rule in rules if not re.match(_ASSIGNMENT, rule.head.text))
        needed = [word for head in heads for word in re.findall(r"[^\s|(),]+", head)]
        if any("$" in word for word in needed):  # a function gives their names
            needed += patterns
        pending += [(target, rules), *((each, None) for each in reversed(needed) if each not in seen)]


def _used_variables(makefile: Makefile, lines: list[Line]) -> set[str]:
    exports_all = ".EXPORT_ALL_VARIABLES" in makefile.rules or any(line.text == "export" for line in makefile.others)
    pending = [name for name in makefile.variables if exports_all or re.fullmatch(_ALWAYS_READ, name)]
    pending += (name for line in lines for name in _mentioned(line))
    found: set[str] = set()
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending += (each for line in makefile.variables.get(name, ()) for each in _mentioned(line))
    return found


def _mentioned(line: Line) -> list[str]:
    text = f"{line.conditions} {line.text}"
    exported = line.text.split()[1:] if line.text.startswith("export ") and "=" not in line.text else []
    return [*re.findall(r"(?:\$[({](?:call +)?|\$(?=[A-Za-z])|ifn?def +)([\w.-]+)", text), *exported]


def _without_functions(command: str) -> str:
    return re.sub(r"\$\((?:shell |foreach [^,]*,[^,]*,|if [^,]*,)", "$(", command)


def _text(line: Line) -> str:
    return f"{line.conditions}: {line.text}" if line.conditions else line.text


def _shown(rules: list[Rule]) -> list[str]:
    """Its prerequisites, and then the lines of each recipe. Of several recipes make runs only the last."""
    shown = []
    for rule in rules:
        is_variable = re.match(_ASSIGNMENT, rule.head.text)
        words = [] if is_variable else re.findall(r"\$\(.*\)\S*|\S+", rule.head.text)
        shown += [f"sets {_text(rule.head)}"] if is_variable else []
        shown += (f"needs {_text(rule.head._replace(text=word))}" for word in words)
    for number, rule in enumerate(rule for rule in rules if rule.recipe):
        verb = "instead runs" if number else "runs"
        shown += (f"{verb} {_text(line._replace(text=line.text.lstrip('@')))}" for line in rule.recipe)
    return shown


def _only_adds(before: list[str], after: list[str]) -> bool:
    """Each prerequisite and each line of a recipe is one more thing that can fail."""
    remaining = list(before)
    for line in after:
        if remaining and strictness.is_same_but_newer(remaining[0], line):
            remaining.pop(0)
        elif not line.startswith(("needs ", "runs ")) or re.search(r"\$[({](eval|file) ", line):
            return False
    has_own_recipe = any(line.startswith("runs ") for line in before)  # a first one replaces a built-in rule
    return not remaining and (has_own_recipe or not any(line.startswith("runs ") for line in after))


def _only_adds_files(before: str, after: str) -> bool:
    old, new = before.split(), after.split()
    is_kept = bool(old) and [word for word in new if word in old] == old
    return is_kept and all(re.fullmatch(r"\w[\w./-]*", word) for word in new if word not in old)
