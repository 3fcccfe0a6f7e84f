"""A worker that is a command: the brief goes in, and it may leave a result."""

from gitloop.checks.run import log
from gitloop.policy.values import Command
from gitloop.receipts.record import Worker
from gitloop.toolchains import python_imports
from gitloop.workers import results
from gitloop.workers.limits import Watcher
from gitloop.workers.order import Order, Report, Setting, why_stopped

TRY_AGAIN = 75  # EX_TEMPFAIL


def run(command: Command, order: Order, setting: Setting) -> Report:
    result = setting.scratch / "result.json"
    env = setting.env | {"GITLOOP_RESULT": str(result)}
    if order.isolation.spec.mode != "container":
        env = python_imports.for_command(env, command, order.worktree)
    job = setting.job(command, env, order.limits.seconds, order.brief)
    watcher = Watcher(order.limits, order.worktree, order.on_sample)
    logged = log.run(order.log, job, setting.redactor, order.label, watcher)
    exit = logged.exit
    code = None
    reason = ""
    if exit.stopped:
        code = exit.stopped
        reason = setting.stored(why_stopped(exit.stopped, order.limits))
    elif exit.failure:
        code = "worker-failed"
        reason = setting.stored(f"the worker failed ({exit.failure})")
    return Report(
        code=code,
        reason=reason,
        tail=setting.stored(logged.tail),
        duration_ms=exit.duration_ms,
        worker=Worker(order.name),
        result=results.from_file(result, setting.stored),
        may_retry=exit.status == TRY_AGAIN and not exit.stopped,
        limit="time" if code == "timeout" and order.limits.is_short_of_time else None,
    )
