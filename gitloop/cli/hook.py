"""`hooks run NAME`: what the installed hooks call."""

from gitloop.cli.reply import Reply
from gitloop.git.repo import Repo
from gitloop.landing import hooks


def run(reply: Reply, name: str, args: list[str]) -> None:
    repo = Repo.discover()
    result = hooks.pre_commit(repo) if name == "pre-commit" else hooks.post_merge(repo, squashed=args[:1] == ["1"])
    if result:
        from gitloop.cli.results import report

        result.name = result.name or "gitloop"
        report(reply, result)
