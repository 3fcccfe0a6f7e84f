"""Parts of a project that a config leaves unguarded. `init` and `doctor` both warn of them."""

import os
import re
from collections.abc import Iterable, Iterator

from gitloop import toolchains
from gitloop.errors import UsageError, listing
from gitloop.git import trees
from gitloop.policy import commands
from gitloop.policy.config import Config
from gitloop.policy.values import matcher
from gitloop.toolchains.base import Detected, Toolchain
from gitloop.toolchains.project import Project


def find(project: Project, config: Config) -> list[str]:
    try:
        detected = toolchains.detect(project)
        holes = [
            hole
            for toolchain, usual in detected.items()
            for hole in _compared_with_init(toolchain, usual, project, config)
        ]
        untested = _untested_members(project, detected.values(), config)
    except UsageError:  # a manifest that can't be read is for the project's own tools to report
        return []
    if untested:
        holes.append(f"no check runs the tests in {listing(untested)}. Add one for each")
    return [*holes, *_idle_inputs(project, config)]


def _idle_inputs(project: Project, config: Config) -> Iterator[str]:
    for name, check in config.checks.items():
        idle = [each for each in check.inputs or () if not each.startswith("!") and not project.has(each)]
        if idle:
            yield f'no file matches {listing(idle)} in the `inputs` of check "{name}"'


def _compared_with_init(toolchain: Toolchain, usual: Detected, project: Project, config: Config) -> Iterator[str]:
    """Where the config falls short of what `init` would write today."""
    runs = [commands.text(check.run).strip() for check in config.checks.values()]
    pattern = toolchain.root_only_check
    if pattern and usual.covers and usual.run not in runs and any(re.fullmatch(pattern, run) for run in runs):
        yield f"the check leaves out {listing(usual.covers)}. This covers them: {usual.run}"
    if usual.setup_inputs is None and config.worktree.setup and config.worktree.setup_inputs is not None:
        yield "setup builds from the project's sources, so what it made goes stale. Remove setup_inputs"
    guarded = [pattern for check in config.checks.values() for pattern in check.tests]
    is_guarded = matcher([*guarded, *config.protect])
    unguarded = [name for name in project.matching(*usual.tests) if not is_guarded(name)]
    if guarded and unguarded:
        yield f"no check's `tests` covers {listing(unguarded, 3)}, so a change could empty them unseen"


def _untested_members(project: Project, detected: Iterable[Detected], config: Config) -> list[str]:
    members = ((each, folder) for each in toolchains.TOOLCHAINS for folder in project.members(*each.manifests))
    tested = [folder for toolchain, folder in members if toolchain.has_tests(project, folder)]
    covered = {folder for each in detected for folder in each.covers}
    words = [word for check in config.checks.values() for word in commands.words(check.from_root())]
    covered |= {check.folder for check in config.checks.values()}
    covered |= trees.with_folders(os.path.normpath(word.rpartition("=")[2]) for word in words)
    return [folder for folder in dict.fromkeys(tested) if folder not in covered]
