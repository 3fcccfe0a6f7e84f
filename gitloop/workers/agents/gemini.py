"""Gemini CLI."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from string import Template

from gitloop.workers import events as e
from gitloop.workers.agents.base import Adapter, Call, Json, detail, option, settings_in

_EDITS = ("write_file", "replace")
_NO_CREDENTIALS = 41
# It exits with the HTTP status, modulo 256.
_STATUSES = {status % 256: status for status in (401, 403, 429, 500, 502, 503, 504)}


class Gemini(Adapter):
    budgets = ("tool_calls",)
    log_in = "gemini"
    has_effort = False

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self.edits: dict[str, str] = {}
        self.error = "it gave no reason"
        self.has_answered = False  # since its last tool call or error
        self.interruption: str | None = None  # an error that it has not got over

    def command(self) -> list[str]:
        call = self.call
        policy = call.scratch / "policy.toml"
        rule = {"toolName": "run_shell_command", "commandPrefix": call.commands, "decision": "allow", "priority": 0}
        lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in rule.items())
        policy.write_bytes("".join(["[[rule]]\n", *lines]).encode())
        # --policy replaces the user's own, so those are named again. With the lowest priority, this one yields to them.
        policies = (f"--policy={path}" for path in (*self._users_policies(), policy))
        rights = ["default"] if call.read_only else ["auto_edit", *policies]
        return [
            *call.program,
            *("-o", "stream-json", "--skip-trust", "--approval-mode", *rights),
            *option("-m", call.model),
            *option("--resume", call.session),
            *call.args,
        ]

    def _users_policies(self) -> list[str]:
        """`policyPaths` of all its settings files, or else the user's folder."""
        env = self.call.env
        home = Path(env.get("GEMINI_CLI_HOME") or env.get("HOME", "/"), ".gemini")
        usual = "/Library/Application Support/GeminiCli" if sys.platform == "darwin" else "/etc/gemini-cli"
        system = Path(env.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or f"{usual}/settings.json")
        defaults = Path(env.get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH") or system.with_name("system-defaults.json"))
        places = (system, self.call.root / ".gemini/settings.json", home / "settings.json", defaults)
        paths = (path for place in places for path in settings_in(place).get("policyPaths") or ())
        named = [Template(str(path)).safe_substitute(env) for path in paths]
        return list(dict.fromkeys(named)) or [str(home / "policies")]

    def read(self, event: Json) -> Iterator[e.Event]:
        match event:
            case {"type": "init"}:
                yield e.Session(event["session_id"], event.get("model"))
            case {"type": "message", "role": "assistant"}:
                if event["content"].strip():
                    self.has_answered, self.interruption = True, None
                yield e.Said(event["content"], continues=True)
            case {"type": "error"}:  # a loop, a limit of turns, a hook's veto or an empty response
                self.has_answered = False
                self.interruption = self.error = event.get("message") or self.error
            case {"type": "tool_use", "tool_id": str(name), "tool_name": str(tool)}:
                self.has_answered = False
                if tool in _EDITS:
                    self.edits[name] = detail(event["parameters"])
                yield e.Tool(name, tool, detail(event["parameters"]))
            case {
                "type": "tool_result",
                "tool_id": str(name),
                "error": {"type": "policy_violation" | "tool_not_registered"},
            }:
                if name in self.edits:
                    yield e.Denied(self.edits[name])
            case {"type": "result", "stats": dict(stats)}:
                if stats["total_tokens"]:
                    # The total also holds its thinking, which is billed as output.
                    output = stats["total_tokens"] - stats["input_tokens"]
                    yield e.Used("result", stats["input_tokens"], stats.get("cached"), output)
                    yield e.Served(max(stats["models"], key=lambda model: stats["models"][model]["total_tokens"]))
                self.error = (event.get("error") or {}).get("message") or self.error
                yield self._end(event["status"])

    def _end(self, status: str) -> e.Event:
        """Its status is "success" whenever it has no tool left to call, whatever the reason."""
        if status != "success" or self.interruption:
            return e.Trouble("worker-failed", self.error)
        if not self.has_answered:  # it has no event for a request that is too large to send
            return e.Trouble("context-full", "it stopped without an answer")
        return e.Done()

    def exited(self, status: int) -> Iterator[e.Event]:
        if status == _NO_CREDENTIALS or status in _STATUSES:
            yield e.Trouble(e.cause_of(_STATUSES.get(status, 401)), self.error)
