import sys

import pytest
from commands import every_command, options
from harness import UNIT


def loaded_by(repo, *args):
    """The packages that a real start of gitloop imports."""
    ran = repo.sh(f"{sys.executable} -X importtime -m gitloop {' '.join(args)}")
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in ran.err.splitlines()}


def test_everyday_commands_load_no_library_that_they_do_not_need(repo):
    slow = {
        "httpx",
        "tomlkit",
        "json5",
        "tree_sitter",
        "jinja2",
        "starlette",
        "dask",
        "distributed",
        "pydantic",
        "click",
    }
    repo.configure(UNIT + 'stage = "commit"\n')
    repo.task("work", {"a.py": "x = 1\n"})
    parsers = {"typer", "argparse"}
    unneeded = {
        "status": {"rich"},
        "land work": set(),
        "hooks run pre-commit": parsers,
        "hooks run post-merge": parsers,
    }
    for words, more in unneeded.items():
        loaded = loaded_by(repo, words)
        assert "gitloop" in loaded
        assert not loaded & (slow | more), words
    assert repo.has("a.py")


@pytest.mark.parametrize("value", ["--json", "-h", "--"])
def test_a_value_is_a_value(repo, value):
    ran = repo.text("start", "y", "--intent", value)
    assert ran.out == f"{repo.path.parent}/shop.loop/y\n"
    assert repo.tasks()["y"]["intent"] == value


@pytest.mark.parametrize(
    ("words", "is_json"),
    [
        ("--json start y --intent --json", True),
        ("start y --intent=x --json", True),
        ("start --nonsense --json", True),
        ("nonsense --json", True),
        ("log -n1 --json", True),
        ("run -ym --json", False),
        ("surface --branch --json", False),
        ("escape declare --lesson --json", False),
        ("start -- --json", False),
    ],
)
def test_only_the_option_asks_for_json(home, words, is_json):
    assert home.text(*words.split()).out.startswith("{") == is_json


def test_every_command_takes_json():
    assert [path for path, command in every_command().items() if "--json" not in options(command)] == ["", "escape"]


def test_the_next_command_repeats_the_options(repo):
    repo.task("cart", {"cart.txt": "the task's"})
    repo.write({"cart.txt": "in the way"})
    again = "git loop land cart --keep --no-cache"
    assert repo.land("cart", "--keep", "--no-cache").result["next"][-1] == again
    assert repo.tasks()["cart"]["next"] == again


def test_help_writes_arguments_as_git_does_and_lists_every_command(home):
    assert home.text("drop", "-h").out.startswith("Usage: git loop drop [OPTIONS] NAME\n")
    shown = home.text("escape", "-h").out
    assert ("backfill" in shown, "Other commands" in shown) == (True, False)
