"""status."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec

from gitloop import progress
from gitloop.cli import run_display
from gitloop.cli.options import Context, Target, begin, refresh_pull_requests
from gitloop.cli.reply import Reply
from gitloop.display import holds
from gitloop.display.text import aligned, one_line
from gitloop.errors import command, listing
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.policy import load
from gitloop.publish import unpushed
from gitloop.queue.unattended import Unattended
from gitloop.runs.state.overview import overview
from gitloop.status.tasks import HeldChange, PullRequestStatus, RedTarget, TaskStatus
from gitloop.tasks import absent
from gitloop.tasks.record import BRANCHES

_UNGATED_SHOWN = 3
_OUTPUT_SHOWN = 5


def status(context: Context, target: Target = None) -> None:
    """Show each task, what it would conflict with, and what to do next."""
    reply = context.obj
    repo = begin()
    target = targets.choose(repo, target)
    unpushed.warn_of_remote(repo, target)
    absent.warn_of_strays(repo)
    _warn_of_broken_config(repo, target)
    refresh_pull_requests(repo)
    found = overview(repo, target)
    runs = found.runs
    in_runs = found.in_runs()
    reply.data = msgspec.structs.asdict(found)
    ways = [found.red.next] if found.red else []
    ways += [each.next for each in (*found.tasks, *found.worktrees)]
    ways += [each.next for each in found.held]
    ways += [way for landing in found.landings for way in landing.next]
    ways += [way for run in runs for way in run.next]
    reply.next = list(dict.fromkeys(ways))
    shown = target if found.commit == repo.branch(target) else f"{repo.setting('loop.remote')}/{target}"
    reply.line(f"{shown} is at {found.commit[:7]}: {one_line(repo.subject(found.commit))}")
    if found.red:
        _red(reply, target, found.red)
    if found.ci:
        said = (f"{verb} {listing(map(one_line, commands), 3)}" for verb, commands in found.ci.items() if commands)
        reply.line(f"! CI has changed since the config was written: it {' and '.join(said)}")
        reply.suggest("git loop init --update", lead="  ")
    own = [task for task in found.tasks if task.name not in in_runs]
    if own:
        _table(reply, "TASK", own)
    elif not runs:
        reply.line("No tasks. `git loop start NAME` makes one.")
    if found.worktrees:
        _table(reply, "WORKTREE", found.worktrees)
        reply.line("These worktrees are no tasks, so `land --all` and `gc` leave them alone. See `git loop adopt -h`.")
    if found.held:
        _held(reply, found.held)
    for run in runs:
        reply.line()
        run_display.overview(reply, run)
    for pull in found.pull_requests:
        reply.line(f"\n{pull.name}: {_pull_request(pull)}")
    if found.queue:
        reply.line(f"\nIn the queue: {', '.join(found.queue)}")
    if found.queue_holder:
        reply.line(f"The queue is held by {found.queue_holder}")
    held = {each.name for each in found.held}
    unattended = [each for each in found.landings if each.outcome != "held" or each.name not in held]
    if unattended:
        _landings(reply, unattended)
    dropped = [each["name"] for each in found.saved if each["reason"] == "dropped"]
    if dropped:
        reply.line(f"\nDropped, and there for `git loop restore`: {listing(dict.fromkeys(dropped))}")
    if found.ungated:
        reply.line(f"\nOn {found.target} but not gated ({len(found.ungated)}):")
        for each in found.ungated[:_UNGATED_SHOWN]:
            reply.line(f"  {each['commit'][:7]} {one_line(each['subject'])}")


def _warn_of_broken_config(repo: Repo, target: str) -> None:
    try:
        load.config_or_default(repo, target)
    except load.BadConfig as error:
        progress.warn(f"Nothing can land but a repair of the config. {error.message}")


def _red(reply: Reply, target: str, red: RedTarget) -> None:
    reply.line(f"✗ {target} is {'red' if red.check else 'not checked'}: {one_line(red.message, 1000)}")
    reply.indented(red.output.splitlines()[-_OUTPUT_SHOWN:])
    if not red.current:
        reply.line(f"  That was at {red.checked[:7]}. {target} is checked again once the queue is free.")
    reply.line(f"  next: {red.next}")


def _table(reply: Reply, heading: str, tasks: list[TaskStatus]) -> None:
    stacked = list(_in_stacks(tasks, None, 0))
    header, *rows = aligned([[heading, "AHEAD", "BEHIND", "STATE", "VERDICT"], *(_row(*each) for each in stacked)])
    reply.line()
    reply.line(header)
    for (task, _), row in zip(stacked, rows, strict=True):
        reply.line(row)
        reply.indented(_notes(task))


def _in_stacks(tasks: list[TaskStatus], parent: str | None, depth: int) -> Iterator[tuple[TaskStatus, int]]:
    """Each task with its depth, followed by those that are stacked on it."""
    names = {task.name for task in tasks}
    for task in tasks:
        if (task.parent if task.parent in names else None) == parent:
            yield task, depth
            if any(other.parent == task.name for other in tasks):
                yield from _in_stacks(tasks, task.name, depth + 1)


def _notes(task: TaskStatus) -> Iterator[str]:
    if task.port is None:
        yield f"in {task.path}" if task.branch else f"in {task.path}, on no branch"
    elif task.branch != BRANCHES + task.name:
        yield f"on branch {task.branch}"
    if task.parent:
        yield f"stacked on {task.parent}"
    if task.pull_request:
        yield _pull_request(task.pull_request)
    by_files = defaultdict(list)
    for name, files in task.conflicts.items():
        by_files[listing(files, 3)].append(name)
    for files_shown, names in by_files.items():
        yield f"conflicts with {listing(names)} in {files_shown}"
    if task.reverted_by:
        whose = "work that it holds" if task.parent else "its work"
        yield f"{whose} was rolled back, and comes back with `git loop land {task.name}`"
    yield f"next: {task.next}"


def _pull_request(pull: PullRequestStatus) -> str:
    what = f"pull request {pull.state}: {pull.url}" if pull.url else f"its branch is {pull.state}"
    return what if pull.current else f"{what} (without its newer commits)"


def _held(reply: Reply, held: list[HeldChange]) -> None:
    reply.line("\nHeld:")
    for each in held:
        reply.line(f"  {each.name}, for {each.target}: {each.reason}")
        reply.line(f"    to see the hold: {each.next}")
        reply.line(f"    {holds.whose_decision(command('git', 'loop', 'approve', each.name))}")


def _landings(reply: Reply, landings: list[Unattended]) -> None:
    reply.line("\nLandings that nobody waited for:")
    for each in landings:
        label = f"{each.outcome} ({each.code}): " if each.code else ""
        reply.line(f"  {each.name}: {label}{each.message}")
        reply.indented([*each.output.splitlines(), *each.warnings, *(f"next: {way}" for way in each.next)])


def _row(task: TaskStatus, depth: int) -> list[str]:
    flags = {"dirty": task.dirty, "queued": task.queued, "landed": task.landed, "reverted": task.reverted_by}
    state = [*filter(None, [task.problem and one_line(task.problem, 40)]), *(name for name, on in flags.items() if on)]
    verdict = "-"
    last = task.verdict
    if last and not (task.reverted_by and last.outcome == "landed"):
        verdict = last.outcome + (f": {last.code}" if last.code else "") + ("" if last.current else " (older commit)")
    name = f"{'  ' * (depth - 1)}└ {task.name}" if depth else task.name
    return [name, str(task.ahead), str(task.behind), ", ".join(state) or "clean", verdict]
