"""How Maven and Gradle are both called."""

import os
import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple

from gitloop.toolchains.project import Project


class CommandLine(NamedTuple):
    """Any number of goals, with options anywhere between them."""

    program: str  # a regular expression
    with_value: Sequence[str]  # the options whose value is the next word

    def any_goal(self, goal: str) -> str:
        """A regular expression for a call in which some goal matches this one."""
        no_value = "".join(f"(?<! {option})" for option in self.with_value)
        return rf"(?:{self.program})(?: \S+)*{no_value} (?:{goal})(?= |$)"

    def only_goals(self, goal: str) -> str:
        """The same, for one that has no other goals."""
        with_value = "|".join(self.with_value)
        options = rf"(?: (?:{with_value}) \S+| (?!(?:{with_value}) )-\S+)*"
        return rf"(?:{self.program}){options}(?: (?:{goal}){options})+$"

    def is_call(self, words: list[str]) -> bool:
        return bool(re.fullmatch(self.program, posixpath.basename(words[0])))

    def places(self, words: list[str], goal: str = ".*") -> list[int]:
        """Of the call's goals that match."""
        operands = (place for place in range(1, len(words)) if words[place - 1] not in self.with_value)
        return [place for place in operands if not words[place].startswith("-") and re.fullmatch(goal, words[place])]

    def replaced(self, words: list[str], goal: str, new: str) -> list[str]:
        """`new` may name the groups of `goal`."""
        places = self.places(words, goal)
        return [re.sub(f"^(?:{goal})$", new, word) if place in places else word for place, word in enumerate(words)]

    def without(self, words: list[str], goal: str) -> list[str]:
        """Unless the call has no other goal."""
        places = self.places(words, goal)
        if places == self.places(words):
            return words
        return [word for place, word in enumerate(words) if place not in places]


def wrapper_or(project: Project, wrapper: str, program: str) -> str:
    """A wrapper fetches the version that the project asks for. One that was added on Windows isn't executable."""
    if wrapper not in project.names:
        return program
    return f"./{wrapper}" if os.access(project.root / wrapper, os.X_OK) else f"sh {wrapper}"
