"""Python's tools: their settings, and what they start."""

import posixpath
import re

from gitloop.toolchains.judge import general, shell, tasks
from gitloop.toolchains.judge.tool import Call, Tool, usual
from gitloop.toolchains.judge.walk import Walk
from gitloop.toolchains.python import pre_commit, task_files, tox

FROZEN_UV = "uv --frozen"
_SOURCES = ["*.py", "*.pyi", "*.ipynb"]
_PACKAGE_OPTION = "--(with|from|spec|extra|package|(only-|no-)?group)"  # each takes a value
_PACKAGE_FLAG = "--(locked|frozen|no-sync|(no-)?dev|all-.*|no-default-groups)"
_IGNORES_TYPES = "# *(type|ty): *ignore"


def _follow_python(walk: Walk, call: Call) -> None:
    """Also for `coverage run`, which takes the same arguments."""
    for place, word in enumerate(call.words[1:], 1):
        rest = call.words[place + 1 :]
        if module := re.fullmatch(r"-[A-Za-z]*?m([\w.]*)", word):
            _run_module(walk, call._replace(words=(module[1], *rest) if module[1] else rest))
            return
        if re.fullmatch(r"-[A-Za-z]*c", word):
            walk.may_write(call)
            for name in re.findall(r"[\w.]+", " ".join(re.findall(r"(?:import|from) ([\w., ]+)", " ".join(rest[:1])))):
                if any(map(walk.tree.entry, walk.files(path := f"{name.replace('.', '/')}.py", call))):
                    walk.script(path, call._replace(is_compared=True))
            return
        if not word.startswith("-") and (word.endswith(".py") or "/" in word):
            general.follow_interpreter(walk, call._replace(words=(call.words[0], *call.words[place:])))
            return


def _run_module(walk: Walk, call: Call) -> None:
    """It is looked for in the current folder first."""
    if not call.words:
        return
    walk.module_folders.add(call.folder)
    stem = call.words[0].replace(".", "/")
    places = [f"{folder}{stem}{ending}" for folder in ("", "src/") for ending in (".py", "/__main__.py")]
    own = [place for place in places if walk.tree.entry(posixpath.join(call.folder, place))]
    if own:
        walk.script(own[0], call)
    else:
        walk.start(call._replace(words=(call.words[0].partition(".")[0].replace("_", "-"), *call.words[1:])))


def _follow_installer(walk: Walk, call: Call) -> None:
    for word in call.option("-r", "--requirement", "-c", "--constraint", "--with-requirements"):
        walk.requirements.update(walk.files(word, call))
    walk.requirements.update(path for word in call.words if word[:2] == "-r" for path in walk.files(word[2:], call))
    program = posixpath.basename(call.words[0])
    if program == "uv" and "--frozen" in call.words:
        walk.use(FROZEN_UV)
    if program == "uvx" or "run" in call.operands[:3]:
        here = walk.moved(call, call.option("--directory", "-C"))
        start = 0 if program == "uvx" else call.words.index("run")
        here = here._replace(words=_without_packages(call.words[start:]))
        walk.launch(here)
        if "-m" in here.words[:3] or (here.operands and here.operands[0].endswith(".py")):
            _follow_python(walk, here)
        if program == "pdm":
            tasks.follow_table(walk, here, posixpath.join(here.folder, "pyproject.toml"), "tool.pdm.scripts")


def _without_packages(words: tuple[str, ...]) -> tuple[str, ...]:
    """A launcher's call, less the leading options that choose packages. Their values would pass for the program."""
    launcher, *rest = words
    while len(rest) > 1:
        if re.fullmatch(_PACKAGE_OPTION, rest[0]):
            del rest[:2]
        elif re.fullmatch(_PACKAGE_FLAG, rest[0]) or rest[0] == shell.UNKNOWN:
            del rest[0]
        else:
            break
    return (launcher, *rest)


def _follow_hatch(walk: Walk, call: Call) -> None:
    walk.launch(call)
    for path in (posixpath.join(call.folder, name) for name in ("pyproject.toml", "hatch.toml")):
        keys = walk.tree.readable_settings(path)
        asked = call._replace(words=tuple(word.rpartition(":")[2] for word in call.words))
        tables = {found[0] for key in keys if (found := re.match(r"(tool\.hatch\.)?envs\.[^.]+\.scripts", key))}
        for table in sorted(tables):
            tasks.follow_table(walk, asked, path, table)
    for name in {"test": ["pytest"], "fmt": ["ruff"]}.get(next(iter(call.operands), ""), ()):
        walk.use(name)


def _follow_poe(walk: Walk, call: Call) -> None:
    tasks.follow_table(walk, call, posixpath.join(call.folder, "pyproject.toml"), "tool.poe.tasks")


def _follow_nox(walk: Walk, call: Call) -> None:
    chosen = " ".join(call.operands) if {"-s", "-e", "--session", "--sessions"} & set(call.words) else ""
    for word in call.option("-f", "--noxfile") or ["noxfile.py"]:
        for path in walk.files(word, call):
            walk.scripts.update(walk.tree.with_links(path))
            walk.read(path, task_files.asked_part(walk.tree.text(path), chosen), call)


def _follow_invoke(walk: Walk, call: Call) -> None:
    for path in walk.files("tasks.py", call):
        walk.scripts.update(walk.tree.with_links(path))
        walk.read(path, task_files.asked_part(walk.tree.text(path), " ".join(call.operands)), call)


def _follow_pytest(walk: Walk, call: Call) -> None:
    """Coverage's settings decide a verdict only with a minimum."""
    paths = [posixpath.join(call.folder, name) for name in (*_PYTEST.files, *_PYTEST.tables, ".coveragerc")]
    own = (_PYTEST.readable_settings(walk.tree, path) for path in paths[:-1])
    options = [value for settings in own for key, value in settings.items() if key.endswith("addopts")]
    text = " ".join([*call.words, *tasks.texts_in(options)])
    named = [path for word in re.findall(r"--cov-config[= ](\S+)", text) for path in walk.files(word, call)]
    if "--cov" in text and re.search("fail[-_]under", " ".join([text, *map(walk.tree.text, [*paths, *named])])):
        walk.use("coverage")
        for path in named:
            walk.settings_file(path, call, walk.tools.get("coverage", _PYTEST))
    for name in re.findall(r"--(mypy|ruff|flake8|pylint|black|isort)\b", text):  # plugins that run another tool
        walk.use(name)


_PYTEST = Tool(
    "pytest",
    ["py.test"],
    files=["pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml"],
    tables={"pyproject.toml": ["tool.pytest"], "setup.cfg": ["tool:pytest"], "tox.ini": ["pytest"]},
    harmless=["minversion", "markers", "log_*", "console_output_style", "cache_dir", "verbosity_*"],
    runs_tests=True,
    loads=["conftest.py"],
    also=["pytest's plugins"],
    follow=_follow_pytest,
)
TOOLS = [
    Tool("python", ["pypy", "py"], checks=False, follow=_follow_python),
    Tool("pip", ["poetry", "pdm", "pipenv", "pipx", "pixi", "conda", "rye"], checks=False, follow=_follow_installer),
    Tool("uv", ["uvx"], checks=False, follow=_follow_installer),
    Tool(FROZEN_UV, checks=False),
    Tool("venv", ["virtualenv", "activate"], checks=False),
    Tool("compileall", ["py-compile"]),
    Tool("doctest", runs_tests=True),
    Tool("hatch", checks=False, follow=_follow_hatch),
    Tool("poe", tables={"pyproject.toml": ["tool.poe.env*", "tool.poe.include"]}, merges=True, follow=_follow_poe),
    Tool("tox", follow=tox.follow),
    Tool("invoke", ["inv"], checks=False, follow=_follow_invoke),
    Tool("nox", follow=_follow_nox),
    Tool(
        "pre-commit",
        ["prek"],
        files=[pre_commit.CONFIG],
        harmless=pre_commit.HARMLESS,
        without_additions=pre_commit.without_new_hooks,
        follow=pre_commit.follow,
    ),
    _PYTEST,
    Tool("pytest's plugins", tables=dict.fromkeys(("pyproject.toml", "setup.cfg"), ("*.pytest11",)), merges=True),
    Tool("unittest", runs_tests=True),
    Tool(
        "coverage",
        files=[".coveragerc", ".coveragerc.toml"],
        tables={"pyproject.toml": ["tool.coverage"], "setup.cfg": ["coverage:*"], "tox.ini": ["coverage:*"]},
        harmless=["html", "xml", "json", "lcov", "report.show_missing", "report.skip_*", "report.sort"],
        follow=_follow_python,
    ),
    Tool(
        "ruff",
        files=["ruff.toml", ".ruff.toml"],
        tables={"pyproject.toml": ["tool.ruff"]},
        harmless=["cache-dir", "output-format", "show-*", "required-version"],
        heeds_gitignore=_SOURCES,
        comments={"pyi?": r"(?i:# *(ruff|flake8) *: *(noqa|disable\[|file-ignore))"},
    ),
    Tool(
        "mypy",
        ["dmypy"],
        files=["mypy.ini", ".mypy.ini"],
        tables={"pyproject.toml": ["tool.mypy"], "setup.cfg": ["mypy", "mypy-*"]},
        harmless=["pretty", "show_*", "color_output", "cache_dir", "error_summary"],
        comments={"pyi?": rf"# *mypy:.*\b(ignore|disable|allow|no|follow|[Ff]alse)(\b|_)|{_IGNORES_TYPES}"},
    ),
    usual(
        "flake8",
        harmless=["show?source", "statistics", "count"],
        packages=["flake8-*", "pep8-naming"],
        comments={"pyi?": r"(?i:# *flake8[:=] *noqa)"},
    ),
    usual("pyright", aliases=["basedpyright"], comments={"pyi?": rf"# *pyright:.*(basic|=[fnw])|{_IGNORES_TYPES}"}),
    usual("pylint", comments={"py": r"# *pylint: *(skip-file|disable *=)"}),
    usual("black", heeds_gitignore=_SOURCES),
    usual("ty", heeds_gitignore=_SOURCES, comments={"pyi?": _IGNORES_TYPES}),
    usual("isort", ".editorconfig"),
    *(usual(name) for name in ("bandit", "codespell", "pycodestyle", "pydocstyle", "yamllint")),
    Tool("lint-imports", files=[".importlinter"], tables=usual("importlinter").tables, packages=["import-linter"]),
]
