"""Bring what an earlier release stored up to date, as it is read.

What needs more than the record itself is done where the repository is at hand:

- `receipts/abridged.py`, with `_line_of` and `_without_copies` in `receipts/store.py`: receipts that hold output.
- `receipts/index.py`, `landed_authorships`: a landing's receipt without `authorships`.
- `status/landings.py`, `_landed_by`: a receipt without `by`.
- `tasks/record.py`, `may_remove_unasked`: a task without `is_removable`.
- `git/keeping.py`, `claim`: a saved folder without a note.
- `escapes/proofs/guarded.py`, `_may_concern`: a record with a check and without `guarded`.
- `escapes/reports/report.py`, `report`: a note of a rollback without a label.
- `install/hooks.py` and `install/leave.py`: the hooks and files that an earlier release installed.
"""

from pathlib import Path
from typing import Any

import msgspec


def upgraded(data: bytes) -> bytes:
    """A record under refs/gitloop/."""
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


def rule_of_proof(reason: str) -> str | None:
    """0.2.0 named the rule that proved an escape only in the proof's reason. A signed receipt can't be rewritten."""
    return reason.removeprefix("rule ") if reason.startswith("rule ") else None
