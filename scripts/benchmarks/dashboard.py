"""How long the dashboard's pages take, in a small repository and in a large one."""

import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.request import Request, urlopen

import psutil
from scenery import ENV, gitloop, long_history, run


def measure(folder: Path, tasks: int, receipts: int) -> dict[str, float]:
    repo = long_history(folder, receipts, receipts // 10)
    for number in range(tasks):
        gitloop(repo, "start", f"t{number}")
    plan = [{"id": f"p{n}", "run": "sleep 600", "needs": [f"p{(n - 4) // 2}"] * (n > 3)} for n in range(tasks)]
    (folder / "plan.json").write_text(json.dumps({"task": plan}))
    name = json.loads(gitloop(repo, "run", str(folder / "plan.json"), "--detach"))["data"]["run"]
    with subprocess.Popen(
        ["gitloop", "serve"], cwd=repo, env=ENV, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        assert server.stdout
        address, _, token = server.stdout.readline().strip().partition("/?token=")

        def timed(path: str) -> float:
            began = time.monotonic()
            with urlopen(Request(address + path, headers={"Authorization": f"Bearer {token}"})) as reply:
                assert b"</html>" in reply.read()
            return time.monotonic() - began

        try:
            figures = {"the first overview": timed("/")}
            time.sleep(8)
            process = psutil.Process(server.pid)
            began, used, times = time.monotonic(), sum(process.cpu_times()[:4]), []
            for _ in range(30):
                times.append(timed("/"))
                time.sleep(1)
            share = (sum(process.cpu_times()[:4]) - used) / (time.monotonic() - began)
            figures |= {"the overview": statistics.median(times), "its slowest of 30": max(times)}
            landing = run(repo, "git", "rev-parse", "main~50").strip()
            pages = {"a task": f"/runs/{name}/p0", "a landing": f"/landings/{landing}", "the ledger": "/ledger"}
            figures |= {page: statistics.median(timed(path) for _ in range(9)) for page, path in pages.items()}
            print(
                f"{tasks} tasks: an open page takes {share:.0%} of a core, and {process.memory_info().rss / 1e6:.0f} MB"
            )
        finally:
            server.terminate()
            gitloop(repo, "halt")
    began = time.monotonic()
    assert json.loads(gitloop(repo, "verify", "main~"))["data"]["receipts"] == receipts
    return figures | {"git loop verify": time.monotonic() - began}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        small, large = measure(Path(scratch, "small"), 5, 100), measure(Path(scratch, "large"), 200, 10_000)
    for page in small:
        print(f"| {page} | {small[page]:.3f} s | {large[page]:.3f} s | {large[page] / small[page]:.1f} |")
