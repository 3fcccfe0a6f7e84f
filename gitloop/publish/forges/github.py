"""GitHub, with the login that `gh` has. gh doesn't send the requests, since its token would follow redirects."""

import os
import subprocess
from functools import cached_property

from gitloop.errors import command
from gitloop.git.cli import FORGE_TOKENS
from gitloop.publish.forges import tokens
from gitloop.publish.forges.interface import ForgeError
from gitloop.publish.forges.rest import Forge, reasons
from gitloop.publish.forges.transport import Answer, Server


class GitHub(Forge):
    page_size = {"per_page": 100}

    def send(self, method: str, path: str, body: bytes | None) -> Answer:
        return self._server.request(method, path, body, f"token {self._token}")

    @property
    def _is_hosted_by_github(self) -> bool:
        return self.host == "github.com" or self.host.endswith(".ghe.com")

    @property
    def _variables(self) -> tuple[str, ...]:
        """Those that gh reads for this host."""
        if self._is_hosted_by_github:
            return "GH_TOKEN", "GITHUB_TOKEN"
        return "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"

    @cached_property
    def _server(self) -> Server:
        site = f"https://api.{self.host}" if self._is_hosted_by_github else f"https://{self.host}/api/v3"
        return Server(self.host, site, self.timeout, self._gh("config", "get", "http_unix_socket"))

    @cached_property
    def _token(self) -> str:
        token = self._gh("auth", "token", "--hostname", self.host)
        if not (token and token.isascii() and token.isprintable()):
            raise self.login_error("gh is not logged in")
        return token

    def _gh(self, *args: str) -> str:
        """Empty if it fails. gh would take a variable's token for any host, so it sees only those for this one."""
        env = {
            name: value
            for name, value in os.environ.items()
            if name not in FORGE_TOKENS or tokens.is_for(name, self.host, os.environ)
        }
        env["GH_NO_UPDATE_NOTIFIER"] = "1"
        try:
            done = subprocess.run(["gh", *args], input=b"", capture_output=True, timeout=self.timeout, env=env)
        except FileNotFoundError:
            message = (
                f"The login for {self.host} comes from GitHub's `gh`, which is not on PATH. Install it, and log in."
            )
            raise ForgeError("forge-login", message, self._login) from None
        except subprocess.TimeoutExpired:
            raise ForgeError("forge-failed", f"gh did not answer in {self.timeout:.0f} s.", self._login) from None
        return "" if done.returncode else os.fsdecode(done.stdout).strip()

    @property
    def _login(self) -> str:
        """`gh auth status` would send a variable's token to the host."""
        return command("gh", "auth", "login", "--help")

    def login_error(self, said: str) -> ForgeError:
        login = command("gh", "auth", "login", "--hostname", self.host)
        advice = tokens.advice(self._variables, self.host, self.host, os.environ)
        return ForgeError("forge-login", f"{self.host} refused: {said}. `{login}` logs you in.{advice}", self._login)

    def may_lag_behind_a_push(self, path: str, answer: Answer) -> bool:
        return answer.status == 422 and "head invalid" in reasons(answer)

    def branch_filter(self, branch: str) -> dict[str, str]:
        return {"head": f"{self.project.partition('/')[0]}:{branch}"}
