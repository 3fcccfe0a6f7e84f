"""Cargo: a package or a workspace."""

import os
import re
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import pairwise, takewhile
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from gitloop.policy import document
from gitloop.source.ids import TestId
from gitloop.toolchains.base import (
    Detected,
    Toolchain,
    Use,
    Variables,
    is_outside,
)
from gitloop.toolchains.formats import Settings
from gitloop.toolchains.judge import code_under_test
from gitloop.toolchains.judge.tasks import texts_in
from gitloop.toolchains.judge.tool import Call, Tool
from gitloop.toolchains.judge.walk import Walk
from gitloop.toolchains.kinds import Kind
from gitloop.toolchains.project import Project
from gitloop.toolchains.runners.base import CaseOutcome, Report, Runner

_CARGO = r"cargo( [+-]\S+)*"
# What decides which tests are built, and whether their assertions are on.
_KEYS = [
    *("workspace.*members", "workspace.exclude", "package.auto*", "package.build", "package.workspace"),
    *("lib", "bin", "test", "features.default", "profile.dev", "profile.test", "patch"),
]
# The keys under [build] in Cargo's config, and the variables that override them.
_BUILD_FOLDERS = {
    "target-dir": ("CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"),
    "build-dir": ("CARGO_BUILD_BUILD_DIR",),
}
_PROGRAM = r"\s*Running .*?([\w-]+)-[0-9a-f]{16}"
# A test's name has no space in it, unlike a doc test's, which holds a line number and so can't be followed.
_TEST = r"test (\S+)(?: - should panic)? \.\.\. "
_SUMMARY = (
    r"(?ms)^(?:failures|successes):\n\n----.*?(?=^failures:\n    |^test result: |\Z)"  # with what the tests printed
)
_OUTCOMES = {"ok": CaseOutcome.PASSED, "FAILED": CaseOutcome.FAILED, "ignored": CaseOutcome.SKIPPED}
_OUTPUT = r"---- (\S+) stdout ----"
_MESSAGE = r"(?m)(?:panicked at .*:\n|^(?=Error: ))((?:(?!stack backtrace:|note: ).+\n)*)"


def _follow_cargo(walk: Walk, call: Call) -> None:
    """A subcommand may be an alias, or a program of its own."""
    subcommand = next((word for word in call.operands if not word.startswith("+")), "")
    aliases = walk.tree.readable_settings(".cargo/config.toml")
    words = [subcommand, *" ".join(texts_in(aliases.get(f"alias.{subcommand}"))).split()]
    name = words[1] if words[1:] else subcommand
    if name not in _BUILT_IN:
        walk.use("rustfmt" if name == "fmt" else name)
    if name == "run":
        for package in [*words, *call.operands]:
            if code_under_test.is_named_as_tooling(f"{package}/"):
                walk.patterns.add(f"**{package}/src/*.rs")


def _without_new_targets(before: Settings, after: Settings) -> Settings:
    """One that has only a name and a path is built and tested like any other."""
    kept = {key: value for key, value in after.items() if key in before or key != "lib.path"}
    for key in ("bin", "test"):
        if isinstance(targets := kept.pop(key, None), list):
            targets = [each for each in targets if each in before.get(key, ()) or not _is_plain_target(each)]
        kept |= {key: targets} if targets else {}
    return kept


def _is_plain_target(target: object) -> bool:
    return isinstance(target, dict) and target.keys() <= {"name", "path"}


_BUILT_IN = ("", "test", "t", "build", "b", "check", "c", "run", "r", "doc", "bench", "fetch", "install", "clean")
_LINTS = ["lints.{}", "workspace.lints.{}", "lints.workspace"]
_ALLOWS = r"#!\[(cfg_attr.*)?(allow|expect)\("
_TOOLS = [
    Tool(
        "cargo",
        files=[".cargo/config*", "rust-toolchain*", "build.rs"],
        tables={"Cargo.toml": _KEYS},
        harmless=["term", "net", "http", "*.name", "lib.crate-type"],
        merges=True,
        runs_tests=True,
        also=["rustc"],
        without_additions=_without_new_targets,
        follow=_follow_cargo,
    ),
    Tool("rustc", tables={"Cargo.toml": [key.format("rust*") for key in _LINTS]}, merges=True),
    Tool("clippy", files=["clippy.toml", ".clippy.toml"], also=["clippy's lints"], comments={"rs": _ALLOWS}),
    Tool("clippy's lints", tables={"Cargo.toml": [key.format("clippy") for key in _LINTS]}, merges=True),
    Tool("rustfmt", files=["rustfmt.toml", ".rustfmt.toml"]),
]


class CargoTest(Runner):
    name = "cargo"
    isolates_files = True
    subcommand = ("test",)
    prints_its_tests = True
    passing_line = r"test .* \.\.\. ok$"
    failure_statuses = (101,)
    other_reasons = r"^error(\[E\d+\]|: could not compile|: doctest failed)|^Caused by:"

    def has_only_failed_tests(self, status: int, lines: list[str]) -> bool:
        """Without --no-fail-fast it stops at the first program that fails, and doesn't sum up."""
        has_summed_up = any(re.match(r"error: \d+ targets? failed", line) for line in lines)
        return has_summed_up and super().has_only_failed_tests(status, lines)

    def read_output(self, lines: list[str]) -> Report:
        outcomes: list[tuple[TestId, CaseOutcome]] = []
        messages = {}
        starts = [place for place, line in enumerate(lines) if re.match(_PROGRAM, line)]
        for start, end in pairwise([0, *starts, len(lines)]):
            own = lines[start:end]
            running = re.match(_PROGRAM, own[0]) if own else None
            program = running[1] if running else ""
            outcomes += [(TestId.of(program, name), outcome) for name, outcome in _outcomes(own)]
            for place, line in enumerate(own):
                if heading := re.match(_OUTPUT, line):
                    later_lines = (own[each] for each in range(place + 1, len(own)))
                    messages[TestId.of(program, heading[1])] = _message(later_lines)
        return Report(outcomes, messages)

    def arguments(self, test: TestId, root: Path) -> list[str]:
        return [test.name]

    def file_arguments(self, files: list[str]) -> list[str]:
        """It takes no files, so it runs all tests."""
        return []


class Cargo(Toolchain):
    name = "rust"
    title = "Rust"
    runners = (CargoTest(),)
    manifests = ("Cargo.toml",)
    locks = ("Cargo.lock",)
    builds = ("target",)
    found_from_below = manifests
    build_folder_settings = (r"CARGO_\w*(TARGET|BUILD)_DIR=", "--target-dir[= ]")
    switches = (
        # Flags for the linker are the machine's own, and stay.
        r"(CARGO_\w+_)?RUST(DOC)?FLAGS=.*(cap-lints|(?<![\w-])-[AOW]|--allow|--(force-)?warn|assertions|overflow|opt-l)",
        r"CARGO_(PROFILE_\w+_(DEBUG_ASSERTIONS|OVERFLOW_CHECKS)|ALIAS_\w+|TARGET_\w+_RUNNER)=",
        r"(INSTA_(UPDATE|FORCE_\w+)|UPDATE_EXPECT|TRYBUILD|TRYCMD|SNAPSHOTS)=",
        "(CLIPPY_(ARGS|CONF_DIR)|NEXTEST_(PROFILE|RETRIES))=",
    )
    tools = _TOOLS
    root_only_check = "cargo test"
    commands = {
        Kind.PUBLISH: rf"{_CARGO} (publish(?!.* --dry-run)|login|release|yank)",
        Kind.OUTSIDE: rf"{_CARGO} b?install|rustup(?! show)",
        Kind.NOTHING: rf"rustup show|(cargo|rustc) -[vV]+|{_CARGO} (tree|metadata|clean)",
        Kind.INSTALL: rf"{_CARGO} fetch",
        Kind.TESTS: rf"{_CARGO} (hack )?(test|t|nextest run)(?!.* --no-run)",
        Kind.TYPES: rf"{_CARGO} (hack )?check",
        Kind.FORMAT: rf"{_CARGO} fmt|rustfmt",
        Kind.LINT: rf"{_CARGO} (hack )?(clippy|deny|machete)",
        Kind.DOCS: rf"{_CARGO} doc",
        Kind.PACKAGE: rf"{_CARGO} (hack )?(build|package|publish|(test|bench)(?=.* --no-run))",  # tests build their own
    }
    actions = {
        "actions-rs/cargo": lambda inputs: f"cargo {inputs.get('command', '')} {inputs.get('args', '')}",
        "actions-rs/clippy-check": lambda inputs: f"cargo clippy {inputs.get('args', '')}",
        "actions-rust-lang/rustfmt": lambda inputs: "cargo fmt --all --check",
    }
    downloads = {"cargo": "install Rust with rustup"}

    def for_gate(self, words: list[str]) -> list[str]:
        """This machine's toolchain is used."""
        is_toolchain = words[0] == "rustup" and words[1:2] != ["run"]
        return [] if is_toolchain else [word for word in words if word != "+stable" or words[0] != "cargo"]

    def with_report(self, usual: Detected, words: list[str], use: Use) -> Detected:
        if words[:2] != ["cargo", "test"]:
            return usual
        run = " ".join(words if "--no-fail-fast" in words else [*words[:2], "--no-fail-fast", *words[2:]])
        return replace(usual, run=run, rerun=f'{run} "$@"' if "--" in words else f'{run} -- "$@"')

    def detect(self, project: Project) -> Detected | None:
        if not project.has("/Cargo.toml"):
            return None
        return Detected(
            run="cargo test --workspace --no-fail-fast",
            rerun='cargo test --workspace --no-fail-fast -- "$@"',
            runner=CargoTest.name,
            report=CargoTest.name,
            tests=["tests/", "tests.rs"],
            regenerate={"Cargo.lock": "cargo update --workspace"} if "Cargo.lock" in project.names else {},
            setup="cargo fetch",
            setup_inputs=["Cargo.toml", "Cargo.lock"],
            keep=["target/"],
            covers=[folder for folder in project.members("Cargo.toml") if _is_in_workspace(project, folder)],
        )

    def packages_beside(self, programs: Path) -> Iterable[Path]:
        """rustup's programs stay the same when it updates a toolchain, or makes another the default."""
        home = Path(os.environ.get("RUSTUP_HOME") or os.path.expanduser("~/.rustup"))
        return [*home.glob("settings.toml"), *home.glob("toolchains/*/bin/*")] if (programs / "rustup").exists() else ()

    def kept_apart(self, env: Variables, root: Path) -> Variables:
        """Cargo judges by file times, so it would take another worktree's build for this one's."""
        for key, variables in _BUILD_FOLDERS.items():
            folder = next((env[name] for name in variables if env.get(name)), None) or _configured(env, root, key)
            if folder and is_outside(folder, root):
                env = env | dict.fromkeys(variables, str(root / "target"))
        return env


def _is_in_workspace(project: Project, folder: str) -> bool:
    workspace = project.table("Cargo.toml", document.parse_toml).get("workspace")
    if workspace is None or "[workspace]" in project.text(f"{folder}/Cargo.toml"):
        return False
    if any(PurePosixPath(folder).is_relative_to(each) for each in workspace.get("exclude", ())):
        return False
    is_listed = any(fnmatchcase(folder, os.path.normpath(pattern)) for pattern in workspace.get("members", ()))
    return is_listed or folder in _path_dependencies(project)


def _path_dependencies(project: Project) -> set[str]:
    """Those inside a workspace are its members too."""
    return {
        os.path.normpath(PurePosixPath(manifest).parent / path)
        for manifest in project.matching("Cargo.toml")
        for path in re.findall(r"""\bpath\s*=\s*["']([^"']+)""", project.text(manifest))
    }


def _configured(env: Variables, root: Path, key: str) -> str | None:
    """The nearest config that has the key wins."""
    home = Path(env.get("CARGO_HOME") or Path(env.get("HOME", "/"), ".cargo"))
    for folder in (*(each / ".cargo" for each in (root, *root.parents)), home):
        for name in ("config", "config.toml"):
            with suppress(OSError, ValueError, KeyError, TypeError):  # Cargo says what is wrong with it
                return os.path.join(folder.parent, tomllib.loads((folder / name).read_text())["build"][key])
    return None


def _outcomes(lines: list[str]) -> Iterator[tuple[str, CaseOutcome]]:
    """What a test or its child writes directly may stand before `test NAME ...`, or between that and its outcome."""
    text = re.sub(_SUMMARY, "", "".join(f"{line}\n" for line in lines))
    failed = {name for block in re.findall(r"(?m)^failures:\n((?:    .*\n)+)", text) for name in block.split()}
    has_ended = "\ntest result: " in text
    _, *pieces = re.split(_TEST, text)
    for name, rest in zip(pieces[::2], pieces[1::2], strict=True):
        said = re.split(r"(?m)^(?:failures:$|test result: )", rest)[0]
        word = re.match(r"(ok|FAILED|ignored)(, .*| <.*>)?\n", said) or re.search(r"(ok|FAILED)\s*\Z", said)
        if name in failed:
            yield name, CaseOutcome.FAILED
        elif word:
            yield name, _OUTCOMES[word[1]]
        elif "ok" in said and has_ended:
            yield name, CaseOutcome.PASSED


def _message(later_lines: Iterable[str]) -> str:
    """The panic of the test whose output begins here, or the error that it returned."""
    output = takewhile(lambda line: line != "failures:" and not re.match(_OUTPUT, line), later_lines)
    message = re.search(_MESSAGE, "".join(f"{line}\n" for line in output))
    return " ".join(message[1].split()) if message else ""
