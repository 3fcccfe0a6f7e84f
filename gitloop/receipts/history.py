"""The target's history, read through its receipts."""

from collections.abc import Iterator
from itertools import islice

from gitloop import progress
from gitloop.errors import LoopError, UsageError, did_you_mean, listing
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.policy.load import CONFIG
from gitloop.receipts import merged
from gitloop.receipts.by_tree import Match, TreeMatcher
from gitloop.receipts.compliance import Compliance
from gitloop.receipts.merged import Merged
from gitloop.receipts.record import Receipt
from gitloop.receipts.store import Receipts, Stored

RECENT = 100


def moves(repo: Repo, target: str) -> Iterator[Stored]:
    """Landings and rollbacks, newest first."""
    entries = Receipts(repo).along(targets.tip(repo, target), target=target)
    return (stored for _, stored in entries if stored)


def entries(repo: Repo, target: str) -> Iterator[tuple[str, Stored | Merged | None]]:
    """All of its past, newest first: landings and rollbacks, merged proposals, and commits with no receipt."""
    tip = targets.followed(repo, target)
    inside: list[str] = []
    for commit, stored in Receipts(repo).along(tip, target=target):
        if stored:
            yield commit, stored
        elif commit not in inside:
            found = next((each for each in merged.on_target(repo, tip) if each.commit == commit), None)
            inside = found.commits if found else []
            yield commit, found


def ungated(repo: Repo, target: str) -> list[str]:
    """Recent commits that reached the target without a receipt though it had a config, but for the upstream's."""
    upstream = targets.upstreams(repo, target)
    past = Receipts(repo).along(targets.tip(repo, target), f"-{RECENT}", "--not", *upstream)
    bare = [commit for commit, stored in islice(past, RECENT) if not stored]
    asked = "".join(f"{commit}^:{CONFIG}\n" for commit in bare).encode()
    answers = repo.git.text("cat-file", "--batch-check", input=asked).splitlines() if bare else []
    return [
        commit
        for commit, answer in zip(bare, answers, strict=True)
        if not answer.endswith("missing") and not is_upstream_merge(repo, repo.parents(commit)[1:], upstream)
    ]


def is_upstream_merge(repo: Repo, merged: list[str], upstream: list[str]) -> bool:
    return bool(merged) and all(any(repo.contains(tip, commit) for tip in upstream) for commit in merged)


def find(repo: Repo, target: str, rev: str) -> Stored:
    """The receipt that a user means: by any commit that it covers, by its id, or by the name that it landed under."""
    receipts = Receipts(repo)
    tip = targets.followed(repo, target)
    name = rev.removeprefix("refs/heads/").removeprefix("loop/")
    # A task's branch may stand on someone else's landing, so a task is only ever looked up by its name.
    is_task = _means_a_task(repo, rev) and repo.branch(f"loop/{name}") and name != target
    commit = None if is_task else repo.resolve(rev)
    if not commit or ((repo.branch(rev) or rev.startswith("refs/heads/")) and name != target):
        for _, found in entries(repo, target):
            stored = found.proposal if isinstance(found, Merged) else found
            if stored and stored.receipt.kind != "rollback" and _is_named(repo, stored.receipt, rev):
                return stored
    covering = receipts.covering(commit, target, tip) if commit else None
    if covering:
        return covering
    proposed = merged.holding(repo, tip, commit) if commit else None
    if proposed:
        return proposed.proposal
    matching = [stored for stored in receipts.everything() if _matches(stored.receipt, rev, name, commit)]
    if matching:
        return max(
            matching,
            key=lambda stored: (stored.receipt.moves_target, stored.receipt.kind == "landing", stored.receipt.at),
        )
    if not commit:
        if repo.branch(f"loop/{name}"):
            raise LoopError("no-receipt", f"{name} has no receipt: it has not landed.", "git loop status")
        near = did_you_mean(name, {stored.receipt.name for stored in receipts.everything()})
        message = f'"{rev}" is not a commit, a receipt id or the name of a landing{near}.'
        raise UsageError("unknown-revision", message, "git loop log")
    chain = merged_by_forge(repo, commit)
    if chain:
        names = listing(each.receipt.name for each in reversed(chain))
        progress.warn(f"{commit[:7]} was squashed or merged from {names}, which landed on {chain[0].receipt.target}.")
        return chain[0]
    if any(repo.contains(theirs, commit) for theirs in targets.upstreams(repo, target)):
        raise LoopError("no-receipt", f"{commit[:7]} has no receipt here, and is on the remote.", "git loop sync")
    how = f"reached {target} without passing the gate" if repo.contains(tip, commit) else f"is not on {target}"
    raise LoopError("no-receipt", f"{commit[:7]} has no receipt: it {how}.", "git loop log")


def _matches(receipt: Receipt, rev: str, name: str, commit: str | None) -> bool:
    if len(rev) >= 7 and any(each.startswith(rev) for each in (receipt.id, *receipt.commits)):
        return True
    if receipt.kind in ("answer", "council"):  # those say nothing of the commit that they sit on
        return False
    return commit in receipt.covers if commit else receipt.name == name


def _means_a_task(repo: Repo, rev: str) -> bool:
    """A task and a branch may have the same name. Then the branch goes by its full one."""
    return rev.removeprefix("refs/heads/").startswith("loop/") or bool(repo.branch(f"loop/{rev}"))


def _is_named(repo: Repo, landing: Receipt, rev: str) -> bool:
    short = rev.removeprefix("refs/heads/")
    if landing.task:
        return landing.name == short.removeprefix("loop/") and (short == rev or _means_a_task(repo, rev))
    if _means_a_task(repo, rev):
        return landing.name == f"loop/{short.removeprefix('loop/')}"
    return landing.name in (short, f"refs/heads/{short}")


def merged_by_forge(repo: Repo, commit: str) -> list[Stored]:
    """The landings that a commit without a receipt was made of, newest first."""
    receipts = Receipts(repo)
    found = None if receipts.move_at(commit) else TreeMatcher(repo, receipts, Compliance(repo)).recognise(commit, set())
    return found.chain if isinstance(found, Match) else []


def about(repo: Repo, landing: Receipt, target: str) -> list[Stored]:
    """The post-merge runs and rollbacks of a landing."""
    receipts = Receipts(repo)
    later = (f"--grep=This reverts commit {landing.commit}", targets.followed(repo, target), f"^{landing.commit}")
    commits = [landing.commit, *(repo.commits(*later) if repo.has(landing.commit) else ())]
    return [stored for commit in commits for stored in receipts.on(commit) if stored.receipt.landing == landing.id]
