"""pre-commit's config, by its hooks."""

import posixpath
import re
import shlex
from typing import Any

from gitloop.policy.document import Invalid
from gitloop.toolchains import formats
from gitloop.toolchains.formats import Settings
from gitloop.toolchains.judge import tasks
from gitloop.toolchains.judge.tool import Call
from gitloop.toolchains.judge.tree import Tree
from gitloop.toolchains.judge.walk import Walk

CONFIG = ".pre-commit-config.yaml"
HARMLESS = ["ci", "minimum_pre_commit_version", "fail_fast", "default_install_hook_types"]
_ONLY_SHOWN = ("name", "description", "verbose")
_FROZEN = r"""["']?\b[0-9a-f]{40}["']? +# *(?:frozen: *)?(v?\d[\w.+-]*).*"""  # a commit, with its version beside it
# A hook's id is its tool's name, or that with one of these.
_AROUND_NAME = r"^(cargo|mirrors)-|-(check|format|lint|jupyter|system|docker|full|ci|py)$"


def read(name: str, text: str) -> Settings | None:
    """Under `repos.URL`: its `rev`, and its `hooks`, of which each is one item."""
    if name != CONFIG:
        return None
    text = re.sub(_FROZEN, r'"\1"', text)
    table = formats.parse_yaml(text.encode(errors="replace"))
    try:
        found = formats.flat({key: value for key, value in table.items() if key != "repos"})
        for repository in table.get("repos") or ():
            key = f"repos.{repository['repo'].removesuffix('.git')}"
            found |= {f"{key}.rev": repository["rev"]} if "rev" in repository else {}
            for hook in repository["hooks"]:
                place = f"{key}.{hook['id']}"
                while f"{place}.id" in found:
                    place += "'"
                found |= {f"{place}.{option}": value for option, value in hook.items() if option not in _ONLY_SHOWN}
    except (AttributeError, KeyError, TypeError):
        raise Invalid("it is not laid out as pre-commit's config") from None
    return {key: value for key, value in found.items() if key}


def without_new_hooks(before: Settings, after: Settings) -> Settings:
    """One more hook is one more thing that can fail."""
    known = {key.rpartition(".")[0] for key in before}
    return {key: value for key, value in after.items() if key[:6] != "repos." or key.rpartition(".")[0] in known}


def hooks(tree: Tree, folder: str) -> list[dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    for key, value in tree.readable_settings(posixpath.join(folder, CONFIG)).items():
        place, _, option = key.rpartition(".")
        found.setdefault(place, {})[option] = value
    return [hook for hook in found.values() if "id" in hook]


def follow(walk: Walk, call: Call) -> None:
    every = hooks(walk.tree, call.folder)
    for hook in [hook for hook in every if hook["id"] in call.operands] or every:
        program = "rustfmt" if hook["id"] == "fmt" else re.sub(_AROUND_NAME, "", str(hook["id"]))
        walk.shell(f"{hook.get('entry', program)} {shlex.join(tasks.texts_in(hook.get('args')))}", call)
