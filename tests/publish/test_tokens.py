"""A forge's token goes only to the server that the user has tied it to."""

import json
import socketserver
import tempfile
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler

import pytest

TOKEN = "only-for-this-test"


class Recorder(BaseHTTPRequestHandler):
    """It says that it is a Gitea, follows its server's `redirects`, and refuses the rest."""

    def do_GET(self):
        if TOKEN in self.headers.get("Authorization", ""):
            self.server.got_token.append(self.headers["Host"] + self.path.partition("?")[0])
        is_version = self.path.endswith("/version")
        location = None if is_version or not self.server.redirects else self.server.redirects.pop(0)
        body = json.dumps({"version": "1"} if is_version else {"message": "Refused"}).encode()
        self.send_response_only(200 if is_version else 307 if location else 401)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(body),
            "Location": location,
        }.items():
            if value:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def serve():
    with ExitStack() as stack:

        def start(kind=socketserver.TCPServer, address=("127.0.0.1", 0)):
            server = stack.enter_context(kind(address, Recorder))
            server.got_token, server.redirects = [], []
            server.url = f"http://127.0.0.1:{server.server_address[1]}"
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield start


@pytest.fixture
def propose(repo, clone):
    """As if the remote were at this site. git itself goes on using the bare origin."""
    repo.branch("cart", {"cart.txt": "x"})

    def run(site, **env):
        repo.git("config", f"url.{repo.path.parent}/origin.git.insteadOf", f"{site}/owner/shop.git")
        repo.git("remote", "set-url", "origin", f"{site}/owner/shop.git")
        return repo.loop("propose", "cart", **env)

    return run


@pytest.fixture
def github(repo, home, needs, serve):
    """Whatever the host, requests go to this socket."""
    needs("gh")
    with tempfile.TemporaryDirectory() as folder:
        home.write({"home/.config/gh/config.yml": f'version: "1"\nhttp_unix_socket: {folder}/socket\n'})
        repo.env |= {"GH_TELEMETRY": "0", "DO_NOT_TRACK": "1"}
        repo.git("config", "loop.forge", "github")
        yield serve(socketserver.UnixStreamServer, f"{folder}/socket")


@pytest.mark.parametrize("variable", ["GITEA_TOKEN", "FORGEJO_TOKEN"])
def test_a_gitea_gets_the_token_only_after_the_command_that_the_refusal_gives(propose, serve, variable):
    gitea = serve()
    refused = propose(gitea.url, **{variable: TOKEN})
    assert (refused.verdict, gitea.got_token) == (("deferred", "forge-login", 3), [])
    assert "export" not in " ".join(refused.json["next"])
    name, _, value = refused.result["message"].partition("export ")[2].partition("=")
    for other in (serve().url, gitea.url.replace("http:", "https:"), f"{gitea.url}/other", f"{gitea.url}x"):
        propose(gitea.url, **{variable: TOKEN, name: other})
    propose(gitea.url, **{variable: TOKEN, "GITHUB_SERVER_URL": gitea.url})
    assert gitea.got_token == []
    for tie in ({name: value}, {name: f"{value}/"}, {"GITEA_ACTIONS": "true", "GITHUB_SERVER_URL": gitea.url}):
        propose(gitea.url, **{variable: TOKEN}, **tie)
    assert len(gitea.got_token) == 3


def test_giteas_token_follows_a_redirect_only_within_its_server(propose, serve):
    gitea, other = serve(), serve()
    gitea.redirects = ["/api/v1/renamed", f"{other.url}/api/v1/moved"]
    ran = propose(gitea.url, GITEA_TOKEN=TOKEN, GITEA_INSTANCE_URL=gitea.url)
    assert ([each.rpartition("/")[2] for each in gitea.got_token], other.got_token) == (["pulls", "renamed"], [])
    assert f"redirects to {other.url}" in ran.result["message"]


@pytest.mark.parametrize(
    ("host", "variable"), [("code.test", "GH_ENTERPRISE_TOKEN"), ("other.ghe.com", "GH_TOKEN")], ids=["own", "hosted"]
)
def test_a_github_gets_the_token_only_if_it_is_named(propose, github, host, variable):
    for tie in ({}, {"GH_HOST": "mine.test"}):
        refused = propose(f"https://{host}", **{variable: TOKEN}, **tie)
        assert (refused.result["code"], github.got_token) == ("forge-login", [])
        assert f"export GH_HOST={host}" in refused.result["message"]
    propose(f"https://{host}", **{variable: TOKEN}, GH_HOST=host)
    assert len(github.got_token) == 1


def test_the_token_of_another_servers_job_does_not_go_to_github_com(propose, github):
    propose("https://github.com", GITHUB_TOKEN=TOKEN, GITHUB_SERVER_URL="https://code.test")
    assert github.got_token == []
    propose("https://github.com", GITHUB_TOKEN=TOKEN, GITHUB_SERVER_URL="https://github.com")
    assert github.got_token == ["api.github.com/repos/owner/shop/pulls"]


@pytest.mark.parametrize("elsewhere", ["https://other.test", "https://code.test:8443", "http://code.test"])
def test_githubs_token_follows_a_redirect_only_within_its_server(propose, github, elsewhere):
    github.redirects = ["https://code.test/api/v3/renamed", f"{elsewhere}/api/v3/a", f"{elsewhere}/api/v3/b"]
    ran = propose("https://code.test", GH_ENTERPRISE_TOKEN=TOKEN, GH_HOST="code.test")
    assert github.got_token == ["code.test/api/v3/repos/owner/shop/pulls", "code.test/api/v3/renamed"]
    assert ran.verdict == ("deferred", "forge-failed", 3)
