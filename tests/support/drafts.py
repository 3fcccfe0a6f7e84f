"""Changes as trees in a real repository, for tests that call a guard directly."""

import subprocess
from typing import NamedTuple

from gitloop.git import trees
from gitloop.git.repo import EMPTY, Repo


class Draft(NamedTuple):
    repo: Repo
    base: str
    tree: str
    diff: list


class Drafts:
    def __init__(self, folder):
        subprocess.run(["git", "init", "-q", folder], check=True)
        self.repo = Repo(folder / ".git", folder / ".git", folder)

    def tree(self, files, start=EMPTY):
        """A file that is None is deleted. One that begins with `#!` is executable."""
        return trees.with_entries(self.repo, start, {path: self._entry(content) for path, content in files.items()})

    def _entry(self, content):
        if content is None:
            return trees.ABSENT
        if isinstance(content, trees.Entry):
            return content
        data = content.encode() if isinstance(content, str) else content
        return trees.Entry(trees.EXECUTABLE if data.startswith(b"#!") else "100644", trees.blob(self.repo, data))

    def change(self, files, edits):
        base = self.tree(files)
        tree = self.tree(edits, base)
        return Draft(self.repo, base, tree, trees.changes(self.repo, base, tree))
