"""A Makefile with a `test` or `check` goal, or a justfile with a `test` recipe."""

import re

from gitloop.toolchains.base import Detected, Evidence, Toolchain
from gitloop.toolchains.judge import general
from gitloop.toolchains.judge.tool import Tool
from gitloop.toolchains.make import makefiles
from gitloop.toolchains.project import Project

_TESTS = ["test/", "tests/", "test_*", "*_test.*"]


class Make(Toolchain):
    name = "make"
    title = "Make"
    search_paths = ("MAKEFILES", "VPATH")
    switches = ("(MAKEFLAGS|GNUMAKEFLAGS|MFLAGS|MAKEOVERRIDES|MAKEFILES|JUST_(DRY_RUN|NO_DEPS|JUSTFILE))=",)
    tools = (Tool("make", ["gmake"], checks=False, follow=makefiles.follow),)
    recipes = {"make": "Makefile"}
    task_runners = ("make", "gmake", "just", "task")
    own_status = ("make", "gmake", "task")
    builds_by_default = ("make", "gmake")

    def detect(self, project: Project) -> Detected | None:
        text = next((project.text(name) for name in makefiles.NAMES if name in project.names), "")
        for goal in ("test", "check"):
            if re.search(rf"^(?:[\w-]+ +)*{goal}(?: +[\w-]+)* *:(?!=)", text, re.MULTILINE):
                return Detected(run=f"make {goal}", tests=_TESTS, evidence=Evidence.WRAPPER)
        is_just = any(re.search(r"(?m)^@?test\b[^:\n]*:(?!=)", project.text(name)) for name in general.JUSTFILES)
        return Detected(run="just test", tests=_TESTS, evidence=Evidence.WRAPPER) if is_just else None

    def usual_linters(self, project: Project) -> dict[str, str]:
        names = [name for name in makefiles.NAMES if re.search("(?m)^lint *:(?!=)", project.text(name))]
        return {"make lint": names[0]} if names else {}
