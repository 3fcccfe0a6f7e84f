"""What is under way. Reads only, and takes none of git's locks."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from gitloop.errors import Blocked, command
from gitloop.gate import codes, holds
from gitloop.gate.codes import Outcome
from gitloop.gate.result import Suspect
from gitloop.git import edits, worktrees
from gitloop.git import target as targets
from gitloop.git.repo import Repo, is_head
from gitloop.landing import red
from gitloop.process.holders import Holder
from gitloop.queue import tickets, unattended
from gitloop.queue.unattended import Unattended
from gitloop.receipts import history
from gitloop.status import pairs
from gitloop.status.pairs import Side
from gitloop.status.survey import Survey
from gitloop.tasks import markers, places, proposals, verdicts
from gitloop.tasks import record as tasks
from gitloop.tasks.places import Place
from gitloop.tasks.proposals import Proposal
from gitloop.tasks.saved import SAVED
from gitloop.tasks.verdicts import Verdict

# Any other rejection is of the commit itself, so landing that again would only repeat it.
_MAY_PASS_AS_IT_IS = (codes.UNCOMMITTED, codes.SURFACE_UNCLASSIFIED, codes.CONFLICT)


class LastVerdict(Struct):
    outcome: str
    code: str | None
    at: str
    current: bool  # the branch has not moved since


class PullRequestStatus(Struct):
    name: str
    state: str  # "open", "merged" or "closed"; or "pushed", if gitloop knows of no pull request
    number: int | None
    url: str | None
    current: bool  # it has the branch's last commit

    @property
    def is_merged(self) -> bool:
        return self.state == "merged" and self.current


class TaskStatus(Struct, kw_only=True):
    """Of a task, or of a worktree that is none. That has no port, and perhaps no branch."""

    name: str
    branch: str | None
    target: str
    path: str | None
    port: int | None = None
    intent: str | None = None
    parent: str | None = None  # the task that it is stacked on, until that is gone
    head: str | None = None
    ahead: int = 0
    behind: int = 0
    dirty: bool = False
    queued: bool = False
    landed: bool = False
    reverted_by: list[str] = []
    verdict: LastVerdict | None = None
    pull_request: PullRequestStatus | None = None
    conflicts_with_target: bool = False
    conflicts: dict[str, list[str]] = {}  # files, by the name of the target or of another task
    problem: str | None = None
    next: str = ""


class HeldChange(Struct):
    name: str
    target: str
    reason: str  # with whatever else stands in its way, such as a failing check
    next: str  # it shows the hold


class RedTarget(Struct):
    """A failure that a pull, or a merge that couldn't be undone, has left on the target."""

    commit: str  # of that pull or merge
    checked: str  # the commit on which it failed last
    current: bool  # the target has not moved since
    check: str | None  # None if the checks could not run
    code: str
    message: str
    output: str
    log: str | None
    ours: list[Suspect]
    theirs: list[Suspect]
    next: str


class Status(Struct):
    target: str
    commit: str
    tasks: list[TaskStatus]
    queue: list[str]
    ungated: list[dict[str, Any]]
    saved: list[dict[str, Any]]
    worktrees: list[TaskStatus]
    queue_holder: Holder | None
    landings: list[Unattended]
    pull_requests: list[PullRequestStatus]  # of branches that have no worktree here, such as a run's
    held: list[HeldChange]  # with or without a worktree. A run shows those of its workers
    red: RedTarget | None


def status(repo: Repo, target: str) -> Status:
    queue = [change.name for change in tickets.unanswered(repo)]
    every = [*(places.of_task(repo, task) for task in tasks.ready(repo)), *places.others(repo, target)]
    rows = _look_at_all(repo, every, queue)
    ungated = [{"commit": commit, "subject": repo.subject(commit)} for commit in history.ungated(repo, target)]
    saved = [
        {"name": work.task.name, "reason": work.reason, "at": work.at, "ref": SAVED.prefix + key}
        for key, work in SAVED.all(repo).items()
    ]
    return Status(
        target=target,
        commit=targets.followed(repo, target),
        tasks=[row for row in rows if row.port is not None],
        queue=queue,
        ungated=ungated,
        saved=saved,
        worktrees=[row for row in rows if row.port is None],
        queue_holder=tickets.holder(repo),
        landings=unattended.recent(repo),
        pull_requests=[
            _pull_request(repo, each, head)
            for each in proposals.PROPOSALS.all(repo).values()
            if (head := repo.branch(each.local_branch)) and all(place.branch != each.local_branch for place in every)
        ],
        held=[_held(repo, each) for each in holds.shown(repo).values() if each.outcome == Outcome.HELD],
        red=red_target(repo, target),
    )


def red_target(repo: Repo, target: str) -> RedTarget | None:
    found = red.standing(repo, target)
    if not found:
        return None
    shown = {name: value for name, value in asdict(found).items() if name in RedTarget.__struct_fields__}
    return RedTarget(**shown, current=found.checked == repo.branch(target), next=red.next_command(repo, target, found))


def _held(repo: Repo, verdict: Verdict) -> HeldChange:
    is_usual = verdict.target == targets.default(repo) or tasks.find(repo, verdict.name)
    check = command("git", "loop", "check", verdict.name, *([] if is_usual else ["--target", verdict.target]))
    return HeldChange(verdict.name, verdict.target, verdict.reason, check)


def _look_at_all(repo: Repo, every: list[Place], queue: list[str]) -> list[TaskStatus]:
    heads = {place.name: repo.ref(place.ref) for place in every}
    surveys = {}
    for target in {place.target for place in every}:
        tip = targets.followed(repo, target) if repo.branch(target) else None
        own = [(place, head) for place in every if place.target == target and (head := heads[place.name])]
        if tip and own:
            surveys[target] = Survey(repo, tip, own)
    names = {place.task.id: place.name for place in every if place.task}

    sides: dict[str, Side | None] = {}

    def look_at(place: Place) -> TaskStatus | None:
        row = _row(place, heads[place.name], names, queue)
        try:
            sides[row.name] = _fill(repo, place, surveys.get(place.target), row)
        except (Blocked, OSError) as error:
            if not repo.ref(place.ref) or (place.task and not tasks.find(repo, place.name)):
                return None  # removed while this looked at it
            row.problem = str(error)
            row.next = "git loop doctor"
        return row

    with ThreadPoolExecutor(min(8, 2 * (os.cpu_count() or 1))) as pool:  # most of the time goes on waiting for git
        rows = list(filter(None, pool.map(look_at, every)))
    for target, survey in surveys.items():
        _note_pairs(survey, [row for row in rows if row.target == target and not row.landed], sides)
    _put_rolled_back_parents_first(rows)
    return rows


def _put_rolled_back_parents_first(rows: list[TaskStatus]) -> None:
    """Landing the child would bring the parent's work back unrepaired."""
    reverted = {row.name: row for row in rows if row.reverted_by}
    for row in reverted.values():
        lowest = row
        while lowest.parent in reverted:
            lowest = reverted[lowest.parent]
        if not row.dirty:
            row.next = lowest.next


def _note_pairs(survey: Survey, unlanded: list[TaskStatus], sides: dict[str, Side | None]) -> None:
    changing = [(row, side) for row in unlanded if (side := sides.get(row.name)) and side.changes]
    rows = [row for row, _ in changing]
    for (first, second), files in pairs.conflicts(survey, [side for _, side in changing]).items():
        rows[first].conflicts[rows[second].name] = rows[second].conflicts[rows[first].name] = files


def _row(place: Place, head: str | None, names: dict[str, str], queue: list[str]) -> TaskStatus:
    row = TaskStatus(
        name=place.name,
        branch=None if is_head(place.ref) else place.branch,
        target=place.target,
        path=str(place.worktree.path) if place.worktree else None,
        head=head,
        queued=place.name in queue,
    )
    if place.task:
        row.port = place.task.port
        row.intent = place.task.intent
        row.parent = names.get(place.task.parent.id) if place.task.parent else None
    return row


def _fill(repo: Repo, place: Place, survey: Survey | None, row: TaskStatus) -> Side | None:
    if not row.head and not place.task:
        row.problem = "it has no commit yet"
        row.next = command("cd", row.path)
        return None
    if not row.head or not survey:
        row.problem = f"the branch {place.target if row.head else place.branch} is gone"
        row.next = command("git", "loop", "check" if row.head else "drop", place.name)
        return None
    _fill_in_worktree(repo, place, row)
    verdict = verdicts.of_branch(repo, place.branch)
    if verdict:
        row.verdict = LastVerdict(verdict.outcome, verdict.code, verdict.at, verdict.head == row.head)
    proposal = proposals.of_task(repo, place.task) if place.task else proposals.of_branch(repo, place.branch)
    row.pull_request = _pull_request(repo, proposal, row.head) if proposal else None
    distance, standing = survey.look_at(place, row.head)
    row.ahead = len(distance.ahead)
    row.behind = distance.behind
    row.landed = standing.landed or bool(row.pull_request and row.pull_request.is_merged)
    row.reverted_by = standing.reverts
    if standing.conflicts is not None:
        row.conflicts_with_target = True
        row.conflicts[place.target] = standing.conflicts
    row.next = _before_landing(repo, row, place.task) or _command_to_land(repo, row, verdict)
    return Side(row.head, distance, standing.changes)


def _pull_request(repo: Repo, proposal: Proposal, head: str) -> PullRequestStatus:
    state = proposals.state_of(repo, proposal)
    return PullRequestStatus(proposal.name, state, proposal.number, proposal.url, proposal.head == head)


def _fill_in_worktree(repo: Repo, place: Place, row: TaskStatus) -> None:
    worktree = place.worktree
    if worktree:
        row.dirty = bool(worktree.ref != place.ref or worktree.operation or edits.uncommitted(worktree))
    elif place.task and (listed := markers.registered_worktree(repo, place.task)) and listed.is_foreign:
        row.problem = "its worktree is another repository's"
        if worktrees.has_broken_link(listed.path):
            row.problem = "its worktree points to a repository that has moved or is gone"
        row.dirty = bool(edits.uncommitted(listed))
    else:
        row.problem = "its worktree is gone"


def _command_to_land(repo: Repo, row: TaskStatus, verdict: Verdict | None) -> str:
    """With the options of its last `land`."""
    flags = [option.split("=", 1) for option in verdict.options] if verdict else []
    pull = row.pull_request
    if ["--push"] in flags or not (pull or repo.setting("loop.remote")):
        options = [word for flag in flags if flag[0] not in ("--target", "--cluster") for word in flag]
        return command("git", "loop", "land", row.name, *options)
    is_waiting = pull and pull.current and pull.state == "open"
    return "git loop status" if is_waiting else command("git", "loop", "propose", row.name)


def _before_landing(repo: Repo, row: TaskStatus, task: tasks.Task | None) -> str | None:
    """The next command, unless the task is ready to land."""
    there = command("cd", row.path)
    verdict = row.verdict if row.verdict and row.verdict.current else None
    if row.queued:
        return "git loop status"
    if row.landed and verdict and verdict.outcome == Outcome.ROLLBACK_FAILED:
        return command("git", "loop", "rollback", row.name)
    if row.landed and row.path and not row.dirty:
        if not task:
            return command("git", "loop", "adopt", row.name)  # then `gc` removes it
        return "git loop gc" if tasks.may_remove_unasked(repo, task) else there
    if not row.path:
        return command("git", "loop", "restore", row.name)
    if row.dirty:
        return f"{there} && git status"
    if row.conflicts_with_target or (verdict and verdict.code == codes.CONFLICT and row.behind):
        return command("git", "loop", "update", row.name)
    if verdict and verdict.code in (codes.UNDOES_LANDINGS, codes.PARENT_CHANGED):
        return command("git", "loop", "update", row.name)
    if verdict and verdict.outcome == Outcome.HELD:
        return command("git", "loop", "check", row.name)  # it shows the hold; only a person may approve
    is_refused = verdict and (verdict.outcome == Outcome.REJECTED or verdict.code == codes.CHECK_FAILED)
    if not row.ahead or (verdict and is_refused and verdict.code not in _MAY_PASS_AS_IT_IS):
        return there
    return None
