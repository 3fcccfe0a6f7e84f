"""All that gitloop knows of a language's tools. To add a toolchain, subclass `base.Toolchain` and list it here."""

from contextlib import suppress

from gitloop.errors import UsageError
from gitloop.policy import commands, load
from gitloop.policy.config import Check, Config
from gitloop.policy.document import Invalid
from gitloop.policy.values import Command
from gitloop.toolchains import cargo, cmake, go, gradle, make, maven, node, python, ruby
from gitloop.toolchains.base import Detected, Toolchain
from gitloop.toolchains.project import Project
from gitloop.toolchains.runners.base import Runner

TOOLCHAINS: list[Toolchain] = [
    python.Python(),
    node.Node(),
    cargo.Cargo(),
    go.Go(),
    ruby.Ruby(),
    maven.Maven(),
    gradle.Gradle(),
    cmake.CMake(),
    make.Make(),
]
EXAMPLE_CHECK = "make test"
# Programs that start the command in their arguments, in any language.
_LAUNCHERS = ("env", "exec", "command", "time", "timeout", "nice", "xvfb-run", "docker", "podman", "docker-compose")


def detect(project: Project) -> dict[Toolchain, Detected]:
    """The usual checks of a project, from the toolchains that have the best evidence for theirs."""
    found = {toolchain: detected for toolchain in TOOLCHAINS if (detected := toolchain.detect(project))}
    best = max((detected.evidence for detected in found.values()), default=None)
    return {toolchain: detected for toolchain, detected in found.items() if detected.evidence == best}


def all_detected(project: Project) -> dict[Toolchain, Detected]:
    """By every toolchain that finds anything. A manifest that can't be read is for `detect` to report."""
    found = {}
    for toolchain in TOOLCHAINS:
        with suppress(UsageError):
            found[toolchain] = toolchain.detect(project)
    return {toolchain: detected for toolchain, detected in found.items() if detected}


def known_runners() -> dict[str, Runner]:
    return {runner.name: runner for toolchain in TOOLCHAINS for runner in toolchain.runners}


def known_reports() -> list[str]:
    """The runners that a check's `report` may name."""
    return [name for name, runner in known_runners().items() if runner.prints_its_tests]


def runner_of(check: Check) -> Runner:
    """The one that the check names, or else the one that its command starts. Any other gets the defaults."""
    named = check.runner or check.report
    found = known_runners().get(named) if named else runner_started_by(check.rerun or check.run)
    return found or Runner()


def runner_started_by(command: Command) -> Runner | None:
    """Of several steps, those count that get the command's arguments."""
    launchers = {*_LAUNCHERS, *(name for toolchain in TOOLCHAINS for name in toolchain.launchers)}
    steps = commands.steps(command)
    with_arguments = [step for step in steps if "$@" in step or "${@}" in step]
    for step in with_arguments or steps:
        for words in commands.launched(step, launchers):
            for runner in known_runners().values():
                if runner.is_started_by(words):
                    return runner
    return None


def names_passing_tests(check: Check) -> bool:
    return runner_of(check).prints_passing_tests(check.run) if check.report else bool(check.junit)


def _validate(config: Config) -> None:
    for name, check in config.checks.items():
        for key, value, known in (("runner", check.runner, known_runners()), ("report", check.report, known_reports())):
            if value is not None and value not in known:
                raise Invalid(f"checks.{name}.{key}: invalid value {value!r}; use {' or '.join(map(repr, known))}")


# The policy is a layer below, and knows no runner. Whatever can run a check has imported this before it reads one.
load.VALIDATORS.append(_validate)
