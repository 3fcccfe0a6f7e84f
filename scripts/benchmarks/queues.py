"""The queue beside mergetrain and a plain loop, and how commands grow with the repository.

Arguments: which parts to run (default: peers, suites, growth, hooks); or `project CLONE COMMAND` for a real suite as a
plain script; or `breaks CLONE FIX...` for a pytest project with those fixes undone.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import suites
from scenery import ENV, gitloop, long_history, project, run

MERGETRAIN = "mergetrain==3.7.1"


class Workload(NamedTuple):
    name: str
    branches: int
    bad: tuple[int, ...] = ()
    check: str = "sleep 2; ! grep -qs BROKEN change*"
    files: int = 10
    rounds: int = 1  # with more, the first only warms up


# The bad ones stand in the middle of equal parts.
WORKLOADS = [
    Workload("16 good branches", 16),
    Workload("16, one bad, the log names its file", 16, (8,), "sleep 2; ! grep -Hs BROKEN change*"),
    Workload("16, one bad, the log says nothing", 16, (8,)),
    Workload("32, three bad, the log says nothing", 32, (5, 16, 26)),
    Workload("one branch, instant check, small tree", 1, check="true", rounds=20),
    Workload("the same, 20,000 files", 1, check="true", files=20_000, rounds=6),
]


class Field:
    """A repository for one tool, with a bare remote and a worktree for each branch."""

    def __init__(self, folder: Path, load: Workload, source: Path | None) -> None:
        self.folder, self.counter = folder, folder / "runs"
        self.check = f"echo >> {self.counter}; {load.check}"
        peer = {"version": 2, "project": {"name": "bench"}, "gates": [{"name": "unit", "run": self.check}]}
        files = {f"src/{number // 100}/{number}": str(number) for number in range(load.files)}
        if source:
            shutil.copytree(source, folder / "repo", ignore=shutil.ignore_patterns(".git"))
        files |= {".mergetrain.yaml": json.dumps(peer), ".gitignore": ".mergetrain/\n__pycache__/\n"}
        self.repo = project(folder, f"[checks.unit]\nrun = {json.dumps(self.check)}\nretries = 0\n", files)
        run(self.repo, "git", "clone", "-q", "--bare", ".", folder / "remote")
        run(self.repo, "git", "remote", "add", "-f", "origin", folder / "remote")

    def branch(self, name: str, start: str, text: str) -> None:
        run(self.repo, "git", "worktree", "add", "-q", "--no-track", "-b", name, self.folder / name, start)
        (self.folder / name / f"change{name}.py").write_text(text)
        run(self.folder / name, "sh", "-c", "git add . && git commit -qm Change")


def plain(field: Field, names: list[str], _: Path) -> float:
    script = f'for b; do git merge -q --no-ff --no-edit "$b" && ({field.check}) || git reset -q --hard ORIG_HEAD; done'
    return timed(field.repo, "sh", "-c", script, "sh", *names)


def mergetrain(field: Field, names: list[str], program: Path) -> float:
    """Only the daemon is timed, not the enqueueing."""
    for name in names:
        own = ("--task", name, "--branch", name, "--worktree", field.folder / name, "--auto")
        run(field.folder / name, program, "--repo", field.repo, "enqueue", *own)
    return timed(field.repo, program, "daemon", "--once")


def ours(field: Field, names: list[str], _: Path) -> float:
    return timed(field.repo, "gitloop", "land", *names)


def timed(cwd: Path, *argv: str | Path) -> float:
    began = time.monotonic()
    run(cwd, *argv, check=False)
    return time.monotonic() - began


def compare(scratch: Path, load: Workload, program: Path, source: Path | None = None) -> None:
    figures = []
    for tool in (plain, mergetrain, ours):
        field, times = Field(Path(tempfile.mkdtemp(dir=scratch)), load, source), []
        target, good = "origin/main" if tool is mergetrain else "main", set()
        for number in range(load.rounds):
            names = [f"b{number}x{each:02}" for each in range(load.branches)]
            for place, name in enumerate(names):
                field.branch(name, target, "BROKEN\n" if place in load.bad else "")
                good |= {f"change{name}.py"} if place not in load.bad else set()
            field.counter.write_text("")
            os.sync()
            times.append(tool(field, names, program))
            run(field.repo, "git", "fetch", "-q")
            landed = {
                name
                for name in run(field.repo, "git", "ls-tree", "--name-only", target).split()
                if name[:7] == "changeb"
            }
            assert landed == good, (tool.__name__, landed ^ good)
        figures.append((statistics.median(times[1:] or times), len(field.counter.read_text())))
        shutil.rmtree(field.folder)
    cells = " | ".join(f"{seconds:.2f} s, {count} run{'s' * (count > 1)}" for seconds, count in figures)
    print(f"| {load.name} | {cells} | {figures[2][0] / figures[1][0]:.2f} |", flush=True)


@cache
def install_peer(scratch: Path) -> Path:
    run(scratch, sys.executable, "-m", "venv", "peer")
    run(scratch, scratch / "peer/bin/pip", "install", "-q", MERGETRAIN)
    return scratch / "peer/bin/mergetrain"


def median_of(cwd: Path, *argv: str | Path, times: int = 9) -> float:
    run(cwd, *argv)
    return statistics.median(timed(cwd, *argv) for _ in range(times))


def growth(scratch: Path) -> None:
    status = []
    for count in (5, 50):
        repo = project(scratch / f"tasks{count}", '[checks.unit]\nrun = "true"\n')
        for number in range(count):
            path = Path(json.loads(gitloop(repo, "start", f"t{number}"))["data"]["path"])
            run(path, "sh", "-c", f"touch t{number} && git add . && git commit -qm Work")
        gitloop(repo, "land", "t0")  # so that the target has moved on
        calls = median_of(
            repo, "sh", "-c", 'printf "%s\\n" ../repo.loop/t* | xargs -P4 -I@ git -C @ status --porcelain'
        )
        status.append((median_of(repo, "gitloop", "status"), calls))
    (few, few_calls), (many, many_calls) = status
    ratio = (many - many_calls) / (few - few_calls)
    print(f"status, 5 and 50 tasks: {few:.2f} s, {many:.2f} s; ratio beyond git status {ratio:.2f}")
    figures = []
    for receipts in (100, 10_000):
        repo, times = long_history(scratch / f"receipts{receipts}", receipts, 0), []
        for number in range(6):
            run(
                repo,
                "sh",
                "-c",
                f"git switch -qc n{number} && touch n{number} && git add . && git commit -qm N && git switch -q main",
            )
            times.append(timed(repo, "gitloop", "land", f"n{number}"))
            assert (repo / f"n{number}").exists()
        figures.append((statistics.median(times[1:]), median_of(repo, "gitloop", "show", "main~50")))
    for name, (small, large) in zip(("land", "show"), zip(*figures, strict=True), strict=True):
        print(f"{name}, 100 and 10,000 receipts: {small:.2f} s, {large:.2f} s; ratio {large / small:.2f}")


def hooks(scratch: Path) -> None:
    repo = project(scratch / "hooks", '[checks.unit]\nrun = "true"\n')
    gitloop(repo, "init")
    run(repo, "git", "switch", "-qc", "work")
    bare = median_of(repo, sys.executable, "-c", "", times=31)
    for name in ("pre-commit", "post-merge"):
        starts = median_of(repo, f".git/hooks/{name}", times=31) / bare
        print(f"{name} with nothing to do: {starts:.1f} bare Python starts")
    field = Field(scratch / "memory", Workload("", 32, check="true", files=20_000), None)
    names = [f"b{number}" for number in range(32)]
    script = 'for b; do git switch -qc "$b" main && touch "$b" && git add "$b" && git commit -qm B; done'
    run(field.repo, "sh", "-c", script, "sh", *names)
    run(field.repo, "git", "switch", "-q", "main")
    lander = subprocess.Popen(
        ["gitloop", "land", *names], cwd=field.repo, env=ENV, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, used = os.wait4(lander.pid, 0)
    assert status == 0
    peak = used.ru_maxrss / (1024 if sys.platform == "linux" else 2**20)
    print(f"peak memory, landing 32 branches on 20,000 files: {peak:.0f} MB")


def main(parts: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        run(scratch, "gitloop", "escape", "-h")  # compiles the bytecode
        if parts[0] == "project":
            load = Workload(f"16, one bad, the suite of {Path(parts[1]).name}", 16, (8,), parts[2], 0)
            compare(scratch, load, install_peer(scratch), Path(parts[1]))
            return
        if parts[0] == "breaks":
            suites.compare(scratch, suites.real(Path(parts[1]), parts[2:]), install_peer(scratch))
            return
        if chosen := [load for number, load in enumerate(WORKLOADS, 1) if {"peers", str(number)} & set(parts)]:
            program = install_peer(scratch)
            print("| workload | plain loop | mergetrain | gitloop | gitloop / mergetrain |")
            for load in chosen:
                compare(scratch, load, program)
        if "suites" in parts:
            print("| with pytest | mergetrain | gitloop | gitloop / mergetrain |")
            for shape in suites.SHAPES:
                suites.compare(scratch, shape, install_peer(scratch))
        for part in (growth, hooks):
            if part.__name__ in parts:
                part(scratch)


if __name__ == "__main__":
    main(sys.argv[1:] or ["peers", "suites", "growth", "hooks"])
