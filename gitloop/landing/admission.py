"""What `check` and `land` both ask first: is there a policy, and is all the work committed?"""

from gitloop import files
from gitloop.errors import command, listing, start_repair
from gitloop.gate import codes, wording
from gitloop.gate.change import Change
from gitloop.gate.conclusion import conclude
from gitloop.gate.guards import nested
from gitloop.gate.refusals import (
    Rejected,
)
from gitloop.gate.result import Result
from gitloop.git import edits, last_seen, relink, trees, worktrees
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.policy import first_config, load
from gitloop.tasks import absent, markers
from gitloop.tasks.record import Task


def require_policy(repo: Repo, change: Change, tip: str) -> None:
    if change.remote and (renamed := targets.renamed_on_remote(repo, change.target)):
        raise renamed
    if first_config.may_be_brought(repo, change.target, tip, change.head):
        return
    try:
        load.require(repo, change.target, tip)
    except load.BadConfig as error:
        if load.is_local(repo, change.target):
            raise
        # The one change that may face a broken config is one that repairs it.
        if load.CONFIG not in trees.changed_paths(repo, repo.merge_base(tip, change.head) or tip, change.head):
            error.message += ". Repair it in a task, which a person then approves."
            error.next = [start_repair("repair-config", "--target", change.target)]
            raise


def uncommitted(repo: Repo, change: Change) -> Result | None:
    """The refusal, if the task has work that is not in the change."""
    refusal = _uncommitted(repo, change, change.task) if change.task else None
    return conclude(repo, change, wording.result_of(refusal)) if refusal else None


def _known_edits(task: Task, worktree: Worktree) -> Rejected | None:
    """Of a worktree that is not linked to this repository. One that is locked is away on purpose."""
    is_gone = files.is_vacant(worktree.path)
    names = [] if is_gone and (worktree.git_dir / "locked").exists() else absent.known_edits(worktree)
    if not names:
        return None
    way = command("git", "loop", "restore", task.name)
    if worktree.is_foreign and worktrees.has_broken_link(worktree.path):
        claim = command("git", "worktree", "repair", worktree.path)
        message = (
            f"its worktree {worktree.path} points to a repository that has moved or is gone. If that is this one, "
            f"and not one that this was copied from, `{claim}` links it up. It has changes that this one lacks"
        )
    elif worktree.is_foreign:
        message = f"its worktree {worktree.path} is another repository's, and has changes that this one lacks"
    elif is_gone:
        message = f"its worktree is gone from {worktree.path}, and had staged changes"
    else:
        message = f"its worktree {worktree.path} has lost its link to the repository, and has uncommitted changes"
        way = relink.link_command(worktree)
    return Rejected(codes.UNCOMMITTED, f"{message}: {listing(names)}", names, [way])


def _out_of_sight(repo: Repo, task: Task) -> Rejected | None:
    """If the task's folder is known to exist, but not where. One that is locked is away on purpose."""
    last = absent.last_place(repo, task)
    is_moved = files.is_vacant(last.path) and last_seen.folder_exists_somewhere(repo.common, task.id)
    if is_moved and not (last.git_dir / "locked").exists():
        message = (
            f"its worktree has moved from {last.path} to a place that gitloop can't find, and may have edits. "
            "Run `git loop status` in that folder to link it up, or go on without it in a new worktree"
        )
        return Rejected(codes.UNCOMMITTED, message, next=[command("git", "loop", "restore", task.name)])
    return None


def _uncommitted(repo: Repo, change: Change, task: Task) -> Rejected | None:
    worktree = markers.registered_worktree(repo, task)
    if not worktree:
        return _out_of_sight(repo, task)
    if not worktree.exists:
        return _known_edits(task, worktree) or _out_of_sight(repo, task)
    names = []
    if worktree.operation:
        message = f"a {worktree.operation} is unfinished in its worktree"
        names = edits.uncommitted(worktree)
        steps = ["git status"]
    elif worktree.branch != change.branch:
        message = f"its worktree is not on {change.branch}"
        ahead = worktree.git.succeeds("merge-base", "--is-ancestor", change.head, "HEAD")
        steps = [command("git", "switch", *(["-C"] if ahead else []), change.branch)]
    elif names := edits.uncommitted(worktree):
        message = f"its worktree has uncommitted changes: {listing(names)}"
        steps = [edits.commit_all_command(worktree, task.intent or change.name)]
        repositories = edits.nested_repositories(worktree)
        if repositories:
            message += f". {nested.describe(repositories)}"
            steps = [*nested.move_out_commands(repo, change, repositories), *steps]
    else:
        return None
    return Rejected(codes.UNCOMMITTED, message, names, [" && ".join([command("cd", worktree.path), *steps])])
