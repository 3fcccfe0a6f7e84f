"""A push must not publish a pointer to a submodule's commit that nobody else can get."""

from gitloop.errors import command, listing
from gitloop.gate.change import Purpose
from gitloop.gate.codes import Code
from gitloop.gate.guards.interface import MergedChange
from gitloop.gate.refusals import Deferred, Refused, Rejected
from gitloop.git import remote as remotes
from gitloop.git.repo import EMPTY

CODE = Code("submodule-unpushed")


def require_pushed(merged: MergedChange, purpose: Purpose) -> None:
    repo, change = merged.repo, merged.change
    remote = remotes.choose(repo, change.target) if purpose is Purpose.PROPOSE else change.remote
    if not remote:
        return
    from gitloop.git import published

    # Landings that are only here go along with the push, so all that the remote lacks counts.
    theirs = repo.ref(f"refs/remotes/{remote}/{change.target}") or EMPTY
    missing = published.unpushed_submodules(repo, remote, theirs, merged.tree)
    if not missing:
        return
    what = listing(f"{each.commit[:7]} of the submodule {each.path}, which {each.shown_url} lacks" for each in missing)
    advice = "Push that commit there first, or no other clone could check it out"
    paths = [each.path for each in missing]
    if all(each in published.unpushed_submodules(repo, remote, theirs, merged.base) for each in missing):
        message = f"{change.target} here points to {what}. {advice}"
        raise Refused(Deferred(CODE, message, paths, [command("git", "submodule", "status", "--recursive")]))
    way = f"{change.cd_command(repo)} && {command('git', 'submodule', 'status', '--recursive')}"
    raise Refused(Rejected(CODE, f"it points to {what}. {advice}", paths, [way]))
