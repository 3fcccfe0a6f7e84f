"""`probe`: break code on purpose, in a gate worktree, and list the places where no check notices."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Collection
from typing import NamedTuple

from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.errors import Blocked, LoopError, command
from gitloop.gate import wording
from gitloop.git import lines, trees
from gitloop.git.lines import Replaced
from gitloop.git.repo import Repo
from gitloop.git.trees import ABSENT, Entry, FileDiff
from gitloop.policy import commands
from gitloop.policy.config import Config
from gitloop.policy.values import matcher
from gitloop.receipts.record import Probe, Spot
from gitloop.records import readable
from gitloop.source import code_lines, file_kinds

_NOT_OURS = re.compile(r"(^|/)(vendor|node_modules|third_party)/")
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

    return _Search(checker, commit, [Spot(readable(path)) for path in paths], broken).run(budget)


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
    return _Search(checker, commit, spots, without).run(budget)


def _source_filter(repo: Repo, commit: str, config: Config) -> Callable[[str, Entry], bool]:
    """Not tests, docs or what runs the checks. A script counts whatever its name."""
    tests = [pattern for check in config.checks.values() for pattern in check.tests]
    is_left_out = matcher([*tests, *config.protect])
    named = (commands.named_files(repo, commit, command) for command in config.commands())
    scripts = {path for files in named for path, role in files.items() if role != "argument"}

    def is_source(path: str, entry: Entry) -> bool:
        if not file_kinds.is_product(path) or is_left_out(path) or path in scripts or _NOT_OURS.search(path):
            return False
        is_script = entry.mode == trees.EXECUTABLE and code_lines.content_of(repo, entry).startswith(b"#!")
        return is_script or (entry.mode.startswith("100") and file_kinds.is_source(path))

    return is_source


def _parts_with_code(repo: Repo, file: FileDiff) -> list[Replaced]:
    now = code_lines.content_of(repo, file.after)
    parts = lines.replaced(now, code_lines.content_of(repo, file.before)) or []
    as_it_is = code_lines.lines_of(repo, file.path, file.after)
    return [part for part in parts if code_lines.lines_of(repo, file.path, _without(repo, file, [part])) != as_it_is]


def _without(repo: Repo, file: FileDiff, parts: list[Replaced]) -> Entry:
    text = re.findall(rb"[^\n]*\n|[^\n]+", code_lines.content_of(repo, file.after))
    for part in sorted(parts, reverse=True):
        text[part.start : part.end] = [part.text]
    return ABSENT if file.added else file.after._replace(oid=trees.blob(repo, b"".join(text)))


class _Search:
    """Breaks many places at once. If the checks pass, all of those are blind; otherwise it splits them."""

    def __init__(
        self, checker: Checker, commit: str, spots: list[Spot], broken: Callable[[Collection[int]], str]
    ) -> None:
        self._checker = checker
        self._commit = commit
        self._spots = spots
        self._broken = broken
        self._checks = list(checker.config.staged("commit", "land", "post-merge"))
        self._runs = 0

    def run(self, budget: int) -> Probe:
        if self._spots:
            self._require_green()
        blind: list[int] = []
        waiting = deque([list(range(len(self._spots)))] if self._spots else [])
        while waiting and self._runs < budget:
            group = waiting.popleft()
            failure = self._first_failure(group)
            if not failure:
                blind += group
            elif named := _named_in(failure).intersection(group):
                rest = [number for number in group if number not in named]
                waiting += [rest] if rest else []
            elif len(group) > 1:
                waiting += [group[: len(group) // 2], group[len(group) // 2 :]]
        untried = [number for group in waiting for number in group]
        noticed = len(self._spots) - len(blind) - len(untried)
        return Probe(
            [self._spots[n] for n in sorted(blind)], [self._spots[n] for n in sorted(untried)], noticed, self._runs
        )

    def _require_green(self) -> None:
        for name in self._checks:
            run = self._checker.experiment(self._commit, name, "the code as it is")
            if run.has_no_verdict:
                raise Blocked("check-error", wording.could_not_run(run), "git loop doctor")
            if not run.passed:
                message = f"{wording.failed(run, 'the code as it is')}, so breaking more of it would show nothing."
                raise LoopError("check-failed", message, command("less", run.log))

    def _first_failure(self, group: list[int]) -> CheckRun | None:
        self._runs += 1
        commit = self._checker.repo.scratch_commit(self._broken(group), self._commit)
        subject = f"{len(group)} of {len(self._spots)} places broken"
        runs = (self._checker.experiment(commit, name, subject) for name in self._checks)
        return next((run for run in runs if not run.passed), None)


def _named_in(failure: CheckRun) -> set[int]:
    return {int(number) for number in _QUOTED.findall(failure.log.read_bytes())} if failure.log else set()
