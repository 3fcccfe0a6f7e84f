"""Whether CI has changed in a way that the config hasn't taken in."""

from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.policy import load
from gitloop.policy.config import CONFIG
from gitloop.workflows import places


def changes(repo: Repo, target: str, tip: str) -> dict[str, list[str]]:
    """The checks' commands that it has `gained` and `lost` since the config last gained or lost a check."""
    if not places.has_ci(repo, tip):
        return {}
    last = repo.git.words("log", "-1", "--first-parent", "--format=%H", "-S[checks.", tip, "--", CONFIG)
    if not last or not any(map(places.may_describe_ci, trees.changed_paths(repo, last[0], tip))):
        return {}
    from gitloop.workflows import reading

    config = load.usable_config(repo, tip)
    before, now = (reading.check_commands(repo, commit, target) for commit in (last[0], tip))
    written = config.commands_from_ci()
    gained = [
        each for each in now if each not in before and each not in written and not reading.check_from(config, each)
    ]
    lost = [each for each in before if each not in now and each in written]
    return {"gained": gained, "lost": lost} if gained or lost else {}
