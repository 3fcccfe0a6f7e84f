"""Gather evidence from history about which commits a fix corrects."""

import math
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from difflib import SequenceMatcher
from functools import cache
from itertools import islice
from typing import NamedTuple

from gitloop.escapes.origin.fix import Fix
from gitloop.git import diffs, lines, trees
from gitloop.git.diffs import Hunk
from gitloop.git.lines import BlamedLine
from gitloop.git.repo import Repo
from gitloop.source import file_kinds, terms

# Bounds on the work, so that a large fix stays quick.
_MOST_FILES = 12
_MOST_HUNKS = 30  # in a file
_MOST_LINES = 12  # in a hunk
_MOST_STEPS = 3  # back through a line's history
_MOST_NAMES = 8
_MOST_USES = 6  # of a name
_MOST_SWAPS = 3

Use = tuple[str, int, str]  # a path, a line's number and its text


class Clue(NamedTuple):
    commit: str
    time: int
    kind: str
    weight: float
    path: str
    line: int | None = None  # as it was before the fix
    word: str | None = None


class _Vote(NamedTuple):
    """How much it counts against a commit to have written some line."""

    kind: str
    weight: float
    changed: list[str]  # the tokens of it that the fix is about


class _Swap(NamedTuple):
    """A small edit that puts some words in place of others."""

    gone: set[str]
    new: set[str]
    keys: list[str]  # to search for the same edit elsewhere

    def is_done_in(self, line: str) -> bool:
        return self.new <= _values([line]) and any(key in line for key in self.keys)


def _values(text: list[str]) -> set[str]:
    return {value for line in text for value in re.findall(r"\d+(?:\.\d+)+|\w+", line)}


def _swap(hunk: Hunk) -> _Swap | None:
    before, after = _values(hunk.removed), _values(hunk.added)
    gone, new = before - after, after - before
    keys = [word for word in sorted(new) if len(word) > 3]
    names = terms.in_line(hunk.removed[0]) if hunk.removed else []
    if names and names[0] in after:
        keys += terms.spellings(names[0])
    if keys and 0 < len(gone) <= 3 and 0 < len(new) <= 3:
        return _Swap(gone, new, keys)
    return None


def _code_words(text: list[str]) -> Counter[str]:
    return Counter(word for line in text if file_kinds.is_code(line) for word in file_kinds.words(line))


class ClueFinder:
    def __init__(self, repo: Repo, fix: Fix) -> None:
        self.git = repo.git
        self.base = fix.base
        listed = (trees.read(repo, fix.base, ".git-blame-ignore-revs") or b"").decode(errors="replace")
        self.ignored = [each for each in re.findall(r"^\W?([0-9a-f]{40})", listed, re.MULTILINE) if repo.has(each)]
        product = [hunk for hunk in fix.hunks if file_kinds.is_product(hunk.path)]
        code = [hunk for hunk in product if any(map(file_kinds.is_code, hunk.removed + hunk.added))]
        self.hunks = code or product or fix.hunks
        self.is_white_space = fix.is_white_space
        self.moved = fix.moved
        self._hunks_between = cache(lambda old, new: list(diffs.hunks(self.git, old, new)))

    def clues(self) -> list[Clue]:
        by_file = defaultdict(list)
        for hunk in self.hunks:
            if not hunk.is_new_file:
                by_file[hunk.path].append(hunk)
        with ThreadPoolExecutor(4) as pool:
            files = islice(by_file.items(), _MOST_FILES)
            jobs = [pool.submit(self._in_file, path, hunks) for path, hunks in files]
            jobs.append(pool.submit(self._elsewhere))
            jobs += [pool.submit(self._addition, path) for path in self.moved[:_MOST_FILES]]
            return [clue for job in jobs for clue in job.result()]

    def _in_file(self, path: str, hunks: list[Hunk]) -> list[Clue]:
        text = self.git.run("cat-file", "blob", f"{self.base}:{path}", check=False).stdout
        old = ["", *text.decode(errors="replace").split("\n")]  # lines count from 1
        votes = defaultdict(list)
        for hunk in hunks[:_MOST_HUNKS]:
            for number, vote in _votes(hunk, old, self.is_white_space):
                votes[number].append(vote)
        found = []
        origins = lines.blame(self.git, self.base, path, votes, self.ignored, with_white_space=self.is_white_space)
        for number, origin in origins.items():
            for vote in votes[number]:
                for source, share in [(origin, 1.0)] if self.is_white_space else self._behind(origin, vote):
                    found.append(Clue(source.commit, source.time, vote.kind, vote.weight * share, path, number))
        return found + self._recent_edits(path)

    def _recent_edits(self, path: str) -> list[Clue]:
        return [
            Clue(commit, time, "recent-edit", 0.15 / rank, path)
            for rank, (commit, time) in enumerate(self._log(path, "-3", "--no-merges"), 1)
            if commit not in self.ignored
        ]

    def _log(self, path: str, *options: str) -> list[tuple[str, int]]:
        """Commits, each with its time."""
        git = self.git.using(GIT_LITERAL_PATHSPECS="1")
        words = git.words("log", *options, "--no-show-signature", "--format=%H %ct", self.base, "--", path)
        return list(zip(words[::2], map(int, words[1::2]), strict=True))

    def _behind(self, origin: BlamedLine, vote: _Vote) -> Iterator[tuple[BlamedLine, float]]:
        """Share a line's blame with earlier commits, where the last one left alone the part that the fix is about."""
        share = 1.0
        for _ in range(_MOST_STEPS if vote.kind == "changed-line" else 1):
            found = self._earlier(origin, vote.changed)
            if not found:
                break
            earlier, kept = found
            yield origin, share * kept
            origin = earlier
            share *= 1 - kept
        yield origin, share

    def _earlier(self, origin: BlamedLine, changed: list[str]) -> tuple[BlamedLine, float] | None:
        """The line that this one replaced, and how much of the blame stays with the commit that replaced it."""
        if not origin.previous:
            return None
        parent, path = origin.previous
        hunk = self._hunk_of(origin)
        if not hunk or not hunk.removed or len(hunk.removed) > 200:
            return None
        before, after = (file_kinds.tokens(" ".join(side)) for side in (hunk.removed, hunk.added))
        own = file_kinds.tokens(origin.text)
        likeness = [
            SequenceMatcher(None, own, file_kinds.tokens(line), autojunk=False).ratio() for line in hunk.removed
        ]
        best = max(likeness)
        closest = likeness.index(best)
        if before == after or best == 1:
            kept = 0.0  # only reformatted
        elif changed and best >= 0.6:
            was = file_kinds.tokens(hunk.removed[closest])
            if Counter(changed) - Counter(was):
                return None
            kept = 0.35
        else:
            return None
        number = hunk.start + closest
        earlier = lines.blame(self.git, parent, path, [number], self.ignored).get(number)
        return (earlier, kept) if earlier else None

    def _hunk_of(self, origin: BlamedLine) -> Hunk | None:
        """The hunk that wrote a line."""
        if not origin.previous:
            return None
        hunks = self._hunks_between(":".join(origin.previous), f"{origin.commit}:{origin.path}")
        return next((each for each in hunks if 0 <= origin.line - each.new_start < len(each.added)), None)

    def _elsewhere(self) -> list[Clue]:
        """The fix of a missed place blames no line of its own. It repeats what the bug's origin did somewhere else."""
        added_lines = [line for hunk in self.hunks for line in hunk.added]
        removed_lines = [line for hunk in self.hunks for line in hunk.removed]
        added, removed = _code_words(added_lines), _code_words(removed_lines)
        text = "\n".join(added_lines)
        quoted = re.findall(r"""["'](\w{3,})["']""", text)
        identifiers = [
            word for word in added | removed if len(word) > 5 and re.search(r"[a-z][A-Z]|\w_\w|^[A-Z]+$", word)
        ]
        on_one_side = [word for word in dict.fromkeys(identifiers + quoted) if (word in added) != (word in removed)]
        names = sorted(on_one_side, key=len)[-_MOST_NAMES:]
        swaps = [swap for swap in map(_swap, self.hunks[:_MOST_SWAPS]) if swap]
        wanted = {*names, *(key for swap in swaps for key in swap.keys)}
        uses = [use for use in lines.occurrences(self.git, self.base, sorted(wanted)) if file_kinds.is_product(use[0])]

        found = self._names(names, uses)
        for swap in swaps:
            found += self._same_changes(swap, uses, len(swaps))
        if not removed_lines:
            imported = [file_kinds.words(line)[-1] for line in text.split("\n") if file_kinds.is_import(line)]
            found += self._files_named({*quoted, *imported})
        return found

    def _files_named(self, stems: set[str]) -> Iterator[Clue]:
        """A fix that only adds an entry to a list may be for a file that came without one."""
        if not 0 < len(stems) <= 2:
            return
        listed = self.git.fields("ls-tree", "-r", "-z", "--name-only", self.base)
        named = (path for path in listed if posixpath.basename(path).partition(".")[0] in stems)
        paths = list(filter(file_kinds.is_product, named))
        if len(paths) > 2:
            return
        for path in paths:
            yield from self._addition(path)

    def _addition(self, path: str) -> list[Clue]:
        return [Clue(commit, time, "name", 0.7, path) for commit, time in self._log(path, "-1", "--diff-filter=A")]

    def _same_changes(self, swap: _Swap, uses: list[Use], among: int) -> Iterator[Clue]:
        """The commits that made the same swap in another place."""
        done = [(path, number) for path, number, text in uses if swap.is_done_in(text)]
        if len(done) > 2 * _MOST_USES:
            return
        seen = set()
        for path, number in done:
            origin = lines.blame(self.git, self.base, path, [number], self.ignored).get(number)
            hunk = self._hunk_of(origin) if origin and origin.commit not in seen else None
            if origin and hunk and swap.gone <= _values(hunk.removed) and not swap.new <= _values(hunk.removed):
                seen.add(origin.commit)
                yield Clue(origin.commit, origin.time, "same-change", 2 / math.sqrt(among), path, number)

    def _names(self, names: list[str], uses: list[Use]) -> list[Clue]:
        """For each rare name, the commit that wrote its oldest use."""
        places = defaultdict(list)
        for path, number, text in uses:
            for name in set(file_kinds.words(text)).intersection(names):
                places[name].append((path, number))
        # A fix that only adds lines has none of its own to blame, so names count for more.
        weight = 0.5 if any(hunk.removed for hunk in self.hunks) else 1.0
        rare = {name: own for name, own in places.items() if len(own) <= _MOST_USES}
        by_file = defaultdict(set)
        for own in rare.values():
            for path, number in own:
                by_file[path].add(number)
        origins = {
            path: lines.blame(self.git, self.base, path, by_file[path], self.ignored)
            for path in islice(by_file, _MOST_USES)
        }
        found = []
        for name, own in rare.items():
            known = [(origins[path][number], path, number) for path, number in own if number in origins.get(path, ())]
            if known:
                first, path, number = min(known, key=lambda use: use[0].time)
                found.append(Clue(first.commit, first.time, "name", weight / math.sqrt(len(rare)), path, number, name))
        return found


def _votes(hunk: Hunk, old: list[str], is_white_space: bool) -> Iterator[tuple[int, _Vote]]:
    """Each hunk has about one vote, however long it is."""
    numbered = list(enumerate(hunk.removed, hunk.start))
    removed = [(number, line) for number, line in numbered if file_kinds.is_code(line)]
    if not any(map(file_kinds.is_code, hunk.added)):
        removed = removed or [(number, line) for number, line in numbered if line.strip()]
    before, after = (Counter(file_kinds.tokens(" ".join(side))) for side in (hunk.removed, hunk.added))
    content = [line for line in hunk.removed + hunk.added if file_kinds.is_code(line)]
    is_layout = before == after and not is_white_space
    weight = 0.2 if content and (is_layout or all(map(file_kinds.is_import, content))) else 1.0
    gone = before - after
    stride = math.ceil(len(removed) / _MOST_LINES) or 1
    removed = removed[::stride]
    for number, line in removed:
        changed = [token for token in file_kinds.tokens(line) if token in gone]
        relevance = 1 if changed or not gone else 0.3
        yield number, _Vote("changed-line", weight * relevance / len(removed) ** 0.75, changed)

    # A hunk that removes nothing starts at the line above what it adds.
    line_above = hunk.start - 1 if hunk.removed else hunk.start
    line_below = hunk.start + (len(hunk.removed) or 1)
    for side in (range(line_above, 0, -1), range(line_below, len(old))):
        near = islice((number for number in side[:15] if file_kinds.is_code(old[number])), 1 if removed else 3)
        for distance, number in enumerate(near, 1):
            closeness = 0.1 if removed else 0.22 / distance
            yield number, _Vote("nearby-line", weight * closeness, [])
