"""All that one command starts, through the project's scripts and tasks, and what each of those is for."""

import posixpath
import re
from collections.abc import Mapping
from functools import cache, cached_property
from itertools import pairwise
from typing import NamedTuple

from gitloop.policy.values import Command
from gitloop.toolchains import TOOLCHAINS, common, places
from gitloop.toolchains.base import Toolchain
from gitloop.toolchains.judge import programs
from gitloop.toolchains.judge.tool import Call
from gitloop.toolchains.judge.tree import Tree
from gitloop.toolchains.judge.walk import ROOT, Walk
from gitloop.toolchains.kinds import CHECKS, UNSAFE, Kind
from gitloop.toolchains.loosening import known_tools

_DEEPEST = 100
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
        if Kind.DOCS in named and Kind.DOCS in kinds:  # with the examples in them
            return [Known(Kind.DOCS)]
        only_builds = kinds <= {Kind.INSTALL, Kind.BUILD, Kind.UNCHANGED}
        if not kinds or (only_builds and self._runs_unknown(call)):
            telling += map(Known, named)
        if telling:
            return telling
        is_launcher = len(self._started_by(call)) == 1 and bool(call.words[0])
        return [each for each in inner if is_launcher or (each.toolchain and each.kind is Kind.PREPARE)]

    @property
    def runs_unknown(self) -> bool:
        return any(map(self._runs_unknown, self.direct))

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
            names = [word for word in tasks if not re.search(r"[=/$]|^\d+$", word)]
            names = names or ["build" for each in TOOLCHAINS if program in each.builds_by_default]
        else:
            names = self.walk.files_run.get(call, [])[:1]
            in_folder = [posixpath.basename(posixpath.dirname(path)) for path in names]
            names = [posixpath.splitext(posixpath.basename(path))[0] for path in names]
            names = names if any(common.kind_by_name(name) or "bench" in name for name in names) else in_folder
        return list(filter(None, map(common.kind_by_name, names)))

    @cached_property
    def unknown(self) -> str | None:
        """The first program in the command itself that is neither of a kind nor a helper."""
        unknown = (call for call in self.direct if not self._purposes_of(call) and not _is_helper(call))
        return next((call.words[0] for call in unknown), None)

    @property
    def can_fail_by_itself(self) -> bool:
        """Whether the command itself compares or gives up. A bare `exit` is that of `cd FOLDER || exit`."""
        return any(
            call.words[0] in ("exit", "false", "diff", "cmp") and call.words != ("exit",) for call in self.direct
        )

    @property
    def shell_scripts(self) -> list[str]:
        return [path for path in self.walk.scripts if programs.is_shell(path, self._tree.text(path))]

    @property
    def needs_database(self) -> bool:
        return any(call.words[0] in common.DATABASE_CLIENTS for call in self.direct)

    @property
    def never_fails(self) -> bool:
        """Whether each check that it starts has its result ignored, or exits 0 whatever it finds."""
        checks = [call for call in self.calls if (own := known(call)) and own.kind in CHECKS]
        others = [call for call in self.calls if not (self._started_by(call) or known(call) or _is_helper(call))]
        return bool(checks) and all(
            call.is_ignored or (re.match(common.NEVER_FAILS, spelled(call)) and not call.is_compared)
            for call in (*checks, *others)
        )

    @cached_property
    def dangers(self) -> list[Unsafe]:
        """In any script that it may start, even inside an `if`."""
        if not self.walk.is_complete:
            return [Unsafe(Kind.OUTSIDE, "more commands than can be followed")]
        every = [call for calls in self.walk.started.values() for call in calls if call.words[0]]
        paths = places.Places(self.direct, every)
        found = [each for call in every if (each := self._by_its_words(call))]
        written = [(call, path) for call in every if not call.is_guess for path in _written(call)]
        leaving = (pair for pair in (*written, *self.walk.outputs) if paths.is_outside(*pair))
        return [*found, *(Unsafe(Kind.OUTSIDE, f"{call.words[0]} {path}") for call, path in leaving)]

    def _by_its_words(self, call: Call) -> Unsafe | None:
        own = known(call)
        shown = " ".join(spelled(call).split()[:3])
        if own:
            return (
                Unsafe(own.kind, shown) if own.kind in UNSAFE and not (call.is_guess and not call.words[2:]) else None
            )
        if call.is_guess or _is_helper(call):
            return None
        if Kind.PUBLISH in self._named(call):
            return Unsafe(Kind.PUBLISH, shown)
        if self._started_by(call):
            return None
        # A program that isn't known, or is computed, may start the command in its arguments.
        inner = known(call._replace(words=call.words[1:])) if call.words[2:] else None
        if inner and inner.kind in UNSAFE:
            return Unsafe(inner.kind, " ".join(call.words[1:3]))
        pairs = pairwise([*call.words[1:], ""])
        publishes = any(re.fullmatch(common.PUBLISHING_WORD, word) and value != "never" for word, value in pairs)
        return Unsafe(Kind.PUBLISH, shown) if publishes else None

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
    """The paths that it changes or enters. A check may write to any that it is given."""
    program = call.words[0]
    own = known(call)
    if program in common.COPIERS:
        return [*call.operands[-1:], *call.option("-t")]
    if program == "sed":
        return call.operands[1:][-1:] if any(word.startswith("-i") for word in call.words) else []
    if program in common.WRITERS or program in ("cd", "pushd"):
        return call.operands
    given = (word.rpartition("=")[2] for word in call.words[1:]) if own and own.kind in CHECKS else ()
    named = call.option("-o", "-O", "--output", "-C", "--prefix", "--target", "--root", "--out-dir", "--outdir")
    return [
        *filter(places.may_be_written, given),
        *(path for path in named if not path.startswith("$") or "HOME" in path),
    ]
