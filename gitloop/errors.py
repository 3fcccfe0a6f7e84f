"""An error is a code for scripts, a cause for people, and the commands to try next."""

import shlex
from collections.abc import Iterable, Mapping


class LoopError(Exception):
    """The work was refused."""

    status = 1

    def __init__(self, code: str, message: str, *next: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.next = list(next)


class UsageError(LoopError):
    """Bad usage, config or plan; nothing changed."""

    status = 2


class Blocked(LoopError):
    """No verdict: the environment is in the way; nothing lost."""

    status = 3


def command(*words: object) -> str:
    """A command line that can be pasted into a shell, whatever the words hold."""
    return shlex.join(map(str, words))


def options(values: Mapping[str, object]) -> list[str]:
    """The words of a command line for those options that have a value."""
    return [word for option, value in values.items() if value is not None for word in (option, str(value))]


def enter(*words: str) -> str:
    """A command line that steps into the worktree which a gitloop command prints, or else fails."""
    return f'dir=$({command("git", "loop", *words)}) && cd "$dir"'


def edit(path: object) -> str:
    return f"${{EDITOR:-vi}} {command(path)}"


def did_you_mean(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str:
    from difflib import get_close_matches

    close = get_close_matches(word, list(choices), n=1, cutoff=cutoff)
    return f' (did you mean "{close[0]}"?)' if close else ""


def listing(items: Iterable[str], most: int = 5) -> str:
    """The first few items, for a sentence."""
    names = [item.replace("\n", "\\n") for item in items]
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def start_repair(name: str, *options: str) -> str:
    """The command that steps into a new task and prints its path, as `start` does."""
    return f"{enter('start', name, *options)} && pwd"
