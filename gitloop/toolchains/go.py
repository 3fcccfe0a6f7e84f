"""Go: one module, a go.work, or modules inside one another."""

import os
import re
from collections import defaultdict
from itertools import accumulate
from pathlib import Path

from msgspec.structs import replace

from gitloop.errors import command
from gitloop.source.ids import TestId
from gitloop.toolchains.base import Detected, Toolchain, Use, Variables
from gitloop.toolchains.formats import Settings
from gitloop.toolchains.judge import code_under_test
from gitloop.toolchains.judge.tool import Call, Tool, usual
from gitloop.toolchains.judge.walk import Walk
from gitloop.toolchains.kinds import Kind
from gitloop.toolchains.project import Project
from gitloop.toolchains.runners.base import CaseOutcome, Report, Runner

# Go's test cache doesn't notice a file that a test reads from outside its module, hence -count=1.
_ONE = "go test ./... -count=1 -v"
# `./...` stops at a module's edge. They are looked for on each run, so that one which is added later is tested too.
_EACH = """find . -name go.mod ! -path '*/testdata/*' ! -path '*/vendor/*' ! -path '*/node_modules/*' | sort |
while read -r mod; do (
    cd "${mod%/go.mod}" || exit
    go list -m -f '{{.Dir}}' | grep -qxF "$PWD" || export GOWORK=off  # go.work doesn't list it
    packages=$(go list -e ./...) || exit
    test -z "$packages" || go test ./... -count=1 -v
) </dev/null || exit; done"""
_TEST = r"--- (PASS|FAIL|SKIP): (\S+) \("
_OUTCOMES = {"PASS": CaseOutcome.PASSED, "FAIL": CaseOutcome.FAILED, "SKIP": CaseOutcome.SKIPPED}
_PACKAGE = r"(?:ok  |FAIL)\t(\S+)"
_TURN = r"(?:(?!    ).*)?=== (?:RUN|CONT|NAME) +(\S+)$"
_MESSAGE = r"(?:.*? {4}\S+\.go:\d+: | {4,})(.*)|(panic: .*)"


def _follow_go(walk: Walk, call: Call) -> None:
    """`go run` and `go tool` start a program of the project's, or one that they fetch."""
    subcommand, program, *_ = [*call.operands, "", ""]
    if subcommand not in ("run", "tool") or not program:
        return
    if program.endswith(".go"):
        walk.script(program, call)
    elif not program.startswith("."):
        walk.start(call._replace(words=(re.sub(r"(/v\d+)?(@.*)?$", "", program).rpartition("/")[2], *call.words[3:])))
    elif code_under_test.is_named_as_tooling(f"{os.path.normpath(program)}/main.go"):
        walk.patterns.add(os.path.normpath(os.path.join(call.folder, program, "*.go")))


_TOOLS = [
    Tool(
        "go",
        tables={"go.mod": ["module", "replace", "ignore", "godebug"], "go.work": ["use", "replace", "godebug"]},
        merges=True,
        runs_tests=True,
        follow=_follow_go,
    ),
    Tool("gotestsum", also=["go"]),
    Tool(
        "golangci-lint",
        files=[".golangci.*"],
        harmless=["output", "run.timeout", "run.concurrency"],
        comments={"go": r"//(nolint.*\npackage |lint:file-ignore)"},
    ),
    usual("staticcheck", comments={"go": "//lint:file-ignore"}),
]


class GoTest(Runner):
    name = "go"
    subcommand = ("test",)
    prints_its_tests = True
    passing_line = r"=== (RUN|PAUSE|CONT|NAME) |\s*--- PASS: |PASS$"
    # A panic or an exit ends a package's run. One that fails without a test has nothing for the report.
    other_reasons = r"^(panic: |fatal error: |exit status \d)|\[(build|setup) failed\]$"
    stops_early = "--?failfast"

    def has_only_failed_tests(self, status: int, lines: list[str]) -> bool:
        failed = {test.owner for test in self.read_output(lines).failures}
        packages = {found[1] for line in lines if (found := re.match(r"FAIL\t(\S+)", line))}
        return packages <= failed and super().has_only_failed_tests(status, lines)

    def read_output(self, lines: list[str]) -> Report:
        """A test's message is what it and its failed subtests have logged, without the line numbers."""
        outcomes: list[tuple[TestId, CaseOutcome]] = []
        messages: dict[TestId, str] = {}
        ended: list[tuple[str, CaseOutcome]] = []  # a package's name comes after its tests
        logged: list[tuple[str, str]] = []
        running: set[str] = set()
        current = ""
        for line in lines:
            if turn := re.match(_TURN, line):
                current = turn[1]
                running.add(current)
            elif test := _ending(line, running):
                current = test[2]
                ended.append((current, _OUTCOMES[test[1]]))
            elif package := re.match(_PACKAGE, line):
                outcomes += [(TestId.of(package[1], name), outcome) for name, outcome in ended]
                messages |= {TestId.of(package[1], name): text for name, text in _messages(logged, ended).items()}
                ended.clear()
                logged.clear()
                running.clear()
            elif message := re.match(_MESSAGE, line):
                logged.append((current, message[1] or message[2] or ""))
        return Report(outcomes, messages)

    def names_in(self, test: TestId) -> list[str]:
        """A subtest runs only with its parent."""
        return [test.name.partition("/")[0]]


class Go(Toolchain):
    name = "go"
    title = "Go"
    runners = (GoTest(),)
    manifests = ("go.mod",)
    locks = ("go.sum", "go.work.sum")
    search_paths = ("GOWORK",)
    switches = ("(GOFLAGS|GORACE|UPDATE_SNAPS|UPDATE_GOLDEN)=",)
    tools = _TOOLS
    root_only_check = r"go test \./\.\.\.( -count=1)?( -v)?"
    commands = {
        Kind.OUTSIDE: "go (install|env -w)",
        Kind.NOTHING: "go (env|list)",
        Kind.INSTALL: "go (mod download|get)",
        Kind.TESTS: "go test|gotestsum|ginkgo",
        Kind.FORMAT: "gofmt|gofumpt|goimports|go fmt",
        Kind.LINT: "go vet|go mod (verify|tidy -diff)|golangci-lint|staticcheck|golint|revive|errcheck|gosec",
        Kind.COVERAGE: "go tool cover",
        Kind.PACKAGE: "go build",
        Kind.PREPARE: "go (generate|mod (tidy|vendor))",
    }
    actions = {
        "golangci/golangci-lint-action": lambda inputs: f"golangci-lint run {inputs.get('args', '')}",
        "dominikh/staticcheck-action": lambda inputs: "staticcheck ./...",
    }
    downloads = {
        **dict.fromkeys(["go", "gofmt"], "install Go"),
        "golangci-lint": "install it from golangci-lint.run",
        "staticcheck": "install it with go install honnef.co/go/tools/cmd/staticcheck@latest",
    }

    def with_report(self, usual: Detected, words: list[str], use: Use) -> Detected:
        if any("-json" in call.words for call in use.calls):
            return replace(usual, report=None)
        if words[:2] != ["go", "test"]:
            return replace(usual, variables={"GOFLAGS": "-count=1 -v"})
        added = [option for option in ("-count=1", "-v") if not any(word[:6] == option[:6] for word in words)]
        run = " ".join([*words[:2], *added, *words[2:]])
        return replace(usual, run=run, rerun=f'{run} -run "$GITLOOP_TEST_PATTERN"')

    def detect(self, project: Project) -> Detected | None:
        members = project.members("go.mod")
        if not project.has("/go.mod", "/go.work") and not members:
            return None
        run = _EACH if members else _ONE
        return Detected(
            run=run,
            rerun=run.replace(_ONE, f'{_ONE} -run "$GITLOOP_TEST_PATTERN"'),
            tests=["*_test.go", "testdata/"],
            runner=GoTest.name,
            report=GoTest.name,
            regenerate={os.path.join(folder, "go.sum"): _tidy(folder) for folder in ("", *members)},
            setup=None if members else "go mod download",
            setup_inputs=["go.mod", "go.sum"],
            covers=members,
        )

    def kept_apart(self, env: Variables, root: Path) -> Variables:
        """A go.work above the worktree lists the checkout's modules, not these."""
        is_above = not (root / "go.work").exists() and any((folder / "go.work").exists() for folder in root.parents)
        return env | {"GOWORK": "off"} if is_above and not env.get("GOWORK") else env

    def read(self, name: str, text: str) -> Settings | None:
        """By their directives, such as {"go": ["1.22"], "require": [...]}."""
        if name not in ("go.mod", "go.work"):
            return None
        found: dict[str, list[str]] = {}
        for verb, block, single in re.findall(r"(?m)^\s*(\w+)\s*(?:\(([^)]*)\)|(.*))", re.sub("//.*", "", text)):
            lines = (" ".join(line.split()) for line in (block or single).splitlines())
            found[verb] = sorted([*found.get(verb, []), *filter(None, lines)])
        return found


def _ending(line: str, running: set[str]) -> re.Match[str] | None:
    """What a test prints without a final newline stands before its result. Only -v says which tests are running."""
    if alone := re.match(rf"\s*{_TEST}", line):
        return alone
    after_text = re.match(rf".*{_TEST}[\d.]+s\)$", line)
    if not after_text or re.match(r"\s+\S+\.go:\d+: ", line):
        return None
    return after_text if after_text[2] in running or not (running or line.startswith(" " * 8)) else None


def _messages(logged: list[tuple[str, str]], ended: list[tuple[str, CaseOutcome]]) -> dict[str, str]:
    not_failed = {name for name, outcome in ended if outcome is not CaseOutcome.FAILED}
    not_failed -= {name for name, outcome in ended if outcome is CaseOutcome.FAILED}  # with -count, it ran again
    texts: dict[str, list[str]] = defaultdict(list)
    for test, text in logged:
        for name in accumulate(test.split("/"), "{}/{}".format) if test not in not_failed else ():
            texts[name].append(text)
    return {name: " ".join(each) for name, each in texts.items()}


def _tidy(folder: str) -> str:
    return command("go", "-C", folder, "mod", "tidy") if folder else "go mod tidy"
