"""The routes."""

import hashlib
import threading
from collections.abc import Awaitable, Callable
from datetime import datetime
from importlib.resources import files
from typing import Any, get_type_hints

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from gitloop import progress
from gitloop.display import pages
from gitloop.display.receipts import spending
from gitloop.display.text import counted, duration, envelope, one_line, printable
from gitloop.errors import LoopError, UsageError
from gitloop.git.repo import Repo
from gitloop.policy import commands
from gitloop.runs.state.overview import overview
from gitloop.web import api
from gitloop.web.board import Board, Moved, Query
from gitloop.web.guard import Guard, Keys

_LARGEST_BODY = 1_000_000
_STATUSES = {1: 409, 2: 400, 3: 503}
Endpoint = Callable[[Request], Awaitable[Response]]


class _Warnings(progress.Listener, threading.local):
    """Those of the request that this thread is working on."""

    def __init__(self) -> None:
        self.heard: dict[str, None] = {}

    def warn(self, text: str) -> None:
        self.heard[text] = None


class _Site:
    def __init__(self, repo: Repo, target: str, keys: Keys) -> None:
        self.repo = repo
        self.target = target
        self.keys = keys
        self.board = Board(repo, target)
        self.warnings = _Warnings()
        self.templates = pages.templates("gitloop.web")
        self.templates.filters |= {"clock": _clock, "duration": duration, "one_line": one_line}
        self.templates.filters |= {"counted": counted, "spending": spending, "command": commands.text}
        progress.listen(self.warnings)

    def page(self, name: str, gather: Callable[..., dict[str, Any]]) -> Callable[[Request], Response]:
        def render(request: Request) -> Response:
            self.warnings.heard = {}
            template = name
            status = 200
            with self.board.lock:
                try:
                    if "\0" in request.scope["path"]:
                        raise UsageError("bad-usage", "No name has a NUL in it.")
                    query = Query(request.query_params.get("q", ""), request.query_params.get("file", ""))
                    values = self.board.heading() | gather(query, **request.path_params)
                except Moved as moved:
                    return RedirectResponse(moved.url, 303)
                except LoopError as error:
                    values = {"project": self.board.project, "target": self.target, "tip": "", "error": error}
                    template = "error.html"
                    status = 503 if error.status == 3 else 404
                html = self.templates.get_template(template).render(**values, warnings=list(self.warnings.heard))
            body = printable(html).encode()
            tag = f'"{hashlib.sha256(body).hexdigest()[:32]}"'
            if status == 200 and request.headers.get("if-none-match") == tag:
                answer = self.keys.answer(b"", "text/html", 304)
            else:
                answer = self.keys.answer(body, "text/html", status)
            answer.headers["ETag"] = tag
            return answer

        return render

    def file(self, body: bytes, kind: str) -> Callable[[Request], Response]:
        return lambda _: self.keys.answer(body, kind)

    def call(self, name: str, action: Callable[[Repo], object]) -> Response:
        """With a repository of its own, since libgit2's handles are for one thread at a time."""
        self.warnings.heard = {}

        def answer(status: int, data: object, error: dict[str, str] | None, next_steps: list[str]) -> Response:
            body = envelope(name, data, error, list(self.warnings.heard), next_steps)
            return self.keys.answer(body, "application/json", status)

        try:
            data = action(self.repo.again())
        except LoopError as error:
            return answer(_STATUSES[error.status], {}, {"code": error.code, "message": error.message}, error.next)
        except OSError as error:
            return answer(503, {}, {"code": "os-error", "message": str(error)}, ["git loop doctor"])
        return answer(200, data, None, [])

    def status(self, _: Request) -> Response:
        return self.call("status", lambda repo: overview(repo, self.target))

    def control(self, action: Callable[[Repo, Any], object]) -> Endpoint:
        kind = get_type_hints(action)["body"]

        def decoded(body: bytes) -> object:
            try:
                found = msgspec.json.decode(body or b"{}", type=kind)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                raise UsageError("bad-usage", f"That body can't be used: {error}") from None
            return msgspec.structs.replace(found, target=found.target or self.target) if kind is api.Start else found

        async def endpoint(request: Request) -> Response:
            body = b""
            async for chunk in request.stream():
                body += chunk
                if len(body) > _LARGEST_BODY:
                    return self.keys.refusal(request, 413, "too-large", "A body may have at most 1 MB.")
            return await run_in_threadpool(self.call, action.__name__, lambda repo: action(repo, decoded(body)))

        return endpoint

    def on_error(self, request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            return self.keys.refusal(request, error.status_code, "bad-usage", f"{error.detail}.")
        return self.keys.refusal(request, 500, "bug", f"This is a bug in gitloop ({type(error).__name__}: {error}).")


def _clock(at: str) -> str:
    """The reader is at this machine."""
    try:
        moment = datetime.fromisoformat(at).astimezone()
    except (ValueError, OverflowError):
        return at
    return moment.strftime("%H:%M:%S" if moment.date() == datetime.now().date() else "%Y-%m-%d %H:%M")


def application(repo: Repo, target: str, port: int, token: str) -> Starlette:
    site = _Site(repo, target, Keys(port, token))
    board = site.board
    own = files("gitloop.web") / "static"
    style = (files("gitloop.display") / "templates/page.css").read_bytes() + (own / "app.css").read_bytes()
    routes = [
        Route("/", site.page("overview.html", board.overview)),
        Route("/runs", site.page("runs.html", board.every_run)),
        Route("/runs/{run}", site.page("runs.html", board.run)),
        Route("/changes/{name:path}", site.page("change.html", board.change)),
        Route("/runs/{run}/{task}", site.page("task.html", board.task)),
        Route("/landings", site.page("landings.html", board.landings)),
        Route("/landings/from/{commit}", site.page("landings.html", board.landings)),
        Route("/landings/{commit:path}", site.page("landing.html", board.landing)),
        Route("/ledger", site.page("ledger.html", board.ledger)),
        Route("/app.css", site.file(style, "text/css")),
        Route("/app.js", site.file((own / "app.js").read_bytes(), "text/javascript")),
        Route("/status", site.status),
        *(Route(f"/{each.__name__}", site.control(each), methods=["POST"]) for each in api.CONTROLS),
    ]
    handlers: dict[Any, Any] = dict.fromkeys((HTTPException, Exception), site.on_error)
    app = Starlette(routes=routes, middleware=[Middleware(Guard, site.keys)], exception_handlers=handlers)
    app.router.redirect_slashes = False
    return app
