"""`[merge.regenerate]`: make lock files and generated files again, in a gate worktree."""

from dataclasses import dataclass

from msgspec.structs import replace

from gitloop.checks.checker import needs_of
from gitloop.checks.run import log
from gitloop.checks.run.copies import Copies
from gitloop.checks.run.gate_worktree import GateWorktree
from gitloop.checks.run.redact import Redactor, without_paths
from gitloop.errors import listing
from gitloop.execution import needs
from gitloop.execution.job import Job, ReadyIsolation
from gitloop.git import trees
from gitloop.git.merge import Merged
from gitloop.policy import commands, load
from gitloop.policy.config import Config
from gitloop.policy.isolation import MODES
from gitloop.policy.values import matcher, seconds


@dataclass
class RegenerateFailed(Exception):
    conflicts: list[str]
    cause: str
    output: str = ""
    log: str | None = None


def patterns_for(config: Config, paths: list[str]) -> list[str]:
    return [pattern for pattern in config.merge.regenerate if any(_matches(pattern, path) for path in paths)]


def _matches(pattern: str, path: str) -> bool:
    """From the root, where its command runs: "deps.lock" is not meant for web/deps.lock."""
    return matcher([f"/{pattern.removeprefix('./').removeprefix('/')}"])(path)


def run(gate: GateWorktree, target: str, base: str, tree: str, merged: Merged) -> str:
    """Returns `tree` with the files that the commands have made. Whatever else they write is left out.

    They start from the target's copy, so whatever only a copy holds is at risk, such as a version that was raised in a
    lock file alone. There is no such thing if the commands leave the target's copy as it is, and turn the merge base's
    copy into the change's.
    """
    repo = gate.repo
    config = load.require(repo, target, base).config
    patterns = patterns_for(config, merged.conflicts)
    if not patterns:
        return tree
    ours, theirs = map(repo.tree, merged.sides)
    originals = {path: stages.base for path, stages in merged.stages.items() if patterns_for(config, [path])}
    maker = _Maker(gate, target, base, config, merged.conflicts)
    try:
        maker.expect(trees.with_entries(repo, theirs, originals), theirs, "the change")
        maker.expect(ours, ours, target)
        return maker.make(tree)
    finally:
        gate.checkout(base)


class _Maker:
    def __init__(self, gate: GateWorktree, target: str, base: str, config: Config, conflicts: list[str]) -> None:
        self.gate = gate
        self.base = base
        self.conflicts = conflicts
        self.patterns = patterns_for(config, conflicts)
        self.commands = list(dict.fromkeys(commands.text(config.merge.regenerate[each]) for each in self.patterns))
        self.timeout = seconds(config.worktree.setup_timeout)
        self.isolation = _isolation(gate, config)
        copies = Copies.of(gate.repo, target, config.worktree.copy)
        # Setup runs on the target, since an installer may refuse a lock file that is out of date.
        self.env = gate.prepare(base, config.worktree, copies, self.isolation)
        self.redactor = Redactor(self.env, copies.paths.values())

    def expect(self, tree: str, wanted: str, owner: str) -> None:
        differing = trees.changed_paths(self.gate.repo, self.make(tree), wanted)
        if differing:
            texts = listing([f"`{text}`" for text in self.commands])
            cause = f"{texts} doesn't reproduce {listing(differing)} as {owner} has it, so an edit there would be lost"
            raise RegenerateFailed(self.conflicts, cause)

    def make(self, tree: str) -> str:
        git = self.gate.checkout(self.gate.repo.scratch_commit(tree, self.base))
        for text in self.commands:
            self._run(text)
        git.run("read-tree", tree)  # the command may have staged something
        written = git.fields("ls-files", "-z", "--modified", "--others", "--exclude-standard")
        made = [path for path in written if any(_matches(pattern, path) for pattern in self.patterns)]
        if made:
            git.run("update-index", "--add", "--remove", "--", *made)
        result = git.text("write-tree")
        git.run("reset", "-q", "--hard")  # so that the next run doesn't build on this one
        return result

    def _run(self, text: str) -> None:
        repo, path = self.gate.repo, self.gate.path
        job = Job(
            repo=repo, isolation=self.isolation.for_setup, command=text, cwd=path, env=self.env, timeout=self.timeout
        )
        logged = log.run(log.new_path(repo, "regenerate"), job, self.redactor, text)
        if logged.exit.status != 0 or logged.exit.stopped:
            how = "timed out" if logged.exit.stopped else f"failed ({logged.exit.failure})"
            raise RegenerateFailed(
                self.conflicts, f"`{text}` {how}", without_paths(logged.tail, path), str(logged.path)
            )


def _isolation(gate: GateWorktree, config: Config) -> ReadyIsolation:
    """The command may run the change's code, so it gets the strictest isolation that a check has."""
    here = replace(gate.site, cluster=None)
    strictest = max(needs_of(config, here), key=lambda need: MODES.index(need.spec.mode or "worktree"))
    return needs.prepare(gate.repo, here, [strictest._replace(resources={})])[0]
