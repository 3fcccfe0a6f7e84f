"""Which landing a `rollback` means. In doubt it refuses, and never picks another landing instead."""

from collections.abc import Callable

from gitloop.errors import LoopError, UsageError, command
from gitloop.git import reflogs, trees
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.landing import red
from gitloop.publish import revert
from gitloop.receipts import history, index, naming, walk
from gitloop.receipts.located import Form, Located
from gitloop.receipts.record import Receipt
from gitloop.receipts.store import Receipts
from gitloop.records import readable


def choose(repo: Repo, rev: str | None, target: str) -> Located:
    found = _newest(repo, target) if rev is None else _named(repo, rev, target)
    name = found.receipt.name
    if not repo.is_commit(found.below) or (repo.is_shallow and found.form is Form.CHANGED):
        raise history.shallow_clone()
    if found.is_pull_request:
        message = f"{name} was merged as a pull request. Revert it in a task, and propose that."
        raise UsageError("not-a-landing", message, revert.in_a_task(repo, found.receipt, target))
    if found.form is Form.SHARED:
        has_original = all(map(repo.is_commit, (found.written.base, found.written.commit)))
        way = "Revert it in a task." if has_original else "Revert them all in a task, and keep there what should stay."
        message = f"{name} was squashed or merged into {found.commit[:7]} with others. {way}"
        reverted = found.written if has_original else found.receipt
        raise UsageError("not-a-landing", message, revert.in_a_task(repo, reverted, target))
    return found


def _newest(repo: Repo, target: str) -> Located:
    found, above = _first(repo, target, targets.tip(repo, target), lambda each: each.kind == "landing")
    failing = red.standing(repo, target)
    if failing and failing.commit in above and not Receipts(repo).pull_at(failing.commit):
        message = (
            f"The merge {failing.commit[:7]} failed its checks, so it is no landing. Repair it, or name a landing."
        )
        raise UsageError("not-a-landing", message, red.next_command(repo, target, failing))
    for commit in (each for each in above if index.names_missing_receipt(repo, each)):
        message = f"{commit[:7]} looks like the newest landing, but its receipt is not here. Sync, or name one."
        raise UsageError("no-receipt", message, "git loop sync")
    if found:
        _refuse_if_later_is_hidden(repo, found, above, target, None)
        return found
    if repo.is_shallow:
        raise history.shallow_clone()
    message = f"No landing is known on {target}, so there is nothing to roll back."
    raise UsageError("no-receipt", message, "git loop log")


def _named(repo: Repo, rev: str, target: str) -> Located:
    try:
        receipt = naming.find(repo, target, rev).receipt
    except LoopError as error:
        if error.code == "shallow-clone":
            raise
        raise UsageError(error.code, f"{error.message} Only a landing can be rolled back.", *error.next) from None
    if receipt.kind == "rollback":
        message = f"{rev} is itself a rollback. To bring the work back, land it again."
        raise UsageError("not-a-landing", message, command("git", "loop", "land", receipt.name))
    tip = targets.followed(repo, target) if receipt.kind == "proposal" else targets.tip(repo, target)
    found, above = _first(repo, target, tip, lambda each: each.id == receipt.id)
    if not found:
        raise _not_found(repo, rev, receipt, target)
    if naming.is_named(repo, receipt, rev):
        for commit in (each for each in above if _may_be_namesake(repo, each, receipt, target)):
            message = (
                f"{commit[:7]} may be a later landing of {rev}, but its receipt is not here. Sync, or name a commit."
            )
            raise UsageError("no-receipt", message, "git loop sync")
        _refuse_if_later_is_hidden(repo, found, above, target, receipt.name)
    return found


def _first(repo: Repo, target: str, tip: str, is_wanted: Callable[[Receipt], bool]) -> tuple[Located | None, list[str]]:
    """The newest that is wanted, and the commits without a receipt that came after it."""
    above = []
    for commit, found in history.entries(repo, target, tip):
        if not found:
            above.append(commit)
        elif is_wanted(found.receipt):
            return found, above
    return None, above


def _may_be_namesake(repo: Repo, commit: str, landing: Receipt, target: str) -> bool:
    """Whether a landing whose receipt is missing may be the one that the name means. Only a merge shows its name."""
    if not index.names_missing_receipt(repo, commit):
        return False
    if repo.parents(commit)[1:]:
        return repo.subject(commit).partition(":")[0] == f"Land {landing.name}"
    # People mean the one that they landed themselves.
    own = (each for each in reflogs.moves(repo, f"refs/heads/{target}") if each.action.startswith("gitloop: landing"))
    return not any(landing.commit in repo.ahead([each.new], *each.left) for each in own)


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


def _refuse_if_later_is_hidden(repo: Repo, found: Located, above: list[str], target: str, name: str | None) -> None:
    """A later landing that can't be found may have been rewritten into a commit that changes its files."""
    tip = targets.tip(repo, target)
    later = (each.receipt for each in index.of(repo).later_than(found.receipt.at))
    meant = [each for each in later if each.kind == "landing" and name in (None, each.name)]
    for receipt in sorted(meant, key=lambda each: each.at, reverse=True):
        if not targets.is_same(repo, target, receipt.target) or history.where(repo, tip, receipt, target):
            continue
        since = walk.along(repo, tip, f"^{receipt.base}", target=target) if repo.is_commit(receipt.base) else ()
        commits = [*above, *(commit for commit, covering in since if not covering and repo.parents(commit))]
        paths = {readable(file.path) for files in trees.changes_of(repo, commits).values() for file in files}
        if any(file.path in paths for file in receipt.files):
            doubt = f"{receipt.name} landed later, as {receipt.commit[:7]}, and gitloop can't tell if {target} has it"
            way = command("git", "loop", "rollback", found.commit[:12])
            message = f"{doubt}. If you mean the {found.receipt.name} that it can find, run `{way}`."
            raise UsageError("not-a-landing", message, _history_of(receipt, target))


def _history_of(receipt: Receipt, target: str) -> str:
    """The command that shows what has happened to a landing's files."""
    return command("git", "log", "--oneline", "-20", target, "--", *(file.path for file in receipt.files[:5]))
