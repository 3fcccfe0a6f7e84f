"""Codex. Its stream lacks live usage and the kind of an error, so both are read from its rollout file."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gitloop.workers import events as e
from gitloop.workers.agents.base import Adapter, Call, Json, option

_TOOLS = ("command_execution", "file_change", "mcp_tool_call", "web_search")
_CAUSES: dict[str, e.Cause] = {
    "context_window_exceeded": "context-full",
    "unauthorized": "auth-failed",
    "usage_limit_exceeded": "rate-limited",
    "rate_limit_exceeded": "rate-limited",
    "flex_unavailable": "server-error",
    "internal_server_error": "server-error",
    "server_overloaded": "server-error",
}


class Codex(Adapter):
    budgets = ("tool_calls", "tokens")
    log_in = "codex login"
    tells_why_it_ended = False  # a turn that a hook has stopped is "completed" too

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self.thread = call.session
        self.rollout = self._find(call.session)
        self.offset = self.rollout.stat().st_size if self.rollout else 0

    def command(self) -> list[str]:
        call = self.call
        return [
            *call.program,
            *("exec", "--json", "-s", "read-only" if call.read_only else "workspace-write"),
            *("-c", 'approval_policy="never"'),
            *option("-m", call.model),
            *option("-c", call.effort and f"model_reasoning_effort={json.dumps(call.effort)}"),
            *call.args,
            *option("resume", call.session),
            "-",
        ]

    def read(self, event: Json) -> Iterator[e.Event]:
        match event:
            case {"type": "thread.started"}:
                self.thread = event["thread_id"]
                yield e.Session(event["thread_id"])
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                yield e.Said(text)
            case {"type": "item.completed", "item": {"type": "error", "message": str(text)}}:
                rerouted = re.match(r"model rerouted: (\S+) -> (\S+)", text)
                if rerouted:
                    yield e.Session(self.thread or "", rerouted[1])
                    yield e.Served(rerouted[2])
            case {"type": "item.started" | "item.completed", "item": dict(item)} if item["type"] in _TOOLS:
                paths = [change["path"] for change in item.get("changes") or ()]
                yield e.Tool(item["id"], item["type"], item.get("command") or " ".join(paths))
                if item.get("status") in ("declined", "failed"):
                    yield from (e.Denied(path, item["status"] == "declined") for path in paths)
            case {"type": "turn.started"}:
                yield e.Busy()
            case {"type": "turn.completed", "usage": dict(usage)}:
                yield _used(usage)
                yield e.Done()
            case {"type": "turn.failed"}:
                yield e.Trouble("worker-failed", event["error"]["message"])

    def _find(self, thread: str | None) -> Path | None:
        home = Path(self.call.env.get("CODEX_HOME") or Path(self.call.env.get("HOME", "/"), ".codex"))
        is_id = thread and re.fullmatch(r"[\w-]+", thread)
        return next(home.glob(f"sessions/*/*/*/rollout-*-{thread}.jsonl"), None) if is_id else None

    def poll(self) -> Iterator[e.Event]:
        self.rollout = self.rollout or self._find(self.thread)
        if not self.rollout:
            return
        with suppress(OSError), self.rollout.open("rb") as file:
            file.seek(self.offset)
            while (line := file.readline()).endswith(b"\n"):
                self.offset += len(line)
                yield from _noted(json.loads(line).get("payload"))


def _noted(payload: Json | None) -> Iterator[e.Event]:
    match payload:
        case {"type": "token_count", "info": dict(info)}:
            yield _used(info["total_token_usage"])
            yield e.Context(info["last_token_usage"]["input_tokens"], info.get("model_context_window"))
        case {"type": "task_complete", "error": {"codex_error_info": str(kind), "message": str(message)}}:
            yield e.Trouble(_CAUSES.get(kind, "worker-failed"), message)
        case {"type": "task_complete", "error": {"codex_error_info": dict(kinds), "message": str(message)}}:
            status = next(iter(kinds.values())).get("http_status_code")
            yield e.Trouble(e.cause_of(status) if status else "server-error", message)  # none: it got no answer
        case {"type": "task_complete", "last_agent_message": None, **rest} if not rest.get("error"):
            yield e.Trouble("no-result", "its turn ended without an answer")


def _used(usage: Json) -> e.Used:
    counts = usage["input_tokens"], usage.get("cached_input_tokens"), usage["output_tokens"]
    return e.Used("session", *counts, cumulative=True)
