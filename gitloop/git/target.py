"""Which branch work lands on."""

from gitloop import progress
from gitloop.errors import UsageError, command, did_you_mean
from gitloop.git import worktrees
from gitloop.git.repo import Repo


def default(repo: Repo) -> str | None:
    chosen = repo.setting("loop.target")
    if chosen:
        return chosen
    origin = repo.symbolic_ref("refs/remotes/origin/HEAD")
    names = [origin.removeprefix("refs/remotes/origin/")] if origin else []
    return next((name for name in [*names, "main", "master"] if repo.branch(name)), None)


def choose(repo: Repo, asked: str | None = None) -> str:
    name = asked or default(repo)
    if name and repo.branch(name):
        return name
    branches = list(repo.refs("refs/heads/"))
    if not branches:
        message = "This repository has no commits yet, so there is nothing to land on. Make the first commit."
        raise UsageError("no-commits", message, 'git add -A && git commit --allow-empty -m "First commit"')
    here = worktrees.current(repo)
    likely = here.branch if here and here.branch in branches else branches[0]
    if asked:
        message = f'There is no branch "{asked}" to use as the target{did_you_mean(asked, branches)}.'
        raise UsageError("unknown-target", message, "git branch")
    cause = f'loop.target names "{name}", which is not a branch' if name else "There is no main or master branch"
    message = f"{cause}. Say which branch work lands on."
    raise UsageError("unknown-target", message, command("git", "config", "loop.target", likely))


def tip(repo: Repo, target: str) -> str:
    commit = repo.branch(target)
    if commit:
        return commit
    raise UsageError("unknown-target", f'The target "{target}" no longer exists. Name one with --target.', "git branch")


def upstreams(repo: Repo, target: str) -> list[str]:
    """The tips of the target's upstream, and of branches of its name on any remote."""
    upstream = repo.git.text("for-each-ref", "--format=%(upstream)", f"refs/heads/{target}")
    patterns = [f"refs/remotes/*/{target}", *([upstream] if upstream else [])]
    return repo.git.words("for-each-ref", "--format=%(objectname)", *patterns)


def followed(repo: Repo, target: str) -> str:
    """The commit that tasks start from and are compared with: with `loop.remote`, that remote's target as last fetched.

    Landings that have been made here on top of that count too.
    """
    ours = tip(repo, target)
    remote = repo.setting("loop.remote")
    theirs = repo.ref(f"refs/remotes/{remote}/{target}") if remote else None
    has_landed_since = theirs and repo.contains(ours, theirs) and "\nGitloop-Receipt: " in repo.message(ours)
    return theirs if theirs and not has_landed_since else ours


def upstream_remote(repo: Repo, target: str) -> str | None:
    """The remote of whose branch the target is a copy, if that has been fetched."""
    remote = repo.setting("loop.remote") or repo.setting(f"branch.{target}.remote") or "origin"
    return remote if repo.ref(f"refs/remotes/{remote}/{target}") else None


def warn_if_behind(repo: Repo, target: str) -> None:
    remote = upstream_remote(repo, target)
    chosen = repo.setting("loop.remote")
    if chosen and not repo.has_setting(f"remote.{chosen}.url"):
        progress.warn(f'loop.remote names "{chosen}", which is no remote. So {target} here is used.')
    theirs = repo.ref(f"refs/remotes/{remote}/{target}") if remote and not chosen else None
    behind = len(repo.ahead([theirs], tip(repo, target))) if theirs else 0
    if behind:
        way = command("git", "config", "loop.remote", remote)
        progress.warn(f"{target} is {behind} behind {remote}/{target}. Pull it, or have tasks follow the remote: {way}")
