"""All that one command starts, through the project's scripts and tasks, and what each of those is for."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from typing import NamedTuple

from gitloop.policy.values import Command
from gitloop.toolchains import TOOLCHAINS, common
from gitloop.toolchains.base import Toolchain
from gitloop.toolchains.judge.tool import Call
from gitloop.toolchains.judge.tree import Tree, inside
from gitloop.toolchains.judge.walk import ROOT, Walk
from gitloop.toolchains.kinds import UNSAFE, Kind
from gitloop.toolchains.loosening import known_tools

_OUTSIDE = r"/(?!dev/|$)|~|\$\{?(HOME|XDG_\w+|\w+_HOME)\b"
_DEEPEST = 100
_SCRATCH_FILE = r"/tmp/[^/]+"
_AFTER_THE_RUNNER = r"\w+=.*|exit( \d+| \$\?)?|fi|done|esac|tee( .*)?"


class Known(NamedTuple):
    kind: Kind
    toolchain: Toolchain | None = None


class Unsafe(NamedTuple):
    kind: Kind
    command: str

    @property
    def needs_root(self) -> bool:
        return self.command.partition(" ")[0] in ("sudo", "doas", "su")


@cache
def _patterns() -> list[tuple[re.Pattern[str], Known]]:
    tables: list[tuple[Mapping[Kind, str], Toolchain | None]] = [(each.commands, each) for each in TOOLCHAINS]
    return [
        (re.compile("(?:{})(?: |$)".format(re.sub(r"\n\s*", "", table[kind]))), Known(kind, toolchain))
        for kind in Kind
        for table, toolchain in [*tables, (common.COMMANDS, None)]
        if kind in table
    ]


def spelled(call: Call) -> str:
    """As `Toolchain.commands` is matched: the program has no folder, and no version that a launcher fetches."""
    return " ".join([re.sub("(?<=.)(@|==).*", "", posixpath.basename(call.words[0])), *call.words[1:]])


@cache
def known(call: Call) -> Known | None:
    text = spelled(call)[:1000] if call.words[0] else ""
    return next((found for pattern, found in _patterns() if pattern.match(text)), None)


class Reach:
    def __init__(self, tree: Tree, command: Command) -> None:
        self.walk = Walk(tree, known_tools(), lambda path: False, is_exact=True)
        self.walk.follow(command)
        self._tree = tree
        self._kinds: dict[Call, list[Known]] = {}

    def _started_by(self, call: Call) -> list[Call]:
        return [each for each in self.walk.started.get(call, ()) if not each.is_guess and "=" not in each.words[0]]

    @cached_property
    def direct(self) -> list[Call]:
        """Those that stand in the command itself."""
        return self._started_by(ROOT)

    @cached_property
    def calls(self) -> list[Call]:
        found = list(dict.fromkeys(self.direct))
        seen = set(found)
        for call in found:
            found += (new := [each for each in dict.fromkeys(self._started_by(call)) if each not in seen])
            seen.update(new)
        return [call for call in found if call.words[0]]

    @cached_property
    def purposes(self) -> list[Known]:
        return list(dict.fromkeys(each for call in self.direct for each in self._purposes_of(call)))

    @property
    def kinds(self) -> set[Kind]:
        return {each.kind for each in self.purposes}

    def _purposes_of(self, call: Call, depth: int = 0) -> list[Known]:
        """Its own kind, or else those of what it starts."""
        if own := known(call):
            return [own]
        if call not in self._kinds and depth < _DEEPEST:
            self._kinds[call] = []  # scripts may start one another
            inner = [each for started in self._started_by(call) for each in self._purposes_of(started, depth + 1)]
            self._kinds[call] = self._summed_up(call, list(dict.fromkeys(inner)))
        return self._kinds.get(call, [])

    def _summed_up(self, call: Call, inner: list[Known]) -> list[Known]:
        """For a launcher, a script or a task, given the purposes of what it starts. Its name fills the gaps."""
        telling = [each for each in inner if each.kind not in (Kind.NOTHING, Kind.PREPARE)]
        kinds = {each.kind for each in telling}
        named = self._named(call)
        if Kind.PREPARE in named and kinds <= {Kind.FORMAT, Kind.LINT}:  # it tidies what it has generated
            return [Known(Kind.PREPARE)]
        if Kind.TYPES in named and kinds == {Kind.BUILD}:  # the compiler checks them
            return [Known(Kind.TYPES)]
        only_builds = kinds <= {Kind.INSTALL, Kind.BUILD, Kind.UNCHANGED}
        if not kinds or (only_builds and self._runs_unknown(call)):
            telling += map(Known, named)
        if telling:
            return telling
        is_launcher = len(self._started_by(call)) == 1 and bool(call.words[0])
        return [each for each in inner if is_launcher or (each.toolchain and each.kind is Kind.PREPARE)]

    def _runs_unknown(self, top: Call) -> bool:
        """Such as a test program that it has just built."""
        waiting, seen = [top], {top}
        while waiting:
            call = waiting.pop()
            started = [each for each in self._started_by(call) if each not in seen]
            if not self._started_by(call) and not known(call) and not _is_helper(call):
                return True
            waiting += [] if known(call) else started
            seen.update(started)
        return False

    def _named(self, call: Call) -> list[Kind]:
        """Of a file of the project's that it runs, or of the tasks that it asks for."""
        program = posixpath.basename(call.words[0])
        if any(program in each.task_runners for each in TOOLCHAINS):
            tasks = call._replace(words=call.words[: (*call.words, "--").index("--")]).operands
            names = [word for word in tasks if not re.search("[=/]", word)]
        else:
            names = self.walk.files_run.get(call, [])[:1]
            in_folder = [posixpath.basename(posixpath.dirname(path)) for path in names]
            names = [posixpath.splitext(posixpath.basename(path))[0] for path in names]
            names = names if any(map(common.kind_by_name, names)) else in_folder
        return list(filter(None, map(common.kind_by_name, names)))

    @cached_property
    def unknown(self) -> str | None:
        """The first program in the command itself that is neither of a kind nor a helper."""
        unknown = (call for call in self.direct if not self._purposes_of(call) and not _is_helper(call))
        return next((call.words[0] for call in unknown), None)

    @property
    def can_fail_by_itself(self) -> bool:
        """Whether the command itself tests something, as `grep -q` does."""
        own = [call for call in self.direct if call.words != ("exit",) and call.words[0] != "cd"]
        return any(call.words[0] in ("exit", "false", "diff", "cmp") for call in own)

    @cached_property
    def dangers(self) -> list[Unsafe]:
        """In any script that it may start, even inside an `if`."""
        return list(self._dangers())

    def _dangers(self) -> Iterator[Unsafe]:
        if not self.walk.is_complete:
            yield Unsafe(Kind.OUTSIDE, "more commands than can be followed")
        for call in (call for calls in self.walk.started.values() for call in calls if call.words[0]):
            own = known(call)
            shown = " ".join(spelled(call).split()[:3])
            if own and own.kind in UNSAFE and not (call.is_guess and len(call.words) < 3):
                yield Unsafe(own.kind, shown)
            elif not own and not call.is_guess and Kind.PUBLISH in self._named(call):
                yield Unsafe(Kind.PUBLISH, shown)
            elif not call.is_guess and (path := next((p for p in _written(call) if self._leaves(p, call)), None)):
                yield Unsafe(Kind.OUTSIDE, f"{call.words[0]} {path}")
        for call, path in self.walk.outputs:
            if self._leaves(path, call):
                yield Unsafe(Kind.OUTSIDE, f"{call.words[0]} > {path}")

    def _leaves(self, path: str, call: Call) -> bool:
        """A variable that isn't set here would leave the root of the disk in its place."""
        variable = re.match(r"\$\{?(?!PWD\b|_(?!\w)|GITHUB_(?:ENV|PATH|OUTPUT|STEP_SUMMARY))(\w+)", path)
        if call not in self.direct:  # a script may have set it, or entered a folder that it made
            is_of_ci = bool(variable and re.fullmatch(common.CI_VARIABLE, variable[1]))
            return is_of_ci or bool(re.match(_OUTSIDE, path) and not re.fullmatch(_SCRATCH_FILE, path))
        entered = [each.operands[0] for each in self.direct if each.words[0] in ("cd", "pushd") and each.operands]
        before = entered[: entered.index(path)] if call.words[0] in ("cd", "pushd") and path in entered else entered
        is_above = all(inside(posixpath.join("", *before[:count]), path) is None for count in range(len(before) + 1))
        return bool(variable or re.match(_OUTSIDE, path)) or (is_above and not path.startswith("/"))

    def last_test_run(self) -> list[Call] | None:
        """The calls that lead to the runner, if it is started once and nothing that can fail comes after it."""
        path: list[Call] = []
        while started := [call for call in self._started_by(path[-1] if path else ROOT) if not _is_harmless(call)]:
            *earlier, last = started
            is_ordered = not earlier or not path or path[-1] in self.walk.in_order
            has_other_tests = any(each.kind is Kind.TESTS for call in earlier for each in self._purposes_of(call))
            if last in path or has_other_tests or not is_ordered:
                return None
            path.append(last)
            if own := known(last):
                return path if own.kind is Kind.TESTS else None
        return path if path and self._may_be_the_runner(path) else None

    def _may_be_the_runner(self, path: list[Call]) -> bool:
        """For a last program that isn't known: a name must say so, or there must be no other that could be."""
        is_named = any(Kind.TESTS in self._named(call) for call in path[-2:] if call.words[0])
        others = [call for call in self.calls if call not in path and not _is_harmless(call) and not known(call)]
        return is_named or not others


def _is_helper(call: Call) -> bool:
    return call.words[0] in common.HELPERS or call.words[:2] in (("git", "ls-files"), ("git", "grep"))


def _is_harmless(call: Call) -> bool:
    own = known(call)
    return bool(own and own.kind is Kind.NOTHING) or bool(re.fullmatch(_AFTER_THE_RUNNER, " ".join(call.words)))


def _written(call: Call) -> list[str]:
    """The paths that it changes, or enters."""
    program = call.words[0]
    if program in common.COPIERS:
        return [*call.operands[-1:], *call.option("-t")]
    if program == "sed":
        return call.operands[1:][-1:] if any(word.startswith("-i") for word in call.words) else []
    if program in common.WRITERS or program in ("cd", "pushd"):
        return call.operands
    return call.option("-o", "-O", "--output", "-C", "-d", "--prefix", "--target", "--root", "--out-dir", "--outdir")
