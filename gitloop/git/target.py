"""Which branch work lands on."""

from itertools import takewhile

from gitloop import progress
from gitloop.errors import UsageError, command, did_you_mean
from gitloop.git import renamed, trees, worktrees
from gitloop.git.repo import Repo
from gitloop.process import locks


def default(repo: Repo) -> str | None:
    chosen = repo.setting("loop.target")
    names = [chosen] if chosen else usual_names(repo)
    new_names = (_new_name(repo, name) for name in names)
    return next(filter(repo.branch, names), None) or next(filter(None, new_names), chosen)


def _new_name(repo: Repo, old: str) -> str | None:
    """A `main` that was renamed before the project took up gitloop was never a target."""
    new = renamed.to(repo, old)
    is_in_use = new and (trees.oid_at(repo, tip(repo, new), ".gitloop") or any(repo.common.glob("gitloop-*")))
    return new if is_in_use else None


def is_same(repo: Repo, target: str | None, recorded: str) -> bool:
    """Whether a record that names its target means this one, which may have been renamed since."""
    if recorded == target:
        return True
    return bool(target and not repo.branch(recorded) and renamed.was_called(repo, target, recorded))


def usual_names(repo: Repo) -> list[str]:
    origin = repo.symbolic_ref("refs/remotes/origin/HEAD")
    return [*([origin.removeprefix("refs/remotes/origin/")] if origin else []), "main", "master"]


def remember_rename(repo: Repo) -> None:
    """The reflog that shows it expires. While the remote has the old name, the rename may only set commits aside."""
    chosen = repo.setting("loop.target")
    names = [chosen] if chosen else usual_names(repo)
    found = next(filter(repo.branch, names), None)
    for old in takewhile(lambda name: name != found, names):
        new = _new_name(repo, old)
        if not new or new == found or (upstream_remote(repo, old) and not upstream_remote(repo, new)):
            continue
        if not found or repo.contains(tip(repo, new), tip(repo, found)):  # such as a `master` that was left behind
            with locks.hold(repo.lock("worktrees")):  # for git's config
                repo.git.run("config", "--local", "loop.target", new)
            repo.forget_handles()
            progress.say(f"{old} was renamed, so work lands on {new}: loop.target now says so")
            return


def has_lost_upstream(repo: Repo, branch: str) -> bool:
    return repo.git.text("for-each-ref", "--format=%(upstream:track)", f"refs/heads/{branch}") == "[gone]"


def renamed_on_remote(repo: Repo, target: str) -> UsageError | None:
    """Until this clone follows, a push would bring the old name back."""
    new = usual_names(repo)[0]
    if new == target or repo.branch(new) or not repo.ref(f"refs/remotes/origin/{new}") or target != default(repo):
        return None
    if target not in usual_names(repo) or not has_lost_upstream(repo, target):
        return None
    steps = [command("git", "branch", "-m", target, new), command("git", "branch", "-u", f"origin/{new}", new)]
    return UsageError(
        "unknown-target", f"origin's default branch is {new} now, and it has no {target}.", " && ".join(steps)
    )


def choose(repo: Repo, asked: str | None = None) -> str:
    name = asked or default(repo)
    if name and repo.branch(name):
        return name
    branches = list(repo.refs("refs/heads/"))
    if not branches:
        message = "This repository has no commits yet, so there is nothing to land on. Make the first commit."
        raise UsageError("no-commits", message, 'git add -A && git commit --allow-empty -m "First commit"')
    here = worktrees.current(repo)
    current = here.branch if here else repo.symbolic_ref("HEAD").removeprefix("refs/heads/")
    likely = current if current and current in branches else branches[0]
    if asked:
        message = f'There is no branch "{asked}" to use as the target{did_you_mean(asked, branches)}.'
        raise whereabouts(repo, asked) or UsageError("unknown-target", message, "git branch")
    if error := _only_on_remote(repo, name or usual_names(repo)[0]):
        raise error
    cause = f'loop.target names "{name}", which is not a branch' if name else "There is no main or master branch"
    message = f"{cause}. Say which branch work lands on."
    raise UsageError("unknown-target", message, command("git", "config", "loop.target", likely))


def tip(repo: Repo, target: str) -> str:
    commit = repo.branch(target)
    if commit:
        return commit
    message = f'The target "{target}" no longer exists. Name one with --target.'
    raise whereabouts(repo, target) or UsageError("unknown-target", message, "git branch")


def whereabouts(repo: Repo, old: str) -> UsageError | None:
    """For a target that is no branch of this clone, if it is known what has become of it."""
    new = renamed.to(repo, old)
    if not new:
        return _only_on_remote(repo, old)
    message = f'"{old}" was renamed to "{new}". Name that with --target.'
    return UsageError("unknown-target", message, command("git", "loop", "status", "--target", new))


def _only_on_remote(repo: Repo, target: str) -> UsageError | None:
    remote = upstream_remote(repo, target)
    if not remote:
        return None
    message = f'The target "{target}" is only on {remote}. Work lands on a branch of this clone.'
    way = command("git", "branch", "--track", target, f"refs/remotes/{remote}/{target}")
    return UsageError("unknown-target", message, way)


def remote_of(repo: Repo, target: str) -> str:
    return repo.setting("loop.remote") or repo.setting(f"branch.{target}.remote") or "origin"


def upstream_refs(repo: Repo, target: str, *, with_forks: bool = True) -> list[str]:
    """The target's upstream: the branch that it tracks, whatever that is called, and the one of its name on its remote.

    `with_forks` adds those of its name on any other remote.
    """
    refs = []
    if repo.has_setting(f"branch.{target}.merge"):
        refs += repo.git.words("for-each-ref", "--format=%(upstream)", f"refs/heads/{target}")[:1]
    if with_forks:
        refs += repo.git.words("for-each-ref", "--format=%(refname)", f"refs/remotes/*/{target}")
    elif remote := upstream_remote(repo, target):
        refs.append(f"refs/remotes/{remote}/{target}")
    return list(dict.fromkeys(refs))


def upstreams(repo: Repo, target: str) -> list[str]:
    """The tips of `upstream_refs`."""
    return list(filter(None, map(repo.ref, upstream_refs(repo, target))))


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
    """The target's remote, if a branch of the target's name has been fetched from it."""
    remote = remote_of(repo, target)
    return remote if repo.ref(f"refs/remotes/{remote}/{target}") else None


def warn_if_behind(repo: Repo, target: str) -> None:
    if error := renamed_on_remote(repo, target):
        progress.warn(f"{error.message} To follow: {error.next[0]}")
    remote = upstream_remote(repo, target)
    chosen = repo.setting("loop.remote")
    if chosen and not repo.has_setting(f"remote.{chosen}.url"):
        progress.warn(f'loop.remote names "{chosen}", which is no remote. So {target} here is used.')
    theirs = repo.ref(f"refs/remotes/{remote}/{target}") if remote and not chosen else None
    behind = len(repo.ahead([theirs], tip(repo, target))) if theirs else 0
    if behind:
        way = command("git", "config", "loop.remote", remote)
        progress.warn(f"{target} is {behind} behind {remote}/{target}. Pull it, or have tasks follow the remote: {way}")
