"""Guess which saved files are installs and build output. The guess only chooses what expires first."""

import math
from collections import defaultdict
from collections.abc import Callable, Container

from gitloop import files
from gitloop.files import FOLDER, Manifest
from gitloop.git.keeping import Installs
from gitloop.toolchains import artifacts

_SMALL = 1 << 20  # bytes. What is this small fills no disk, so in doubt it stays
_FEW = 100  # files. A person writes fewer at a time, so no more than this are spared on a guess
_PAUSE = 10**9  # nanoseconds


def guess(to_save: Manifest, tracked: Container[str], from_setup: Manifest, is_kept: Callable[[str], bool]) -> Installs:
    """`tracked` has the tracked files and their folders. `from_setup` is what was there when setup ended."""
    installs = Installs()
    for root, names in _candidates(to_save, tracked, from_setup, is_kept).items():
        changed = [
            name for name in names if to_save[name] != FOLDER and not files.matches(to_save[name], from_setup.get(name))
        ]
        is_cache = _is_cache(root, to_save, is_kept)
        repositories = [name for name in names if to_save[name] == FOLDER and is_repository(name, to_save)]
        # A repository that has changed since setup may hold someone's commits.
        spared = [each for each in repositories if any(name.startswith(f"{each}/") for name in changed)]
        if is_cache or _is_build_folder(root, to_save):
            spared += _edits(changed, to_save, from_setup, is_from_setup=root in from_setup)
        else:  # all that is known is that it appeared while setup ran, when someone may have written it
            small = [name for name in names if to_save[name] != FOLDER and to_save[name][0] <= _SMALL]
            spared += {*changed, *(small if len(small) <= _FEW and not repositories else [])}
        size = sum(to_save[name][0] for name in names if to_save[name] != FOLDER)
        has_clones = bool(set(repositories) - set(spared))  # which would otherwise never expire
        if root not in spared and (is_cache or has_clones or size > _SMALL):
            installs.roots.append(root)
            installs.spared += spared
            kept = set(spared)
            installs.bytes += sum(to_save[name][0] for name in names if to_save[name] != FOLDER and name not in kept)
    return installs


def _candidates(
    to_save: Manifest, tracked: Container[str], from_setup: Manifest, is_kept: Callable[[str], bool]
) -> dict[str, list[str]]:
    """The outermost files and folders that may be installs, each with all that it holds."""
    root_of: dict[str, str] = {}
    candidates = defaultdict(list)
    for name in to_save:
        root = root_of.get(name.rpartition("/")[0])
        if not root and name not in tracked:
            is_candidate = _is_cache(name, to_save, is_kept) or _is_build_folder(name, to_save) or name in from_setup
            root = name if is_candidate else None
        if root:
            root_of[name] = root
            candidates[root].append(name)
    return candidates


def _is_cache(name: str, to_save: Manifest, is_kept: Callable[[str], bool]) -> bool:
    if to_save[name] != FOLDER:
        return is_kept(name)
    is_marked = any(f"{name}/{marker}" in to_save for marker in artifacts.INSTALL_MARKERS)
    return name.rpartition("/")[2] in artifacts.CACHES or is_marked or is_kept(f"{name}/")


def _is_build_folder(name: str, to_save: Manifest) -> bool:
    return to_save[name] == FOLDER and name.rpartition("/")[2] in artifacts.BUILDS


def _edits(changed: list[str], to_save: Manifest, from_setup: Manifest, *, is_from_setup: bool) -> list[str]:
    """Those that look like a person's, such as a patch to a dependency: an installer writes many files at once."""
    small = [name for name in changed if artifacts.BYTECODE.isdisjoint(name.split("/")) and to_save[name][0] <= _SMALL]
    rewritten = [name for name in small if name in from_setup]
    added = [name for name in small if name not in from_setup]
    groups = sorted([*_written_together(rewritten, to_save), *_written_together(added, to_save)], key=len)
    if not is_from_setup and all(len(group) <= _FEW for group in groups):
        return []  # there is no install to tell them from
    return [name for group in groups if len(group) <= _FEW for name in group][:_FEW]


def _written_together(names: list[str], to_save: Manifest) -> list[list[str]]:
    groups: list[list[str]] = []
    last = -math.inf
    for written, name in sorted((to_save[name][1], name) for name in names):
        if written - last > _PAUSE:
            groups.append([])
        groups[-1].append(name)
        last = written
    return groups


def is_repository(folder: str, found: Container[str]) -> bool:
    return files.holds_a_repository(lambda name: f"{folder}/{name}" in found)
