"""`hooks run NAME`: what the installed hooks call. It loads no parser, and only the one hook's code."""

import os

from gitloop.cli.reply import Reply
from gitloop.git.repo import Repo


def run(reply: Reply, name: str, args: list[str]) -> None:
    repo = Repo.discover()
    if name == "pre-commit":
        from gitloop.githooks import pre_commit

        result = pre_commit.run(repo)
        if (repo.git_dir / "SQUASH_MSG").exists():
            from gitloop.githooks import post_merge

            post_merge.note_squash(repo)
    elif name == "post-commit":
        from gitloop.githooks import post_merge

        result = post_merge.after_commit(repo)
    else:
        from gitloop.githooks import post_merge

        # The pre-commit framework passes no arguments on.
        squashed = args[0] if args else os.environ.get("PRE_COMMIT_IS_SQUASH_MERGE")
        result = post_merge.run(repo, squashed=squashed == "1")
    if result:
        from gitloop.cli.results import report

        result.name = result.name or "gitloop"
        report(reply, result)
