"""The guard of what controls the checks: the config, the judge, and protected files and keys."""

import os
from collections.abc import Iterator, Sequence

from gitloop.errors import listing
from gitloop.gate.codes import Code
from gitloop.gate.guards import parts, protected_keys
from gitloop.gate.guards.interface import MergedChange
from gitloop.gate.hold import Hold
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.git.trees import FileDiff
from gitloop.policy import commands, first_config
from gitloop.policy.config import Config
from gitloop.policy.load import CONFIG, LEDGER
from gitloop.policy.values import Command, matcher
from gitloop.receipts.record import HeldPart
from gitloop.toolchains.base import Loosening
from gitloop.toolchains.judge.strictness import is_same_but_newer
from gitloop.toolchains.loosening import Judge

CODE = Code("protected-path")


def guard(merged: MergedChange) -> Iterator[Hold]:
    change = merged.change
    if first_config.is_copied(merged.repo, change.target, merged.base, merged.diff):
        return
    acceptance = change.assignment.checks if change.assignment else []
    hold = protected_path(merged.repo, merged.base, merged.tree, merged.config, merged.diff, acceptance)
    if hold:
        yield hold


def protected_path(
    repo: Repo, tip: str, candidate: str, config: Config, diff: list[FileDiff], acceptance: Sequence[Command] = ()
) -> Hold | None:
    scripts = {path for tree in (tip, candidate) for path in _scripts(repo, tree, config, config.commands())}
    # A task may have to write the program that its acceptance command runs, but not rewrite one that is there.
    scripts |= _scripts(repo, tip, config, acceptance)
    listed = matcher(config.protect)
    judge = Judge(repo, tip, config, acceptance)
    scripts = {path for path in scripts if not judge.only_checks(path)}
    loosenings = judge.loosenings(candidate, diff)
    held = []
    shown = []
    names = []
    for file in diff:
        is_record = file.path.startswith(LEDGER) and not file.added
        if file.path == CONFIG or listed(file.path) or is_record or (file.path in scripts and not _is_bump(repo, file)):
            found = [parts.of_file(repo, file)]
            keys = []
        else:
            own = [each for each in loosenings if each.path == file.path]
            by_key = protected_keys.changed(repo, config, file)
            more = [each for each in own if each.what not in {part.what for part in by_key}]
            found = [*by_key, *(_part(repo, file, each) for each in more)]
            keys = [part.what for part in by_key] + [each.what for each in more if each.what]
        if found:
            held.append(file)
            shown += found
            names.append(f"{file.path} ({listing(keys, 3)})" if keys else file.path)
    reason = f"it changes files that control the checks: {listing(names)}"
    return Hold(CODE, reason, held, shown) if held else None


def _part(repo: Repo, file: FileDiff, found: Loosening) -> HeldPart:
    if found.before is None or found.after is None:
        return parts.of_file(repo, file, found.what)
    return parts.of_text(file.path, found.what, found.before, found.after)


def _is_bump(repo: Repo, file: FileDiff) -> bool:
    """Whether a script only pins newer versions of its tools."""
    if file.before.mode != file.after.mode or not file.after.mode.startswith("100"):
        return False
    return is_same_but_newer(*(os.fsdecode(trees.content(repo, each.oid)) for each in (file.before, file.after)))


def _scripts(repo: Repo, tree: str, config: Config, runs: Sequence[Command]) -> set[str]:
    """The scripts that the commands run. One that is a check's test is the other guard's business."""
    is_test = matcher([pattern for check in config.checks.values() for pattern in check.tests])
    named = (commands.named_files(repo, tree, command) for command in runs)
    return {
        path
        for files in named
        for path, role in files.items()
        if role == "executable" or (role == "sourced" and not is_test(path))
    }
