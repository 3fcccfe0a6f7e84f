"""How far the versions that CI sets up are from this machine's."""

import re
import subprocess
from collections.abc import Mapping
from functools import cache

PYTHON = "python3 --version"
# By a regular expression for the keys under which a matrix, an action or an image names the program.
_ASKING = {
    "python|^py|tox|nox": PYTHON,
    "node": "node --version",
    "^go": "go version",
    "ruby": "ruby --version",
    "java|jdk": "java -version",
    "rust|toolchain": "rustc --version",
}
_OTHER_BUILD = r"pypy|graal|jruby|truffle|nightly|beta|head|dev|alpha|\dt$"
_FAR = 1000.0


@cache
def here(command: str) -> tuple[int, ...]:
    """Empty if the program is not there."""
    said = subprocess.run(f"{command} 2>&1", shell=True, capture_output=True, stdin=subprocess.DEVNULL, cwd="/")
    found = re.search(rb"(\d+)\.(\d+)", said.stdout)
    return tuple(map(int, found.groups())) if found and not said.returncode else ()


def gap(value: str, ours: tuple[int, ...]) -> float:
    """0 for the same version. Of two that are equally far, the newer is nearer."""
    if re.search(_OTHER_BUILD, value):
        return _FAR
    found = re.search(r"(?<=py)(\d)(\d+)", value) or re.search(r"(\d+)(?:\.(\d+))?", value)
    if not found or not ours:
        return 0.5  # such as "stable"
    major = int(found[1]) - ours[0]
    minor = int(found[2]) - ours[1] if found[2] else 0
    return abs(major * 100 + minor - 0.1) if major or minor else 0


def distance(machine: Mapping[str, str]) -> float:
    """Of a job, by its `machine`."""
    total = _FAR * any(re.search(_OTHER_BUILD, value) for value in machine.values())
    for keys, command in _ASKING.items():
        values = [value for key, value in machine.items() if re.search(keys, key, re.IGNORECASE)]
        total += max((gap(value, here(command)) for value in values), default=0)
    return total
