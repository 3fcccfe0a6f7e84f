"""How many tests a batch costs, beside mergetrain, with the config that `init` writes for a pytest project."""

import json
import os
import re
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from scenery import ENV, gitloop, run

# A plugin for both tools' pytest.
COUNTER = """import os
def pytest_runtest_call():
    with open(os.environ["TESTS_RUN"], "a") as file:
        file.write(".")
"""
MODULES, CASES = 32, 8
Edit = Callable[[Path], None]


class Shape(NamedTuple):
    name: str
    fill: Edit  # makes the project
    branches: int
    bad: dict[int, Edit]
    good: Callable[[Path, int], None]
    warms_up: bool = False  # with one landing, so that the gate's environment is made already


def made_up(name: str, branches: int, bad: tuple[int, ...]) -> Shape:
    """Each branch edits a module of its own. A test's name and output don't say which module it uses."""

    def module(root: Path, number: int, text: str) -> None:
        (root / f"part{number}.py").write_text(text)

    def fill(root: Path) -> None:
        (root / "tests").mkdir(parents=True)
        (root / "requirements.txt").write_text("")
        for number in range(MODULES):
            module(root, number, "VALUE = 1\n")
            tests = (
                f"def test_{case}():\n    time.sleep(0.005)\n    assert value() {'== 1' if case == 0 else '> 0'}\n"
                for case in range(CASES)
            )
            head = f"import time\ndef value():\n    return __import__('part{number}').VALUE\n"
            (root / f"tests/test_area{MODULES - number}x.py").write_text(head + "".join(tests))

    breaks: dict[int, Edit] = {place: lambda root, place=place: module(root, place, "VALUE = 2\n") for place in bad}
    return Shape(name, fill, branches, breaks, lambda root, place: module(root, place, "VALUE = 1  # checked\n"))


def real(clone: Path, fixes: list[str]) -> Shape:
    """A bad branch undoes one of the fixes, and leaves its test. A good one adds a comment to the same source."""
    patches = [run(clone, "git", "diff", fix, f"{fix}^", "--", "*.py", ":!*test*") for fix in fixes]
    source = re.findall(r"^\+\+\+ b/(.*)", patches[0], re.MULTILINE)[0]

    def fill(root: Path) -> None:
        root.mkdir(parents=True)
        run(clone, "sh", "-c", f"git archive HEAD | tar -x -C {root}")

    def comment(root: Path, place: int) -> None:
        functions = (root / source).read_text().split("\ndef ")
        functions[place] += f"\n# Read on day {place}."
        (root / source).write_text("\ndef ".join(functions))

    places = [(2 * number + 1) * 32 // (2 * len(fixes)) for number in range(len(fixes))]
    breaks: dict[int, Edit] = {
        place: lambda root, patch=patch: run(root, "git", "apply", input=patch)
        for place, patch in zip(places, patches, strict=True)
    }
    return Shape(f"{len(fixes)} real breaks in 32, {clone.name}", fill, 32, breaks, comment, warms_up=True)


SHAPES = [made_up("1 bad in 16", 16, (8,)), made_up("3 bad in 32", 32, (5, 16, 26))]


def _project(folder: Path, shape: Shape) -> Path:
    repo = folder / "repo"
    shape.fill(repo)
    (folder / "counter.py").write_text(COUNTER)
    ENV.update(PYTHONPATH=str(folder), PYTEST_PLUGINS="counter", TESTS_RUN=str(folder / "tests-run"))
    check = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q"
    peer = {"version": 2, "project": {"name": "bench"}, "gates": [{"name": "unit", "run": check}]}
    (repo / ".mergetrain.yaml").write_text(json.dumps(peer))
    with (repo / ".gitignore").open("a") as ignored:
        ignored.write("\n.mergetrain/\n__pycache__/\n.pytest_cache/\n")
    run(repo, "sh", "-c", "git init -qb main && git config user.name Bench && git config user.email bench@example.com")
    run(repo, "sh", "-c", "git add -A && git commit -qm Begin")
    gitloop(repo, "init", "--no-hooks")
    run(repo, "sh", "-c", "git add -A && git commit -qm Gate && git clone -q --bare . ../remote")
    run(repo, "git", "remote", "add", "-f", "origin", folder / "remote")
    return repo


def _land(repo: Path, peer: Path | None, edits: dict[str, Edit]) -> tuple[float, int, set[str]]:
    """The seconds, the tests that were run, and the branches that landed."""
    target = "origin/main" if peer else "main"
    for name, edit in edits.items():
        worktree = repo.parent / name
        run(repo, "git", "worktree", "add", "-q", "--no-track", "-b", name, worktree, target)
        edit(worktree)
        run(worktree, "sh", "-c", "git add -A && git commit -qm Change")
        if peer:
            run(
                worktree,
                peer,
                "--repo",
                repo,
                "enqueue",
                "--task",
                name,
                "--branch",
                name,
                "--worktree",
                worktree,
                "--auto",
            )
    counter = Path(ENV["TESTS_RUN"])
    counter.write_text("")
    os.sync()
    began = time.monotonic()
    run(repo, *([peer, "daemon", "--once"] if peer else ["gitloop", "land", *edits]), check=False)
    seconds = time.monotonic() - began
    run(repo, "git", "fetch", "-q")
    landed = run(repo, "git", "branch", "--format=%(refname:short)", "--merged", target).split()
    return seconds, counter.stat().st_size, edits.keys() & landed


def compare(scratch: Path, shape: Shape, peer: Path) -> None:
    figures = []
    size = 0
    for tool in (peer, None):
        repo = _project(scratch / "suites", shape)
        if shape.warms_up:
            size = _land(repo, tool, {"first": lambda root: (root / "notes.txt").touch()})[1]
        edits = {
            f"b{place:02}": shape.bad.get(place) or (lambda root, place=place: shape.good(root, place))
            for place in range(shape.branches)
        }
        seconds, tests, landed = _land(repo, tool, edits)
        assert edits.keys() - landed == {f"b{place:02}" for place in shape.bad}, (tool, edits.keys() - landed)
        figures.append((seconds, tests / (size or MODULES * CASES)))
        shutil.rmtree(repo.parent)
    cells = " | ".join(f"{seconds:.1f} s, {suites:.2f} suites" for seconds, suites in figures)
    print(f"| {shape.name} | {cells} | {figures[1][0] / figures[0][0]:.2f} |", flush=True)
