"""Exchange the receipt and escape notes with a remote, by union.

What is pushed is one commit on top of the remote's notes. So the history of this clone's notes never leaves it.
"""

import random
import time
from collections.abc import Collection, Mapping

from msgspec import Struct

from gitloop.errors import Blocked
from gitloop.git.notes import Additions, Notes
from gitloop.git.remote import PushFailed, Remote
from gitloop.git.repo import Repo
from gitloop.receipts import abridged

SHARED = ("receipts", "escapes")  # the cache of checks speaks only for this machine
_MOST_RACES = 30


class Traffic(Struct):
    """Counts of records."""

    received: int = 0
    sent: int = 0
    unsent: int = 0


class Exchange:
    """With a `branch`, that is fetched and pushed along with the notes."""

    def __init__(self, repo: Repo, remote: str, branch: str | None = None) -> None:
        self.repo = repo
        self.remote = Remote(repo, remote)
        self.branch = branch
        self.notes = {name: Notes(repo, name) for name in SHARED}
        self.traffic = {name: Traffic() for name in SHARED}
        self.theirs: dict[str, str] = {}

    @property
    def tip(self) -> str | None:
        """The remote's branch, as last fetched."""
        return self.theirs.get(f"refs/heads/{self.branch}")

    def fetch(self) -> None:
        repo = self.repo
        branch = f"refs/heads/{self.branch}"
        tracking = f"refs/remotes/{self.remote.name}/{self.branch}"
        asked = [each.ref for each in self.notes.values()]
        if self.branch:
            asked.append(branch)
        self.theirs = self.remote.look(asked)
        wanted = [ref for ref, oid in self.theirs.items() if ref != branch and not self._holds(repo.ref(ref), oid)]
        if self.tip not in (None, repo.ref(tracking)):
            wanted.append(f"+{branch}:{tracking}")
        if wanted:
            self.remote.fetch(wanted)
        if not all(map(repo.is_commit, self.theirs.values())):
            raise Blocked("remote-failed", f"{self.remote.shown} was rewritten while it was read.", "git loop sync")
        for name, notes in self.notes.items():
            self.traffic[name].received += notes.absorb(self.theirs.get(notes.ref))[0]

    def _remote_notes(self, name: str) -> Notes:
        notes = self.notes[name]
        return notes.at(self.theirs.get(notes.ref))

    def _outgoing(self, name: str) -> list[tuple[str, bytes]]:
        """The lines that the remote lacks, as it may have them. Also counts them, with those that must stay."""
        remote = self._remote_notes(name)
        lines = list(self.notes[name].lacking_in(remote.tip))
        staying = 0
        if name == "receipts":
            lines, staying = abridged.for_remote(self.repo, lines, remote)
        self.traffic[name].unsent = len(lines) + staying
        return lines

    def has_arrived(self, commit: str) -> bool:
        """For a push that got no answer. It may still be on its way, but being atomic it fails once the notes move."""
        self.fetch()
        if not self._holds(self.tip, commit):
            notes = self._remote_notes("receipts")
            try:
                self.remote.push({notes.ref: notes.unchanged(f"Give up on {commit}")}, hooks=False)
            except PushFailed as failure:
                if not failure.by_remote:
                    raise Blocked(
                        "remote-failed",
                        f"It is not known yet whether {commit[:7]} arrived: {failure.message}",
                        "git loop status",
                    ) from None
            self.fetch()
        return self._holds(self.tip, commit)

    def _holds(self, tip: str | None, commit: str) -> bool:
        return tip is not None and self.repo.is_commit(commit) and self.repo.contains(tip, commit)

    def push(
        self, commit: str | None = None, additions: Mapping[str, Additions] | None = None, own: Collection[str] = ()
    ) -> bool:
        """After a `fetch`. False if the branch went back, or on to a commit that `commit` lacks and is not our `own`.

        `additions` join the notes here only once they are pushed.
        """
        seen = self.tip
        for race in range(_MOST_RACES):
            # Even a fast-forward names the tip that it expects, or it would undo a rewind.
            replacing = {f"refs/heads/{self.branch}": self.tip} if commit and self.tip else {}
            is_rewound = seen and self.tip and not self.repo.contains(self.tip, seen)
            if commit and self.tip and self.tip not in own and (is_rewound or not self.repo.contains(commit, self.tip)):
                return False
            outgoing = {name: self._outgoing(name) for name in SHARED}
            drafts = {
                notes.ref: self._remote_notes(name).draft([*outgoing[name], *(additions or {}).get(name, ())])
                for name, notes in self.notes.items()
            }
            refs = {ref: tip for ref, tip in drafts.items() if tip and tip != self.theirs.get(ref)}
            if commit:
                refs[f"refs/heads/{self.branch}"] = commit
            try:
                if refs:
                    self.remote.push(refs, hooks=bool(commit), replacing=replacing)
            except PushFailed as failure:
                time.sleep(random.uniform(0, 0.05 * min(race + 1, 10)))
                before = self.theirs
                if commit and failure.may_arrive:
                    if self.has_arrived(commit):
                        return True
                    raise
                self.fetch()
                if self.theirs == before and not (failure.may_be_a_race and race < 5):
                    raise
                continue
            for name, notes in self.notes.items():
                notes.absorb(drafts[notes.ref])
                self.traffic[name].sent = len(outgoing[name])
                self.traffic[name].unsent -= len(outgoing[name])
            return True
        raise PushFailed(self.remote.shown, f"others pushed first, {_MOST_RACES} times in a row")
