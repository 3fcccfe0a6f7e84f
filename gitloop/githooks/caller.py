"""Give a hook's checks the environment that `git loop land` would have had in the same shell.

git, hook managers and the user's own hook all export variables, and no list of their names stays complete. But the
system still knows the environment that git was started with.
"""

import os
from itertools import dropwhile, takewhile
from typing import TYPE_CHECKING

from gitloop.git.cli import LOCAL_VARIABLES

if TYPE_CHECKING:
    import psutil

# These say where the repository is and who gitloop's caller is. LC_CTYPE is Python's answer to the C locale.
_KEPT = (*LOCAL_VARIABLES, "GIT_EXEC_PATH", "GITLOOP_GATE", "GITLOOP_WORKER", "LC_CTYPE")


def restore_environment() -> None:
    """If it was not the git program that ran the hook, `scrubbed_environment` removes the names that it knows."""
    import psutil  # slow to import

    try:
        # `git pull` starts `git merge`, which starts the hook.
        gits = list(takewhile(_is_git, dropwhile(lambda each: not _is_git(each), psutil.Process().parents())))
        original = gits[-1].environ() if gits and os.path.samefile(gits[0].cwd(), ".") else {}
    except (psutil.Error, OSError):
        return
    if original:
        kept = {name: os.environ[name] for name in _KEPT if name in os.environ}
        os.environ.clear()
        os.environ.update(original | kept)


def _is_git(process: "psutil.Process") -> bool:
    return process.name() == "git"
