"""After the target has moved: run the post-merge checks once a batch, and take back the landings that broke them."""

from bisect import bisect_left
from typing import Any

from msgspec.structs import replace

from gitloop import progress
from gitloop.checks.checker import Checker
from gitloop.checks.gate import Gate
from gitloop.checks.result import CheckRun
from gitloop.errors import Blocked, LoopError, command, listing
from gitloop.git import target as targets
from gitloop.git.merge import merge_trees
from gitloop.landing import faults, revert
from gitloop.landing.journal import Landing, Watch
from gitloop.landing.judge import describe
from gitloop.landing.result import IN_THE_WAY, Refused, Result, from_error
from gitloop.policy import load
from gitloop.receipts.record import Receipt
from gitloop.receipts.store import Receipts
from gitloop.tasks import lineage


def as_landed(receipt: Receipt) -> Result:
    return describe(
        receipt, "landed", f"landed on {receipt.target} as {receipt.commit[:7]}" + ", and pushed" * receipt.pushed
    )


class FollowUp:
    """Safe to repeat after a crash."""

    def __init__(self, gate: Gate, watch: Watch) -> None:
        self.gate, self.repo, self.landings, self.target = gate, gate.repo, watch.landings, watch.receipt.target
        self.results = {each.receipt.id: as_landed(each.receipt) for each in self.landings}
        self.top, self.base = watch.receipt.commit, self.landings[0].receipt.base
        self.remote, self.has_recorded = watch.ticket.remote, False

    def run(self) -> None:
        repo = self.repo
        config = load.require(repo, self.target, self.top).config
        if not config.staged("post-merge"):
            return
        checker, tip = Checker(self.gate, self.target, config), targets.tip(repo, self.target)
        unchecked = [each for each in self.landings if not self._has_passed(each.receipt)]
        for each in unchecked if tip != self.top else ():
            if undone := lineage.reverted_by(repo, each.receipt, tip):
                stored = Receipts(repo).move_at(undone)
                code, message = stored and stored.receipt.code, f"landed, and was rolled back by {undone[:7]}"
                self._mark(each, outcome="rolled-back", code=code or "check-failed", message=message, rollback=undone)
        while (standing := self._standing()) and any(each in unchecked for each in standing):
            runs, suspects = self._check(checker, standing)
            if not suspects:
                self._record(standing, runs, self._state(standing[-1]))
                return
            guilty, run = self._find_guilty(checker, suspects, runs[-1])
            self._record([guilty], [*runs[:-1], run], self._state(guilty))
            if not self._roll_back(guilty, run):
                for each in (each for each in self._standing() if each is not guilty):
                    self.results[each.receipt.id].warnings.append(
                        f"post-merge checks fail on {self.target}, because of {guilty.ticket.name}"
                    )
                return

    def _has_passed(self, landing: Receipt) -> bool:
        earlier = (stored.receipt for stored in Receipts(self.repo).on(landing.commit))
        return any(each.landing == landing.id and each.outcome == "passed" for each in earlier)

    def _standing(self) -> list[Landing]:
        return [each for each in self.landings if self.results[each.receipt.id].outcome == "landed"]

    def _later(self, landing: Landing) -> list[Landing]:
        standing = self._standing()
        return standing[standing.index(landing) + 1 :]

    def _mark(self, landing: Landing, **changes: Any) -> None:
        self.results[landing.receipt.id] = replace(
            self.results[landing.receipt.id], **{"code": "check-failed"} | changes
        )

    def _state(self, landing: Landing) -> str:
        """The target just after this landing, without those that have been taken back."""
        commit, standing = landing.receipt.commit, self._standing()
        for each in reversed(self.landings[: self.landings.index(landing)]):
            if each not in standing:
                merged = merge_trees(
                    self.repo, self.gate.checkout(self.top), each.receipt.commit, commit, each.receipt.base
                )
                if not merged.clean:
                    raise Blocked("conflict", f"{landing.ticket.name} can't be checked without {each.ticket.name}")
                commit = self.repo.scratch_commit(merged.tree, commit)
        return commit

    def _subject(self, landing: Landing) -> str:
        standing = self._standing()
        gone = [each.ticket.name for each in self.landings[: self.landings.index(landing)] if each not in standing]
        return f"{self.target} after {landing.ticket.name}" + f", without {listing(gone)}" * bool(gone)

    def _check(self, checker: Checker, standing: list[Landing]) -> tuple[list[CheckRun], list[Landing]]:
        """Up to the first failure that is one of these landings' fault, with those that it may be."""
        first, last = standing[0].ticket.name, self._subject(standing[-1])
        runs, warnings = [], []
        for name, check in checker.config.staged("post-merge").items():
            runs.append(run := checker.run(self._state(standing[-1]), name, check, last))
            if run.passed:
                warnings += [f'post-merge check "{name}" is flaky: it failed, then passed'] * run.result.flaky
                continue
            fault = faults.fault(checker, run, self.base, f"{self.target} before {first}")
            if fault == "change":
                return runs, standing
            if fault == "target":
                for place, each in enumerate(standing[:-1], 1):  # one may have repaired it, and a later one broken it
                    if checker.baseline(self._state(each), name, check, self._subject(each)).passed:
                        return runs, standing[place:]
                cause = "fails, as it did before this landing"
            elif run.result.status == "error" or run.not_found:
                cause = f"could not run ({run.result.reason})"
            else:
                cause = "fails, but could not run on the commit before"
            warnings.append(
                f'post-merge check "{name}" {cause}; the landing stays' + f". See {run.log}" * bool(run.log)
            )
        for each in standing:
            self.results[each.receipt.id].warnings += warnings
        return runs, []

    def _find_guilty(self, checker: Checker, standing: list[Landing], failure: CheckRun) -> tuple[Landing, CheckRun]:
        name = failure.result.name
        check, runs, start = checker.config.checks[name], {len(standing) - 1: failure}, 0

        def fails(place: int, *, retry: bool = False) -> bool:
            commit, subject = self._state(standing[place]), self._subject(standing[place])
            run = runs.get(place) or checker.run(commit, name, check, subject, retry=False)
            runs[place] = checker.retry(commit, name, check, subject, run) if retry else run
            return runs[place].result.status == "failed"  # a check that can't start is no verdict

        while True:
            place = bisect_left(range(len(standing) - 1), True, start, key=fails)
            if fails(place, retry=True):  # only a failure that repeats takes a landing back
                return standing[place], runs[place]
            start = place + 1

    def _record(self, landings: list[Landing], runs: list[CheckRun], checked: str) -> None:
        checks, records = [run.result for run in runs], []
        for landing in (each.receipt for each in landings):
            self.results[landing.id].checks = [*landing.checks, *checks]
            records.append(
                Receipt(
                    kind="post-merge",
                    name=landing.name,
                    target=landing.target,
                    commit=landing.commit,
                    tree=landing.tree,
                    base=landing.base,
                    head=landing.head,
                    checked_tree=self.repo.tree(checked),
                    policy=landing.policy,
                    checks=checks,
                    landing=landing.id,
                    outcome="passed" if all(run.passed for run in runs) else "failed",
                )
            )
        Receipts(self.repo).write_all(records)
        self.has_recorded = True

    def _roll_back(self, guilty: Landing, run: CheckRun) -> bool:
        landing, cause = guilty.receipt, f"post-merge {faults.failed(run, self.target)}"
        self._mark(guilty, output=run.result.tail, log=str(run.log))
        for other in reversed(self._later(guilty)):
            if self.repo.contains(other.receipt.head, landing.head):  # it would stay without the work that it stands on
                self._take_back(other, guilty)
        done = self._revert(guilty, f"The {cause}.")
        while isinstance(done, Result) and done.outcome == "rollback-failed" and self._clear_way(guilty, done.files):
            done = self._revert(guilty, f"The {cause}.")
        if isinstance(done, Receipt):
            message = f"{cause}, so {done.commit[:7]} took the landing back" + f", on {self.remote} too" * done.pushed
            self._mark(guilty, outcome="rolled-back", message=message, rollback=done.commit)
        elif done.outcome == "unchanged":
            self._mark(guilty, outcome="rolled-back", message=f"{cause}, and {done.message}")
        else:
            again = command("git", "loop", "rollback", landing.commit[:12], "--target", landing.target)
            self._mark(
                guilty,
                outcome="rollback-failed",
                code=done.code,
                files=done.files,
                message=f"{cause}, but {landing.commit[:7]} is still on {landing.target}: {done.message}",
                next=[*done.next, *([again] if done.outcome == "deferred" else [])],
            )
        return self.results[landing.id].outcome == "rolled-back"

    def _clear_way(self, guilty: Landing, conflicts: list[str]) -> bool:
        """Take back one that may build on the guilty landing: the newest that conflicts, or else the newest."""
        later = self._later(guilty)
        conflicting = [each for each in later if any(file.path in conflicts for file in each.receipt.files)]
        choices = conflicting[-1:] + [each for each in later[-1:] if each not in conflicting]
        return any(self._take_back(other, guilty) for other in choices)

    def _take_back(self, other: Landing, guilty: Landing) -> bool:
        reason = f"It landed on top of {guilty.ticket.name}, which had to be rolled back."
        if isinstance(undone := self._revert(other, reason, innocent=True), Receipt):
            message = f"{undone.commit[:7]} took it back, to clear the way for the rollback of {guilty.ticket.name}"
            progress.say(f"{other.ticket.name}: {message}. It gets another turn.")
            self._mark(other, outcome="rolled-back", code=IN_THE_WAY, message=message, rollback=undone.commit)
        return isinstance(undone, Receipt)

    def _revert(self, landing: Landing, reason: str, *, innocent: bool = False) -> Receipt | Result:
        try:
            return revert.revert(
                self.gate,
                landing.receipt,
                self.target,
                landing.ticket.author,
                reason,
                innocent=innocent,
                remote=self.remote,
            )
        except (Refused, LoopError, OSError) as error:
            return from_error(error)
