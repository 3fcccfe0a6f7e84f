"""Which of a project's commits are recorded as fixes, and what that costs: land them one by one, with and without.

Arguments: a clone, its last commit to replay (default HEAD), and how many (default 60). The clone is only read.
"""

import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from history import commit_on_a_branch, last_commits, prepare
from scenery import gitloop, run

from gitloop.source import file_kinds


def land(repo: Path, commit: str) -> tuple[float, dict[str, Any]]:
    """A change that is held is approved, and one that fails is committed by hand."""
    commit_on_a_branch(repo, commit)
    started = time.monotonic()
    (result,) = json.loads(gitloop(repo, "land", "change", check=False))["data"]["results"]
    if result["outcome"] == "held":
        (result,) = json.loads(gitloop(repo, "approve", "change", check=False))["data"]["results"]
    seconds = time.monotonic() - started
    if result["outcome"] not in ("landed", "unchanged"):
        run(repo, "sh", "-c", f"git merge -q --squash change && git commit -q --no-verify -C {commit}")
    return seconds, result


def what_became_of(result: dict[str, Any]) -> str:
    if not result["recorded"]:
        return str(result["outcome"])
    record = result["recorded"]["record"]
    return f"RECORDED {record.get('of', 'unknown')[:7]}" if "check" in record else "unguarded"


def main(clone: str, last: str = "HEAD", count: str = "60") -> None:
    first, *commits = last_commits(clone, last, int(count))
    totals = {has_tests: [0.0, 0.0] for has_tests in (True, False)}
    with tempfile.TemporaryDirectory() as folder:
        recording = prepare(clone, first, Path(folder, "recording"))
        plain = prepare(clone, first, Path(folder, "plain"), "record_fixes = false\n")
        for number, commit in enumerate(commits):
            changed = run(recording, "git", "diff", "--name-only", f"{commit}^", commit).splitlines()
            # They take turns to go first, since the second finds the package cache warm.
            landed = {repo: land(repo, commit) for repo in ((plain, recording) if number % 2 else (recording, plain))}
            (with_it, result), (without, _) = landed[recording], landed[plain]
            total = totals[any(map(file_kinds.is_test, changed))]
            total[:] = total[0] + with_it, total[1] + without
            subject = run(recording, "git", "log", "-1", "--format=%h %s", commit).strip()
            print(f"{with_it:5.1f} s {without:5.1f} s  {what_became_of(result):17} {subject[:100]}", flush=True)
    every = [sum(pair) for pair in zip(*totals.values(), strict=True)]
    for name, (with_it, without) in (("with tests", totals[True]), ("without", totals[False]), ("all", every)):
        print(f"{name}: {with_it:.0f} s, against {without:.0f} s with record_fixes = false ({with_it / without:.2f})")


if __name__ == "__main__":
    main(*sys.argv[1:])
