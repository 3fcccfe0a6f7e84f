"""A Makefile with a `test` or `check` goal."""

import re

from gitloop.install.project import Detected, Project
from gitloop.policy.started import MAKEFILES


def detect(project: Project) -> Detected | None:
    text = next((project.text(name) for name in MAKEFILES if name in project.names), "")
    for goal in ("test", "check"):
        rule = re.search(rf"^(?:[\w-]+ +)*{goal}(?: +[\w-]+)* *:(?!=).*\n?((?:\t.*\n?)*)", text, re.MULTILINE)
        if rule:
            recipe = (line.lstrip("\t@+-") for line in rule[1].splitlines())
            return Detected(
                kind="make",
                run=f"make {goal}",
                tests=["test/", "tests/", "test_*", "*_test.*"],
                protect=["*.mk", *project.scripts(*recipe)],
            )
    return None
