"""Build a history that several tests begin with only once, and give each of them a copy."""

import json
import os

from filelock import FileLock

# The repository and its origin, without gitloop's own folder and the gate worktrees, which hold absolute paths.
KEEP = "rm -rf shop.loop shop/.git/gitloop shop/.git/worktrees && cp -a shop $(ls -d origin.git 2>/dev/null) {}"
COPY = "rm -rf shop origin.git && cp -a {}/* . && git -C shop update-index -q --refresh"


def prepared(repo, build, *args):
    """What `build(repo, *args)` returns, which must be JSON. It may leave no task."""
    home = repo.at(repo.path.parent)
    session = home.path.parents[1 if "PYTEST_XDIST_WORKER" in os.environ else 0]
    kept = session / "-".join(["prepared", build.__name__, *map(str, args)])
    result = kept.with_suffix(".json")
    with FileLock(kept.with_suffix(".lock")):
        if result.exists():
            home.sh(COPY.format(kept))
        else:
            built = build(repo, *args)
            kept.mkdir()
            home.sh(KEEP.format(kept))
            result.write_text(json.dumps(built))
    return json.loads(result.read_text())
