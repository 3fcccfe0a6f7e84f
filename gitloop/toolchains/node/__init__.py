"""Node and Bun: npm, pnpm, yarn or bun, with one package or workspaces."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from gitloop.policy.values import matcher
from gitloop.toolchains import common
from gitloop.toolchains.base import Detected, Needs, Toolchain, Use, Variables
from gitloop.toolchains.node import ci
from gitloop.toolchains.node.tools import MANAGERS, TOOLS, listed_packages
from gitloop.toolchains.project import Project
from gitloop.toolchains.runners.javascript import Jest, NodeTest, Vitest
from gitloop.toolchains.runners.outputs import Mocha


class _Manager(NamedTuple):
    install: str
    test: str
    test_members: str
    relock: str


_PATTERN = '"${GITLOOP_TEST_PATTERN:-.}"'
_NPM_MEMBERS = "npm test --workspaces --if-present"
_MANAGERS = {
    "npm": _Manager("npm ci", "npm test", _NPM_MEMBERS, "npm install --package-lock-only --ignore-scripts"),
    "pnpm": _Manager(
        "pnpm install --frozen-lockfile",
        "pnpm test",
        "pnpm -r run --if-present test",
        "pnpm install --lockfile-only --no-frozen-lockfile --ignore-scripts",
    ),
    # Its own `workspaces run` fails on a member without the script.
    "yarn": _Manager("yarn install --frozen-lockfile", "yarn test", _NPM_MEMBERS, "yarn install --ignore-scripts"),
    "berry": _Manager(
        "yarn install --immutable",
        "yarn test",
        "yarn workspaces foreach -A --exclude . run test",
        "yarn install --mode=update-lockfile",
    ),
    "bun": _Manager(
        "bun install --frozen-lockfile",
        "bun run test",
        "bun run --workspaces --if-present test",
        "bun install --lockfile-only",
    ),
}
_LOCKS = {
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
    "package-lock.json": "npm",
    "npm-shrinkwrap.json": "npm",
}
_WITHOUT_LOCK = {"npm": "npm install --no-package-lock", "berry": "yarn install --no-immutable"}
_SETTINGS = [".npmrc", ".yarnrc", ".yarnrc.yml", "pnpm-workspace.yaml", ".pnpmfile.cjs", "bunfig.toml"]
# Jest, Vitest and Bun don't name their passing tests if one of these tells them that a coding agent reads along.
_OF_AGENTS = [
    *("AGENT", "AI_AGENT", "AUGMENT_AGENT", "CLAUDECODE", "CLAUDE_CODE", "CODEX_SANDBOX", "CODEX_THREAD_ID"),
    *("COPILOT_AGENT", "COPILOT_CLI", "CURSOR_AGENT", "GEMINI_CLI", "GOOSE_PROVIDER", "JUNIE_DATA", "JUNIE_SHIM_PATH"),
    *("OPENCODE", "REPL_ID"),
]
# Turborepo and Nx would replay another worktree's pass if the inputs that a task lists are the same, and those lists
# are often incomplete. Nx's daemon outlives a check, and may not have seen the next checkout yet.
_OWN_CACHES = {
    "TURBO_CACHE_DIR": ".turbo/cache",
    "NX_CACHE_DIRECTORY": ".nx/cache",
    "NX_WORKSPACE_DATA_DIRECTORY": ".nx/workspace-data",
    "NX_DAEMON": "false",
}
_REPORT = "junit.xml"
_NODE_REPORTERS = " ".join(
    f"--test-reporter={name} --test-reporter-destination={place}"
    for name, place in (("spec", "stdout"), ("junit", _REPORT))
)
_TESTS = ["test/", "tests/", "spec/", "__tests__/", "__snapshots__/", "*.test.*", "*.spec.*", "test.*js"]
# node:test's and Bun's, which are written only for a project that has such a file.
_MORE_TESTS = ["test.ts", "test-*.*js", "*.test-d.*ts", "*[-_]test.*js", "*[-_]test.ts", "*_spec.*s"]
_RUNS_MEMBERS = r"--workspaces|\s-ws\b|pnpm\b.*\s(-r|--recursive)\b|workspaces (run|foreach)|\b(turbo|lerna|nx)\b"


class Node(Toolchain):
    name = "node"
    title = "Node"
    linters = ("eslint", "prettier")
    runners = (Jest(), Vitest(), NodeTest(), Mocha())
    launchers = ("npx", "bunx", "cross-env")
    manifests = ("package.json",)
    locks = tuple(_LOCKS)
    installs = ("node_modules",)
    builds = (".next", ".nuxt", ".svelte-kit", ".turbo", ".nx")
    with_own_path = (r"node_modules/\.bin/[^/]+",)
    found_from_below = installs
    search_paths = ("NODE_PATH",)
    shared_folders = ("npm_config_virtual_store_dir", "NPM_CONFIG_VIRTUAL_STORE_DIR")
    build_folder_settings = ("--cache-dir[= ]", "(TURBO_CACHE_DIR|NX_CACHE_DIRECTORY)=")
    for_checks = {"TURBO_FORCE": "true", "NX_SKIP_NX_CACHE": "true"}  # nor a pass from a remote cache
    switches = (
        "TURBO_(CACHE|REMOTE_ONLY)=",
        "(NODE_OPTIONS|NODE_TEST_CONTEXT|BUN_OPTIONS|MOCHA_OPTIONS|UPDATE_SNAPSHOTS?|TAP_(SNAPSHOT|GREP|ONLY|INVERT))=",
        "(?i:(p?npm_config|yarn)_(ignore.scripts|if.present|script.shell|node.options|dry.run|workspaces?|filter))=",
        "(ESLINT_USE_FLAT_CONFIG|BIOME_CONFIG_PATH|TS_NODE_(TRANSPILE_ONLY|LOG_ERROR)|NX_(BASE|HEAD|DRY_RUN))=",
        *(f"{name}=" for name in _OF_AGENTS),
        "EDITOR=.*devin|TERM_PROGRAM=.*kiro",  # by which Vitest knows two more
    )
    tools = TOOLS
    recipes = dict.fromkeys(MANAGERS, "package.json")
    packages = staticmethod(listed_packages)
    root_only_check = "(npm|pnpm|yarn|bun run) test"
    commands = ci.COMMANDS
    task_runners = (*MANAGERS, "turbo", "nx", "lerna", "run-s", "run-p", "npm-run-all", "grunt", "gulp")
    actions = ci.ACTIONS
    downloads = ci.DOWNLOADS
    lacking_package = r"Cannot find (?:module|package) '([@\w][^']*)"
    wrong_versions = ci.WRONG_VERSIONS
    for_gate = staticmethod(ci.for_gate)

    def detect(self, project: Project) -> Detected | None:
        package = _package(project, "")
        members = {folder: _package(project, folder) for folder in _workspaces(project, package)}
        tested = [folder for folder, each in members.items() if _test_script(each)]
        if not _test_script(package) and not tested:
            return None
        name, install, inputs, lock = _installing(project)
        manager = _MANAGERS[name]
        runs = [manager.test] if _test_script(package) else []
        steps = re.split(r"&&|\|\||;", _test_script(package))
        if tested and not any(re.search(_RUNS_MEMBERS, step) and re.search(r"[\s=]test(\s|$)", step) for step in steps):
            runs.append(manager.test_members)
        usual = Detected(
            run=" && ".join(runs),
            tests=[*_TESTS, *project.present(*_MORE_TESTS)],
            regenerate={lock: manager.relock} if lock else {},
            setup=install,
            setup_inputs=inputs,
            covers=list(members),
        )
        passing_on = {"npm": "npm test --", "pnpm": "pnpm run test"}.get(name, usual.run)  # or they take the options
        return usual if tested else _with_report(usual, passing_on, _test_script(package))

    def needs(self, use: Use) -> Needs:
        every = [*use.installs, *use.calls]
        programs = {{"bunx": "bun", "npx": "npm"}.get(call.words[0], call.words[0]) for call in every} & {*MANAGERS}
        if not programs:
            return Needs()
        name, install, inputs, _ = _installing(use.project)
        found = Needs(inputs=inputs if all(not call.folder for call in use.installs) else None)
        into_tools = [call for call in use.installs if call.words[: len(ci.INTO_TOOLS)] == tuple(ci.INTO_TOOLS)]
        given = {word.partition("@")[0] for call in into_tools for word in call.words}
        for program in sorted(each for each in programs - given - {"npm"} if not shutil.which(each)):
            found.first.append(shlex.join([*ci.INTO_TOOLS, _as_pinned(program, use, is_berry=name == "berry")]))
        if found.first or into_tools:
            found.first.insert(0, common.HIDE_TOOLS)
            found.folders_on_path.append(f"{common.TOOLS_FOLDER}/bin")
        is_installed = any(call.words[0] in MANAGERS for call in use.installs if call not in into_tools)
        if not is_installed and any(key.endswith("ependencies") for key in _package(use.project, "")):
            found.last.append(install)  # an action did it
        return found

    def without_scripts(self, install: str) -> str | None:
        return f"{install} --ignore-scripts" if install.startswith(MANAGERS) else None

    def as_of(self, day: str, commands: str, project: Project) -> Variables:
        is_unlocked = re.search(r"\bnpm (install|i)\b(?! --global)", commands) and not project.has(*_LOCKS)
        return {"npm_config_before": f"{day}T23:59:59Z"} if is_unlocked else {}

    def with_report(self, usual: Detected, words: list[str], use: Use) -> Detected:
        """For a package's script, or for a runner that is started by name."""
        asked = re.fullmatch(
            r"(npm|pnpm|yarn|bun) (?:run |run-script )?(?!exec|dlx)(\w[\w:.-]*)( .*)?", " ".join(words)
        )
        scripts = _all_scripts(_package(use.project, use.direct[-1].folder))
        if asked and asked[2] in scripts:
            start = f"pnpm run {asked[2]}{asked[3] or ''}" if asked[1] == "pnpm" else usual.run
            passing_on = f"{start} --" if asked[1] == "npm" and "--" not in words else start
            found = _with_report(usual, passing_on, scripts[asked[2]] + (asked[3] or ""))
        else:
            found = _with_report(usual, usual.run, re.sub("^(pnpm exec|pnpm|yarn|bunx) ", "npx ", " ".join(words)))
        return replace(found, report=None) if found.junit else found

    def usual_linters(self, project: Project) -> dict[str, str]:
        program = _installing(project).name.replace("berry", "yarn")
        names = (name for name in _all_scripts(_package(project, "")) if re.fullmatch(ci.LINTING_SCRIPTS, name))
        return {f"{program} run {name}": "package.json" for name in names}

    def kept_apart(self, env: Variables, root: Path) -> Variables:
        return env | _OWN_CACHES

    def has_tests(self, project: Project, member: str) -> bool:
        return bool(_test_script(_package(project, member)))

    def packages_beside(self, programs: Path) -> Iterable[Path]:
        return programs.parent.glob("*") if programs.parent.name == "node_modules" else ()


class _Installing(NamedTuple):
    name: str  # in _MANAGERS
    command: str
    inputs: list[str] | None
    lock: str | None


def _installing(project: Project) -> _Installing:
    package = _package(project, "")
    lock = next((name for name in _LOCKS if project.has(f"/{name}")), None)
    name = _manager(project, package, lock)
    inputs = ["package.json", *filter(None, [lock]), *project.present(*_SETTINGS, "patches/")]
    command = _MANAGERS[name].install if lock else _WITHOUT_LOCK.get(name, f"{name} install")
    return _Installing(name, command, None if _workspaces(project, package) or _builds(package) else inputs, lock)


def _as_pinned(program: str, use: Use, *, is_berry: bool) -> str:
    """The package of a package manager, in the version that the project or its CI asks for."""
    named = re.match(rf"{program}@([\w.-]+)", str(_package(use.project, "").get("packageManager", "")))
    version = named[1] if named else next((value for key, value in use.machine.items() if program in key), "latest")
    return f"{'@yarnpkg/cli-dist' if program == 'yarn' and is_berry else program}@{version}"


def _with_report(usual: Detected, passing_on: str, script: str) -> Detected:
    """If the script's runner can name its tests without another package. `passing_on` gives it more arguments."""
    steps = [step.strip() for step in script.split("&&")]
    if _starts("mocha", steps[-1]):
        return replace(usual, runner=Mocha.name, report=Mocha.name)
    if "reporter" in script or re.search(r"[;|>]", steps[-1]):
        return usual
    if _starts("vitest", steps[-1]):
        run = f"{passing_on} --reporter=default --reporter=junit --outputFile.junit={_REPORT}"
        return replace(usual, run=run, runner=Vitest.name, junit=_REPORT, rerun=f'{run} -t {_PATTERN} "$@"')
    for place, step in enumerate(steps):
        # What comes before the runner may build what it tests. What comes after doesn't matter for a rerun.
        before = "".join(f"{each} && " for each in steps[:place])
        in_package = f'PATH="$PWD/node_modules/.bin:$PATH"; {before}'
        if _starts("jest", step) and not re.search(r"[;|>]", step):
            start = passing_on if place == len(steps) - 1 else in_package + step
            rerun = f'{start} --verbose --coverage=false -t {_PATTERN} --runTestsByPath "$@"'
            return replace(usual, runner=Jest.name, report=Jest.name, rerun=rerun)
        others = [*steps[:place], *steps[place + 1 :]]
        is_taken = "NODE_OPTIONS" in script  # which would replace the reporters
        if re.match(r"node\b.* --test(\s|$)", step) and not is_taken and not any("test" in each for each in others):
            named = step.replace("node", f"node {_NODE_REPORTERS} --test-name-pattern={_PATTERN}", 1)
            run = f'NODE_OPTIONS="$NODE_OPTIONS {_NODE_REPORTERS}" {usual.run}'
            return replace(usual, run=run, runner=NodeTest.name, junit=_REPORT, rerun=in_package + _for_files(named))
    return usual


def _for_files(step: str) -> str:
    """`node --test PATHS`, with the command's arguments in place of those paths. Each file costs a process."""
    start, _, paths = f"{step} ".rpartition(" --test ")
    if re.search(r"(^| )-|[;|<>]", paths) or not start.startswith("node"):
        return step
    usual = f"[ $# -gt 0 ] || set -- {paths.strip()}; " if paths.strip() else ""
    return f'{usual}{start} --test "$@"'


def _starts(runner: str, step: str) -> bool:
    """Also after variables, or through node, as Jest's docs advise for ES modules."""
    variables = r"""(cross-env +)?(\w+=("[^"]*"|'[^']*'|\S*) +)*"""
    launcher = r"(npx +|node( +--\S+)* +\S*node_modules/\S*?/)?"
    return bool(re.match(rf"{variables}{launcher}{runner}(\.m?js)?(\s|$)", step))


def _test_script(package: dict[str, Any]) -> str:
    script = _all_scripts(package).get("test", "")
    return "" if "no test specified" in script else script


def _all_scripts(package: dict[str, Any]) -> dict[str, str]:
    return {name: str(text) for name, text in (package.get("scripts") or {}).items()}


def _manager(project: Project, package: dict[str, Any], lock: str | None) -> str:
    named, _, version = str(package.get("packageManager", "")).partition("@")
    if not lock and project.has("/pnpm-workspace.yaml"):
        return "pnpm"
    asked = named if named in _MANAGERS else "npm"
    name = _LOCKS[lock] if lock else asked
    is_berry = (
        project.has("/.yarnrc.yml") or "__metadata:" in project.text("yarn.lock") or version[:2] not in ("", "1.")
    )
    return "berry" if name == "yarn" and is_berry else name


def _workspaces(project: Project, package: dict[str, Any]) -> list[str]:
    """The members' folders."""
    listed = package.get("workspaces") or []
    patterns = listed.get("packages", []) if isinstance(listed, dict) else listed
    section = re.search(r"^packages:(.*(?:\n[ \t#-].*|\n)*)", project.text("pnpm-workspace.yaml"), re.MULTILINE)
    if section:
        patterns = re.findall(r"[!\w*.@][\w*./@-]*", re.sub("#.*", "", section[1]))
    anchored = [re.sub(r"^(!?)(\./)?", r"\1/", str(pattern)).rstrip("/") + "/package.json" for pattern in patterns]
    manifests = filter(matcher(anchored), project.matching("package.json"))
    return [name.removesuffix("/package.json") for name in manifests if name != "package.json"]


def _builds(package: dict[str, Any]) -> bool:
    """Whether installing copies or builds the project's own sources."""
    lifecycle = (_all_scripts(package).get(name, "") for name in ("preinstall", "install", "postinstall", "prepare"))
    needed = [
        str(each)
        for key, table in package.items()
        if key.endswith("ependencies") and isinstance(table, dict)
        for each in table.values()
    ]
    is_local = any(each.startswith(("file:", "./", "../")) for each in needed)
    return is_local or any(text and not re.fullmatch(r"husky( install)?", text) for text in lifecycle)


def _package(project: Project, folder: str) -> dict[str, Any]:
    return project.table(os.path.join(folder, "package.json"), json.loads)
