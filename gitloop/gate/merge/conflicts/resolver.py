"""`[merge]` in the config: decide whether a merge's conflicts can all be resolved, and resolve them."""

from contextlib import suppress

from gitloop.checks.run.gate_worktree import GateWorktree
from gitloop.gate.guards import protected_paths
from gitloop.gate.merge.conflicts import regenerate
from gitloop.git import trees
from gitloop.git.cli import Git
from gitloop.git.merge import Merged, Stages, has_merge_attribute
from gitloop.git.repo import Repo
from gitloop.git.trees import Entry
from gitloop.policy import load
from gitloop.policy.config import Config
from gitloop.policy.document import Invalid
from gitloop.policy.values import matcher
from gitloop.toolchains import artifacts, settings

_LARGEST = 2 << 20


def resolve(gate: GateWorktree, git: Git, target: str, base: str, merged: Merged) -> str | None:
    """The tree with all conflicts of a merge into `base` resolved. None if one of them needs a person."""
    tree = forecast(gate.repo, git, base, merged)
    return regenerate.run(gate, target, base, tree, merged) if tree else None


def forecast(repo: Repo, git: Git, base: str, merged: Merged) -> str | None:
    """The same, without running a command: a file that would be regenerated stays as the target has it."""
    policy = load.usable(repo, base)
    if not policy or not merged.stages or not merged.is_only_content:
        return None
    config = policy.config
    is_lock_file = matcher(artifacts.LOCKS)  # never joined by hand, even where `regenerate` doesn't name it
    files = {}
    for path, stages in merged.stages.items():
        entry = None
        if regenerate.patterns_for(config, [path]):
            entry = stages.ours
        elif config.merge.resolve and not is_lock_file(path) and not has_merge_attribute(git, path):
            entry = _joined(repo, merged.tree, path, stages)
        if not entry:
            return None
        files[path] = entry
    tree = trees.with_entries(repo, merged.tree, files)
    if tree == repo.tree(base) and regenerate.patterns_for(config, merged.conflicts):
        return None  # the change only updated such a file, and taking the target's copy would lose that
    return None if _is_protected(repo, base, tree, config, merged.conflicts) else tree


def _is_protected(repo: Repo, base: str, tree: str, config: Config, paths: list[str]) -> bool:
    diff = [file for file in trees.changes(repo, base, tree) if file.path in paths]
    return any(map(matcher(config.protect), paths)) or bool(
        protected_paths.protected_path(repo, base, tree, config, diff)
    )


def _joined(repo: Repo, tree: str, path: str, stages: Stages) -> Entry | None:
    from gitloop.gate.merge.conflicts import additions  # its parsers take a while to load

    if not all(each.mode.startswith("100") and trees.size(repo, each.oid) <= _LARGEST for each in stages):
        return None
    marked = trees.entries(repo, tree, path)[path]
    versions = additions.Versions(*(trees.content(repo, each.oid) for each in (*stages, marked)))
    joined = additions.resolve(path, versions)
    if joined is None or (_can_be_read(path, versions.ours) and not _can_be_read(path, joined)):
        return None
    return Entry(marked.mode, trees.blob(repo, joined))


def _can_be_read(path: str, content: bytes) -> bool:
    """As a settings file, in which no key is there twice."""
    with suppress(Invalid):
        settings.read(path, content)
        return True
    return False
