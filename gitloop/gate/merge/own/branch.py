"""What a branch has, has had and has made, and which of those commits are left out so far."""

from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

from gitloop.gate.merge.own.sources import Source
from gitloop.git import reflogs
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.receipts.index import authorship
from gitloop.receipts.record import Receipt
from gitloop.receipts.store import Receipts
from gitloop.tasks import lineage, record
from gitloop.tasks.record import Task


class Branch:
    """Every set of commits here is of those that the target lacks."""

    def __init__(self, repo: Repo, ref: str, head: str, tip: str, target: str, task: Task | None) -> None:
        self.repo = repo
        self.ref = ref
        self.name = ref.removeprefix("refs/heads/").removeprefix("refs/remotes/")
        self.head = head
        self.tip = tip
        self.target = target
        self.task = task
        self.history = lineage.trace(repo, ref, head, tip, task)
        self.ahead = repo.ahead([head], tip)
        self.states = [step.commit for step in self.history.reflog]  # where it has been, newest first
        self.sources: dict[str, Source] = {}
        self._upstreams: dict[str, list[str]] = {}

    def leave_out(self, source: Source, commits: Iterable[str]) -> None:
        for commit in commits:
            self.sources.setdefault(commit, source)

    def leave_out_rebased_copies(self) -> None:
        """`git rebase` takes others' commits along with the branch's. A cherry-pick is the branch's own doing."""
        repo = self.repo
        reflog = self.history.reflog
        if not self.sources or not any("rebase" in step.action.partition(":")[0] for step in reflog):
            return
        originals = {authorship(repo, commit): source for commit, source in self.sources.items()}
        made = set(lineage.made(repo, [step for step in reflog if not step.action.startswith("rebase")]))
        own = {authorship(repo, commit) for commit in made - self.sources.keys()}
        # What a source has now, such as a parent's amended commit, is no copy of what it had.
        theirs = self.shared_with([each.tip for each in self.sources.values() if each.tip])
        for commit in set(self.ahead) - theirs:
            identity = authorship(repo, commit)
            if identity in originals and identity not in own:
                self.sources.setdefault(commit, originals[identity])

    # Its commits.

    @cached_property
    def ever_ahead(self) -> set[str]:
        return set(self.repo.ahead({self.head, *self.states}, self.tip))

    def shared_with(self, commits: Collection[str]) -> set[str]:
        """What the branch has ever had of the history of these commits."""
        commits = set(commits) - {self.tip}
        theirs = self.repo.ahead(commits, self.tip) if commits else []
        return self.ever_ahead.intersection(theirs) if theirs else set()

    @cached_property
    def began_with(self) -> set[str]:
        return self.shared_with(self.states[-1:])

    @cached_property
    def made(self) -> set[str]:
        """As its reflog shows, with their rebased copies, and as its own earlier landings show."""
        repo = self.repo
        made = set(lineage.made(repo, self.history.reflog))
        identities = {authorship(repo, commit) for commit in made}
        copies = {each for each in self.ever_ahead - self.began_with - made if authorship(repo, each) in identities}
        if copies:  # a script's commits on the target may have the same author, second and subject
            on_target = reflogs.read(repo, f"refs/heads/{self.target}")
            made |= copies - {step.commit for step in on_target if step.action.startswith("commit")}
        task = self.task.id if self.task else None
        return made.union(*(each.commits for each in self.history.landings if task and each.task == task))

    def from_tasks_base(self) -> set[str]:
        """What a task got from its target when it was started. Its record shows that without a reflog."""
        task = self.task
        return self.shared_with([task.base]) - self.made if task and self.repo.is_commit(task.base) else set()

    def taken_from(self, ref: str, states: Collection[str]) -> set[str]:
        """What the branch has from `ref`, which has been at `states`.

        That is all that they share, except what went the other way: `ref` may have merged the branch.
        """
        shared = self.shared_with(states)
        if not shared:
            return shared
        moves = reflogs.moves(self.repo, ref)
        return shared - self.made - self._merged_by_name(moves) - self._beside_first_parents(states, moves)

    def _merged_by_name(self, moves: list[reflogs.Step]) -> set[str]:
        """What `git merge BRANCH` brought in these moves of another ref, also as a fast-forward."""
        merges = (move for move in moves if move.action.startswith((f"merge {self.name}:", f"merge {self.ref}:")))
        return {commit for move in merges for commit in self.repo.ahead([move.new], self.tip, *move.left)}

    def _beside_first_parents(self, states: Collection[str], moves: list[reflogs.Step]) -> set[str]:
        """The branch's first parents, until they meet those of the other ref. That can only have merged them."""
        within = set(self.repo.ahead(set(states), self.tip))
        theirs: set[str] = set()
        for state in {*states, *(move.new for move in moves)}:
            new = list(self.repo.first_parents(state, within))
            theirs.update(new)
            within.difference_update(new)
        return set(self.repo.first_parents(self.head, self.ever_ahead - theirs))

    # The targets that it has to do with.

    @cached_property
    def other_targets(self) -> list[str]:
        names = (self.task.target if self.task else None, targets.default(self.repo), *self._targets_built_on())
        return [name for name in dict.fromkeys(names) if name and name != self.target]

    def _targets_built_on(self) -> Iterator[str]:
        """Those that it was begun or rebased on, as their landings show. `start --from` asks for what it names."""
        was_started = bool(self.states) and self.history.reflog[-1].action == record.STARTED
        for commit in self.repo.first_parents(self.head, set(self.ahead)):
            for move in self.moves_at(commit):
                if move.target != self.name and not (was_started and commit in self.began_with):
                    yield move.target

    @cached_property
    def receipts(self) -> Receipts:
        return Receipts(self.repo)

    def moves_at(self, commit: str) -> list[Receipt]:
        """The receipts of landings and rollbacks that made this commit, on any target."""
        return [stored.receipt for stored in self.receipts.examine(commit)[0] if stored.receipt.moves_target]

    def upstream_refs(self, target: str) -> list[str]:
        """After `git switch -c release origin/main`, a release tracks main's upstream, but is no copy of it."""
        if target not in self._upstreams:
            refs = targets.upstream_refs(self.repo, target, with_forks=False)
            default = targets.default(self.repo) if refs else None
            theirs = self.upstream_refs(default) if default and default != target else []
            self._upstreams[target] = [ref for ref in refs if ref not in theirs and ref.startswith("refs/remotes/")]
        return self._upstreams[target]
