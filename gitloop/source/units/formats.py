"""Which reader a file has."""

import re
from collections.abc import Callable
from pathlib import PurePosixPath

from gitloop.source.file_kinds import JAVASCRIPT_SUFFIXES
from gitloop.source.units import dependencies, go, java, javascript, json, markdown, python, rst, rust, toml, yaml
from gitloop.source.units.span import Span

Reader = Callable[[str, bytes], list[Span]]

_BY_SUFFIX: dict[str, Reader] = {
    **dict.fromkeys((".py", ".pyi"), python.read),
    **dict.fromkeys(JAVASCRIPT_SUFFIXES, javascript.read),
    ".go": go.read,
    ".rs": rust.read,
    ".java": java.read,
    **dict.fromkeys((".json", ".jsonc"), json.read),
    **dict.fromkeys((".yaml", ".yml"), yaml.read),
    ".toml": toml.read,
    **dict.fromkeys((".md", ".markdown"), markdown.read),
    ".rst": rst.read,
}
_BY_PATH: dict[str, Reader] = {
    r"go\.mod": dependencies.read_go_mod,
    r"(?:[\w.-]*requirements[\w.-]*|requirements/[\w.-]+)\.(?:txt|in)": dependencies.read_requirements,
    r"(?i:changelog|changes|history|news|authors|contributors|readme)(?:\.txt)?": markdown.read,
}


def reader(path: str) -> Reader | None:
    named = (read for pattern, read in _BY_PATH.items() if re.search(f"(?:^|/){pattern}$", path))
    return _BY_SUFFIX.get(PurePosixPath(path).suffix.lower()) or next(named, None)
