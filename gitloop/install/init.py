"""Write a first config."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from gitloop import files, progress, toolchains
from gitloop.errors import UsageError, command
from gitloop.git import target as targets
from gitloop.git import trees, worktrees
from gitloop.git.repo import EMPTY, Repo
from gitloop.install import config_text, holes
from gitloop.policy import first_config, load
from gitloop.policy.config import Config
from gitloop.policy.load import CONFIG
from gitloop.records import readable
from gitloop.toolchains.base import Detected
from gitloop.toolchains.project import Project

_EXAMPLE = command("git", "loop", "init", "--check", toolchains.EXAMPLE_CHECK)
_HEADING = "gitloop's policy. The copy that is committed on the target branch judges every landing."
_LOCAL_HEADING = "gitloop's policy for this clone alone. It judges every landing until the target branch has one."


class Initialised(NamedTuple):
    target: str
    config: Config
    written: Path | None
    detected: list[str]


class Draft(NamedTuple):
    text: str
    detected: list[str]


def ensure_config(repo: Repo, check: str | None, *, local: bool = False) -> Initialised:
    target = _ensure_target(repo)
    existing = _existing(repo, target, local=local)
    if existing:
        if check and not any(each.run == check for each in existing.checks.values()):
            where = load.local_path(repo) if local and load.is_local(repo, target) else CONFIG
            progress.warn(f"{where} exists, so --check changed nothing. Edit the file to change its checks.")
        return Initialised(target, existing, None, [])
    if not repo.top:
        message = f"There is no checkout here to write {CONFIG} in. Run init in a worktree of {target}."
        there = next((each.path for each in worktrees.using(repo, target)), None)
        steps = [] if there else [command("git", "worktree", "add", f"../{target}", target)]
        again = command("git", "loop", "init", *(["--check", check] if check else []), *(["--local"] if local else []))
        raise UsageError("no-worktree", message, " && ".join([*steps, command("cd", there or f"../{target}"), again]))
    path = load.local_path(repo) if local else repo.top / CONFIG
    if load.local_path(repo).is_file() and check is None:  # the trial is over, and the team gets the same policy
        text = load.local_path(repo).read_bytes().replace(_LOCAL_HEADING.encode(), _HEADING.encode())
        config = load.parse(text)
        files.write_atomically(path, text)
        return Initialised(target, config, path, [])
    project = Project.at(repo.top)
    copy = [".env"] if (repo.top / ".env").is_file() and repo.here.succeeds("check-ignore", "-q", ".env") else []
    drafted = draft(project, check, copy, _LOCAL_HEADING if local else _HEADING)
    text = drafted.text.encode()
    config = load.parse(text)
    for hole in holes.find(project, config) if check is None else ():
        progress.warn(f"{hole[0].upper()}{hole[1:]}.")
    files.write_atomically(path, text)
    return Initialised(target, config, path, drafted.detected)


def draft(project: Project, check: str | None, copy: Sequence[str] = (), heading: str = _HEADING) -> Draft:
    """With the user's own `check`, or else one for each toolchain that is detected."""
    detected = {toolchain.name: usual for toolchain, usual in toolchains.detect(project).items()}
    names = list(detected)
    if check is not None:
        checks = {"unit": _with_command(list(detected.values()), check)}
        names = names[:1]
    elif detected:
        checks = {name if len(detected) > 1 else "unit": usual for name, usual in detected.items()}
    else:
        *titles, last = (toolchain.title for toolchain in toolchains.TOOLCHAINS)
        message = f"Found no {', '.join(titles)} or {last} tests here. Name the command that checks this project."
        raise UsageError("no-check", message, _EXAMPLE)
    text = config_text.render(heading, _combined(list(checks.values())), checks, list(copy))
    return Draft(readable(text), names)


def _existing(repo: Repo, target: str, *, local: bool) -> Config | None:
    tip = repo.branch(target)
    if local:
        policy = load.read(repo, tip or EMPTY, f"on {target}")
        if policy and not policy.is_local:
            progress.warn(f"{target} has a {CONFIG}, which counts in every clone. So no local one was written.")
    elif repo.top and (repo.top / CONFIG).is_file():
        return load.parse((repo.top / CONFIG).read_bytes())
    else:
        policy = load.committed(repo, tip, f"on {target}") if tip else None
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


def _with_command(found: list[Detected], check: str) -> Detected:
    """The user's own command, with the setup and the tests of what was detected."""
    if not check.strip():
        raise UsageError("bad-usage", "--check needs a command.", _EXAMPLE)
    # The command brings its own environment, unless it names the one that setup makes.
    usable = [
        replace(each, setup=None) if each.environment and f"{each.environment}/" not in check else each
        for each in found
    ]
    whole = _combined(usable)
    runner = toolchains.runner_started_by(check)
    return replace(
        whole,
        run=check,
        runner=runner.name if runner else None,
        tests=whole.tests or ["test/", "tests/"],
    )


def _combined(found: list[Detected]) -> Detected:
    """All of their setup and tests, and no command."""
    inputs = [each.setup_inputs for each in found if each.setup]
    return Detected(
        run="",
        tests=[pattern for each in found for pattern in each.tests],
        regenerate={name: run for each in found for name, run in each.regenerate.items()},
        setup=" && ".join(each.setup for each in found if each.setup) or None,
        setup_inputs=None if None in inputs else [name for names in inputs for name in names or ()],
        keep=[name for each in found for name in each.keep],
    )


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


def commit_command(repo: Repo, target: str, hooks: list[Path]) -> str | None:
    """The command that commits what init left in the checkout, and nothing else."""
    if not repo.top:
        return None
    inside = (hook for hook in hooks if hook.is_relative_to(repo.top) and not hook.is_relative_to(repo.common))
    shared = [str(path.relative_to(repo.top)) for hook in inside for path in (hook, hook.parent / "gitloop-previous")]
    names = [name for name in shared if repo.here.words("status", "--porcelain", "--", name)]
    head = repo.resolve("HEAD")
    if (repo.top / CONFIG).is_file() and not (head and trees.entries(repo, head, CONFIG)):
        names.insert(0, CONFIG)
    if not names:
        return None
    force = ["-f"] if repo.here.succeeds("check-ignore", "-q", CONFIG) else []
    steps = [command("git", "add", *force, *names), command("git", "commit", "-m", "Add gitloop", "--", *names)]
    here = worktrees.current(repo)
    if here and here.branch != target:
        progress.warn(f"This checkout is not on {target}. Nothing lands until the config is committed there too.")
    return " && ".join(steps if Path.cwd() == repo.top else [command("cd", repo.top), *steps])
