"""Whether a worker has used git beyond its worktree: elsewhere, on the target, or on what all worktrees share.

A person may do any of that at the same time. So the worker's git writes a trace of itself, and only that trace, or the
worker's own commits on the target, count against the worker. Nothing is undone, but a stash entry is given back.
"""

import os
import re
import time
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import msgspec
from msgspec.structs import replace

from gitloop import files, progress
from gitloop.errors import listing
from gitloop.git import config_file, reflogs, worktree_files, worktrees
from gitloop.git import target as targets
from gitloop.git.config_file import Setting
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.publish import journal
from gitloop.receipts import walk
from gitloop.records import readable
from gitloop.runs.state import live
from gitloop.runs.state.run_state import RunState
from gitloop.runs.supervise import shared_config, stashes, trace
from gitloop.runs.supervise.trace import Command
from gitloop.tasks.record import Task

# In a reflog: the actions that make a commit, unlike those that only move to one.
_MAKES_COMMIT = re.compile(r"commit|cherry-pick|revert|am|.*\((pick|reword|squash|fixup|continue)\):|.*: Merge made")


class _Before(msgspec.Struct):
    tip: str
    began: int
    upstreams: list[str]
    worktrees: list[str]
    settings: list[Setting]
    stash: list[reflogs.Position]
    settled: int = 0  # how many commands came before that stash


class Trace:
    """Its files stay until they are read, so they also cover an attempt that was cancelled or killed."""

    def __init__(self, repo: Repo, run: RunState, task: Task, worktree: Worktree) -> None:
        self.repo = repo
        self.run = run.id
        self.task = task
        self.worktree = worktree
        self.place = _place(worktree)
        self.guarded = [task.target, *filter(None, [run.proposes_to])]
        self.path = live.folder(repo, run.id) / f"{task.name}.trace"
        self.before_path = self.path.with_name(f"{task.name}.before")
        self.variables = {"GIT_TRACE2_EVENT": str(self.path), "GIT_TRACE2_EVENT_BRIEF": "1"}  # for the worker
        try:
            self.before = files.read_json(self.before_path, _Before)
        except (FileNotFoundError, ValueError, msgspec.ValidationError):
            self.before = self._begin()

    def _begin(self) -> _Before:
        before = _Before(
            tip=targets.tip(self.repo, self.task.target),
            began=int(time.time()),
            upstreams=list(self._upstreams().values()),
            worktrees=[_place(each) for each in worktrees.listed(self.repo)],
            settings=self._settings(),
            stash=stashes.read(self.repo),
        )
        files.write_atomically(self.path, b"", 0o600)
        files.write_json(self.before_path, before, 0o600)
        return before

    def give_stash_back(self) -> bool:
        """For a cancelled attempt, which may never be resumed. Returns whether its worker had used another's entry."""
        commands, _ = self._commands()
        taken = self._stash(commands)
        # A person may use the stash before the resume.
        settled = replace(self.before, stash=stashes.read(self.repo), settled=len(commands))
        files.write_json(self.before_path, settled, 0o600)
        return bool(taken)

    def _stash(self, commands: list[Command]) -> str | None:
        before = self.before
        return stashes.give_back(
            self.repo, self.worktree, self.task.branch, before.stash, before.began, commands[before.settled :]
        )

    def end(self) -> str:
        """What the worker has done, if it has strayed."""
        commands, elsewhere = self._commands()
        moved, ungated = self._moves()
        taken = self._stash(commands)
        deeds = [*self._writes(elsewhere), *self._removals(commands), *self._pushes(commands)]
        if moved and deeds:
            deeds.append(moved)
        elif ungated and self._own_commits().intersection(ungated):
            deeds.append(f"{moved}, and that is this task's own work")
        elif moved:
            progress.warn(f"meanwhile {moved}, and gitloop can't tell who did that")
        sentences = [f"{', and '.join(deeds)}. Nothing was undone"] if deeds else []
        if taken:
            sentences.append(f"{taken}. Take those edits out of the task's worktree before you resume")
        sentences += self._config_changes(commands)
        for path in (self.before_path, self.path):
            files.remove(path, within=self.repo.live)
        return "; ".join(sentences)

    def warn_of_edits_since(self, began: float) -> None:
        """For a worker that has changed nothing where it should."""
        names = [
            name
            for each in self._checkouts()
            for name in worktree_files.modified(each)
            if any(info.st_mtime >= began for _, info in files.walk(each.path, name))
        ]
        if names:
            progress.warn(f"meanwhile someone edited {listing(names)} in the main checkout, and gitloop can't tell who")

    def _checkouts(self) -> list[Worktree]:
        found = [worktrees.main(self.repo), *worktrees.using(self.repo, self.task.target)]
        return list({each.git_dir: each for each in found if each and each.exists}.values())

    def _commands(self) -> tuple[list[Command], list[Command]]:
        """Those that ran in this repository, and those of them that ran in somebody else's worktree."""
        commands = trace.read(self.path)
        known = {*self.before.worktrees, *map(_place, worktrees.listed(self.repo))}
        made = {
            Path(word).name for each in commands if each.name == "worktree" and each.has("add") for word in each.args
        }
        home = worktrees.home(self.repo)
        inside, elsewhere = [], []
        for each in commands:
            place = Path(each.place)
            is_a_tasks = place.parent == home and place.name.startswith(f"{self.run}-")  # it may have come and gone
            if (each.place in known or is_a_tasks) and not place.name.startswith(worktrees.GATE_PREFIX):
                inside.append(each)
                is_its_own = place.name in made and each.place not in self.before.worktrees
                if not is_its_own and each.place != self.place:
                    elsewhere.append(each)
        return inside, elsewhere

    def _writes(self, commands: list[Command]) -> Iterator[str]:
        writing = [each for each in commands if each.writes]
        main = worktrees.main(self.repo)
        for place in dict.fromkeys(each.place for each in writing):
            names = listing(dict.fromkeys(f"`git {each.name}`" for each in writing if each.place == place))
            where = f"the worktree {Path(place).name}"
            if main and place == _place(main):
                where = (
                    f"the main checkout (now at {(self.repo.ref(main.ref) or '')[:7]} on {main.branch or 'no branch'})"
                )
            yield f"its worker ran {names} in {where}"

    def _removals(self, commands: list[Command]) -> Iterator[str]:
        others = {Path(place).name for place in self.before.worktrees if place != self.place}
        for each in commands:
            is_removal = each.name == "worktree" and each.succeeded and each.has("remove", "move")
            if is_removal and (name := Path("".join(each.operands[1:2])).name) in others:
                yield f"its worker ran `git worktree {each.args[0]}` on the worktree {name}"

    def _upstreams(self) -> dict[str, str]:
        tracking = self.repo.refs("refs/remotes/")
        return {name: commit for name, commit in tracking.items() if name.partition("/")[2] in self.guarded}

    def _pushes(self, commands: list[Command]) -> Iterator[str]:
        repo = self.repo
        known = [each for each in (self.before.tip, *self.before.upstreams) if repo.is_commit(each)]
        found = False
        for name, tip in self._upstreams().items():
            new = repo.ahead([tip], *known) if tip not in known else []
            own = self._own_commits() if new else set()
            if pushed := [each for each in new if each in own]:
                found = True
                yield f"{name} got this task's {self._named(pushed)} without passing the gate"
        # A push to a URL leaves no remote-tracking ref.
        pushes = (
            each for each in commands if each.name == "push" and each.succeeded and not each.has("-n", "--dry-run")
        )
        for refspec in (word for each in pushes if not found for word in each.operands[1:]):
            if refspec.partition(":")[2].removeprefix("refs/heads/") in self.guarded:
                yield f"its worker pushed {refspec} without passing the gate"

    def _settings(self) -> list[Setting]:
        return config_file.read(self.worktree.git if self.worktree.exists else self.repo.git)

    def _config_changes(self, commands: list[Command]) -> list[str]:
        if not any(each.name in ("config", "remote") for each in commands):
            return []
        changed = shared_config.changed_by(commands, self.before.settings, self._settings(), self.task.branch)
        if not changed:
            return []
        copy = self.path.with_name(f"{self.task.name}.config")
        files.write_atomically(copy, shared_config.copy_of(changed, self.before.settings), 0o600)
        # The evidence stays for a resume, which must not take these hooks for the user's.
        self.path.replace(self.path.with_name(f"{self.task.name}.{self.before.began}.trace"))
        main = worktrees.main(self.repo)
        shown = Path(os.path.relpath(copy, main.path if main else self.repo.common))
        keys = ", ".join(dict.fromkeys(key for _, key in changed))
        way = "; ".join(shared_config.commands_to_put_back(changed, self.before.settings, shown))
        return [f"its worker changed {keys} in git's shared config. To put that back, in the main checkout: {way}"]

    def _named(self, commits: list[str]) -> str:
        return listing(f'{each[:7]} "{self.repo.subject(each)[:60]}"' for each in reversed(commits))

    def _moves(self) -> tuple[str, list[str]]:
        """What has happened to the target beside the gate, and the commits that it got so."""
        repo, target = self.repo, self.task.target
        tip = targets.tip(repo, target)
        ungated = self._ungated(self.before.tip, tip)
        moves = []
        if ungated:
            moves.append(f"{target} got {self._named(ungated)} without passing the gate")
        if repo.is_commit(self.before.tip) and not repo.contains(tip, self.before.tip):
            moves.append(f"{target} no longer has {self.before.tip[:7]}")
        return " and ".join(moves), ungated

    def _ungated(self, old: str, tip: str) -> list[str]:
        """Not gitloop's landings, nor what it has fetched from a remote."""
        repo, target = self.repo, self.task.target
        if tip == old or not repo.is_commit(old):
            return []
        move = journal.MOVE.get(repo, "move")  # read first: its receipts are written before it goes
        found = [commit for commit, stored in walk.along(repo, tip, f"^{old}", target=target) if not stored]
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
        entries = [*reflogs.read(self.repo, self.task.ref), *reflogs.read(self.repo, self.worktree.head_ref)]
        return {each.commit for each in entries if _MAKES_COMMIT.match(each.action)}


def _place(worktree: Worktree) -> str:
    """As the trace names it."""
    return readable(str(worktree.path.resolve()))
