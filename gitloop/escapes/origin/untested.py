"""Remember the last origin that `declare` could not test. To find that out can take minutes, and the queue would wait.

Only this answer is remembered, since it confirms nothing: the fix lands with its origin marked as untested.
"""

from gitloop import files
from gitloop.escapes.ledger import store
from gitloop.escapes.ledger.past import Span
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.policy.config import Config
from gitloop.records import digest

_FILE = "untested-origin"


def remember(repo: Repo, config: Config, origin: str, fix: Span, check: str | None) -> None:
    files.write_atomically(repo.live / _FILE, _claim(repo, config, origin, fix, check))


def is_remembered(repo: Repo, config: Config, origin: str, fix: Span, check: str | None) -> bool:
    path = repo.live / _FILE
    return path.is_file() and path.read_bytes() == _claim(repo, config, origin, fix, check)


def _claim(repo: Repo, config: Config, origin: str, fix: Span, check: str | None) -> bytes:
    changes = [file for file in trees.changes(repo, *fix) if not store.is_ledger_path(file.path)]
    return digest([origin, fix.old, changes, check, config.checks, config.worktree]).encode()
