"""Propose records for commits that say that they fix something, and change both source and tests."""

import re
from collections.abc import Iterator
from itertools import islice

from gitloop import progress
from gitloop.escapes.ledger import store
from gitloop.escapes.ledger.link import Linker
from gitloop.escapes.ledger.record import Escape
from gitloop.escapes.origin.backfill import record_of, with_guessed_label
from gitloop.escapes.origin.fix import between
from gitloop.escapes.origin.suspects import ranked_clues
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.source import code_lines, file_kinds
from gitloop.toolchains import TOOLCHAINS

_SAYS_FIX = re.compile(r"\b(fix(es|ed|ing)?|bug(fix)?s?|hotfix|regressions?)\b", re.IGNORECASE)
_LINTERS = "|".join(linter for toolchain in TOOLCHAINS for linter in toolchain.linters)
_IS_NO_BUG = re.compile(
    r"^(docs?|chore|ci|build|style|tests?|feat|refactor|perf)\b[^ ]*:"
    r"|^(Revert|Release|Bump|Merge (remote-tracking )?branch) "
    rf"|\b(typos?|spelling|lint(ing|er)?|{_LINTERS}|formatting|whitespace|docstrings?|documentation|pre-commit)\b"
    r"|^Fix(es)? #\d+:? (Add|Convert|Drop|Deprecate|Improve|Implement|Introduce|Remove|Support|Update|Use)\b",
    re.IGNORECASE,
)
_MOST_FILES = 25  # a larger commit does more than fix a bug


def infer(repo: Repo, tip: str, known: list[Escape], selection: list[str], most: int) -> list[Escape]:
    """Oldest first, of the `most` newest. `selection` limits the commits, as for `git rev-list`."""
    recorded = {record.fix for record in known}
    fixes = list(islice(_fixes(repo, selection), most))
    if len(fixes) == most:
        progress.say(f"Only the newest {most} fixes are read.")
    fixes = [fix for fix in fixes if fix not in recorded]
    linker = Linker(repo, tip)
    found = []
    for number, fix in enumerate(reversed(fixes), 1):
        progress.say(f"[{number}/{len(fixes)}] tracing {fix[:7]} {_title(repo, fix)[:60]}")
        _, suspects = ranked_clues(repo, between(repo, trees.before(repo, fix), fix, []))
        if of := next(iter(suspects), None):
            record = record_of(repo, linker, fix, of, "inferred", _title(repo, fix))
            found.append(with_guessed_label(repo, record, fix))
    return found


def _title(repo: Repo, commit: str) -> str:
    """A forge's merge has the pull request's title in its body."""
    subject, _, body = repo.message(commit).strip().partition("\n")
    is_from_forge = subject.startswith("Merge pull request") and body.strip()
    return body.strip().partition("\n")[0] if is_from_forge else subject


def _fixes(repo: Repo, selection: list[str]) -> Iterator[str]:
    """Newest first. A merge that is one stands for its commits, since the test is often in a commit of its own."""
    words = ("-i", "-E", "--grep=fix|bug|regression")
    covered: set[str] = set()
    for commit in repo.commits("--topo-order", *words, *selection):
        title = _title(repo, commit)
        if commit in covered or not repo.parents(commit) or not _SAYS_FIX.search(title) or _IS_NO_BUG.search(title):
            continue
        diff = trees.changes(repo, trees.before(repo, commit), commit)
        has_record = any(store.is_ledger_path(file.path) for file in diff)
        if not has_record and not _is_small_with_code_and_tests(repo, diff):
            continue
        covered.update(repo.ahead([commit], repo.parents(commit)[0]))
        if not has_record:
            yield commit


def _is_small_with_code_and_tests(repo: Repo, diff: list[trees.FileDiff]) -> bool:
    source = (file for file in diff if file_kinds.is_source(file.path) and file_kinds.is_product(file.path))
    has_tests = any(file_kinds.is_test(file.path) for file in diff)
    return len(diff) <= _MOST_FILES and has_tests and any(code_lines.differs(repo, file) for file in source)
