"""`init` runs what it has taken from CI, and the config keeps up with CI."""

import os
import pty
import re
import subprocess
import tomllib

import pytest
from harness import CONFIG, FAILED, GITLOOP, LANDED
from workflows import WORKFLOW, script, workflow

HELD = ("held", "protected-path", 1)


def counted(name, word):
    """It fails if a text file has the word."""
    return script(
        f"python3 -c \"import os; open(os.environ['RUNS'], 'a').write('{name} ')\"",
        f"! grep -r --include='*.txt' {word} .",
    )


@pytest.fixture
def project(empty, home):
    empty.env["RUNS"] = str(home.path / "runs")
    files = {"lint.sh": counted("lint", "UGLY"), "test.sh": counted("test", "BROKEN"), "app.txt": "fine\n"}
    empty.commit(
        files | {WORKFLOW: workflow("./lint.sh", "./test.sh", "./deploy.sh"), "deploy.sh": counted("deploy", "x")}
    )
    return empty


def config_of(repo):
    return tomllib.loads(repo.read(CONFIG))


def results(ran):
    return {row["name"]: row["result"] for row in ran.data["results"]}


def initialised(repo):
    repo.sh(repo.loop("init").json["next"][0])
    return repo


def test_init_runs_each_check_once_and_the_gate_is_as_strict_as_ci(project, home):
    ran = project.text("init")
    assert (ran.status, home.read("runs")) == (0, "lint test ")
    assert ran.err.index("lint: ./lint.sh") < ran.err.index("lint on main")
    assert [line.split()[:4] for line in ran.out.splitlines() if "ci.yml" in line][:2] == [
        ["lint", "ci.yml", "(test)", "passed"],
        ["unit", "ci.yml", "(test)", "passed"],
    ]
    assert f"# From {WORKFLOW} (test)" in project.read(CONFIG)
    assert project.git("status", "--porcelain") == "?? .gitloop/"
    project.commit({})
    for name, text in (("ugly", "UGLY"), ("broken", "BROKEN"), ("good", "good")):
        project.branch(name, {f"{name}.txt": text})
    home.write({"runs": ""})
    assert project.land("ugly").verdict == FAILED
    assert home.read("runs") == "lint lint "  # and not on the target, which has passed in init
    assert [project.land(name).verdict for name in ("broken", "good")] == [FAILED, LANDED]


def test_no_verify_runs_nothing_and_doesnt_claim_a_pass(project, home):
    ran = project.loop("init", "--no-verify")
    assert (ran.data["checks"], ran.data["results"]) == ({"lint": "./lint.sh", "unit": "./test.sh"}, [])
    assert ran.data["uncovered"] == [
        {"command": "./deploy.sh", "source": f"{WORKFLOW} (test)", "reason": "it publishes or deploys"}
    ]
    assert not home.has("runs")


@pytest.mark.parametrize(("answer", "runs"), [(b"n\n", None), (b"y\n", "lint test ")])
def test_at_a_terminal_it_asks_first(project, home, answer, runs):
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [GITLOOP, "init"], cwd=project.path, env=project.env, stdin=theirs, stderr=theirs, stdout=theirs
    )
    shown = b""
    while b"Run them?" not in shown:
        shown += os.read(ours, 4096)
    assert b"./lint.sh" in shown
    assert not home.has("runs")
    os.write(ours, answer)
    os.close(theirs)
    with open(ours, "rb") as rest, pytest.raises(OSError, match="Input/output"):
        rest.read()
    assert process.wait() == 0
    assert (home.read("runs") if home.has("runs") else None) == runs


def test_a_linter_that_fails_or_cant_start_is_a_comment_until_it_passes(project):
    project.commit({"app.txt": "UGLY", WORKFLOW: workflow("./lint.sh", "hadolint Dockerfile", "./test.sh")})
    ran = project.loop("init")
    assert (ran.status, list(config_of(project)["checks"])) == (0, ["unit"])
    assert {each["command"]: each["reason"] for each in ran.data["uncovered"]} == {
        "./lint.sh": "it fails on the untouched target (exit 1)",
        "hadolint Dockerfile": "hadolint is not installed: install it as CI does, and put it on PATH",
    }
    assert '# run = "./lint.sh"' in project.read(CONFIG)
    project.commit({"app.txt": "fine"})
    assert "./lint.sh" in project.loop("init", "--update").data["checks"].values()
    assert (project.read(CONFIG).count("Left out"), project.read(CONFIG).count('run = "./lint.sh"')) == (1, 1)


def test_linters_read_the_config_too(project):
    project.commit({"lint.sh": script("! git grep -l 'stra[t]egy'")})
    (left_out, _) = project.loop("init").data["uncovered"]
    assert left_out["reason"] == f"it objects to {CONFIG}. Have it skip .gitloop"


def test_tests_that_cant_pass_stay_and_init_says_what_to_do(project):
    project.commit({"app.txt": "BROKEN"})
    ran = project.loop("init")
    assert (ran.status, ran.code, results(ran)) == (1, "check-failed", {"lint": "passed", "unit": "failed"})
    assert config_of(project)["checks"]["unit"]["run"] == "./test.sh"
    assert ran.json["next"][-1] == "git loop init --update"
    project.sh("echo fine > app.txt && git commit -qam Repair")
    again = project.loop("init", "--update")
    assert (again.status, results(again), again.data["written"]) == (0, {"lint": "passed", "unit": "passed"}, False)


def test_a_setup_that_fails_takes_only_its_own_checks_along(project):
    docs = workflow("pip install --no-index ./absent", "mypy")
    project.commit({".github/workflows/types.yml": docs})
    ran = project.loop("init")
    assert results(ran) == {"lint": "passed", "unit": "passed", "types": "left out"}
    assert "worktree" not in config_of(project)


def test_a_build_that_fails_here_doesnt_take_the_tests_along(project):
    project.commit({"build.sh": script("exit 1"), WORKFLOW: workflow("./build.sh", "./test.sh")})
    ran = project.loop("init")
    assert (ran.data["checks"], [each["command"] for each in ran.data["uncovered"]]) == (
        {"unit": "./test.sh"},
        ["./build.sh"],
    )


def test_a_check_runs_in_its_folder_with_its_variables(empty):
    check = script('test "$A" = \'a "b" `c` $d\'', '! grep -r BROKEN --include="*.txt" .')
    step = {"run": "./test.sh", "working-directory": "my api", "env": {"A": 'a "b" `c` $d'}}
    empty.commit({"my api/test.sh": check, WORKFLOW: workflow(step)})
    initialised(empty)
    empty.branch("sly", {"my api/test.sh": script(":")})
    empty.branch("inside", {"my api/a.txt": "BROKEN"})
    empty.branch("beside", {"a.txt": "BROKEN"})
    assert [empty.land(name).verdict for name in ("sly", "inside", "beside")] == [HELD, FAILED, LANDED]


def test_an_unreadable_setup_cfg_doesnt_stop_init(empty):
    empty.commit({"setup.cfg": "[a]\nb = 1\nb = 2\n[a]\n", "test_a.py": "def test_a(): pass\n"})
    ran = empty.loop("init", "--no-verify")
    assert (ran.status, ran.data["detected"], "setup.cfg" in ran.json["warnings"][0]) == (0, ["python"], True)


@pytest.mark.parametrize(
    ("after", "verdict"),
    [
        (workflow("./test.sh"), HELD),
        (workflow("./lint.sh || true", "./test.sh"), HELD),
        (workflow({"run": "./lint.sh", "if": "false"}, "./test.sh"), HELD),
        (workflow({"run": "./lint.sh", "continue-on-error": True}, "./test.sh"), HELD),
        (workflow("./lint.sh", "./test.sh", on="schedule"), HELD),
        (workflow("./lint.sh", "./test.sh", on="{push: {branches: [main]}}"), HELD),
        (workflow("./lint.sh", "./test.sh", on="{pull_request: {paths-ignore: ['**']}}"), HELD),
        (workflow("./lint.sh", "./test.sh", job="if: contains(github.event.pull_request.labels.*.name, 'ci')"), HELD),
        (workflow({"run": "./lint.sh", "env": {"A": "${{ secrets.A }}"}}, "sh test.sh"), LANDED),
        ("jobs: [", HELD),
        (None, HELD),
        (workflow("./test.sh", "echo hi\n./lint.sh --verbose", job="timeout-minutes: 5"), LANDED),
        (workflow("./lint.sh", "./test.sh", "mypy", job="strategy: {matrix: {python: ['3.13']}}"), LANDED),
    ],
)
def test_only_a_change_that_removes_a_checks_command_from_ci_is_held(project, after, verdict):
    initialised(project).branch("edit", {WORKFLOW: after})
    assert project.land("edit").verdict == verdict


def test_a_command_may_move_to_another_file(project):
    initialised(project).branch("move", {WORKFLOW: None, ".gitlab-ci.yml": "all: {script: [./lint.sh, ./test.sh]}"})
    assert project.land("move").verdict == LANDED


def test_status_and_doctor_tell_of_a_new_step_and_update_takes_it_in(project):
    initialised(project)
    edited = project.read(CONFIG).replace('run = "./test.sh"', 'run = "./test.sh" # mine\ntimeout = "5m"')
    project.commit({CONFIG: f"# Ours.\n{edited}".replace("\n", "\r\n").encode()})
    assert project.loop("status").data["ci"] == {}
    steps = workflow("./lint.sh --all", "./test.sh", "./typecheck.sh")
    project.branch("types", {"typecheck.sh": counted("types", "UNTYPED"), WORKFLOW: steps})
    assert project.land("types").verdict == LANDED
    assert "it gained ./lint.sh --all, ./typecheck.sh" in project.text("status").out
    assert "./typecheck.sh" in [each["command"] for each in project.loop("doctor").data["uncovered"]]
    ran = project.loop("init", "--update")
    assert ran.data["checks"] == {"lint": "./lint.sh --all", "unit": "./test.sh", "types": "./typecheck.sh"}
    saved = (project.path / CONFIG).read_bytes()
    assert saved.startswith(b"# Ours.\r\n")
    assert b'# mine\r\ntimeout = "5m"' in saved
    assert saved.count(b"\n") == saved.count(b"\r\n")
    project.sh(ran.json["next"][0])
    assert (project.loop("status").data["ci"], project.loop("doctor").data["uncovered"]) == ({}, [])
    assert not project.loop("init", "--update").data["written"]


def test_update_doesnt_bring_back_a_check_that_was_deleted(project):
    text = initialised(project).read(CONFIG)
    project.commit({CONFIG: text[: text.index("[checks.lint]")] + text[text.index("[checks.unit]") :]})
    ran = project.loop("init", "--update")
    assert (list(ran.data["checks"]), ran.data["uncovered"][0]["reason"]) == (
        ["unit"],
        "its check was taken out of the config",
    )


@pytest.mark.parametrize(
    "own",
    [
        '[checks.mine]\nrun = "./test.sh"',
        'checks.mine.run = "./test.sh"\n',
        '[checks]\nmine = { run = ["./test.sh"] }\n',
    ],
)
def test_update_adds_to_a_config_that_was_written_by_hand(project, own):
    project.commit({CONFIG: own})
    assert project.loop("init", "--update").data["checks"].keys() == {"mine", "lint"}


def test_init_in_a_clone_of_a_gated_project_runs_nothing(project, home):
    initialised(project)
    home.write({"runs": ""})
    ran = project.loop("init")
    assert (home.read("runs"), ran.data["written"], len(ran.data["uncovered"])) == ("", False, 1)


def test_a_local_config_is_proved_and_updated_too(project):
    assert results(project.loop("init", "--local")) == {"lint": "passed", "unit": "passed"}
    project.commit(
        {"typecheck.sh": script("test -f app.txt"), WORKFLOW: workflow("./lint.sh", "./test.sh", "./typecheck.sh")}
    )
    assert "types" in project.loop("init", "--update").data["checks"]
    assert project.git("status", "--porcelain") == ""


def test_a_longer_command_that_was_there_doesnt_stand_for_one_that_goes(project):
    project.commit({WORKFLOW: workflow("./lint.sh", "./lint.sh --docs", "./test.sh")})
    initialised(project).branch("edit", {WORKFLOW: workflow("./lint.sh --docs", "./test.sh")})
    assert project.land("edit").verdict == HELD


def test_update_doesnt_add_a_fallback_twice(project):
    makefile = b"test:\n\ttrue\nci-test:\n\tfalse\n"
    project.commit({"Makefile": makefile, WORKFLOW: workflow("make ci-test")})
    before = initialised(project).read(CONFIG)
    assert project.loop("init", "--update").data["checks"] == {"unit": "make test"}
    assert project.read(CONFIG).count("Left out") == before.count("Left out") == 1


def test_a_linter_is_left_out_for_its_own_folder_alone(project):
    steps = [{"run": "../lint.sh", "working-directory": folder} for folder in ("api", "web")]
    project.commit({"api/a.txt": "", "web/a.txt": "UGLY", WORKFLOW: workflow(*steps, "./test.sh")})
    assert sorted(results(project.loop("init")).values()) == ["left out", "passed", "passed"]


def test_update_adds_only_the_installs_that_ci_has_gained(project):
    project.commit({WORKFLOW: workflow("pip install a==1", "./test.sh")})
    project.loop("init", "--no-verify")
    project.commit({CONFIG: project.read(CONFIG).replace("a==1", "a==2")})
    project.commit({WORKFLOW: workflow("pip install a==1", "pip install b", "./test.sh", "pip install c", "./lint.sh")})
    project.loop("init", "--update", "--no-verify")
    assert re.findall(r"pip install (\S+)", config_of(project)["worktree"]["setup"]) == ["a==2", "b", "c"]


def test_no_check_is_left_out_because_the_worktree_cant_be_made(project):
    project.write({".gitmodules": '[submodule "a"]\npath = a\nurl = ./absent\n'})
    project.sh(f"git add .gitmodules && git update-index --add --cacheinfo 160000,{'1' * 40},a && git commit -qm Sub")
    ran = project.loop("init")
    assert (ran.status, results(ran)) == (1, {"lint": "failed", "unit": "failed"})


def test_a_missing_version_of_a_program_is_named(project):
    project.commit({"test.sh": script("echo 'warn: pnpm requires at least Node.js v22.13'", "exit 1")})
    assert "Node.js 22.13 is not installed" in project.loop("init").json["error"]["message"]
