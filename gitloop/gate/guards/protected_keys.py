"""`protect_keys`: of a file that holds many settings, only those that are listed need an approval."""

from gitloop.gate.guards import parts
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.git.trees import ABSENT, Entry, FileDiff
from gitloop.policy.config import Config
from gitloop.policy.document import Invalid
from gitloop.policy.values import matcher
from gitloop.receipts.record import HeldPart
from gitloop.toolchains import settings
from gitloop.toolchains.formats import Settings, is_under, shown


def changed(repo: Repo, config: Config, file: FileDiff) -> list[HeldPart]:
    """The protected keys that differ; or the whole file, if its keys can't be read."""
    lists = [keys for pattern, keys in config.protect_keys.items() if matcher([pattern])(file.path)]
    if not lists:
        return []
    try:
        before = _read(repo, file.path, file.before)
        after = _read(repo, file.path, file.after)
    except Invalid as error:
        return [parts.of_file(repo, file, what=f"its keys can't be read: {error}")]
    listed = [key for keys in lists for key in keys]
    return [
        parts.of_text(file.path, key, shown(before, key), shown(after, key))
        for key in settings.differing_keys(before, after)
        if is_under(key, listed)
    ]


def _read(repo: Repo, path: str, entry: Entry) -> Settings:
    if entry.mode in (trees.SYMLINK, trees.SUBMODULE):
        raise Invalid("it is not a regular file")
    return {} if entry == ABSENT else settings.read(path, trees.content(repo, entry.oid))
