"""The commits that say that they fix a bug, and change code. It reads history, and runs nothing."""

from collections.abc import Iterator
from typing import NamedTuple

from gitloop.escapes.ledger import store
from gitloop.escapes.origin import messages
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.source import code_lines, file_kinds

_MOST_FILES = 25  # a larger commit does more than fix a bug


class PastFix(NamedTuple):
    commit: str
    title: str
    paths: list[str]  # its files, but for tests and docs
    has_tests: bool


def of_commit(repo: Repo, commit: str) -> PastFix:
    """Whatever its message says."""
    changed = trees.changed_paths(repo, trees.before(repo, commit), commit)
    title = messages.title(repo.message(commit))
    return PastFix(commit, title, list(filter(file_kinds.is_product, changed)), any(map(file_kinds.is_test, changed)))


def fixes(repo: Repo, selection: list[str], most_parsed: int | None = None) -> Iterator[PastFix]:
    """Newest first, and not those that bring a record. `selection` limits the commits, as for `git rev-list`.

    A merge that is one stands for its commits, since the test is often in a commit of its own. To tell an edit of code
    from one of comments takes a parser. With `most_parsed`, only that many get it, and only those without tests.
    """
    parsed = 0
    covered: set[str] = set()
    for commit in repo.commits("--topo-order", *selection):
        parents = repo.parents(commit)
        has_parent = bool(parents) and repo.is_commit(parents[0])  # a shallow clone's history ends early
        if commit in covered or not has_parent or not messages.says_bug_fix(repo.message(commit)):
            continue
        diff = trees.changes(repo, parents[0], commit)
        has_record = any(store.is_ledger_path(file.path) for file in diff)
        edited = _edited_code(diff)
        has_tests = any(file_kinds.is_test(file.path) for file in diff)
        if edited and (most_parsed is None or (parsed < most_parsed and not has_tests)):
            parsed += 1
            edited = edited if any(changes_behaviour(repo, file) for file in edited) else []
        if not has_record and not edited:
            continue
        if len(parents) > 1:
            covered.update(repo.ahead([commit], parents[0]))
        if not has_record:
            yield of_commit(repo, commit)


def _edited_code(diff: list[trees.FileDiff]) -> list[trees.FileDiff]:
    """Of a small change, the source files that are there before and after it, as a bug's file is."""
    source = (file for file in diff if file_kinds.is_source(file.path) and file_kinds.is_product(file.path))
    return (
        [file for file in source if trees.ABSENT not in (file.before, file.after)] if len(diff) <= _MOST_FILES else []
    )


def changes_behaviour(repo: Repo, file: trees.FileDiff) -> bool:
    """Whether more has changed than comments, layout and annotations."""
    from gitloop.source import behaviour  # it loads the parsers

    if not code_lines.differs(repo, file):
        return False
    before, after = (code_lines.content_of(repo, entry) for entry in (file.before, file.after))
    return before == after or not behaviour.runs_the_same(file.path, before, after)
