"""init, hooks and doctor."""

import shutil
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from gitloop.cli import init_display
from gitloop.cli.options import Context, begin
from gitloop.cli.reply import Reply
from gitloop.errors import command, edit, enter
from gitloop.escapes.ledger.work import require_worktree
from gitloop.git import damage
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.install import claude, leave, workflow
from gitloop.install import doctor as examiner
from gitloop.install import hooks as installer
from gitloop.install import init as initialiser
from gitloop.install import repair as repairer
from gitloop.install.agents import write_section
from gitloop.landing import recovery
from gitloop.policy import load
from gitloop.policy.load import CONFIG, EDIT_CONFIG
from gitloop.workers import roster

_MARKS = {"ok": "✓", "warning": "!", "problem": "✗"}


def init(
    context: Context,
    check: Annotated[
        str | None, typer.Option("--check", metavar="CMD", help="The command that checks the project.")
    ] = None,
    no_hooks: Annotated[bool, typer.Option("--no-hooks", help="Leave git's hooks alone.")] = False,
    agents: Annotated[bool, typer.Option("--agents", help="Add a section on gitloop to AGENTS.md.")] = False,
    local: Annotated[bool, typer.Option("--local", help="Keep the policy in this clone, and commit nothing.")] = False,
    with_workflow: Annotated[bool, typer.Option("--workflow", help="Write a GitHub Actions workflow too.")] = False,
    source: Annotated[
        str | None, typer.Option("--source", metavar="URL", help="Where that workflow installs gitloop from.")
    ] = None,
    update: Annotated[bool, typer.Option("--update", help="Add to the config what CI has gained.")] = False,
    no_verify: Annotated[bool, typer.Option("--no-verify", help="Write the config without running it.")] = False,
) -> None:
    """Take the checks from the project's CI, run them once, and install the hooks and aliases. Safe to repeat."""
    reply = context.obj
    if local and (agents or with_workflow):
        context.fail("--agents and --workflow write files, and --local leaves the checkout as it is. Use one of them.")
    source = workflow.source_to_install(source) if with_workflow or source else None
    repo = begin()
    approve = None if no_verify else partial(init_display.approve, reply)
    done = initialiser.ensure_config(repo, initialiser.Asked(check, local, update, approve))
    local = local or (update and load.is_local(repo, done.target))
    path = load.local_path(repo) if local and load.is_local(repo, done.target) else CONFIG
    checks = {name: each.run for name, each in done.config.checks.items()}
    reply.data = {
        "target": done.target,
        "config": path,
        "written": bool(done.written),
        "detected": done.detected,
        "checks": checks,
        "results": done.rows or [],
        "uncovered": done.uncovered,
    }
    failed = [row for row in done.rows or () if row.result == "failed"]
    init_display.outcome(reply, done, str(path))
    if local and not no_hooks and installer.would_show_in_status(repo):
        reply.warn("core.hooksPath is a folder of the project, so no hook was installed. Landing works without.")
        no_hooks = True
    hooked = _install(repo, reply, with_hooks=not no_hooks)
    reply.data["agents"] = roster.installed()
    if reply.data["agents"]:
        example = f"git loop run -m 'what to do' --worker {roster.installed()[0]}"
        reply.line(f"✓ Agents: {', '.join(roster.installed())}. Each is a worker as it is: {example}")
    if agents:
        hooked.append(write_section(require_worktree(repo).path, done.target))
        reply.line(f"✓ {hooked[-1].name} tells agents how to start, check, land and declare an escape")
    if source:
        hooked.append(workflow.write(require_worktree(repo).path, done.target, source))
        reply.line(f"✓ {workflow.PATH} verifies pull requests, and comments on what they do to the ledger")
    remote = targets.upstream_remote(repo, done.target)
    if remote and not repo.setting("loop.remote"):
        way = command("git", "config", "loop.remote", remote)
        reply.line(f"  {done.target} has an upstream. To start tasks from there, and work with pull requests: {way}")
    if failed:
        init_display.failures(reply, failed, edit(path) if local else EDIT_CONFIG)
        return
    reply.line("  Once it is in force, `git loop probe` lists the code that these checks don't guard.")
    commit = None if local else initialiser.commit_command(repo, done.target, hooked, is_updated=bool(done.written))
    reply.suggest(*filter(None, [commit or initialiser.way_to_config(repo, done.target)]), enter("start", "my-task"))


def _install(repo: Repo, reply: Reply, *, with_hooks: bool) -> list[Path]:
    installer.judge_from_now(repo)
    hooked = installer.install(repo) if with_hooks else []
    aliases = installer.install_aliases(repo)
    reply.data |= {"hooks": list(hooked), "aliases": aliases}
    if hooked:
        reply.line(f"✓ Hooks: {', '.join(hook.name for hook in hooked)}, in {hooked[0].parent}")
    if aliases:
        reply.line(f"✓ Aliases: {', '.join(f'git {name}' for name in aliases)}")
    if not shutil.which("git-loop"):
        reply.warn("git-loop is not on PATH, so `git loop` and the aliases won't work until it is.")
    return hooked


def hooks(
    context: Context,
    action: Annotated[Literal["install", "uninstall"], typer.Argument(metavar="install|uninstall")],
    for_claude: Annotated[
        bool, typer.Option("--claude", help="Claude Code's hooks instead: its worktrees are tasks, and it is checked.")
    ] = False,
) -> None:
    """Install the hooks and aliases, or put back what was there before."""
    reply = context.obj
    repo = begin()
    if action == "install" and for_claude:
        events = claude.install(repo)
        reply.data = {"hooks": [], "aliases": [], "claude": events}
        reply.line(f"✓ Claude Code's hooks: {', '.join(events)}, in {claude.settings_path(repo)}")
    elif action == "install":
        _install(repo, reply, with_hooks=True)
    else:
        uninstall(repo, reply, for_claude=for_claude)


def uninstall(repo: Repo, reply: Reply, *, for_claude: bool = False) -> None:
    """Once the config is deleted, also all else that gitloop has put in this clone."""
    is_leaving = not for_claude and leave.is_due(repo)
    if is_leaving:
        recovery.refuse_from_inside(repo)
        leave.refuse_if_busy(repo)
    events = claude.uninstall(repo)
    hooked = [] if for_claude else installer.uninstall(repo)
    aliases = [] if for_claude else installer.uninstall_aliases(repo)
    reply.data |= {"hooks": hooked, "aliases": aliases, "claude": events}
    removed = [*dict.fromkeys(hook.name for hook in hooked), *(f"git {name}" for name in aliases), *events]
    if removed:
        reply.line(f"✓ Removed gitloop's {', '.join(removed)}")
    elif not is_leaving:
        reply.line("Nothing was installed.")
    if not is_leaving:
        return
    left = leave.leave(repo)
    reply.data |= {"settings": left.settings, "kept": reply.data.get("kept", {}) | left.kept}
    reply.line("✓ There is no config, and none of gitloop's hooks, gate worktrees, records or logs are left")
    if left.landed:
        reply.line(f"✓ Removed the tasks that have landed: {', '.join(left.landed)}")
    if left.settings:
        reply.line(f"✓ Removed from git's config: {', '.join(left.settings)}")
    for what, why in left.kept.items():
        reply.line(f"  Kept {what}: {why}")


def doctor(
    context: Context,
    repair: Annotated[
        bool, typer.Option("--repair", help="First rebuild or delete gitloop's refs that lead to missing objects.")
    ] = False,
) -> None:
    """Look for what would get in the way of a landing."""
    reply = context.obj
    repo = Repo.discover()
    if repair:
        recovery.refuse_from_inside(repo)
        reply.data["repaired"] = repairer.repair(repo)
        for done in reply.data["repaired"]:
            reply.line(f"✓ {done}")
    if not damage.broken_refs(repo):
        repo = begin()
    reply.data["findings"] = findings = examiner.examine(repo)
    reply.data["uncovered"] = [each for finding in findings for each in finding.uncovered]
    for finding in findings:
        reply.line(f"{_MARKS[finding.status]} {finding.name}: {finding.message}")
        init_display.uncovered(reply, finding.uncovered)
        reply.suggest(*finding.next, lead="  ")
        if finding.status == "problem":
            misconfigured = finding.code in ("bad-config", "no-policy", "no-commits", "unknown-target")
            reply.conclude(2 if misconfigured else 3, finding.code or finding.name, finding.message)
