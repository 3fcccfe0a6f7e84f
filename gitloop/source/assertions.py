"""What an assertion says, whichever library words it: `self.assertEqual(a, b)` and `assert b == a` say the same."""

import re
from collections.abc import Iterator, Sequence

from gitloop.source.shape import NOTHING, Kind, Shape, within, word

TRUE, EQUAL, SAME, LESS, AT_MOST, RAISES = "true", "equal", "same", "less", "at most", "raises"
WALKED = "walked"  # it says nothing itself, but may hold steps and assertions
UNKNOWN = "asserts"  # a function that isn't known here, with its arguments
NULL = Shape(Kind.CONSTANT, text="null")
_NULLS = {"none", "null", "nil", "undefined"}
_LIBRARIES = {"assert", "require", "t", "chai", "should"}  # all of their members assert
_NOT_ASSERTIONS = re.compile(
    r"(?i)log|run|test|skip|todo|helper|parallel|cleanup|te?mpdir|setenv|chdir|name|context|mock|end|plan|diagnostic"
    r"|before|after|teardown|timeout|resolve|new|cache"
)
_STARTS = re.compile(r"(?:debug_|prop_)?assert|expect(?:TypeOf|Type|Error)?$|(?:strict|deep|deepStrict)Equal$")
# By its name, a call whose result is thrown away. Taking too many for assertions is the safe side.
_MAY_ASSERT = re.compile(r"(?i)_*(?:assert|check|verify|expect|should|must|ensure|validate|compare)|\w*match_lines")
_FAILS = re.compile(r"(?:\w+\.)?(?:fail|Fail|FailNow|Fatalf?)|[tb]b?\.Errorf?|panic|unreachable")
_RAISES = re.compile(r"(?i)(?:assert_?)?(?:raises|warns|throws|rejects|logs)|(?:to)?throw|deprecated_call")
_ANY_ERROR = {"Exception", "BaseException", "Error"}
# By a function's name in lower case, without `assert`, `to` and underscores.
_OPERATORS = {
    name: operator
    for operator, names in {
        "==": "equal equals eq eql deepequal dictequal listequal tupleequal setequal multilineequal",
        "is": "is be strictequal deepstrictequal same",
        "!=": "notequal ne notdeepequal",
        "is not": "isnot not notstrictequal notdeepstrictequal",
        "in": "in",
        "not in": "notin",
        "<": "less belessthan",
        "<=": "lessequal lessorequal belessthanorequal",
        ">": "greater begreaterthan",
        ">=": "greaterequal greaterorequal begreaterthanorequal",
    }.items()
    for name in names.split()
}
_OPPOSITES = {"==": "!=", "is": "is not", "in": "not in", "<": ">=", ">": "<="}
_OPPOSITES |= {second: first for first, second in _OPPOSITES.items()}
_TRUE = {"", "true", "ok", "truthy", "betruthy"}
_FALSE = {"false", "notok", "falsy", "befalsy"}
_NULL = {"isnone", "nil", "noerror", "benull", "beundefined"}
_NOT_NULL = {"isnotnone", "notnil", "error", "bedefined"}


def is_assertion(call: Shape) -> bool:
    first, *rest = call.path
    if first in _LIBRARIES and rest:
        is_module = first == "require" and call.parts[0].parts[0].kind is Kind.CALL  # JavaScript's function
        return not is_module and not _NOT_ASSERTIONS.match(rest[0])
    if first == "pytest":
        return bool(_RAISES.match(call.last_word))
    return not _unwrapped(call) and any(_STARTS.match(each) or each == "should" for each in (first, *rest))


def may_assert(statement: Shape) -> bool:
    if statement.kind is Kind.MEMBER:  # Chai's `expect(x).to.be.true`
        return statement.path[0] == "expect" or "should" in statement.path
    if _unwrapped(statement):
        return True
    return statement.kind is Kind.CALL and bool(_MAY_ASSERT.match(statement.last_word) or is_failure(statement))


def _unwrapped(shape: Shape) -> Shape | None:
    """The result that Rust's `?`, `unwrap()` or `expect("why")` insists on."""
    if shape.kind == "try_expression":
        return shape.parts[0]
    arguments = [each.kind for each in shape.parts[1:]]
    unwraps = (shape.last_word, arguments) in (("unwrap", []), ("expect", [Kind.STRING]))
    owner = shape.parts[0].parts if shape.kind is Kind.CALL and unwraps else ()
    return owner[0] if owner and "request" not in owner[0].path else None  # SuperTest's expects a body


def is_failure(statement: Shape) -> bool:
    """Whether the test fails if it gets here."""
    if statement.kind is Kind.RAISE:
        return statement.parts[0].last_word == "AssertionError"
    return statement.kind is Kind.CALL and bool(_FAILS.fullmatch(".".join(statement.path)))


def expects_an_error(call: Shape) -> bool:
    return call.kind is Kind.CALL and bool(_RAISES.match(call.last_word))


def are_hidden_by(handler: Shape) -> bool:
    """Whether a handler or a context catches what failed assertions raise, and doesn't fail in its turn."""
    if handler.kind is Kind.CALL:
        named = {each.last_word for each in handler.parts[1:]}
        return "AssertionError" in named or (handler.last_word == "suppress" and not named.isdisjoint(_ANY_ERROR))
    if handler.kind not in ("except_clause", "catch_clause"):
        return False
    *header, body = handler.parts
    named = {each.text for each in within(header) if each.kind is Kind.NAME}
    catches = handler.kind == "catch_clause" or not named or not named.isdisjoint([*_ANY_ERROR, "AssertionError"])
    statements = body.parts if body.kind is Kind.BLOCK else [body]
    fails = (each.kind is Kind.RAISE or is_failure(each) or each.last_word == "done" for each in statements)
    return catches and not any(fails)


def said_by(assertion: Shape) -> list[Shape]:
    """Each thing that it says, without its message."""
    if is_failure(assertion):
        return [Shape("is not reached")]
    if result := _unwrapped(assertion):
        return [Shape(WALKED if result.path[0] in ("std", "fs", "env", "File") else "succeeds", [result])]
    links = _links(assertion)
    start = next((place for place, (names, _) in enumerate(links) if names[-1] in ("expect", "assertThat")), None)
    if start is None or assertion.kind is not Kind.CALL:
        return list(_of_function(assertion))
    if start == len(links) - 1 or any(names[-1] == "expect" for names, _ in links[start + 1 :]):
        return list(_of_request(links, start))
    subject = next(iter(links[start][1]), NOTHING)
    return [said for names, arguments in links[start + 1 :] for said in _of_matcher(subject, names, arguments)]


def said_by_mark(decorator: Shape) -> list[Shape]:
    """Rust's `#[should_panic]`."""
    parts = list(within([decorator]))
    expected = [each for each in parts if each.kind is Kind.STRING]
    return list(raised_in(NOTHING, expected)) if any(each.text == "should_panic" for each in parts) else []


def raised_in(body: Shape, expectation: Sequence[Shape]) -> Iterator[Shape]:
    """A narrower expectation says all that a wider one does."""
    yield Shape(RAISES, [body])
    for each in expectation:
        detail = each.parts[1] if each.kind is Kind.PAIR else each
        if detail.last_word not in _ANY_ERROR:
            yield Shape(RAISES, [body, detail])


def holds(condition: Shape) -> Iterator[Shape]:
    if condition.kind is Kind.NOT:
        yield from does_not_hold(condition.parts[0])
    elif condition.kind is Kind.BINARY and condition.text == "and":
        for part in condition.parts:
            yield from holds(part)
    elif condition.kind is Kind.BINARY and condition.text in _OPPOSITES:
        yield from _compared(condition.text, *condition.parts)
    elif condition.kind is not Kind.CONSTANT or condition.text not in ("true", "1"):
        yield Shape(TRUE, [condition])


def does_not_hold(condition: Shape) -> Iterator[Shape]:
    if condition.kind is Kind.NOT:
        yield from holds(condition.parts[0])
    elif condition.kind is Kind.BINARY and condition.text == "or":
        for part in condition.parts:
            yield from does_not_hold(part)
    elif condition.kind is Kind.BINARY and condition.text in _OPPOSITES:
        yield from _compared(_OPPOSITES[condition.text], *condition.parts)
    else:
        yield Shape("false", [condition])


def plainest(said: Shape) -> Shape:
    """The order of an equality makes no difference, nor whether `raises` or a later line checks a message."""
    if said.kind == "in" and said.parts[0].kind is Kind.STRING and (body := raising(said.parts[1])):
        return Shape(RAISES, [body, said.parts[0]])
    return said.with_parts(sorted(said.parts, key=hash)) if said.kind in (EQUAL, SAME, "!=", "is not") else said


def raising(message: Shape) -> Shape | None:
    """For `str(info.value)`: what has raised that error."""
    parts = within(message.parts[1:], closed=[RAISES, Kind.AFTER]) if message.last_word == "str" else ()
    return next((each.parts[0] for each in parts if each.kind == RAISES), None)


def is_loose(expected: Shape) -> bool:
    """Whether many values are equal to it."""
    parts = expected.parts if expected.kind is Kind.LIST else [expected]
    return any(re.search(r"(?i)^any|approx|containing|matching", each.last_word) for each in parts)


def _compared(operator: str, left: Shape, right: Shape) -> Iterator[Shape]:
    if right.kind is Kind.CONSTANT and right.text in _NULLS:
        operator, right = {"is": "==", "is not": "!="}.get(operator, operator), NULL
    match operator:
        case "==":
            yield Shape(EQUAL, [left, right])
        case "is":
            yield Shape(EQUAL, [left, right])
            yield Shape(SAME, [left, right])
        case "<" | "<=":
            yield Shape(LESS if operator == "<" else AT_MOST, [left, right])
        case ">" | ">=":
            yield Shape(LESS if operator == ">" else AT_MOST, [right, left])
        case _:
            yield Shape(operator, [left, right])


def _plain_name(name: str) -> str:
    return re.sub(r"^(?:debug|prop)?(?:assert|to)", "", name.replace("_", "").lower())


def _of_function(call: Shape) -> Iterator[Shape]:
    """Such as `assert.equal(a, b)`. One that isn't known says what it says."""
    if call.kind is not Kind.CALL or not is_assertion(call) or "should" in call.path:
        yield Shape(UNKNOWN, call.parts)
        return
    arguments = [each for each in call.parts[1:] if not (each.kind is Kind.PAIR and each.parts[0].text == "msg")]
    if call.last_word[:1].isupper() and arguments[:1] == [Shape(Kind.NAME, text="t")]:  # testify
        del arguments[0]
    if expects_an_error(call) and arguments:
        yield from _of_raising(call, arguments)
    else:
        known = _named(_plain_name(call.last_word), arguments)
        yield from [Shape(UNKNOWN, call.parts)] if known is None else known


def _of_raising(call: Shape, arguments: list[Shape]) -> Iterator[Shape]:
    if call.last_word in ("throws", "rejects"):
        return raised_in(_called(arguments[0]), arguments[1:2])
    place = 2 if "Regex" in call.last_word else 1
    return raised_in(Shape(Kind.CALL, arguments[place:] or [NOTHING]), arguments[:place])


def _called(function: Shape) -> Shape:
    if function.kind is not Kind.FUNCTION:
        return Shape(Kind.CALL, [function])
    body = function.parts[1]
    return body.parts[0] if body.kind is Kind.RETURN else body


def _named(name: str, arguments: Sequence[Shape]) -> list[Shape] | None:
    """None for a name that isn't known."""
    if name in _OPERATORS and len(arguments) > 1:
        return list(_compared(_OPERATORS[name], *arguments[:2]))
    if name == "isinstance" and len(arguments) > 1:
        return [Shape(TRUE, [Shape(Kind.CALL, [Shape(Kind.NAME, text=name), *arguments[:2]])])]
    if not arguments:
        return None
    if name in _TRUE or name in _FALSE:
        return list((holds if name in _TRUE else does_not_hold)(arguments[0]))
    if name in _NULL or name in _NOT_NULL:
        return list(_compared("==" if name in _NULL else "!=", arguments[0], NULL))
    return None


def _of_matcher(subject: Shape, names: list[str], arguments: Sequence[Shape]) -> Iterator[Shape]:
    """What follows `expect(subject)`."""
    *modifiers, name = (each for each in names if each not in ("to", "be", "deep") or each is names[-1])
    if _RAISES.match(name) and "not" not in modifiers:
        yield from raised_in(_called(subject), arguments)
        return
    plain = _plain_name(name)
    if _OPERATORS.get(plain) == "==" and arguments and arguments[0].kind in (Kind.STRING, Kind.CONSTANT):
        plain = "be"  # matchers convert no types
    known = None if modifiers else _named(plain, [subject, *arguments])
    yield from [Shape(TRUE, [subject, *map(word, names), *arguments])] if known is None else known


def _of_request(links: list[tuple[list[str], Sequence[Shape]]], start: int) -> Iterator[Shape]:
    """SuperTest's `request(app).get("/").expect(200).expect("ok", done)`."""
    request = [Shape(Kind.CALL, [*map(word, names), *arguments]) for names, arguments in links[:start]]
    for names, arguments in links[start:]:
        values = [each for each in arguments if each.text != "done"]
        callbacks = [each for each in values if each.kind is Kind.FUNCTION]
        yield from (Shape(WALKED, [each]) for each in callbacks)
        values = [each for each in values if each not in callbacks]
        if names[-1] == "expect" and values:
            is_status_and_body = values[0].kind is Kind.CONSTANT
            for said in [[each] for each in values] if is_status_and_body else [values]:
                yield Shape(TRUE, [*request, *said])


def _links(chain: Shape) -> list[tuple[list[str], Sequence[Shape]]]:
    """Of `a(x).b.c(y)`, that is a with x, and b.c with y."""
    links: list[tuple[list[str], Sequence[Shape]]] = []
    while chain.kind is Kind.CALL:
        arguments = chain.parts[1:]
        names = []
        chain = chain.parts[0]
        while chain.kind is Kind.MEMBER:
            names.append(chain.parts[1].text)
            chain = chain.parts[0]
        links.append(([*([chain.text] if chain.kind is not Kind.CALL else []), *reversed(names)] or [""], arguments))
    return links[::-1]
