"""The work in hand: a worktree with its uncommitted files, or a branch."""

from collections.abc import Sequence
from typing import NamedTuple

from gitloop import files, progress
from gitloop.errors import UsageError
from gitloop.escapes.ledger import store
from gitloop.escapes.ledger.past import Span
from gitloop.escapes.ledger.record import Escape, Rule
from gitloop.git import refs, snapshot, trees, worktrees
from gitloop.git import target as targets
from gitloop.git.cli import nul_joined
from gitloop.git.repo import EMPTY, Repo
from gitloop.git.worktrees import Worktree
from gitloop.process import locks
from gitloop.tasks import lookup
from gitloop.tasks import record as tasks
from gitloop.tasks.record import Task

REPLACED = "refs/gitloop/replaced"


class Work(NamedTuple):
    branch: str | None
    task: Task | None
    target: str
    tip: str
    base: str  # where it left the target
    head: str
    tree: str
    worktree: Worktree | None

    @property
    def span(self) -> Span:
        return Span(self.base, self.tree)

    @property
    def is_on_target(self) -> bool:
        return self.branch == self.target

    def save(self, repo: Repo, written: Sequence[Escape | Rule], removed: Sequence[Escape | Rule] = ()) -> None:
        """Change the worktree's ledger, and stage that so that `git commit -a` takes it along."""
        assert self.worktree
        root = self.worktree.path
        paths = [store.path_of(item) for item in (*written, *removed)]
        _keep_copies(repo, {path: (root / path).read_bytes() for path in paths if (root / path).is_file()})
        for item in written:
            store.write(root, item)
        for path in map(store.path_of, removed):
            files.remove(root / path, within=root)
            progress.say(f"Removed {path}. `git show {REPLACED}:{path}` still shows it.")
        self.worktree.git.run("update-index", "--add", "--remove", "-z", "--stdin", input=nul_joined(paths))


def _keep_copies(repo: Repo, contents: dict[str, bytes]) -> None:
    """Someone may have edited these by hand."""
    if contents:
        with locks.hold(repo.lock("refs")):
            last = repo.ref(REPLACED)
            entries = {path: trees.Entry("100644", trees.blob(repo, data)) for path, data in contents.items()}
            tree = trees.with_entries(repo, last or EMPTY, entries)
            refs.write(repo, REPLACED, repo.scratch_commit(tree, *filter(None, [last])))


def is_inherited(repo: Repo, task: Task | None, path: str) -> bool:
    """Whether a file is the work of another task, on which this one is stacked."""
    if not task or not trees.entries(repo, task.start, path):
        return False
    others = ((other.start, repo.branch(other.branch)) for other in tasks.ready(repo) if other.id != task.id)
    return any(
        head and trees.entries(repo, head, path) and not trees.entries(repo, start, path) for start, head in others
    )


def require_worktree(repo: Repo) -> Worktree:
    worktree = worktrees.current(repo)
    if not worktree:
        raise UsageError("bad-usage", "There is no worktree here. Run this in a task's.", "git loop start my-task")
    return worktree


def here(repo: Repo, target: str | None = None) -> Work:
    worktree = require_worktree(repo)
    targets.choose(repo, target)
    return _work(repo, worktree.branch, repo.require("HEAD"), worktree, target)


def named(repo: Repo, name: str, target: str | None = None) -> Work:
    ref = lookup.resolve(repo, name)
    head = repo.ref(ref) if ref else None
    if not ref or not head:
        raise lookup.unknown_branch(repo, name)
    branch = lookup.branch_of(repo, ref)
    worktree = next((each for each in worktrees.using(repo, branch) if each.exists), None)
    return _work(repo, branch, head, worktree, target)


def task_of(repo: Repo, branch: str | None) -> Task | None:
    return tasks.of_ref(repo, f"refs/heads/{branch}") if branch else None


def _work(repo: Repo, branch: str | None, head: str, worktree: Worktree | None, target: str | None) -> Work:
    task = task_of(repo, branch)
    target = targets.choose(repo, target or (task.target if task else None))
    tip = targets.followed(repo, target)
    tree = repo.tree(head)
    merging = None
    if worktree:
        tree = snapshot.working_trees(worktree, worktree.git, tree)[1]
        merging = worktree.parked("MERGE_HEAD")
    # What is being merged in is not this work.
    base = repo.merge_base(tip, repo.scratch_commit(tree, head, merging) if merging else head)
    return Work(branch, task, target, tip, base or head, head, tree, worktree)
