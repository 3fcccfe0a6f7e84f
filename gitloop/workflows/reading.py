"""A project's CI, in whichever formats it has."""

from gitloop.git.repo import Repo
from gitloop.policy import commands
from gitloop.policy.config import Config
from gitloop.toolchains import settings
from gitloop.toolchains.judge.tree import Tree
from gitloop.workflows import github, gitlab, identities
from gitloop.workflows.model import Job
from gitloop.workflows.taken import ReadJob


def tree_of(repo: Repo, name: str) -> Tree:
    return Tree(repo, name, settings.read_any)


def jobs(tree: Tree, target: str) -> list[ReadJob]:
    """Of a job's entries, those for another system count only if it has no other."""
    every: list[Job] = [*github.jobs(tree, target), *gitlab.jobs(tree, target)]
    usable = {job.source for job in every if not job.obstacle}
    distinct = {repr(job): job for job in every if not (job.obstacle and job.source in usable)}
    return [ReadJob(job, tree) for job in distinct.values()]


def check_commands(repo: Repo, commit: str, target: str) -> dict[str, str]:
    """The identity of each of CI's checks, with its file."""
    read = jobs(tree_of(repo, commit), target)
    return {each.identity: job.job.file for job in read for each in job.taken if each.is_check}


def lost_commands(repo: Repo, before: str, after: str, target: str, config: Config) -> dict[str, str]:
    """Those that checks came from, each with its file. One that has gained arguments is not lost."""
    had = check_commands(repo, before, target)
    sources = {each: file for each, file in had.items() if check_from(config, each)}
    has = check_commands(repo, after, target) if sources else {}
    new = [identities.parse(each) for each in has if each not in had]
    return {
        each: file
        for each, file in sources.items()
        if each not in has and not any(map(identities.parse(each).is_extended_by, new))
    }


def check_from(config: Config, identity: str) -> str | None:
    """The check that came from this command, or that runs it."""
    named = (name for name, sources in config.from_ci.items() if identity in sources and name in config.checks)
    command, folder, _ = identities.parse(identity)
    running = (
        name
        for name, check in config.checks.items()
        if check.folder == folder and commands.split(command) in commands.steps(check.run)
    )
    return next(named, None) or next(running, None)
