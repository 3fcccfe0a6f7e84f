"""Write a first config, or add to one what CI has gained."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from gitloop import files, progress, toolchains
from gitloop.checks.run import gate_worktree
from gitloop.errors import LoopError, UsageError, command
from gitloop.git import snapshot, trees, worktrees
from gitloop.git import target as targets
from gitloop.git.repo import EMPTY, Repo
from gitloop.install import config_text, gaps, holes
from gitloop.install.trial import Row, Trial
from gitloop.policy import first_config, load
from gitloop.policy.config import Config
from gitloop.policy.load import CONFIG
from gitloop.toolchains.base import Detected
from gitloop.toolchains.kinds import Kind
from gitloop.toolchains.project import Project
from gitloop.workflows import drafts, offer, places, reading
from gitloop.workflows.drafts import Draft
from gitloop.workflows.taken import Uncovered

_EXAMPLE = command("git", "loop", "init", "--check", toolchains.EXAMPLE_CHECK)
_HEADING = "gitloop's policy. The copy on the target branch judges every landing."
_LOCAL_HEADING = "gitloop's policy for this clone alone, until the target branch has one."


class Declined(Exception):
    """The user doesn't want the commands to run."""


class Asked(NamedTuple):
    check: str | None = None
    local: bool = False
    update: bool = False
    approve: Callable[[list[str]], None] | None = None  # is shown the commands before they run. None runs nothing


class Initialised(NamedTuple):
    target: str
    config: Config
    written: Path | None
    detected: list[str] = []
    rows: list[Row] | None = None  # None: nothing was run
    uncovered: list[Uncovered] = []


def ensure_config(repo: Repo, asked: Asked) -> Initialised:
    """A config that is in force already is only run for `update`."""
    target = _ensure_target(repo)
    in_force = _in_force(repo, target, local=asked.local)
    if not repo.top:
        if in_force and not asked.update:
            return Initialised(target, in_force, None)
        raise _no_checkout(repo, target, asked)
    is_local = (asked.local and not in_force) or (asked.update and load.is_local(repo, target))
    path = load.local_path(repo) if is_local else repo.top / CONFIG
    project = Project.at(repo.top)
    base = repo.branch(target) or _without_commits(repo)
    old = _text_at(path)
    offered = offer.of(project, reading.tree_of(repo, base), target, is_optional=bool(old or in_force))
    config = load.parse(old.encode(), str(path) if is_local else CONFIG) if old is not None else in_force
    if config and asked.check and not any(each.run == asked.check for each in config.checks.values()):
        progress.warn(
            f"{path if is_local else CONFIG} exists, so --check changed nothing. Edit the file to change its checks."
        )
    if in_force and config and (old is None or not asked.update):
        if asked.update:
            raise UsageError("no-policy", f"This checkout lacks {target}'s {CONFIG}.", command("git", "merge", target))
        return Initialised(target, config, None, uncovered=gaps.uncovered(offered, config, {}))
    if old is None:
        text, new = _first(repo, project, offered, asked, is_local=is_local)
    elif asked.update:
        earlier = offer.of(project, reading.tree_of(repo, places.last_taken(repo, base) or base), target)
        text, new = gaps.with_new_setup(gaps.with_ci_followed(old, offered), offered, earlier)
    else:
        text, new = old, []
    with gate_worktree.lease(repo) as gate:
        trial = Trial(gate, target, base, text, new)
        trial.is_local = is_local
        trial.may_list_failures = not in_force
        rows = _run(trial, asked)
    final = trial.text
    config = load.parse(final.encode())
    if rows and not config.checks:
        causes = "; ".join(f"{row.name}: {row.reason}" for row in rows)
        raise LoopError("no-check", f"Found no tests, and no other check passes here ({causes}).", _EXAMPLE)
    for hole in holes.find(project, config) if old is None and asked.check is None else ():
        progress.warn(f"{hole[0].upper()}{hole[1:]}.")
    is_changed = final != old and (any(trial.additions) or text != old)
    if is_changed:
        files.write_atomically(path, final.encode())
    reasons = {each: left.reason for left in trial.additions.left_out for each in left.draft.commands}
    detected = list(dict.fromkeys(each.toolchain for each in new if each.toolchain))
    return Initialised(
        target, config, path if is_changed else None, detected, rows, gaps.uncovered(offered, config, reasons)
    )


def _text_at(path: Path) -> str | None:
    if not path.is_file():
        return None
    load.parse(path.read_bytes(), CONFIG if path.match(CONFIG) else str(path))  # which says what is wrong with it
    return path.read_bytes().decode("utf-8-sig")


def _run(trial: Trial, asked: Asked) -> list[Row] | None:
    if not asked.approve:
        return None
    trial.approve = asked.approve
    try:
        trial.run()
    except Declined:
        return None
    return list(trial.rows())


def _first(
    repo: Repo, project: Project, offered: offer.Offer, asked: Asked, *, is_local: bool
) -> tuple[str, list[Draft]]:
    """The text to add to, and the checks to add."""
    of_this_clone = _text_at(load.local_path(repo))
    if of_this_clone is not None and asked.check is None:  # the team gets the same policy
        return re.sub(r"\A# .*for this clone alone[^\r\n]*", f"# {_HEADING}", of_this_clone), []
    new = offered.drafts if asked.check is None else [with_command(project, asked.check)]
    if not new:
        raise no_check(offered.uncovered)
    # CI does without that file, which may lead its steps to a real database.
    is_from_ci = any(each.kind is Kind.TESTS and each.commands for each in new)
    has_env = not is_from_ci and (project.root / ".env").is_file() and repo.here.succeeds("check-ignore", "-q", ".env")
    return first_text(project, _LOCAL_HEADING if is_local else _HEADING, [".env"] if has_env else []), new


def first_text(project: Project, heading: str, copy: list[str]) -> str:
    found = toolchains.all_detected(project).values()
    return config_text.first(heading, {name: run for each in found for name, run in each.regenerate.items()}, copy)


def no_check(uncovered: Sequence[Uncovered] = ()) -> UsageError:
    *titles, last = (toolchain.title for toolchain in toolchains.TOOLCHAINS)
    message = (
        f"Found no check in CI, and no {', '.join(titles)} or {last} tests. Name the command that checks this project."
    )
    message += "".join(f"\n    Not taken: {each.command}, since {each.reason}" for each in uncovered)
    return UsageError("no-check", message, _EXAMPLE)


def _no_checkout(repo: Repo, target: str, asked: Asked) -> UsageError:
    message = f"There is no checkout here to write {CONFIG} in. Run init in a worktree of {target}."
    there = next((each.path for each in worktrees.using(repo, target)), None)
    steps = [] if there else [command("git", "worktree", "add", f"../{target}", target)]
    options = [
        *(["--check", asked.check] if asked.check else []),
        *["--local"] * asked.local,
        *["--update"] * asked.update,
    ]
    again = command("git", "loop", "init", *options)
    return UsageError("no-worktree", message, " && ".join([*steps, command("cd", there or f"../{target}"), again]))


def _without_commits(repo: Repo) -> str:
    """The checkout's files stand for the first commit."""
    here = worktrees.current(repo)
    return repo.scratch_commit(snapshot.working_trees(here, here.git, EMPTY)[1] if here else EMPTY)


def _in_force(repo: Repo, target: str, *, local: bool) -> Config | None:
    """The one that is committed on the target."""
    tip = repo.branch(target)
    try:
        policy = load.committed(repo, tip, f"on {target}") if tip else None
    except load.BadConfig:
        if local or not repo.top or not (repo.top / CONFIG).is_file():
            raise
        return load.parse((repo.top / CONFIG).read_bytes())  # it is being repaired
    if policy and local:
        progress.warn(f"{target} has a {CONFIG}, which counts in every clone. So no local one was written.")
    return policy.config if policy else None


def _ensure_target(repo: Repo) -> str:
    target = targets.default(repo)
    if target:
        return target
    here = worktrees.current(repo)
    if not here or not here.branch:
        return targets.choose(repo)
    if here.branch not in ("main", "master"):
        repo.git.run("config", "--local", "loop.target", here.branch)
        repo.forget_handles()
    return here.branch


def with_command(project: Project, check: str) -> Draft:
    """The user's own command, with the setup and the tests of what was detected."""
    if not check.strip():
        raise UsageError("bad-usage", "--check needs a command.", _EXAMPLE)
    found = toolchains.detect(project)
    # The command brings its own environment, unless it names the one that setup makes.
    usable = [
        replace(each, setup=None) if each.environment and f"{each.environment}/" not in check else each
        for each in found.values()
    ]
    runner = toolchains.runner_started_by(check)
    tests = [pattern for each in usable for pattern in each.tests] or ["test/", "tests/"]
    own = Detected(run=check, runner=runner.name if runner else None, tests=tests)
    setup = drafts.combined(drafts.of_detected(each, "").setup for each in usable)
    return replace(drafts.of_detected(own, "--check", next((each.name for each in found), None)), setup=setup)


def way_to_config(repo: Repo, target: str) -> str | None:
    """If the config that init has kept is another branch's: the target lacks it, or the branch of this checkout."""
    here = worktrees.current(repo)
    for branch in filter(None, [target, here.branch if here and not here.key else None]):
        tip = repo.branch(branch)
        if tip and not load.read(repo, tip, f"on {branch}"):
            way = first_config.way(repo, branch, tip)
            progress.warn(f"{branch} has no {CONFIG}. Work can land on {branch} itself once it has one.")
            return None if way == first_config.INIT else way
    return None


def commit_command(repo: Repo, target: str, hooks: list[Path], *, is_updated: bool = False) -> str | None:
    """The command that commits what init left in the checkout, and nothing else."""
    if not repo.top:
        return None
    inside = (hook for hook in hooks if hook.is_relative_to(repo.top) and not hook.is_relative_to(repo.common))
    shared = [str(path.relative_to(repo.top)) for hook in inside for path in (hook, hook.parent / "gitloop-previous")]
    names = [name for name in shared if repo.here.words("status", "--porcelain", "--", name)]
    head = repo.resolve("HEAD")
    is_first = not (head and trees.entries(repo, head, CONFIG))
    if (repo.top / CONFIG).is_file() and (is_first or is_updated):
        names.insert(0, CONFIG)
    if not names:
        return None
    force = ["-f"] if repo.here.succeeds("check-ignore", "-q", CONFIG) else []
    message = "Update the gitloop config" if is_updated and not is_first else "Add gitloop"
    steps = [command("git", "add", *force, *names), command("git", "commit", "-m", message, "--", *names)]
    here = worktrees.current(repo)
    if here and here.branch != target:
        progress.warn(f"This checkout is not on {target}. Nothing lands until the config is committed there too.")
    return " && ".join(steps if Path.cwd() == repo.top else [command("cd", repo.top), *steps])
