"""How often `escape suspects --diff-only` names the commit that a fix's own developers blamed.

Arguments: a JSON file with `cases` (each has `repo`, `fix`, `inducing` and `source`), and a folder that holds a clone
of each repository as OWNER/NAME.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

ENV = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


def main(cases: Path, clones: Path) -> None:
    rows = []
    for case in json.loads(cases.read_bytes())["cases"]:
        argv, began = ["gitloop", "escape", "suspects", case["fix"], "--diff-only", "--json"], time.monotonic()
        done = subprocess.run(argv, cwd=clones / case["repo"], env=ENV, capture_output=True)
        elapsed, answer = time.monotonic() - began, json.loads(done.stdout)
        if not answer["ok"]:  # counts as a miss
            print(f"{case['repo']} {case['fix'][:7]}: {answer['error']['message']}", file=sys.stderr)
        hits = [each["commit"] in case["inducing"] for each in answer["data"].get("suspects", [])]
        rows.append((case["source"], any(hits[:1]), any(hits[:3]), elapsed))
    for source in [*sorted({row[0] for row in rows}), "all"]:
        _, first, three, times = zip(*(row for row in rows if source in (row[0], "all")), strict=True)
        print(
            f"{source}: {len(first)} fixes, first {statistics.mean(first):.1%}, "
            f"top three {statistics.mean(three):.1%}, median {statistics.median(times):.2f} s, "
            f"slowest {max(times):.1f} s"
        )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
