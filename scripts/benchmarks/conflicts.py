"""How many real conflicts `[merge] resolve` settles, and how many of those as the project's maintainers did.

Arguments: a JSON file whose `merges` lists conflicting merge commits by OWNER/NAME, and a folder that holds a clone of
each as OWNER/NAME. Each merge's second parent is landed on its first, with a check that always passes. Two files have
the same lines if they differ only in the order of lines, in blank lines and in white space at their ends.
"""

import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

from scenery import gitloop, run

CONFIG = '[checks.unit]\nrun = "true"\n[merge]\nresolve = true\n'


def lines(clone: Path, commit: str, path: str) -> Counter[str]:
    return Counter(filter(None, map(str.strip, run(clone, "git", "show", f"{commit}:{path}", check=False).split("\n"))))


def replay(clone: Path, merge: str) -> tuple[bool, bool]:
    """Whether it lands, and whether with the maintainers' lines."""
    run(clone, "git", "checkout", "-qf", "-B", "target", f"{merge}^1")
    (clone / ".gitloop").mkdir(exist_ok=True)
    (clone / ".gitloop/config.toml").write_text(CONFIG)
    run(clone, "sh", "-c", f"git add -f .gitloop && git commit -qm Configure && git branch -f change {merge}^2")
    (result,) = json.loads(gitloop(clone, "land", "change", "--target", "target", check=False))["data"]["results"]
    if result["outcome"] != "landed":
        return False, False
    differing = [path for path in result["resolved"] if lines(clone, "target", path) != lines(clone, merge, path)]
    if differing:
        print(f"  {merge} differs in {', '.join(differing)}")
    return True, not differing


def report(name: str, rows: list[tuple[bool, bool]]) -> None:
    landed, same = (sum(column) for column in zip(*rows, strict=True))
    share = f"{same / landed:.1%}" if landed else "none"
    print(f"{name}: {landed} of {len(rows)} land ({landed / len(rows):.1%}), {same} with the same lines ({share})")


def main(cases: Path, clones: Path) -> None:
    every = []
    for name, merges in json.loads(cases.read_bytes())["merges"].items():
        with tempfile.TemporaryDirectory() as folder:
            run(Path(folder), "git", "clone", "-q", "--shared", "--no-checkout", clones / name, "repo")
            clone = Path(folder, "repo")
            run(clone, "sh", "-c", "git config user.name Bench && git config user.email bench@example.com")
            rows = [replay(clone, merge) for merge in merges]
        report(name, rows)
        every += rows
    report("all", every)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
