"""What `check` and `land` both ask first: is there a policy, and is all the work committed?"""

from gitloop.errors import command, listing
from gitloop.gate import nested
from gitloop.gate.change import Change
from gitloop.gate.conclusion import conclude
from gitloop.gate.result import Refused, Result, refuse
from gitloop.git import edits, trees
from gitloop.git.repo import Repo
from gitloop.policy import load
from gitloop.tasks import markers, verdicts


def require_policy(repo: Repo, change: Change, tip: str) -> None:
    try:
        load.require(repo, change.target, tip)
    except load.BadConfig as error:
        if load.is_local(repo, change.target):
            raise
        # The one change that may face a broken config is one that repairs it.
        if load.CONFIG not in trees.changed_paths(repo, repo.merge_base(tip, change.head) or tip, change.head):
            error.message += ". Repair it in a task, which a person then approves."
            error.next = [command("git", "loop", "start", "repair-config", "--target", change.target)]
            raise


def uncommitted(repo: Repo, change: Change) -> Result | None:
    """The refusal, if the task has work that is not in the change."""
    try:
        _refuse_if_uncommitted(repo, change)
    except Refused as refusal:
        last = verdicts.of_branch(repo, change.branch)
        return conclude(repo, change, refusal.result, last.approvals if last else [])
    return None


def _refuse_if_uncommitted(repo: Repo, change: Change) -> None:
    task = change.task
    worktree = markers.registered_worktree(repo, task) if task else None
    if not task or not worktree:
        return
    if worktree.is_foreign and (names := edits.uncommitted(worktree)):
        message = f"its worktree is another repository's, and has changes that this one lacks: {listing(names)}"
        refusal = refuse("rejected", "uncommitted", message, names)
        refusal.result.next = [command("git", "loop", "restore", task.name)]
        raise refusal
    if not worktree.exists:
        return
    if worktree.operation:
        message = f"a {worktree.operation} is unfinished in its worktree"
        refusal = refuse("rejected", "uncommitted", message, edits.uncommitted(worktree))
        way = "git status"
    elif worktree.branch != change.branch:
        refusal = refuse("rejected", "uncommitted", f"its worktree is not on {change.branch}")
        ahead = worktree.git.succeeds("merge-base", "--is-ancestor", change.head, "HEAD")
        way = command("git", "switch", *(["-C"] if ahead else []), change.branch)
    elif names := edits.uncommitted(worktree):
        message = f"its worktree has uncommitted changes: {listing(names)}"
        steps = [edits.commit_all_command(worktree, task.intent or change.name)]
        repositories = edits.nested_repositories(worktree)
        if repositories:
            message += f". {nested.describe(repositories)}"
            steps = [*nested.move_out_commands(repo, change, repositories), *steps]
        refusal = refuse("rejected", "uncommitted", message, names)
        way = " && ".join(steps)
    else:
        return
    refusal.result.next = [f"{command('cd', worktree.path)} && {way}"]
    raise refusal
