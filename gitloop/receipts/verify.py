"""Audit history: is every commit covered by a sound receipt?"""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from gitloop.errors import UsageError
from gitloop.git import signatures
from gitloop.git import target as targets
from gitloop.git.merge import merge
from gitloop.git.repo import Repo
from gitloop.policy.load import CONFIG
from gitloop.receipts import history, index, walk
from gitloop.receipts.compliance import Compliance
from gitloop.receipts.located import Form, Located
from gitloop.receipts.record import Receipt
from gitloop.receipts.store import Flaw, Receipts, Stored


class Gap(Struct):
    commit: str
    subject: str
    code: str
    reason: str


class Flawed(Struct):
    commit: str
    receipt: str | None
    code: str
    reason: str


class Permission(Struct):
    """An approval or a waiver."""

    commit: str
    receipt: str
    name: str
    code: str
    by: str | None
    reason: str | None
    files: list[str]
    via: str | None = None


class Recognised(Struct):
    commit: str
    receipts: list[str]


class Findings(Struct, kw_only=True):
    base: str
    head: str
    commits: int = 0
    receipts: int = 0
    signed: int = 0
    signers: dict[str, int] = {}
    gaps: list[Gap] = []
    flawed: list[Flawed] = []
    approvals: list[Permission] = []
    waivers: list[Permission] = []
    recognised: list[Recognised] = []
    pulls: list[str] = []  # the merges that pulls made
    proposed: list[str] = []  # the commits that a proposal's receipt covers
    unchecked: list[str] = []  # of the gaps: those whose only fault is a tree that was never checked
    local: list[str] = []  # the commits that a local policy judged, newest first


class Allowed(NamedTuple):
    file: Path | None
    fingerprints: tuple[str, ...]


def verify(repo: Repo, base: str | None, head: str, target: str | None, allowed: Allowed) -> Findings:
    """From `base`, but no further back than the first config. A batch may end beyond `head`, on the target."""
    tip = targets.followed(repo, target) if target and repo.branch(target) else None
    first = _first_config(repo, head)
    local = _judged_locally(repo, head, first)
    is_only_local = not first and bool(local)
    if is_only_local:
        first = local[-1].base
    if not first:
        message = f"Nothing was gated: {head[:7]} has no {CONFIG} in its history, and no landing under a local policy."
        raise UsageError("no-policy", message, "git loop status" if tip else "git loop init")
    if first in repo.cut_off() and not (base and repo.contains(base, first)):
        raise history.shallow_clone()
    if base and base != head and repo.contains(base, head):
        raise UsageError("bad-usage", "That range is backwards: the older commit comes first.", "git loop verify -h")
    later = repo.commits("--first-parent", tip, f"^{head}") if tip and repo.contains(tip, head) else []
    if later and index.trailers(repo, head):
        landing = history.holding(repo, later[0], head, target)
        if landing and head in landing.commits:
            head = landing.commit  # a landing is audited whole
    verifier = _Verifier(repo, Findings(base=base or first, head=head), target, later, allowed)
    limits = [f"^{each}" for each in (first, base) if each]
    proposed = None if tip and repo.contains(tip, head) else _not_yet_merged(repo, head)
    past = walk.along(repo, proposed.below if proposed else head, *limits, target=target)
    if proposed:
        verifier.step(head, [proposed])
    for commit, entries in groupby(past, lambda each: each.commit):
        verifier.step(commit, [found for _, found in entries if found])
    if not is_only_local:  # they came before the first config, so they are listed and not audited
        verifier.findings.local += [each.commit for each in local if not (base and repo.contains(base, each.commit))]
    return verifier.findings


def _first_config(repo: Repo, head: str) -> str | None:
    """The commit that brought the config to the target, on whichever side of a pull."""
    first = next(iter(repo.git.words("rev-list", "--first-parent", "--reverse", head, "--", CONFIG)), None)
    ours, *pulled = (repo.parents(first) if first and first not in repo.cut_off() else []) or [""]
    is_landing = first and Receipts(repo).moves_at(first)
    theirs = walk.moves(repo, pulled[0], f"^{ours}") if pulled and not is_landing else ()
    if any(each.receipt.policy_source != "local" for each in theirs):
        return _first_config(repo, pulled[0]) or first
    return first


def _judged_locally(repo: Repo, head: str, first_config: str | None) -> list[Receipt]:
    """The landings and rollbacks from before there was a committed config, newest first."""
    lines = (line for _, note in Receipts(repo).notes.all() for line in note)
    if not any(b'"policy_source":"local"' in line for line in lines):
        return []
    moves = (each.receipt for each in walk.moves(repo, first_config or head))
    return [receipt for receipt in moves if receipt.policy_source == "local"]


def _not_yet_merged(repo: Repo, head: str) -> Located | None:
    """The head of a pull request stands for what merging it would give."""
    receipts = Receipts(repo)
    for stored in () if receipts.moves_at(head) else reversed(receipts.examine(head)[0]):
        receipt = stored.receipt
        is_its_own = receipt.kind == "proposal" and stored.intact and repo.is_commit(receipt.base)
        fork = repo.merge_base(receipt.base, head) if is_its_own else None
        if fork and fork != head:
            return Located(receipt, Form.COPY, repo.commits("--first-parent", head, f"^{fork}"), fork, receipt)
    return None


class _Verifier:
    """Walks from the newest commit back."""

    def __init__(self, repo: Repo, findings: Findings, target: str | None, later: list[str], allowed: Allowed) -> None:
        self.target = target
        self.repo = repo
        self.findings = findings
        self.allowed = allowed
        self.receipts = Receipts(repo)
        self.compliance = Compliance(repo)
        self.later = {commit: repo.tree(commit) for commit in later}
        self.later_trees = set(self.later.values())
        # A branch that ends inside a batch is unchecked itself, whichever other branch has the rest.
        self.is_no_branch_tip = findings.head not in repo.refs("refs/heads/").values()
        self.undone: set[str | None] = set()
        self.passed: list[str] = []  # commits whose tree passed the checks
        self.pulls: list[Receipt] = []  # that passed

    def step(self, commit: str, found: list[Located]) -> None:
        """`found` is what ends at the commit."""
        self.later[commit] = self.repo.tree(commit)
        self.later_trees.add(self.later[commit])
        pull = self.receipts.pull_at(commit)
        if pull and pull.receipt.outcome == "passed" and not self._unsigned([pull]):
            self.passed.append(commit)
            self.pulls.append(pull.receipt)
        sound, flaws = self._own_receipt(commit)
        if sound:
            self.passed.append(commit)
            self._cover(commit, [sound], max(len(sound.receipt.rebased), 1))
            return
        if found and found[0].form is not Form.ORIGINAL:
            flaw = self._copy(commit, found)
        elif not found and walk.is_pull(self.repo, commit, self.target):
            flaw = self._pull(commit)
        else:
            flaw = flaws[0] if flaws else Flaw("ungated", "it has no receipt")
        if flaw:
            self.findings.commits += 1
            self.findings.gaps.append(Gap(commit, self.repo.subject(commit), flaw.code, flaw.reason))

    def _own_receipt(self, commit: str) -> tuple[Stored | None, list[Flaw]]:
        """The sound one of those that were written on the commit, and what is wrong with the others."""
        found, flaws = self.receipts.examine(commit)
        sound = None
        for stored in found:
            if not stored.receipt.moves_target or not stored.intact:
                continue
            flaw = self._fault(commit, stored.receipt)
            if not flaw and not sound:
                flaw = self._unsigned([stored])
                if not flaw:
                    sound = stored
            if flaw:
                flaws.insert(0, flaw)
        self.findings.flawed += [
            Flawed(commit, each.receipt, each.code, each.reason) for each in flaws if each.code != "unsigned"
        ]
        return sound, flaws

    def _copy(self, commit: str, found: list[Located]) -> Flaw | None:
        """A copy counts if its receipts are sound, and its tree or a later one has passed the checks."""
        findings = self.findings
        top = found[0]
        chain = [self.receipts.whole(each.written) for each in found]
        altered = [Flaw("altered", f"receipt {each.receipt.id} was altered") for each in chain if not each.intact]
        flaw = next(iter(altered), None) or self._noncompliance(found) or self._unsigned(chain)
        if flaw:
            return flaw
        # Each landing of a batch was checked only as the batch's top.
        trees = self.later_trees | {each.receipt.tree for each in chain}
        is_checked = top.is_checked and all(each.receipt.checked_tree in trees for each in chain)
        is_same = top.form is Form.COPY or top.is_checked
        if not is_same and not self._was_pulled(commit):
            return Flaw("changed", f"it is no longer just the change of {top.receipt.name}", top.receipt.id)
        if not is_checked and (top.is_pull_request or not self._has_passed(commit)):
            in_batch = f"{top.receipt.name} was checked only in a batch that is not all here"
            return self._not_passed(commit, in_batch if top.is_checked else top.doubt)
        if is_checked:
            self.passed.append(commit)
        if top.is_pull_request:
            findings.proposed.append(commit)
        else:
            findings.recognised.append(Recognised(commit, [each.receipt.id for each in chain]))
        self._cover(commit, chain, len(top.commits))
        return None

    def _noncompliance(self, found: list[Located]) -> Flaw | None:
        """The landings' own commits may have gone with their branch. Then the copy stands in for them."""
        before, commit = found[0].below, found[0].commit
        for receipt in (each.written for each in reversed(found)):
            after = commit if any(file.path == CONFIG for file in receipt.files) else before
            span = receipt.base, commit if receipt.kind == "proposal" else receipt.commit
            flaw = self.compliance.fault(receipt, *(span if all(map(self.repo.is_commit, span)) else (before, after)))
            if flaw:
                return flaw
            before = after
        return None

    def _pull(self, commit: str) -> Flaw | None:
        """The merge that a pull made adds nothing of its own, and what is on its two sides is audited by itself."""
        repo = self.repo
        if not self._has_passed(commit):
            return self._not_passed(commit, "a pull made its tree, which was never checked")
        if not self._was_pulled(commit) and merge(repo, repo.git, *repo.parents(commit)[:2]).tree != repo.tree(commit):
            return Flaw("ungated", "it has no receipt, and is more than git's merge of its parents")
        self.findings.commits += 1
        self.findings.pulls.append(commit)
        return None

    def _not_passed(self, commit: str, doubt: str) -> Flaw:
        pull = self.receipts.pull_at(commit)
        if pull and pull.receipt.outcome != "passed":
            return Flaw("check-failed", "a pull made its tree, which fails the checks", pull.receipt.id)
        self.findings.unchecked.append(commit)
        return Flaw("unchecked", doubt)

    def _has_passed(self, commit: str) -> bool:
        return any(self.repo.contains(each, commit) for each in reversed(self.passed))

    def _was_pulled(self, commit: str) -> bool:
        """Whether it came with a pull whose result passed the checks. A person may have resolved conflicts in it."""
        contains = self.repo.contains
        return any(contains(each.commit, commit) and not contains(each.base, commit) for each in self.pulls)

    def _fault(self, commit: str, receipt: Receipt) -> Flaw | None:
        if receipt.tree != self.later[commit] or not walk.is_on_its_base(self.repo, receipt):
            return Flaw("mismatch", "its receipt names another tree or base", receipt.id)
        if not receipt.checked_tree or self._checked_tree(receipt) != receipt.checked_tree:
            reason = f"it was checked only as {receipt.checked_commit or 'none':.7}, which is not on this history"
            return Flaw("unchecked", reason, receipt.id)
        return self.compliance.fault(receipt, receipt.base, commit)

    def _checked_tree(self, receipt: Receipt) -> str | None:
        """The range may end inside a batch whose top is on the receipt's own target."""
        repo = self.repo
        checked = receipt.checked_commit or ""
        tip = repo.branch(receipt.target) if checked not in self.later and repo.is_commit(checked) else None
        if not tip:
            return self.later.get(checked)
        is_beyond = self.is_no_branch_tip and repo.contains(checked, self.findings.head)
        return repo.tree(checked) if is_beyond and repo.contains(tip, checked) else None

    def _unsigned(self, chain: list[Stored]) -> Flaw | None:
        if not any(self.allowed):
            return None
        names = []
        for receipt in (each.receipt for each in chain):
            if not receipt.signature:
                return Flaw("unsigned", "its receipt is not signed", receipt.id)
            signer = signatures.signer(self.repo, receipt.signature, self.allowed.file)
            if not signer:
                return Flaw("unsigned", "its receipt's signature is bad, or its key unknown or expired", receipt.id)
            if not signer.is_listed and set(self.allowed.fingerprints).isdisjoint(signer.fingerprints):
                return Flaw("unsigned", f"its receipt is signed by {signer.name}, who is not allowed", receipt.id)
            names.append(signer.name)
        for name in names:
            self.findings.signers[name] = self.findings.signers.get(name, 0) + 1
        return None

    def _cover(self, commit: str, chain: list[Stored], commits: int) -> None:
        findings = self.findings
        findings.commits += commits
        for receipt in (each.receipt for each in chain):
            findings.receipts += 1
            if receipt.signature:
                findings.signed += 1
            if receipt.policy_source == "local":
                findings.local.append(commit)
            for each in receipt.approvals:
                paths = [file.path for file in each.files]
                given = Permission(commit, receipt.id, receipt.name, each.code, each.by, None, paths, each.via)
                findings.approvals.append(given)
            self.undone.add(receipt.landing)
            beside = [each.receipt for each in self.receipts.examine(receipt.commit)[0]]
            has_failed = any(each.landing == receipt.id and each.outcome == "failed" for each in beside)
            findings.waivers += _waivers(commit, receipt, has_failed and receipt.id not in self.undone)


def _waivers(commit: str, receipt: Receipt, stayed_red: bool) -> Iterator[Permission]:
    """All that landed against the gate's advice, and without an approval."""

    def waiver(code: str, reason: str, files: list[str]) -> Permission:
        return Permission(commit, receipt.id, receipt.name, code, None, reason, files)

    for proof in receipt.proofs:
        if proof.state in ("waived", "unproven"):
            yield waiver(f"escape-{proof.state}", f"{proof.escape}: {proof.reason}", [])
    how = "merged with plain git" if receipt.strategy == "git-merge" else "left to the pull request's review"
    for hold in receipt.holds:
        paths = [file.path for file in hold.files]
        yield waiver(hold.code, f"it was held, and {how}", paths)
    if stayed_red:
        yield waiver("check-failed", "a post-merge check failed, and gitloop did not roll it back", [])
    if receipt.unapproved:
        yield waiver("protected-path", "a plain merge changed protected files", receipt.unapproved)
    if receipt.test_edits and all(each.code != "tests-changed" for each in receipt.approvals):
        yield waiver("tests-changed", "it was recorded, not held", receipt.test_edits)
    if receipt.review and receipt.review.verdict == "fail":
        yield waiver("review-failed", f"{receipt.review.reviewer} had failed it", [])
