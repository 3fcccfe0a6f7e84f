"""Carry notes to the commits that replace others, as git's own rebase does."""

import os
from collections.abc import Sequence
from fnmatch import fnmatchcase

from gitloop import progress
from gitloop.git.cli import GitError
from gitloop.git.repo import Repo

_VARIABLE = "GIT_NOTES_REWRITE_REF"


def carry_notes(repo: Repo, pairs: Sequence[tuple[str, str]]) -> None:
    """Those that `notes.rewriteRef` names, but for gitloop's own, which hold for one commit. Safe to repeat."""
    if not pairs or not (repo.has_setting("notes.rewriteref") or _VARIABLE in os.environ):
        return
    configured = repo.here.fields("config", "-z", "--get-all", "notes.rewriteRef", check=False)
    patterns = os.environ[_VARIABLE].split(":") if _VARIABLE in os.environ else configured
    for name in repo.refs("refs/notes/"):
        ref = f"refs/notes/{name}"
        if name.startswith("gitloop/") or not any(fnmatchcase(ref, pattern) for pattern in patterns):
            continue
        try:
            noted = set(repo.here.words("notes", f"--ref={ref}", "list")[1::2])
            lines = "".join(f"{old} {new}\n" for old, new in pairs if old in noted and new not in noted)
            git = repo.here.using(GIT_NOTES_REWRITE_REF=ref)
            git.run("notes", "copy", "--for-rewrite=rebase", input=lines.encode(), shielded=True)
        except GitError as error:
            progress.warn(f"The notes in {ref} stay on the old commits: {error.reason}")
