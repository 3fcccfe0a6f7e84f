"""Rank the commits that may have brought a bug in."""

import math
from collections import defaultdict

from msgspec import Struct

from gitloop.checks import gate_worktree
from gitloop.checks.checker import Checker
from gitloop.errors import LoopError, UsageError, did_you_mean, listing
from gitloop.escapes import origin
from gitloop.escapes.clues import Clue, ClueFinder
from gitloop.escapes.fix import Fix, named_commits, span_of
from gitloop.escapes.fix_tests import FixTests, NoFailingTest
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.policy import load
from gitloop.receipts.store import Receipts

MOST = 10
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


def rank(clues: list[Clue], now: int) -> dict[str, float]:
    """Each commit's share of the evidence, best first. Pure.

    Most bugs are found soon, so of two commits with equal evidence the newer is the likelier.
    """
    scores: dict[str, float] = defaultdict(float)
    for clue in clues:
        days = max(now - clue.time, 0) / 86400
        scores[clue.commit] += clue.weight / math.sqrt(days + 7)
    total = sum(scores.values())
    return {commit: score / total for commit, score in sorted(scores.items(), key=lambda pair: -pair[1]) if score}


def suspects(repo: Repo, fix: Fix, *, diff_only: bool = False, check: str | None = None) -> list[Suspect]:
    clues = ClueFinder(repo, fix).clues()
    shares = rank(clues, repo.time(fix.base))
    direct = {clue.commit for clue in clues if clue.kind not in ("nearby-line", "recent-edit")}
    ranked = []
    for commit, share in list(shares.items())[:MOST]:
        confidence = min(round(share, 2), 0.95 if commit in direct else 0.4)
        ranked.append(Suspect(commit, repo.subject(commit), confidence, _evidence(commit, clues)))
    if not diff_only:
        named = dict(named_commits(repo, fix))
        for commit, how in reversed(named.items()):
            ranked = _put_first(repo, ranked, commit, Evidence(how, _NAMED[how]))
    if check is not None:
        ranked = _with_tested_origin(repo, fix, check, ranked)
    return _with_receipts(repo, ranked)


def _with_tested_origin(repo: Repo, fix: Fix, check: str, ranked: list[Suspect]) -> list[Suspect]:
    target = targets.choose(repo)
    config = load.current(repo, target).config
    if check not in config.checks:
        message = f'The policy has no check "{check}"{did_you_mean(check, config.checks, cutoff=0)}.'
        raise UsageError("unknown-check", message, load.EDIT_CONFIG)
    with gate_worktree.lease(repo) as gate:
        try:
            tests = FixTests(Checker(gate, target, config), check, span_of(repo, fix))
        except NoFailingTest as error:
            message = f'"{check}" {error}. Add a test that fails only without the fix.'
            raise LoopError("no-failing-test", message, "git status") from None
        commit = origin.search(repo, tests, [each.commit for each in ranked])
        finding = origin.judge(repo, tests, commit)
    if finding.state == "tested":
        return _put_first(repo, ranked, commit, Evidence("bisect", finding.reason))
    if not repo.parents(commit):
        message = f'The fix\'s tests never passed: "{check}" fails with them back to the first commit.'
        raise LoopError("never-passed", message, "git loop escape suspects")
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
    moves = (receipt for receipt in Receipts(repo).skim() if receipt.moves_target)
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
