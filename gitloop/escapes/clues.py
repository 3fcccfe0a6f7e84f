"""Gather evidence from history about which commits a fix corrects."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from difflib import SequenceMatcher
from itertools import islice
from typing import NamedTuple

from gitloop.escapes import sources, terms
from gitloop.escapes.fix import Fix
from gitloop.git import lines, trees
from gitloop.git.lines import Hunk, Origin
from gitloop.git.repo import Repo

# Bounds on the work, so that a large fix stays quick.
_FILES, _HUNKS, _LINES, _STEPS, _NAMES, _USES, _SWAPS = 12, 30, 12, 3, 8, 6, 3
Use = tuple[str, int, str]


class Clue(NamedTuple):
    commit: str
    time: int
    kind: str
    weight: float
    path: str
    line: int | None = None  # as it was before the fix
    word: str | None = None


class _Probe(NamedTuple):
    """A line to ask about."""

    kind: str
    weight: float
    changed: list[str]  # the tokens of it that the fix is about


class _Swap(NamedTuple):
    """A small edit that puts some words in place of others."""

    gone: set[str]
    new: set[str]
    keys: list[str]  # to find its like by

    def is_done_in(self, line: str) -> bool:
        return self.new <= _values([line]) and any(key in line for key in self.keys)


def _values(text: list[str]) -> set[str]:
    return {value for line in text for value in re.findall(r"\d+(?:\.\d+)+|\w+", line)}


def _swap(hunk: Hunk) -> _Swap | None:
    before, after = _values(hunk.removed), _values(hunk.added)
    gone, new = before - after, after - before
    named = [*terms.in_line(hunk.removed[0])[:1]] if hunk.removed else []
    keys = [
        *(word for word in sorted(new) if len(word) > 3),
        *(x for w in named if w in after for x in terms.spellings(w)),
    ]
    return _Swap(gone, new, keys) if keys and 0 < len(gone) <= 3 and 0 < len(new) <= 3 else None


class Tracer:
    def __init__(self, repo: Repo, fix: Fix) -> None:
        self.repo, self.git, self.base = repo, repo.git, fix.base
        listed = (trees.read(repo, fix.base, ".git-blame-ignore-revs") or b"").decode(errors="replace")
        self.ignored = [each for each in re.findall(r"^\W?([0-9a-f]{40})", listed, re.MULTILINE) if repo.has(each)]
        product = [hunk for hunk in fix.hunks if sources.is_product(hunk.path)]
        code = [hunk for hunk in product if any(map(sources.is_code, hunk.removed + hunk.added))]
        self.hunks = code or product or fix.hunks
        self.diffs: dict[tuple[str, str], list[Hunk]] = {}

    def clues(self) -> list[Clue]:
        by_file = defaultdict(list)
        for hunk in self.hunks:
            if not hunk.is_new_file:
                by_file[hunk.path].append(hunk)
        with ThreadPoolExecutor(4) as pool:
            jobs = [pool.submit(self._in_file, path, hunks) for path, hunks in islice(by_file.items(), _FILES)]
            jobs.append(pool.submit(self._elsewhere))
            return [clue for job in jobs for clue in job.result()]

    def _in_file(self, path: str, hunks: list[Hunk]) -> list[Clue]:
        text = self.git.run("cat-file", "blob", f"{self.base}:{path}", check=False).stdout
        old = ["", *text.decode(errors="replace").split("\n")]
        probes = defaultdict(list)
        for hunk in hunks[:_HUNKS]:
            for number, probe in _probes(hunk, old):
                probes[number].append(probe)
        found = []
        for number, origin in lines.blame(self.git, self.base, path, probes, self.ignored).items():
            for probe in probes[number]:
                for source, share in self._behind(origin, probe):
                    found.append(Clue(source.commit, source.time, probe.kind, probe.weight * share, path, number))
        git = self.git.using(GIT_LITERAL_PATHSPECS="1")
        recent = git.words("log", "-3", "--no-merges", "--no-show-signature", "--format=%H %ct", self.base, "--", path)
        edits = enumerate(zip(recent[::2], recent[1::2], strict=True), 1)
        return found + [
            Clue(c, int(at), "recent-edit", 0.15 / rank, path) for rank, (c, at) in edits if c not in self.ignored
        ]

    def _behind(self, origin: Origin, probe: _Probe) -> Iterator[tuple[Origin, float]]:
        """Share a line's blame with earlier commits, where the last one left alone the part that the fix is about."""
        share = 1.0
        for _ in range(_STEPS if probe.kind == "changed-line" else 1):
            found = self._earlier(origin, probe.changed)
            if not found:
                break
            earlier, kept = found
            yield origin, share * kept
            origin, share = earlier, share * (1 - kept)
        yield origin, share

    def _earlier(self, origin: Origin, changed: list[str]) -> tuple[Origin, float] | None:
        """The line that this one replaced, and how much of the blame stays with the commit that replaced it."""
        if not origin.previous:
            return None
        (parent, path), hunk = origin.previous, self._hunk_of(origin)
        if not hunk or not hunk.removed or len(hunk.removed) > 200:
            return None
        before, after = (sources.tokens(" ".join(side)) for side in (hunk.removed, hunk.added))
        own = sources.tokens(origin.text)
        likeness = [SequenceMatcher(None, own, sources.tokens(line), autojunk=False).ratio() for line in hunk.removed]
        if before == after or max(likeness) == 1:
            kept = 0.0  # only reformatted
        elif changed and max(likeness) >= 0.6:
            was = sources.tokens(hunk.removed[likeness.index(max(likeness))])
            if Counter(changed) - Counter(was):
                return None
            kept = 0.35
        else:
            return None
        number = hunk.start + likeness.index(max(likeness))
        earlier = lines.blame(self.git, parent, path, [number], self.ignored).get(number)
        return (earlier, kept) if earlier else None

    def _hunk_of(self, origin: Origin) -> Hunk | None:
        """The hunk that wrote a line."""
        if not origin.previous:
            return None
        if (key := (origin.commit, origin.path)) not in self.diffs:
            self.diffs[key] = list(lines.hunks(self.git, ":".join(origin.previous), f"{origin.commit}:{origin.path}"))
        return next((each for each in self.diffs[key] if 0 <= origin.line - each.new_start < len(each.added)), None)

    def _elsewhere(self) -> list[Clue]:
        """The fix of a missed place blames no line of its own. It repeats what the guilty commit did somewhere else."""
        added, removed = (
            Counter(word for line in side if sources.is_code(line) for word in sources.words(line))
            for side in ([x for h in self.hunks for x in h.added], [x for h in self.hunks for x in h.removed])
        )
        text = "\n".join(line for hunk in self.hunks for line in hunk.added)
        telling = [word for word in added | removed if len(word) > 5 and re.search(r"[a-z][A-Z]|\w_\w|^[A-Z]+$", word)]
        quoted = re.findall(r"""["'](\w{3,})["']""", text)
        telling += quoted
        names = sorted((w for w in dict.fromkeys(telling) if bool(added[w]) != bool(removed[w])), key=len)[-_NAMES:]
        swaps = [swap for hunk in self.hunks[:_SWAPS] if (swap := _swap(hunk))]
        wanted = {*names, *(key for swap in swaps for key in swap.keys)}
        found = [use for use in lines.occurrences(self.git, self.base, sorted(wanted)) if sources.is_product(use[0])]
        twins = (clue for swap in swaps for clue in self._twins(swap, found, len(swaps)))
        imported = (word for line in text.split("\n") if sources.is_import(line) for word in sources.words(line)[-1:])
        entries = {word for word in (*quoted, *imported) if not any(hunk.removed for hunk in self.hunks)}
        return [*self._names(names, found), *twins, *self._files_named(entries)]

    def _files_named(self, stems: set[str]) -> Iterator[Clue]:
        """A fix that only adds an entry to a list may be for a file that came without one."""
        listed = self.git.fields("ls-tree", "-r", "-z", "--name-only", self.base) if 0 < len(stems) <= 2 else []
        paths = [
            path for path in listed if path.rpartition("/")[2].partition(".")[0] in stems and sources.is_product(path)
        ]
        for path in paths if len(paths) <= 2 else ():
            git = self.git.using(GIT_LITERAL_PATHSPECS="1")
            if first := git.words(
                "log", "-1", "--diff-filter=A", "--no-show-signature", "--format=%H %ct", self.base, "--", path
            ):
                yield Clue(first[0], int(first[1]), "name", 0.7, path)

    def _twins(self, swap: _Swap, uses: list[Use], among: int) -> Iterator[Clue]:
        done = [(path, number) for path, number, text in uses if swap.is_done_in(text)]
        seen = set()
        for path, number in done if len(done) <= 2 * _USES else ():
            origin = lines.blame(self.git, self.base, path, [number], self.ignored).get(number)
            hunk = self._hunk_of(origin) if origin and origin.commit not in seen else None
            if origin and hunk and swap.gone <= _values(hunk.removed) and not swap.new <= _values(hunk.removed):
                seen.add(origin.commit)
                yield Clue(origin.commit, origin.time, "same-change", 2 / math.sqrt(among), path, number)

    def _names(self, names: list[str], uses: list[Use]) -> list[Clue]:
        places = defaultdict(list)
        for path, number, text in uses:
            for name in set(sources.words(text)).intersection(names):
                places[name].append((path, number))
        weight = 0.5 if any(hunk.removed for hunk in self.hunks) else 1.0  # then no line of its own is to blame
        rare = {name: own for name, own in places.items() if len(own) <= _USES}
        by_file = defaultdict(set)
        for path, number in (use for own in rare.values() for use in own):
            by_file[path].add(number)
        origins = {
            path: lines.blame(self.git, self.base, path, by_file[path], self.ignored) for path in islice(by_file, _USES)
        }
        found = []
        for name, own in rare.items():
            known = [(origins[path][number], path, number) for path, number in own if number in origins.get(path, ())]
            if known:
                first, path, number = min(known, key=lambda use: use[0].time)
                found.append(Clue(first.commit, first.time, "name", weight / math.sqrt(len(rare)), path, number, name))
        return found


def _probes(hunk: Hunk, old: list[str]) -> Iterator[tuple[int, _Probe]]:
    """Each hunk has about one vote, however long it is."""
    numbered = list(enumerate(hunk.removed, hunk.start))
    removed = [(number, line) for number, line in numbered if sources.is_code(line)]
    if not any(map(sources.is_code, hunk.added)):
        removed = removed or [(number, line) for number, line in numbered if line.strip()]
    before, after = (Counter(sources.tokens(" ".join(side))) for side in (hunk.removed, hunk.added))
    content = [line for line in hunk.removed + hunk.added if sources.is_code(line)]
    vote = 0.2 if content and (before == after or all(map(sources.is_import, content))) else 1.0
    gone = before - after
    removed = removed[:: math.ceil(len(removed) / _LINES) or 1]
    for number, line in removed:
        changed = [token for token in sources.tokens(line) if token in gone]
        yield number, _Probe("changed-line", vote * (1 if changed or not gone else 0.3) / len(removed) ** 0.75, changed)
    above = range(hunk.start - bool(hunk.removed), 0, -1)
    below = range(hunk.start + (len(hunk.removed) or 1), len(old))
    for side in (above, below):
        near = islice((number for number in side[:15] if sources.is_code(old[number])), 1 if removed else 3)
        for distance, number in enumerate(near, 1):
            yield number, _Probe("nearby-line", vote * (0.1 if removed else 0.22 / distance), [])
