"""Which of a branch's commits are its own.

A commit is not the branch's own if the branch has it from a line of work that it was built on: the target as it once
was or as it is elsewhere, another target, or a parent. Such commits are left out. Only a parent's commits come along,
and only while that parent still waits to land with all of them.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from enum import Enum
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from gitloop.errors import listing
from gitloop.git import reflogs, trees
from gitloop.git import target as targets
from gitloop.git.reflogs import Step
from gitloop.git.repo import EMPTY, Repo
from gitloop.receipts.index import authorship
from gitloop.receipts.record import Receipt
from gitloop.receipts.store import Receipts
from gitloop.tasks import lineage, record
from gitloop.tasks.lineage import Lineage, Revert
from gitloop.tasks.record import Parent, Task
from gitloop.tasks.saved import SAVED


class Why(Enum):
    PURGED = "a force-push has taken them off {}"
    LOST = "{} had them, and no longer has"
    ELSEWHERE = "they are on {}"  # the target, as the remote or this clone has it
    OTHER_TARGET = "they belong to {}"
    PARENT_CHANGED = "they are from {}, which has since rewritten or taken out some of its work"
    PARENT_DROPPED = "they are from {}, which was dropped"
    PARENT_LANDED = "they are from {}, which has landed in another form"
    PARENT_ROLLED_BACK = "they are from {}, which was rolled back"


FROM_A_PARENT = (Why.PARENT_CHANGED, Why.PARENT_DROPPED, Why.PARENT_LANDED, Why.PARENT_ROLLED_BACK)


class Source(NamedTuple):
    why: Why
    name: str
    tip: str | None = None  # where that line is now


class Own(NamedTuple):
    history: Lineage  # with `left_out`, and without the reverts of others' work
    whole_history: Lineage
    foreign: Mapping[str, Source]  # of the commits that the branch holds, children first
    is_a_line: bool = False  # it is a long-lived branch, or the merge of one. Its history stays as it is
    doubtful: str | None = None  # a target that it began by merging. Only a person can tell if that is meant to land
    rolled_back: str | None = None  # a parent task that has to be mended and landed first

    def source(self, *whys: Why) -> Source | None:
        return next((source for source in self.foreign.values() if source.why in whys), None)

    def told(self) -> list[str]:
        """One sentence for each source."""
        found = []
        if self.rolled_back:
            found.append(f"the rolled-back work of {self.rolled_back} is left out, until that task lands again")
        for source in dict.fromkeys(self.foreign.values()):
            if source.name == self.rolled_back:
                continue
            commits = listing(commit[:7] for commit, each in self.foreign.items() if each == source)
            found.append(
                f"commits that are not its own are left out ({commits}): {source.why.value.format(source.name)}"
            )
        return found


class _Parent(NamedTuple):
    name: str
    states: list[str]  # commits at which it has been
    head: str | None  # None if it is gone
    task: str | None
    has_landed: bool = False


def trace(repo: Repo, ref: str, head: str, tip: str, target: str, task: Task | None) -> Own:
    return _Branch(repo, ref, head, tip, target, task).own()


def without_purged(repo: Repo, target: str, tip: str) -> str:
    """`tip`; or the remote's, if `tip` still has commits that a force-push took off that."""
    ref = _remote_ref(repo, target)
    now = repo.ref(ref) if ref else None
    shared = (repo.merge_base(tip, commit) for loss in reflogs.losses(repo, ref or "") for commit in loss.left)
    return now if now and any(commit and not repo.contains(now, commit) for commit in shared) else tip


def _remote_ref(repo: Repo, branch: str) -> str | None:
    remote = targets.upstream_remote(repo, branch)
    return f"refs/remotes/{remote}/{branch}" if remote else None


class _Branch:
    def __init__(self, repo: Repo, ref: str, head: str, tip: str, target: str, task: Task | None) -> None:
        self.repo = repo
        self.ref = ref
        self.name = ref.removeprefix("refs/heads/").removeprefix("refs/remotes/")
        self.head = head
        self.tip = tip
        self.target = target
        self.task = task
        self.history = lineage.trace(repo, ref, head, tip, task)
        self.held = repo.ahead([head], tip)
        self.states = [step.commit for step in self.history.reflog]  # newest first
        self.sources: dict[str, Source] = {}
        self.rolled_back: str | None = None

    def own(self) -> Own:
        self._add_purged()
        self._add_the_targets()
        is_a_line, doubtful = self._add_other_targets()
        if self.task and not is_a_line and not doubtful and self.repo.is_commit(self.task.base):
            self._add(Source(Why.LOST, self.task.target), self._below([self.task.base]) - self._made)
        reverts = self._add_parents()
        self._add_copies()
        history = self.history._replace(reverts=reverts, left_out=frozenset(self.sources))
        foreign = {commit: self.sources[commit] for commit in self.held if commit in self.sources}
        return Own(history, self.history, foreign, is_a_line, doubtful, self.rolled_back)

    def _add(self, source: Source, commits: Iterable[str]) -> None:
        for commit in commits:
            self.sources.setdefault(commit, source)

    # What the branch has, and has made.

    @cached_property
    def _ever_held(self) -> set[str]:
        return set(self.repo.ahead({self.head, *self.states}, self.tip))

    def _below(self, states: Collection[str]) -> set[str]:
        """The commits that the branch has ever shared with these, and that the target lacks."""
        states = set(states) - {self.tip}
        shared = self.repo.ahead(states, self.tip) if states else []
        return self._ever_held.intersection(shared) if shared else set()

    @cached_property
    def _began_with(self) -> set[str]:
        return self._below(self.states[-1:])

    @cached_property
    def _made(self) -> set[str]:
        """As its reflog shows, with their rebased copies, and as its own earlier landings show."""
        repo = self.repo
        made = set(lineage.made(repo, self.history.reflog))
        identities = {authorship(repo, commit) for commit in made}
        made |= {each for each in self._ever_held - self._began_with if authorship(repo, each) in identities}
        task = self.task.id if self.task else None
        return made.union(*(each.commits for each in self.history.landings if task and each.task == task))

    def _from_line(self, states: Collection[str], ref: str) -> set[str]:
        """What the branch has from the line at `ref`, without what that line has from the branch."""
        repo = self.repo
        shared = self._below(states)
        if not shared:
            return shared
        moves = reflogs.moves(repo, ref)
        given = (move for move in moves if self._is_merged_by(move))
        brought = {commit for move in given for commit in repo.ahead([move.new], self.tip, *move.left)}
        # What a line has merged lies beside its trunk.
        trunk: set[str] = set()
        within = set(repo.ahead(set(states), self.tip))
        for state in {*states, *(move.new for move in moves)}:
            while state in within and state not in trunk:
                trunk.add(state)
                state = trees.before(repo, state)
        commit = self.head
        while commit in self._ever_held and commit not in trunk:
            brought.add(commit)
            commit = trees.before(repo, commit)
        return shared - brought - self._made

    def _is_merged_by(self, move: Step) -> bool:
        return move.action.startswith((f"merge {self.name}:", f"merge {self.ref}:"))

    # The target.

    @cached_property
    def _other_targets(self) -> list[str]:
        names = (self.task.target if self.task else None, targets.default(self.repo), *self._targets_below())
        return [name for name in dict.fromkeys(names) if name and name != self.target]

    def _targets_below(self) -> Iterator[str]:
        """Those that it was begun or rebased on, as their landings show. `start --from` asks for what it names."""
        receipts = Receipts(self.repo)
        is_started = bool(self.states) and self.history.reflog[-1].action == record.STARTED
        held = set(self.held)
        commit = self.head
        while commit in held:
            for stored in receipts.examine(commit)[0]:
                name = stored.receipt.target
                if (
                    stored.receipt.moves_target
                    and name != self.name
                    and not (is_started and commit in self._began_with)
                ):
                    yield name
            commit = trees.before(self.repo, commit)

    def _add_purged(self) -> None:
        """Even what the branch made itself: someone has taken it back from everyone."""
        repo = self.repo
        for ref in filter(None, (_remote_ref(repo, name) for name in (self.target, *self._other_targets))):
            self._purge(ref, list(reflogs.losses(repo, ref)))
        # So it is when someone else has wound back the branch's own copy on that remote.
        remote = targets.upstream_remote(repo, self.target)
        ref = f"refs/remotes/{remote}/{self.name}"
        fetched = (loss for loss in reflogs.losses(repo, ref) if remote and loss.action != "update by push")
        self._purge(ref, [loss for loss in fetched if loss.old and repo.contains(loss.old, loss.new)])

    def _purge(self, ref: str, losses: list[Step]) -> None:
        """With the originals of the landings among them, which may have been squashed or rebased."""
        repo = self.repo
        now = repo.ref(ref) if losses else None
        if not now:
            return
        purged = repo.ahead([commit for loss in losses for commit in loss.left], now, self.tip)
        for landing in [stored.receipt for commit in purged if (stored := Receipts(repo).move_at(commit))]:
            purged += landing.commits
            purged += self._made & self._below([landing.head]) if repo.is_commit(landing.head) else ()
        self._add(Source(Why.PURGED, ref.removeprefix("refs/remotes/"), now), self._ever_held.intersection(purged))

    def _add_the_targets(self) -> None:
        repo = self.repo
        local = f"refs/heads/{self.target}"
        remote = _remote_ref(repo, self.target)
        for ref in filter(None, (remote, local)):
            now = repo.ref(ref)
            commits = self._from_line([now], ref) if now and ref != self.ref else set()
            if commits and not (ref == local and self._was_set_aside(commits, None)):
                name = self.target if ref == local else ref.removeprefix("refs/remotes/")
                self._add(Source(Why.ELSEWHERE, name, now), commits)
        for loss in reflogs.losses(repo, local):
            commits = self._from_line(loss.left, local)
            if commits and not self._was_set_aside(commits, loss):
                self._add(Source(Why.LOST, self.target), commits)

    def _was_set_aside(self, commits: set[str], loss: Step | None) -> bool:
        """Whether the branch was made to keep these commits, as by `git branch keep && git reset --hard HEAD~`."""
        reflog = reflogs.read(self.repo, self.ref) if self.states else []
        first = self.states[-1] if self.states else self.head
        if first not in commits or (self.task and self.repo.contains(self.task.base, first)):
            return False
        if reflog and reflog[-1].action == record.STARTED:  # its --from named them
            return True
        if loss and re.search(r"amend|rebase", loss.action.partition(":")[0]):  # they were replaced, and not moved
            return False
        work = [entry for entry in reflog if entry.commit != first]
        return not work or bool(loss and self._came_after(loss, work[-1]))

    def _came_after(self, loss: Step, work: reflogs.Entry) -> bool:
        """Within one second, only the reflog of a checkout that did both can tell."""
        if work.time != loss.time:
            return work.time > loss.time
        visited = [entry.commit for entry in reflogs.read(self.repo, "main-worktree/HEAD")]  # newest first
        resets = [place for place, step in enumerate(pairwise(visited)) if step == (loss.new, loss.old)]
        return bool(resets) and work.commit in visited and work.commit not in visited[resets[-1] :]

    # Other targets.

    def _add_other_targets(self) -> tuple[bool, str | None]:
        """Returns `is_a_line` and `doubtful`. A branch that does nothing but merge another target is meant to."""
        repo = self.repo
        if self._is_long_lived():
            return True, None
        for name in self._other_targets:
            local = f"refs/heads/{name}"
            for loss in reflogs.losses(repo, local):
                self._add(
                    Source(Why.LOST, name), self._from_line(loss.left, local) - self._below([repo.ref(local) or ""])
                )
            tips = [tip for ref in (local, _remote_ref(repo, name)) if ref and (tip := repo.ref(ref))]
            commits = self._from_line(tips, local)
            if self.task and self.task.target == name and repo.is_commit(self.task.base):
                commits |= self._below([self.task.base]) - self._made
            rest = [commit for commit in self.held if commit not in commits and commit not in self.sources]
            if not commits.isdisjoint(self.held) and not self.history.has_arrived:
                is_for_this_target = not self.task or self.task.target == self.target
                if all(len(repo.parents(commit)) > 1 for commit in rest) and (rest or is_for_this_target):
                    return True, None
                if any(len(repo.parents(commit)) > 1 and set(rest).isdisjoint(repo.parents(commit)) for commit in rest):
                    return True, name
            self._add(Source(Why.OTHER_TARGET, name), commits)
        return False, None

    def _is_long_lived(self) -> bool:
        """Whether work lands on the branch itself."""
        if self.task:
            return False
        name = self.name.partition("/")[2] if self.ref.startswith("refs/remotes/") else self.name
        if name in (self.target, *self._other_targets):
            return True
        receipts = Receipts(self.repo)
        found = (stored.receipt for commit in self.held for stored in receipts.examine(commit)[0])
        return any(receipt.moves_target and receipt.target == name for receipt in found)

    # Parents.

    def _add_parents(self) -> list[Revert]:
        """Returns the reverts that are of the branch's own work."""
        repo = self.repo
        reverts = self.history.reverts
        for parent in self._parents():
            landings = self._landings_of(parent)
            rollbacks = list(filter(None, (lineage.reverted_by(repo, each, self.tip) for each in landings)))
            # A plain branch has no worktree to be mended in, so what is begun on it after a rollback is its fix.
            theirs = [revert for revert in reverts if parent.task and self._is_of(revert, parent)]
            reverts = [revert for revert in reverts if revert not in theirs]
            commits = self._below(parent.states) - self._made - self._landed_as_they_are
            commits |= set(filter(lambda commit: self._restores_work_of(commit, parent), self.held))
            if parent.head and (rollbacks or theirs):
                self.rolled_back = self.rolled_back or parent.name
                self._add(Source(Why.PARENT_ROLLED_BACK, parent.name, parent.head), commits)
            elif parent.head and not self._still_has(parent.head, commits):
                self._add(Source(Why.PARENT_CHANGED, parent.name, parent.head), commits)
            elif not parent.head:
                has_landed = (parent.has_landed or landings) and not rollbacks
                self._add(Source(Why.PARENT_LANDED if has_landed else Why.PARENT_DROPPED, parent.name), commits)
        return reverts

    def _landings_of(self, parent: _Parent) -> list[Receipt]:
        """The branch's own lineage lacks those of a parent that was rewritten before it landed."""
        task = record.by_name(self.repo, parent.name) if parent.task and parent.head else None
        theirs = (
            lineage.trace(self.repo, task.ref, parent.head, self.tip, task).landings if task and parent.head else []
        )
        every = {landing.id: landing for landing in (*self.history.landings, *theirs)}
        return [landing for landing in every.values() if parent.task and landing.task == parent.task]

    @cached_property
    def _landed_as_they_are(self) -> set[str]:
        """After a squash or a rebase. They add nothing, and need not be taken out of the branch."""
        repo = self.repo
        receipts = Receipts(repo)
        moves = ((commit, receipts.move_at(landing)) for commit, landing in self.history.copied.items())
        return self._below([commit for commit, move in moves if not move or commit in move.receipt.commits])

    def _is_of(self, revert: Revert, parent: _Parent) -> bool:
        repo = self.repo
        reverted = revert.head or next(
            iter(re.findall(r"reverts commit ([0-9a-f]{40})", repo.message(revert.patch))), ""
        )
        if not repo.is_commit(reverted) or reverted in self._made:
            return False
        return any(repo.contains(state, reverted) for state in parent.states)

    def _restores_work_of(self, commit: str, parent: _Parent) -> bool:
        """`update` keeps a parent's rolled-back work in the child, in such a commit."""
        repo = self.repo
        reverts = [trailer.split()[1] for trailer in lineage.restore_trailers(repo, [commit])]
        if not reverts or not parent.task or len(repo.parents(commit)) > 1:
            return False
        moves = (Receipts(repo).move_at(revert) if repo.is_commit(revert) else None for revert in reverts)
        return all(move and move.receipt.task == parent.task for move in moves)

    def _still_has(self, now: str, commits: set[str]) -> bool:
        """Whether the parent has those that the branch holds, and has taken back no line of theirs."""
        repo = self.repo
        held = [commit for commit in self.held if commit in commits and commit not in self.sources]
        for top in set(held).difference(*map(repo.parents, held)):
            if not repo.contains(now, top) or (top != now and _takes_back(repo, self.tip, top, now)):
                return False
        return True

    def _parents(self) -> Iterator[_Parent]:
        """The lowest first."""
        if self.task and self.task.parent:
            yield from map(self._recorded, self.task.parent.stack())
        elif self.states and self.states[-1] != self.head:
            has_restored = bool(lineage.restore_trailers(self.repo, self.held))
            if self._began_with - self.sources.keys() or self.history.reverts or has_restored:
                yield from self._makers(self.states[-1])

    def _recorded(self, parent: Parent) -> _Parent:
        repo = self.repo
        task = next((each for each in record.ready(repo) if each.id == parent.id), None)
        head = repo.ref(task.ref) if task else None
        states = [parent.head, *self._taken_from(task.branch if task else record.BRANCHES + parent.name)]
        if task and head:
            states += [head, *(entry.commit for entry in reflogs.read(repo, task.ref))]
        saved = [] if head else [work for work in SAVED.all(repo).values() if work.task.id == parent.id]
        states += [commit for work in saved for commit in (work.head, *work.earlier)]
        has_landed = all(work.reason == "landed" for work in saved)
        return _Parent(parent.name, list(filter(repo.is_commit, states)), head, parent.id, has_landed)

    def _taken_from(self, branch: str) -> Iterator[str]:
        for step in self.history.reflog:
            if step.action.startswith(f"merge {branch}: "):
                yield step.commit if "Fast-forward" in step.action else self.repo.parents(step.commit)[-1]

    def _makers(self, commit: str) -> Iterator[_Parent]:
        """For a branch that was stacked with plain git: the branch or task that made the commit at which it began."""
        repo = self.repo
        # A task that a rollback has made again has a new reflog.
        landed = {each.task for each in self.history.landings if commit == each.head or commit in each.commits}
        remade = {task.branch for task in record.ready(repo) if task.id in landed}
        for name, head in repo.refs("refs/heads/").items():
            ref = f"refs/heads/{name}"
            reflog = lineage.reflog_of(repo, ref)
            if name in (self.name, self.target, *self._other_targets):
                continue
            if name not in remade and commit not in lineage.made(repo, reflog):
                continue
            task = record.of_ref(repo, ref)
            if not task and reflog[0].action.startswith(reflogs.RESETTING) and repo.contains(self.tip, head):
                continue  # its work has moved to this branch
            states = [head, *(step.commit for step in reflog)]
            yield _Parent(task.name if task else name, states, head, task.id if task else None)
        for work in SAVED.all(repo).values():
            states = list(filter(repo.is_commit, [work.head, *work.earlier]))
            is_another = not self.task or self.task.id != work.task.id
            if work.reason == "landed" and is_another and commit in self._below(states):
                yield _Parent(work.task.name, states, None, work.task.id, has_landed=True)

    def _add_copies(self) -> None:
        """`git rebase` takes others' commits along with the branch's. A cherry-pick is the branch's own doing."""
        repo = self.repo
        if not self.sources or not any("rebase" in step.action.partition(":")[0] for step in self.history.reflog):
            return
        originals = {authorship(repo, commit): source for commit, source in self.sources.items()}
        made = set(lineage.made(repo, [step for step in self.history.reflog if not step.action.startswith("rebase")]))
        own = {authorship(repo, commit) for commit in made - self.sources.keys()}
        # A line answers for the commits that it has now.
        theirs = self._below([each.tip for each in self.sources.values() if each.tip])
        for commit in set(self.held) - theirs:
            identity = authorship(repo, commit)
            if identity in originals and identity not in own:
                self.sources.setdefault(commit, originals[identity])


def _takes_back(repo: Repo, tip: str, earlier: str, later: str) -> bool:
    """Whether `later` lacks a line that `earlier` had added to the target, or has one again that it had removed."""
    base = repo.merge_base(tip, earlier) or EMPTY
    since = {change.path: change.after for change in trees.changes(repo, earlier, later)}
    for change in trees.changes(repo, base, earlier):
        if change.path in since:
            was, then, now = (_lines(repo, entry) for entry in (change.before, change.after, since[change.path]))
            if not then - was <= now or not (was - then).isdisjoint(now):
                return True
    return False


def _lines(repo: Repo, entry: trees.Entry) -> set[bytes]:
    if entry == trees.ABSENT or entry.mode == trees.SUBMODULE:
        return {entry.oid.encode()}
    return set(trees.content(repo, entry.oid).splitlines())
