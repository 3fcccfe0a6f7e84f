"""The usual check for a project, from the files at its root."""

import json
import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec import Struct

from gitloop.errors import UsageError, edit
from gitloop.policy import document
from gitloop.policy.commands import programs
from gitloop.policy.values import matcher

MAKEFILES = ["GNUmakefile", "makefile", "Makefile"]
_COMPILED = ("*.c", "*.cc", "*.cpp", "*.h", "*.pyx", "*.pxd", "*.rs")  # an editable install builds these once
_TEST_GROUPS = ("test", "tests", "testing", "dev")
_REQUIREMENTS = r"(?:(?:dev|tests?)[-_])?requirements(?:[-_/](?:dev|tests?|testing|base))?\.txt"


class Detected(Struct, kw_only=True):
    kind: str
    run: str
    tests: list[str]
    protect: list[str]
    junit: str | None = None
    setup: str | None = None
    setup_inputs: list[str] | None = []  # None: setup builds from the sources
    keep: list[str] = []


class Project(Struct):
    root: Path
    names: list[str]  # its files, but for the ignored

    def has(self, *patterns: str) -> bool:
        return any(map(matcher(patterns), self.names))

    def scripts(self, *commands: str) -> list[str]:
        """Patterns for the project's own files that these commands run."""
        return [f"/{word}" for command in commands for word in programs(command) if word in self.names]

    def table(self, name: str, parse: Callable[[bytes], Any]) -> dict[str, Any]:
        try:
            found = parse((self.root / name).read_bytes()) if (self.root / name).is_file() else {}
        except (ValueError, document.Invalid) as error:
            raise UsageError("bad-project", f"Can't read {name}: {error}", edit(self.root / name)) from None
        return found if isinstance(found, dict) else {}


def detect(project: Project) -> list[Detected]:
    found = [each for detector in (_python, _node, _rust, _go) if (each := detector(project))]
    make = _make(project)
    # A pyproject.toml without tests may only configure a tool.
    if (found[1:] or make) and not project.has("test_*.py", "*_test.py", "tests.py"):
        found = [each for each in found if each.kind != "python"]
    return found or ([make] if make else [])


def _python(project: Project) -> Detected | None:
    if not project.has("/pyproject.toml", "/setup.py", "/setup.cfg", "/requirements.txt", "test_*.py", "*_test.py"):
        return None
    python, setup, inputs = _python_environment(project)
    steering = ["conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "/pytest.py"]
    django = project.has("/manage.py") and not project.has("conftest.py", "/pytest.ini")
    return Detected(
        kind="python",
        run=f"{python} manage.py test" if django else f"{python} -m pytest -q --junitxml=junit.xml",
        junit=None if django else "junit.xml",
        tests=["tests/", "test/", "testing/", "test_*.py", "*_test.py"],
        protect=[*steering, "pyproject.toml", "setup.cfg", "tox.ini", *(["/manage.py"] if django else [])],
        setup=setup,
        setup_inputs=inputs + [pattern for pattern in _COMPILED if project.has(pattern)],
    )


def _python_environment(project: Project) -> tuple[str, str | None, list[str]]:
    """The interpreter, the setup command and its inputs. Setup never installs into the user's own environment."""
    pyproject = project.table("pyproject.toml", document.parse_toml)
    meta = pyproject.get("project", {})
    extra = next((name for name in _TEST_GROUPS if name in meta.get("optional-dependencies", {})), None)
    group = next((name for name in _TEST_GROUPS if name in pyproject.get("dependency-groups", {})), None)
    if project.has("/uv.lock") and shutil.which("uv"):
        options = (f" --group {group}" if group else "") + (f" --extra {extra}" if extra else "")
        return (
            ".venv/bin/python",
            f"uv sync -q --frozen{options} && uv pip install -q -p .venv pytest",
            ["pyproject.toml", "uv.lock"],
        )
    if project.has("/poetry.lock") and shutil.which("poetry"):
        setup = "python3 -m venv .venv && . .venv/bin/activate && poetry install -q"
        return ".venv/bin/python", setup, ["pyproject.toml", "poetry.lock"]
    requirements = [name for name in project.names if re.fullmatch(_REQUIREMENTS, name)]
    packaged = "build-system" in pyproject or meta.get("dependencies") or extra or project.has("/setup.py")
    wanted = [
        *([f"-e '.[{extra}]'" if extra else "-e ."] if packaged else []),
        *(f"-r {name}" for name in requirements),
    ]
    wanted += [f"--group {group}"] if group else []
    if not wanted and (python := next(filter(_has_pytest, ("python", "python3")), None)):
        return python, None, []
    newer_pip = " && .venv/bin/pip install -q 'pip>=25.1'" if group else ""
    setup = f"python3 -m venv .venv{newer_pip} && .venv/bin/pip install -q {' '.join([*wanted, 'pytest'])}"
    return ".venv/bin/python", setup, ["pyproject.toml", "setup.py", "setup.cfg", "*requirements*"]


def _has_pytest(python: str) -> bool:
    return (
        bool(shutil.which(python))
        and not subprocess.run([python, "-c", "import pytest"], capture_output=True).returncode
    )


def _node(project: Project) -> Detected | None:
    package = project.table("package.json", json.loads)
    scripts = {name: str(text) for name, text in (package.get("scripts") or {}).items()}
    script = scripts.get("test")
    if not script or "no test specified" in script:
        return None
    locks = {
        "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
        "yarn.lock": "yarn install --immutable" if project.has("/.yarnrc.yml") else "yarn install --frozen-lockfile",
        "bun.lock": "bun install --frozen-lockfile",
        "package-lock.json": "npm ci",
    }
    lock = next((name for name in locks if project.has(f"/{name}")), None)
    setup = locks[lock] if lock else "npm install --no-package-lock"
    lifecycle = (scripts.get(name, "") for name in ("preinstall", "install", "postinstall", "prepare"))
    builds = "workspaces" in package or any(text and not re.fullmatch(r"husky( install)?", text) for text in lifecycle)
    testing = [text for name, text in scripts.items() if re.match("(pre|post)?test", name) or name in script.split()]
    steering = ["package.json", ".npmrc", "jest.config.*", "vitest.config.*", "vite.config.*", ".mocharc*"]
    return Detected(
        kind="node",
        run="bun run test" if lock == "bun.lock" else f"{setup.split()[0]} test",
        tests=["test/", "tests/", "__tests__/", "__snapshots__/", "*.test.*", "*.spec.*", "test.js"],
        protect=[*steering, *project.scripts(*testing)],
        setup=setup,
        setup_inputs=None if builds else ["package.json", *filter(None, [lock])],
    )


def _rust(project: Project) -> Detected | None:
    if not project.has("/Cargo.toml"):
        return None
    return Detected(
        kind="rust",
        run="cargo test --workspace",
        tests=["tests/"],
        protect=["Cargo.toml", ".cargo/", "build.rs", "rust-toolchain*"],
        setup="cargo fetch",
        setup_inputs=["Cargo.toml", "Cargo.lock"],
        keep=["target/"],
    )


def _go(project: Project) -> Detected | None:
    if not project.has("/go.mod"):
        return None
    return Detected(
        kind="go",
        run="go test ./...",
        tests=["*_test.go", "testdata/"],
        protect=["go.mod", "go.work"],
        setup="go mod download",
        setup_inputs=["go.mod", "go.sum"],
    )


def _make(project: Project) -> Detected | None:
    name = next((name for name in MAKEFILES if name in project.names), None)
    text = (project.root / name).read_text("utf-8-sig", errors="replace") if name else ""
    for goal in ("test", "check"):
        if rule := re.search(rf"^(?:[\w-]+ +)*{goal}(?: +[\w-]+)* *:(?!=).*\n?((?:\t.*\n?)*)", text, re.MULTILINE):
            recipe = (line.lstrip("\t@+-") for line in rule[1].splitlines())
            return Detected(
                kind="make", run=f"make {goal}", tests=["test/", "tests/"], protect=["*.mk", *project.scripts(*recipe)]
            )
    return None
