import json
import tomllib

import pytest
from harness import CONFIG, FAILED, LANDED

PROJECTS = {
    "python": (
        {"pyproject.toml": '[build-system]\n[project.optional-dependencies]\ntest = ["x"]\n', "tests/test_a.py": ""},
        (".venv/bin/python -m pytest", "-e '.[test]'", "conftest.py"),
    ),
    "setup.cfg": (
        {"setup.cfg": "[options.extras_require]\ntests =\n    x\n[flake8]\ntest = 1\n", "test_a.py": ""},
        (".venv/bin/python -m pytest", "-e '.[tests]'", "conftest.py"),
    ),
    "setup.py": (
        {"setup.py": "setup(extras_require={'docs': [], 'testing': ['x']})\n", "test_a.py": ""},
        (".venv/bin/python -m pytest", "-e '.[testing]'", "conftest.py"),
    ),
    "requirements": (
        {"requirements.txt": "", "requirements-dev.txt": "", "test_a.py": "", "Makefile": "test:\n"},
        (".venv/bin/python -m pytest", "-r requirements-dev.txt -r requirements.txt", "Makefile"),
    ),
    "node": (
        {"package.json": '\ufeff{"scripts": {"test": "jest"}}', "package-lock.json": "{}"},
        ("npm test", "npm ci", "package.json"),
    ),
    "pnpm": (
        {"package.json": '{"scripts": {"test": "vitest"}}', "pnpm-lock.yaml": ""},
        ("pnpm run test", "pnpm install", "vitest.config.*"),
    ),
    "rust": ({"Cargo.toml": "", "pyproject.toml": ""}, ("cargo test", "cargo fetch", "Cargo.toml")),
    "go": ({"go.mod": ""}, ("go test ./...", "go mod download", "go.mod")),
}


@pytest.mark.parametrize("kind", PROJECTS)
def test_init_detects_the_usual_check(empty, kind):
    files, (run, setup, protected) = PROJECTS[kind]
    empty.commit(files)
    assert empty.loop("init").status == 0
    config = tomllib.loads(empty.read(CONFIG))
    (check,) = config["checks"].values()
    assert check["run"].startswith(run)
    assert check["tests"]
    assert setup in config["worktree"]["setup"]
    assert protected in [*config["protect"], *config["protect_keys"]]


@pytest.mark.parametrize(
    ("script", "metadata", "installed"),
    [
        ("setup(cmdclass={'test': Test}, extras_require={'dev': ['x']})", "", "'.[dev]'"),
        ("setup(package_data={'tests': ['*.json']}, extras_require={'docs': ['x']})", "", "."),
        ("EXTRAS = dict(tests=['x'])\nsetup(extras_require=EXTRAS)", "", "'.[tests]'"),
        ("more = {}\nmore['test'] = ['x']\nsetup(**{'extras_require': more})", "", "'.[test]'"),
        ("setup(extras_require={'test': ['x']})", "[project]\nname = 'a'", "."),
        ("setup(extras_require={'test': ['x']})", "[project]\ndynamic = ['optional-dependencies']", "'.[test]'"),
        ("more: dict = {'test': ['x']}\noptions['extras_require'] = more", "", "'.[test]'"),
        ("more = {}\nmore.update(test=['x'])\nsetup(extras_require=more)", "", "'.[test]'"),
        ("setup(extras_require={'docs': read(dev=True)})", "", "."),
        ("print 'extras_require'", "", "."),
    ],
)
def test_init_installs_only_an_extra_that_setup_py_declares(empty, script, metadata, installed):
    empty.commit({"setup.py": script, "pyproject.toml": metadata, "test_a.py": ""})
    assert empty.loop("init").status == 0
    assert f" -e {installed} pytest" in tomllib.loads(empty.read(CONFIG))["worktree"]["setup"]


def test_from_init_to_a_landing_in_a_make_project(empty, needs):
    needs("make")
    empty.commit({"Makefile": b"lint test: all\n\ttest ! -e bad\nall:\n", "sub/x": ""})
    empty.sh("git branch -m trunk && echo staged > mine && git add mine")
    assert empty.land("--all").status == 2
    empty.at("sub").sh(empty.at("sub").loop("init").json["next"][0])
    assert empty.git("status", "--porcelain") == "A  mine"
    empty.task("bad", {"bad": ""})
    empty.task("sly", {"GNUmakefile": "test:\n"})
    empty.task("good", {"good": ""})
    assert empty.land("bad").verdict == FAILED
    assert empty.land("sly").code == "protected-path"
    empty.git("land", "good")
    assert "good on trunk" in empty.git("receipt")
    assert "0 of 1" in empty.git("escapes")


def test_from_init_to_a_landing_in_a_plain_python_project(empty):
    empty.commit({"test_a.py": "def test_a(): pass\n"})
    empty.sh(empty.loop("init").json["next"][0])
    empty.task("more", {"test_b.py": "def test_b(): pass\n"})
    assert empty.land("more").verdict == LANDED


def test_init_with_a_command_keeps_it_as_typed_and_protects_its_script(empty):
    empty.commit({"verify.py": ""})
    run = "python verify.py \"é\\n\" '$x'"
    empty.loop("init", "--check", run, "--no-hooks")
    config = tomllib.loads(empty.read(CONFIG))
    assert (config["checks"]["unit"]["run"], config["protect"]) == (run, ["/verify.py"])
    assert not empty.has(".git/hooks/pre-commit")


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


def test_init_sees_what_npm_and_make_run_and_build(empty):
    package = '{"scripts": {"test": "npm run unit && node test.js", "unit": "CI=1 ./run.sh lib.js", "prepare": "tsc"}}'
    empty.write({"package.json": package, "run.sh": "", "lib.js": "", "test.js": ""})
    empty.loop("init")
    config = tomllib.loads(empty.read(CONFIG))
    assert [name for name in config["protect"] if name[0] == "/"] == ["/run.sh"]
    assert "setup_inputs" not in config["worktree"]
    empty.write({"package.json": None, CONFIG: None, "Makefile": b"test:\n\t@sh run.sh\nother:\n\tnode lib.js\n"})
    empty.loop("init")
    assert [name for name in tomllib.loads(empty.read(CONFIG))["protect"] if name[0] == "/"] == ["/run.sh"]


MEMBER = '{"scripts": {"test": "node --test"}}'


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"package.json": '{"workspaces": ["a"], "scripts": {"test": "npm run build -ws && jest"}}'}, "--workspaces"),
        ({"package.json": MEMBER, "pnpm-workspace.yaml": "packages: [a]", "pnpm-lock.yaml": ""}, "pnpm -r"),
        ({"package.json": MEMBER, "bun.lockb": ""}, "bun run test"),
        ({"go.mod": "", "test/e2e/go.mod": ""}, "find . -name go.mod"),
        ({"manage.py": "import django", "pyproject.toml": "[tool.pytest.ini_options]", "a/tests.py": ""}, "-m pytest"),
    ],
)
def test_the_check_covers_all_of_the_project(empty, files, expected):
    empty.commit(files | {"a/package.json": MEMBER})
    assert expected in empty.loop("init").data["checks"]["unit"]


def test_init_warns_of_a_crate_outside_the_workspace(empty):
    empty.commit({"Cargo.toml": '[workspace]\nmembers = ["a"]', "a/Cargo.toml": "", "work/Cargo.toml": ""})
    assert "No check runs the tests in work. Add one for each." in empty.loop("init").json["warnings"]


def test_doctor_says_what_an_older_config_leaves_out(empty):
    empty.commit({"go.mod": "", "cart/go.mod": "", CONFIG: '[checks.unit]\nrun = "go test ./..."\n'})
    assert "the check leaves out cart" in empty.text("doctor").out


@pytest.mark.parametrize(
    ("script", "can_rerun"),
    [
        ("node --experimental-vm-modules node_modules/jest/bin/jest.js", True),
        ("cross-env TZ=UTC NODE_OPTIONS='--a --b' jest --ci", True),
        ("TZ=UTC npx vitest run", True),
        ("node scripts/jest.js", False),
        ("jest-like", False),
    ],
)
def test_a_runner_is_known_however_it_is_started(empty, script, can_rerun):
    empty.commit({"package.json": json.dumps({"scripts": {"test": script}})})
    empty.loop("init", "--no-hooks")
    assert ("\nrerun = " in empty.read(CONFIG)) == can_rerun
