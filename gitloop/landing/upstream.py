"""Before a pushed landing or rollback: bring the target to the remote's tip."""

from msgspec.structs import replace

from gitloop import progress
from gitloop.errors import Blocked, command
from gitloop.git import remote as remotes
from gitloop.git import target as targets
from gitloop.git import worktrees
from gitloop.git.repo import Repo
from gitloop.landing import journal
from gitloop.landing.journal import Move
from gitloop.landing.result import keeps_moving
from gitloop.landing.ticket import Ticket
from gitloop.receipts import history
from gitloop.receipts.record import Receipt
from gitloop.receipts.sharing import Exchange
from gitloop.receipts.store import Receipts


def catch_up(repo: Repo, remote: str, target: str) -> None:
    """The caller holds the queue. Landings that are only here will go along; nothing else may."""
    exchange = Exchange(repo, remote, target)
    exchange.fetch()
    ours, theirs = targets.tip(repo, target), exchange.tip
    if theirs in (None, ours):
        return
    assert theirs
    if repo.contains(theirs, ours):
        if not journal.move(repo, Move(target=target, old=ours, new=theirs, receipt=None), f"gitloop: follow {remote}"):
            raise keeps_moving(target)
        progress.say(f"{target} is brought up to {remote}/{target}, at {theirs[:7]}")
        return
    own = [stored for _, stored in Receipts(repo).along(ours, f"^{theirs}", target=target)]
    if repo.contains(ours, theirs) and all(own):
        progress.say(f"{len(own)} earlier landing(s) on {target} will be pushed too")
        return
    cause = "and some have not passed the gate" if repo.contains(ours, theirs) else "and the other way round"
    message = f"{target} has commits that {remote}/{target} lacks, {cause}. Put them on a branch, and land that first"
    raise Blocked("unpushed", message, _set_aside(repo, remote, target, ours))


def _set_aside(repo: Repo, remote: str, target: str, tip: str) -> str:
    name, theirs = f"unpushed-{tip[:7]}", f"refs/remotes/{remote}/{target}"
    back = next(
        (command("git", "-C", each.path, "reset", "--keep", theirs) for each in worktrees.using(repo, target)),
        command("git", "branch", "-f", target, theirs),
    )
    land = command("git", "loop", "land", name, "--push", *["--target", target] * (target != targets.default(repo)))
    return f"{command('git', 'branch', name, target)} && {back} && {land}"


def is_ahead(repo: Repo, remote: str, target: str) -> bool:
    return repo.ref(f"refs/remotes/{remote}/{target}") != repo.branch(target)


def by_pull_request(repo: Repo, ticket: Ticket) -> str:
    branch = f"integration-{targets.tip(repo, ticket.target)[:7]}"
    make = "" if repo.branch(branch) else f"{command('git', 'branch', branch, ticket.target)} && "
    return make + replace(ticket, target=branch).land_command(repo, *["--approve"] * bool(ticket.approver))


def pushed_to(repo: Repo, landing: Receipt, target: str) -> str | None:
    """The remote, if gitloop pushed this landing: by itself, or along with a later one."""
    for move in history.moves(repo, target):
        if move.receipt.pushed:
            return remotes.choose(repo, target) if remotes.names(repo) else None
        if move.receipt.id == landing.id:
            break
    return None


def share_notes(repo: Repo, remote: str) -> str | None:
    """Returns what kept them from being sent."""
    try:
        exchange = Exchange(repo, remote)
        exchange.fetch()
        exchange.push()
    except Blocked as error:
        return f"its post-merge receipt is only here until `git loop sync`: {error.message}"
    return None
