"""Maven."""

from gitloop.toolchains.base import Detected, Toolchain
from gitloop.toolchains.judge.build_files import build_tool
from gitloop.toolchains.project import Project


class Maven(Toolchain):
    name = "maven"
    title = "Maven"
    switches = ("MAVEN_ARGS=", "(MAVEN_OPTS|JAVA_TOOL_OPTIONS|_JAVA_OPTIONS)=.*(?i:skip|ignore|-da)")
    tools = (
        build_tool(
            ["mvn", "mvnw"], ["pom.xml"], "<(module|goal|include)>", r"(?i)<[\w.]*(skip|exclude|include|ignore|failOn)"
        ),
    )

    def detect(self, project: Project) -> Detected | None:
        return None
