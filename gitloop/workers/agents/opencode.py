"""OpenCode."""

import json
import math
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from gitloop.workers import events as e
from gitloop.workers.agents.base import Adapter, Call, Json, detail, option, settings_from, settings_in

_EDITS = ("write", "edit", "multiedit", "patch", "apply_patch")
_CAUSES: dict[str, e.Cause] = {"ProviderAuthError": "auth-failed", "ContextOverflowError": "context-full"}


class OpenCode(Adapter):
    budgets = ("tool_calls", "tokens", "cost")
    log_in = "opencode auth login"
    reports_model = False

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self.steps = 0

    def command(self) -> list[str]:
        call = self.call
        return [
            *call.program,
            *("run", "--format", "json", "--dir", str(call.root), "--title", f"gitloop {call.root.name}"),
            *option("-m", call.model),
            *option("--variant", call.effort),
            *option("-s", call.session),
            *call.args,
        ]

    def environment(self) -> dict[str, str]:
        call = self.call
        # The last rule that matches wins.
        shell = {"*": "deny"} | {f"{each} *": "allow" for each in call.commands if not call.read_only}
        shell |= {f"{pattern}*": "deny" for pattern in self._denied_commands()}  # a new key, so that it comes last
        rights: Json = {"bash": shell} | dict.fromkeys(("external_directory", "webfetch", "websearch"), "deny")
        if call.read_only:  # otherwise the user's own rules for edits stand
            rights["edit"] = "deny"
        return {"OPENCODE_PERMISSION": json.dumps(rights)} | call.env

    def _settings(self) -> Iterator[Json]:
        """The user's and the project's."""
        env = self.call.env
        home = Path(env.get("XDG_CONFIG_HOME") or Path(env.get("HOME", "/"), ".config"), "opencode")
        folders = (home, self.call.root, self.call.root / ".opencode")
        paths = [folder / name for folder in folders for name in ("opencode.json", "opencode.jsonc")]
        yield from map(settings_in, (*paths, home / "config.json", Path(env.get("OPENCODE_CONFIG", ""))))

    def _most_steps(self) -> float:
        """At its last step the model is told to sum up, and that ends like a finished turn."""
        every = [*self._settings(), settings_from(self.call.env.get("OPENCODE_CONFIG_CONTENT", ""))]
        words = [word for argument in self.call.args for word in argument.split("=", 1)]
        asked = [name for flag, name in pairwise(words) if flag == "--agent"]
        names = asked or [each["default_agent"] for each in every if "default_agent" in each] or ["build"]
        agents = (each.get("agent", {}).get(name, {}) for each in every for name in names)
        return min((each.get("steps") or each.get("maxSteps") or math.inf for each in agents), default=math.inf)

    def _denied_commands(self) -> Iterator[str]:
        """In its settings, which that variable would override."""
        for settings in self._settings():
            rights = settings.get("permission")
            rules = rights.get("bash", rights.get("*")) if isinstance(rights, dict) else rights
            if rules == "deny":
                yield "*"
            elif isinstance(rules, dict):  # there, "*" is only the default for what the others don't allow
                yield from (each.removesuffix(" *") for each, rule in rules.items() if rule == "deny" and each != "*")

    def read(self, event: Json) -> Iterator[e.Event]:
        session = event.get("sessionID")
        if session:
            yield e.Session(session)
        match event:
            case {"type": "text", "part": dict(part)} if not part.get("synthetic"):
                yield e.Said(part["text"])
            case {"type": "tool_use", "part": {"callID": str(name), "tool": str(tool), "state": dict(state)}}:
                given = state.get("input") or {}
                yield e.Tool(name, tool, detail(given))
                if tool == "invalid" and given.get("tool") in _EDITS:  # it was not offered that tool
                    yield e.Denied("", certain=False)
                elif tool in _EDITS and state["status"] == "error":
                    yield e.Denied(detail(given), certain=False)
            case {"type": "step_start"}:  # the summary of a full context ends with "stop" too
                yield e.Busy()
            case {"type": "step_finish", "part": {"tokens": dict(tokens)} as part}:
                total = tokens["input"] + tokens["cache"]["read"] + tokens["cache"]["write"]
                output = tokens["output"] + tokens["reasoning"]
                # A model without a price costs 0, which says nothing.
                yield e.Used(part["id"], total, tokens["cache"]["read"], output, part.get("cost") or None)
                yield e.Context(total)
                yield self._after_step(part["reason"])
            case {"type": "error", "error": {"name": str(name)} as error}:
                data = error.get("data") or {}
                yield e.Trouble(_CAUSES.get(name) or e.cause_of(data.get("statusCode")), data.get("message") or name)

    def _after_step(self, reason: str) -> e.Event:
        self.steps += 1
        if reason in ("tool-calls", "unknown"):  # it asks the model again
            return e.Busy()
        if reason != "stop":
            return e.Trouble("no-result" if reason == "length" else "worker-failed", f"it stopped: {reason}")
        if self.steps >= self._most_steps():
            return e.Trouble("worker-failed", "it has used all the `steps` that its settings allow")
        return e.Done()
