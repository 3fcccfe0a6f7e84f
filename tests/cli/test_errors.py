import pytest
from harness import CONFIG, LANDED, UNIT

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


@pytest.mark.parametrize(
    "name", ["a/b", "../up", "", "a b", "x.lock", "a..b", "_gate-0", "-x", "$(id)", "a\nb", "x" * 300]
)
def test_a_bad_task_name(repo, name):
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


@pytest.mark.parametrize(
    "args",
    [
        ["lnad"],
        ["land", "--bogus"],
        ["start"],
        ["land"],
        ["land", "main"],
        ["land", "--all", "--approve"],
        ["hooks", "x"],
    ],
)
def test_bad_usage(repo, args):
    assert_error(repo.loop(*args), 2, "bad-usage")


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
