"""Draft the rule that would have stopped a missed place, and will stop the same kind of mistake."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from itertools import takewhile

from gitloop.errors import LoopError, command, listing
from gitloop.escapes.ledger import evidence
from gitloop.escapes.ledger.past import Span
from gitloop.escapes.ledger.record import MOST_PATHS, Escape, Expand, Rule, Trigger, is_query
from gitloop.escapes.proofs.proof import Prover
from gitloop.escapes.rules import firing
from gitloop.escapes.rules.firing import Expander
from gitloop.git import diffs, trees
from gitloop.git.diffs import Hunk
from gitloop.git.repo import Repo
from gitloop.policy import load
from gitloop.policy.values import literal
from gitloop.records import new_id
from gitloop.source import file_kinds, terms

_FEW = 3
_MOST_STOPPED_PERCENT = 10
_MOST_RELATED = 20
_MOST_TOKENS = 20
_LONGEST_HUNK = 30
_VALUE = re.compile(r"""(?<=["'])\w[^"']*(?=["'])|\b\d[\w.]*""")
_ASSIGNED = re.compile(r"""[\w.-]*[^\W\d]\w*["'\]]?\s*(?::=|=>|=(?!=)|:(?!:))""")


class _Side:
    """One change, file by file."""

    def __init__(self, repo: Repo, span: Span) -> None:
        self.repo = repo
        self.span = span
        self.changes = {change.path: change for change in trees.changes(repo, *span)}
        self.hunks: dict[str, list[Hunk]] = defaultdict(list)
        for hunk in diffs.hunks(repo.plain, *span, "--"):
            self.hunks[hunk.path].append(hunk)

    def words(self, path: str) -> set[str]:
        """What the change is about there, short values included."""
        hunks = self.hunks[path]
        before = {word for hunk in hunks for line in hunk.removed for word in file_kinds.words(line)}
        after = {word for hunk in hunks for line in hunk.added for word in file_kinds.words(line)}
        return {word.lower() for word in (*terms.changed(hunks), *(before ^ after))}

    def anchors(self, path: str) -> list[str]:
        """What stays when a value changes, such as `TIMEOUT =`. Empty unless the change there is just new values."""
        found: list[str] = []
        for hunk in self.hunks[path]:
            if not any(map(file_kinds.is_code, hunk.removed + hunk.added)):
                continue
            if len(hunk.removed) != len(hunk.added):
                return []
            found += map(_anchor, hunk.removed, hunk.added)
        return found if all(found) else []

    def shapes(self, path: str) -> list[str]:
        """For each changed line, what it shares with its neighbours, such as `register(` in a list of those."""
        old = trees.text_lines(self.repo, self.span.old, path)
        found = []
        for hunk in self.hunks[path]:
            near = old[max(hunk.start - 2, 0) : hunk.start + len(hunk.removed) + 1]
            for line in filter(file_kinds.is_code, (hunk.added or hunk.removed)[:_LONGEST_HUNK]):
                found.append(max((_shared(line, other) for other in near if other != line), key=len, default=""))
        return found

    def only_adds_entries(self, path: str) -> bool:
        shapes = self.shapes(path)
        return 0 < len(shapes) <= _FEW and all(shapes) and not any(hunk.removed for hunk in self.hunks[path])


def _anchor(old: str, new: str) -> str:
    same = takewhile(lambda pair: pair[0] == pair[1], zip(old[:500], new, strict=False))
    start = "".join(character for character, _ in same)
    assigned: list[str] = _ASSIGNED.findall(start)
    if assigned:
        # A definition is known by its own name, and an argument by its keyword.
        return assigned[-1] if "(" in start.partition(assigned[0])[0] else assigned[0]
    before = re.search(r"([^\W\d]\w{2,})\W+[\d.]*$", start)  # as in `#define LIMIT 10`
    return before[1] if before and terms.is_distinctive(before[1]) else ""


def _shared(line: str, other: str) -> str:
    """The first name that two lines share, or else their longest common punctuation. Never a value."""
    # Each side's values become a different character, so that they never match.
    one = _pieces(line, value="\0")
    two = _pieces(other, value="\1")
    blocks = SequenceMatcher(None, one, two, autojunk=False).get_matching_blocks()
    runs = ["".join(one[at : at + size]) for at, _, size in blocks]
    for run in runs:
        name = re.search(r"\w{3,}\W?", run)
        if name:
            return name[0]
    punctuation = max((run for run in runs if run.strip() and not file_kinds.words(run)), key=len, default="")
    return punctuation if len(punctuation) > 2 else ""


def _pieces(line: str, value: str) -> list[str]:
    """Words, spaces and marks, with `value` in place of each string and number."""
    return re.findall(r"\w+|\s+|.", _VALUE.sub(value, line[:200]))


def draft(repo: Repo, prover: Prover, record: Escape, fix: Span, *, no_exclude: bool) -> Rule:
    escaped = evidence.escaped_commit(repo, record)
    if not escaped:
        raise LoopError("no-rule", f"This clone lacks {record.of}, which the rule must fire on.", "git fetch")
    if not record.missed_paths:
        raise _no_rule(prover, record, f"The fix touches no file that {escaped[:7]} left alone, so none was missed.")
    mistake = _Side(repo, Span(trees.before(repo, escaped), escaped))
    correction = _Side(repo, fix)
    existed = evidence.names_at(repo, escaped, fix.old, record.missed_paths)
    missed = list(existed) or record.missed_paths
    landed = prover.past.span(record)
    fault = "finds nothing in it to fire on"
    for trigger, expand in _drafts(mistake, correction, missed, list(existed.values())):
        rule = Rule(id=new_id(), escape=record.id, trigger=trigger, expand=expand, no_exclude=no_exclude)
        fault = prover.fault(record, rule) or _stops_unrelated_work(prover, rule)
        if fault:
            continue
        if landed:  # an old escape's files may have moved since
            for then in (escaped, fix.new):
                rule = firing.followed(rule, firing.moves(repo, then, prover.tip))
        return rule
    cause = f"No general rule links {escaped[:7]} to {listing(missed)}: the narrowest one tried {fault}."
    raise _no_rule(prover, record, f"{cause} A rule that stops unrelated work is worse than none.")


def _no_rule(prover: Prover, record: Escape, cause: str) -> LoopError:
    checks = list(load.usable_config(prover.repo, prover.tip).checks)
    ways = [command("git", "loop", "escape", "learn", record.id, "--promote", name) for name in checks[:1]]
    return LoopError("no-rule", f"{cause} Prove it with a test that fails without the fix.", *ways)


def _stops_unrelated_work(prover: Prover, rule: Rule) -> str:
    """A rule that a person writes is their decision. One that is drafted must have stayed out of the way lately."""
    generic = [token for token in rule.trigger.tokens if terms.is_generic(token)]
    if generic:
        return f"fires on any line with {listing(f'`{token}`' for token in generic)}"
    places = Expander(prover.repo, prover.tip).places(rule)
    recent = firing.recent_edits(prover.repo, prover.tip)
    stopped = sum(firing.fires(rule.trigger, edits) and not places <= edits.keys() for edits in recent)
    # One of those is the escape itself.
    if len(recent) >= firing.ENOUGH and (stopped - 1) * 100 > _MOST_STOPPED_PERCENT * len(recent):
        return f"would have stopped {stopped} of the last {len(recent)} commits"
    return ""


def _drafts(
    mistake: _Side, correction: _Side, missed: list[str], former: list[str]
) -> Iterator[tuple[Trigger, Expand]]:
    """The best first. Each fires on other values; all but the last two fire from any of the files."""
    related, is_sure = _related(mistake, correction, missed)
    edited = [path for path in related if not mistake.changes[path].added]
    # Files that a commit adds are of a kind: the next plugin has another name.
    kinds = [_kind(path) for path in related if path not in edited]
    causes = _unique([*map(literal, edited), *kinds])
    group = _unique([*causes, *map(literal, missed)])
    places = _unique(map(literal, [*missed, *former, *(edited if is_sure else ())]))
    sides = [*((mistake, path) for path in edited), *((correction, path) for path in missed)]
    anchors = [side.anchors(path) for side, path in sides]
    tokens = _unique(anchor for each in anchors for anchor in each)
    if all(anchors) and not kinds and len(tokens) <= _MOST_TOKENS:
        today = Expander(correction.repo, correction.span.new)
        own = {*edited, *missed}
        # If no other file has these names, a copy that someone makes later is covered too.
        if all(_is_name(token) and own.issuperset(today.holding(token)) for token in tokens):
            yield Trigger([], tokens), Expand(places, tokens)
    marks = [side.anchors(path) or side.shapes(path) for side, path in sides]
    tokens = _unique(mark for each in marks for mark in each)[:_MOST_TOKENS]
    if not kinds and all(side.anchors(path) or side.only_adds_entries(path) for side, path in sides):
        yield Trigger(group, tokens), Expand(places)
    yield Trigger(group), Expand(places)
    yield Trigger(group, tokens), Expand(places)
    yield Trigger(causes), Expand(places)
    tokens = _unique(mark for each in marks[: len(edited)] for mark in each)[:_MOST_TOKENS]
    yield Trigger(causes, tokens), Expand(places)


def _related(mistake: _Side, correction: _Side, missed: list[str]) -> tuple[list[str], bool]:
    """The escaped commit's files that belong with the missed ones, and whether that is more than a guess."""
    paths = evidence.relevant(list(mistake.changes)) or [p for p in mistake.changes if not file_kinds.is_gitloops(p)]
    wanted = {word for path in missed for word in correction.words(path)}
    shared = {}
    for path in paths:
        words = mistake.words(path)
        if mistake.changes[path].added:
            words.add(posixpath.basename(path).partition(".")[0].lower())
        shared[path] = wanted & words
    spread = Counter(word for words in shared.values() for word in words)
    scores = {path: sum(len(word) / spread[word] ** 0.5 for word in words) for path, words in shared.items()}
    best = max(scores.values(), default=0)
    if best:
        close = [path for path in paths if 2 * scores[path] >= best]
        return sorted(close, key=lambda path: -scores[path])[:_MOST_RELATED], True
    return paths[:_MOST_RELATED], len(paths) <= _FEW


def _kind(path: str) -> str:
    folder, suffix = posixpath.dirname(path), posixpath.splitext(path)[1]
    return f"{literal(folder).rstrip('/')}/*{literal(suffix)[1:]}"


def _is_name(token: str) -> bool:
    return any(map(terms.is_distinctive, file_kinds.words(token)))


def _unique(entries: Iterable[str]) -> list[str]:
    return [each for each in dict.fromkeys(entries) if is_query(each) and "\ufffd" not in each][:MOST_PATHS]
