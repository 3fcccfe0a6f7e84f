"""What all the toolchains' tools write, taken together. A project may use one that `init` didn't detect."""

import re
from collections.abc import Container

from gitloop.toolchains import TOOLCHAINS

# Each list begins with what is conventional, or belongs to tools that have no toolchain here.
LOCKS = [
    *("*.lock", "*.lockfile", "*[-.]lock.json", "*-lock.yaml", "*.lock.hcl", "Package.resolved"),
    *(pattern for each in TOOLCHAINS for pattern in each.locks),
]
BUILDS = {"build", "dist", *(name for each in TOOLCHAINS for name in each.builds)}
INSTALL_MARKERS = {"CACHEDIR.TAG", *(name for each in TOOLCHAINS for name in each.install_markers)}
BYTECODE = {name for each in TOOLCHAINS for name in each.bytecode}
INSTALLS = {name for each in TOOLCHAINS for name in each.installs}
CACHES = INSTALLS | BYTECODE


def holds_own_path(path: str) -> bool:
    """Whether an installer wrote the checkout's absolute path into this file."""
    return any(re.search(f"(^|/)({pattern})$", path) for each in TOOLCHAINS for pattern in each.with_own_path)


def source_of(bytecode: str) -> str | None:
    return next(filter(None, (each.source_of(bytecode) for each in TOOLCHAINS)), None)


def is_installed_program(path: str, copied: Container[str]) -> bool:
    return any(each.is_installed_program(path, copied) for each in TOOLCHAINS)


def is_dependency(path: str) -> bool:
    """Someone else's code, going by its folder."""
    folders = path.split("/")[:-1]
    return not {"vendor", "third_party", *INSTALLS}.isdisjoint(folders)
