"""The coordinator's side of a Dask cluster. Dask places each request, and runs it again if its node dies."""

import asyncio
import logging
import pickle
import queue
import re
import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import dask.config
from distributed import Client, KilledWorker

from gitloop import __version__, progress
from gitloop.errors import Blocked, UsageError, command, listing
from gitloop.execution.job import ReadyIsolation
from gitloop.execution.node import Answer, NodeRequest
from gitloop.execution.site import UNREACHABLE, Need, validate_address
from gitloop.git import packs
from gitloop.git.repo import Repo
from gitloop.policy.isolation import Resources
from gitloop.process import signals
from gitloop.records import digest, new_id

_TIMEOUT = 10.0
_LONG_TIMEOUT = 60.0
_POLL_EVERY = 0.5
_failed: dict[str, tuple[float, Blocked]] = {}
dask.config.update_defaults({"distributed": {"comm": {"timeouts": {"connect": _TIMEOUT}}}})


def _unreachable(address: str, cause: str) -> Blocked:
    message = f"the cluster at {address} {cause}. Nothing is lost: bring it back, or work here with --cluster local"
    error = Blocked(UNREACHABLE, message, "git loop doctor")
    _failed[address] = time.monotonic(), error
    return error


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    """For one request, because its threads would not survive a fork."""
    validate_address(address)
    if address in _failed and time.monotonic() - _failed[address][0] < _TIMEOUT:
        raise _failed[address][1]  # or each change in the queue would wait for the same silence
    for name in ("distributed", "distributed.client", "tornado", "asyncio"):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    with dask.config.set({"distributed.comm.offload": False}):
        try:
            client = Client(address, set_as_default=False, name="gitloop")
        except (OSError, RuntimeError) as error:
            cause = re.sub(r"^in <.*?>: ", "", str(error.__cause__ or "") or str(error))
            raise _unreachable(address, f"can't be reached ({cause})") from None
        except (ValueError, TypeError) as error:
            message = (
                f"Dask's settings here don't fit {address} ({error}). TLS is set in ~/.config/dask/distributed.yaml"
            )
            raise UsageError("bad-usage", message, "dask config get distributed.comm") from None
        try:
            yield client
        except (OSError, CancelledError) as error:
            if getattr(error, "errno", None) and not isinstance(error, ConnectionError | TimeoutError):
                raise  # of a file here. Dask's own have no number
            raise _unreachable(address, "stopped answering") from None
        finally:
            with signals.uninterrupted(), suppress(OSError, CancelledError):
                client.close(timeout=2)


def _on_node(name: str, *, in_thread: bool = False) -> Callable[..., Any]:
    """Closures, which are sent as code, so that the scheduler needs no gitloop."""

    def call(*args: Any, dask_worker: Any = None) -> Any:
        from importlib import import_module

        from distributed import get_worker

        return getattr(import_module("gitloop.execution.node"), name)(dask_worker or get_worker(), *args)

    async def call_in_thread(*args: Any, dask_worker: Any = None) -> Any:
        import asyncio

        return await asyncio.to_thread(call, *args, dask_worker=dask_worker)

    return call_in_thread if in_thread else call


def _nodes(client: Any) -> dict[str, dict[str, Any]]:
    return dict(client.sync(client.scheduler.identity, n_workers=-1, callback_timeout=3 * _TIMEOUT)["workers"])


def _offers(node: dict[str, Any], resources: Resources) -> bool:
    return all(node["resources"].get(name, 0) >= amount for name, amount in resources.items())


def _written(resources: Resources) -> str:
    return ",".join(f"{name}={amount:g}" for name, amount in resources.items())


def survey(address: str, needs: list[Need]) -> list[ReadyIsolation]:
    with _connected(address) as client:
        try:
            client.wait_for_workers(1, timeout=dask.config.get("distributed.comm.timeouts.connect"))
        except TimeoutError:
            raise _unreachable(address, "has no node") from None
        examine = _on_node("examine", in_thread=True)
        sent = pickle.dumps(needs)
        answers = client.run(examine, __version__, sent, on_error="return", callback_timeout=5 * _LONG_TIMEOUT)
        nodes = {each: node for each, node in _nodes(client).items() if each in answers}

    for each, node in nodes.items():
        if isinstance(answers[each], Exception):
            raise _unfit(node["name"], answers[each])
    found = []
    for place, need in enumerate(needs):
        able = {node["name"]: answers[each][place] for each, node in nodes.items() if _offers(node, need.resources)}
        found.append(agreed_isolation(address, need, able))
    return found


def agreed_isolation(address: str, need: Need, answers: dict[str, ReadyIsolation | str]) -> ReadyIsolation:
    """Every node that Dask might pick for a need must meet it alike. `answers` are theirs, by name."""
    if not answers:
        wanted = _written(need.resources)
        start = command("dask", "worker", address, "--resources", wanted)
        raise Blocked("node-unfit", f"no node of the cluster has the resources {wanted}", start)
    images = {}
    for name, answer in answers.items():
        if isinstance(answer, str):
            raise _unfit(name, answer)
        images[answer.image_digest] = name
    if len(images) > 1:
        differing = listing(images.values())
        raise Blocked("node-unfit", f"the copies of {need.spec.image} on {differing} differ. Pull it on each node")
    (digest,) = images
    return ReadyIsolation(need.spec, digest)


def _unfit(node: object, cause: object) -> Blocked:
    return Blocked("node-unfit", f"the node {node} can't be used: {cause}. Fix it, or take it out of the cluster")


class RemoteJob(NamedTuple):
    """How a request is sent and followed."""

    address: str
    label: str
    log: Path
    commits: list[str]
    target: str
    resources: Resources
    is_urgent: bool = False  # others wait for it
    on_news: Callable[[Any], None] = lambda news: None
    salvage: Callable[[Any], object] = lambda value: None  # given what it returns when it is cancelled


def send(repo: Repo, remote_job: RemoteJob, function: Callable[..., Any], *args: Any) -> Any:
    """Call `function` on some node, with a session whose repository has the job's commits."""
    if repo.plain.succeeds("grep", "-qE", "^[^#]*filter=lfs", *remote_job.commits, "--", ":(glob)**/.gitattributes"):
        raise Blocked(
            "unsupported-repository",
            "Git LFS files can't be sent to a cluster. Work on this machine, with --cluster local",
        )
    tip = repo.branch(remote_job.target)
    branches = {remote_job.target: tip} if tip else {}
    shallow = repo.common / "shallow"
    request = NodeRequest(
        function=function,
        args=args,
        repository=digest([socket.gethostname(), repo.common])[:16],
        commits=list(dict.fromkeys([*remote_job.commits, *branches.values()])),
        branches=branches,
        shallow=shallow.read_bytes() if shallow.exists() else b"",
    )
    with _connected(remote_job.address) as client, progress.activity(remote_job.label) as show:
        submission = _Submission(client, repo, remote_job, request, show)
        try:
            return submission.wait()
        except KeyboardInterrupt:
            with signals.uninterrupted(), suppress(Blocked, OSError, CancelledError):
                submission.stop()
            raise


class _Submission:
    """A request that Dask has been given: sends its node the commits, copies its output, and waits for its answer."""

    def __init__(
        self, client: Any, repo: Repo, remote_job: RemoteJob, request: NodeRequest, show: Callable[[str], None]
    ) -> None:
        self.client = client
        self.repo = repo
        self.remote_job = remote_job
        self.request = request
        self.show = show
        self.key = f"gitloop-{'check' if remote_job.is_urgent else 'work'}-{new_id()}"
        self.node: str | None = None
        self.has_waited = False
        self.offset = 0  # in the node's log
        self.arrivals = queue.SimpleQueue[dict[str, Any]]()
        topic = f"gitloop-{self.key[-1]}"  # one of a few, since the scheduler keeps every topic for good
        client.subscribe_topic(
            topic, lambda event: self.arrivals.put(event[1]) if event[1]["key"] == self.key else None
        )
        sent = __version__, self.key, topic, pickle.dumps(request)
        self.future = client.submit(
            _on_node("serve"),
            *sent,
            key=self.key,
            resources=remote_job.resources or None,
            priority=int(remote_job.is_urgent),
        )
        # In the background: if its node dies with the result, it runs again, and the next node needs the commits.
        self.answer = asyncio.run_coroutine_threadsafe(
            client.gather(self.future, asynchronous=True), client.loop.asyncio_loop
        )

    def wait(self) -> Any:
        polled = could_run = time.monotonic()
        while not self.answer.done():
            with suppress(queue.Empty):
                self._on_arrival(self.arrivals.get(timeout=0.03))
            if self.client.status != "running":
                raise _unreachable(self.remote_job.address, "went away")
            if time.monotonic() - polled > _POLL_EVERY:
                if self._poll() or self._has_able_node():
                    could_run = time.monotonic()
                elif time.monotonic() - could_run > _LONG_TIMEOUT:
                    wanted = _written(self.remote_job.resources) or "this work"
                    raise _unreachable(self.remote_job.address, f"has had no node for {wanted} for a minute")
                if not self.node and not self.has_waited:
                    self.has_waited = True
                    progress.say("waiting for a free node")
                polled = time.monotonic()
        value = self._value()
        if value is None:
            raise Blocked("node-failed", "its node stopped it")
        return value

    def _has_able_node(self) -> bool:
        return any(_offers(each, self.remote_job.resources) for each in _nodes(self.client).values())

    def stop(self) -> None:
        if self._poll(stop=True) or self.future.done():
            self.future.exception(timeout=_TIMEOUT)
            value = self._value()
            if value is not None:
                self.remote_job.salvage(value)

    def _call_node(self, name: str, *args: Any, timeout: float) -> Any:
        """None if the node doesn't answer. Whether it is dead is Dask's to decide."""
        with suppress(TimeoutError):
            answers = self.client.run(
                _on_node(name), self.key, *args, workers=[self.node], on_error="ignore", callback_timeout=timeout
            )
            return answers.get(self.node)
        return None

    def _on_arrival(self, arrival: dict[str, Any]) -> None:
        if self.node:
            progress.warn(f"its node was lost, so it began again on {arrival['name']}")
            self._write(b"\n[gitloop: the node was lost, and this begins again]\n")
        if self.node or self.has_waited:
            progress.say(f"on the node {arrival['name']}")
        self.node = arrival["address"]
        self.offset = 0
        if arrival["known"] is None:
            return
        for piece in chain(packs.pieces(self.repo, self.request.commits, arrival["known"]), [None]):
            if not self._call_node("receive_pack", piece, timeout=_LONG_TIMEOUT):
                if self.node in _nodes(self.client):
                    raise Blocked("node-failed", f"the node {arrival['name']} did not take the commits")
                return

    def _poll(self, *, stop: bool = False) -> bool:
        if not self.node:
            return False
        seen = self._call_node("poll", self.offset, stop, timeout=3)
        if not seen:
            return False
        output, line, news = pickle.loads(seen)
        self._write(output)
        self.offset += len(output)
        self.show(line)
        if news is not None:
            self.remote_job.on_news(news)
        return True

    def _write(self, output: bytes) -> None:
        with self.remote_job.log.open("ab") as log:
            log.write(output)

    def _value(self) -> Any:
        try:
            answer: Answer = pickle.loads(self.answer.result(timeout=_LONG_TIMEOUT))
        except KilledWorker:
            raise Blocked("node-failed", "each node that tried it died") from None
        except (RuntimeError, ImportError) as error:
            raise Blocked("node-unfit", f"the node that it went to can't be used: {error}") from None
        copied = self.offset if self.arrivals.empty() else 0  # a new arrival means that it ran again, with a new log
        self._write(answer.log[copied:])
        for warning in answer.warnings:
            progress.warn(warning)
        if answer.error:
            raise Blocked(*answer.error)
        return answer.value
