import tomllib

import pytest
from harness import CONFIG, FAILED, LANDED

from gitloop.errors import UsageError
from gitloop.install import agents


def test_init_writes_a_check_for_each_toolchain(empty):
    empty.commit({"go.mod": "", "cart/go.mod": "", "Cargo.toml": "", "package.json": '{"scripts": {"test": "jest"}}'})
    assert empty.loop("init").data["detected"] == ["node", "rust", "go"]
    config = tomllib.loads(empty.read(CONFIG))
    assert {name: check["runner"] for name, check in config["checks"].items()} == {
        "node": "jest",
        "rust": "cargo",
        "go": "go",
    }
    assert config["worktree"]["setup"] == "npm install --no-package-lock && cargo fetch"


def test_from_init_to_a_landing_in_a_make_project(empty, needs):
    needs("make")
    empty.commit({"Makefile": b"lint test: all\n\ttest ! -e bad\nall:\n", "sub/x": ""})
    empty.sh("git branch -m trunk && echo staged > mine && git add mine")
    assert empty.land("--all").status == 2
    empty.at("sub").sh(empty.at("sub").loop("init").json["next"][0])
    assert empty.git("status", "--porcelain") == "A  mine"
    empty.branch("bad", {"bad": ""}, "trunk")
    empty.branch("sly", {"GNUmakefile": "test:\n"}, "trunk")
    empty.task("good", {"good": ""})
    assert empty.land("bad").verdict == FAILED
    assert empty.land("sly").code == "protected-path"
    empty.git("land", "good")
    assert "good on trunk" in empty.git("receipt")
    assert "0 of 1" in empty.git("escapes")


def test_from_init_to_a_landing_in_a_plain_python_project(empty):
    empty.commit({"test_a.py": "def test_a(): pass\n"})
    empty.sh(empty.loop("init").json["next"][0])
    assert tomllib.loads(empty.read(CONFIG))["checks"]["unit"]["runner"] == "pytest"
    empty.branch("more", {"test_b.py": "def test_b(): pass\n"})
    assert empty.land("more").verdict == LANDED


def test_init_with_a_command_keeps_it_as_typed_and_protects_its_script(empty):
    empty.commit({"verify.py": ""})
    run = "python verify.py \"é\\n\" '$x'"
    empty.loop("init", "--check", run, "--no-hooks")
    config = tomllib.loads(empty.read(CONFIG))
    assert config["checks"]["unit"]["run"] == run
    assert not empty.has(".git/hooks/pre-commit")
    empty.commit({}, "Add gitloop")
    empty.branch("sly", {"verify.py": "exit()"})
    assert empty.land("sly").code == "protected-path"


def test_init_without_a_known_project_asks_for_the_check(empty):
    empty.commit({"package.json": '{"scripts": {"test": "echo Error: no test specified"}}'})
    ran = empty.loop("init")
    assert (ran.status, ran.code) == (2, "no-check")
    assert "--check" in ran.json["next"][0]
    assert not empty.has(".gitloop")
    assert not empty.has(".git/hooks/pre-commit")


def test_init_is_safe_to_repeat(repo):
    def installed():
        return [repo.read(name) for name in (CONFIG, ".git/config", ".git/hooks/pre-commit", ".git/hooks/post-merge")]

    repo.loop("init")
    first = installed()
    again = repo.loop("init", "--check", "false")
    assert installed() == first
    assert "--check changed nothing" in again.json["warnings"][0]


def test_init_warns_of_a_crate_outside_the_workspace(empty):
    empty.commit({"Cargo.toml": '[workspace]\nmembers = ["a"]', "a/Cargo.toml": "", "work/Cargo.toml": ""})
    assert "No check runs the tests in work. Add one for each." in empty.loop("init").json["warnings"]


def test_init_needs_a_command_and_a_branch(empty):
    empty.commit({"a.txt": "x"})
    assert empty.loop("init", "--check", " ").code == "bad-usage"
    empty.sh("git branch -m trunk && git switch -q --detach")
    assert empty.loop("init", "--check", "true").json["next"] == ["git config loop.target trunk"]


def test_the_section_for_agents_gets_a_file_of_its_own_if_there_is_none(tmp_path):
    text = agents.write_section(tmp_path, "trunk").read_text()
    assert (text[:16], text[-18:], "`trunk`" in text) == ("<!-- gitloop -->", "<!-- /gitloop -->\n", True)


@pytest.mark.parametrize(("data", "said"), [("mine".encode("utf-16"), "not a UTF-8"), (b"<!-- gitloop -->", "lacks")])
def test_a_file_for_agents_that_cannot_be_edited_safely_is_left_alone(tmp_path, data, said):
    (tmp_path / "AGENTS.md").write_bytes(data)
    with pytest.raises(UsageError, match=said):
        agents.write_section(tmp_path, "main")
    assert (tmp_path / "AGENTS.md").read_bytes() == data
