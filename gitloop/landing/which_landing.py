"""Which landing a `rollback` means. In doubt it refuses, and never takes the next best."""

from collections.abc import Callable

from gitloop.errors import LoopError, UsageError, command
from gitloop.git import target as targets
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.landing import red
from gitloop.publish import revert
from gitloop.receipts import history, index
from gitloop.receipts.located import Form, Located
from gitloop.receipts.record import Receipt
from gitloop.receipts.store import Receipts
from gitloop.records import readable


def choose(repo: Repo, rev: str | None, target: str) -> Located:
    found = _newest(repo, target) if rev is None else _named(repo, rev, target)
    if not repo.is_commit(found.below):
        raise history.shallow_clone()
    if found.is_pull_request:
        message = f"{found.receipt.name} was merged as a pull request. Revert it in a task, and propose that."
    elif found.form is Form.SHARED:
        message = (
            f"{found.receipt.name} was squashed or merged into {found.commit[:7]} with others. Revert it in a task."
        )
    else:
        return found
    raise UsageError("not-a-landing", message, revert.in_a_task(repo, found.below, found.commit, target))


def _newest(repo: Repo, target: str) -> Located:
    above: list[str] = []
    failing = red.standing(repo, target)
    for commit, found in history.entries(repo, target, targets.tip(repo, target)):
        if found and found.receipt.kind == "landing":
            _refuse_if_later_may_be_hidden(repo, found, above, target, lambda _: True)
            return found
        if not found and index.names_missing_receipt(repo, commit):
            message = f"{commit[:7]} looks like the newest landing, but its receipt is not here. Sync, or name one."
            raise UsageError("no-receipt", message, "git loop sync")
        if failing and commit == failing.commit and not Receipts(repo).pull_at(commit):
            message = f"The merge {commit[:7]} failed its checks, so it is no landing. Repair it, or name a landing."
            raise UsageError("not-a-landing", message, red.way_on(repo, target, failing))
        above += [] if found else [commit]
    if repo.is_shallow:
        raise history.shallow_clone()
    raise UsageError(
        "no-receipt", f"No landing is known on {target}, so there is nothing to roll back.", "git loop log"
    )


def _named(repo: Repo, rev: str, target: str) -> Located:
    try:
        receipt = history.find(repo, target, rev).receipt
    except LoopError as error:
        if error.code == "shallow-clone":
            raise
        raise UsageError(error.code, f"{error.message} Only a landing can be rolled back.", *error.next) from None
    if receipt.kind == "rollback":
        message = f"{rev} is itself a rollback. To bring the work back, land it again."
        raise UsageError("not-a-landing", message, command("git", "loop", "land", receipt.name))
    tip = targets.followed(repo, target) if receipt.kind == "proposal" else targets.tip(repo, target)
    above: list[str] = []
    for commit, found in history.entries(repo, target, tip):
        if found and found.receipt.id == receipt.id:
            if history.is_named(repo, receipt, rev):
                _refuse_if_later_may_be_hidden(repo, found, above, target, lambda each: each.name == receipt.name)
            return found
        above += [] if found else [commit]
    raise _not_found(repo, rev, receipt, target)


def _not_found(repo: Repo, rev: str, receipt: Receipt, target: str) -> LoopError:
    if receipt.kind != "landing":
        return UsageError("not-a-landing", f"{rev} has not landed on {target}.", "git loop log")
    if receipt.target != target and repo.branch(receipt.target):
        there = command("git", "loop", "rollback", rev, "--target", receipt.target)
        return UsageError("not-a-landing", f"{rev} landed on {receipt.target}, not on {target}.", there)
    if repo.is_shallow:
        return history.shallow_clone()
    landed = f"{rev} landed on {receipt.target} as {receipt.commit[:7]}"
    cause = "It has not come here yet, or was taken out, or was rewritten together with other work"
    message = f"{landed}, but gitloop can't find its change on {target} here. {cause}."
    return UsageError("not-a-landing", message, _history_of(receipt, target))


def _refuse_if_later_may_be_hidden(
    repo: Repo, found: Located, above: list[str], target: str, is_meant: Callable[[Receipt], bool]
) -> None:
    """A later landing that can't be found may have been rewritten into one of the commits `above` this one."""
    receipts = (each.receipt for each in index.of(repo).later_than(found.receipt.at)) if above else ()
    later = [each for each in receipts if each.kind == "landing" and is_meant(each)]
    later = [each for each in later if targets.is_same(repo, target, each.target)]
    changes = trees.changes_of(repo, above) if later else {}
    paths = {readable(change.path) for each in changes.values() for change in each}
    for receipt in sorted(later, key=lambda each: each.at, reverse=True):
        is_near = any(file.path in paths for file in receipt.files)
        if is_near and not history.where(repo, targets.tip(repo, target), receipt, target):
            later_one = (
                f"{receipt.name} landed later, as {receipt.commit[:7]}, and gitloop can't tell if {target} has it"
            )
            way = command("git", "loop", "rollback", found.commit[:12])
            message = f"{later_one}. If you mean the {found.receipt.name} that it can find, run `{way}`."
            raise UsageError("not-a-landing", message, _history_of(receipt, target))


def _history_of(receipt: Receipt, target: str) -> str:
    """The command that shows what has happened to a landing's files."""
    return command("git", "log", "--oneline", "-20", target, "--", *(file.path for file in receipt.files[:5]))
