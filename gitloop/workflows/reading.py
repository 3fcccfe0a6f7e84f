"""A project's CI, in whichever formats it has."""

from gitloop.git.repo import Repo
from gitloop.policy import commands
from gitloop.policy.config import Config
from gitloop.toolchains import settings
from gitloop.toolchains.judge.tree import Tree
from gitloop.workflows import github, gitlab, identities
from gitloop.workflows.identities import Identity
from gitloop.workflows.model import ONLY_IN_CI, SECRET, Job
from gitloop.workflows.taken import ReadJob


def tree_of(repo: Repo, name: str) -> Tree:
    return Tree(repo, name, settings.read_any)


def jobs(tree: Tree, target: str) -> list[ReadJob]:
    """Of a job's entries, those for another system count only if it has no other."""
    every: list[Job] = [*github.jobs(tree, target), *gitlab.jobs(tree, target)]
    usable = {job.source for job in every if not job.obstacle}
    distinct = {repr(job): job for job in every if not (job.obstacle and job.source in usable)}
    return [ReadJob(job, tree) for job in distinct.values()]


def check_commands(read: list[ReadJob]) -> dict[str, str]:
    """The identity of each of CI's checks, with its file."""
    return {each.identity: job.job.file for job in read for each in job.taken if each.is_check}


def lost_commands(repo: Repo, before: str, after: str, target: str, config: Config) -> dict[str, str]:
    """Those that checks came from, each with its file. One that has gained arguments is not lost."""
    old = jobs(tree_of(repo, before), target)
    sources = {each: file for each, file in check_commands(old).items() if check_from(config, each)}
    new = jobs(tree_of(repo, after), target) if sources else []
    if not any(each.job.is_after_merge for each in old):
        new = [each for each in new if not each.job.is_after_merge]
    has = _all_that_runs(new)
    gained = has - _all_that_runs(old)
    parsed = {each: identities.parse(each) for each in sources}
    return {
        each: file
        for each, file in sources.items()
        if parsed[each] not in has and not any(map(parsed[each].is_extended_by, gained))
    }


def _all_that_runs(read: list[ReadJob]) -> set[Identity]:
    """Also inside a script, and with what only CI has."""
    checks = [each for job in read for each in job.taken if each.is_check]
    calls = (call for each in checks for call in each.reach.calls if not call.is_ignored)
    for_ci = [each.command for job in read for each in job.uncovered if each.reason in (SECRET, ONLY_IN_CI)]
    return {
        *(identities.parse(each.identity) for each in checks),
        *(Identity(identities.masked(" ".join(call.words), ()), call.folder) for call in calls),
        *(Identity(identities.masked(command, ())) for step in for_ci for command in step.split("; ")),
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
