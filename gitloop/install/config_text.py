"""The text of a config: a first one, with the comments that explain it, and what `init` adds to one."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import tomlkit
from tomlkit import TOMLDocument

from gitloop.policy import commands
from gitloop.policy.config import Check, Config, Service
from gitloop.records import readable
from gitloop.workflows import drafts
from gitloop.workflows.drafts import Draft, Setup

_WIDTH = 79  # the project's linters may read this file too
_LEFT_OUT = "Left out:"
_PROTECT = """A change to this file, or one that loosens a check's scripts or its tools' settings, waits for a person
to run `git loop approve`. So does any change to the paths that you list here."""
_WORKTREE = "Prepares each new worktree. Setup runs again when setup_inputs change; by default, any file."
_STAGES = """A check with stage = "commit" runs in the pre-commit hook too. One with stage = "post-merge" runs after a
landing, and rolls that landing back if it fails."""
_FROM_CI = """The commands that each check came from. A change that removes one from CI is held, and
`git loop init --update` doesn't offer it again."""
_AS_OF = """It fails with the newest packages, so it gets those of {}, the day of the target's last commit. For
newer ones, change that date everywhere in this file, or add a lock file."""
_ABOVE_KEY = {
    "rerun": "Runs only some tests, to find out quickly which change broke them.",
    "tests": "A change that edits these must also pass with the target's copies.",
    "known_failures": "These fail already. Each is excused until it passes on the target.",
}
_KEY_ORDER = ["run", "folder", "variables", "services", "runner", "junit", "report", *_ABOVE_KEY]


class LeftOut(NamedTuple):
    name: str
    draft: Draft
    reason: str


class Additions(NamedTuple):
    checks: Mapping[str, Draft] = {}
    left_out: Sequence[LeftOut] = ()
    known_failures: Mapping[str, list[str]] = {}  # of the checks that the config has already
    setup: Setup | None = None  # for those too


def first(heading: str, regenerate: Mapping[str, str], copy: list[str]) -> str:
    """It has no check yet."""
    lines = [_comment(heading), "version = 1", 'strategy = "merge" # or "squash", "rebase"', ""]
    lines += [_comment(_PROTECT), "protect = []", "", _comment(_STAGES), ""]
    lines += ["[merge]", _comment("Resolves a conflict in which both sides only added lines."), "resolve = true"]
    if regenerate:
        lines += ["", "[merge.regenerate]", _comment("On a conflict, takes the target's copy and runs the command.")]
        lines += (_pair(name, command) for name, command in regenerate.items())
    if copy:
        lines += ["", "[worktree]", _comment(_WORKTREE), _pair("copy", copy)]
    return readable("\n".join(lines)) + "\n"


def with_additions(text: str, config: Config, additions: Additions) -> str:
    """`config` is what `text` says. All that is there stays, with its comments and its line endings."""
    document = tomlkit.parse(text.replace("\r\n", "\n"))
    _add_setup(document, config, additions.setup or drafts.combined(each.setup for each in additions.checks.values()))
    for name, tests in additions.known_failures.items():
        _set_list(document["checks"][name], "known_failures", tests)
    sources = {name: each.commands for name, each in additions.checks.items() if each.commands}
    for name in sources if "from_ci" in document else ():
        document["from_ci"][name] = _value(sources[name])
    kept = document.as_string()
    for draft in (*additions.checks.values(), *(each.draft for each in additions.left_out)):
        kept = _without_comment_for(kept, draft)
    services = {name: each for draft in additions.checks.values() for name, each in draft.services.items()}
    blocks = [kept.rstrip("\n")]
    blocks += (_service(name, each) for name, each in services.items() if name not in config.services)
    blocks += (_check(name, draft) for name, draft in additions.checks.items())
    blocks += map(_left_out, additions.left_out)
    if sources and "from_ci" not in document:
        blocks.append("\n".join(["[from_ci]", _comment(_FROM_CI), *(_pair(*each) for each in sources.items())]))
    whole = readable("\n\n".join(blocks)) + "\n"
    return whole.replace("\n", "\r\n") if "\r\n" in text else whole


def with_commands_replaced(text: str, name: str, runs: Mapping[str, str], sources: list[str]) -> str:
    """For a check whose command has changed in CI."""
    document: Any = tomlkit.parse(text)
    for key, run in runs.items():
        document["checks"][name][key] = _value(run)
    document["from_ci"][name] = _value(sources)
    return str(document.as_string())


def _add_setup(document: TOMLDocument, config: Config, setup: Setup) -> None:
    old = commands.text(config.worktree.setup or "").strip()
    had = {step.strip() for step in old.split("&&")}
    steps = [step for step in setup.steps if not all(each.strip() in had for each in step.split("&&"))]
    keep = [name for name in setup.keep if name not in config.worktree.keep]
    if not steps and not keep:
        return
    if "worktree" not in document:
        document["worktree"] = tomlkit.parse(f"[worktree]\n{_comment(_WORKTREE)}\n")["worktree"]
    table: Any = document["worktree"]
    if steps:
        is_chain = not re.search(r"#|[;&]$|(?<!&&)\n|\|\|", old)
        exported = drafts.export_command(setup.variables)
        every = [*filter(None, [old if is_chain else f"(\n{old}\n)", exported]), *steps]
        table["setup"] = _value((" && " if len("".join(every)) < 70 and "\n" not in old else " &&\n").join(every))
        inputs = config.worktree.setup_inputs if old else []
        if inputs is None or setup.inputs is None:
            table.pop("setup_inputs", None)
        elif old or setup.inputs:
            _set_list(table, "setup_inputs", list(dict.fromkeys([*inputs, *setup.inputs])))
    if keep:
        _set_list(table, "keep", [*config.worktree.keep, *keep])


def _set_list(table: Any, key: str, wanted: list[str]) -> None:
    """Item by item, so that the comments between them stay."""
    if not wanted:
        table.pop(key, None)
    elif key not in table:
        table[key] = _value(wanted)
    else:
        for place in reversed([place for place, each in enumerate(table[key]) if each not in wanted]):
            del table[key][place]
        table[key].extend(each for each in wanted if each not in list(table[key]))


def _check(name: str, draft: Draft) -> str:
    notes = [f"From {draft.source}", *([_AS_OF.format(draft.as_of)] if draft.as_of else [])]
    return "\n".join([f"[checks.{_key(name)}]", *map(_comment, notes), *_pairs(draft.check, _KEY_ORDER)])


def _service(name: str, service: Service) -> str:
    return "\n".join([f"[services.{_key(name)}]", *_pairs(service, service.__struct_fields__)])


def _pairs(struct: Check | Service, keys: Sequence[str]) -> list[str]:
    given = msgspec.to_builtins(struct)
    lines = []
    for key in (key for key in keys if key in given):
        lines += [_comment(_ABOVE_KEY[key])] if key in _ABOVE_KEY else []
        inner = given[key].items() if isinstance(given[key], dict) else ()
        lines += [f"{key}.{_pair(*each)}" for each in inner] or [_pair(key, given[key])]
    return lines


def _left_out(each: LeftOut) -> str:
    reason = _comment(f"{_LEFT_OUT} {each.reason}. `git loop init --update` tries it again.")
    return f"{reason}\n{_commented(_check(each.name, each.draft))}"


def _without_comment_for(text: str, draft: Draft) -> str:
    """An earlier `init` may have left this check out."""
    own = _commented("\n".join(_pairs(draft.check, ["run", "folder"])))

    def kept(found: re.Match[str]) -> str:
        return "" if re.search(rf"{re.escape(own)}\n(?!# folder)", found[0]) else found[0]

    return re.sub(rf"(?m)^# {_LEFT_OUT}.*\n(?:#.*\n)*\n?", kept, text)


def _commented(text: str) -> str:
    return "\n".join(line if line.startswith("#") else f"# {line}".rstrip() for line in text.split("\n"))


def _comment(text: str) -> str:
    plain = "".join(each if each.isprintable() else " " for each in text)
    return "\n".join(textwrap.wrap(plain, _WIDTH, initial_indent="# ", subsequent_indent="# ", break_on_hyphens=False))


def _key(name: str) -> str:
    return tomlkit.key(name).as_string()


def _pair(key: str, value: object) -> str:
    return f"{_key(key)} = {_value(value).as_string()}"


def _value(value: object) -> Any:
    """A script of several lines stays readable, if a literal string can hold it."""
    if isinstance(value, list):
        items = [_value(each).as_string() for each in value]
        is_short = len(", ".join(items)) < 100
        return tomlkit.value(
            f"[{', '.join(items)}]" if is_short else "[\n{}]".format("".join(f"{each},\n" for each in items))
        )
    if not isinstance(value, str):
        return tomlkit.item(value)
    text = readable(value)
    if "\n" in text and "'''" not in text and text.replace("\n", "").replace("\t", "").isprintable():
        return tomlkit.value("'''\n{}\n'''".format(text.removesuffix("\n")))
    return tomlkit.string(text, literal='"' in text and "'" not in text and text.isprintable())
