"""The target has commits that its remote lacks: which of them may be pushed, and the way on for the rest."""

import re
from contextlib import suppress

from gitloop import progress
from gitloop.errors import Blocked, LoopError, command, enter, listing
from gitloop.gate.merge.rebase import Replay
from gitloop.git import reflogs, refs, revert_message, trees, worktrees
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.receipts import history, index, walk
from gitloop.receipts.fingerprint import fingerprints, is_same
from gitloop.receipts.located import Form
from gitloop.tasks.lineage import RESTORES

_MADE_FROM = re.compile(rf"(?:{revert_message.WORDS}|{RESTORES}:|cherry picked from commit) ([0-9a-f]{{40}})")


def require_only_landings(repo: Repo, remote: str, target: str, ours: str, theirs: str) -> None:
    """Landings that are only here go along with the next push. Nothing else may."""
    gone = purged(repo, remote, target, ours, theirs)
    if gone:
        raise was_rewritten(repo, f"{remote}/{target}", target, ours, theirs, gone)
    own = list(walk.along(repo, ours, f"^{theirs}", target=target))
    bare = (commit for commit, found in own if not found)
    if not repo.contains(ours, theirs):
        cause = "and the other way round"
    elif not all(history.is_upstream_merge(repo, repo.parents(commit)[1:], [theirs]) for commit in bare):
        cause = "and some have not passed the gate"
    else:
        progress.say(
            f"{sum(bool(found) for _, found in own)} earlier landing(s) on {target} will go along with the next push"
        )
        return
    name = f"unpushed-{ours[:7]}"
    land = command("git", "loop", "land", name, "--push", *_naming(repo, target))
    message = f"{target} has commits that {remote}/{target} lacks, {cause}. Put them on a branch, and land that first"
    raise Blocked(
        "unpushed", message, f"{command('git', 'branch', name, target)} && {_set(repo, target, theirs)} && {land}"
    )


def warn_of_remote(repo: Repo, target: str) -> None:
    """Of how the target stands to its remote, as last fetched."""
    if not warn_if_purged(repo, target):
        targets.warn_if_behind(repo, target)


def warn_if_purged(repo: Repo, target: str) -> bool:
    """gitloop can't stop a plain `git push`, and a merging `git pull` keeps what was purged."""
    remote = targets.upstream_remote(repo, target)
    tracking = f"refs/remotes/{remote}/{target}"
    ours = targets.tip(repo, target)
    theirs = repo.ref(tracking) if remote else None
    if not remote or not theirs or repo.contains(theirs, ours) or not reflogs.losses(repo, tracking):
        return False
    gone = purged(repo, remote, target, ours, theirs)
    if gone:
        with suppress(OSError, LoopError):  # its command needs new commits, and a repository may be read-only
            refusal = was_rewritten(repo, f"{remote}/{target}", target, ours, theirs, gone)
            progress.warn(f"{refusal.message[0].upper()}{refusal.message[1:]}. To do so: {refusal.next[0]}")
    return bool(gone)


def purged(repo: Repo, remote: str, target: str, ours: str, theirs: str) -> list[str]:
    """The commits of `ours` that were on the remote and that a force-push has taken out, and copies of those."""
    own = repo.ahead([ours], theirs)
    if not own:
        return []
    entries = list(walk.along(repo, ours, f"^{theirs}", target=target))
    originals = [found for _, found in entries if found and found.form is Form.ORIGINAL]
    pushed = [each.commit for each in originals if each.receipt.pushed and each.receipt.target == target]
    tracking = f"refs/remotes/{remote}/{target}"
    # In a reftable, only this tells where the ref was before the first entry of its reflog.
    first = repo.git.words("merge-base", "--fork-point", tracking, ours, check=False)
    lost = set(repo.ahead({*pushed, *first, *(each.old for each in reflogs.losses(repo, tracking))}, theirs))
    by_authorship = {index.authorship(repo, commit): commit for commit in lost if len(repo.parents(commit)) == 1}
    # What has landed since, somebody meant to bring back.
    landed = {commit for each in originals for commit in each.receipt.covers}
    sources = {commit: by_authorship.get(index.authorship(repo, commit)) for commit in own if commit not in landed}
    return [commit for commit in own if commit in lost or _is_copy(repo, commit, sources.get(commit))]


def _is_copy(repo: Repo, commit: str, source: str | None) -> bool:
    """Whether it is a copy of `source`, which has its authorship. A script's commits within a second share one too."""
    if not source or repo.time(commit) != repo.time(source):
        return bool(source)
    return is_same(*(fingerprints(repo, trees.before(repo, each), each) for each in (commit, source)))


def was_rewritten(repo: Repo, branch: str, target: str, ours: str, theirs: str, gone: list[str]) -> Blocked:
    """The refusal. Its command puts the target on `theirs`, without the commits that are `gone` from `branch`."""
    work = [each for each in repo.without_merges(reversed(repo.ahead([ours], theirs))) if each not in gone]
    # A commit that reverts a purged revert, or was picked from a purged commit, would bring that back too.
    gone = [*gone, *(each for each in work if not set(gone).isdisjoint(_MADE_FROM.findall(repo.message(each))))]
    work = [each for each in work if each not in gone]
    tip, conflicting = Replay(repo, repo.git, theirs).copy(work)
    saved = refs.UNDONE + ours[:12]
    steps = [command("git", "update-ref", saved, f"refs/heads/{target}"), _set(repo, target, tip)]
    if conflicting:
        steps.append(enter("start", f"unpushed-{ours[:7]}", *_naming(repo, target)))
        steps.append(command("git", "cherry-pick", *(each[:12] for each in conflicting)))
    cause = f"a force-push has taken {listing(each[:7] for each in gone)} out of {branch}"
    way = f"Take that out of {target} here too. What only you have stays, and the old {target} is kept as {saved}"
    kept = {
        each.receipt.id for each in walk.moves(repo, tip, f"^{repo.merge_base(ours, theirs) or theirs}", target=target)
    }
    before = (each.receipt for each in walk.moves(repo, ours, f"^{theirs}", target=target) if each.commit in gone)
    names = [each.name for each in before if each.kind == "landing" and each.id not in kept]
    cause += f", with the landing of {listing(names, 10)}" if names else ""
    return Blocked("unpushed", f"{cause}, and a push from here would bring it back. {way}", " && ".join(steps))


def _set(repo: Repo, target: str, commit: str) -> str:
    """The command that moves the target. Unlike `git reset --keep`, it spares what is staged or ignored."""
    for worktree in worktrees.using(repo, target):
        return command("git", "-C", worktree.path, "checkout", "-q", "--no-overwrite-ignore", "-B", target, commit[:12])
    return command("git", "branch", "-f", target, commit[:12])


def _naming(repo: Repo, target: str) -> list[str]:
    return [] if target == targets.default(repo) else ["--target", target]
