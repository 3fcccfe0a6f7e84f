"""Tell the coding agents that work in this repository how to use gitloop."""

import re
from pathlib import Path

from gitloop import files
from gitloop.errors import UsageError, edit

NAME = "AGENTS.md"
_BEGIN = b"<!-- gitloop -->"
_END = b"<!-- /gitloop -->"
_SECTION = """
## Landing changes with gitloop

Never commit to or merge into `{target}` yourself. If `GITLOOP_WORKER` is set, gitloop started you: follow
your brief instead. If `git loop` is not installed, skip this section and work on a branch as usual.

1. **Start:** `dir=$(git loop start NAME --intent 'what for') && cd "$dir"` makes a branch and a worktree.
2. **Check:** commit, then run `git loop check`. `git loop surface` lists other files where the change may belong.
3. **Land:** `git loop land`. If it refuses, fix what it names and follow its `Next:` line. If it says `held`, stop and
   ask your owner: only a person runs `git loop approve` or `land --approve`.
4. **Bugs:** give a fix a test that fails without it, and say in its commit's message that it is a fix. gitloop then
   records the bug as it lands, and guards both. `git loop escape report` shows where past bugs cluster.

`git loop update` brings `{target}` into your task. If your commands time out, use `git loop land --detach`, and
read the verdict in `git loop status`. Don't use `git stash`: all worktrees share one stash, so you may pop another
agent's work. Commit instead.

Every command takes `--json`.
"""


def write_section(top: Path, target: str) -> Path:
    """Add the section, or renew it. The rest of the file stays byte for byte."""
    path = (top / NAME).resolve()  # it is often a link to CLAUDE.md
    old = path.read_bytes() if path.exists() else b""
    found = re.search(re.escape(_BEGIN) + b".*?" + re.escape(_END), old, re.DOTALL)
    if not path.is_relative_to(top) or b"\0" in old or (_BEGIN in old and not found):
        cause = "is not a UTF-8 file inside this checkout" if found or _BEGIN not in old else f"lacks {_END.decode()}"
        raise UsageError("bad-usage", f"{NAME} {cause}, so it is left alone.", edit(top / NAME))
    end = b"\r\n" if b"\r\n" in old else b"\n"
    section = (_BEGIN + _SECTION.format(target=target).encode(errors="replace") + _END).replace(b"\n", end)
    if found:
        new = old[: found.start()] + section + old[found.end() :]
    elif old:
        new = old + (end if old.endswith(b"\n") else end * 2) + section + end
    else:
        new = section + end
    if new != old:
        files.write_atomically(path, new)
    return path
