"""`propose`: gate a change on the remote's tip, push its branch and receipts, and open or update its pull request."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from gitloop.checks.run import gate_worktree
from gitloop.errors import Blocked, LoopError, UsageError, command, listing
from gitloop.gate import codes
from gitloop.gate.change import Change, Purpose
from gitloop.gate.codes import Code, Outcome
from gitloop.gate.conclusion import conclude
from gitloop.gate.merge.commits import Commits, Made
from gitloop.gate.merge.own import Own, Why
from gitloop.gate.refusals import (
    Deferred,
    Refused,
    Rejected,
)
from gitloop.gate.result import Result, from_receipt
from gitloop.gate.wording import from_error
from gitloop.git import advance, reflogs, refs, rewritten, worktrees
from gitloop.git import remote as remotes
from gitloop.git.merge import merge
from gitloop.git.notes import Additions
from gitloop.git.repo import Repo, is_head
from gitloop.landing import admission, recovery
from gitloop.landing.check import as_if_landed
from gitloop.publish import pull_requests, upstream
from gitloop.publish.forges.choose import forge_of
from gitloop.publish.forges.interface import PullRequest
from gitloop.publish.forges.rest import Forge
from gitloop.receipts.record import BY_FORGE, Receipt
from gitloop.receipts.sharing import Exchange
from gitloop.receipts.store import lines_of, sign
from gitloop.records import new_id, now
from gitloop.tasks import proposals, task_locks, verdicts
from gitloop.tasks.proposals import Proposal


class Wording(NamedTuple):
    title: str
    description: str


Describe = Callable[[Receipt], Wording]


def propose(repo: Repo, change: Change, describe: Describe) -> Result:
    recovery.refuse_from_inside(repo)
    if change.task:
        task_locks.refuse_if_worked_on(repo, change.task)
    if is_head(change.ref) or not change.ref.startswith("refs/heads/"):
        message = f"{change.name} is on no branch of this clone, and a pull request needs one."
        raise UsageError("bad-usage", message, command("git", "loop", "adopt", change.name))
    remote = remotes.choose(repo, change.target)
    refusal = admission.uncommitted(repo, change)
    if refusal:
        return refusal
    again = command("git", "loop", "propose", change.name)
    with task_locks.hold(repo, change.name):
        try:
            result = _Proposing(repo, change, remote, describe).run()
        except (Refused, Blocked, OSError) as error:
            result = from_error(error)
    if result.outcome is Outcome.DEFERRED:
        result = result.with_next(again)
    head = repo.ref(change.ref) if result.outcome is Outcome.PROPOSED else None
    return conclude(repo, replace(change, head=head or change.head), result)


class _Proposing:
    def __init__(self, repo: Repo, change: Change, remote: str, describe: Describe) -> None:
        self.repo = repo
        self.change = change
        self.remote = remote
        self.describe = describe
        last = proposals.of_task(repo, self.change.task) if self.change.task else None
        last = last or proposals.of_branch(repo, self.change.branch)
        # A branch keeps its pull request through `git branch -m`, and a new one of the old name doesn't get it.
        self.branch = last.branch if last and last.state in ("open", "pushed") else self.change.branch
        there = proposals.pushed_as(repo, self.branch)
        self.last = there if there and (there == last or not there.renamed_to) else None

    def run(self) -> Result:
        repo, change = self.repo, self.change
        tip = upstream.fetch_tip(repo, self.remote, change.target)
        admission.require_policy(repo, change, tip)
        forge = forge_of(repo, self.remote)
        if forge:
            self._open_pull_request(forge)  # a refused login shows now, and not after the checks
        exchange = Exchange(repo, self.remote, self.branch)
        if repo.ref(f"refs/remotes/{self.remote}/{self.branch}"):
            exchange.fetch()  # someone may have taken commits off it
        with gate_worktree.lease(repo) as gate:
            judged = as_if_landed(gate.at(change.site), change, tip, Purpose.PROPOSE)
            if isinstance(judged, Result):
                return judged
            candidate, passed = judged
            self._refuse_to_rewrite_if_long_lived(candidate.own, tip)
            made = Made(change.head, passed.commits)
            # The forge merges as git does. So the branch must have the gate's edits, and no commits of others.
            if candidate.own.foreign or merge(repo, gate.checkout(tip), tip, change.head).tree != passed.tree:
                commits = Commits(repo, partial(gate.checkout, tip), change, tip, candidate.own, candidate.combined)
                made = commits.for_a_forge(passed.tree)
        exchange.fetch()
        self._refuse_if_others_pushed(exchange, change.head)
        if made.commit != change.head:
            self._move_branch(made)
        receipt = _as_proposal(replace(passed, commits=made.commits), made.commit)
        proposal = self._push(exchange, receipt)
        result = replace(from_receipt(receipt, Outcome.PROPOSED, ""), holds=receipt.holds)
        result = result.with_warnings(*candidate.change.warnings)
        if not forge:
            warning = "that remote is no forge that gitloop knows, so open the pull request yourself"
            return replace(result.with_warnings(warning), message=f"pushed to {exchange.remote.shown} as {self.branch}")
        pull, verb = self._open_or_update(forge, receipt)
        proposals.save(repo, pull_requests.as_heard(proposal, pull))
        message = f"{verb} {pull.url}"
        if receipt.holds:
            message += f", with a hold for its reviewer ({listing(hold.code for hold in receipt.holds)})"
        return replace(result, message=message, url=pull.url)

    def _open_pull_request(self, forge: Forge) -> PullRequest | None:
        return next((each for each in forge.open_pull_requests(self.branch) if each.target == self.change.target), None)

    def _own_commits(self) -> list[str]:
        """Those that this clone has pushed there, and so may replace."""
        last = self.last
        return list(filter(None, [last.head, last.earlier])) if last and last.remote == self.remote else []

    def _refuse_if_others_pushed(self, exchange: Exchange, head: str) -> None:
        theirs = exchange.tip
        if theirs and theirs not in self._own_commits() and not self.repo.contains(head, theirs):
            name = f"{self.remote}/{self.branch}"
            message = f"{name} has commits that it lacks. Merge those first"
            way = command("git", "merge", "--no-edit", f"refs/remotes/{name}")
            shown = (commit for move in reflogs.moves(self.repo, f"refs/remotes/{name}") for commit in move.left)
            pushed = next((each for each in shown if self.repo.contains(head, each)), None)
            if pushed and not self.repo.contains(theirs, pushed):  # a merge would bring back what they took out
                message = f"someone has rewritten {name}, which was at {pushed[:7]}. Put its later commits on that"
                way = command("git", "rebase", "--onto", f"refs/remotes/{name}", pushed)
            way = f"{self.change.cd_command(self.repo)} && {way}"
            raise Refused(Rejected(Code("branch-moved"), message, next=[way]))

    def _refuse_to_rewrite_if_long_lived(self, own: Own, tip: str) -> None:
        """Others build on a long-lived branch, so only a purge is reason enough."""
        local = own.source(Why.ELSEWHERE)
        if own.is_long_lived and local and local.tip and not own.source(Why.PURGED):
            message = f"it holds commits of {local.name} that {self.remote} lacks. Get those there first"
            way = command("git", "log", "--oneline", f"{tip[:12]}..{local.tip[:12]}")
            raise Refused(Deferred(Code("unpushed"), message, next=[way]))

    def _move_branch(self, made: Made) -> None:
        repo, change = self.repo, self.change
        commit = made.commit
        worktree = next(iter(worktrees.using(repo, change.branch)), None)
        if repo.ref(change.ref) != change.head:
            raise Refused(Deferred(codes.GIT_FAILED, "its branch has moved during the checks"))
        try:
            if worktree:
                advance.advance(repo, worktree, change.head, commit, lambda _: None)
            else:
                refs.write(repo, change.ref, commit, change.head, reason="gitloop: propose")
        except advance.EditsInTheWay as error:
            message = f"its uncommitted changes to {listing(error.paths)} are in the way"
            raise Refused(Rejected(codes.UNCOMMITTED, message, error.paths)) from None
        rewritten.carry_notes(repo, made.rewritten)

    def _push(self, exchange: Exchange, receipt: Receipt) -> Proposal:
        """It is recorded first, so that after a crash either commit is known to be this clone's."""
        repo, change = self.repo, self.change
        own = self._own_commits()
        if exchange.tip and repo.contains(change.head, exchange.tip):  # the copies of its own commits replace it
            own += [] if repo.contains(receipt.head, exchange.tip) else [exchange.tip]
        proposal = Proposal(
            name=change.name,
            branch=self.branch,
            renamed_to=None if self.branch == self.change.branch else self.change.branch,
            target=change.target,
            remote=self.remote,
            task=change.task.id if change.task else None,
            head=receipt.head,
            earlier=exchange.tip if exchange.tip in own else None,
        )
        if self.last and self.last.state == "open":
            proposal = replace(proposal, state="open", number=self.last.number, url=self.last.url)
        proposals.save(repo, proposal)
        sign(repo, receipt)
        try:
            if not exchange.push(receipt.head, _notes_for(repo, receipt), own):
                self._refuse_if_others_pushed(exchange, receipt.head)
        except (Refused, LoopError) as error:
            if getattr(error, "code", "") != "remote-failed":  # otherwise it may yet arrive
                self._put_back_record()
            raise
        return proposal

    def _put_back_record(self) -> None:
        if self.last:
            proposals.save(self.repo, self.last)
        else:
            proposals.PROPOSALS.delete(self.repo, verdicts.verdict_key(self.branch))

    def _open_or_update(self, forge: Forge, receipt: Receipt) -> tuple[PullRequest, str]:
        wording = self.describe(receipt)
        pull = self._open_pull_request(forge)  # again, for what people have written meanwhile
        if pull:
            return forge.describe(
                pull.number, pull_requests.description(wording.description, pull.description)
            ), "updated"
        description = pull_requests.description(wording.description)
        return forge.open(self.branch, self.change.target, wording.title, description), "opened"


def _notes_for(repo: Repo, receipt: Receipt) -> dict[str, Additions]:
    found = {"receipts": lines_of(repo, [receipt])}
    if receipt.recorded:
        from gitloop.escapes.ledger import notes

        found["escapes"] = notes.lines_for(repo, receipt)
    return found


def _as_proposal(passed: Receipt, head: str) -> Receipt:
    """It sits on the branch's commit, and its tree is what merging that into `base` gives."""
    return replace(
        passed,
        id=new_id(),
        at=now(),
        kind="proposal",
        commit=head,
        head=head,
        commits=list(dict.fromkeys([head, *passed.commits])),
        strategy=BY_FORGE,
        pushed=True,
        approvals=[each for each in passed.approvals if each.by],
        holds=[each for each in passed.approvals if not each.by],
    )
