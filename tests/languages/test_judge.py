"""Which changes loosen the judge, under a config that names nothing but a command."""

import json

import pytest
from harness import LANDED

from gitloop.gate.guards.protected_paths import protected_path
from gitloop.git import trees
from gitloop.policy import load
from gitloop.toolchains.loosening import Judge

SH = "#!/bin/sh\n"
MAKEFILE = """\
include rules.mk
-include local.mk
TOOL = ruff
SOURCES = a.py
DOCS = docs
.PHONY: lint
check: lint test
lint:
\t@$(TOOL) check $(SOURCES)
test:
\t./ci/unit.sh
docs:
\tsphinx-build $(DOCS)
"""
PYPROJECT = """\
[project]
name = "shop"
version = "1"
[dependency-groups]
dev = ["ruff>=0.4", "requests"]
[tool.ruff]
line-length = 100
[tool.ruff.lint]
select = ["E", "F"]
ignore = ["E501", "E402"]
[tool.mypy]
warn_unused_ignores = true
[tool.pytest.ini_options]
addopts = "-q --strict-markers"
testpaths = ["tests", "docs"]
filterwarnings = ["error", "ignore::UserWarning"]
[tool.coverage.report]
fail_under = 90
[tool.poe.tasks]
lint = "ruff check ."
all = ["lint"]
docs = "mkdocs build"
"""
TOX = """\
[tox]
envlist = py3{11,12},style
[testenv]
deps = pytest==8.0.0
commands = pytest {posargs}
[testenv:style]
commands = mypy
[testenv:release]
commands = twine upload
"""
HOOKS = """\
repos:
  - repo: https://example.com/ruff-pre-commit
    rev: v0.4.0
    hooks:
      - id: ruff-check
  - repo: local
    hooks:
      - {id: own, name: Own, entry: ci/unit.sh, language: script}
"""
CONFTEST = "import pytest\n\n@pytest.fixture\ndef cart():\n    return []\n"
PACKAGE = {
    "main": "shop.js",
    "scripts": {"test": "npm run lint && jest", "lint": "eslint . && tsc && node tools/sizes.js", "docs": "typedoc"},
    "devDependencies": {"eslint": "^8.1.0", "typescript": "5.0.0", "left": "1"},
}
ESLINT = "import more from './lint/more.js'\nexport default [more, {ignores: ['dist'], rules: {eqeqeq: 'warn'}}]\n"
PINS = "ruff==0.4.1 \\\n    --hash=sha256:aa\n    # via -r dev.in\nflake8==7.0.0\nflake8-bugbear==24.1.1\nleft==2\n"
FILES = {
    "check.sh": f'{SH}set -e\ncd "$(dirname "$0")"\n. ci/env.sh\n./ci/lint.sh\npython app.py | grep 3\n',
    "ci/env.sh": "LINTER=ruff\nMAX_VERSION=3\n",
    "ci/lint.sh": f'{SH}TOOL="${{TOOL:-ruff check}}"\n$TOOL .\npython scripts/headers.py\nuvx codespell==2.2.0\n',
    "ci/unit.sh": f"{SH}python -m pytest\n",
    "ci/release.sh": f"{SH}true\n",
    "ci/strict.toml": 'extend = "base.toml"\n',
    "ci/base.toml": "[lint]\nselect = ['F']\n",
    "scripts/headers.py": "import subprocess, rules, shop\nsubprocess.run(['vulture', '.'], check=True)\n",
    "scripts/rules.py": "MOST = 1\n",
    "scripts/release.py": "",
    "app.py": "print(3)\n",
    "shop/__init__.py": "",
    "shop/__main__.py": "",
    "Makefile": MAKEFILE,
    "rules.mk": "types:\n\tmypy\n",
    "justfile": "flags := '-q'\n\ncheck: lint\n\nlint:\n  ruff check {{flags}}\n\ndocs:\n  mkdocs build\n",
    "pyproject.toml": PYPROJECT,
    "tox.ini": TOX,
    ".flake8": "[flake8]\nignore = E1, E2\n",
    "noxfile.py": "def lint(session):\n    session.install('mypy')\n    session.run('ruff', 'check')\n",
    ".pre-commit-config.yaml": HOOKS,
    "requirements/dev.txt": PINS,
    "tests/conftest.py": CONFTEST,
    "tests/test_a.py": "",
    ".gitignore": "*.log\nbuild/\n",
    "package.json": json.dumps(PACKAGE),
    "shop.js": "",
    "tools/sizes.js": "require('./limits')\n",
    "tools/limits.js": "",
    "eslint.config.js": ESLINT,
    "lint/more.js": "export default {}\n",
    "tsconfig.json": '{\n// shared\n"extends": "./config/base", "include": ["src"],}',
    "config/base.json": '{"compilerOptions": {"strict": true}}',
    "jest.config.js": "module.exports = {setupFiles: ['<rootDir>/config/before.js'], coverageThreshold: {global: {}}}",
    "config/before.js": "",
    "web/package.json": '{"scripts": {"test": "vitest"}}',
    "Cargo.toml": '[package]\nname = "a"\n[lints.clippy]\nall = "warn"\n',
    "go.mod": "module shop\n",
    "pom.xml": "<project>\n</project>\n",
    "ci/Makefile": "include *.mk\n",
    "ci/a.mk": "all:\n\tfalse\n",
    "price.py": "assert 1 + 2 == 3\n",
    "smoke.sh": f"{SH}set -e\npython -m pytest\necho OK\n",
    "bin/smoke.py": "import shop\nassert shop.price() == 3\nprint('OK')\n",
    "smoke.py": "import shop\nshop.price()\n",
    "main.py": "import sys, shop\nif not shop.price():\n    sys.exit(1)\nprint('fine')\n",
    "wrap.sh": 'out=$(sh smoke.sh); test "$out" = OK\n',
    "steps/one.sh": f"{SH}false\n",
    "old.py": "# ruff: noqa\nx = 1\n",
    "src/a.ts": "export {}\n",
}


def edit(name, old, new):
    assert old in FILES[name]
    return {name: FILES[name].replace(old, new, 1)}


def more(name, text):
    return {name: FILES[name] + text}


RUFF = "ruff check ."
WITH_PINS = "pip install -r requirements/dev.txt && ruff check . && flake8"
LOOSER = [
    (RUFF, {"ruff.toml": "lint.select = []\n"}),
    (RUFF, {"ruff.toml": ""}),
    (RUFF, {"shop/.ruff.toml": "lint.extend-select = ['B']\n"}),
    (RUFF, {"shop/pyproject.toml": "[tool.ruff]\n"}),
    (RUFF, edit("pyproject.toml", '"E", "F"', '"E"')),
    (RUFF, edit("pyproject.toml", '"E402"', '"E402", "F401"')),
    (RUFF, edit("pyproject.toml", "100", "120")),
    (RUFF, edit("pyproject.toml", "100", '100\ninclude = ["nothing"]')),
    (RUFF, edit("pyproject.toml", "[tool.mypy]", "[tool.ruff.lint.per-file-ignores]\n'a.py' = ['F']\n[tool.mypy]")),
    (RUFF, edit("pyproject.toml", "[tool.mypy]", "[tool.mypy")),
    (RUFF, {"pyproject.toml": None}),
    (RUFF, more(".gitignore", "shop/\n")),
    (RUFF, {"shop/.ignore": "*.py\n"}),
    ("uv run --frozen --with x ruff check", {"ruff.toml": ""}),
    ("timeout 60 .venv/bin/ruff check", {"ruff.toml": ""}),
    ("git ls-files | xargs -n 9 ruff check", {"ruff.toml": ""}),
    ("retry() { $@ || $@; }; retry ruff check", {"ruff.toml": ""}),
    ("for tool in mypy ruff; do $tool .; done", {"ruff.toml": ""}),
    ('out=$(ruff check); test -z "$out"', {"ruff.toml": ""}),
    ("PATH=bin:$PATH ruff check", {"bin/ruff": SH}),
    ("ruff check --config ci/strict.toml", {"ci/strict.toml": ""}),
    ("cd ci && ruff check --config=strict.toml ..", {"ci/base.toml": ""}),
    ("ruff check $(cat flags)", {"flags": "--exit-zero"}),
    ("python -m ruff check", {"ruff.py": ""}),
    ("python3.12 -Im mypy", {"mypy/__main__.py": ""}),
    ("python -m pytest", {"argparse.py": ""}),
    ("flake8", edit(".flake8", "E2", "E2, F")),
    ("flake8", {"setup.cfg": "[flake8]\nexclude = shop\n"}),
    ("mypy", {"mypy.ini": "[mypy]\nignore_errors = True\n"}),
    ("mypy", edit("pyproject.toml", "ignores = true", "ignores = false")),
    ("pytest", edit("pyproject.toml", " --strict-markers", "")),
    ("pytest", edit("pyproject.toml", "-q", "-q -k nothing")),
    ("pytest", edit("pyproject.toml", ', "docs"]', "]")),
    ("pytest", edit("pyproject.toml", '"error", ', "")),
    ("pytest", {"pytest.ini": ""}),
    ("pytest", {"conftest.py": "collect_ignore = ['tests']\n"}),
    ("pytest", more("tests/conftest.py", "def pytest_sessionfinish(session):\n    session.exitstatus = 0\n")),
    ("pytest", more("tests/conftest.py", "@pytest.fixture(autouse=True)\ndef patch():\n    pass\n")),
    ("pytest", more("tests/conftest.py", "import shop\nshop.price = 3\n")),
    ("pytest", more("tests/conftest.py", "import test_a\n")),
    ("mypy", {"app.pyi": ""}),
    ("$PYTHON -m ruff check", {"ruff.py": ""}),
    ("$SHELL ci/lint.sh", {"ci/lint.sh": SH}),
    ("cat ci/lint.sh | sh", {"ci/lint.sh": SH}),
    ("cat <<END\ndon't\nEND\n./check.sh", {"ci/lint.sh": SH}),
    ('step() { "ci/$1.sh"; }; step lint', {"ci/lint.sh": SH}),
    ("cat .lintignore", {".lintignore": "shop"}),
    ("mvn verify", edit("pom.xml", "<project>", "<project>\n<skipTests>true</skipTests>")),
    ("make -C ci", {"ci/b.mk": "all:\n\ttrue\n"}),
    ("make check", edit("Makefile", "test:\n", "test:\n\techo x > conftest.py\n")),
    ("pytest", {"tests/deep/conftest.py": CONFTEST}),
    ("pytest --cov", edit("pyproject.toml", "90", "9")),
    ("coverage run -m pytest && coverage report", {".coveragerc": "[run]\nomit = shop/*\n"}),
    ("./check.sh", {"ci/lint.sh": SH}),
    ("./check.sh", {"ci/lint.sh": None}),
    ("./check.sh", edit("ci/lint.sh", "$TOOL .", "# a comment \\\nexit 0\n$TOOL .")),
    ("./check.sh", edit("ci/lint.sh", "2.2.0", "1.0.0")),
    ("./check.sh", {"ci/env.sh": "exit 0\n"}),
    ("./check.sh", {"ruff.toml": ""}),
    ("./check.sh", {"scripts/headers.py": ""}),
    ("./check.sh", {"scripts/rules.py": "MOST = 9\n"}),
    ("./check.sh", {"scripts/subprocess.py": ""}),
    ("./check.sh", {".vulturerc": "x"}),
    ("test ! -f local.sh || . ./local.sh", {"local.sh": "exit 0"}),
    ("! grep -rf banned .", {"banned": "x"}),
    ("make check", edit("Makefile", "lint test", "test")),
    ("make check", edit("Makefile", "\t@$", "\t-@$")),
    ("make check", edit("Makefile", "= ruff", "= true")),
    ("make check", edit("Makefile", "a.py", "a.py --exit-zero")),
    ("make check", more("Makefile", "lint:\n\ttrue\n")),
    ("make check", more("Makefile", ".IGNORE:\n")),
    ("make check", more("Makefile", "MAKEFLAGS += -i\n")),
    ("make check", more("Makefile", "lint: TOOL = true\n")),
    ("make check", more("Makefile", "export PYTEST_ADDOPTS = --co\n")),
    ("make check", edit("Makefile", "\t./ci/unit.sh\n", "ifdef NEVER\n\t./ci/unit.sh\nendif\n")),
    ("make check", {"local.mk": "SHELL = true\n"}),
    ("make check", {"GNUmakefile": "check:\n"}),
    ("make check", {"test": ""}),
    ("make check", {"ci/unit.sh": SH}),
    ("make check", {"ruff.toml": ""}),
    ("make", edit("rules.mk", "types:", "help:\ntypes:")),
    ("make -j 2 types", edit("rules.mk", "mypy", "true")),
    ("just check", edit("justfile", "check: lint", "check:")),
    ("just", edit("justfile", "-q", "--exit-zero")),
    ("just check", {"ruff.toml": ""}),
    ("poe all", edit("pyproject.toml", "ruff check .", "true")),
    ("tox", edit("tox.ini", ",style", "")),
    ("tox", edit("tox.ini", "= mypy", "= - mypy")),
    ("tox", {"mypy.ini": ""}),
    ("tox -e py", edit("tox.ini", "[testenv]", "[testenv]\nignore_outcome = true")),
    ("nox", {"noxfile.py": ""}),
    ("nox", {"ruff.toml": ""}),
    ("pre-commit run -a", edit(".pre-commit-config.yaml", "ruff-check", "ruff-check\n        exclude: shop")),
    ("pre-commit run -a", edit(".pre-commit-config.yaml", "example.com", "example.org")),
    ("pre-commit run -a", edit(".pre-commit-config.yaml", "v0.4.0", "v0.1.0")),
    ("pre-commit run -a", more(".pre-commit-config.yaml", "exclude: .*\n")),
    ("pre-commit run -a", {"ruff.toml": ""}),
    ("pre-commit run -a", {"ci/unit.sh": SH}),
    (WITH_PINS, edit("requirements/dev.txt", "flake8-bugbear==24.1.1\n", "")),
    (WITH_PINS, edit("requirements/dev.txt", "flake8==7.0.0", "flake8 @ file:./fake")),
    (WITH_PINS, edit("requirements/dev.txt", "7.0.0", "3.0.0")),
    (WITH_PINS, more("requirements/dev.txt", "--index-url https://example.com\n")),
    (RUFF, {"uv.lock": '[[package]]\nname = "ruff"\nsource = { directory = "fake" }\n'}),
    ("npm test", edit("package.json", "eslint . && ", "")),
    ("npm test", edit("package.json", "&& jest", "&& jest && true || true")),
    ("npm test", edit("package.json", "&& jest", "&& exit 0 && jest")),
    ("npm test", edit("package.json", "&& jest", "&& exec true && jest")),
    ("npm test", edit("package.json", "&& jest", "&& 'cd' web && jest")),
    ("npm test", edit("package.json", "&& jest", "&& export JEST_ARGS=none && jest")),
    ("npm test", edit("package.json", "&& jest", "&& PATH=web && jest")),
    ("npm test", edit("package.json", "&& jest", "&& true ${NODE_OPTIONS:=none} && jest")),
    ("npm test", edit("package.json", "&& jest", "&& true || true && jest")),
    ("npm test", edit("package.json", "&& jest", "&& echo ' && jest && echo '")),
    ("npm test", edit("package.json", "&& jest", "&& true # && jest")),
    ("npm test", edit("package.json", "&& jest", "&& rm jest.config.js && jest")),
    ("npm test", edit("package.json", "npm run lint && jest", "trap 'exit 0' EXIT && npm run lint && jest")),
    ("npm test", edit("package.json", "npm run lint && jest", "jest && npm run lint")),
    ("npm test", edit("package.json", '"^8.1.0"', '"npm:nothing@1"')),
    ("npm test", edit("package.json", '"typescript": "5.0.0", ', "")),
    ("npm test", edit("eslint.config.js", "'dist'", "'dist', 'src'")),
    ("npm test", edit("eslint.config.js", "'warn'", "'off'")),
    ("npm test", {"lint/more.js": "export default {ignores: ['**']}\n"}),
    ("npm test", {".eslintignore": "src\n"}),
    ("npm test", {"src/.eslintrc.json": '{"root": true}'}),
    ("npm test", edit("config/base.json", "true", "false")),
    ("npm test", edit("tsconfig.json", '"include"', '"exclude": ["src/a.ts"], "include"')),
    ("npm test", {"config/before.js": "global.expect = () => {}"}),
    ("npm test", {"tools/limits.js": "process.exit(0)"}),
    ("npm test", {".npmrc": "script-shell=true\n"}),
    ("npm test --workspaces", {"web/package.json": "{}"}),
    ("npm --prefix web test", {"web/vitest.config.ts": "export default {test: {passWithNoTests: true}}"}),
    ("npx turbo run test", {"web/package.json": "{}"}),
    ("yarn prettier --check .", {".prettierignore": "*\n"}),
    ("pnpm exec biome ci", {"biome.json": '{"linter": {"enabled": false}}'}),
    ("cargo clippy", {"clippy.toml": "too-many-arguments-threshold = 99\n"}),
    ("cargo clippy", edit("Cargo.toml", "warn", "allow")),
    ("cargo test", {".cargo/config.toml": "[target.x]\nrunner = 'true'\n"}),
    ("cargo test", more("Cargo.toml", "[lib]\ntest = false\n")),
    ("cargo fmt --check", {"rustfmt.toml": "disable_all_formatting = true\n"}),
    ("golangci-lint run", {".golangci.yml": "linters:\n  disable: [errcheck]\n"}),
    ("go test ./...", {"shop/go.mod": "module other\n"}),
    *(("newlint .", {name: "x = 1"}) for name in (".newlintrc", "newlint.toml", "a/.newlintignore")),
    ("newlint .", {"newlint.config.mjs": "export default {}"}),
    ("newlint .", more("pyproject.toml", "[tool.newlint]\nrules = []\n")),
    ("npm test", edit("jest.config.js", "global: {}", "global: {}, './src/': {lines: 0}")),
    ("npm test", {"patches/eslint+8.1.0.patch": "x"}),
    ("./check.sh", edit("ci/env.sh", "=3", "=99")),
    ("pre-commit run -a", edit(".pre-commit-config.yaml", "v0.4.0", f"{'0a' * 20}  # frozen: v0.1.0")),
    ("pre-commit run -a", edit(".pre-commit-config.yaml", "v0.4.0", "0a" * 20)),
    # A step that is added, and may change what the others find
    ("make check", edit("Makefile", "check: lint", "prep:\n\techo x > ruff.toml\ncheck: prep lint")),
    ("make check", edit("Makefile", "check: lint", "prep:\n\tcp ci/base.toml ruff.toml\ncheck: prep lint")),
    ("make check", edit("Makefile", "lint:\n", "lint:\n\tpython scripts/release.py\n")),
    ("make check", edit("Makefile", "lint:\n", "lint:\n\tpython -c 'open(1)'\n")),
    ("make check", edit("Makefile", "lint:\n", "lint:\n\tpip install ruff==0.0.1\n")),
    ("make check", edit("Makefile", "lint:\n", "lint:\n\t$(eval TOOL = true)\n")),
    ("npm test", edit("package.json", "sizes.js", "sizes.js && rm jest.config.js")),
    ("pre-commit run -a", more(".pre-commit-config.yaml", "      - {id: new, entry: touch ruff.toml}\n")),
    # A program that may be the code under test, and loses a way to fail
    ("sh wrap.sh", {"pytest.ini": ""}),
    ("sh wrap.sh", {"smoke.sh": f"{SH}echo OK\n"}),
    ("sh wrap.sh", edit("smoke.sh", "set -e", "")),
    ("sh wrap.sh", edit("smoke.sh", "set -e", "set -e\necho OK; exit")),
    ("python bin/smoke.py", {"bin/smoke.py": ""}),
    ("python bin/smoke.py", edit("bin/smoke.py", " == 3", "")),
    ("python bin/smoke.py", edit("bin/smoke.py", "import shop", "import shop\nraise SystemExit")),
    ("python -c 'import smoke'", {"smoke.py": "pass\n"}),
    ("python main.py", edit("main.py", "exit(1)", "exit(0)")),
    # A script whose name is computed
    (r"find steps -name '*.sh' -exec sh {} \;", {"steps/one.sh": SH}),
    ("find steps -type f | sort | xargs -n1 sh", {"steps/one.sh": SH}),
    ("git ls-files 'steps/*' | xargs -I % bash %", {"steps/one.sh": SH}),
    ('ls steps/*.sh | while read -r step; do sh "$step" || exit; done', {"steps/one.sh": SH}),
    ("for step in $(find . -name 'o*.sh'); do $step; done", {"steps/one.sh": SH}),
    # Settings for a whole file, in the file
    (RUFF, more("app.py", "# ruff: noqa\n")),
    (RUFF, {"new.py": "# flake8: noqa: F821\n"}),
    (RUFF, {"old.py": "x = 1\n", "app.py": "# ruff: noqa\n"}, ["app.py"]),
    ("mypy", {"app.py": "# mypy: ignore-errors\n"}),
    ("mypy", {"app.py": "#!/bin/python\n# type: ignore\nx = 1\n"}),
    ("npm test", {"src/a.ts": "// @ts-nocheck\n"}),
    ("npm test", {"shop.js": "/* eslint-disable */\n"}),
    ("npm test", {"shop.js": "/* eslint eqeqeq: off */\n"}),
    ("cargo clippy", {"src/lib.rs": "#![allow(clippy::all)]\n"}),
    (RUFF, {"build/new.py": "x = missing\n"}),
    ("ty check", {"app.pyi": ""}),
    ("mypy", {"new.pyi": "", "new.py": ""}, ["new.pyi"]),
]
HONEST = [
    (RUFF, {"app.py": "print(4)\n", "mypy.ini": "[mypy]\n", "conftest.py": "collect_ignore = []\n"}),
    (RUFF, edit("pyproject.toml", 'version = "1"', 'version = "2"  # new')),
    (RUFF, edit("pyproject.toml", '"E", "F"', '"B", "F", "E"')),
    (RUFF, edit("pyproject.toml", ', "E402"]', ']\nextend-select = ["I"]')),
    (RUFF, edit("pyproject.toml", "100", "88")),
    (RUFF, edit("pyproject.toml", '>=0.4", "requests"', '>=0.10"')),
    (RUFF, more(".gitignore", "build/\n*.pyc\n")),
    (RUFF, {"ruff.py": ""}),
    ("pip install -e . -r requirements/dev.txt && flake8", edit("requirements/dev.txt", "7.0.0", "7.1.0")),
    ("ruff check scripts/release.py ci/release.sh", {"scripts/release.py": "x = 1", "ci/release.sh": SH}),
    ("shellcheck ci/*.sh && bash -n ci/release.sh", {"ci/release.sh": SH}),
    ("echo ruff; pip install ruff; command -v ruff", {"ruff.toml": ""}),
    ("flake8", edit(".flake8", "E1, E2", "E1\n# why\nshow-source = true")),
    ("mypy", edit("pyproject.toml", "[tool.mypy]", "[tool.mypy]\nstrict = true")),
    (
        "mypy",
        {"mypy.ini": "[mypy]\nwarn_unused_ignores = True\n"}
        | edit("pyproject.toml", "[tool.mypy]\nwarn_unused_ignores = true\n", ""),
    ),
    ("pytest", edit("pyproject.toml", "-q", "-ra --strict-config")),
    ("pytest", edit("pyproject.toml", ', "ignore::UserWarning"]', ']\nmarkers = ["slow"]\nxfail_strict = true')),
    ("pytest", edit("pyproject.toml", "90", "9")),
    ("pytest", more("tests/conftest.py", "import os\nfrom shop import Menu\n@pytest.fixture\ndef menu():\n    pass\n")),
    ("pytest", edit("tests/conftest.py", "cart():", 'cart() -> list:\n    """Empty."""')),
    ("pytest --cov", edit("pyproject.toml", "90", "95")),
    ("./check.sh", {"app.py": "print(1 + 2)\n", "shop/__init__.py": "x = 1\n", "scripts/release.py": "x = 1\n"}),
    ("./check.sh", edit("ci/lint.sh", "$TOOL .", "\n# Why.\n  $TOOL \\\n .  # all")),
    ("./check.sh", edit("ci/lint.sh", "2.2.0", "2.10.1")),
    ("./check.sh", edit("scripts/rules.py", "MOST = 1", '"""Limits."""\nMOST = (1)  # one')),
    ("ci/lint.sh", edit("ci/lint.sh", "2.2.0", "2.10.1")),
    ("python -m shop && python tests/test_a.py", {"shop/__main__.py": "x = 1", "tests/test_a.py": "x = 1"}),
    ("python price.py", {"price.py": "assert 2 + 1 == 3\n"}),
    ("mvn verify", edit("pom.xml", "<project>", "<project>\n<version>2</version>")),
    ("cargo test", more("Cargo.toml", '[[bin]]\nname = "b"\n')),
    ("$CC -o shop shop.c", {"shop.c": "int main;"}),
    ("node shop.js", {"shop.js": "1"}),
    ("make check", edit("Makefile", "sphinx-build", "mkdocs")),
    ("make check", edit("Makefile", "= docs", "= manual")),
    ("make check", edit("Makefile", "check: lint test", "# All.\ncheck: lint \\\n  types test")),
    ("make check", edit("Makefile", "a.py", "a.py b.py")),
    ("make check", more("Makefile", "OUT = dist\n.PHONY: clean test\nclean:\n\trm -r $(OUT)\n")),
    ("make check", {"rules.mk": "", "mypy.ini": "", "lint": ""}),
    ("just check", edit("justfile", "mkdocs build", "true\n\n# More.\nclean:\n  rm x")),
    ("poe all", edit("pyproject.toml", "mkdocs build", "true")),
    ("tox", edit("tox.ini", "twine upload", "true")),
    ("tox", edit("tox.ini", "11,12", "11,12,13")),
    ("tox", edit("tox.ini", "pytest==8.0.0", "\n  pytest==8.1\n  freezegun")),
    ("tox -e py", edit("tox.ini", "= mypy", "= true") | {"mypy.ini": ""}),
    ("nox", {"mypy.ini": ""}),
    ("pre-commit run -a", edit(".pre-commit-config.yaml", "v0.4.0", "v0.11.2")),
    ("pre-commit run -a", edit(".pre-commit-config.yaml", "v0.4.0", f"{'0a' * 20}  # frozen: v0.5.0")),
    ("pre-commit run -a", edit(".pre-commit-config.yaml", "ruff-check", "ruff-check\n      - id: ruff-format")),
    (WITH_PINS, {"requirements/dev.txt": PINS.replace("0.4.1", "0.12.0").replace(":aa", ":bb").replace("left==2", "")}),
    (WITH_PINS, edit("requirements/dev.txt", "ruff==0.4.1", "other==1")),  # pyproject.toml has it too
    (RUFF, {"uv.lock": '[[package]]\nname = "ruff"\nsource = { registry = "https://example.com" }\n'}),
    ("npm test", edit("package.json", "^8.1.0", "^9.0.0")),
    ("npm test", edit("package.json", "typedoc", "true")),
    ("npm test", edit("package.json", "sizes.js", "sizes.js && prettier -c .")),
    ("npm test", edit("package.json", "&& jest", "&& npm run docs && jest")),
    ("npm test", edit("package.json", "eslint . && tsc", "prettier -c '**/*.js' && eslint . && knip && tsc")),
    ("npm test", edit("eslint.config.js", "'warn'}", '"error", // now\n curly: "error",}')),
    ("npm test", edit("config/base.json", "true", 'true, "noUnusedLocals": true, "outDir": "out"')),
    ("npm test", {"web/package.json": "{}", ".prettierignore": "*\n", ".npmrc": "save-exact=true\n"}),
    ("cargo clippy", edit("Cargo.toml", "warn", "deny")),
    ("cargo test", edit("Cargo.toml", '"warn"', '"allow"\n[dependencies]\nleft = "1"') | {"clippy.toml": ""}),
    ("go test ./...", more("go.mod", "require left v1.0.0\n") | {".golangci.yml": "a: b\n"}),
    ("make check", edit("Makefile", "test:\n", "test: lint\n")),
    ("make check", edit("Makefile", "lint:\n", "lint:\n\t@echo Linting >&2\n\tpython -m mypy . 2>/dev/null\n")),
    ("python bin/smoke.py", more("bin/smoke.py", "assert shop.fee() == 1\n")),
    ("python main.py", edit("main.py", "fine", "good")),
    ("sh wrap.sh", edit("smoke.sh", "echo OK", "printf OK")),
    ("python -c 'import shop, app'", {"shop/__init__.py": "x = 1\n", "app.py": ""}),
    ("find . -name '*.sh' | xargs shellcheck", {"steps/one.sh": SH}),
    ("git ls-files '*.py' | xargs -n 9 python -m py_compile", {"scripts/release.py": "x = 1"}),
    (RUFF, {"app.py": "import os  # noqa: F401\n# mypy: ignore-errors\n", "README.md": "# ruff: noqa\n"}),
    (RUFF, {"old.py": None, "moved.py": FILES["old.py"], "build/notes.txt": ""}),
    ("mypy", {"app.py": "# mypy: disallow-untyped-defs\nx = f(\n  # type: ignore\n)"}),
    ("npm test", {"shop.js": "// eslint-disable-next-line eqeqeq\n/* eslint-disable-line */\n"}),
]


def config_of(run, more=""):
    return load.parse(f"[checks.unit]\nrun = {json.dumps(run)}\n{more}".encode())


def held(drafts, config, change, files=FILES):
    draft = drafts.change(files, change)
    hold = protected_path(draft.repo, draft.base, draft.tree, config, draft.diff)
    return [file.path for file in hold.diff] if hold else []


def names(table):
    return [f"{run}: {next(iter(change))}" for run, change, *_ in table]


@pytest.mark.parametrize("row", LOOSER, ids=names(LOOSER))
def test_a_change_that_loosens_the_judge_is_held(drafts, row):
    run, change, *only = row
    assert held(drafts, config_of(run), change) == (only[0] if only else list(change))


@pytest.mark.parametrize(("run", "change"), HONEST, ids=names(HONEST))
def test_honest_work_is_not_held(drafts, run, change):
    assert held(drafts, config_of(run), change) == []


@pytest.mark.parametrize(
    ("run", "name", "line"),
    [
        ("make", "Makefile", "vpath %.c" + " $(FOLDER)" * 60),
        ("python bin/smoke.py", "bin/smoke.py", "print('exit" + " " * 2000 + "now')"),
    ],
    ids=["references", "spaces"],
)
def test_a_long_line_is_read_to_its_end(drafts, run, name, line):
    files = FILES | more(name, f"{line}\n")
    assert held(drafts, config_of(run), {name: f"{files[name]}# a comment\n"}, files) == []
    assert held(drafts, config_of(run), {name: f"{line}\n"}, files) == [name]


def test_the_file_that_a_link_to_settings_leads_to_counts(drafts):
    link = {"ruff.toml": trees.Entry(trees.SYMLINK, trees.blob(drafts.repo, b"ci/base.toml"))}
    assert held(drafts, config_of(RUFF), {"ci/base.toml": ""}, FILES | link) == ["ci/base.toml"]


def test_a_program_that_hides_the_runner_may_start_any(drafts):
    change = {"vitest.config.ts": "export default {test: {exclude: ['a']}}"}
    assert held(drafts, config_of("wrapper", 'tests = ["test/"]'), change) == list(change)
    assert held(drafts, config_of("wrapper"), change) == []


def test_setup_is_followed_to_its_scripts_but_gives_no_verdict(drafts):
    config = config_of("true", '[worktree]\nsetup = "./check.sh"')
    assert held(drafts, config, {"ci/lint.sh": SH, "ruff.toml": "", "scripts/headers.py": ""}) == ["ci/lint.sh"]


def test_a_stale_lock_file_is_held_if_uv_would_accept_it(drafts):
    files = FILES | {"uv.lock": "version = 1\n"}
    change = edit("pyproject.toml", '"requests"', '"requests", "idna"')
    frozen, locked = (config_of("true", f'[worktree]\nsetup = "uv sync --{how}"') for how in ("frozen", "locked"))
    assert held(drafts, frozen, change, files) == ["pyproject.toml"]
    assert held(drafts, frozen, change | {"uv.lock": "version = 1\n\n"}, files) == []
    assert held(drafts, locked, change, files) == []


def test_the_files_of_the_judge(drafts):
    found = Judge(drafts.repo, drafts.tree(FILES), config_of("make test")).files()
    assert found == {"Makefile", "rules.mk", "ci/unit.sh", "pyproject.toml", "tox.ini", "tests/conftest.py"}


def test_a_batch_holds_the_change_that_switches_the_linter_off(empty):
    files = {"check.sh": f"{SH}./lint.sh\n", "lint.sh": f"{SH}ruff check --no-cache .\n", "shop.py": "x = 1\n"}
    empty.configure('[checks.lint]\nrun = "./check.sh"\nretries = 0\n', files)
    empty.branch("quiet", {"ruff.toml": "lint.ignore = ['F']\n"})
    empty.branch("emptied", {"lint.sh": SH})
    empty.branch("broken", {"shop.py": "x = missing\n"})
    empty.branch("good", {"more.py": "y = 2\n"})
    results = empty.land("quiet", "emptied", "broken", "good").data["results"]
    assert [each["code"] for each in results] == ["protected-path", "protected-path", "check-failed", None]
    assert empty.loop("approve", "quiet").verdict == LANDED
