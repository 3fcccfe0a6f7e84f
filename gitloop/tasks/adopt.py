"""Make a task of a worktree or a branch that is there already."""

from msgspec.structs import replace

from gitloop.errors import UsageError, command
from gitloop.git import refs, worktrees
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.process import locks, signals
from gitloop.tasks import lineage, lookup, markers, naming, places, record, start
from gitloop.tasks.places import Place
from gitloop.tasks.record import BRANCHES, Task


def choose(repo: Repo, name: str, target: str | None) -> Place:
    """What the user means by a path or a branch. A branch that only a remote has may go by its short name."""
    if not lookup.resolve(repo, name):
        theirs = lookup.on_remotes(repo, name)
        name = f"refs/remotes/{theirs[0]}" if len(theirs) == 1 else name
    place = places.named(repo, name, target)
    if place.ref.startswith("refs/remotes/") and repo.branch(_local_name(place)):
        place = places.named(repo, f"refs/heads/{_local_name(place)}", target)
    refuse_if_unfit(repo, place)
    return place


def _local_name(place: Place) -> str:
    return place.ref.removeprefix("refs/remotes/").partition("/")[2]


def refuse_if_unfit(repo: Repo, place: Place) -> None:
    places.head_of(repo, place)
    worktree = place.worktree
    if place.task:
        return
    child = next((task for task in record.ready(repo) if task.target == place.branch), None)
    if child:
        message = (
            f"{place.name} is the target of {child.name}, so it can't be a task: a task's branch goes when it lands."
        )
        raise UsageError("bad-usage", message, command("git", "loop", "land", place.name))
    if not worktree:
        if any(each.ref == place.ref for each in worktrees.linked(repo)):
            message = f"git still lists a missing worktree that has {place.name} checked out."
            raise UsageError("folder-taken", message, "git worktree list --verbose")
        return
    if worktree == worktrees.main(repo):
        message = f"{place.name} is in the main checkout, which can't be a task: a task's worktree goes when it lands."
        raise UsageError("bad-usage", message, command("git", "loop", "land", place.name))
    if worktree.operation and not worktree.branch:
        message = f"A {worktree.operation} is unfinished in {worktree.path}. Finish it first."
        raise UsageError("bad-usage", message, command("git", "-C", worktree.path, "status"))


def adopt(repo: Repo, place: Place, *, by_name: bool) -> tuple[Task, Worktree]:
    """A worktree's files stay as they are, and setup is not run there. A branch without a worktree gets one."""
    task = place.task or record.of_ref(repo, place.worktree.ref if place.worktree else place.ref)
    if task:
        if by_name and not task.is_removable:
            task = replace(task, is_removable=True)
            record.save(repo, task)
        return task, places.require_worktree(places.of_task(repo, task))
    if not place.worktree:
        return _with_new_worktree(repo, place)
    worktree = place.worktree
    with signals.uninterrupted(), locks.hold(repo.lock("refs")):
        task = replace(_task_for(repo, place, worktree.branch), state="ready", is_removable=by_name)
        if not worktree.branch:
            refs.write(repo, task.ref, places.head_of(repo, place), "", reason="gitloop: adopt")
            worktree.git.run("symbolic-ref", "-m", "gitloop: adopt", "HEAD", task.ref)
        markers.mark(worktree, task, {})
        worktrees.note_place(repo, worktree)
        return record.add(repo, task), worktree  # last, so that a crash leaves no task that is half made


def _with_new_worktree(repo: Repo, place: Place) -> tuple[Task, Worktree]:
    branch = place.branch
    if place.ref.startswith("refs/remotes/"):
        branch = _local_name(place)
        with locks.hold(repo.lock("worktrees")):  # it writes git's config
            repo.git.run("branch", "--create-reflog", "--track", "--", branch, place.ref)
    task = _task_for(repo, place, branch)
    return start.create(repo, replace(task, start=places.head_of(repo, place), found_branch=True, is_removable=True))


def _task_for(repo: Repo, place: Place, branch: str | None) -> Task:
    name = naming.free_name(repo, naming.nearest_name(branch or place.name), branch)
    head = places.head_of(repo, place)
    tip = targets.followed(repo, place.target)
    # What was merged before is not the task's work. Otherwise `gc` would remove a long-lived branch as landed.
    is_merged = repo.contains(tip, head) and not lineage.trace(repo, place.ref, head, tip, None).reverts
    base = head if is_merged else lineage.floor(repo, place.ref, head, tip) or head
    other_branch = None if branch == BRANCHES + name else branch
    task = Task(name=name, target=place.target, base=base, start=base, port=0, other_branch=other_branch)
    return replace(task, has_default_target=place.target == targets.default(repo))
