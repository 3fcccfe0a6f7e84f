"""Paths that begin with `../`, in the files that say how a project is built. No format is parsed: any may hold one."""

import os
import re
from fnmatch import translate

from gitloop.toolchains import TOOLCHAINS

_MANIFESTS = [
    *(name for each in TOOLCHAINS for name in each.manifests),
    *("go.work", "*requirements*.txt", "*requirements*.in", "Pipfile", "Gemfile", "composer.json", "deno.json"),
    *("pom.xml", "*.gradle", "*.gradle.kts", "*.??proj", "CMakeLists.txt", "pubspec.yaml", "mix.exs", "Package.swift"),
]
_SETTINGS_AND_SCRIPTS = [
    *("*.toml", "*.cfg", "*.ini", "*.yaml", "*.yml", "*config*.json", "*.config.*", "conftest.py", "build.rs"),
    *("*.sh", "*[Mm]akefile", "*.mk", "[Jj]ustfile", "*.cmake", "meson.build", "*.bazel", "*.nix", "cabal.project"),
]
_PARENTS = r"(?<![\w.-])(?:\.\./)+"
# A space ends a path in a command, and may be part of one in quotes. A wildcard or a variable ends both.
_PATHS = [re.compile(_PARENTS + rf"""[^{space}\0\r\n"'`;,:&|()<>\[\]{{}}*?$#\\]+""") for space in (r"\s", "")]


def _pattern(names: list[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, names)))


_MANIFEST = _pattern(_MANIFESTS)
_BUILD_FILE = _pattern(_MANIFESTS + _SETTINGS_AND_SCRIPTS)


def is_manifest(path: str) -> bool:
    return bool(_MANIFEST.match(path.rpartition("/")[2]))


def describes_a_build(path: str) -> bool:
    folder, _, name = path.rpartition("/")
    return bool(_BUILD_FILE.match(name)) or (folder.endswith("requirements") and name.endswith((".txt", ".in")))


def paths_in(data: bytes) -> frozenset[str]:
    """It errs on the side of more. The caller keeps those that exist."""
    text = os.fsdecode(data) if b"../" in data and b"\0" not in data else ""
    return frozenset(path.rstrip() for pattern in _PATHS for path in pattern.findall(text))
