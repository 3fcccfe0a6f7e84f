"""Whether a receipt satisfies the policy of its time."""

from gitloop.errors import listing
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.policy import load
from gitloop.policy.config import BEFORE_LANDING
from gitloop.policy.load import CONFIG, RULES, Policy
from gitloop.receipts.record import BY_FORGE, Receipt
from gitloop.receipts.store import Flaw


class Compliance:
    def __init__(self, repo: Repo) -> None:
        self.repo = repo
        self._policies: dict[tuple[str | None, str | None], Policy | None] = {}

    def _policy(self, commit: str) -> tuple[str | None, Policy | None]:
        """With the config's blob."""
        key = trees.oid_at(self.repo, commit, CONFIG), trees.oid_at(self.repo, commit, RULES.rstrip("/"))
        if key not in self._policies:
            self._policies[key] = load.usable(self.repo, commit) if key[0] else None  # never this clone's own
        return key[0], self._policies[key]

    def fault(self, receipt: Receipt, before: str, after: str) -> Flaw | None:
        """`before` and `after` are the receipt's base and commit, or stand-ins that have their configs."""
        was, old = self._policy(before)
        now, new = self._policy(after)
        is_by_old_policy = receipt.strategy in ("git-merge", BY_FORGE)
        if receipt.policy_source == "local":
            return _local_fault(receipt, was if is_by_old_policy else now)
        policy = old
        if receipt.kind == "rollback":
            policy = new if new and new.config.checks else old
        elif was != now and not is_by_old_policy:
            policy = new if now else old
            approved = (file for approval in receipt.approvals for file in approval.files if file.path == CONFIG)
            if not any(
                after != receipt.commit or file.after.endswith(f" {now or trees.ABSENT.oid}") for file in approved
            ):
                return Flaw("policy", "it changed the config without an approval", receipt.id)
        if not policy or not policy.config.checks:
            return Flaw("policy", "there was no valid config to judge it by", receipt.id)
        # With a new config, the hash is of the rules before they followed any renames.
        if (before, after, was) == (receipt.base, receipt.commit, now) and receipt.policy != policy.hash:
            return Flaw("policy", "it was judged by another policy than the one of its time", receipt.id)
        passed = {check.name for check in receipt.checks if check.status == "passed"}
        missing = [name for name in policy.config.staged(*BEFORE_LANDING) if name not in passed]
        if missing:
            return Flaw("policy", f"its receipt has no pass of {listing(missing)}", receipt.id)
        return None


def _local_fault(receipt: Receipt, committed_config: str | None) -> Flaw | None:
    """History doesn't say what a local policy asked for."""
    if committed_config:
        return Flaw("policy", "it was judged by a local policy, although there was a committed one", receipt.id)
    if any(check.status != "passed" for check in receipt.checks if check.stage != "post-merge"):
        return Flaw("policy", "its receipt has a check that did not pass", receipt.id)
    return None
