"""A build tool whose files are programs, or say much besides what is tested."""

import re
from collections import Counter

from gitloop.toolchains.judge.tool import Call, Tool
from gitloop.toolchains.judge.walk import Part, Walk


def build_tool(names: list[str], files: list[str], needed: str, excusing: str) -> Tool:
    """Its files say much else. So only some lines count: one that is `needed` may not go, nor one `excusing` come."""

    def follow(walk: Walk, call: Call) -> None:
        for path in walk.tree.named(files):
            lines = [" ".join(line.split()) for line in walk.tree.text(path).splitlines()]
            code = [line for line in lines if not line.startswith(("#", "//", "<!--"))]
            kept, excuses = ([line for line in code if re.search(each, line)] for each in (needed, excusing))
            walk.parts[path, "what it tests"] = Part(kept, frozenset([path]), _only_grows)
            walk.parts[path, "what it excuses"] = Part(
                excuses, frozenset([path]), lambda old, new: _only_grows(new, old)
            )

    return Tool(names[0], names[1:], checks=False, follow=follow)


def _only_grows(before: list[str], after: list[str]) -> bool:
    return Counter(before) <= Counter(after)
