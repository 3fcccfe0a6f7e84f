"""Loaded by every Python (3.7 or later) that a check starts: an import from one of the user's checkouts, as an
editable install gives, gets the gate's copy of that file instead. If the candidate lacks it, the import fails.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location

GATE, *CHECKOUTS = os.environ.get("GITLOOP_REDIRECT", "").split("\n")
HERE = os.path.dirname(os.path.realpath(__file__))
# A virtual environment often lives inside the checkout, but is not its code.
ENVIRONMENTS = {os.path.realpath(prefix) for prefix in (sys.prefix, sys.base_prefix)}


def in_gate(path: str) -> str | None:
    """The gate's counterpart of a path in a checkout."""
    path = os.path.realpath(path) + os.sep
    root = next((root for root in CHECKOUTS if path.startswith(root + os.sep)), GATE)
    if root == GATE or not {"site-packages", "dist-packages"}.isdisjoint(path[len(root) :].split(os.sep)):
        return None
    if any(path.startswith(prefix + os.sep) and prefix.startswith(root + os.sep) for prefix in ENVIRONMENTS):
        return None
    return os.path.normpath(GATE + path[len(root) :])


class Redirect:
    """For installs that use an import hook or links, where `sys.path` doesn't show the checkout."""

    @classmethod
    def find_spec(cls, name: str, path: list[str] | None = None, target: None = None) -> ModuleSpec | None:
        finders = sys.meta_path[sys.meta_path.index(cls) + 1 :]  # type: ignore[arg-type]
        specs = (finder.find_spec(name, path, target) for finder in finders if hasattr(finder, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec is None:
            return None
        folders = list(spec.submodule_search_locations or ())
        if spec.has_location and spec.origin:
            origin = in_gate(spec.origin)
            if origin and not os.path.exists(origin):
                raise ModuleNotFoundError(f"No module named {name!r} in the candidate", name=name)
            return spec_from_file_location(name, origin) if origin else spec
        if any(map(in_gate, folders)):  # a namespace package
            spec.submodule_search_locations = [in_gate(folder) or folder for folder in folders]
        return spec


def load_shadowed() -> None:
    """Only one sitecustomize is imported, and the environment may have its own."""
    spec = PathFinder.find_spec("sitecustomize", sys.path)
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


if __name__ == "sitecustomize":
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != HERE]
    if GATE:
        for index, entry in enumerate(sys.path):
            counterpart = in_gate(entry)
            if counterpart and os.path.exists(counterpart):
                sys.path[index] = counterpart
        sys.meta_path.insert(0, Redirect)  # type: ignore[arg-type]
    load_shadowed()
