"""What gitloop learns from an agent over ACP."""

import asyncio
import json
import shlex
import sys

import acp_agent
import msgspec
import plans
import pytest
from acp import schema
from harness import UNIT

from gitloop.errors import UsageError
from gitloop.policy import load
from gitloop.workers import events, roster
from gitloop.workers.agents.acp_client import Client, converse
from gitloop.workers.tally import Tally

CALL = {"sessionUpdate": "token_usage", "usage": {"totalTokens": 110, "outputTokens": 10, "cachedReadTokens": 30}}
CONTEXT = {"sessionUpdate": "usage_update", "used": 100, "size": 1000}
COST = CONTEXT | {"cost": {"amount": 0.5, "currency": "USD"}}


def total(tokens, **counts):
    return CONTEXT | {"cumulativeUsage": {"totalTokens": tokens, **counts}}


def test_its_work_lands_with_what_it_used(repo):
    repo.configure(UNIT + acp_agent.worker(CALL, COST, CALL))
    assert repo.loop("run", plans.plan(repo, {"id": "a", "worker": "w", "prompt": "Greet"})).status == 0
    assert repo.read("hello.txt") == "hello\n"
    usage = repo.receipts()[0]["worker"]["usage"]
    assert (usage["input_tokens"], usage["cached_tokens"], usage["output_tokens"]) == (200, 60, 20)
    assert (usage["context_tokens"], usage["cost"]) == (100, 0.5)


def tally_of(capfd, updates, resumed=None):
    client, tally = Client(False, []), Tally(None, resumed)
    client.listening = True
    for update in updates:
        asyncio.run(client.session_update(schema.SessionNotification(session_id="s", update=update).update))
    tally.add(events.Session("s"))
    for line in capfd.readouterr().out.splitlines():
        tally.add(msgspec.json.decode(line, type=events.AnyEvent))
    return tally


# The updates, and the tokens, the output tokens and the cost that they come to.
USED = {
    "nothing": ([CONTEXT], (None, None, None)),
    "calls": ([CALL, CALL], (220, 20, None)),
    "totals": ([total(110, outputTokens=10), total(220, outputTokens=20)], (220, 20, None)),
    "a total without its parts": ([total(110)], (110, None, None)),
    "calls and their total": ([CALL, CALL, total(220, outputTokens=20)], (220, 20, None)),
    "a call after the last total": ([CALL, total(110, outputTokens=10), CALL], (220, 20, None)),
    "a total, then a cost": ([total(110), COST], (110, None, 0.5)),
    "a cost, then a total": ([COST, total(110)], (110, None, 0.5)),
    "a total of nothing yet": ([total(0) | COST], (None, None, 0.5)),
}


@pytest.mark.parametrize("case", USED)
def test_nothing_is_counted_twice_or_forgotten(capfd, case):
    updates, expected = USED[case]
    usage = tally_of(capfd, updates).usage
    assert (usage.tokens, usage.output_tokens, usage.cost) == expected


def test_a_resumed_conversation_counts_only_what_is_new(capfd):
    first = tally_of(capfd, [total(110)])
    assert tally_of(capfd, [total(300)], first.conversation).usage.tokens == 190


SAYS = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": "Hello"}}
READS = {"sessionUpdate": "tool_call", "toolCallId": "1", "kind": "read", "title": "a.txt"}
AGENT = [sys.executable, acp_agent.__file__, json.dumps([READS, SAYS])]
NO_CHOICE = "it offers no choice of model; name the model in `args` instead"


@pytest.mark.parametrize(
    ("session", "expected"),
    [
        ("old", [events.Session("old"), events.Tool("1", "read", "a.txt"), events.Said("Hello", True), events.Done()]),
        (None, [events.Session("s"), events.Trouble("worker-failed", NO_CHOICE)]),
    ],
)
def test_a_session_is_loaded_and_given_its_model(capfd, tmp_path, monkeypatch, session, expected):
    monkeypatch.chdir(tmp_path)
    asyncio.run(converse({"read_only": False, "commands": [], "session": session, "model": "big"}, AGENT, "Greet"))
    assert [msgspec.json.decode(line, type=events.AnyEvent) for line in capfd.readouterr().out.splitlines()] == expected


@pytest.mark.parametrize(("agent", "cause"), [(AGENT, "auth-failed"), (["./missing"], "worker-failed")])
def test_an_agent_that_refuses_or_cannot_start(home, agent, cause):
    terms = json.dumps({"read_only": False, "commands": [], "session": "old", "model": "locked"})
    said = home.sh(shlex.join([sys.executable, "-m", "gitloop.workers.agents.acp_client", terms, *agent])).out
    assert json.loads(said.splitlines()[-1])["cause"] == cause


def test_without_the_extra_it_says_so(monkeypatch):
    monkeypatch.setitem(sys.modules, "acp", None)
    with pytest.raises(UsageError, match="`acp` extra"):
        roster.find(load.parse(acp_agent.worker().encode()), "w")
