"""`shell-init` in the real shells, `switch`, and starting a program in a task."""

import io
import shlex
import sys

import pytest
from harness import UNIT
from ledgers import opened

from gitloop.cli import switch
from gitloop.cli.reply import Reply

LOADING = {
    "bash": 'eval "$(gitloop shell-init bash)"',
    "zsh": 'autoload -Uz compinit; compinit -uD; eval "$(gitloop shell-init zsh)"',
    "fish": "gitloop shell-init fish | source",
}


@pytest.fixture(params=["bash", *(pytest.param(name, marks=pytest.mark.slow) for name in ("zsh", "fish"))])
def shell(request, needs):
    needs(request.param)
    return request.param


def at_a_terminal(folder, line, typed):
    return folder.sh(f"printf {shlex.quote(typed)} | script -qc {shlex.quote(line)} /dev/null").out


def test_a_day_without_cd(repo):
    repo.configure(UNIT + '[worktree]\nsetup = "test -z $GITLOOP_CD_FILE"')
    repo.git("config", "loop.worktrees", "../it's $here")
    steps = {
        "gitloop start cart": "cart",
        "echo x > cart.txt; git add -A; git commit -qm Cart; gitloop start menu -- touch made": "menu",
        "test -e made && gitloop switch -": "cart",
        "cd ../menu; gitloop drop menu": "shop",
        "cd ../it*/cart; echo BROKEN > bad.txt; git add -A; git commit -qm Bad; gitloop land": "cart",
        "git rm -q bad.txt; git commit -qm Mend; gitloop land": "shop",
    }
    repo.write({"../day": "\n".join([LOADING["bash"], *(f'{step}\necho "in $PWD"' for step in steps)])})
    said = repo.sh("exec bash ../day").out.splitlines()
    assert [line.rpartition("/")[2] for line in said if line.startswith("in /")] == list(steps.values())
    assert repo.tasks() == {}
    assert repo.has("cart.txt")


def test_the_function_completes_changes_folder_and_keeps_the_exit_status(repo, shell):
    repo.git("config", "loop.worktrees", "../it's $here")
    repo.start("cart")
    complete = {
        "bash": "COMP_WORDS=(gitloop switch ca); COMP_CWORD=2; __gitloop; echo $COMPREPLY",
        "zsh": "compadd() { print $found }; words=(gitloop switch ca) CURRENT=3 PREFIX=ca; $_comps[gitloop]",
        "fish": "complete -C 'gitloop switch ca'",
    }
    status = "$status" if shell == "fish" else "$?"
    steps = [
        "gitloop start x -- sh -c 'exit 7'",
        f"echo {status}; pwd",
        "cd ../cart; gitloop switch main; gitloop switch -",
    ]
    repo.write({"../script": "\n".join([LOADING[shell], complete[shell], *steps, "pwd"])})
    said = repo.sh(f"{shell} ../script").out.splitlines()
    assert [line.rpartition("/")[2] for line in said] == ["cart", "7", "x", "cart"]


def test_without_the_function_switch_prints_the_path(repo):
    assert repo.loop("switch", "-").code == "no-worktree"
    cart = repo.start("cart")
    repo.git("branch", "plain")
    assert cart.text("switch", "-").out == f"{repo.path}\n"
    assert repo.text("switch", "cart").out == f"{cart.path}\n"
    assert repo.loop("switch", "-").code == "no-worktree"  # it would be this one
    assert cart.text("switch").out == f"{repo.path}\n"
    assert repo.loop("switch", "plain").json["next"] == ["git loop adopt plain"]


def test_at_a_terminal_switch_asks(repo, needs, monkeypatch):
    needs("script")
    for name in ("cart", "cash", "menu"):
        repo.start(name, "--intent", f"Add the {name}")
    said = at_a_terminal(repo, "git loop switch", "4\\n")
    assert all(part in said for part in ("Add the cart", "shop.loop/menu", "To change folder"))

    def picked(typed):
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        return switch._pick(Reply("switch"), opened(repo), "main")

    assert [picked(typed) for typed in ("ca\n2\n", "zzz\nMEN\n", "\n")] == ["cash", "menu", "main"]
    with pytest.raises(KeyboardInterrupt):
        picked("")


def test_start_runs_a_program_in_the_task(repo):
    show = """sh -c 'echo "$GITLOOP_TASK $(git branch --show-current) $1"' - --json"""
    assert repo.text("start", "--branch", "feat/x", "--", *shlex.split(show)).out == "feat-x feat/x --json\n"
    assert repo.text("start", "quiet", "--json", "--", "echo", "hello").data["name"] == "quiet"
    assert repo.text("start", "a", "--", "no-such-program").status == repo.text("start", "a", "ls").status == 2
    assert repo.text("start", "--", "b").status == 0
    assert "The task is made, but ./missing can't be run" in repo.text("start", "c", "--", "./missing").err
    assert list(repo.tasks()) == ["feat-x", "quiet", "b", "c"]
