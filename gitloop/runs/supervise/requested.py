"""What a worker asks for in its result, because its sandbox keeps it from running `git loop` itself."""

from typing import Any

from gitloop import progress
from gitloop.errors import LoopError
from gitloop.escapes import proving
from gitloop.escapes.declare import Claim, declare_escape, locate_fix
from gitloop.escapes.ledger import work
from gitloop.escapes.ledger.worktree_ledger import WorktreeLedger
from gitloop.escapes.proofs.proof import Prover
from gitloop.gate.preview import Preview
from gitloop.git.repo import Repo
from gitloop.tasks.record import Task


def carry_out(repo: Repo, task: Task, result: dict[str, Any]) -> bool:
    """Returns whether that left something to commit. A request that fails is only a warning."""
    excluded, origin = result.get("exclude"), result.get("origin")
    if isinstance(excluded, dict) and excluded:
        preview = Preview(repo, work.named(repo, task.name))
        for path, reason in excluded.items():
            try:
                preview.classify([path], "excluded", str(reason), from_root=True)
            except LoopError as error:
                progress.warn(f"{path} was not excluded: {error.message}")
    if not isinstance(origin, dict):
        return False
    try:
        # A waiver is for a person to give.
        claim = Claim(**{key: str(origin[key]) for key in Claim._fields if origin.get(key) and key != "waive"})
        claim.validate(complete=True)
        own = work.named(repo, task.name)
        local = WorktreeLedger(repo, own)
        record = declare_escape(local, locate_fix(repo, own), claim)
        if record.of and record.needs == "rule":
            proving.learn_rule(local, Prover(repo, own.target, own.tip), record, no_exclude=False)
    except LoopError as error:
        progress.warn(f"the origin that it gave is not recorded in full: {error.message}")
    return True
