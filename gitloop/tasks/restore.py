"""Bring a removed task back."""

from msgspec.structs import replace

from gitloop import files, progress
from gitloop.errors import UsageError, did_you_mean
from gitloop.git import keeping, submodules
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.receipts.record import Receipt
from gitloop.tasks import markers, naming, record, remove, saved, start
from gitloop.tasks.record import TASKS, Task
from gitloop.tasks.saved import SAVED, Saved


def restore(repo: Repo, name: str) -> tuple[Task, Worktree]:
    task = record.find(repo, name)
    if task and not markers.worktree_of(repo, task):
        return _replace_worktree(repo, task)
    work = saved.newest(repo, name)
    if not work:
        if task:
            raise UsageError("task-exists", f'The task "{name}" is not removed.', "git loop status")
        names = {each.task.name for each in SAVED.all(repo).values()}
        raise UsageError(
            "nothing-saved", f'Nothing is saved for "{name}"{did_you_mean(name, names)}.', "git loop status"
        )
    return _from_saved(repo, work)


def _replace_worktree(repo: Repo, task: Task) -> tuple[Task, Worktree]:
    """Its folder was deleted or moved by hand, or is another repository's."""
    start.refuse_if_folder_taken(repo, task, to_restore=True)
    old = markers.registered_worktree(repo, task)
    remove.remove(repo, task, "dropped")
    work = saved.newest(repo, task.name)
    assert work
    if not old:
        return _from_saved(repo, work)
    # A folder that was only moved still points there, and must not come to share the new worktree's index.
    old.git_dir.mkdir()
    try:
        return _from_saved(repo, work)
    finally:
        files.remove(old.git_dir, within=old.git_dir.parent)


def reopen(repo: Repo, landing: Receipt) -> Worktree | None:
    """The task of a landing that was rolled back, made again if it is gone. A plain branch has none."""
    if not landing.task:
        return None
    task = next((task for task in record.ready(repo) if task.id == landing.task), None)
    if task:
        return markers.worktree_of(repo, task)
    works = [work for work in SAVED.all(repo).values() if work.task.id == landing.task]
    if works:
        return _from_saved(repo, max(works, key=lambda work: work.at))[1]
    head = landing.head if repo.has(landing.head) else landing.commit
    task = Task(
        id=landing.task,
        name=_free_name(repo, naming.nearest_name(landing.name)),
        target=landing.target,
        base=repo.merge_base(landing.base, head) or landing.base,
        start=head,
        port=0,
        intent=landing.intent,
    )
    trusted = landing.worker.isolation in (None, "worktree")
    if not trusted:
        progress.warn(f"{task.name} was done in a {landing.worker.isolation}, so setup is not run on it here.")
    return start.create(repo, task, trusted=trusted)[1]


def _from_saved(repo: Repo, work: Saved) -> tuple[Task, Worktree]:
    task = replace(work.task, name=_free_name(repo, work.task.name), start=work.head)
    if task.other_branch and start.branch_in_the_way(repo, task.other_branch):
        progress.warn(f'The branch "{task.other_branch}" is in use, so the task is on {record.BRANCHES}{task.name}.')
        task = replace(task, other_branch=None)
    folder = keeping.folder(repo, work.folder_name)
    copied: files.Manifest = {}

    def fill(worktree: Worktree) -> None:
        _put_back(repo, worktree, work)
        if folder.exists():  # copied, not moved: until the task is whole, the saved files must outlive an undo
            copied.update(files.copy_over(folder, worktree.path))

    made = start.create(repo, task, fill)
    if folder.exists() and keeping.is_ours(repo, folder):
        files.remove(folder, within=folder.parent, only=copied)
    SAVED.delete(repo, work.key)
    return made


def _free_name(repo: Repo, name: str) -> str:
    choices = (name if number == 1 else f"{name}-{number}" for number in range(1, 1000))
    free = next(each for each in choices if not TASKS.get(repo, each) and not repo.branch(record.BRANCHES + each))
    if free != name:
        progress.warn(f'"{name}" is in use, so the task is now called "{free}".')
    return free


def _put_back(repo: Repo, worktree: Worktree, work: Saved) -> None:
    if work.checked_out != work.head:
        worktree.git.run("checkout", "-q", "-f", "--detach", work.checked_out)
    if not work.index == work.worktree == repo.tree(work.checked_out):
        worktree.git.run("read-tree", "--reset", "-u", work.worktree)
        submodules.update(worktree, repo.common)
        worktree.git.run("reset", "-q", work.index, "--", ".")
    for name in work.intended:
        worktree.git.using(GIT_LITERAL_PATHSPECS="1").run("add", "-N", "-f", "--", name, check=False)
    if work.autostash:
        # Where git itself puts them when it gives up an operation.
        worktree.git.run("stash", "store", "-m", f"autostash of {work.task.name}", work.autostash)
        progress.warn("Edits that an unfinished rebase or merge had set aside are in the stash: git stash pop")
