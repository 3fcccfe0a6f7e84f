"""A scripted model behind the four HTTP APIs that the agents speak, and the settings that point each agent at it."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

KEY = "made-up-key"
INPUT, OUTPUT = 100, 10  # tokens of every reply
MODELS = {
    "claude": "claude-sonnet-4-5",
    "codex": "gpt-5.5",
    "gemini": "gemini-2.5-pro",
    "opencode": "local/asked",
    "pi": "local/asked",
}


class Step(NamedTuple):
    kind: str  # "write", "run", "tool", "say", "status" or "full"
    value: str | int = ""
    content: str = ""


def write(path, content):
    return Step("write", path, content)


def run(command):
    return Step("run", command)


def tool(name, /, **arguments):
    return Step("tool", name, json.dumps(arguments))


def say(text):
    return Step("say", text)


class Model(ThreadingHTTPServer):
    """Each request that offers tools takes the next step. The last step repeats."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.steps, self.requests, self.served = [], [], None
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def take(self, request):
        if not request.get("tools") and "input" not in request:  # an agent's own errand, such as a title
            return self.steps[0] if self.steps[0].kind == "status" else say("Errand")
        self.requests.append(request)
        return self.steps.pop(0) if self.steps[1:] else self.steps[0]


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.send(404, "{}")

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        apis = {"/messages": _anthropic, "/responses": _responses, "/completions": _chat, "Content": _gemini}
        api = next((api for end, api in apis.items() if self.path.partition("?")[0].endswith(end)), None)
        if not api:
            return self.send(404, "{}")
        step = self.server.take(request)
        if step.kind == "status" or (step.kind == "full" and api is not _responses):
            status = step.value or 400
            return self.send(status, json.dumps(_error(api, status)))
        model = self.server.served or request.get("model") or self.path.partition("models/")[2].partition(":")[0]
        events = list(api(step, model, f"{len(self.server.requests)}x{id(request)}", request))
        if ":generateContent" in self.path:
            return self.send(200, json.dumps(events[0]))
        text = "".join(f"event: {e.get('type')}\n" * ("type" in e) + f"data: {json.dumps(e)}\n\n" for e in events)
        return self.send(200, text + "data: [DONE]\n\n" * (api is _chat), "text/event-stream", model)

    def send(self, status, text, kind="application/json", model=None):
        self.send_response(status)
        headers = {"Content-Type": kind, "Content-Length": len(text.encode())} | (
            {"OpenAI-Model": model} if model else {}
        )
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(text.encode())


_TOO_LONG = {
    "_anthropic": "prompt is too long: 300000 tokens > 200000 maximum",
    "_gemini": "The input token count (2000000) exceeds the maximum number of tokens allowed (1048576).",
    "_chat": "This model's maximum context length is 128000 tokens. Your input exceeds the context window.",
}


def _error(api, status):
    kind = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error"}.get(status, "api_error")
    message = _TOO_LONG[api.__name__] if status == 400 else "Scripted failure"
    code = status if api is _gemini else "context_length_exceeded" if status == 400 else None
    return {"type": "error", "error": {"type": kind, "message": message, "code": code}}


def _anthropic(step, model, name, request):
    usage = {"input_tokens": INPUT, "output_tokens": 1}
    message = {
        "id": f"msg_{name}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [],
        "usage": usage,
    }
    yield {"type": "message_start", "message": message}
    blocks = [
        ({"type": "text", "text": ""}, {"type": "text_delta", "text": step.value if step.kind == "say" else "So."})
    ]
    if step.kind != "say":
        tool, given = _call(step, "Write", "file_path", "Bash")
        delta = {"type": "input_json_delta", "partial_json": json.dumps(given)}
        blocks.append(({"type": "tool_use", "id": f"toolu_{name}", "name": tool, "input": {}}, delta))
    for index, (block, delta) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    reason = "end_turn" if step.kind == "say" else "tool_use"
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": OUTPUT}}
    yield {"type": "message_stop"}


def _responses(step, model, name, request):
    yield {"type": "response.created", "response": {"id": name}}
    if step.kind == "full":
        error = {"code": "context_length_exceeded", "message": _TOO_LONG["_chat"]}
        yield {"type": "response.failed", "response": {"id": name, "error": error}}
        return
    if step.kind == "say":
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": step.value}]}
    else:
        script = step.value if step.kind == "run" else f"cat > {step.value} <<'END'\n{step.content}END"
        item = {
            "type": "function_call",
            "call_id": name,
            "name": "exec_command",
            "arguments": json.dumps({"cmd": script}),
        }
    yield {"type": "response.output_item.done", "item": item | {"id": f"item_{name}"}}
    usage = {"input_tokens": INPUT, "output_tokens": OUTPUT, "total_tokens": INPUT + OUTPUT}
    yield {"type": "response.completed", "response": {"id": name, "usage": usage}}


def _gemini(step, model, name, request):
    part = {"text": step.value}
    if step.kind != "say":
        tool, given = _call(step, "write_file", "file_path", "run_shell_command")
        part = {"functionCall": {"name": tool, "args": given}}
    usage = {"promptTokenCount": INPUT, "candidatesTokenCount": OUTPUT, "totalTokenCount": INPUT + OUTPUT}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    yield {"candidates": [candidate], "usageMetadata": usage, "modelVersion": model}


def _chat(step, model, name, request):
    delta = {"role": "assistant", "content": step.value}
    if step.kind != "say":
        tool, given = _call(step, "write", "filePath" if "filePath" in json.dumps(request["tools"]) else "path", "bash")
        call = {
            "index": 0,
            "id": f"call_{name}",
            "type": "function",
            "function": {"name": tool, "arguments": json.dumps(given)},
        }
        delta = {"role": "assistant", "tool_calls": [call]}
    chunk = {"id": name, "object": "chat.completion.chunk", "created": 1, "model": model}
    yield chunk | {"choices": [{"index": 0, "delta": delta}]}
    usage = {"prompt_tokens": INPUT, "completion_tokens": OUTPUT, "total_tokens": INPUT + OUTPUT}
    reason = "stop" if step.kind == "say" else "tool_calls"
    yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage}


def _call(step, writer, path_key, shell):
    if step.kind == "tool":
        return step.value, json.loads(step.content)
    if step.kind == "write":
        return writer, {path_key: step.value, "content": step.content}
    return shell, {"command": step.value, "description": "Run it"}


def settings(url):
    """Files for a scratch HOME, and variables. Retries are off where an agent allows that."""
    codex = f"""model_provider = "local"
check_for_update_on_startup = false
[analytics]
enabled = false
[model_providers.local]
name = "local"
base_url = "{url}/v1"
env_key = "LOCAL_API_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"""
    gemini = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "general": {"maxAttempts": 1, "enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
    }
    price = {"input": 1000, "output": 1000}  # dollars a million tokens
    model = {"id": "asked", "cost": price | {"cacheRead": 0, "cacheWrite": 0}}
    pi = {"baseUrl": f"{url}/v1", "api": "openai-completions", "apiKey": KEY, "models": [model]}
    opencode = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{url}/v1", "apiKey": KEY},
        "models": {"asked": {"cost": price}},
    }
    files = {
        ".codex/config.toml": codex,
        ".gemini/settings.json": json.dumps(gemini),
        ".pi/agent/models.json": json.dumps({"providers": {"local": pi}}),
        ".pi/agent/settings.json": json.dumps({"retry": {"enabled": False}}),
    }
    variables = {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",
        "LOCAL_API_KEY": KEY,
        "GEMINI_API_KEY": KEY,
        "GOOGLE_GEMINI_BASE_URL": url,
        "OPENCODE_CONFIG_CONTENT": json.dumps({"provider": {"local": opencode}, "model": MODELS["opencode"]}),
        "PI_OFFLINE": "1",
    }
    off = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
    return files, variables | {f"OPENCODE_DISABLE_{name}": "1" for name in off}
