"""What `init` makes of a project's files. tests/toolchains runs that with the real tools."""

import json
import shutil

import detecting
import pytest

from gitloop import toolchains
from gitloop.install import config_text, holes, init
from gitloop.policy import load
from gitloop.policy.config import Config
from gitloop.toolchains.base import Detected
from gitloop.toolchains.loosening import Judge
from gitloop.workflows.drafts import of_detected


@pytest.fixture
def config(project):
    def draft(files, command=None):
        return load.parse(detecting.config_for(project(files), command).encode())

    return draft


def judge_of(drafts, files, config):
    return Judge(drafts.repo, drafts.tree(files), config).files()


# A project's files; and the start of its check, a part of its setup, and a file that is protected.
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
        (".venv/bin/python -m pytest", "-r requirements-dev.txt -r requirements.txt", "pytest.ini"),
    ),
    "node": (
        {"package.json": '\ufeff{"scripts": {"test": "jest"}}', "package-lock.json": "{}"},
        ("npm test", "npm ci", "package.json"),
    ),
    "pnpm": (
        {"package.json": '{"scripts": {"test": "vitest"}}', "pnpm-lock.yaml": ""},
        ("pnpm run test", "pnpm install", "vitest.config.ts"),
    ),
    "rust": ({"Cargo.toml": "", "pyproject.toml": ""}, ("cargo test", "cargo fetch", "Cargo.toml")),
    "go": ({"go.mod": ""}, ("go test ./...", "go mod download", "go.mod")),
    "rspec": ({"Gemfile": "", "spec/a_spec.rb": ""}, ("bundle exec rspec", "--local path vendor/bundle", ".rspec")),
    "minitest": (
        {"Gemfile": "", "Rakefile": "Rake::TestTask.new", "test/a_test.rb": ""},
        ("bundle exec rake test TESTOPTS=-v", "bundle install", "Rakefile"),
    ),
    "rails": (
        dict.fromkeys(["Gemfile", "bin/rails", "config/application.rb", "test/models/a_test.rb"], ""),
        ("bundle exec ruby bin/rails test -v", "bundle install", "bin/rails"),
    ),
    "maven": ({"pom.xml": "", "src/test/java/A.java": ""}, ("mvn --batch-mode", None, ".mvn/maven.config")),
    "mvnw": ({"pom.xml": "", "mvnw": "#!/bin/sh\n"}, ("sh mvnw --batch-mode", None, "mvnw")),
    "gradle": ({"build.gradle.kts": ""}, ("gradle --no-daemon --rerun-tasks", None, "build.gradle.kts")),
    "cmake": (
        {"CMakeLists.txt": "include(CTest)", "Makefile": "test:\n"},
        ("cmake -S . -B build && ", None, "CMakeLists.txt"),
    ),
    "make": ({"Makefile": "test:\n"}, ("make test", None, "Makefile")),
}


@pytest.mark.parametrize("kind", PROJECTS)
def test_the_usual_check(config, drafts, kind):
    files, (run, setup, protected) = PROJECTS[kind]
    written = config(files)
    (check,) = written.checks.values()
    assert check.run.startswith(run)
    assert check.tests
    assert (check.runner or "") == toolchains.runner_of(check).name
    assert setup in written.worktree.setup if setup else not written.worktree.setup
    assert protected in judge_of(drafts, {protected: ""} | files, written)


@pytest.mark.parametrize(
    ("files", "names"),
    [
        (["requirements.txt"], ["python"]),
        (["requirements.txt", "Makefile"], ["make"]),
        (["requirements.txt", "go.mod", "Makefile"], ["go"]),
        (["requirements.txt", "test_a.py", "go.mod", "Makefile"], ["python", "go"]),
        (["README"], []),
    ],
)
def test_only_the_toolchains_with_the_best_evidence_count(project, files, names):
    found = toolchains.detect(project(dict.fromkeys(files, "test:\n")))
    assert [toolchain.name for toolchain in found] == names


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
def test_only_an_extra_that_setup_py_declares_is_installed(config, script, metadata, installed):
    written = config({"setup.py": script, "pyproject.toml": metadata, "test_a.py": ""})
    assert f" -e {installed} pytest" in written.worktree.setup


@pytest.mark.parametrize(
    "files",
    [
        {"package.json": '{"scripts": {"test": "npm run unit && node test.js", "unit": "CI=1 ./run.sh lib.js"}}'},
        {"Makefile": "test:\n\t@sh run.sh\nother:\n\tnode lib.js\n"},
    ],
)
def test_the_scripts_that_the_tests_start_are_protected(config, drafts, files):
    others = {"run.sh": "", "lib.js": "", "test.js": ""}
    assert judge_of(drafts, files | others, config(files | others)) == {*files, "run.sh"}


DJANGO = {"site/manage.py": 'import django\nos.environ.setdefault("DJANGO_SETTINGS_MODULE", "shop.settings")'}
TWO_PACKAGES = {f"{name}/{file}": "" for name in "ab" for file in ("pyproject.toml", "tests/test_it.py")}
UV_SOURCES = """
[dependency-groups]
test = []
[tool.uv]
workspace = {}
sources = {copied = {path = "./lib"}, linked = {path = "other", editable = true}}
"""
POETRY_LOCK = """
[[package]]
source = {type = "directory", url = "lib"}
[[package]]
develop = true
source = {type = "directory", url = "other"}
"""


@pytest.mark.parametrize(
    ("files", "run", "setup", "folders"),
    [
        (DJANGO | {"requirements.txt": ""}, "python site/manage.py test site ", "-r requirements.txt", []),
        (DJANGO | {"requirements.txt": "pytest-django"}, "--ds=shop.settings -o pythonpath=site", "pytest-django", []),
        (TWO_PACKAGES | {"tests/sample/setup.py": ""}, "--import-mode=importlib", "-q -e ./a -e ./b pytest", []),
        (TWO_PACKAGES | {"pytest.ini": "[pytest]\ntestpaths = b"}, "junit.xml", "-q -e ./b pytest", []),
        ({"requirements.txt": "./lib\n-e ./other\n"}, "pytest", "-r requirements.txt", ["/lib"]),
        ({"pyproject.toml": "[dependency-groups]\ndev = []"}, "pytest", "'pip>=25.1' && ", []),
        (
            {"pyproject.toml": UV_SOURCES, "uv.lock": ""},
            "pytest",
            "uv sync -q --locked --all-packages --group test --reinstall-package=copied && ",
            ["/lib"],
        ),
        ({"pyproject.toml": "", "poetry.lock": POETRY_LOCK}, "pytest", "poetry install", ["/lib"]),
    ],
)
def test_python_projects(config, tmp_path, monkeypatch, files, run, setup, folders):
    """`folders` are those that setup installs a copy of."""
    monkeypatch.setattr(shutil, "which", lambda program: program)
    written = config(files)
    assert run in written.checks["unit"].run
    assert setup in written.worktree.setup
    assert [name for name in written.worktree.setup_inputs if name[0] == "/"] == folders


def test_a_manifest_that_cannot_be_read_stops_init_but_not_doctor(project):
    broken = project({"package.json": "{"})
    with pytest.raises(init.UsageError, match=r"Can't read package\.json"):
        detecting.config_for(broken, None)
    assert holes.find(broken, load.parse(b"")) == []


@pytest.mark.parametrize(("prepare", "inputs"), [("tsc", None), ("husky", ["package.json"])])
def test_setup_that_builds_runs_for_every_candidate(config, prepare, inputs):
    package = json.dumps({"scripts": {"test": "x", "prepare": prepare}})
    assert config({"package.json": package}).worktree.setup_inputs == inputs


MEMBER = '{"scripts": {"test": "node --test"}}'


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"package.json": '{"workspaces": ["a"], "scripts": {"test": "npm run build -ws && jest"}}'}, "--workspaces"),
        ({"package.json": MEMBER, "pnpm-workspace.yaml": "packages: [a]", "pnpm-lock.yaml": ""}, "pnpm -r"),
        ({"package.json": MEMBER, "pnpm-workspace.yaml": "packages: [a]"}, "pnpm -r"),
        ({"package.json": MEMBER, "bun.lockb": ""}, "bun run test"),
        ({"go.mod": "", "test/e2e/go.mod": ""}, "find . -name go.mod"),
        ({"manage.py": "import django", "pyproject.toml": "[tool.pytest.ini_options]", "a/tests.py": ""}, "-m pytest"),
    ],
)
def test_the_check_covers_all_of_the_project(config, files, expected):
    assert expected in config(files | {"a/package.json": MEMBER}).checks["unit"].run


@pytest.mark.parametrize(
    ("script", "runner"),
    [
        ("node --experimental-vm-modules node_modules/jest/bin/jest.js", "jest"),
        ("cross-env TZ=UTC NODE_OPTIONS='--a --b' jest --ci", "jest"),
        ("TZ=UTC npx vitest run", "vitest"),
        ("tsc && node --test", "node:test"),
        ("node scripts/jest.js", None),
        ("vitest --reporter=dot", None),
        ("jest | tee log", None),
        ("jest-like", None),
    ],
)
def test_a_runner_is_known_however_a_script_starts_it(config, script, runner):
    check = config({"package.json": json.dumps({"scripts": {"test": script}})}).checks["unit"]
    assert (check.runner, bool(check.rerun)) == (runner, bool(runner))


@pytest.mark.parametrize(
    ("command", "runner", "has_setup"),
    [("pytest -q", "pytest", False), (".venv/bin/python -m pytest", "pytest", True), ("./pytest.sh", None, False)],
)
def test_the_users_own_command_gets_the_environment_only_if_it_names_it(config, drafts, command, runner, has_setup):
    written = config({"requirements.txt": "", "test_a.py": ""}, command)
    assert (written.checks["unit"].runner, bool(written.worktree.setup)) == (runner, has_setup)
    assert "conftest.py" in judge_of(drafts, {"conftest.py": ""}, written)


@pytest.mark.parametrize("run", ["a \"b\" 'c' \\n", "a\nb", "a\n'''b", "a\n\x1b\x7f\rb", "a\nb'", "\u00e9 # x"])
def test_any_command_is_written_so_that_it_reads_back(run):
    draft = of_detected(Detected(run=run, tests=[]), run)
    additions = config_text.Additions({"unit": draft}, [config_text.LeftOut("lint", draft, run)])
    written = config_text.with_additions(config_text.first("Heading", {}, []), Config(), additions)
    assert load.parse(written.encode()).checks["unit"].run.removesuffix("\n") == run


@pytest.mark.parametrize(
    ("files", "run", "said"),
    [
        ({"go.mod": "", "cart/go.mod": ""}, "go test ./...", "the check leaves out cart"),
        ({"Cargo.toml": '[workspace]\nmembers = ["a"]', "a/Cargo.toml": ""}, "cargo test", "the check leaves out a"),
        ({"package.json": '{"workspaces": ["a"]}', "a/package.json": MEMBER}, "npm test", "the check leaves out a"),
        ({"go.mod": "", "web/package.json": MEMBER}, "true", "no check runs the tests in web"),
        ({"tox.ini": "[pytest]\ntestpaths = x", "api/setup.py": "", "api/test_a.py": ""}, "true", "tests in api"),
        ({"Cargo.toml": "", "a/Cargo.toml": ""}, "cargo test", "no check runs the tests in a"),
        ({"Cargo.toml": '[workspace]\nmembers = ["*"]\nexclude = ["a"]', "a/Cargo.toml": ""}, "true", "tests in a"),
    ],
)
def test_where_a_config_falls_short(project, files, run, said):
    config = load.parse(f'[checks.unit]\nrun = "{run}"'.encode())
    assert said in "\n".join(holes.find(project(files), config))


def test_stale_setup_and_unguarded_tests_are_holes_too(project):
    files = {"package.json": '{"scripts": {"test": "jest", "prepare": "tsc"}}', "a.test.js": "", "test/b.js": ""}
    config = '[worktree]\nsetup = "npm ci"\nsetup_inputs = []\n[checks.unit]\nrun = "npm test"\ntests = ["test/"]'
    stale, unguarded = holes.find(project(files), load.parse(config.encode()))
    assert ("Remove setup_inputs" in stale, "covers a.test.js, so" in unguarded) == (True, True)
