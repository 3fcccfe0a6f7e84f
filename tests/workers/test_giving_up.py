"""The ways in which agents end without finishing, as their sources have them. None of that work lands."""

import json

import acp_agent
import plans
import pytest
from harness import UNIT, runs

# It prints the first line of ~/streams that it has not printed yet, or else the last.
FAKE = """#!/bin/sh
cat > /dev/null; echo >> ~/starts; echo half > work.txt
head -n $(wc -l < ~/starts) ~/streams | tail -n 1 | tr '\\t' '\\n'
"""

G_TOOL = {"type": "tool_use", "tool_id": "1", "tool_name": "write_file", "parameters": {"file_path": "work.txt"}}
G_SAID = {"type": "message", "role": "assistant", "content": "Done", "delta": True}
G_LOOP = {"type": "error", "severity": "warning", "message": "Loop detected, stopping execution"}
G_TURNS = {"type": "error", "severity": "error", "message": "Maximum session turns exceeded"}
G_HOOK = {"type": "error", "severity": "warning", "message": "Agent execution blocked: add a test"}
G_END = {"type": "result", "status": "success", "stats": {"total_tokens": 0}}
X_TOOL = {"type": "item.completed", "item": {"id": "1", "type": "command_execution", "command": "ls"}}
X_SAID = {"type": "item.completed", "item": {"id": "2", "type": "agent_message", "text": "Done"}}
X_END = {"type": "turn.completed", "usage": {"input_tokens": 1, "output_tokens": 1}}
O_START = {"type": "step_start"}
P_END = {"type": "agent_settled", "aborted": False}


def claude(**end):
    normal = {"subtype": "success", "is_error": False, "stop_reason": "end_turn", "terminal_reason": "completed"}
    return [{"type": "result"} | normal | end]


def step(reason):
    tokens = {"input": 1, "output": 1, "reasoning": 0, "cache": {"read": 0, "write": 0}}
    return {"type": "step_finish", "part": {"id": reason, "reason": reason, "tokens": tokens}}


def pi(reason):
    usage = {"input": 1, "output": 1, "cacheRead": 0, "cacheWrite": 0, "cost": {"total": 0}}
    message = {"role": "assistant", "stopReason": reason, "usage": usage, "model": "m", "content": []}
    return {"type": "message_end", "message": message}


def run(repo, agent, *streams, files=None):
    repo.write({"../home/streams": "".join("\t".join(map(json.dumps, each)) + "\n" for each in streams)})
    repo.configure(f'{UNIT}[workers.w]\nagent = "{agent}"\nprogram = "./fake.sh"\n', {"fake.sh": FAKE} | (files or {}))
    return code_of(repo, {"worker": "w", "prompt": "Write"})


def code_of(repo, task):
    ran = repo.loop("run", plans.plan(repo, {"id": "a"} | task))
    assert bool(repo.receipts()) == (ran.status == 0)
    return plans.entry(ran.data, "a")["code"]


ENDS = {
    "gemini: a loop": ([G_TOOL, G_SAID, G_LOOP, G_END], "worker-failed"),
    "gemini: too many turns": ([G_TOOL, G_TURNS, G_END], "worker-failed"),
    "gemini: an overflow after a tool": ([G_SAID, G_TOOL, G_END], "context-full"),
    "gemini: an overflow at once": ([G_END], "context-full"),
    "gemini: a hook sends it back to work": ([G_SAID, G_HOOK, G_TOOL, G_SAID, G_END], None),
    "claude: a hook stops it": (claude(terminal_reason="hook_stopped", stop_reason="tool_use"), "worker-failed"),
    "claude: it is aborted": (claude(terminal_reason="aborted_streaming"), "worker-failed"),
    "claude: too many turns": (claude(subtype="error_max_turns", terminal_reason=None), "worker-failed"),
    "claude: a refusal": (claude(stop_reason="refusal"), "worker-failed"),
    "claude: an end that is new": (claude(terminal_reason="new"), "worker-failed"),
    "claude: out of tokens": (claude(stop_reason="max_tokens"), "context-full"),
    "claude: compaction doesn't help": (claude(terminal_reason="rapid_refill_breaker"), "context-full"),
    "claude: finished": (claude(), None),
    "codex: silent after a tool": ([X_SAID, X_TOOL, X_END], "no-result"),
    "codex: interrupted": ([X_TOOL, X_SAID], "no-result"),
    "codex: a command ends after its answer": ([X_TOOL, X_SAID, X_TOOL, X_END], None),
    "opencode: refused after a compaction": ([step("stop"), O_START, step("tool-calls")], "no-result"),
    "opencode: out of tokens after a compaction": ([step("stop"), O_START, step("length")], "no-result"),
    "opencode: a filter": ([step("content-filter")], "worker-failed"),
    "opencode: finished": ([step("tool-calls"), O_START, step("stop")], None),
    "pi: aborted": ([pi("stop"), P_END | {"aborted": True}], "worker-failed"),
    "pi: out of tokens": ([pi("length"), P_END], "context-full"),
    "pi: a tool ends it": ([pi("toolUse"), P_END], "worker-failed"),
    "pi: finished": ([pi("toolUse"), pi("stop"), P_END], None),
}


@pytest.mark.parametrize("case", ENDS)
def test_only_a_finished_turn_lands(repo, case):
    stream, code = ENDS[case]
    assert run(repo, case.partition(":")[0], stream) == code


@pytest.mark.parametrize(
    ("agent", "silent", "answer"),
    [("gemini", [G_TOOL, G_END], [G_SAID, G_END]), ("codex", [X_TOOL, X_END], [X_SAID, X_END])],
)
def test_after_a_silent_end_another_conversation_finishes_the_work(repo, agent, silent, answer):
    assert run(repo, agent, silent, answer) is None
    assert runs(repo.path.parent / "home/starts") == 2


@pytest.mark.parametrize(("steps", "code"), [(2, "worker-failed"), (3, None)])
def test_opencodes_last_step_is_only_a_summary(repo, steps, code):
    settings = {"opencode.json": json.dumps({"agent": {"build": {"steps": steps}}})}
    assert run(repo, "opencode", [step("tool-calls"), step("stop")], files=settings) == code


def test_an_acp_turn_that_ends_on_a_tool_call(repo):
    repo.configure(UNIT + acp_agent.worker({"sessionUpdate": "tool_call", "toolCallId": "1", "title": "Edit"}))
    assert code_of(repo, {"worker": "w", "prompt": "Greet"}) == "no-result"


def test_an_agent_that_says_that_it_gave_up_keeps_its_work(repo):
    said = G_SAID | {"content": 'I could not.\n{"summary": "Half", "unfinished": "no database"}'}
    assert run(repo, "gemini", [G_TOOL, said, G_END]) == "worker-failed"
    (branch,) = repo.refs("refs/heads/loop")
    assert repo.show("work.txt", branch) == "half"


def test_a_command_that_says_so(repo):
    command = """echo half > work.txt; echo '{"unfinished": "no time"}' > "$GITLOOP_RESULT" """
    assert code_of(repo, {"run": command}) == "worker-failed"
