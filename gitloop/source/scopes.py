"""A test file or a group in it, and what the names that are used there stand for."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from posixpath import dirname, join, normpath
from typing import NamedTuple

from tree_sitter import Node

from gitloop.source.shape import Kind, Shape, word
from gitloop.source.shaping import Reader
from gitloop.source.statements import Group, Import, Setup


class Unreadable(Exception):
    """A limit is passed. The message says which, as the end of a sentence about the file."""


class Defined(NamedTuple):
    name: str
    shape: Shape
    scope: "Scope"


@dataclass(eq=False)
class Scope:
    path: str
    reader: Reader
    # The other test files in which to look for a name: those of a module, or with None those that need no import.
    elsewhere: Callable[[str, str | None], Iterator["Scope"]]
    moved: Collection[str] = ()  # names in the code under test, of which it makes no difference what module has them
    outer: "Scope | None" = None
    group: Group | None = None
    definitions: dict[str, Sequence[Node]] = field(default_factory=dict)
    imports: dict[str, Import] = field(default_factory=dict)
    setup: list[Setup] = field(default_factory=list)
    skips: int = 0
    values: dict[str, Shape] = field(default_factory=dict)  # of its definitions, once they are known
    _shapes: dict[str, Shape] = field(default_factory=dict)

    @cached_property
    def outwards(self) -> list["Scope"]:
        return [self, *(self.outer.outwards if self.outer else ())]

    @cached_property
    def place(self) -> tuple[str, ...]:
        return (self.path, *(each.group.name for each in self.outwards[::-1] if each.group and each.group.name))

    @cached_property
    def header(self) -> Shape:
        group = self.group
        return self.reader.shape(group.header, group.naming, group.hole) if group else Shape(Kind.HOLE)

    @cached_property
    def setup_shapes(self) -> list[Shape]:
        return [self.reader.shape([each.node], each.tests) for each in self.setup]

    def shape_of(self, name: str) -> Shape:
        if name not in self._shapes:
            self._shapes[name] = self.reader.shape(self.definitions[name])
        return self._shapes[name]

    def look_up(self, name: str) -> Defined | Shape | None:
        """Its definition among the tests; or else what is imported under that name."""
        for scope in self.outwards:
            if name in scope.definitions:
                return Defined(name, scope.shape_of(name), scope)
            if name in scope.imports:
                _, module, member, _ = scope.imports[name]
                if module.startswith("."):
                    module = re.sub(r"^(?:\.\.?(?:/|$))+", "", normpath(join(dirname(self.path), module)))
                package, *inside = self.reader.respelled(f"{module}/{member}" if member else module).split("/")
                imported = Shape(Kind.MODULE, text=package)
                for each in inside:
                    imported = Shape(Kind.MEMBER, [imported, word(each)])
                return (self.in_module(module, member) if member else None) or imported
        every = self.outwards[-1].imports.get("*")
        return self.in_module(None, name) or (self.in_module(every.module, name) if every else None)

    def definition_of(self, named: Shape) -> Defined | None:
        """Among the tests, of a name or of a module's member."""
        if named.kind is Kind.NAME:
            found = self.look_up(named.text)
            return found if isinstance(found, Defined) else None
        owner = named.parts[0] if named.kind is Kind.MEMBER else None
        if not owner or owner.kind is not Kind.NAME:
            return None
        if owner.text in ("self", "cls"):
            return self.definition_of(Shape(Kind.NAME, text=named.last_word))
        module = self.look_up(owner.text) or owner
        return (
            self.in_module("/".join(filter(None, module.path)), named.last_word) if isinstance(module, Shape) else None
        )

    @cached_property
    def bases(self) -> list[Shape]:
        """Of a class."""
        header = self.header.parts if self.header.kind is Kind.BLOCK else [self.header]
        return [base for each in header if each.kind == "argument_list" for base in each.parts if base.last_word]

    def in_module(self, module: str | None, name: str) -> Defined | None:
        files = (file for file in self.elsewhere(self.path, module) if name in file.definitions)
        return next((Defined(name, file.shape_of(name), file) for file in files), None)
