"""The usual check for a project, from its files. `scripts/test-toolchains` runs each with the real tools."""

from gitloop.install.project import Detected, Project
from gitloop.install.toolchains import go, make, node, python, rust


def detect(project: Project) -> list[Detected]:
    found = [each for toolchain in (python, node, rust, go) if (each := toolchain.detect(project))]
    with_make = make.detect(project)
    # A pyproject.toml without tests may only configure a tool.
    if (len(found) > 1 or with_make) and not project.has(*python.TEST_FILES):
        found = [each for each in found if each.kind != "python"]
    return found or ([with_make] if with_make else [])
