"""`hooks run NAME`: what the installed hooks call."""

import os

from gitloop.cli.reply import Reply
from gitloop.git.repo import Repo
from gitloop.landing import hooks


def run(reply: Reply, name: str, args: list[str]) -> None:
    repo = Repo.discover()
    squashed = (*args, os.environ.get("PRE_COMMIT_IS_SQUASH_MERGE"))[0] == "1"  # that framework passes no arguments on
    result = hooks.pre_commit(repo) if name == "pre-commit" else hooks.post_merge(repo, squashed)
    if result:
        from gitloop.cli.results import report

        result.name = result.name or "gitloop"
        report(reply, result)
