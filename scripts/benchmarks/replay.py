"""What `escape replay --infer` costs, in runs of a project's suite.

Arguments: a clone whose gitloop config is committed, and the check that is its suite.
Only gitloop's caches are written. It compares CPU time too, which depends less on what else is running.
"""

import json
import resource
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from statistics import median

from scenery import gitloop, run

from gitloop.checks.checker import Checker
from gitloop.checks.run import gate_worktree
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.policy import load

SAMPLES = 3


def timed(work: Callable[[], object]) -> tuple[float, float]:
    """Seconds on the clock, and those that child processes have spent on a CPU."""

    def read() -> tuple[float, float]:
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.monotonic(), used.ru_utime + used.ru_stime

    before = read()
    work()
    after = read()
    return after[0] - before[0], after[1] - before[1]


def one_suite(path: Path, name: str) -> tuple[float, float]:
    """The check's own command, without gitloop, in a gate worktree that has been set up."""
    repo = Repo(path / ".git", path / ".git", path)
    target = targets.choose(repo, None)
    config = load.current(repo, target).config
    command = config.checks[name].from_root()
    argv = ["sh", "-c", command] if isinstance(command, str) else command
    with gate_worktree.lease(repo) as gate:
        assert (
            Checker(gate, target, config).once(targets.followed(repo, target), name, config.checks[name], target).passed
        )
        clock, cpu = zip(*(timed(lambda: run(gate.path, *argv)) for _ in range(SAMPLES)), strict=True)
    return median(clock), median(cpu)


def main(clone: str, name: str) -> None:
    path = Path(clone)
    clock, cpu = one_suite(path, name)
    print(f"One run of {name}: {clock:.1f} s, {cpu:.1f} s of CPU")
    logs = path / ".git/gitloop/logs"
    for title, options in (("First call", ["--no-cache"]), ("Second call", [])):
        earlier = set(logs.iterdir())
        replies: list[str] = []
        arguments = ("escape", "replay", "--infer", "--budget", "1h", *options)
        took, used = timed(lambda: replies.append(gitloop(path, *arguments, check=False)))  # noqa: B023
        results = Counter(each["result"] for each in json.loads(replies[0])["data"]["results"])
        print(f"{title}: {', '.join(f'{count} {result}' for result, count in sorted(results.items()))}")
        print(f"  {len(set(logs.iterdir()) - earlier)} commands, whole checks or some of their tests")
        print(f"  {took:.0f} s, as long as {took / clock:.0f} runs; {used:.0f} s of CPU, as {used / cpu:.0f} runs")


if __name__ == "__main__":
    main(*sys.argv[1:])
