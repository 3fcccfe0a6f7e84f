"""A push publishes no pointer to a commit that the submodule's remote lacks."""

import pytest
from harness import LANDED

from gitloop.git.published import _resolved

UNPUSHED = ("rejected", "submodule-unpushed", 1)


@pytest.fixture
def shop(with_submodule, clone):
    """The branch `bump` points to a commit that only this checkout's clone of the submodule has."""
    repo = with_submodule
    clone("other")
    repo.git("push", "-q", "origin", "main")
    library = repo.at("vendor/lib")
    library.git("switch", "-qc", "work")
    library.commit({"lib.txt": "two\n"})
    repo.sh("git switch -qc bump && git commit -qam Bump && git switch -q main && git submodule -q update")
    return repo


def remote_tip(repo):
    return repo.git("ls-remote", "origin", "refs/heads/main").split()[0]


def test_it_lands_once_the_commit_is_pushed(shop):
    tip = shop.rev()
    ran = shop.land("bump", "--push")
    assert (ran.verdict, ran.result["files"], shop.rev(), remote_tip(shop)) == (UNPUSHED, ["vendor/lib"], tip, tip)
    library = shop.at("vendor/lib")
    library.git("switch", "-q", "work")
    library.commit({"later.txt": "x"})  # so that it is no branch's tip
    library.git("push", "-q", "origin", "work")
    shop.git("submodule", "-q", "update")
    assert shop.land("bump", "--push").verdict == LANDED


def test_a_stale_remote_tracking_branch_is_no_evidence(shop, home):
    shop.at("vendor/lib").git("push", "-q", "origin", "work")
    home.at("library").git("branch", "-D", "work")
    assert shop.land("bump", "--push").verdict == UNPUSHED


def test_propose(shop):
    assert shop.loop("propose", "bump").verdict == UNPUSHED
    assert not shop.git("ls-remote", "origin", "refs/heads/bump")


def test_an_earlier_landing_does_not_take_it_along(shop):
    tip = shop.rev()
    assert shop.land("bump").verdict == LANDED
    shop.branch("cart", {"cart.txt": "x"})
    assert (shop.land("cart", "--push").verdict, remote_tip(shop)) == (("deferred", "submodule-unpushed", 3), tip)


def test_a_remote_that_cannot_be_read_gives_no_verdict_and_is_not_asked_needlessly(shop, home):
    home.sh("mv library away")
    assert shop.land("bump", "--push").verdict == ("deferred", "remote-failed", 3)
    shop.branch("cart", {"cart.txt": "x"})
    assert shop.land("cart", "--push").verdict == LANDED


def test_a_nested_submodule(shop, home):
    home.git("init", "-q", "inner")
    home.at("inner").commit({"inner.txt": "x"})
    library = shop.at("vendor/lib")
    library.git("switch", "-q", "work")
    library.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", "../inner", "inner")
    library.at("inner").commit({"inner.txt": "only here"})
    library.sh("git commit -qam Nest && git push -q origin work")
    shop.sh("git switch -qc nest && git commit -qam Nest && git switch -q main")
    ran = shop.land("nest", "--push")
    assert (ran.verdict, ran.result["files"]) == (UNPUSHED, ["vendor/lib/inner"])


@pytest.mark.parametrize(
    ("url", "base", "whole"),
    [
        ("../lib.git", "https://example.com/team/shop.git", "https://example.com/team/lib.git"),
        ("../../other/lib", "git@example.com:team/shop", "git@example.com:other/lib"),
        ("./lib", "/srv/shop/", "/srv/shop/lib"),
        ("../../lib", "../hub.git", "../../lib"),
        ("https://example.com/lib", "/srv/shop", "https://example.com/lib"),
    ],
)
def test_a_relative_url_starts_at_the_remote(url, base, whole):
    assert _resolved(url, base) == whole
