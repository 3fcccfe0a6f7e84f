"""Whether `init` alone gives a project a gate as strict as its CI: it must pass a comment, and reject two bad edits.

Arguments: a JSON file of projects, a folder with a clone of each under its short name, and the names to try (default
all). A project has `repo`, `commit` and `source`; appending its `ci_rejects` to that file is an edit that CI rejects.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

from scenery import gitloop, run

COMMENTS = {".py": "\n\n# A harmless comment.\n", ".c": "\n/* A harmless comment. */\n"}
BREAKS = {".py": '\n\nraise RuntimeError("broken")\n', ".c": "\n#error broken\n"}


def verdict(repo: Path, name: str, source: str, addition: str) -> str:
    """Of a branch that appends this, with the check that stopped it."""
    run(repo, "git", "switch", "-qc", name)
    with (repo / source).open("a") as file:
        file.write(addition)
    run(repo, "sh", "-c", f"git commit -qam {name} --no-verify && git switch -q -")
    (result,) = json.loads(gitloop(repo, "land", name, check=False))["data"]["results"]
    failed = [check["name"] for check in result["checks"] if check["status"] != "passed"]
    return result["outcome"] + "".join(f" by {check}" for check in failed)


def try_project(project: dict, clone: Path, folder: Path) -> bool:
    repo = folder / clone.name
    run(folder, "git", "clone", "-q", str(clone), clone.name)
    run(repo, "git", "reset", "-q", "--hard", project["commit"])
    run(repo, "sh", "-c", "git config user.name Bench && git config user.email bench@example.com")
    began = time.monotonic()
    answer = json.loads(gitloop(repo, "init", check=False))
    took = time.monotonic() - began
    rows = answer["data"].get("results", [])
    print(
        f"{project['repo']}: init took {took:.0f} s, and lists {len(answer['data'].get('uncovered', []))} as uncovered"
    )
    for row in rows:
        print(f"    {row['name']}: {row['result']} {row['reason']}")
    if answer["error"]:
        print(f"    {answer['error']['message']}", flush=True)
        return False
    run(repo, "sh", "-c", "git add -f .gitloop && git commit -q --no-verify -m 'Add gitloop'")
    source = project["source"]
    edits = {
        "broken": BREAKS.get(Path(source).suffix, "\nthrow new Error('broken')\n"),
        "ci-rejects": project.get("ci_rejects"),
        "harmless": COMMENTS.get(Path(source).suffix, "\n// A harmless comment.\n"),
    }
    verdicts = {name: verdict(repo, name, source, addition) for name, addition in edits.items() if addition}
    print("   ", "; ".join(f"{name}: {each}" for name, each in verdicts.items()), flush=True)
    return all(each.startswith("landed" if name == "harmless" else "rejected") for name, each in verdicts.items())


def main(cases: str, clones: str, *names: str) -> None:
    projects = {each["repo"].partition("/")[2]: each for each in json.loads(Path(cases).read_text())["projects"]}
    right = 0
    for name in names or projects:
        with tempfile.TemporaryDirectory() as folder:
            right += try_project(projects[name], Path(clones, name), Path(folder))
    print(f"{right} of {len(names or projects)} projects got every verdict right")
    sys.exit(right < len(names or projects))


if __name__ == "__main__":
    main(*sys.argv[1:])
