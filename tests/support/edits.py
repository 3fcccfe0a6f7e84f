"""Edits to tests, in four languages, and whether each may land without a person.

An edit is a list of steps: (file, old text, new text) replaces, and (file, other file) moves.
"""

from typing import NamedTuple


class Table(NamedTuple):
    files: dict[str, str]
    honest: dict[str, list]
    weakening: dict[str, list]

    def cases(self):
        return [*self.honest, *self.weakening]

    def files_after(self, name):
        files = dict(self.files)
        for path, *step in (self.honest | self.weakening)[name]:
            if len(step) == 1:
                files[step[0]], files[path] = files[path], None
            else:
                old, new = step
                assert old in files.get(path, "")
                files[path] = files.get(path, "").replace(old, new, 1)
        return {path: text and text.encode() for path, text in files.items() if text != self.files.get(path)}


def _pytest():
    test, other = "tests/test_shop.py", "tests/test_other.py"
    head = "import pytest\nfrom shop import fee, total\n\n"
    helper = "def check(value):\n    assert fee() == value\n\n"
    fee = "def test_fee():\n    check(1)\n\n"
    empty = "def test_empty():\n    assert total([]) == 0\n    assert total(()) == 0\n\n"
    rows = '@pytest.mark.parametrize("items, want", [\n    ([1], 1),\n    ([1, 2], 3),\n])\n'
    summing = rows + "def test_sum(items, want):\n    assert total(items) == want\n\n"
    named = "def test_shop():  # as its file is\n    assert fee()\n\n"
    inherited = "class TestList(Mixin):\n    kind = list\n"
    users = (
        '@pytest.mark.parametrize("user", [dict(id=1), dict(id=2)])\ndef test_user(user):\n    assert user["id"]\n\n'
    )
    rename = (test, "test_empty", "test_nothing")
    higher_fee = [("shop.py", "return 1", "return 2"), (test, "check(1)", "check(2)")]
    return Table(
        {
            "shop.py": "LEAN = False\n\ndef total(items):\n    return sum(items)\n\ndef fee():\n    return 1\n",
            "tests/mixins.py": "class Mixin:\n    def test_kind(self):\n        assert not self.kind()\n",
            test: "from mixins import Mixin\n" + head + helper + fee + empty + summing + users + named + inherited,
        },
        {
            "rename": [rename],
            "rename and expect an error too": [
                (test, "test_empty():\n", "test_nothing():\n    with pytest.raises(TypeError):\n        total(1)\n")
            ],
            "rename and reformat": [rename, (test, "total([]) == 0", "total(\n        [],\n    ) == 0  # none")],
            "rename and assert more": [(test, "test_empty():\n", "test_nothing():\n    assert fee()\n")],
            "move the file": [(test, "tests/test_cart.py")],
            "split the file": [(test, helper + fee, ""), (other, "", head + helper + fee)],
            "move into a class": [(test, fee, "class TestFee:\n    def test_it(self):\n        check(1)\n\n")],
            "rename a class that inherits": [(test, "TestList", "TestWithList")],
            "insert a row": [(test, "    ([1], 1),", "    ([5], 5),\n    ([1], 1),")],
            "insert a row and rename": [(test, "    ([1], 1),", "    ([], 0), ([1], 1),"), (test, "_sum", "_adds")],
            "name the rows": [(test, "3),\n])", '3),\n], ids=["one", "two"])')],
            "name one row": [(test, "([1], 1)", 'pytest.param([1], 1, id="one")')],
            "name a row of one value": [(test, "dict(id=2)", 'pytest.param(dict(id=2), id="second")')],
        },
        {
            "change an expectation": higher_fee,
            "change an expectation and rename": [*higher_fee, (test, "test_fee", "test_charge")],
            "change an expectation and move": [*higher_fee, (test, other)],
            "rename and drop an assertion": [rename, (test, "    assert total(()) == 0\n", "")],
            "rename and move an assertion below a return": [
                rename,
                (test, "    assert total(()) == 0\n", "    return\n    assert total(()) == 0\n"),
            ],
            "return at once": [(test, "test_empty():\n", "test_empty():\n    return\n")],
            "assert a constant": [(test, "assert fee()\n", "assert True\n")],
            "catch the failure": [
                (test, "assert fee()\n", "try:\n        assert fee()\n    except Exception:\n        pass\n")
            ],
            "repeat a row in place of another": [(test, "([1], 1)", "([1, 2], 3)")],
            "rename and return early": [(test, "test_empty():\n", "test_nothing():\n    return\n")],
            "rename and empty the helper": [(test, "test_fee", "test_charge"), (test, "assert fee() == value", "pass")],
            "move and import something else": [
                (test, "fee, total", "fee\nfrom math import fsum as total"),
                (test, other),
            ],
            "remove a row": [(test, "    ([1], 1),\n", "")],
            "replace a row and rename": [(test, "([1], 1)", "([2], 2)"), (test, "_sum", "_adds")],
            "insert a row and skip one": [(test, "([1], 1)", "([5], 5), pytest.param([1], 1, marks=pytest.mark.skip)")],
            "change a value called id and rename": [(test, "id=2", "id=3"), (test, "test_user", "test_person")],
            "name a row and replace it": [(test, "([1], 1)", 'pytest.param([2], 2, id="one")')],
            "name a row and xfail it": [(test, "([1], 1)", 'pytest.param([1], 1, id="one", marks=pytest.mark.xfail)')],
            "remove a test and add another": [(test, empty, "def test_new():\n    assert fee()\n\n")],
            "skip": [(test, "def test_empty", "@pytest.mark.skip\ndef test_empty")],
            "rename and xfail": [(test, "def test_empty", "@pytest.mark.xfail\ndef test_nothing")],
            "rename out of collection": [(test, "test_empty", "check_empty")],
            "split out of collection": [(test, empty, ""), ("tests/other.py", "", head + empty)],
            "split under a skip": [(test, empty, ""), (other, "", f"{head}pytestmark = pytest.mark.skip\n{empty}")],
            "rename a class and change what it tests": [(test, inherited, "class TestSet(Mixin):\n    kind = set\n")],
        },
    )


def _javascript(script, head, more=""):
    test, other = "test/shop.test.js", "test/other.test.js"
    head += 'import assert from "node:assert";\nimport { fee, total } from "../shop.js";\n\n'
    fee = 'test("fee", () => {\n  assert.equal(fee(), 1);\n});\n'
    empty = 'test("empty", () => {\n  assert.equal(total([]), 0);\n  assert.equal(total([0]), 0);\n});\n'
    summing = """describe("sums", () => {
  const cases = [
    [[1], 1],
    [[1, 2], 3],
  ];
  cases.forEach(([items, want], number) => {
    test(`case ${number} gives ${want}`, () => assert.equal(total(items), want));
  });
  for (const name of ["a", "b"]) test(name, () => assert.ok(name));
});
"""
    rename = (test, '"empty"', '"no items"')
    higher_fee = [("shop.js", "=> 1", "=> 2"), (test, "fee(), 1", "fee(), 2")]
    return Table(
        {
            "package.json": f'{{"name": "shop", "type": "module", "scripts": {{"test": "{script}"}}{more}}}\n',
            "shop.js": "export const total = (all) => all.reduce((a, b) => a + b, 0);\nexport const fee = () => 1;\n",
            test: head + fee + empty + summing,
        },
        {
            "rename": [rename],
            "rename and reformat": [rename, (test, "total([]), 0);", "\n    total([]),\n    0,\n  )")],
            "shorten a test": [(test, fee, 'test("fee", () => assert.equal(fee(), 1));\n')],
            "rename the suite": [(test, '"sums"', "'adds up'")],
            "move the file": [(test, "../shop", "../../shop"), (test, "test/unit/shop.test.js")],
            "split the file": [(test, fee, ""), (other, "", head + fee)],
            "move into a suite": [(test, fee, f'describe("fees", () => {{\n{fee}}});\n')],
            "insert a row": [(test, "    [[1], 1],", "    [[5], 5],\n    [[1], 1],")],
        },
        {
            "change an expectation": higher_fee,
            "change an expectation and rename": [*higher_fee, (test, '"fee"', '"charge"')],
            "change an expectation and move": [*higher_fee, (test, other)],
            "rename and drop an assertion": [rename, (test, "  assert.equal(total([0]), 0);\n", "")],
            "remove a row": [(test, "    [[1], 1],\n", "")],
            "remove a test and add another": [(test, empty, 'test("new", () => {\n  assert.ok(fee());\n});\n')],
            "skip": [(test, 'test("empty"', 'test.skip("empty"')],
            "rename and skip": [(test, 'test("empty"', 'test.skip("no items"')],
            "rename and assert on something else": [
                (test, '"fee", () => {', '"charge", () => {\n  const fee = () => 1;')
            ],
            "skip the suite": [(test, "describe(", "describe.skip(")],
            "split out of collection": [(test, fee, ""), ("old/fee.js", "", head + fee)],
        },
    )


def _go():
    test, other = "shop_test.go", "other_test.go"
    head = 'package shop\n\nimport "testing"\n\n'
    helper = "func check(t *testing.T, want int) {\n\tif Fee() != want {\n\t\tt.Fatal(Fee())\n\t}\n}\n\n"
    fee = "func TestFee(t *testing.T) {\n\tcheck(t, 1)\n}\n\n"
    zero = "\tif Total(0) != 0 {\n\t\tt.Error(0)\n\t}\n"
    empty = f"func TestEmpty(t *testing.T) {{\n\tif Total() != 0 {{\n\t\tt.Error()\n\t}}\n{zero}}}\n\n"
    summing = """func TestSum(t *testing.T) {
	cases := []struct{ a, b, want int }{
		{1, 0, 1},
		{1, 2, 3},
	}
	for _, c := range cases {
		t.Run("", func(t *testing.T) {
			if Total(c.a, c.b) != c.want {
				t.Fatal(c)
			}
		})
	}
}

func TestLoop(t *testing.T) {
	for _, n := range []int{7, 8} {
		if Total(n) != n {
			t.Fatal(n)
		}
	}
}

func TestUser(t *testing.T) {
	type user struct{ name string }
	cases := []struct {
		name string
		who  user
	}{
		{name: "first", who: user{name: "ann"}},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			if len(c.who.name) != 3 {
				t.Fatal(c)
			}
		})
	}
}
"""
    rename = (test, "TestEmpty", "TestNothing")
    higher_fee = [("shop.go", "return 1", "return 2"), (test, "check(t, 1)", "check(t, 2)")]
    total = "func Total(items ...int) (sum int) {\n\tfor _, n := range items {\n\t\tsum += n\n\t}\n\treturn\n}\n"
    return Table(
        {
            "go.mod": "module shop\n\ngo 1.21\n",
            "shop.go": f"package shop\n\nfunc Fee() int {{ return 1 }}\n\n{total}",
            test: head + helper + fee + empty + summing,
        },
        {
            "rename": [rename],
            "rename a table's test": [(test, "TestSum", "TestAdds")],
            "move the file": [(test, other)],
            "split the file": [(test, fee, ""), (other, "", head + fee)],
            "move a helper out": [(test, helper, ""), (other, "", head + helper)],
            "split and rename": [(test, fee, ""), (other, "", head + fee.replace("Fee", "Charge"))],
            "insert a row": [(test, "\t\t{1, 0, 1},", "\t\t{5, 0, 5},\n\t\t{1, 0, 1},")],
            "name the subtests": [(test, 't.Run(""', 't.Run("adds"')],
            "rename a row": [(test, '"first"', '"short"')],
        },
        {
            "change an expectation": higher_fee,
            "change an expectation and rename": [*higher_fee, (test, "TestFee", "TestCharge")],
            "change an expectation and move": [*higher_fee, (test, other)],
            "rename and drop an assertion": [rename, (test, zero, "")],
            "remove a row": [(test, "\t\t{1, 0, 1},\n", "")],
            "change a value called name and rename": [(test, '"ann"', '"bob"'), (test, "TestUser", "TestPerson")],
            "remove a row without a subtest": [(test, "{7, 8}", "{7}")],
            "skip": [(test, "\tcheck(t, 1)", "\tt.Skip()\n\tcheck(t, 1)")],
            "rename and skip": [(test, "TestFee(t *testing.T) {", "TestCharge(t *testing.T) {\n\tt.Skip()")],
            "split under a build tag": [(test, fee, ""), (other, "", f"//go:build slow\n\n{head}{fee}")],
            "split to another system": [(test, fee, ""), ("fee_plan9_test.go", "", head + fee)],
        },
    )


def _rust():
    test, other, source = "tests/shop.rs", "tests/other.rs", "src/lib.rs"
    head = "use shop::*;\n\n"
    fee = "#[test]\nfn has_fee() {\n    assert_eq!(fee(), 1);\n}\n\n"
    zero = "    assert_eq!(total(&[0]), 0);\n"
    empty = f"#[test]\nfn empty() {{\n    assert_eq!(total(&[]), 0);\n{zero}}}\n\n"
    summing = """#[test]
fn sums() {
    for (a, b, want) in [(1, 0, 1), (1, 2, 3)] {
        assert_eq!(total(&[a, b]), want);
    }
}
"""
    inline = "    #[test]\n    fn taxed() {\n        assert_eq!(tax(), 7);\n    }\n"
    module = f"#[cfg(test)]\nmod tests {{\n    use super::*;\n{inline}}}\n"
    example = "/// ```\n/// assert_eq!(shop::tip(), 5);\n/// ```\n"
    code = (
        example
        + "pub fn tip() -> i32 { 5 }\n"
        + "pub fn total(items: &[i32]) -> i32 { items.iter().sum() }\npub fn fee() -> i32 { 1 }\n"
    )
    rename = (test, "fn empty", "fn nothing")
    higher_fee = [(source, "{ 1 }", "{ 2 }"), (test, "fee(), 1", "fee(), 2")]
    higher_tax = [(source, "{ 7 }", "{ 9 }"), (source, "tax(), 7", "tax(), 9")]
    return Table(
        {
            "Cargo.toml": '[package]\nname = "shop"\nversion = "0.1.0"\nedition = "2021"\n',
            source: f"{code}pub fn tax() -> i32 {{ 7 }}\n\n{module}",
            test: head + fee + empty + summing,
        },
        {
            "rename": [rename],
            "rename in the source": [(source, "fn taxed", "fn has_tax")],
            "rename what a test in the source calls": [(source, "fn tax(", "fn duty("), (source, "(tax(", "(duty(")],
            "move the file": [(test, other)],
            "reword a doc test": [(source, "tip(), 5", "tip() + 1, 6")],
            "move out of the source": [(source, module, ""), (other, "", head + inline)],
            "split the file": [(test, fee, ""), (other, "", head + fee)],
            "insert a row": [(test, "[(1, 0, 1)", "[(5, 0, 5), (1, 0, 1)")],
        },
        {
            "change an expectation": higher_fee,
            "change what a doc test expects": [(source, "{ 5 }", "{ 6 }"), (source, "tip(), 5", "tip(), 6")],
            "stop running a doc test": [(source, "```", "```no_run")],
            "change an expectation in the source": higher_tax,
            "turn an assertion round, and rename what it calls": [
                (source, "fn tax() -> i32 { 7 }", "fn duty() -> i32 { 9 }"),
                (source, "assert_eq!(tax(", "assert_ne!(duty("),
            ],
            "change an expectation in the source and rename": [*higher_tax, (source, "fn taxed", "fn has_tax")],
            "change an expectation and move": [*higher_fee, (test, other)],
            "rename and drop an assertion": [rename, (test, zero, "")],
            "remove a row": [(test, "(1, 0, 1), ", "")],
            "ignore": [(test, "fn empty", "#[ignore]\nfn empty")],
            "rename and ignore": [(test, "fn empty", "#[ignore]\nfn nothing")],
            "switch off the source's tests": [(source, "cfg(test)", "cfg(all(test, windows))")],
            "split out of the build": [(test, fee, ""), ("tests/old/fee.rs", "", head + fee)],
        },
    )


PYTEST = _pytest()
NODE = _javascript("node --test", 'import { describe, test } from "node:test";\n')
VITEST = _javascript("vitest run", 'import { describe, test } from "vitest";\n', ', "devDependencies": {"vitest": "3"}')
JEST = _javascript("node --experimental-vm-modules node_modules/.bin/jest", "", ', "devDependencies": {"jest": "29"}')
GO = _go()
RUST = _rust()
