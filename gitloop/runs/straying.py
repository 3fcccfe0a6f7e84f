"""Whether a worker has used git outside its worktree, and so gone around the gate.

A person may commit in the main checkout at the same time. So the worker's git writes a trace of itself, and only that
trace, or the worker's own commits on the target, count against the worker. Nothing is undone.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import msgspec

from gitloop import files
from gitloop.errors import listing
from gitloop.git import reflogs, worktrees
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.publish import journal
from gitloop.receipts.store import Receipts
from gitloop.records import encode, readable
from gitloop.runs import live
from gitloop.tasks.record import Task

STRAYED = "left-worktree"
_MOVE_HEAD = {"am", "checkout", "cherry-pick", "commit", "merge", "pull", "rebase", "reset", "revert", "switch"}


class Finding(NamedTuple):
    text: str
    is_the_workers: bool


class _Before(msgspec.Struct):
    tip: str
    heads: dict[str, str]  # of the checkouts, by their git folders' names


class _TraceEvent(msgspec.Struct):
    """Of git's trace2 format."""

    event: str
    sid: str
    name: str = ""
    worktree: str = ""
    code: int | None = None


class Trace:
    """Its files stay until they are read, so they also cover an attempt that was cancelled or killed."""

    def __init__(self, repo: Repo, run: str, task: Task) -> None:
        self.repo = repo
        self.task = task
        self.path = live.folder(repo, run) / f"{task.name}.trace"
        self.before_path = self.path.with_suffix(".before")

    def begin(self) -> dict[str, str]:
        """Returns the worker's variables."""
        if not self.before_path.exists():
            heads = {each.git_dir.name: self._head(each) for each in self._checkouts()}
            files.write_atomically(self.path, b"", 0o600)
            files.write_atomically(self.before_path, encode(_Before(targets.tip(self.repo, self.task.target), heads)))
        return {"GIT_TRACE2_EVENT": str(self.path), "GIT_TRACE2_EVENT_BRIEF": "1"}

    def end(self) -> Finding | None:
        try:
            before = msgspec.json.decode(self.before_path.read_bytes(), type=_Before)
        except (FileNotFoundError, msgspec.DecodeError):
            return None
        finding = self._judge(before)
        for path in (self.before_path, self.path):
            files.remove(path, within=self.repo.live)
        return finding

    def edits_since(self, began: float) -> Finding | None:
        """For a worker that has changed nothing where it should."""
        names = [
            name
            for each in self._checkouts()
            for name in worktrees.modified(each)
            if any(info.st_mtime >= began for _, info in files.walk(each.path, name))
        ]
        text = f"meanwhile someone edited {listing(names)} in the main checkout, and gitloop can't tell who"
        return Finding(text, is_the_workers=False) if names else None

    def _checkouts(self) -> list[Worktree]:
        found = [worktrees.main(self.repo), *worktrees.using(self.repo, self.task.target)]
        return list({each.git_dir: each for each in found if each and each.exists}.values())

    def _head(self, checkout: Worktree) -> str:
        return f"{checkout.branch} {self.repo.ref(checkout.ref)}"

    def _judge(self, before: _Before) -> Finding | None:
        repo, target = self.repo, self.task.target
        tip = targets.tip(repo, target)
        ungated = self._ungated(before.tip, tip)
        moves = []
        if ungated:
            commits = listing(f'{each[:7]} "{repo.subject(each)[:60]}"' for each in reversed(ungated))
            moves.append(f"{target} got {commits} without passing the gate")
        if repo.is_commit(before.tip) and not repo.contains(tip, before.tip):
            moves.append(f"{target} no longer has {before.tip[:7]}")
        moved = " and ".join(moves)
        for checkout in self._checkouts():
            commands = listing(f"`git {name}`" for name in dict.fromkeys(self._commands_in(checkout.path)))
            if commands and (moved or self._head(checkout) != before.heads.get(checkout.git_dir.name)):
                now = (
                    moved or f"that is now at {(repo.ref(checkout.ref) or '')[:7]} on {checkout.branch or 'no branch'}"
                )
                return Finding(f"its worker ran {commands} in the main checkout, and {now}. Nothing was undone", True)
        if ungated and self._own_commits().intersection(ungated):
            return Finding(f"{moved}, and that is this task's own work. Nothing was undone", is_the_workers=True)
        return Finding(f"meanwhile {moved}, and gitloop can't tell who did that", False) if moved else None

    def _ungated(self, old: str, tip: str) -> list[str]:
        """Not gitloop's landings, nor what it has fetched from a remote."""
        repo, target = self.repo, self.task.target
        if tip == old or not repo.is_commit(old):
            return []
        move = journal.MOVE.get(repo, "move")  # read first: its receipts are written before it goes
        found = [commit for commit, stored in Receipts(repo).along(tip, f"^{old}", target=target) if not stored]
        if not found:
            return []
        own = {*repo.ahead([move.new], move.old)} if move else set()
        entries = reflogs.read(repo, f"refs/heads/{target}")
        for entry, earlier in pairwise(entries):
            if entry.commit == old:
                break
            if entry.action.startswith("gitloop: "):
                own.update(repo.ahead([entry.commit], earlier.commit))
        return [commit for commit in found if commit not in own]

    def _own_commits(self) -> set[str]:
        return {each.commit for each in reflogs.read(self.repo, self.task.ref) if each.action.startswith("commit")}

    def _commands_in(self, checkout: Path) -> Iterator[str]:
        """Those that can move its HEAD, and succeeded."""
        decoder = msgspec.json.Decoder(_TraceEvent)
        names: dict[str, str] = {}
        places: dict[str, str] = {}
        with suppress(FileNotFoundError), self.path.open("rb") as trace:
            for line in trace:
                try:
                    each = decoder.decode(line.decode(errors="replace"))
                except msgspec.DecodeError:
                    continue  # as when git was killed
                if each.event == "def_repo":
                    places.setdefault(each.sid, each.worktree)
                elif each.event == "cmd_name":
                    names[each.sid] = each.name
                elif each.event == "exit":
                    name, place = names.pop(each.sid, ""), places.pop(each.sid, "")
                    if each.code == 0 and name in _MOVE_HEAD and place == readable(str(checkout.resolve())):
                        yield name
