"""Which names a task may have."""

import re
from itertools import count

from gitloop.errors import UsageError, command
from gitloop.git.repo import Repo
from gitloop.policy.values import composed
from gitloop.tasks.record import BRANCHES, TASKS

NAME_RULE = "a letter or digit, then those or . _ + - (no slash, no .., no final . or .lock)"


def is_valid_name(name: str) -> bool:
    return (
        bool(re.fullmatch(r"[^\W_][\w.+-]*", composed(name)))
        and not re.search(r"\.\.|\.$|\.lock$", name)
        and len(name.encode()) <= 100
    )


def nearest_name(name: str) -> str:
    if is_valid_name(name):
        return name
    nearest = re.sub(r"[\W_]+", "-", name.removeprefix(BRANCHES)).strip("-")[:40].strip("-")
    return nearest if is_valid_name(nearest) else "my-task"


def free_name(repo: Repo, name: str, own_branch: str | None = None) -> str:
    """`name`, or NAME-2 and so on: one that means no task, and no branch but `own_branch`."""

    def is_free(choice: str) -> bool:
        branches = {choice, BRANCHES + choice} - {own_branch}
        return not TASKS.get(repo, choice) and not any(repo.branch(each) for each in branches if each)

    return next(filter(is_free, (name if number == 1 else f"{name}-{number}" for number in count(1))))


def validate_name(name: str) -> None:
    if not is_valid_name(name):
        rule = f"start with {NAME_RULE}, and have at most 100 bytes"
        raise UsageError(
            "bad-name",
            f"{name!r} can't be a task's name, which becomes a branch and a folder. It must {rule}.",
            command("git", "loop", "start", nearest_name(name)),
        )
