"""Files that a tool leaves out or excuses as a whole, by .gitignore or by a comment in them."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from gitloop.git.trees import ABSENT, FileDiff
from gitloop.policy.document import Invalid
from gitloop.policy.values import matcher
from gitloop.toolchains.base import Loosening
from gitloop.toolchains.judge.tree import Tree, is_named, upwards
from gitloop.toolchains.judge.walk import Walk

IGNORE_FILES = (".gitignore", ".ignore")


def loosenings(walk: Walk, after: Tree, diff: Sequence[FileDiff]) -> Iterator[Loosening]:
    deleted = (file.path for file in diff if file.after == ABSENT)
    moved = Counter(comment for path in deleted for comment in _comments(walk, walk.tree, path))
    for file in diff:
        try:
            yield from _hidden(walk, after, file)
        except Invalid as error:
            yield Loosening(file.path, f"what is ignored can't be read: {error}")
        new = _comments(walk, after, file.path) - _comments(walk, walk.tree, file.path)
        for comment in new - moved if file.added else new:
            yield Loosening(file.path, "a comment excuses the whole file", "", comment)
        moved -= new


def _comments(walk: Walk, tree: Tree, path: str) -> Counter[str]:
    ending = path.rpartition(".")[2]
    of_tools = (each for tool in walk.tools.values() for each in tool.comments.items())
    pattern = "|".join(comment for endings, comment in of_tools if re.fullmatch(endings, ending))
    found = re.finditer(rf"(?m)^(?:{pattern}).*", tree.text(path)) if pattern else ()
    return Counter(" ".join(each[0].split()) for each in found)


def _hidden(walk: Walk, after: Tree, file: FileDiff) -> Iterator[Loosening]:
    """A tool that heeds .gitignore leaves out even a file that is tracked."""
    patterns = [pattern for tool in walk.tools.values() for pattern in tool.heeds_gitignore]
    if posixpath.basename(file.path) in IGNORE_FILES:
        folder = posixpath.dirname(file.path)
        below = (path for path in after.named(patterns) if folder in upwards(posixpath.dirname(path)))
        if hidden := next(
            (path for path in below if _is_ignored(after, path) and not _is_ignored(walk.tree, path)), ""
        ):
            yield Loosening(file.path, f"it hides {hidden}")
    elif file.added and is_named(file.path, patterns) and _is_ignored(after, file.path):
        yield Loosening(file.path, "it is ignored, so a check would leave it out")


def _is_ignored(tree: Tree, path: str) -> bool:
    """The nearest list that says anything of it decides."""
    for folder in upwards(posixpath.dirname(path)):
        lines = [line for name in IGNORE_FILES for line in tree.text(posixpath.join(folder, name)).splitlines()]
        inner = path.removeprefix(f"{folder}/")
        try:
            if matcher(lines)(inner):
                return True
            if matcher([line[1:] for line in lines if line.startswith("!")])(inner):
                return False
        except (ValueError, re.error) as error:
            raise Invalid(str(error)) from None
    return False
