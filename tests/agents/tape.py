"""Stands in for an agent: `tape.py record|replay TAPE PROGRAM ARGS...`. A tape has a line for each start."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

mode, tape, *argv = sys.argv[1:]
home, here = Path(os.environ["HOME"]), os.getcwd()
# Prompts, lists of tools and timings: bulk that is the agent's own, and that no adapter reads.
BULK = {"tools", "slash_commands", "skills", "agents", "plugins", "capabilities", "messages", "sections", "toolsAdded"}
BULK |= {
    "messaging_socket_path",
    "toolResults",
    "tool_result_meta",
    "tool_use_result",
    "metadata",
    "responseHeaders",
    "rate_limits",
    "subagent_stats",
}


def trimmed(value):
    if isinstance(value, dict):
        return {key: trimmed(item) for key, item in value.items() if key not in BULK}
    if isinstance(value, list):
        return list(map(trimmed, value))
    return value.replace(here, "ROOT").replace(str(home), "HOME")[:240] if isinstance(value, str) else value


def rollouts():
    return {
        str(path.relative_to(home)): path.read_text().splitlines() for path in home.glob(".codex/sessions/**/*.jsonl")
    }


def texts():
    return {path.name: path.read_text() for path in Path().glob("*.txt")}


def record():
    files, rolled, stream = texts(), rollouts(), []
    agent = subprocess.Popen(argv, stdout=subprocess.PIPE, text=True)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the agent gets it too
    for line in agent.stdout:
        print(line, end="", flush=True)
        stream.append(trimmed(json.loads(line)))
    status = agent.wait()
    added = {name: map(json.loads, lines[len(rolled.get(name, ())) :]) for name, lines in rollouts().items()}
    start = {
        "status": status if status >= 0 else 128 - status,
        "files": dict(texts().items() - files.items()),
        "stream": stream,
        "rollouts": {
            name: [trimmed(each) for each in events if each["payload"].get("type") in ("token_count", "task_complete")]
            for name, events in added.items()
        },
    }
    with open(tape, "a") as file:
        file.write(json.dumps(start, separators=(",", ":")) + "\n")
    return start["status"]


def replay():
    with open(home / "starts", "a+") as starts:
        starts.write(json.dumps({"argv": argv, "prompt": sys.stdin.read()}) + "\n")
        starts.seek(0)
        start = json.loads(Path(tape).read_text().replace("ROOT", here).splitlines()[len(starts.readlines()) - 1])
    for name, text in start["files"].items():
        Path(name).write_text(text)
    for name, events in start["rollouts"].items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        with open(home / name, "a") as rollout:
            rollout.writelines(json.dumps(event) + "\n" for event in events)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    print("\n".join(map(json.dumps, start["stream"])))
    return start["status"]


sys.exit({"record": record, "replay": replay}[mode]())
