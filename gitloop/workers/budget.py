"""Which budget applies to a worker, and why. Pure."""

from collections.abc import Iterator

from gitloop.errors import UsageError
from gitloop.policy.config import Budget, Config, Limited, WorkerConfig
from gitloop.policy.values import seconds
from gitloop.receipts.record import Allowance, Usage
from gitloop.workers.agents import ADAPTERS
from gitloop.workers.limits import DEFAULT_TIMEOUT, METERED, Limits, amount

Envelope = dict[str, Allowance]


def enforceable(worker: WorkerConfig) -> tuple[str, ...]:
    return ("time", "memory", *(ADAPTERS[worker.agent].budgets if worker.agent else ()))


def refuse_unenforceable(worker: WorkerConfig, key: str, whose: str = "budget") -> None:
    if key not in enforceable(worker):
        can = ", ".join(enforceable(worker)[:-1]) + f" and {enforceable(worker)[-1]}"
        raise UsageError(
            "bad-budget", f"{whose}.{key} can't be enforced on {worker.agent or 'a command'}; only {can} can"
        )


def envelope(config: Config, worker: WorkerConfig, asked: Budget, for_repairs: Budget | None = None) -> Envelope:
    return dict(_allowances(config, worker, asked.amounts(), for_repairs.amounts() if for_repairs else {}))


def _allowances(
    config: Config, worker: WorkerConfig, first: dict[str, float], later: dict[str, float]
) -> Iterator[tuple[str, Allowance]]:
    default, most, cap = worker.budget.amounts(), worker.max_budget.amounts(), config.budget_cap.amounts()
    for key in default | most | cap | first | later:
        if key in METERED and not worker.agent and key not in default | most | first | later:
            yield key, Allowance(None, None, "the cap is for agents; a command reports none")
            continue
        refuse_unenforceable(worker, key, "budget" if key in default | most | first | later else "budget_cap")
        if (asked := later.get(key, first.get(key))) is not None:
            whose = f"{'repair_budget' if key in later else 'budget'}.{key} of {amount(key, asked)}"
            for name, bounds in (("the hard cap", cap), ("its worker's maximum", most)):
                if asked > bounds.get(key, asked):
                    raise UsageError("bad-budget", f"its {whose} is above {name} of {amount(key, bounds[key])}")
            yield (
                key,
                Allowance(asked, asked, "the task's ceiling for repairs" if key in later else "the task's request"),
            )
        elif (own := default.get(key, most.get(key))) is None:
            yield key, Allowance(None, cap[key], "the hard cap")
        else:
            why = f"the worker's {'default' if key in default else 'maximum'}"
            applied = min(own, cap.get(key, own))
            yield key, Allowance(own, applied, why + ", clamped to the hard cap" * (applied < own))


def limits(task: Limited, worker: Limited, allowed: Envelope, spent: Usage | None = None, worked: float = 0) -> Limits:
    """For one attempt, after `spent` and `worked` seconds in earlier ones."""
    applied = {key: each.applied for key, each in allowed.items() if each.applied is not None}
    stall = task.stall or worker.stall
    return Limits(
        seconds(task.timeout or worker.timeout or DEFAULT_TIMEOUT),
        seconds(stall) if stall else None,
        int(applied["memory"]) if "memory" in applied else None,
        applied["time"] - worked if "time" in applied else None,
        left(applied, spent),
    )


def left(amounts: dict[str, float], spent: Usage | None) -> dict[str, float]:
    return {key: amounts[key] - (getattr(spent, key, None) or 0) for key in METERED if key in amounts}
