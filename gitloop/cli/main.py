"""The entry point, and the one error boundary."""

import gc
import os
import sys
import tempfile
import threading
import traceback
from contextlib import suppress
from itertools import dropwhile, takewhile
from typing import NoReturn

from gitloop import progress
from gitloop.cli.reply import Reply
from gitloop.errors import Blocked, LoopError, command, listing
from gitloop.process import signals

_GROUPS = ("escape", "surface")
_GIT_HOOKS = ("pre-commit", "post-merge", "post-commit", "post-rewrite")
_CLAUDE_HOOKS = ("claude-worktree-create", "claude-worktree-remove", "claude-stop")


def main() -> NoReturn:
    # Imports and long histories make many objects and little garbage, and searching for it slows start and exit.
    gc.set_threshold(200_000)
    args = sys.argv[1:]
    reply = Reply(_command_name(args))
    progress.listen(reply)
    signals.interrupt_on_stop()
    try:
        _dispatch(args, reply)
    except LoopError as error:
        reply.fail((error.code == "git-failed" and _damage()) or _for_policy_in_force(error))
    except KeyboardInterrupt:
        message = "Interrupted. Nothing is lost: the next command finishes or undoes any step that was under way."
        reply.fail(LoopError("interrupted", message, "git loop status"), 130)
    except OSError as error:
        reply.fail(Blocked("os-error", f"The system refused: {error}", "git loop doctor"))
    except Exception as error:
        damage = _damage(error)
        if damage:
            reply.fail(damage)
        elif isinstance(error, UnicodeEncodeError) and error.encoding == sys.getfilesystemencoding() != "utf-8":
            message = f"The locale's encoding, {error.encoding}, lacks {error.object[error.start]!a}. Use UTF-8."
            reply.fail(Blocked("os-error", message, "export PYTHONUTF8=1"))
        else:
            reply.fail(_bug(error), 70)
    reply.close()
    _exit(reply.status)


def _exit(status: int) -> NoReturn:
    """Taking all modules apart would add a twentieth to a landing. Only a library with threads needs that."""
    if threading.active_count() > 1:
        sys.exit(status)
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError, ValueError):  # its reader has gone
            stream.flush()
    os._exit(status)


def _command_name(args: list[str]) -> str:
    """For the JSON object, even if the arguments can't be parsed."""
    from_first_word = dropwhile(lambda arg: arg.startswith("-"), args)
    words = list(takewhile(lambda arg: not arg.startswith("-"), from_first_word))
    has_subcommands = bool(words) and words[0] in _GROUPS
    return " ".join(words[:2] if has_subcommands else words[:1])


def _for_policy_in_force(error: LoopError) -> LoopError:
    """The code that advises an edit to the config seldom knows whether that is a local one."""
    from gitloop.git.repo import Repo
    from gitloop.policy import load

    if load.EDIT_CONFIG in error.next:
        with suppress(LoopError):
            error.next = load.for_policy_in_force(Repo.discover(), error.next)
    return error


def _damage(error: Exception | None = None) -> LoopError | None:
    """An object that is missing fails in many ways, far from its cause."""
    from gitloop.git import damage, packs, refs
    from gitloop.git.repo import Repo

    with suppress(Exception):
        repo = Repo.discover()
        broken = damage.broken_refs(repo)
        if broken:
            message = f"The repository is damaged: {listing(broken)} can't be read, because objects are missing."
            return Blocked("damaged-record", message, "git loop doctor", refs.REPAIR)
        if error and damage.is_missing_object(repo, error):
            return packs.Pruned()
    return None


def _bug(error: Exception) -> LoopError:
    with tempfile.NamedTemporaryFile("w", prefix="gitloop-bug-", suffix=".log", delete=False, errors="replace") as log:
        traceback.print_exception(error, file=log)
    message = f"This is a bug in gitloop ({type(error).__name__}: {error}). The traceback is in {log.name}"
    return LoopError("bug", message, command("cat", log.name))


def _dispatch(args: list[str], reply: Reply) -> None:
    match args:
        case ["hooks", "run", name, *rest] if name in _GIT_HOOKS:  # it runs on every commit, so it loads no parser
            from gitloop.cli import hook

            reply.as_json = "--json" in args
            hook.run(reply, name, rest)
        case ["hooks", "run", name, *_] if name in _CLAUDE_HOOKS:
            from gitloop.cli import claude

            claude.run(reply, name)
        case ["completion", "--for", *words, incomplete]:  # from the scripts: words that must not be parsed
            from gitloop.cli import app, groups

            progress.listen(progress.Listener())
            for word in groups.complete(app.app, words, incomplete):
                reply.line(word)
        case _:
            from gitloop.cli import app

            app.run(args, reply)
