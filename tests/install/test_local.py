"""`init --local`."""

import pytest
from harness import CHECK, CONFIG, FAILED, LANDED, UNIT

LOCAL = ".git/gitloop-config.toml"


@pytest.fixture
def trial(empty):
    empty.commit({"check.sh": CHECK})
    before = empty.state(), empty.rev()
    assert empty.loop("init", "--local", "--check", "./check.sh").status == 0
    assert (empty.state(), empty.rev()) == before
    return empty


def test_a_local_policy_gates_until_a_committed_one_wins(trial):
    for name, text in (("good", "fine"), ("bad", "BROKEN")):
        trial.task(name, {f"{name}.txt": text})
    assert trial.loop("verify").code == "no-policy"
    assert (trial.land("good").verdict, trial.land("bad").verdict) == (LANDED, FAILED)
    first = trial.rev()
    assert CONFIG not in trial.files()
    assert trial.loop("show").data["receipt"]["policy_source"] == "local"
    verified = trial.loop("verify")
    assert (verified.status, verified.data["local"]) == (0, [first])
    assert "local policy" in trial.text("verify").out

    trial.commit({CONFIG: '[checks.unit]\nrun = "true"\n'})
    assert trial.land("bad").verdict == LANDED
    assert trial.loop("show").data["receipt"]["policy_source"] == "committed"
    verified = trial.loop("verify")
    assert (verified.status, verified.data["local"]) == (0, [first])
    assert "is not used" in trial.text("doctor").out
    receipt = trial.loop("show").data["receipt"]
    trial.renote("main", receipt | {"policy_source": "local"})
    assert [gap["code"] for gap in trial.loop("verify").data["gaps"]] == ["policy"]


def test_the_hooks_use_it_and_errors_name_its_file(trial):
    trial.write({LOCAL: UNIT + 'stage = "commit"\n', "a.txt": "BROKEN"})
    assert 'check "unit" failed' in trial.sh("git add a.txt && git commit -m Bad", check=False).err
    trial.git("rm", "-qf", "a.txt")
    trial.branch("good", {"good.txt": "x"})
    for broken in ("[checks", "version = 1"):
        trial.write({LOCAL: broken})
        refused = trial.land("good").json
        assert LOCAL in refused["error"]["message"]
        assert refused["next"][0].endswith(LOCAL)


def test_plain_init_hands_it_to_the_team(trial):
    trial.write({LOCAL: UNIT})
    assert trial.loop("init").data["written"]
    assert trial.read(CONFIG) == UNIT


def test_it_leaves_tracked_hooks_and_a_committed_policy_alone(repo):
    repo.commit({"hooks/pre-commit": "#!/bin/sh\n"})
    repo.git("config", "core.hooksPath", "hooks")
    before = repo.state()
    assert len(repo.loop("init", "--local", "--check", "true").json["warnings"]) == 3
    assert repo.state() == before
    assert not repo.has(LOCAL)
