"""Start the git program."""

import os
import re
import signal
import subprocess
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO, NoReturn

from gitloop.errors import Blocked
from gitloop.process import locks, signals

# The caller's own `git -c` settings: gitloop's git calls keep them, checks don't.
_CALLER_CONFIG = ("GIT_CONFIG_PARAMETERS", "GIT_CONFIG_COUNT")
# What `git rev-parse --local-env-vars` lists.
LOCAL_VARIABLES = (
    *_CALLER_CONFIG,
    *("GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_CONFIG", "GIT_OBJECT_DIRECTORY", "GIT_DIR", "GIT_WORK_TREE"),
    *("GIT_IMPLICIT_WORK_TREE", "GIT_GRAFT_FILE", "GIT_INDEX_FILE", "GIT_NO_REPLACE_OBJECTS", "GIT_REPLACE_REF_BASE"),
    *("GIT_PREFIX", "GIT_INTERNAL_SUPER_PREFIX", "GIT_SHALLOW_FILE", "GIT_COMMON_DIR"),
)
# Set by git for hooks and subcommands, but not listed by --local-env-vars.
_FROM_GIT = (
    *("GIT_EXEC_PATH", "GIT_REFLOG_ACTION", "GIT_AUTHOR_DATE", "GIT_NAMESPACE", "GIT_CHERRY_PICK_HELP"),
    *(f"GIT_{mode}_PATHSPECS" for mode in ("LITERAL", "GLOB", "NOGLOB", "ICASE")),
)
# What else git and the pre-commit framework set for a hook. The names that are left out are the user's settings.
_FOR_HOOK = re.compile(r"GITHEAD_.*|PRE_COMMIT(?!_(HOME|COLOR|ALLOW_NO_CONFIG|NO_CONCURRENCY|USE_\w+)$)(_.*)?")
_REMOTE_COMMANDS = ("push", "fetch", "ls-remote")
FORGE_TOKENS = (
    "GH_TOKEN",
    "GITHUB_TOKEN",
    "GH_ENTERPRISE_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
    "GITEA_TOKEN",
    "FORGEJO_TOKEN",
)
OWN_SETTING = "core.fsync=committed,reference"  # it also tells gitloop's calls from others in a trace
LOCK_TIMEOUT = 2  # seconds. git holds a lock file for milliseconds
_SETTINGS = (
    OWN_SETTING,
    "core.fsmonitor=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "i18n.commitEncoding=UTF-8",
    "i18n.logOutputEncoding=UTF-8",
    f"core.filesRefLockTimeout={LOCK_TIMEOUT * 1000}",
    f"core.packedRefsTimeout={LOCK_TIMEOUT * 1000}",
    f"reftable.lockTimeout={LOCK_TIMEOUT * 1000}",
)
_optional_filters = ContextVar[tuple[str, ...]]("optional filters", default=())
_before_the_host = ContextVar[dict[str, str | None]]("before the host")
_hooks_off = {f"core.hooksPath={os.devnull}"}


class GitError(Blocked):
    def __init__(self, action: str, stderr: bytes) -> None:
        self.reason = stderr.decode(errors="replace").strip()
        super().__init__("git-failed", f"git {action} failed: {self.reason}", "git loop doctor")


def scrubbed_environment() -> dict[str, str]:
    """The caller's environment, without what git has added, or what would point a child's git at this repository."""
    hidden = {*LOCAL_VARIABLES, *_FROM_GIT}
    hidden.update(name for name in ("GIT_EDITOR", "GIT_SEQUENCE_EDITOR") if os.environ.get(name) == ":")
    if "GIT_INDEX_FILE" in os.environ and os.environ.get("GIT_AUTHOR_DATE", "").startswith("@"):  # from `git commit`
        hidden.update(["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL"])
    env = {name: value for name, value in os.environ.items() if name not in hidden and not _FOR_HOOK.fullmatch(name)}
    if "PATH" in env:
        # git puts its own folder first, so `git loop` and `gitloop` would seem to have different PATHs.
        own = os.environ.get("GIT_EXEC_PATH")
        env["PATH"] = os.pathsep.join(entry for entry in env["PATH"].split(os.pathsep) if entry != own)
    return env


def job_environment(declared: Collection[str] = ()) -> dict[str, str]:
    """For a check, a setup or a worker, which run code that nobody has reviewed: without the forges' tokens."""
    hidden = set(FORGE_TOKENS).difference(declared)
    env = (scrubbed_environment() | _before_the_host.get({})).items()
    return {name: value for name, value in env if value is not None and name not in hidden}


@contextmanager
def jobs_get(variables: Mapping[str, str | None]) -> Iterator[None]:
    """For variables that the program which hosts gitloop has set for itself: their values before, or None."""
    token = _before_the_host.set(dict(variables))
    try:
        yield
    finally:
        _before_the_host.reset(token)


@cache
def _environment() -> dict[str, str]:
    kept = {name: os.environ[name] for name in (*_CALLER_CONFIG, "GIT_EXEC_PATH") if name in os.environ}
    # Without GIT_OPTIONAL_LOCKS, `git status` takes index.lock and can break a worker's commit.
    return scrubbed_environment() | kept | {"GIT_OPTIONAL_LOCKS": "0"}


def note_configured_hooks(keys: Iterable[str]) -> None:
    """Hooks that are set in git's config, since 2.54, don't heed core.hooksPath. `keys` are all of the config's."""
    names = (found[1] for key in keys if (found := re.fullmatch(r"hook\.(.+)\.command", key)))
    _hooks_off.update(f"hook.{name}.enabled=false" for name in names)


@contextmanager
def filters_optional(names: Iterable[str]) -> Iterator[None]:
    """If one of these filters fails, git takes the file as it is."""
    token = _optional_filters.set(tuple(f"filter.{name}.required=false" for name in names))
    try:
        yield
    finally:
        _optional_filters.reset(token)


class Git:
    """git, run in one folder. The user's hooks don't run unless a call asks for them."""

    def __init__(self, cwd: Path, *settings: str, env: Mapping[str, str] | None = None) -> None:
        self.cwd = cwd
        self.settings = settings
        self.env = dict(env or {})

    @classmethod
    def without_worktree(cls, git_dir: Path) -> "Git":
        return cls(git_dir, env={"GIT_DIR": str(git_dir)})

    def using(self, *settings: str, **env: str) -> "Git":
        return Git(self.cwd, *self.settings, *settings, env=self.env | env)

    def _argv(self, args: tuple[str | Path, ...], hooks: bool) -> list[str | Path]:
        settings = (*_SETTINGS, *_optional_filters.get(), *self.settings, *(() if hooks else sorted(_hooks_off)))
        return ["git", "-C", self.cwd, *(word for setting in settings for word in ("-c", setting)), *args]

    def run(
        self,
        *args: str | Path,
        input: bytes | BinaryIO = b"",
        check: bool = True,
        hooks: bool = False,
        shielded: bool = False,
    ) -> subprocess.CompletedProcess[bytes]:
        """`shielded` keeps signals for gitloop's process group from killing git while it holds a lock file."""
        argv = self._argv(args, hooks)
        env = _environment() | self.env
        if args[0] in _REMOTE_COMMANDS or (hooks and args[0] not in ("config", "rev-parse")):
            assert not input
            done = _run_apart(argv, env, shielded)
        else:
            done = subprocess.run(
                argv,
                input=input if isinstance(input, bytes) else None,
                stdin=None if isinstance(input, bytes) else input,
                capture_output=True,
                env=env,
                pass_fds=locks.held(),
                start_new_session=shielded,
            )
        if check and done.returncode:
            raise GitError(str(args[0]), done.stderr or done.stdout or _silent_end(done.returncode))
        return done

    def text(self, *args: str | Path, input: bytes = b"", check: bool = True, hooks: bool = False) -> str:
        return os.fsdecode(self.run(*args, input=input, check=check, hooks=hooks).stdout).removesuffix("\n")

    def words(self, *args: str | Path, check: bool = True) -> list[str]:
        return [os.fsdecode(word) for word in self.run(*args, check=check).stdout.split()]  # at ASCII spaces only

    def fields(self, *args: str | Path, input: bytes = b"", check: bool = True) -> list[str]:
        """The output of a `-z` command."""
        return self.text(*args, input=input, check=check).split("\0")[:-1]

    def rows(self, *args: str) -> Iterator[tuple[list[str], str]]:
        """Of `ls-files -z -s`, `ls-tree -z` and their like: the columns, and the path after them."""
        for field in self.fields(*args):
            columns, _, path = field.partition("\t")
            yield columns.split(), path

    def succeeds(self, *args: str | Path) -> bool:
        return self.run(*args, check=False).returncode == 0

    def lines(self, *args: str | Path, input: bytes = b"") -> Iterator[bytes]:
        """Output that may be too large to hold."""
        argv = self._argv(args, hooks=False)
        env = _environment() | self.env
        with TemporaryFile() as source, TemporaryFile() as errors:
            source.write(input)
            source.seek(0)
            with subprocess.Popen(argv, stdin=source, stdout=subprocess.PIPE, stderr=errors, env=env) as git:
                assert git.stdout
                yield from git.stdout
            errors.seek(0)
            if git.returncode:
                raise GitError(str(args[0]), errors.read()[-2000:] or _silent_end(git.returncode))

    def matching_config(self, *arguments: str) -> list[tuple[str, str]]:
        """Keys and their values. The arguments are those of `git config --get-regexp`."""
        return [
            field.partition("\n")[::2] for field in self.fields("config", "-z", "--get-regexp", *arguments, check=False)
        ]

    def config(self, key: str, *options: str) -> str | None:
        # Without hooks=True, core.hooksPath would read back as this class's own override.
        done = self.run("config", *options, "--get", key, check=False, hooks=True)
        if done.returncode > 1:
            raise GitError("config", done.stderr)
        return os.fsdecode(done.stdout).removesuffix("\n") if done.returncode == 0 else None


def _run_apart(argv: list[str | Path], env: dict[str, str], shielded: bool) -> subprocess.CompletedProcess[bytes]:
    """For a git that starts hooks or ssh. A job that they leave running gets none of gitloop's pipes or locks."""
    with TemporaryFile() as out, TemporaryFile() as errors, locks.as_input() as source:
        done = subprocess.run(argv, stdin=source, stdout=out, stderr=errors, env=env, start_new_session=shielded)
        # Such a job shares the files' offsets.
        done.stdout, done.stderr = (
            os.pread(each, os.fstat(each).st_size, 0) for each in (out.fileno(), errors.fileno())
        )
    return done


def _silent_end(status: int) -> bytes:
    return b"it was killed, as when memory runs out" if status == -signal.SIGKILL else b"exit status %d" % status


def hand_over(*args: str) -> NoReturn:
    """Become git, with the caller's terminal, pager and environment."""
    signals.exec_program(["git", *args], os.environ)


def revision_lines(wanted: Iterable[str], known: Iterable[str]) -> bytes:
    """The input that selects what `wanted` leads to, and `known` doesn't."""
    return "".join([*(f"{each}\n" for each in wanted), *(f"^{each}\n" for each in known)]).encode()


def nul_joined(paths: list[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)
