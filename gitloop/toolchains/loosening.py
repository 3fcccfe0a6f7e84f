"""How a change loosens the judge: the checks' scripts and recipes, their tools' settings, and the tools."""

import posixpath
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache

from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.git.trees import ABSENT, FileDiff
from gitloop.policy.config import Config
from gitloop.policy.document import Invalid
from gitloop.policy.values import Command, matcher
from gitloop.toolchains import TOOLCHAINS, excused_files, formats, settings
from gitloop.toolchains.base import REGISTRY, Loosening, Packages
from gitloop.toolchains.formats import Settings, is_under
from gitloop.toolchains.judge import general, references, strictness, ways_to_fail
from gitloop.toolchains.judge import programs as scripts
from gitloop.toolchains.judge.tool import Tool
from gitloop.toolchains.judge.tree import Tree, is_glob, is_match, is_named, upwards
from gitloop.toolchains.judge.walk import Part, Walk


class Judge:
    """That of one tree, with which another tree is compared."""

    def __init__(self, repo: Repo, tree: str, config: Config, acceptance: Sequence[Command] = ()) -> None:
        self._repo = repo
        self._config = config
        self._acceptance = acceptance
        self._walk = _walk(repo, tree, config, acceptance)

    def loosenings(self, tree: str, diff: Sequence[FileDiff]) -> list[Loosening]:
        """`diff` leads from the judge's own tree to this one."""
        walk = self._walk
        if not walk.is_complete:
            return [Loosening(file.path, "the checks start too many commands to follow") for file in diff]
        after = Tree(self._repo, tree, settings.read_any)
        found: list[Loosening] = []
        unreadable = set()
        for file in diff:
            try:
                found += _in_file(walk, after, file, diff)
            except Invalid as error:
                found.append(Loosening(file.path, f"its keys can't be read: {error}"))
                unreadable.add(file.path)
        changed = {file.path for file in diff} - unreadable
        patterns = {pattern for part in walk.parts.values() for pattern in part.files}
        patterns.update(name for tool in walk.tools.values() if tool.without_additions for name in tool.files)
        if recipes := sorted(path for path in changed if _is_among(path, patterns)):
            new = _walk(self._repo, tree, self._config, self._acceptance)
            found += _in_parts(walk, new, changed)
            if not any(each.path in recipes for each in found):
                found += _in_new_steps(walk, new, recipes)
        found += excused_files.loosenings(walk, after, diff)
        return list(dict.fromkeys(found))

    def only_checks(self, path: str) -> bool:
        """Whether a tool is given this file to read, and nothing runs it."""
        return path in self._walk.checked | self._walk.requirements and not self._walk.is_script(path)

    def files(self) -> set[str]:
        """All that hold some of it."""
        walk = self._walk
        names = [pattern for tool in walk.tools.values() for pattern in (*tool.files, *tool.tables, *tool.loads)]
        names += excused_files.IGNORE_FILES if any(tool.heeds_gitignore for tool in walk.tools.values()) else ()
        named = {*walk.named, *walk.requirements, *(path for part in walk.parts.values() for path in part.files)}
        return {*walk.tree.named(names), *(path for path in walk.tree.paths if path in named or walk.is_script(path))}


@cache
def known_tools() -> dict[str, Tool]:
    tools = [*general.TOOLS, *(tool for each in TOOLCHAINS for tool in each.tools)]
    return {name: tool for tool in tools for name in (tool.name, *tool.aliases)}


def _walk(repo: Repo, tree: str, config: Config, acceptance: Sequence[Command]) -> Walk:
    checks = config.checks.values()
    tests = [pattern for check in checks for pattern in check.tests]
    walk = Walk(Tree(repo, tree, settings.read_any), known_tools(), matcher(tests))
    for command in (check.from_root(each) for check in checks for each in (check.run, check.rerun) if each):
        walk.follow(command)
    for name in (check.runner or check.report for check in checks):
        if name in known_tools():
            walk.follow([str(name)])
    running = walk.tools.values()
    if (
        tests
        and not any(tool.runs_tests for tool in running)
        and any(tool.name not in known_tools() for tool in running)
    ):
        for tool in known_tools().values():  # a program that isn't known here starts the runner, which may be any
            if tool.runs_tests:
                walk.use(tool.name)
    certain = set(walk.scripts)
    for command in acceptance:
        walk.follow(command)
    # A task may have to write the program that its acceptance command runs, but not rewrite one that is there.
    walk.scripts = {path for path in walk.scripts if path in certain or walk.tree.entry(path)}
    references.follow(walk)
    starting = [command for service in config.services.values() for command in service.commands()]
    for command in filter(None, [config.worktree.setup, *starting]):
        walk.follow(command, is_setup=True)
    return walk


def _in_file(walk: Walk, after: Tree, file: FileDiff, diff: Sequence[FileDiff]) -> Iterator[Loosening]:
    path = file.path
    readers = [tool for tool in walk.tools.values() if tool.reads(path)]
    is_regular = not {file.before.mode, file.after.mode} & {trees.SYMLINK, trees.SUBMODULE}
    if walk.is_script(path):
        old, new = (scripts.meaning(path, tree.text(path)) for tree in (walk.tree, after))
        if file.before.mode != file.after.mode or not is_regular or not strictness.is_same_but_newer(old, new):
            yield Loosening(path)
    elif path in walk.doubtful and ways_to_fail.is_one_lost(walk.tree, after, path):
        yield Loosening(path, "a check runs it, and it can fail in fewer ways")
    elif (readers or path in walk.named) and not is_regular:
        raise Invalid("it is not a regular file")
    elif path in walk.named and not readers:
        if ABSENT in (file.before, file.after):
            yield Loosening(path)
        else:
            yield from _in_settings(walk.named[path], path, walk.tree.settings(path), after.settings(path))
    else:
        for tool in readers:
            yield from _in_file_of(tool, walk, after, file)
    yield from _in_packages(walk, after, path, diff)
    for toolchain in TOOLCHAINS:
        yield from toolchain.loosenings(walk, after, file)


def _in_file_of(tool: Tool, walk: Walk, after: Tree, file: FileDiff) -> Iterator[Loosening]:
    """Most tools read only the nearest file with settings for them, so one that comes or goes may replace others."""
    path = file.path
    old, new = tool.settings(walk.tree, path), tool.settings(after, path)
    was_there, is_there = (_has_settings(tool, tree, path) for tree in (walk.tree, after))
    if was_there == is_there or tool.merges or path.endswith("ignore"):
        yield from _in_settings(tool, path, old, new)
        return
    folder = posixpath.dirname(path)
    sources_before, sources_after = (_sources(tool, tree, folder) for tree in (walk.tree, after))
    gone = [each for each in sources_before if each not in sources_after]
    come = [each for each in sources_after if each not in sources_before]
    # Such as a project's first ruff.toml, which takes the place of no other file.
    is_alone = sources_before + sources_after == [path] and path not in walk.named and (not folder or was_there)
    # Such as from [tool.mypy] to mypy.ini.
    is_moved = tool.is_listed and len(gone) == len(come) == 1 and sources_before[0] in gone
    if is_moved and {posixpath.dirname(each) for each in gone + come} == {folder} and len(sources_after) == 1:
        if is_there:
            yield from _in_settings(tool, path, tool.settings(walk.tree, gone[0]), new)
    elif is_alone:
        yield from _in_settings(tool, path, old, new)
    else:
        yield from list(_in_settings(tool, path, old, new)) or [Loosening(path, f"which settings {tool.name} reads")]


def _has_settings(tool: Tool, tree: Tree, path: str) -> bool:
    return bool(tree.entry(path) and (is_named(path, tool.files) or tool.settings(tree, path)))


def _sources(tool: Tool, tree: Tree, folder: str) -> list[str]:
    """The files with its settings, in the folder or above it."""
    near = (path for path in tree.named([*tool.files, *tool.tables]) if posixpath.dirname(path) in upwards(folder))
    return [path for path in near if not path.endswith("ignore") and _has_settings(tool, tree, path)]


def _in_settings(tool: Tool, path: str, before: Settings, after: Settings) -> Iterator[Loosening]:
    after = tool.without_additions(before, after) if tool.without_additions else after
    names = {tool.own_key(key): key for key in (*before, *after)}
    old, new = ({tool.own_key(key): value for key, value in each.items() if value != {}} for each in (before, after))
    if (len(old), len(new)) != tuple(sum(value != {} for value in each.values()) for each in (before, after)):
        raise Invalid(f"a setting of {tool.name} is given twice")
    for key in sorted(old.keys() | new.keys()):
        shown = formats.shown(old, key), formats.shown(new, key)
        is_harmless = is_under(key, ["$schema", *tool.harmless])
        if shown[0] != shown[1] and not is_harmless and not strictness.only_tightens(key, old.get(key), new.get(key)):
            yield Loosening(path, names[key], *shown) if names[key] else Loosening(path)


def _in_parts(before: Walk, after: Walk, changed: set[str]) -> Iterator[Loosening]:
    found = []
    for (owner, name), old in before.parts.items():
        new = after.parts.get((owner, name))
        paths = sorted(changed & (old.files | (new.files if new else set())))
        for path in paths if _differs(old, new) else ():
            for each in _in_part(path, name, old, new or Part(None, old.files)):
                found.append((each, bool(new) or not after.tree.entry(path)))
    # A part that is no longer reached follows from the change to one that is.
    yield from [each for each, is_cause in found if is_cause] or [each for each, _ in found]


def _in_new_steps(before: Walk, after: Walk, recipes: list[str]) -> Iterator[Loosening]:
    """One more step is one more thing that may fail, unless it changes what the others find."""
    for command in sorted(after.writers - before.writers)[:1]:
        yield from (Loosening(path, f"a new step may change files: {command}") for path in recipes)


def _is_among(path: str, patterns: set[str]) -> bool:
    return path in patterns or any(is_match(path, each) for each in patterns if is_glob(each))


def _differs(old: Part, new: Part | None) -> bool:
    return bool(old.value != (new.value if new else None))


def _in_part(path: str, name: str, old: Part, new: Part) -> Iterator[Loosening]:
    if isinstance(old.value, dict) and isinstance(new.value, dict):
        for each in _in_settings(Tool(name), path, old.value, new.value):
            yield each if "." in each.what else each._replace(what=f"{name}.{each.what}".rstrip("."))
        return
    if old.value is None:
        yield Loosening(path, name, "", formats.shown({"": new.value}, ""))
        return
    texts = ["" if each.value is None else formats.shown({"": each.value}, "") for each in (old, new)]
    is_tighter = new.value is not None and old.only_tightens and old.only_tightens(old.value, new.value)
    if not is_tighter and not strictness.is_same_but_newer(*texts):
        yield Loosening(path, name, *texts)


def _in_packages(walk: Walk, after: Tree, path: str, diff: Sequence[FileDiff]) -> Iterator[Loosening]:
    """A newer version of a tool is the same tool."""
    patterns = [name for tool in walk.tools.values() if tool.checks for name in (tool.name, *tool.packages)]
    if not patterns or not (new := _packages(after, path)):
        return
    old = Packages({}, {})
    with suppress(Invalid):  # the change repairs it
        old = _packages(walk.tree, path) or old
    for name in sorted({*old.versions, *old.sources, *new.sources}):
        if name != REGISTRY and not any(fnmatchcase(name, pattern) for pattern in patterns):
            continue
        before, now = (each.sources.get(name, each.versions.get(name)) for each in (old, new))
        if name in new.sources:
            is_looser, what = not strictness.is_same_but_newer(before or "", now or ""), f"where {name} comes from"
        elif now is None:
            others = [*walk.requirements, *(file.path for file in diff)]
            is_looser = not new.is_lock and name != REGISTRY and not _is_still_installed(name, after, others)
            what = f"{name} is removed"
        else:
            is_looser = name not in old.sources and strictness.is_older(before or "", now)
            what = f"{name} is older"
        if is_looser:
            yield Loosening(path, what, before or "", now or "")


def _packages(tree: Tree, path: str) -> Packages | None:
    return next(filter(None, (each.packages(tree, path) for each in TOOLCHAINS)), None)


def _is_still_installed(name: str, tree: Tree, paths: list[str]) -> bool:
    manifests = [manifest for each in TOOLCHAINS for manifest in each.manifests]
    lists = filter(None, (_packages(tree, path) for path in [*paths, *manifests]))
    return any(name in each.versions or name in each.sources for each in lists if not each.is_lock)
