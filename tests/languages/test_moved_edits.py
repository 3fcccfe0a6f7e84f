"""Edits that follow their code, and statements that can be taken out."""

import pytest

from gitloop.git import diffs
from gitloop.source import behaviour, moved_edits, removals

GUARD = "def f(items):\n    if not items:\n        return 0\n    return sum(items) / len(items)\n"
BARE = "def f(items):\n    return sum(items) / len(items)\n"


def in_class(text):
    return "class A:\n" + "".join(f"    {line}\n" for line in text.splitlines())


@pytest.mark.parametrize(
    ("path", "before", "after", "today", "expected"),
    [
        ("a.py", GUARD, BARE, in_class(GUARD), in_class(BARE)),
        ("a.py", BARE, GUARD, in_class(BARE), in_class(GUARD)),
        (
            "a.js",
            "x = f(a, 'b', 1);\n",
            "x = f(a, 'b', 0);\n",
            'x = f(\n  a,\n  "b",\n  1,\n)\n',
            "x = f(a, 'b', 0);\n",
        ),
        (
            "a.py",
            "y = g(a, b) >= h(c)\n",
            "y = g(a, b) > h(c)\n",
            "z = g(a, b) >= h(c, d)\n",
            "z = g(a, b) > h(c, d)\n",
        ),
        ("a.py", GUARD, BARE, GUARD + GUARD, None),
        ("a.py", GUARD, BARE, "def f(items):\n    return mean(items)\n", None),
    ],
)
def test_an_edit_is_made_where_its_code_is_now(path, before, after, today, expected):
    (edit,) = diffs.replaced(before.encode(), after.encode())
    splice = moved_edits.locate(path, before.encode(), edit, {path: today.encode()})
    assert (splice and moved_edits.spliced(today.encode(), [splice]).decode()) == expected


@pytest.mark.parametrize(
    ("path", "before", "after", "is_same"),
    [
        ("a.py", "def f(a):\n    return 'x'\n", 'def f(a):  # why\n    return "x"\n', True),
        ("a.py", "def f(a, b=1): pass\n", "def f(a: int, b: int = 1) -> None: pass\n", True),
        ("a.py", "class A:\n    a: int\n", "class A:\n    a: str\n", False),
        ("a.py", "@route\ndef f(a: int): pass\n", "@route\ndef f(a: str): pass\n", False),
        ("a.py", "if a:\n    b()\n    c()\n", "if a:\n    b()\nc()\n", False),
        ("a.ts", "function f(a: string) { g(a) }\n", "export type B = 1\nfunction f(a: B): void { g<B>(a) }\n", True),
        ("a.ts", "function f(a: string) { g(a) }\n", "function f(a: string) { g(!a) }\n", False),
    ],
)
def test_comments_layout_and_types_change_no_behaviour(path, before, after, is_same):
    assert behaviour.runs_the_same(path, before.encode(), after.encode()) is is_same


@pytest.mark.parametrize(
    ("path", "text", "lines"),
    [
        ("a.py", f'"""Doc."""\nimport os\n{GUARD}', [4, 5, 6]),
        (
            "a.js",
            "'use strict';\nfunction f(a) {\n  const b = 1;\n  if (a) g();\n  a.n += b;\n  return a;\n}\n",
            [4, 5, 6],
        ),
    ],
)
def test_a_statement_that_is_taken_out_leaves_a_valid_program(path, text, lines):
    found = removals.in_file(path, text.encode())
    assert [each.line for each in found] == lines
    assert not any(behaviour.is_broken_by(path, text.encode(), each.applied_to(text.encode())) for each in found)
