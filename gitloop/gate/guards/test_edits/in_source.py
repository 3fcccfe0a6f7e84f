"""Rust keeps tests and doc tests inside its source files, so the target's copy of one can't just be put back."""

import os
import re
from collections import Counter

from gitloop.gate.guards.test_edits.follow import Followed
from gitloop.git.trees import Entry, FileDiff
from gitloop.source import rust
from gitloop.source.code_lines import content_of
from gitloop.source.suite import with_tests_of


def short_of_doc_tests(followed: Followed) -> list[FileDiff]:
    """The files whose doc tests assert less, if all together do. One that is reworded is tried in its old form."""
    sources = [file for path, file in followed.files.items() if not followed.is_test(path)]

    def weight(entry: Entry) -> int:
        examples = _examples(followed, content_of(followed.repo, entry))
        return sum(max(each.count("assert"), 1) for each in examples.elements())

    changes = {file: weight(file.after) - weight(file.before) for file in sources}
    return [file for file, change in changes.items() if change < 0] if sum(changes.values()) < 0 else []


def with_old_tests(followed: Followed, file: FileDiff, old: bytes) -> bytes | None:
    """A source file as it is now, but with the tests of `old`. None if they are the same."""
    content = now = content_of(followed.repo, file.after)
    if any(test.path == file.path for test in followed.edited):
        content = with_tests_of(old, now)
    examples = list(_examples(followed, old) - _examples(followed, now))
    if examples:
        content += os.fsencode("\n" + rust.as_items(examples))
    return content if now and content != now else None


def _examples(followed: Followed, source: bytes) -> Counter[str]:
    """But for those of code that the change removes."""
    every = rust.doc_tests(os.fsdecode(source))
    return Counter(each for each in every if followed.names.removed.isdisjoint(re.findall(r"\w+", each)))
