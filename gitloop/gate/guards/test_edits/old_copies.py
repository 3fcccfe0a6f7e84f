"""The target's test files as they must pass with the change: with its new names, less the tests of what it removes."""

import posixpath
from collections.abc import Iterator

from tree_sitter import Node

from gitloop.gate.guards.test_edits import in_source, reach
from gitloop.gate.guards.test_edits.follow import Followed
from gitloop.git import trees
from gitloop.git.trees import Entry, FileDiff
from gitloop.source import file_kinds, layout, renames
from gitloop.source.code_lines import content_of
from gitloop.source.statements import Import
from gitloop.source.suite import Role, is_followed


def of_edited_files(followed: Followed) -> dict[str, Entry]:
    restored = {}
    changed = {test.path for test in followed.changed()} if followed.names.moved else followed.files
    for path, file in followed.files.items():
        if path not in changed and is_followed(path) and not reach.has_new_effects(followed):
            continue  # its tests do what they did, and only the new copy knows where the code is now
        if _is_only_reformatted(followed, file):
            continue  # the same tests have passed, and a check that runs a formatter would fail on the old copy
        if followed.is_test(path) and not file.added and not _goes_with_its_code(followed, file):
            old = content_of(followed.repo, file.before)
            adapted = _adapted(followed, path, old)
            restored[path] = file.before if adapted == old else _entry(followed, file.before, adapted)
        elif not followed.is_test(path):
            old = _adapted(followed, path, content_of(followed.repo, file.before))
            content = in_source.with_old_tests(followed, file, old)
            restored |= {path: _entry(followed, file.after, content)} if content else {}
    return restored


def without_new_files(followed: Followed) -> dict[str, Entry]:
    """One that the change's code or build names is emptied, since without it nothing might run."""
    others = (file for file in followed.diff if file_kinds.is_product(file.path) and not followed.is_test(file.path))
    texts = [content_of(followed.repo, file.after) for file in others]
    added = (file for path, file in followed.files.items() if file.added and followed.is_test(path))
    return {
        file.path: _entry(followed, file.after, b"")
        if any(_name_of(file.path) in each for each in texts)
        else trees.ABSENT
        for file in added
        if file_kinds.is_source(file.path) or not any(_name_of(file.path) in each for each in texts)
    }


def _is_only_reformatted(followed: Followed, file: FileDiff) -> bool:
    stays_a_file = file.before.mode == file.after.mode and file.after.mode.startswith("100")
    return stays_a_file and file.path not in followed.unreadable and layout.is_only_difference(*followed.versions(file))


def _goes_with_its_code(followed: Followed, file: FileDiff) -> bool:
    if file.after != trees.ABSENT or not followed.names.removed:
        return False
    tests = [test for test in followed.edited if test.path == file.path and test.role is Role.TEST]
    return bool(tests) and all(map(followed.tests_removed_code, tests))


def _name_of(path: str) -> bytes:
    name = posixpath.basename(path)
    return (f"mod {name.removesuffix('.rs')};" if name.endswith(".rs") else name).encode(errors="replace")


def _entry(followed: Followed, like: Entry, content: bytes) -> Entry:
    return Entry(like.mode, trees.blob(followed.repo, content))


def _adapted(followed: Followed, path: str, content: bytes) -> bytes:
    pieces = []
    position = 0
    for start, end, text in sorted({*_new_imports(followed, path), *_without_removed_code(followed, path)}):
        pieces += [content[position:start], text] if start >= position else []
        position = max(position, end)
    content = b"".join([*pieces, content[position:]])
    renamed = followed.names.renamed
    return renames.applied(renamed, content, followed.surviving_lines) if renamed else content


def _without_removed_code(followed: Followed, path: str) -> Iterator[tuple[int, int, bytes]]:
    for test in followed.edited if followed.names.removed else ():
        if test.path == path and followed.tests_removed_code(test):
            nodes = test.statement.nodes
            yield nodes[0].start_byte, nodes[-1].end_byte, b"pass" if path.endswith(".py") else b""


def _new_imports(followed: Followed, path: str) -> Iterator[tuple[int, int, bytes]]:
    """An import of what has left one of the project's modules gives way to the change's own imports of those names."""
    old, new = followed.old.files.get(path), followed.new.files.get(path)
    now = new.imports if new else {}
    code = (file.path for file in followed.diff if not file.added and not followed.is_test(file.path))
    changed = {part.partition(".")[0] for each in code for part in each.split("/")}
    statements: dict[Node, dict[str, Import]] = {}
    for name, each in old.imports.items() if old else ():
        statements.setdefault(each.statement, {})[name] = each
    used: set[Node] = set()
    for statement, imports in statements.items():
        staying = [name for name, each in imports.items() if (each.member or name) not in followed.names.removed]
        if any(each.module.rpartition("/")[2] not in changed for each in imports.values()):
            continue
        if all(name in now and now[name].statement.type == statement.type for name in staying):
            others = [each for each in dict.fromkeys(now[name].statement for name in staying) if each not in used]
            used.update(others)
            between = b", " if statement.type == "variable_declarator" else b"; "
            yield statement.start_byte, statement.end_byte, between.join(each.text or b"" for each in others)
