"""`status` with tasks that share a file, or that are far behind, beside a quiet one with as many tasks."""

import resource
import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from scenery import gitloop, project, run

CONFIG = '[merge]\nresolve = true\n[checks.unit]\nrun = "true"\n'
LINES = [f"value_{number} = {number}\n" for number in range(1000)]
ROUNDS = 5


def measure(repo: Path) -> tuple[float, float]:
    """Median seconds on the clock, and of CPU."""
    times = []
    for _ in range(ROUNDS):
        began, before = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
        gitloop(repo, "status")
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        times.append((time.monotonic() - began, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime))
    return statistics.median(each[0] for each in times), statistics.median(each[1] for each in times)


def with_tasks(folder: Path, count: int) -> tuple[Path, list[Path]]:
    """Each task has a commit that adds a file of its own."""
    repo = project(folder, CONFIG, {"shared.py": "".join(LINES)})
    paths = [folder / f"t{number}" for number in range(count)]
    for path in paths:
        run(repo, "git", "worktree", "add", "-q", path)
        commit(path, f"{path.name}.py", "own = 1\n")
    gitloop(repo, "adopt", "--all")
    return repo, paths


def commit(worktree: Path, name: str, text: str) -> None:
    (worktree / name).write_text(text)
    run(worktree, "sh", "-c", "git add -A && git commit -qm Work")


def edit_line(worktree: Path, number: int) -> None:
    commit(worktree, "shared.py", "".join([*LINES[:number], f"# {worktree.name}\n", *LINES[number + 1 :]]))


def add_history(repo: Path, count: int) -> None:
    now = int(time.time())
    stream = [f"reset refs/heads/main\nfrom {run(repo, 'git', 'rev-parse', 'main')}"]
    for number in range(count):
        stream.append(f"commit refs/heads/main\ncommitter B <b@example.com> {now + number} +0000\ndata 4\nWork\n")
        stream.append(f"M 644 inline src/{number % 100}.py\ndata 6\n{number:06}\n")
    run(repo, "git", "fast-import", "--quiet", input="".join(stream))
    run(repo, "git", "reset", "-q", "--hard")


def compare(name: str, repo: Path, quiet: tuple[float, float]) -> None:
    clock, cpu = measure(repo)
    ratios = f"{clock / quiet[0]:.1f} times the time, {cpu / quiet[1]:.1f} times the CPU"
    print(f"{name}: {clock:.2f} s against {quiet[0]:.2f} s quiet; {ratios}", flush=True)


def sharing(folder: Path, count: int) -> None:
    repo, paths = with_tasks(folder, count)
    quiet = measure(repo)
    for number, path in enumerate(paths):
        edit_line(path, 4 * number)
    compare(f"{count} tasks edit one file", repo, quiet)
    for path in paths:
        edit_line(path, 999)
    compare(f"{count} tasks edit one line", repo, quiet)


def behind(folder: Path) -> None:
    repo, paths = with_tasks(folder, 5)
    quiet = measure(repo)
    add_history(repo, 49_000)
    compare("5 tasks are 49,000 commits behind", repo, quiet)
    for path in (*paths, repo):
        edit_line(path, 0)
    compare("and conflict with the target and each other", repo, quiet)
    run(repo, "git", "commit-graph", "write", "--reachable")
    compare("and with the commit-graph that `git gc` writes", repo, quiet)


if __name__ == "__main__":
    for count in (20, 60, 200):
        with TemporaryDirectory() as scratch:
            sharing(Path(scratch), count)
    with TemporaryDirectory() as scratch:
        behind(Path(scratch))
