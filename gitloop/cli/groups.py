"""How typer is set up: commands load when they are asked for, since starting up is most of a quick one's time."""

from collections.abc import Callable
from importlib import import_module
from itertools import islice
from typing import Any

import typer

# typer has no public names for these. Its version is pinned.
from typer._click import Command, Context, HelpFormatter, exceptions
from typer._completion_classes import BashComplete
from typer.core import TyperCommand, TyperGroup, TyperOption

from gitloop.errors import did_you_mean

BadUsage = exceptions.UsageError
_PASSING_ON = ("diff",)  # commands that give git the words which they don't know


class _Command(TyperCommand):
    def parse_args(self, ctx: Context, args: list[str]) -> list[str]:
        ctx.meta["words"] = list(args)
        if self.name in _PASSING_ON and not ctx.resilient_parsing:
            args, ctx.meta["words"] = self._own_and_others(args)
        return super().parse_args(ctx, args)

    def _own_and_others(self, args: list[str]) -> tuple[list[str], list[str]]:
        """The parser's own way of passing on unknown options takes them apart, and finds -h in -Sthis."""
        known = {"-h", "--help", *(name for each in self.params if isinstance(each, TyperOption) for name in each.opts)}
        own: list[str] = []
        others: list[str] = []
        words = iter(args)
        for word in words:
            if word == "--":
                others += [word, *words]
            elif word.partition("=")[0] in known:
                own += [word, *islice(words, 1 if _takes_next_word(self, word) else 0)]
            else:
                others.append(word)
        return own, others

    def collect_usage_pieces(self, ctx: Context) -> list[str]:
        """typer writes {NAME}, where git and the docs write NAME."""
        return [piece.strip("{}") for piece in super().collect_usage_pieces(ctx)]


def _name(path: str) -> str:
    return path.partition(".")[2].removesuffix("_task").replace("_", "-")  # `next` would hide Python's own


def with_subcommands(main: Callable[..., None], *subcommands: Callable[..., None]) -> typer.Typer:
    """A command that has subcommands, and also does something by itself."""
    made = typer.Typer(add_completion=False, rich_markup_mode=None)
    made.callback(invoke_without_command=True)(main)
    for function in subcommands:
        made.command(cls=_Command)(function)
    return made


def _load(name: str, path: str) -> Command:
    module, _, attribute = path.partition(".")
    found = getattr(import_module(f"gitloop.cli.{module}"), attribute)
    if isinstance(found, LazyGroup):
        return found
    if not isinstance(found, typer.Typer):
        function = found
        found = typer.Typer(add_completion=False, rich_markup_mode=None)
        found.command(name, cls=_Command)(function)
    command = typer.main.get_command(found)
    for each in [command, *(command.commands.values() if isinstance(command, TyperGroup) else ())]:
        # `asks_for_json` has acted on it before parsing, so that a usage error is JSON too.
        each.params.append(
            TyperOption(param_decls=["--json"], is_flag=True, expose_value=False, help="Print one JSON object.")
        )
    return command


class LazyGroup(TyperGroup):
    def __init__(self, headings: dict[str, list[str]], described: list[str], **settings: Any) -> None:
        """Help describes the commands under the `described` headings, and only names the others."""
        super().__init__(rich_markup_mode=None, **settings)
        self.headings = {heading: [_name(path) for path in paths] for heading, paths in headings.items()}
        self._described = described
        self._paths = {_name(path): path for paths in headings.values() for path in paths}

    def list_commands(self, ctx: Context) -> list[str]:
        return list(self._paths)

    def get_command(self, ctx: Context, cmd_name: str) -> Command | None:
        if cmd_name in self._paths and cmd_name not in self.commands:
            self.commands[cmd_name] = _load(cmd_name, self._paths[cmd_name])
        return self.commands.get(cmd_name)

    def resolve_command(self, ctx: Context, args: list[str]) -> tuple[str | None, Command | None, list[str]]:
        if args[0] not in self._paths and not ctx.resilient_parsing:
            ctx.fail(f'There is no command "{args[0]}"{did_you_mean(args[0], self._paths)}.')
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: Context, formatter: HelpFormatter) -> None:
        for heading in self._described:
            commands = {name: self.get_command(ctx, name) for name in self.headings[heading]}
            with formatter.section(heading):
                formatter.write_dl([(name, each.get_short_help_str(200)) for name, each in commands.items() if each])
        others = [(each, ", ".join(names)) for each, names in self.headings.items() if each not in self._described]
        if others:
            with formatter.section("Other commands"):
                formatter.write_dl(others)


def asks_for_json(command: Command, args: list[str]) -> bool:
    """Whether --json is among the options. After an option that takes a value, it is that value."""
    words = iter(args)
    for word in words:
        if word in ("--", "--json"):
            return word == "--json"
        if isinstance(command, TyperGroup) and not word.startswith("-"):
            command = command.get_command(Context(command), word) or command
        elif _takes_next_word(command, word):
            next(words, None)
    return False


def _takes_next_word(command: Command, word: str) -> bool:
    options = [param for param in command.params if isinstance(param, TyperOption)]
    with_value = {name for option in options if not option.is_flag for name in option.opts}
    if word.startswith("--") or not word.startswith("-"):
        return word in with_value
    # In -ym the value comes next, but in -j4 it is attached.
    takes_value = [f"-{letter}" in with_value for letter in word[1:]]
    return any(takes_value[-1:]) and not any(takes_value[:-1])


def complete(command: Command, words: list[str], incomplete: str) -> list[str]:
    """The words that may come next. With none, the shell offers file names."""
    items = BashComplete(command, {}, "git loop", "").get_completions(words, incomplete)
    return [item.value for item in items if item.type == "plain"]
