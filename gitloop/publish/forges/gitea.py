"""Gitea and Forgejo, through their API."""

import os
from base64 import b64encode
from functools import cached_property
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from gitloop.git.cli import Git
from gitloop.publish.forges import tokens
from gitloop.publish.forges.interface import ForgeError
from gitloop.publish.forges.rest import Forge
from gitloop.publish.forges.transport import Answer, Server

_VARIABLES = ("GITEA_TOKEN", "FORGEJO_TOKEN")


class _Project(Struct):
    has_pull_requests: bool = True


class Gitea(Forge):
    page_size = {"limit": 50}

    def __init__(self, git: Git, site: str, project: str, timeout: float) -> None:
        """`site` is its web address, which may hold a login as a remote's URL does."""
        self._url = urlsplit(site)
        super().__init__(self._url.netloc.rpartition("@")[2], project, timeout)
        self._git = git
        self._site = self._url._replace(netloc=self.host).geturl().rstrip("/")

    def is_there(self) -> bool:
        """Asked without a login, which must go to no other kind of server."""
        answer = self._request("GET", "version", None, None)
        if answer.status >= 500:
            raise ForgeError("forge-failed", f"{self.host} answered {answer.status}.")
        signs = (b'{"version"', b"/api/swagger", b"Only signed in user")
        return answer.headers.get("content-type", "").startswith("application/json") and any(
            sign in answer.body for sign in signs
        )

    def send(self, method: str, path: str, body: bytes | None) -> Answer:
        if not self._authorization:
            raise self.login_error("there is no login for it")
        return self._request(method, path, body, self._authorization)

    def may_lag_behind_a_push(self, path: str, answer: Answer) -> bool:
        """After its first push a project counts as empty for a moment, and an empty one has no pull requests."""
        if answer.status != 404 or not urlsplit(path).path.endswith("/pulls"):
            return False
        project = self._read(self.send("GET", self._root, None), _Project)  # raises if the login can't see it
        if not project.has_pull_requests:
            settings = f"{self._site}/{self.project}/settings"
            raise ForgeError("forge-failed", f"{self.project} has pull requests switched off. See {settings}")
        return True

    def _request(self, method: str, path: str, body: bytes | None, authorization: str | None) -> Answer:
        return Server(self.host, self._site, self.timeout).request(method, f"api/v1/{path}", body, authorization)

    @cached_property
    def _authorization(self) -> str | None:
        own = (os.environ.get(name, "").strip() for name in _VARIABLES if tokens.is_for(name, self._site, os.environ))
        token = next(filter(None, own), None)
        if token:
            return f"token {token}" if token.isascii() and token.isprintable() else None
        login = unquote(self._url.netloc.rpartition("@")[0])
        login = login if ":" in login else self._login_from_git()
        return f"Basic {b64encode(os.fsencode(login)).decode()}" if login else None

    def _login_from_git(self) -> str:
        git = self._git.using(GIT_TERMINAL_PROMPT="0", GIT_ASKPASS="", GCM_INTERACTIVE="never")
        asked = os.fsencode(f"url={self._url.geturl().rstrip('/')}/{self.project}.git\n\n")
        told = dict(
            line.partition("=")[::2] for line in git.text("credential", "fill", input=asked, check=False).splitlines()
        )
        return f"{told['username']}:{told['password']}" if "username" in told and "password" in told else ""

    def login_error(self, said: str) -> ForgeError:
        advice = tokens.advice(_VARIABLES, self._site, self._site, os.environ) or (
            f" Set GITEA_INSTANCE_URL to {self._site}, and put a token in GITEA_TOKEN that may write to repositories "
            f"and issues, and read its user. You can make one at {self._site}/user/settings/applications"
        )
        return ForgeError("forge-login", f"{self.host} refused: {said}.{advice}")
