"""Every request to a forge goes through here, so that a login reaches only the server that it is for."""

import socket
from http.client import HTTPConnection, HTTPException, HTTPResponse
from typing import NamedTuple
from urllib.parse import urljoin
from urllib.request import AbstractHTTPHandler, HTTPHandler, HTTPSHandler, OpenerDirector, ProxyHandler, Request

from gitloop.publish.forges.interface import ForgeError
from gitloop.publish.forges.tokens import is_within

_MOST_REDIRECTS = 5


class Answer(NamedTuple):
    status: int
    headers: dict[str, str]  # by names in lower case
    body: bytes


class Server(NamedTuple):
    name: str  # for messages
    site: str  # no request leaves it
    timeout: float
    unix_socket: str = ""  # that stands in for the network

    def request(self, method: str, path: str, body: bytes | None, authorization: str | None) -> Answer:
        """A redirect is followed within the site, as for a renamed project. Any other is the answer."""
        headers = {"Content-Type": "application/json", "Accept": "application/json", "User-Agent": "gitloop"}
        if authorization:
            headers["Authorization"] = authorization
        url = f"{self.site}/{path}"
        try:
            for _ in range(_MOST_REDIRECTS):
                answer = self._send(Request(url, body, headers, method=method))
                if answer.status not in (301, 302, 307, 308) or "location" not in answer.headers:
                    break
                url = urljoin(url, answer.headers["location"])
                if not is_within(url, self.site):
                    break
        except (OSError, HTTPException, ValueError) as error:
            cause = getattr(error, "reason", error)
            raise ForgeError("forge-failed", f"{self.name} can't be reached: {cause}") from None
        return answer

    def _send(self, request: Request) -> Answer:
        opener = OpenerDirector()  # unlike urlopen, it follows no redirect by itself
        handlers = [_Socket(self.unix_socket)] if self.unix_socket else [ProxyHandler(), HTTPHandler(), HTTPSHandler()]
        for handler in handlers:
            opener.add_handler(handler)
        with opener.open(request, timeout=self.timeout) as response:
            headers = {name.lower(): value for name, value in response.headers.items()}
            return Answer(response.status, headers, response.read())


class _Socket(AbstractHTTPHandler):
    """Plain HTTP through a Unix socket, which is what gh's `http_unix_socket` asks for."""

    https_request = AbstractHTTPHandler.do_request_

    def __init__(self, path: str) -> None:
        super().__init__()
        self._path = path

    def https_open(self, request: Request) -> HTTPResponse:
        with socket.socket(socket.AF_UNIX) as own:
            own.settimeout(request.timeout)
            own.connect(self._path)
            connection = HTTPConnection(request.host)
            connection.sock = own
            connection.request(request.get_method(), request.selector, request.data, dict(request.header_items()))
            return connection.getresponse()
