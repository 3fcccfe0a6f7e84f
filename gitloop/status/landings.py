"""The target's past as a person looks through it: what each landing changed, who made it, and what became of it."""

from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import NamedTuple
from unicodedata import normalize

from gitloop.errors import command
from gitloop.escapes.ledger import store, untracked
from gitloop.escapes.ledger.record import Escape
from gitloop.git import revert_message, trees
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.policy import commands, load
from gitloop.receipts import history
from gitloop.receipts.located import Form, HistoryItem, Located
from gitloop.receipts.record import Receipt
from gitloop.receipts.store import Receipts
from gitloop.records import readable
from gitloop.tasks import record as tasks
from gitloop.tasks import saved


def entries(repo: Repo, target: str, paths: Sequence[str] = (), words: Sequence[str] = ()) -> Iterator[HistoryItem]:
    """Newest first: those that changed one of the paths, and that mention all of the words."""
    for entry in history.entries(repo, target):
        if paths and not any(_is_within(file, path) for file in _files(repo, entry) for path in paths):
            continue
        text = _plain(_all_text(repo, entry)) if words else ""
        if all(_plain(word) in text for word in words):
            yield entry


def _files(repo: Repo, entry: HistoryItem) -> list[str]:
    if receipt := entry.receipt:
        return [file.path for file in receipt.files]
    return trees.changed_paths(repo, trees.before(repo, entry.commit), entry.commit)


def _is_within(file: str, path: str) -> bool:
    """`path` is a file, a folder or a pattern, as git takes it."""
    file, path = (normalize("NFC", readable(each)) for each in (file, path))
    return path == "." or f"{file}/".startswith(f"{path}/") or fnmatchcase(file, path)


def _plain(text: str) -> str:
    return normalize("NFC", text).casefold()


def _all_text(repo: Repo, entry: HistoryItem) -> str:
    receipt = entry.receipt
    parts = [entry.commit, *_files(repo, entry)]
    for commit in filter(repo.is_commit, receipt.covers if receipt else [entry.commit]):
        parts += [repo.message(commit), *repo.author(commit)]
    if receipt:
        parts += filter(None, [receipt.id, receipt.name, receipt.intent, receipt.reason, receipt.by])
        parts += filter(None, [receipt.worker.name, *(approval.by for approval in receipt.approvals)])
    return "\n".join(parts)


def copy_of(repo: Repo, target: str, receipt: Receipt) -> Located | None:
    """Where the target has a receipt's change, unless it has the receipt's own commit."""
    tip = targets.followed(repo, target)
    if receipt.kind != "proposal" and (not receipt.moves_target or repo.contains(tip, receipt.commit)):
        return None
    found = history.where(repo, tip, receipt, target)
    return found if found and found.form is not Form.ORIGINAL else None


def summary(repo: Repo, receipt: Receipt) -> str:
    """What it is about. The subject of a merge of several commits only names the change."""
    is_rebased_merge = bool(receipt.rebased) and receipt.strategy in ("merge", "git-merge")
    subject = "" if is_rebased_merge else repo.subject(receipt.commit)
    told = receipt.reason or receipt.intent or subject.removeprefix(f"Land {receipt.name}").removeprefix(": ")
    if told:
        return told
    if receipt.restores:
        return "its work again, after a rollback"
    work = _work(repo, receipt)
    if len(work) > 1:
        return f"{repo.subject(work[0])}, and {len(work) - 1} more"
    is_merge_of_one = work and receipt.strategy == "merge" and repo.parents(receipt.commit)[1:]
    return repo.subject(work[0] if is_merge_of_one else receipt.commit)


def undone(repo: Repo, items: Iterable[HistoryItem]) -> set[str | None]:
    """The ids of the landings that a later one of these has rolled back, or reverted with plain git. Newest first."""
    rolled_back: set[str | None] = set()
    reverted: set[str] = set()
    found = set[str | None]()
    for item in items:
        receipt = item.receipt
        if item.found and receipt:
            is_reverted = item.found.noted_on in reverted or reverted.issuperset(item.found.commits)
            found |= {receipt.id} if is_reverted or receipt.id in rolled_back else set()
        if item.commit not in reverted:
            rolled_back.add(receipt.landing if receipt else None)
            reverted.update(revert_message.commits_in(repo.message(item.commit)) if not receipt else ())
    return found


def _work(repo: Repo, receipt: Receipt) -> list[str]:
    """Oldest first, and without merges."""
    return repo.without_merges(reversed(receipt.rebased or receipt.commits))


class Details(NamedTuple):
    """What a receipt doesn't hold itself. For a rollback, the last five are of the landing that it took back."""

    authors: list[str]
    landed_by: str | None
    commands: dict[str, str]  # by the names of the checks
    escapes: list[Escape]  # that it let in
    landing: Receipt | None
    failure: Receipt | None  # a post-merge run
    rollback: Receipt | None
    landed_again: Receipt | None
    way_back: tuple[str, str] | None  # where the work that was rolled back is kept, and the command that lands it again

    @property
    def is_broken(self) -> bool:
        """It failed a post-merge check, and is still on the target."""
        return bool(self.failure and not self.rollback)


def details(repo: Repo, target: str, receipt: Receipt) -> Details:
    receipts = Receipts(repo)
    landing = receipt if receipt.kind == "landing" else receipts.by_id(receipt.reverts, receipt.landing)
    related = [stored.receipt for stored in history.about(repo, landing, target)] if landing else []
    rollback = next((each for each in related if each.kind == "rollback"), None)
    work = _work(repo, receipt)
    return Details(
        authors=list(dict.fromkeys(repo.author(commit)[0] for commit in work)) if receipt.kind != "rollback" else [],
        landed_by=_landed_by(repo, receipt),
        commands=_commands(repo, receipt),
        escapes=_escapes(repo, target, receipt),
        landing=landing,
        failure=receipts.failure_after(landing) if landing else None,
        rollback=rollback,
        landed_again=_landed_again(repo, target, rollback) if rollback else None,
        way_back=_way_back(repo, landing, rollback) if landing and rollback else None,
    )


def _landed_by(repo: Repo, receipt: Receipt) -> str | None:
    """A receipt of 0.1.0 doesn't say. But a merge or a revert that gitloop made has its caller as the author."""
    is_callers = receipt.moves_target and receipt.strategy in ("merge", None) and repo.is_commit(receipt.commit)
    return receipt.by or (repo.author(receipt.commit)[0] if is_callers else None)


def _commands(repo: Repo, receipt: Receipt) -> dict[str, str]:
    """From the policy that judged it, if this clone has that."""
    policies = (load.usable(repo, commit) for commit in (receipt.base, receipt.commit) if repo.is_commit(commit))
    policy = next((each for each in policies if each and each.hash == receipt.policy), None)
    return {name: commands.text(check.run) for name, check in policy.config.checks.items()} if policy else {}


def _escapes(repo: Repo, target: str, receipt: Receipt) -> list[Escape]:
    if receipt.kind not in ("landing", "proposal"):
        return []
    tip = targets.followed(repo, target)
    recorded = store.read(repo, tip).escapes
    known = untracked.with_later_origins(repo, [*recorded.values(), *untracked.records(repo, target, tip)])
    every = [each.without_guess() for each in known]
    return [each for each in every if each.of in receipt.covers or (each.link and each.link.receipt == receipt.id)]


def _landed_again(repo: Repo, target: str, rollback: Receipt) -> Receipt | None:
    since = takewhile(lambda entry: not entry.receipt or entry.receipt.id != rollback.id, entries(repo, target))
    landings = [entry.receipt for entry in since if entry.receipt and entry.receipt.kind == "landing"]
    again = [each for each in landings if rollback.commit in each.restores or each.name == rollback.name]
    return again[-1] if again else None


def _way_back(repo: Repo, landing: Receipt, rollback: Receipt) -> tuple[str, str]:
    name = landing.name
    land = command("git", "loop", "land", name)
    if tasks.find(repo, name):
        return f"in the task {name}", land
    if not landing.task and repo.resolve(name):
        return f"on the branch {name}", land
    if saved.newest(repo, name):
        return f"as the saved task {name}", f"{command('git', 'loop', 'restore', name)} && {land}"
    copy = copy_of(repo, landing.target, rollback) if repo.branch(landing.target) else None
    revert = (copy or rollback).commit[:12]
    return f"in the history of {landing.target}", f"git loop start again-{revert} -- git revert --no-edit {revert}"
