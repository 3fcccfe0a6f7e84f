"""A stand-in for the few routes of GitHub's REST API that gitloop uses, on a socket that the real `gh` talks to.

Its routes, fields and statuses are those of GitHub's published OpenAPI description.
"""

import json
import re
import socketserver
import threading
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlsplit

TOKEN = "only-for-this-test"
PAGE = 2  # a server may give fewer than `per_page` asks for


class GitHub(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True

    def __init__(self, path, origin):
        super().__init__(str(path), _Handler)
        self.origin, self.pulls, self.comments = origin, [], []
        self.troubles = []  # the next answers: a status, a body and headers
        self.user = {"login": "owner", "type": "User"}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def answer(self, method, path, query, body):
        route = f"{method} {re.sub(r'/[0-9]+', '/N', path.removeprefix('/repos/owner/shop'))}"
        number = int(next(iter(re.findall(r"\d+", path)), 0))
        if len(body.get("body", "")) > 65536:
            return 422, {"message": "Validation Failed", "errors": [{"code": "custom", "message": "body is too long"}]}
        match route:
            case "GET /user" if self.user["type"] == "Bot":
                return 403, {"message": "Resource not accessible by integration"}
            case "GET /user":
                return 200, self.user
            case "GET /pulls":
                chosen = (each for each in self.pulls if query.get("head") in (None, each["head"]["label"]))
                return 200, [self._pull(each) for each in chosen if each["state"] == query.get("state", "open")]
            case "POST /pulls":
                return self._open(body)
            case "GET /pulls/N" | "PATCH /pulls/N" if number <= len(self.pulls):
                self.pulls[number - 1] |= body
                return 200, self._pull(self.pulls[number - 1])
            case "GET /issues/N/comments":
                return 200, self.comments
            case "POST /issues/N/comments":
                made = {"id": len(self.comments) + 1, "html_url": "https://github.com/owner/shop/pull/1#issuecomment"}
                self.comments.append(made | {"user": self.user, "body": body["body"]})
                return 201, self.comments[-1]
            case "PATCH /issues/comments/N":
                self.comments[number - 1] |= body
                return 200, self.comments[number - 1]
        return 404, {"message": "Not Found"}

    def _open(self, body):
        if any((each["head"]["ref"], each["state"]) == (body["head"], "open") for each in self.pulls):
            return 422, {"message": "Validation Failed", "errors": [{"message": "A pull request already exists"}]}
        number = len(self.pulls) + 1
        ends = {end: {"ref": body[end], "label": f"owner:{body[end]}", "repo": {"id": 1}} for end in ("head", "base")}
        made = {"number": number, "html_url": f"https://github.com/owner/shop/pull/{number}", "state": "open"}
        self.pulls.append(body | made | ends | {"merged_at": None})
        return 201, self._pull(self.pulls[-1])

    def _pull(self, pull):
        return pull | {end: pull[end] | {"sha": self.origin.rev(pull[end]["ref"])} for end in ("head", "base")}


class _Handler(BaseHTTPRequestHandler):
    def _body(self):
        if not self.headers["Transfer-Encoding"]:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def respond(self):
        url = urlsplit(self.path)
        query, headers = dict(parse_qsl(url.query)), {}
        sent = json.loads(self._body() or "{}")
        if self.headers["Authorization"] != f"token {TOKEN}":
            status, body = 401, {"message": "Bad credentials"}
        elif self.server.troubles:
            status, body, headers = self.server.troubles.pop(0)
        else:
            status, body = self.server.answer(self.command, url.path, query, sent)
        if isinstance(body, list):
            end = int(query.get("page", 1)) * PAGE
            headers = {"Link": f'<https://api.github.com{url.path}?page=2>; rel="next"'} if end < len(body) else {}
            body = body[end - PAGE : end]
        data = json.dumps(body).encode()
        self.send_response_only(status)
        for name, value in ({"Content-Type": "application/json", "Content-Length": len(data)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PATCH = respond
