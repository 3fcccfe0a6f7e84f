"""With the config that `init` writes: a good change lands, a break in any member doesn't, nor an emptied test."""

import json
import os
import re
import shutil
import subprocess

import edits
import pytest
from harness import CONFIG, FAILED, LANDED
from projects import IGNORED, PROJECTS, Project

HELD = ("held", "tests-changed", 1)
YARNS = {"yarn1": "yarn@1", "yarn4": "@yarnpkg/cli-dist@4"}


@pytest.fixture
def online(empty):
    """The real HOME and variables, for the package managers' settings and caches. git's settings stay the test's."""
    own = {"GIT_CONFIG_GLOBAL": f"{empty.env['HOME']}/.gitconfig"}
    empty.env |= dict(os.environ) | {name: empty.env[name] for name in empty.env if name != "HOME"} | own
    del empty.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"]  # these projects install plugins of their own
    return empty


def provide(repo, program):
    if program in YARNS:  # both are called yarn
        provide(repo, "npm")
        folder = repo.path.parent / "yarn"
        repo.sh(f"npm install --prefix {folder} {YARNS[program]}")
        registry = subprocess.check_output(["npm", "config", "get", "registry"], text=True).strip()
        repo.env |= {"PATH": f"{folder}/node_modules/.bin:{repo.env['PATH']}", "YARN_NPM_REGISTRY_SERVER": registry}
    elif not shutil.which(program):
        pytest.skip(f"{program} is not installed")


def begin(repo, project, status=0):
    for program in project.programs:
        provide(repo, program)
    repo.write({name: text.encode() for name, text in project.files.items()} | {".gitignore": IGNORED})
    repo.sh(project.prepare)
    repo.commit({}, "Begin")
    initialised = repo.loop("init")
    assert (initialised.status, initialised.json["warnings"]) == (status, [])
    repo.sh("git add .gitloop && git commit -qm Config" if status else initialised.json["next"][0])
    print(repo.read(CONFIG))


def broken(text):
    return text.replace("42", "43").encode()


@pytest.mark.parametrize("name", PROJECTS)
def test_the_gate_that_init_writes(online, name):
    repo, project = online, PROJECTS[name]
    begin(repo, project)
    assert [each for each in repo.loop("doctor").data["findings"] if each["status"] != "ok"] == []
    repo.task("good", {source: f"{project.files[source]}\n".encode() for source in project.members})
    assert repo.land("good").verdict == LANDED
    for number, source in enumerate(project.members):
        repo.branch(f"break-{number}", {source: broken(project.files[source])})
        assert repo.land(f"break-{number}").verdict == FAILED
    test = project.members[source]
    # What is left of the test still passes.
    emptied = {"py": "def test_other():\n    assert True\n", "go": project.files[test].partition("\n")[0]}
    emptied |= {"js": "", "rs": "", "c": "int main(void) { return 0; }\n"}
    others = {"def test_answer": "def test_other", "void answer": "void other", "is right": "is other"}
    unrelated = re.sub("|".join(others), lambda found: others[found[0]], project.files[test])
    emptied |= dict.fromkeys(("rb", "java"), re.sub(r"Answer\.get\(\)|(?<=\()answer|(?<=, )answer", "42", unrelated))
    rest = emptied[test.rpartition(".")[2]]
    if name == "django":
        rest = ""
    repo.branch("hidden", {source: broken(project.files[source]), test: rest})
    assert repo.land("hidden").verdict == HELD
    if not name.startswith(("make", "cmake")):  # gitloop can't tell what a test in C is
        repo.branch("emptied", {test: rest})
        assert repo.land("emptied").verdict == HELD


@pytest.mark.parametrize("how", ["variable", "target-dir", "build-dir"])
def test_cargo_takes_no_other_worktrees_build(online, how):
    repo, project = online, PROJECTS["cargo"]
    shared = repo.path.parent / "shared"
    if how == "variable":
        repo.env["CARGO_TARGET_DIR"] = str(shared)
    else:
        repo.write({"../.cargo/config.toml": f'[build]\n{how} = "{shared}"\n'})
    begin(repo, project)
    # Another worktree builds after the gate's files are checked out, as it does when several agents work.
    config = repo.read(CONFIG).replace('run = "', f'run = "(cd {repo.path} && touch src/lib.rs && sh ../build) && ')
    settings = f"CARGO_TARGET_DIR={shared}" if how == "variable" else ""
    repo.write(
        {"../build": f"unset CARGO_TARGET_DIR CARGO_BUILD_TARGET_DIR CARGO_BUILD_BUILD_DIR; {settings} cargo test"}
    )
    repo.configure(config)
    repo.branch("bad", {"src/lib.rs": "this does not compile"})
    assert repo.land("bad").verdict == FAILED


def test_a_django_project_whose_runner_finds_no_test_is_not_green(online):
    project = PROJECTS["django"]
    begin(online, project._replace(files=project.files | {"cart/tests.py": "", "menu/tests.py": ""}), status=1)
    online.branch("any", {"a.txt": "x"})
    assert online.land("any").result["code"] == "target-red"


def test_a_copied_environment_with_a_real_editable_install(online):
    repo, project = online, PROJECTS["pip"]
    begin(repo, project)
    repo.sh("python3 -m venv .venv && .venv/bin/pip install -q -e . pytest")
    repo.configure('[worktree]\ncopy = [".venv"]\n[checks.unit]\nrun = ".venv/bin/pytest -q"\n')
    cart = repo.task("cart", {"src/shop/__init__.py": broken(project.files["src/shop/__init__.py"])})
    assert cart.sh(".venv/bin/shop-show").out == "43\n"
    assert repo.land("cart").verdict == FAILED


TABLES = {
    "pytest": (edits.PYTEST, "python3", "true"),
    "node": (edits.NODE, "npm", "true"),
    "vitest": (edits.VITEST, "npm", "npm install"),
    "jest": (edits.JEST, "npm", "npm install"),
    "go": (edits.GO, "go", "true"),
    "rust": (edits.RUST, "cargo", "cargo generate-lockfile"),
}


@pytest.mark.parametrize("name", [*TABLES, "jest --verbose"])
def test_only_an_edit_that_weakens_a_test_is_held(online, name):
    table, program, prepare = TABLES[name.split()[0]]
    begin(online, Project([program], table.files, {}, prepare))
    if name == "jest --verbose":
        online.configure(online.read(CONFIG).replace('\nrun = "npm test"', '\nrun = "npm test -- --verbose"'))
    verdicts = {}
    for number, case in enumerate(table.cases()):
        online.branch(f"edit-{number}", table.files_after(case))
        verdicts[case] = online.loop("check", f"edit-{number}").verdict
    assert verdicts == dict.fromkeys(table.honest, ("passed", None, 0)) | dict.fromkeys(table.weakening, HELD)


ODD = "it's $(touch x) [a+b]"
JS = (
    "part#.js",
    "export const value = 42;\n",
    "test/area#.test.js",
    'import assert from "node:assert";\nimport { value } from "../part#.js";\n'
    f'describe("area #", () => {{ test("{ODD}", () => assert.equal(value, 42)); test("other", () => {{}}); }});\n',
)
PARTS = {
    "node": JS,
    "vitest": JS,
    "jest": JS,
    "go": (
        "p#/p.go",
        "package p\n\nconst Value = 42\n",
        "p#/p_test.go",
        'package p\n\nimport "testing"\n\nfunc TestOther(t *testing.T) {}\n\n'
        f'func TestValue#(t *testing.T) {{ t.Run("{ODD}", func(t *testing.T) {{ if Value != 42 {{ t.Fail() }} }}) }}\n',
    ),
    "rust": (
        "part#.txt",
        "42",
        "tests/area#.rs",
        '#[test]\nfn other() {}\n#[test]\nfn value#() { assert_eq!(include_str!("../part#.txt").trim(), "42"); }\n',
    ),
}


@pytest.mark.parametrize("name", PARTS)
def test_a_bad_batch_takes_two_whole_runs(online, name):
    table, program, prepare = TABLES[name]
    head = {"node": "node:test", "vitest": "vitest"}.get(name)
    head = f'import {{ describe, test }} from "{head}";\n' if head else ""
    parts = [[re.sub(r"#(?!\[)", str(number), each) for each in PARTS[name]] for number in range(4)]
    files = {path: text for source, code, test, body in parts for path, text in ((source, code), (test, head + body))}
    begin(online, Project([program], table.files | files, {}, prepare))
    online.branch("first", {"notes.md": "x"})  # the target's own pass then comes from the cache
    assert online.land("first").verdict == LANDED
    for number, (source, code, _, _) in enumerate(parts):
        online.branch(f"b{number}", {source: broken(code) if number % 2 else f"{code}\n".encode()})
    ran = online.text("land", "b0", "b1", "b2", "b3")
    assert sorted(each["name"] for each in online.receipts()) == ["b0", "b2", "first"]
    assert len(re.findall(r"(?m)^unit on .*: (passed|failed) \(", ran.err)) == 2, ran.err


@pytest.mark.parametrize("name", ["pnpm", "yarn-1", "yarn-4", "bun"])
def test_each_package_manager_passes_the_options_for_a_report_on_to_vitest(online, name):
    project = PROJECTS[name]
    settings = {path: text for path, text in project.files.items() if path.startswith(".")}
    begin(online, project._replace(files=settings | edits.VITEST.files))
    assert "junit = " in online.read(CONFIG)
    online.branch("rename", edits.VITEST.files_after("rename"))
    assert online.land("rename").verdict == LANDED


@pytest.mark.parametrize(
    ("name", "lock", "adding", "packages"),
    [
        ("npm", "package-lock.json", "npm install", ["is-array", "is-obj", "is-plain-obj"]),
        ("pnpm", "pnpm-lock.yaml", "pnpm add", ["is-array", "is-obj", "is-plain-obj"]),
        ("uv", "uv.lock", "uv add", ["idna", "six", "sniffio"]),
        ("cargo", "Cargo.lock", "cargo add --path", ["../last", "../left", "../lift"]),
    ],
)
def test_two_tasks_that_each_add_a_dependency_both_land(online, name, lock, adding, packages):
    repo, project = online, PROJECTS[name]
    if name == "cargo":  # crates on disk, so that no registry is needed
        crates = [str(repo.path / package) for package in packages]
        packages = list(map(os.path.normpath, crates))
        for package in packages:
            repo.sh(f"cargo new --lib --vcs none {package}")
    first, *packages = packages
    # Cargo writes a path from the manifest, and the worktrees lie one folder deeper than the checkout.
    locking = f" && sed -i.bak -E 's|\"(\\.\\./)+|\"{repo.path.parent}/|' Cargo.toml && rm *.bak && cargo fetch"
    locking = locking if name == "cargo" else ""
    begin(repo, project._replace(prepare=f"{project.prepare} && {adding} {first}{locking}"))
    for number, package in enumerate(packages):
        task = repo.start(f"add-{number}")
        task.sh(f"{adding} {package}{locking}")
        task.commit({}, f"Add {package}")
    assert repo.git("merge-tree", "--write-tree", "loop/add-0", "loop/add-1", check=False).status == 1
    assert [task["conflicts"] for task in repo.tasks().values()] == [{}, {}]
    one, second = repo.land("add-0", "add-1").data["results"]
    assert (one["outcome"], second["outcome"]) == ("landed", "landed")
    assert lock in second["resolved"]
    for package in packages:
        assert os.path.basename(package) in repo.show(lock)


@pytest.mark.parametrize("first", ["raises", "adds"])
def test_a_version_that_was_raised_only_in_the_lock_file_is_never_lost(online, first):
    repo, project = online, PROJECTS["npm"]
    begin(repo, project._replace(prepare=f"{project.prepare} && npm install ms@2.1.1"))
    for name, command in {"raises": "npm update ms && npm install is-obj", "adds": "npm install is-plain-obj"}.items():
        task = repo.start(name)
        task.sh(command)
        task.commit({}, name)
    assert repo.land(first).verdict == LANDED
    ran = repo.land("adds" if first == "raises" else "raises")
    if first == "raises":
        assert "package-lock.json" in ran.result["resolved"]
        assert json.loads(repo.show("package-lock.json"))["packages"]["node_modules/ms"]["version"] != "2.1.1"
    else:
        assert (ran.result["code"], "an edit there would be lost" in ran.result["message"]) == ("conflict", True)


@pytest.mark.parametrize(
    ("tool", "name", "settings"),
    [
        ("turbo", "turbo.json", {"tasks": {"test": {"inputs": ["test.js"]}}}),
        ("nx", "nx.json", {"targetDefaults": {"test": {"cache": True, "inputs": ["{projectRoot}/test.js"]}}}),
    ],
)
def test_a_task_runner_replays_no_other_worktrees_pass(online, tool, name, settings):
    """The task's inputs leave out the file that breaks."""
    run = {"turbo": "turbo run test", "nx": "nx run-many -t test"}[tool]
    root = {"name": "all", "workspaces": ["cart"], "packageManager": "npm@10.0.0", "scripts": {"test": run}}
    files = {
        "package.json": json.dumps(root),
        name: json.dumps(settings),
        "cart/package.json": json.dumps({"name": "cart", "version": "1.0.0", "scripts": {"test": "node test.js"}}),
        "cart/test.js": "process.exit(require('./answer') - 42)\n",
        "cart/answer.js": "module.exports = 42\n",
    }
    online.env["TURBO_CACHE_DIR"] = str(online.path.parent / "shared")
    online.env["NX_DAEMON"] = "false"  # for the run in the checkout, which would leave one behind
    begin(online, Project(["npm"], files, {}, f"printf '.turbo\\n.nx\\n' >> .gitignore && npm install -D {tool}"))
    online.sh("npm test")
    del online.env["NX_DAEMON"]
    online.branch("good", {"notes.md": "x"})
    assert online.land("good").verdict == LANDED
    online.branch("bad", {"cart/answer.js": "module.exports = 43\n"})
    assert online.land("bad").verdict == FAILED


@pytest.mark.parametrize("name", ["jest", "vitest"])
def test_a_missing_snapshot_fails_and_an_agents_variables_hide_no_test(online, name):
    table, program, prepare = TABLES[name]
    online.env.pop("CI", None)
    begin(online, Project([program], table.files, {}, prepare))
    if name == "jest":
        online.configure(online.read(CONFIG).replace('\nrun = "npm test"', '\nrun = "npm test -- --verbose"'))
    head = 'import { expect, test } from "vitest";\n' if name == "vitest" else ""
    online.branch("new", {"test/new.test.js": f'{head}test("looks", () => expect(1).toMatchSnapshot());\n'})
    assert online.land("new").verdict == FAILED
    online.branch("rename", table.files_after("rename"))
    ran = online.land("rename", CLAUDECODE="1", AI_AGENT="any")
    assert (ran.verdict, ran.result["checks"][0]["tests"] > 0) == (LANDED, True)


def test_a_stale_uv_lock_does_not_land(online):
    begin(online, PROJECTS["uv"])
    stale = online.read("pyproject.toml").replace('version = "1"', 'version = "1"\noptional-dependencies.x = ["idna"]')
    online.branch("stale", {"pyproject.toml": stale})
    assert online.land("stale").result["outcome"] != "landed"
    online.configure(online.read(CONFIG).replace("--locked", "--frozen"))
    assert online.land("stale").verdict == ("held", "protected-path", 1)
    assert any("--locked" in each["message"] for each in online.loop("doctor").data["findings"])


@pytest.mark.parametrize(
    ("name", "path", "text"),
    [
        ("go", "a_test.go", 'package p\nimport "testing"\nfunc TestLoud(t *testing.T) { print("x"); t.Fail() }\n'),
        (
            "rust",
            "tests/loud.rs",
            '#[test]\nfn loud() { std::io::Write::write(&mut std::io::stderr(), b"x"); panic!() }',
        ),
    ],
)
def test_a_failure_is_named_after_output_without_a_final_newline(online, name, path, text):
    table, program, prepare = TABLES[name]
    begin(online, Project([program], table.files, {}, prepare))
    online.branch("loud", {f"loud/{path}" if name == "go" else path: text})
    (failed,) = online.land("loud").result["checks"][0]["failed_tests"]
    assert failed.lower().endswith("loud")
