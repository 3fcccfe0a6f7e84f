"""Python: pytest or Django's runner, with pip, uv or Poetry."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from gitloop.git.trees import FileDiff
from gitloop.toolchains.base import Detected, Evidence, Loosening, Toolchain, Variables
from gitloop.toolchains.formats import Settings, shown
from gitloop.toolchains.judge.tree import Tree
from gitloop.toolchains.judge.walk import Walk
from gitloop.toolchains.project import Project
from gitloop.toolchains.python import ci, imports, installing, modules, pre_commit, requirements, tools
from gitloop.toolchains.python.installing import MANIFESTS
from gitloop.toolchains.runners.outputs import Unittest
from gitloop.toolchains.runners.pytest import Pytest

_TEST_FILES = ("test_*.py", "*_test.py", "tests.py")
_PYTEST_FILES = ["conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml"]
_SHARED_FILES = ["pyproject.toml", "setup.cfg", "tox.ini"]
_FROZEN = r"\buv (sync|run|export)\b[^;&|\n]* --frozen\b"
_RELOCK = {"uv.lock": "uv lock", "poetry.lock": "poetry lock", "pdm.lock": "pdm lock --update-reuse"}
# Django exits 0 when it finds no test.
_DJANGO = """output=$({run} 2>&1); status=$?; printf '%s\\n' "$output"
test $status = 0 && ! printf '%s\\n' "$output" | grep -Eq '^(Found|Ran) 0 test'"""


class Python(Toolchain):
    name = "python"
    title = "Python"
    runners = (Pytest(), Unittest())
    launchers = ("uv", "uvx", "poetry", "pdm", "hatch", "pipenv", "pipx", "pixi", "conda")
    linters = ("flake8", "ruff", "mypy")
    manifests = MANIFESTS
    locks = (*_RELOCK, "pylock*.toml")
    install_markers = ("pyvenv.cfg",)
    bytecode = ("__pycache__",)  # it is trusted by its source's size and whole seconds
    with_own_path = (r"site-packages/([^/]+\.(pth|egg-link)|_[^/]+\.py|[^/]+/direct_url\.json)",)
    search_paths = ("MYPYPATH", "UV_PROJECT", "UV_WORKING_DIR", "UV_WORKING_DIRECTORY")
    shared_folders = ("UV_PROJECT_ENVIRONMENT",)  # uv would point it at whichever worktree ran last
    build_folder_settings = ("UV_PROJECT_ENVIRONMENT=",)
    switches = (
        "PYTEST_(ADDOPTS|PLUGINS|DISABLE_PLUGIN_AUTOLOAD)=",
        "(PYTHON(OPTIMIZE|WARNINGS)|COVERAGE_RCFILE|PYLINTRC|HYPOTHESIS_PROFILE|UV_(FROZEN|NO_SYNC))=",
        "(SKIP|TOX_(SKIP_ENV|OVERRIDE)|TOXENV|NOX(SESSION|PYTHON))=",  # pre-commit's, tox's and nox's
    )
    tools = tools.TOOLS
    read = staticmethod(pre_commit.read)
    packages = staticmethod(requirements.packages)

    commands = ci.COMMANDS
    task_runners = ("tox", "nox", "poe", "hatch", "pdm", "invoke", "inv")
    actions = ci.ACTIONS
    downloads = ci.DOWNLOADS
    wrong_versions = ci.WRONG_VERSIONS
    lacking_package = ci.LACKING_PACKAGE
    for_gate = staticmethod(ci.for_gate)
    pieces = staticmethod(ci.pieces)
    needs = staticmethod(ci.needs)
    as_of = staticmethod(ci.as_of)
    dated_setup = staticmethod(ci.dated_setup)
    with_report = staticmethod(ci.with_report)
    instead = staticmethod(ci.instead)
    linters_without_ci = staticmethod(ci.own_linters)
    migration_checks = staticmethod(ci.migration_checks)

    # An editable install imports from the checkout wherever it is run.
    to_gate = staticmethod(imports.to_gate)
    for_command = staticmethod(imports.for_command)
    refuse_if_checkout_is_used = staticmethod(imports.refuse_if_checkout_is_used)
    warnings = staticmethod(imports.warnings)
    is_installed_program = staticmethod(imports.is_installed_program)

    def detect(self, project: Project) -> Detected | None:
        if not project.has(*(f"/{name}" for name in (*MANIFESTS, "setup.cfg", "requirements.txt")), *_TEST_FILES):
            return None
        manage = min(project.matching("manage.py"), key=len, default=None)
        manage = manage if manage and "django" in project.text(manage).lower() and manage.count("/") < 2 else None
        has_pytest = not manage or _uses_pytest(project)
        members = [folder for folder in project.members(*MANIFESTS) if _is_collected(project, folder)]
        runners = ["pytest", "pytest-django"] if manage and has_pytest else ["pytest"]
        setup = installing.setup_for(project, runners, members)
        run = _pytest(project, setup.python, manage) if has_pytest else _django(setup.python, manage or "")
        return Detected(
            run=run,
            runner=Pytest.name if has_pytest else None,
            rerun=f'{run} --continue-on-collection-errors "$@"' if has_pytest else None,
            junit="junit.xml" if has_pytest else None,
            tests=["tests/", "test/", "testing/", *_TEST_FILES, *(["test*.py"] if manage else [])],
            regenerate={name: command for name, command in _RELOCK.items() if name in project.names},
            setup=setup.command,
            fuller_setup=installing.setup_for(project, runners, members, all_extras=True).command,
            setup_inputs=setup.inputs + project.present(*installing.COMPILED),
            covers=members,
            environment=".venv",
            evidence=Evidence.TESTS if project.has(*_TEST_FILES) else Evidence.SETTINGS_ONLY,
        )

    def has_tests(self, project: Project, member: str) -> bool:
        return bool(_tests_in(project, member))

    def risks(self, text: str) -> Iterator[str]:
        yield from imports.risks(text)
        if re.search(_FROZEN, text) and not re.search("lock --(check|locked)", text):
            yield "has uv accept a lock file that is out of date. Write --locked in place of --frozen"

    def packages_beside(self, programs: Path) -> Iterable[Path]:
        """Debian's are in dist-packages, and pyenv's shims stand for all its versions."""
        prefix = programs.parent
        if programs.name == "shims":
            return [*prefix.glob("version"), *prefix.glob("versions/*/lib/*/site-packages/*")]
        prefixes = [prefix]
        if (programs / "python3").exists() and not (prefix / "pyvenv.cfg").exists():
            prefixes += [prefix / "local", Path(os.path.expanduser("~/.local"))]  # where pip installs for it
        return [package for each in prefixes for package in each.glob("lib/*/*-packages/*")]

    def source_of(self, bytecode: str) -> str | None:
        found = re.fullmatch(r"(.*/|)__pycache__/([^/]+)\.[a-z]+-?\d+(-pytest-[\d.]+)?\.pyc", bytecode)
        return f"{found[1]}{found[2]}.py" if found else None

    def kept_apart(self, env: Variables, root: Path) -> Variables:
        """Bytecode outside the worktree would outlive the cleaning of a gate."""
        return {name: value for name, value in env.items() if name != "PYTHONPYCACHEPREFIX"}

    def loosenings(self, walk: Walk, after: Tree, file: FileDiff) -> Iterator[Loosening]:
        yield from modules.loosenings(walk, after, file)
        if tools.FROZEN_UV in walk.tools and requirements.outdates_lock(walk.tree, after, file.path):
            yield Loosening(file.path, "uv.lock is now out of date, which --frozen accepts; run uv lock")

    def meaning(self, settings: Settings, key: str) -> str | None:
        """pytest reads [tool.pytest] as it reads [tool.pytest.ini_options], and formatters turn one into the other."""
        option = re.fullmatch(r"tool\.pytest\.(?:ini_options\.)?(\w+)", key)
        if not option:
            return None
        if option[1] == "minversion":  # which they set as they do so. It can only make pytest refuse to run
            return ""
        both = (shown(settings, f"tool.pytest.{table}{option[1]}") for table in ("", "ini_options."))
        return " ".join("".join(both).replace('"', "").split())


def _settings(project: Project) -> str:
    """The files that may configure pytest, as one text."""
    return "\n".join(project.text(name) for name in (*_PYTEST_FILES, *_SHARED_FILES))


def _uses_pytest(project: Project) -> bool:
    requirements = "\n".join(map(project.text, project.matching("*requirements*.txt", "requirements/*.txt")))
    is_named = re.search(r"pytest[-_]django|\[(tool[.:])?pytest", _settings(project) + requirements)
    return bool(is_named) or project.has(*_PYTEST_FILES)


def _tests_in(project: Project, folder: str) -> list[str]:
    return [name for name in project.matching(*_TEST_FILES) if name.startswith(f"{folder}/")]


def _is_collected(project: Project, folder: str) -> bool:
    """Whether pytest, started at the root, finds tests there."""
    if not {"test", "tests"}.isdisjoint(PurePosixPath(folder).parts):
        return False  # a sample that the tests work on
    tests = _tests_in(project, folder)
    listed = re.search(r"^testpaths\s*=\s*(\[[^\]]*\]|.*(?:\n[ \t]+.*)*)", _settings(project), re.MULTILINE)
    if not listed:
        return bool(tests)
    searched = project.matching(*(f"/{os.path.normpath(path)}" for path in re.findall(r"[\w*./-]+", listed[1])))
    return not set(tests).isdisjoint(searched)


def _pytest(project: Project, python: str, manage: str | None) -> str:
    options = []
    settings = _settings(project)
    if project.has("tests.py") and "python_files" not in settings:
        options += ["-o", f"python_files={' '.join(_TEST_FILES)}"]
    names = [PurePosixPath(name) for name in project.matching(*_TEST_FILES)]
    loose = [name.name for name in names if str(name.with_name("__init__.py")) not in project.names]
    if len(loose) > len(set(loose)) and not re.search("import-mode|testpaths", settings):
        options.append("--import-mode=importlib")  # or two members' test_app.py would clash
    module = re.search(r"""DJANGO_SETTINGS_MODULE["'],\s*["']([\w.]+)""", project.text(manage) if manage else "")
    if module and not re.search("DJANGO_SETTINGS_MODULE|--ds|settings.configure", settings):
        options += [f"--ds={module[1]}", "-o", f"pythonpath={os.path.dirname(manage or '') or '.'}"]
    return shlex.join([python, "-m", "pytest", "-q", "--junitxml=junit.xml", *options])


def _django(python: str, manage: str) -> str:
    folder = os.path.dirname(manage)
    return _DJANGO.format(run=shlex.join([python, manage, "test", *([folder] if folder else [])]))
