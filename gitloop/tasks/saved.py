"""What a removed task leaves: its work under a ref, and its ignored files in a folder outside git."""

from msgspec.structs import replace

from gitloop.git import keeping, lfs, reflogs, refs, sparse, worktree_files
from gitloop.git.cli import Git
from gitloop.git.refs import Store
from gitloop.git.repo import Repo
from gitloop.git.snapshot import working_trees
from gitloop.git.sparse import Sparse
from gitloop.git.worktrees import Worktree
from gitloop.records import Record, now
from gitloop.tasks import lineage, record, renames
from gitloop.tasks.record import Task


class Saved(Record, kw_only=True):
    kind: str = "saved"
    task: Task
    reason: str  # "dropped" or "landed"
    head: str  # the branch
    checked_out: str  # HEAD, which may have left the branch
    index: str  # trees
    worktree: str
    autostash: str | None = None  # edits that an unfinished rebase or merge had set aside
    intended: list[str] = []  # files that are marked with `git add -N`
    earlier: list[str] = []  # commits that only its reflogs led to, as after an amend or a reset
    sparse: Sparse | None = None

    @property
    def key(self) -> str:
        return f"{self.task.name}/{self.id}"

    @property
    def folder_name(self) -> str:
        return f"{self.task.name}-{self.id}"

    def is_clean(self, repo: Repo) -> bool:
        """Whether the branch's commit is all there is."""
        committed = self.index == self.worktree == repo.tree(self.head)
        return committed and self.checked_out == self.head and not self.autostash and not self.earlier


SAVED = Store("saved", Saved)


def snapshot(repo: Repo, task: Task, worktree: Worktree | None, reason: str) -> tuple[Saved, str]:
    """The record, and one commit that holds the working files and leads to all the rest.

    Of a worktree whose folder is gone, git still has the HEAD and the index.
    """
    head = checked_out = repo.branch(task.branch) or task.start
    index = work = repo.tree(head)
    merging = autostash = None
    intended = []
    visited = [entry.commit for entry in reflogs.read(repo, task.ref)]
    if worktree:
        git = worktree.git if worktree.exists else Git.without_worktree(worktree.git_dir)
        checked_out = git.text("rev-parse", "-q", "--verify", "HEAD", check=False) or head
        merging = worktree.parked("MERGE_HEAD")
        autostash = worktree.autostash
        visited += [entry.commit for entry in reflogs.read(repo, worktree.head_ref)]
        visited += filter(None, [worktree.parked("ORIG_HEAD"), *_own_refs(repo, worktree, git)])
        index = work = repo.tree(checked_out)
        if not worktree.exists or worktree_files.modified(worktree) or worktree_files.unwatched(git):
            index, work = working_trees(worktree, git, index)
            intended = git.fields("diff", "-z", "--name-only", "--no-renames", "--diff-filter=A", check=False)
    tip = repo.branch(task.target)
    if tip:  # the reflog that shows this goes with the branch
        task = replace(task, base=lineage.beginning(repo, task, tip))
    at = now(each.at for each in SAVED.all(repo, f"{task.name}/").values())
    saved = Saved(
        at=at,
        task=task,
        reason=reason,
        head=head,
        checked_out=checked_out,
        index=index,
        worktree=work,
        autostash=autostash,
        intended=intended,
        earlier=_only_reached_from(repo, visited, [head, checked_out, *filter(None, [tip])]),
        sparse=sparse.of(worktree) if worktree else None,
    )
    return saved, commit_for(repo, saved, merging)


def _own_refs(repo: Repo, worktree: Worktree, git: Git) -> list[str]:
    """The commits of the refs that go with a worktree, such as those of a bisection."""
    if not repo.has_reftable and not any(worktree.git_dir.glob("refs/*")):
        return []
    return git.words("rev-list", "--no-walk", *(f"--glob=refs/{name}" for name in ("worktree", "bisect", "rewritten")))


def _only_reached_from(repo: Repo, commits: list[str], safe: list[str]) -> list[str]:
    """The fewest of `commits` that lead to all which the `safe` ones lack, oldest first."""
    others = [commit for commit in dict.fromkeys(commits) if commit not in safe and repo.is_commit(commit)]
    lacking = repo.ahead(others, *safe) if others else []
    parents = {parent for commit in lacking for parent in repo.parents(commit)}
    return [commit for commit in reversed(lacking) if commit not in parents]


def commit_for(repo: Repo, work: Saved, also: str | None = None) -> str:
    if work.is_clean(repo):
        return work.head
    staged = repo.scratch_commit(work.index, work.checked_out, message=f"Staged in {work.task.name}")
    parents = filter(None, (work.checked_out, staged, work.head, also, work.autostash, *work.earlier))
    return repo.scratch_commit(work.worktree, *parents, message=f"Uncommitted work in {work.task.name}")


def save(repo: Repo, task: Task, worktree: Worktree | None, reason: str) -> Saved:
    """When this returns, no `git gc` can take the work."""

    def write() -> Saved:
        work, commit = snapshot(repo, task, worktree, reason)
        tip = repo.branch(task.target)
        known = [tip] if tip else []
        if reason == "landed" and tip and repo.contains(tip, commit):
            SAVED.put(repo, work.key, work, keeps=commit)
        else:
            SAVED.put_and_read_back(repo, work.key, work, keeps=commit, known=known)
            lfs.keep(repo, work.folder_name, commit, known)
        return work

    return refs.despite_gc(repo, write)


def add_later_work(repo: Repo, work: Saved, worktree: Worktree) -> Saved:
    """What was committed or staged while the teardown ran. It comes back in the reflog."""
    later, _ = snapshot(repo, work.task, worktree, work.reason)
    commits = [later.checked_out, *later.earlier]
    if later.index not in (work.index, work.worktree, repo.tree(later.checked_out)):
        commits.append(repo.scratch_commit(later.index, later.checked_out, message="Staged during the teardown"))
    earlier = _only_reached_from(repo, [*work.earlier, *commits], [work.head, work.checked_out])
    if set(earlier) == set(work.earlier):
        return work
    work = replace(work, earlier=earlier)
    before = repo.require(SAVED.prefix + work.key)
    SAVED.put(repo, work.key, work, keeps=commit_for(repo, work, before))
    return work


def forget_duplicates(repo: Repo, work: Saved) -> None:
    """A removal that was killed just after it had saved leaves one."""
    for key, other in SAVED.all(repo, f"{work.task.name}/").items():
        is_same = replace(other, id=work.id, at=work.at, reason=work.reason) == work
        if is_same and key != work.key and not keeping.folder(repo, other.folder_name).exists():
            SAVED.delete(repo, key)


def newest(repo: Repo, name: str) -> Saved | None:
    """By its task's name, or else by its branch's."""
    every = SAVED.all(repo).values()
    named = [work for work in every if work.task.name == name] or [work for work in every if work.task.branch == name]
    return max(named, key=lambda work: work.at, default=None)


def holds_nothing(repo: Repo, work: Saved) -> bool:
    """Whether all of a landed task is on its target. A dropped one can always be restored."""
    tip = repo.branch(renames.target_of(repo, work.task))
    on_target = tip is not None and repo.contains(tip, work.head) and work.is_clean(repo)
    return work.reason == "landed" and on_target and not keeping.folder(repo, work.folder_name).exists()


def forget_empty(repo: Repo) -> None:
    for key, work in SAVED.all(repo).items():
        if not record.TASKS.get(repo, work.task.name) and holds_nothing(repo, work):
            SAVED.delete(repo, key)
    # By the refs' names, so that one which can't be read keeps its files.
    lfs.release_all_but(repo, lambda: {key.replace("/", "-") for key in repo.refs(SAVED.prefix)})
