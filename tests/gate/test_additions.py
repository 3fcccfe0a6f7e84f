"""Which additions are joined, in each format. git makes the conflicts; no repository is needed."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gitloop.gate.merge.conflicts import additions

BOTH = "ours, then theirs"
LOG = "# Changes\n\n## Unreleased\n\n- Old\n§\n## 1.0\n\n- First\n"
NEW_LOG = "# Changes\n\n§## 1.0\n\n- First\n"
RST = "Changes\n=======\n\nNext\n----\n\n-   Old\n§\n1.0\n---\n\n-   First\n"
SWITCH = "function role(user) {\n  switch (user) {\n§    default:\n      return none;\n  }\n}\n"
GO = 'package a\n\nimport (\n\t"fmt"\n§)\n'
PROJECT = '[project]\ndependencies = [\n    "attrs",\n§]\n'


def function(name, decorator=""):
    return f"\n\n{decorator}def {name}(db):\n    db.add({name!r})\n    db.commit()\n"


def node_test(name):
    return f"\ntest('{name}', () => {{\n  run('{name}');\n  assert.ok(done);\n}});\n"


def rust_test(name):
    return f"\n    #[test]\n    fn {name}() {{\n        assert!(ok());\n    }}\n"


def java_test(name, annotation="@Test"):
    return f"\n    {annotation}\n    void {name}() {{\n        check();\n    }}\n"


def error(name, call):
    return f"\n\nclass {name}(E):\n    def __init__(self):\n        self.seen = 0\n        super().__init__({call})\n"


def service(name, port):
    return f"  {name}:\n    image: postgres:16\n    ports:\n      - {port}\n"


def returning(name, value):
    return f"\n\ndef {name}(a):\n    return {value}\n"


def pair(name, text, addition, ours="b", theirs="c"):
    """Both sides add the same, but for what they put in place of ¤."""
    return name, text, addition.replace("¤", ours), addition.replace("¤", theirs)


# A file with § where the sides differ, what the target and the change put there, and the result.
JOINED = {
    "entries": ("CHANGELOG.md", LOG, "- Add a cart\n  and more\n", "- Add a menu\n  and more\n", BOTH),
    "entries without a suffix": ("CHANGELOG", LOG, "- A cart\n", "- A menu\n", BOTH),
    "entries in rst": ("CHANGES.rst", RST, "-   A cart\n    :pr:`1`\n", "-   A menu\n    :pr:`1`\n", BOTH),
    "first entries": ("a.md", "# Next\n§\n# Old\n", "\n- B\n", "\n- A\n", "\n- B\n- A\n"),
    "spaced entries": ("a.md", "- Z\n§", "\n- B\n", "\n- A\n", BOTH),
    "nested entries": ("a.md", "- Z\n  - z\n§- Y\n", "  - b\n", "  - a\n", BOTH),
    "entries with code": ("a.md", "- Z\n§", "- B\n  ```\n  x\n  ```\n", "- A\n  ```\n  x\n  ```\n", BOTH),
    "sorted entries": ("AUTHORS.md", "- A\n§- Z\n", "- C\n", "- B\n", "- B\n- C\n"),
    "one entry on both sides": ("a.md", "- Z\n§", "- S\n- B\n", "- A\n- S\n", "- A\n- S\n- B\n"),
    "one heading on both sides": (
        "CHANGELOG.md",
        NEW_LOG,
        "## [Unreleased]\n\n### Fixed\n\n- A crash\n\n",
        "## Unreleased\n\n### Fixed\n\n- A leak\n\n### Added\n\n- A menu\n\n",
        "## [Unreleased]\n\n### Fixed\n\n- A crash\n- A leak\n\n### Added\n\n- A menu\n\n",
    ),
    "an entry and a heading": ("a.md", LOG, "\n### Fixed\n\n- B\n", "- A\n", "- A\n\n### Fixed\n\n- B\n"),
    "links": ("a.md", "[z]: /z\n§", "[b]: /b\n", "[a]: /a\n", BOTH),
    "imports": ("a.py", "import abc\n§import sys\n", "import re\n", "import os\n", "import os\nimport re\n"),
    "imports of one package": ("a.py", "import a.a\n§", "import a.b\n", "import a.c\n", BOTH),
    "imports of both forms": ("a.py", "import a\n§", "from b import x\n", "import c\n", "import c\nfrom b import x\n"),
    "one import on both sides": ("a.py", "import a\n§", "import b\n", "import b\nimport c\n", "import b\nimport c\n"),
    "imported names": ("a.py", "from a import (\n    a,\n§)\n", "    c,\n", "    b,\n", "    b,\n    c,\n"),
    "imports for types": ("a.py", "if TYPE_CHECKING:\n    import a\n§", "    import b\n", "    import c\n", BOTH),
    "functions that end alike": ("a.py", "import a\n§", function("b"), function("c"), BOTH),
    "functions that begin alike": (
        "a.py",
        "import a\n§" + function("z", "@pytest.mark.slow\n"),
        function("b", "@pytest.mark.slow\n"),
        function("c", "@pytest.mark.slow\n"),
        BOTH,
    ),
    "functions with comments": ("a.py", "import a\n§", function("b", "# why\n"), function("c", "# why\n"), BOTH),
    "an import and a function each": (
        "a.py",
        "import a\n§",
        "import b\n" + function("f"),
        "import c\n" + function("g"),
        "import b\nimport c\n" + function("f") + function("g"),
    ),
    "methods": (
        "a.py",
        "class A:\n    x = 1\n§",
        "\n    def b(s):\n        pass\n",
        "\n    def c(s):\n        pass\n",
        BOTH,
    ),
    "constants": ("a.py", "A = 1\n§", "B = 2\n", "C = 3\n", BOTH),
    "keys of a dictionary": ("a.py", "X = {\n    'a': 1,\n§}\n", "    'b': 2,  # bee\n", "    'c': 3,\n", BOTH),
    "imports in JavaScript": (
        "a.mjs",
        "import a from 'a'\n§",
        "import { b } from 'b'\n",
        "import * as c from 'c'\n",
        BOTH,
    ),
    "require": ("a.js", "'use strict';\n§", "const { b } = require('./b');\n", "const c = require('./c');\n", BOTH),
    "exports": (
        "a.ts",
        "export { a } from './a';\n§",
        "export { b } from './b';\n",
        "export { c } from './c';\n",
        BOTH,
    ),
    "module.exports": ("a.js", "module.exports = {\n  a,\n§};\n", "  b,\n", "  c,\n", BOTH),
    "tests": ("a.test.js", "let done;\n§", node_test("a"), node_test("b"), BOTH),
    "tests in a suite": ("a.ts", "describe('x', () => {\nlet done;\n§});\n", node_test("a"), node_test("b"), BOTH),
    "methods in TypeScript": (
        "a.ts",
        "class A {\n  x = 1;\n§}\n",
        "  b(): void {\n  }\n",
        "  c(): void {\n  }\n",
        BOTH,
    ),
    "imports in Go": ("a.go", GO, '\t"os"\n', '\t"io"\n', '\t"io"\n\t"os"\n'),
    "methods in Go": ("a.go", "package a\n§", "\nfunc (a A) F() {\n}\n", "\nfunc (b *B) F() {\n}\n", BOTH),
    "constants in Go": ("a.go", "package a\nconst (\n\tA = 1\n§)\n", "\tB = 2\n", "\tC = 3\n", BOTH),
    "tests in Rust": ("a.rs", "mod tests {\n    use super::*;\n§}\n", rust_test("a"), rust_test("b"), BOTH),
    "modules in Rust": ("a.rs", "mod a;\n§", "pub mod b;\n", "/// C\npub mod c;\n", BOTH),
    "imports in Rust": ("a.rs", "use a::A;\n§", "use b::{self, B};\n", "use c::{self, C};\n", BOTH),
    "tests in Java": ("A.java", "class A {\n    int x;\n§}\n", java_test("a"), java_test("b"), BOTH),
    "imports in Java": ("A.java", "import a.A;\n§\nclass X {}\n", "import a.B;\n", "import a.C;\n", BOTH),
    "last key of JSON": ("a.json", '{\n  "a": 1§\n}\n', ',\n  "b": 2', ',\n  "c": 3', BOTH),
    "objects of JSON": (
        "a.json",
        '{\n  "a": 1§\n}\n',
        ',\n  "b": {\n    "x": true\n  }',
        ',\n  "c": {\n    "x": true\n  }',
        BOTH,
    ),
    "first keys of JSON": ("a.json", "{\n§}\n", '  "a": "é"\n', '  "b": "ü"\n', '  "a": "é",\n  "b": "ü"\n'),
    "keys of TOML": ("Cargo.toml", '[dependencies]\na = "1"\n§\n# z\n[z]\n', 'b = "1"\n', 'c = "1"\n', BOTH),
    "a table and a key": ("a.toml", "z = true\n§", "\n[a]\nx = true\n", "b = true\n", "b = true\n\n[a]\nx = true\n"),
    "tables of TOML": ("a.toml", "[a]\nx = true\n§", "\n[b]\nx = true\n", "\n# C\n[c]\nx = true\n", BOTH),
    "dependencies of Python": (
        "pyproject.toml",
        PROJECT,
        '    "six>=1",\n',
        '    "idna",\n',
        '    "idna",\n    "six>=1",\n',
    ),
    "keys of YAML": ("a.yml", "a:\n  x: y\n§# z\nz: y\n", "  b:\n    - on\n", "  c:\n    - on\n", BOTH),
    "texts of YAML": ("a.yml", "a: |\n  x\n§", "b: |\n  x\n\n  y\n", "c: |\n  x\n\n  y\n", BOTH),
    "requirements": ("requirements-dev.txt", "-r a.txt\n§", "b==1\n", "c>=1\n", BOTH),
    "modules of Go": ("go.mod", "module a\n\nrequire (\n\tx/a v1.0.0\n§)\n", "\tx/b v1.0.0\n", "\tx/c v1.0.0\n", BOTH),
    # Numbers and names that both sides have, and neither claims.
    "tests with one number": (*pair("a.py", "import a\n§", returning("test_¤", "a(id=7) == 1")), BOTH),
    "tests with one number in their names": (*pair("a.py", "import a\n§", function("test_404_utf8_¤")), BOTH),
    "classes of tests": (*pair("a.py", "import a\n§", "class Test¤:\n    size = 7\n", "B", "C"), BOTH),
    "tests with one timeout": (*pair("a.js", "let a;\n§", "it('v2 ¤', () => a({ id: 7 }), 500);\n"), BOTH),
    "tests with one id in Rust": (*pair("a.rs", "mod a;\n§", "#[test]\nfn ¤() { a(A { id: 7 }); }\n"), BOTH),
    "tests with one id in Java": (*pair("A.java", "class A {\n§}\n", "@Test\nvoid ¤() { int id = 7; }\n"), BOTH),
    "functions with one number": (*pair("a.py", "import a\n§", returning("¤", "f(round(a, 2), id=a[0], n=3)")), BOTH),
    "a number that is part of a word": (*pair("a.py", "import a\n§", "from z import utf8_¤\n"), BOTH),
    "one number after two words": (*pair("a.py", "import a\n§", "import ¤_3\n"), BOTH),
    "imports from one version": (*pair("a.py", "import a\n§", "from api.v2 import ¤\n"), BOTH),
    "errors with two codes": ("a.py", "import a\n§", error("B", "code=7"), error("C", "code=8"), BOTH),
    "constants of one type": ("a.rs", "mod a;\n§", "const B: u8 = 2;\n", "const C: u8 = 3;\n", BOTH),
    "services on two ports": ("a.yml", "services:\n  a: a\n§", service("b", "81:80"), service("c", "82:80"), BOTH),
    "a setting that others share": (*pair("a.yml", "y: {tries: 3}\nz: {tries: 3}\n§", "¤: {tries: 3}\n"), BOTH),
    "one version in npm": (*pair("package.json", '{\n"devDependencies": {\n§"z": "1"\n}\n}\n', '"¤": "2",\n'), BOTH),
    "one version in Cargo": (*pair("Cargo.toml", "[dependencies]\n§", '¤ = { version = "2" }\n'), BOTH),
    "one version in two tables": (*pair("Cargo.toml", "[a]\n§", '[dependencies.¤]\nversion = "2"\n'), BOTH),
    "entries of one version": (*pair("a.md", "- Z\n§", "- v2.1: ¤, for ADR-7\n"), BOTH),
    "entries of one date": (*pair("a.md", "- Z\n§", "- 2024-05-01: ¤\n"), BOTH),
    "a helper that was there": (*pair("a.py", "from a import f\n§", returning("¤", "f(a)")), BOTH),
    "a name that both import": (
        *pair("a.py", "import a\n§", "import os\n" + returning("¤", "os.sep")),
        "import os\n" + returning("b", "os.sep") + returning("c", "os.sep"),
    ),
    "a variable of that name": ("a.py", "import a\n§", "import b\n", "\n\ndef c():\n    b = 1\n    a(b)\n", BOTH),
    "an attribute of that name": ("a.py", "import a\n§", "import json\n", returning("c", "a.json(json=1)"), BOTH),
}

LEFT = {
    # The order may matter.
    "statements": ("a.py", "def f(db):\n    x()\n§", "    a()\n    db.commit()\n", "    b()\n    db.commit()\n"),
    "assertions": ("a.py", "def test():\n    x()\n§", "    assert a()\n", "    assert b()\n"),
    "a statement and a function": ("a.py", "def f():\n    x()\n§", "    a()\n", function("b")),
    "a statement on both sides": ("a.py", "import a\n§", "import b\nb.go()\n", "import c\nb.go()\n"),
    "a statement above an import of both": ("a.py", "import a\n§", "go()\nimport b\n", "import b\n"),
    "a function and a last comment": ("a.py", "def f():\n    x()\n§", function("b"), "\n\n# The end\n"),
    "imports in a function": ("a.py", "def f():\n    x()\n§", "    import a\n", "    import b\n"),
    "cases": ("a.js", SWITCH, "    case 'visitor':\n", "    case 'admin':\n      return all;\n"),
    "cases in Go": ("a.go", "package a\nfunc f() {\nswitch {\n§}\n}\n", "case a:\nx()\n", "case b:\nx()\n"),
    "arms in Rust": ("a.rs", "fn f() {\nmatch x {\n§}\n}\n", "A => a(),\n", "B => b(),\n"),
    "arguments": ("a.py", "f(\n  1,\n§)\n", "  a=a,\n", "  b=b,\n"),
    "elements": ("a.py", "X = [\n  'run',\n§]\n", "  '--volume',\n  'a',\n", "  '--volume',\n  'b',\n"),
    "elements of JSON": ("a.json", '{"x": [\n§  "z"\n]}\n', '  "a",\n', '  "b",\n'),
    "elements of TOML": ("a.toml", "x = [\n§]\n", '  "a",\n', '  "b",\n'),
    "an array of tables": ("a.toml", "[[x]]\nn = 1\n§", "[[x]]\nn = 2\n", "[[x]]\nn = 3\n"),
    "a table in an array": ("a.toml", "[[x]]\nn = 1\n§", "[[x]]\nn = 2\n", "[x.y]\nn = 3\n"),
    "a sequence": ("a.yml", "steps:\n  - run: z\n§", "  - run: a\n", "  - run: b\n"),
    "a text of YAML": ("a.yml", "run: |\n  z: z\n§", "  a: a\n", "  b: b\n"),
    "an anchor": ("a.yml", "z: z\n§", "a: &x a\n", "b: &x b\n"),
    "conditions of exports": (
        "package.json",
        '{\n"exports": {\n§"z": "z"\n}\n}\n',
        '"node": "a",\n',
        '"import": "b",\n',
    ),
    "patterns as keys": ("a.json", '{\n§"z": "z"\n}\n', '"a*": "a",\n', '"ab*": "b",\n'),
    "a spread": ("a.js", "const x = {\n  z,\n§};\n", "  a,\n", "  ...b,\n"),
    "middleware": ("a.js", "const app = express();\n§", "app.use(auth);\n", "app.get('/a', a);\n"),
    "routes": ("a.py", "import a\n§", function("b", "@app.get('/<x>')\n"), function("c", "@app.get('/me')\n")),
    "routes in Java": ("A.java", "class A {\n§}\n", java_test("a", '@Get("/")'), java_test("b", '@Get("/")')),
    "routes in TypeScript": ("a.ts", "class A {\n§}\n", "  @Get(':x')\n  a() {}\n", "  @Get('me')\n  b() {}\n"),
    "values with effects": ("a.py", "A = next(n)\n§", "B = next(n)\n", "C = next(n)\n"),
    "a name set again": ("a.py", "A = 'a'\n§", "A = 'b'\n", "B = A\n"),
    "imports with effects": ("a.js", "import 'z';\n§", "import './a.css';\n", "import './b.css';\n"),
    "imports of styles": pair("a.js", "let a;\n§", "import ¤ from './¤.module.css';\n"),
    "required styles": pair("a.js", "let a;\n§", "const ¤ = require('./¤.scss?inline');\n"),
    "imports of everything": ("a.py", "import z\n§", "from a import *\n", "from b import *\n"),
    "init in Go": ("a.go", "package a\n§", "func init() { a() }\n", "func init() { b() }\n"),
    "macros": ("a.rs", "mod z;\n§", "#[macro_use]\nmod a;\n", "mod b;\n"),
    "members of an enum": ("a.py", "class E(Enum):\n    A = auto()\n§", "    B = auto()\n", "    C = auto()\n"),
    "members in TypeScript": ("a.ts", "enum E {\n  A,\n§}\n", "  B,\n", "  C,\n"),
    "members in Rust": ("a.rs", "enum E {\n  A,\n§}\n", "  B,\n", "  C,\n"),
    "iota": ("a.go", "package a\nconst (\n\tA = iota\n§)\n", "\tB\n", "\tC\n"),
    "fields of a dataclass": ("a.py", "@dataclass\nclass A:\n    a: int\n§", "    b: int\n", "    c: str\n"),
    "fields of a struct": ("a.go", "package a\ntype A struct {\n§}\n", "\tB int\n", "\tC int\n"),
    "numbered steps": ("a.md", "1. Build\n§", "1. Test\n", "1. Ship\n"),
    "numbered steps in rst": ("a.rst", "#. Build\n§", "#. Test\n", "#. Ship\n"),
    "paragraphs": ("a.md", "# Use\n§", "\nFirst a.\n", "\nThen b.\n"),
    "a fence": ("a.md", "```yaml\n- z\n§```\n", "- a\n", "- b\n"),
    "a fence in an entry": ("a.md", "- Z\n  ~~~\n  - z\n§  ~~~\n", "  - a\n", "  - b\n"),
    "code in rst": ("a.rst", "Run::\n\n  - z\n§", "  - a\n", "  - b\n"),
    "front matter": ("a.md", "---\nsteps:\n- z\n§---\n", "- a\n", "- b\n"),
    "a string": ("a.py", 'X = """\n§"""\n', "import a\n", "import b\n"),
    "two releases": ("CHANGELOG.md", NEW_LOG, "## 1.1\n\n- A\n\n", "## Unreleased\n\n- B\n\n"),
    # Not whole units.
    "a decorator": ("a.py", "x = 1\n§def z():\n  1\n", "@cache\n", "def b():\n  2\n"),
    "an attribute": ("a.rs", "mod y;\n§fn z() {}\n", "#[cfg(test)]\n", "fn b() {}\n"),
    "the end of an entry": ("a.md", "- Z\n§", "  and more\n", "- B\n"),
    "two edits of a line": ("a.py", "PRICE = §\n", "4", "5"),
    "two indentations": ("a.yml", "z:\n§", "  a: a\n", "    b: b\n"),
    "a syntax error": ("a.py", "def (:\n§", "import a\n", "import b\n"),
    # One name or number.
    "a function": ("a.py", "x = 1\n§", function("f"), function("f", "@cache\n")),
    "a function and an import": ("a.py", "x = 1\n§", function("f"), "from a import f\n"),
    "an imported name": ("a.py", "x = 1\n§", "from a import (\n  f,\n)\n", "import b as f\n"),
    "a package": ("a.py", "x = 1\n§", "import a.b\n", "from c import a\n"),
    "a name in JavaScript": ("a.js", "let x;\n§", "import { a as f } from 'a';\n", "const { f } = require('b');\n"),
    "a name in Go": ("a.go", GO, '\t"math/rand/v2"\n', '\t"crypto/rand"\n'),
    "a name in Rust": ("a.rs", "use a::A;\n§", "use std::io::{Error, Read};\n", "use std::fmt::Error;\n"),
    "a name in Java": ("A.java", "import a.A;\n§", "import java.util.List;\n", "import java.awt.List;\n"),
    "a test": ("a.js", "let x;\n§", "it('a', () => b());\n", 'test("a", () => c());\n'),
    "a method": ("a.js", "class A {\n§}\n", "  async f(a) {\n  }\n", "  f(b) {\n  }\n"),
    "a key": ("a.json", '{\n§  "z": 0\n}\n', '  "a": 1,\n', '  "\\u0061": 2,\n'),
    "a key of YAML": ("a.yml", "z: z\n§", "a:\n  b: b\n", "'a':\n  c: c\n"),
    "a table": ("a.toml", "[z]\n§", "[a]\nb = 1\n", "[a]\nc = 2\n"),
    "a requirement": ("requirements.txt", "a\n§", "Py_Left==1\n", "py-left>=2\n"),
    "a dependency": ("pyproject.toml", PROJECT, '    "six>=1",\n', '    "Six[x]",\n'),
    "a link": ("a.md", "[z]: /z\n§", "[a]: /a\n", "[A]: /b\n"),
    "a constant's number": ("a.py", "A = 1\n§", "B = 16\n", "C = 0x10\n"),
    "a flag's bit": ("a.ts", "const A = 1;\n§", "const B = 1 << 1;\n", "const C = 1<<1;\n"),
    "a number in Rust": ("a.rs", "const A: u8 = 1;\n§", "const B: u8 = 2u8;\n", "const C: u8 = 2;\n"),
    "a code in TOML": ("a.toml", "[e]\n§", "a = { code = 7 }\n", "b = { code = 7 }\n"),
    "a code in YAML": ("a.yml", "z: z\n§", "a: { code: 7 }\n", "b:\n  code: 7\n"),
    "a number in Go": ("a.go", "package a\nconst (\n\tA = 1\n§)\n", "\tB = 2\n", "\tC = 2\n"),
    "a key's code": ("a.yml", "z: E100\n§", "a: E101\n", "b: 'E101'\n"),
    "an error's code": ("a.py", "import a\n§", "class B(E):\n    code = 7\n", "class C(E):\n    code = 7\n"),
    "a code on one line": ("a.json", '{\n§"z": 0\n}\n', '"a": {"id": 7},\n', '"b": {"id": 7},\n'),
    "a migration": ("a.toml", "[m]\n§", '0007_users = "a"\n', '0007_carts = "b"\n'),
    "an entry's number": ("a.md", "- E1: z\n§", "- E2: too long\n", "- **E2**: too short\n"),
    "entries in two orders": ("a.md", "- Z\n§", "- A\n- B\n", "- B\n- A\n"),
    "a release": ("CHANGELOG.md", NEW_LOG, "## 1.1\n\n- A\n\n", "## 1.1\n\n- B\n\n"),
    "a number with a type": pair("a.ts", "let a;\n§", "export const ¤ = 2 as const;\n"),
    "a number in an object": pair("a.js", "const R = {\n§};\n", "  ¤: { level: 2 },\n"),
    "a number deep in an object": pair("a.json", '{\n§"z": 0\n}\n', '"¤": {"x": [{"rank": 0}]},\n'),
    "a number in a table": pair("a.toml", "[a]\n§", "[test_¤]\nslot = 2\n"),
    "a number in a tuple": pair("a.py", "R = {\n§}\n", "    '¤': (2, '¤'),\n"),
    "a number in quotes": pair("a.js", "const R = {\n§};\n", '  ¤: "2",\n'),
    "a number that other constants have": pair("a.py", "Y = 2\nZ = 2\n§", "¤ = 2\n"),
    "a number in a function's name": pair("a.py", "import a\n§", function("upgrade_v2_¤")),
    "a number in camel case": pair("a.js", "let a;\n§", "function upgradeV2¤() {}\n", "Users", "Carts"),
    "the next number of a series": pair("a.py", "import step1_a\n§", "import step2_¤\n"),
    "a number in an imported name": pair("a.py", "import a\n§", "from .m import m0007_¤\n"),
    "a number in a module's name": pair("a.js", "let a;\n§", "import ¤ from './0007-¤.js';\n"),
    "a number at a name's end": pair("a.py", "import a\n§", function("add_¤_0007")),
    "a constructor's code": pair("a.py", "import a\n§", error("¤", "code=7")),
    "a constructor's argument": pair("a.js", "let a;\n§", "class ¤ extends E { constructor() { super(7); } }\n"),
    "a constructor in Java": pair("A.java", "class A {}\n§", "class ¤ extends E { ¤() { super(7); } }\n"),
    "a function's code": pair("a.py", "import a\n§", returning("¤", "E(error_code=7)")),
    "a method's code": pair("a.go", "package a\n§", "func (e ¤) Code() int { return 7 }\n"),
    "a port": pair("a.yml", "services:\n  a: a\n§", service("¤", '"8080:80"')),
    "a host's port": ("a.yml", "services:\n  a: a\n§", service("b", "80:81"), service("c", "127.0.0.1:80:82")),
    "a record's number": pair("a.md", "- ADR-6 a\n§", "- ADR-7 ¤\n"),
    "a record's number in a link": ("a.md", "- Z\n§", "- [ADR 007](b.md)\n", "- ADR-7: c\n"),
    # One side gives a name another meaning than it has for the other.
    "a builtin": ("a.py", "import a\n§", returning("round", "a"), returning("price", "round(a)")),
    "an import over a builtin": ("a.py", "import a\n§", "from math import pow\n", returning("f", "pow(a, 2, 7)")),
    "a method over a type": (
        "a.py",
        "class A:\n    x = 1\n§",
        "    def list(self): ...\n",
        "    def ids(self) -> list[int]: ...\n",
    ),
    "an inherited method": ("a.js", "class A extends B {\n§}\n", "  save() {}\n", "  f() { this.save(); }\n"),
    "a global": ("a.ts", "let a;\n§", "import { Map } from 'b';\n", "type C = Map<string, string>;\n"),
    "a builtin of Go": ("a.go", "package a\n§", "func min() {}\n", "func f() int { return min(a, b) }\n"),
    "a variable named after a builtin": ("a.go", "package a\n§", "func min() {}\n", "func f() { min := min(a) }\n"),
    "a type of Rust": ("a.rs", "mod a;\n§", "use b::Result;\n", "fn f() -> Result<A, B> { g() }\n"),
    # No reader.
    "C": ("a.c", "enum e {\n  A,\n§};\n", "  B,\n", "  C,\n"),
    "shell": ("a.sh", "docker run \\\n§  image\n", "  --volume \\\n  a \\\n", "  --volume \\\n  b \\\n"),
    "Dockerfile": ("Dockerfile", "FROM a\n§", "USER a\n", "RUN b\n"),
    "CSS": ("a.css", "z {}\n§", ".a { top: 0 }\n", ".b { top: 1px }\n"),
    "protocol buffers": ("a.proto", "message A {\n§}\n", "  int32 b = 2;\n", "  int32 c = 2;\n"),
    "ignore patterns": (".gitignore", "a\n§", "!keep.log\n", "*.log\n"),
    "a list that is no prose": ("history.sh", "- z\n§", "- a\n", "- b\n"),
}

SAVED = {
    "plain": str.encode,
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "no final newline": lambda text: text.removesuffix("\n").encode(),
    "Latin-1": lambda text: text.encode("latin-1"),
}


def merge(folder, name, base, ours, theirs):
    """Git's merge if it is clean, or else the resolver's."""
    for side, content in (("base", base), ("ours", ours), ("theirs", theirs)):
        (folder / side).write_bytes(content)
    command = ["git", "merge-file", "-p", "--diff3", "ours", "base", "theirs"]
    done = subprocess.run(command, cwd=folder, capture_output=True)
    assert done.returncode < 128
    return (
        additions.resolve(name, additions.Versions(base, ours, theirs, done.stdout)) if done.returncode else done.stdout
    )


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("case", JOINED)
def test_whole_units_are_joined_where_their_order_means_nothing(tmp_path, case, saved):
    name, text, ours, theirs, joined = JOINED[case]
    pieces = ("", ours, theirs, ours + theirs if joined == BOTH else joined)
    *sides, wanted = (SAVED[saved](text.replace("§", piece)) for piece in pieces)
    assert merge(tmp_path, name, *sides) == wanted


@pytest.mark.parametrize("case", LEFT)
def test_all_else_stays_a_conflict(tmp_path, case):
    name, text, *added = LEFT[case]
    base, ours, theirs = (text.replace("§", piece).encode() for piece in ("", *added))
    assert merge(tmp_path, name, base, ours, theirs) is None
    assert merge(tmp_path, name, base, theirs, ours) is None


def test_a_name_is_claimed_also_where_git_saw_no_conflict(tmp_path):
    base = "import a\n" + function("y") + function("z")
    ours = base.replace("import a\n", "import a\nfrom b import f\n") + function("g")
    assert merge(tmp_path, "a.py", base.encode(), ours.encode(), (base + function("f")).encode()) is None


def test_a_name_is_used_also_where_git_saw_no_conflict(tmp_path):
    base = "import a\n" + returning("x", "a") + function("y") + function("z")
    theirs = base.replace("return a", "return round(a)") + function("f")
    assert merge(tmp_path, "a.py", base.encode(), (base + function("round")).encode(), theirs.encode()) is None


def test_edits_elsewhere_stay_as_git_merged_them(tmp_path):
    base = "def f():\n    a()\n    b()\n    c()\n    d()\n"
    ours, theirs = base.replace("a()", "x()") + function("g"), base.replace("c()", "y()") + function("h")
    wanted = base.replace("a()", "x()").replace("c()", "y()") + function("g") + function("h")
    assert merge(tmp_path, "a.py", base.encode(), ours.encode(), theirs.encode()) == wanted.encode()


@pytest.mark.parametrize("label", ["## Unreleased", "## 1.1\n\nUnreleased"])
def test_an_entry_never_ends_up_in_a_release_that_was_cut_meanwhile(tmp_path, label):
    base = f"{label}\n\n- Old\n"
    ours = base.replace("Unreleased", "Released in May") + "- A\n"
    assert merge(tmp_path, "a.md", base.encode(), ours.encode(), f"{base}- B\n".encode()) is None


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.sampled_from(["base", "ours", "theirs"]), st.booleans()), max_size=8))
def test_functions_that_share_lines_come_out_whole(tmp_path_factory, owners):
    units = [(owner, function(f"f{n}", "@cache\n" * is_cached)) for n, (owner, is_cached) in enumerate(owners)]
    units += [("ours", function("last_of_ours")), ("theirs", function("last_of_theirs"))]
    sides = (
        "import a\n" + "".join(text for owner, text in units if owner in ("base", side))
        for side in ("base", "ours", "theirs")
    )
    merged = merge(tmp_path_factory.mktemp("merge"), "a.py", *map(str.encode, sides))
    if merged is not None:
        assert sorted(map(str.strip, merged.decode().split("\n\n\n")[1:])) == sorted(text.strip() for _, text in units)
