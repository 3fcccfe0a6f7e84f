"""How a run scales with nodes, and how many bytes a small change costs."""

import json
import os
import resource
import socket
import socketserver
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from scenery import ENV, gitloop, project, run

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from clusters import Cluster

CONFIG = '[checks.unit]\nrun = "true"\n'
TASKS, SECONDS = 32, 20


@contextmanager
def scene(nodes: int, files: dict[str, str] | None = None) -> Iterator[tuple[Path, Cluster]]:
    with tempfile.TemporaryDirectory() as ours, tempfile.TemporaryDirectory() as theirs:
        repo = project(Path(ours), CONFIG, files)
        with closing(Cluster(Path(theirs), Path(ours), ENV)) as cluster:
            yield repo, cluster.add(*(f"n{number}" for number in range(nodes)))


def makespan(nodes: int, count: int = TASKS, seconds: int = SECONDS) -> float:
    with scene(nodes) as (repo, cluster):
        tasks = [{"id": f"t{n}", "run": f"sleep {seconds}; echo x > t{n}"} for n in range(count)]
        (repo.parent / "plan.json").write_text(json.dumps({"task": tasks}))
        began, used = time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        gitloop(repo, "run", "../plan.json", "-j", str(nodes), "--cluster", cluster.address)
        took, used = time.monotonic() - began, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used
        assert len(list(repo.glob("t*"))) == count
        print(
            f"{nodes} nodes, tasks of {seconds} s: {took:.0f} s; {used / count:.2f} s of CPU here for each",
            flush=True,
        )
        return took


class Counter(socketserver.ThreadingTCPServer):
    """Stands between the coordinator and the scheduler, through which all its traffic goes."""

    daemon_threads = True

    def __init__(self, address: str) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.port, self.sent = int(address.rpartition(":")[2]), list[int]()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, request: socket.socket, _: object) -> None:
        def pump(source: socket.socket, sink: socket.socket, sizes: list[int]) -> None:
            with suppress(OSError):
                while data := source.recv(1 << 16):
                    sizes.append(len(data))
                    sink.sendall(data)
                sink.shutdown(socket.SHUT_WR)

        with socket.create_connection(("127.0.0.1", self.port)) as scheduler:
            threading.Thread(target=pump, args=(scheduler, request, []), daemon=True).start()
            pump(request, scheduler, self.sent)


def traffic(count: int) -> list[int]:
    """For a node's first job, and for a later one."""
    files = {f"src/{n // 100}/{n}.txt": os.urandom(1000).hex() for n in range(count)}
    with scene(1, files) as (repo, cluster), Counter(cluster.address) as counter:
        totals = []
        for name in ("a", "b", "c"):
            run(
                repo,
                "sh",
                "-c",
                f"git switch -qc {name} && echo x >> src/0/0.txt && git commit -qam X && git switch -q -",
            )
            counter.sent.clear()
            gitloop(repo, "land", name, "--cluster", f"tcp://127.0.0.1:{counter.server_address[1]}")
            totals.append(sum(counter.sent))
        return [totals[0], totals[-1]]


if __name__ == "__main__":
    asked = sys.argv[1:] or ["bytes", "cpu", "1", "2", "4", "8"]
    for count in (100, 2_000, 20_000) if "bytes" in asked else ():
        print("| {:,} | {:,} | {:,} |".format(count, *traffic(count)), flush=True)
    for seconds in (1, 61) if "cpu" in asked else ():
        makespan(4, 4, seconds)
    times = {int(each): makespan(int(each)) for each in asked if each.isdigit()}
    for nodes, took in times.items():
        against = f"{times[1] / took / nodes:.0%}" if 1 in times else "-"
        print(f"| {nodes} | {took:.0f} s | {against} | {TASKS * SECONDS / nodes / took:.0%} |")
