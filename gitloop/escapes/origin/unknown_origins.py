"""Search again, outside the queue, for the origins that a landing had no time to find."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

from gitloop import progress
from gitloop.checks.checker import Checker
from gitloop.escapes.kept import Kept
from gitloop.escapes.ledger import notes, untracked
from gitloop.escapes.ledger.past import Past, tests_of
from gitloop.escapes.ledger.record import Escape
from gitloop.escapes.origin.fix_tests import FixTests, NoFailingTest
from gitloop.escapes.origin.limits import Budget
from gitloop.escapes.origin.recognition import with_origin

_RUNS = 40  # enough to bisect any history


def search(checker: Checker, target: str, tip: str, records: Iterable[Escape], seconds: float) -> Iterator[Escape]:
    """Gives each record whose search came to its end, which isn't repeated. An origin that it finds is noted."""
    repo = checker.repo
    end = time.monotonic() + seconds
    past = Past(repo, target, tip)
    searched = Kept(repo, "searched", bool)
    for record in untracked.with_later_origins(repo, records):
        name = record.check or ""
        is_done = checker.use_cache and record.id in searched.values
        is_wanted = record.origin == "unknown" and name in checker.config.checks and not is_done
        fix = past.span(record) if is_wanted else None
        left = end - time.monotonic()
        if not fix or not repo.is_commit(fix.old) or left <= 0:
            continue
        if not tests_of(repo, fix, [checker.config.checks[name]]):  # its proof came later, and is for today's code
            continue
        progress.say(f"searching for the origin of {record.id}")
        budget = Budget(_RUNS, left)
        with suppress(NoFailingTest):
            tests = FixTests.proven(checker, name, fix)
            tests.limit_to(budget)
            found = with_origin(repo, record, tests)
            if found.of:
                notes.write(repo, [found])
                yield found
            elif not budget.has_run_out:
                searched.add(record.id, True)
                yield found
