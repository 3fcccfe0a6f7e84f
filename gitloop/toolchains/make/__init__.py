"""A Makefile with a `test` or `check` goal."""

import re

from gitloop.toolchains.base import Detected, Evidence, Toolchain
from gitloop.toolchains.judge.tool import Tool
from gitloop.toolchains.make import makefiles
from gitloop.toolchains.project import Project


class Make(Toolchain):
    name = "make"
    title = "Make"
    search_paths = ("MAKEFILES", "VPATH")
    switches = ("(MAKEFLAGS|GNUMAKEFLAGS|MFLAGS|MAKEOVERRIDES|MAKEFILES|JUST_(DRY_RUN|NO_DEPS|JUSTFILE))=",)
    tools = (Tool("make", ["gmake"], checks=False, follow=makefiles.follow),)
    recipes = {"make": "Makefile"}

    def detect(self, project: Project) -> Detected | None:
        text = next((project.text(name) for name in makefiles.NAMES if name in project.names), "")
        for goal in ("test", "check"):
            if re.search(rf"^(?:[\w-]+ +)*{goal}(?: +[\w-]+)* *:(?!=)", text, re.MULTILINE):
                tests = ["test/", "tests/", "test_*", "*_test.*"]
                return Detected(run=f"make {goal}", tests=tests, evidence=Evidence.WRAPPER)
        return None
