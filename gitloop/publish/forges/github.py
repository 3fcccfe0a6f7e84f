"""GitHub, through `gh`. That has the user's login, so gitloop never sees a token."""

import os
import re
import subprocess

from gitloop.checks.redact import Redactor
from gitloop.errors import command
from gitloop.publish.forges.interface import ForgeError
from gitloop.publish.forges.rest import Answer, RestForge, reasons

_NOT_LOGGED_IN = 4  # gh's exit status


class GitHub(RestForge):
    page_size = {"per_page": 100}

    def send(self, method: str, path: str, body: bytes | None) -> Answer:
        argv = ["gh", "api", "--include", "--hostname", self.host, "--method", method, path]
        env = {name: value for name, value in os.environ.items() if name not in ("GH_FORCE_TTY", "CLICOLOR_FORCE")}
        try:
            done = subprocess.run(
                [*argv, *(["--input", "-"] if body else [])],
                input=body or b"",
                capture_output=True,
                timeout=self.patience,
                env=env | {"GH_NO_UPDATE_NOTIFIER": "1"},
            )
        except FileNotFoundError:
            message = f"{self.host} is reached through GitHub's `gh`, which is not on PATH. Install it, and log in."
            raise ForgeError("forge-login", message, self._login) from None
        except subprocess.TimeoutExpired:
            raise ForgeError("forge-failed", f"{self.host} did not answer in {self.patience:.0f} s.") from None
        head, *rest = re.split(rb"\r?\n\r?\n", done.stdout, maxsplit=1)
        first, *lines = head.decode(errors="replace").splitlines() or [""]
        status = re.match(r"HTTP/\S+ (\d+)", first)
        if status:
            headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
            return Answer(int(status[1]), headers, b"".join(rest))
        said = Redactor(os.environ).text(" ".join(done.stderr.decode(errors="replace").split()))[:500]
        if done.returncode == _NOT_LOGGED_IN:
            raise self.login_error("gh is not logged in")
        raise ForgeError("forge-failed", f"{self.host} can't be reached: {said}")

    @property
    def _login(self) -> str:
        return command("gh", "auth", "status", "--hostname", self.host)

    def login_error(self, said: str) -> ForgeError:
        return ForgeError("forge-login", f"{self.host} refused: {said}. `gh auth login` logs you in.", self._login)

    def may_lag_behind_a_push(self, path: str, answer: Answer) -> bool:
        return answer.status == 422 and "head invalid" in reasons(answer)

    def branch_filter(self, branch: str) -> dict[str, str]:
        return {"head": f"{self.project.partition('/')[0]}:{branch}"}
