"""After the target has moved: run the post-merge checks once a batch, and take back the landings that broke them."""

from bisect import bisect_left
from typing import Any

from msgspec.structs import replace

from gitloop.checks.checker import Checker
from gitloop.checks.gate import Gate
from gitloop.checks.result import CheckRun
from gitloop.errors import LoopError, command
from gitloop.git import target as targets
from gitloop.git.merge import merge_trees
from gitloop.landing import revert, verdicts
from gitloop.landing.journal import Landing, Watch
from gitloop.landing.judge import describe
from gitloop.landing.result import Refused, Result, from_error
from gitloop.policy import load
from gitloop.receipts.record import Receipt
from gitloop.receipts.store import Receipts
from gitloop.tasks import lineage


def as_landed(receipt: Receipt) -> Result:
    return describe(receipt, "landed", f"landed on {receipt.target} as {receipt.commit[:7]}")


class FollowUp:
    """Safe to repeat after a crash."""

    def __init__(self, gate: Gate, watch: Watch) -> None:
        self.gate, self.repo, self.landings, self.target = gate, gate.repo, watch.landings, watch.receipt.target
        self.results = {each.receipt.id: as_landed(each.receipt) for each in self.landings}
        self.top, self.base = watch.receipt.commit, self.landings[0].receipt.base

    def run(self) -> None:
        repo = self.repo
        config = load.require(repo, self.target, self.top).config
        if not config.staged("post-merge"):
            return
        checker, tip = Checker(self.gate, self.target, config), targets.tip(repo, self.target)
        unchecked = [each for each in self.landings if not self._has_passed(each.receipt)]
        for each in unchecked if tip != self.top else ():
            if undone := lineage.reverted_by(repo, each.receipt, tip):
                self._mark(
                    each, outcome="rolled-back", message=f"landed, and was rolled back by {undone[:7]}", rollback=undone
                )
        while (standing := self._standing()) and any(each in unchecked for each in standing):
            runs, failure = self._check(checker, standing)
            if not failure:
                self._record(standing, runs, self._state(standing[-1]))
                return
            guilty, run = self._find_guilty(checker, standing, failure)
            self._record([guilty], [*runs[:-1], run], self._state(guilty))
            if not self._roll_back(guilty, run, standing[standing.index(guilty) + 1 :]):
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
                commit = self.repo.scratch_commit(merged.tree, commit)
        return commit

    def _check(self, checker: Checker, standing: list[Landing]) -> tuple[list[CheckRun], CheckRun | None]:
        """Up to the first failure that the target didn't have before the batch."""
        first, last = standing[0].ticket.name, standing[-1].ticket.name
        runs, warnings = [], []
        for name, check in checker.config.staged("post-merge").items():
            runs.append(run := checker.run(self._state(standing[-1]), name, check, f"{self.target} after {last}"))
            if run.passed:
                warnings += [f'post-merge check "{name}" is flaky: it failed, then passed'] * run.result.flaky
                continue
            fault = verdicts.fault(checker, run, self.base, f"{self.target} before {first}")
            if fault == "change":
                return runs, run
            if fault == "target":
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
        return runs, None

    def _find_guilty(self, checker: Checker, standing: list[Landing], failure: CheckRun) -> tuple[Landing, CheckRun]:
        name = failure.result.name
        check, runs, start = checker.config.checks[name], {len(standing) - 1: failure}, 0

        def attempt(place: int, *, retry: bool) -> CheckRun:
            commit, subject = self._state(standing[place]), f"{self.target} after {standing[place].ticket.name}"
            run = runs.get(place) or checker.run(commit, name, check, subject, retry=False)
            runs[place] = checker.retry(commit, name, check, subject, run) if retry else run
            return runs[place]

        while True:
            place = bisect_left(
                range(len(standing) - 1), True, start, key=lambda at: not attempt(at, retry=False).passed
            )
            if not attempt(place, retry=True).passed:  # only a failure that repeats takes a landing back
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

    def _roll_back(self, guilty: Landing, run: CheckRun, later: list[Landing]) -> bool:
        landing, cause = guilty.receipt, f"post-merge {verdicts.failed(run, self.target)}"
        self._mark(guilty, output=run.result.tail, log=str(run.log))
        done = self._revert(guilty, f"The {cause}.")
        # Landed one by one, those that build on it would never have got in. They go too, newest first.
        while isinstance(done, Result) and done.outcome == "rollback-failed" and later:
            other, reason = later.pop(), f"It landed on top of {guilty.ticket.name}, which had to be rolled back."
            if isinstance(undone := self._revert(other, reason, innocent=True), Result):
                break
            message = f"{undone.commit[:7]} took it back, to clear the way for the rollback of {guilty.ticket.name}"
            self._mark(other, outcome="rolled-back", message=message, rollback=undone.commit)
            done = self._revert(guilty, f"The {cause}.")
        if isinstance(done, Receipt):
            message = f"{cause}, so {done.commit[:7]} took the landing back"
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

    def _revert(self, landing: Landing, reason: str, *, innocent: bool = False) -> Receipt | Result:
        try:
            return revert.revert(
                self.gate, landing.receipt, self.target, landing.ticket.author, reason, innocent=innocent
            )
        except (Refused, LoopError, OSError) as error:
            return from_error(error)
