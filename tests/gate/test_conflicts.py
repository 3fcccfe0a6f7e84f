"""`[merge]`: what is resolved, and what must stay a conflict."""

import pytest
from harness import LANDED, UNIT

CONFLICT = ("rejected", "conflict", 1)
RESOLVE = UNIT + "[merge]\nresolve = true\n"
LOG = "# Changes\n\n## Unreleased\n\n- Old\n@\n## 1.0\n\n- First\n"

# A file with @ where the sides differ; what the target and the change put there; and the result, if there is one.
ADDITIONS = {
    "changelog": ("CHANGELOG.md", LOG, "- Add a cart\n", "- Add a menu\n", "- Add a cart\n- Add a menu\n"),
    "sections": (
        "CHANGELOG.md",
        "# Changes\n\n@## 1.0\n",
        "## Unreleased\n\n### Fixed\n\n- A crash\n\n",
        "## Unreleased\n\n### Fixed\n\n- A leak\n\n",
        "## Unreleased\n\n### Fixed\n\n- A crash\n- A leak\n\n",
    ),
    "imports": ("a.py", "import abc\n@import sys\n", "import re\n", "import os\n", "import os\nimport re\n"),
    "one import twice": ("a.py", "import abc\n@", "import os\n", "import os\nimport re\n", "import os\nimport re\n"),
    "list": ("a.py", "KINDS = [\n    'z',\n@]\n", "    'b',\n", "    'a',\n", "    'b',\n    'a',\n"),
    "shared closing lines": (
        "a.js",
        "let x;\n@",
        "\nfunction a() {\n  one();\n  return x;\n}\n",
        "\nfunction b() {\n  two();\n  return x;\n}\n",
        "\nfunction a() {\n  one();\n  return x;\n}\n\nfunction b() {\n  two();\n  return x;\n}\n",
    ),
    "last key of JSON": ("a.json", '{\n  "a": 1@\n}\n', ',\n  "b": 2', ',\n  "c": 3', ',\n  "b": 2,\n  "c": 3'),
    "line ends": ("a.txt", "a\r\n@", "b\r\n", "c\r\n", "b\r\nc\r\n"),
    "one function twice": ("a.py", "x = 1\n@", "\ndef f():\n    return 1\n", "\ndef f():\n    return 2\n", None),
    "one test twice": ("a.js", "let x;\n@", "it('a', () => {\n  b();\n});\n", "it('a', () => {\n  c();\n});\n", None),
    "one key twice": ("a.toml", "[x]\n@", "port = 1\n", "port = 2\n", None),
    "one key of JSON twice": ("a.json", '{\n@  "z": 0\n}\n', '  "a": 1,\n', '  "a": 2,\n', None),
    "one requirement twice": ("requirements.txt", "a\n@", "left==1\n", "left==2\n", None),
    "one requirement in two spellings": ("requirements.txt", "a\n@", "Py_Left==1\n", "py-left>=2\n", None),
    "one number twice": ("a.py", "class E:\n    A = 1\n@", "    B = 2\n", "    C = 2\n", None),
    "steps of a function": ("a.py", "def f(x):\n    y = 1\n@    return x\n", "    x += 1\n", "    halve(x)\n", None),
    "two edits of a line": ("a.txt", "price @\n", "4", "5", None),
    "items with comments": ("a.py", "x = [\n  1,\n@]\n", "  'b',  # bee\n", "  'c',\n", "  'b',  # bee\n  'c',\n"),
    "blocks of code": (
        "a.md",
        "# Use\n@",
        "\nWith pip:\n\n```sh\n# install\npip\n\ndone\n```\n",
        "\nWith uv:\n\n```sh\n# install\nuv\n\ndone\n```\n",
        "\nWith pip:\n\n```sh\n# install\npip\n\ndone\n```\n\nWith uv:\n\n```sh\n# install\nuv\n\ndone\n```\n",
    ),
    "inside a block of code": ("a.md", "```sh\nmake\n@```\n", "cd a\n", "rm b\n", None),
    "a decorator's function": ("a.py", "x = 1\n@def z():\n  1\n", "@only(\n  'a',\n)\n", "def b():\n  2\n", None),
    "one value twice": ("a.py", "x = [\n  5,\n@]\n", "  1,\n  0,\n", "  2,\n  0,\n", None),
    "first items without commas": ("a.py", "x = [\n@]\n", "  'b'\n", "  'c'\n", None),
    "steps of a method": ("a.ts", "class A {\n  f(): void {\n@  }\n}\n", "    a();\n", "    b();\n", None),
    "steps in C": ("a.c", "void f()\n{\n@}\n", "  free(p);\n", "  use(p);\n", None),
    "steps under a comment": ("a.py", "if x:  # why\n  y()\n@", "  a()\n", "  b()\n", None),
    "steps of a script": ("a.sh", "set -e\n@", "cd build\n", "rm -r out\n", None),
    "arguments": ("a.py", "f(\n  1,\n@)\n", "  a,\n", "  b,\n", None),
    "an exception to a pattern": ("sub/.gitignore", "a\n@", "!keep.log\n", "*.log\n", None),
    "one method twice": ("a.js", "class A {\n@}\n", "  async f(a) {\n  }\n", "  async f(b) {\n  }\n", None),
    "one key with a space twice": ("a.py", "x = {\n@}\n", "  'a b': 1,\n", "  'a b': 2,\n", None),
    "one entry set twice": ("a.py", "x = {}\n@", "x['a'] = 1\n", "x['a'] = 2\n", None),
    "one name imported twice": ("a.py", "x = 1\n@", "from a import (\n  f,\n)\n", "from b import (\n  f,\n)\n", None),
    "a lock file": ("yarn.lock", "a\n@", "b\n", "c\n", None),
}


def meet(repo, config, name, text, ours, theirs):
    repo.configure(config, {name: text.replace("@", "").encode()})
    repo.task("change", {name: text.replace("@", theirs).encode()})
    repo.commit({name: text.replace("@", ours).encode()})


@pytest.mark.slow
@pytest.mark.parametrize("case", ADDITIONS)
def test_two_additions_are_joined_unless_that_would_be_a_guess(repo, case):
    name, text, ours, theirs, joined = ADDITIONS[case]
    meet(repo, RESOLVE, name, text, ours, theirs)
    assert repo.tasks()["change"]["conflicts_with_target"] == (joined is None)
    ran = repo.land("change")
    assert ran.verdict == (LANDED if joined else CONFLICT)
    assert (repo.path / name).read_bytes() == text.replace("@", joined or ours).encode()


@pytest.mark.parametrize("strategy", ["merge", "squash", "rebase"])
def test_what_was_resolved_is_named_and_can_be_rolled_back_and_landed_again(repo, strategy):
    meet(repo, f'strategy = "{strategy}"\n{RESOLVE}', *ADDITIONS["changelog"][:4])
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
    meet(repo, RESOLVE, *ADDITIONS["changelog"][:4])
    repo.commit({"CHANGELOG.md": repo.read("CHANGELOG.md").replace("Unreleased", "1.1")})
    assert repo.land("change").verdict == CONFLICT


@pytest.mark.parametrize("sign", ["tag", "manifest", None])
def test_what_is_unreleased_goes_above_a_release_that_was_really_cut(repo, sign):
    cut = "## 1.1 - 2026-01-02\n\n- A cart\n\n"
    meet(repo, RESOLVE, "CHANGELOG.md", "# Changes\n\n@## 1.0\n", cut, "## Unreleased\n\n- A menu\n\n")
    if sign == "tag":
        repo.git("tag", "v1.1")
    elif sign:
        repo.commit({"VERSION": "1.1\n"})
    assert repo.land("change").verdict == (LANDED if sign else CONFLICT)
    assert repo.read("CHANGELOG.md").startswith(
        f"# Changes\n\n## Unreleased\n\n- A menu\n\n{cut}" if sign else "# Changes\n\n## 1.1"
    )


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
    meet(repo, RESOLVE.replace("./check.sh", "test $(wc -l < a.txt) -lt 3"), "a.txt", "a\n@", "b\n", "c\n")
    ran = repo.land("change")
    assert ran.verdict == CONFLICT
    assert ran.result["files"] == ["a.txt"]
    assert "git loop update" in ran.json["next"][0]
    assert repo.tasks()["change"]["next"] == "git loop update change"
    assert ran.json["next"][0].endswith("git loop update")


def test_a_conflict_of_another_kind_leaves_all_of_them(repo):
    meet(repo, RESOLVE, *ADDITIONS["changelog"][:4])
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


def test_a_pattern_is_taken_from_the_root(repo):
    generating(repo, "true")
    repo.branch("deep", {"sub/index": "b\n", "x.txt": ""})
    repo.commit({"sub/index": "a\n"})
    assert repo.land("deep").verdict == CONFLICT
