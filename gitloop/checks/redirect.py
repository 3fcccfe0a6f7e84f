"""Point a check's environment away from the user's checkouts, so that it tests the candidate's code."""

import os
import re
from pathlib import Path

from gitloop.git.worktrees import Worktree
from gitloop.policy.values import Command

SITE = Path(__file__).with_name("site")
_SEARCH_PATHS = ("PATH", "NODE_PATH", "PERL5LIB", "RUBYLIB")


def to_gate(env: dict[str, str], checkouts: list[Worktree], gate: Path) -> dict[str, str]:
    """Python's imports are redirected from inside, by `site/sitecustomize.py`; other search paths here."""
    roots = sorted((checkout.path for checkout in checkouts), key=lambda path: -len(path.parts))

    def moved(entry: str) -> str:
        path = Path(entry).resolve()
        root = next((root for root in roots if os.path.isabs(entry) and path.is_relative_to(root)), None)
        return str(gate / path.relative_to(root)) if root and (gate / path.relative_to(root)).is_dir() else entry

    env = env | {
        name: os.pathsep.join(map(moved, env[name].split(os.pathsep))) for name in _SEARCH_PATHS if name in env
    }
    others = [entry for entry in env.get("PYTHONPATH", "").split(os.pathsep) if entry and entry != str(SITE)]
    return env | {
        "PYTHONPATH": os.pathsep.join([str(SITE), *others]),
        "GITLOOP_SITE": str(SITE),
        "GITLOOP_REDIRECT": "\n".join(map(str, [gate, *roots])),
    }


def keep_site(command: Command) -> Command:
    """A command such as `PYTHONPATH=. pytest` would switch the redirection off, so its own setting gets SITE too."""
    if isinstance(command, str):
        return re.sub(
            r"(?<![\w$])PYTHONPATH=(?=(\S)?)", lambda m: "PYTHONPATH=${GITLOOP_SITE}" + ":" * bool(m[1]), command
        )
    setting = "PYTHONPATH="
    return [f"{setting}{SITE}:{word.removeprefix(setting)}" if word.startswith(setting) else word for word in command]
