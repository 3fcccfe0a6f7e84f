"""What has become of a branch's work on the target: landed, squashed, or reverted again.

Ancestry alone can't tell. After a revert git still counts the branch as merged; after a squash it never does; and a
branch that merely began after a landing has that landing's commits as ancestors too.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain, pairwise
from typing import NamedTuple

from gitloop.git import reflogs, revert_message
from gitloop.git.reflogs import Position
from gitloop.git.repo import Repo, is_head
from gitloop.receipts import history, index
from gitloop.receipts.fingerprint import commits_making, fingerprints
from gitloop.receipts.located import Form
from gitloop.receipts.record import Receipt
from gitloop.receipts.store import Receipts
from gitloop.tasks import markers
from gitloop.tasks.record import Parent, Task

RESTORES = "Gitloop-Restores"
_ANNOUNCED = re.compile(f"{revert_message.WORDS}|^{RESTORES}: ", re.MULTILINE)
_RESTORING = re.compile(rf"^{RESTORES}: (\w+)(?: up to (\w+))?", re.MULTILINE)
_ANNOUNCING = ("-E", f"--grep={_ANNOUNCED.pattern}")
_RESET = re.compile(r"(?:reset: moving|branch: Reset) to (?!\w*HEAD|@)")


class Revert(NamedTuple):
    commit: str
    patch: str  # the commit whose change is the revert alone; a squash may hold other work too
    head: str | None  # the branch as it was when the reverted work landed
    partial: bool = False  # it reverted another branch's landing, of which this branch's work was a part

    @property
    def trailer(self) -> str:
        whole = f"{RESTORES}: {self.commit}"
        return f"{whole} up to {self.head}" if self.partial else whole


class Lineage(NamedTuple):
    landings: list[Receipt]
    reverts: list[Revert]  # those still in force, newest first
    has_arrived: bool  # some commit made on the branch is on the target
    reflog: list[Position]  # newest first
    # Commits that the branch holds, whose work is on the target in another form: by the landing that put it there.
    copied: Mapping[str, str] = {}
    left_out: frozenset[str] = frozenset()  # commits that it has or had, and that are not its own: see gate/own/


NOTHING = Lineage([], [], False, [])


def trace(repo: Repo, ref: str, head: str, tip: str, task: Task | None) -> Lineage:
    reflog = reflog_of(repo, ref)
    # A branch that is pushed to a bare repository has no reflog. Its name is then all that ties it to its past.
    namesake = None if reflog or task else _last_landing_named(repo, ref.removeprefix("refs/heads/"), tip)
    oldest = _floor(repo, head, tip, reflog, task, namesake)
    if oldest in (None, tip):
        return Lineage([], [], False, reflog)
    since = f"^{oldest}^@"
    on_target = repo.commits("--topo-order", tip, since)
    receipts = Receipts(repo)
    moves = [stored.receipt for commit in on_target if (stored := receipts.move_at(commit))]
    if not {oldest, *(commit for move in moves for commit in move.covers)}.issuperset(on_target):
        copies = history.copies(repo, tip, since, target=task.target if task else None)
        moves += [each.receipt for each in copies if each.form is Form.COPY]
    # A fast-forward can push the target's own line aside, but its receipts still mark it.
    trunk = repo.commits("--first-parent", *_tips([tip, *(move.commit for move in moves)], repo), since)
    tips = {head, *(step.commit for step in reflog)}
    # The branch's own commits: those off the target's line, and those that its reflog shows it making.
    unlanded = repo.ahead(tips, tip)
    beside = {*on_target, *unlanded} - set(trunk)
    own = {commit for each in tips for commit in repo.first_parents(each, beside)} | set(made(repo, reflog))
    landings = [
        move
        for move in moves
        if move.kind == "landing" and (move.head in own or move == namesake or (task and move.task == task.id))
    ]
    work: dict[str, str | None] = dict.fromkeys(own - {oldest})
    merges = ((commit, repo.parents(commit)[1]) for commit in repo.commits("--merges", tip, since))
    work |= {commit: merged for commit, merged in merges if merged in own}
    for landing in landings:
        work |= dict.fromkeys(landing.covers)
        work[landing.commit] = landing.head if repo.has(landing.head) else None
    carriers = {}
    for move in moves:
        part = [commit for commit in move.commits if commit in own and commit != oldest]
        if part and move.kind == "landing" and move not in landings:
            work[move.commit] = part[0]
            below = [commit for commit in _rewritten(repo, task, moves, tip) if repo.contains(part[0], commit)]
            before = next((each for each in reversed(below) if each != part[0]), None)
            before = before or repo.merge_base(move.base, part[0]) or move.base
            carriers[move.commit] = repo.scratch_commit(before, part[0])
    arrived = bool(landings) or not (own - {oldest}).isdisjoint(on_target)
    # What the branch itself undid, in a commit or in a landing, was meant to go.
    mine = own | {commit for landing in landings for commit in (landing.commit, *landing.rebased)}
    # The target's part of the search is the same for every task, and mostly finds nothing.
    said = repo.commits(*_ANNOUNCING, tip, since) or any(announces_a_revert(repo, commit) for commit in unlanded)
    reverts = _standing(repo, [tip, head, since], work, mine, landings, carriers) if landings or (said and own) else []
    return Lineage(landings, reverts, arrived, reflog, _copied(repo, head, tip, task, moves, unlanded))


def _copied(
    repo: Repo, head: str, tip: str, task: Task | None, moves: list[Receipt], unlanded: list[str]
) -> dict[str, str]:
    """After a squash or a rebase, git no longer sees that the target has the work that this branch is stacked on."""
    held = set(repo.ahead([head], tip)) if moves and unlanded else set()
    found: dict[str, str] = {}
    for landing in (move for move in moves if move.kind == "landing"):
        newest = next((commit for commit in landing.commits if commit in held), None)
        if newest and newest not in found and not reverted_by(repo, landing, tip):
            found[newest] = landing.commit
    for parent, landing in _rewritten(repo, task, moves, tip).values():
        # All of a commit's history counts as landed with it, so what lies under the parent must have landed too.
        has_landed_below = (
            parent.start not in held or parent.start in found or repo.contains(landing.head, parent.start)
        )
        if parent.head in held and has_landed_below:
            found[parent.head] = landing.commit
    return found


def _rewritten(repo: Repo, task: Task | None, moves: list[Receipt], tip: str) -> dict[str, tuple[Parent, Receipt]]:
    """The tasks under this one that have landed in another form, lowest first, by the commit that it has of each."""
    found = {}
    for parent in task.parent.stack() if task and task.parent else ():
        landing = next((each for each in moves if _is_rewritten_in(repo, parent, each)), None)
        if landing and not reverted_by(repo, landing, tip):
            found[parent.head] = parent, landing
    return found


def _is_rewritten_in(repo: Repo, parent: Parent, landing: Receipt) -> bool:
    """Whether this is the parent's landing, and it had been amended or rebased since the child began."""
    is_its_landing = landing.kind == "landing" and landing.task == parent.id and landing.at > parent.at
    if not is_its_landing or not repo.has(landing.head):
        return False
    return not repo.contains(landing.head, parent.head) and not repo.contains(parent.head, landing.head)


def announces_a_revert(repo: Repo, commit: str) -> bool:
    """Or the undoing of one."""
    return bool(_ANNOUNCED.search(repo.message(commit)))


def with_trailers(subject: str, reverts: list[Revert]) -> str:
    """The message of a commit that undoes these reverts."""
    return "\n".join([subject, "", *(revert.trailer for revert in reverts), ""])


def restore_trailers(repo: Repo, commits: Iterable[str]) -> list[str]:
    """Those in the messages of these commits."""
    return list(dict.fromkeys(each[0] for commit in commits for each in _RESTORING.finditer(repo.message(commit))))


def restored_by(repo: Repo, commits: Iterable[str]) -> list[str]:
    """The reverts that those trailers name."""
    return [trailer.split()[1] for trailer in restore_trailers(repo, commits)]


def restored_on_both(repo: Repo, head: str, tip: str) -> list[Revert]:
    """Reverts that the branch has undone, and the target too, each by a commit of its own."""
    ours = restore_trailers(repo, repo.ahead([head], tip))
    theirs = restore_trailers(repo, repo.commits(*_ANNOUNCING, tip, f"^{head}")) if ours else []
    commits = (trailer.split()[1] for trailer in ours if trailer in theirs)
    return [Revert(each, each, None) for each in commits if repo.is_commit(each) and repo.contains(head, each)]


def floor(repo: Repo, ref: str, head: str, tip: str) -> str | None:
    """A commit of the target from before any of the work of a branch that is no task's."""
    return _floor(repo, head, tip, reflog_of(repo, ref), None, None)


def reverted_by(repo: Repo, landing: Receipt, tip: str) -> str | None:
    found = _standing(repo, [tip, f"^{landing.commit}"], {landing.commit: None}, (), [landing], {})
    return found[0].commit if found else None


def beginning(repo: Repo, task: Task, tip: str) -> str:
    """Where the task's present work began. Resetting it to the target starts again, so that older work stays out."""
    worktree = markers.worktree_of(repo, task)
    # Only HEAD's reflog shows a reset that didn't move the branch.
    steps = reflogs.read(repo, worktree.head_ref if worktree else task.ref)
    return _last_restart(repo, steps, tip) or task.base


def reflog_of(repo: Repo, ref: str) -> list[Position]:
    """A detached HEAD's present work began when it was last checked out."""
    steps = reflogs.read(repo, ref)
    checkouts = (place for place, step in enumerate(steps) if is_head(ref) and step.action.startswith("checkout:"))
    return steps[: next(checkouts, len(steps)) + 1]


def _last_restart(repo: Repo, reflog: list[Position], tip: str) -> str | None:
    resets = (step.commit for step in reflog if _RESET.match(step.action))
    return next((commit for commit in resets if repo.contains(tip, commit)), None)


def _last_landing_named(repo: Repo, name: str, tip: str) -> Receipt | None:
    """Of the recent ones. Beyond those, the same name is taken for other work."""
    moves = (found.receipt for _, found in history.recent(repo, tip) if found)
    names = (name, f"refs/heads/{name}")
    return next((move for move in moves if move.kind == "landing" and not move.task and move.name in names), None)


def _tips(commits: list[str], repo: Repo) -> list[str]:
    """Leaves out those that are the first parent of another, to keep the command line short."""
    return sorted(set(commits) - {parent for commit in commits for parent in repo.parents(commit)[:1]})


def _floor(
    repo: Repo, head: str, tip: str, reflog: list[Position], task: Task | None, namesake: Receipt | None
) -> str | None:
    """A commit of the target from before any of the branch's work."""
    if task and repo.has(task.base):
        return repo.merge_base(tip, head, beginning(repo, task, tip))
    without_reflog = namesake.base if namesake else head
    oldest = _last_restart(repo, reflog, tip) or (reflog[-1].commit if reflog else without_reflog)
    unlanded = list(repo.first_parents(head, set(repo.ahead([head], tip))))
    return repo.merge_base(tip, head, oldest, *unlanded[-1:])


def made(repo: Repo, reflog: list[Position]) -> Iterator[str]:
    subjects = set()
    for step in reversed(reflog):
        if step.action.startswith(("commit", "cherry-pick", "revert", "am:")):
            subjects.add(repo.subject(step.commit))
            yield step.commit
        elif step.action.startswith("rebase") and repo.subject(step.commit) in subjects:
            yield step.commit


def _standing(
    repo: Repo,
    selection: list[str],
    work: dict[str, str | None],
    own: Collection[str],
    landings: list[Receipt],
    carriers: dict[str, str],
) -> list[Revert]:
    """The commits in `selection` that revert some of `work`, and that nothing has undone since.

    `carriers` are others' landings that brought some of it along, each with a made-up revert of just that part.
    """
    unannounced = dict(pair for landing in landings for pair in _silent_reverts(repo, landing, selection[0]))
    announced = set(repo.commits(*_ANNOUNCING, *selection))
    if not announced and not unannounced:
        return []
    work = dict(work)
    standing = dict[str, Revert]()
    brought_back: dict[str, list[Revert]] = {}  # by the landings of others that are stacked on the work
    for commit in repo.commits("--topo-order", "--reverse", *selection):
        if commit not in announced and commit not in unannounced:
            continue
        message = repo.message(commit)
        for named, part in _RESTORING.findall(message):
            restored = _present(repo, named, selection[0], standing)
            if restored in standing and (not part or (standing[restored].partial and part == standing[restored].head)):
                brought_back.setdefault(commit, []).append(standing.pop(restored))
            elif len(repo.parents(commit)) > 1:  # a landing repeats the trailer of the commit that it merges
                inside = [each for reverts in brought_back.values() for each in reverts if each.commit == restored]
                brought_back.setdefault(commit, []).extend(inside[-1:])
        if len(repo.parents(commit)) != 1:
            continue  # the merge that lands a revert may quote its message
        said = revert_message.commits_in(message)
        named = [_present(repo, each, selection[0], [*standing, *work]) for each in said]
        names = tuple(filter(None, [*named, unannounced.get(commit)]))
        undone = [revert for revert in standing if revert.startswith(names)]
        if undone:
            work[commit] = [standing.pop(revert) for revert in undone][-1].head
        elif hit := next((each for each in work if each.startswith(names)), None):
            patch = carriers.get(hit) or _patch(repo, commit, hit)
            if commit not in own and patch not in own:
                standing[commit] = Revert(commit, patch, work[hit], partial=hit in carriers)
        elif commit not in own:
            standing |= {each.commit: each for by in brought_back if by.startswith(names) for each in brought_back[by]}
    return list(reversed(standing.values()))


def _present(repo: Repo, name: str, tip: str, among: Collection[str]) -> str:
    """A message goes on naming a commit after a rebase has replaced that with a copy."""
    is_here = repo.is_commit(name)
    if not among or any(each.startswith(name) for each in among) or (is_here and repo.contains(tip, name)):
        return name
    key = index.authorship(repo, name) if is_here else None
    alike = (each for each in among if key and repo.is_commit(each) and index.authorship(repo, each) == key)
    landings = (each.commit for each in history.copies(repo, tip) if each.noted_on.startswith(name))
    return next(chain(landings, alike), name)


def _patch(repo: Repo, revert: str, reverted: str) -> str:
    landing = Receipts(repo).move_at(revert)
    squashed = filter(repo.has, landing.receipt.commits if landing else ())
    for commit in squashed:
        if reverted.startswith(tuple(revert_message.commits_in(repo.message(commit)))):
            return commit
    return revert


def _silent_reverts(repo: Repo, landing: Receipt, tip: str) -> Iterator[tuple[str, str]]:
    """Commits that are the exact inverse of a landing, whatever their message says."""
    if not repo.has(landing.base) or tip == landing.commit:
        return
    change = fingerprints(repo, landing.base, landing.commit)
    for commit in commits_making(repo, change, "--no-merges", tip, f"^{landing.commit}", backwards=True):
        yield commit, landing.commit


def arrival(repo: Repo, revert: str, reflog: list[Position]) -> tuple[str, str] | None:
    """The branch just before and just after it took a revert in."""
    for step, earlier in pairwise(reflog):
        if not repo.contains(step.commit, revert):
            return None
        if not repo.contains(earlier.commit, revert):
            return earlier.commit, step.commit
    return None
