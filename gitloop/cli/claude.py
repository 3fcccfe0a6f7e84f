"""`hooks run claude-...`: what Claude Code's hooks call. Each gets a JSON object on stdin."""

import json
import os
import sys

import msgspec

from gitloop import files
from gitloop.cli.options import begin
from gitloop.cli.reply import Reply
from gitloop.display import holds
from gitloop.errors import LoopError, UsageError, command
from gitloop.gate.change import Options
from gitloop.gate.codes import Outcome
from gitloop.gate.result import Result
from gitloop.git import edits, trees, worktrees
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.landing import by_name, contribution
from gitloop.records import digest
from gitloop.tasks import lookup, markers, naming, places, record, remove, start, task_locks

_MOST_REFUSALS = 3  # in a row; then the agent may stop, whatever the verdict
_SHOWN_LINES = 25
_NAME_FILE = "gitloop-claude-name"


class _Event(msgspec.Struct):
    cwd: str
    session_id: str = ""
    name: str = ""  # of a worktree to make
    worktree_path: str = ""  # of one to remove
    stop_hook_active: bool = False  # it is working on because a Stop hook told it to


def run(reply: Reply, hook: str) -> None:
    try:
        event = msgspec.json.decode(sys.stdin.buffer.read(), type=_Event)
        handle = {"claude-worktree-create": _create, "claude-worktree-remove": _remove, "claude-stop": _stop}[hook]
        if os.path.isdir(event.cwd):
            os.chdir(event.cwd)
        handle(reply, event)
    except msgspec.DecodeError as error:
        raise LoopError("bad-usage", f"{hook} expects Claude Code's JSON on stdin: {error}") from None
    except UsageError as error:  # to Claude Code, status 2 means that the agent must go on
        raise LoopError(error.code, error.message, *error.next) from None


def _create(reply: Reply, event: _Event) -> None:
    repo = begin()
    # As without the hook, the same name leads to the same worktree. But never to a task that someone else began.
    made = (markers.worktree_of(repo, task) for task in record.ready(repo))
    worktree = next((each for each in made if each and _name_asked_for(each) == event.name), None)
    if not worktree:
        _, worktree = start.start(repo, naming.free_name(repo, naming.nearest_name(event.name)), targets.choose(repo))
        files.write_atomically(worktree.git_dir / _NAME_FILE, event.name.encode())
    reply.path(worktree.path)


def _name_asked_for(worktree: Worktree) -> str | None:
    """None unless the hook made it."""
    path = worktree.git_dir / _NAME_FILE
    return path.read_bytes().decode() if path.exists() else None


def _remove(reply: Reply, event: _Event) -> None:
    """The work is saved first, and `restore` brings it back."""
    if not os.path.isdir(event.worktree_path):
        return  # it has landed
    os.chdir(event.worktree_path)
    os.chdir(Repo.discover().common)
    repo = begin()
    worktree = lookup.worktree_named(repo, event.worktree_path)
    task = markers.in_worktree(repo, worktree) if worktree else None
    if not task or not worktree or _name_asked_for(worktree) is None:
        return
    task_locks.refuse_if_worked_on(repo, task)
    is_untouched = repo.branch(task.branch) == task.start and not edits.uncommitted(worktree)
    removed = remove.remove(repo, task, "landed" if is_untouched else "dropped")
    if removed.ref:
        reply.say(f"{task.name} is dropped. To undo: {command('git', 'loop', 'restore', task.name)}")


def _stop(reply: Reply, event: _Event) -> None:
    """The agent hears a refusal once for each state of its work, and a few times in a row at most."""
    here = Repo.discover()
    worktree = worktrees.current(here)
    if here.caller_is_worker or here.is_checking_caller or not worktree or worktree == worktrees.main(here):
        return
    repo = begin()
    target = targets.choose(repo)
    if worktree.uses(target) or worktree.is_gate:
        return
    place = places.named(repo, None, None)
    base, tree = contribution.span(repo, place)
    if not trees.changes(repo, base, tree):
        return
    memory = worktree.git_dir / "gitloop-claude-stop.json"
    last = json.loads(memory.read_bytes()) if memory.exists() else {}
    state = digest([event.session_id, repo.ref(place.ref), tree])
    if last.get("state") == state:
        return
    result = by_name.check_named(repo, place.name, Options())
    refusals = last.get("refusals", 0) if event.stop_hook_active else 0
    goes_on = result.outcome not in (Outcome.PASSED, Outcome.UNCHANGED) and refusals < _MOST_REFUSALS
    files.write_atomically(memory, json.dumps({"state": state, "refusals": refusals + 1}).encode())
    if goes_on:
        reply.line(json.dumps({"decision": "block", "reason": _for_agent(result)}))
    else:
        reply.line(json.dumps({"systemMessage": _summary(result)}))


def _summary(result: Result) -> str:
    label = f"{result.outcome} ({result.code})" if result.code else result.outcome
    return f"git loop check: {result.name}: {label}: {result.message}"


def _for_agent(result: Result) -> str:
    lines = [_summary(result), *holds.lines(result.holds), *result.output.splitlines()[-_SHOWN_LINES:]]
    if result.holds:
        lines.append(holds.whose_decision(command("git", "loop", "approve", result.name)))
    elif result.outcome is Outcome.DEFERRED:
        lines.append("That is not this change's fault. Tell your owner, and stop.")
    else:
        lines += [f"Next: {way}" for way in result.next]
        lines.append("Fix it if the work is meant to be finished. Otherwise say what is left, and stop.")
    return "\n".join(lines)
