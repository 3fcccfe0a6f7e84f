"""What a receipt says."""

from collections import Counter
from collections.abc import Iterator, Sequence

from gitloop.checks.result import CheckResult
from gitloop.display.text import counted, one_line
from gitloop.errors import listing
from gitloop.receipts.record import Audit, Contest, Receipt, Usage, Worker
from gitloop.receipts.store import Stored
from gitloop.workers.limits import amount


def row(receipt: Receipt, subject: str) -> list[str]:
    notes = {"approved": receipt.approvals, "flaky": any(check.flaky for check in receipt.checks)}
    kind = ", ".join([receipt.kind, *(name for name, on in notes.items() if on)])
    summary = receipt.reason or receipt.intent or subject.removeprefix(f"Land {receipt.name}").removeprefix(": ")
    summary = summary or counted(len(receipt.commits), "commit")
    return [receipt.commit[:7], utc(receipt.at), kind, receipt.name, one_line(summary, 60)]


def utc(at: str) -> str:
    return f"{at[:10]} {at[11:16]} UTC"


def facts(stored: Stored, related: list[Stored]) -> list[tuple[str, str]]:
    receipt = stored.receipt
    every = [
        ("commit", receipt.commit),
        ("tree", receipt.tree),
        (
            "covers",
            receipt.commits and f"{receipt.base[:7]}..{receipt.commit[:7]}, {len(receipt.commits)} commit(s) of work",
        ),
        (
            "checked",
            receipt.checked_commit not in (None, receipt.commit) and f"in a batch, as {receipt.checked_commit}",
        ),
        ("intent", one_line(receipt.intent or "", 400)),
        ("run", receipt.run and f"{receipt.run.id}, attempt {receipt.attempt}, by {receipt.worker.name}"),
        ("worked", _place(receipt.worker)),
        *_worker(receipt.worker),
        ("claimed", receipt.claimed and one_line(receipt.claimed.summary or receipt.claimed.message or "", 400)),
        (
            "review",
            receipt.review
            and f"{receipt.review.verdict}, by {receipt.review.reviewer}, of {receipt.review.commit[:7]}",
        ),
        *(("finding", one_line(each, 400)) for each in (receipt.review.findings if receipt.review else ())),
        *(("risk", one_line(str(each), 400)) for each in receipt.risks),
        *_contest(receipt.contest),
        *(("cites", f"{each.id} {each.name}, round {each.round}, digest {each.digest[:12]}") for each in receipt.cites),
        ("outcome", receipt.outcome and receipt.outcome + f" ({receipt.code})" * bool(receipt.code)),
        ("reason", receipt.reason),
        ("undoes", receipt.landing),
        ("restores", listing(f"what {revert[:7]} reverted" for revert in receipt.restores)),
        ("files", listing((change.path for change in receipt.files), 10)),
        *(("check", _check(check)) for check in receipt.checks),
        *(
            ("approved", f"{each.code} by {each.by}: {listing(held.path for held in each.files)}")
            for each in receipt.approvals
        ),
        ("surface", receipt.surface and _audit(receipt.surface)),
        ("rules fired", listing(fire.rule for fire in receipt.rules)),
        *(
            ("escape", f"{each.escape}: {each.state}" + f" ({each.reason})" * bool(each.reason))
            for each in receipt.proofs
        ),
        ("test edits", listing(receipt.test_edits)),
        ("unapproved", listing(receipt.unapproved)),
        *(
            ("post-merge", _check(check))
            for each in related
            if each.receipt.kind == "post-merge"
            for check in each.receipt.checks
        ),
        *(
            ("rolled back", f"by {each.receipt.commit[:7]}. {each.receipt.reason}")
            for each in related
            if each.receipt.kind == "rollback"
        ),
        ("pushed", receipt.pushed and "together with this receipt"),
        ("signature", receipt.signature and "present; `git loop verify` can check whose it is"),
        ("policy", receipt.policy),
        ("digest", f"{receipt.digest} ({'matches' if stored.intact else 'DOES NOT MATCH'})"),
    ]
    return [(name, str(value)) for name, value in every if value]


def spending(usage: Usage | None, keys: Sequence[str] = ("tool_calls", "tokens", "cost")) -> str:
    known = [amount(key, value) for key in keys if (value := getattr(usage, key, None)) is not None]
    return ", ".join(known) + " or more" * bool(usage and usage.cost_source == "partial")


def _worker(worker: Worker) -> Iterator[tuple[str, str]]:
    if worker.agent:
        yield (
            "model",
            f"asked {worker.model_asked or 'for the default'}, served {worker.model_served or 'not reported'}",
        )
        yield "usage", spending(worker.usage) or "not reported"
    if worker.usage and worker.usage.context_tokens:
        window = worker.usage.context_window
        yield "context", f"{worker.usage.context_tokens:,}{f' of {window:,}' if window else ''} tokens"
    if worker.total != worker.usage:
        yield "all attempts", spending(worker.total)
    for key, each in worker.budget.items():
        yield "budget", f"{f'no {key}' if each.applied is None else amount(key, each.applied)} ({each.why})"


def _contest(contest: Contest | None) -> Iterator[tuple[str, str]]:
    for each in contest.contenders if contest else ():
        how = counted(each.lines or 0, "line") if each.eligible else each.code or "no change"
        won = contest and each.name == contest.winner and f"won as {one_line(contest.why, 200)}"
        yield "contender", f"{each.worker} ({how}), {won or f'saved as {each.name}'}"


def _audit(audit: Audit) -> str:
    states = Counter(place.state for place in audit.places)
    counts = ", ".join(f"{count} {state}" for state, count in states.items()) or "no other place"
    return f"{counts} ({'confirmed' if audit.confirmed else 'not confirmed'} by the task)"


def _place(ran: Worker | CheckResult) -> str:
    image = ran.image and f"of {ran.image} {(ran.image_digest or '')[:19]}"
    return " ".join(
        filter(
            None,
            [f"in a {ran.isolation}" * (ran.isolation != "worktree"), image, ran.node and f"on the node {ran.node}"],
        )
    )


def _check(check: CheckResult) -> str:
    notes = [
        check.reason,
        _place(check),
        "from the cache" * check.cached,
        f"flaky: {check.attempts} attempts" * check.flaky,
    ]
    return f"{check.name} {check.status} ({', '.join(filter(None, [f'{check.duration_ms / 1000:.1f} s', *notes]))})"
