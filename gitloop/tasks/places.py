"""Where work is done: in a task, or in a worktree that some other tool has made."""

from typing import NamedTuple

from gitloop.errors import UsageError, command
from gitloop.git import target as targets
from gitloop.git import worktrees
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.tasks import lookup, markers, record
from gitloop.tasks.record import Task


class Place(NamedTuple):
    name: str
    ref: str  # of its branch, or of a detached HEAD
    target: str
    worktree: Worktree | None
    task: Task | None

    @property
    def branch(self) -> str:
        return self.ref.removeprefix("refs/heads/")


def of_task(repo: Repo, task: Task) -> Place:
    return Place(task.name, task.ref, task.target, markers.worktree_of(repo, task), task)


def tip_for(repo: Repo, target: str, task: Task | None) -> str:
    """What it is compared with. A run's task lands on this clone's target, whatever the remote has."""
    return targets.tip(repo, target) if task and task.assignment else targets.followed(repo, target)


def others(repo: Repo, target: str) -> list[Place]:
    """The linked worktrees that are neither a task's nor a gate, nor a target's checkout."""
    tasks = list(record.TASKS.all(repo).values())
    own = {markers.registered_worktree(repo, task) for task in tasks}
    branches = {target, *(branch for task in tasks for branch in (task.branch, task.target))}
    return [
        Place(lookup.short_name(repo, each.ref), each.ref, target, each, None)
        for each in worktrees.linked(repo)
        if each.exists and not each.is_gate and each not in own and each.ref.removeprefix("refs/heads/") not in branches
    ]


def name_here(repo: Repo, target: str | None) -> str:
    """Of the task, branch or detached worktree that the caller stands in."""
    here = worktrees.current(repo)
    task = markers.in_worktree(repo, here) if here else None
    if task:
        return task.name
    target = targets.choose(repo, target)
    if not here or here.is_gate or here.uses(target):
        raise UsageError("bad-usage", "Name a task or a branch, or run this in a task's worktree.", "git loop status")
    if here.operation and not here.branch:
        raise UsageError("bad-usage", f"A {here.operation} is unfinished here. Finish it first.", "git status")
    return lookup.name_of(repo, here.ref)


def named(repo: Repo, name: str | None, target: str | None) -> Place:
    """By default, where the caller stands. A branch that is not checked out has no worktree."""
    place = named_branch(repo, name, target)
    if place.task:
        return place
    return place._replace(worktree=next(iter(worktrees.using(repo, lookup.branch_of(repo, place.ref))), None))


def named_branch(repo: Repo, name: str | None, target: str | None) -> Place:
    """As `named`, without the search for a plain branch's worktree, which reads every worktree."""
    name = name_here(repo, target) if name is None else name
    ref = lookup.resolve(repo, name)
    if not ref:
        targets.choose(repo, target)  # an empty repository has a better explanation
        raise lookup.unknown_branch(repo, name)
    task = record.of_ref(repo, ref)
    if task and not target and not repo.branch(task.target):
        message = f'The target of {task.name}, "{task.target}", is gone. Name another with --target, or drop the task.'
        way = command("git", "loop", "drop", task.name)
        raise targets.whereabouts(repo, task.target) or UsageError("unknown-target", message, way)
    target = targets.choose(repo, target or (task.target if task else None))
    if task:
        return of_task(repo, task)._replace(target=target)
    return Place(lookup.short_name(repo, ref), ref, target, None, None)


def head_of(repo: Repo, place: Place) -> str:
    """For a command that compares its work with the target."""
    head = repo.ref(place.ref)
    if not head:
        message = f"The branch of {place.name}, {place.branch}, is gone."
        raise UsageError("unknown-branch", message, command("git", "loop", "drop", place.name))
    if place.ref == f"refs/heads/{place.target}":
        message = f"{place.target} is the target. Name a task or another branch."
        raise UsageError("bad-usage", message, "git loop status")
    return head


def require_worktree(place: Place) -> Worktree:
    if place.worktree:
        return place.worktree
    if place.task:
        way = command("git", "loop", "restore", place.name)
        raise UsageError("no-worktree", f"The worktree of {place.name} is gone.", way)
    message = f"{place.name} is not checked out anywhere. As a task, it gets a worktree."
    raise UsageError("no-worktree", message, command("git", "loop", "adopt", place.name))
