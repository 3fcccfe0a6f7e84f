"""Whether one process may run another's checks: do both have the same PATH and declared variables, for the gate?

Other variables may differ, as those of two agents' sessions always do. A pass is cached under the environment of the
process that ran it.
"""

import os
from pathlib import Path

from gitloop.git import private, trees, worktrees
from gitloop.git.cli import scrubbed_environment
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.policy import load
from gitloop.policy.load import Policy
from gitloop.records import digest
from gitloop.toolchains.environment import installed_in


def variables(repo: Repo, target: str, salt: str, head: str | None = None) -> dict[str, str]:
    """A fingerprint of each. Those that `head` declares count too: an approved change is judged by its own config."""
    tip = repo.branch(target)
    policies = list(filter(None, (load.usable(repo, commit) for commit in (tip, head) if commit)))
    env = scrubbed_environment()
    values: dict[str, object] = {name: env.get(name) for each in policies for name in each.config.declared_variables()}
    roots = {each.path: each for each in worktrees.listed(repo)}
    values["PATH"] = [_in_gate(repo, tip, policies, roots, entry) for entry in os.get_exec_path(env)]
    return {name: private.fingerprint(repo, [salt, value]) for name, value in values.items()}


def fingerprint(repo: Repo, target: str, salt: str, head: str | None = None) -> str:
    return digest(variables(repo, target, salt, head))


def _in_gate(repo: Repo, tip: str | None, policies: list[Policy], roots: dict[Path, Worktree], entry: str) -> object:
    """A check gets the gate's own copy of a folder in a checkout, such as that of a task's installed programs."""
    path = Path(entry).resolve()
    root = next((each for each in (path, *path.parents) if each in roots and not roots[each].is_foreign), None)
    if not root or not os.path.isabs(entry):
        return entry
    inside = path.relative_to(root).as_posix()
    is_made = any(policy.config.worktree.setup or policy.config.worktree.copy for policy in policies)
    if is_made or inside == "." or (tip and trees.oid_at(repo, tip, inside)):
        return [inside]
    # The gate has none, so a check would use this one. Another will do if it has the same programs and packages.
    return [inside, installed_in(path)]
