"""`[merge.regenerate]`: make lock files and generated files again, in a gate worktree."""

from dataclasses import dataclass

from msgspec.structs import replace

from gitloop.checks import log
from gitloop.checks.checker import needs_of
from gitloop.checks.copies import Copies
from gitloop.checks.gate_worktree import GateWorktree
from gitloop.checks.redact import Redactor, without_paths
from gitloop.execution import needs
from gitloop.execution.job import Job, ReadyIsolation
from gitloop.policy import commands, load
from gitloop.policy.config import Config
from gitloop.policy.isolation import MODES
from gitloop.policy.values import matcher, seconds


@dataclass
class RegenerateFailed(Exception):
    conflicts: list[str]
    cause: str
    output: str
    log: str


def patterns_for(config: Config, paths: list[str]) -> list[str]:
    return [pattern for pattern in config.merge.regenerate if any(_matches(pattern, path) for path in paths)]


def _matches(pattern: str, path: str) -> bool:
    """From the root, where its command runs: "package-lock.json" is not meant for web/package-lock.json."""
    return matcher([f"/{pattern.removeprefix('./').removeprefix('/')}"])(path)


def run(gate: GateWorktree, target: str, base: str, tree: str, conflicts: list[str]) -> str:
    """Returns `tree` with the files that the commands have made. Whatever else they write is left out."""
    repo = gate.repo
    config = load.require(repo, target, base).config
    patterns = patterns_for(config, conflicts)
    if not patterns:
        return tree
    isolation = _isolation(gate, config)
    copies = Copies.of(repo, target, config.worktree.copy)
    # Setup runs on the target, since `npm ci` and its like refuse a lock file that is out of date.
    env = gate.prepare(base, config.worktree, copies, isolation)
    git = gate.checkout(repo.scratch_commit(tree, base))
    redactor = Redactor(env, copies.paths.values())
    timeout = seconds(config.worktree.setup_timeout)
    try:
        for text in dict.fromkeys(commands.text(config.merge.regenerate[pattern]) for pattern in patterns):
            job = Job(repo=repo, isolation=isolation.for_setup, command=text, cwd=gate.path, env=env, timeout=timeout)
            logged = log.run(log.new_path(repo, "regenerate"), job, redactor, text)
            if logged.exit.status != 0 or logged.exit.stopped:
                how = "timed out" if logged.exit.stopped else f"failed ({logged.exit.failure})"
                raise RegenerateFailed(
                    conflicts, f"`{text}` {how}", without_paths(logged.tail, gate.path), str(logged.path)
                )
        git.run("read-tree", tree)  # the command may have staged something
        written = git.fields("ls-files", "-z", "--modified", "--others", "--exclude-standard")
        made = [path for path in written if any(_matches(pattern, path) for pattern in patterns)]
        if made:
            git.run("update-index", "--add", "--remove", "--", *made)
        return git.text("write-tree")
    finally:
        gate.checkout(base)


def _isolation(gate: GateWorktree, config: Config) -> ReadyIsolation:
    """The command may run the change's code, so it gets the strictest isolation that a check has."""
    here = replace(gate.site, cluster=None)
    strictest = max(needs_of(config, here), key=lambda need: MODES.index(need.spec.mode or "worktree"))
    return needs.prepare(gate.repo, here, [strictest._replace(resources={})])[0]
