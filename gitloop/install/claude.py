"""Add gitloop's hooks to Claude Code's settings for this clone, beside the user's own, and take them out again."""

import json
import stat
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from gitloop import files, progress
from gitloop.errors import UsageError, command, edit
from gitloop.escapes.ledger.work import require_worktree
from gitloop.git import worktrees
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.install.hooks import HAS_PACKAGE
from gitloop.policy import document

EVENTS = {"WorktreeCreate": "claude-worktree-create", "WorktreeRemove": "claude-worktree-remove", "Stop": "claude-stop"}
_SETTINGS = ".claude/settings.local.json"  # one person's, unlike settings.json
_MARK = "-m gitloop hooks run claude-"
_EXCLUDE = f"# added by gitloop\n/{_SETTINGS}\n".encode()
_TIMEOUT = 3600  # seconds; setup and checks have their own limits
# Claude Code makes no worktree of its own while there is a hook for that.
_PLAIN_WORKTREE = (
    'dir="$(git rev-parse --show-toplevel)/.claude/worktrees" && mkdir -p "$dir" && dir=$(mktemp -d "$dir/XXXXXX") && '
    'git worktree add -q -b "worktree-${dir##*/}" "$dir" >&2 && echo "$dir"'
)
Settings = dict[str, Any]


def _checkout(repo: Repo) -> Worktree:
    return worktrees.main(repo) or require_worktree(repo)


def settings_path(repo: Repo) -> Path:
    return _checkout(repo).path / _SETTINGS


def _original(repo: Repo) -> Path:
    """The file as it was before, so that uninstalling gives back its layout too. Empty if there was none."""
    return repo.common / "gitloop-claude-settings"


def install(repo: Repo) -> list[str]:
    """Returns the events that have a hook now."""
    path = settings_path(repo)
    settings = _without_ours(_read(path))
    events = list(EVENTS)
    if any(each.get("hooks", {}).get("WorktreeCreate") for each in (settings, _read(path.with_name("settings.json")))):
        progress.warn("There is a WorktreeCreate hook already, so Claude Code's worktrees stay its business.")
        events = ["Stop"]
    if not path.exists() or _MARK.encode() not in path.read_bytes():
        files.write_atomically(_original(repo), path.read_bytes() if path.exists() else b"", 0o600)
    hooks = dict(settings.get("hooks", {}))
    for event in events:
        hook = {"type": "command", "command": _command(event), "timeout": _TIMEOUT}
        hooks[event] = [*hooks.get(event, []), {"hooks": [hook]}]
    _write(path, _encoded(settings | {"hooks": hooks}))
    if not _checkout(repo).git.succeeds("check-ignore", "-q", "--no-index", _SETTINGS):
        exclude = repo.common / "info/exclude"
        files.write_atomically(exclude, _EXCLUDE + (exclude.read_bytes() if exclude.exists() else b""))
    return events


def _command(event: str) -> str:
    """The settings outlive gitloop, and must not get in the way once it is uninstalled."""
    is_there = command(sys.executable, "-P", "-c", HAS_PACKAGE)
    run = command(sys.executable, "-P", "-m", "gitloop", "hooks", "run", EVENTS[event])
    otherwise = f"else {_PLAIN_WORKTREE}; " if event == "WorktreeCreate" else ""
    return f"if {is_there} 2>/dev/null; then {run}; {otherwise}fi"


def uninstall(repo: Repo) -> list[str]:
    """Returns the events that had a hook."""
    checkout = worktrees.main(repo) or worktrees.current(repo)
    path = checkout.path / _SETTINGS if checkout else None
    if not path or not path.is_file() or _MARK.encode() not in path.read_bytes():
        return []
    before = _read(path)
    settings = _without_ours(before)
    original = _original(repo)
    if not original.exists() or _without_ours(_read(original)) != settings:
        _write(path, _encoded(settings))
    elif original.stat().st_size:
        _write(path, original.read_bytes())
    else:
        files.remove(path, within=path.parent)
        with suppress(OSError):
            path.parent.rmdir()
    files.remove(original, within=repo.common)
    exclude = repo.common / "info/exclude"
    if exclude.exists() and _EXCLUDE in exclude.read_bytes():
        files.write_atomically(exclude, exclude.read_bytes().replace(_EXCLUDE, b""))
    had, has = before.get("hooks", {}), settings.get("hooks", {})
    return [event for event in EVENTS if had.get(event) != has.get(event)]


def _read(path: Path) -> Settings:
    data = path.read_bytes() if path.exists() else b""
    try:
        settings = document.parse_json(data) if data.strip() else {}
        msgspec.convert(settings, _Shape)
    except (document.Invalid, msgspec.ValidationError) as error:
        raise UsageError("bad-usage", f"{path} is left alone, since it can't be read: {error}", edit(path)) from None
    return dict(settings)


class _Group(msgspec.Struct):
    hooks: list[dict[str, Any]] = []


class _Shape(msgspec.Struct):
    """As much of the settings as is looked at here."""

    hooks: dict[str, list[_Group]] = {}


def _without_ours(settings: Settings) -> Settings:
    """Nor the groups, events and table that would be empty then."""
    hooks = {}
    for event, groups in settings.get("hooks", {}).items():
        trimmed = (group | {"hooks": _others(group)} for group in groups)
        kept = [group for group in trimmed if group["hooks"]]
        if kept:
            hooks[event] = kept
    return {key: hooks if key == "hooks" else value for key, value in settings.items() if key != "hooks" or hooks}


def _others(group: Settings) -> list[Settings]:
    return [hook for hook in group.get("hooks", []) if _MARK not in str(hook.get("command"))]


def _encoded(settings: Settings) -> bytes:
    return json.dumps(settings, indent=2, ensure_ascii=False).encode() + b"\n"


def _write(path: Path, data: bytes) -> None:
    """Through a link, and with the same mode: settings may hold keys."""
    files.write_atomically(path.resolve(), data, stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o666)
