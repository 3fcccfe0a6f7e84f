"""The guard of what controls the checks: the config, their scripts, and protected files and keys."""

from collections.abc import Iterator, Sequence

from gitloop.errors import listing
from gitloop.gate.codes import Code
from gitloop.gate.guards import parts, protected_keys
from gitloop.gate.guards.interface import MergedChange
from gitloop.gate.hold import Hold
from gitloop.git.repo import Repo
from gitloop.git.trees import FileDiff
from gitloop.policy import commands, first_config
from gitloop.policy.config import Config
from gitloop.policy.load import CONFIG, LEDGER
from gitloop.policy.values import Command, matcher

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
    held = []
    shown = []
    names = []
    for file in diff:
        is_record = file.path.startswith(LEDGER) and not file.added
        if file.path == CONFIG or file.path in scripts or listed(file.path) or is_record:
            held.append(file)
            shown.append(parts.of_file(repo, file))
            names.append(file.path)
        elif keys := protected_keys.changed(repo, tip, candidate, config, file, acceptance):
            held.append(file)
            shown += keys
            names.append(f"{file.path} ({listing((key.what for key in keys), 3)})")
    reason = f"it changes files that control the checks: {listing(names)}"
    return Hold(CODE, reason, held, shown) if held else None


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
