"""The pieces that briefs are written from."""

import re

from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.policy.config import WorkerConfig

_LONGEST_DIFF = 200 << 10


def how_to_answer(worker: WorkerConfig) -> str:
    if worker.run:
        return "Write JSON of this form to the file that $GITLOOP_RESULT names:"
    return "End your last message with JSON of this form, on lines of its own, and write nothing after it:"


def sections(title: str, parts: dict[str, str]) -> str:
    return "\n\n".join([f"# {title}", *(f"## {name}\n\n{text}" for name, text in parts.items() if text)]) + "\n"


def fenced(text: str) -> str:
    """Output can't close the fence, and pass for instructions."""
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest_run + 1)
    return f"{fence}\n{text}\n{fence}" if text else ""


def diff(repo: Repo, old: str, new: str, longest: int = _LONGEST_DIFF) -> str:
    """Fenced. One that is cut says so, and lists every file."""
    text = bytearray()
    for line in repo.plain.lines("diff-tree", "-r", "-p", "-M", "--no-ext-diff", "--no-textconv", old, new):
        text += line[: max(longest + 1 - len(text), 0)]
    shown = fenced(text[:longest].decode(errors="replace").rstrip("\n"))
    if len(text) <= longest:
        return shown
    names = fenced("\n".join(trees.changed_paths(repo, old, new)[:500]))
    return f"{shown}\n\nThat is only the start of the diff. The change touches:\n{names}"
