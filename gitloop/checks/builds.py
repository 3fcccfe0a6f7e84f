"""Give a worktree build folders of its own, where the user's settings would have all worktrees share one.

Cargo and Python's bytecode judge by file times, so they take another worktree's build for this one's. uv would
point a shared environment at whichever worktree ran last. Go's, Jest's and the package managers' caches go by content.
"""

import os
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_CARGO = {
    "target-dir": ("CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"),
    "build-dir": ("CARGO_BUILD_BUILD_DIR",),
}
# Without these, each tool uses a folder in the worktree.
_SHARED_FOLDERS = ("UV_PROJECT_ENVIRONMENT", "npm_config_virtual_store_dir", "NPM_CONFIG_VIRTUAL_STORE_DIR")


def kept_apart(env: dict[str, str], root: Path) -> dict[str, str]:
    env = {name: value for name, value in env.items() if not (name in _SHARED_FOLDERS and _is_outside(value, root))}
    env.pop("PYTHONPYCACHEPREFIX", None)  # bytecode there would outlive the cleaning of a gate
    for key, variables in _CARGO.items():
        chosen = next((env[name] for name in variables if env.get(name)), None) or _cargo_setting(env, root, key)
        if chosen and _is_outside(chosen, root):
            env |= dict.fromkeys(variables, str(root / "target"))
    if not env.get("GOWORK") and _has_outer_go_workspace(root):
        env["GOWORK"] = "off"  # it lists the checkout's modules, not these
    return env


def _is_outside(folder: str, root: Path) -> bool:
    return not (root / folder).resolve().is_relative_to(root)


def _cargo_setting(env: dict[str, str], root: Path, key: str) -> str | None:
    for config in _cargo_configs(env, root):
        with suppress(OSError, ValueError, KeyError, TypeError):  # cargo says what is wrong with it
            value = tomllib.loads(config.read_text())["build"][key]
            return os.path.join(config.parent.parent, value)
    return None


def _cargo_configs(env: dict[str, str], root: Path) -> Iterator[Path]:
    """In cargo's order: the nearest wins."""
    home = Path(env.get("CARGO_HOME") or Path(env.get("HOME", "/"), ".cargo"))
    for folder in (*(each / ".cargo" for each in (root, *root.parents)), home):
        yield folder / "config"
        yield folder / "config.toml"


def _has_outer_go_workspace(root: Path) -> bool:
    return not (root / "go.work").exists() and any((folder / "go.work").exists() for folder in root.parents)
