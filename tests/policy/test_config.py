"""What a config may not say, and how a target gets its first."""

import pytest
from harness import CONFIG, UNIT
from ledgers import opened

from gitloop.policy import first_config, load


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f"{UNIT}inputs = []", "inputs is empty"),
        (f'{UNIT}junit = "r.xml"\nreport = "go"', "keep one"),
        (f'{UNIT}env = ["A=1"]', "without values"),
        (f'{UNIT}isolation = "jail"', "invalid value 'jail'; use 'container' or"),
        ('[checks.unit]\nrun = "a\\u0000"', "run holds a NUL"),
        ('[checks."a/b"]\nrun = "x"', "the check name 'a/b'"),
        ("[workers.w]", "either run or agent"),
        ('[workers.w]\nrun = "x"\nbudget.cost = 2\nmax_budget.cost = 1', "budget.cost is above"),
        ('[workers.manual]\nrun = "x"', "stands for a person"),
        ('[workers.w]\nrun = "x"\n[councils.w]\nmembers = ["a", "b"]', "both a worker and a council"),
    ],
)
def test_a_config_that_contradicts_itself(text, said):
    with pytest.raises(load.BadConfig, match=said):
        load.parse(text.encode())


def test_a_sandbox_without_a_network_gets_none_when_it_is_raised_to_a_container():
    config = load.parse(b'sandbox.network = false\ncontainer.image = "x"')
    assert config.isolation("sandbox", "container").network is False


def test_a_link_is_no_config(repo):
    repo.sh(f"git mv {CONFIG} real.toml && ln -s ../real.toml {CONFIG}")
    with pytest.raises(load.BadConfig, match="not a link"):
        load.read(opened(repo), repo.commit({}), "on main")


UPSTREAM = "git update-ref refs/remotes/origin/main $(git commit-tree -p main -m Config configured^{tree})"
LEFT = f"git merge -q configured && git rm -q {CONFIG} && git commit -qm Leave"


@pytest.mark.parametrize(
    ("script", "way"),
    [
        (f"{UPSTREAM} && git switch -q --detach", "git fetch . refs/remotes/origin/main:refs/heads/main"),
        (f"git checkout -q configured -- {CONFIG}", f"git add -f {CONFIG} && git commit"),
        (f"{LEFT} && git switch -q configured", "git loop init --local"),
        ("git update-ref refs/heads/master $(git commit-tree -m Broken broken^{tree})", "git loop init"),
    ],
)
def test_the_way_to_a_first_config(empty, script, way):
    empty.commit({"a.txt": "x"})
    empty.branch("configured", {CONFIG: UNIT})
    empty.branch("broken", {CONFIG: "[checks"})
    empty.sh(script)
    assert way in first_config.way(opened(empty), "main", empty.rev())


def test_an_old_branch_gets_no_config_from_a_project_that_has_left(empty):
    old = empty.commit({"a.txt": "x"})
    empty.branch("configured", {CONFIG: UNIT})
    empty.sh(f"git branch release && git branch master configured && {LEFT}")
    assert first_config.way(opened(empty), "release", old) == first_config.INIT


def test_a_key_of_the_whole_file_below_a_table_is_told_where_it_belongs():
    with pytest.raises(load.BadConfig, match=r'"protect" in checks.unit; it belongs above the first table'):
        load.parse(b'[checks.unit]\nrun = "true"\nprotect = ["ci/"]\n')
