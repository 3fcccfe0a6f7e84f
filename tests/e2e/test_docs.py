"""The documented commands are run, or, where they need an agent or a cluster, parsed."""

import re
from pathlib import Path

import pytest
from commands import options, subcommands
from ledgers import missed_copy

from gitloop.cli.app import app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language="sh"):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def follow(folder, page, beginning):
    """Line by line in one shell, which stops at the first that fails."""
    (block,) = (each for each in blocks(page) if each.startswith(beginning))
    return folder.sh("".join(f"{{ {line}\n}} || exit\n" for line in block.splitlines() if line))


@pytest.mark.parametrize(
    "project",
    [
        {"test_shop.py": "def test():\n    assert True\n"},
        {"package.json": '{"scripts": {"test": "node test.js"}}', "test.js": "require('assert').ok(1);\n"},
    ],
    ids=["python", "node"],
)
@pytest.mark.slow
def test_the_readmes_first_steps(empty, project, needs):
    if "package.json" in project:
        needs("npm")
        empty.env |= {"npm_config_offline": "true", "npm_config_update_notifier": "false"}
    empty.commit(project)
    said = follow(empty, "README.md", "git loop init").out
    assert empty.read("hello.txt") == "hello\n"
    assert "unit passed" in said
    assert empty.tasks() == {}


def test_the_readmes_team_commands(repo, clone):
    other, task = clone("other"), repo.task("cart", {"cart": "x"})
    land, verify = (line for line in blocks("README.md")[-1].splitlines() if "--push" in line or "verify" in line)
    task.sh(land)
    assert "covered by 1 receipt" in other.sh(f"git pull -q && {verify}").out


def test_the_route_to_a_pull_request(repo, clone):
    repo.task("cart", {"cart": "x"})
    follow(repo, "docs/teams.md", "git config loop.remote origin ")
    assert "cart" in set(repo.at("../origin.git").files("loop/cart")) - set(repo.files())


def test_from_a_fix_to_a_rule(repo):
    bad = missed_copy(repo)[0]
    start, declare, *rest = (line.partition("#")[0] for line in blocks("docs/escapes.md")[-1].splitlines())
    fix = "git checkout loop/fix client.js"
    # Away from a terminal it doesn't ask, but prints the command with its guesses.
    accept = f'eval "$({declare} 2>&1 | sed -n "s/^  Next: //p")"'
    repo.sh(" && ".join([start, fix, accept, *rest]))
    (entry,) = repo.loop("escape", "report").data["records"]
    assert entry["proof"]["state"] == "proven"
    assert entry["record"]["link"]["commit"] == bad


@pytest.mark.slow
def test_the_readmes_transcripts_are_the_demos(home):
    def plain(text):
        return re.sub(r"\b[0-9a-f]{7,16}\b", "ID", text).splitlines()

    ran = home.text("demo", TMPDIR=str(home.path))
    assert ran.status == 0
    assert not list(home.path.glob("gitloop-demo-*"))
    assert "may have the same bug" not in ran.out  # the other copy of the fee is right
    shown = plain("".join(blocks("README.md", "console")))
    assert shown
    assert [line for line in shown if line not in plain(ran.out)] == []
    for scene in (
        "currency: working (attempt 2)",
        "took the landing back",
        "✓ menu: landed",
        "(matches)",
        "made the same change elsewhere",
        "✓ cut-fee: landed",
    ):
        assert scene in ran.out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_command_and_option_that_a_page_gives_exists(page):
    text = re.sub(r""" ("[\w ?]+"|'[\w -]+')""", " TEXT", page.read_text())
    for line in re.findall(r'git loop ([a-z][^`\n#&)"]*)', text):
        command, words = app, line.split()
        while subcommands(command) and words and words[0][0].islower():
            command = subcommands(command).get(words.pop(0))
            assert command, line
        assert command is not app, line
        known = {"-h", *options(command)}
        assert {word for word in words if word.startswith("-")} <= known, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        end = page.parent / name if name else page
        headings = re.findall(r"^#+ (.*)", end.read_text(), re.MULTILINE) if anchor else []
        assert end.exists()
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_help_begins_with_the_everyday_commands(home):
    first = home.text("-h").out.partition("Every day:\n")[2].partition("\n\n")[0]
    assert re.findall(r"^  (\w+)", first, re.MULTILINE) == ["start", "status", "check", "land", "approve", "rollback"]
    assert re.findall(r"^(\w[\w ]*):$", home.text("-h").out, re.MULTILINE)[:2] == ["Options", "Every day"]
    assert len(home.text("-h").out.splitlines()) <= 28  # one screen
