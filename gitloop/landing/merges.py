"""Which plain merges and pulls are yet to be judged. The target's reflog says so, whether or not a hook ran."""

import re
from contextlib import suppress
from enum import Enum, auto
from itertools import chain
from typing import NamedTuple

from gitloop import progress
from gitloop.errors import LoopError
from gitloop.gate import environment
from gitloop.git import reflogs, trees
from gitloop.git import target as targets
from gitloop.git.reflogs import Step
from gitloop.git.repo import Repo
from gitloop.landing import seen, squashes
from gitloop.policy import load
from gitloop.publish.journal import PlainMerge
from gitloop.receipts.store import Receipts
from gitloop.records import new_id
from gitloop.tasks import record as tasks

PULL = "git pull"  # the name of its result, which no branch can have
RUNNER = "gitloop-hook"  # in the git folder, while the hooks are installed
# git's own words, which it never translates. What comes before them is the caller's GIT_REFLOG_ACTION, if they set one.
_MERGE = re.compile(r"commit \(merge\)|(?!commit|gitloop|cherry-pick|revert|am:).*: (Fast-forward|Merge made|In-index)")
_REBASE = re.compile(r".*(?:\(finish\)|finished): refs/heads/\S+ onto (\w{40})$")
_MANAGERS_ENTRY = re.compile(rb"^[^#\n]*(gitloop-|loop hooks run )post-(merge|commit)", re.MULTILINE)


class Pull(NamedTuple):
    target: str
    old: str
    new: str
    theirs: str  # the commit that was pulled


class Caller(Enum):
    """Who has taken the queue, and finds a merge to judge or a step to finish."""

    PASSING = auto()  # any command. It leaves checks to a process that has the right PATH and variables
    LANDING = auto()  # it is about to move the target, so nothing may be left half done
    HOOK = auto()  # git has moved the target just now. As before a landing, nothing may be left half done


class Unjudged(NamedTuple):
    move: PlainMerge | Pull
    steps: list[Step]  # the reflog up to it
    is_last: bool


def first_unjudged(repo: Repo, *, in_hook: bool = False) -> Unjudged | None:
    """The oldest. Of the pulls only the newest counts, since it holds the others."""
    target = targets.default(repo)
    tip = repo.branch(target) if target else None
    if not target or not tip or repo.is_checking_caller:
        return None
    mark = seen.read(repo, target)
    if not mark:
        if load.local_path(repo).exists() or trees.oid_at(repo, tip, load.CONFIG):
            seen.begin(repo, target)
        return None
    if mark.step and mark.step.new == tip and mark.target == target and not in_hook:
        return None
    steps = reflogs.steps(repo, f"refs/heads/{target}")
    start = seen.count(mark, steps)
    if mark.step and steps and not steps[0].old:
        steps[0] = steps[0]._replace(old=mark.step.new)
    oldest = None
    has_pull = False
    for place in reversed(range(start, len(steps))):
        move = _move(repo, target, steps[place], steps[place + 1 :], in_hook)
        if move and not (has_pull and isinstance(move, Pull)):
            oldest = Unjudged(move, steps[: place + 1], place == len(steps) - 1)
        has_pull = has_pull or isinstance(move, Pull)
    if not oldest and steps[start:]:
        with suppress(OSError):  # a repository that may only be read
            seen.write(repo, target, steps)
            squashes.forget_unless_at(repo, steps[-1].new)
    return oldest


def _move(repo: Repo, target: str, step: Step, later: list[Step], in_hook: bool) -> PlainMerge | Pull | None:
    rebase = _REBASE.match(step.action)
    is_merge = _MERGE.match(step.action)
    if not (rebase or is_merge or step.action.startswith("commit:")):
        return None
    if not repo.is_commit(step.old) or not repo.is_commit(step.new):
        return None
    if rebase:
        merged = [rebase[1]]
    elif is_merge:
        first, *others = repo.parents(step.new) or [""]
        merged = others if others and first == step.old and "Fast-forward" not in is_merge[0] else [step.new]
    else:
        merged = squashes.source(repo, step)
    if not merged or not all(map(repo.is_commit, merged)):
        return None
    if all(_was_pulled(repo, target, step, each) for each in merged):
        pull = Pull(target, step.old, step.new, merged[0])
        if not _needs_check(repo, pull):
            return None
        return pull if _has_stayed(repo, step, later) else _as_amended(repo, pull)
    if rebase or not (in_hook or are_gated(repo)) or not _has_stayed(repo, step, later):
        return None
    return _as_merge(repo, target, step, merged[0])


def _has_stayed(repo: Repo, step: Step, later: list[Step]) -> bool:
    """What was taken off the target and came back is the business of the step that brought it back."""
    return all(repo.is_commit(each.new) and repo.contains(each.new, step.new) for each in later)


def _needs_check(repo: Repo, pull: Pull) -> bool:
    """Whether it has made a tree that neither side had, and that has not passed."""
    if repo.tree(pull.new) in (repo.tree(pull.old), repo.tree(pull.theirs)):
        return False
    known = (stored.receipt for stored in Receipts(repo).on(pull.new))
    return not any(each.kind == "pull" and each.outcome == "passed" for each in known)


def _as_amended(repo: Repo, pull: Pull) -> Pull | None:
    """The pull's commit has left the target. Unless the pull was given up, the tip stands for it."""
    tip = targets.tip(repo, pull.target)
    is_kept = repo.contains(tip, pull.theirs) and tip not in targets.upstreams(repo, pull.target)
    return pull._replace(new=tip) if is_kept and _needs_check(repo, pull._replace(new=tip)) else None


def _was_pulled(repo: Repo, target: str, step: Step, merged: str) -> bool:
    """Whether `merged` came from an upstream. That may have been rewritten since, or been sent this very merge."""
    name = re.escape(target)
    by_address = re.match(rf"Merge branch '{name}' of ", repo.subject(step.new)) and merged != step.new
    if by_address or re.match(rf"pull( -\S+)*( \S+ {name})?( -\S+)*( \(finish\))?: ", step.action):
        return True
    for ref in targets.upstream_refs(repo, target):
        since = [each for each in reflogs.steps(repo, ref) if each.time >= step.time]
        # Where it was at the time, and where it went from there.
        places = [(since[0].old if since else repo.ref(ref) or "", ""), *((each.new, each.action) for each in since)]
        holding = ((tip, action) for tip, action in places if repo.is_commit(tip) and repo.contains(tip, merged))
        tip, action = next(holding, ("", ""))
        if tip and not (action == "update by push" and repo.contains(tip, step.new)):
            return True
    return False


def are_gated(repo: Repo) -> bool:
    """Whether a hook was meant to run. Without one, nobody has asked for merges to be undone."""
    top = repo.top or repo.common
    configs = [*top.glob(".pre-commit-config.y*ml"), *top.glob("*lefthook*.*")]
    is_listed = any(path.is_file() and _MANAGERS_ENTRY.search(path.read_bytes()) for path in configs)
    return is_listed or (repo.common / RUNNER).exists()


def _as_merge(repo: Repo, target: str, step: Step, merged: str) -> PlainMerge | None:
    # A commit may return to where it had landed.
    known = Receipts(repo).move_at(step.new, target)
    if known and known.receipt.target == target and (known.receipt.base == step.old or known.receipt.pushed):
        return None
    try:
        load.require(repo, target, step.old)
    except LoopError as error:
        if error.code != "no-policy":
            progress.warn(f"{error.message}. This merge is not gated.")
        return None
    salt = new_id()
    return PlainMerge(
        id=salt,
        target=target,
        old=step.old,
        new=step.new,
        name=_name(repo, target, step, merged),
        environment=environment.fingerprint(repo, target, salt),
    )


def _name(repo: Repo, target: str, step: Step, merged: str) -> str:
    """What the user typed. Failing that, a branch that points there, or a task that has gone on since."""
    typed = re.match(r"merge ([^ :]+)", step.action)
    if typed:
        asked = ("rev-parse", "-q", "--verify", "--symbolic-full-name", "--end-of-options", typed[1])
        ref = repo.here.text(*asked, check=False)
        head = repo.resolve(ref) if ref.startswith("refs/") and ref != f"refs/heads/{target}" else None
        if head and repo.contains(head, merged):
            return ref.removeprefix("refs/heads/")
        if re.fullmatch(r"[\w./-]+", typed[1]) and not repo.resolve(typed[1]):
            return typed[1]  # it has been deleted since
    branches = {name: head for name, head in repo.refs("refs/heads/").items() if name != target}
    exact = (name for name, head in branches.items() if head == merged)
    later = (
        task.branch
        for task in tasks.ready(repo)
        if merged in repo.commits("--first-parent", branches.get(task.branch, task.start), f"^{task.start}")
    )
    return next(chain(exact, later), merged[:7])
