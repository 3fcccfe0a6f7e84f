"""Passed checks, as notes on trees. A failure is never cached."""

import hashlib
from collections.abc import Callable, Container, Iterator
from enum import Enum, auto
from typing import NamedTuple

import msgspec

from gitloop.checks import outside
from gitloop.checks.parent import Parent
from gitloop.checks.result import CheckResult, CheckRun
from gitloop.git import private, trees
from gitloop.git.notes import Notes
from gitloop.git.repo import Repo
from gitloop.policy.config import Check, Config
from gitloop.policy.values import matcher
from gitloop.records import Record
from gitloop.source.ids import TestId
from gitloop.toolchains import artifacts


class Key(NamedTuple):
    subject: str  # an id for the check's inputs, and the object that carries the note
    conditions: str
    tree: str
    parent: str | None  # the same id for the target that the commit is built on
    messages: str | None  # None if they are not known


class Fit(Enum):
    """Which passes count, of those on the same inputs."""

    CHANGE = auto()  # those that also saw the same `HEAD^..HEAD`, unless that leaves the inputs as they are
    TREE = auto()  # those on this very tree, which alone show that it isn't broken outside the inputs
    INPUTS = auto()


class CachedRun(Record, kw_only=True):
    kind: str  # "pass"; or "revoked", when a later run of the same thing did not pass cleanly
    key: str
    surroundings: str = ""
    parent: str | None = None
    messages: str | None = None
    result: CheckResult | None = None
    passed_tests: list[str] = []
    skipped_tests: list[str] = []
    excused_tests: list[str] = []
    passed_files: list[str] = []


def files_id(repo: Repo, commit: str, patterns: list[str] | None, also: Container[str] = ()) -> str:
    """An id for the files that match, or for the whole tree."""
    if patterns is None:
        return repo.tree(commit)
    matches = matcher(patterns)
    return _id_of(repo, commit, lambda path: matches(path) or path in also)


def _id_of(repo: Repo, commit: str, counts: Callable[[str], bool]) -> str:
    """A submodule may hold anything, so it always counts."""
    listed = trees.entries(repo, commit).items()
    chosen = [(path, entry) for path, entry in listed if counts(path) or entry.mode == trees.SUBMODULE]
    return hashlib.sha1(ascii(chosen).encode(), usedforsecurity=False).hexdigest()


def _inputs_id(repo: Repo, commit: str, config: Config, check: Check, named: Container[str]) -> str:
    """Whatever `inputs` says, a check depends on its own scripts, on what setup reads and on lock files.

    And on what is protected: a held change is checked too, and its pass must not count for one that is not held.
    """
    setup_inputs = config.worktree.setup_inputs
    if check.inputs is None or (config.worktree.setup and setup_inputs is None):
        return repo.tree(commit)
    lists = [check.inputs, setup_inputs or [], artifacts.LOCKS, [*config.protect, *config.protect_keys]]
    matchers = list(map(matcher, lists))  # apart, so that a "!" in one takes nothing from another
    return _id_of(repo, commit, lambda path: path in named or any(matches(path) for matches in matchers))


def key(
    repo: Repo, commit: str, parent: Parent, config: Config, check: Check, named: Container[str], setting: object
) -> Key:
    """`named` are the files that its commands name. `setting` is all else that it is given, such as the copies."""
    target = parent.of(commit)
    beyond = outside.of(repo, commit).state
    return Key(
        subject=_inputs_id(repo, commit, config, check, named),
        conditions=private.fingerprint(repo, [check, config.worktree, setting, *([beyond] if beyond else [])]),
        tree=repo.tree(commit),
        parent=_inputs_id(repo, target, config, check, named) if target else None,
        messages=parent.messages(commit),
    )


def look_up(repo: Repo, key: Key, surroundings: Callable[[], str], fit: Fit) -> CheckRun | None:
    """`surroundings` takes a while, so it is asked only if there is a pass that may count."""
    entries = [entry for entry in _entries(repo, key) if not entry.result or _fits(entry, key, fit)]
    if not any(entry.result for entry in entries):
        return None
    entry = next(_standing(entries, private.fingerprint(repo, surroundings())), None)
    if not entry or not entry.result:
        return None
    result = msgspec.structs.replace(entry.result, cached=True)
    passed, skipped, excused = (
        list(map(TestId, each)) for each in (entry.passed_tests, entry.skipped_tests, entry.excused_tests)
    )
    return CheckRun(result, passed, skipped_tests=skipped, excused_tests=excused, passed_files=entry.passed_files)


def _entries(repo: Repo, key: Key) -> Iterator[CachedRun]:
    """Newest first."""
    for line in reversed(Notes(repo, "checks").lines(key.subject)):
        try:
            entry = msgspec.json.decode(private.whole(repo, line), type=CachedRun)
        except (msgspec.DecodeError, UnicodeDecodeError):
            continue  # only costs a run
        if entry.v == 1 and entry.key == key.conditions:
            yield entry


def _standing(entries: list[CachedRun], surroundings: str) -> Iterator[CachedRun]:
    """The passes in these surroundings since the last that was revoked."""
    for entry in entries:
        if entry.surroundings == surroundings:
            if not entry.result:
                return
            yield entry


def _fits(entry: CachedRun, key: Key, fit: Fit) -> bool:
    if fit is Fit.TREE:
        return bool(entry.result and entry.result.tree == key.tree)
    if fit is Fit.INPUTS or key.parent in (None, key.subject):
        return True
    return entry.parent == key.parent and (None in (entry.messages, key.messages) or entry.messages == key.messages)


def remember(repo: Repo, key: Key, run: CheckRun) -> None:
    surroundings = private.fingerprint(repo, run.surroundings)
    passes = list(_standing(list(_entries(repo, key)), surroundings))
    if run.passed and not run.result.flaky:
        if any(_fits(each, key, Fit.TREE) and _fits(each, key, Fit.CHANGE) for each in passes):
            return
        entry = CachedRun(
            kind="pass",
            key=key.conditions,
            surroundings=surroundings,
            parent=key.parent,
            messages=key.messages,
            result=run.result,
            passed_tests=list(map(str, run.passed_tests)),
            skipped_tests=list(map(str, run.skipped_tests)),
            excused_tests=list(map(str, run.excused_tests)),
            passed_files=run.passed_files,
        )
    elif passes:
        entry = CachedRun(kind="revoked", key=key.conditions, surroundings=surroundings)
    else:
        return
    Notes(repo, "checks").append(key.subject, private.for_git(repo, entry), history=False)
