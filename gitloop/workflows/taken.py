"""Of one job, the commands that are recognised as an install or a check, and those that are not taken."""

import re
from collections.abc import Iterator
from functools import lru_cache, partial
from string import Template
from typing import NamedTuple

from msgspec import Struct

from gitloop.policy import commands
from gitloop.policy.values import Command, placed
from gitloop.toolchains import TOOLCHAINS, common
from gitloop.toolchains.judge.tree import Tree
from gitloop.toolchains.kinds import CHECKS, Kind
from gitloop.toolchains.reach import Reach, Unsafe
from gitloop.workflows import compose, identities, statements
from gitloop.workflows.identities import Identity
from gitloop.workflows.model import DEPLOYS, ONLY_IN_CI, SECRET, SECRET_VARIABLE, Container, Job, Step
from gitloop.workflows.shell_state import ShellState
from gitloop.workflows.statements import Statement

UNKNOWN = "it is not recognised as an install or a check"
_SUDO = "it needs sudo"
_OUTSIDE = "it changes something outside the worktree"
MAY_FAIL = "CI passes even if it fails"
_LONGEST_SHOWN = 200


class Uncovered(Struct, frozen=True):
    """What CI has and the gate lacks."""

    command: str
    source: str
    reason: str


class JobCommand(NamedTuple):
    statement: Statement
    identity: str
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
        self.taken: list[JobCommand] = []
        self.uncovered: list[Uncovered] = []
        self._tree = tree
        self._containers = job.containers
        self._shell = ShellState(tree)
        for step in job.steps:
            self._shell.begin(step)
            self._read(step)

    def _leave(self, text: str, reason: str) -> None:
        lines = [line.strip() for line in text.splitlines() if line.strip() and not line.strip().startswith("#")]
        shown = "; ".join(lines).replace(" \\; ", " ")
        if shown:
            cut = shown if len(shown) <= _LONGEST_SHOWN else f"{shown[:_LONGEST_SHOWN]}…"
            self.uncovered.append(Uncovered(cut, self.job.source, reason))

    def _read(self, step: Step) -> None:
        """Of a step that publishes or uses a secret, nothing is taken. Of one with another obstacle, the rest is."""
        if obstacle := self.job.obstacle or step.obstacle:
            self._leave(step.script, obstacle)
            return
        found = []
        for statement in statements.split(step.script):
            withheld = self._shell.withheld()
            in_unknown_folder = ONLY_IN_CI if self._shell.is_lost else ""
            found += [
                (each, _obstacle(each, step, withheld) or in_unknown_folder) for each in self._follow(statement, step)
            ]
        for each, reason in found:
            if reason == SECRET or any(danger.kind is Kind.PUBLISH for danger in each.reach.dangers):
                self._leave(step.script, reason)
                return
        has_obstacle = any(reason for _, reason in found)
        for each, reason in found:
            if reason:
                self._leave(each.statement.text, reason)
            elif each.kinds != {Kind.NOTHING} and not (has_obstacle and each.only_handles_files):
                self.taken.append(each)

    def _follow(self, statement: Statement, step: Step) -> Iterator[JobCommand]:
        """What it runs. If it only changes the shell or starts containers, that is noted."""
        only_passes_on_a_result = statement.plain_words[:1] == ["exit"]
        if self._shell.note(statement) or self._note_containers(statement) or only_passes_on_a_result:
            return
        variables = self._shell.variables(statement.text)
        if self._containers:  # they may hold a service's address, which is replaced in variables
            statement, own = statements.without_plain_prefix(statement)
            variables |= own
        for_gate = partial(_for_gate, self._tree, self._shell.folder, variables)
        if statement.words:
            fitted = list(map(statement.with_words, for_gate(statement.words)))
        else:
            fitted = [statements.with_commands(statement, for_gate)]
        plain = {name: value for name, value in variables.items() if not re.search(r"[`(]", value)}
        of_job = {name: value for name, value in step.variables.items() if "$" not in value}
        for each in fitted:
            folder = "" if common.TOOLS_FOLDER in each.text else self._shell.folder
            masked = identities.masked(Template(each.text).safe_substitute(of_job), self.job.machine.values())
            if self._shell.sourcing and folder == self._shell.folder:
                each = Statement(self._shell.sourcing + each.text)
            reach = reach_of(self._tree, commands.text(placed(each.text, folder, plain)))
            kinds = _kinds(reach)
            asked = {
                name: "true"
                for name in self.job.marks
                if any(name in self._tree.text(path) for path in reach.shell_scripts)
            }
            shard = self.job.shard if kinds & {Kind.TESTS, Kind.BROWSER_TESTS} else ""
            identity = str(Identity(masked, folder, shard))
            yield JobCommand(
                each, identity, folder, variables | asked, step.has_pipefail, reach, kinds, self._containers
            )

    def _note_containers(self, statement: Statement) -> bool:
        words = statement.plain_words
        started = compose.containers(self._tree, self._shell.folder, words) if words else None
        self._containers = [*self._containers, *(each for each in started or () if each not in self._containers)]
        return started is not None


reach_of = lru_cache(maxsize=1024)(Reach)  # the entries of a matrix, and a job's checks, share most commands


def _for_gate(tree: Tree, folder: str, variables: dict[str, str], words: list[str]) -> list[list[str]]:
    """The toolchains match the words as one line, so a space inside one is hidden from them."""
    every = [[word.replace(" ", "\0") for word in words]]
    for each in TOOLCHAINS:
        fitted = filter(None, map(each.for_gate, every))
        every = [piece for one in fitted for piece in each.pieces(one, tree, folder, variables)]
    return [[word.replace("\0", " ") for word in one] for one in every]


def _kinds(reach: Reach) -> set[Kind]:
    """One that only writes a file prepares."""
    writes = any(call in reach.direct and not re.search("GITHUB_|/dev/", path) for call, path in reach.walk.outputs)
    return reach.kinds - {Kind.NOTHING} or ({Kind.PREPARE} if writes else reach.kinds)


def why_unsafe(unsafe: Unsafe, text: str) -> str:
    """With the command that is to blame, if `text` starts it only through others."""
    reason = DEPLOYS if unsafe.kind is Kind.PUBLISH else _SUDO if unsafe.needs_root else _OUTSIDE
    return reason if unsafe.command in text else f"{reason} ({unsafe.command})"


def _obstacle(command: JobCommand, step: Step, withheld: dict[str, str]) -> str:
    """Why it is not taken, if so."""
    text = command.statement.text
    reach = command.reach
    if reach.dangers:
        return why_unsafe(min(reach.dangers, key=lambda each: each.kind is not Kind.PUBLISH), text)
    reached = " ".join([text, *(word for call in reach.calls for word in call.words)])
    own = {*command.variables, *re.findall(r"(\w+)=", text), "PATH"}
    undefined = set(re.findall(r"\$\{?(\w+)", text)) - own
    lacking = [withheld[name] for name in set(re.findall(r"\$\{?(\w+)", reached)) - own if name in withheld]
    if SECRET in lacking or any(re.fullmatch(SECRET_VARIABLE, name) for name in undefined):
        return SECRET
    if reach.unknown or not command.kinds or (command.kinds == {Kind.NOTHING} and reach.can_fail_by_itself):
        return UNKNOWN
    if command.kinds == {Kind.NOTHING}:
        return ""
    if lacking or any(re.fullmatch(common.CI_VARIABLE, name) for name in undefined):
        return ONLY_IN_CI
    if reach.needs_database and not command.containers:
        return "it would use a database of this machine"
    is_passed_over = re.search(r"\|\| *(true|:|exit 0|echo [^;&|]*)$", text) and "\n" not in text
    goes_on = "set +e" in text and not re.search(r"\$\?|exit|set -e", text) and re.search(r"\n\s*echo .*$", text)
    return MAY_FAIL if command.is_check and (step.may_fail or is_passed_over or goes_on or reach.never_fails) else ""
