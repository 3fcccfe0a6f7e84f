import pytest
from batches import branches
from harness import CONFIG
from ledgers import opened

from gitloop.escapes.origin import suspects
from gitloop.escapes.origin.clues import Clue, ClueFinder
from gitloop.escapes.origin.fix import between, blamed_by
from gitloop.source import file_kinds

SHOP = "".join(f"def step_{n}(amount):\n    return round(amount * {n} + offset, 2)\n\n\n" for n in range(1, 9))
BUG = SHOP.replace("amount * 4 +", "amount * 44 +")


@pytest.fixture
def shop(empty):
    """No config and no init. Gives the repository and the commit that broke it."""
    empty.commit({"shop.py": SHOP}, "Begin")
    culprit = empty.commit({"shop.py": BUG}, "Break it")
    empty.commit({"shop.py": BUG + "LAST = 1\n"}, "Something else")
    return empty, culprit


def ranked(folder, *args):
    return [each["commit"] for each in folder.loop("escape", "suspects", *args).data["suspects"]]


def first_suspect(repo, commit):
    git = opened(repo)
    return suspects.suspects(git, between(git, git.first_parent(commit), commit, []))[0].commit


def commit_fix(repo, name="shop.py", message="Fix"):
    return repo.commit({name: repo.read(name).replace("44", "4")}, message)


def test_the_work_here_a_branch_and_a_commit_all_lead_to_the_bug(shop):
    repo, culprit = shop
    repo.git("switch", "-c", "fix")
    repo.commit({"README.md": "Notes\n", "tests/test_shop.py": "x = 1\n"})
    repo.write({"shop.py": repo.read("shop.py").replace("44", "4")})
    before = repo.git("count-objects"), repo.refs("refs"), repo.state()
    best = repo.at("tests").loop("escape", "suspects").data["suspects"][0]
    assert (best["commit"], best["receipt"]) == (culprit, None)
    assert 0.5 < best["confidence"] < 1
    assert best["evidence"][0] == {"kind": "changed-line", "text": "wrote lines that the fix changes: shop.py:14"}
    assert (repo.git("count-objects"), repo.refs("refs"), repo.state()) == before
    assert not repo.has(".git/gitloop")
    fix = repo.commit({})
    repo.commit({"README.md": "More\n"})
    assert ranked(repo, fix)[0] == ranked(repo, "fix")[0] == culprit


@pytest.mark.parametrize("noise", ["indent", "reformat", "rename", "move", "same-line", "ignored"])
def test_it_looks_past_later_commits_that_did_not_change_the_bug(shop, noise):
    repo, culprit = shop
    text, name = repo.read("shop.py"), 'déjà "vu".py' if noise in ("rename", "move") else "shop.py"
    middle = text.index("def step_3")
    changes = {
        "indent": {name: text.replace("    ", "\t")},
        "reformat": {name: text.replace("round(", "round(\n        ").replace(", 2)", ", 2,\n    )")},
        "rename": {"shop.py": None, name: text},
        "move": {"shop.py": text[:middle] + "# padding\n" * 99, name: text[middle:]},
        "same-line": {name: text.replace("offset", "surcharge")},
        "ignored": {name: text.replace("return round(amount", "yield quantize(total").replace("offset, 2", "fee")},
    }
    noisy = repo.commit(changes[noise])
    if noise == "ignored":
        repo.commit({".git-blame-ignore-revs": f"# noise\r\n{noisy}\r\n{'0' * 40}\r\n".encode()})
    assert first_suspect(repo, commit_fix(repo, name)) == culprit


def test_a_missed_place_leads_to_the_commit_that_brought_the_name_in(shop):
    repo, _ = shop
    repo.commit({"export.py": "COLUMNS = [\n]\n"})
    for number in range(3):
        repo.commit({"other.txt": str(number)})
    culprit = repo.commit({"model.py": "tax_rate = 0\n"})
    assert first_suspect(repo, repo.commit({"export.py": "COLUMNS = [\n    'tax_rate',\n]\n"})) == culprit


@pytest.mark.parametrize("words", ['Fixes: {} ("Begin")', "This reverts commit {}."])
def test_a_trailer_or_a_revert_outranks_any_guess(shop, words):
    repo, culprit = shop
    named = repo.rev("main~2")
    fix = commit_fix(repo, message=f"Fix\n\nFixes: #1234567\nFixes: abcdef123456\n{words.format(named[:12])}")
    assert ranked(repo, fix)[:2] == [named, culprit]
    assert ranked(repo, fix, "--diff-only")[0] == culprit


@pytest.mark.slow
def test_a_suspect_comes_with_its_receipt(repo):
    repo.commit({"shop.py": SHOP})
    culprit = repo.task("tune", {"shop.py": BUG}).rev("HEAD")
    receipt = repo.land("tune").result["receipt"]
    commit_fix(repo.start("fix"))
    shown = repo.text("escape", "suspects", "fix").out
    assert f"{culprit[:12]}  Change ['shop.py'] (landed as tune, receipt {receipt})" in shown.splitlines()[0]


@pytest.mark.slow
def test_check_bisects_the_landings_where_blame_is_wrong(repo):
    repo.configure('[checks.unit]\nrun = "for t in tests/*; do sh $t || exit 1; done"\nretries = 0\n', {"tests/a": ":"})
    changes = [{"a": ""}, {"rate": "five"}, {"b": ""}, {"c": ""}]
    written = repo.commit({"total.sh": "echo $(cat rate)\n", "rate": "5"})
    repo.land(*branches(repo, {f"b{number}": change for number, change in enumerate(changes, 1)}))
    fix = repo.start("fix")
    fix.write({"total.sh": "echo $(sed s/five/5/ rate)\n"})
    assert fix.loop("escape", "suspects", "--check", "unit").code == "no-failing-test"
    fix.write({"tests/total": 'test "$(sh total.sh)" = 5\n'})
    assert ranked(fix)[0] == written
    best = fix.loop("escape", "suspects", "--check", "unit").data["suspects"][0]
    assert (best["landing"], best["confidence"], best["evidence"][0]["kind"]) == ("b2", 1, "bisect")
    fix.write({"tests/total": "test -e new\n", "new": "x", "total.sh": "echo $(cat rate)\n"})
    fix.git("add", "new")
    assert fix.loop("escape", "suspects", "--check", "unit").code == "never-passed"
    assert fix.loop("escape", "suspects", "--check", "unti").status == 2


def test_no_worker_is_asked_to_reorder_one_suspect(empty):
    only = empty.configure('[workers.wise]\nrun = "touch ~/asked"\n', {"shop.py": BUG})
    empty.write({"shop.py": SHOP})
    assert ranked(empty, "--worker", "wise") == [only]
    assert not empty.has("../home/asked")


def kinds_of_clues(repo, before, fix):
    repo.commit(before)
    git = opened(repo)
    return {clue.kind for clue in ClueFinder(git, between(git, repo.rev(), repo.commit(fix), [])).clues()}


@pytest.mark.parametrize(("namesakes", "is_a_clue"), [(2, True), (3, False)])
def test_an_entry_points_to_the_file_of_its_name_only_if_there_are_few(empty, namesakes, is_a_clue):
    before = {"list.py": "[\n]\n"} | {f"folder{number}/tea.py": "" for number in range(namesakes)}
    assert ("name" in kinds_of_clues(empty, before, {"list.py": "[\n'tea',\n]\n"})) == is_a_clue


@pytest.mark.parametrize(("edited", "is_a_clue"), [(0, False), (12, True), (13, False)])
def test_the_same_edit_elsewhere_is_a_clue_unless_it_is_everywhere(empty, edited, is_a_clue):
    old, new = "mode = 'slow'\n", "mode = 'quick'\n"
    others = [f"other{number}.py" for number in range(edited)]
    empty.commit({"fixed.py": old} | (dict.fromkeys(others, old) or {"always.py": new}))
    kinds = kinds_of_clues(empty, {"notes.md": ""} | dict.fromkeys(others, new), {"fixed.py": new})
    assert ("same-change" in kinds) == is_a_clue


def test_a_fix_of_a_comment_blames_that_comment(empty):
    assert "changed-line" in kinds_of_clues(empty, {"a.py": "# noqa\nx = 1\n"}, {"a.py": "x = 1\n"})


def test_nothing_to_trace(shop):
    repo, _ = shop
    codes = [repo.loop("escape", "suspects", *args).code for args in ([], ["main~2"], ["nowhere"])]
    assert codes == ["no-fix", "no-fix", "unknown-revision"]
    assert ranked(repo, repo.commit({"new.bin": b"\0", "new.py": "x = 1\n"})) == []


def test_tests_and_documents_in_many_languages():
    around = [
        "a/test_x.py",
        "x_test.go",
        "src/x.spec.ts",
        "FooTest.java",
        "spec/x.rb",
        "docs/conf.py",
        "CHANGELOG",
        CONFIG,
    ]
    product = ["src/contest.py", "latest/x.c", "Attest.java", "src/history.py"]
    assert [path for path in around + product if file_kinds.is_product(path)] == product


@pytest.mark.parametrize("kind", ["indentation", "name"])
def test_a_fix_of_white_space_or_of_a_files_name_has_a_suspect(repo, kind):
    repo.commit({"loop.py": "for x in y:\n    a()\nb()\n"})
    origin = repo.commit({"loop.py": "for x in y:\n    a()\n    b()\n", "nots.txt": "a note\n"})
    repo.commit({"other.py": "x = 1\n"})
    fixes = {
        "indentation": {"loop.py": "for x in y:\n    a()\nb()\n"},
        "name": {"nots.txt": None, "notes.txt": "a note\n"},
    }
    assert first_suspect(repo, repo.commit(fixes[kind])) == origin


def clue(commit, weight, days_ago=0):
    return Clue(commit, -days_ago * 86400, "changed-line", weight, "shop.py")


@pytest.mark.parametrize(
    ("clues", "shared", "order"),
    [
        pytest.param([clue("a", 1), clue("b", 0.6), clue("b", 0.6)], {}, "ba", id="clues add up"),
        pytest.param([clue("a", 1, days_ago=30), clue("b", 1)], {}, "ba", id="the newer"),
        pytest.param([clue("a", 1), clue("b", 0.5)], {"b": 0.8}, "ba", id="the fix's words"),
        pytest.param([clue("a", 0), clue("b", 1)], {}, "b", id="only reformatted"),
    ],
)
def test_the_ranking(clues, shared, order):
    shares = suspects.rank(clues, 0, shared)
    assert ("".join(shares), sum(shares.values())) == (order, pytest.approx(1))


@pytest.mark.parametrize(
    ("message", "blamed"),
    [
        ('Fix\n\nfixes: commit abcdef1 ("Add (it)")', [("fixes", "abcdef1", "Add (it)")]),
        ("Revert\n\nThis reverts commit abcdef1234.", [("reverts", "abcdef1234", None)]),
        ("Fixes: #1234567\nIt Fixes: abcdef1\nFixes: abc", []),
    ],
)
def test_what_a_message_blames(message, blamed):
    assert blamed_by(message) == blamed
