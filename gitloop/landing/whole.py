"""Is the change all of someone's work, and no one else's?"""

from collections.abc import Iterator
from pathlib import Path

from gitloop.errors import command, listing
from gitloop.git import edits, keeping, submodules, trees, worktrees
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.git.trees import Change
from gitloop.landing import standing
from gitloop.landing.result import Refused, refuse
from gitloop.landing.ticket import Ticket
from gitloop.tasks import record as tasks
from gitloop.tasks.record import Task
from gitloop.tasks.saved import SAVED


def refuse_if_uncommitted(repo: Repo, ticket: Ticket) -> None:
    task = ticket.task
    worktree = tasks.registered_worktree(repo, task) if task else None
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
    elif worktree.branch != ticket.branch:
        refusal = refuse("rejected", "uncommitted", f"its worktree is not on {ticket.branch}")
        ahead = worktree.git.succeeds("merge-base", "--is-ancestor", ticket.head, "HEAD")
        way = command("git", "switch", *(["-C"] if ahead else []), ticket.branch)
    elif names := edits.uncommitted(worktree):
        message = f"its worktree has uncommitted changes: {listing(names)}"
        steps = [edits.stage_all_command(worktree), command("git", "commit", "-m", task.intent or ticket.name)]
        if nested := edits.nested_repositories(worktree):
            message += f". {_about_nested(nested)}"
            steps = [*_move_out(repo, ticket, nested), *steps]
        refusal = refuse("rejected", "uncommitted", message, names)
        way = " && ".join(steps)
    else:
        return
    refusal.result.next = [f"{command('cd', worktree.path)} && {way}"]
    raise refusal


def bare_gitlinks(repo: Repo, base: str, tree: str, changes: list[Change]) -> list[str]:
    """Paths where the change leaves another repository's commit id, and no way for a clone to get its files."""
    paths = {change.path for change in changes if change.after.mode == trees.SUBMODULE}
    if any(change.path == ".gitmodules" for change in changes):
        declared = submodules.paths_in(repo, base)
        entries = trees.entries(repo, tree, *declared).items() if declared else ()
        paths |= {path for path, entry in entries if path in declared and entry.mode == trees.SUBMODULE}
    return sorted(paths - submodules.paths_in(repo, tree)) if paths else []


def nested_repository(repo: Repo, ticket: Ticket, paths: list[str]) -> Refused:
    refusal = refuse("rejected", "nested-repository", _about_nested(paths), paths)
    steps = [ticket.go_there(repo)]
    here = next(iter(worktrees.using(repo, ticket.branch)), None)
    if here and all((here.path / path / ".git").exists() for path in paths):
        steps += [
            *_move_out(repo, ticket, paths),
            command("git", "update-index", "--force-remove", "--", *paths),
            command("git", "--literal-pathspecs", "add", "--", *paths),
            command("git", "commit", "-m", f"Add the files of {listing(paths)}"),
        ]
    refusal.result.next = [" && ".join(steps)]
    return refusal


def _about_nested(paths: list[str]) -> str:
    return (
        f"{listing(paths)} is a git repository of its own, so git records its commit id and none of its files. "
        "Move its .git folder out of the worktree and add its files, or make it a submodule"
    )


def _move_out(repo: Repo, ticket: Ticket, paths: list[str]) -> Iterator[str]:
    """Commands that keep each repository's history, where `gc` never deletes it."""
    folder = keeping.folder(repo, keeping.new_name(tasks.nearest_name(ticket.name)))
    for path in paths:
        yield command("mkdir", "-p", folder / path)
        yield command("mv", "--", Path(path, ".git"), folder / path)


def left_out(repo: Repo, ticket: Ticket) -> list[str]:
    """Warnings of uncommitted files in a worktree that is no task's. They may well be meant to stay."""
    found = ((worktree, edits.uncommitted(worktree)) for worktree in worktrees.using(repo, ticket.branch))
    return [
        f"uncommitted changes in {worktree.path} are not part of it: {listing(names)}"
        for worktree, names in found
        if names and not (ticket.task and worktree == tasks.worktree_of(repo, ticket.task))
    ]


def brought_along(repo: Repo, tickets: list[Ticket]) -> dict[str, dict[str, int]]:
    """By ticket: the tasks that haven't landed, and how many of their commits it holds."""
    heads = [(task, repo.branch(task.branch)) for task in tasks.ready(repo)]
    heads += [(work.task, work.head) for work in SAVED.all(repo).values() if work.reason == "dropped"]
    found: dict[str, dict[str, int]] = {ticket.id: {} for ticket in tickets}
    made = [(task, head, _made_in(repo, task, head)) for task, head in heads if head]
    for ticket in tickets if made else ():
        tip = targets.tip(repo, ticket.target)
        brought = set(repo.ahead([ticket.head], tip))
        for task, head, commits in made:
            shared = brought & commits
            if shared and task.ref != ticket.ref and not standing.assess(repo, task, head, tip).landed:
                found[ticket.id][task.name] = len(shared)
    return found


def _made_in(repo: Repo, task: Task, head: str) -> set[str]:
    """Along first parents, so that what the task has merged in doesn't count."""
    since_start, commits = set(repo.ahead([head], task.start)), set()
    while head in since_start:
        commits.add(head)
        head = trees.before(repo, head)
    return commits
