"""Errors and requests as the agents' own sources define them."""

import asyncio
import json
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
from gitloop.workers.agents.gemini import Gemini
from gitloop.workers.agents.opencode import OpenCode
from gitloop.workers.tally import Conversation, Tally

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
    limit = json.dumps({"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": "UNTIL"}})
    limit = limit.replace('"UNTIL"', "'$until'")
    script = f"""#!/bin/sh
        date +%s >> "$HOME/starts"
        until=$(($(head -1 "$HOME/starts") + 3))
        [ "$(date +%s)" -ge $until ] || {{ echo '{limit}'; echo '{json.dumps(FAILURE)}'; exit 1; }}
        echo x > a.txt; echo '{json.dumps(FAILURE | {"is_error": False})}'
    """
    repo.write({"../claude": "\n".join(line.strip() for line in script.splitlines())})
    repo.configure(f'{UNIT}[workers.w]\nagent = "claude"\nprogram = ["{repo.path.parent}/claude"]\n')
    assert repo.loop("run", plans.plan(repo, {"id": "a", "worker": "w", "prompt": "Write"}, repairs=0)).status == 0
    assert len(repo.read("../home/starts").split()) == 2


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


def tool_use(tool, status):
    state = {"status": status, "input": {"filePath": "a"}}
    return {"type": "tool_use", "part": {"callID": "1", "tool": tool, "state": state}}


def file_change(status):
    item = {"type": "file_change", "id": "1", "status": status, "changes": [{"path": "a"}]}
    return {"type": "item.completed", "item": item}


USAGE = {"input": 5, "cacheRead": 2, "cacheWrite": 1, "output": 3, "cost": {"total": 0.5}}
OF_A_SUBAGENT = {
    "id": "m",
    "model": "small",
    "usage": {"input_tokens": 5, "output_tokens": 1},
    "content": [{"type": "text", "text": "Mine"}],
}
READ = {
    "a retry": (
        Claude,
        {"type": "system", "subtype": "api_retry", "error_status": 401},
        [events.Trouble("auth-failed", "HTTP 401; it retries")],
    ),
    "a subagent": (
        Claude,
        {"type": "assistant", "parent_tool_use_id": "t", "message": OF_A_SUBAGENT},
        [events.Used("m", 5, 0, 1)],
    ),
    "a refused command": (Claude, {"type": "result", "permission_denials": [{"tool_name": "Bash"}]}, [events.Done()]),
    "a count for no call": (
        Claude,
        {"type": "stream_event", "event": {"type": "message_delta", "usage": {"output_tokens": 1}}},
        [],
    ),
    "a declined edit": (
        codex.Codex,
        file_change("declined"),
        [events.Tool("1", "file_change", "a"), events.Denied("a")],
    ),
    "a failed edit": (
        OpenCode,
        tool_use("edit", "error"),
        [events.Tool("1", "edit", "a"), events.Denied("a", certain=False)],
    ),
    "a refusal of no edit": (
        Gemini,
        {"type": "tool_result", "tool_id": "1", "error": {"type": "policy_violation"}},
        [],
    ),
    "an overflow": (
        pi.Pi,
        {"type": "compaction_start", "reason": "overflow"},
        [events.Trouble("context-full", "its context overflowed")],
    ),
    "a compaction": (pi.Pi, {"type": "compaction_end", "result": {"usage": USAGE}}, [events.Used("1", 8, 2, 3, 0.5)]),
}


@pytest.mark.parametrize("case", READ)
def test_events_that_the_recordings_lack(case):
    adapter, event, expected = READ[case]
    assert list(adapter(CALL).read(event)) == expected


@pytest.mark.parametrize(
    ("rights", "last"),
    [("deny", "**"), ({"bash": "deny"}, "**"), ({"bash": {"*": "deny", "git log *": "deny"}}, "git log*")],
)
def test_what_opencodes_settings_deny_comes_last(tmp_path, rights, last):
    (tmp_path / "opencode.json").write_text(json.dumps({"permission": rights}))
    call = CALL._replace(root=tmp_path, commands=["git log"], env={"HOME": str(tmp_path)})
    shell = json.loads(OpenCode(call).environment()["OPENCODE_PERMISSION"])["bash"]
    assert list(shell.items()) == [("*", "deny"), ("git log *", "allow"), (last, "deny")]


@pytest.mark.parametrize(("session", "total", "tokens"), [("same", 300, 200), ("other", 300, 300), ("same", 40, 40)])
def test_a_running_total_counts_from_where_the_conversation_was_left(session, total, tokens):
    tally = Tally(None, Conversation("same", events.Used("session", 100, cumulative=True)))
    tally.add(events.Session(session))
    tally.add(events.Used("session", total, cumulative=True))
    assert tally.usage.tokens == tokens


def test_a_plain_failure_does_not_hide_its_kind():
    tally = Tally(None, None)
    tally.add(events.Trouble("rate-limited", "Slow down"))
    tally.add(events.Trouble("worker-failed", "It failed"))
    assert tally.trouble.cause == "rate-limited"


@pytest.mark.parametrize(
    ("kind", "given", "answer"),
    [
        ("execute", {"command": "git log -1"}, "selected"),
        ("execute", {"command": "git log; touch x"}, "cancelled"),
        ("execute", {"command": "git logout"}, "cancelled"),
        ("edit", {"path": "a"}, "cancelled"),
    ],
)
def test_a_request_is_allowed_only_for_a_listed_command_or_a_known_place(capfd, kind, given, answer):
    call = schema.ToolCallUpdate(tool_call_id="1", kind=kind, raw_input=given)
    allow = schema.PermissionOption(option_id="yes", name="yes", kind="allow_once")
    assert asyncio.run(Client(False, ["git log"]).request_permission(call, [allow])).outcome.outcome == answer
    assert ("Denied" in capfd.readouterr().out) == (kind == "edit")


def test_an_edit_that_pi_ran_and_that_failed_was_not_refused():
    agent = pi.Pi(CALL)
    list(agent.read({"type": "tool_execution_start", "toolCallId": "1", "toolName": "edit", "args": {"path": "a"}}))
    end = {"type": "tool_execution_end", "toolCallId": "1", "isError": True}
    assert list(agent.read(end)) == [events.Denied("a", certain=False)]
    assert list(agent.read(end | {"durationMs": 3})) == []
