"""Read and write the ledger's files, which are outside input."""

import json
import os
from collections.abc import Iterable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple, TypeVar
from unicodedata import combining, east_asian_width

from msgspec import NODEFAULT, Struct
from msgspec.structs import fields

from gitloop import files
from gitloop.errors import UsageError, command, listing
from gitloop.escapes.ledger.evidence import relevant
from gitloop.escapes.ledger.record import Escape, Rule
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.git.trees import Entry, FileDiff
from gitloop.policy import document
from gitloop.policy.load import ESCAPES, LEDGER, RULES
from gitloop.records import encode

T = TypeVar("T")
LARGEST = 256 << 10
_WIDTH = 80


class Unread(StrEnum):
    """Why a file was not even read."""

    LINK = "it must be a regular file, not a link"
    OVERSIZED = f"it is larger than {LARGEST >> 10} KiB"
    NO_FOLDER = "it must be a folder"


Contents = dict[str, bytes | Unread]  # by path


class BadLedger(UsageError):
    def __init__(self, refused: dict[str, str], where: str = "") -> None:
        path, cause = next(iter(refused.items()))
        if cause is Unread.LINK or cause is Unread.NO_FOLDER:
            way = command("git", "rm", "-f", "--", f":(top,literal){path}")
        else:
            way = f'${{EDITOR:-vi}} "$(git rev-parse --show-toplevel)"/{command(path)}'
        super().__init__("bad-ledger", listing(f"{each}{where}: {why}" for each, why in refused.items()), way)
        self.paths = list(refused)


class Ledger(NamedTuple):
    escapes: dict[str, Escape]
    rules: dict[str, Rule]
    refused: dict[str, str]  # causes, by path

    def sound(self, where: str = "") -> "Ledger":
        if self.refused:
            raise BadLedger(self.refused, f" {where}" if where else "")
        return self

    def rules_for(self, escape: str) -> list[Rule]:
        return [rule for rule in self.rules.values() if rule.escape == escape]


def path_of(item: Escape | Rule) -> str:
    return f"{ESCAPES if isinstance(item, Escape) else RULES}{item.id}.json"


def by_id(items: dict[str, T], name: str, what: str) -> T:
    if name in items:
        return items[name]
    found = [each for each in items if len(name) >= 4 and each.startswith(name)]
    if len(found) != 1:
        message = f'"{name}" is the start of several ids.' if found else f'The ledger has no {what} "{name}".'
        raise UsageError(f"unknown-{what}", message, "git loop escape report")
    return items[found[0]]


def is_ledger_path(path: str) -> bool:
    return f"{path}/".startswith(LEDGER)


def read(repo: Repo, tree: str, *within: str) -> Ledger:
    return parse(in_tree(repo, tree, *within))


def written_by(repo: Repo, changes: Iterable[FileDiff]) -> Ledger:
    """The files that a change adds or edits."""
    return parse(
        _contents(repo, {c.path: c.after for c in changes if is_ledger_path(c.path) and c.after != trees.ABSENT})
    )


def in_tree(repo: Repo, tree: str, *within: str) -> Contents:
    return _contents(repo, trees.entries(repo, tree, *(path.rstrip("/") for path in within or LEDGER)))


def _contents(repo: Repo, entries: dict[str, Entry]) -> Contents:
    found: Contents = {}
    for path, entry in entries.items():
        if entry.mode in (trees.SYMLINK, trees.SUBMODULE):
            found[path] = Unread.LINK
        elif f"{path}/" in LEDGER:
            found[path] = Unread.NO_FOLDER
        elif path.lower().endswith(".json"):
            found[path] = Unread.OVERSIZED if trees.size(repo, entry.oid) > LARGEST else trees.content(repo, entry.oid)
    return found


def in_folder(root: Path) -> Contents:
    if (root / ".gitloop").is_symlink():
        return {".gitloop": Unread.LINK}
    found: Contents = {}
    for path, info in (pair for folder in LEDGER for pair in files.walk(root, folder.rstrip("/"))):
        place = os.path.join(root, path)
        if os.path.islink(place):
            found[path] = Unread.LINK
        elif f"{path}/" in LEDGER and os.path.isfile(place):
            found[path] = Unread.NO_FOLDER
        elif path.lower().endswith(".json") and os.path.isfile(place):
            found[path] = Unread.OVERSIZED if info.st_size > LARGEST else Path(place).read_bytes()
    return found


def parse(contents: Contents) -> Ledger:
    found = Ledger({}, {}, {})
    for path, data in sorted(contents.items()):
        if isinstance(data, Unread):
            found.refused[path] = data
            continue
        try:
            item = _item(path, data)
        except document.Invalid as error:
            found.refused[path] = str(error)
        else:
            if isinstance(item, Escape):
                found.escapes[item.id] = item
            else:
                found.rules[item.id] = item
    return found


def _item(path: str, data: bytes) -> Escape | Rule:
    table = document.parse_json(data)
    document.refuse_if_newer(table, "v")
    item = document.convert(table, Escape) if path.startswith(ESCAPES) else document.convert(table, Rule)
    if path_of(item) != path:
        raise document.Invalid(f'its id is "{item.id}", so it belongs in {path_of(item)}')
    if isinstance(item, Escape) and "paths" not in table:
        item.paths = relevant(item.guarded)
    return item


def text(item: Escape | Rule) -> bytes:
    """For people to review: in the order of the format, and without what reading supplies."""
    told = _without_defaults(item)
    if isinstance(item, Escape) and item.paths == relevant(item.guarded):
        told.pop("paths", None)
    data = f"{_laid_out(told)}\n".encode()
    # Never write a file that reading would refuse.
    parse({path_of(item): data if len(data) <= LARGEST else Unread.OVERSIZED}).sound()
    return data


def _without_defaults(item: Struct) -> dict[str, object]:
    told = {}
    for field in fields(item):
        value = getattr(item, field.name)
        default = field.default if field.default_factory is NODEFAULT else field.default_factory()
        if value != default or field.name == "v":
            told[field.name] = _without_defaults(value) if isinstance(value, Struct) else json.loads(encode(value))
    return told


def _laid_out(value: object, key: str = "", indent: str = "", comma: str = "") -> str:
    """As the usual formatters of JSON leave it, so that a project's own has nothing to object to."""
    line = indent + key + json.dumps(value, ensure_ascii=False) + comma
    if isinstance(value, dict) and value:
        members = [(each, f"{json.dumps(name, ensure_ascii=False)}: ") for name, each in value.items()]
        brackets = "{}"
    elif isinstance(value, list) and _columns(line) > _WIDTH:
        members = [(each, "") for each in value]
        brackets = "[]"
    else:
        return line
    lines = [_laid_out(*member, f"{indent}  ", ",") for member in members[:-1]]
    lines.append(_laid_out(*members[-1], f"{indent}  "))
    return "\n".join([indent + key + brackets[0], *lines, indent + brackets[1] + comma])


def _columns(line: str) -> int:
    return sum(2 if east_asian_width(each) in "WF" else 1 for each in line if not combining(each))


def with_items(repo: Repo, tree: str, items: Sequence[Escape | Rule]) -> str:
    return trees.with_entries(repo, tree, {path_of(item): entry(repo, item) for item in items})


def entry(repo: Repo, item: Escape | Rule) -> Entry:
    return Entry("100644", trees.blob(repo, text(item)))


def write(root: Path, item: Escape | Rule) -> str:
    path = path_of(item)
    for parent in list(Path(path).parents)[:-1]:
        if (root / parent).is_symlink() or (root / parent).is_file():
            raise BadLedger({str(parent): Unread.NO_FOLDER})
    files.write_atomically(root / path, text(item))
    return path
