"""Settings files that other settings files name: what they extend, import or load."""

import posixpath
import re
from collections.abc import Iterator

from gitloop.toolchains.judge import code_under_test, programs, tasks
from gitloop.toolchains.judge.tool import SHARED_FILES, Tool
from gitloop.toolchains.judge.tree import Tree
from gitloop.toolchains.judge.walk import Walk

_NAMING_KEYS = r"(?i)extends?|references|plugins?|presets?|require|preload|setup-?files\w*|global(setup|teardown)"
_NAMING_KEYS += (
    r"|test(runner|environment|sequencer|resultsprocessor)|projects?|inherit_from|(ts|babel)?config(.?file)?"
)


def follow(walk: Walk) -> None:
    tree = walk.tree
    own = [(path, tool) for tool in walk.tools.values() for path in tree.named([*tool.files, *tool.tables])]
    pending = [*walk.named.items(), *own]
    while pending:
        path, tool = pending.pop()
        for named in (*tree.with_links(path)[1:], *_named_by(tree, path, tool)):
            if named not in walk.named and posixpath.basename(named) not in SHARED_FILES:
                walk.named[named] = tool
                pending.append((named, tool))


def _named_by(tree: Tree, path: str, tool: Tool) -> Iterator[str]:
    folder = posixpath.dirname(path)
    if re.search(r"\.[cm]?[jt]s$", path):
        imported = programs.imports(tree, path)
        yield from (each for each in imported if not code_under_test.seems_product(tree, each))
    if not re.search(_NAMING_KEYS, tree.text(path)):
        return
    for key, value in tool.readable_settings(tree, path).items():
        if not any(re.fullmatch(_NAMING_KEYS, part) for part in key.split(".")[-2:]):
            continue
        for word in re.findall(r"[\w@./-]*[./][\w@./-]+", " ".join(tasks.texts_in(value)).replace("<rootDir>", ".")):
            found = programs.module_files(tree, folder, word)
            if not found and re.fullmatch(r"[@\w].*/.*\.json", word):  # in another package of the workspace
                found = tree.named([posixpath.basename(word)])
            yield from found
