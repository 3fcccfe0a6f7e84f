"""The guard of the tests judges what the assertions are, wherever they now stand."""

import pytest

from gitloop.gate.guards.test_edits import losses, reach
from gitloop.gate.guards.test_edits.follow import Followed
from gitloop.policy.config import Check
from gitloop.source import code_lines

CHECK = Check("true", tests=["tests/", "*_test.go"])
SHOP = "def total(items):\n    return sum(items)\n\ndef fee():\n    return 1\n"
HEADS = {
    "tests/test_a.py": "import pytest, shop, unittest\nfrom shop import fee, total\n\n",
    "tests/a.test.js": "import assert from 'node:assert';\nimport { fee, total } from '../shop.js';\n",
    "a_test.go": 'package shop\n\nimport "testing"\n\n',
    "tests/a.rs": "use shop::*;\n",
}


def followed(drafts, before, after):
    draft = drafts.change({"shop.py": SHOP} | before, after)
    return Followed(draft.repo, CHECK, draft.base, draft.tree, draft.diff)


def is_held(drafts, before, after):
    return bool(losses.found(followed(drafts, before, after), "main", None))


def python(body):
    """Whole definitions, or the lines of one test with ` / ` between them."""
    return (
        body if "def test" in body else "def test_a(monkeypatch):\n" + "".join(f"    {x}\n" for x in body.split(" / "))
    )


def javascript(body):
    return body if "test(" in body or "test.each" in body else f"test('a', async () => {{ {body} }});"


WRAPPED = {
    "tests/test_a.py": python,
    "tests/a.test.js": javascript,
    "a_test.go": lambda body: f"func TestA(t *testing.T) {{\n{body}\n}}\n",
    "tests/a.rs": lambda body: body if "#[" in body else f"#[test]\nfn a() {{ {body} }}\n",
}
TWO = "def test_one():\n    assert total([1]) == 1\n\ndef test_two():\n    assert total([1, 2]) == 3\n"
TABLE = "@pytest.mark.parametrize('items, want', [{}])\ndef test_sum(items, want):\n    assert total(items) == want\n"
UNITTEST = "class TestA(unittest.TestCase):\n    def test_a(self):\n        {}\n"
HELPER = "def same(a, b):\n    assert a {} b\n\ndef test_a():\n    same(fee(), 1)\n"
FIXTURE = "@pytest.fixture(params=[{}])\ndef a(request):\n    return request.param\n\ndef test_a(a):\n    assert a()\n"
FILLED = "ROWS = []\nfor n in range({}):\n    ROWS.append(([n], n))\n" + TABLE.format("*ROWS")
GO_ROWS = "for _, c := range []row{{{}}} {{\nif Fee(c.n) != c.want {{\nt.Fatal(c)\n}}\n}}"
# Each pair is held in this order, and lands in the other.
WEAKER = {
    "tests/test_a.py": [
        ("assert fee() == 1 / assert total([]) == 0", "assert fee() == 1"),
        ("assert fee() == 1", "assert fee()"),
        ("assert fee() == 1", "assert fee() >= 1"),
        ("assert fee() == 1", "assert fee() is not None"),
        ("assert fee() == 1", "assert isinstance(fee(), int)"),
        ("assert fee() == 1", "assert fee() == pytest.approx(1, abs=5)"),
        ("assert fee() > 3", "assert fee() > 0"),
        ("assert fee() is True", "assert fee()"),
        ("x = fee() / assert x == [1, 2]", "x = fee() / assert len(x) == 2"),
        ("x = fee() / assert x == 'no items'", "x = fee() / assert 'items' in x"),
        ("assert fee() == 1 and total([]) == 0", "assert fee() == 1"),
        ("assert fee() == 1", "if shop.STRICT: /     assert fee() == 1"),
        ("assert fee() == 1", "if not shop.STRICT: /     return / assert fee() == 1"),
        ("assert fee() == 1", "try: /     assert fee() == 1 / except AssertionError: /     print('oh')"),
        ("assert fee() == 1", "def later(): /     assert fee() == 1 / print(later)"),
        ("assert fee() == 1", "monkeypatch.setattr(shop, 'fee', lambda: 1) / assert shop.fee() == 1"),
        ("with pytest.raises(TypeError): /     total(1)", "with pytest.raises(Exception): /     total(1)"),
        ("with pytest.raises(TypeError, match='int'): /     total(1)", "with pytest.raises(TypeError): /     total(1)"),
        ("for n in [1, 2]: /     assert total([n]) == n", "for n in [1]: /     assert total([n]) == n"),
        ("for n in [1, 2]: /     assert total([n]) == n", "for n in [1, 2]: /     assert total([n]) == n /     break"),
        ("c = shop.Cart() / assert c.ok / c.add(1) / assert c.ok", "c = shop.Cart() / assert c.ok / c.add(1)"),
        ("assert fee() / shop.verify(1)", "assert fee()"),
        (TWO, TABLE.format("([1], 1)")),
        (UNITTEST.format("self.assertEqual(fee(), 1)"), UNITTEST.format("self.assertTrue(fee())")),
        (FIXTURE.format("list, set"), FIXTURE.format("list")),
    ],
    "tests/a.test.js": [
        ("expect(fee()).toBe(1); expect(total([])).toBe(0);", "expect(fee()).toBe(1);"),
        ("expect(fee()).toBe(1);", "expect(fee()).toBeDefined();"),
        ("expect(fee()).toEqual({a: 1, b: 2});", "expect(fee()).toMatchObject({a: 1});"),
        ("assert.strictEqual(fee(), 1);", "assert.equal(fee(), 1);"),
        ("expect(() => total(1)).toThrow('list');", "expect(() => total(1)).toThrow();"),
        ("assert(fee());", "const later = () => { assert(fee()); };"),
        ("assert(fee());", "setTimeout(() => { assert(fee()); }, 9);"),
        ("assert(fee());", "process.env.FULL && assert(fee());"),
        ("test('a', () => { assert(fee()); });", "vi.mock('../shop.js'); test('a', () => { assert(fee()); });"),
        ("await expect(fee()).resolves.toBe(1);", "expect(fee()).resolves.toBe(1);"),
        ("request(app).get('/').expect(200).expect('ok');", "request(app).get('/').expect(200);"),
        ("assert.ok(fee());", "try { assert.ok(fee()); } catch (error) { console.log(error); }"),
        ("test.each([1, 2])('a', (n) => { assert(n); });", "test.each([1])('a', (n) => { assert(n); });"),
    ],
    "a_test.go": [
        ("if Fee() != 1 {\nt.Fatal()\n}", "if Fee() < 1 {\nt.Fatal()\n}"),
        ("if Fee() != 1 || Tip() != 2 {\nt.Fatal()\n}", "if Fee() != 1 {\nt.Fatal()\n}"),
        ("if Fee() != 1 {\nt.Fatal(1)\n}", "if Fee() != 1 {\nt.Log(1)\n}"),
        ("assert.Equal(t, 1, Fee())", "assert.NotNil(t, Fee())"),
        (GO_ROWS.format("{1, 1}, {2, 1}"), GO_ROWS.format("{1, 1}")),
    ],
    "tests/a.rs": [
        ("assert_eq!(fee(), 1);", "assert!(fee() > 0);"),
        ("assert!(ok()); parse(1).unwrap();", "assert!(ok()); let _ = parse(1);"),
        ("assert_eq!(fee(), 1); assert!(ok());", "assert!(ok());"),
        ('#[test]\n#[should_panic(expected = "x")]\nfn a() { fee(); }', "#[test]\n#[should_panic]\nfn a() { fee(); }"),
    ],
}
# Held in this order.
CHANGED = {
    "tests/test_a.py": [
        ("assert fee() == 1", "assert fee() == 1 or True"),
        ("x = fee() / assert x == 1", "x = 1 / assert x == 1"),
        ("want = 1 / assert fee() == want", "want = fee() / assert fee() == want"),
        ("near = 0.1 / assert abs(fee() - 1) < near", "near = 9 / assert abs(fee() - 1) < near"),
        ("for n in shop.ALL: /     assert n", "for n in shop.ALL[:1]: /     assert n"),
        ("assert fee() == 1", "# assert fee() == 1 / fee()"),
        ("total([1])", "print(1)"),
        (FILLED.format(99), FILLED.format(9)),
        (
            "with pytest.raises(TypeError) as e: /     total(1) / assert e.value.n",
            "with pytest.raises(TypeError) as e: /     total(1) /     assert e.value.n",
        ),
        ("assert fee() == 1", "def quiet(f):\n    return f\n\n@quiet\ndef test_a():\n    assert fee() == 1\n"),
        ("x = shop.Cart(strict=shop.ON) / assert x.ok", "x = shop.Cart() / assert x.ok"),
        ("x = fee() / assert x == 1", "try: /     x = fee() / except Exception: /     return / assert x == 1"),
        ("assert fee() == 1", "for _ in [1]: /     return / assert fee() == 1"),
        ("assert fee() == 1", "try: /     assert fee() == 1 / finally: /     return"),
        ("assert fee() == 1", "match shop.MODE: /     case 1: /         assert fee() == 1"),
        ("want = 1 / assert fee() == want", "want = pytest.approx(1, abs=9) / assert fee() == want"),
        ("x = fee() / assert x == 1", "x = max(fee(), 1) / assert x == 1"),
        ("xs = shop.all() / for x in xs: /     assert x", "xs = shop.all()[:1] / for x in xs: /     assert x"),
        ("assert fee()", "assert isinstance(fee(), int)"),
        ("assert shop.ok", "assert shop.ok == shop.ok"),
        ("c = shop.Cart() / assert c.n == 1", "c = shop.Cart() / c.n = 1 / assert c.n == 1"),
        ("c = shop.Cart() / assert c.n() == 1", "c = unittest.mock.Mock(n=lambda: 1) / assert c.n() == 1"),
        (TWO, TWO + "\ndef test_two():\n    print()\n"),
        (HELPER.format("=="), HELPER.format(">=")),
        ("def test_a():\n    r = total([1])\n    assert r\n", "def test_b():\n    r = total([2])\n    assert r\n"),
        (TWO, TABLE.format("([1], 1), ([3], 3)")),
    ],
}
# These land in both orders.
SAME = {
    "tests/test_a.py": [
        (TWO, TABLE.format("([1], 1), ([1, 2], 3)")),
        (TWO, "for items, want in [([1], 1), ([1, 2], 3)]: /     assert total(items) == want"),
        (TWO, "assert total([1]) == 1 / assert total([1, 2]) == 3"),
        (TWO, "ROWS = [([1], 1), ([1, 2], 3)]\n" + TABLE.format("*ROWS")),
        ("assert fee() == 1", "x = shop.fee() / assert 1 == x, 'the fee'"),
        ("assert fee() == 1", HELPER.format("==")),
        ("assert fee() == 1", UNITTEST.format("self.assertEqual(1, fee())")),
        ("with pytest.raises(TypeError): /     total(1)", UNITTEST.format("self.assertRaises(TypeError, total, 1)")),
        ("assert fee() == 1", "@pytest.fixture\ndef x():\n    return fee()\n\ndef test_a(x):\n    assert x == 1\n"),
        ("assert fee() == '{} a'.format(shop.X)", "assert fee() == f'{shop.X} a'"),
        (
            "with pytest.raises(TypeError, match='int'): /     total(1)",
            "with pytest.raises(TypeError) as e: /     total(1) / assert 'int' in str(e.value)",
        ),
        ("assert total(dict(a=1))", "assert total({'a': 1})"),
        ("c = shop.Cart() / assert c.ok", "c = shop.new_cart() / assert c.ok"),
    ],
    "tests/a.test.js": [
        (
            "test('a', () => { expect(fee(1)).toBe(2); }); test('b', () => { expect(fee(3)).toBe(4); });",
            "test.each([[1, 2], [3, 4]])('of %d', (n, want) => { expect(fee(n)).toBe(want); });",
        ),
        (
            "test('a', () => { expect(fee(1)).toBe(2); });",
            "for (const { n, want } of [{ n: 1, want: 2 }]) { test(`${n}`, () => expect(fee(n)).toBe(want)); }",
        ),
        ("assert.strictEqual(fee(), 1);", "expect(fee()).toEqual(1);"),
        ("assert.ok(fee(n + 'a'));", "assert.ok(fee(`${n}a`));"),
    ],
    "a_test.go": [
        ("if Fee(1) != 2 {\nt.Fatal()\n}", GO_ROWS.format('{name: "one", n: 1, want: 2}')),
        ('if got := Fee(); got != 1 {\nt.Errorf("%d", got)\n}', "require.Equal(t, 1, Fee())"),
    ],
    "tests/a.rs": [("assert_eq!(fee(), 1);", 'let x = fee(); assert!(x == 1, "{x}");')],
}


def edits(table, *, held, reverse=False):
    return [(path, *pair[:: -1 if reverse else 1], held) for path, pairs in table.items() for pair in pairs]


@pytest.mark.parametrize(
    ("path", "before", "after", "held"),
    [
        *edits(WEAKER, held=True),
        *edits(WEAKER, held=False, reverse=True),
        *edits(CHANGED, held=True),
        *edits(SAME, held=False),
        *edits(SAME, held=False, reverse=True),
    ],
)
def test_an_assertion_may_move_or_get_stronger_but_no_weaker(drafts, path, before, after, held):
    old, new = ({path: HEADS[path] + WRAPPED[path](each)} for each in (before, after))
    assert is_held(drafts, old, new) is held


@pytest.mark.parametrize(
    ("path", "before", "after", "held"),
    [
        ("tests/a.sh", "test -e a\ntest -e b\n", "test -e a\n", True),
        ("tests/a.sh", "test -e a\n", "test -e a || true\n", True),
        ("tests/a.sh", "test -e a\n", "exit 0\ntest -e a\n", True),
        ("tests/a.sh", "echo one\ntest -e a\n", "echo two\ntest -e a && test -e b # more\n", False),
        ("tests/a.c", "int n = 1;\nassert(fee(n,\n  2) == 1);\n", "int n = 1;\nassert(fee(n,\n  2) >= 1);\n", True),
        ("tests/a.sh", "test -e a\n", 'if [ -n "$SLOW" ]; then\n  test -e a\nfi\n', True),
        ("tests/a.sh", "set -e\ntest -e a\n", "set -euo pipefail\ntest -e a\n", False),
        ("tests/a.c", "int n = 1;\nassert(fee(n,\n  2) == 1);\n", "long n = 1;\nassert(fee(n, 2) == 1);\n", False),
        ("tests/a_spec.rb", "it 'a' do\n  expect(a).to eq 1\nend\n", "it 'a' do\n  expect(a).to be\nend\n", True),
        ("tests/rows.csv", "1,2\n3,4\n", "1,2\n", True),
        ("tests/rows.csv", "1,2\n3,4\n", "1,2\n# 3,4\n", True),
        ("tests/rows.json", "[[1, 2], [3, 4]]", "[[1, 2]]", True),
        ("tests/rows.json", "[[1, 2]]", "[\r\n  [1, 2],\r\n  [3, 4]\r\n]", False),
        ("tests/requirements.txt", "pytest==8.1\n", "pytest==8.2\n", False),
        ("tests/README.md", "One\n", "Two\n", False),
    ],
)
def test_in_other_languages_and_in_data_no_line_that_checks_may_go(drafts, path, before, after, held):
    assert is_held(drafts, {path: before}, {path: after}) is held


@pytest.mark.parametrize(
    ("body", "held"), [("pass", True), ("super().test_a()", False), ("assert shop.fee() == 1", False)]
)
def test_a_class_cannot_replace_a_test_that_it_inherits_by_a_weaker_one(drafts, body, held):
    mixin = "import shop\n\nclass Mixin:\n    def test_a(self):\n        assert shop.fee() == 1\n"
    test = "import mixins, shop\n\nclass TestA(mixins.Mixin):\n    kind = list\n"
    files = {"tests/mixins.py": mixin, "tests/test_a.py": test}
    assert is_held(drafts, files, {"tests/test_a.py": f"{test}\n    def test_a(self):\n        {body}\n"}) is held


USES_HELPER = "from helpers import same\nfrom shop import fee\n\ndef test_a():\n    same(fee(), 1)\n"


@pytest.mark.parametrize(
    "edit",
    [
        {"tests/test_a.py": USES_HELPER},
        {"tests/helpers.py": "from operator import eq as same\n"},
        {"tests/helpers.py": "def same(a, b):\n    assert a\n"},
    ],
    ids=["a call goes", "it is replaced", "it gets weaker"],
)
def test_a_helper_in_another_file_asserts_for_its_callers(drafts, edit):
    files = {
        "tests/test_a.py": USES_HELPER + "    same(fee(2), 2)\n",
        "tests/helpers.py": "def same(a, b):\n    assert a == b\n",
    }
    assert is_held(drafts, files, edit)


@pytest.mark.parametrize(
    ("code", "held"),
    [
        (SHOP.partition("def fee")[0], False),
        (SHOP, True),
        (SHOP.replace("def fee():\n    return 1", "def charge():\n    return 2"), True),
    ],
    ids=["removed", "stays", "something else takes its place"],
)
def test_a_test_may_go_only_with_the_code_that_it_tests(drafts, code, held):
    stays = "import shop\n\ndef test_total():\n    assert shop.total([]) == 0\n"
    before = {"tests/test_a.py": stays + "\ndef test_fee():\n    assert shop.fee() == 1\n"}
    assert is_held(drafts, before, {"tests/test_a.py": stays, "shop.py": code}) is held


@pytest.mark.parametrize(
    ("code", "call", "held"),
    [
        (SHOP.replace("fee", "charge"), "charge() == 1", False),
        (SHOP.replace("fee", "charge") + "\ndef fee():\n    return charge()\n", "charge() == 1", False),
        (SHOP.replace("fee", "charge"), "charge()", True),
        (SHOP + "\ndef charge():\n    return 2 - 1\n", "charge() == 1", True),
    ],
    ids=["renamed", "with an alias", "and weaker", "another function"],
)
def test_a_test_may_follow_a_rename_in_the_code(drafts, code, call, held):
    test = "import shop\n\ndef test_fee():\n    assert shop.{}\n"
    before = {"tests/test_a.py": test.format("fee() == 1")}
    assert is_held(drafts, before, {"tests/test_a.py": test.format(call), "shop.py": code}) is held


@pytest.mark.parametrize(
    ("path", "text", "reaches"),
    [
        ("tests/test_a.py", python("c = shop.Cart() / c.add(1) / assert c.total() == fee()"), False),
        ("tests/test_a.py", python("monkeypatch.setattr(shop, 'fee', int) / assert total([])"), False),
        ("tests/test_a.py", TABLE.format("pytest.param([1], 1, id='one')"), False),
        ("tests/test_a.py", "shop.RATE = 1\n" + TWO, True),
        ("tests/test_a.py", "READY = shop.configure(1)\n" + TWO, True),
        ("tests/test_a.py", python("shop.set_rate(1) / assert fee()"), True),
        ("tests/test_a.py", python("rates = shop.RATES / rates.update(a=1) / assert fee()"), True),
        ("tests/test_a.py", python("shop.settings().rate = 1 / assert fee()"), True),
        ("tests/test_a.py", python("shop.RATE += 1 / assert fee()"), True),
        ("tests/test_a.py", python("import sys / sys.modules['shop'] = 1 / assert fee()"), True),
        ("tests/test_a.py", python("unittest.mock.patch('shop.fee').start() / assert fee()"), True),
        ("tests/test_a.py", "def setup_module():\n    setattr(shop, 'RATE', 1)\n" + TWO, True),
        ("tests/a.test.js", "describe('a', () => { it('b', () => { expect(fee()).toBe(1); }); });", False),
        ("tests/a.test.js", "import './patch.js';\ntest('b', () => { assert(fee()); });", True),
        ("tests/a.test.js", "before(() => { Cart.prototype.fee = fee; });\ntest('b', () => { assert(fee()); });", True),
        ("a_test.go", WRAPPED["a_test.go"]("if Fee() != 1 {\nt.Fatal()\n}"), False),
        ("a_test.go", "func init() { rate = 1 }\n" + WRAPPED["a_test.go"]("assert.True(t, Fee())"), True),
    ],
)
def test_new_tests_that_only_call_and_assert_cannot_reach_the_others(drafts, path, text, reaches):
    change = followed(drafts, {"tests/test_old.py": TWO}, {path: HEADS[path] + text})
    assert reach.may_reach_other_tests(change) is reaches


@pytest.mark.parametrize(("name", "held"), [("fee", True), ("note", False)])
def test_a_file_that_replaces_a_function_as_it_loads_is_held_while_the_code_still_works(drafts, name, held):
    assert is_held(drafts, {}, {"tests/test_a.py": f"import shop\nshop.{name} = lambda: 1\n"}) is held


@pytest.mark.parametrize(
    ("path", "text", "limit"),
    [
        (
            "tests/a.test.js",
            "describe('a', () => {" * 600 + "test('b', () => {§});" + "});" * 600,
            "nested over 40 deep",
        ),
        ("tests/test_a.py", "def test_a():\n    §\n" + "#" * code_lines.LARGEST, "is over 4 MiB"),
        ("tests/rows.csv", "§\n" + "1" * code_lines.LARGEST, "is over 4 MiB"),
    ],
    ids=["deep", "large", "large data"],
)
def test_an_edited_file_that_is_past_a_limit_is_held_and_a_new_one_is_not(drafts, path, text, limit):
    before, after = ({path: text.replace("§", each)} for each in ("assert(fee())", "fee()"))
    (hold,) = losses.found(followed(drafts, before, after), "main", None)
    assert limit in hold.reason
    assert not is_held(drafts, {}, after)


@pytest.mark.parametrize(("rows", "held"), [("(1, 1)", True), ("(1, 1), (2, 2), (3, 3)", False)])
def test_rows_that_an_unedited_test_takes_from_another_file_stay_too(drafts, rows, held):
    test = (
        "import cases, shop\n\ndef test_a():\n    for n, want in cases.ROWS:\n        assert shop.total([n]) == want\n"
    )
    files = {"tests/test_a.py": test, "tests/cases.py": "ROWS = [(1, 1), (2, 2)]\n"}
    assert is_held(drafts, files, {"tests/cases.py": f"ROWS = [{rows}]\n"}) is held


def test_an_assertion_that_only_takes_its_input_from_removed_code_stays(drafts):
    before = {"tests/test_a.py": "import shop\n\ndef test_a():\n    assert shop.total([shop.fee()]) == 1\n"}
    assert is_held(drafts, before, {"tests/test_a.py": "", "shop.py": SHOP.partition("def fee")[0]})


@pytest.mark.parametrize(
    ("code", "reaches"),
    [
        ("def set_rate(n):\n    global RATE\n    RATE = n\n    return n\n", True),
        ("RATES = {}\n\ndef _keep(n):\n    RATES['a'] = n\n\ndef set_rate(n):\n    return _keep(n)\n", True),
        ("RATES = []\n\ndef set_rate(n):\n    RATES.append(n)\n", True),
        ("import os\nos.environ['RATE'] = '5'\n\ndef set_rate(n):\n    return n\n", True),
        ("RATES = []\n\ndef set_rate(n):\n    rates = [*RATES]\n    rates.append(n)\n    return rates\n", False),
        ("RATES = []\n\ndef other(n):\n    RATES.append(n)\n\ndef set_rate(n):\n    return n\n", False),
    ],
)
def test_a_new_file_reaches_the_others_through_code_that_keeps_state(drafts, code, reaches):
    test = "import shop\n\ndef test_a():\n    assert shop.set_rate(5)\n"
    change = followed(drafts, {"tests/test_old.py": TWO}, {"shop.py": code, "tests/test_a.py": test})
    assert reach.may_reach_other_tests(change) is reaches
