"""What the REST APIs of GitHub and Gitea have in common, which is nearly all that gitloop uses."""

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import count
from typing import TypeVar
from urllib.parse import quote, urlencode

import msgspec

from gitloop import progress
from gitloop.checks.run.redact import Redactor
from gitloop.publish.forges.interface import Comment, ForgeError, NotFound, PullRequest
from gitloop.publish.forges.transport import Answer
from gitloop.records import encode

T = TypeVar("T")
_LONGEST_WAIT = 60  # seconds, for a rate limit
_MOST_WAITS = 2
_LONGEST_LAG = 10  # seconds, for a forge to take in a push


class User(msgspec.Struct):
    login: str
    type: str = ""


class _Repository(msgspec.Struct):
    id: int


class _End(msgspec.Struct):
    ref: str
    sha: str
    repo: _Repository | None = None


class _Pull(msgspec.Struct):
    number: int
    html_url: str
    state: str
    head: _End
    base: _End
    body: str | None = None
    merged_at: str | None = None

    def converted(self) -> PullRequest:
        return PullRequest(
            self.number,
            self.html_url,
            "merged" if self.merged_at else "open" if self.state == "open" else "closed",
            self.head.ref if self.head.repo == self.base.repo else None,
            self.head.sha,
            self.base.ref,
            self.body or "",
        )


class _Comment(msgspec.Struct):
    id: int
    html_url: str
    user: User | None = None
    body: str = ""


class Forge(ABC):
    """All that gitloop asks of a forge. Each method may raise `ForgeError`."""

    page_size: dict[str, int]

    def __init__(self, host: str, project: str, timeout: float) -> None:
        """`project` is OWNER/NAME, and `timeout` the seconds that one request may take."""
        self.host = host
        self.project = project
        self.timeout = timeout
        self._root = f"repos/{quote(project)}"

    @abstractmethod
    def send(self, method: str, path: str, body: bytes | None) -> Answer: ...

    @abstractmethod
    def login_error(self, said: str) -> ForgeError: ...

    @abstractmethod
    def may_lag_behind_a_push(self, path: str, answer: Answer) -> bool:
        """A forge takes in a push after `git push` has returned. Is this how it refuses until then?"""

    def branch_filter(self, branch: str) -> dict[str, str]:
        return {}

    def pull_request(self, number: int) -> PullRequest:
        return self._ask("GET", f"{self._root}/pulls/{number}", _Pull).converted()

    def open_pull_requests(self, branch: str | None = None) -> Iterator[PullRequest]:
        query = {"state": "open", **(self.branch_filter(branch) if branch else {})}
        every = (each.converted() for each in self._pages(f"{self._root}/pulls", query, _Pull))
        return (each for each in every if branch in (None, each.branch))

    def open(self, branch: str, target: str, title: str, description: str) -> PullRequest:
        wanted = {"head": branch, "base": target, "title": title, "body": description}
        return self._ask("POST", f"{self._root}/pulls", _Pull, wanted).converted()

    def describe(self, number: int, description: str) -> PullRequest:
        return self._ask("PATCH", f"{self._root}/pulls/{number}", _Pull, {"body": description}).converted()

    def own_comments(self, number: int) -> Iterator[Comment]:
        answer = self._answer("GET", "user", None)
        # A CI job's token may not ask who it is. It writes as a bot, or on Gitea as this user.
        is_a_job = answer.status in (401, 403, 404)
        me = "gitea-actions" if is_a_job else self._read(answer, User).login
        for each in self._pages(f"{self._root}/issues/{number}/comments", {}, _Comment):
            if each.user and (each.user.login == me or (is_a_job and each.user.type == "Bot")):
                yield Comment(each.id, each.html_url, each.body)

    def comment(self, number: int, text: str, replacing: Comment | None = None) -> Comment:
        method, path = ("PATCH", f"comments/{replacing.id}") if replacing else ("POST", f"{number}/comments")
        made = self._ask(method, f"{self._root}/issues/{path}", _Comment, {"body": text})
        return Comment(made.id, made.html_url, made.body)

    def _pages(self, path: str, query: dict[str, str], kind: type[T]) -> Iterator[T]:
        for page in count(1):
            answer = self._answer("GET", f"{path}?{urlencode({**query, **self.page_size, 'page': page})}", None)
            yield from self._read(answer, list[kind])  # type: ignore[valid-type]
            if 'rel="next"' not in answer.headers.get("link", ""):
                return

    def _ask(self, method: str, path: str, kind: type[T], body: object = None) -> T:
        return self._read(self._answer(method, path, None if body is None else encode(body)), kind)

    def _answer(self, method: str, path: str, body: bytes | None) -> Answer:
        deadline = time.monotonic() + min(_LONGEST_LAG, self.timeout)
        answer = self._within_rate_limit(method, path, body)
        has_waited = False
        while time.monotonic() <= deadline and self.may_lag_behind_a_push(path, answer):
            if not has_waited:
                progress.say(f"waiting for {self.host} to take in a recent push")
            has_waited = True
            time.sleep(1)
            answer = self._within_rate_limit(method, path, body)
        return answer

    def _within_rate_limit(self, method: str, path: str, body: bytes | None) -> Answer:
        answer = self.send(method, path, body)
        waits = 0
        while (seconds := _seconds_to_wait(answer)) is not None:
            if seconds > min(_LONGEST_WAIT, self.timeout) or waits == _MOST_WAITS:
                raise ForgeError("rate-limited", f"{self.host} asks to wait {seconds:.0f} s before the next request.")
            progress.say(f"{self.host} asks to wait {seconds:.0f} s")
            time.sleep(seconds)
            waits += 1
            answer = self.send(method, path, body)
        return answer

    def _read(self, answer: Answer, kind: type[T]) -> T:
        if answer.status in (401, 403):
            raise self.login_error(_said(answer))
        if 300 <= answer.status < 400:
            place = Redactor(os.environ).text(answer.headers.get("location", "").partition("?")[0])[:200]
            message = f"{self.host} redirects to {place or 'nowhere'}, where its login may not go."
            raise ForgeError("forge-failed", f"{message} If the project has moved, change its URL.", "git remote -v")
        if answer.status >= 400:
            hidden = " That may also mean that your login can't see it." if answer.status == 404 else ""
            message = f"{self.host} answered {answer.status} about {self.project}: {_said(answer)}.{hidden}"
            raise (NotFound if answer.status == 404 else ForgeError)("forge-failed", message)
        try:
            return msgspec.json.decode(answer.body, type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise ForgeError("forge-failed", f"The answer of {self.host} can't be read: {error}") from None


def _seconds_to_wait(answer: Answer) -> float | None:
    """As GitHub's docs prescribe. Gitea has no limits of its own, but a proxy before it may."""
    headers = answer.headers
    if answer.status not in (403, 429):
        return None
    if headers.get("retry-after", "").isdecimal():
        return int(headers["retry-after"])
    if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdecimal():
        return max(int(headers["x-ratelimit-reset"]) - time.time(), 1)
    return 60 if answer.status == 429 or b"rate limit" in answer.body else None


class _Refusal(msgspec.Struct):
    message: str = ""
    errors: list[object] | None = None


def reasons(answer: Answer) -> list[str]:
    """Why the forge says that it refused, such as "Validation Failed" and "head invalid"."""
    try:
        refusal = msgspec.json.decode(answer.body, type=_Refusal)
    except (msgspec.DecodeError, UnicodeDecodeError):  # such as a proxy's page
        return []
    return list(filter(None, [refusal.message, *map(_reason, refusal.errors or ())]))


def _reason(error: object) -> str:
    if not isinstance(error, dict):
        return str(error or "")
    return str(error.get("message") or " ".join(str(error[key]) for key in ("field", "code") if error.get(key)))


def _said(answer: Answer) -> str:
    return Redactor(os.environ).text("; ".join(reasons(answer)))[:500].rstrip(".") or "no reason given"
