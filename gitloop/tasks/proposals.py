"""What this clone has proposed, and what it last heard of each pull request."""

from typing import Literal

from gitloop.git.refs import Store
from gitloop.git.repo import Repo
from gitloop.receipts import history
from gitloop.records import Record
from gitloop.tasks import record as tasks
from gitloop.tasks import verdicts


class Proposal(Record, kw_only=True):
    kind: str = "proposal"
    name: str
    branch: str  # on the remote
    target: str
    remote: str
    task: str | None
    head: str  # the commit that was last pushed, or was about to be
    earlier: str | None = None  # in that case, the one before
    state: Literal["pushed", "open", "merged", "closed"] = "pushed"  # the first has no pull request
    number: int | None = None
    url: str | None = None
    renamed_to: str | None = None  # by `git branch -m`

    @property
    def local_branch(self) -> str:
        return self.renamed_to or self.branch


PROPOSALS = Store("proposals", Proposal)


def pushed_as(repo: Repo, branch: str) -> Proposal | None:
    return PROPOSALS.get(repo, verdicts.verdict_key(branch))


def of_branch(repo: Repo, branch: str) -> Proposal | None:
    """As `of_task`, for a branch of this clone."""
    own = [each for each in PROPOSALS.all(repo).values() if each.local_branch == branch]
    return max(own, key=lambda each: (each.branch == branch, each.number or 0), default=None)


def of_task(repo: Repo, task: tasks.Task) -> Proposal | None:
    """That of its branch. If the branch was renamed and not proposed since, that of an earlier name."""
    own = [each for each in PROPOSALS.all(repo).values() if each.task == task.id]
    return max(own, key=lambda each: (each.branch == task.branch, each.number or 0), default=None)


def save(repo: Repo, proposal: Proposal) -> None:
    PROPOSALS.put(repo, verdicts.verdict_key(proposal.branch), proposal, keeps=proposal.head)


def state_of(repo: Repo, proposal: Proposal) -> str:
    """A fetched target shows a merge too, without a word from the forge."""
    tip = repo.ref(f"refs/remotes/{proposal.remote}/{proposal.target}")
    copies = history.copies(repo, tip, f"^{proposal.head}", target=proposal.target) if tip else []
    is_merged = tip and (repo.contains(tip, proposal.head) or proposal.head in (each.receipt.head for each in copies))
    return "merged" if is_merged else proposal.state
