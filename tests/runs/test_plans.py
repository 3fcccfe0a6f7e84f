import pytest
from harness import UNIT
from plans import plan, ran, task

from gitloop.errors import UsageError
from gitloop.policy import load
from gitloop.runs.plan import planfile
from gitloop.runs.plan.graph import overlap
from gitloop.runs.plan.schema import PlanTask

CONFIG = load.parse(f'{UNIT}[workers.fixer]\nrun = "x"\n[workers.smart]\nagent = "gpt"\n'.encode())
A = '[[task]]\nid = "a"\nrun = "x"\n'
B = '[[task]]\nid = "b"\nrun = "x"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (A + A, ':4: task "a": duplicate id'),
        (A + B + 'needs = ["aa"]', ':4: task "b": it needs "aa", which is no task (did you mean "a"?)'),
        (A + 'needs = ["b"]\n' + B + 'needs = ["a"]', "a cycle: a needs b needs a"),
        (A + 'neds = ["b"]', ':1: task "a": unknown key "neds" (did you mean "needs"?)'),
        (A + 'needs = "b"', "needs: expected a list, got text"),
        ('on_failur = "stop"\n' + A, 'plan.toml: unknown key "on_failur" (did you mean "on_failure"?)'),
        (A + B + 'needs = ["a"]\nfoundation = true', 'foundation task can\'t need the ordinary task "a"'),
        (A + "land = false\n" + B + 'needs = ["a"]', "never lands"),
        ('[[task]]\nid = "a"\nworker = "fixr"', 'unknown worker "fixr" (did you mean "fixer"?)'),
        ('worker = "smart"\n[[task]]\nid = "a"', "has an unknown agent"),
        ('[[task]]\nid = "a"', "it has no worker"),
        ('[[task]]\nrun = "x"', "task number 1: missing the key `id`"),
        ('[[task]]\nid = "a/b"\nrun = "x"', "an id starts with"),
        (A + 'worker = "fixer"', "not both"),
        (A + "red_first = true", "red_first needs checks"),
        (A + 'stall = "soon"', "not a duration"),
        (A + 'budget = { memory = "lots" }', "not a size"),
        (A + "budget = { tokens = 5 }", "can't be enforced"),
        (A + f'prompt = "{"x" * 600_000}"', "over the limit"),
        (A + 'judge = "fixer"', "a judge needs compete"),
        (A + 'budget = { time = "2m" }\nrepair_budget = { time = "1m" }', "can't be below budget.time"),
        (A + 'writes = ["a/../../b"]', "leaves the repository"),
        ('budget = { memory = "1GB" }\n' + A, "a run's budget can't hold memory"),
        ('[[task]]\nid = "a"\nworker = "manual"\nland = false', "completed by landing it"),
        ('[[task]]\nid = "a"\nworker = "manual"\nisolation = "sandbox"', "can't isolate"),
        ('[[task]]\nid = "a"\ncompete = ["fixer", "fixer"]\n' + B.replace("b", "a.2"), 'contenders are named "a.2"'),
        ('[[task]]\nid = "a"\nworker = "acp"', 'needs a table with agent = "acp"'),
        (A * 13, "(case is ignored)\n  and 2 more"),
        ('goal = "x"', "no [[task]]"),
        ('[task]\nid = "a"', "task: expected a list"),
        ("[[task]\n", "line 1"),
    ],
    ids=lambda value: value[-40:],
)
def test_a_bad_plan_names_the_place_and_the_cause(tmp_path, text, message):
    (tmp_path / "plan.toml").write_text(text)
    with pytest.raises(UsageError) as raised:
        planfile.load(tmp_path / "plan.toml", CONFIG)
    assert message in raised.value.message


def test_toml_and_json_as_windows_saves_them_give_one_plan(tmp_path):
    (tmp_path / "a.toml").write_bytes(f'\ufeffgoal = "Café"\n{A}prompt = """x\ny"""'.replace("\n", "\r\n").encode())
    (tmp_path / "a.json").write_text('{"goal": "Café", "task": [{"id": "a", "run": "x", "prompt": "x\\ny"}]}', "utf-16")
    assert planfile.load(tmp_path / "a.toml", CONFIG) == planfile.load(tmp_path / "a.json", CONFIG)


def test_nothing_starts_from_a_bad_plan(repo):
    for args in ([plan(repo, task("a"), task("b", needs=["c"]))], ["missing.toml"], ["-m", "x"], []):
        assert repo.loop("run", *args).status == 2
    assert ran(repo) == repo.refs() == []
    assert repo.loop("resume").code == "unknown-run"


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        (["src/**"], ["src/a.py"], True),
        (["src"], ["./src/deep/*.py"], True),
        (["*.md"], ["src/**"], True),
        (["src/a*"], ["src/ab.py"], True),
        (["src/a"], ["src/ab/**"], False),
        (["a.txt"], ["b.txt"], False),
        (["src/**", "!docs/x"], ["docs/"], False),
        ([], ["**"], False),
    ],
)
def test_overlap(one, other, expected):
    first, second = PlanTask(id="a", writes=one), PlanTask(id="b", writes=other)
    assert bool(overlap(first, second)) == bool(overlap(second, first)) == expected


def test_dry_run_shows_waves_the_critical_path_and_waits(repo):
    repo.commit({"db/schema.sql": "", "db/README": ""})
    tasks = [task("a", writes=["db/**"]), task("b", writes=["db/*.sql"]), task("end", needs=["a"]), task("free")]
    path = plan(repo, *tasks)
    data = repo.loop("run", path, "--dry-run").data
    assert (data["waves"], data["critical_path"]) == ([["a", "free"], ["b", "end"]], ["a", "end"])
    assert "b waits for a: both may write db/schema.sql" in repo.text("run", path, "--dry-run").out
    chart = repo.text("run", path, "--dry-run", "--mermaid").out
    assert chart.startswith("flowchart")
    assert 't2["end"]' in chart
    assert "t0 --> t2" in chart
    assert ran(repo) == repo.refs() == []
