"""status."""

import msgspec

from gitloop.cli import run_display
from gitloop.cli.options import Context, Target, begin
from gitloop.display import holds
from gitloop.display.text import aligned, one_line
from gitloop.errors import command, listing
from gitloop.git import target as targets
from gitloop.runs.overview import overview
from gitloop.status.tasks import TaskStatus

_UNGATED_SHOWN = 3


def status(context: Context, target: Target = None) -> None:
    """Show each task, what it would conflict with, and what to do next."""
    reply = context.obj
    repo = begin()
    found = overview(repo, targets.choose(repo, target))
    runs = found.runs
    in_runs = found.in_runs()
    reply.data = msgspec.structs.asdict(found)
    reply.next = list(
        dict.fromkeys([*(task.next for task in found.tasks), *(each for run in runs for each in run.next)])
    )
    reply.line(f"{found.target} is at {found.commit[:7]}: {one_line(repo.subject(found.commit))}")
    own = [task for task in found.tasks if task.name not in in_runs]
    if own:
        reply.line()
        header, *rows = aligned([["TASK", "AHEAD", "BEHIND", "STATE", "VERDICT"], *map(_row, own)])
        reply.line(header)
        for task, row in zip(own, rows, strict=True):
            reply.line(row)
            for name, files in task.conflicts.items():
                reply.line(f"    conflicts with {name} in {listing(files, 3)}")
            if task.reverted_by:
                reply.line(f"    its work was rolled back, and comes back with `git loop land {task.name}`")
            if task.verdict and task.verdict.current and task.verdict.outcome == "held":
                reply.line(f"    {holds.whose_decision(command('git', 'loop', 'approve', task.name))}")
            reply.line(f"    next: {task.next}")
    elif not runs:
        reply.line("No tasks. `git loop start NAME` makes one.")
    for run in runs:
        reply.line()
        run_display.overview(reply, run)
    if found.queue:
        reply.line(f"\nIn the queue: {', '.join(found.queue)}")
    dropped = [each["name"] for each in found.saved if each["reason"] == "dropped"]
    if dropped:
        reply.line(f"\nDropped, and there for `git loop restore`: {listing(dict.fromkeys(dropped))}")
    if found.ungated:
        reply.line(f"\nOn {found.target} but not gated ({len(found.ungated)}):")
        for each in found.ungated[:_UNGATED_SHOWN]:
            reply.line(f"  {each['commit'][:7]} {one_line(each['subject'])}")


def _row(task: TaskStatus) -> list[str]:
    flags = {"dirty": task.dirty, "queued": task.queued, "landed": task.landed, "reverted": task.reverted_by}
    state = [*filter(None, [task.problem and one_line(task.problem, 40)]), *(name for name, on in flags.items() if on)]
    verdict = "-"
    last = task.verdict
    if last and not (task.reverted_by and last.outcome == "landed"):
        verdict = last.outcome + (f": {last.code}" if last.code else "") + ("" if last.current else " (older commit)")
    return [task.name, str(task.ahead), str(task.behind), ", ".join(state) or "clean", verdict]
