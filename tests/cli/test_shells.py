"""`shell-init` in the real shells, `switch`, and starting a program in a task."""

import json
import shlex

import pytest
from harness import UNIT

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


def test_a_day_without_cd(repo, shell):
    repo.configure(UNIT + '[worktree]\nsetup = "test -z $GITLOOP_CD_FILE"')
    repo.git("config", "loop.worktrees", "../it's $here")
    steps = {
        "gitloop start cart": "cart",
        "echo x > cart.txt; git add -A; git commit -qm Cart; gitloop start menu -- touch made": "menu",
        "test -e made && gitloop switch -": "cart",
        "gitloop switch main": "shop",
        "gitloop switch nowhere || gitloop switch menu": "menu",
        "gitloop drop menu": "shop",
        "gitloop switch cart; echo BROKEN > bad.txt; git add -A; git commit -qm Bad; gitloop land": "cart",
        "git rm -q bad.txt; git commit -qm Mend; gitloop land": "shop",
    }
    repo.write({"../day": "\n".join([LOADING[shell], *(f'{step}\necho "in $PWD"' for step in steps)])})
    said = repo.sh(f"exec {shell} ../day").out.splitlines()
    assert [line.rpartition("/")[2] for line in said if line.startswith("in /")] == list(steps.values())
    assert repo.tasks() == {}
    assert repo.has("cart.txt")


def test_the_function_keeps_the_exit_status_and_completes(repo, shell):
    repo.start("cart")
    complete = {
        "bash": "COMP_WORDS=(gitloop switch ca); COMP_CWORD=2; __gitloop; echo $COMPREPLY",
        "zsh": "compadd() { print $found }; words=(gitloop switch ca) CURRENT=3 PREFIX=ca; $_comps[gitloop]",
        "fish": "complete -C 'gitloop switch ca'",
    }
    repo.write({"../script": f"{LOADING[shell]}\n{complete[shell]}\ngitloop start x -- sh -c 'exit 7'"})
    ran = repo.sh(f"{shell} ../script", check=False)
    assert (ran.out.split(), ran.status) == (["cart"], 7)


def test_without_the_function_switch_prints_the_path(repo):
    cart = repo.start("cart")
    repo.git("branch", "plain")
    assert cart.text("switch", "-").out == f"{repo.path}\n"
    assert repo.text("switch", "cart").out == f"{cart.path}\n"
    assert cart.text("switch").out == f"{repo.path}\n"
    assert repo.loop("switch", "plain").json["next"] == ["git loop adopt plain"]


def test_at_a_terminal_switch_asks(repo, needs):
    needs("script")
    for name in ("cart", "cash", "menu"):
        repo.start(name, "--intent", f"Add the {name}")
    for typed, folder in (("4\\n", "menu"), ("ca\\n2\\n", "cash"), ("zzz\\nMEN\\n", "menu"), ("\\n", "shop")):
        said = at_a_terminal(repo, "git loop switch > ../chosen", typed)
        assert "Add the cart" in said
        assert repo.read("../chosen").endswith(f"/{folder}\n")


def test_start_runs_a_program_in_the_task(repo):
    show = """sh -c 'echo "$GITLOOP_TASK $(git branch --show-current) $1"' - --json"""
    assert repo.sh(f"git loop start --branch feat/x -- {show}").out == "feat-x feat/x --json\n"
    assert json.loads(repo.sh("git loop start quiet --json -- echo hello").out)["data"]["name"] == "quiet"
    assert repo.text("start", "a", "--", "no-such-program").status == repo.text("start", "a", "ls").status == 2
    assert repo.text("start", "--", "b").status == 0
    assert list(repo.tasks()) == ["feat-x", "quiet", "b"]
