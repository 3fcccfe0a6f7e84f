"""JSON Schemas of the formats, from the types that read them."""

import json
from typing import Any

import msgspec

from gitloop import toolchains
from gitloop.escapes.ledger.record import Escape, Rule
from gitloop.policy.config import Config
from gitloop.receipts.record import Receipt
from gitloop.runs.plan.schema import Plan

KINDS: dict[str, type] = {"config": Config, "plan": Plan, "receipt": Receipt, "escape": Escape, "rule": Rule}


def of(name: str) -> dict[str, Any]:
    # Other languages' patterns know no \A and \Z.
    text = json.dumps(msgspec.json.schema(KINDS[name])).replace(r'"\\A', '"^').replace(r'\\Z"', '$"')
    schema = json.loads(text)
    if name == "config":
        keys = schema["$defs"]["Check"]["properties"]
        keys["runner"]["anyOf"][0] = {"enum": sorted(toolchains.known_runners())}
        keys["report"]["anyOf"][0] = {"enum": sorted(toolchains.known_reports())}
    if name != "receipt":  # a newer receipt may have more fields
        for definition in schema["$defs"].values():
            definition["additionalProperties"] = False
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": f"gitloop {name}", **schema}
