"""Know a landing by what it changed. A rebase, a cherry-pick and a forge's buttons all make commits without receipts.

The commits that end at some commit are a copy of a landing if their change has the receipt's fingerprints, or if they
still have the trailer or the authorships of its commits.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import combinations, islice, pairwise
from typing import NamedTuple

from msgspec.structs import replace

from gitloop.git import target as targets
from gitloop.git import trees
from gitloop.git.cli import GitError
from gitloop.git.merge import merge_trees
from gitloop.git.repo import Repo
from gitloop.git.trees import FileDiff
from gitloop.receipts import index
from gitloop.receipts.fingerprint import changed_lines, fingerprints, fingerprints_of, is_same
from gitloop.receipts.located import Form, Located
from gitloop.receipts.record import BY_FORGE, FileChange, Receipt
from gitloop.receipts.store import Receipts, Stored
from gitloop.records import readable

_MOST_TRIES = 10
_AT_ONCE = 200  # commits for one start of git
_MOST_BETWEEN = 1000  # other commits that a rebase may put between those of one landing


class _Series(NamedTuple):
    """Commits in a row, newest first, that change the same paths as some receipt."""

    commits: list[str]
    below: str
    changes: list[FileDiff]


class _Rank(NamedTuple):
    """Decides between receipts that fit the same commit. The first field that differs counts."""

    is_for_target: bool  # a backport has the same commits as its source
    is_unchanged: bool
    commits: int  # a pull request holds the landings on its branch
    is_claimed: bool  # the same change may have landed twice
    is_checked: bool  # a branch may have been proposed on several tips
    at: str


class Copies:
    def __init__(self, repo: Repo, target: str | None, upcoming: Sequence[str] = (), tip: str = "") -> None:
        """Of receipts that fit alike, one for `target` wins. The `upcoming` commits of `tip` are compared together."""
        self._tip = tip
        self._repo = repo
        self._target = target
        self._receipts = Receipts(repo)
        self._index = index.of(repo)
        self._upcoming = upcoming
        self._places = {commit: place for place, commit in enumerate(upcoming)}
        self._changes: dict[str, list[FileDiff]] = {}
        self._series: dict[str, list[_Series]] = {}
        self._files: dict[tuple[str, str], list[FileChange]] = {}

    def ending_at(self, commit: str) -> list[Located]:
        """One landing, rollback or pull request; or several that share the commit, newest first; or none."""
        if self._index.earliest_base is None or not self._parent(commit):
            return []
        self._compare_from(commit)
        best = max(
            [*self.by_head(commit), *self._by_change(commit), *self._by_claim(commit)], key=self._rank, default=None
        )
        if best and best.is_pull_request:
            return [best]
        shared = self._by_tree(commit) or ([] if best and best.form is Form.COPY else self._by_trailers(commit))
        if len(shared) > 1 or not best:
            return [self._locate(each, [commit], Form.SHARED) for each in shared]
        return [best]

    def is_for_target(self, receipt: Receipt) -> bool:
        return targets.is_same(self._repo, self._target, receipt.target)

    def _rank(self, found: Located) -> _Rank:
        return _Rank(
            is_for_target=self.is_for_target(found.written),
            is_unchanged=found.form is Form.COPY,
            commits=len(found.commits),
            is_claimed=found.written.id in self._index.claims(found.commit),
            is_checked=found.is_checked,
            at=found.written.at,
        )

    def by_head(self, commit: str) -> Iterator[Located]:
        """Pull requests whose branch was merged or fast-forwarded to."""
        repo = self._repo
        for head in (commit, *repo.parents(commit)[1:2]):
            for receipt in self._before(self._index.proposing(head), commit):
                own = repo.commits("--first-parent", commit, f"^{receipt.base}") if head == commit else [commit]
                below = receipt.base if head == commit else None
                yield self._locate(receipt, own, Form.COPY, below)

    def _by_change(self, commit: str) -> Iterator[Located]:
        """The fewest commits that have a receipt's fingerprints."""
        seen = set()
        for series in self._series[commit]:
            for receipt in self._before(self._index.with_change(self._files[series.below, commit]), commit):
                # A squash is one commit, and a rebase is at most as many as the branch had.
                if receipt.id in seen or len(series.commits) > max(len(receipt.commits), 1):
                    continue
                seen.add(receipt.id)
                if receipt.kind == "proposal" or not self._is_coincidence(series, receipt):
                    yield self._locate(receipt, series.commits, Form.COPY)

    def _is_coincidence(self, series: _Series, receipt: Receipt) -> bool:
        """Whether commits that have a landing's fingerprints are other work all the same."""
        repo = self._repo
        commit = series.commits[0]
        is_anothers = any(ids and receipt.id not in ids for ids in map(self._index.claims, series.commits[1:]))
        if is_anothers or self._has_original(receipt, commit):
            return True
        if receipt.id in self._index.claims(commit) or not all(map(repo.is_commit, (receipt.base, receipt.commit))):
            return False
        # A fingerprint leaves out white space, which may be all that tells two changes apart.
        return changed_lines(repo, series.below, commit) != changed_lines(repo, receipt.base, receipt.commit)

    def _has_original(self, receipt: Receipt, commit: str) -> bool:
        """Whether this history has the commit that carries the receipt."""
        return self._has(self._tip or commit, receipt.commit)

    def _by_claim(self, commit: str) -> Iterator[Located]:
        """The commits that have a landing's trailer or its authorships, whatever they change by now."""
        for receipt in self._before(self._index.by_ids(self._index.claims(commit)), commit):
            tried = []
            for commits in islice(self._claimed(receipt, commit), _MOST_TRIES):
                found = self._locate(receipt, commits, Form.COPY)
                span = found.receipt.base, commit
                if is_same(receipt.files, self._files.get(span) or fingerprints(self._repo, *span)):
                    yield found
                    break
                tried.append(found)
            else:
                most = max(tried, key=lambda each: len(each.commits))
                if self._touches(most.commits, receipt) and not self._has_original(receipt, commit):
                    yield most._replace(form=Form.CHANGED)

    def _claimed(self, receipt: Receipt, commit: str) -> Iterator[list[str]]:
        """The commits that may be its copies, likeliest first. Scripts make several commits with one authorship.

        If its branch had merged the target, a rebase puts other commits between them.
        """
        repo = self._repo
        keys = index.landed_authorships(repo, receipt)
        count = 1 if repo.parents(commit)[1:] else len(keys) or len(receipt.rebased) or 1
        earlier = (
            each
            for each in islice(self._line(commit), 1, count + _MOST_BETWEEN)
            if (index.authorship(repo, each) in keys if keys else index.trailers(repo, each)[-1:] == [receipt.id])
        )
        nearest = [commit, *islice(earlier, count - 1)]
        in_a_row = [each for each, place in zip(nearest, self._line(commit), strict=False) if each == place]
        if in_a_row != nearest:  # a rebase drops those that an earlier landing had brought too
            yield in_a_row
        yield nearest
        below = nearest[1:]
        if below:
            every_choice = combinations([*below, *earlier], count - 1)
            other_choices = islice(every_choice, 1, None)  # the first is `nearest` again
            yield from ([commit, *choice] for choice in other_choices)

    def _touches(self, commits: list[str], receipt: Receipt) -> bool:
        paths = {readable(change.path) for commit in commits for change in self._changes_of(commit)}
        return any(file.path in paths for file in receipt.files)

    def _by_tree(self, commit: str) -> list[Receipt]:
        """The landings that lead, without a break, from the tree before the commit to its own."""
        below = self._repo.parents(commit)[0]
        sources = self._before(self._index.with_tree(self._repo.tree(commit)), commit)
        # Not to a tree that this history had before.
        chains = (self._chain(each, below) for each in sources if not self._has(below, each.commit))
        return next(filter(None, chains), [])

    def _chain(self, last: Receipt, below: str) -> list[Receipt]:
        repo = self._repo
        chain = [last]
        while True:
            start = chain[-1].base
            earlier = next((each for each in self._receipts.moves_at(start) if each not in chain), None)
            tree = repo.tree(start) if repo.is_commit(start) else earlier and earlier.tree
            if tree == repo.tree(below):
                return chain
            if self._has(below, start):  # the history moved on meanwhile, so one of these must have taken that in
                return chain if any(below in each.commits for each in chain) else []
            if not earlier:
                return []
            chain.append(earlier)

    def _by_trailers(self, commit: str) -> list[Receipt]:
        """A squash keeps the messages of the landings that it is made of."""
        named = self._before(self._index.by_ids(index.trailers(self._repo, commit)), commit)
        near = (each for each in named if self._touches([commit], each) and not self._has_original(each, commit))
        return sorted(near, key=lambda each: each.at, reverse=True)

    def _before(self, found: Iterator[Stored], commit: str) -> Iterator[Receipt]:
        return (each.receipt for each in found if self._is_before(each.receipt, commit))

    def _is_before(self, receipt: Receipt, commit: str) -> bool:
        repo = self._repo
        if self._has(receipt.base, commit):
            return False
        if receipt.kind == "proposal":
            return self._has(commit, receipt.base)
        # The commit that a backport was picked from is no copy of that backport.
        is_older = repo.is_commit(receipt.commit) and repo.time(commit) < repo.time(receipt.commit)
        return self.is_for_target(receipt) or commit in receipt.commits or not is_older

    def _has(self, tip: str, commit: str) -> bool:
        return all(map(self._repo.is_commit, (tip, commit))) and self._repo.contains(tip, commit)

    def _locate(self, written: Receipt, commits: list[str], form: Form, below: str | None = None) -> Located:
        repo = self._repo
        commit = commits[0]
        base = below = below or repo.parents(commits[-1])[0]
        if any(repo.parents(later)[0] != earlier for later, earlier in pairwise(commits)):
            base = self._without(commits) or below
        rebased = commits if len(commits) > 1 else []
        receipt = replace(written, commit=commit, base=base, tree=repo.tree(commit), rebased=rebased)
        if receipt.kind == "proposal":
            receipt = replace(receipt, kind="landing", strategy=BY_FORGE)
        return Located(written, form, commits, below, receipt)

    def _without(self, commits: list[str]) -> str | None:
        """A made-up commit: the newest of these, with all of them reverted."""
        repo = self._repo
        tree = commits[0]
        with suppress(OSError, GitError):  # a repository may be read-only
            for commit in commits:
                merged = merge_trees(repo, repo.git, commit, tree, repo.parents(commit)[0])
                if not merged.clean:
                    return None
                tree = merged.tree
            return repo.scratch_commit(tree, repo.parents(commits[-1])[0])
        return None

    def _parent(self, commit: str) -> str | None:
        """None also where a shallow clone ends."""
        return next(filter(self._repo.is_commit, self._repo.parents(commit)[:1]), None)

    def _line(self, commit: str | None) -> Iterator[str]:
        """Along first parents, down to a commit that has a receipt of its own."""
        while commit and (parent := self._parent(commit)):
            yield commit
            commit = None if self._receipts.moves_at(parent) else parent

    def _batch(self, commit: str) -> list[str]:
        place = self._places.get(commit)
        later = self._upcoming[place : place + _AT_ONCE] if place is not None else [commit]
        return [each for each in later if self._parent(each)]

    def _changes_of(self, commit: str) -> list[FileDiff]:
        if commit not in self._changes:
            self._changes |= trees.changes_of(self._repo, self._batch(commit))
        return self._changes[commit]

    def _compare_from(self, commit: str) -> None:
        if commit in self._series:
            return
        wanted = [each for each in self._batch(commit) if each not in self._series]
        self._series |= {each: list(self._find_series(each)) for each in wanted}
        every = [series for each in wanted for series in self._series[each]]
        spans = [(series.below, series.commits[0]) for series in every]
        found = fingerprints_of(self._repo, spans, [series.changes for series in every]) if every else []
        self._files |= dict(zip(spans, found, strict=True))

    def _find_series(self, commit: str) -> Iterator[_Series]:
        longest = max((self._index.most_commits_with(each.path) for each in self._changes_of(commit)), default=0)
        commits: list[str] = []
        total: dict[str, FileDiff] = {}
        for each in islice(self._line(commit), longest):
            commits = [*commits, each]
            for change in self._changes_of(each):
                total[change.path] = change._replace(after=total.get(change.path, change).after)
            series = _Series(commits, self._repo.parents(each)[0], trees.in_order(total.values()))
            if series.changes and len(commits) <= self._index.most_commits_for(each.path for each in series.changes):
                yield series
