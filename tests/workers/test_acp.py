"""What gitloop learns from an agent over ACP."""

import asyncio

import acp_agent
import msgspec
import plans
import pytest
from acp import schema
from harness import UNIT

from gitloop.workers import events
from gitloop.workers.agents.acp_client import Client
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
