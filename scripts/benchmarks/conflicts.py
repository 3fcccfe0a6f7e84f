"""How many real conflicts `[merge] resolve` settles, and how many of those as the project's maintainers did.

Arguments: a JSON file whose `merges` lists conflicting merge commits by OWNER/NAME, and a folder that holds a clone of
each as OWNER/NAME. Each merge's second parent is landed on its first, with a check that always passes. The files that
had conflicts are then compared with the maintainers'. Code, which is all but prose, must have the same lines in the
same order. Prose may have them in another order. Blank lines and white space at the ends of lines don't count.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from scenery import gitloop, run

CONFIG = '[checks.unit]\nrun = "true"\n[merge]\nresolve = true\n'


class Outcome(NamedTuple):
    lands: bool = False
    has_code: bool = False
    differs_in_code: bool = False
    differs_in_prose: bool = False


def is_prose(path: str) -> bool:
    return path.endswith((".md", ".rst"))


def lines(clone: Path, commit: str, path: str) -> list[str]:
    text = run(clone, "git", "show", f"{commit}:{path}", check=False)
    found = list(filter(None, map(str.rstrip, text.split("\n"))))
    return sorted(found) if is_prose(path) else found


def replay(clone: Path, merge: str) -> Outcome:
    run(clone, "git", "checkout", "-qf", "-B", "target", f"{merge}^1")
    (clone / ".gitloop").mkdir(exist_ok=True)
    (clone / ".gitloop/config.toml").write_text(CONFIG)
    run(clone, "sh", "-c", f"git add -f .gitloop && git commit -qm Configure && git branch -f change {merge}^2")
    (result,) = json.loads(gitloop(clone, "land", "change", "--target", "target", check=False))["data"]["results"]
    if result["outcome"] != "landed":
        return Outcome()
    differing = [path for path in result["resolved"] if lines(clone, "target", path) != lines(clone, merge, path)]
    if differing:
        print(f"  {merge} differs in {', '.join(differing)}")
    return Outcome(
        lands=True,
        has_code=not all(map(is_prose, result["resolved"])),
        differs_in_code=not all(map(is_prose, differing)),
        differs_in_prose=any(map(is_prose, differing)),
    )


def report(name: str, rows: list[Outcome]) -> None:
    landed, with_code, code, prose = (sum(column) for column in zip(*rows, strict=True))
    print(
        f"{name}: {landed} of {len(rows)} land ({landed / len(rows):.1%}), {with_code} with a conflict in code; "
        f"{code} differ in code, {prose} in prose"
    )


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
