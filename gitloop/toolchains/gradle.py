"""Gradle: one project, or one with subprojects."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from gitloop.git.worktrees import Worktree
from gitloop.policy.values import Command
from gitloop.source.ids import TestId
from gitloop.toolchains.base import Detected, Evidence, Toolchain, Use, Variables
from gitloop.toolchains.judge.build_files import build_tool
from gitloop.toolchains.jvm import CommandLine, wrapper_or
from gitloop.toolchains.kinds import Kind
from gitloop.toolchains.project import Project
from gitloop.toolchains.runners.base import Runner

_BUILDS = ("build.gradle", "build.gradle.kts")
_SETTINGS = ("settings.gradle", "settings.gradle.kts")
_REPORTS = "**/build/test-results/**/TEST-*.xml"
_TESTS = ("**/src/test/", "**/src/*Test/")
# A daemon serves all worktrees, outside the check's isolation, and would be ended with the check that started it.
# The build cache is shared too, and goes only by the inputs that a task declares.
_ALONE = "-Dorg.gradle.daemon=false -Dorg.gradle.caching=false"
_SHARING = ("--daemon", "--build-cache", "--scan")

_WITH_VALUE = ("-x", "--exclude-task", "-p", "--project-dir", "-b", "--build-file", "-I", "--init-script", "--tests")
_GRADLE = CommandLine("gradlew?", (*_WITH_VALUE, "--console", "--warning-mode", "--max-workers", "--configuration"))
_IN = r"(\S*:)?"  # a subproject
_ANALYSES = rf"{_IN}(sonar|sonarqube|coveralls\w*)"  # which they upload
_INSTALLS = rf"({_IN})(publish\w*ToMavenLocal|install)"
_SKIPS_TESTS = r".* (-x ?|--exclude-task[= ]):?(test|check)( |$)"
_COMMANDS = {
    Kind.PUBLISH: _GRADLE.any_goal(
        rf"{_ANALYSES}|{_IN}(publish(?!\w*ToMavenLocal\b)\w*|\w*(Publish|Upload|Push|Deploy)(?!ToMavenLocal)([A-Z]\w*)?"
        r"|(upload|deploy|release|jreleaser|closeAndRelease|githubRelease)(?!\w*Test)\w*|jib)"
    ),
    Kind.OUTSIDE: _GRADLE.any_goal(rf"{_INSTALLS}|{_IN}(jibDockerBuild|bootBuildImage|install\w*(Debug|Release))")
    + rf"|{_GRADLE.program}( \S+)* --stop",
    Kind.NOTHING: rf"{_GRADLE.program}( -\S+)* (-v|--version|--status)|"
    + _GRADLE.only_goals(rf"{_IN}(clean|help|tasks|projects|properties|dependencies|javaToolchains)"),
    Kind.TESTS: _GRADLE.any_goal(rf"{_IN}(test|(?!assemble|compile|\w*(lint|style|bugs|pmd))\w+Tests?)")
    + f"|(?!{_SKIPS_TESTS})"
    + _GRADLE.any_goal(rf"{_IN}(check|build|test(?!Classes)[A-Z]\w*)"),
    Kind.FORMAT: _GRADLE.only_goals(rf"{_IN}((spotless|ktfmt)\w*Check|checkFormat\w*|verifyGoogleJavaFormat)"),
    Kind.LINT: _GRADLE.any_goal(rf"{_IN}(\w+Check|(check|lint|detekt|pmd|spotbugs)\w*)"),
    Kind.COVERAGE: _GRADLE.only_goals(rf"{_IN}(jacoco|kover)\w+"),
    Kind.DOCS: _GRADLE.only_goals(rf"{_IN}(clean|javadoc|dokka\w*|asciidoctor)"),
    Kind.BUILD: _GRADLE.any_goal(
        rf"{_IN}(build|(assemble|compile|bundle)\w*|\w*([cC]lasses|[jJw]ar)|installDist|dist\w+)"
    ),
}


def _with_arguments(inputs: Mapping[str, str]) -> str:
    """Without `arguments`, such an action only sets up Gradle."""
    if not inputs.get("arguments", "").strip():
        return ""
    program = "./gradlew" if inputs.get("gradle-version", "wrapper") == "wrapper" else "gradle"
    call = " ".join([program, *inputs["arguments"].strip().splitlines()])
    folder = inputs.get("build-root-directory")
    return f"cd {shlex.quote(folder)} && {call}" if folder else call


class GradleRunner(Runner):
    """Its test tasks, which write JUnit XML."""

    name = "gradle"
    # Even with --continue, the tasks that need a failed one are left out unseen. With `ignoreFailures` they all run.
    failure_statuses = (0,)
    other_reasons = r"BUILD FAILED|^FAILURE: |finished with non-zero exit value"
    stops_early = "--fail-fast"

    def is_started_by(self, words: list[str]) -> bool:
        return _GRADLE.is_call(words)

    def arguments(self, test: TestId, root: Path) -> list[str]:
        """Its class, since a report may show a method under another name."""
        return [test.owner]

    def file_arguments(self, files: list[str]) -> list[str]:
        return [f"{PurePosixPath(name).stem}*" for name in files]


class Gradle(Toolchain):
    name = "gradle"
    title = "Gradle"
    runners = (GradleRunner(),)
    manifests = _BUILDS
    commands = _COMMANDS
    task_runners = ("gradle", "gradlew")
    actions = {
        "gradle/gradle-build-action": _with_arguments,
        "gradle/actions/setup-gradle": _with_arguments,
        "eskatos/gradle-command-action": _with_arguments,
        "gradle/actions/wrapper-validation": lambda inputs: "",
        "gradle/wrapper-validation-action": lambda inputs: "",
    }
    downloads = {"gradle": "install Gradle, as gradle.org/install describes"}
    builds = (".gradle",)
    switches = ("GRADLE_OPTS=.*(?i:skip|ignore|-da)", r"ORG_GRADLE_PROJECT_\w*(?i:skip|ignore)")
    tools = (
        build_tool(
            ["gradle", "gradlew"],
            ["*.gradle", "*.gradle.kts"],
            r"^include|dependsOn|useJUnit|useTestNG",
            r"[eE]nabled|[iI]gnoreFailures|onlyIf|(ex|in)clude(Te|Ta)|exclude *\(? *.\*",
        ),
    )

    def detect(self, project: Project) -> Detected | None:
        """Beside a pom.xml, it counts only if it alone has a wrapper."""
        if not project.has(*(f"/{name}" for name in (*_BUILDS, *_SETTINGS))):
            return None
        if project.has("/pom.xml") and (project.has("/mvnw") or not project.has("/gradlew")):
            return None
        start = f"{wrapper_or(project, 'gradlew', 'gradle')} --no-daemon --rerun-tasks --continue"
        members, other_builds = project.members(*_BUILDS), project.members(*_SETTINGS)
        # --tests fails each test task in which it matches nothing, so there must be just one.
        is_plain = not members and project.has("/src/test/") and not project.has("/src/*Test/", "AndroidManifest.xml")
        rerun = f'for name; do set -- "$@" --tests "$name"; shift; done; {start} test "$@"'
        return Detected(
            run=f"{start} check",
            rerun=rerun if is_plain else None,
            runner=GradleRunner.name,
            junit=_REPORTS,
            tests=project.present(*_TESTS) or [_TESTS[0]],
            covers=[each for each in members if not any(map(PurePosixPath(each).is_relative_to, other_builds))],
            evidence=Evidence.TESTS if project.has(*_TESTS) else Evidence.SETTINGS_ONLY,
        )

    def has_tests(self, project: Project, member: str) -> bool:
        return "src" not in member.split("/") and project.has(f"/{member}/src/test/", f"/{member}/src/*Test/")

    def for_gate(self, words: list[str]) -> list[str]:
        """--scan uploads what the build did. The other two would override `for_command`."""
        if not _GRADLE.is_call(words):
            return words
        if "--stop" in words:
            return []
        words = _GRADLE.without(_GRADLE.replaced(words, _INSTALLS, r"\1assemble"), _ANALYSES)
        return [word for word in words if word not in _SHARING]

    def with_report(self, usual: Detected, words: list[str], use: Use) -> Detected:
        return replace(usual, junit=_REPORTS)

    def for_command(self, env: Variables, command: Command, words: list[str], gate: Worktree) -> Variables:
        if not any(re.search(r"(^|/)gradlew?$", word) for word in words):
            return env
        return env | {"GRADLE_OPTS": f"{env.get('GRADLE_OPTS', '')} {_ALONE}".strip()}
