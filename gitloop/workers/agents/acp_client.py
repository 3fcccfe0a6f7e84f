"""Holds one conversation with an ACP agent. A program: the prompt comes on stdin, and events go to stdout."""

import asyncio
import json
import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import acp
import msgspec
from acp import schema
from msgspec.structs import replace

from gitloop.workers import events as e
from gitloop.workers.agents.base import detail

_AUTH_REQUIRED = -32000
_CAPABILITIES = schema.ClientCapabilities(
    session=schema.ClientSessionCapabilities(token_usage=schema.TokenUsageCapabilities())
)
_DETAILS = ("kind", "title", "raw_input", "content", "locations")
_EDITS = ("edit", "delete", "move")


def emit(event: e.Event) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(event) + b"\n")
    sys.stdout.flush()


def _with_tokens(used: e.Used, usage: schema.Usage | schema.CumulativeUsage) -> e.Used:
    given = usage.total_tokens - (usage.output_tokens or 0)  # only the total is sure to be there
    return replace(used, input=given, cached=usage.cached_read_tokens, output=usage.output_tokens)


class Meter:
    """An agent may report the tokens of each call, the session's total, or both. The total has the last word."""

    def __init__(self) -> None:
        self.total = e.Used("session", cumulative=True)
        self.since_total: list[str] = []  # the keys of the calls that it doesn't hold yet

    def add(self, usage: schema.Usage) -> None:
        key = f"call {len(self.since_total)}"
        self.since_total.append(key)
        emit(_with_tokens(e.Used(key), usage))

    def set_total(self, tokens: schema.CumulativeUsage | None, cost: schema.Cost | None) -> None:
        if cost and cost.amount and cost.currency == "USD":
            self.total = replace(self.total, cost=cost.amount)
        if tokens and tokens.total_tokens:
            self.total = _with_tokens(self.total, tokens)
            while self.since_total:
                emit(e.Used(self.since_total.pop()))  # or its tokens would count twice
        if self.total.input or self.total.cost:
            emit(self.total)


class Client:
    def __init__(self, read_only: bool, commands: list[str]) -> None:
        self.read_only = read_only
        self.commands = commands
        self.meter = Meter()
        self.listening = False  # to load a session replays it
        self.calls: dict[str, dict[str, Any]] = {}  # all that is known of each tool call, by its id

    def _completed(self, news: Any) -> schema.ToolCallUpdate:
        """An update, and so a request for permission, need only hold what is new."""
        known = self.calls.setdefault(news.tool_call_id, {})
        known |= {name: value for name in _DETAILS if (value := getattr(news, name)) is not None}
        return schema.ToolCallUpdate(tool_call_id=news.tool_call_id, **known)

    async def request_permission(
        self, tool_call: schema.ToolCallUpdate, options: list[schema.PermissionOption], **_: Any
    ) -> schema.RequestPermissionResponse:
        tool_call = self._completed(tool_call)
        given = detail(tool_call.raw_input) if isinstance(tool_call.raw_input, dict) else ""
        diffs = [each.path for each in tool_call.content or () if isinstance(each, schema.FileEditToolCallContent)]
        paths = [each.path for each in tool_call.locations or ()] or diffs
        emit(e.Tool(tool_call.tool_call_id, tool_call.kind or "tool", given or tool_call.title or ""))
        allowed = self._allows(tool_call.kind, paths, given or tool_call.title or "")
        if not allowed and tool_call.kind in _EDITS:
            emit(e.Denied(next(iter(paths), "")))
        elif not tool_call.kind and not tool_call.title:
            emit(e.Denied(f"in tool call {tool_call.tool_call_id}, of which it has told nothing"))
        wanted = "allow_once" if allowed else "reject_once"
        chosen = next((each for each in options if each.kind == wanted), None)
        if chosen:
            return schema.RequestPermissionResponse(
                outcome=schema.AllowedOutcome(option_id=chosen.option_id, outcome="selected")
            )
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))

    def _allows(self, kind: str | None, paths: list[str], command: str) -> bool:
        inside = all(Path(path).resolve().is_relative_to(Path.cwd()) for path in paths)
        if kind == "execute" and not self.read_only:
            rests = (command.removeprefix(each) for each in self.commands if f"{command} ".startswith(f"{each} "))
            return any(not re.search(r"[;&|<>`$\n]", rest) for rest in rests)
        return inside and (
            kind in ("read", "search", "think") or (kind in _EDITS and bool(paths) and not self.read_only)
        )

    async def session_update(self, update: object, **_: Any) -> None:
        if isinstance(update, schema.ToolCallStart | schema.ToolCallProgress):
            self._completed(update)
        match update if self.listening else None:
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)):
                emit(e.Said(text, continues=True))
            case schema.ToolCallStart(tool_call_id=name, kind=kind, title=title):
                emit(e.Tool(name, kind or "tool", title))
            case schema.SessionUpdateTokenUsage(usage=usage):
                self.meter.add(usage)
            case schema.UsageUpdate(used=used, size=size, cost=cost, cumulative_usage=tokens):
                emit(e.Context(used, size or None))
                self.meter.set_total(tokens, cost)


async def converse(terms: dict[str, Any], argv: Sequence[str], prompt: str) -> None:
    client: Any = Client(terms["read_only"], terms["commands"])
    # The library would trim the environment, and leave stderr in a pipe that nobody reads.
    async with acp.spawn_agent_process(client, *argv, env=os.environ, transport_kwargs={"stderr": None}) as (agent, _):
        able = (await agent.initialize(acp.PROTOCOL_VERSION, _CAPABILITIES)).agent_capabilities
        opened: schema.NewSessionResponse | schema.LoadSessionResponse
        session = terms["session"]
        if session and able and able.load_session:
            opened = await agent.load_session(cwd=os.getcwd(), session_id=session, mcp_servers=[])
        else:
            opened = await agent.new_session(cwd=os.getcwd(), mcp_servers=[])
            session = opened.session_id
        emit(e.Session(session))
        if terms["model"]:
            setting = next((each for each in opened.config_options or () if each.category == "model"), None)
            if not setting:
                emit(e.Trouble("worker-failed", "it offers no choice of model; name the model in `args` instead"))
                return
            await agent.set_config_option(config_id=setting.id, session_id=session, value=terms["model"])
        client.listening = True
        answer = await agent.prompt(session_id=session, prompt=[schema.TextContentBlock(type="text", text=prompt)])
        cause: e.Cause = "context-full" if answer.stop_reason == "max_tokens" else "worker-failed"
        emit(e.Done() if answer.stop_reason == "end_turn" else e.Trouble(cause, f"it stopped: {answer.stop_reason}"))


if __name__ == "__main__":
    try:
        with suppress(KeyboardInterrupt):
            asyncio.run(converse(json.loads(sys.argv[1]), sys.argv[2:], sys.stdin.buffer.read().decode()))
    except acp.RequestError as error:
        emit(e.Trouble("auth-failed" if error.code == _AUTH_REQUIRED else e.cause_of(error.code), str(error)))
    except OSError as error:
        emit(e.Trouble("worker-failed", str(error)))
