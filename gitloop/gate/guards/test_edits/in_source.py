"""Rust keeps tests and doc tests inside its source files, so the target's copy of one can't just be put back."""

import os
from collections import Counter

from gitloop.gate.guards.test_edits.follow import Followed
from gitloop.git import trees
from gitloop.git.trees import Entry, FileDiff
from gitloop.policy.values import matcher
from gitloop.source import rust
from gitloop.source.code_lines import content_of
from gitloop.source.suite import names_in_source, with_tests_of


class TestsInSource:
    def __init__(self, followed: Followed) -> None:
        self.followed = followed
        self.repo = followed.repo
        is_test = matcher(followed.check.tests)
        self.sources = {path: file for path, file in followed.files.items() if not is_test(path)}
        old = {file: self._examples(file.before) for file in self.sources.values()}
        new = sum((self._examples(file.after) for file in self.sources.values()), Counter[str]())
        self._has_fewer_examples = new.total() < sum(examples.total() for examples in old.values())
        self._lost_examples = {file: list(examples - new) for file, examples in old.items() if examples - new}

    def _examples(self, entry: Entry) -> Counter[str]:
        return Counter(rust.doc_tests(os.fsdecode(content_of(self.repo, entry))))

    def short_of_doc_tests(self) -> list[FileDiff]:
        """If the change leaves fewer that run than it found: the files that have lost one."""
        return list(self._lost_examples) if self._has_fewer_examples else []

    def with_old_tests(self) -> dict[str, Entry]:
        """Each source file in which a test has been edited, as it is now but with the tests that it had."""
        edited = {test.path for test in self.followed.edited()}
        restored = {}
        for path, file in self.sources.items():
            content = now = content_of(self.repo, file.after)
            if path in edited:
                content = with_tests_of(content_of(self.repo, file.before), now)
            if now and file in self._lost_examples:
                content += os.fsencode("\n" + rust.as_items(self._lost_examples[file]))
            if content != now:
                restored[path] = Entry(file.after.mode, trees.blob(self.repo, content))
        return restored

    def only_follow_new_names(self) -> bool:
        """These tests use private names, and so stop compiling when those change. Is that all that happened?"""
        renamed = self._names([file.before for file in self.sources.values()])
        renamed ^= self._names([file.after for file in self.sources.values()])
        changed = self.followed.changed()
        if not changed or self._lost_examples:
            return False
        return all(old.apart_from(renamed).is_kept_by(new.apart_from(renamed)) for old, new in changed)

    def _names(self, entries: list[Entry]) -> set[str]:
        return {name for entry in entries for name in names_in_source(content_of(self.repo, entry))}
