"""Find the landing that broke a check for certain, by running the fix's tests on older commits."""

from bisect import bisect_left

from gitloop.checks import gate_worktree
from gitloop.checks.checker import Checker
from gitloop.errors import LoopError, UsageError, did_you_mean
from gitloop.escapes import sources
from gitloop.escapes.fix import Fix
from gitloop.git import snapshot, trees, worktrees
from gitloop.git.repo import Repo
from gitloop.policy import load
from gitloop.policy.values import matcher
from gitloop.receipts.store import Receipts


def first_bad(repo: Repo, fix: Fix, target: str, name: str, hints: list[str]) -> list[str]:
    """The commits of the first landing at which the check fails: the landing's own, then those that it brought."""
    config = load.current(repo, target).config
    if name not in config.checks:
        message = f'The policy has no check "{name}"{did_you_mean(name, config.checks, cutoff=0)}.'
        raise UsageError("unknown-check", message, load.EDIT_CONFIG)
    check = config.checks[name]
    fixed = fix.head or _working_commit(repo, fix.base)
    is_test = matcher(check.tests) if check.tests else sources.is_test
    tests = {change.path: change.after for change in trees.changes(repo, fix.base, fixed) if is_test(change.path)}
    past = list(Receipts(repo).along(fix.base, target=target))
    line = [commit for commit, _ in past]

    with gate_worktree.lease(repo) as gate:
        checker = Checker(gate, target, config)
        known: dict[str, bool] = {}

        def passes(commit: str) -> bool:
            if commit not in known:
                tried = repo.scratch_commit(trees.with_entries(repo, commit, tests), commit)
                run = checker.run_or_raise(tried, name, f"{commit[:7]} with the fix's tests")
                # Where the tests can't even load, the faulty code has not been written yet.
                is_older = commit not in (fixed, fix.base) and bool(run.result.failed_tests) and not run.asserted
                known[commit] = run.passed or is_older
            return known[commit]

        if not passes(fixed) or passes(fix.base):
            how = "passes without the fix" if known[fixed] else "fails even with the fix"
            raise LoopError("no-failing-test", f'"{name}" {how}. Add a test that fails only without it.', "git status")
        # Far enough back the feature is missing and the test fails again, so look just before the suspects first.
        before_hints = [1 + _position(repo, line, hint) for hint in hints]
        doubling = [min(2**power, len(line) - 1) for power in range(len(line).bit_length() + 1)]
        good = next((at for at in [*before_hints, *doubling] if at < len(line) and passes(line[at])), None)
        if good is None:
            message = (
                f'"{name}" fails with the fix\'s tests on every older commit tried. The code may never have worked.'
            )
            raise LoopError("never-passed", message, "git loop escape suspects")
        bad = bisect_left(range(good), True, key=lambda at: passes(line[at])) - 1
    commit, stored = past[bad]
    if not stored:
        return [commit, *repo.commits(commit, f"^{line[bad + 1]}")]
    return [commit, *(stored.receipt.rebased[1:] or stored.receipt.commits)]


def _position(repo: Repo, line: list[str], commit: str) -> int:
    """The oldest entry of `line`, which is newest first, that holds the commit."""
    return bisect_left(line, True, key=lambda each: not repo.contains(each, commit)) - 1


def _working_commit(repo: Repo, base: str) -> str:
    here = worktrees.current(repo)
    assert here
    return repo.scratch_commit(snapshot.working_trees(here, here.git, repo.tree(base))[1], base)
