"""gitloop's part of a pull request's description. Users' text stays text in it."""

from collections.abc import Iterator

from gitloop.display import holds, ledger, pages
from gitloop.display.pages import escaped
from gitloop.display.receipts import spending
from gitloop.display.text import counted, one_line, printable
from gitloop.errors import listing
from gitloop.escapes.ledger import evidence
from gitloop.escapes.ledger.past import Span
from gitloop.escapes.reports import changes
from gitloop.gate.merge import unfinished
from gitloop.gate.wording import recorded
from gitloop.git.repo import Repo
from gitloop.landing.propose import Wording
from gitloop.publish.forges.interface import LONGEST_TITLE
from gitloop.receipts.record import Receipt
from gitloop.receipts.store import Receipts

_MOST_SUBJECTS = 20


def wording(repo: Repo, receipt: Receipt) -> Wording:
    work = repo.without_merges(reversed(receipt.commits))
    subjects = [repo.subject(each) for each in unfinished.finished(repo, work)]
    blocks = [*_holds(receipt), escaped(receipt.intent or "")]
    if len(subjects) > 1 or not receipt.intent:
        blocks.append("\n".join(f"- {escaped(subject)}" for subject in subjects[:_MOST_SUBJECTS]))
    blocks += [f"**Worker:** {escaped(listing(_workers(repo, receipt), 10))}", *_checks(receipt)]
    if receipt.recorded:
        blocks.append(escaped(recorded(receipt.recorded)))
    assert receipt.checked_commit
    found = changes.between(repo, receipt.target, receipt.base, Span(receipt.base, receipt.checked_commit), [receipt])
    if found.is_news:
        blocks.append(pages.as_markdown(ledger.of_range(found)._replace(title="The escape ledger")))
    title = one_line(receipt.intent or next(iter(subjects), "") or receipt.name, LONGEST_TITLE)
    return Wording(title, "\n\n".join(filter(None, blocks)))


def _holds(receipt: Receipt) -> Iterator[str]:
    for hold in receipt.holds:
        yield f"### Held for the reviewer's decision ({hold.code})"
        yield escaped(f"{hold.reason[:1].upper()}{hold.reason[1:]}. To merge this is to approve that.")
        # Indented lines are a code block that nothing in them can end.
        yield "\n".join(f"    {part}" for line in holds.lines([hold]) for part in printable(line[4:]).splitlines())
    if receipt.holds:
        yield "---"


def _workers(repo: Repo, receipt: Receipt) -> list[str]:
    """A run's branch is made of landings, each with its own."""
    receipts = Receipts(repo)
    landings = [stored.receipt for commit in reversed(receipt.commits) if (stored := receipts.move_at(commit))]
    names = []
    for each in landings or [receipt]:
        details = ", ".join(filter(None, [each.worker.model_served, spending(each.worker.total)]))
        names.append(evidence.worker_of(repo, each) + (f" ({details})" if details else ""))
    return list(dict.fromkeys(names))


def _checks(receipt: Receipt) -> Iterator[str]:
    yield f"**Checks**, on its merge with {escaped(receipt.target)} at {receipt.base[:12]} (receipt `{receipt.id}`):"
    lines = []
    for check in receipt.checks:
        notes = [counted(check.tests, "test") if check.tests else "", check.excuse, f"{check.duration_ms / 1000:.1f} s"]
        notes += [f"flaky: {listing(check.flaky_tests) or 'on a retry'}"] if check.flaky else []
        lines.append(f"- {escaped(check.name)}: {check.status} ({escaped(', '.join(filter(None, notes)))})")
    if receipt.resolved:
        lines.append(f"- gitloop resolved its conflicts in {escaped(listing(receipt.resolved, 10))}")
    yield "\n".join(lines)
