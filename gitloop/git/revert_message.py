"""How a commit's message says that it reverts another, in the words of `git revert`."""

import re

WORDS = "This reverts commit"
GREP = f"--grep={WORDS}"
_NAMED = re.compile(rf"{WORDS} ([0-9a-f]{{7,40}})")


def commits_in(message: str) -> list[str]:
    """Those that it says are reverted. Their ids may be abbreviated."""
    return _NAMED.findall(message)
