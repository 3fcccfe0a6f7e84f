"""Any agent that speaks the Agent Client Protocol, through a child process that turns it into common events."""

import json
import sys
from collections.abc import Iterator

import msgspec

from gitloop.workers import events as e
from gitloop.workers.agents.base import Adapter, Json


class Acp(Adapter):
    budgets = ("tool_calls",)
    log_in = ""
    has_effort = False
    reports_model = False
    tells_why_it_ended = False  # agents give `end_turn` for whatever the protocol has no word for

    def command(self) -> list[str]:
        call = self.call
        terms = {"model": call.model, "session": call.session, "read_only": call.read_only, "commands": call.commands}
        client = [sys.executable, "-E", "-P", "-m", "gitloop.workers.agents.acp_client"]
        return [*client, json.dumps(terms), *call.program, *call.args]

    def read(self, event: Json) -> Iterator[e.Event]:
        yield msgspec.convert(event, e.AnyEvent)
