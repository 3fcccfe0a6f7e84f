"""The changes that wait for one target, settled in as few runs of the checks as the planner can find."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from gitloop import files, progress
from gitloop.checks.result import CheckRun
from gitloop.checks.run.gate_worktree import GateWorktree
from gitloop.errors import LoopError
from gitloop.gate import codes, verdict
from gitloop.gate import receipt as receipts
from gitloop.gate.candidate import Candidate
from gitloop.gate.change import Change
from gitloop.gate.checking import Blame
from gitloop.gate.codes import Outcome
from gitloop.gate.evaluate import against_the_target, on_a_green_target
from gitloop.gate.refusals import (
    Deferred,
    Refused,
)
from gitloop.gate.result import Result
from gitloop.gate.wording import from_error
from gitloop.git.checkout import CheckoutBusy
from gitloop.git.repo import Repo
from gitloop.policy import load
from gitloop.publish import journal
from gitloop.publish.journal import Landing
from gitloop.queue import planner, search, speculation, tickets
from gitloop.queue.hints import Hints
from gitloop.queue.planner import Evaluate, Settle, State, Trial
from gitloop.queue.speculation import Speculation
from gitloop.queue.stack import Link, MustWait, Stack
from gitloop.queue.trials import Stacked, Trials
from gitloop.receipts.fingerprint import fingerprints_of

_REMEMBERED = 64  # changes, for how often they fail


class Batch:
    """`land` drives it in rounds: build and evaluate until the planner decides, land what has `passed`, `settle`.

    It is over when all is settled, or when the rest has to be stacked afresh.
    """

    def __init__(self, gate: GateWorktree, tip: str, waiting: list[Change]) -> None:
        self.gate = gate
        self._changes = {each.id: each for each in waiting}
        self.answered: set[str] = set()
        self.is_over = False
        self.was_overtaken = False  # by someone else's commit

        self._repo = gate.repo
        self._target = waiting[0].target
        self._tip = tip
        policy = load.usable(self._repo, tip)
        self._largest = policy.config.queue.batch if policy else 1
        recent = _recent(self._repo)
        self._state = State(tuple(self._changes), self._largest, good=recent.count("+"), bad=recent.count("-"))
        self._stack = Stack(gate, tip, self._changes)
        self._trials = Trials(gate, self._target, use_cache=all(each.use_cache for each in waiting))
        self._speculation = Speculation(self._repo, speculation.jobs(self._repo))
        self._hints = Hints(self._stack, self._trials)
        self._decision = Settle(())

    @property
    def built(self) -> set[str]:
        return self._stack.built

    def close(self) -> None:
        self._speculation.keep_only({})

    # Finding out

    def build_candidates(self) -> list[Stacked]:
        """The stacks to evaluate next, the most needed first. Empty once the planner has decided something."""
        while not self.is_over:
            if self._repo.branch(self._target) != self._tip:
                self.is_over = self.was_overtaken = True
                break
            try:
                self._state = self._hints.added_to(self._state)
                step = planner.next_step(self._state)
                if isinstance(step, Settle):
                    self._decision = step
                    break
                return self._worth_evaluating()
            except MustWait as late:
                progress.say(f"{late.change.name} has to wait for the next batch, because {late.reason}")
                pending = self._state.pending
                pending = pending[: pending.index(late.change.id)]
                self._state = replace(self._state, pending=pending, searched=(), culprits=frozenset(), in_doubt=())
                self.is_over = not self._state.pending
        return []

    def _stacked(self, step: Evaluate) -> Stacked:
        return Stacked(step, self._stack.candidates(step.trial, self._state.landed))

    def _worth_evaluating(self) -> list[Stacked]:
        needed, *later = planner.worth_checking(self._state, self._speculation.jobs)
        first = self._stacked(needed)
        if not self._trials.needs_run(first):
            return [first]
        wanted = filter(self._trials.needs_run, map(self._stacked, later))
        # No retry beside its first attempt.
        return [first, *(each for each in wanted if not each.step.retry or self._trials.has_run(each.commit))]

    def evaluate(self, stacks: list[Stacked]) -> None:
        """Check these until one has its verdict. With `loop.jobs`, the others go on meanwhile."""
        done = stacks[0]
        runs: list[CheckRun] | None = None
        if self._trials.needs_run(done):
            done, runs = self._speculation.first_done(stacks, self._trials.run_checks)
        for trial, seen in self._trials.complete(done, runs).items():
            self._state = self._state.after(trial, seen)
        for change, refusal in self._trials.stopped_by_setup(done).items():  # a search would find nothing more
            self._turn_away(self._changes[change], refusal)
            self.is_over = True

    # Acting on the planner's decision

    def _links(self, trial: Trial) -> list[Link]:
        landed = self._state.landed
        return self._stack.links(landed + trial)[len(landed) :]

    def _to_land(self) -> list[Candidate]:
        return [link.candidate for link in self._links(self._decision.trial) if link.candidate]

    def passed(self) -> list[Landing]:
        """The changes that may land now, with their receipts."""
        candidates = [] if self.is_over else self._to_land()
        if not candidates:
            return []
        top = candidates[-1].commit
        evaluation = self._trials.pass_of(top)
        changed = fingerprints_of(self._repo, [(each.base, each.commit) for each in candidates])
        landings = []
        for candidate, own_files in zip(candidates, changed, strict=True):
            receipt = receipts.for_landing(self._repo, candidate, evaluation, top, own_files)
            receipt.probe = self._trials.probe(candidate)
            landings.append(Landing(change=candidate.change, receipt=receipt))
        # Last of all, so that as little as possible happens between this look and the move.
        for change in (each.change for each in candidates):
            if not tickets.is_wanted(self._repo, change):
                self._turn_away(change, Refused(Deferred(codes.INTERRUPTED, "its caller stopped waiting")))
                self.is_over = True
            elif tickets.is_dropped(self._repo, change):
                self._turn_away(change, tickets.dropped(change))
                self.is_over = True
        return [] if self.is_over else landings

    def could_not_land(self, error: LoopError | OSError) -> None:
        if journal.is_half_done(self._repo):
            raise error
        self.is_over = True
        candidates = self._to_land()
        # Local edits may be in the way of one, and no reason to keep the others waiting.
        in_the_way = set(error.files) if isinstance(error, CheckoutBusy) else set()
        blocked = [each for each in candidates if any(file.path in in_the_way for file in each.diff)]
        for candidate in [blocked[0]] if blocked else candidates:
            self._turn_away(candidate.change, error)

    def settle(self, results: list[Result]) -> None:
        """`results` are of the changes that `passed`; none if the target had moved. Answers the refused ones."""
        if self.is_over:
            return
        before = self._state
        decision = self._decision
        links = self._links(decision.trial)
        landed = self._to_land()
        if landed and not results:
            self.is_over = self.was_overtaken = True
            return
        rejected = decision.rejected
        culprits = [self._links(search.trial_of(each, before.pending, rejected))[-1] for each in rejected]
        self._state = planner.settled(before, decision)
        if landed:
            self._note_landed(landed, results)
        still_stands = self._repo.branch(self._target) == self._tip
        self.is_over = not still_stands or not self._state.pending
        # A refusal may have been caused by a change that has just been rolled back, so it is tried again.
        if still_stands or all(result.outcome is Outcome.LANDED for result in results):
            self._refuse(link for link in links if not link.candidate)
            for link in culprits:
                self._reject(link, before)

    def _note_landed(self, landed: list[Candidate], results: list[Result]) -> None:
        pairs = zip(landed, results, strict=True)
        self.answered |= {candidate.change.id for candidate, result in pairs if result.code != codes.IN_THE_WAY}
        self._tip = landed[-1].commit
        self._state = replace(self._state, batch=self._largest)
        _remember(self._repo, "+" * len(landed))

    def _refuse(self, links: Iterable[Link]) -> None:
        for link in links:
            self._turn_away(link.change, self._result(link, against_the_target))

    def _reject(self, culprit: Link, before: State) -> None:
        self._hints.begin_next_search()
        blame = on_a_green_target if self._state.target_is_green else against_the_target
        result = self._turn_away(culprit.change, self._result(culprit, blame))
        if result.outcome is Outcome.DEFERRED:
            self._state = replace(self._state, batch=1, bad=before.bad)  # each is likely to meet the same trouble
        elif culprit.change.id not in before.culprits:
            _remember(self._repo, "-")

    def _result(self, link: Link, blame: Blame) -> Result:
        try:
            if link.held:
                return verdict.of_held(self.gate, link.held)
            if link.candidate:
                return self._trials.refusal(link.candidate, blame)
            assert link.refusal
            own = partial(self._stack.own, link.change)
            return verdict.of_refusal(self._repo, link.change, link.refusal, link.commit, own)
        except (LoopError, OSError) as error:
            return from_error(error)

    def _turn_away(self, change: Change, why: Result | Refused | LoopError | OSError) -> Result:
        if isinstance(why, Result) and why.code == codes.BUILD_AGAIN:
            self.is_over = True
            return why
        self.answered.add(change.id)
        return tickets.turn_away(self._repo, change, why)


def _recent(repo: Repo) -> str:
    """A + for each change that landed, and a - for each that failed."""
    with suppress(OSError):
        return (repo.live / "queue" / "recent").read_bytes().decode(errors="replace")
    return ""


def _remember(repo: Repo, outcomes: str) -> None:
    with suppress(OSError):  # it only tunes the size of batches
        files.write_atomically(repo.live / "queue" / "recent", (_recent(repo) + outcomes)[-_REMEMBERED:].encode())
