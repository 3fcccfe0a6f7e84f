"""OpenCode."""

import json
from collections.abc import Iterator
from pathlib import Path

from gitloop.workers import events as e
from gitloop.workers.agents.base import Adapter, Json, detail, option, settings_in

_EDITS = ("write", "edit", "multiedit", "patch", "apply_patch")
_CAUSES: dict[str, e.Cause] = {"ProviderAuthError": "auth-failed", "ContextOverflowError": "context-full"}


class OpenCode(Adapter):
    budgets = ("tool_calls", "tokens", "cost")
    log_in = "opencode auth login"
    reports_model = False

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

    def _denied_commands(self) -> Iterator[str]:
        """In the user's and the project's settings, which that variable would override."""
        env = self.call.env
        home = Path(env.get("XDG_CONFIG_HOME") or Path(env.get("HOME", "/"), ".config"), "opencode")
        folders = (home, self.call.root, self.call.root / ".opencode")
        paths = [folder / name for folder in folders for name in ("opencode.json", "opencode.jsonc")]
        for path in (*paths, home / "config.json", Path(env.get("OPENCODE_CONFIG", ""))):
            rights = settings_in(path).get("permission")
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
            case {"type": "step_finish", "part": {"tokens": dict(tokens)} as part}:
                total = tokens["input"] + tokens["cache"]["read"] + tokens["cache"]["write"]
                output = tokens["output"] + tokens["reasoning"]
                # A model without a price costs 0, which says nothing.
                yield e.Used(part["id"], total, tokens["cache"]["read"], output, part.get("cost") or None)
                yield e.Context(total)
                if part["reason"] == "stop":
                    yield e.Done()
            case {"type": "error", "error": {"name": str(name)} as error}:
                data = error.get("data") or {}
                yield e.Trouble(_CAUSES.get(name) or e.cause_of(data.get("statusCode")), data.get("message") or name)
