"""`init --workflow`."""

import json
import re
from importlib import metadata, resources
from pathlib import Path

from gitloop import files, progress
from gitloop.errors import UsageError

PATH = ".github/workflows/gitloop.yml"


def text(target: str, source: str) -> str:
    template = resources.files("gitloop.install").joinpath("workflow.yml").read_text()
    values = {"__TARGET__": target, "__SOURCE__": source}
    return re.sub("__TARGET__|__SOURCE__", lambda found: json.dumps(values[found[0]]), template)


def source_to_install(asked: str | None) -> str:
    """By default the commit that this gitloop was installed from. The name on PyPI is another project's."""
    origin = json.loads(metadata.distribution("gitloop").read_text("direct_url.json") or "{}")
    if not asked and "vcs_info" in origin and not origin["url"].startswith("file:"):
        return f"git+{origin['url']}@{origin['vcs_info']['commit_id']}"
    if not asked or "${{" in asked or re.search(r"://[^/@]*:[^/@]*@", asked):
        message = "Say where CI installs gitloop from, with no password: --source git+https://HOST/gitloop.git@COMMIT"
        raise UsageError("bad-usage", message, "git loop init -h")
    return asked


def write(root: Path, target: str, source: str) -> Path:
    path = root / PATH
    if not path.exists():
        files.write_atomically(path, text(target, source).encode())
    elif path.read_bytes() != text(target, source).encode():
        progress.warn(f"{PATH} exists, and stays as it is. Delete it to get a new one.")
    return path
