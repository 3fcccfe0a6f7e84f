import pytest

from gitloop.workflows import matrix
from gitloop.workflows.expressions import Partial, Unknown, filled, may_hold

CONTEXT = {
    "matrix": {"python": "3.10", "os": "Ubuntu", "cover": "false", "db": {"name": "pg"}},
    "github": Partial(event_name="pull_request"),
    "secrets": Unknown.SECRET,
}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("py${{ matrix.python }}", "py3.10"),
        ("${{ matrix.tox || format('py{0}', matrix.python) }}", "py3.10"),
        ("${{ matrix.os == 'ubuntu' && 'a' || 'b' }}", "a"),
        ("${{ matrix['db'].NAME }}!", "pg!"),
        ("${{ 'it''s }}' }}!", "it's }}!"),
        ("a${{ matrix.absent }}b", "ab"),
        ("${{ fromJSON('[3.10, 1]') }}", ["3.10", "1"]),
        ("x ${{ github.run_id }}", Unknown.VALUE),
        ("${{ needs.a.outputs.b }} ${{ secrets.KEY || 'none' }}", Unknown.SECRET),
        ("${{ hashFiles('a') }}", Unknown.VALUE),
        ("${{ ((( }}", Unknown.VALUE),
        ("${{ " + "!" * 5000 + "a }}", Unknown.VALUE),
    ],
)
def test_filling_in(text, value):
    assert filled(text, CONTEXT) == value


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("github.event_name == 'push'", False),
        ("${{ !cancelled() }}", True),
        ("failure()", False),
        ("matrix.cover", False),
        ("! matrix.cover", True),
        ("matrix.python >= 3", True),
        ("github.actor != 'bot'", True),
        ("!(github.actor == 'bot')", True),
        ("github.actor != 'bot' && startsWith(matrix.os, 'win')", False),
        ("contains(fromJSON('[\"push\"]'), github.event_name)", False),
        ("false", False),
    ],
)
def test_a_condition_that_is_unknown_may_hold(condition, holds):
    assert may_hold(condition, CONTEXT) is holds


def test_include_adds_to_the_entries_that_it_fits_and_is_otherwise_one():
    written = {
        "os": ["a", "b"],
        "v": ["1", "2"],
        "exclude": [{"os": "b", "v": "1"}],
        "include": [{"v": "2", "lint": "yes"}, {"os": "c"}],
    }
    assert matrix.entries(written) == [
        {"os": "a", "v": "1"},
        {"os": "a", "v": "2", "lint": "yes"},
        {"os": "b", "v": "2", "lint": "yes"},
        {"os": "c"},
    ]
