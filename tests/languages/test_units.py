"""Which pieces of a file may change places. tests/gate/test_additions.py joins them."""

import pytest

from gitloop.source.units import unit
from gitloop.source.units.span import Unreadable


@pytest.mark.parametrize(
    ("path", "text", "movable"),
    [
        ("a.js", "export default {\n  a: 1,\n  b: make(),\n};\n", ["a"]),
        ("a.js", "export default class A {\n  f() {}\n}\n", ["f"]),
        ("a.js", "const a = 1, b = 2;\nconst c = 3;\n", ["c"]),
        ("a.js", "exports.a = 1;\nexports.b = make();\n", ["export a"]),
        ("a.js", "test.each([1])('rows', () => {});\n", ["test rows"]),
        ("a.js", "test('it\\'s', () => {});\n", ["test it's"]),
        ("a.js", "const a = {\n  b: 1\n  , c: 2\n};\n", ["a"]),
        ("a.ts", "class A {\n  @Get()\n  // why\n  f() {}\n  g() {}\n}\n", ["g"]),
        ("a.py", "A = 1; B = 2\nC = 3\n", ["C"]),
        ("a.py", "a.b = 1\nc['d'] = 2\n", []),
        ("a.py", "A = {\n    B: 1,\n    'c': 2,\n    **D,\n}\n", ["A", "c"]),
        ("a.md", "- Step 1: stop it\n- A note\n", ["- A note\n"]),
        ("a.json", '{\n"Routes": {\n"a": 1\n},\n"b": {\n"c": 1\n}\n}\n', ["Routes", "b", "c"]),
        ("a.toml", "[tool.plugins]\na = 1\n[b]\nc = 1\n", ["b", "c"]),
        ("a.yml", "routes:\n  a: 1\nb:\n  c: 1\n", ["routes", "b", "c"]),
    ],
)
def test_only_what_has_no_effect_and_no_order_can_move(path, text, movable):
    whole = unit.read(path, text)
    assert [part.label for _, part in unit.walk(whole) if part.kind] == movable
    assert whole.text == text


@pytest.mark.parametrize(
    ("path", "text"),
    [
        pytest.param("requirements.txt", "a==1 \\\n  --hash=sha256:0\n", id="a tool wrote it"),
        pytest.param("a.yml", "a: |+\n  text\n\nb: 1\n", id="blank lines belong to a value"),
        pytest.param("a.json", '{"a":' * 2000 + "1" + "}" * 2000 + "\n", id="too deep"),
        pytest.param("a.rst", "- a\n b\n  c\n*x\n", id="a broken list"),
    ],
)
def test_a_file_that_cannot_be_cut_safely_is_unreadable(path, text):
    with pytest.raises(Unreadable):
        unit.read(path, text)
