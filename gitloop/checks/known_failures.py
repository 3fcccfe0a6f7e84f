"""Tests that the policy lists as failing already: which of them are still excused, and when a check passes for that."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec

from gitloop import toolchains
from gitloop.checks.result import CheckRun
from gitloop.git import trees
from gitloop.git.notes import Notes
from gitloop.git.repo import Repo
from gitloop.policy.config import CONFIG, Check
from gitloop.policy.load import ESCAPES
from gitloop.source import file_kinds
from gitloop.source.ids import TestId
from gitloop.toolchains.runners.base import Report

_NOTES = "checks"
_MOST_COMMITS = 10_000


class _Escape(msgspec.Struct):
    """Of a record in the ledger, what tells its proof."""

    base: str | None = None
    guarded: list[str] = []
    tests: list[str] = []


class _ProofFile(NamedTuple):
    """A test file of an escape's fix. Where its record names no test, the file's words have to tell."""

    path: str
    words: set[str]
    words_with_the_bug: set[str]

    def has_gained(self, written: str, test: TestId) -> bool:
        """This test, or this case of it."""
        file, separator, _ = written.partition("::")
        if separator and file_kinds.is_source(file) and not self.path.endswith(file):
            return False
        is_there = _words(test.last_part.partition("[")[0]) <= self.words
        return is_there and not _words(test.last_part) & self.words <= self.words_with_the_bug


def listed(check: Check) -> dict[TestId, str]:
    """By the id that its report has."""
    runner = toolchains.runner_of(check)
    return {runner.as_reported(written): written for written in check.known_failures}


def obstacle_in_command(repo: Repo, commit: str, check: Check) -> str:
    """Why its command can't excuse any test, if so."""
    return _how_it_runs(repo, commit, check)[0]


def _how_it_runs(repo: Repo, commit: str, check: Check) -> tuple[str, bool]:
    """And whether the runner's exit status is the check's."""
    from gitloop.toolchains import reach, settings
    from gitloop.toolchains.judge.tree import Tree

    path = reach.Reach(Tree(repo, commit, settings.read_any), check.from_root()).last_test_run()
    if not path:
        return "its tests are not the last thing that it runs, or not the only tests", False
    option = toolchains.runner_of(check).stops_early
    if option and any(re.fullmatch(option, word) for call in path for word in call.words):
        return "its runner stops at the first failure", False
    return "", not any(call.words[0] in each.own_status for call in path for each in toolchains.TOOLCHAINS)


def obstacle_in_run(repo: Repo, commit: str, check: Check, report: Report, status: int, lines: list[str]) -> str:
    """Why a run whose failed tests are all listed doesn't pass, if so."""
    runner = toolchains.runner_of(check)
    obstacle, has_runners_status = _how_it_runs(repo, commit, check) if status else ("", False)
    own_status = status if has_runners_status else runner.failure_statuses[0]
    if not obstacle and not (report.has_ended and runner.has_only_failed_tests(own_status, lines)):
        return "its runner stopped early, or had another reason to fail"
    return obstacle


def no_longer_failing(check: Check, run: CheckRun) -> list[str]:
    """Of a whole run that passed. A runner may name only its failures, so a test that is gone counts too."""
    unchanged = {*run.excused_tests, *run.skipped_tests}
    return [written for test, written in listed(check).items() if test not in unchanged] if run.passed else []


def remember(repo: Repo, tree: str, check: Check, run: CheckRun) -> None:
    for written in no_longer_failing(check, run):
        if tree.encode() not in Notes(repo, _NOTES).lines(_note_for(check, written)):
            Notes(repo, _NOTES).append(_note_for(check, written), tree.encode(), history=False)


def _note_for(check: Check, written: str) -> str:
    return hashlib.sha1(ascii(["known failure", check.folder, written]).encode(), usedforsecurity=False).hexdigest()


def still_excused(repo: Repo, target: str, check: Check) -> list[str]:
    """Not those that have passed on the target since they were listed, nor an escape's proof."""
    notes = Notes(repo, _NOTES)
    escapes = list(_escapes(repo, target))
    named = {written for escape in escapes for written in escape.tests}
    proofs = [file for escape in escapes if not escape.tests for file in _proof_files(repo, target, escape)]
    return [
        written
        for test, written in listed(check).items()
        if not _has_passed(repo, target, written, notes.lines(_note_for(check, written)))
        if written not in named and not any(each.has_gained(written, test) for each in proofs)
    ]


def _has_passed(repo: Repo, target: str, written: str, passed_on: list[bytes]) -> bool:
    if not passed_on:
        return False
    listing = repo.git.words("log", "-1", "--first-parent", "--format=%H", f'-S{written}"', target, "--", CONFIG)
    before = [f"^{parent}" for commit in listing for parent in repo.parents(commit)[:1]]
    since = repo.git.words("log", f"-{_MOST_COMMITS}", "--first-parent", "--format=%T", target, *before, "--")
    return not set(passed_on).isdisjoint(tree.encode() for tree in since)


def _escapes(repo: Repo, target: str) -> Iterator[_Escape]:
    for entry in trees.entries(repo, target, ESCAPES).values():
        with suppress(msgspec.DecodeError, UnicodeDecodeError):  # the ledger's own reader reports it
            yield msgspec.json.decode(trees.content(repo, entry.oid), type=_Escape)


def _proof_files(repo: Repo, target: str, escape: _Escape) -> Iterator[_ProofFile]:
    for path in filter(file_kinds.is_test, escape.guarded) if escape.base and repo.has(escape.base) else ():
        now, then = (" ".join(trees.text_lines(repo, each or "", path)) for each in (target, escape.base))
        yield _ProofFile(path, _words(now), _words(then))


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))
