"""The trailers at the end of a commit message."""

import re

_BY_GIT = ("Signed-off-by: ", "(cherry picked from ")
_TRAILER = re.compile(r"[\w-]+: |\(cherry picked from ")


def split(message: str) -> tuple[str, list[str]]:
    """As git reads them: from the last paragraph, if it has nothing else, or a quarter of trailers and one of git's."""
    text, gap, last = message.strip("\n").rpartition("\n\n")
    lines = re.split(r"\n(?=\S)", last)  # each with its indented continuation
    trailers = [line for line in lines if _TRAILER.match(line)]
    others = [line for line in lines if line not in trailers]
    is_mixed_block = any(line.startswith(_BY_GIT) for line in trailers) and 3 * len(trailers) >= len(others)
    if not gap or (others and not is_mixed_block):
        return message, []
    return "\n\n".join(filter(None, [text, "\n".join(others)])), trailers
