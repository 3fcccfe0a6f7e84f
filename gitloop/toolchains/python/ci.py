"""Python's commands in CI. What CI installs on its machine goes into an environment in the worktree."""

import posixpath
import re
import shlex
import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping

from msgspec.structs import replace

from gitloop.policy import commands
from gitloop.toolchains import common
from gitloop.toolchains.base import Detected, Needs, Use
from gitloop.toolchains.judge.tool import Call
from gitloop.toolchains.judge.tree import Tree
from gitloop.toolchains.kinds import Kind
from gitloop.toolchains.project import Project
from gitloop.toolchains.python import installing, pre_commit, tox
from gitloop.toolchains.runners.pytest import Pytest

_SETUP = r"(python[\d.]* )?setup\.py( \S+)*?"
_MANAGE = r"((python[\d.]* (\S*/)?)?manage\.py|django(-admin)?)"
_PIP = r"(pip[\d.]*|uv pip)( -\S+)*"
COMMANDS = {
    Kind.PUBLISH: rf"""twine upload|(uv|poetry|pdm|hatch|flit|maturin) (publish|upload)|{_SETUP} (upload|register)
        |mkdocs gh-deploy|mike deploy|smokeshow""",
    Kind.OUTSIDE: rf"""{_PIP} install( .*)? --(user|system|break-system-packages)|pip[\d.]* config (set|unset)
        |uv (tool|python) install|uv self|pipx (install|inject|ensurepath)|poetry self|playwright install
        |(poetry|pdm) config(?!.* --local)""",
    Kind.NOTHING: rf"""{_PIP} (list|freeze|show|cache dir|debug)|python[\d.]* -VV?$|tox( .*)? --notest|uv (tree|cache)
        |poetry (show|env info)
        |pytest( .*)? --(co|collect-only)|coverage erase|pre-commit install|nox( .*)? --install-only""",
    Kind.INSTALL: rf"""{_PIP} (install|sync)|uv (sync|venv)|(poetry|pdm|pipenv|flit) (install|sync)|venv
        |virtualenv|hatch env create|{_SETUP} (install|develop)|maturin develop""",
    Kind.TESTS: rf"py\.?test|unittest|nose2|nosetests|trial|stestr|doctest|hatch test|{_MANAGE} test|{_SETUP} test",
    Kind.TYPES: "d?mypy|(based)?pyright|ty check|pyre(fly)?|pytype|stubtest",
    Kind.FORMAT: "black|ruff format|isort|yapf|autopep8|docformatter|hatch fmt|mdformat",
    Kind.LINT: rf"""ruff|flake8|pylint|pycodestyle|pydocstyle|pyflakes|bandit|codespell|yamllint|vulture|lint-imports
        |(pre-commit|prek) run|deptry|interrogate|check-manifest|compileall|py-compile|slotscheck|djlint|doc8|sqlfluff
        |uv lock( .*)? --(check|locked)|poetry check|pdm lock --check|{_PIP} check|{_MANAGE} check""",
    Kind.MIGRATIONS: rf"{_MANAGE} makemigrations( .*)? --(check|dry-run)|alembic( -c \S+)? (check|show)",
    Kind.COVERAGE: "coverage (combine|report|xml|html|json|lcov)",
    Kind.DOCS: "sphinx(-build)?|(mkdocs|zensical) build|pdoc",
    Kind.PACKAGE: rf"""build|pyproject-build|(uv|poetry|pdm|hatch|flit|maturin) build|{_SETUP} (sdist|bdist_wheel)
        |twine check|check-wheel-contents|{_PIP} wheel""",
    Kind.BUILD: rf"{_SETUP} build(_ext)?|cythonize",
    Kind.PREPARE: rf"alembic( -c \S+)? upgrade|{_MANAGE} (migrate|collectstatic|compilemessages|loaddata)",
}
_ALL_FILES = "pre-commit run --show-diff-on-failure"
ACTIONS: dict[str, Callable[[Mapping[str, str]], str]] = {
    "pre-commit/action": lambda inputs: f"{_ALL_FILES} {inputs.get('extra_args', '--all-files')}",
    "j178/prek-action": lambda inputs: f"prek run --show-diff-on-failure {inputs.get('extra-args', '--all-files')}",
    "psf/black": lambda inputs: f"black {inputs.get('options', '--check --diff')} {inputs.get('src', '.')}",
    "isort/isort-action": lambda inputs: f"isort {inputs.get('configuration', '--check-only --diff')} .",
    "codespell-project/actions-codespell": lambda inputs: f"codespell {inputs.get('path', '')}",
    "jakebailey/pyright-action": lambda inputs: "pyright",
    **dict.fromkeys(
        ["astral-sh/ruff-action", "chartboost/ruff-action"],
        lambda inputs: f"ruff {inputs.get('args', 'check')} {inputs.get('src', '.')}",
    ),
    **dict.fromkeys(["snok/install-poetry", "abatilo/actions-poetry", "pypa/hatch"], lambda inputs: "true"),
}
# CI may get these from an action. Each has the name of its package.
_MANAGERS = ("uv", "poetry", "pdm", "hatch", "pipenv", "pipx")
_FROM_ACTIONS = ("tox", "nox", "pre-commit", "prek", "ruff", "black", "isort", "codespell", "pyright")
DOWNLOADS = {name: f"install it with pipx install {name}" for name in (*_MANAGERS, *_FROM_ACTIONS)}
_GET_PYTHON = r"Python \1 is not installed: get it with uv python install, or your package manager, and put it on PATH"
WRONG_VERSIONS = dict.fromkeys(
    [
        r"cpython-(\d\.\d+)\.\d+\S*\.tar",
        r"No interpreter found for Python ([^ ]+)",
        r"requires a different Python: \S+ not in '([^']+)'",
        r"could not find python interpreter (?:matching any of the specs|with spec\(s\):) (?:py(?:thon)?)?(\S+)",
    ],
    _GET_PYTHON,
)
LACKING_PACKAGE = r"No module named '(\w+)"
# Build tools and formatters skip a folder called .venv, wherever it lies.
_TOOLS = f"{common.TOOLS_FOLDER}/.venv"
_TOOLS_PIP = f"{_TOOLS}/bin/pip"
_CHOOSE_PACKAGES = r"--(locked|frozen|(no-)?dev|all-\w+|no-default-groups)|--((only-|no-)?group|extra|package)[ =]\S+"
_UV_OPTIONS = (
    rf"(?: (?:{_CHOOSE_PACKAGES}|--(?:with|python(?:-preference)?|project|directory|env-file)[ =]\S+|-p \S+|-\S+))*"
)
_INPUTS = [
    "setup.cfg",
    "*requirements*",
    "uv.lock",
    "poetry.lock",
    "pdm.lock",
    "Pipfile*",
]
_OWN_HOOKS = "gitloop-pre-commit"


def for_gate(words: list[str]) -> list[str]:
    text = " ".join(words)
    if re.match(
        r"uv python (install|pin)|(poetry|pdm) config (virtualenvs|python)|(python3? -m )?pipx ensurepath", text
    ):
        return []
    if tool := re.match(r"(?:uv tool|(?:python3? -m )?pipx) (install|inject \S+) (.*)", text):
        wanted = re.sub(r"--(python\S*|suffix)[ =]\S+|(?<!\S)--?[a-z-]+=?|@latest", "", tool[2])
        return [_TOOLS_PIP, "install", *re.sub(r"@(?=\d)", "==", wanted).split()]
    if re.match(rf"(python[\d.]* -m )?{_PIP} install", text):
        return [word for word in words if word not in ("--user", "--system", "--break-system-packages")]
    if own := re.match(rf"(?:uvx|uv (run|sync|venv|build)){_UV_OPTIONS}", text):
        # All checks share one environment, with this machine's Python.
        start = re.sub(r" (--python(-preference)?|-p)[ =]\S+", "", own[0])
        rest = text[own.end() :] + (" --inexact" if own[1] == "sync" and "--inexact" not in words else "")
        return f"{start}{rest}".split(" ")
    return words


def pieces(words: list[str], tree: Tree, folder: str, variables: Mapping[str, str]) -> list[list[str]]:
    is_tox = re.match(r"(python[\d.]* -m |(uv|poetry|pdm|pipx) run (\S+ )*?|uvx (\S+ )*?)?tox( |$)", " ".join(words))
    return tox.pieces(words, tree, folder, variables) if is_tox else [words]


def needs(use: Use) -> Needs:
    found = Needs()
    every = [*use.installs, *use.calls]
    programs = {posixpath.basename(call.words[0]) for call in every}
    filling = [call for call in every if _fills_environment(call) and call.words[0] != _TOOLS_PIP]
    if tools := _missing_tools(use, programs, has_environment=bool(filling)):
        found.first += [f"{_TOOLS_PIP} install -q {name}" for name in tools]
    if tools or any(call.words[0] == _TOOLS_PIP for call in every):
        found.first[:0] = [common.HIDE_TOOLS, f"python3 -m venv {_TOOLS}"]
        found.folders_on_path.append(f"{_TOOLS}/bin")
    if filling:
        folder = _environment(use)
        found.first += [f"python3 -m venv {folder}", "export PIP_REQUIRE_VIRTUALENV=true"]
        found.folders_on_path.insert(0, f"{folder}/bin")
        found.variables["VIRTUAL_ENV"] = f"$PWD/{folder}"
        if any("--group" in call.words for call in filling):
            found.first.append(f"{folder}/bin/pip install -q 'pip>=25.1'")
    if not any(call.words[:2] == ("uv", "sync") for call in use.installs):
        found.last += filter(None, (_sync_for(call, use.tree) for call in use.calls))
    for call in use.calls:
        if posixpath.basename(call.words[0]) == "tox":
            found.variables |= tox.variables_for(call, use.tree)
            found.keep.append(".tox/")  # tox installs the package again for each run
        if call.words[0] in ("pre-commit", "prek") and _OWN_HOOKS in use.tree.text(pre_commit.CONFIG):
            found.variables["SKIP"] = _OWN_HOOKS
    if found.first or found.last or "uv" in programs:
        is_copied = any(_copies_the_project(call, use) for call in every)
        present = use.project.present(*_INPUTS, *installing.COMPILED)
        found.inputs = None if is_copied else [*installing.MANIFESTS, *present, *use.requirements]
    return found


def _fills_environment(call: Call) -> bool:
    text = " ".join([posixpath.basename(call.words[0]), *call.words[1:]])
    return bool(re.match(rf"({_PIP}|poetry|pdm|pipenv|flit|{_SETUP}|maturin) (install|sync|develop)\b", text))


def _missing_tools(use: Use, programs: set[str], *, has_environment: bool) -> list[str]:
    installed = " ".join(word for call in use.installs if "install" in call.words for word in call.words[1:])
    wanted = {"uv" if name == "uvx" else name for name in programs} & set(_MANAGERS)
    wanted |= {call.words[0] for call in use.direct if call.words[0] in _FROM_ACTIONS and not has_environment}
    return [name for name in sorted(wanted) if not shutil.which(name) and not re.search(rf"\b{name}\b", installed)]


def _environment(use: Use) -> str:
    """uv keeps .venv for itself. flake8 reads every folder that its settings don't exclude."""
    programs = {call.words[0] for call in use.all_of_ci}
    linting = (call for call in use.all_of_ci if call.words[0] in ("flake8", "pycodestyle"))
    if any("." in call.operands or not any(map(use.tree.has, call.operands)) for call in linting):
        settings = "\n".join(use.project.text(name) for name in (".flake8", "setup.cfg", "tox.ini"))
        replaced = re.search(r"(?m)^exclude *=(.*(?:\n[ \t].*)*)", settings)
        if ".venv" not in settings:
            skipped = re.findall(r"\.?v?env\b|\.[nt]ox|\.eggs", replaced[1]) if replaced else [".eggs"]
            return f"{skipped[0]}/.venv" if skipped else ".venv"
    return ".gitloop/.venv" if "uv.lock" in use.project.names and "uv" in programs else ".venv"


def _sync_for(call: Call, tree: Tree) -> str | None:
    """`uv run` would do it, but again before each check."""
    own = re.match(rf"uv run{_UV_OPTIONS}", " ".join(call.words))
    if not own or re.search("--(no-project|no-sync|isolated|script|project|directory)", own[0]):
        return None
    if not tree.entry(posixpath.join(call.folder, "pyproject.toml")):
        return None
    options = [found[0] for found in re.finditer(_CHOOSE_PACKAGES, own[0])]
    sync = shlex.join(["uv", "sync", *" ".join(options).split(), "--inexact"])
    return f"(cd {shlex.quote(call.folder)} && {sync})" if call.folder else sync


def _copies_the_project(call: Call, use: Use) -> bool:
    """Without -e, pip installs a copy of a local package, which the next change must renew."""
    listed = [word for path in use.requirements for line in use.tree.text(path).splitlines() for word in line.split()]
    words = [*call.words, *listed] if _fills_environment(call) else []
    for before, word in zip(["", *words], words, strict=False):
        if re.match(r"\.{1,2}($|[/\[])|dist/|.*@ ?file:", word) and before not in ("-e", "--editable", "-r", "-c"):
            return True
    is_uv_copy = call.words[0] == "uv" and re.search(r"\bdirectory = ", use.project.text("uv.lock"))
    return bool(is_uv_copy) or not {"--no-editable", "setup.py"}.isdisjoint(call.words[1:]) or call.words[0] == "flit"


def as_of(day: str, commands: str, project: Project) -> dict[str, str]:
    moment = f"{day}T23:59:59Z"
    variables = {}
    if re.search(r"\b(uvx?|tox-uv)\b", commands) and not project.has("uv.lock"):
        variables["UV_EXCLUDE_NEWER"] = moment
    if re.search(r"\bpip\b|-m venv", commands) and not project.has(
        "uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock"
    ):
        variables |= {"PIP_UPLOADED_PRIOR_TO": moment, **_without_local_wheels()}
    if variables and re.search(r"\btox\b", commands):
        variables["TOX_WORK_DIR"] = f".tox/{day}"  # or it would keep the environments that it has
    return variables


def dated_setup(steps: list[str]) -> list[str]:
    """The pip that comes with Python may be too old for that."""
    upgrade = r"\g<0> && PIP_UPLOADED_PRIOR_TO= \1/bin/pip install -q 'pip>=26'"
    return [re.sub(rf"python3 -m venv (?!{common.TOOLS_FOLDER})(\S+)", upgrade, step) for step in steps]


def _without_local_wheels() -> dict[str, str]:
    """Those in a folder have no dates, so pip would take the newest. A blank overrides its settings."""
    said = subprocess.run("python3 -m pip config list", shell=True, capture_output=True, text=True).stdout
    settings = re.findall(r"(find-links|extra-index-url)='(.*)'", said)
    remote = {name for name, value in settings if "http" in value}
    return {f"PIP_{name.upper().replace('-', '_')}": " " for name, _ in settings if name not in remote}


def with_report(usual: Detected, words: list[str], use: Use) -> Detected:
    """JUnit XML names the tests that pass too. Through tox, or beside a report of its own, the output must do."""
    runs = [call for call in use.calls if Pytest().is_started_by([posixpath.basename(call.words[0])])]
    is_own = any("--junit" in word for call in runs for word in call.words)
    if usual.runner != Pytest.name or len(runs) != 1 or is_own or any("tox" in call.words for call in use.calls):
        return usual
    usual = replace(usual, junit="junit.xml", report=None)
    place = next(
        (place for place, word in enumerate(words) if Pytest().is_started_by([posixpath.basename(word)])), None
    )
    if place is None:
        return replace(usual, variables={"PYTEST_ADDOPTS": "--junitxml=$PWD/junit.xml"})
    run = f"{usual.run} --junitxml=junit.xml"
    options = _without_paths(words[place + 1 :], runs[0], use.tree)
    rerun = " ".join([*words[: place + 1], *options, '--junitxml=junit.xml --continue-on-collection-errors "$@"'])
    return replace(usual, run=run, rerun=rerun)


def _without_paths(words: list[str], call: Call, tree: Tree) -> Iterator[str]:
    """Its options, less those for coverage, whose minimum a few tests would miss."""
    for before, word in zip(["", *words], words, strict=False):
        is_path = not word.startswith("-") and tree.has(posixpath.normpath(posixpath.join(call.folder, word)))
        is_coverage = word.startswith("--cov") or (re.fullmatch("--cov[a-z-]*", before) and not word.startswith("-"))
        if not is_coverage and (
            not (is_path or word == ".") or re.fullmatch("-[cp]|--(ignore|rootdir|deselect)", before)
        ):
            yield word


def instead(call: Call, tree: Tree) -> list[str]:
    """pre-commit fetches most hooks. Where it can't, the project's own may still run."""
    if call.words[0] not in ("pre-commit", "prek"):
        return []
    return [
        commands.text([*commands.split(str(hook["entry"])), *map(str, hook.get("args") or ())])
        for hook in pre_commit.hooks(tree, call.folder)
        if "entry" in hook and hook.get("language") in ("system", "unsupported")
        if hook.get("pass_filenames") is False or "ruff" in str(hook["entry"])
    ]


def own_linters(project: Project, tree: Tree) -> dict[str, str]:
    hooks = [hook for hook in pre_commit.hooks(tree, "") if not str(hook["id"]).startswith("gitloop-")]
    return {f"{_ALL_FILES} --all-files": pre_commit.CONFIG} if hooks else {}


def migration_checks(project: Project, run: str) -> Iterator[tuple[str, list[str]]]:
    """Neither needs a database. A project may leave some of its models' changes without a migration."""

    def python(path: str) -> str:
        if launcher := re.search(rf"uv run{_UV_OPTIONS}|(poetry|pdm|pipenv) run", run):
            return f"{launcher[0]} python"
        own = re.search(r"(?<![\w/])(\.?venv/bin/)", run)
        return posixpath.relpath(f"{own[1]}python", posixpath.dirname(path) or ".") if own else "python3"

    has_table = "[tool.alembic]" in project.text("pyproject.toml")
    for path in project.matching("alembic.ini") or ["pyproject.toml"] * has_table:
        yield path, [f"{python(path)} -m alembic show head"]
    for path in project.matching("manage.py") if project.has("**/migrations/__init__.py") else ():
        if "django" in project.text(path).lower():
            dry_run = f"{python(path)} manage.py makemigrations --dry-run --noinput"
            yield path, [f"{dry_run} --check", dry_run]
