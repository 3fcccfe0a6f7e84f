"""The guards of the diff, called without a landing."""

import pytest
from harness import CHECK, CONFIG, UNIT
from ledgers import opened

from gitloop.gate.change import Change
from gitloop.gate.guards import lists
from gitloop.gate.guards.interface import MergedChange
from gitloop.git import trees
from gitloop.policy import load


def merged(repo, files):
    """What the guards see of a change to these files. None deletes one."""
    base, head = repo.rev(), repo.branch("change", files)
    here = opened(repo)
    change = Change(name="change", ref="refs/heads/change", head=head, target="main")
    config = load.require(here, "main", base).config
    return MergedChange(here, change, base, here.tree(head), trees.changes(here, base, head), config)


def codes(merged):
    return [objection.code for objection in lists.objections_to(merged)]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"app.txt": "other\n"}, []),
        ({"app.txt": None}, []),
        ({"check.sh": f"{CHECK}true\n"}, ["protected-path"]),
        ({"check.sh": None}, ["protected-path"]),
        ({CONFIG: f"{UNIT}timeout = 9\n"}, ["protected-path"]),
    ],
)
def test_what_the_guards_find(repo, files, expected):
    assert codes(merged(repo, files)) == expected


def test_each_guard_that_objects_is_heard(repo):
    change = merged(repo, {"check.sh": None})._replace(merged_target="release")
    assert codes(change) == ["protected-path", "merges-branch"]
