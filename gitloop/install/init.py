"""Write a first config."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from gitloop import files, progress
from gitloop.errors import UsageError, command
from gitloop.git import target as targets
from gitloop.git import trees, worktrees
from gitloop.git.repo import EMPTY, Repo
from gitloop.install import holes
from gitloop.install.project import Detected, Project
from gitloop.install.toolchains import detect
from gitloop.policy import first_config, load
from gitloop.policy.config import Config
from gitloop.policy.load import CONFIG
from gitloop.policy.started import MAKEFILES
from gitloop.policy.values import matcher
from gitloop.records import readable

_EXAMPLE = "git loop init --check 'make test'"
_HEADING = "# gitloop's policy. The copy that is committed on the target branch judges every landing."
_LOCAL_HEADING = "# gitloop's policy for this clone alone. It judges every landing until the target branch has one."


class Initialised(NamedTuple):
    target: str
    config: Config
    written: Path | None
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
        again = command("git", "loop", "init", *(["--check", check] if check else []), *["--local"] * local)
        raise UsageError("no-worktree", message, " && ".join([*steps, command("cd", there or f"../{target}"), again]))
    path = load.local_path(repo) if local else repo.top / CONFIG
    if load.local_path(repo).is_file() and check is None:  # the trial is over, and the team gets the same policy
        text = load.local_path(repo).read_bytes().replace(_LOCAL_HEADING.encode(), _HEADING.encode())
        config = load.parse(text)
        files.write_atomically(path, text)
        return Initialised(target, config, path, [])
    project = Project.at(repo.top)
    found = _with_check(detect(project), check, project) if check is not None else detect(project)
    if not found:
        message = "Found no Python, Node, Rust, Go or Make tests here. Name the command that checks this project."
        raise UsageError("no-check", message, _EXAMPLE)
    copy = [".env"] if (repo.top / ".env").is_file() and repo.here.succeeds("check-ignore", "-q", ".env") else []
    text = readable(_render(_LOCAL_HEADING if local else _HEADING, found, project, copy)).encode()
    config = load.parse(text)
    for hole in holes.find(project, config) if check is None else ():
        progress.warn(f"{hole[0].upper()}{hole[1:]}.")
    files.write_atomically(path, text)
    return Initialised(target, config, path, [each.kind for each in found if each.kind])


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


def _with_check(found: list[Detected], check: str, project: Project) -> list[Detected]:
    if not check.strip():
        raise UsageError("bad-usage", "--check needs a command.", _EXAMPLE)
    # The user's own command brings its own Python environment, unless it names the one that setup makes.
    usable = [each for each in found if each.kind != "python" or ".venv/" in check]
    merged = Detected(
        kind=found[0].kind if found else "",
        run=check,
        tests=[pattern for each in found for pattern in each.tests] or ["test/", "tests/"],
        protect=[*(pattern for each in found for pattern in each.protect), *project.scripts(check)],
        protect_keys={name: keys for each in found for name, keys in each.protect_keys.items()},
        regenerate={name: run for each in found for name, run in each.regenerate.items()},
        setup=" && ".join(each.setup for each in usable if each.setup) or None,
        setup_inputs=_setup_inputs(usable),
        keep=[name for each in usable for name in each.keep],
    )
    return [merged]


def _setup_inputs(found: list[Detected]) -> list[str] | None:
    lists = [each.setup_inputs for each in found if each.setup]
    return None if None in lists else [name for names in lists for name in names or ()]


def _render(heading: str, found: list[Detected], project: Project, copy: list[str]) -> str:
    def setting(key: str, value: str | list[str] | None) -> list[str]:
        unique = list(dict.fromkeys(value)) if isinstance(value, list) else value
        if isinstance(value, str) and "\n" in value and "'''" not in value:
            return [f"{key} = '''", value, "'''"]
        return [f"{key} = {json.dumps(unique, ensure_ascii=False)}"] if value else []

    # A script that is a test is the tests guard's business.
    protect = [
        name for each in found for name in each.protect if not (name[0] == "/" and matcher(each.tests)(name[1:]))
    ]
    # make prefers a GNUmakefile or a makefile to the Makefile, so adding one would replace it.
    protect += MAKEFILES if project.has(*MAKEFILES) else []
    worktree = [
        *setting("copy", copy),
        *setting("setup", " && ".join(each.setup for each in found if each.setup)),
        *setting("setup_inputs", _setup_inputs(found)),
        *setting("keep", [name for each in found for name in each.keep]),
    ]
    lines = [
        heading,
        "version = 1",
        'strategy = "merge"  # or "squash", "rebase"',
        "",
        "# A change to these files, or to this one, waits for a person to run `git loop approve`.",
        *(setting("protect", protect) or ["protect = []"]),
    ]

    def table(name: str, comment: str, values: Mapping[str, str | list[str]]) -> list[str]:
        settings = [line for key, value in values.items() for line in setting(json.dumps(key), value)]
        return ["", f"# {comment}", f"[{name}]", *settings] if settings else []

    keys = {name: keys for each in found for name, keys in each.protect_keys.items()}
    lines += table("protect_keys", "In these files only these keys wait, and the scripts that a check starts.", keys)
    lines += ["", "# Resolves a conflict in which both sides only added lines.", "[merge]", "resolve = true"]
    commands = {name: run for each in found for name, run in each.regenerate.items()}
    lines += table("merge.regenerate", "On a conflict, takes the target's copy and runs the command.", commands)
    if worktree:
        lines += [
            "",
            "# Prepares each new worktree. Setup runs again when setup_inputs change; by default, any file.",
            "[worktree]",
            *worktree,
        ]
    for each in found:
        lines += [
            "",
            f"[checks.{each.kind if len(found) > 1 else 'unit'}]",
            *setting("run", each.run),
            *setting("junit", each.junit),
            *setting("report", each.report),
        ]
        if each.rerun:
            lines += ["# Runs only some tests, to find out quickly which change or commit broke them."]
            lines += setting("rerun", each.rerun)
        lines += ["# A change that edits these must also pass with the target's copies.", *setting("tests", each.tests)]
    lines += ["", '# stage = "commit" runs a check in the pre-commit hook too; "post-merge" runs it after a landing,']
    return "\n".join([*lines, "# and rolls that landing back if it fails.", ""])


def way_to_config(repo: Repo, target: str) -> str | None:
    """If the config that init has kept is another branch's: the target lacks it, or the branch of this checkout."""
    here = worktrees.current(repo)
    is_plain = here and not here.key and here.branch
    for branch in filter(None, [target, here.branch if here and is_plain else None]):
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
