"""Which forge a remote is on, and gitloop's part of a description. tests/forges has the real servers."""

import pytest
from ledgers import opened

from gitloop.errors import UsageError
from gitloop.publish import pull_requests
from gitloop.publish.forges.choose import address_of, forge_of
from gitloop.publish.forges.interface import MOST_CHARACTERS


@pytest.mark.parametrize(
    ("url", "page"),
    [
        ("git@github.com:shop/cart.git", "https://github.com/shop/cart"),
        ("ssh://git@ssh.github.com:443/shop/cart", "https://github.com/shop/cart"),
        ("https://me:secret@example.com/git/shop/cart.git/", "https://example.com/git/shop/cart"),
        ("alias:shop/cart.git", None),
        ("../cart.git", None),
    ],
)
def test_a_remotes_page(repo, url, page):
    repo.git("remote", "add", "origin", url)
    address = address_of(opened(repo), "origin")
    assert (address and address.page) == page


def test_the_settings_name_the_forge_behind_an_alias(repo):
    repo.git("remote", "add", "origin", "alias:shop/cart.git")
    repo.git("config", "loop.forgeUrl", "https://example.com/")
    repo.git("config", "loop.forge", "gitlab")
    assert address_of(opened(repo), "origin").page == "https://example.com/shop/cart"
    with pytest.raises(UsageError, match="must be one of github, gitea"):
        forge_of(opened(repo), "origin")


def test_what_people_wrote_stays_and_a_long_section_is_cut_between_lines():
    first = pull_requests.description("old", "Theirs")
    second = pull_requests.description("new", f"Above\n{first}")
    assert second == f"Above\n{first.replace('old', 'new')}"
    assert second.endswith("\n\nTheirs")
    long = pull_requests.description("a whole line\n" * MOST_CHARACTERS, second)
    assert "a whole line\n\nThe rest is cut" in long
    assert len(long) < 65_536
