"""The receipts that the gate writes."""

from msgspec.structs import replace

from gitloop.checks.run.redact import without_paths
from gitloop.gate import assigned
from gitloop.gate.candidate import Candidate
from gitloop.gate.change import Change
from gitloop.gate.evaluate import Evaluation
from gitloop.gate.guards.test_edits import guard as test_edits
from gitloop.gate.hold import paths_held_by
from gitloop.gate.result import Result
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.policy import load
from gitloop.receipts import index
from gitloop.receipts.record import FileChange, Receipt
from gitloop.receipts.store import Receipts


def for_landing(
    repo: Repo, candidate: Candidate, evaluation: Evaluation, checked: str, files: list[FileChange]
) -> Receipt:
    """`evaluation` is the pass of the commit `checked`: the candidate's own, or the top of its batch."""
    change = candidate.change
    ledger = candidate.ledger
    own = evaluation.own[candidate.id]
    surface = ledger.surface if ledger else None
    landing = Receipt(
        kind="landing",
        id=candidate.id,
        name=change.name,
        target=change.target,
        commit=candidate.commit,
        tree=candidate.tree,
        base=candidate.base,
        head=change.head,
        commits=candidate.commits,
        rebased=candidate.rebased,
        authorships=index.authorships(repo, candidate.commits),
        resolved=list(candidate.combined.resolved),
        files=files,
        checked_commit=checked,
        checked_tree=repo.tree(checked),
        policy=candidate.policy.hash,
        policy_source=candidate.policy.source,
        checks=[run.result for run in (*evaluation.runs, *own.acceptance)],
        approvals=[*candidate.approved, *own.approved],
        test_edits=paths_held_by(test_edits.CODE, own.holds),
        strategy=candidate.policy.config.strategy,
        task=change.task.id if change.task else None,
        by=change.author[0],
        intent=change.task.intent if change.task else None,
        review=change.review,
        surface=surface.audit if surface else None,
        rules=surface.fires if surface else [],
        proofs=[*own.all_proofs, *candidate.recording.proofs],
        recorded=candidate.recording.for_receipt(),
        restores=[revert.commit for revert in candidate.combined.restores],
    )
    return assigned.stamped(landing, change.assignment, candidate.diff)


def with_judgement(repo: Repo, change: Change, result: Result) -> Result:
    """Write the receipt of a change that did not land."""
    judgement = Receipt(
        kind="judgement",
        name=change.name,
        target=change.target,
        commit=change.head,
        tree=repo.tree(change.head),
        base=targets.tip(repo, change.target),
        head=change.head,
        policy_source="local" if load.is_local(repo, change.target) else "committed",
        checks=list(result.checks),
        rules=list(result.rules),
        review=result.review,
        task=change.task.id if change.task else None,
        outcome=result.outcome,
        code=result.code,
        reason=without_paths(result.message),
    )
    Receipts(repo).write(assigned.stamped(judgement, change.assignment))
    return replace(result, receipt=judgement.id)
