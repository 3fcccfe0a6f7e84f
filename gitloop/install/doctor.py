"""Look for what would get in the way of a landing. Changes nothing."""

import os
import re
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryFile
from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple

from gitloop import toolchains
from gitloop.checks.checker import needs_of
from gitloop.errors import LoopError, command
from gitloop.execution import needs, site
from gitloop.gate import review
from gitloop.git import checkout, damage, refs, trees, worktrees
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.install import gaps, holes, hooks, repair
from gitloop.policy import commands, load
from gitloop.policy.config import BEFORE_LANDING, Config
from gitloop.policy.isolation import as_table
from gitloop.policy.values import Command
from gitloop.queue import tickets
from gitloop.receipts.store import Receipts
from gitloop.tasks import markers
from gitloop.tasks import record as tasks
from gitloop.toolchains import environment
from gitloop.toolchains.project import Project
from gitloop.workers import roster
from gitloop.workers.consult import Consulting
from gitloop.workflows import offer, places, reading
from gitloop.workflows.taken import Uncovered

_STALE_SECONDS = 60


class Finding(Struct):
    name: str
    status: Literal["ok", "warning", "problem"]
    message: str
    next: list[str] = []
    code: str | None = None
    uncovered: list[Uncovered] = []


def examine(repo: Repo) -> list[Finding]:
    findings = [Finding("git", "ok", repo.git.text("version"))]
    damaged = list(_damage(repo))
    if damaged:  # the other parts would stumble over it
        return [*findings, *damaged]
    for part in (_identity, _storage, _policy, _site, _workers, _installation, _worktrees, _queue, _locks, _receipts):
        try:
            findings.extend(part(repo))
        except LoopError as error:
            findings.append(Finding(part.__name__.strip("_"), "problem", error.message, error.next, error.code))
    for finding in findings:
        finding.next = load.for_policy_in_force(repo, finding.next)
    return findings


def _damage(repo: Repo) -> Iterator[Finding]:
    for ref in damage.broken_refs(repo):
        way = refs.REPAIR if repair.can_repair(ref) else "git fsck"
        yield Finding("refs", "problem", repair.describe(ref), [way], "damaged-record")


def _identity(repo: Repo) -> Iterator[Finding]:
    yield Finding("identity", "ok", "{} <{}>".format(*repo.identity()))


def _storage(repo: Repo) -> Iterator[Finding]:
    try:
        with TemporaryFile(dir=repo.common, buffering=0) as probe:
            probe.write(b"\n")
    except OSError as error:
        message = f"can't write to {repo.common}: {error.strerror}"
        yield Finding("storage", "problem", message, [command("df", "-h", repo.common)], "not-writable")


def _policy(repo: Repo) -> Iterator[Finding]:
    target = targets.choose(repo)
    tip = targets.tip(repo, target)
    policy = load.require(repo, target, tip)
    config = policy.config
    kind = f", by the local policy in {load.local_path(repo)}" if policy.is_local else ""
    yield Finding("policy", "ok", f"{target} is gated by {', '.join(config.checks)}{kind}")
    if not policy.is_local and load.local_path(repo).exists():
        yield Finding("policy", "warning", f"{load.local_path(repo)} is not used, because {target} has a policy")
    draft = repo.top / load.CONFIG if repo.top else None
    if draft and draft.is_file() and load.parse(draft.read_bytes(), f"{load.CONFIG} here") != config:
        message = f"{load.CONFIG} here differs from the one on {target}, which is the one that counts"
        yield Finding("policy", "warning", message)
    yield from _commands(repo, tip, config)
    if repo.top:
        for hole in holes.find(Project.at(repo.top), config):
            yield Finding("policy", "warning", hole, [load.EDIT_CONFIG])
        yield from _ci(repo, repo.top, target, tip, config)
    try:
        checkout.refuse_if_mid_operation(repo, target)
    except LoopError as error:
        yield Finding("checkout", "warning", f"landings are deferred while {error.message}", error.next)


def _ci(repo: Repo, checkout: Path, target: str, tip: str, config: Config) -> Iterator[Finding]:
    offered = offer.of(Project.at(checkout), reading.tree_of(repo, tip), target)
    if lacking := gaps.uncovered(offered, config, {}):
        ways = ["git loop init --update"] if gaps.new_drafts(offered, config) else []
        yield Finding("ci", "warning", "CI has these, and the gate doesn't", ways, uncovered=lacking)
    elif places.has_ci(repo, tip):
        yield Finding("ci", "ok", "the gate has every check that CI runs on a pull request")


def _site(repo: Repo) -> Iterator[Finding]:
    _, config = _usable(repo)
    where = site.choose(repo)
    if needs.prepare(repo, where, needs_of(config, where)) and where.cluster:
        yield Finding("cluster", "ok", where.cluster)


def _usable(repo: Repo) -> tuple[str, Config]:
    target = targets.default(repo)
    tip = repo.branch(target) if target else None
    return target or "", load.usable_config(repo, tip) if tip else Config()


def _commands(repo: Repo, tip: str, config: Config) -> Iterator[Finding]:
    """Only those that use this machine's programs."""
    named = {
        f'check "{name}"': check.from_root() if check.folder or "PATH" in check.variables else check.run
        for name, check in config.checks.items()
        if as_table(check.isolation).mode != "container" and not site.choose(repo).cluster
    }
    for name, run in (named | ({"setup": config.worktree.setup} if config.worktree.setup and named else {})).items():
        cause = _cannot_start(repo, tip, run, has_setup=bool(config.worktree.setup) and name != "setup")
        if cause:
            yield Finding("commands", "problem", f"{name} can't start: {cause}", [load.EDIT_CONFIG], "check-error")
        scripts = ("\n".join(trees.text_lines(repo, tip, path)) for path in sorted(commands.scripts(repo, tip, run)))
        texts = [commands.text(run), *scripts]
        for risk in dict.fromkeys(risk for text in texts for risk in environment.risks(text)):
            yield Finding("commands", "warning", f"{name} {risk}", [load.EDIT_CONFIG])
    if not config.staged(*BEFORE_LANDING):
        yield Finding("policy", "warning", "every check is post-merge, so the target moves before anything has run")


def _cannot_start(repo: Repo, tip: str, run: Command, *, has_setup: bool) -> str | None:
    program = next((word for word in commands.words(run) if not re.match(r"\w+=", word)), "")
    if not re.fullmatch(r"[\w./+-]+", program):
        return None
    if "/" not in program or program.startswith("/"):
        return None if commands.is_known_to_shell(program) else f"{program} was not found"
    path = os.path.normpath(program)
    entry = None if path.startswith("..") else trees.entries(repo, tip, path).get(path)
    if entry:
        return None if entry.mode in (trees.EXECUTABLE, trees.SYMLINK) else f"{program} is not executable"
    return None if has_setup else f"{program} is not committed"


def _workers(repo: Repo) -> Iterator[Finding]:
    yield Finding("agents", "ok", ", ".join(roster.installed()) or f"none of {', '.join(roster.BUILT_IN)} is on PATH")
    target, config = _usable(repo)
    named = [*config.workers, *(each.escalate for each in config.workers.values()), *astuple(config.routes)]
    named += [
        each for name in filter(None, [config.reviewer, *config.councils]) for each in review.consulted(config, name)
    ]
    for name in dict.fromkeys(each for each in named if each and each != "manual"):
        try:
            Consulting(repo, config, target).validate(name)
        except LoopError as error:  # landing needs no worker
            yield Finding("workers", "warning", f"{name}: {error.message}", [load.EDIT_CONFIG])


def _installation(repo: Repo) -> Iterator[Finding]:
    if not shutil.which("git-loop"):
        yield Finding("path", "warning", "git-loop is not on PATH, so `git loop` and the aliases won't work")
    if repo.has_reftable and repo.setting("core.logallrefupdates", "--type=bool-or-str") == "false":
        message = "reflogs are switched off, so plain merges and pulls may go unchecked"
        yield Finding("hooks", "warning", message, ["git config core.logAllRefUpdates true"])
    folder = hooks.folders(repo)[0]
    others = [name for name in hooks.HOOKS if not hooks.is_installed(repo, folder / name)]
    missing = [name for name in others if not hooks.is_run_by_framework(repo, folder / name)]
    if missing != others:
        yield Finding("hooks", "ok", "run by pre-commit")
        for name in missing:
            message = f"pre-commit doesn't run gitloop-{name}. Add that to its config"
            yield Finding("hooks", "warning", message, [f"pre-commit install -t {name}"])
    elif missing:
        message = (
            f"not installed: {', '.join(missing)}. Landing works without, but plain commits and merges go unchecked"
        )
        yield Finding("hooks", "warning", message, ["git loop hooks install"])
    elif not hooks.has_python(repo):
        message = "the Python that installed them is gone, or no longer has gitloop"
        yield Finding("hooks", "warning", message, ["git loop hooks install"])
    else:
        yield Finding("hooks", "ok", f"installed in {folder}")


def _worktrees(repo: Repo) -> Iterator[Finding]:
    home = worktrees.home(repo)
    if os.access(next(path for path in (home, *home.parents) if path.exists()), os.W_OK):
        yield Finding("worktrees", "ok", str(home))
    else:
        elsewhere = "git config loop.worktrees ~/gitloop-worktrees"
        yield Finding("worktrees", "problem", f"can't write to {home}", [elsewhere], "not-writable")
    main = worktrees.main(repo)
    for toolchain in toolchains.TOOLCHAINS:
        if main and main.holds(home) and any((main.path / name).exists() for name in toolchain.found_from_below):
            message = f"{home} is inside the checkout, so {toolchain.title} finds its packages from every worktree"
            yield Finding("worktrees", "warning", message, ["git config --unset loop.worktrees"])
    for task in tasks.ready(repo):
        if not repo.branch(task.branch):
            way = command("git", "loop", "drop", task.name)
            yield Finding("tasks", "warning", f"{task.name} has lost its branch", [way])
        elif not markers.worktree_of(repo, task):
            way = command("git", "loop", "restore", task.name)
            yield Finding("tasks", "warning", f"{task.name} has lost its worktree", [way])


def _queue(repo: Repo) -> Iterator[Finding]:
    holder = tickets.holder(repo)
    if holder and holder.stopped:
        yield Finding("queue", "warning", f"nothing can land while it is held by {holder}", [holder.wake])


def _locks(repo: Repo) -> Iterator[Finding]:
    """Reported, never removed: only its owner knows whether a lock is in use."""
    for pattern in ("*.lock", "worktrees/*/*.lock", "refs/heads/**/*.lock", "reftable/*.lock"):
        for path in repo.common.glob(pattern):
            if path.exists() and time.time() - path.stat().st_mtime > _STALE_SECONDS:
                message = f"{path} is over a minute old. If no git command is running, delete it"
                yield Finding("locks", "warning", message, [command("rm", path)])


def _receipts(repo: Repo) -> Iterator[Finding]:
    for name, refspec in repo.git.matching_config(r"^remote\..*\.fetch$", r"^\+.*:refs/notes/(\*|gitloop/)"):
        message = f"{name} is {refspec}, so a fetch drops receipts that are only here. `git loop sync` needs no refspec"
        yield Finding(
            "receipts", "warning", message, [command("git", "config", "--fixed-value", "--unset", name, refspec)]
        )
    receipts = Receipts(repo)
    total = sum(len(lines) for _, lines in receipts.notes.all())
    sound = sum(stored.intact for stored in receipts.everything())
    if sound == total:
        yield Finding("receipts", "ok", f"{total} stored")
    else:
        message = f"{total - sound} of {total} are damaged, altered, copied or newer than this gitloop"
        yield Finding("receipts", "warning", message, [f"git log -p {receipts.notes.ref}"])
