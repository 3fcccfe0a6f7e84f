"""Whether CI has changed in a way that the config hasn't taken in."""

from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.policy import load
from gitloop.workflows import places


def changes(repo: Repo, target: str, tip: str) -> dict[str, list[str]]:
    """The checks' commands that it has `gained` and `lost` since the config last gained or lost a check."""
    if not places.has_ci(repo, tip):
        return {}
    last = places.last_taken(repo, tip)
    if not last or not any(map(places.may_describe_ci, trees.changed_paths(repo, last, tip))):
        return {}
    from gitloop.workflows import reading

    config = load.usable_config(repo, tip)
    before, now = (
        reading.check_commands(reading.jobs(reading.tree_of(repo, commit), target)) for commit in (last, tip)
    )
    written = config.commands_from_ci()
    gained = [
        each for each in now if each not in before and each not in written and not reading.check_from(config, each)
    ]
    lost = [each for each in before if each not in now and each in written]
    return {"gained": gained, "lost": lost} if gained or lost else {}
