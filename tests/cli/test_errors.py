import os
import shlex
import subprocess

import pytest
from harness import CONFIG, GITLOOP, LANDED, UNIT

from gitloop.policy import load
from gitloop.policy.values import seconds

COMMANDS = [
    ["start", "x"],
    ["status"],
    ["check", "x"],
    ["land", "x"],
    ["land", "--all"],
    ["rollback"],
    ["log"],
    ["show"],
]


def assert_error(ran, status, code):
    assert ran.json.keys() == {"ok", "command", "data", "warnings", "next", "error"}
    assert (ran.status, ran.code, ran.json["ok"]) == (status, code, False)
    assert ran.json["next"]


def test_not_a_repository(home):
    for args in [*COMMANDS, ["init"], ["gc"], ["doctor"], ["drop", "x"], ["restore", "x"], ["hooks", "install"]]:
        ran = home.loop(*args)
        assert_error(ran, 2, "not-a-repository")
        assert ran.json["command"] == args[0]
    ran = home.text("status")
    assert ran.out == ""
    assert ran.err.endswith("Next: git init\n")


def test_no_commits_yet(empty):
    for args in COMMANDS:
        assert_error(empty.loop(*args), 2, "no-commits")


def test_no_identity(repo):
    repo.task("cart", {"cart.txt": "x"})
    repo.write({"../home/.gitconfig": "[user]\nuseConfigOnly = true\n"})
    assert_error(repo.land("cart"), 3, "no-identity")
    assert repo.loop("check", "cart").status == 0
    assert repo.loop("drop", "cart").status == 0
    assert repo.loop("restore", "cart").status == 0


def test_a_bad_task_name(repo):
    for name in ["a/b", "../up", "", "a b", "x.lock", "a..b", "_gate-0", "-x", "$(id)", "a\nb", "x" * 300]:
        assert_error(repo.text("start", "--json", "--", name), 2, "bad-name")
    assert repo.refs() == []
    assert not repo.has("../shop.loop")


def test_an_unknown_name_stops_everything_before_it_starts(repo):
    repo.task("cart", {"cart.txt": "x"})
    for name in ("crat", "main~1", "a b", "\x1b[2J", "", "cart/x"):
        assert_error(repo.land("cart", name), 2, "unknown-branch")
    assert 'did you mean "cart"' in repo.text("land", "crat").err
    assert repo.receipts() == []
    assert_error(repo.loop("drop", "crat"), 2, "unknown-task")
    assert_error(repo.loop("restore", "crat"), 2, "nothing-saved")
    assert_error(repo.loop("start", "x", "--from", "nowhere"), 2, "unknown-revision")
    assert_error(repo.land("cart", "--target", "mian"), 2, "unknown-target")


BAD_USAGE = {
    "lnad": 'did you mean "land"',
    "land --bogus": "--bogus",
    "start": "NAME",
    "land": "",
    "land main": "main",
    "land --all --approve": "unseen",
    "land x --all": "not both",
    "hooks x": "install",
    "adopt": "Name the worktrees",
    "init --local --agents": "Use one of them",
    "verify --allowed-signers missing": "There is no file missing",
    "run --goal= --worker w": "--goal needs a text",
    "run -m x --push --propose": "not both",
    "council '' --member a,b": "The question is empty",
    "escape report --comment": "need a RANGE",
    "escape learn --promote a --waive b": "Give one of",
    "escape declare --remove --of HEAD": "--remove takes no other option",
}


def test_bad_usage(repo):
    for words, said in BAD_USAGE.items():
        ran = repo.loop(*shlex.split(words))
        assert_error(ran, 2, "bad-usage")
        assert said in ran.json["error"]["message"]
    assert repo.loop("run").json["next"] == ["git loop run -h"]
    assert_error(repo.loop("council", "?", "--council", "panel"), 2, "unknown-council")


def test_a_bug_leaves_its_traceback_in_a_file(home):
    script = "from gitloop.cli import main; main._dispatch = lambda *_: 1 / 0; main.main()"
    ran = home.sh(f"TMPDIR={home.path} python -c '{script}'", check=False)
    assert ran.status == 70
    assert "ZeroDivisionError" in home.sh(ran.err.partition("Next: ")[2]).out


def test_a_landing_is_finished_though_nobody_reads_its_output(repo):
    repo.task("cart", {"cart.txt": "x"})
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([GITLOOP, "land", "cart"], cwd=repo.path, env=repo.env, stdout=writer, stderr=writer)
    os.close(writer)
    assert (done.returncode, repo.has("cart.txt"), repo.tasks()) == (0, True, {})


@pytest.mark.parametrize("config", [None, "version = 1\n"])
def test_no_policy(repo, config):
    repo.commit({CONFIG: config})
    repo.branch("brings-its-own", {CONFIG: UNIT})
    assert_error(repo.land("brings-its-own", "--approve"), 2, "no-policy")


def test_a_config_as_windows_saves_it(repo):
    repo.commit({CONFIG: ("\ufeff# café\n" + UNIT).replace("\n", "\r\n").encode()})
    repo.branch("cart", {"cart.txt": "x"})
    assert repo.land("cart").verdict == LANDED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[checks.unit]\nrun = 'x'\nretires = 1", 'unknown key "retires" in checks.unit (did you mean "retries"?)'),
        ("[check.unit]\nrun = 'x'", 'unknown key "check" (did you mean "checks"?)'),
        ("[worktree]\ncopy = '.env'", "worktree.copy: expected a list, got text"),
        ("[checks.unit]\nstage = 'land'", "checks.unit: missing the key `run`"),
        ("[checks.unit]\nrun = ' '", "checks.unit: run is empty"),
        ("[checks.unit]\nrun = 'x'\ntimeout = 'soon'", "'soon' is not a duration"),
        ("[checks.unit]\nrun = 'x'\nretries = -1", "checks.unit.retries: expected a whole number >= 0"),
        ("[checks.unit]\nrun = 'x'\njunit = '../r.xml'", "junit must be a file inside the worktree"),
        ("strategy = 'sqash'", "strategy: invalid value 'sqash'; use 'merge' or 'rebase' or 'squash'"),
        ("protect = ['ci\\run.sh']", "forward slashes"),
        ("protect = ['!']", "not a valid pattern"),
        ("version = 2", "needs a newer gitloop"),
        ("version = 1\n<<<<<<< HEAD", "line 2"),
        ("\n# caf\udce9", "line 2 is not UTF-8"),
    ],
)
def test_a_broken_config_names_the_place_and_the_cause(text, message):
    with pytest.raises(load.BadConfig) as raised:
        load.parse(text.encode(errors="surrogateescape"))
    assert raised.value.message.startswith(CONFIG)
    assert message in raised.value.message


def test_durations():
    assert [seconds(value) for value in ("90s", "1h30m", "500ms", "1.5 m", 20)] == [90, 5400, 0.5, 90, 20]


def test_a_folder_of_refs_that_cannot_be_read_is_not_taken_for_empty(repo):
    (repo.path / ".git/refs/gitloop").mkdir()
    (repo.path / ".git/refs/gitloop/tasks").symlink_to("tasks")  # root may read a closed folder, but not this
    assert repo.loop("status").code == "os-error"


def test_an_isolated_worker_is_told_that_gitloop_is_not_for_it(repo):
    inside = {"GITLOOP_SCRATCH": str(repo.path.parent), "GITLOOP_WORKER": str(repo.path / ".git")}
    assert repo.loop("status", **inside).code == "worker-forbidden"
