"""`probe`: take code out on purpose, in a gate worktree, and list the places where no test notices."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from gitloop.checks.checker import Checker
from gitloop.errors import LoopError, command
from gitloop.escapes.ledger.past import Span
from gitloop.escapes.origin import inference
from gitloop.escapes.origin.inference import PastFix
from gitloop.escapes.proofs import edits
from gitloop.escapes.proofs.edits import Edit
from gitloop.escapes.replays.past_bugs import NEWEST
from gitloop.escapes.replays.reversed_fix import ReversedFix
from gitloop.escapes.replays.trials import Clues, Effect, RedTarget, Trials
from gitloop.gate import wording
from gitloop.git import diffs, trees
from gitloop.git.diffs import Replaced
from gitloop.git.repo import Repo
from gitloop.git.trees import ABSENT, Entry, FileDiff
from gitloop.policy import commands
from gitloop.policy.config import Config
from gitloop.policy.values import matcher
from gitloop.receipts.record import Probe, Spot
from gitloop.records import digest, readable
from gitloop.source import code_lines, file_kinds, moved_edits, removals
from gitloop.source.removals import Removal
from gitloop.source.suite import is_followed
from gitloop.toolchains import artifacts

_COUNTED_FIXES = 100  # the newest, to tell where fixes cluster
_PLACES_IN_A_FILE = 3  # and one more for each of its fixes


class Place(NamedTuple):
    spot: Spot
    what: str  # is taken out there
    fixes: int = 0  # of its file
    clues: Clues = Clues()


def of_target(checker: Checker, commit: str) -> dict[Edit, Place]:
    """Past fixes without tests, and then single statements. A file's share goes by how often it has been fixed."""
    repo = checker.repo
    is_source = _source_filter(repo, commit, checker.config)
    entries = {path: entry for path, entry in trees.entries(repo, commit).items() if is_source(path, entry)}
    fixes = list(islice(inference.fixes(repo, [commit]), _COUNTED_FIXES))
    counts = Counter(path for fix in fixes for path in fix.paths)
    places = {}
    for fix in (each for each in fixes[:NEWEST] if not each.has_tests):
        reversed_fix = ReversedFix(checker, commit, Span(trees.before(repo, fix.commit), fix.commit))
        if (edit := reversed_fix.edit) and edit.spot.path in entries:
            what = f"the fix {fix.commit[:7]} ({fix.title})"
            places[edit] = Place(edit.spot, what, counts[edit.spot.path], reversed_fix.clues)
    ranked = [
        (rank / (1 + counts[path]), edit, place._replace(fixes=counts[path]))
        for path, entry in entries.items()
        for rank, (edit, place) in enumerate(_in_file(repo, path, entry, [f for f in fixes if path in f.paths]), 1)
    ]
    by_cluster = dict(sorted(places.items(), key=lambda item: -item[1].fixes))
    return by_cluster | {edit: place for _, edit, place in sorted(ranked, key=lambda each: each[0])}


def _in_file(repo: Repo, path: str, entry: Entry, fixes: list[PastFix]) -> Iterator[tuple[Edit, Place]]:
    """First the statements that a fix wrote. A file whose statements aren't known is emptied."""
    content = code_lines.content_of(repo, entry)
    code = code_lines.numbered_lines(path, content)
    written = {line for fix in fixes for line in _written_by(repo, fix.commit, path)}

    def with_content(edited: bytes) -> Edit:
        return Edit(repo, [FileDiff(path, entry, edits.with_content(repo, entry, edited))])

    def rank(removal: Removal) -> tuple[bool, int, str]:
        """The digest spreads them over the file."""
        first_line = code.get(removal.line, "").strip()
        return first_line not in written, removal.kind, digest(first_line)

    found = sorted(removals.in_file(path, content), key=rank)
    for removal in found[: _PLACES_IN_A_FILE + len(fixes)]:
        spot = Spot(readable(path), removal.line, removal.lines)
        yield with_content(removal.applied_to(content)), Place(spot, code.get(removal.line, "").strip())
    if code and not found and not is_followed(path):
        first_line = moved_edits.lines_in(content)[0]
        yield (
            with_content(first_line if first_line.startswith(b"#!") else b""),
            Place(Spot(readable(path)), "all of it"),
        )


def _written_by(repo: Repo, commit: str, path: str) -> set[str]:
    files = [file for file in trees.changes(repo, trees.before(repo, commit), commit) if file.path == path]
    hunks = [hunk for file in files for hunk in edits.hunks_of(repo, file) or ()]
    return {line.decode(errors="replace").strip() for hunk in hunks for line in moved_edits.lines_in(hunk.text)}


def of_change(checker: Checker, base: str, commit: str) -> dict[Edit, Place]:
    """Each hunk of a source file is taken out again. The change's tests stay."""
    repo = checker.repo
    is_source = _source_filter(repo, commit, checker.config)
    former = trees.renames(repo, base, commit)
    places = {}
    for file in trees.changes(repo, base, commit):
        if file.path in former:
            file = file._replace(before=trees.entries(repo, base, former[file.path])[former[file.path]])
        if file.after != ABSENT and is_source(file.path, file.after):
            for part in _parts_with_code(repo, file):
                edit = Edit(repo, [FileDiff(file.path, file.after, _without(repo, file, part))])
                places[edit] = Place(Spot(readable(file.path), part.start + 1, part.end - part.start), "")
    return places


def search(
    checker: Checker,
    commit: str,
    places: dict[Edit, Place],
    budget: int,
    tell: Callable[[Place, bool], None] | None = None,
) -> Probe:
    """`tell` hears of each place as it is decided, and whether it is blind. The lists keep the order of `places`."""
    trials = Trials(checker, commit, most_runs=budget)
    is_blind: dict[Edit, bool] = {}
    try:
        for edit, finding in trials.sift(list(places), lambda edit: places[edit].clues, mostly_fail=True):
            if finding.effect is not Effect.NO_VERDICT:
                is_blind[edit] = finding.effect is Effect.NONE
                if tell:
                    tell(places[edit], is_blind[edit])
    except RedTarget as red:
        message = f"{wording.failed(red.run, 'the code as it is')}, so breaking more of it would show nothing."
        raise LoopError("check-failed", message, command("less", red.run.log)) from None
    blind = [place.spot for edit, place in places.items() if is_blind.get(edit)]
    untried = [place.spot for edit, place in places.items() if edit not in is_blind]
    return Probe(blind, untried, len(is_blind) - len(blind), max(trials.runs.values(), default=0))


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
    return [part for part in parts if code_lines.lines_of(repo, file.path, _without(repo, file, part)) != as_it_is]


def _without(repo: Repo, file: FileDiff, part: Replaced) -> Entry:
    content = moved_edits.with_lines_replaced(code_lines.content_of(repo, file.after), [part])
    return ABSENT if file.added else edits.with_content(repo, file.after, content)
