"""An append-only list of messages, kept as a line of commits under one ref."""

from gitloop.git import refs
from gitloop.git.repo import Repo


def read(repo: Repo, tip: str, since: str | None) -> list[bytes]:
    """The messages after the commit `since`, oldest first."""
    from pygit2 import Commit

    messages = []
    commit = repo.objects[tip].peel(Commit)
    while str(commit.id) != since:
        messages.append(commit.raw_message)
        if not commit.parent_ids:
            break
        commit = commit.parents[0]
    return messages[::-1]


def append(repo: Repo, ref: str, tip: str | None, message: bytes) -> str:
    """Fails unless the ref is still at `tip`."""

    def write() -> str:
        empty = repo.write_object("tree", b"")
        commit = repo.scratch_commit(empty, *filter(None, [tip]), message=message.decode())
        refs.write(repo, ref, commit, tip or "")
        return commit

    return refs.despite_gc(repo, write)
