"""Ask a remote, fetch from it and push to it. Only a commit that the caller names is ever replaced there."""

import os
import re
from collections.abc import Mapping, Sequence

from gitloop.errors import Blocked, UsageError, command, did_you_mean
from gitloop.git import worktrees
from gitloop.git.repo import Repo

_PROGRESS = re.compile(r"hint:|failed to push some|Total \d|Delta compression|[\w ]+ (objects|deltas): +\d")


class PushFailed(Blocked):
    def __init__(self, remote: str, reason: str, *, by_remote: bool = False, may_arrive: bool = False) -> None:
        super().__init__("remote-failed" if may_arrive else "push-refused", f"the push to {remote} failed: {reason}")
        self.by_remote = by_remote
        self.may_arrive = may_arrive  # it was sent, and no answer came
        self.is_about_notes = "refs/notes/" in reason
        self.may_be_a_race = bool(re.search("cannot lock|failed to (lock|update ref)|already exists", reason))


def names(repo: Repo) -> list[str]:
    return repo.git.words("remote")


def choose(repo: Repo, target: str | None, asked: str | None = None) -> str:
    """The one asked for, by name, URL or path; else `loop.remote`, the target's, origin, or the only one."""
    known = names(repo)
    if asked is not None:
        if asked in known or (not asked.startswith("-") and ":" in asked):
            return asked
        if asked and os.path.exists(asked):
            return os.path.abspath(asked)
        raise UsageError(
            "unknown-remote", f'There is no remote "{asked}"{did_you_mean(asked, known)}.', "git remote -v"
        )
    only = known[0] if len(known) == 1 else None
    own = repo.git.config(f"branch.{target}.remote") if target else None
    chosen = next((name for name in (repo.setting("loop.remote"), own, "origin", only) if name in known), None)
    if chosen:
        return chosen
    if known:
        way = command("git", "config", f"branch.{target or 'main'}.remote", known[0])
        raise UsageError("unknown-remote", "There are several remotes, and none is origin. Say which to use.", way)
    raise UsageError("unknown-remote", "This repository has no remote. Add one with `git remote add`.", "git remote -v")


class Remote:
    def __init__(self, repo: Repo, name: str) -> None:
        self.repo = repo
        self.name = name
        self.shown = re.sub(r"(?<=://)[^/]*@", "", name)
        first = worktrees.main(repo)  # a relative URL starts there
        quiet = {} if os.isatty(0) else {"GIT_TERMINAL_PROMPT": "0"}
        # Only the reflog of a remote-tracking branch tells what a force-push took out, and a bare repository has none.
        self.git = (first.git if first else repo.git).using("core.logAllRefUpdates=true", LANGUAGE="en", **quiet)

    def look(self, refs: Sequence[str]) -> dict[str, str]:
        """Where those of the refs that it has point."""
        words = os.fsdecode(self._ask("ls-remote", "--", self.name, *refs)).split()
        return {ref: oid for oid, ref in zip(words[::2], words[1::2], strict=True) if ref in refs}

    def fetch(self, refspecs: Sequence[str]) -> None:
        # Without --refmap, a configured `+refs/notes/*:refs/notes/*` would overwrite notes that are only here.
        options = ("--no-tags", "--no-prune", "--no-write-fetch-head", "--no-recurse-submodules", "--refmap=")
        self._ask("fetch", "-q", *options, "--", self.name, *refspecs)

    def push(self, commits: dict[str, str], *, hooks: bool, replacing: Mapping[str, str] = {}) -> None:
        """All or none. `hooks` runs pre-push, which is how LFS uploads its files."""
        options = (
            "--atomic",
            *(f"--force-with-lease={ref}:{old}" for ref, old in replacing.items()),
            "--porcelain",
            "--progress",
            "--no-follow-tags",
            *(() if hooks else ("--recurse-submodules=no",)),
        )
        git = self.git.using(f"remote.{self.name}.mirror=false") if self.name in names(self.repo) else self.git
        refspecs = (f"{commit}:{ref}" for ref, commit in commits.items())
        done = git.run("push", *options, "--", self.name, *refspecs, check=False, hooks=hooks)
        if done.returncode:
            rejected = re.findall(rb"^!\t\S+\t(.*)", done.stdout, re.MULTILINE)
            # Without a word from the remote, what is on stdout is the pre-push hook's.
            reason = self._reason(b"\n".join([done.stderr, *(rejected or [done.stdout])])) or "the pre-push hook failed"
            may_arrive = b"Total " in done.stderr and not any(b"rejected]" in each for each in rejected)
            by_remote = any(each.startswith(b"[remote rejected]") for each in rejected)
            raise PushFailed(self.shown, reason, by_remote=by_remote, may_arrive=may_arrive)

    def _ask(self, *args: str) -> bytes:
        done = self.git.run(*args, check=False)
        if done.returncode:
            message = f"{self.shown} can't be read: {self._reason(done.stderr)}"
            raise Blocked("remote-failed", message, command("git", "ls-remote", self.shown))
        return done.stdout

    def _reason(self, said: bytes) -> str:
        lines = (line.strip() for line in said.decode(errors="replace").replace(self.name, self.shown).splitlines())
        told = (re.sub(r"^((remote|error|fatal):\s*)+", "", line) for line in lines)
        return "; ".join(dict.fromkeys(each for each in told if each and not _PROGRESS.match(each)))[:1000]
