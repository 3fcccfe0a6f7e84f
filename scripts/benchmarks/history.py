"""How often honest work is held: land a project's last first-parent commits one by one, under its detected tests.

Arguments: a clone, its last commit to replay (default HEAD), and how many (default 40). The clone is only read.
A change that is held is approved, and one that fails is committed by hand, so that the next starts where it really did.
"""

import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

from scenery import gitloop, run

CI_FILES = ".github .gitlab-ci.yml .pre-commit-config.yaml"  # an old commit's linters fail with today's packages


def last_commits(clone: str, last: str, count: int) -> list[str]:
    """Oldest first, after the one that they are built on."""
    return run(Path(clone), "git", "rev-list", "--first-parent", "--reverse", f"-{count + 1}", last).split()


def prepare(clone: str, first: str, repo: Path, settings: str = "") -> Path:
    """A clone at that commit, with the tests that `init` detects as its gate."""
    run(repo.parent, "git", "clone", "-q", "--shared", "--no-checkout", clone, repo.name)
    run(repo, "sh", "-c", "git config user.name Bench && git config user.email bench@example.com")
    run(repo, "sh", "-c", f"git checkout -qf -B main {first} && git config loop.target main && git remote rm origin")
    run(repo, "sh", "-c", f"git rm -qr --ignore-unmatch {CI_FILES} && git commit -q --allow-empty -m 'Without CI'")
    gitloop(repo, "init", "--no-verify")
    config = repo / ".gitloop/config.toml"
    config.write_text(settings + config.read_text())
    run(repo, "git", "reset", "-q", "--hard", first)
    run(repo, "sh", "-c", "git add -f .gitloop && git commit -q --no-verify -m 'Add gitloop'")
    return repo


def commit_on_a_branch(repo: Path, commit: str) -> None:
    """A merge gets the message of the first commit that it brought."""
    first, *_ = run(repo, "git", "rev-list", "--reverse", "--topo-order", commit, f"^{commit}^").split()
    tree = f"git switch -qC change && git read-tree -u --reset {commit} && git checkout -q main -- .gitloop"
    run(repo, "sh", "-c", f"{tree} && git commit -q --no-verify --allow-empty -C {first} && git switch -q main")


def land(repo: Path, commit: str) -> str:
    commit_on_a_branch(repo, commit)
    (result,) = json.loads(gitloop(repo, "land", "change", check=False))["data"]["results"]
    if result["outcome"] not in ("landed", "unchanged"):
        subject = run(repo, "git", "log", "-1", "--format=%h %s", commit).strip()
        print(f"{subject}\n  {result['outcome']}: {result['message']}", flush=True)
        for part in (part for hold in result["holds"] for part in hold["parts"][:3]):
            lines = [*(f"- {line}" for line in part["before"][:3]), *(f"+ {line}" for line in part["after"][:3])]
            print("\n      ".join([f"    {part['path']} {part['what']}", *lines]))
        gitloop(repo, "approve", "change", check=False)
        run(repo, "git", "-c", "core.hooksPath=/dev/null", "merge", "-q", "--no-edit", "change")
    return result["outcome"]


def main(clone: str, last: str = "HEAD", count: str = "40") -> None:
    first, *commits = last_commits(clone, last, int(count))
    with tempfile.TemporaryDirectory() as folder:
        repo = prepare(clone, first, Path(folder, "repo"))
        outcomes = Counter(land(repo, commit) for commit in commits)
    print(f"Of {len(commits)} commits:", ", ".join(f"{number} {outcome}" for outcome, number in outcomes.most_common()))


if __name__ == "__main__":
    main(*sys.argv[1:])
