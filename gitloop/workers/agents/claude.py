"""Claude Code."""

import json
from collections.abc import Iterator

from gitloop.workers import events as e
from gitloop.workers.agents.base import Adapter, Call, Json, detail, option

_EDITS = ("Write", "Edit", "MultiEdit", "NotebookEdit")
_CAUSES: dict[str, e.Cause] = {
    "authentication_failed": "auth-failed",
    "oauth_org_not_allowed": "auth-failed",
    "account_on_hold": "auth-failed",
    "verification_required": "auth-failed",
    "cloud_credential_error": "auth-failed",
    "billing_error": "auth-failed",
    "rate_limit": "rate-limited",
    "overloaded": "server-error",
    "server_error": "server-error",
    "max_output_tokens": "context-full",  # it starts afresh, with the work so far
    "model_not_found": "worker-failed",
}
# What a result may say of its end, if the model ended its turn by itself. Older versions leave some of these out.
_FINISHED = {"subtype": ("success",), "terminal_reason": ("completed",), "stop_reason": ("end_turn", "stop_sequence")}
_FULL = ("prompt_too_long", "blocking_limit", "rapid_refill_breaker", "max_tokens", "model_context_window_exceeded")


class Claude(Adapter):
    budgets = ("tool_calls", "tokens", "cost")
    log_in = "claude auth login"
    limits_cost = True

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self.calls: dict[str, e.Used] = {}
        self.cause: e.Cause | None = None
        self.limited_until: int | None = None

    def command(self) -> list[str]:
        call = self.call
        # As settings, because --allowedTools splits a command at its commas.
        allowed = json.dumps({"permissions": {"allow": [f"Bash({each} *)" for each in call.commands]}})
        rights = ["dontAsk", "--tools=Read,Grep,Glob"] if call.read_only else ["acceptEdits", "--settings", allowed]
        return [
            *call.program,
            *("-p", "--output-format", "stream-json", "--verbose", "--include-partial-messages"),
            *("--permission-mode", *rights),
            *option("--model", call.model),
            *option("--effort", call.effort),
            *option("--resume", call.session),
            *option("--max-budget-usd", call.cost and f"{call.cost:.8f}"),
            *call.args,
        ]

    def environment(self) -> dict[str, str]:
        return {name: value for name, value in self.call.env.items() if name != "CLAUDECODE"}  # gitloop may run in one

    def read(self, event: Json) -> Iterator[e.Event]:
        match event:
            case {"type": "system", "subtype": "init"}:
                yield e.Session(event["session_id"], event.get("model"))
            case {"type": "system", "subtype": "api_retry"}:
                yield e.Trouble(e.cause_of(event.get("error_status")), f"HTTP {event.get('error_status')}; it retries")
            case {"type": "rate_limit_event", "rate_limit_info": dict(info)}:
                is_limited = info.get("status") == "rejected" and not info.get("isUsingOverage")
                self.limited_until = int(info["resetsAt"]) if is_limited and info.get("resetsAt") else None
            case {"type": "assistant", "error": str(error)}:
                self.cause = _CAUSES.get(error)
            case {"type": "assistant", "message": dict(message)} if message.get("model") != "<synthetic>":
                yield from self._message(message, is_main=not event.get("parent_tool_use_id"))
            case {"type": "stream_event", "event": {"type": "message_delta", "usage": {"output_tokens": int(output)}}}:
                used = self.calls.get(event.get("api_message_id") or next(reversed(self.calls), ""))
                if used:
                    used.output = output
                    yield used
            case {"type": "result"}:
                yield from self._result(event)

    def _message(self, message: Json, *, is_main: bool) -> Iterator[e.Event]:
        """It comes once for each block of content, with the same id and usage."""
        name = message["id"]
        if name not in self.calls:
            usage = message["usage"]
            cached = usage.get("cache_read_input_tokens") or 0
            total = usage["input_tokens"] + cached + (usage.get("cache_creation_input_tokens") or 0)
            self.calls[name] = e.Used(name, total, cached, usage["output_tokens"])
            yield self.calls[name]
            if is_main:
                yield e.Served(message["model"])
                yield e.Context(total)
        for block in message["content"]:
            if block["type"] == "tool_use":
                yield e.Tool(block["id"], block["name"], detail(block["input"]))
            elif block["type"] == "text" and is_main:
                yield e.Said(block["text"])

    def _result(self, event: Json) -> Iterator[e.Event]:
        models = event.get("modelUsage")
        if models:
            yield e.Used("session", cost=event.get("total_cost_usd"), cumulative=True)
            yield e.Context(window=max(each.get("contextWindow") or 0 for each in models.values()) or None)
        for denial in event.get("permission_denials") or ():
            if denial["tool_name"] in _EDITS:
                yield e.Denied(detail(denial["tool_input"]))
        ends = [str(event[key]) for key, normal in _FINISHED.items() if event.get(key) not in (None, *normal)]
        if not ends and not event.get("is_error"):  # its subtype says "success" after an API error too
            yield e.Done()
            return
        full = any(end in _FULL for end in ends)
        cause = "context-full" if full else self.cause or e.cause_of(event.get("api_error_status"))
        if self.limited_until and cause == "worker-failed":
            cause = "rate-limited"
        said = (event.get("result") or "; ".join(event.get("errors") or ())) if event.get("is_error") else ""
        message = said or f"it stopped: {', '.join(ends) or 'it gave no reason'}"
        yield e.Trouble(cause, message, self.limited_until if cause == "rate-limited" else None)
