"""How much of the target's reflog has been dealt with. What came before gitloop first looked counts as dealt with."""

from contextlib import suppress
from pathlib import Path

import msgspec

from gitloop import files
from gitloop.git import reflogs
from gitloop.git.reflogs import Step
from gitloop.git.repo import Repo


class Mark(msgspec.Struct):
    """Not a line number, since `git gc` drops old entries."""

    target: str
    step: Step | None = None  # None is the start of the reflog
    times: int = 1  # the same step may be taken twice in a second


def path(repo: Repo) -> Path:
    """Outside `.git/gitloop/`, which may be deleted."""
    return repo.common / "gitloop-seen"


def read(repo: Repo, target: str) -> Mark | None:
    try:
        mark = files.read_json(path(repo), Mark)
    except (OSError, ValueError, msgspec.ValidationError):
        return None
    is_renamed = not repo.branch(mark.target)  # and has taken its reflog along
    return mark if mark.target == target or is_renamed else None


def write(repo: Repo, target: str, steps: list[Step]) -> None:
    """`steps` are the reflog up to the mark."""
    mark = Mark(target, steps[-1], len(_places(steps[-1], steps))) if steps else Mark(target)
    files.write_json(path(repo), mark)


def begin(repo: Repo, target: str, *, but_last: bool = False) -> None:
    """Unless there is a mark already."""
    if not read(repo, target):
        steps = reflogs.steps(repo, f"refs/heads/{target}")
        if not steps:
            reflogs.switch_on(repo, f"refs/heads/{target}")
        with suppress(OSError):  # a repository that may only be read
            write(repo, target, steps[:-1] if but_last else steps)


def count(mark: Mark, steps: list[Step]) -> int:
    """How many of the steps are behind the mark."""
    if not mark.step:
        return 0
    places = _places(mark.step, steps)[: mark.times]
    places = places or [place for place, step in enumerate(steps) if step.time < mark.step.time]
    return places[-1] + 1 if places else 0


def _places(wanted: Step, steps: list[Step]) -> list[int]:
    """Where the step is, whatever its `old`: a reftable knows that only while the step before it is there."""
    return [place for place, step in enumerate(steps) if step._replace(old=wanted.old) == wanted]
