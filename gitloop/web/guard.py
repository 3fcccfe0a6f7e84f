"""Who may ask, and what every answer must keep to."""

import hmac

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from gitloop.display.text import envelope

_POLICY = "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src data:; connect-src 'self'"
_HEADERS = {
    "Content-Security-Policy": f"{_POLICY}; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Keys:
    """A browser sends a cookie to every port of a host, a worker's own server included. So the cookie only reads."""

    def __init__(self, port: int, token: str) -> None:
        self.token = token
        self.cookie = f"gitloop-{port}"
        self.for_reading = hmac.new(token.encode(), b"read", "sha256").hexdigest()
        self.hosts = (f"127.0.0.1:{port}", f"localhost:{port}")

    def answer(self, body: bytes, kind: str, status: int = 200) -> Response:
        """A worker may have printed the token, or committed it."""
        return Response(body.replace(self.token.encode(), b"[redacted]"), status, _HEADERS, kind)

    def refusal(self, request: Request, status: int, code: str, message: str) -> Response:
        if "text/html" in request.headers.get("accept", ""):
            return self.answer(message.encode(errors="replace"), "text/plain", status)
        error = {"code": code, "message": message}
        return self.answer(envelope(request.scope["path"][1:], {}, error, [], []), "application/json", status)


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


class Guard:
    def __init__(self, app: ASGIApp, keys: Keys) -> None:
        self.app = app
        self.keys = keys

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        instead = self._instead(Request(scope)) if scope["type"] == "http" else None
        await (instead or self.app)(scope, receive, send)

    def _instead(self, request: Request) -> Response | None:
        keys, headers = self.keys, request.headers
        host = headers.get("host", "").lower()
        reads = request.method in ("GET", "HEAD")
        if host not in keys.hosts or headers.get("origin", f"http://{host}") != f"http://{host}":
            return keys.refusal(request, 403, "foreign-origin", "This dashboard answers only to its own address.")
        if reads and request.scope["path"] == "/" and _same(request.query_params.get("token", ""), keys.token):
            # The page takes the token from the fragment into storage that is this port's alone, for its buttons.
            onward = RedirectResponse(f"/#token={keys.token}", 303, _HEADERS)
            onward.set_cookie(keys.cookie, keys.for_reading, httponly=True)
            return onward
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and _same(given.strip(), keys.token):
            return None
        if reads and _same(request.cookies.get(keys.cookie, ""), keys.for_reading):
            return None
        message = (
            "This needs the dashboard's token. To get a link that has it, run this in the repository: git loop serve\n"
            "That prints the link also while the dashboard is running. A script sends the token as a bearer header."
        )
        refusal = keys.refusal(request, 401, "no-token", message)
        refusal.headers["WWW-Authenticate"] = "Bearer"
        return refusal
