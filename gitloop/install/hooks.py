"""Install the hooks and aliases beside the user's own, and take them out again.

A shell hook gets one more line and stays where it is, because tools such as husky find their files by the hook's own
path. Any other hook moves to `gitloop-previous/`, and is run from there.
"""

import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from gitloop import files, progress
from gitloop.errors import LoopError, listing
from gitloop.git import target as targets
from gitloop.git import worktrees
from gitloop.git.repo import Repo
from gitloop.landing import seen
from gitloop.landing.merges import RUNNER, are_gated

HOOKS = ("pre-commit", "post-merge", "post-commit", "post-rewrite")
ALIASES = {"land": "loop land", "receipt": "loop show", "escapes": "loop escape report"}
_PREVIOUS = "gitloop-previous"
_OUR_LINE = re.compile(rb"^.*# added by gitloop\n", re.MULTILINE)
# For a clone without gitloop, in which the first line does nothing.
_RUN_PREVIOUS = (
    b'[ -x "$(git rev-parse --git-common-dir)/gitloop-hook" ] || [ ! -x "${0%%/*}/gitloop-previous/%s" ] || '
    b'exec "${0%%/*}/gitloop-previous/%s" "$@"  # added by gitloop\n'
)
# For `python -P -c`. The runner asks the same.
HAS_PACKAGE = 'from importlib.util import find_spec as f; exit(not (f("gitloop").origin and f("pygit2")))'
_SHELL_SCRIPT = re.compile(rb"#![^\n]*[/ ](?:sh|bash|dash|zsh|ksh)(?: [^\n\r]*)?\n")


def _shipped(name: str) -> bytes:
    package = Path(__file__).parent.parent
    # Inside the package in a wheel; beside it in a checkout.
    return next(
        path for path in (package / "hooks" / name, package.parent / "hooks" / name) if path.exists()
    ).read_bytes()


def folders(repo: Repo) -> list[Path]:
    """Where git looks for hooks. With a relative core.hooksPath that git ignores, each worktree has its own copy."""
    first = worktrees.main(repo)
    found = [worktrees.hooks_folder(first.git if first else repo.here)]
    for worktree in worktrees.linked(repo):
        if not worktree.exists or worktree.is_gate:
            continue
        folder = worktrees.hooks_folder(worktree.git)
        if folder not in found and folder.is_dir() and worktree.git.succeeds("check-ignore", "-q", folder / HOOKS[0]):
            found.append(folder)
    return found


def is_installed(repo: Repo, hook: Path) -> bool:
    runnable = all(os.access(path, os.X_OK) for path in (hook, repo.common / RUNNER))
    return runnable and bool(_OUR_LINE.search(hook.read_bytes()))


def is_only_ours(hook: Path) -> bool:
    has_previous = os.path.lexists(hook.parent / _PREVIOUS / hook.name)
    return hook.name in HOOKS and not has_previous and hook.read_bytes() == _shipped(hook.name)


def is_run_by_framework(repo: Repo, hook: Path) -> bool:
    config = (repo.top or repo.common) / ".pre-commit-config.yaml"
    is_listed = config.is_file() and f"gitloop-{hook.name}".encode() in config.read_bytes()
    return is_listed and hook.is_file() and b"pre_commit" in hook.read_bytes()


def would_show_in_status(repo: Repo) -> bool:
    """Whether the hooks' folder is part of the project."""
    folder = folders(repo)[0]
    checkout = worktrees.main(repo) or worktrees.current(repo)
    if not checkout or not checkout.holds(folder) or folder.is_relative_to(repo.common):
        return False
    return not all(checkout.git.succeeds("check-ignore", "-q", folder / name) for name in HOOKS)


def has_python(repo: Repo) -> bool:
    """Whether the Python that the hooks start is there, and still has gitloop."""
    python = repo.git.config("loop.python") or ""
    is_there = os.access(python, os.X_OK)
    return is_there and not subprocess.run([python, "-P", "-c", HAS_PACKAGE], capture_output=True).returncode


def judge_from_now(repo: Repo) -> None:
    """Even before the config is committed, or the target has a commit."""
    here = worktrees.current(repo)
    target = targets.default(repo) or (here and here.branch)
    if target:
        seen.begin(repo, target)


def keep_working(repo: Repo, *, has_missed: bool) -> None:
    """Bring an older gitloop's hooks up to date. If they `has_missed` a merge or a pull, repair them or say how."""
    runner = repo.common / RUNNER
    if repo.caller_is_worker or repo.is_checking_caller:
        return
    with suppress(LoopError, OSError):  # `doctor` says what is wrong
        if runner.exists() and runner.read_bytes() != _shipped(RUNNER):
            _install_runner(repo)
            if not would_show_in_status(repo) and folders(repo)[0].is_dir():
                install(repo)
        if has_missed and are_gated(repo):
            progress.warn(_repair(repo))
        elif has_missed:
            progress.say("To be told at once next time: git loop hooks install")


def _repair(repo: Repo) -> str:
    """Only what the user has asked for once is put back, and no file of the project is changed."""
    if not (repo.common / RUNNER).exists():
        cause = "Your hook manager didn't run gitloop. pre-commit, for one, stops at `fail_fast` or an unstaged config"
        return f"{cause}. To be told at once whatever it does: git loop hooks install"
    folder = folders(repo)[0]
    lost = [name for name in HOOKS if not is_installed(repo, folder / name)]
    if not lost and has_python(repo):
        return "gitloop's hooks are in place, so git didn't call them for that command, or they were cut short."
    if folder.exists() and not folder.is_dir():
        return "core.hooksPath switches hooks off. To see where it is set: git config --show-origin core.hooksPath"
    if lost and would_show_in_status(repo):
        return f"{listing(lost)} in {folder} no longer run gitloop. To put its line back: git loop hooks install"
    if not lost:
        _install_runner(repo)
        return "The hooks' Python had lost gitloop, so they use this one now."
    install(repo)
    return f"Something had replaced {listing(lost)} in {folder}. gitloop's line is back in."


def _install_runner(repo: Repo) -> None:
    repo.git.run("config", "--local", "loop.python", sys.executable)
    files.write_atomically(repo.common / RUNNER, _shipped(RUNNER), 0o777)


def install(repo: Repo) -> list[Path]:
    places = folders(repo)
    if places[0].exists() and not places[0].is_dir():
        progress.warn(f"core.hooksPath is {places[0]}, which switches hooks off, so none was installed.")
        return []
    _install_runner(repo)
    for folder in places:
        for name in HOOKS:
            _install(folder / name)
    return [places[0] / name for name in HOOKS]


def _install(hook: Path) -> None:
    stub = _shipped(hook.name)
    content = hook.read_bytes() if hook.is_file() else b""
    runnable = os.access(hook, os.X_OK)
    if runnable and _OUR_LINE.search(content) and not _is_stub(hook, content):
        return
    shebang = _SHELL_SCRIPT.match(content)
    if runnable and shebang and not hook.is_symlink() and not _is_stub(hook, content):
        files.rewrite(hook, shebang[0] + stub.partition(b"\n")[2] + content[shebang.end() :])
        return
    previous = hook.parent / _PREVIOUS / hook.name
    if os.path.lexists(hook) and not _is_stub(hook, content):
        if os.path.lexists(previous):  # some tool has replaced gitloop's hook since; keep the older one too
            previous.rename(previous.with_name(f"{hook.name}.{previous.lstat().st_mtime_ns}"))
        _relocate(hook, previous, deeper=True)
    wanted = stub + _run_previous(hook) if os.path.lexists(previous) else stub
    if content != wanted or not runnable:
        files.write_atomically(hook, wanted, 0o777)


def _run_previous(hook: Path) -> bytes:
    return _RUN_PREVIOUS % (hook.name.encode(), hook.name.encode())


def _is_stub(hook: Path, content: bytes) -> bool:
    """Whether gitloop wrote all of it."""
    return not hook.is_symlink() and content.removesuffix(_run_previous(hook)) == _shipped(hook.name)


def _relocate(hook: Path, destination: Path, *, deeper: bool) -> None:
    destination.parent.mkdir(exist_ok=True)
    end = os.readlink(hook) if hook.is_symlink() else None
    if end and not os.path.isabs(end):
        destination.symlink_to(f"../{end}" if deeper else end.removeprefix("../"))
        files.remove(hook, within=hook.parent)
    else:
        hook.rename(destination)


def uninstall(repo: Repo) -> list[Path]:
    changed = []
    for hook in (folder / name for folder in folders(repo) for name in HOOKS):
        content = hook.read_bytes() if hook.is_file() and not hook.is_symlink() else b""
        if not _OUR_LINE.search(content):
            continue
        changed.append(hook)
        previous = hook.parent / _PREVIOUS / hook.name
        if _is_stub(hook, content):
            files.remove(hook, within=hook.parent)
            if os.path.lexists(previous):
                _relocate(previous, hook, deeper=False)
        else:
            files.rewrite(hook, _OUR_LINE.sub(b"", content))
            if os.path.lexists(previous):
                progress.warn(f"{hook} was edited, so it stays. The hook from before gitloop is {previous}.")
        with suppress(OSError):
            previous.parent.rmdir()
    own = [repo.common, *(worktree.path for worktree in worktrees.every(repo))]
    if changed and not any(map(changed[0].is_relative_to, own)):
        progress.warn(f"Other repositories that share {changed[0].parent} need `git loop hooks install` again.")
    files.remove(repo.common / RUNNER, within=repo.common)
    files.remove(seen.path(repo), within=repo.common)
    repo.git.run("config", "--local", "--unset", "loop.python", check=False)
    return changed


def install_aliases(repo: Repo) -> list[str]:
    installed = []
    for name, value in ALIASES.items():
        existing = repo.here.config(f"alias.{name}")
        if existing is None:
            repo.git.run("config", "--local", f"alias.{name}", value)
        elif existing != value:
            progress.warn(f"Your alias `git {name}` stays as it is. Use `git {value}` for gitloop's.")
            continue
        installed.append(name)
    return installed


def uninstall_aliases(repo: Repo) -> list[str]:
    unset = ("config", "--local", "--fixed-value", "--unset")
    return [name for name, value in ALIASES.items() if repo.git.succeeds(*unset, f"alias.{name}", value)]
