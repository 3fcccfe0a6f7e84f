"""A task's record, and its worktree."""

import json
import os
import re
from itertools import count
from pathlib import Path
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from gitloop import files
from gitloop.errors import Blocked, UsageError, command, did_you_mean
from gitloop.execution.site import HERE, Site
from gitloop.files import Manifest
from gitloop.git import worktrees
from gitloop.git.refs import Store
from gitloop.git.repo import Repo, is_head
from gitloop.git.worktrees import Worktree
from gitloop.policy.config import Check, Config
from gitloop.policy.isolation import MODES, Isolation, Mode, as_table
from gitloop.policy.values import Command, composed
from gitloop.process import locks
from gitloop.receipts.record import Approval, Claimed, Contest, RunPlace, Worker
from gitloop.records import Record

BRANCHES = "loop/"
NAME_RULE = "a letter or digit, then those or . _ + - (no slash, no .., no final . or .lock)"


class Assignment(Struct, kw_only=True):
    """What a plan asks of a task. It binds whoever lands the task, the run or a person."""

    place: RunPlace
    writes: list[str] = []
    checks: list[Command] = []
    approved: list[str] = []
    allow_empty: bool = False
    fix: bool = False
    reviewer: str | None = None
    purpose: str = ""  # the goal and the prompt, for that reviewer
    contest: Contest | None = None
    attempt: int | None = None
    worker: Worker = field(default_factory=Worker)
    claimed: Claimed | None = None
    site: Site = HERE  # the run's
    worker_isolation: Isolation | None = None  # for its setup. None for a person's task

    @property
    def is_isolated(self) -> bool:
        return as_table(self.worker_isolation).mode != "worktree"

    @property
    def is_for_a_node(self) -> bool:
        """Then its setup runs there."""
        return bool(self.worker_isolation and self.site.cluster)

    def acceptance(self, config: Config) -> dict[str, Check]:
        """They run the work's code as the policy's checks do, so they are isolated like the strictest of those."""
        asked = (check.isolation for check in config.checks.values())
        strictest = max(asked, key=lambda each: MODES.index(as_table(each).mode), default=None)
        if any(config.isolation(check.isolation, None).network is False for check in config.checks.values()):
            strictest = replace(as_table(strictest), network=False)
        return {f"acceptance/{number}": Check(run, isolation=strictest) for number, run in enumerate(self.checks, 1)}


class Parent(Struct, frozen=True):
    """The task that another is stacked on, as it was at that time."""

    id: str
    name: str
    at: str
    start: str  # its own work lay between these two commits
    head: str
    parent: "Parent | None" = None

    def stack(self) -> "list[Parent]":
        """From the lowest task up to this one."""
        return [*(self.parent.stack() if self.parent else []), self]


class Task(Record, kw_only=True):
    kind: str = "task"
    name: str
    target: str
    base: str  # the newest commit of the target that it began with
    start: str
    port: int
    intent: str | None = None
    fix: bool = False
    assignment: Assignment | None = None
    state: Literal["starting", "ready", "removing"] = "starting"
    saved: str | None = None  # while removing: where its work went
    other_branch: str | None = None  # if it is not loop/NAME
    found_branch: bool = False  # while starting: the branch was there before, so an undo leaves it
    is_trusted: bool = True  # otherwise neither setup nor teardown may run on its files
    parent: Parent | None = None

    @property
    def branch(self) -> str:
        return self.other_branch or BRANCHES + self.name

    @property
    def ref(self) -> str:
        return f"refs/heads/{self.branch}"

    @property
    def least_isolation(self) -> Mode | None:
        """For its checks, whoever lands it."""
        return self.assignment.site.isolation if self.assignment else None

    @property
    def needs_origin(self) -> bool:
        return self.fix or bool(self.assignment and self.assignment.fix)


class Verdict(Record, kw_only=True):
    """The last that `check` or `land` said of a branch."""

    kind: str = "verdict"
    head: str
    base: str
    outcome: str
    code: str | None
    receipt: str | None = None
    reviewer: str | None = None
    approvals: list[Approval] = []  # given, and not yet used by a landing
    name: str = ""
    target: str = ""
    reason: str = ""
    options: list[str] = []  # of that `land`
    hold: Approval | None = None  # set if a landing waits for an approval
    holds: list[Approval] = []  # all that `land` or `check` has shown


TASKS = Store("tasks", Task)
VERDICTS = Store("verdicts", Verdict)
AUDITS = "refs/gitloop/surface/"  # by the same keys as verdicts


def verdict_key(branch: str) -> str:
    """Flat, because the verdict of a deleted branch `a` must not stand in the way of one for `a/b`."""
    return branch.replace("%", "%25").replace("/", "%2F")


def is_valid_name(name: str) -> bool:
    return (
        bool(re.fullmatch(r"[^\W_][\w.+-]*", composed(name)))
        and not re.search(r"\.\.|\.$|\.lock$", name)
        and len(name.encode()) <= 100
    )


def nearest_name(name: str) -> str:
    if is_valid_name(name):
        return name
    nearest = re.sub(r"[\W_]+", "-", name.removeprefix(BRANCHES)).strip("-")[:40].strip("-")
    return nearest if is_valid_name(nearest) else "my-task"


def free_name(repo: Repo, name: str, own_branch: str | None = None) -> str:
    """`name`, or NAME-2 and so on: one that means no task, and no branch but `own_branch`."""

    def is_free(choice: str) -> bool:
        branches = {choice, BRANCHES + choice} - {own_branch}
        return not TASKS.get(repo, choice) and not any(repo.branch(each) for each in branches if each)

    return next(filter(is_free, (name if number == 1 else f"{name}-{number}" for number in count(1))))


def validate_name(name: str) -> None:
    if not is_valid_name(name):
        rule = f"start with {NAME_RULE}, and have at most 100 bytes"
        raise UsageError(
            "bad-name",
            f"{name!r} can't be a task's name, which becomes a branch and a folder. It must {rule}.",
            command("git", "loop", "start", nearest_name(name)),
        )


def _get(repo: Repo, name: str) -> Task | None:
    task = TASKS.get(repo, name)
    return task if task and task.state == "ready" else None


def find(repo: Repo, name: str) -> Task | None:
    """By its name, or by its branch's."""
    return _get(repo, name) or of_ref(repo, f"refs/heads/{name}")


def of_ref(repo: Repo, ref: str) -> Task | None:
    """The task whose branch has this full name."""
    if not ref.startswith("refs/heads/"):
        return None
    usual = _get(repo, ref.removeprefix(f"refs/heads/{BRANCHES}"))
    if usual and usual.ref == ref:
        return usual
    return next((task for task in ready(repo) if task.ref == ref), None)


def branch_named(repo: Repo, name: str) -> str:
    """The branch of the task, or the one that such a task would get."""
    task = _get(repo, name)
    return task.branch if task else BRANCHES + name


def resolve(repo: Repo, name: str) -> str | None:
    """The full ref that a user means by `name`: a task's, a local or a remote-tracking branch, or a worktree's."""
    task = find(repo, name)
    if task:
        return task.ref
    choices = [f"refs/heads/{name}", f"refs/remotes/{name}"]
    if name.startswith(("refs/heads/", "refs/remotes/")) or is_head(name):
        choices.insert(0, name)
    branch = next((ref for ref in choices if repo.ref(ref)), None)
    if branch:
        return branch
    worktree = worktree_named(repo, name)
    return ref_in(repo, worktree) if worktree else None


def worktree_named(repo: Repo, name: str) -> Worktree | None:
    """By its path, or by git's name for it, which is its folder's as a rule."""
    every = [each for each in worktrees.every(repo) if each.exists and not each.is_gate]
    by_path = (each for each in every if name and os.path.isdir(name) and each.path.samefile(name))
    by_name = (each for each in every if name == _short_head(each.head_ref))
    return next(by_path, None) or next(by_name, None)


def _short_head(ref: str) -> str:
    return ref.removeprefix("worktrees/").removesuffix("/HEAD")


def in_worktree(repo: Repo, worktree: Worktree) -> Task | None:
    """The task that it was made for, or adopted as."""
    marked = {path.name for path in worktree.git_dir.glob("gitloop-task-*.json")}
    return next((task for task in ready(repo) if _marker_name(task) in marked), None) if marked else None


def ref_in(repo: Repo, worktree: Worktree) -> str:
    """A task's worktree stands for the task, even while it has left the task's branch."""
    task = in_worktree(repo, worktree)
    return task.ref if task else worktree.ref


def name_of(repo: Repo, ref: str) -> str:
    """The shortest name that means this ref and no other."""
    task = of_ref(repo, ref)
    return task.name if task else short_name(repo, ref)


def short_name(repo: Repo, ref: str) -> str:
    """The same, for a ref that is no task's."""
    short = _short_head(ref) if is_head(ref) else re.sub("^refs/(heads|remotes)/", "", ref)
    if _get(repo, short):
        return ref
    if ref.startswith("refs/heads/") and not short.startswith("refs/") and not is_head(short):
        return short
    return short if resolve(repo, short) in (ref, None) else ref


def branch_of(repo: Repo, ref: str) -> str:
    """Its short name, unless it is a remote-tracking branch that a local one hides. Verdicts are kept under this."""
    short = re.sub("^refs/(heads|remotes)/", "", ref)
    return ref if ref.startswith("refs/remotes/") and repo.branch(short) else short


def require(repo: Repo, name: str) -> Task:
    task = find(repo, name)
    if task:
        return task
    ref = resolve(repo, name)
    task = of_ref(repo, ref) if ref else None
    if task:
        return task
    if ref and any(worktree.ref == ref for worktree in worktrees.linked(repo)):
        message = f'"{name}" is a worktree that gitloop didn\'t make. Make it a task first.'
        raise UsageError("unknown-task", message, command("git", "loop", "adopt", name))
    raise UsageError(
        "unknown-task", f'There is no task "{name}"{did_you_mean(name, TASKS.all(repo))}.', "git loop status"
    )


def unknown_branch(repo: Repo, name: str) -> UsageError:
    near = did_you_mean(name, [*TASKS.all(repo), *repo.refs("refs/heads/")])
    return UsageError("unknown-branch", f'There is no task or branch "{name}"{near}.', "git loop status")


def ready(repo: Repo) -> list[Task]:
    return sorted((task for task in TASKS.all(repo).values() if task.state == "ready"), key=lambda task: task.at)


def save(repo: Repo, task: Task) -> None:
    TASKS.put(repo, task.name, task, keeps=task.start)


def lock(repo: Repo, name: str) -> Path:
    return repo.lock(f"task-{name}")


def _marker(worktree: Worktree, task: Task) -> Path:
    # In git's own folder for the worktree, so it follows `git worktree move` and needs no path in the record.
    return worktree.git_dir / _marker_name(task)


def _marker_name(task: Task) -> str:
    return f"gitloop-task-{task.id}.json"


def marked_id(worktree: Worktree) -> str | None:
    """The id of the task that it was made for."""
    return next((path.stem.rpartition("-")[2] for path in worktree.git_dir.glob("gitloop-task-*.json")), None)


def registered_worktree(repo: Repo, task: Task) -> Worktree | None:
    """Its folder may be gone, or be another repository's."""
    usual = worktrees.registration(repo.common / "worktrees" / task.name)  # git names it after its folder
    if usual and _marker(usual, task).exists():
        return usual
    markers = (repo.common / "worktrees").glob(f"*/{_marker_name(task)}")
    return next(filter(None, (worktrees.registration(marker.parent) for marker in markers)), None)


def worktree_of(repo: Repo, task: Task) -> Worktree | None:
    worktree = registered_worktree(repo, task)
    return worktree if worktree and worktree.exists else None


def mark(worktree: Worktree, task: Task, made: Manifest) -> None:
    files.write_atomically(_marker(worktree, task), json.dumps(made).encode())


def provisioned(worktree: Worktree, task: Task) -> Manifest:
    """What `copy` and `setup` made."""
    made: Manifest = json.loads(_marker(worktree, task).read_bytes())
    return made


def work_lock(repo: Repo, name: str) -> Path:
    """Held for as long as any process of a run may be at work in the task."""
    return repo.lock(f"work-{name}")


def is_worked_on(repo: Repo, name: str) -> bool:
    return locks.is_taken(work_lock(repo, name))


def refuse_if_worked_on(repo: Repo, task: Task) -> None:
    if task.assignment and is_worked_on(repo, task.name):
        place = task.assignment.place
        message = f"Run {place.id} is at work on {task.name}. Block the task in that run first."
        raise Blocked("task-busy", message, command("git", "loop", "block", place.task, "--run", place.id))
