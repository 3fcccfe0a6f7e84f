"""Whether the test code that a change brings may alter what other tests see."""

import re
from collections import Counter

from gitloop import toolchains
from gitloop.gate.guards.test_edits.follow import Followed
from gitloop.git import lines, trees
from gitloop.git.trees import FileDiff
from gitloop.source import code_lines, effects, file_kinds, plain_lines, state
from gitloop.source.code_lines import content_of
from gitloop.source.scopes import Unreadable
from gitloop.source.shape import Kind, Shape
from gitloop.source.suite import Role, Suite, Test, is_followed
from gitloop.source.walk import Walker

_MOST_CODE = 2 << 20  # to read more takes about as long as many a suite


def may_reach_other_tests(followed: Followed) -> bool:
    """Unless all the test code that the change brings is shown to leave nothing behind."""
    added = (file for path, file in followed.files.items() if file.added and followed.is_test(path))
    new = [file for file in added if file_kinds.is_source(file.path) or file.after.mode == trees.EXECUTABLE]
    read = {test.path for test in followed.new.tests} - followed.new.unparsed
    has_unread_code = any(file.path not in read and not _is_blank(followed, file) for file in new)
    if not (has_unread_code or followed.unreadable or has_new_effects(followed) or _uses_state(followed, new)):
        return False
    return any(map(file_kinds.is_source, followed.on_target.paths()))  # a project's first tests have none to reach


def _is_blank(followed: Followed, file: FileDiff) -> bool:
    repo = followed.repo
    return not code_lines.is_too_large(repo, file.after) and not code_lines.lines_of(repo, file.path, file.after)


def _uses_state(followed: Followed, new: list[FileDiff]) -> bool:
    """Whether these files name anything in the code under test that may change what other tests see."""
    if not new or toolchains.runner_of(followed.check).isolates_files:
        return False
    repo = followed.repo
    every = trees.entries(repo, followed.tree).items()
    sources = {path: entry for path, entry in every if is_followed(path) and not followed.is_test(path)}
    if sum(trees.size(repo, each.oid) for each in sources.values() if each.mode != trees.SUBMODULE) > _MOST_CODE:
        return True
    code = Suite()
    try:
        for path, entry in sources.items():
            code.read(path, content_of(repo, entry))
    except Unreadable:
        return True
    used = {each.decode() for file in new for each in re.findall(rb"\w+", content_of(repo, file.after))}
    return not used.isdisjoint(state.names_that_write(code))


def has_new_effects(followed: Followed) -> bool:
    """Whether the change's tests have a new step whose result those in other files may see."""
    before, after = (
        Counter(step for test in side for step in test.walked.effects)
        for side in (followed.edited, followed.edited_after)
    )
    return bool(after.keys() - before.keys())


def patches_for_good(followed: Followed) -> list[Test]:
    """Python files that now, as they load, replace something of the project for all tests to come."""
    before = set[str]().union(*(_replaced_on_loading(each) for each in followed.edited))
    found = []
    for new in followed.edited_after:
        names = _replaced_on_loading(new) - before
        named = lines.occurrences(followed.repo.plain, followed.tree, names)
        defines = re.compile(rf"\s*(?:async )?(?:def|class) (?:{'|'.join(names)})\b|(?:{'|'.join(names)}) *[:=]")
        found += [new] if any(followed.is_code(path) and defines.match(line) for path, _, line in named) else []
    return found


def _replaced_on_loading(part: Test) -> set[str]:
    if part.role is not Role.SETUP or part.scope.outer or not part.path.endswith(".py"):
        return set()
    statements = [each for each in part.scope.setup_shapes if each.kind is not Kind.FUNCTION]
    steps = Walker(part.scope).run(Shape(Kind.BLOCK, statements)).effects
    targets = (each.parts[0] for each in steps if each.kind is Kind.SET and effects.is_imported(each.parts[0]))
    patched = (name for each in steps if each.kind is Kind.CALL for name in effects.patched_by(each) or ())
    return {name for name in (*(each.last_word for each in targets), *patched) if name.isidentifier()}


def only_adds(followed: Followed) -> bool:
    """Whether the tests that were there do what they did, and no new one may reach them."""
    plain = (
        followed.versions(file) for path, file in followed.files.items() if not is_followed(path) and not file.added
    )
    if followed.changed() or any(map(plain_lines.differ, plain)) or has_new_effects(followed):
        return False
    return not followed.unreadable
