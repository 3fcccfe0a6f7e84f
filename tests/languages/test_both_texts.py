"""Two versions of a file, rewritten to hold each other's text, still do what they did."""

import subprocess
import sys

import pytest

from gitloop.source.both_texts import Pair, as_comments, as_unused_code

# The new version and the old. Each prints something of its own.
PYTHON = {
    "a line": ("def f(x):\n    return x + 1\nprint(f(1))\n", "def f(x):\n    return x - 1\nprint(f(1))\n"),
    "one-line bodies": (
        "class A:\n\tdef f(s): a = 1; print(a)\nA().f()\n",
        "class A:\n\tdef f(s): print(2)\nA().f()\n",
    ),
    "a local name": ("n = 1\ndef f():\n    print(n)\nf()\n", "n = 1\ndef f():\n    n = 2\n    print(n)\nf()\n"),
    "a generator": ("def f():\n    return [1]\nprint(type(f()))\n", "def f():\n    yield 1\nprint(type(f()))\n"),
    "a long string": (
        'def f():\n    return """a\n  b"""\nprint(f())\n',
        'def f():\n    return """a\nc"""\nprint(f())\n',
    ),
    "locals": ("def f(a):\n    print(locals())\nf(1)\n", "def f(a):\n    b = 2\n    print(locals())\nf(1)\n"),
    "a default": ("def f(a=1):\n    print(a)\nf()\n", "def f(a=2):\n    print(a)\nf()\n"),
    "what must come first": (
        '"""New."""\nfrom __future__ import annotations\nfrom os import *\nx: missing = 1\nprint(__doc__)\n',
        '"""Old."""\nprint(__doc__)\n',
    ),
    "a decorator": (
        "def twice(f):\n    return lambda: 2 * f()\n@twice\ndef f():\n    return 1\nprint(f())\n",
        "def f():\n    return 1\nprint(f())\n",
    ),
}
JAVASCRIPT = {
    "a line": (
        "export function f(x) { const y = x + 1; return y }\nconsole.log(f(1))\n",
        "export function f(x) { const y = x - 1; return y }\nconsole.log(f(1))\n",
    ),
    "an arrow": ("const f = (x) => ({ x })\nconsole.log(f(1))\n", "const f = (x) => { return x }\nconsole.log(f(1))\n"),
    "a hoisted name": (
        "var n = 1;\nfunction f() { console.log(n); }\nf();\n",
        "var n = 1;\nfunction f() { console.log(n); var n = 2; }\nf();\n",
    ),
    "imports and exports": (
        "#!/usr/bin/env node\nimport { sep } from 'node:path';\nexport default { sep };\nconsole.log(sep);\n",
        "export default {};\nconsole.log(/a*/.source);\n",
    ),
    "a generator": (
        "function* f() { yield 1 }\nconsole.log([...f()])\n",
        "function* f() { yield* [2] }\nconsole.log([...f()])\n",
    ),
    "a class": (
        "class A extends Map { constructor() { super(); this.n = 1 } }\nconsole.log(new A().n)\n",
        "class A extends Map { constructor() { super() } }\nconsole.log(new A().n)\n",
    ),
}


def printed(program, file, text):
    file.write_bytes(text)
    return subprocess.run([program, file], capture_output=True, check=True).stdout


def assert_each_does_what_it_did(program, file, versions, rewrite):
    pair = Pair(*(text.encode() for text in versions))
    both = rewrite(file.name, pair)
    before, after = ([printed(program, file, text) for text in each] for each in (pair, both))
    assert after == before
    assert before[0] != before[1]
    assert len(both.new) > len(pair.new)
    assert len(both.old) > len(pair.old)


@pytest.mark.parametrize("case", PYTHON)
def test_python_does_what_it_did(tmp_path, case):
    assert_each_does_what_it_did(sys.executable, tmp_path / "code.py", PYTHON[case], as_unused_code)


@pytest.mark.parametrize("case", JAVASCRIPT)
def test_javascript_does_what_it_did(tmp_path, needs, case):
    needs("node")
    assert_each_does_what_it_did("node", tmp_path / "code.mjs", JAVASCRIPT[case], as_unused_code)


def test_another_language_gets_the_other_version_as_a_comment(tmp_path):
    assert_each_does_what_it_did("sh", tmp_path / "code.sh", ("echo new", "echo old\necho older\n"), as_unused_code)
    both = as_comments("code.go", Pair(b"a /* b */ c", b"d"))
    assert both == Pair(b"a /* b */ c\n/*\nd\n*/\n", b"d\n/*\na / * b * / c\n*/\n")


def test_data_stays_as_it_is():
    pair = Pair(b'{"fee": 5}', b'{"fee": 4}')
    assert as_unused_code("prices.json", pair) == pair
