"""CMake, with CTest."""

import posixpath
import re
from pathlib import Path, PurePosixPath

from gitloop.source.ids import TestId
from gitloop.toolchains.base import Detected, Evidence, Toolchain
from gitloop.toolchains.judge.build_files import build_tool
from gitloop.toolchains.kinds import Kind
from gitloop.toolchains.project import Project
from gitloop.toolchains.runners.base import CaseOutcome, Report, Runner

_LISTS = "CMakeLists.txt"
_ENABLES_TESTS = r"(?im)^\s*(enable_testing\s*\(|include\s*\(\s*CTest\s*\))"
_NEEDS_PACKAGER = r"\$\{(SKBUILD|CMAKE_JS)_"  # set by what builds a Python or Node package
_OPTION = r'(?im)^\s*option\s*\(\s*((?:\w+_)?TEST(?:S|ING)?)\s+"[^"]*"\s*([^\s)]*)'
_RESULT = r" *(?:(\d+)/(\d+) +)?Test +#(\d+): (.*?) \.+(?: +(?=Passed)|\*\*\*)(.*?)(?: +[\d.]+ sec)?$"
_OUTCOMES = {
    "Passed": CaseOutcome.PASSED,
    "Skipped": CaseOutcome.SKIPPED,
    "Not Run (Disabled)": CaseOutcome.SKIPPED,
    "Not Run": CaseOutcome.ERROR,  # its program is missing, or its fixture failed
}

_ANY = r"( \S+)*"
_TARGET = rf"(cmake --build{_ANY} (--target|-t)( [^-\s]\S*)*|ninja{_ANY}(?<! -C)) "
_COMMANDS = {
    # A script for CTest usually ends by sending its results to a dashboard.
    Kind.PUBLISH: rf"ctest{_ANY} (-S|--script|(-T|--test-action) [Ss]ubmit"
    r"|(-D ?|--dashboard )(Experimental|Nightly|Continuous)(Submit|MemoryCheck)?)|conan upload",
    Kind.OUTSIDE: rf"cmake --install|{_TARGET}install(/\S+)?|vcpkg (install|integrate)"
    r"|conan (create|export|profile|remote)"
    rf"|(cmake|ctest){_ANY} (-B ?|--build |--test-dir )(/|~|\.\./|\$HOME)\S*",
    Kind.NOTHING: r"(cmake|ctest|ninja|clang-format|clang-tidy|cppcheck)(-\d+)? --version|cmake -E (echo|capabilities)"
    rf"|ctest{_ANY} (-N|--show-only\S*)|ccache (-[spz]\w*|--(show|zero)-\S+)|getconf",
    Kind.INSTALL: r"conan install",
    Kind.TESTS: rf"ctest|cmake --workflow|{_TARGET}(test|check|RUN_TESTS)",
    Kind.FORMAT: r"(clang-format(-\d+)?|cmake-format|gersemi)",
    Kind.LINT: r"((run-)?clang-tidy(-\d+)?|cppcheck|cpplint|cmake-?lint)",
    Kind.COVERAGE: r"(gcovr|lcov|genhtml)",
    Kind.DOCS: rf"doxygen|{_TARGET}docs?",
    Kind.PACKAGE: rf"cpack|{_TARGET}package",
    Kind.BUILD: r"cmake --build|ninja",
    Kind.PREPARE: r"cmake(?! -E (env|chdir|time)\b| -P)",  # those start a command or a script
}


class CTest(Runner):
    """Its JUnit report needs 3.21, and shows a test whose program is missing as skipped. So its output is read."""

    name = "ctest"
    prints_its_tests = True
    passing_line = r" *Start +\d+: |.*Test +#\d+: .* Passed +[\d.]+ sec$"
    failure_statuses = (8,)
    other_reasons = r"\*\*\*Not Run +[\d.]+ sec$"

    def read_output(self, lines: list[str]) -> Report:
        """With --repeat, a test's last result counts."""
        results = {(each[3], TestId(each[4])): " ".join(each[5].split()) for each in _results(lines)}
        outcomes = [(test, _OUTCOMES.get(said, CaseOutcome.FAILED)) for (_, test), said in results.items()]
        messages = {test: said for (_, test), said in results.items() if said not in (*_OUTCOMES, "Failed")}
        report = Report(outcomes, messages)
        problem = "" if report.tests(CaseOutcome.PASSED) else "it ran no tests"
        return Report(outcomes, messages, "its report has failed tests" if report.failures else problem)

    def has_only_failed_tests(self, status: int, lines: list[str]) -> bool:
        """After --stop-on-failure, its count has not reached the total."""
        counts = [(each[1], each[2]) for each in _results(lines) if each[1]]
        return bool(counts) and counts[-1][0] == counts[-1][1] and super().has_only_failed_tests(status, lines)

    def arguments(self, test: TestId, root: Path) -> list[str]:
        """A regular expression of CMake's, which can't read $GITLOOP_TEST_PATTERN."""
        return ["^" + re.sub(r"[\^$.\[\]*+?|()\\]", r"\\\g<0>", test) + "$"]

    def file_arguments(self, files: list[str]) -> list[str]:
        """It takes no files, so it runs all tests."""
        return []


class CMake(Toolchain):
    name = "cmake"
    title = "CMake"
    runners = (CTest(),)
    manifests = (_LISTS,)
    commands = _COMMANDS
    task_runners = ("ninja",)
    actions = dict.fromkeys(
        ("lukka/get-cmake", "jwlawson/actions-setup-cmake", "seanmiddleditch/gha-setup-ninja"), lambda inputs: ""
    )
    downloads = {
        **dict.fromkeys(("cmake", "ctest", "cpack"), "install CMake 3.20 or newer, as with apt install cmake"),
        "ninja": "install Ninja, as with apt install ninja-build",
    }
    search_paths = ("CMAKE_PREFIX_PATH", "CMAKE_TOOLCHAIN_FILE")
    build_folder_settings = (r"cmake\b.* (-B ?|--build )",)
    switches = (
        "(CMAKE_(BUILD|CONFIG)_TYPE|CTEST_NO_TESTS_ACTION)=",  # a release build has no assertions
        "C(XX|PP)?FLAGS=.*NDEBUG",
        "GTEST_(FILTER|LIST_TESTS|TOTAL_SHARDS|SHARD_INDEX|REPEAT)=",
    )
    tools = (
        build_tool(
            ["cmake", "ctest"],
            [_LISTS, "CTestCustom.cmake*"],
            r"(?i)add_test|enable_testing|add_subdirectory|discover_tests|-Werror",
            r"DISABLED|WILL_FAIL|SKIP_|PASS_REGULAR|NDEBUG|-Wno-|TESTS_IGNORE",
        ),
    )

    def detect(self, project: Project) -> Detected | None:
        """Each run builds anew: a kept CMakeCache.txt would hold the earlier defaults of the project's options."""
        tested = _tested_folder(project, "")
        if tested is None:
            return None
        lists = project.text(_LISTS)
        build = "cmake-build" if project.has("/build") else "build"
        run = (
            " ".join([f"cmake -S . -B {build}", *_options_for_tests(lists)])
            + f' && cmake --build {build} --parallel "$(getconf _NPROCESSORS_ONLN)"'
            + f" && ctest --test-dir {PurePosixPath(build, tested)} --output-on-failure --no-tests=error"
        )
        return Detected(
            run=run,
            rerun=f'''{run} -R "$(IFS='|'; printf %s "${{*:-.}}")"''',
            runner=CTest.name,
            report=CTest.name,
            tests=["test/", "tests/", "test_*", "*_test.*"],
            evidence=Evidence.SETTINGS_ONLY if re.search(_NEEDS_PACKAGER, lists) else Evidence.TESTS,
        )

    def has_tests(self, project: Project, member: str) -> bool:
        """Most folders of a project have a CMakeLists.txt, so only the topmost counts."""
        is_inside = any(str(folder / _LISTS) in project.names for folder in PurePosixPath(member).parents)
        return not is_inside and _tested_folder(project, member) is not None

    def for_gate(self, words: list[str]) -> list[str]:
        """CTest passes if it finds no test. A build whose only target is `install` builds all, and then copies it."""
        program = posixpath.basename(words[0])
        if program == "ctest" and "--version" not in words and not any("--no-tests" in word for word in words):
            return [words[0], "--no-tests=error", *words[1:]]
        if program == "cmake" and re.search(r" (--target|-t) install( -|$)", " ".join(words)):
            place = words.index("install", 3)
            return [*words[: place - 1], *words[place + 1 :]]
        return words


def _results(lines: list[str]) -> list[re.Match[str]]:
    return [found for line in lines if (found := re.match(_RESULT, line))]


def _tested_folder(project: Project, top: str) -> str | None:
    """From `top`, the one that enables testing. CTest finds no test from above it."""
    if posixpath.join(top, _LISTS) not in project.names:
        return None
    included = project.matching(posixpath.join("/", top, "cmake/*.cmake"))
    places = {"": [posixpath.join(top, _LISTS), *included]}
    places |= {folder: [posixpath.join(top, folder, _LISTS)] for folder in ("test", "tests")}
    for folder, names in places.items():
        if any(re.search(_ENABLES_TESTS, project.text(name)) for name in names):
            return folder
    return None


def _options_for_tests(lists: str) -> list[str]:
    """Of a project's options for tests, the shortest is taken for the main one, and switched on if it is off."""
    options = [each for each in re.findall(_OPTION, lists) if not re.search("(^|_)(NO|SKIP|DISABLE|WITHOUT)_", each[0])]
    name, default = min(options, key=lambda option: len(option[0]), default=("", "ON"))
    return [f"-D{name}=ON"] if default.upper() in ("", "OFF", "FALSE", "NO", "0") else []
