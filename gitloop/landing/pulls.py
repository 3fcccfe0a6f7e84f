"""Check the tree that a plain `git pull` has made on the target. A pull is no landing, and is never undone."""

from msgspec.structs import replace

from gitloop import progress
from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.checks.run.gate_worktree import GateWorktree
from gitloop.errors import LoopError, listing
from gitloop.execution import site
from gitloop.gate import checking, codes, landed_since, wording
from gitloop.gate.change import Change
from gitloop.gate.checking import Subject
from gitloop.gate.codes import Outcome
from gitloop.gate.refusals import CheckError, OfACheck
from gitloop.gate.result import Result, Suspect
from gitloop.gate.wording import from_error
from gitloop.git import target as targets
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.landing import merges, red
from gitloop.landing.merges import Pull
from gitloop.landing.red import Red
from gitloop.policy import load
from gitloop.policy.config import ALL_STAGES
from gitloop.policy.load import Policy
from gitloop.publish import once_more
from gitloop.receipts.record import Receipt
from gitloop.receipts.store import Receipts

_MOST_NAMED = 3


def check(gate: GateWorktree, pull: Pull) -> Result | None:
    """The caller holds the queue. None if the target has no policy, or has been repaired since."""
    repo = gate.repo
    target = pull.target
    try:
        # The policy that was pulled is the target's now.
        policy = load.require(repo, target, pull.new)
        checker = Checker(gate.at(site.choose(repo)), target, policy.config)
        subject = Subject(pull.new, f"{target} after the pull", pull.old, f"{target} before the pull")
        runs, refusal = once_more.run_checks(checker, subject, ALL_STAGES, _blame)
        if not refusal:
            write_receipt(repo, pull, policy, runs)
            message = f"the pull passed the checks of {target}"
            return Result(name=merges.PULL, outcome=Outcome.PASSED, message=message, target=target, commit=pull.new)
        found = red.from_result(_about(refusal.run, subject.name), pull.new)
        if found.check:
            found = _with_cause(checker, pull, refusal.run, found)
            write_receipt(repo, pull, policy, runs)
    except (LoopError, OSError) as error:
        if _has_no_policy(error):
            return None
        found = red.from_result(from_error(error), pull.new)
    known = red.stored(repo)
    red.keep(repo, target, known if known and known.check and not found.check else found, pull.new)
    if targets.tip(repo, target) != pull.new and repo.contains(targets.tip(repo, target), pull.new):
        check_again(gate)
    standing = red.stored(repo)
    return _as_result(repo, target, standing) if standing else None


def _blame(checker: Checker, subject: Subject, run: CheckRun) -> OfACheck:
    if run.result.stage == "post-merge":
        return checking.against_the_base(checker, subject, run)
    return checking.as_it_ran(checker, subject, run)


def check_again(gate: GateWorktree) -> None:
    """The caller holds the queue. Any commit, pull or reset may have repaired the target, so its tip is checked."""
    repo = gate.repo
    target = targets.choose(repo)
    tip = targets.tip(repo, target)
    known = red.standing(repo, target)
    found = _failure_at(gate, target, tip, known.commit) if known else None
    if not known or not found:
        red.clear(repo)
        progress.say(f"{target} is no longer red.")
    elif known.check and not found.check:
        red.keep(repo, target, known, tip)
    elif found.check and found.check == known.check and repo.contains(tip, known.checked):
        red.keep(repo, target, replace(known, output=found.output, log=found.log), tip)
    else:
        red.keep(repo, target, replace(found, id=known.id, checked=known.checked, tried=known.tried), tip)


def _failure_at(gate: GateWorktree, target: str, tip: str, earlier: str) -> Red | None:
    repo = gate.repo
    try:
        checker = Checker(gate.at(site.choose(repo)), target, load.require(repo, target, tip).config)
        subject = Subject(tip, target, earlier, earlier[:7])
        refusal = checking.run_checks(checker, subject, ALL_STAGES, checking.as_it_ran).refusal
    except (LoopError, OSError) as error:
        return None if _has_no_policy(error) else red.from_result(from_error(error), earlier)
    return red.from_result(_about(refusal.run, target), earlier) if refusal else None


def _has_no_policy(error: LoopError | OSError) -> bool:
    return isinstance(error, LoopError) and error.code == "no-policy"


def _about(run: CheckRun, where: str) -> Result:
    if run.has_no_verdict or run.not_found:
        return wording.result_of(CheckError(run))
    return wording.about(run, Outcome.DEFERRED, codes.TARGET_RED, wording.failed(run, where))


def _with_cause(checker: Checker, pull: Pull, run: CheckRun, found: Red) -> Red:
    """Try each side alone, and name what it brought."""
    repo = checker.repo
    name = run.result.name
    earlier = red.stored(repo)
    if earlier and earlier.check == name and repo.contains(pull.old, earlier.checked):
        return replace(earlier, output=found.output, log=found.log)  # the clash is still that of an earlier pull
    upstream = _upstream(repo, pull)
    ours = _landings(repo, pull.target, pull.old, pull.theirs, found.output)
    theirs = _landings(repo, pull.target, pull.theirs, pull.old, found.output)
    sides = {f"{pull.target} before the pull": pull.old, upstream: pull.theirs}
    check = checker.config.checks[name]
    failing = [side for side, commit in sides.items() if not checker.baseline(commit, name, check, side).passed]
    alone = f"and on {' and '.join(failing)} too" if failing else "though it passes on each side alone"
    met = [f"{_named(each)} {where}" for each, where in ((ours, "here"), (theirs, f"from {upstream}")) if each]
    message = f"{found.message}, {alone}"
    if met:
        message += f". The pull {'joined' if ours and theirs else 'has'} {' with '.join(met)}"
    return replace(found, message=message, ours=ours, theirs=theirs)


def _landings(repo: Repo, target: str, side: str, other: str, output: str) -> list[Suspect]:
    """Those that `side` has and `other` lacks, ranked as if `other` were a change that had failed on it."""
    base = repo.merge_base(side, other)
    files = trees.changed_paths(repo, base, other) if base else []
    failure = Result(outcome=Outcome.REJECTED, message="", output=output, files=files)
    return landed_since.rank(repo, Change(name="", ref="", head=other, target=target), side, failure)


def _named(landings: list[Suspect]) -> str:
    return listing((f"{each.name} ({each.commit[:7]})" for each in landings), _MOST_NAMED)


def _upstream(repo: Repo, pull: Pull) -> str:
    refs = targets.upstream_refs(repo, pull.target)
    found = next((ref for ref in refs if (tip := repo.ref(ref)) and repo.contains(tip, pull.theirs)), pull.theirs[:7])
    return found.removeprefix("refs/remotes/").removeprefix("refs/heads/")


def write_receipt(repo: Repo, pull: Pull, policy: Policy, runs: list[CheckRun]) -> None:
    receipt = Receipt(
        kind="pull",
        name=_upstream(repo, pull),
        target=pull.target,
        commit=pull.new,
        tree=repo.tree(pull.new),
        base=pull.old,
        head=pull.theirs,
        checked_commit=pull.new,
        checked_tree=repo.tree(pull.new),
        policy=policy.hash,
        policy_source=policy.source,
        checks=[run.result for run in runs],
        strategy=_strategy(repo, pull),
        outcome="passed" if all(run.passed for run in runs) else "failed",
    )
    Receipts(repo).write(receipt)


def _strategy(repo: Repo, pull: Pull) -> str:
    if not repo.contains(pull.new, pull.theirs):
        return "squash"
    return "merge" if repo.contains(pull.new, pull.old) else "rebase"


def _as_result(repo: Repo, target: str, found: Red) -> Result:
    state = "is red" if found.check else "is not checked"
    return Result(
        name=merges.PULL,
        outcome=Outcome.DEFERRED,
        code=codes.TARGET_RED if found.check else found.code,
        message=f"{found.message}. Nothing is undone, so {target} {state}",
        target=target,
        commit=found.checked,
        output=found.output,
        log=found.log,
        next=[red.next_command(repo, target, found)],
    )
