"""Every request to a forge goes through here, so that a login reaches only the server that it is for."""

from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from gitloop.publish.forges.interface import ForgeError
from gitloop.publish.forges.tokens import is_within

if TYPE_CHECKING:
    import httpx

_MOST_REDIRECTS = 5
_CONNECTION_TRIES = 2  # nothing has been sent by then, so any request may be repeated
_SHORTEST_SECRET = 8  # a shorter one may be a word of any message


class Answer(NamedTuple):
    status: int
    headers: dict[str, str]  # by names in lower case
    body: bytes


class Server(NamedTuple):
    name: str  # for messages
    site: str  # no request leaves it
    timeout: float
    unix_socket: str = ""  # that takes plain HTTP in place of the network, as gh's `http_unix_socket` does

    def request(self, method: str, path: str, body: bytes | None, authorization: str | None) -> Answer:
        """A redirect is followed within the site, as for a renamed project. Any other is the answer."""
        import httpx

        try:
            site = httpx.URL(self.site)
            url = httpx.URL(f"{self.site}/{path}")
            with self._client(authorization) as client:
                for _ in range(_MOST_REDIRECTS):
                    sent_to = url.copy_with(scheme="http") if self.unix_socket else url
                    response = client.request(method, sent_to, content=body)
                    if not response.has_redirect_location or response.status_code == httpx.codes.SEE_OTHER:
                        break
                    url = url.join(response.headers["location"])
                    if not is_within(str(url), str(site)):
                        break
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError, ImportError) as error:  # the last, for SOCKS
            cause = _without_login(str(error), authorization)
            raise ForgeError("forge-failed", f"{self.name} can't be reached: {cause}") from None
        headers = {name: _without_login(value, authorization) for name, value in response.headers.items()}
        content = response.content if response.is_success else _without_login(response.text, authorization).encode()
        return Answer(response.status_code, headers, content)

    def _client(self, authorization: str | None) -> "httpx.Client":
        import ssl

        import httpx

        headers = {"Content-Type": "application/json", "Accept": "application/json", "User-Agent": "gitloop"}
        if authorization:
            headers["Authorization"] = authorization
        transport = httpx.HTTPTransport(
            verify=ssl.create_default_context(),  # the system's certificates, and not those that come with httpx
            proxy=None if self.unix_socket else _proxy_for(self.site),
            uds=self.unix_socket or None,
            retries=_CONNECTION_TRIES - 1,
        )
        timeout = httpx.Timeout(self.timeout, connect=self.timeout / _CONNECTION_TRIES)
        return httpx.Client(transport=transport, headers=headers, timeout=timeout)


def _proxy_for(site: str) -> str | None:
    """Left to itself, httpx fails on settings that are meant for other hosts or tools, such as a SOCKS `all_proxy`."""
    from urllib.request import getproxies, proxy_bypass

    parts = urlsplit(site)
    proxy = getproxies().get(parts.scheme)
    if not proxy or proxy_bypass(parts.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _without_login(text: str, authorization: str | None) -> str:
    """A server or a proxy may quote the request in its refusal."""
    secret = (authorization or "").partition(" ")[2]
    return text.replace(secret, "[redacted]") if len(secret) >= _SHORTEST_SECRET else text
