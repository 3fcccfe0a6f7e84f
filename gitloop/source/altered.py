"""Which tests of some files are no longer as they were."""

from functools import lru_cache
from typing import TYPE_CHECKING

from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.source import code_lines

if TYPE_CHECKING:
    from gitloop.source.suite import Test

Versions = tuple[tuple[str, trees.Entry], ...]  # of files, each with its path


@lru_cache(32)
def tests_in(repo: Repo, files: Versions) -> list["Test"]:
    """None of a file that is past reading, so that its proof is tried. Many records may share one file."""
    from gitloop.source.suite import readable_tests  # it loads the parsers

    return readable_tests({path: code_lines.content_of(repo, entry) for path, entry in files})


@lru_cache(32)
def not_kept(repo: Repo, files: Versions, later: Versions) -> set[str]:
    """The names of the tests that are gone there, or changed, or skipped."""
    from more_itertools import map_reduce

    from gitloop.source.kept import is_unchanged

    by_name = map_reduce(tests_in(repo, later), lambda test: test.name)
    return {
        test.name
        for test in tests_in(repo, files)
        if not any(is_unchanged(test, each) and each.skips <= test.skips for each in by_name.get(test.name, ()))
    }
