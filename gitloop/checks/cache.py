"""Passed checks, as notes on trees. A failure is never cached."""

import hashlib
from collections.abc import Container
from typing import NamedTuple

import msgspec

from gitloop.checks.result import CheckResult, CheckRun
from gitloop.execution.job import ReadyIsolation
from gitloop.git import private, trees
from gitloop.git.cli import scrubbed_environment
from gitloop.git.notes import Notes
from gitloop.git.repo import Repo
from gitloop.policy import commands
from gitloop.policy.config import Check, Config
from gitloop.policy.values import matcher
from gitloop.records import Record, digest
from gitloop.source.ids import TestId


class Key(NamedTuple):
    subject: str  # the object that carries the note
    conditions: str


class CachedRun(Record, kw_only=True):
    kind: str  # "pass"; or "revoked", when a later run of the same thing did not pass cleanly
    key: str
    result: CheckResult | None = None
    passed_tests: list[str] = []
    skipped_tests: list[str] = []


def files_id(repo: Repo, commit: str, patterns: list[str] | None, also: Container[str] = ()) -> str:
    """An id for the files that match, or for the whole tree. A submodule may hold anything, so it always counts."""
    if patterns is None:
        return repo.tree(commit)
    matches = matcher(patterns)
    listed = trees.entries(repo, commit).items()
    chosen = [(path, entry) for path, entry in listed if matches(path) or path in also or entry.mode == trees.SUBMODULE]
    return hashlib.sha1(ascii(chosen).encode(), usedforsecurity=False).hexdigest()


def key(
    repo: Repo, commit: str, config: Config, check: Check, copies: dict[str, str], isolation: ReadyIsolation
) -> Key:
    subject = repo.tree(commit)
    setup_inputs = None
    if check.inputs is not None:
        # Whatever `inputs` says, a check depends on its own scripts and on what setup reads.
        named = [commands.named_files(repo, commit, command) for command in (check.run, config.worktree.setup or [])]
        # And on what is protected: a held change is checked too, and its pass must not count for one that is not held.
        scripts = {path for files in named for path in files}
        is_protected = matcher([*config.protect, *config.protect_keys])
        protected = filter(is_protected, trees.entries(repo, commit)) if config.protect or config.protect_keys else ()
        subject = files_id(repo, commit, check.inputs, scripts.union(protected))
        setup_inputs = files_id(repo, commit, config.worktree.setup_inputs or [])
    env = scrubbed_environment()
    variables = {name: env.get(name) for name in check.env}
    conditions: list[object] = [check, config.worktree, setup_inputs, copies, variables]
    if isolation.isolates:
        conditions.append(isolation)
    return Key(subject, digest(conditions))


def look_up(repo: Repo, key: Key) -> CheckRun | None:
    for line in reversed(Notes(repo, "checks").lines(key.subject)):
        try:
            entry = msgspec.json.decode(private.whole(repo, line), type=CachedRun)
        except (msgspec.DecodeError, UnicodeDecodeError):
            continue  # only costs a run
        if entry.v == 1 and entry.key == key.conditions:
            if not entry.result:
                return None
            result = msgspec.structs.replace(entry.result, cached=True)
            return CheckRun(
                result, list(map(TestId, entry.passed_tests)), skipped_tests=list(map(TestId, entry.skipped_tests))
            )
    return None


def remember(repo: Repo, key: Key, run: CheckRun) -> None:
    known = look_up(repo, key) is not None
    is_clean_pass = run.passed and not run.result.flaky
    if is_clean_pass == known:
        return
    if is_clean_pass:
        entry = CachedRun(
            kind="pass",
            key=key.conditions,
            result=run.result,
            passed_tests=list(map(str, run.passed_tests)),
            skipped_tests=list(map(str, run.skipped_tests)),
        )
    else:
        entry = CachedRun(kind="revoked", key=key.conditions)
    Notes(repo, "checks").append(key.subject, private.for_git(repo, entry), history=False)
