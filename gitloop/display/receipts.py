"""What a receipt says."""

from collections import Counter
from collections.abc import Iterator, Sequence

from gitloop.checks.result import CheckResult
from gitloop.display.text import counted, one_line
from gitloop.errors import listing
from gitloop.gate import wording
from gitloop.receipts.located import Form, Located
from gitloop.receipts.record import BY_FORGE, Audit, Contest, Receipt, Usage, Worker
from gitloop.receipts.store import Stored
from gitloop.status.landings import Details
from gitloop.workers.limits import amount

Facts = Iterator[tuple[str, str | None]]
_FORMS = {Form.COPY: "copied", Form.CHANGED: "copied and changed", Form.SHARED: "squashed"}


def row(found: Located, summary: str, *, is_undone: bool = False) -> list[str]:
    receipt = found.receipt
    kind = ", ".join(labels(found)) + (", rolled back" if is_undone else "")
    return [receipt.commit[:7], utc(receipt.at), kind, receipt.name, one_line(summary, 60)]


def labels(found: Located) -> Iterator[str]:
    receipt = found.receipt
    yield "pull request" if receipt.strategy == BY_FORGE else receipt.kind
    if receipt.strategy == BY_FORGE and receipt.checked_tree != receipt.tree:
        yield "never checked"
    if not found.is_pull_request and found.form in _FORMS:
        yield _FORMS[found.form]
    if receipt.approvals:
        yield "approved"
    if any(check.flaky for check in receipt.checks):
        yield "flaky"


def whereabouts(found: Located) -> str:
    """Of one that the target has in other commits than the receipt's."""
    commit = found.commit[:7]
    if found.is_pull_request:
        end = "which has the tree that was checked" if found.is_checked else f"but {found.doubt}"
        return f"It was merged as {commit}, {end}."
    if found.form is Form.SHARED:
        return f"Its change is now in {commit}, together with other landings."
    copies = listing(each[:7] for each in found.commits)
    return f"Its change is now in {copies}{', and is no longer quite the same' if found.form is Form.CHANGED else ''}."


def utc(at: str) -> str:
    return f"{at[:10]} {at[11:16]} UTC"


def facts(stored: Stored, related: list[Stored], details: Details) -> list[tuple[str, str]]:
    """The rows of a receipt, by name. One without a value is left out."""
    receipt = stored.receipt
    every = [
        *_subject(receipt),
        ("author", listing(details.authors, 10)),
        ("rolled back by" if receipt.kind == "rollback" else "landed by", details.landed_by),
        *_work(receipt),
        *_gate(receipt, details.commands),
        *_afterwards(related, details),
        *_integrity(stored),
    ]
    return [(name, value) for name, value in every if value]


def _subject(receipt: Receipt) -> Facts:
    yield "commit", receipt.commit
    yield "tree", receipt.tree
    if receipt.commits and receipt.kind != "proposal":
        yield "covers", f"{receipt.base[:7]}..{receipt.commit[:7]}, {len(receipt.commits)} commit(s) of work"
    if receipt.kind == "proposal":
        yield "checked", f"merged with {receipt.target} at {receipt.base[:7]}"
    elif receipt.checked_commit not in (None, receipt.commit):
        yield "checked", f"in a batch, as {receipt.checked_commit}"
    yield "intent", one_line(receipt.intent or "", 400)


def _work(receipt: Receipt) -> Facts:
    if receipt.run:
        yield "run", f"{receipt.run.id}, attempt {receipt.attempt}, by {receipt.worker.name}"
    yield "worked", _place(receipt.worker)
    yield from _worker(receipt.worker)
    if receipt.claimed:
        yield "claimed", one_line(receipt.claimed.summary or receipt.claimed.message or "", 400)
    if receipt.review:
        yield "review", f"{receipt.review.verdict}, by {receipt.review.reviewer}, of {receipt.review.commit[:7]}"
        for finding in receipt.review.findings:
            yield "finding", one_line(finding, 400)
    for risk in receipt.risks:
        yield "risk", one_line(str(risk), 400)
    if receipt.contest:
        yield from _contest(receipt.contest)
    for cited in receipt.cites:
        yield "cites", f"{cited.id} {cited.name}, round {cited.round}, digest {cited.digest[:12]}"


_VIA = {
    "terminal": ", at a terminal",
    "dashboard": ", in the dashboard",
    "neither": ", neither at a terminal nor in the dashboard",
    None: "",
}


def _gate(receipt: Receipt, commands: dict[str, str]) -> Facts:
    if receipt.outcome:
        yield "outcome", f"{receipt.outcome} ({receipt.code})" if receipt.code else receipt.outcome
    yield "reason", receipt.reason
    yield "undoes", f"{receipt.landing} ({receipt.name})" if receipt.landing else None
    yield "restores", listing(f"what {revert[:7]} reverted" for revert in receipt.restores)
    yield "files", listing((change.path for change in receipt.files), 10)
    yield "resolved", listing(receipt.resolved, 10)
    for check in receipt.checks:
        yield "check", _check(check, commands)
    for approval in receipt.approvals:
        who = f"{approval.code} by {approval.by}{_VIA[approval.via]}"
        yield "approved", f"{who}: {listing(held.path for held in approval.files)}" if approval.files else who
    how = "but merged with plain git" if receipt.strategy == "git-merge" else "for the pull request's reviewer"
    for hold in receipt.holds:
        yield "held", f"{hold.code}, {how}: {listing(held.path for held in hold.files)}"
    if receipt.surface:
        yield "surface", _audit(receipt.surface)
    yield "rules fired", listing(fire.rule for fire in receipt.rules)
    for proof in receipt.proofs:
        reason = f" ({proof.reason})" if proof.reason else ""
        yield "escape", f"{proof.escape}: {proof.state}{reason}{', origin tested' if proof.origin_tested else ''}"
    if receipt.recorded:
        yield "fix", wording.recorded(receipt.recorded)
    if receipt.probe:
        blind = listing(map(str, receipt.probe.blind), 10) or "none"
        untried = f"; {len(receipt.probe.untried)} not tried" if receipt.probe.untried else ""
        yield "untested hunks", blind + untried
    yield "test edits", listing(receipt.test_edits)
    yield "unapproved", listing(receipt.unapproved)


def _afterwards(related: list[Stored], details: Details) -> Facts:
    receipts = [each.receipt for each in related]
    for receipt in receipts:
        if receipt.kind == "post-merge":
            for check in receipt.checks:
                yield "post-merge", _check(check, details.commands)
    for receipt in receipts:
        if receipt.kind == "rollback":
            yield "rolled back", f"by {receipt.commit[:7]}. {receipt.reason}"
    if details.is_broken:
        yield "not rolled back", "a post-merge check failed, and the landing is still on the target"
    if details.landed_again:
        yield "landed again", f"as {details.landed_again.commit[:7]}"
    for escape in details.escapes:
        yield "let in", f"{one_line(escape.summary, 120)} (escape {escape.id})"


def _integrity(stored: Stored) -> Facts:
    receipt = stored.receipt
    if receipt.pushed:
        yield "pushed", "together with this receipt"
    if receipt.signature:
        yield "signature", "present; `git loop verify` can check whose it is"
    is_local = receipt.policy_source == "local"
    yield "policy", f"local to the clone that ran the checks {receipt.policy or ''}" if is_local else receipt.policy
    yield "digest", f"{receipt.digest} ({'matches' if stored.intact else 'DOES NOT MATCH'})"


def spending(usage: Usage | None, keys: Sequence[str] = ("tool_calls", "tokens", "cost")) -> str:
    if not usage:
        return ""
    values = [(key, getattr(usage, key, None)) for key in keys]
    text = ", ".join(amount(key, value) for key, value in values if value is not None)
    return f"{text} or more" if text and usage.cost_source == "partial" else text


def _worker(worker: Worker) -> Facts:
    if worker.agent:
        asked = worker.model_asked or "for the default"
        yield "model", f"asked {asked}, served {worker.model_served or 'not reported'}"
        yield "usage", spending(worker.usage) or "not reported"
    if worker.usage and worker.usage.context_tokens:
        window = f" of {worker.usage.context_window:,}" if worker.usage.context_window else ""
        yield "context", f"{worker.usage.context_tokens:,}{window} tokens"
    if worker.total != worker.usage:
        yield "all attempts", spending(worker.total)
    for key, each in worker.budget.items():
        limit = f"no {key}" if each.applied is None else amount(key, each.applied)
        yield "budget", f"{limit} ({each.why})"


def _contest(contest: Contest) -> Facts:
    for each in contest.contenders:
        how = counted(each.lines or 0, "line") if each.eligible else each.code or "no change"
        end = f"won as {one_line(contest.why, 200)}" if each.name == contest.winner else f"saved as {each.name}"
        yield "contender", f"{each.worker} ({how}), {end}"


def _audit(audit: Audit) -> str:
    states = Counter(place.state for place in audit.places)
    counts = ", ".join(f"{count} {state}" for state, count in states.items()) or "no other place"
    return f"{counts} ({'confirmed' if audit.confirmed else 'not confirmed'} by the task)"


def _place(ran: Worker | CheckResult) -> str:
    parts = []
    if ran.isolation != "worktree":
        parts.append(f"in a {ran.isolation}")
    if ran.image:
        parts.append(f"of {ran.image} {(ran.image_digest or '')[:19]}")
    if ran.node:
        parts.append(f"on the node {ran.node}")
    return " ".join(parts)


def _check(check: CheckResult, commands: dict[str, str]) -> str:
    notes = [f"{check.duration_ms / 1000:.1f} s", check.reason, check.excuse, _place(check)]
    if check.cached:
        notes.append("from the cache")
    if check.flaky:
        notes.append(f"flaky: {check.attempts} attempts")
    if check.flaky_tests:
        notes.append(f"failed and then passed: {listing(check.flaky_tests, 10)}")
    if check.partial:
        notes.append("only some of its tests")
    command = f": {one_line(commands[check.name], 200)}" if check.name in commands else ""
    return f"{check.name} {check.status} ({', '.join(filter(None, notes))}){command}"
