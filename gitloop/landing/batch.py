"""Land what is waiting for one target, in as few runs of the checks as the planner can find."""

from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from gitloop import files, progress
from gitloop.checks.gate import Gate
from gitloop.checks.result import CheckRun
from gitloop.errors import LoopError
from gitloop.git.checkout import CheckoutBusy
from gitloop.git.repo import Repo
from gitloop.landing import culprits, journal, land, planner, speculation, waiting
from gitloop.landing.journal import Landing
from gitloop.landing.judge import Draft, Judge
from gitloop.landing.planner import Check, Seen, Settle, State, Trial
from gitloop.landing.result import IN_THE_WAY, Refused, refuse
from gitloop.landing.speculation import Speculation
from gitloop.landing.stack import Cut, Link, Stack
from gitloop.landing.trials import Trials
from gitloop.policy import load
from gitloop.receipts.fingerprint import fingerprints_of

_REMEMBERED = 64  # changes, for how often they fail
_HINTS = 2  # in one search, so that a misleading log costs little


class Batch:
    """It ends when all is settled, or when the rest has to be stacked afresh."""

    def __init__(self, gate: Gate, tip: str, judges: list[Judge]) -> None:
        self.gate, self.repo, self.tip, self.target = gate, gate.repo, tip, judges[0].ticket.target
        self.settled: set[str] = set()
        self.was_overtaken = False  # by someone else's commit
        policy, recent = load.usable(self.repo, tip), _recent(self.repo)
        self.most = policy.config.queue.batch if policy else 1
        self.judges = {judge.ticket.id: judge for judge in judges}
        self.state = State(tuple(self.judges), self.most, good=recent.count("+"), bad=recent.count("-"))
        self.stack = Stack(gate, tip, self.judges)
        self.trials = Trials(gate, self.stack, self.target, use_cache=all(judge.ticket.use_cache for judge in judges))
        self._was_rolled_back = False
        self._hinted: list[str] = []

    def run(self, goes_on: Callable[[], bool]) -> None:
        with Speculation(self.repo, speculation.jobs(self.repo)) as speculating:
            while self.state.pending:
                if self.repo.branch(self.target) != self.tip:
                    self.was_overtaken = True
                    return
                try:
                    self._take_hints()
                    if isinstance(step := planner.next_step(self.state), Check):
                        self._check(speculating)
                    elif not self._settle(step) or not goes_on():
                        return
                except Cut as cut:
                    pending = self.state.pending
                    progress.say(f"{self.judges[cut.ticket].ticket.name} has to wait for the next batch")
                    self.state = replace(self.state, pending=pending[: pending.index(cut.ticket)])

    def _check(self, speculating: Speculation) -> None:
        landed, wanted = self.state.landed, dict[str, Check]()
        for place, check in enumerate(planner.worth_checking(self.state, speculating.jobs)):
            if not self.trials.needs_run(check, landed):
                if not place:
                    return self._note(check, None)
            else:
                commit = self.stack.links(check.trial)[-1].commit
                if not place or not check.retry or commit in self.trials.findings:  # no retry beside its first attempt
                    wanted.setdefault(f"{commit} {check.retry}", check)
        return self._note(*speculating.first_done(wanted, lambda check, gate: self.trials.run(check, landed, gate)))

    def _note(self, check: Check, runs: list[CheckRun] | None) -> None:
        for trial, seen in self.trials.assess(check, self.state.landed, runs).items():
            self.state = self.state.after(trial, seen)

    def _take_hints(self) -> None:
        """From the shortest trial that has failed."""
        state = self.state
        beginnings = (state.pending[:size] for size in range(1, len(state.pending) + 1))
        red = [trial for trial in beginnings if state.result(trial) in (Seen.FAILED, Seen.CONFIRMED)]
        if not red or state.suspects.intersection(red[0]) or len(self._hinted) == _HINTS:
            return
        for trial in red:
            members = self.trials.members(state.landed + trial, state.landed)
            if members[1:] and (finding := self.trials.findings.get(commit := members[-1][0].commit)):
                break
        else:
            return
        if commit in self._hinted:
            return
        self._hinted.append(commit)
        checker, drafts = self.trials.checker(members[-1][1]), {link.trial[-1]: draft for link, draft in members}
        likely = culprits.in_batch(checker, drafts, finding.failure) if finding.failure else finding.named
        checks = checker.config.staged("commit", "land").values()
        free = (
            link.trial
            for link, _ in members
            if checker.use_cache and all(checker.has_passed(link.commit, c) for c in checks)
        )
        self.state = replace(
            state, suspects=frozenset(likely), cached=frozenset(free) if finding.failure else frozenset()
        )

    def _settle(self, step: Settle) -> bool:
        """Returns whether the stack still stands on the target."""
        state, repo = self.state, self.repo
        links = self.stack.links(state.landed + step.trial)[len(state.landed) :]
        members = [(link, link.draft) for link in links if link.draft]
        if gone := [link for link, _ in members if not waiting.is_wanted(repo, link.judge.ticket)]:
            for link in gone:
                self._refuse(link, refuse("deferred", "interrupted", "its caller stopped waiting"))
            return False
        if members and not self._publish(members):
            return False
        stands = repo.branch(self.target) == self.tip
        # A refusal may have been caused by a change that has just been rolled back.
        for link in (link for link in links if link.refusal and (stands or not self._was_rolled_back)):
            assert link.refusal
            self._refuse(link, link.refusal)
        self.state = planner.settled(state, step)
        if members:
            self.state = replace(self.state, batch=self.most)
            _remember(repo, "+" * len(members))
        if step.guilty and (stands or not self._was_rolled_back):
            self._reject(state, step)
        return stands

    def _publish(self, members: list[tuple[Link, Draft]]) -> bool:
        repo, top = self.repo, members[-1][0].commit
        try:
            runs = self.trials.findings[top].runs
            changed = fingerprints_of(repo, [(draft.base, draft.commit) for _, draft in members])
            landings = [
                Landing(link.judge.ticket, link.judge.receipt(draft, runs, top, own))
                for (link, draft), own in zip(members, changed, strict=True)
            ]
            results = land.publish(self.gate, landings)
        except (LoopError, OSError) as error:
            if journal.MOVE.get(repo, "move") or journal.watched(repo):
                raise  # half done: only recovery can tell what happened
            # Local edits may be in the way of some, and no reason to keep the others waiting.
            paths = set(error.files) if isinstance(error, CheckoutBusy) else set()
            blocked = [link for link, draft in members if any(change.path in paths for change in draft.changes)]
            for link in blocked[:1] or [link for link, _ in members]:
                self._refuse(link, error)
            return False
        if results is None:
            self.was_overtaken = True
            return False
        answered = zip(landings, results, strict=True)
        self.settled |= {landing.ticket.id for landing, result in answered if result.code != IN_THE_WAY}
        self.tip, self._was_rolled_back = top, any(result.outcome != "landed" for result in results)
        return True

    def _reject(self, state: State, step: Settle) -> None:
        own: Trial = state.pending[: state.pending.index(step.guilty or "") + 1]
        link = self.stack.links(state.landed + own)[-1]
        refusal: Refused | LoopError | OSError | None = link.refusal or self.trials.refusals.get(link.commit)
        if not refusal and link.draft:
            try:
                runs, checker = self.trials.findings[link.commit].runs, self.trials.checker(link.draft)
                refusal = link.judge.failure(link.draft, checker, runs, base_passes=self.state.target_is_green)
            except (LoopError, OSError) as error:
                refusal = error
        assert refusal
        self._hinted = []
        if self._refuse(link, refusal) == "deferred":
            self.state = replace(self.state, batch=1, bad=state.bad)  # each is likely to meet the same trouble
        else:
            _remember(self.repo, "-")

    def _refuse(self, link: Link, error: Refused | LoopError | OSError) -> str:
        self.settled.add(link.judge.ticket.id)
        return land.turn_away(link.judge, error).outcome


def _recent(repo: Repo) -> str:
    with suppress(OSError):
        return (repo.live / "queue" / "recent").read_bytes().decode(errors="replace")
    return ""


def _remember(repo: Repo, outcomes: str) -> None:
    with suppress(OSError):  # it only tunes the size of batches
        files.write_atomically(repo.live / "queue" / "recent", (_recent(repo) + outcomes)[-_REMEMBERED:].encode())
