"""From a commit to the receipt of the landing that let it in, even if history has been rewritten since."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from gitloop.escapes.ledger.record import Escape, Link
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.receipts import history, index
from gitloop.receipts.fingerprint import fingerprints
from gitloop.receipts.located import Form
from gitloop.receipts.record import TRAILER, Receipt
from gitloop.receipts.store import Receipts
from gitloop.records import readable

# Fewer changed lines than this recur by chance: a version bump, an import.
SMALL = 6
PathFingerprint = tuple[str, str]  # a path and its fingerprint


class Linked(NamedTuple):
    link: Link
    receipt: Receipt | None = None


def best_matches(own: dict[PathFingerprint, int], others: dict[str, set[PathFingerprint]]) -> list[str]:
    """Which of the `others` made the change `own`, whose files are weighted. Several is a tie. Pure."""
    same = [name for name, theirs in others.items() if theirs == own.keys()]
    if same:
        return same
    shared = {name: sum(own[each] for each in theirs & own.keys()) for name, theirs in others.items()}
    shared = {name: weight for name, weight in shared.items() if weight >= SMALL}
    most = max(shared.values(), default=0)
    if 2 * most >= sum(own.values()):
        return [name for name, weight in shared.items() if weight == most]
    # A squash of several landings is none of them alone.
    within = [name for name in shared if others[name] <= own.keys()]
    return within if len(within) > 1 else []


class Linker:
    """Reads all receipts once, for any number of links."""

    def __init__(self, repo: Repo, tip: str) -> None:
        self.repo = repo
        self.tip = tip
        self.moves = {receipt.id: receipt for receipt in Receipts(repo).skim() if receipt.moves_target}
        self._copies = history.copies(repo, tip)
        self._proposed = {each.receipt.id: each.receipt for each in self._copies if each.is_pull_request}
        self.moves |= self._proposed

    def of(self, record: Escape) -> Linked:
        """For a record with an origin. Its file has the link only if that can't be found again."""
        link = record.link
        if link:
            return Linked(
                link, self.moves.get(link.receipt or "") or Receipts(self.repo).by_id(link.commit, link.receipt)
            )
        assert record.of
        if record.of in self._holders or self.repo.is_commit(record.of):
            return self.link(record.of)
        return Linked(Link("ungated", "no-receipt"))

    def receipts_of(self, records: Iterable[Escape]) -> set[str | None]:
        """The ids of the landings that let these bugs in."""
        told = (record.without_guess() for record in records)
        return {self.of(record).link.receipt for record in told if record.link or record.of in self._holders}

    def link(self, commit: str, asked: str | None = None) -> Linked:
        if asked is not None:
            named = [each for each in self.moves if each == asked or (len(asked) >= 7 and each.startswith(asked))]
            return self._one_of(named, "receipt") or Linked(Link("unresolved", "unknown-receipt"))
        holders = self._holders.get(commit)
        if holders:
            # It may have landed again, or gone on to another target inside a larger landing.
            return self._gated(min(holders, key=lambda each: (len(each.commits), each.at)), "commit")
        own = index.trailers(self.repo, commit)
        known = [each for each in own if each in self.moves]
        # A commit that gitloop made names its receipt last; a squash of several names them all.
        return (
            self._one_of(known if len(own) == 1 else [], "trailer")
            or self._one_of(self._copied_to(commit), "fingerprint")
            or self._by_fingerprint(commit)
            or self._one_of(known, "trailer")
            or self._missing(commit, own)
        )

    def _copied_to(self, commit: str) -> list[str]:
        """The landing that it is a copy of, or a part of that. A commit that several share is none of them."""
        return [each.receipt.id for each in self._copies if commit in each.commits and each.form is not Form.SHARED]

    def _one_of(self, ids: list[str], matched_by: str) -> Linked | None:
        if len(ids) > 1:
            return Linked(Link("unresolved", "ambiguous"))
        return self._gated(self.moves[ids[0]], matched_by) if ids else None

    def _gated(self, receipt: Receipt, matched_by: str) -> Linked:
        noted_on = receipt.head if receipt.id in self._proposed else receipt.commit
        Receipts(self.repo).on(noted_on)  # warns if it was altered
        return Linked(Link("gated", None, receipt.id, matched_by, noted_on), receipt)

    @cached_property
    def _holders(self) -> dict[str, list[Receipt]]:
        found = defaultdict(list)
        for receipt in self.moves.values():
            for commit in set(receipt.covers):
                found[commit].append(receipt)
        return found

    @cached_property
    def _by_path(self) -> dict[str, list[Receipt]]:
        found = defaultdict(list)
        for receipt in self.moves.values():
            for change in receipt.files:
                found[change.path].append(receipt)
        return found

    def _by_fingerprint(self, commit: str) -> Linked | None:
        own = self._weights(commit) if self.moves else {}
        near = {receipt.id: receipt for path, _ in own for receipt in self._by_path.get(path, ())}
        alike = {}
        for name, receipt in near.items():
            theirs = {(file.path, file.fingerprint) for file in receipt.files}
            # A landing that began after the commit only happens to make the same change.
            if theirs & own.keys() and not self._follows(name, commit):
                alike[name] = theirs
        found = best_matches(own, alike)
        claiming = (each for each in index.of(self.repo).claims(commit) if each in near)
        found = found or [name for name in claiming if not self._follows(name, commit)]
        return self._one_of(found, "fingerprint")

    def _follows(self, receipt: str, commit: str) -> bool:
        return self.repo.contains(self.moves[receipt].base, commit)

    def _weights(self, commit: str) -> dict[PathFingerprint, int]:
        """A new binary file is as telling as a page of text; a link or a mode is one small hunk."""
        parent = trees.before(self.repo, commit)
        changes = zip(trees.changes(self.repo, parent, commit), fingerprints(self.repo, parent, commit), strict=True)
        return {
            (readable(file.path), file.fingerprint): file.lines or (SMALL if self._is_new_binary(change) else 1)
            for change, file in changes
        }

    def _is_new_binary(self, change: trees.FileDiff) -> bool:
        is_file = change.after.mode.startswith("100")
        return is_file and change.after.oid != change.before.oid and trees.size(self.repo, change.after.oid) > 0

    def _missing(self, commit: str, trailers: list[str]) -> Linked:
        if not trailers:
            merge = self._arrival(commit)
            trailers = index.trailers(self.repo, merge) if merge else []
        if not trailers:
            return Linked(Link("ungated", "no-receipt"))
        if trailers[-1] in self.moves:  # that landing was rebased with its merge
            return self._gated(self.moves[trailers[-1]], "trailer")
        return Linked(Link("unresolved", "not-fetched", trailers[-1]))

    @cached_property
    def _since_first_merge(self) -> set[str]:
        """The commits that one of gitloop's merges can have brought. Most of a long history is older."""
        merges = self.repo.commits("--merges", "--topo-order", "--reverse", f"--grep=^{TRAILER}: ", self.tip)
        older = self.repo.merge_base(*(self.repo.parents(each)[0] for each in merges)) if merges else self.tip
        return set(self.repo.commits(self.tip, *([f"^{older}"] if older else [])))

    def _arrival(self, commit: str) -> str | None:
        """The earliest merge that gitloop made of a branch with the commit."""
        repo = self.repo
        if commit not in self._since_first_merge:
            return None
        merges = repo.commits("--merges", "--topo-order", "--reverse", f"--grep=^{TRAILER}: ", self.tip, f"^{commit}")
        return next((each for each in merges if commit in repo.ahead([each], repo.parents(each)[0])), None)
