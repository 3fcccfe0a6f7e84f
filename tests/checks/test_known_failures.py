"""Tests that fail already, with the real runners."""

import tomllib

import pytest
from harness import CONFIG, FAILED, LANDED
from workflows import WORKFLOW, script, workflow

from gitloop.checks import known_failures
from gitloop.git.repo import Repo
from gitloop.policy.config import Check
from gitloop.toolchains import known_runners

PYTEST = "python -m pytest -q -p no:cacheprovider --junitxml=junit.xml"
KNOWN = "tests/test_app.py::test_proxy"
SUITE = """
    import pytest
    import app

    @pytest.mark.parametrize("number", range(10))
    def test_double(number):
        assert app.double(number) == 2 * number

    def test_proxy():
        assert app.PROXY
"""
APP = "PROXY = False\n\n\ndef double(number):\n    return 2 * number\n"
FILES = {"tests/test_app.py": SUITE, "app.py": APP, ".gitignore": "__pycache__\njunit.xml\n"}


def config(run=PYTEST, known=KNOWN, report='junit = "junit.xml"'):
    return f"""[checks.unit]\nrun = '{run}'\nrunner = "pytest"\n{report}\nretries = 0\nknown_failures = ["{known}"]\n"""


@pytest.fixture
def project(empty):
    empty.commit(FILES | {CONFIG: config()})
    return empty


def listed(repo):
    return tomllib.loads(repo.read(CONFIG))["checks"]["unit"].get("known_failures")


@pytest.mark.parametrize("ci", [{}, {WORKFLOW: workflow("./test.sh"), "test.sh": script("python -m pytest")}])
def test_init_lists_a_test_that_fails_already_and_others_still_count(empty, ci):
    empty.commit(FILES | ci)
    ran = empty.loop("init")
    assert (ran.status, listed(empty), ran.data["results"][0]["excused"]) == (0, [KNOWN], 1)
    empty.commit({})
    empty.branch("bad", {"app.py": APP.replace("2 *", "3 *")})
    empty.branch("good", {"notes.txt": ""})
    rejected = empty.land("bad")
    assert rejected.verdict == FAILED
    assert not any("proxy" in each for each in rejected.result["checks"][0]["failed_tests"])
    landed = empty.land("good")
    assert (landed.verdict, landed.result["checks"][0]["excused"]) == (LANDED, 1)
    assert "1 known failure excused" in empty.text("show").out


def test_init_lists_none_if_over_a_tenth_fails(empty):
    empty.commit(FILES | {"tests/test_more.py": "def test_more(): assert False\n"})
    ran = empty.loop("init")
    assert (ran.status, listed(empty)) == (1, None)
    assert "2 of its 12 tests fail. That is over a tenth" in ran.json["error"]["message"]


def test_init_splits_a_check_whose_tests_are_not_last(empty):
    empty.commit(FILES | {WORKFLOW: workflow("python -m pytest", "coverage report")})
    ran = empty.loop("init")
    assert (ran.status, listed(empty), [each["command"] for each in ran.data["uncovered"]]) == (
        0,
        [KNOWN],
        ["coverage report"],
    )


@pytest.mark.parametrize(
    ("run", "files", "is_excused"),
    [
        (PYTEST, {}, True),
        (f"test -f app.py && {PYTEST}", {}, True),
        ("./test.sh", {"test.sh": script("./lint.sh", PYTEST), "lint.sh": script("test -f app.py")}, True),
        ("make test", {"Makefile": f"test: lint\n\t{PYTEST}\nlint:\n\ttest -f app.py\n".encode()}, True),
        (f"{PYTEST} && test -f app.py", {}, False),
        (f"{PYTEST}; test -f absent", {}, False),
        ("./test.sh", {"test.sh": script(PYTEST, "./lint.sh"), "lint.sh": script("test -f app.py")}, False),
        ("make test lint", {"Makefile": f"test:\n\t{PYTEST}\nlint:\n\ttest -f app.py\n".encode()}, False),
        ("make -k lint test", {"Makefile": f"test:\n\t{PYTEST}\nlint:\n\tfalse\n".encode()}, False),
        (f"{PYTEST} -x", {"tests/test_z.py": "def test_z(): assert False\n"}, False),
        (PYTEST, {"tests/test_z.py": "import pytest\ndef test_z(): pytest.exit('no', 1)\n"}, False),
        (PYTEST, {"tests/test_z.py": "import os\ndef test_z(): os._exit(1)\n"}, False),
        (PYTEST, {"conftest.py": "def pytest_sessionfinish(session): session.exitstatus = 3\n"}, False),
        (PYTEST, {"conftest.py": "def pytest_unconfigure(): print('FAIL Required test coverage of 90%')\n"}, False),
    ],
)
@pytest.mark.parametrize("report", ['junit = "junit.xml"', 'report = "pytest"'])
def test_it_is_excused_only_if_the_runner_finished_and_nothing_else_failed(empty, run, files, is_excused, report):
    empty.commit(FILES | files | {CONFIG: config(run, report=report)})
    empty.branch("change", {"notes.txt": ""})
    assert (empty.land("change").verdict == LANDED) is is_excused


@pytest.mark.parametrize(
    ("run", "is_last"),
    [
        ("./run-suite", True),
        ("python3 runtests.py", True),
        ("./frob && ./run-suite", False),
        ("pytest a && pytest b", False),
        ("for each in a b; do pytest $each; done", False),
        ("npm test", True),
        ("npm run both", False),
        ("npm run hooked", False),
        ("tox -e a", True),
        ("tox -e b", False),
        ("jest --bail", False),
    ],
)
def test_which_commands_end_with_their_runner(empty, run, is_last):
    scripts = '{"scripts": {"pretest": "eslint .", "test": "jest", '
    scripts += '"both": "jest && tsc", "hooked": "jest", "posthooked": "tsc"}}'
    tox = "[testenv:a]\ncommands =\n  mypy\n  pytest\n[testenv:b]\ncommands = pytest\ncommands_post = mypy\n"
    tip = empty.commit({"package.json": scripts, "tox.ini": tox, "runtests.py": "print(1)\n"})
    repo = Repo(empty.path / ".git", empty.path / ".git", empty.path)
    assert (not known_failures.obstacle_in_command(repo, tip, Check(run))) is is_last


def test_listing_one_more_is_held_and_doesnt_excuse_a_test_that_passes_on_the_target(project):
    more = config(known=f'{KNOWN}", "tests/test_app.py::test_double[1]')
    project.branch("sly", {CONFIG: more, "app.py": APP.replace("2 * number", "0 if number == 1 else 2 * number")})
    assert project.land("sly").code in ("protected-path", "check-failed")
    assert project.loop("approve", "sly").status == 1
    assert "number == 1" not in project.show("app.py")


@pytest.mark.parametrize("way", ["landing", "plain commit"])
def test_a_test_that_has_passed_on_the_target_is_excused_no_more(project, way):
    fixed = {"app.py": APP.replace("False", "True")}
    if way == "landing":
        project.branch("fix", fixed)
        assert project.land("fix").verdict == LANDED
    else:
        project.commit(fixed)
    project.branch("again", {"app.py": APP + "# again\n"})
    assert project.land("again").verdict == FAILED
    project.loop("init", "--update")
    assert listed(project) is None


def test_nor_after_it_was_broken_again_past_the_gate(project):
    project.branch("fix", {"app.py": APP.replace("False", "True")})
    project.land("fix")
    project.commit({"app.py": APP + "# again\n"})
    project.branch("change", {"notes.txt": ""})
    assert project.land("change").code == "target-red"


def test_a_pass_on_a_candidate_that_never_landed_changes_nothing(project):
    project.branch("fix", {"app.py": APP.replace("False", "True")})
    assert project.loop("check", "fix").status == 0
    project.branch("change", {"notes.txt": ""})
    assert project.land("change").verdict == LANDED


def test_update_doesnt_list_what_has_begun_to_fail(project):
    project.commit(
        {"tests/test_more.py": "import pytest\n@pytest.mark.parametrize('n', range(30))\ndef test_n(n): assert n\n"}
    )
    assert (project.loop("init", "--update").status, listed(project)) == (1, [KNOWN])


def declare(repo, name, files, origin):
    task = repo.task(name, files)
    assert task.loop("escape", "declare", "--of", origin, "--label", "criteria", "--promote", "unit").status == 0
    task.git("add", "-A")
    task.git("commit", "-qm", "Declare", check=False)
    return repo.land(name)


def test_a_known_failure_proves_its_own_fix_and_no_other(project):
    origin = project.commit({"app.py": APP + "LIMIT = 0\n"})
    comment = {"tests/test_app.py": SUITE + "    # noted\n"}
    assert declare(project, "unproven", comment | {"app.py": APP + "LIMIT = 1\n"}, origin).verdict != LANDED
    fix = comment | {"app.py": APP.replace("False", "True") + "LIMIT = 0\n"}
    assert declare(project, "proven", fix, project.rev("main~1")).verdict == LANDED


def test_an_escapes_proof_is_never_excused(project):
    origin = project.commit({"app.py": APP + "LIMIT = 0\n"})
    proof = {"tests/test_limit.py": "import app\ndef test_limit(): assert app.LIMIT\n"}
    assert declare(project, "fix", proof | {"app.py": APP + "LIMIT = 1\n"}, origin).verdict == LANDED
    listing = config(known=f'{KNOWN}", "tests/test_limit.py::test_limit')
    project.commit({"app.py": APP + "LIMIT = 0\n", CONFIG: listing})
    project.branch("change", {"notes.txt": ""})
    assert project.land("change").code == "target-red"


UNITTEST = """
    import unittest
    class Cases(unittest.TestCase):
        def test_known(self): self.fail()
    for number in range(10):
        setattr(Cases, f"test_{number}", lambda self: None)
"""


def test_unittest_names_its_failures(empty):
    empty.commit({"test_a.py": UNITTEST, WORKFLOW: workflow("python -m unittest")})
    assert (empty.loop("init").status, listed(empty)) == (0, ["test_a.Cases.test_known"])


MOCHA = """
  cart
    ✔ adds
    sums
      1) two: items

  1 passing (4ms)
  1 failing

  1) cart
       sums
         two: items:
     AssertionError [ERR_ASSERTION]: 1 == 2
      at Context.<anonymous> (test/a.js:3:9)
"""


def test_mocha_names_its_failures_and_a_failed_hook_excuses_nothing():
    mocha = known_runners()["mocha"]
    report = mocha.read_output(MOCHA.splitlines())
    assert (list(report.failures), report.total, report.has_ended) == (["cart > sums > two: items"], 2, True)
    assert mocha.has_only_failed_tests(1, MOCHA.splitlines())
    assert not mocha.has_only_failed_tests(1, MOCHA.replace("two: items", '"before all" hook for "a"').splitlines())
    assert not mocha.read_output(MOCHA.splitlines()[:5]).has_ended


def test_another_subtest_is_another_failure(empty):
    cases = UNITTEST.replace("self.fail()", "[self.case(each) for each in range(3)]")
    cases += "    import app\n    def case(self, each):\n"
    cases += "        with self.subTest(i=each): self.assertNotIn(each, app.BAD)\n"
    empty.commit(
        {
            "test_a.py": cases + "    Cases.case = case\n",
            "app.py": "BAD = [1]",
            WORKFLOW: workflow("python -B -m unittest"),
        }
    )
    assert (empty.loop("init").status, listed(empty)) == (0, ["test_a.Cases.test_known (i=1)"])
    empty.commit({})
    empty.branch("worse", {"app.py": "BAD = [1, 2]"})
    assert empty.land("worse").verdict == FAILED


NODE = "const {describe, it, after} = require('node:test')\n"
BAD = NODE + "describe('cart', () => { it('sums', () => { throw Error() }) })\n"


@pytest.mark.parametrize(
    ("added", "verdict"),
    [
        (NODE + "it('more', () => {})", LANDED),
        (BAD, FAILED),
        (NODE + "describe('z', () => { after(() => { throw Error() }); it('fine', () => {}) })", FAILED),
    ],
)
def test_a_namesake_or_a_failed_hook_is_not_excused(empty, needs, added, verdict):
    needs("node")
    passing = "for (let each = 0; each < 10; each++) it(`case ${each}`, () => {})\n"
    empty.commit({"a.test.js": BAD + passing, WORKFLOW: workflow("node --test")})
    assert (empty.loop("init").status, listed(empty)) == (0, ["cart::sums"])
    empty.commit({})
    empty.branch("change", {"b.test.js": added})
    assert empty.land("change").verdict == verdict
