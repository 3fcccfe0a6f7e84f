"""How a target that has no config gets one. A release branch may be older than the config."""

import re
from typing import NamedTuple

from gitloop.errors import command
from gitloop.git import target as targets
from gitloop.git import trees, worktrees
from gitloop.git.repo import Repo
from gitloop.git.trees import FileDiff
from gitloop.policy import commands, document
from gitloop.policy.config import CONFIG, Config

INIT = "git loop init"
_MESSAGE = "Add the gitloop config"


class Source(NamedTuple):
    """A branch whose config is in force, and so can be copied."""

    ref: str
    commit: str
    config: Config


def way(repo: Repo, target: str, tip: str) -> str:
    """The next command, when `tip` has no config."""
    ours = targets.tip(repo, target)
    checkout = next(iter(worktrees.using(repo, target)), None)
    remote = targets.upstream_remote(repo, target)
    upstream = f"refs/remotes/{remote}/{target}"
    theirs = repo.ref(upstream) if remote else None
    if theirs and _has_config(repo, theirs) and repo.contains(theirs, ours):
        if checkout:
            return command("git", "-C", checkout.path, "merge", "--ff-only", upstream)
        return command("git", "fetch", ".", f"{upstream}:refs/heads/{target}")
    written = commit_command(repo, target)
    if written:
        return written
    source = _source(repo, target)
    if source:
        return _copy_command(repo, target, tip, source)
    here = worktrees.current(repo)
    head = repo.resolve("HEAD")
    if not here or here == checkout or not head or not _has_config(repo, head):
        return INIT
    if here.branch and not was_deleted(repo, tip):
        return command("git", "loop", "land", here.branch, "--target", target)
    return f"{command('cd', checkout.path)} && {INIT}" if checkout else f"{INIT} --local"


def commit_command(repo: Repo, target: str) -> str | None:
    """If the target's checkout has a config with a check, which is only waiting to be committed."""
    tip = targets.tip(repo, target)
    for checkout in worktrees.using(repo, target):
        path = checkout.path / CONFIG
        committed = trees.read(repo, tip, CONFIG)
        if path.is_file() and (committed is None or (_with_checks(path.read_bytes()) and not _with_checks(committed))):
            return f'{command("cd", checkout.path)} && git add -f {CONFIG} && git commit -m "{_MESSAGE}" {CONFIG}'
    return None


def task_name(target: str) -> str:
    return "config-" + re.sub(r"[\W_]+", "-", target).strip("-")[:40]


def _copy_command(repo: Repo, target: str, tip: str, source: Source) -> str:
    """Through the gate, which shows whether the checks work on this branch at all."""
    name = task_name(target)
    landing = command("git", "loop", "propose" if repo.setting("loop.remote") else "land", name)
    begun = repo.branch(f"loop/{name}")
    if begun and _has_config(repo, begun):
        return landing
    scripts = commands.scripts(repo, source.commit, *source.config.commands())
    paths = [CONFIG, *sorted(path for path in scripts if not trees.oid_at(repo, tip, path))]
    making = ("switch", name) if begun else ("start", name, "--target", target)
    steps = [command("checkout", source.ref, "--", *paths), command("commit", "-m", _MESSAGE, "--", *paths)]
    return " && ".join(
        [f"dir=$({command('git', 'loop', *making)})", *(f'git -C "$dir" {step}' for step in steps), landing]
    )


def may_be_brought(repo: Repo, target: str, tip: str, head: str) -> bool:
    """Whether the change at `head` gives the target its config. If that was deleted on purpose, `init` begins anew."""
    if _has_config(repo, tip) or not _has_config(repo, head):
        return False
    return not was_deleted(repo, tip) or bool(_source(repo, target))


def is_copied(repo: Repo, target: str, tip: str, diff: list[FileDiff]) -> bool:
    """Whether all that the change does is to add the config that is in force, and its scripts. Those are approved."""
    is_first = any(file.path == CONFIG for file in diff) and all(file.added for file in diff)
    source = _source(repo, target) if is_first and not was_deleted(repo, tip) else None
    if not source:
        return False
    named = {path for run in source.config.commands() for path in commands.named_files(repo, source.commit, run)}
    there = trees.entries(repo, source.commit, CONFIG, *named)
    return all(there.get(file.path) == file.after for file in diff)


def was_deleted(repo: Repo, tip: str) -> bool:
    return not _has_config(repo, tip) and bool(repo.git.words("rev-list", "-1", "--first-parent", tip, "--", CONFIG))


def _source(repo: Repo, target: str) -> Source | None:
    """The target itself is one if only the remote's copy of it lacks the config."""
    names = list(dict.fromkeys(filter(None, [targets.default(repo), *targets.usual_names(repo)])))
    local = [f"refs/heads/{name}" for name in (target, *names)]
    for ref in [*local, *(f"refs/remotes/origin/{name}" for name in names if name != target)]:
        commit = repo.ref(ref)
        config = _with_checks(trees.read(repo, commit, CONFIG)) if commit else None
        if commit and config:
            return Source(ref, commit, config)
        if commit and ref != local[0] and was_deleted(repo, commit):
            return None  # the project has stopped using gitloop, whatever older branches hold
    return None


def _has_config(repo: Repo, commit: str) -> bool:
    return bool(trees.oid_at(repo, commit, CONFIG))


def _with_checks(data: bytes | None) -> Config | None:
    try:
        config = document.convert(document.parse_toml(data or b""), Config)
    except document.Invalid:
        return None
    return config if config.checks else None
