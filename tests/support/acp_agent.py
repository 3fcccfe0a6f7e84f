"""An agent that speaks ACP without the library. At a prompt it writes a file and sends the updates it was given."""

import json
import sys
from pathlib import Path

MODEL = {"id": "model", "name": "Model", "category": "model", "type": "select", "currentValue": "", "options": []}


def worker(*updates):
    """Its table for a config."""
    return f'[workers.w]\nagent = "acp"\nprogram = {json.dumps([sys.executable, __file__, json.dumps(updates)])}\n'


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def serve(updates):
    for request in map(json.loads, sys.stdin):
        match request["method"]:
            case "initialize":
                if "tokenUsage" not in request["params"]["clientCapabilities"].get("session", {}):
                    updates = [each for each in updates if each["sessionUpdate"] != "token_usage"]
                result = {"protocolVersion": 1, "agentCapabilities": {"loadSession": True}}
            case "session/new":
                result = {"sessionId": "s"}
            case "session/load":
                result = {"configOptions": [MODEL]}
            case "session/set_config_option" if request["params"]["value"] == "locked":
                send(id=request["id"], error={"code": -32000, "message": "Sign in"})
                continue
            case "session/set_config_option":
                result = {"configOptions": []}
            case "session/prompt":
                Path("hello.txt").write_text("hello\n")
                for update in updates:
                    send(method="session/update", params={"sessionId": "s", "update": update})
                result = {"stopReason": "end_turn"}
        send(id=request["id"], result=result)


if __name__ == "__main__":
    serve(json.loads(sys.argv[1]))
