"""Parts of a project that a config leaves unguarded. `init` and `doctor` both warn of them."""

import json
import os
import re
from collections.abc import Iterator

from gitloop.errors import UsageError, listing
from gitloop.git import trees
from gitloop.install import toolchains
from gitloop.install.project import Detected, Project
from gitloop.install.toolchains import node, python
from gitloop.policy import commands
from gitloop.policy.config import Config
from gitloop.policy.values import matcher

# The whole of a check as `init` used to write it, or as one would type it for a single project.
_ROOT_ONLY = {
    "go": r"go test \./\.\.\.( -count=1)?( -v)?",
    "node": r"(npm|pnpm|yarn|bun run) test",
    "rust": r"cargo test",
}


def find(project: Project, config: Config) -> list[str]:
    try:
        detected = toolchains.detect(project)
        holes = [hole for each in detected for hole in _compared_with_init(each, project, config)]
        untested = _untested_members(project, detected, config)
    except UsageError:  # a manifest that can't be read is for the project's own tools to report
        return []
    if untested:
        holes.append(f"no check runs the tests in {listing(untested)}. Add one for each")
    return holes


def needless_stops(project: Project, config: Config) -> list[str]:
    """What `init` would write today, and without which honest work waits for a person."""
    try:
        detected = toolchains.detect(project)
    except UsageError:
        return []
    found = []
    for usual in detected:
        for name, keys in usual.protect_keys.items():
            if name in project.names and matcher(config.protect)(name):
                line = f"{json.dumps(name)} = {json.dumps(keys)}"
                found.append(
                    f"every change to {name} is held. Take it out of `protect`, and add to [protect_keys]: {line}"
                )
        for name, command in usual.regenerate.items():
            if name in project.names and name not in config.merge.regenerate:
                line = f"{json.dumps(name)} = {json.dumps(command)}"
                found.append(f"a conflict in {name} needs a person. Add to [merge.regenerate]: {line}")
        if (usual.report or usual.junit) and not any(check.names_its_tests for check in config.checks.values()):
            line = f'report = "{usual.report}"' if usual.report else f'junit = "{usual.junit}"'
            found.append(f"no check names its tests, so only their text is guarded. Use {line} with: {usual.run}")
    if detected and config.merge.resolve is None:
        found.append("a conflict in which both sides only added lines needs a person. Add to [merge]: resolve = true")
    return found


def _compared_with_init(usual: Detected, project: Project, config: Config) -> Iterator[str]:
    """Where the config falls short of what `init` would write today."""
    runs = [commands.text(check.run).strip() for check in config.checks.values()]
    pattern = _ROOT_ONLY.get(usual.kind)
    if pattern and usual.covers and usual.run not in runs and any(re.fullmatch(pattern, run) for run in runs):
        yield f"the check leaves out {listing(usual.covers)}. This covers them: {usual.run}"
    if usual.junit and any(run.endswith("manage.py test") for run in runs):
        yield f"the project uses pytest, whose tests `manage.py test` doesn't run. Use: {usual.run}"
    if usual.setup_inputs is None and config.worktree.setup and config.worktree.setup_inputs is not None:
        yield "setup builds from the project's sources, so what it made goes stale. Remove setup_inputs"
    guarded = [pattern for check in config.checks.values() for pattern in check.tests]
    is_guarded = matcher([*guarded, *config.protect])
    unguarded = [name for name in project.matching(*usual.tests) if not is_guarded(name)]
    if guarded and unguarded:
        yield f"no check's `tests` covers {listing(unguarded, 3)}, so a change could empty them unseen"


def _untested_members(project: Project, detected: list[Detected], config: Config) -> list[str]:
    tested = [folder for folder in project.members("package.json") if _has_test_script(project, folder)]
    tested += project.members("Cargo.toml", "go.mod")
    tested += [
        folder
        for folder in project.members(*python.MANIFESTS)
        if any(name.startswith(f"{folder}/") for name in project.matching(*python.TEST_FILES))
    ]
    covered = {folder for each in detected for folder in each.covers}
    words = [word for check in config.checks.values() for word in commands.words(check.run)]
    covered |= trees.with_folders(os.path.normpath(word.rpartition("=")[2]) for word in words)
    return [folder for folder in dict.fromkeys(tested) if folder not in covered]


def _has_test_script(project: Project, folder: str) -> bool:
    return bool(node.test_script(project.table(f"{folder}/package.json", json.loads)))
