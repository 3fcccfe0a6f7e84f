"""Bring what an earlier release stored under refs/gitloop/ up to date, as it is read. No other code knows its form."""

from pathlib import Path
from typing import Any

import msgspec


def upgraded(data: bytes) -> bytes:
    if b'"hold":' not in data:
        return data
    record = msgspec.json.decode(data, type=dict[str, Any])
    match record:
        case {"kind": "verdict"}:
            record["asks_to_land"] = bool(record.get("hold"))
            _list_the_hold(record)
        case {"kind": "finished" | "found", "outcome": dict() as outcome}:
            _list_the_hold(outcome)
    return msgspec.json.encode(record)


def _list_the_hold(record: dict[str, Any]) -> None:
    """0.1.0 had only `hold`. In 0.2.0 it is the first of `holds`, or the approval of a landing that was deferred."""
    hold = record.pop("hold", None)
    if hold and not record.get("holds"):
        record["holds"] = [hold]


def with_whole_plan(event: Any, folder: Path) -> Any:
    """0.2.0 stored a run's plan redacted, and kept it whole beside the run's briefs."""
    if not hasattr(event, "plan") or not (path := folder / f"plan-{event.id}.json").exists():
        return event
    return msgspec.structs.replace(event, plan=msgspec.json.decode(path.read_bytes(), type=type(event.plan)))
