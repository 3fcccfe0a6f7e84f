"""Start a dashboard, and ask it."""

import json
from http.client import HTTPConnection
from urllib.parse import urlsplit

from harness import GITLOOP, Ran


class Server:
    def __init__(self, url, process=None):
        self.url, self.process = url, process
        self.port, self.token = urlsplit(url).port, url.partition("token=")[2]

    @classmethod
    def start(cls, repo, program=GITLOOP):
        process = repo.launch([program, "serve", "--json"])
        return cls(json.loads(process.stdout.readline())["data"]["url"], process)

    def ask(self, method, path, body=None, **headers):
        headers = {
            name: value for name, value in ({"Authorization": f"Bearer {self.token}"} | headers).items() if value
        }
        connection = HTTPConnection("127.0.0.1", self.port, timeout=120)
        connection.request(method, path, body, headers)
        reply = connection.getresponse()
        ran = Ran(reply.status, reply.read().decode(), "")
        self.headers = reply.headers
        connection.close()
        assert self.token not in ran.out, ran.out
        assert ran.status != 500, ran.out
        return ran

    def get(self, path, **headers):
        return self.ask("GET", path, **headers)

    def post(self, route, **body):
        return self.ask("POST", f"/{route}", json.dumps(body))
