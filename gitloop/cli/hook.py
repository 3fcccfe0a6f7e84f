"""`hooks run NAME`: what the installed hooks call. It loads no parser, and only the one hook's code."""

import os

from gitloop.cli.reply import Reply
from gitloop.git.repo import Repo


def run(reply: Reply, name: str, args: list[str]) -> None:
    repo = Repo.discover()
    # The pre-commit framework passes no arguments on.
    is_squash = name == "post-merge" and (args[0] if args else os.environ.get("PRE_COMMIT_IS_SQUASH_MERGE")) == "1"
    if is_squash or (name == "pre-commit" and (repo.git_dir / "SQUASH_MSG").exists()):
        from gitloop.landing import squashes

        squashes.note(repo)
    if name == "pre-commit":
        from gitloop.githooks import pre_commit

        results = list(filter(None, [pre_commit.run(repo)]))
    elif is_squash:
        return
    else:
        from gitloop.githooks import post_merge

        results = post_merge.run(repo)
    for result in results:
        from gitloop.cli.results import report

        report(reply, result)
