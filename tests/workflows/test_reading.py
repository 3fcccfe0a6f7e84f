"""Which of CI's commands become checks, with which folders, variables and setup."""

import json

import pytest
from workflows import WORKFLOW, script, workflow

from gitloop.workflows.model import DEPLOYS, ONLY_IN_CI, SECRET
from gitloop.workflows.taken import MAY_FAIL, UNKNOWN

OUTSIDE = "it changes something outside the worktree"


def package(**scripts):
    return {"package.json": json.dumps({"scripts": scripts})}


def test_each_kind_of_check_is_taken_and_the_quick_ones_come_first(runs):
    steps = [
        "pip install -e .[dev]",
        "pytest -x tests",
        "ruff check .\nruff format --check .",
        "mypy src && python -m build",
    ]
    assert runs({WORKFLOW: workflow(*steps)}) == [
        "ruff format --check .",
        "ruff check .",
        "mypy src",
        "python -m build",
        "pytest -x tests --junitxml=junit.xml",
    ]


@pytest.mark.parametrize("folder", [".github", ".gitea", ".forgejo"])
def test_folders_and_variables_come_from_the_workflow_the_job_and_the_step(offered, folder):
    steps = [
        'echo "FROM_FILE=1" >> "$GITHUB_ENV"',
        {"run": "export B=shell\ncd app\nmypy .", "env": {"C": "a$b", "ROOT": "${{ github.workspace }}/x"}},
        {"run": "ruff check", "working-directory": "./tools/"},
    ]
    job = "env: {B: job, FORCE_COLOR: 1, KEY: '${{ secrets.KEY }}'}\ndefaults: {run: {working-directory: api}}"
    folders = {"api/app/a": "", "tools/a": ""}
    lint, types = offered(
        {f"{folder}/workflows/a.yaml": "env: {A: 3.10}\n" + workflow(*steps, job=job)} | folders
    ).drafts
    assert (lint.check.folder, lint.check.variables) == ("tools", {"A": "3.10", "B": "job", "FROM_FILE": "1"})
    assert types.check.folder == "api/app"
    assert types.check.variables == {"A": "3.10", "B": "shell", "C": "a$$b", "ROOT": "$PWD/x", "FROM_FILE": "1"}


@pytest.mark.parametrize(
    ("on", "is_taken"),
    [
        ("pull_request", True),
        ("{pull_request: {branches: ['ma*']}}", True),
        ("{pull_request: {branches: [develop]}}", False),
        ("{pull_request: {branches: ['**', '!main']}}", False),
        ("{pull_request: {types: [closed]}}", False),
        ("{push: null}", True),
        ("{push: {branches: [main]}}", False),
        ("{push: {tags: ['v*']}}", False),
        ("[schedule, workflow_dispatch, pull_request_target]", False),
    ],
)
def test_only_what_runs_for_a_pull_request_counts(runs, on, is_taken):
    files = {WORKFLOW: workflow("mypy", on=on), ".github/workflows/other.yml": workflow("ruff check")}
    assert runs(files) == ["ruff check", *["mypy"] * is_taken]


def test_without_pull_requests_what_runs_on_the_target_counts(runs):
    assert runs({WORKFLOW: workflow("mypy", on="{push: {branches: [main]}}")}) == ["mypy"]


@pytest.mark.parametrize(
    ("step", "files", "reason"),
    [
        ("twine upload dist/*", {}, DEPLOYS),
        ("npm test && npm publish", package(test="jest"), DEPLOYS),
        ("npm test", package(test="jest", posttest="npm publish"), DEPLOYS),
        ("npm run deploy", package(deploy="jest && ship-it"), DEPLOYS),
        ("make test", {"Makefile": b"test: up\n\tmypy\nup:\n\tgit push origin\n"}, DEPLOYS),
        ("just test", {"justfile": "test: up\n  mypy\nup:\n  scp a b:c\n"}, DEPLOYS),
        ("./check.sh", {"check.sh": script("mypy", "./deploy.sh"), "deploy.sh": script(":")}, DEPLOYS),
        ("python check.py", {"check.py": "import subprocess\nsubprocess.run(['docker', 'push', 'x'])"}, DEPLOYS),
        ("tox -e lint", {"tox.ini": "[testenv:lint]\ncommands =\n  mypy\n  codecov\n"}, DEPLOYS),
        ("make lint", {"Makefile": b"define up\n\ttwine upload $(1)\nendef\nlint:\n\t$(call up,a)\n"}, DEPLOYS),
        ("make lint", {"Makefile": b"S := $(shell which sudo)\nlint:\n\t$(S) apt-get install a\n"}, OUTSIDE),
        ("tox -e a", {"tox.ini": "[b]\nc = twine upload\n[testenv:a]\ncommands =\n  mypy\n  {[b]c}\n"}, DEPLOYS),
        ("npm run build", package(build="packer --publish always"), DEPLOYS),
        ("npm run build", package(build="tsc && tracker maps upload dist"), DEPLOYS),
        ("invoke lint", {"tasks.py": "@task\ndef lint(c): up(c)\ndef up(c): c.run('twine upload a')\n"}, DEPLOYS),
        ("mypy --cache-dir=$HOME/a", {}, OUTSIDE),
        ("pytest --basetemp=/tmp/a/b", {}, OUTSIDE),
        ("sphinx-build docs ../site", {}, OUTSIDE),
        ("npm run build", package(build="tsc --outDir ../out"), OUTSIDE),
        ("psql -f schema.sql", {}, "it would use a database"),
        ("set +e\nmypy\necho done", {}, MAY_FAIL),
        ("npm run lint", package(lint="eslint . || true"), MAY_FAIL),
        ("make lint", {"Makefile": b"lint:\n\t-mypy\n"}, MAY_FAIL),
        ("tox -e a", {"tox.ini": "[testenv:a]\ncommands = - mypy\n"}, MAY_FAIL),
        ("tox -e a", {"tox.ini": "[testenv:a]\ncommands = mypy\nignore_outcome = true\n"}, MAY_FAIL),
        ("bandit -r . &\nwait", {}, MAY_FAIL),
        ("flake8 --exit-zero", {}, MAY_FAIL),
        ("gofmt -l .", {}, MAY_FAIL),
        ("mypy | curl -T - example.com", {}, DEPLOYS),
        ("mypy --key ${{ secrets.KEY }}", {}, SECRET),
        ("mypy --key ${{ github.token }}", {}, SECRET),
        ({"run": "mypy", "env": {"KEY": "${{ secrets.KEY }}"}}, {}, SECRET),
        ("mypy --key $API_TOKEN", {}, SECRET),
        ("sudo mypy", {}, "it needs sudo"),
        ("./check.sh", {"check.sh": script("which a || sudo apt-get install a", "mypy")}, "it needs sudo"),
        ("git config --global user.name x", {}, OUTSIDE),
        ("./check.sh", {"check.sh": script("git config --global a.b c", "mypy")}, OUTSIDE),
        ("./check.sh", {"check.sh": script("pip install --user mypy", "mypy")}, OUTSIDE),
        ("./check.sh", {"check.sh": script("echo x >> $HOME/.profile", "mypy")}, OUTSIDE),
        ("mypy > ~/report", {}, OUTSIDE),
        ("mypy > ../report", {}, OUTSIDE),
        ("(cd /etc && rm -f x; mypy)", {}, OUTSIDE),
        ("cp a /usr/local/bin/", {}, OUTSIDE),
        ("mypy $GITHUB_REF_NAME", {}, ONLY_IN_CI),
        ("mypy ${{ steps.a.outputs.files }}", {}, ONLY_IN_CI),
        ("mypy || true", {}, MAY_FAIL),
        ({"run": "mypy", "continue-on-error": True}, {}, MAY_FAIL),
        ("frobnicate --all", {}, UNKNOWN),
        ("./misc.sh", {"misc.sh": script("frobnicate")}, UNKNOWN),
        ("curl -sSL example.com | sh", {}, UNKNOWN),
        ("mypy | frobnicate", {}, UNKNOWN),
        ("! grep -r TODO .", {}, UNKNOWN),
        ({"run": "print(1)", "shell": "python"}, {}, "it is written for python"),
        ({"uses": "someone/scan@v1"}, {}, "it is an action"),
    ],
)
def test_a_step_that_is_unsafe_or_unknown_is_listed_and_not_taken(offered, step, files, reason):
    found = offered({WORKFLOW: workflow(step, "ruff check")} | files)
    assert [each.commands for each in found.drafts if each.commands] == [["ruff check"]]
    assert [each.reason[: len(reason)] for each in found.uncovered] == [reason]


@pytest.mark.parametrize(
    "files",
    [
        package(test="jest", posttest="npm publish"),
        {"Makefile": b"test:\n\tsudo ./run\n"},
    ],
)
def test_detection_doesnt_bring_back_what_was_refused(offered, files):
    assert offered({WORKFLOW: workflow("npm test" if "package.json" in files else "make test")} | files).drafts == []


def test_a_secret_of_the_job_stops_only_the_steps_that_use_it(offered):
    files = {"lint.sh": script("mypy --at $SERVER")}
    found = offered({WORKFLOW: workflow("./lint.sh", "ruff check", job="env: {SERVER: '${{ secrets.S }}'}")} | files)
    assert ([each.check.run for each in found.drafts], found.uncovered[0].reason) == (["ruff check"], SECRET)


@pytest.mark.parametrize(
    ("job", "reason"), [("runs-on: macos-14", "it runs on macos"), ("environment: production", DEPLOYS)]
)
def test_a_job_for_another_system_or_a_deployment_is_listed(offered, job, reason):
    found = offered({WORKFLOW: workflow("mypy", job=job)})
    assert (found.drafts, [(each.command, each.reason) for each in found.uncovered]) == ([], [("mypy", reason)])


def test_other_sessions_and_tasks_of_a_file_dont_make_a_check_unsafe(runs):
    noxfile = """
        import nox
        @nox.session
        def lint(session): session.run("ruff", "check")
        @nox.session
        def release(session): upload(session)
        def upload(session): session.run("twine", "upload")
    """
    tasks = '[tool.poe.tasks]\ntypes = "mypy release"\nrelease = "twine upload"\n'
    files = {
        "noxfile.py": noxfile,
        "pyproject.toml": tasks,
        "justfile": "fmt:\n  black release\nrelease:\n  git push\n",
    }
    assert runs({WORKFLOW: workflow("nox -s lint", "poe types", "just fmt")} | files)[:3] == [
        "just fmt",
        "nox -s lint",
        "poe types",
    ]


def test_what_ci_installs_on_its_machine_goes_into_the_worktree(offered):
    steps = ["sudo apt-get install a\npip install --user -r dev.txt", "pipx install nox==1", "npm i -g eslint", "mypy"]
    (draft,) = offered({WORKFLOW: workflow(*steps), "dev.txt": "mypy"}).drafts
    path = "$PWD/.venv/bin:$PWD/.gitloop/tools/.venv/bin:$PWD/.gitloop/tools/bin:$PATH"
    assert draft.setup.steps[-4:] == [
        f'export PATH="{path}" VIRTUAL_ENV="$PWD/.venv"',
        "pip install -r dev.txt",
        ".gitloop/tools/.venv/bin/pip install nox==1",
        "npm install --global --prefix .gitloop/tools eslint",
    ]
    assert draft.check.variables["PATH"] == path
    assert "dev.txt" in draft.setup.inputs


@pytest.mark.parametrize(
    "install",
    [
        "npm i -fg eslint corepack",
        "npm -g install eslint",
        "npm install --location=global eslint",
        "npm add --location global eslint",
        "pnpm add eslint --global",
        "yarn global add eslint",
        "npm update -g",
        "npm rebuild -gf",
    ],
)
def test_no_way_to_write_a_global_install_reaches_the_machine(offered, install):
    (draft,) = offered({WORKFLOW: workflow(install, "eslint .")}).drafts
    into_tools = ["npm install --global --prefix .gitloop/tools eslint"] if "eslint" in install else []
    assert [step for step in draft.setup.steps if step.startswith(("npm", "pnpm", "yarn"))] == into_tools


@pytest.mark.parametrize(("install", "is_copy"), [("pip install .", True), ("pip install -e '.[a]'", False)])
def test_setup_that_copies_the_project_runs_for_each_change(offered, install, is_copy):
    (draft,) = offered({WORKFLOW: workflow(install, "mypy")}).drafts
    assert (draft.setup.inputs is None) is is_copy


def test_the_environment_lies_where_flake8_doesnt_look(offered):
    (draft,) = offered({WORKFLOW: workflow("pip install flake8", "flake8 . --count", "flake8 . --exit-zero")}).drafts
    assert draft.check.variables["VIRTUAL_ENV"] == "$PWD/.eggs/.venv"


@pytest.mark.parametrize(
    ("matrix", "step", "expected"),
    [
        ("{python: ['3.9', '3.11', '3.13', pypy3.11]}", "tox -e ${{ matrix.python }}-lint", ["tox -e 3.11-lint"]),
        (
            "{python: ['3.8', '3.10', '3.12']}",
            "mypy --python-version ${{ matrix.python }}",
            ["mypy --python-version 3.12"],
        ),
        ("{node: [18, 20, 22]}", "eslint --env ${{ matrix.node }}", ["eslint --env 20"]),
        ("{tool: [mypy, pyright], python: ['3.11', '3.12']}", "${{ matrix.tool }}", ["mypy", "pyright"]),
        ("{shard: [1, 2]}", "mocha -s ${{ matrix.shard }}", ["mocha -s 1", "mocha -s 2"]),
        (
            "{include: [{python: '3.11', run: mocha}, {python: '3.14', run: mypy}]}",
            "${{ matrix.run }}",
            ["mypy", "mocha"],
        ),
        ("{python: ['3.11', '3.13']}", {"run": "mypy", "if": "matrix.python == '3.13'"}, ["mypy"]),
        ("{cc: [gcc, clang]}", 'if [ "${{ matrix.cc }}" = gcc ]; then\n  mypy a\nelse\n  mypy a\nfi', ["mypy a"]),
        ("'${{ fromJSON(needs.a.outputs.b) }}'", "mypy", ["mypy"]),
    ],
)
def test_of_a_matrix_the_nearest_entry_counts_and_each_other_task(runs, matrix, step, expected):
    assert runs({WORKFLOW: workflow(step, job=f"strategy: {{matrix: {matrix}}}")}) == expected


def test_entries_for_other_systems_are_passed_over_without_a_word(offered):
    job = "runs-on: ${{ matrix.os }}\nstrategy: {matrix: {os: [windows-latest, ubuntu-latest]}}"
    found = offered({WORKFLOW: workflow({"run": "mypy", "if": "runner.os == 'Linux'"}, job=job)})
    assert ([each.check.run for each in found.drafts], found.uncovered) == (["mypy"], [])


def test_tox_is_split_into_its_environments(offered):
    settings = """
        [tox]
        envlist = py{39,311,313}-a, types, slow
        [testenv]
        commands =
            !types: pytest
            types: mypy
        basepython =
            types: python2.5
        [testenv:slow]
        ignore_outcome = true
    """
    types, unit = offered({WORKFLOW: workflow("tox -p auto --notest", "tox -p auto"), "tox.ini": settings}).drafts
    assert (types.kind, types.check.run, unit.check.run) == ("types", "tox -e types", "tox -e py311-a")
    assert types.check.variables["TOX_OVERRIDE"] == "testenv:types.base_python=python3"
    assert (unit.check.report, unit.commands, unit.setup.keep) == ("pytest", ["tox -e *-a"], [".tox/"])


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (["npm run build", "npm run lint", "npm test"], ["npm run lint", "npm run build && npm test"]),
        (["cp a .env", "mypy", "mocha"], ["cp a .env && mypy", "cp a .env && mocha"]),
        (
            ["coverage run -m unittest", "mypy", "coverage report"],
            ["mypy", "coverage run -m unittest && coverage report"],
        ),
        (["go generate ./...", "git diff --exit-code"], ["go generate ./... && git diff --exit-code"]),
        (["python -m build", "twine check dist/*", "mocha"], ["python -m build && twine check dist/*", "mocha"]),
        (["mkdir b && cd b && cmake .. && make"], ["mkdir b && (cd ./b && cmake .. && make)"]),
        (["coverage combine"], []),
    ],
)
def test_steps_that_need_one_anothers_output_are_one_check(offered, steps, expected):
    found = offered({WORKFLOW: workflow(*steps)} | package(build="tsc", lint="eslint .", test="tape"))
    assert [each.check.run for each in found.drafts if each.commands] == expected


def test_a_script_with_state_stays_whole_and_runs_in_bash(runs):
    text = "files=$(git ls-files)\nmypy $files | tee log"
    assert runs({WORKFLOW: workflow(text)}) == [["bash", "-eo", "pipefail", "-c", text]]


def test_local_actions_and_workflows_are_followed_with_their_inputs(runs):
    action = """
        inputs: {where: {default: src}, tool: {}}
        runs:
          using: composite
          steps:
            - {run: "${{ inputs.tool }} ${{ inputs.where }}", shell: bash}
            - uses: ./.github/actions/lint
    """
    called = workflow({"uses": "./.github/actions/lint", "with": {"tool": "${{ inputs.tool }}"}}, on="workflow_call")
    calling = "on: pull_request\njobs: {a: {uses: ./.github/workflows/b.yml, with: {tool: mypy}}}"
    files = {WORKFLOW: calling, ".github/workflows/b.yml": called, ".github/actions/lint/action.yml": action}
    assert runs(files) == ["mypy src"]


def test_where_another_repository_has_the_steps_the_projects_own_linters_count(offered):
    calling = "on: pull_request\njobs: {a: {uses: org/ci/.github/workflows/a.yml@v1, with: {command: npm run only}}}"
    found = offered({WORKFLOW: calling} | package(lint="eslint .", only="tape", fix="eslint --fix"))
    assert [each.check.run for each in found.drafts] == ["npm run lint", "npm run only"]
    assert [each.reason for each in found.uncovered] == ["its steps are in another repository"]


def test_the_base_of_a_pull_request_is_the_target(runs):
    assert runs({WORKFLOW: workflow("pre-commit run --from-ref origin/${{ github.base_ref }}")}) == [
        "pre-commit run --from-ref HEAD^"
    ]


HOOKS = "repos: [{repo: local, hooks: [{id: a, entry: mypy, language: system, pass_filenames: false}]}]"


@pytest.mark.parametrize("steps", [[], [{"uses": "pre-commit/action@v3"}]])
def test_pre_commits_config_counts_once(offered, steps):
    (draft,) = offered({WORKFLOW: workflow(*steps), ".pre-commit-config.yaml": HOOKS}).drafts
    assert draft.check.run == "pre-commit run --show-diff-on-failure --all-files"
    assert [each.check.run for each in draft.fallbacks] == ["mypy"]


GITLAB = """
    include: [{local: /ci/more.yml}, {template: Security.yml}]
    variables: {A: top, PIP_CACHE_DIR: $CI_PROJECT_DIR/.cache}
    default:
      image: python:3.11
      before_script: [pip install mypy]
    .base: &base
      variables: {B: {value: base}}
      script: [cd api, export C=1]
    types:
      extends: .base
      script: [!reference [.base, script], "mypy $CI_PROJECT_DIR"]
      rules:
        - {if: $CI_COMMIT_TAG, when: never}
        - if: $CI_PIPELINE_SOURCE == "merge_request_event" && $CI_MERGE_REQUEST_TARGET_BRANCH_NAME =~ /^ma/
    nightly: {script: [pyright], rules: [{if: $CI_PIPELINE_SOURCE == "schedule"}]}
    on-main: {script: [pylint a], rules: [{if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH}]}
    on-tags: {<<: *base, script: [flake8], only: [tags]}
    by-hand: {script: [bandit], when: manual}
    optional: {script: [black .], allow_failure: true}
    pages: {script: [mkdocs build]}
"""


def test_gitlab(offered):
    more = "lint: {script: ruff check $DIR, parallel: {matrix: [{DIR: [a]}]}, only: [merge_requests]}"
    found = offered({".gitlab-ci.yml": GITLAB, "ci/more.yml": more, "api/a": ""})
    lint, types = found.drafts
    assert (lint.check.run, lint.check.variables["DIR"], lint.source) == (
        "ruff check $DIR",
        "a",
        ".gitlab-ci.yml (lint)",
    )
    assert (types.check.run, types.check.folder, types.setup.steps[-1][-17:]) == (
        "mypy $CI_PROJECT_DIR",
        "api",
        "pip install mypy)",
    )
    assert {"A": "top", "B": "base", "C": "1", "CI_PROJECT_DIR": "$PWD"}.items() <= types.check.variables.items()
    assert {"Security.yml", "black .", "mkdocs build"} <= {each.command for each in found.uncovered}


PLAIN = """\
on:
  pull_request:
jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - run: |
          # café
          mypy \\
            src
          ruff check
"""


@pytest.mark.parametrize(
    "saved",
    [
        PLAIN.replace("\n", "\r\n").encode(),
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        f"---\n{PLAIN}...\n".encode(),
        PLAIN.replace("on:\n", '"on":\n', 1).encode(),
        PLAIN.replace("\n", "  \n").replace("\\  ", "\\").encode(),
        PLAIN.rstrip().encode(),
        PLAIN.replace("- run:", "- &first\n        run:").encode() + b"      - *first\n",
    ],
)
def test_a_workflow_as_people_save_it_reads_alike(runs, saved):
    assert runs({WORKFLOW: saved}) == ["ruff check", "mypy src"]


@pytest.mark.parametrize("saved", [b"jobs: [", b"- a", b"\xff\xfe\xfd", b"a: &a [*a]", b"a: !!python/name:os.system"])
def test_a_file_that_cant_be_read_is_listed_and_the_others_count(offered, saved):
    found = offered({WORKFLOW: saved, ".github/workflows/b.yml": workflow("mypy")})
    assert [each.check.run for each in found.drafts] == ["mypy"]
    assert [(each.source, each.reason[:16]) for each in found.uncovered] == [(WORKFLOW, "it can't be read")]


@pytest.mark.parametrize("value", ["null", "[]", "{}", "text", "[[a]]", "{a: {b: [c]}}", "'${{ x }}'"])
def test_a_value_of_the_wrong_type_stops_nothing(runs, value):
    keys = ["if", "env", "strategy", "defaults", "services", "steps", "uses", "with", "runs-on"]
    jobs = [f"{{{key}: {value}}}" for key in keys] + [f"{{strategy: {{matrix: {value}}}}}", value]
    jobs += [f"{{steps: [{{{key}: {value}}}]}}" for key in ("run", "uses", "with", "shell", "working-directory", "env")]
    github = "on: pull_request\njobs:\n" + "".join(f"  j{number}: {job}\n" for number, job in enumerate(jobs))
    keys = ["script", "extends", "rules", "only", "variables", "parallel", "services", "image", "inherit"]
    gitlab = f"include: {value}\n" + "".join(f"{key}-job: {{{key}: {value}}}\n" for key in keys)
    assert runs({WORKFLOW: github, ".gitlab-ci.yml": gitlab, ".gitea/workflows/a.yml": workflow("mypy")}) == ["mypy"]


def test_alembic_and_django_get_their_own_check_for_two_heads(offered):
    files = {"api/alembic.ini": "", "manage.py": "import django", "shop/migrations/__init__.py": ""}
    found = offered({WORKFLOW: workflow("pip install -e .", "pytest"), "tests/alembic.ini": ""} | files)
    assert [(each.check.folder, each.check.run) for each in found.drafts[:-1]] == [
        ("api", "python3 -m alembic show head"),
        ("", "python3 manage.py makemigrations --dry-run --noinput --check"),
    ]


def test_an_install_whose_script_is_unsafe_runs_without_scripts(offered):
    scripts = {"test": "tape", "postinstall": "git config --global a b"}
    manifest = json.dumps({"scripts": scripts, "devDependencies": {"tape": "5"}})
    (draft,) = offered({WORKFLOW: workflow("npm install", "npm test"), "package.json": manifest}).drafts
    assert draft.setup.steps == ["npm install --no-package-lock --ignore-scripts"]


@pytest.mark.parametrize(
    "steps",
    [
        ['export OUT=$HOME/build\nrm -rf "$OUT"/*'],
        ['echo "OUT=$(mktemp -d)" >> $GITHUB_ENV', 'rm -rf "$OUT"/*'],
        ['rm -rf "$NEVER_SET"/*'],
        ["./prepare.sh"],
    ],
)
def test_no_path_begins_with_a_variable_that_isnt_set_here(runs, steps):
    assert runs({WORKFLOW: workflow(*steps, "mypy"), "prepare.sh": script('rm -rf "$RUNNER_TEMP"/*')}) == ["mypy"]


def test_exports_build_on_one_another_and_on_the_folder(offered):
    step = 'export F=-a\nexport F="$F -b" OUT=$GITHUB_WORKSPACE/out\ncd api\nexport HERE=$PWD CACHE_URL=x\nmypy'
    (draft,) = offered({WORKFLOW: workflow(step), "api/a": ""}).drafts
    assert (
        draft.check.variables.items() >= {"F": "-a -b", "OUT": "$PWD/out", "HERE": "$PWD/api", "CACHE_URL": "x"}.items()
    )


def test_a_sourced_file_stays_in_front_of_the_commands_after_it(runs):
    files = {WORKFLOW: workflow("source ci/env.sh\ncd ci\nmypy"), "ci/env.sh": "export A=1\n"}
    assert runs(files) == [["bash", "-e", "-c", "source ./env.sh && mypy"]]


def test_without_ci_a_harmless_write_hides_no_upload(offered):
    assert offered({"Makefile": b"test:\n\tmkdir -p ~/.cache/a\n\ttwine upload a\n"}).drafts == []


def test_a_value_with_a_digit_need_not_be_a_version(runs):
    job = "strategy: {matrix: {api: [v1, v2]}}"
    assert runs({WORKFLOW: workflow("mypy ${{ matrix.api }}", job=job)}) == ["mypy v1", "mypy v2"]


def test_tox_keeps_each_environment_of_the_nearest_python(runs):
    settings = (
        "[tox]\nenvlist = py{311,312}, py{311,312}-lint\n[testenv]\ncommands =\n  !lint: pytest\n  lint: ruff check"
    )
    assert runs({WORKFLOW: workflow("uvx -p 3.12 tox"), "tox.ini": settings}) == [
        "uvx tox -e py311-lint",
        "uvx tox -e py311",
    ]


def test_naming_the_tests_keeps_what_ci_gives_their_runner(offered):
    direct = workflow("A=1 pytest -W error tests --cov=a")
    (draft,) = offered({WORKFLOW: direct, "tests/test_a.py": ""}).drafts
    assert draft.check.rerun == 'A=1 pytest -W error --junitxml=junit.xml --continue-on-collection-errors "$@"'
    step = {"run": "./test.sh", "env": {"PYTEST_ADDOPTS": "-W error"}}
    (draft,) = offered({WORKFLOW: workflow(step), "test.sh": script("pytest")}).drafts
    assert draft.check.variables["PYTEST_ADDOPTS"] == "-W error --junitxml=$PWD/junit.xml"


def test_jobs_with_different_services_are_different_checks(offered, docker_is_down):
    files = {
        f".github/workflows/{image}.yml": workflow("mocha", job=f"services: {{db: {{image: {image}, ports: ['1:1']}}}}")
        for image in ("mysql", "postgres")
    }
    other = {WORKFLOW: workflow("mypy"), ".github/workflows/x.yml": workflow("mypy", job="env: {STRICT: 1}")}
    found = offered(files | other)
    assert [each.check.services for each in found.drafts] == [[], ["db"], ["db-2"]]
    assert [each.command for each in found.uncovered] == ["STRICT=1 mypy"]


def test_a_step_that_only_reads_coverage_is_listed(offered):
    found = offered({WORKFLOW: workflow("make cov"), "Makefile": b"cov:\n\tpip install coverage\n\tcoverage report\n"})
    assert (found.drafts, [each.command for each in found.uncovered]) == ([], ["make cov"])


def test_a_members_script_counts_for_the_install(offered):
    files = {"package.json": '{"workspaces": ["a"]}', "a/package.json": '{"scripts": {"postinstall": "sudo a"}}'}
    assert [each.command for each in offered({WORKFLOW: workflow("npm ci", "mypy")} | files).uncovered] == ["npm ci"]


def test_an_address_in_a_command_leads_to_the_service(offered, docker_is_down):
    steps = ["psql -h db -f schema.sql", "URL=postgresql://localhost:5433/a mocha --port 5433"]
    job = "services: {db: {image: postgres, ports: ['5433:5432']}}"
    (draft,) = offered({WORKFLOW: workflow(*steps, job=job)}).drafts
    assert draft.check.run == "psql -h 127.0.0.1 -f schema.sql && mocha --port ${PORT_OF_DB}"
    given = draft.services["db"].variables
    assert (given["PORT_OF_DB"], "URL" in draft.check.variables) == ("$GITLOOP_PORT", False)
    assert "127.0.0.1:$GITLOOP_PORT" in given["URL"].replace("{", "").replace("}", "")


def test_gitlab_follows_a_folder_from_the_matrix_and_takes_no_secret(offered):
    ci = """
        each: {script: [cd $D, mypy], parallel: {matrix: [{D: [a, b]}]}}
        lost: {script: [cd $(mktemp -d), pyright]}
        keyed: {script: [ruff check], variables: {K: $PROD_API_KEY}}
        vault: {script: [flake8], secrets: {A: {vault: a}}}
    """
    found = offered({".gitlab-ci.yml": ci, "a/x": "", "b/x": ""})
    assert [(each.check.folder, each.check.run) for each in found.drafts] == [("a", "mypy"), ("b", "mypy")]
    assert {each.command for each in found.uncovered if each.reason == SECRET} == {"ruff check", "flake8"}


def test_one_variable_may_hold_the_addresses_of_two_services(offered, docker_is_down):
    job = """
        env: {URLS: 'mysql://localhost:3306/a,postgresql://localhost:5432/a'}
        services: {my: {image: mysql, ports: ['3306:3306']}, pg: {image: postgres, ports: ['5432:5432']}}
    """
    (draft,) = offered({WORKFLOW: workflow("mocha", job=job)}).drafts
    assert draft.services["my"].variables["PORT_OF_MY"] == "$GITLOOP_PORT"
    assert (
        draft.services["pg"].variables["URLS"]
        == "mysql://127.0.0.1:${PORT_OF_MY}/a,postgresql://127.0.0.1:$GITLOOP_PORT/a"
    )


def test_a_recipe_with_a_computed_option_is_followed(runs):
    recipes = "cov:\n  uv run {{ if a != '' { '-p ' + a } else { '' } }} --group b coverage run -m unittest\n"
    assert runs({WORKFLOW: workflow("just a=1 cov"), "justfile": recipes}) == ["just a=1 cov"]


def test_a_script_that_asks_is_told_which_ci_it_stands_for(offered):
    files = {"lint.sh": script('[ -n "$GITHUB_ACTIONS" ] || mypy', "ruff check")}
    found = offered({WORKFLOW: workflow("./lint.sh", "mypy a")} | files)
    assert [each.check.variables for each in found.drafts] == [{"GITHUB_ACTIONS": "true"}, {}]


def test_other_versions_of_packages_are_listed(offered):
    older = workflow("pip install 'a<2'", "mypy", "pnpm add typescript@5", "npm i typescript@4")
    found = offered({WORKFLOW: workflow("pip install a", "mypy"), ".github/workflows/x.yml": older})
    assert {each.command for each in found.uncovered} == {
        "pip install 'a<2'; mypy",
        "pnpm add typescript@5",
        "npm i typescript@4",
    }


def test_detected_tests_are_tried_with_every_extra_too(offered):
    manifest = '[project]\nname = "a"\noptional-dependencies = {test = [], yaml = []}\n'
    (draft,) = offered({"pyproject.toml": manifest, "test_a.py": ""}).drafts
    assert ("'.[test]'" in draft.setup.steps[0], "'.[test,yaml]'" in draft.fallbacks[0].setup.steps[0]) == (True, True)


def test_makes_default_goal_may_be_the_install(offered):
    makefile = b"init:\n\tpip install -r dev.txt\nlint:\n\tmypy\n"
    (draft,) = offered({WORKFLOW: workflow("make", "make lint"), "Makefile": makefile}).drafts
    assert (draft.check.run, draft.setup.steps[-1]) == ("make lint", "make")


def test_a_benchmark_among_the_tests_is_none(offered):
    found = offered(
        {WORKFLOW: workflow("node test/a.js", "node test/benchmark.js"), "test/a.js": "", "test/benchmark.js": ""}
    )
    assert ([each.check.run for each in found.drafts], found.uncovered[0].reason) == (["node test/a.js"], UNKNOWN)
