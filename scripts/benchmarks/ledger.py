"""Linking and the report with 10,000 receipts and 1,000 records, beside 100 and 10."""

import json
import statistics
import tempfile
import time
from pathlib import Path

from scenery import gitloop, long_history, run


def measure(folder: Path, receipts: int, records: int) -> dict[str, float]:
    repo = long_history(folder, receipts, records)
    # A copy of a landing under another id and message, so that only its fingerprints can link it.
    copy = run(repo, "git", "commit-tree", "main~50^{tree}", "-p", "main~51", "-m", "Squashed").strip()
    (repo / "src/0.py").write_text("mended\n")
    declare = ("escape", "declare", "--label", "review", "--of")
    commands = {
        "link by commit": ((*declare, "main~50"), lambda data: data["record"]["link"]["matched_by"] == "commit"),
        "link by fingerprint": ((*declare, copy), lambda data: data["record"]["link"]["matched_by"] == "fingerprint"),
        "report": (("escape", "report"), lambda data: (data["landings"], data["escapes"]) == (receipts, records + 1)),
        "report as HTML": (("escape", "report", "--format", "html"), lambda data: "<svg" in data["text"]),
    }
    medians = {}
    for name, (arguments, is_right) in commands.items():
        times = []
        for _ in range(5):
            began = time.monotonic()
            answer = gitloop(repo, *arguments)
            times.append(time.monotonic() - began)
            assert is_right(json.loads(answer)["data"]), answer[:500]
        medians[name] = statistics.median(times)
    return medians


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        small, large = measure(Path(scratch, "small"), 100, 10), measure(Path(scratch, "large"), 10_000, 1000)
    for name in small:
        print(f"{name}: {small[name]:.2f} s, {large[name]:.2f} s, ratio {large[name] / small[name]:.1f}")
