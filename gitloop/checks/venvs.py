"""What can be told of a Python environment from its files."""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path


def editable_sources(environment: Path, checkouts: Collection[Path]) -> list[Path]:
    """The folders in these checkouts that its editable installs import from."""
    found = []
    for site in environment.glob("lib/python*/site-packages"):
        written = [*site.glob("*.pth"), *site.glob("*.egg-link"), *site.glob("_*.py")]
        for path in written:
            with suppress(OSError):
                text = os.fsdecode(path.read_bytes())
                found += re.findall(r"""^/.*|(?<=['"])/[^'"\n]*""", text, re.MULTILINE)
    paths = dict.fromkeys(Path(each.rstrip()) for each in found)
    inside = (path for path in paths if any(map(path.is_relative_to, checkouts)))
    return [path for path in inside if "site-packages" not in path.parts]
