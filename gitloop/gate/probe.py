"""`probe`: break code on purpose, in a gate worktree, and list the places where no check notices."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection
from typing import NamedTuple

from gitloop.checks import bisect
from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.errors import Blocked, LoopError, command
from gitloop.gate import wording
from gitloop.git import diffs, trees
from gitloop.git.diffs import Replaced
from gitloop.git.repo import Repo
from gitloop.git.trees import ABSENT, Entry, FileDiff
from gitloop.policy import commands
from gitloop.policy.config import ALL_STAGES, Config
from gitloop.policy.values import matcher
from gitloop.receipts.record import Probe, Spot
from gitloop.records import readable
from gitloop.source import code_lines, file_kinds
from gitloop.toolchains import artifacts

# No language takes this for a program. Most quote the line in their error, which then tells whose file it was.
_BROKEN = b") gitloop_probe_%d_ ( ]\n"
_QUOTED = re.compile(rb"gitloop_probe_(\d+)_")


def of_target(checker: Checker, commit: str, budget: int) -> Probe:
    """Each source file is replaced with a syntax error."""
    repo = checker.repo
    is_source = _source_filter(repo, commit, checker.config)
    entries = {
        path: entry
        for path, entry in trees.entries(repo, commit).items()
        if is_source(path, entry) and code_lines.lines_of(repo, path, entry)
    }
    paths = list(entries)

    def broken(group: Collection[int]) -> str:
        files = {paths[n]: entries[paths[n]]._replace(oid=trees.blob(repo, _BROKEN % n)) for n in group}
        return trees.with_entries(repo, commit, files)

    return _search(checker, commit, [Spot(readable(path)) for path in paths], broken, budget)


class _Hunk(NamedTuple):
    file: FileDiff
    part: Replaced  # the change's lines, and what stood there before


def of_change(checker: Checker, base: str, commit: str, budget: int) -> Probe:
    """Each hunk of a source file is taken out again. The change's tests stay."""
    repo = checker.repo
    is_source = _source_filter(repo, commit, checker.config)
    former = trees.renames(repo, base, commit)
    hunks = []
    for file in trees.changes(repo, base, commit):
        if file.path in former:
            file = file._replace(before=trees.entries(repo, base, former[file.path])[former[file.path]])
        if file.after != ABSENT and is_source(file.path, file.after):
            hunks += [_Hunk(file, part) for part in _parts_with_code(repo, file)]

    def without(group: Collection[int]) -> str:
        by_file = defaultdict(list)
        for number in group:
            by_file[hunks[number].file].append(hunks[number].part)
        return trees.with_entries(repo, commit, {f.path: _without(repo, f, parts) for f, parts in by_file.items()})

    spots = [Spot(readable(file.path), part.start + 1, part.end - part.start) for file, part in hunks]
    return _search(checker, commit, spots, without, budget)


def _source_filter(repo: Repo, commit: str, config: Config) -> Callable[[str, Entry], bool]:
    """Not tests, docs or what runs the checks. A script counts whatever its name."""
    tests = [pattern for check in config.checks.values() for pattern in check.tests]
    is_left_out = matcher([*tests, *config.protect])
    named = (commands.named_files(repo, commit, command) for command in config.commands())
    scripts = {path for files in named for path, role in files.items() if role != "argument"}

    def is_source(path: str, entry: Entry) -> bool:
        if not file_kinds.is_product(path) or is_left_out(path) or path in scripts or artifacts.is_dependency(path):
            return False
        is_script = entry.mode == trees.EXECUTABLE and code_lines.content_of(repo, entry).startswith(b"#!")
        return is_script or (entry.mode.startswith("100") and file_kinds.is_source(path))

    return is_source


def _parts_with_code(repo: Repo, file: FileDiff) -> list[Replaced]:
    now = code_lines.content_of(repo, file.after)
    parts = diffs.replaced(now, code_lines.content_of(repo, file.before)) or []
    as_it_is = code_lines.lines_of(repo, file.path, file.after)
    return [part for part in parts if code_lines.lines_of(repo, file.path, _without(repo, file, [part])) != as_it_is]


def _without(repo: Repo, file: FileDiff, parts: list[Replaced]) -> Entry:
    text = re.findall(rb"[^\n]*\n|[^\n]+", code_lines.content_of(repo, file.after))
    for part in sorted(parts, reverse=True):
        text[part.start : part.end] = [part.text]
    return ABSENT if file.added else file.after._replace(oid=trees.blob(repo, b"".join(text)))


def _search(
    checker: Checker, commit: str, spots: list[Spot], broken: Callable[[Collection[int]], str], budget: int
) -> Probe:
    """`broken` makes the tree in which the spots with these numbers are broken."""
    checks = list(checker.config.staged(*ALL_STAGES))

    def noticed_in(group: list[int]) -> set[int] | None:
        tried = checker.repo.scratch_commit(broken(group), commit)
        for name in checks:
            run = checker.experiment(tried, name, f"{len(group)} of {len(spots)} places broken")
            if not run.passed:
                return _named_in(run).intersection(group)
        return None

    if spots:
        _require_green(checker, commit, checks)
    blind, untried, runs = bisect.sift(range(len(spots)), noticed_in, budget)
    noticed = len(spots) - len(blind) - len(untried)
    return Probe([spots[n] for n in sorted(blind)], [spots[n] for n in sorted(untried)], noticed, runs)


def _require_green(checker: Checker, commit: str, checks: list[str]) -> None:
    for name in checks:
        run = checker.experiment(commit, name, "the code as it is")
        if run.has_no_verdict:
            raise Blocked("check-error", wording.could_not_run(run), "git loop doctor")
        if not run.passed:
            message = f"{wording.failed(run, 'the code as it is')}, so breaking more of it would show nothing."
            raise LoopError("check-failed", message, command("less", run.log))


def _named_in(failure: CheckRun) -> set[int]:
    return {int(number) for number in _QUOTED.findall(failure.log.read_bytes())} if failure.log else set()
