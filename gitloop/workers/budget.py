"""Which budget applies to a worker, and why. Pure."""

from collections.abc import Iterable, Iterator
from functools import reduce

from gitloop.errors import UsageError
from gitloop.policy.config import Budget, Config, Limited, WorkerConfig
from gitloop.policy.values import seconds
from gitloop.receipts.record import Allowance, Usage
from gitloop.workers.agents import ADAPTERS
from gitloop.workers.limits import DEFAULT_TIMEOUT, METERED, Limits, amount, left_of

Envelope = dict[str, Allowance]


def enforceable(worker: WorkerConfig) -> tuple[str, ...]:
    return ("time", "memory", *(ADAPTERS[worker.agent].budgets if worker.agent else ()))


def refuse_unenforceable(worker: WorkerConfig, key: str, whose: str = "budget") -> None:
    keys = enforceable(worker)
    if key not in keys:
        can = f"{', '.join(keys[:-1])} and {keys[-1]}"
        who = worker.agent or "a command"
        raise UsageError("bad-budget", f"{whose}.{key} can't be enforced on {who}; only {can} can")


def envelope(config: Config, worker: WorkerConfig, asked: Budget, for_repairs: Budget | None = None) -> Envelope:
    return dict(_allowances(config, worker, asked.amounts(), for_repairs.amounts() if for_repairs else {}))


def _allowances(
    config: Config, worker: WorkerConfig, first: dict[str, float], later: dict[str, float]
) -> Iterator[tuple[str, Allowance]]:
    default = worker.budget.amounts()
    most = worker.max_budget.amounts()
    cap = config.budget_cap.amounts()
    requested = first | later
    for key in default | most | cap | requested:
        only_capped = key not in default | most | requested
        if only_capped and key in METERED and not worker.agent:
            yield key, Allowance(None, None, "the cap is for agents; a command reports none")
            continue
        refuse_unenforceable(worker, key, "budget_cap" if only_capped else "budget")
        if key in requested:
            asked = requested[key]
            whose = f"{'repair_budget' if key in later else 'budget'}.{key} of {amount(key, asked)}"
            for name, bounds in (("the hard cap", cap), ("its worker's maximum", most)):
                if asked > bounds.get(key, asked):
                    raise UsageError("bad-budget", f"its {whose} is above {name} of {amount(key, bounds[key])}")
            why = "the task's ceiling for repairs" if key in later else "the task's request"
            yield key, Allowance(asked, asked, why)
        elif only_capped:
            yield key, Allowance(None, cap[key], "the hard cap")
        else:
            own = default[key] if key in default else most[key]
            why = "the worker's default" if key in default else "the worker's maximum"
            applied = min(own, cap.get(key, own))
            if applied < own:
                why += ", clamped to the hard cap"
            yield key, Allowance(own, applied, why)


def limits(task: Limited, worker: Limited, allowed: Envelope, spent: Usage | None = None, worked: float = 0) -> Limits:
    """For one attempt, after `spent` and `worked` seconds in earlier ones."""
    applied = {key: each.applied for key, each in allowed.items() if each.applied is not None}
    stall = task.stall or worker.stall
    return Limits(
        timeout=seconds(task.timeout or worker.timeout or DEFAULT_TIMEOUT),
        stall=seconds(stall) if stall else None,
        memory=int(applied["memory"]) if "memory" in applied else None,
        time=applied["time"] - worked if "time" in applied else None,
        left=left_of(applied, spent),
    )


def total(usages: Iterable[Usage | None]) -> Usage | None:
    known = list(filter(None, usages))
    return reduce(lambda earlier, later: later.after(earlier), known) if known else None
