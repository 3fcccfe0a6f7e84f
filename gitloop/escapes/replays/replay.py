"""Put past bugs back on today's target, and see whether the gate catches them."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from gitloop import progress
from gitloop.checks.checker import Checker
from gitloop.checks.selection import Selection
from gitloop.errors import Blocked, listing
from gitloop.escapes.ledger.store import Ledger
from gitloop.escapes.proofs import catching, reversal
from gitloop.escapes.proofs.proof import Prover
from gitloop.escapes.replays import replayed
from gitloop.escapes.replays.past_bugs import PastBug
from gitloop.escapes.replays.replayed import Replayed, Result
from gitloop.escapes.replays.reversed_fix import ReversedFix
from gitloop.escapes.replays.trials import Effect, Finding, RedTarget, Trials
from gitloop.git import trees

_FEW = 5  # tests
_NOTICED = (Effect.FAILS, Effect.HANGS)


class _Judged(NamedTuple):
    result: Result
    reason: str
    is_back: bool = False


class _Case(NamedTuple):
    bug: PastBug
    fix: ReversedFix


class Replay:
    def __init__(self, checker: Checker, tip: str, ledger: Ledger) -> None:
        self._checker = checker
        self._tip = tip
        self._ledger = ledger
        self._prover = Prover(checker.repo, checker.target, tip)
        self._trials = Trials(checker, tip)

    def results(self, bugs: list[PastBug]) -> Iterator[Replayed]:
        """As they come: those without tests first, and last those that need old code."""
        slow: list[tuple[_Case, _Judged]] = []
        try:
            for _, alike in groupby(sorted(bugs, key=lambda bug: bug.has_tests), lambda bug: bug.has_tests):
                for bug, fix, judged in self._on_todays_code(list(alike)):
                    if fix and self._needs_old_code(bug, fix, judged):
                        slow.append((_Case(bug, fix), judged))
                    else:
                        yield self._result(bug, fix, judged)
            for case, so_far in slow:
                yield self._result(*case, self._on_old_code(case, so_far))
        except RedTarget as red:
            name, target = red.run.result.name, self._checker.target
            message = f'Check "{name}" fails on {target} by itself, so it can\'t tell which bugs it catches.'
            raise Blocked("target-red", message, "git loop status") from None

    def _on_todays_code(self, bugs: list[PastBug]) -> Iterator[tuple[PastBug, ReversedFix | None, _Judged]]:
        together = {}
        for bug in bugs:
            progress.tick()
            fix = ReversedFix(self._checker, self._tip, bug.span, bug.record) if bug.span else None
            if not fix:
                yield bug, None, _Judged("stale", "this clone lacks its fix")
            elif not fix.edit:
                yield bug, fix, _without_reversal(bug, fix)
            elif (finding := self._by_own_tests(_Case(bug, fix))) and finding.effect in (*_NOTICED, Effect.BREAKS):
                yield bug, fix, _judged(finding, fix)
            else:
                together[fix.edit] = _Case(bug, fix)
        for edit, finding in self._trials.sift(list(together), lambda edit: together[edit].fix.clues):
            yield *together[edit], _judged(finding, together[edit].fix)

    def _check_of(self, case: _Case) -> str | None:
        """The one that runs the fix's tests."""
        record, config = case.bug.record, self._checker.config
        if record and record.check:
            return record.check if record.check in config.checks else None
        paths = trees.changed_paths(self._checker.repo, *case.fix.span)
        name = catching.check_for(config, paths, None)
        return name if name is None or name in self._trials.names else next(iter(self._trials.names), None)

    def _by_own_tests(self, case: _Case) -> Finding | None:
        """They are likely to fail, and quick to run. Only the whole checks can show that nothing does."""
        name, tree = self._check_of(case), case.fix.reversal.tree
        if not name or not tree:
            return None
        finding = self._trials.alone(name, tree, case.fix.clues, self._own_tests(case, name))
        # Tests that were chosen by name may fail for lack of the others in their file.
        is_in_doubt = finding.effect is Effect.BREAKS and not self._checker.config.checks[name].rerun
        if finding.effect in _NOTICED or (name in self._trials.names and not is_in_doubt):
            return finding
        return self._trials.alone(name, tree, case.fix.clues)

    def _own_tests(self, case: _Case, name: str) -> Selection | None:
        if not self._checker.config.checks[name].rerun:
            return self._trials.part(name, case.fix.test_names)
        return Selection(files=case.fix.test_files) if case.fix.test_files else None

    def _needs_old_code(self, bug: PastBug, fix: ReversedFix, judged: _Judged) -> bool:
        """The fix's tests may guard a part of it that has been rewritten since."""
        is_open = fix.reversal.trouble == "changed" or (fix.edit and judged.result == "stale")
        is_in_doubt = judged.result == "missed" and fix.reversal.is_partial
        return bool((is_open or is_in_doubt) and self._check_of(_Case(bug, fix)))

    def _on_old_code(self, case: _Case, so_far: _Judged) -> _Judged:
        name = self._check_of(case)
        assert name
        repo, own = self._checker.repo, self._own_tests(case, name)
        runs_whole_files = own and own.files
        for (broken, fixed, *_), is_all_old in reversal.with_old_code(self._checker, name, self._tip, case.fix.span):
            if is_all_old and so_far.result == "missed":
                break
            for only in dict.fromkeys([own, None]):
                finding = self._trials.alone(name, repo.tree(broken), case.fix.clues, only, repo.tree(fixed))
                if finding.effect in _NOTICED:
                    return _Judged("caught", f'check "{name}" fails on the code from before its fix{_tests(finding)}')
                if finding.effect is not Effect.NONE or (runs_whole_files and so_far.result == "missed"):
                    break
            if finding.effect is Effect.NONE and so_far.result != "missed":
                return _Judged("missed", f'check "{name}" passes on the code from before its fix')
        if so_far.result == "missed":
            return so_far
        return _Judged("stale", f"{so_far.reason}; and today's tests show nothing on the old code")

    def _result(self, bug: PastBug, fix: ReversedFix | None, judged: _Judged) -> Replayed:
        record, is_proven = bug.record, False
        if record:
            rules = self._ledger.rules_for(record.id)
            proof = self._prover.without_checks(record, rules)
            is_proven = not proof or proof.state == "proven" or (proof.state == "unproven" and record.needs != "lesson")
            # A rule stops the mistake that made the bug, where no test sees the bug itself.
            is_unseen = judged.result == "missed" and not judged.is_back
            if is_unseen and (rule := next((each for each in rules if self._prover.still_stops(record, each)), None)):
                judged = _Judged("caught", f"rule {rule.id} stops the change that made it")
        spot = fix.edit.spot if fix and fix.edit else None
        result = Replayed(
            id=bug.id,
            result=judged.result,
            reason=judged.reason,
            proven=is_proven,
            summary=bug.summary,
            fix=bug.fix,
            paths=bug.paths,
            has_tests=bug.has_tests,
            is_back=judged.is_back,
            path=spot.path if spot else None,
            line=spot.line if spot else None,
            tip=self._tip,
        )
        replayed.remember(self._checker.repo, result)
        return result


def _without_reversal(bug: PastBug, fix: ReversedFix) -> _Judged:
    """That a commit of history was a fix is only its message's word, and it may have been undone for good reason."""
    is_recorded = bug.record and (bug.record.is_guarded or bug.record.source == "landing")
    if fix.reversal.trouble == "undone" and is_recorded:
        return _Judged("missed", "its fix has been undone, so the bug is back", is_back=True)
    return _Judged("stale", fix.reversal.reason)


def _judged(finding: Finding, fix: ReversedFix) -> _Judged:
    part = " without what is left of its fix" if fix.reversal.is_partial else ""
    functions = {test.partition("[")[0] for test in finding.tests}
    if fix.reversal.is_partial and len(functions) > _FEW and not any(map(fix.clues.is_own_test, finding.tests)):
        # The bug got past the tests of its time, so this is more likely a reversal that doesn't fit the rest.
        return _Judged("stale", "only a part of its fix can be reversed, and that breaks other things")
    match finding.effect:
        case Effect.FAILS:
            return _Judged("caught", f'check "{finding.check}" fails{part}{_tests(finding)}')
        case Effect.HANGS:
            return _Judged("caught", f'check "{finding.check}" hangs')
        case Effect.BREAKS:
            return _Judged("stale", "without its fix, today's code doesn't load or lacks a name")
        case Effect.NO_VERDICT:
            return _Judged("stale", f'check "{finding.check}" could not run without its fix')
    return _Judged("missed", f"no test fails{part or ' with the bug back'}")


def _tests(finding: Finding) -> str:
    return f": {listing(finding.tests, 1)}" if finding.tests else ""
