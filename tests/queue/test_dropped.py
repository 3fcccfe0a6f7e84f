"""A task that is dropped while its landing waits, or is being checked."""

import pytest
from harness import LANDED, UNIT, finish, pause, wait_for

DROPPED = ("cancelled", "dropped", 1)


@pytest.fixture
def slow(repo):
    """Its check waits for the file ../go."""
    repo.configure(f'[checks.unit]\nrun = "{pause(repo.path.parent)}; ./check.sh"\nretries = 0\n')
    return repo


def checking(repo, *args):
    lander = repo.spawn("land", *args)
    wait_for(lambda: repo.has("../begun"))
    return lander


@pytest.mark.parametrize("then", ["true", "git loop restore cart", "git loop start cart"])
def test_a_detached_landing_that_waits(slow, then):
    slow.task("first", {"first.txt": "x"})
    slow.task("cart", {"cart.txt": "x"})
    first = checking(slow, "first")
    finish(slow.spawn("land", "cart", "--detach"))
    wait_for(lambda: len(slow.refs("refs/gitloop/queue")) == 2)
    assert "won't" in slow.loop("drop", "cart").json["warnings"][0]
    slow.sh(then)
    slow.write({"../go": ""})
    assert finish(first).verdict == LANDED
    wait_for(lambda: not slow.refs("refs/gitloop/queue"))
    assert not slow.has("cart.txt")


def test_the_rest_of_its_batch_lands_without_it(slow):
    for name in ("a", "cart", "c"):
        slow.task(name, {f"{name}.txt": "x"})
    lander = checking(slow, "a", "cart", "c")
    slow.loop("drop", "cart")
    slow.write({"../go": ""})
    assert [each["outcome"] for each in finish(lander).data["results"]] == ["landed", "cancelled", "landed"]
    assert not slow.has("cart.txt")
    assert "cart.txt" not in slow.files(slow.receipts()[0]["checked_commit"])
    slow.loop("restore", "cart")
    assert slow.land("cart").verdict == LANDED


def test_one_that_fails_is_not_sent_for_repair(slow):
    slow.task("cart", {"cart.txt": "BROKEN"})
    lander = checking(slow, "cart")
    slow.loop("drop", "cart")
    slow.write({"../go": ""})
    assert finish(lander).verdict == DROPPED


@pytest.mark.parametrize(("edit", "verdict"), [(["-D", "cart"], DROPPED), (["-m", "cart", "basket"], LANDED)])
def test_a_plain_branch_that_is_deleted_or_renamed(slow, edit, verdict):
    slow.branch("cart", {"cart.txt": "x"})
    lander = checking(slow, "cart")
    slow.git("branch", *edit)
    slow.write({"../go": ""})
    assert finish(lander).verdict == verdict


def test_drop_says_when_it_is_too_late(repo):
    repo.configure(f'{UNIT}[checks.smoke]\nrun = "{pause(repo.path.parent)}"\nstage = "post-merge"\n')
    repo.task("cart", {"cart.txt": "x"})
    lander = checking(repo, "cart")
    assert "git loop rollback" in repo.loop("drop", "cart").json["warnings"][0]
    repo.write({"../go": ""})
    assert finish(lander).verdict == LANDED
