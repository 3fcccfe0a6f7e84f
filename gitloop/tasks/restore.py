"""Bring a removed task back. That never depends on the project's code: a setup that fails only warns."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from gitloop import files, progress
from gitloop.checks.run import provision
from gitloop.errors import Blocked, LoopError, UsageError, command, did_you_mean, listing
from gitloop.git import clearing, ignore_lists, keeping, lfs, reflogs, sparse, stripped, submodules, trees
from gitloop.git.cli import GitError, filters_optional, nul_joined
from gitloop.git.keeping import Note
from gitloop.git.repo import Repo
from gitloop.git.trees import ABSENT, SUBMODULE
from gitloop.git.worktrees import Worktree
from gitloop.process import locks
from gitloop.receipts.record import Receipt
from gitloop.records import new_id
from gitloop.tasks import (
    absent,
    disposable,
    expiry,
    markers,
    naming,
    prepare,
    record,
    remove,
    renames,
    saved,
    start,
    task_locks,
)
from gitloop.tasks.record import TASKS, Task
from gitloop.tasks.saved import SAVED, Saved


def restore(repo: Repo, name: str, *, with_setup: bool = True) -> tuple[Task, Worktree]:
    task = record.find(repo, name)
    if task and not markers.worktree_of(repo, task):
        return _replace_worktree(repo, task, with_setup)
    work = saved.newest(repo, name)
    if work:
        return _from_saved(repo, work, with_setup)
    if task:
        path = absent.last_place(repo, task).path
        raise UsageError("task-exists", f'The task "{name}" is not removed. It is in {path}.', command("cd", path))
    names = {each.task.name for each in SAVED.all(repo).values()}
    raise UsageError("nothing-saved", f'Nothing is saved for "{name}"{did_you_mean(name, names)}.', "git loop status")


def _replace_worktree(repo: Repo, task: Task, with_setup: bool) -> tuple[Task, Worktree]:
    """Its folder was deleted or moved by hand, or is another repository's."""
    start.refuse_if_folder_taken(repo, task, to_restore=True)
    old = absent.last_place(repo, task)
    remove.remove(repo, task, "dropped")
    work = saved.newest(repo, task.name)
    assert work
    # A folder that was only moved still points there, and must not come to share the new worktree's index.
    old.git_dir.mkdir(parents=True, exist_ok=True)
    try:
        return _from_saved(repo, work, with_setup)
    finally:
        with suppress(FileNotFoundError):
            files.remove(old.git_dir, within=old.git_dir.parent, only={})  # only while it is empty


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
        name=naming.nearest_name(landing.name),
        target=landing.target,
        base=repo.merge_base(landing.base, head) or landing.base,
        start=head,
        port=0,
        intent=landing.intent,
        is_trusted=landing.worker.isolation in (None, "worktree"),
        is_removable=True,
    )
    if not task.is_trusted:
        progress.warn(f"{task.name} was done in a {landing.worker.isolation}, so setup is not run on it here.")
    tree = repo.tree(head)
    work = Saved(task=task, reason="landed", head=head, checked_out=head, index=tree, worktree=tree)
    return _from_saved(repo, work)[1]


def _from_saved(repo: Repo, work: Saved, with_setup: bool = True) -> tuple[Task, Worktree]:
    """A filter may be the project's code too."""
    lfs.put_back(repo, work.folder_name)
    try:
        return _make_again(repo, work, with_setup)
    except GitError as error:
        keys = [key for key, _ in repo.git.matching_config(r"^filter\..*\.required$")]
        if not keys:
            raise
        with filters_optional(key.removeprefix("filter.").removesuffix(".required") for key in keys):
            made = _make_again(repo, work, with_setup)
        progress.warn(f"Files whose filter fails are restored just as git stores them. {error.message}")
        return made


def _make_again(repo: Repo, work: Saved, with_setup: bool) -> tuple[Task, Worktree]:
    """Until the task is whole, all that is saved stays as it is. From then on, the next command can `finish`."""
    name = naming.free_name(repo, work.task.name, own_branch=work.task.name)
    if name != work.task.name:
        progress.warn(f'"{work.task.name}" is in use, so the task is now called "{name}".')
    task = replace(work.task, name=name, start=work.head, found_branch=False)
    is_twin = any(other.id == task.id for other in TASKS.all(repo).values())  # as after a removal that was called off
    task = replace(task, id=new_id() if is_twin else task.id, saved=work.key, target=renames.target_of(repo, task))
    if task.other_branch and start.branch_in_the_way(repo, task.other_branch):
        progress.warn(f'The branch "{task.other_branch}" is in use, so the task is on {record.BRANCHES}{task.name}.')
        task = replace(task, other_branch=None)
    with task_locks.hold(repo, task.name):
        with start.creating(repo, task) as (task, worktree):
            reflogs.add_to_head(worktree.git, work.earlier, "gitloop: an earlier commit of the task")
            sparse.apply(worktree, work.sparse)
            prepare.check_out(task, worktree, None if work.checked_out == work.head else work.checked_out)
            try:
                prepare.set_up(repo, task, worktree, with_setup=with_setup)
            except LoopError as error:
                progress.warn(f"{task.name} is restored, but not set up. {error.message}")
            prepare.take_stock(repo, task, worktree)
            _put_back(repo, task, worktree, work)
            _make_way_for_saved_files(repo, task, worktree, work)
        task = finish(repo, replace(task, state="ready"))
    prepare.warn_of_shared_environments(repo, worktree)
    return task, worktree


def _put_back(repo: Repo, task: Task, worktree: Worktree, work: Saved) -> None:
    """What git has of the work. Each file is written, also outside a sparse checkout's patterns."""
    git = worktree.git.using("core.sparseCheckout=false", GIT_LITERAL_PATHSPECS="1")
    edits = trees.changes(repo, work.checked_out, work.worktree)
    written = {each.path: each.after for each in edits if each.after.mode not in (ABSENT.mode, SUBMODULE)}
    paths = [each.path for each in edits if each.before.mode != SUBMODULE or each.after.mode != SUBMODULE]
    _make_way(repo, task, worktree, work.checked_out, paths)
    provision.hide(repo, worktree)  # now, so that none of the work is taken for setup's output
    if edits or work.index != work.worktree:
        trees.set_entries(git, {each.path: each.after for each in edits})
        git.run("checkout-index", "-u", "-z", "--stdin", input=nul_joined(list(written)))
        if any(each.after.mode == SUBMODULE for each in edits):
            _check_out_submodules(repo, worktree, [each.path for each in edits if each.after.mode == SUBMODULE])
        trees.set_entries(git, {each.path: each.after for each in trees.changes(repo, work.worktree, work.index)})
    for name in work.intended:
        git.run("add", "-N", "-f", "--", name, check=False)
    missing = sorted(written.keys() - clearing.held(worktree, written))
    if missing:
        message = f"{listing(missing)} could not be read back after writing, so {task.name} stays saved as it was."
        raise Blocked("os-error", message, command("git", "show", f"{SAVED.prefix}{work.key}:{missing[0]}"))
    if work.autostash:
        # Where git itself puts them when it gives up an operation.
        worktree.git.run("stash", "store", "-m", f"autostash of {work.task.name}", work.autostash)
        progress.warn("Edits that an unfinished rebase or merge had set aside are in the stash: git stash pop")


def _check_out_submodules(repo: Repo, worktree: Worktree, paths: list[str]) -> None:
    for path in paths:
        (worktree.path / path).mkdir(parents=True, exist_ok=True)
    try:
        submodules.update(worktree, repo.common)
    except Blocked as error:
        progress.warn(error.message)


def _make_way(repo: Repo, task: Task, worktree: Worktree, tree: str, paths: Collection[str]) -> None:
    """What is there came from the checkout or from setup, unless someone has written it meanwhile."""
    found = files.inventory(worktree.path, clearing.in_the_way(worktree.path, paths))
    if found:
        entries = trees.entries(repo, tree)
        note = Note(installs=disposable.guess_installs(repo, task, worktree, found, trees.with_folders(entries)))
        clearing.make_way(repo, worktree, paths, entries, note)


def _make_way_for_saved_files(repo: Repo, task: Task, worktree: Worktree, work: Saved) -> None:
    keeping.claim(repo, work.folder_name)
    with locks.hold(expiry.lock(repo)):
        folder = keeping.folder(repo, work.folder_name)
        note = keeping.read_note(repo, folder.name) or Note()
        if note.installs.is_expiring and keeping.is_ours(repo, folder.name, note):
            expiry.delete_installs(repo, folder, note)
            note.installs.roots.clear()
        if folder.exists():
            clashes = list(_clashes(folder, worktree.path, set(note.installs.roots)))
            _make_way(repo, task, worktree, work.worktree, clashes)
    if note.ignored:
        ignore_lists.ignore(repo, worktree, note.ignored)


def _clashes(folder: Path, root: Path, installs: Collection[str], inside: str = "") -> Iterator[str]:
    """Two folders of one name are merged. But half of one install or repository and half of another is neither."""
    for name in (inside + child for child in os.listdir(folder / inside)):
        theirs, ours = folder / name, root / name
        if not os.path.lexists(ours) or files.is_same(theirs, ours):
            continue
        is_whole = name in installs or (files.is_repository(theirs) and files.is_repository(ours))
        if files.is_folder(theirs) and files.is_folder(ours) and os.access(theirs, os.R_OK | os.X_OK) and not is_whole:
            yield from _clashes(folder, root, installs, f"{name}/")
        else:
            yield name


def finish(repo: Repo, task: Task) -> Task:
    """Move the saved files into the task, and only then forget the saved work. Safe to repeat."""
    work = SAVED.get(repo, task.saved or "")
    worktree = markers.worktree_of(repo, task)
    if work and worktree:
        with locks.hold(expiry.lock(repo)):
            _bring_files(repo, task, worktree, work)
        SAVED.delete(repo, work.key)
    task = replace(task, saved=None)
    record.save(repo, task)
    return task


def _bring_files(repo: Repo, task: Task, worktree: Worktree, work: Saved) -> None:
    folder = keeping.existing(repo, work.folder_name)
    if not folder:
        return
    tracked = [name for name in trees.entries(repo, work.worktree) if os.path.lexists(folder / name)]
    note = keeping.read_note(repo, folder.name)
    if note:  # so that the next removal can still tell edits from installs
        markers.mark(worktree, task, markers.provisioned(worktree, task) | expiry.install_files(folder, note.installs))
    if keeping.is_ours(repo, folder.name, note):
        files.move(folder, worktree.path)
        keeping.discard(repo, folder.name, only={})
        if folder.exists():
            progress.warn(f"Other files have taken the place of some saved ones, which stay in {folder}")
    else:
        files.copy(folder, worktree.path)
    stripped.refresh(worktree, tracked)
