"""Gradle."""

from gitloop.toolchains.base import Detected, Toolchain
from gitloop.toolchains.judge.build_files import build_tool
from gitloop.toolchains.project import Project


class Gradle(Toolchain):
    name = "gradle"
    title = "Gradle"
    builds = (".gradle",)
    switches = ("GRADLE_OPTS=.*(?i:skip|ignore|-da)",)
    tools = (
        build_tool(
            ["gradle", "gradlew"],
            ["*.gradle", "*.gradle.kts"],
            r"^include|dependsOn|useJUnit|useTestNG",
            r"[eE]nabled|[iI]gnoreFailures|onlyIf|(ex|in)clude(Te|Ta)|exclude *\(? *.\*",
        ),
    )

    def detect(self, project: Project) -> Detected | None:
        return None
