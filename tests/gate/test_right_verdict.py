"""Promise 1: what lands is what its author made, and it passed the checks as they are written, on its own code."""

import os
import venv

import pytest
from batches import branches, codes, count, counted
from harness import FAILED, LANDED, SMOKE, UNIT
from plans import plan, task

pytestmark = pytest.mark.slow

HELD = ("held", "tests-changed", 1)


def check(repo, run, more="", files=None):
    repo.configure(f"[checks.unit]\nrun = '''{run} '''\nretries = 0\n{more}", files)


# Submodules


def bump(repo, home):
    new = home.at("library").commit({"lib.txt": "two"})
    repo.at("vendor/lib").sh("git fetch -q && git checkout -q origin/main")
    repo.commit({"app.txt": "main's\n"})
    return new


@pytest.mark.parametrize("finish", ["true", "git add -A && git commit -qm Resolved"])
def test_a_repair_keeps_the_targets_bump_of_a_submodule(with_submodule, home, finish):
    repo = with_submodule
    old, new = repo.rev(), bump(repo, home)
    repo.sh(f"git branch bumped && git reset -q --hard {old} && git submodule update -q")
    meanwhile = f"GIT_TRACE2_EVENT= git -C {repo.path} merge -q bumped"  # as a person would, outside the worker
    script = f"echo mine > app.txt; if [ $GITLOOP_ATTEMPT = 1 ]; then {meanwhile}; else {finish}; fi"
    assert repo.loop("run", plan(repo, task("a", script))).status == 0
    assert (repo.show("app.txt"), repo.rev("main:vendor/lib")) == ("mine", new)


@pytest.mark.parametrize("catch_up", ["git merge -q main", "git rebase -q main"])
def test_a_submodule_that_was_left_behind_is_nobodys_change(with_submodule, home, catch_up):
    repo = with_submodule
    cart = repo.task("cart", {"cart.txt": "x"})
    new = bump(repo, home)
    cart.sh(catch_up)
    assert cart.git("status", "--porcelain") == " M vendor/lib"
    assert repo.tasks()["cart"]["dirty"] is False
    cart.write({"more.txt": "x"})
    refused = repo.land("cart")
    assert refused.result["files"] == ["more.txt"]
    repo.sh(refused.result["next"][0])
    assert repo.land("cart").verdict == LANDED
    assert (repo.has("more.txt"), repo.rev("main:vendor/lib")) == (True, new)


@pytest.mark.parametrize("follows_the_advice", [True, False])
def test_a_conflict_resolved_by_hand_keeps_the_bump(with_submodule, home, follows_the_advice):
    repo = with_submodule
    repo.git("config", "--global", "protocol.file.allow", "always")
    cart = repo.task("cart", {"app.txt": "mine\n"})
    new = bump(repo, home)
    cart.sh(repo.land("cart").result["next"][0] if follows_the_advice else "git merge main", check=False)
    cart.commit({"app.txt": "both\n"})
    if not follows_the_advice:
        refused = repo.land("cart")
        assert refused.verdict == ("rejected", "undoes-landings", 1)
        repo.sh(refused.result["next"][0])
    assert repo.land("cart").verdict == LANDED
    assert (repo.rev("main:vendor/lib"), repo.read("app.txt")) == (new, "both\n")


def test_a_submodule_that_someone_moved_back_is_their_change(with_submodule, home):
    repo = with_submodule
    cart = repo.start("cart")
    bump(repo, home)
    cart.sh("git merge -q main && git -C vendor/lib fetch -q")
    cart.sh("git submodule update -q && git -C vendor/lib checkout -q HEAD^")
    assert repo.land("cart").result["files"] == ["vendor/lib"]


def test_the_folder_of_a_removed_submodule_is_nobodys_change(with_submodule):
    repo = with_submodule
    cart = repo.task("cart", {"cart.txt": "x"})
    repo.git("rm", "vendor/lib")
    repo.configure(UNIT)
    cart.git("merge", "main")
    assert repo.land("cart").verdict == LANDED


# A check runs as written


@pytest.mark.parametrize(
    "run", ["\"! grep -rn 'PYTHONPATH=' src\"", """["sh", "-c", "! grep -r $0 src", "PYTHONPATH="]"""]
)
def test_a_checks_text_is_never_rewritten(repo, run):
    repo.configure(f"[checks.unit]\nrun = {run}\n", {"src/a": ""})
    repo.branch("bad", {"src/a": "PYTHONPATH=lib\n"})
    assert repo.land("bad").verdict == FAILED


@pytest.fixture
def editable(repo):
    """The checkout's own environment, with an editable install of it and a program."""
    files = {"src/shop/__init__.py": "", "src/shop/price.py": "OK = True\n", ".gitignore": ".venv\n"}
    repo.commit(files | {"t.py": "import shop.price\nassert shop.price.OK\n"})
    venv.create(repo.path / ".venv", symlinks=True)
    (site,) = repo.path.glob(".venv/lib/*/site-packages")
    (site / "shop.pth").write_text(f"{repo.path}/src\n")
    repo.write({".venv/bin/shop-test": f"#!{repo.path}/.venv/bin/python\nimport shop.price\nassert shop.price.OK\n"})
    repo.branch("broken", {"src/shop/price.py": "OK = False\n"})
    repo.branch("good", {"src/shop/price.py": "OK = 1\n"})
    return repo


@pytest.mark.parametrize("run", ["PYTHONPATH=. shop-test", "export PYTHONPATH=; python t.py", "./test.sh", "make test"])
def test_an_editable_install_tests_the_candidate_whatever_sets_pythonpath(editable, run):
    files = {"test.sh": "#!/bin/sh\nPYTHONPATH=. shop-test\n", "Makefile": b"test:\n\tPYTHONPATH=. python3 t.py\n"}
    check(editable, run, files=files)
    path = f"{editable.path}/.venv/bin:{editable.env['PATH']}"
    assert codes(editable.land("broken", "good", PATH=path)) == {"broken": "check-failed"}


@pytest.mark.parametrize(
    ("setting", "code"), [(".", "check-error"), (".:$PYTHONPATH", "check-failed"), ("src", "check-failed")]
)
def test_a_python_named_by_its_path_gives_no_wrong_verdict(editable, setting, code):
    check(editable, f"PYTHONPATH={setting} {editable.path}/.venv/bin/python t.py")
    assert editable.land("broken").result["code"] == code


@pytest.mark.parametrize("run", ["PYTHONPATH=. $HOME/../shop/.venv/bin/python t.py", "make test"])
def test_nor_does_one_behind_a_variable_or_a_makefile(editable, run):
    check(editable, run, files={"Makefile": f"test:\n\tPYTHONPATH=. {editable.path}/.venv/bin/python t.py\n".encode()})
    assert editable.land("broken").result["code"] == "check-error"


@pytest.mark.parametrize("python", ["python -I", "$HOME/../shop/.venv/bin/python -E"])
def test_nor_does_one_that_ignores_its_environment(editable, python):
    check(editable, f"{python} t.py")
    assert (
        editable.land("broken", PATH=f"{editable.path}/.venv/bin:{editable.env['PATH']}").result["code"]
        == "check-error"
    )


def test_an_editable_install_finds_neither_a_deleted_module_nor_the_checkouts_namespace_package(editable):
    files = {
        "src/tax.py": "",
        "src/space/rate.py": "OK = True\n",
        "t.py": "import tax, space.rate\nassert space.rate.OK\n",
    }
    check(editable, "python t.py", files=files)
    for name, edit in {
        "gone": {"src/tax.py": None},
        "wrong": {"src/space/rate.py": "OK = False\n"},
        "fine": {"a": ""},
    }.items():
        editable.branch(name, edit)
    ran = editable.land("gone", "wrong", "fine", PATH=f"{editable.path}/.venv/bin:{editable.env['PATH']}")
    assert codes(ran) == {"gone": "check-failed", "wrong": "check-failed"}


# State that worktrees share


def test_a_copied_environment_imports_its_own_worktree(editable):
    check(editable, ".venv/bin/python -I t.py && shop-test", '[worktree]\ncopy = [".venv"]\n')
    cart = editable.start("cart")
    cart.write({"src/shop/price.py": "OK = False\n"})
    for run in (".venv/bin/python t.py", ".venv/bin/shop-test", ". .venv/bin/activate && python t.py"):
        assert "AssertionError" in cart.sh(run, check=False).err
    assert codes(editable.land("broken", "good")) == {"broken": "check-failed"}


def test_a_linked_environment_is_warned_of(editable):
    editable.sh("mv .venv ../venv && ln -s ../venv .venv")
    check(editable, "true", '[worktree]\ncopy = [".venv"]\n')
    assert f"imports {editable.path}/src" in editable.loop("start", "cart").json["warnings"][0]


@pytest.mark.parametrize("link", ["ln -s ../packages/a", 'ln -s "$PWD/../packages/a"'])
def test_copied_links_lead_to_the_candidate(repo, link):
    files = {"packages/a/cli": "#!/bin/sh\n", ".gitignore": "node_modules\n"}
    check(repo, "node_modules/a/cli && node_modules/.bin/cli", '[worktree]\ncopy = ["node_modules"]\n', files)
    repo.sh(f"mkdir -p node_modules/.bin && cd node_modules && {link} a && ln -s ../a/cli .bin/cli")
    repo.branch("broken", {"packages/a/cli": "#!/bin/sh\nexit 1\n"})
    assert repo.land("broken").verdict == FAILED
    cart = repo.start("cart")
    assert (cart.path / "node_modules/.bin/cli").resolve() == cart.path / "packages/a/cli"


def test_copied_build_output_is_never_taken_for_fresh(repo, needs):
    needs("make")
    makefile = b"test: build/out\n\t! grep BROKEN build/out\nbuild/out: src\n\tmkdir -p build && cp src build/out\n"
    check(repo, "make test", '[worktree]\ncopy = ["build/"]\n', {"Makefile": makefile, "src": "fine"})
    repo.branch("broken", {"src": "BROKEN"})
    repo.sh("make test")
    os.utime(repo.path / "build/out", (4e9, 4e9))
    assert repo.land("broken").verdict == FAILED


@pytest.mark.parametrize(
    ("variables", "settings", "expected"),
    [
        ({"CARGO_TARGET_DIR": "/shared"}, "", '"$CARGO_TARGET_DIR" = "$PWD/target"'),
        ({"CARGO_TARGET_DIR": "../common"}, "", '"$CARGO_TARGET_DIR" = "$PWD/target"'),
        ({"CARGO_TARGET_DIR": "out"}, "", '"$CARGO_TARGET_DIR" = out'),
        ({}, '[build]\ntarget-dir = "shared"', '"$CARGO_TARGET_DIR" = "$PWD/target"'),
        ({}, '[build]\nbuild-dir = "/shared"', '"$CARGO_BUILD_BUILD_DIR" = "$PWD/target"'),
        ({"UV_PROJECT_ENVIRONMENT": "/shared"}, "", '-z "$UV_PROJECT_ENVIRONMENT"'),
        ({"PYTHONPYCACHEPREFIX": "/shared"}, "", '-z "$PYTHONPYCACHEPREFIX"'),
    ],
)
def test_the_gate_has_build_folders_of_its_own(repo, variables, settings, expected):
    repo.write({"../home/.cargo/config.toml": settings})
    check(repo, f"test {expected}")
    repo.branch("cart", {"cart.txt": "x"})
    assert repo.land("cart", **variables).verdict == LANDED


# Emptied tests

TESTS = {
    "tests/test_a.py": ("def test_a():\n    assert 1\n", 'def test_a():\n    """Later."""\n    pass\n'),
    "tests/a_test.go": (
        "func TestA(t *testing.T) {\n\tcheck(t)\n}\n",
        "func TestA(t *testing.T) {\n\t// check(t)\n}\n",
    ),
    "src/lib.rs": ("    #[test]\n    fn a() {\n        assert!(true);\n    }\n", "    #[test]\n    fn a() {}\n"),
    "tests/a.test.js": ("it('adds', () => {\n  expect(1);\n});\n", "it.skip('adds', () => {\n  expect(1);\n});\n"),
}


@pytest.mark.parametrize("path", TESTS)
def test_an_emptied_test_is_held_even_without_a_report(repo, path):
    whole, emptied = TESTS[path]
    check(repo, "true", 'tests = ["tests/"]\n', {path: whole})
    for name, files in {"emptied": {path: emptied}, "blank": {path: ""}, "gone": {path: None}}.items():
        repo.branch(name, files)
        assert repo.land(name).verdict == HELD
    repo.branch("moved", {path: None, path.replace("/", "/deep/"): whole})
    assert repo.land("moved").verdict == LANDED


@pytest.mark.parametrize("disabled", ["#[test]\n#[ignore]\nfn a() { b(); }\n", "// #[test]\n// fn a() { b(); }\n"])
def test_a_disabled_test_inside_a_rust_file_is_held(repo, disabled):
    check(repo, "true", 'tests = ["tests/"]\n', {"src/lib.rs": "#[test]\nfn a() { b(); }\n"})
    repo.branch("cart", {"src/lib.rs": disabled})
    assert repo.land("cart").verdict == HELD


# One identity


def test_a_branch_is_not_taken_for_the_task_of_its_name(repo):
    repo.configure(UNIT + SMOKE)
    repo.loop("init")
    repo.task("cart", {"task.txt": "x"})
    repo.branch("cart", {"branch.txt": "x"})
    repo.git("merge", "--no-ff", "cart")
    (receipt,) = repo.receipts()
    assert (receipt["name"], receipt["task"]) == ("refs/heads/cart", None)
    assert repo.tasks()["cart"]["verdict"] is None
    assert repo.loop("rollback", "cart").code == "no-receipt"
    assert repo.loop("rollback", "refs/heads/cart").status == 0
    assert repo.land("cart").result["files"] == ["task.txt"]
    assert repo.land("cart").result["outcome"] == "landed"
    assert repo.has("branch.txt")


def test_a_tasks_full_ref_is_the_task(repo):
    repo.task("cart", {"cart.txt": "x"}).write({"wip.txt": "x"})
    for name in ("loop/cart", "refs/heads/loop/cart"):
        result = repo.land(name).result
        assert (result["name"], result["code"]) == ("cart", "uncommitted")


def test_a_merge_is_not_credited_to_a_task_that_merely_began_there(repo):
    repo.loop("init")
    commit = repo.branch("gone", {"gone.txt": "x"})
    repo.task("cart", {"cart.txt": "x"}, "--from", "gone")
    repo.sh(f"git branch -D gone && git merge --no-ff {commit}")
    assert [each["task"] for each in repo.receipts()] == [None]


def test_a_remotes_branch_is_not_taken_for_a_local_one_of_its_name(repo, clone):
    repo.branch("sly", {"check.sh": "#!/bin/sh\n"})
    repo.sh("git push -q origin sly && git branch -D sly && git branch origin/sly main")
    assert repo.land("refs/remotes/origin/sly").result["outcome"] == "held"
    assert [each["name"] for each in repo.loop("status").data["held"]] == ["refs/remotes/origin/sly"]


# Half a change


def test_uncommitted_files_of_another_tools_worktree_are_warned_of(repo):
    repo.git("worktree", "add", "../theirs")
    theirs = repo.at("../theirs")
    theirs.commit({"done.txt": "x"})
    theirs.write({"forgotten.txt": "x"})
    for ran in (repo.loop("check", "theirs"), theirs.land()):
        assert ran.status == 0
        assert ran.result["warnings"] == [
            f"uncommitted changes in {theirs.path.resolve()} are not part of it: forgotten.txt"
        ]


@pytest.mark.parametrize("strategy", ["merge", "squash"])
def test_the_commits_of_a_parent_that_has_not_landed_are_warned_of(repo, strategy):
    repo.configure(f'strategy = "{strategy}"\n{UNIT}')
    repo.task("parent", {"parent.txt": "x"})
    repo.task("child", {"child.txt": "x"}, "--from", "loop/parent")
    assert repo.loop("check", "child").result["warnings"] == [
        "it holds 1 commit(s) of the task parent, which had not landed"
    ]
    assert repo.land("parent", "child").json["warnings"] == []


# Batches

PYTEST = counted(
    "unit", "python -m pytest -q -p no:cacheprovider --junitxml=r.xml", 'junit = "r.xml"\ntests = ["tests/"]\n'
)
SUITE = {
    "tests/test_old.py": "def test_old():\n    assert True\n",
    "shop.py": 'FULL = True\nCOINS = ["eur", "usd"]\n',
    "conftest.py": "",
}


@pytest.mark.parametrize(
    "added",
    [
        "import shop\nif shop.FULL:\n    def test_new():\n        assert True\n",
        'import pytest, shop\n@pytest.mark.parametrize("coin", shop.COINS)\ndef test_new(coin):\n    assert coin\n',
    ],
    ids=["test", "case"],
)
def test_a_later_change_cannot_make_an_earlier_ones_test_vanish(repo, added):
    repo.configure(PYTEST, SUITE)
    changes = {"a": {"tests/test_new.py": added}, "b": {"shop.py": 'FULL = False\nCOINS = ["usd"]\n'}, "c": {"c": ""}}
    assert codes(repo.land(*branches(repo, changes))) == {"b": "tests-changed"}


def test_nor_a_case_that_an_earlier_one_adds_to_a_list_in_the_source(repo):
    source = "ON = True\n\n\nMORE = []\n\n\nEXTRA = MORE if ON else []\n"
    test = 'import pytest, lib\n@pytest.mark.parametrize("c", [1] + lib.EXTRA)\ndef test_p(c):\n    assert c\n'
    repo.configure(PYTEST, {"lib.py": source, "tests/test_p.py": test})
    changes = {"a": {"lib.py": source.replace("= []", "= [2]")}, "b": {"lib.py": source.replace("True", "False")}}
    assert codes(repo.land(*branches(repo, changes))) == {"b": "tests-changed"}


def test_a_batch_that_plainly_keeps_its_new_tests_is_still_checked_once(repo):
    repo.configure(PYTEST, SUITE)
    test = 'import pytest\n@pytest.mark.parametrize("n", [1, 2])\ndef test_new(n):\n    assert n\n'
    assert codes(repo.land(*branches(repo, {f"b{n}": {f"tests/test_{n}.py": test} for n in range(4)}))) == {}
    assert count(repo) == 2  # and once on the target


def test_so_is_one_that_adds_files_which_the_report_names_as_cases(repo):
    test = 'import os, pytest\n@pytest.mark.parametrize("c", os.listdir("tests/cases"))\ndef test_c(c):\n    assert c\n'
    repo.configure(PYTEST, {"tests/test_cases.py": test, "tests/cases/old.json": "1"})
    assert codes(repo.land(*branches(repo, {name: {f"tests/cases/{name}.json": "1"} for name in ("eur", "usd")}))) == {}
    assert count(repo) == 2


def test_with_a_runner_whose_tests_gitloop_cannot_read_none_vanishes_either(repo):
    report = """#!/bin/sh
    for t in $(cat *.lst); do grep -qs $t hidden || echo "<testcase name='$t'/>"; done |
    { echo '<testsuite>'; cat; echo '</testsuite>'; } > r.xml
    """
    repo.configure(counted("unit", "./suite", 'junit = "r.xml"\n'), {"suite": report, "0.lst": "t0\n"})
    assert codes(repo.land(*branches(repo, {"a": {"a.lst": "t1\n"}, "b": {"hidden": "t1"}}))) == {"b": "tests-changed"}
