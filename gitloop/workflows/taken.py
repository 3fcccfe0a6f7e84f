"""Of one job, the commands that are recognised as an install or a check, and those that are not taken."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from gitloop.policy.values import Command, placed
from gitloop.toolchains import TOOLCHAINS, common
from gitloop.toolchains.judge.tree import Tree, inside
from gitloop.toolchains.kinds import CHECKS, Kind
from gitloop.toolchains.reach import Reach, Unsafe
from gitloop.workflows import compose, statements
from gitloop.workflows.model import DEPLOYS, ONLY_IN_CI, SECRET, Container, Job, Step
from gitloop.workflows.statements import Statement

UNKNOWN = "it is not recognised as an install or a check"
_SUDO = "it needs sudo"
_OUTSIDE = "it changes something outside the worktree"
MAY_FAIL = "CI passes even if it fails"
_CI_VARIABLE = r"(GITHUB|GITEA|FORGEJO|RUNNER|CI|GITLAB|ACTIONS)_\w+"
_SECRET_VARIABLE = r"\w*(TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|_KEY)\w*"
# These suit CI's machine, or only its logs.
_FOR_CI = r"HOME|TERM|CI|\w*(COLORS?|CACHE)(_\w+)?|(GIT|DOCKER|FF)_\w+"
_FOR_CI += r"|UV_(SYSTEM_|MANAGED_)?PYTHON\w*|PIP_(USER|TARGET|PREFIX)"
_TO_LATER_STEPS = r"""echo +(.+?) *>> *"?\$\{?GITHUB_(ENV|PATH)\}?"?"""
_CI_FILES = {"GITHUB_STEP_SUMMARY": "/dev/stdout", "GITHUB_OUTPUT": "/dev/null"}
_VERSION = r"\d\.\d|\bpy(py)?\d"
_LONGEST_SHOWN = 200


class Uncovered(Struct, frozen=True):
    """What CI has and the gate lacks."""

    command: str
    source: str
    reason: str


class Taken(NamedTuple):
    statement: Statement
    identity: str  # the same for each version in a matrix, and on each machine
    folder: str
    variables: dict[str, str]
    has_pipefail: bool
    reach: Reach
    kinds: set[Kind]
    containers: list[Container]  # those that run at the time

    @property
    def command(self) -> Command:
        text = self.statement.text
        if not self.statement.needs_bash:
            return text
        # With `| tee` and no `pipefail`, it could never fail.
        return ["bash", *(["-eo", "pipefail"] if self.has_pipefail or "| tee" in text else ["-e"]), "-c", text]

    @property
    def is_check(self) -> bool:
        return bool(self.kinds & CHECKS)

    @property
    def only_handles_files(self) -> bool:
        return all(
            call.words[0] in (*common.WRITERS, *common.COPIERS, "cd", "exit", "echo") for call in self.reach.direct
        )

    @property
    def is_install(self) -> bool:
        return Kind.INSTALL in self.kinds and not self.is_check


class ReadJob:
    def __init__(self, job: Job, tree: Tree) -> None:
        self.job = job
        self.taken: list[Taken] = []
        self.uncovered: list[Uncovered] = []
        self._tree = tree
        self._containers = job.containers
        self._for_later_steps: dict[str, str] = {}
        self._exported: dict[str, str] = {}
        self._folder = ""
        is_shared = False
        for step in job.steps:
            if not is_shared:
                self._exported, self._folder = {}, step.folder
            self._read(step)
            is_shared = step.shares_shell

    def _leave(self, text: str, reason: str) -> None:
        lines = [line.strip() for line in text.splitlines() if line.strip() and not line.strip().startswith("#")]
        shown = "; ".join(lines).replace(" \\; ", " ")
        if shown:
            cut = shown if len(shown) <= _LONGEST_SHOWN else f"{shown[:_LONGEST_SHOWN]}…"
            self.uncovered.append(Uncovered(cut, self.job.source, reason))

    def _read(self, step: Step) -> None:
        if obstacle := self.job.obstacle or step.obstacle:
            self._leave(step.script, obstacle)
            return
        found = [each for statement in statements.split(step.script) for each in self._follow(statement, step)]
        reasons = [_obstacle(each, step) for each in found]
        if whole := next((reason for reason in reasons if reason.startswith((DEPLOYS, SECRET))), None):
            self._leave(step.script, whole)
            return
        for each, reason in zip(found, reasons, strict=True):
            is_for_a_refused_one = any(reasons) and each.kinds == {Kind.PREPARE} and not reason
            if reason:
                self._leave(each.statement.text, reason)
            elif each.kinds != {Kind.NOTHING} and not is_for_a_refused_one:
                self.taken.append(each)

    def _follow(self, statement: Statement, step: Step) -> Iterator[Taken]:
        """What it runs. If it only changes the shell or starts containers, that is noted."""
        if self._note(statement):
            return
        variables = _usable(step.variables | self._for_later_steps | self._exported)
        variables |= {name: place for name, place in _CI_FILES.items() if name in statement.text}

        def for_gate(words: list[str]) -> list[list[str]]:
            """The toolchains match the words as one line, so a space inside one is hidden from them."""
            every = [[word.replace(" ", "\0") for word in words]]
            for each in TOOLCHAINS:
                fitted = filter(None, map(each.for_gate, every))
                every = [piece for one in fitted for piece in each.pieces(one, self._tree, self._folder, variables)]
            return [[word.replace("\0", " ") for word in one] for one in every]

        if statement.words:
            fitted = list(map(statement.with_words, for_gate(statement.words)))
        else:
            fitted = [statements.with_commands(statement, for_gate)]
        plain = {name: value for name, value in variables.items() if not re.search(r"[`(]", value)}
        for own in fitted:
            folder = "" if common.TOOLS_FOLDER in own.text else self._folder
            reach = _reach(self._tree, placed(own.text, folder, plain))
            kinds = _kinds(reach)
            identity = _identity(own.text, folder, self.job, is_tests=bool(kinds & {Kind.TESTS, Kind.BROWSER_TESTS}))
            yield Taken(own, identity, folder, variables, step.has_pipefail, reach, kinds, self._containers)

    def _note(self, statement: Statement) -> bool:
        words = shlex.split(" ".join(statement.words)) if _has_even_quotes(statement.words) else []
        sent = re.fullmatch(_TO_LATER_STEPS, statement.text)
        if words[:1] == ["exit"]:  # it passes on the result of another step
            return True
        if statement.sets:
            self._exported |= statement.sets
        elif sent:
            value = sent[1].strip("\"'").replace("$GITHUB_WORKSPACE", "$PWD")
            if sent[2] == "ENV" and re.fullmatch(r"[A-Za-z_]\w*=[^`(]*", value, re.ASCII):
                self._for_later_steps |= dict([value.split("=", 1)])
        elif len(words) == 2 and words[0] == "cd" and (folder := inside(self._folder, words[1])) is not None:
            if words[1].startswith("~"):
                return False
            self._folder = folder
        elif len(words) == 2 and words[0] in (".", "source") and words[1].endswith("/bin/activate"):
            environment = inside(self._folder, words[1].removesuffix("/bin/activate"))
            if environment and words[1][0] not in "~$":
                self._exported["PATH"] = f"$PWD/{environment}/bin:$PATH"
        elif words and (containers := compose.containers(self._tree, self._folder, words)) is not None:
            self._containers = [*self._containers, *(each for each in containers if each not in self._containers)]
        else:
            return False
        return True


_reach = lru_cache(maxsize=1024)(Reach)  # the entries of a matrix mostly run the same


def _has_even_quotes(words: list[str]) -> bool:
    try:
        shlex.split(" ".join(words))
    except ValueError:
        return False
    return True


def _usable(variables: dict[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in variables.items()
        if not re.fullmatch(_FOR_CI, name) and not re.search(rf"^~|\$\{{?(HOME|{_CI_VARIABLE})\b", value)
    }


def _kinds(reach: Reach) -> set[Kind]:
    """One that only writes a file prepares."""
    writes = any(call in reach.direct and not re.search("GITHUB_|/dev/", path) for call, path in reach.walk.outputs)
    return reach.kinds - {Kind.NOTHING} or ({Kind.PREPARE} if writes else reach.kinds)


def why_unsafe(unsafe: Unsafe, text: str) -> str:
    """With the command that is to blame, if `text` starts it only through others."""
    reason = DEPLOYS if unsafe.kind is Kind.PUBLISH else _SUDO if unsafe.command.startswith("sudo") else _OUTSIDE
    return reason if unsafe.command in text else f"{reason} ({unsafe.command})"


def _obstacle(taken: Taken, step: Step) -> str:
    """Why it is not taken, if so."""
    text = taken.statement.text
    reach = taken.reach
    if reach.unsafe:
        return why_unsafe(reach.unsafe, text)
    reached = " ".join([text, *(word for call in reach.calls for word in call.words)])
    mentioned = set(re.findall(r"\$\{?(\w+)", text)) - taken.variables.keys() - set(re.findall(r"(\w+)=", text))
    withheld = [why for name, why in step.withheld.items() if re.search(rf"\$\{{?{re.escape(name)}\b", reached)]
    if SECRET in withheld or any(re.fullmatch(_SECRET_VARIABLE, name) for name in mentioned):
        return SECRET
    if reach.unknown or not taken.kinds or (taken.kinds == {Kind.NOTHING} and reach.can_fail_by_itself):
        return UNKNOWN
    if taken.kinds == {Kind.NOTHING}:
        return ""
    if withheld or any(re.fullmatch(_CI_VARIABLE, name) or name in step.variables for name in mentioned):
        return ONLY_IN_CI
    never_fails = re.search(r"\|\| *(true|:|exit 0|echo [^;&|]*)$", text) and "\n" not in text
    return MAY_FAIL if taken.is_check and (step.may_fail or never_fails) else ""


def _identity(text: str, folder: str, job: Job, *, is_tests: bool) -> str:
    """Its words, with a `*` for each version and for what else describes the machine."""
    values = [re.escape(value) for value in job.machine.values() if value]
    of_machine = rf"(?<![A-Za-z\d])(?:{'|'.join(values)})(?![A-Za-z\d])" if values else "(?!)"

    def masked(word: str) -> str:
        if re.search(_VERSION, word):
            return re.sub(r"(?:pypy-?|py)?\d[\d.]*t?", "*", word)
        return re.sub(of_machine, "*", word)

    place = f"cd {posixpath.normpath(folder)}; " if folder else ""
    return place + " ".join(map(masked, text.split())) + (f" # {job.shard}" if job.shard and is_tests else "")
