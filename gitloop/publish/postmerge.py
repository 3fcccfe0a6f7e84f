"""Step 6 of a landing: run the post-merge checks once a batch, and find the landings that broke them."""

from collections.abc import Sequence

from gitloop.checks import bisect
from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.checks.selection import Selection
from gitloop.gate import checking, codes, recording, reruns
from gitloop.gate.checking import Subject
from gitloop.gate.codes import Code, Outcome
from gitloop.gate.refusals import (
    CheckFailed,
    OfACheck,
    TargetRed,
)
from gitloop.git import target as targets
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.policy import load
from gitloop.publish import once_more
from gitloop.publish.journal import Landing
from gitloop.publish.landed import Landed, Rollback
from gitloop.receipts.record import Receipt
from gitloop.receipts.store import Receipts
from gitloop.tasks import lineage

_MOST_SEARCHES = 3  # that end without a culprit


def run(landed: Landed) -> None:
    """Safe to repeat after a crash."""
    repo = landed.repo
    # A landing that deletes the config is judged by the one before it.
    config = (load.read(repo, landed.top, "") or load.require(repo, landed.target, landed.base)).config
    if not config.staged("post-merge"):
        return
    unchecked = [landing for landing in landed.landings if not _has_passed(repo, landing.receipt)]
    _note_earlier_rollbacks(landed, unchecked)
    passed: list[CheckRun] = []  # after the last landing that stands
    searches = 0
    while any(landing in unchecked for landing in landed.standing()):
        standing = landed.standing()
        checker = Checker(landed.gate, landed.target, config)  # anew, since an earlier round's runs show nothing now
        runs, suspects = _check(checker, landed, standing, passed)
        if not suspects:
            _record(landed, standing, runs)
            return
        culprit, failure = _find_culprit(checker, landed, suspects, runs[-1])
        last = _after_its_parent(checker, landed, culprit, failure)
        passed = []
        if not last or not last.failed:
            passed = [each for each in runs if each.passed]
            if last and last.passed and culprit == standing[-1]:
                passed.append(last)
            elif (searches := searches + 1) == _MOST_SEARCHES:
                what = "fails only now and then, so no landing is blamed"
                landed.warn(standing, f'post-merge check "{failure.result.name}" {what}. See {runs[-1].log}')
                _record(landed, standing, runs)
                return
            continue
        if _is_for_the_records(checker, culprit, last):
            _record(landed, standing, runs)
            return
        from gitloop.publish import roll_back

        _record(landed, [culprit], [*runs[:-1], last], is_blamed=True)
        if not roll_back.after_failure(landed, culprit, last):
            warning = f"post-merge checks fail on {landed.target}, because of {culprit.change.name}"
            landed.warn(landed.standing(), warning)
            return


def _is_for_the_records(checker: Checker, landing: Landing, failure: CheckRun) -> bool:
    """Whether the check only objects to records that the gate added. A rollback would keep those."""
    repo, receipt = checker.repo, landing.receipt
    added = (file.path for file in receipt.files if file.status == "added" and file.path.startswith(load.ESCAPES))
    replaced = {path: trees.ABSENT for path in added if not trees.oid_at(repo, receipt.head, path)}
    check = checker.config.checks[failure.result.name]
    return recording.is_objected_to(checker, check, failure, receipt.commit, replaced)


def _has_passed(repo: Repo, landing: Receipt) -> bool:
    earlier = (stored.receipt for stored in Receipts(repo).on(landing.commit))
    return any(each.landing == landing.id and each.outcome == "passed" for each in earlier)


def _note_earlier_rollbacks(landed: Landed, landings: list[Landing]) -> None:
    """Those that were made before a crash."""
    repo = landed.repo
    tip = targets.tip(repo, landed.target)
    if tip == landed.top:
        return
    for landing in landings:
        revert = lineage.reverted_by(repo, landing.receipt, tip)
        if revert:
            stored = Receipts(repo).move_at(revert)
            code = Code((stored and stored.receipt.code) or codes.CHECK_FAILED)
            message = f"landed, and was rolled back by {revert[:7]}"
            landed.rollbacks[landing.receipt.id] = Rollback(Outcome.ROLLED_BACK, code, message, revert)


def _check(
    checker: Checker, landed: Landed, standing: list[Landing], passed: Sequence[CheckRun]
) -> tuple[list[CheckRun], list[Landing]]:
    """The runs up to the first failure that is one of these landings' fault, and the landings that it may be."""
    last = standing[-1]
    before = f"{landed.target} before {standing[0].change.name}"
    subject = Subject(landed.commit_after(last), landed.name_after(last), landed.base, before)
    tolerated: dict[str, OfACheck] = {}

    def only_regressions(checker: Checker, subject: Subject, run: CheckRun) -> OfACheck | None:
        refusal = checking.against_the_base(checker, subject, run)
        if isinstance(refusal, CheckFailed):
            return refusal
        tolerated[run.result.name] = refusal
        return None

    runs, refusal = checking.run_checks(checker, subject, ["post-merge"], only_regressions, passed)
    for red in (each for each in tolerated.values() if isinstance(each, TargetRed)):
        suspects = _after_a_repair(checker, landed, standing, red.run)
        if suspects:
            return runs[: runs.index(red.run) + 1], suspects
    if refusal:
        return runs, standing
    doubtful = [run for run in runs if run.result.flaky or not run.passed]
    landed.warn(standing, *(_warning(run, tolerated.get(run.result.name)) for run in doubtful))
    return runs, []


def _after_a_repair(checker: Checker, landed: Landed, standing: list[Landing], failure: CheckRun) -> list[Landing]:
    """The check failed before the batch too. But one landing may have repaired it, and a later one broken it again."""
    name = failure.result.name
    check = checker.config.checks[name]
    for landing in standing[:-1]:
        if checker.baseline(landed.commit_after(landing), name, check, landed.name_after(landing)).passed:
            return landed.standing_after(landing)
    return []


def _warning(run: CheckRun, refusal: OfACheck | None) -> str:
    check = f'post-merge check "{run.result.name}"'
    if refusal is None:
        return f"{check} is flaky: it failed, then passed"
    if isinstance(refusal, TargetRed):
        what = "fails, as it did before this landing"
    elif run.has_no_verdict or run.not_found:
        what = f"could not run ({run.result.reason})"
    else:
        what = "fails, but could not run on the commit before"
    warning = f"{check} {what}; the landing stays"
    return f"{warning}. See {run.log}" if run.log else warning


def _find_culprit(
    checker: Checker, landed: Landed, suspects: list[Landing], failure: CheckRun
) -> tuple[Landing, CheckRun]:
    """Bisect for the first landing after which the check fails. `failure` is its run after the last."""
    found = _find_culprit_by_reruns(checker, landed, suspects, failure) if len(suspects) > 1 else None
    if found:
        return found
    name = failure.result.name
    check = checker.config.checks[name]
    commits = list(map(landed.commit_after, suspects))
    subjects = list(map(landed.name_after, suspects))
    runs = {len(suspects) - 1: failure}

    def fails(place: int) -> bool:
        runs[place] = runs.get(place) or checker.run(commits[place], name, check, subjects[place], retry=False)
        return runs[place].failed  # a check that can't start is no verdict

    start = 0
    while True:
        place = bisect.first_failing(range(start, len(suspects)), fails)
        run = checker.retry(commits[place], name, check, subjects[place], runs[place])
        if run.failed:  # only a failure that repeats rolls a landing back
            return suspects[place], run
        start = place + 1


def _find_culprit_by_reruns(
    checker: Checker, landed: Landed, suspects: list[Landing], failure: CheckRun
) -> tuple[Landing, CheckRun] | None:
    """With only the tests that failed, if they fail by themselves too."""
    name = failure.result.name
    places = [(landed.commit_after(each), landed.name_after(each)) for each in suspects]
    is_first = suspects[0] == landed.standing()[0]
    before = landed.base, f"{landed.target} before {suspects[0].change.name}"
    tests = reruns.trace(checker, failure, places[-1], before).broken_by_change if is_first else ()
    if not tests:
        return None

    def run_at(place: int, times: int) -> CheckRun:
        return reruns.repeated(checker, places[place][0], name, tests, places[place][1], times)

    place = bisect.first_failing(range(len(places)), lambda place: bool(run_at(place, 1).failures))
    run = run_at(place, checker.config.checks[name].retries_in_force + 1)
    return (suspects[place], run) if run.failures else None


def _after_its_parent(checker: Checker, landed: Landed, suspect: Landing, failure: CheckRun) -> CheckRun | None:
    """The suspect's run after a pass of the commit before it, as `once_more` asks. None if that commit doesn't pass."""
    standing = landed.standing()
    place = standing.index(suspect)
    name = failure.result.name
    check = checker.config.checks[name]
    commit, subject = landed.commit_after(suspect), landed.name_after(suspect)
    parent = landed.commit_after(standing[place - 1]) if place else landed.base
    before = f"{landed.target} before {suspect.change.name}"
    if failure.is_partial:
        checker = Checker(landed.gate, landed.target, checker.config)  # the other remembers these runs
        tests = Selection(tuple(failure.failures))
        if checker.rerun(parent, name, check, before, tests).failures:
            return None
        again = checker.rerun(commit, name, check, f"{subject}, once more", tests)
        return failure if failure.failures.keys() & again.failures.keys() else None
    # The parent of a single landing has passed since the failure, in `_check`.
    if len(standing) > 1 and not checker.run(parent, name, check, before).passed:
        return None
    return once_more.run(checker, commit, subject, failure)


def _record(landed: Landed, landings: list[Landing], runs: list[CheckRun], *, is_blamed: bool = False) -> None:
    """The `runs` were on the commit after the last of these."""
    checks = [run.result for run in runs]
    checked_tree = landed.repo.tree(landed.commit_after(landings[-1]))
    has_passed = all(run.passed for run in runs)
    receipts = []
    for landing in landings:
        own = landing.receipt
        landed.post_merge_checks[own.id] = checks
        record = Receipt(
            kind="post-merge",
            name=own.name,
            target=own.target,
            commit=own.commit,
            tree=own.tree,
            base=own.base,
            head=own.head,
            checked_tree=checked_tree,
            policy=own.policy,
            policy_source=own.policy_source,
            checks=checks,
            landing=own.id,
            outcome="passed" if has_passed else "failed",
            code=None if has_passed or is_blamed else codes.TARGET_RED,
        )
        receipts.append(record)
    Receipts(landed.repo).write_all(receipts)
