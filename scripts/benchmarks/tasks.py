"""start, drop, restore and land on a real project with its dependencies installed, beside another gitloop."""

import json
import statistics
import sys
import time
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from scenery import run

ROUNDS = 5


def prepare(clone: Path, repo: Path, setup: str, teardown: str | None) -> None:
    """The check does nothing, and the gate keeps its installs, so that a landing's time is gitloop's own."""
    run(clone, "git", "clone", "-q", clone, repo)
    run(repo, "sh", "-c", "git switch -qC main && git remote remove origin")
    for key, value in (("user.name", "Bench"), ("user.email", "bench@example.com"), ("gc.auto", "0")):
        run(repo, "git", "config", key, value)
    worktree = {"setup": setup, "setup_inputs": ["none"]} | ({"teardown": teardown} if teardown else {})
    keys = "".join(f"{key} = {json.dumps(value)}\n" for key, value in worktree.items())
    (repo / ".gitloop").mkdir()
    (repo / ".gitloop/config.toml").write_text(f'[checks.unit]\nrun = "true"\n[worktree]\n{keys}')
    run(repo, "sh", "-c", "git add -f .gitloop && git commit -qm Config")


def one_round(program: str, repo: Path, name: str) -> dict[str, float]:
    seconds = {}
    for command in ("start", "drop", "restore", "land"):
        began = time.monotonic()
        data = json.loads(run(repo, program, command, name, "--json"))["data"]
        seconds[command] = time.monotonic() - began
        if command == "start":
            run(Path(data["path"]), "sh", "-c", f"echo x > {name}.txt && git add {name}.txt && git commit -qm Work")
    return seconds


def main(clone: str, setup: str, other: str, teardown: str | None = None) -> None:
    times = defaultdict(list)
    with TemporaryDirectory() as folder:
        repos = {"gitloop": Path(folder, "this"), other: Path(folder, "other")}
        for program, repo in repos.items():
            prepare(Path(clone), repo, setup, teardown)
            one_round(program, repo, "first")  # which sets the gate up
        for number in range(ROUNDS):
            for program, repo in repos.items():
                for command, seconds in one_round(program, repo, f"t{number}").items():
                    times[command, program].append(seconds)
    for command in dict.fromkeys(command for command, _ in times):
        ours, theirs = (statistics.median(times[command, program]) for program in repos)
        print(f"{command}: {ours:.2f} s against {theirs:.2f} s; {ours / theirs:.2f} times the time")


if __name__ == "__main__":
    main(*sys.argv[1:])
