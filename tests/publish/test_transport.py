"""How a request reaches a forge: proxies, certificates, and what an error may tell."""

import os
import socketserver
import ssl
import threading
from contextlib import ExitStack

import pytest
from ledgers import opened

from gitloop.publish.forges.choose import forge_of
from gitloop.publish.forges.interface import ForgeError
from gitloop.publish.forges.transport import Server

TOKEN = "only-for-this-test"
FINE = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"


class Replier(socketserver.StreamRequestHandler):
    def handle(self):
        head = b"".join(iter(lambda: self.rfile.readline().lstrip(b"\r\n"), b""))
        self.server.heard.append(head.decode())
        self.wfile.write(self.server.reply.encode())


@pytest.fixture
def serve(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)
    with ExitStack() as stack:

        def start(reply=FINE, tls=None):
            server = stack.enter_context(socketserver.TCPServer(("127.0.0.1", 0), Replier))
            server.reply, server.heard, server.address = reply, [], f"127.0.0.1:{server.server_address[1]}"
            if tls:
                server.socket = tls.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield start


def ask(server, scheme="http"):
    return Server("forge", f"{scheme}://{server.address}", 10).request("GET", "user", None, f"token {TOKEN}")


@pytest.mark.parametrize("scheme", ["http://", ""])
def test_a_proxy_is_used_unless_the_host_is_exempt(serve, monkeypatch, scheme):
    forge, proxy = serve(), serve()
    monkeypatch.setenv("http_proxy", scheme + proxy.address)
    monkeypatch.setenv("all_proxy", f"socks5://{proxy.address}")
    assert ask(forge).status == 200
    monkeypatch.setenv("no_proxy", "fd00::/8,127.0.0.1")
    assert ask(forge).status == 200
    assert [each.split()[1] for each in proxy.heard + forge.heard] == [f"http://{forge.address}/user", "/user"]


def test_a_proxy_for_https_is_asked_for_a_tunnel_and_sees_no_token(serve, monkeypatch):
    forge, proxy = serve(), serve("HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
    monkeypatch.setenv("https_proxy", f"http://me:proxy-password@{proxy.address}")
    with pytest.raises(ForgeError, match="403") as refused:
        ask(forge, "https")
    (heard,) = proxy.heard
    assert heard.startswith(f"CONNECT {forge.address} ")
    assert "Proxy-Authorization: Basic" in heard
    assert TOKEN not in heard
    assert "proxy-password" not in refused.value.message


def test_a_certificate_is_trusted_only_once_it_is_named(serve, home, needs, monkeypatch):
    needs("openssl")
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem"
    home.sh(f"openssl req -x509 {key} -out cert.pem -subj /CN=forge -addext subjectAltName=IP:127.0.0.1")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(home.path / "cert.pem", home.path / "key.pem")
    forge = serve(tls=tls)
    with pytest.raises(ForgeError, match="CERTIFICATE_VERIFY_FAILED"):
        ask(forge, "https")
    assert forge.heard == []
    monkeypatch.setenv("SSL_CERT_FILE", str(home.path / "cert.pem"))
    assert ask(forge, "https").status == 200


def test_a_server_that_quotes_the_token_does_not_get_it_into_a_message(serve):
    refusing = serve(f"HTTP/1.1 401 No\r\nLocation: /{TOKEN}\r\nConnection: close\r\n\r\n{TOKEN} is wrong")
    answer = ask(refusing)
    assert (answer.headers["location"], answer.body) == ("/[redacted]", b"[redacted] is wrong")
    with pytest.raises(ForgeError, match="redacted") as failed:
        ask(serve(f"What is {TOKEN}?\r\n\r\n"))
    assert TOKEN not in failed.value.message


def test_a_server_that_is_down_is_not_taken_for_one_that_is_no_forge(serve, repo):
    down = serve("HTTP/1.1 503 Down\r\nContent-Length: 0\r\n\r\n")
    repo.git("remote", "add", "origin", f"http://{down.address}/shop/cart.git")
    with pytest.raises(ForgeError, match="answered 503"):
        forge_of(opened(repo), "origin")
