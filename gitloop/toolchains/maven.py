"""Maven: one project, or one with modules."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from gitloop.source.ids import TestId
from gitloop.toolchains.base import Detected, Evidence, Toolchain, Use
from gitloop.toolchains.judge.build_files import build_tool
from gitloop.toolchains.jvm import CommandLine, wrapper_or
from gitloop.toolchains.kinds import Kind
from gitloop.toolchains.project import Project
from gitloop.toolchains.runners.base import Runner

_REPORTS = "**/target/*-reports/TEST-*.xml"
_PROJECTS = ("-pl", "--projects")
_WITH_VALUE = ("-f", "--file", "-s", "--settings", "-gs", "-t", "--toolchains", "-T", "--threads", "-l", "-rf", "-D")
_MVN = CommandLine("mvn[wd]?", (*_PROJECTS, *_WITH_VALUE, "-P", "--activate-profiles"))
_ANALYSES = r"\S*sonar\S*:sonar|\S*coveralls\S*:report"  # which they upload
_SKIPS_TESTS = r".* -D ?(skipTests|maven\.test\.skip(\.exec)?)(=true)?( |$)"
_COMMANDS = {
    Kind.PUBLISH: _MVN.any_goal(
        rf"{_ANALYSES}|(\S+[:-])?deploy(-file)?|\S*(release|nexus-staging|publish\S*|jreleaser)(-plugin)?:\S+"
        r"|\S*jib\S*:build|\S*docker\S*:push|scm:(checkin|tag)"
    ),
    Kind.OUTSIDE: _MVN.any_goal(
        r"install(:\S+)?|\S*jib\S*:dockerBuild|docker(file)?:\S+|spring-boot:build-image|dependency:purge\S+"
    ),
    Kind.NOTHING: rf"{_MVN.program}( -\S+)* (-v|--?version)|javac? --?version|"
    + _MVN.only_goals(r"clean|help:\S+|dependency:(tree|list)|versions:display\S+"),
    Kind.INSTALL: _MVN.only_goals(r"clean|dependency:(go-offline|resolve|resolve-plugins)"),
    Kind.TESTS: f"(?!{_SKIPS_TESTS})"
    + _MVN.any_goal(r"test|package|integration-test|verify|surefire:test|failsafe:integration-test"),
    Kind.FORMAT: _MVN.only_goals(r"\S*(spotless|fmt|format|formatter|prettier|impsort)\S*:(check|validate)"),
    Kind.LINT: _MVN.any_goal(
        r"(?!jacoco:)\S+:(check|validate|cpd-check|enforce|checkstyle)|dependency:analyze\S*|\S*japicmp\S*:cmp"
    ),
    Kind.COVERAGE: _MVN.only_goals(r"jacoco:(check|report\S*)"),
    Kind.DOCS: _MVN.only_goals(r"clean|site(:site|:stage)?|javadoc:\S+"),
    Kind.BUILD: _MVN.any_goal(r"compile|test-compile|test|package|integration-test|verify"),
    Kind.PREPARE: _MVN.only_goals(r"clean|validate|initialize|(generate|process)-\S+"),
}


class MavenRunner(Runner):
    """Surefire and Failsafe, which write JUnit XML."""

    name = "maven"
    # A failed test ends its module's build and those that need it. With -Dmaven.test.failure.ignore all of it runs,
    # but Surefire 2 then also ignores that its JVM has crashed or timed out.
    failure_statuses = (0,)
    other_reasons = r"BUILD FAILURE|Failed to execute goal|forked VM terminated|There was (a timeout|an error) in"
    stops_early = r"-Dsurefire\.skipAfterFailureCount=.*"

    def is_started_by(self, words: list[str]) -> bool:
        return _MVN.is_call(words)

    def arguments(self, test: TestId, root: Path) -> list[str]:
        """Its outermost class, since a report may show a method under another name."""
        return [test.owner.partition("$")[0]]

    def file_arguments(self, files: list[str]) -> list[str]:
        return [PurePosixPath(name).stem for name in files]


class Maven(Toolchain):
    name = "maven"
    title = "Maven"
    runners = (MavenRunner(),)
    manifests = ("pom.xml",)
    commands = _COMMANDS
    actions = dict.fromkeys(("actions/setup-java", "graalvm/setup-graalvm", "stcarolas/setup-maven"), lambda inputs: "")
    downloads = {
        "mvn": "install Maven, as with apt install maven",
        **dict.fromkeys(("java", "javac"), "install a JDK, as with apt install default-jdk"),
    }
    builds = ("target",)
    search_paths = ("CLASSPATH",)
    switches = ("MAVEN_ARGS=", "(MAVEN_OPTS|JAVA_TOOL_OPTIONS|_JAVA_OPTIONS)=.*(?i:skip|ignore|-da)")
    tools = (
        build_tool(
            ["maven", "mvn", "mvnw", "mvnd"],
            ["pom.xml", ".mvn/maven.config"],
            "<(module|goal|include)>",
            r"(?i)<[\w.]*(skip|exclude|include|ignore|failOn)"
            r"|^(?=-).*(skip|ignore|test=|groups=|(?<!\S)(-fn|--fail-never|-pl|--projects|-N|--non-recursive)\b)",
        ),
    )

    def detect(self, project: Project) -> Detected | None:
        if not project.has("/pom.xml"):
            return None
        modules = _modules(project, "")
        poms = "".join(project.text(posixpath.join(folder, "pom.xml")) for folder in ("", *modules))
        start = [wrapper_or(project, "mvnw", "mvn"), "--batch-mode --fail-at-end"]
        start += ["-Dgpg.skip"] if "maven-gpg-plugin" in poms else []  # it signs in `verify`, and would ask for a key
        if "build-cache" in project.text(".mvn/extensions.xml"):
            start.append("-Dmaven.build.cache.enabled=false")
        # -Dtest would have Surefire run Failsafe's tests too, without what they need.
        chosen = '-Dsurefire.failIfNoSpecifiedTests=false -DfailIfNoTests=false -Dtest="$(IFS=,; echo "$*")"'
        is_used = project.has("**/src/test/") and (project.has("/mvnw") or not project.has("/gradlew"))
        return Detected(
            run=" ".join([*start, "verify"]),
            rerun=None if "failsafe" in poms else " ".join([*start, "package", chosen]),
            runner=MavenRunner.name,
            junit=_REPORTS,
            tests=["**/src/test/"],
            covers=modules,
            evidence=Evidence.TESTS if is_used else Evidence.SETTINGS_ONLY,
        )

    def has_tests(self, project: Project, member: str) -> bool:
        """One inside `src` is a sample."""
        return "src" not in member.split("/") and project.has(f"/{member}/src/test/")

    def for_gate(self, words: list[str]) -> list[str]:
        """`install` writes to ~/.m2, from where another worktree would take its modules. -am builds them instead."""
        if not _MVN.is_call(words):
            return words
        words = _MVN.without(_MVN.replaced(words, "install", "verify"), _ANALYSES)
        if not _MVN.places(words, _ANALYSES):
            words = [word for word in words if not word.startswith(("-Dsonar.", "-DrepoToken"))]
        is_partial = any(word.partition("=")[0] in _PROJECTS for word in words)
        return [*words, "-am"] if is_partial and not {"-am", "--also-make"} & set(words) else words

    def with_report(self, usual: Detected, words: list[str], use: Use) -> Detected:
        return replace(usual, junit=_REPORTS)

    def risks(self, text: str) -> Iterator[str]:
        if re.search(r"\bmvn[wd]?( +[^\s;&|]+)* +install(?!\S)", text):
            yield "installs into ~/.m2, from where another worktree may take this one's build. Write verify for install"


def _modules(project: Project, folder: str) -> list[str]:
    """Those that are built whichever profiles are active."""
    pom = re.sub(r"(?s)<!--.*?-->|<profiles>.*?</profiles>", "", project.text(posixpath.join(folder, "pom.xml")))
    names = (name.removesuffix("/pom.xml") for name in re.findall(r"<module>\s*(.*?)\s*</module>", pom))
    paths = (posixpath.normpath(posixpath.join(folder, name)) for name in names)
    below = [path for path in paths if path.startswith(f"{folder}/" if folder else "") and path[0] not in "./"]
    return [each for path in below for each in (path, *_modules(project, path))]
