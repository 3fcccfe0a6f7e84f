"""How much a run adds to the work itself. Arguments pick parts: makespan, validation, idle."""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

JOBS, TASKS, SEEDS = 8, 24, (1, 2)
ENV = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
ENV |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}

Graph = dict[str, tuple[float, list[str]]]  # seconds and needs, by task


def timed(folder: Path, *argv: str) -> float:
    began = time.monotonic()
    subprocess.run(argv, cwd=folder, env=ENV, check=True, capture_output=True)
    return time.monotonic() - began


def repository(root: Path) -> Path:
    folder = Path(tempfile.mkdtemp(dir=root), "repo")
    (folder / ".gitloop").mkdir(parents=True)
    (folder / ".gitloop/config.toml").write_text('[checks.unit]\nrun = "true"\n')
    script = "git init -qb main && git config user.name b && git config user.email b@example.com"
    timed(folder, "sh", "-c", f"{script} && git add . && git commit -qm Begin")
    return folder


def random_graph(size: int, seed: int) -> Graph:
    """The first few tasks need nothing; each other needs one or two earlier ones."""
    dice, graph = random.Random(seed), Graph()
    for number in range(size):
        needs = dice.sample(sorted(graph), dice.randint(1, 2)) if number >= JOBS else []
        graph[f"t{number}"] = round(dice.uniform(2, 10), 1), needs
    return graph


def write_plan(folder: Path, graph: Graph) -> str:
    tables = (
        f'[[task]]\nid = "{name}"\nrun = "sleep {seconds} && touch {name}"\nneeds = {json.dumps(needs)}\n'
        f'writes = ["{name}"]\n'
        for name, (seconds, needs) in graph.items()
    )
    (folder.parent / "plan.toml").write_text("\n".join(tables))
    return "../plan.toml"


def make(folder: Path, graph: Graph) -> float:
    rules = "".join(f"{name}: {' '.join(needs)}\n\tsleep {seconds}\n" for name, (seconds, needs) in graph.items())
    (folder.parent / "Makefile").write_text(f"all: {' '.join(graph)}\n{rules}")
    return timed(folder.parent, "make", f"-j{JOBS}")


def with_barriers(graph: Graph) -> Graph:
    """Each task waits for the whole level before its own."""
    level: dict[str, int] = {}
    for name, (_, needs) in graph.items():
        level[name] = 1 + max((level[need] for need in needs), default=0)
    return {name: (graph[name][0], [each for each in graph if level[each] == level[name] - 1]) for name in graph}


def makespan(root: Path) -> None:
    for seed in SEEDS:
        folder, graph = repository(root), random_graph(TASKS, seed)
        ours = timed(folder, "gitloop", "run", write_plan(folder, graph), "-j", str(JOBS))
        assert all((folder / name).exists() for name in graph), "not every task landed"
        plain, barrier = make(folder, graph), make(folder, with_barriers(graph))
        print(
            f"graph {seed}: gitloop {ours:.1f} s, make {plain:.1f} s, barrier {barrier:.1f} s: "
            f"{ours / plain:.2f} of make, {ours / barrier:.2f} of the barrier"
        )


def validation(root: Path) -> None:
    folder, medians = repository(root), []
    for size in (10, 1000):
        plan = write_plan(folder, random_graph(size, 1))
        medians.append(statistics.median(timed(folder, "gitloop", "run", plan, "--dry-run") for _ in range(5)))
    print(f"dry run: 10 tasks {medians[0]:.2f} s, 1,000 tasks {medians[1]:.2f} s: {medians[1] - medians[0]:.2f} s more")


def idle(root: Path) -> None:
    for waiting_for, worker in (("a person", 'worker = "manual"'), ("a worker", 'run = "sleep 60"')):
        folder = repository(root)
        (folder.parent / "plan.toml").write_text(f'[[task]]\nid = "a"\n{worker}\n')
        quiet = subprocess.DEVNULL
        run = subprocess.Popen(["gitloop", "run", "../plan.toml"], cwd=folder, env=ENV, stdout=quiet, stderr=quiet)
        time.sleep(4)
        processes = [psutil.Process(run.pid), *psutil.Process(run.pid).children(recursive=True)]
        before = sum(sum(process.cpu_times()[:4]) for process in processes)
        time.sleep(20)
        used = sum(sum(process.cpu_times()[:4]) for process in processes) - before
        run.terminate()
        run.wait()
        print(f"waiting for {waiting_for}: {used / 20:.1%} of a core, all of gitloop's processes together")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="gitloop-bench-") as scratch:
        for part in (makespan, validation, idle):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part(Path(scratch))
