"""A worker that is a command: the brief goes in, and it may leave a result."""

from gitloop.policy.values import Command
from gitloop.toolchains import environment
from gitloop.workers import results
from gitloop.workers.limits import Watcher
from gitloop.workers.order import Launcher, Report

TRY_AGAIN = 75  # EX_TEMPFAIL


def run(command: Command, launcher: Launcher) -> Report:
    order = launcher.order
    result = launcher.scratch / "result.json"
    env = launcher.env | {"GITLOOP_RESULT": str(result)}
    if order.isolation.spec.mode != "container":
        env = environment.for_worker(env, command, order.worktree)
    job = launcher.job(command, env, order.limits.seconds, order.brief)
    watcher = Watcher(order.limits, order.worktree, order.on_sample)
    logged = launcher.run(job, watcher)
    exit = logged.exit
    report = Report(
        order.terms.for_receipt(),
        tail=launcher.stored(logged.tail),
        duration_ms=exit.duration_ms,
        result=results.from_file(result, launcher.stored),
    )
    if exit.stopped:
        reason = order.limits.why_stopped(exit.stopped)
        return report._replace(code=exit.stopped, reason=reason, limit=order.limits.budget_behind(exit.stopped))
    if exit.failure:
        reason = launcher.stored(f"the worker failed ({exit.failure})")
        return report._replace(code="worker-failed", reason=reason, may_retry=exit.status == TRY_AGAIN)
    return report
