"""Audit history: is every commit covered by a sound receipt?"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from gitloop.errors import Blocked, UsageError
from gitloop.git import signatures
from gitloop.git.repo import Repo
from gitloop.policy import load
from gitloop.policy.load import CONFIG
from gitloop.receipts.by_tree import TreeMatcher
from gitloop.receipts.compliance import Compliance
from gitloop.receipts.merged import Merged, Proposals
from gitloop.receipts.record import TRAILER, Receipt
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
    proposed: list[str] = []  # the commits that a proposal's receipt covers
    unchecked: list[str] = []  # of the gaps: merged proposals whose tree was never checked
    local: list[str] = []  # the commits that a local policy judged, newest first


class Allowed(NamedTuple):
    file: Path | None
    fingerprints: tuple[str, ...]


def verify(repo: Repo, base: str | None, head: str, tip: str | None, allowed: Allowed) -> Findings:
    """From `base`, but no further back than the first config. `tip` is the target's, where a batch may end."""
    first = next(iter(repo.git.words("rev-list", "--first-parent", "--reverse", head, "--", CONFIG)), None)
    local = _judged_locally(repo, head, first)
    is_only_local = not first and bool(local)
    if is_only_local:
        first = local[-1].base
    if not first and load.local_path(repo).exists():
        message = f"Nothing up to {head[:7]} has landed under this clone's local policy, so nothing was gated."
        raise UsageError("no-policy", message, "git loop status")
    if not first:
        message = f"{head[:7]} has no {CONFIG} in its history, so nothing was gated."
        raise UsageError("no-policy", message, "git loop init")
    if first in _cut_off(repo) and not (base and repo.contains(base, first)):
        message = "This clone is shallow, so the start of that history is missing."
        raise Blocked("shallow-clone", message, "git fetch --unshallow")
    if base and base != head and repo.contains(base, head):
        raise UsageError("bad-usage", "That range is backwards: the older commit comes first.", "git loop verify -h")
    later = repo.commits("--first-parent", tip, f"^{head}") if tip and repo.contains(tip, head) else []
    if later and f"\n{TRAILER}: " in repo.message(head):
        landing = Receipts(repo).covering(head, "", later[0])
        if landing and head in landing.receipt.rebased:
            head = landing.receipt.commit  # a landing is audited whole
    wanted = set(repo.commits(head, *(f"^{each}" for each in (first, base) if each)))
    verifier = _Verifier(repo, Findings(base=base or first, head=head), later, allowed, tip)
    commit: str | None = head
    while commit and commit in wanted:
        commit = verifier.step(commit)
    if not is_only_local:  # they came before the first config, so they are listed and not audited
        verifier.findings.local += [each.commit for each in local if not (base and repo.contains(base, each.commit))]
    return verifier.findings


def _judged_locally(repo: Repo, head: str, first_config: str | None) -> list[Receipt]:
    """The landings and rollbacks from before there was a committed config, newest first."""
    lines = (line for _, note in Receipts(repo).notes.all() for line in note)
    if not any(b'"policy_source":"local"' in line for line in lines):
        return []
    moves = (stored.receipt for _, stored in Receipts(repo).along(first_config or head) if stored)
    return [receipt for receipt in moves if receipt.policy_source == "local"]


def _cut_off(repo: Repo) -> list[str]:
    shallow = repo.common / "shallow"
    return shallow.read_text().split() if shallow.exists() else []


class _Verifier:
    """Walks from the newest commit back."""

    def __init__(self, repo: Repo, findings: Findings, later: list[str], allowed: Allowed, tip: str | None) -> None:
        self.repo = repo
        self.findings = findings
        self.allowed = allowed
        self.receipts = Receipts(repo)
        self.compliance = Compliance(repo)
        self.by_tree = TreeMatcher(repo, self.receipts, self.compliance)
        self.proposals = Proposals(repo)
        self.tip = tip
        self.later = {commit: repo.tree(commit) for commit in later}
        self.later_trees = set(self.later.values())
        # A branch that ends inside a batch is unchecked itself, whichever other branch has the rest.
        self.is_no_branch_tip = findings.head not in repo.refs("refs/heads/").values()
        self.undone: set[str | None] = set()

    def step(self, commit: str) -> str | None:
        """Returns the commit before what this one's receipt covers."""
        repo, findings = self.repo, self.findings
        self.later[commit] = repo.tree(commit)
        self.later_trees.add(self.later[commit])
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
        findings.flawed += [
            Flawed(commit, each.receipt, each.code, each.reason) for each in flaws if each.code != "unsigned"
        ]
        if sound:
            return self._cover(commit, [sound], sound.receipt.base)
        merged = self._not_yet_merged(commit, found) or self.proposals.ending_at(commit)
        if merged:
            return self._step_over(merged)
        match = self.by_tree.recognise(commit, self.later_trees)
        if isinstance(match, Flaw):
            flaws.append(match)
        elif match:
            flaw = self._unsigned(match.chain)
            if not flaw:
                findings.recognised.append(Recognised(commit, [each.receipt.id for each in match.chain]))
                return self._cover(commit, match.chain, match.base)
            flaws.insert(0, flaw)
        flaw = flaws[0] if flaws else Flaw("ungated", "it has no receipt")
        findings.commits += 1
        findings.gaps.append(Gap(commit, repo.subject(commit), flaw.code, flaw.reason))
        return next(iter(repo.parents(commit)), None)

    def _not_yet_merged(self, commit: str, found: list[Stored]) -> Merged | None:
        """The head of a pull request stands for what merging it would give."""
        repo = self.repo
        if commit != self.findings.head or (self.tip and repo.contains(self.tip, commit)):
            return None
        for stored in reversed(found):
            receipt = stored.receipt
            is_its_own = receipt.kind == "proposal" and stored.intact and repo.is_commit(receipt.base)
            fork = repo.merge_base(receipt.base, commit) if is_its_own else None
            if fork and fork != commit:
                return Merged(stored, fork, repo.commits("--first-parent", commit, f"^{fork}"), receipt.tree)
        return None

    def _step_over(self, merged: Merged) -> str:
        findings = self.findings
        commit = merged.commit
        receipt = merged.proposal.receipt
        flaw = self.compliance.fault(receipt, receipt.base, commit) or self._unsigned([merged.proposal])
        if not flaw and not merged.is_checked:
            flaw = Flaw("unchecked", merged.doubt)
            findings.unchecked.append(commit)
        if flaw:
            findings.commits += 1
            findings.gaps.append(Gap(commit, self.repo.subject(commit), flaw.code, flaw.reason))
            return merged.base
        findings.proposed.append(commit)
        findings.commits += len(merged.commits) - 1
        return self._cover(commit, [merged.proposal], merged.base)

    def _fault(self, commit: str, receipt: Receipt) -> Flaw | None:
        repo = self.repo
        is_above = [receipt.base] == repo.parents(commit)[:1] or (
            receipt.base != commit and repo.is_commit(receipt.base) and repo.contains(commit, receipt.base)
        )
        if receipt.tree != self.later[commit] or not is_above:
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

    def _cover(self, commit: str, chain: list[Stored], base: str) -> str:
        findings = self.findings
        for receipt in (each.receipt for each in chain):
            findings.receipts += 1
            if receipt.signature:
                findings.signed += 1
            if receipt.policy_source == "local":
                findings.local.append(commit)
            if receipt.commit == commit:
                findings.commits += max(len(receipt.rebased), 1)
            for each in receipt.approvals:
                paths = [file.path for file in each.files]
                given = Permission(commit, receipt.id, receipt.name, each.code, each.by, None, paths, each.via)
                findings.approvals.append(given)
            self.undone.add(receipt.landing)
            beside = [each.receipt for each in self.receipts.examine(receipt.commit)[0]]
            has_failed = any(each.landing == receipt.id and each.outcome == "failed" for each in beside)
            findings.waivers += _waivers(commit, receipt, has_failed and receipt.id not in self.undone)
        if chain[0].receipt.commit != commit:  # a forge made this commit
            findings.commits += 1
        return base


def _waivers(commit: str, receipt: Receipt, stayed_red: bool) -> Iterator[Permission]:
    """All that landed against the gate's advice, and without an approval."""

    def waiver(code: str, reason: str, files: list[str]) -> Permission:
        return Permission(commit, receipt.id, receipt.name, code, None, reason, files)

    for proof in receipt.proofs:
        if proof.state in ("waived", "unproven"):
            yield waiver(f"escape-{proof.state}", f"{proof.escape}: {proof.reason}", [])
    for hold in receipt.holds:
        yield waiver(
            hold.code, "it was held, and left to the pull request's review", [file.path for file in hold.files]
        )
    if stayed_red:
        yield waiver("check-failed", "a post-merge check failed, and gitloop did not roll it back", [])
    if receipt.unapproved:
        yield waiver("protected-path", "a plain merge changed protected files", receipt.unapproved)
    if receipt.test_edits and all(each.code != "tests-changed" for each in receipt.approvals):
        yield waiver("tests-changed", "it was recorded, not held", receipt.test_edits)
    if receipt.review and receipt.review.verdict == "fail":
        yield waiver("review-failed", f"{receipt.review.reviewer} had failed it", [])
