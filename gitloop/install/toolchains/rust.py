"""Cargo: a package or a workspace."""

import os
import re
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from gitloop.install.project import Detected, Project
from gitloop.policy import document

# What decides which tests are built, and whether their assertions are on.
_KEYS = [
    *("workspace.*members", "workspace.exclude", "package.auto*", "package.build", "package.workspace"),
    *("lib", "bin", "test", "features.default", "profile.dev", "profile.test", "patch"),
]


def detect(project: Project) -> Detected | None:
    if not project.has("/Cargo.toml"):
        return None
    return Detected(
        kind="rust",
        run="cargo test --workspace --no-fail-fast",
        rerun='cargo test --workspace --no-fail-fast -- "$@"',
        report="cargo",
        tests=["tests/", "tests.rs"],
        protect=[".cargo/", "build.rs", "rust-toolchain*"],
        protect_keys={"Cargo.toml": _KEYS},
        regenerate={"Cargo.lock": "cargo update --workspace"} if "Cargo.lock" in project.names else {},
        setup="cargo fetch",
        setup_inputs=["Cargo.toml", "Cargo.lock"],
        keep=["target/"],
        covers=[folder for folder in project.members("Cargo.toml") if _is_in_workspace(project, folder)],
    )


def _is_in_workspace(project: Project, folder: str) -> bool:
    workspace = project.table("Cargo.toml", document.parse_toml).get("workspace")
    if workspace is None or "[workspace]" in project.text(f"{folder}/Cargo.toml"):
        return False
    if any(PurePosixPath(folder).is_relative_to(each) for each in workspace.get("exclude", ())):
        return False
    is_listed = any(fnmatchcase(folder, os.path.normpath(pattern)) for pattern in workspace.get("members", ()))
    return is_listed or folder in _path_dependencies(project)


def _path_dependencies(project: Project) -> set[str]:
    """Those inside a workspace are its members too."""
    return {
        os.path.normpath(PurePosixPath(manifest).parent / path)
        for manifest in project.matching("Cargo.toml")
        for path in re.findall(r"""\bpath\s*=\s*["']([^"']+)""", project.text(manifest))
    }
