"""Rank the commits that may have brought a bug in."""

import math
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import islice

from msgspec import Struct

from gitloop import progress
from gitloop.checks.checker import Checker
from gitloop.checks.run import gate_worktree
from gitloop.errors import LoopError, listing
from gitloop.escapes.origin import locate
from gitloop.escapes.origin.clues import Clue, ClueFinder
from gitloop.escapes.origin.fix import Fix, named_commits, span_of
from gitloop.escapes.origin.fix_tests import FixTests, NoFailingTest
from gitloop.git import diffs, trees
from gitloop.git import target as targets
from gitloop.git.cli import Git, GitError
from gitloop.git.repo import Repo
from gitloop.policy import load
from gitloop.receipts import history
from gitloop.receipts.store import Receipts
from gitloop.source import file_kinds

MOST = 10
# Fitted to real fixes: see docs/benchmarks.md.
_AGE = 0.6
_WORDS = 2.3
_MOST_LINES = 20_000  # of a suspect's diff
_SAYS = {
    "same-change": "made the same change elsewhere",
    "changed-line": "wrote lines that the fix changes",
    "nearby-line": "wrote lines next to the fix",
    "name": "brought in names that the fix takes up or drops",
    "recent-edit": "was among the last to edit",
}
_NAMED = {"fixes": "the fix's Fixes: trailer names it", "reverts": "the fix reverts it"}


class Evidence(Struct):
    kind: str
    text: str


class Suspect(Struct):
    commit: str
    subject: str
    confidence: float
    evidence: list[Evidence]
    receipt: str | None = None
    landing: str | None = None  # the name that it landed under

    @property
    def is_ruled_out(self) -> bool:
        return any(each.kind == "ruled-out" for each in self.evidence)


def rank(clues: list[Clue], now: int, shared: Mapping[str, float] = {}) -> dict[str, float]:
    """Each commit's share of the evidence, best first. `shared` is how much of the fix's words its diff has. Pure.

    Most bugs are found soon, so of two commits with equal evidence the newer is the likelier.
    """
    weights: dict[str, float] = defaultdict(float)
    for clue in clues:
        weights[clue.commit] += clue.weight
    days = {clue.commit: max(now - clue.time, 0) / 86400 for clue in clues}
    scores = {
        commit: weight * (days[commit] + 7) ** -_AGE * math.exp(_WORDS * shared.get(commit, 0))
        for commit, weight in weights.items()
    }
    total = sum(scores.values())
    return {commit: score / total for commit, score in sorted(scores.items(), key=lambda pair: -pair[1]) if score}


def ranked_clues(repo: Repo, fix: Fix) -> tuple[list[Clue], dict[str, float]]:
    finder = ClueFinder(repo, fix)
    clues = finder.clues()
    now = repo.time(fix.base)
    likeliest = list(rank(clues, now))[:MOST]
    words = {word for hunk in finder.hunks for line in (*hunk.removed, *hunk.added) for word in file_kinds.words(line)}
    with ThreadPoolExecutor(4) as pool:
        is_telling = words and len(likeliest) > 1 and not fix.is_white_space
        shares = pool.map(partial(_share_of, words, repo.git), likeliest) if is_telling else ()
        shared = dict(zip(likeliest, shares, strict=False))
    # The same change in another language has other words.
    return clues, rank(clues, now, shared | {clue.commit: 1 for clue in clues if clue.kind == "same-change"})


def _share_of(words: set[str], git: Git, commit: str) -> float:
    """How many of them are in the lines that the commit changes."""
    found: set[str] = set()
    with suppress(GitError):  # a partial clone may lack a file
        for line in islice(diffs.changed_by(git, commit), _MOST_LINES):
            found |= words.intersection(file_kinds.words(line))
    return len(found) / len(words)


def suspects(repo: Repo, fix: Fix, check: str | None = None) -> list[Suspect]:
    clues, shares = ranked_clues(repo, fix)
    direct = {clue.commit for clue in clues if clue.kind not in ("nearby-line", "recent-edit")}
    ranked = []
    for commit, share in list(shares.items())[:MOST]:
        confidence = min(round(share, 2), 0.95 if commit in direct else 0.4)
        ranked.append(Suspect(commit, repo.subject(commit), confidence, _evidence(commit, clues)))
    for commit, how in reversed(dict(named_commits(repo, fix)).items()):
        ranked = _put_first(repo, ranked, commit, Evidence(how, _NAMED[how]))
    if check is not None:
        ranked = _with_tested_origin(repo, fix, check, ranked)
    return _with_receipts(repo, ranked)


def _with_tested_origin(repo: Repo, fix: Fix, check: str, ranked: list[Suspect]) -> list[Suspect]:
    target = targets.choose(repo)
    config = load.current(repo, target).config
    load.require_check(config.checks, check)
    with gate_worktree.lease(repo) as gate:
        try:
            tests = FixTests.proven(Checker(gate, target, config), check, span_of(repo, fix))
        except NoFailingTest as error:
            message = f'"{check}" {error}. Add a test that fails only without the fix.'
            raise LoopError("no-failing-test", message, "git status") from None
        commit = locate.search(repo, tests, [each.commit for each in ranked])
        finding = locate.judge(repo, tests, commit)
    if finding.state == "tested":
        return _put_first(repo, ranked, commit, Evidence("bisect", finding.reason))
    if not repo.parents(commit):
        message = f'The fix\'s tests never passed: "{check}" fails with them back to the first commit.'
        raise LoopError("never-passed", message, "git loop escape suspects")
    if set(trees.changed_paths(repo, f"{commit}^", commit)).isdisjoint(tests.code):
        # It only brought what the test needs. So the bug is older, and the test can't say how much.
        progress.say(f"The bug is at least as old as {commit[:7]}. Before that, the fix's test shows nothing.")
        ruled_out = Evidence("ruled-out", f"is not the origin: {commit[:7]} has the bug without it")
        for each in ranked:
            if not repo.contains(commit, each.commit):
                each.evidence.insert(0, ruled_out)
        return sorted(ranked, key=lambda each: each.is_ruled_out)
    ranked = _put_first(repo, ranked, commit, Evidence("first-failure", finding.reason))
    ranked[0].confidence = 0.5
    return ranked


def _put_first(repo: Repo, ranked: list[Suspect], commit: str, evidence: Evidence) -> list[Suspect]:
    """For evidence that outranks any guess."""
    earlier = next((each.evidence for each in ranked if each.commit == commit), [])
    others = [each for each in ranked if each.commit != commit]
    return [Suspect(commit, repo.subject(commit), 1.0, [evidence, *earlier]), *others]


def _with_receipts(repo: Repo, ranked: list[Suspect]) -> list[Suspect]:
    wanted = {each.commit: each for each in ranked}
    moves = [receipt for receipt in Receipts(repo).skim() if receipt.moves_target]
    target = targets.default(repo)
    copies = history.copies(repo, targets.followed(repo, target)) if target and repo.branch(target) else []
    moves += [each.receipt for each in copies]
    for receipt in sorted(moves, key=lambda receipt: receipt.at, reverse=True):  # so that the first landing wins
        for commit in wanted.keys() & set(receipt.covers):
            wanted[commit].receipt, wanted[commit].landing = receipt.id, receipt.name
    return ranked


def _evidence(commit: str, clues: list[Clue]) -> list[Evidence]:
    found = []
    for kind, says in _SAYS.items():
        own = [clue for clue in clues if (clue.commit, clue.kind) == (commit, kind) and clue.weight]
        if own:
            places = dict.fromkeys(map(_place_of, own))
            found.append(Evidence(kind, f"{says}: {listing(places, 4)}"))
    return found


def _place_of(clue: Clue) -> str:
    if clue.word:
        return clue.word
    return f"{clue.path}:{clue.line}" if clue.line else clue.path
