"""Before a pushed landing or rollback: bring the target to the remote's tip."""

from itertools import takewhile

from msgspec.structs import replace

from gitloop import progress
from gitloop.errors import Blocked, UsageError, command
from gitloop.gate.change import Change
from gitloop.gate.refusals import keeps_moving
from gitloop.gate.result import Result
from gitloop.git import refs
from gitloop.git import remote as remotes
from gitloop.git import target as targets
from gitloop.git.checkout import CheckoutBusy
from gitloop.git.remote import PushFailed
from gitloop.git.repo import Repo
from gitloop.publish import journal, unpushed
from gitloop.publish.journal import Move
from gitloop.receipts import history, walk
from gitloop.receipts.fingerprint import commits_making, fingerprints
from gitloop.receipts.located import Located
from gitloop.receipts.record import Receipt
from gitloop.receipts.sharing import Exchange
from gitloop.receipts.store import Receipts


def follow(repo: Repo, remote: str, target: str) -> str | None:
    """Returns the remote's tip, and moves the target there if it is only behind. The caller holds the queue."""
    exchange = Exchange(repo, remote, target)
    exchange.fetch()
    ours = targets.tip(repo, target)
    theirs = exchange.tip
    if theirs and theirs != ours and repo.contains(theirs, ours):
        _move(repo, target, ours, theirs, f"{remote}/{target}")
    return theirs


def fetch_tip(repo: Repo, remote: str, target: str) -> str:
    """With the remote's receipts. The target here stays where it is."""
    exchange = Exchange(repo, remote, target)
    exchange.fetch()
    if not exchange.tip:
        message = f"{exchange.remote.shown} has no branch {target} to propose a change for."
        raise UsageError("unknown-target", message, command("git", "ls-remote", "--heads", remote))
    return exchange.tip


def follow_as_fetched(repo: Repo, target: str) -> None:
    """With `loop.remote`, tasks have the remote's commits. So the target gets those first, and not with a landing."""
    ours = targets.tip(repo, target)
    theirs = targets.followed(repo, target)
    if theirs != ours and repo.contains(theirs, ours):
        _move(repo, target, ours, theirs, f"{repo.setting('loop.remote')}/{target}")


def _move(repo: Repo, target: str, old: str, new: str, name: str) -> None:
    if not journal.move(repo, Move(target=target, old=old, new=new, receipt=None), f"gitloop: follow {name}"):
        raise keeps_moving(target)
    progress.say(f"{target} is brought up to {name}, at {new[:7]}")


def _begin_again_if_merged(repo: Repo, remote: str, target: str) -> None:
    """An integration branch that the forge has merged and deleted starts afresh, or its old commits would conflict."""
    main = targets.default(repo)
    ours = targets.tip(repo, target)
    last = Receipts(repo).move_at(ours, target)
    if not main or main == target or not last or not last.receipt.pushed:
        return
    exchange = Exchange(repo, remote, main)
    exchange.fetch()
    theirs = exchange.tip
    fork = repo.merge_base(ours, theirs) if theirs else None
    if not theirs or not fork or theirs == ours:
        return
    later = repo.commits("--first-parent", theirs, f"^{fork}")
    squashes = commits_making(repo, fingerprints(repo, fork, ours), theirs, f"^{fork}")
    if fork == ours or repo.tree(ours) in map(repo.tree, later) or any(squashes):
        refs.write(repo, refs.UNDONE + ours, ours)
        progress.say(f"{remote} has merged {target} and deleted it, so it begins again")
        _move(repo, target, ours, theirs, f"{remote}/{main}")


def tip_for_rollback(repo: Repo, remote: str, target: str) -> str:
    try:
        return follow(repo, remote, target) or targets.tip(repo, target)
    except CheckoutBusy:
        return repo.ref(f"refs/remotes/{remote}/{target}") or targets.tip(repo, target)


def catch_up(repo: Repo, remote: str, target: str) -> None:
    theirs = follow(repo, remote, target)
    if not theirs:
        _begin_again_if_merged(repo, remote, target)
    ours = targets.tip(repo, target)
    if theirs != ours:
        _refuse_what_others_have_lost(repo, remote, target, ours, theirs)
    if theirs and theirs != ours:
        unpushed.require_only_landings(repo, remote, target, ours, theirs)


def _refuse_what_others_have_lost(repo: Repo, remote: str, target: str, ours: str, theirs: str | None) -> None:
    """The target may have been made from a branch that the remote has since rewritten, or have been called so."""
    upstream = (repo.setting(f"branch.{target}.merge") or "").removeprefix("refs/heads/")
    for name in {targets.default(repo) or "", upstream} - {"", target}:
        exchange = Exchange(repo, remote, name)
        exchange.fetch()
        gone = unpushed.purged(repo, remote, name, ours, exchange.tip) if exchange.tip else []
        gone = [commit for commit in gone if not (theirs and repo.contains(theirs, commit))]
        if exchange.tip and gone:
            raise unpushed.was_rewritten(repo, f"{remote}/{name}", target, ours, theirs or exchange.tip, gone)


def push_by_hand(repo: Repo, remote: str, target: str) -> str | None:
    """The command, if the target is only ahead, and nothing that was purged would go along."""
    ours, theirs = targets.tip(repo, target), repo.ref(f"refs/remotes/{remote}/{target}")
    if not theirs or repo.contains(theirs, ours) or unpushed.purged(repo, remote, target, ours, theirs):
        return None
    if not repo.contains(ours, theirs):
        return None
    lease = f"--force-with-lease={target}:{theirs}"  # or it would undo a rewind that has not been fetched
    push = command("git", "push", lease, remote, f"{ours}:refs/heads/{target}")
    return f"{push} && {command('git', 'loop', 'sync', remote)}"


def with_another_way(repo: Repo, change: Change, error: PushFailed, result: Result) -> Result:
    """For a push that the remote itself refused."""
    if error.is_about_notes:
        advice = "If the remote takes no notes, land without --push, and push the branch yourself"
        way = replace(change, remote=None).land_command(repo)
    else:
        advice = f"If {change.target} is protected, open a pull request"
        way = command("git", "loop", "propose", change.name, "--target", change.target)
    return replace(result, message=f"{result.message}. {advice}", next=[way])


def holding(repo: Repo, landing: Located, target: str) -> str | None:
    """A remote whose branch had the landing when it was last fetched."""
    tips = {name: repo.ref(f"refs/remotes/{name}/{target}") for name in remotes.names(repo)}
    found = [name for name, tip in tips.items() if tip and _has(repo, tip, landing, target)]
    usual = repo.git.config(f"branch.{target}.remote") if len(found) > 1 else None
    return min(found, key=lambda name: (name != usual, name != "origin"), default=None)


def _has(repo: Repo, tip: str, landing: Located, target: str) -> bool:
    return repo.contains(tip, landing.commit) or bool(history.where(repo, tip, landing.written, target))


def was_pushed(repo: Repo, landing: Receipt, target: str) -> bool:
    """By gitloop: by itself, or along with a later one."""
    later = takewhile(
        lambda move: move.receipt.id != landing.id, walk.moves(repo, targets.tip(repo, target), target=target)
    )
    return landing.pushed or any(move.receipt.pushed for move in later)


def share_notes(repo: Repo, remote: str) -> str | None:
    """Returns what kept them from being sent."""
    try:
        exchange = Exchange(repo, remote)
        exchange.fetch()
        exchange.push()
    except Blocked as error:
        return f"its post-merge receipt is only here until `git loop sync`: {error.message}"
    return None
