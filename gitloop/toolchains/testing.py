"""Which checks run the code, and which only read it, as a linter, a formatter and a type checker do."""

import re

from msgspec.structs import replace

from gitloop.git.repo import Repo
from gitloop.policy import commands
from gitloop.policy.config import Check
from gitloop.policy.values import Command
from gitloop.records import digest
from gitloop.toolchains import common, reach, settings
from gitloop.toolchains.judge.tree import Tree
from gitloop.toolchains.kinds import CHECKS, Kind

_FOR_COVERAGE = re.compile(r"\bcoverage run -m |\b(nyc|c8) (?!report|check-coverage)| --cov(erage)?\b\S*")
_READING = frozenset({Kind.LINT, Kind.FORMAT, Kind.TYPES})
_WITHOUT_TESTS = _READING | {Kind.DOCS, Kind.PACKAGE, Kind.UNCHANGED}


def running_the_code(repo: Repo, commit: str, checks: dict[str, Check]) -> dict[str, Check]:
    """Any check that isn't known to do otherwise, less its steps that only read. Those that name tests come first."""
    tree = Tree(repo, commit, settings.read_any)
    found = {
        name: _without_reading_steps(tree, check)
        for name, check in checks.items()
        if check.names_its_tests or check.runner or check.tests or not _only_reads(tree, check.from_root(), name)
    }
    plain = {_how_it_tests(tree, check) for check in found.values() if not _measures_coverage(check)}
    found = {name: c for name, c in found.items() if not (_measures_coverage(c) and _how_it_tests(tree, c) in plain)}
    return dict(sorted(found.items(), key=lambda item: (not item[1].names_its_tests, not item[1].tests)))


def _measures_coverage(check: Check) -> bool:
    return bool(_FOR_COVERAGE.search(commands.text(check.run)))


def _how_it_tests(tree: Tree, check: Check) -> str:
    """The same for a check that only adds the measuring of coverage. That notices no more bugs, and is slower."""
    steps = [step.strip() for step in commands.text(check.run).split("&&")]
    others = [step for step in steps if reach.Reach(tree, check.from_root(step)).kinds & CHECKS != {Kind.COVERAGE}]
    words = _FOR_COVERAGE.sub("", " && ".join(others)).split()
    return digest([words, check.folder, check.variables, check.services, check.env, check.isolation])


def _only_reads(tree: Tree, command: Command, name: str = "") -> bool:
    started = reach.Reach(tree, command)
    kinds = started.kinds & CHECKS
    if not kinds <= _WITHOUT_TESTS | ({Kind.BUILD} if kinds & _READING else set()):  # as `tsc` beside a linter
        return False
    # A script that gitloop can't read is what its name says. "check" and "verify" say nothing.
    words = re.findall(r"[a-z]+", f"{name} {commands.text(command) if kinds else ''}".lower())
    is_named_so = any(common.kind_by_name(word) in _READING and not common.is_general(word) for word in words)
    return is_named_so or (bool(kinds) and not started.runs_unknown)


def _without_reading_steps(tree: Tree, check: Check) -> Check:
    """In `lint && test`, the linter would keep the tests from running."""
    if not isinstance(check.run, str) or "&&" not in check.run or re.search(r"[\n;|(){}`'\"]", check.run.strip()):
        return check
    steps = check.run.split("&&")
    kept = [step for step in steps if not _only_reads(tree, check.from_root(step.strip()))]
    return replace(check, run="&&".join(kept).strip()) if 0 < len(kept) < len(steps) else check
