"""Errors and requests as the agents' own sources define them."""

import asyncio
import json
import time
from pathlib import Path

import plans
import pytest
from acp import schema
from harness import UNIT

from gitloop.workers import events
from gitloop.workers.agents import codex, pi
from gitloop.workers.agents.acp_client import Client
from gitloop.workers.agents.base import Call
from gitloop.workers.agents.claude import Claude

CALL = Call([], [], None, None, None, False, [], None, Path(), Path(), {})
FAILURE = {"type": "result", "subtype": "success", "is_error": True, "result": "API Error", "session_id": "s"}


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ("oauth_org_not_allowed", "auth-failed"),
        ("account_on_hold", "auth-failed"),
        ("verification_required", "auth-failed"),
        ("cloud_credential_error", "auth-failed"),
        ("overloaded", "server-error"),
        ("max_output_tokens", "context-full"),
    ],
)
def test_claude_codes_kinds_of_error(kind, cause):
    agent = Claude(CALL)
    said = [each for event in ({"type": "assistant", "error": kind}, FAILURE) for each in agent.read(event)]
    assert [each.cause for each in said if isinstance(each, events.Trouble)] == [cause]


def test_rate_limits_of_codex_and_pi():
    assert codex._CAUSES["rate_limit_exceeded"] == "rate-limited"
    assert pi._cause('OpenAI API error (429): {"message": "Slow down"}') == pi._cause("429 x") == "rate-limited"


@pytest.mark.slow
def test_a_rate_limit_is_waited_out(repo):
    until = int(time.time()) + 8
    limit = {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": until}}
    script = f"""#!/bin/sh
        date +%s >> "$HOME/starts"
        [ "$(date +%s)" -ge {until} ] || {{ echo '{json.dumps(limit)}'; echo '{json.dumps(FAILURE)}'; exit 1; }}
        echo x > a.txt; echo '{json.dumps(FAILURE | {"is_error": False})}'
    """
    repo.write({"../claude": "\n".join(line.strip() for line in script.splitlines())})
    repo.configure(f'{UNIT}[workers.w]\nagent = "claude"\nprogram = ["{repo.path.parent}/claude"]\n')
    assert repo.loop("run", plans.plan(repo, {"id": "a", "worker": "w", "prompt": "Write"}, repairs=0)).status == 0
    assert len(repo.read("../home/starts").split()) <= 2


@pytest.mark.parametrize("is_announced", [True, False])
def test_a_request_for_permission_that_holds_only_an_id(capfd, is_announced):
    client = Client(False, [])
    places = [schema.ToolCallLocation(path=str(Path.cwd() / "a.txt"))]
    start = schema.ToolCallStart(
        session_update="tool_call", tool_call_id="1", title="Edit", kind="edit", locations=places
    )
    options = [schema.PermissionOption(option_id=kind, name=kind, kind=kind) for kind in ("allow_once", "reject_once")]
    if is_announced:
        asyncio.run(client.session_update(start))
    answer = asyncio.run(client.request_permission(schema.ToolCallUpdate(tool_call_id="1"), options))
    assert answer.outcome.option_id == ("allow_once" if is_announced else "reject_once")
    assert ("has told nothing" in capfd.readouterr().out) != is_announced
