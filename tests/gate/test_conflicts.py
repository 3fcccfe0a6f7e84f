"""`[merge]`: what is resolved, and what must stay a conflict."""

import sys

import pytest
from harness import LANDED, UNIT

CONFLICT = ("rejected", "conflict", 1)
RESOLVE = UNIT + "[merge]\nresolve = true\n"
LOG = "# Changes\n\n## Unreleased\n\n- Old\n@\n## 1.0\n\n- First\n"

# A file with @ where the sides differ, and what the target and the change put there.
ENTRIES = ("CHANGELOG.md", LOG, "- Add a cart\n", "- Add a menu\n")


def meet(repo, config, name, text, ours, theirs):
    repo.configure(config, {name: text.replace("@", "").encode()})
    repo.task("change", {name: text.replace("@", theirs).encode()})
    repo.commit({name: text.replace("@", ours).encode()})


@pytest.mark.parametrize(
    "case",
    [
        ("a.py", "def f(db):\n    x()\n@", "    a()\n    db.commit()\n", "    b()\n    db.commit()\n"),
        ("a.js", "switch (x) {\n@}\n", "case 'visitor':\n", "case 'admin':\n  grant();\n"),
        ("a.toml", "[x]\n@", "a = 1\n", "a.b = 2\n"),
        ("package-lock.json", '{\n@"z": 0\n}\n', '"a": 1,\n', '"b": 2,\n'),
    ],
    ids=lambda case: case[0],
)
def test_what_would_be_a_guess_stays_a_conflict(repo, case):
    name, text, ours, _ = case
    meet(repo, RESOLVE, *case)
    assert repo.tasks()["change"]["conflicts_with_target"]
    assert repo.land("change").verdict == CONFLICT
    assert repo.read(name) == text.replace("@", ours)


# The file, how to run it, its head, an import and a test.
SUITES = {
    "python": (
        "test_all.py",
        f"{sys.executable} -m pytest -q -p no:cacheprovider",
        "import pytest\n",
        "import m{0}\n",
        "\n\n@pytest.mark.filterwarnings('error')\ndef test_m{0}():\n    found = m{0}.VALUE\n    assert found\n",
    ),
    "node": (
        "all.test.mjs",
        "node --test",
        "import assert from 'node:assert';\nimport test from 'node:test';\n",
        "import m{0} from './m{0}.mjs';\n",
        "\ntest('m{0}', () => {{\n  const found = m{0};\n  assert.ok(found);\n}});\n",
    ),
}


@pytest.mark.slow
@pytest.mark.turns("language")
@pytest.mark.parametrize("how", ["one by one", "in a batch", "after update"])
@pytest.mark.parametrize("language", SUITES)
def test_ten_tasks_that_add_to_the_same_files_all_land(repo, language, how):
    name, command, head, imported, test = SUITES[language]
    suffix, module = (".py", "VALUE = 1\n") if language == "python" else (".mjs", "export default 1;\n")

    def files(*tasks):
        keys = ("", *tasks)
        return {
            name: "".join([head, *map(imported.format, keys), *map(test.format, keys)]),
            "CHANGELOG.md": LOG.replace("@", "".join(f"- Add m{key}\n" for key in tasks)),
            **{f"m{key}{suffix}": module for key in keys},
        }

    config = f'[checks.unit]\nrun = "{command}"\n[merge]\nresolve = true\n'
    repo.configure(config, {**files(), ".gitignore": "__pycache__\n"})
    tasks = {f"t{number}": repo.task(f"t{number}", files(number)) for number in range(10)}
    if how == "in a batch":
        assert repo.land(*tasks).status == 0
    else:
        for each, task in tasks.items():
            assert how == "one by one" or task.loop("update").status == 0
            assert repo.land(each).verdict == LANDED
    assert repo.tasks() == {}
    wanted = files(*range(10))
    assert {path: repo.read(path) for path in wanted} == wanted


@pytest.mark.parametrize("strategy", ["merge", "squash", "rebase"])
def test_what_was_resolved_is_named_and_can_be_rolled_back_and_landed_again(repo, strategy):
    meet(repo, f'strategy = "{strategy}"\n{RESOLVE}', *ENTRIES)
    repo.at("../shop.loop/change").commit({"menu.txt": "x"})
    assert "Resolved its conflicts with main in CHANGELOG.md" in repo.text("land", "change").out
    (receipt,) = repo.receipts()
    assert receipt["resolved"] == ["CHANGELOG.md"]
    assert len(receipt["rebased"]) == (2 if strategy == "rebase" else 0)
    assert repo.tasks() == {}
    assert repo.loop("verify", f"{receipt['base']}..main").status == 0
    assert repo.loop("rollback").status == 0
    assert "menu" not in repo.read("CHANGELOG.md")
    assert repo.land("change").verdict == LANDED
    assert repo.read("CHANGELOG.md") == LOG.replace("@", "- Add a cart\n- Add a menu\n")


def test_an_entry_never_ends_up_in_a_release_that_was_cut_meanwhile(repo):
    meet(repo, RESOLVE, *ENTRIES)
    repo.commit({"CHANGELOG.md": repo.read("CHANGELOG.md").replace("Unreleased", "1.1")})
    assert repo.land("change").verdict == CONFLICT


@pytest.mark.parametrize(
    ("config", "attributes"),
    [
        (UNIT, ""),
        ('protect = ["a.toml"]\n' + RESOLVE, ""),
        (RESOLVE + '[protect_keys]\n"a.toml" = ["x.c"]\n', ""),
        (RESOLVE, "a.toml -merge\n"),
    ],
    ids=["off", "protected", "protected key", "attribute"],
)
def test_nothing_is_resolved_against_the_policy(repo, config, attributes):
    repo.commit({".gitattributes": attributes})
    meet(repo, config, "a.toml", "[x]\n@", "b = 1\n", "c = 2\n")
    assert repo.land("change", "--approve").verdict == CONFLICT


def test_a_resolved_candidate_that_fails_is_a_conflict(repo):
    meet(repo, RESOLVE.replace("./check.sh", "test $(wc -l < a.md) -lt 3"), "a.md", "- a\n@", "- b\n", "- c\n")
    ran = repo.land("change")
    assert ran.verdict == CONFLICT
    assert ran.result["files"] == ["a.md"]
    assert "git loop update" in ran.json["next"][0]
    assert repo.tasks()["change"]["next"] == "git loop update change"
    assert ran.json["next"][0].endswith("git loop update")


def test_a_conflict_of_another_kind_leaves_all_of_them(repo):
    meet(repo, RESOLVE, *ENTRIES)
    repo.at("../shop.loop/change").commit({"app.txt": "edited"})
    repo.commit({"app.txt": None})
    assert repo.land("change").result["files"] == ["CHANGELOG.md", "app.txt"]


def test_a_batch_resolves_each_on_top_of_the_last(repo):
    repo.configure(RESOLVE, {"CHANGELOG.md": LOG.replace("@", "")})
    for name in "abc":
        repo.task(name, {"CHANGELOG.md": LOG.replace("@", f"- Add {name}\n")})
    assert [task["conflicts"] for task in repo.tasks().values()] == [{}, {}, {}]
    assert repo.land("--all").status == 0
    assert repo.read("CHANGELOG.md") == LOG.replace("@", "- Add a\n- Add b\n- Add c\n")


def generating(repo, command):
    repo.configure(f'{UNIT}[merge.regenerate]\n"index" = "{command}"\n', {"index": "\n", "sub/index": "\n"})
    repo.task("change", {"pages/b": "", "index": "b\n"})
    repo.commit({"pages/a": "", "index": "a\n"})


def test_a_generated_file_is_made_again_and_nothing_else_is_taken(repo):
    generating(repo, "echo $(ls pages) > index; echo x > app.txt; echo x > litter; git add -A")
    assert not repo.tasks()["change"]["conflicts_with_target"]
    ran = repo.land("change")
    assert (ran.verdict, ran.result["resolved"]) == (LANDED, ["index"])
    assert ran.result["files"] == ["index", "pages/b"]
    assert repo.read("index") == "a b\n"


def test_a_command_that_fails_leaves_the_conflict_and_shows_why(repo):
    generating(repo, "echo no network; false")
    ran = repo.land("change")
    assert (ran.verdict, ran.result["output"]) == (CONFLICT, "no network")


def test_a_change_to_the_generated_file_alone_is_not_lost(repo):
    generating(repo, "echo $(ls pages) > index")
    repo.branch("bump", {"index": "newer\n"}, "main~")
    assert repo.land("bump").verdict == CONFLICT


@pytest.mark.parametrize("owner", ["the change", "main"])
def test_an_edit_that_only_the_generated_file_holds_is_not_lost(repo, owner):
    generating(repo, "echo $(ls pages) > index")
    task = repo.at("../shop.loop/change")
    (repo if owner == "main" else task).commit({"index": "pinned\n"})
    ran = repo.land("change")
    assert ran.verdict == CONFLICT
    assert f"doesn't reproduce index as {owner} has it" in ran.result["message"]
    assert task.loop("update").result["code"] == "conflict"
    assert "pinned" in task.read("index")


def test_a_pattern_is_taken_from_the_root(repo):
    generating(repo, "true")
    repo.branch("deep", {"sub/index": "b\n", "x.txt": ""})
    repo.commit({"sub/index": "a\n"})
    assert repo.land("deep").verdict == CONFLICT


def test_links_are_never_joined(repo):
    repo.configure(RESOLVE)
    for folder, end in ((repo, "old"), (None, "mine"), (repo, "theirs")):
        (folder or repo.start("change")).sh(f"ln -sf {end} a.md && git add -A && git commit -qm Link")
    assert repo.land("change").verdict == CONFLICT


def test_the_way_out_of_a_conflict_makes_a_deleted_worktree_again(repo):
    meet(repo, UNIT, *ENTRIES)
    repo.git("worktree", "remove", "../shop.loop/change")
    repo.sh(repo.land("change").result["next"][0], check=False)
    assert "<<<<<<<" in repo.read("../shop.loop/change/CHANGELOG.md")
