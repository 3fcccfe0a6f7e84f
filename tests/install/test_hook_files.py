"""Hooks that someone else has changed, shared or switched off. tests/githooks has what the hooks do."""

import sys

import pytest

OTHER = "#!/usr/bin/env python3\n# {}\n"


def warnings(repo, *args):
    return " ".join(repo.loop(*args).json["warnings"])


def test_no_earlier_hook_is_lost_when_gitloops_is_replaced_or_edited(repo):
    for name in ("first", "second"):
        repo.write({".git/hooks/pre-commit": OTHER.format(name)})
        repo.loop("hooks", "install")
    kept = sorted(repo.path.glob(".git/hooks/gitloop-previous/*"))
    assert [path.read_text() for path in kept] == [OTHER.format("second"), OTHER.format("first")]
    repo.sh("echo : mine >> .git/hooks/pre-commit")
    assert f"The hook from before gitloop is {kept[0]}" in warnings(repo, "hooks", "uninstall")
    assert repo.read(".git/hooks/pre-commit") == "#!/bin/sh\n: mine\n"


def test_a_folder_that_other_repositories_share(repo, home):
    repo.git("config", "core.hooksPath", home.path / "hooks")
    repo.loop("hooks", "install")
    assert "Other repositories" in warnings(repo, "hooks", "uninstall")


def test_none_is_installed_while_hooks_are_switched_off(repo):
    repo.git("config", "core.hooksPath", "/dev/null")
    assert "switches hooks off" in warnings(repo, "hooks", "install")
    assert not repo.has(".git/gitloop-hook")


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("core.hooksPath /dev/null", "switches hooks off"),
        ("core.hooksPath tracked", "no longer run gitloop"),
        ("loop.python /nowhere", "they use this one now"),
    ],
)
def test_after_a_missed_merge_the_hooks_are_repaired_only_outside_the_project(repo, setting, said):
    repo.loop("init")
    repo.branch("cart", {"cart.txt": "x"})
    repo.sh(f"git config {setting} && git -c core.hooksPath=/dev/null merge -q cart")
    assert said in warnings(repo, "status")
    assert (repo.git("config", "loop.python"), repo.has("tracked")) == (sys.executable, False)
