"""A Makefile with a `test` or `check` goal."""

import re
from collections.abc import Iterator

from gitloop.toolchains.base import Detected, Evidence, Started, Toolchain
from gitloop.toolchains.project import Project

_MAKEFILES = ["GNUmakefile", "makefile", "Makefile"]  # in the order that make prefers them


class Make(Toolchain):
    name = "make"
    title = "Make"
    always_protected = _MAKEFILES  # adding one that make prefers would replace the one that is there
    search_paths = ("MAKEFILES", "VPATH")
    switches = ("(MAKEFLAGS|GNUMAKEFLAGS|MFLAGS|MAKEOVERRIDES|MAKEFILES|JUST_(DRY_RUN|NO_DEPS|JUSTFILE))=",)
    recipes = {"make": "Makefile"}

    def detect(self, project: Project) -> Detected | None:
        text = next((project.text(name) for name in _MAKEFILES if name in project.names), "")
        for goal in ("test", "check"):
            rule = re.search(rf"^(?:[\w-]+ +)*{goal}(?: +[\w-]+)* *:(?!=).*\n?((?:\t.*\n?)*)", text, re.MULTILINE)
            if rule:
                recipe = (line.lstrip("\t@+-") for line in rule[1].splitlines())
                return Detected(
                    run=f"make {goal}",
                    tests=["test/", "tests/", "test_*", "*_test.*"],
                    protect=["*.mk", *project.scripts(*recipe)],
                    evidence=Evidence.WRAPPER,
                )
        return None

    def follow(self, started: Started) -> Iterator[str]:
        if not started.own.isdisjoint(("make", "MAKE")):
            makefile = next(filter(None, map(started.text_of, _MAKEFILES)), "")
            yield from _recipes(makefile, started.own)


def _recipes(makefile: str, goals: set[str]) -> Iterator[str]:
    """The rules of these goals, or else the first rule, with the variables that they use."""
    rules = re.findall(r"(?m)^(\w[^:=\n]*):(?!=)(.*)((?:\n+\t.*)*)", makefile)
    for _, prerequisites, recipe in [rule for rule in rules if goals.intersection(rule[0].split())] or rules[:1]:
        if prerequisites.strip():
            yield f"make {prerequisites}"
        yield re.sub(r"\n\t[@+-]*", "\n", recipe)
        yield from _values(makefile, recipe, set())


def _values(makefile: str, text: str, seen: set[str]) -> Iterator[str]:
    """Of the variables in `text`, and of those in their values."""
    for name in set(re.findall(r"\$[({](\w+)", text)) - seen:
        seen.add(name)
        for value in re.findall(rf"(?m)^{name}\s*[:?+]*=(.*)", makefile):
            yield value
            yield from _values(makefile, value, seen)
