"""`protect_keys`: of a file that holds many settings, only those that steer the checks need an approval."""

from collections.abc import Sequence
from contextlib import suppress

from gitloop.gate.guards import parts
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.git.trees import ABSENT, Entry, FileDiff
from gitloop.policy.config import Config
from gitloop.policy.document import Invalid
from gitloop.policy.values import Command, matcher
from gitloop.receipts.record import HeldPart
from gitloop.toolchains import settings
from gitloop.toolchains.base import Settings, is_under
from gitloop.toolchains.formats import shown


def changed(
    repo: Repo, base: str, tree: str, config: Config, file: FileDiff, acceptance: Sequence[Command]
) -> list[HeldPart]:
    """The protected keys that differ; or the whole file, if its keys can't be read."""
    lists = [keys for pattern, keys in config.protect_keys.items() if matcher([pattern])(file.path)]
    if not lists:
        return []
    try:
        before = _read(repo, file.path, file.before)
        after = _read(repo, file.path, file.after)
    except Invalid as error:
        return [parts.of_file(repo, file, what=f"its keys can't be read: {error}")]
    files = [before, after, *_settings_at_root(repo, base, config), *_settings_at_root(repo, tree, config)]
    words = settings.started_words(repo, base, [*config.commands(), *acceptance], files)
    listed = [key for keys in lists for key in keys]
    return [
        parts.of_text(file.path, key, shown(before, key), shown(after, key))
        for key in settings.differing_keys(before, after)
        if is_under(key, listed) or settings.steers(key, before.get(key), after.get(key), words)
    ]


def _read(repo: Repo, path: str, entry: Entry) -> Settings:
    if entry.mode in (trees.SYMLINK, trees.SUBMODULE):
        raise Invalid("it is not a regular file")
    return {} if entry == ABSENT else settings.read(path, trees.content(repo, entry.oid))


def _settings_at_root(repo: Repo, tree: str, config: Config) -> list[Settings]:
    """A workspace's root may start the scripts of its members, and one file a program that another sets up."""
    names = [pattern.removeprefix("/") for pattern in config.protect_keys]
    found = []
    for path, entry in trees.entries(repo, tree, *names).items():
        with suppress(Invalid):
            found.append(_read(repo, path, entry))
    return found
