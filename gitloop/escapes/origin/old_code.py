"""An older commit's code, with a fix's tests and what those need of today's files."""

from functools import cached_property

from msgspec.structs import replace

from gitloop.escapes.ledger import past
from gitloop.escapes.ledger.past import Span
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.git.trees import Entry
from gitloop.policy import commands
from gitloop.policy.config import Config
from gitloop.policy.values import matcher
from gitloop.source import code_lines, file_kinds


class OldCode:
    def __init__(self, repo: Repo, config: Config, check: str, fix: Span) -> None:
        self._repo = repo
        self._config = replace(config, checks={check: config.checks[check]})
        self._check = config.checks[check]
        self._fix = fix
        self.tests = past.tests_of(repo, fix, [self._check])
        self.code = [file for file in trees.changes(repo, *fix) if file not in self.tests]
        self.added_names: set[str] = set()  # of the fix's new definitions, those that older code gets too

    def with_tests(self, commit: str, *, with_todays_setup: bool = True) -> str:
        """Today's lock files and test settings spare a setup for each commit, and mostly work."""
        setup = self.todays_setup(commit) if with_todays_setup else {}
        files = setup | {file.path: file.after for file in self.tests} | self.with_added_names(commit)
        return self._repo.scratch_commit(trees.with_entries(self._repo, commit, files))

    def with_added_names(self, commit: str) -> dict[str, Entry]:
        """Those of its files that get a definition. Its own code calls none of them, so the bug stays."""
        if not self.added_names:
            return {}
        from gitloop.source.new_definitions import added_to_old  # it loads the parsers

        repo = self._repo
        found = {}
        for file in (each for each in self.code if file_kinds.is_source(each.path)):
            entry = trees.entries(repo, commit, file.path).get(file.path, trees.ABSENT)
            old, new = (code_lines.content_of(repo, each) for each in (entry, file.after))
            if old and (extended := added_to_old(file.path, old, new, self.added_names)) != old:
                found[file.path] = entry._replace(oid=trees.blob(repo, extended))
        return found

    def todays_setup(self, commit: str) -> dict[str, Entry]:
        """Except the files that the fix changes: the bug may be in one."""
        fixed = {file.path for file in self.code}
        later = trees.changes(self._repo, commit, self._fix.old) if commit != self._fix.old else []
        return {file.path: file.after for file in later if self.is_part_of_setup(file.path) and file.path not in fixed}

    def needs_other_setup(self, tried: str) -> bool:
        is_input = matcher(self._config.worktree.setup_inputs or ())
        return any(map(is_input, trees.changed_paths(self._repo, self._fix.old, tried)))

    def is_part_of_setup(self, path: str) -> bool:
        config = self._config
        is_listed = matcher([*(config.worktree.setup_inputs or ()), *config.protect, *config.protect_keys])
        return is_listed(path) or path in self._settings

    @cached_property
    def _settings(self) -> set[str]:
        """The check's scripts, and its tools' settings. Older ones may not run the test at all."""
        from gitloop.toolchains.loosening import Judge

        scripts = commands.scripts(self._repo, self._fix.old, self._check.from_root())
        of_tools = Judge(self._repo, self._fix.old, self._config).files()
        return scripts | {path for path in of_tools if not file_kinds.is_source(path)}
