"""Which edits leave a test doing what it did."""

import pytest

from gitloop.source import kept, rust, suite

GO = "package a\nconst limit, other = §\nvar unused = 1\nfunc TestA(t *testing.T) { f(limit) }\n"
JS = "§\ntest('a', () => { expect(fee(1)).toBe(2); });\n"
PYTHON = "§\ndef test_a():\n    assert fee(1)\n"


def read(path, text):
    found = suite.Suite()
    found.read(path, text.encode())
    return found.tests


@pytest.mark.parametrize(
    ("path", "text", "before", "after", "is_kept"),
    [
        ("a_test.go", GO, "1, 2", "3, 2", False),
        ("a_test.go", GO.replace("§", "1, 2").replace("unused = 1", "unused = §"), "1", "2", True),
        ("a.test.js", JS, "const { fee } = require('./shop');", "const { fee } = require('../shop');", True),
        ("a.test.js", JS, "const { fee } = require('./shop');", "const { fee } = require('./fake');", False),
        ("a.test.js", JS, "", "import './patch';", False),
        ("a.test.ts", JS, "", "type Fee = number;", True),
        ("a.test.js", "test.each([§])('a', (n) => { expect(n).toBe(1); });", "1", "1, 2", True),
        ("a.test.js", "test.each([§])('a', (n) => { expect(n).toBe(1); });", "1, 2", "1", False),
        ("test_a.py", PYTHON, "", "@pytest.fixture(autouse=True)\ndef patch(): shop.fee = bool", False),
        ("test_a.py", PYTHON, "", "@pytest.fixture\ndef patch(): shop.fee = bool", True),
        ("test_a.py", PYTHON, "allow([1])", "allow([1, 2])", False),
        ("test_a.py", "def test_a():\n    allow([§])\n    assert fee(1)\n", "1", "1, 2", False),
        ("a.rs", "#[rstest]\n§\nfn a(#[case] n: u8) { assert!(f(n)); }", "#[case(1)]", "#[case(1)] #[case(2)]", True),
        ("a.rs", "#[rstest]\n§\nfn a(#[case] n: u8) { assert!(f(n)); }", "#[case(1)] #[case(2)]", "#[case(1)]", False),
        ("a.rs", "#[test]\nfn a() { let cases = vec![§]; for n in cases { assert!(f(n)); } }", "1", "1, 2", True),
        ("a.rs", "#[test]\nfn a() { let cases = make!(§); assert!(f(cases)); }", "1", "1, 2", False),
    ],
)
def test_a_test_is_kept_by_more_rows_and_by_edits_to_what_it_does_not_use(path, text, before, after, is_kept):
    (old,), (new,) = (read(path, text.replace("§", each)) for each in (before, after))
    assert kept.is_unchanged(old, new) == is_kept


def test_examples_that_are_put_back_are_doc_tests_again():
    examples = ["```\nassert!(a());\n\nassert!(b());\n```", "```should_panic\nc();\n```"]
    assert rust.doc_tests(rust.as_items(examples)) == examples
