"""pi. It has no permissions, only a list of tools."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from gitloop.workers import events as e
from gitloop.workers.agents.base import Adapter, Call, Json, detail, option


class Pi(Adapter):
    budgets = ("tool_calls", "tokens", "cost")
    log_in = "pi"

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self.edits: dict[str, str] = {}
        self.session = ""
        self.steps = 0
        self.stop_reason = ""  # of its last message

    def command(self) -> list[str]:
        call = self.call
        return [
            *call.program,
            *("--mode", "json", "--tools", "read,grep,find,ls" + ("" if call.read_only else ",edit,write,bash")),
            *option("--model", call.model),
            *option("--thinking", call.effort),
            *option("--session", call.session),
            *call.args,
        ]

    def read(self, event: Json) -> Iterator[e.Event]:
        match event:
            case {"type": "session"}:
                self.session = event["id"]
                yield e.Session(event["id"])
            case {"type": "message_end", "message": {"role": "assistant"} as message}:
                yield from self._message(message)
            case {"type": "tool_execution_start", "toolCallId": str(name), "toolName": str(tool)}:
                if tool in ("edit", "write"):
                    self.edits[name] = detail(event["args"])
                yield e.Tool(name, tool, detail(event["args"]))
            case {"type": "tool_execution_end", "isError": True, "toolCallId": str(name)} if name in self.edits:
                if "durationMs" not in event:  # it never ran
                    yield e.Denied(self.edits[name], certain=False)
            case {"type": "compaction_start", "reason": "overflow"}:
                yield e.Trouble("context-full", "its context overflowed")
            case {"type": "compaction_end", "result": {"usage": dict(usage)}}:
                yield self._used(usage)
            case {"type": "agent_start"}:
                yield e.Busy()
            case {"type": "agent_settled"} if self.stop_reason != "error":  # that has been told
                reason = "aborted" if event.get("aborted") else self.stop_reason
                cause: e.Cause = "context-full" if reason == "length" else "worker-failed"
                yield e.Done() if reason == "stop" else e.Trouble(cause, f"it stopped: {reason or 'without a message'}")

    def _message(self, message: Json) -> Iterator[e.Event]:
        self.stop_reason = message["stopReason"]
        if message["stopReason"] == "error":
            yield e.Trouble(_cause(message["errorMessage"]), message["errorMessage"])
            return
        used = self._used(message["usage"])
        yield from (used, e.Context(used.input), e.Session(self.session, message["model"]))
        if message.get("responseModel"):
            yield e.Served(message["responseModel"])
        text = "".join(block["text"] for block in message["content"] if block["type"] == "text")
        if text:
            yield e.Said(text)

    def _used(self, usage: Json) -> e.Used:
        self.steps += 1
        total = usage["input"] + usage["cacheRead"] + usage["cacheWrite"]
        return e.Used(str(self.steps), total, usage["cacheRead"], usage["output"], usage["cost"]["total"] or None)


def _cause(error: str) -> e.Cause:
    """pi has no field for it. Its text has the HTTP status, perhaps after the provider's name, and then the body."""
    found = re.match(r"(?:[^:(\n]{1,60} \()?(\d{3})\b\)?:? ?(.*)", error, re.DOTALL)
    with suppress(ValueError, AttributeError):
        if found and json.loads(found[2]).get("code") == "context_length_exceeded":
            return "context-full"
    return e.cause_of(int(found[1]) if found else None)
