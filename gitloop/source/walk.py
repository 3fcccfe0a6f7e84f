"""Read a test as it would run, and note what it asserts: for each row, in its helpers, with variables filled in."""

import re
from collections import ChainMap, Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from gitloop.source import assertions, effects, strings, tables
from gitloop.source.scopes import Defined, Scope, Unreadable
from gitloop.source.shape import NOTHING, Kind, Shape, within, word
from gitloop.source.walked import RUNS, Assertion, Said, Walked

MOST_STEPS = 500_000  # for one test
_DEEPEST_CALL = 6
_IMPORTS = ("import_from_statement", "use_declaration")
_SKIPS = ("skip", "skipTest", "importorskip")  # which are counted apart
_STRUCTURE = {Kind.LET, Kind.FUNCTION, Kind.IF, Kind.FOR, Kind.WITH, Kind.TRY, Kind.BLOCK, Kind.RETURN, Kind.YIELD}
_PLACES = (Kind.MEMBER, "subscript", "subscript_expression", "index_expression")  # that are assigned to, but no names
_BRANCHES = re.compile("switch|match_|select_|conditional_expression|ternary")  # of which only some parts run
_FALSE = ("", "0", "false", "none", "null", "nil")
_NO_STEP = Shape("no step")  # an assertion, or what leaves no trace but in a variable
_IF_CALLED = Said(word("its function is called"), word("its function is called"))
_INSIDE_ANOTHER = Said(word("no error comes first"), word("no error comes first"))  # as in `with raises(...)`
_NOT_RETURNED = Said(word("the test hasn't returned"), word("the test hasn't returned"))
_CAUGHT = Said(word("its failure is not caught"), word("its failure is not caught"))


class Walker:
    """It runs nothing. The value of an expression is that expression with what its names stand for.

    So after `x = fee()`, the value of `x + 1` is `shop.fee() + 1`. Both sides of an `if` are walked.
    """

    def __init__(self, scope: Scope, inner: Sequence[Shape] = ()) -> None:
        """`inner` fill the holes that it meets, outermost first."""
        self.found = Walked()
        self._scope = scope
        self._inner = inner
        self._holes = 0
        self._variables: ChainMap[str, Shape] = ChainMap()
        self._fixtures: dict[str, Shape] = {}
        self._conditions: frozenset[Said] = frozenset()
        self._rows: tuple[Shape, ...] = ()
        self._unused: frozenset[Shape] = frozenset()
        self._repeats = Counter[Shape]()
        self._earlier = NOTHING
        self._calls: list[Shape] = []
        self._returned: Shape | None = None
        self._exit = ""  # the statement that has ended the current block
        self._count = 0

    def run(self, shape: Shape) -> Walked:
        self.found.steps.append(self._statement(shape))
        return self.found

    def run_setup(self, statement: Shape) -> Walked:
        if statement.kind is Kind.FUNCTION:
            return self.run_definition(statement)
        is_hook = any(each.kind is Kind.FUNCTION for each in statement.parts)
        if not is_hook and effects.fills_a_table(statement, self._scope.definitions):
            rows = Shape("has the rows of", [statement])
            self._note(Said(rows, rows))
        return self.run(statement)

    def run_definition(self, definition: Shape) -> Walked:
        """A helper or a fixture without a caller, or a constant."""
        function = definition.parts[1] if definition.kind is Kind.LET else definition
        if function.kind is not Kind.FUNCTION:
            self.found.effects += effects.on_loading(self.value(function)) if definition.kind is Kind.LET else []
            return self.found
        for table in map(self.value, tables.of_fixture(function)):
            rows = tables.rows_of(table)
            self.found.unwritten_tables += [] if rows else [table]
            for row in rows or [tables.Row(table)]:
                said = Shape("has the case", [row.values, *row.marks])
                self._note(Said(said, said))
        self.found.steps.append(self._function(function))
        return self.found

    # Statements

    def _statement(self, shape: Shape) -> Shape:
        inner = shape.parts[0] if shape.kind is Kind.AWAIT else shape
        if inner.kind in _IMPORTS or inner.last_word in _SKIPS:
            return _NO_STEP
        if inner.kind is Kind.FUNCTION and inner.text:
            return self._define(inner)
        may_assert = assertions.may_assert(inner) or assertions.is_failure(inner)
        if may_assert and not (inner.kind is Kind.CALL and (assertions.is_assertion(inner) or self._helper(inner))):
            self._assert(assertions.said_by(inner))
            return _NO_STEP
        before = len(self.found.assertions)
        value = self.value(shape)
        if inner is not shape and value is _NO_STEP and not {"resolves", "rejects"}.isdisjoint(inner.path):
            self._assert([Shape("is awaited", [Shape(Kind.CALL, inner.parts[:1])])])
        if shape.kind in (Kind.FOR, Kind.TRY) and not shape.has_hole and _may_return(shape):
            self._conditions |= {_NOT_RETURNED}
        is_plain = shape.kind not in _STRUCTURE and shape.kind is not Kind.HOLE and not shape.has_hole
        if is_plain and value is not _NO_STEP and len(self.found.assertions) == before:
            self._note_step(inner, value)
        return value

    def _block(self, shape: Shape) -> Shape:
        steps = []
        for statement in shape.parts if shape.kind is Kind.BLOCK else [shape]:
            steps.append(self._statement(statement))
            if self._exit:
                break
        steps = [step for step in steps if step is not _NO_STEP]
        return steps[0] if len(steps) == 1 else Shape(Kind.BLOCK, steps)

    def _note_step(self, written: Shape, step: Shape) -> None:
        """It may have changed the variable whose method it calls, or those that it passes on, or anything else."""
        subject = written.parts[0] if written.parts else written
        names = [_root(subject)] if _root(subject) in self._variables else [_root(each) for each in written.parts[1:]]
        changed = [name for name in names if name in self._variables and not _is_fixed(self._variables[name])]
        loops = sorted((each.meant for each in self._conditions if each.meant.kind is Kind.EACH), key=hash)
        for name in changed:
            self._set(name, Shape(Kind.AFTER, [self._variables[name], step, *loops]))
        if not changed:
            self._earlier = Shape(Kind.AFTER, [self._earlier, step])
        is_callback = _IF_CALLED in self._conditions and step.kind is Kind.CALL  # what it does is the code's to decide
        if effects.reaches_out(step) and not is_callback:
            self.found.effects.append(step)

    def _set(self, name: str, value: Shape) -> None:
        next((each for each in self._variables.maps if name in each), self._variables.maps[0])[name] = value

    def _define(self, function: Shape) -> Shape:
        if function.has_hole:
            return self.value(function)
        with self._under(_IF_CALLED):
            self._variables[function.text] = self._function(function)
        return self._variables[function.text]

    def _assign(self, shape: Shape) -> Shape:
        target, written = shape.parts
        with self._under(*([_IF_CALLED] if written.kind is Kind.FUNCTION and not written.has_hole else [])):
            value = self.value(written)
        if target.kind in _PLACES:
            step = Shape(Kind.SET, [self.value(target), value])
            if target.kind is Kind.MEMBER and target.parts[0].text not in ("self", "this"):
                self.found.replaced.add(target.last_word)
            if shape.kind is Kind.LET:
                self._note_step(shape, step)
            return step
        for name, part in tables.bound(target, value):
            if shape.kind is Kind.LET:
                self._variables[name] = part
                continue
            if name not in self._variables and name != "_" and not isinstance(self._scope.look_up(name), Defined):
                self.found.effects.append(Shape(Kind.SET, [target, value]))
            self._set(name, part)
        return _NO_STEP if shape.kind is Kind.SET else value

    def _if(self, shape: Shape) -> Shape:
        written, then, otherwise = shape.parts
        statements = then.parts if then.kind is Kind.BLOCK else [then]
        if any(map(assertions.is_failure, statements)):
            self._assert(list(assertions.does_not_hold(written)))
            self._block(otherwise)
            return _NO_STEP
        condition = self.value(written)
        if condition.kind in (Kind.CONSTANT, Kind.STRING):
            return self._block(otherwise if condition.text in _FALSE else then)
        sides = [Said(written, condition), Said(Shape(Kind.NOT, [written], "not"), Shape(Kind.NOT, [condition], "not"))]
        steps = []
        for side, other, block in zip(sides, sides[::-1], (then, otherwise), strict=True):
            with self._under(side):
                steps.append(self._block(block))
            if self._exit:
                self._exit = ""
                self._conditions |= {other}
        return Shape(Kind.IF, [condition, *steps])

    def _for(self, shape: Shape) -> Shape:
        target, written, body = shape.parts
        table = self.value(written)
        rows = tables.rows_of(table)
        if rows is None:
            cases = self.found.cases
            each = Shape(Kind.EACH, [table])
            with self._under(Said(Shape(Kind.EACH, [written]), each)):
                step = self._row(target, each, body)
            self._exit = ""
            self.found.unwritten_tables += [table] if self.found.cases > cases else []
            return Shape(Kind.FOR, [each, step])
        inside = [body, *(self._inner[self._holes :] if body.has_hole else ())]
        named = {each.text for each in within(inside) if each.kind is Kind.NAME}
        steps = []
        for row in rows:
            unused = [value for name, value in tables.bound(target, row.values) if name not in named]
            outside = self._rows, self._unused, self._repeats, self._conditions
            self._rows, self._unused, self._repeats = (*self._rows, row.values), self._unused.union(unused), Counter()
            self._conditions |= {Said(mark, mark) for mark in row.marks}
            steps.append(self._row(target, row.values, body))
            self._rows, self._unused, self._repeats, self._conditions = outside
            has_ended, self._exit = self._exit == "break" or (self._exit == "return" and not shape.text), ""
            if has_ended:
                break
        return Shape(Kind.FOR, steps)

    def _row(self, target: Shape, row: Shape, body: Shape) -> Shape:
        outside = self._variables, self._earlier, self._fixtures
        self._variables = self._variables.new_child(dict(tables.bound(target, row)))
        self._fixtures = dict(self._fixtures)
        step = self._block(body)
        if body.has_hole:  # each case starts afresh
            self._variables, self._earlier, self._fixtures = outside
        else:
            self._variables = outside[0]
        return step

    def _with(self, shape: Shape) -> Shape:
        target, written, body = shape.parts
        with self._under(*([_CAUGHT] if assertions.are_hidden_by(written) else [])):
            if assertions.expects_an_error(written):
                (raised, *_) = self._assert(list(assertions.raised_in(body, written.parts[1:])))
                self._exit = ""
                self._variables.update(tables.bound(target, Shape(Kind.CALL, [raised])))
                return _NO_STEP
            value = self.value(written)
            self._variables.update(tables.bound(target, value))
            if target is NOTHING:
                self._note_step(written, value)
            return Shape(Kind.WITH, [value, self._block(body)])

    def _try(self, shape: Shape) -> Shape:
        body, *others = shape.parts
        handlers = [each for each in others if each.kind in ("except_clause", "catch_clause")]
        returns_anyway = any(
            _may_return(each) for each in others if each not in handlers and each.kind != "else_clause"
        )
        with self._under(*([_CAUGHT] if returns_anyway or any(map(assertions.are_hidden_by, handlers)) else [])):
            steps = [self._block(body)]
        for each in others:
            self._exit = ""
            handling = Shape("handling", each.parts[:-1])
            with self._under(*([Said(handling, handling)] if each in handlers else [])):
                steps.append(self._block(each.parts[-1] if each in handlers else each))
        self._exit = ""
        return Shape(Kind.TRY, steps)

    def _hole(self) -> Shape:
        inner = self._inner[self._holes]
        self._holes += 1
        before = len(self.found.assertions)
        is_test = self._holes == len(self._inner)
        step = self._block(inner if inner.kind is not Kind.NAME else Shape(Kind.CALL, [inner]))
        self._holes -= 1
        if is_test:
            self.found.cases += 1
            if len(self.found.assertions) == before and inner is not NOTHING:  # it shows that nothing is raised
                self._note(Said(RUNS, Shape(RUNS.kind, [step])))
        self._exit = ""
        return step

    @contextmanager
    def _under(self, *conditions: Said) -> Iterator[None]:
        added = set(conditions) - self._conditions
        self._conditions |= added
        yield
        self._conditions -= added

    # Assertions

    def _assert(self, said: list[Shape]) -> list[Shape]:
        with self._under(_INSIDE_ANOTHER):
            values = {part: self.value(part) for part in dict.fromkeys(part for each in said for part in each.parts)}
        meant = [assertions.plainest(each.with_parts(values[part] for part in each.parts)) for each in said]
        for written, each in zip(said, meant, strict=True):
            if written.kind != assertions.WALKED:
                self._note(Said(Shape(Kind.BLOCK, [*self._calls, assertions.plainest(written)]), each))
        return meant

    def _note(self, said: Said) -> None:
        new = Assertion(*said, self._repeats[said.meant], self._conditions, self._rows, self._unused, self._earlier)
        is_copy = new.repeats and self.found.assertions[-1]._replace(repeats=new.repeats) == new
        if not is_copy or any(each.kind is Kind.CALL for each in within([said.written])):
            self._repeats[said.meant] += 1
            self.found.assertions.append(new)

    # Values

    def value(self, shape: Shape) -> Shape:
        self._count += 1
        if self._count > MOST_STEPS:
            raise Unreadable(f"has a test of over {MOST_STEPS:,} steps, with all its rows")
        if shape.kind is Kind.NAME:
            return self._wherever(self._name(shape))
        if shape.kind is Kind.HOLE:
            return self._hole()
        if not shape.parts:
            return shape
        match shape.kind:
            case Kind.CALL:
                return self._call(shape)
            case Kind.MEMBER:
                return self._wherever(self._member(shape))
            case Kind.LET | Kind.SET:
                return self._assign(shape)
            case Kind.FUNCTION:
                return self._function(shape)
            case Kind.BLOCK:
                return self._block(shape)
            case Kind.IF:
                return self._if(shape)
            case Kind.FOR:
                return self._for(shape)
            case Kind.WITH:
                return self._with(shape)
            case Kind.TRY:
                return self._try(shape)
            case Kind.AWAIT:
                return self.value(shape.parts[0])
            case Kind.RETURN | Kind.YIELD:
                value = self.value(shape.parts[0])
                self._returned = self._returned or value
                self._exit = shape.text if shape.kind is Kind.RETURN else ""
                return value
            case Kind.LIST:
                return Shape(Kind.LIST, tables.spread(map(self.value, shape.parts)), shape.text)
            case strings.TEMPLATE:
                return strings.joined(map(self.value, shape.parts))
        if shape.text in ("and", "or") or _BRANCHES.search(shape.kind):
            branch = word(shape.kind)
            with self._under(Said(branch, branch)):
                value = shape.with_parts([self.value(each) for each in shape.parts])
            self._conditions |= {_NOT_RETURNED} if self._exit == "return" else set()
            self._exit = ""
            return value
        return shape.with_parts(map(self.value, shape.parts))

    def _member(self, shape: Shape) -> Shape:
        owner, name = shape.parts
        is_module = owner.kind is Kind.NAME and owner.text not in ("self", "cls")
        found = self._scope.definition_of(shape) if is_module and owner.text not in self._variables else None
        return _value_of(found) if found else tables.member(self.value(owner), name)

    def _wherever(self, value: Shape) -> Shape:
        has_moved = value.kind is Kind.MEMBER and value.last_word in self._scope.moved and effects.is_imported(value)
        return value.with_parts([Shape(Kind.MODULE), value.parts[1]]) if has_moved else value

    def _name(self, shape: Shape) -> Shape:
        name = shape.text
        if name in self._variables:
            return self._variables[name]
        found = self._scope.look_up(name)
        if not isinstance(found, Defined):
            self.found.replaced |= {name} if found and found.kind is Kind.MEMBER and found.last_word != name else set()
            return found or shape
        if not tables.is_fixture(found.shape):
            self.found.replaced.add(name)
            return _value_of(found)
        if name not in self._fixtures:
            self._fixtures[name] = shape  # it may take the fixture that it overrides
            taken = (each for each in found.shape.parts[0].parts if each.kind is Kind.NAME)  # from the test's own scope
            self._fixtures[name] = self._inside(found, {each.text: self._name(each) for each in taken}, shape) or shape
        self._variables[name] = self._fixtures[name]
        return self._fixtures[name]

    def _function(self, function: Shape) -> Shape:
        """It is taken to be called where it stands, as a callback is."""
        parameters, body, *decorators = function.parts
        outside = self._variables, self._returned, self._conditions
        names = [] if body.has_hole else [each for each in parameters.parts if each.text != "self"]
        unknown = Shape(Kind.LIST, (Shape(Kind.NAME, text=f"parameter {place}") for place in range(len(names))))
        self._variables = self._variables.new_child(dict(tables.bound(Shape(Kind.LIST, names), unknown)))
        for said in (said for each in decorators for said in assertions.said_by_mark(each)):
            self._note(Said(said, said))
        others = [self.value(each) for each in decorators if "patch" in each.path or not body.has_hole]
        own = (each for each in decorators if body.has_hole and self._scope.definition_of(_without_arguments(each)))
        self._conditions |= {Said(each, each) for each in own}  # a decorator from the tests may do anything
        does = self._block(tables.looped(body, parameters, decorators))
        self._variables, self._returned, self._conditions = outside
        self._exit = ""
        return Shape(Kind.FUNCTION, [does, *others])

    def _call(self, call: Shape) -> Shape:
        helper = self._helper(call)
        if helper:
            self.found.replaced.add(call.last_word)
            parameters = [each for each in helper.shape.parts[0].parts if each.text not in ("self", "cls")]
            arguments = [self.value(each) for each in call.parts[1:]]
            if (result := self._inside(helper, tables.passed(parameters, arguments), call)) is not None:
                return result
        if assertions.is_assertion(call):
            self._assert(assertions.said_by(call))
            return _NO_STEP
        path = call.path
        is_subtest = path == ["t", "Run"]
        self.found.cases += is_subtest
        is_labelled = is_subtest or call.last_word == "subTest"
        parts = call.parts[-1:] if is_subtest else () if is_labelled else call.parts
        has_callback = not is_subtest and not call.has_hole and any(each.kind is Kind.FUNCTION for each in parts)
        caller = word(f"{call.last_word} calls it")
        with self._under(*([Said(caller, caller)] if has_callback else [])):
            value = Shape(Kind.CALL, [self.value(each) for each in parts])
        self.found.unwritten_tables += value.parts[2:3] if tables.is_table(call) else ()
        patched = effects.patched_by(call)
        if patched is not None:
            self.found.replaced |= patched
            self._note_step(NOTHING, value)
        elif len(path) == 1 and value.parts and value.last_word != path[0]:  # the name stands for something else
            self.found.replaced.add(path[0])
        return value

    def _helper(self, call: Shape) -> Defined | None:
        """The function among the tests that it calls."""
        name = call.path[0]
        is_local = name in self._variables and name not in ("self", "cls")
        found = None if is_local else self._scope.definition_of(call.parts[0])
        if not found:
            return None
        shape = found.shape.parts[1] if found.shape.kind is Kind.LET else found.shape
        return found._replace(shape=shape) if shape.kind is Kind.FUNCTION and not tables.is_fixture(shape) else None

    def _inside(self, function: Defined, arguments: dict[str, Shape], call: Shape) -> Shape | None:
        """What it returns, or else what it does. None if calls are nested too deeply to follow."""
        if len(self._calls) == _DEEPEST_CALL or call in self._calls:
            return None
        conditions_before = self._conditions
        outside = self._scope, self._variables, self._returned, conditions_before
        self._scope, self._variables, self._returned = function.scope, ChainMap(arguments), None
        self._calls.append(call)
        does = self._block(function.shape.parts[1])
        self._calls.pop()
        is_plain = function.shape.parts[1].kind is not Kind.BLOCK or self._conditions == conditions_before
        result = self._returned if self._returned and is_plain else does
        self._scope, self._variables, self._returned, self._conditions = outside
        self._exit = ""
        return result


def _value_of(defined: Defined) -> Shape:
    """Of a constant, a function or a class that is defined outside any test."""
    name, shape, scope = defined
    if name not in scope.values:
        unknown = scope.values[name] = Shape(Kind.NAME, text=name)  # it may name itself
        if shape.kind is not Kind.LET:
            scope.values[name] = Shape(Kind.FUNCTION, [Walker(scope).value(shape)])
        elif shape.parts[1] is not NOTHING:
            values = dict(tables.bound(shape.parts[0], Walker(scope).value(shape.parts[1])))
            scope.values[name] = values.get(name, unknown)
    return scope.values[name]


def _without_arguments(decorator: Shape) -> Shape:
    return decorator.parts[0] if decorator.kind is Kind.CALL else decorator


def _may_return(statement: Shape) -> bool:
    return any(each.kind is Kind.RETURN and each.text == "return" for each in within([statement], [Kind.FUNCTION]))


def _root(shape: Shape) -> str:
    while shape.parts and shape.kind is not Kind.FUNCTION:
        shape = shape.parts[-1 if shape.kind in (Kind.PAIR, "unary_expression", "reference_expression") else 0]
    return shape.text if shape.kind is Kind.NAME else ""


def _is_fixed(value: Shape) -> bool:
    return value.kind in (Kind.STRING, Kind.CONSTANT, Kind.FUNCTION)
