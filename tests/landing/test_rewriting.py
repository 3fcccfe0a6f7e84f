"""`update`, `land` and an undone merge rewrite files in place. What git doesn't see in them is not lost by that."""

import json

import pytest
from generated import ROOT
from harness import BUSY, LANDED, LINES, UNIT, finish, pause, wait_for
from promises import recover

OUTPUT = "output: took all night\n"


def notebook(first="line 1\n", after="line 20\n"):
    return LINES.replace("line 1\n", first).replace(after, after + OUTPUT)


@pytest.fixture
def stripping(repo):
    repo.git("config", "filter.strip.clean", "sed /^output/d")
    repo.commit({".gitattributes": "*.nb filter=strip\n", "a.nb": LINES})
    return repo


def saved_notebooks(repo):
    return [path.read_text() for path in repo.path.parent.glob("shop.loop/_saved/*/a.nb")]


@pytest.mark.parametrize("then", ["true", "git add a.nb", "sed -i 's/line 10/mine/' a.nb", "conflict"])
def test_update_keeps_what_a_clean_filter_strips(stripping, then):
    task = stripping.task("cart", {"app.txt": "ours"})
    task.write({"a.nb": notebook()})
    task.sh("true" if then == "conflict" else then)
    wanted = task.read("a.nb").replace("line 1\n", "theirs\n")
    stripping.commit({"a.nb": LINES.replace("line 1\n", "theirs\n")} | ({"app.txt": "x"} if then == "conflict" else {}))
    assert task.loop("update").result["outcome"] == ("stopped" if then == "conflict" else "updated")
    assert task.read("a.nb") == wanted
    assert ("a.nb" in task.git("diff-files", "--name-only")) == ("sed" in then)
    assert saved_notebooks(stripping) == []


@pytest.mark.parametrize("theirs", [LINES.replace("line 20", "theirs"), None])
def test_output_that_does_not_fit_the_new_version_is_saved(stripping, theirs):
    task = stripping.task("cart", {"a.nb": notebook(), "cart.txt": "x"})
    stripping.commit({"a.nb": theirs})
    updated = task.loop("update")
    assert updated.result["outcome"] == "updated"
    assert "a.nb held more than git stores" in updated.json["warnings"][0]
    assert saved_notebooks(stripping) == [notebook()]


def test_a_landing_and_a_rollback_keep_it_in_the_targets_checkout(stripping):
    stripping.write({"a.nb": notebook()})
    stripping.git("add", "a.nb")
    stripping.task("cart", {"a.nb": LINES.replace("line 1\n", "theirs\n")})
    assert stripping.land("cart").verdict == LANDED
    assert (stripping.read("a.nb"), stripping.git("status", "--porcelain")) == (notebook("theirs\n"), "")
    assert stripping.loop("rollback").status == 0
    assert (stripping.read("a.nb"), stripping.git("status", "--porcelain")) == (notebook(), "")


@pytest.mark.parametrize(
    ("command", "point"),
    [
        ("update", "after 1 --ff-only"),
        ("land", "before 1 update-ref -m gitloop: landing"),
        ("land", "after 1 update-ref -m gitloop: landing"),
    ],
)
def test_after_a_kill_the_next_command_puts_the_output_back(stripping, crash, command, point):
    task = stripping.start("cart")
    running, editing = (task, stripping) if command == "update" else (stripping, task)
    running.write({"a.nb": notebook()})
    running.git("add", "a.nb")
    editing.commit({"a.nb": LINES.replace("line 1\n", "theirs\n")})
    crash(point, command, "cart")
    assert OUTPUT not in running.read("a.nb")
    recover(stripping)
    assert running.read("a.nb") == notebook("line 1\n" if "before" in point else "theirs\n")
    assert (running.git("status", "--porcelain"), saved_notebooks(stripping)) == ("", [])


def test_a_purge_leaves_the_copy_while_a_file_is_being_rewritten(stripping, tmp_path):
    task = stripping.task("cart", {"a.nb": notebook(), "cart.txt": "x"})
    stripping.commit({"a.nb": LINES.replace("line 1\n", "theirs\n")})
    stripping.git(
        "config", "filter.strip.smudge", f'text=$(cat); case "$text" in theirs*) {pause(tmp_path)};; esac; echo "$text"'
    )
    updating = task.spawn("update")
    wait_for((tmp_path / "begun").exists)
    assert stripping.loop("gc", "--purge").data["expired"] == []
    stripping.write({"../go": ""})
    finish(updating)
    assert task.read("a.nb") == notebook("theirs\n")


def test_the_targets_edit_reaches_a_file_that_is_renamed_but_not_committed(repo):
    task = repo.start("cart")
    task.git("mv", "app.txt", "main.txt")
    repo.commit({"app.txt": LINES + "theirs\n"})
    assert task.loop("update").result["outcome"] == "updated"
    assert (task.read("main.txt"), task.git("status", "--porcelain")) == (LINES + "theirs\n", "R  app.txt -> main.txt")


@pytest.mark.parametrize(
    "point", ["after 1 read-tree -m -u", "after 2 read-tree -m -u", "before 1 update-ref -m merge"]
)
@pytest.mark.parametrize("works_on", [False, True])
def test_a_kill_during_update_never_takes_the_staged_version(repo, crash, point, works_on):
    task = repo.start("cart")
    task.sh("sed -i 's/line 10/staged/' app.txt && git add app.txt && sed -i 's/staged/edited/' app.txt")
    repo.commit({"app.txt": LINES + "theirs\n", "new.txt": "x"})
    crash(point, "update", "cart")
    assert ("staged" in task.show("app.txt", ""), "edited" in task.read("app.txt")) == (True, True)
    if works_on:
        task.sh("sed -i 's/line 3/later/' app.txt")
    recover(repo)
    assert bool(repo.refs("refs/gitloop/updating")) == works_on
    assert task.loop("update").result["outcome"] == ("updated" if works_on else "unchanged")
    wanted = LINES.replace("line 10", "edited").replace("line 3", "later" if works_on else "line 3") + "theirs\n"
    assert task.read("app.txt") == wanted
    assert task.show("app.txt", "") == LINES.replace("line 10", "staged") + "theirs"
    assert task.git("status", "--porcelain") == "MM app.txt"


def test_a_file_that_is_emptied_after_a_killed_landing_is_saved(repo, crash):
    repo.task("cart", {"app.txt": "x" * 1024})
    crash("before 1 update-ref -m gitloop: landing", "land", "cart")
    repo.write({"app.txt": "x" * 512})
    recover(repo)
    assert repo.read("app.txt") == LINES
    assert [path.read_text() for path in repo.path.parent.glob("shop.loop/_saved/*/app.txt")] == ["x" * 512]


def test_update_leaves_a_submodule_whose_new_commit_would_overwrite_an_ignored_file(with_submodule):
    repo = with_submodule
    task = repo.start("cart")
    task.write({"vendor/lib/notes.log": "mine"})
    repo.at("../library").sh("echo theirs > notes.log && git add -f notes.log && git commit -qm Notes")
    repo.sh("git -C vendor/lib pull -q && git commit -qam Bump")
    assert task.loop("update").result["outcome"] == "updated"
    assert task.read("vendor/lib/notes.log") == "mine"


def test_the_advice_for_uncommitted_work_keeps_the_staged_version(repo):
    task = repo.start("cart")
    task.sh("echo staged > app.txt && git add app.txt && echo edited > app.txt")
    repo.sh(repo.land("cart").result["next"][0])
    assert (task.show("app.txt", "HEAD^"), task.show("app.txt", "HEAD")) == ("staged", "edited")


# Edits that pre-commit has set aside


@pytest.fixture(params=["pre-commit", "prek"])
def framework(request):
    return request.param


@pytest.mark.slow
def test_undoing_a_merge_under_the_framework_keeps_the_unstaged_edits(repo, home, framework):
    home.git("init", "-q", "hooks")
    rev = home.at("hooks").commit({".pre-commit-hooks.yaml": (ROOT / ".pre-commit-hooks.yaml").read_bytes()})
    config = {"repos": [{"repo": f"{home.path}/hooks", "rev": rev, "hooks": [{"id": "gitloop-post-commit"}]}]}
    repo.configure(UNIT, {".pre-commit-config.yaml": json.dumps(config), "other.txt": "old"})
    repo.branch("bad", {"app.txt": "BROKEN\n" + LINES})
    repo.sh(f"{framework} install -t post-commit && git merge -q --no-ff --no-commit bad")
    edits = {"app.txt": "BROKEN\nmy edit\n" + LINES, "other.txt": "my other edit"}
    repo.write(edits)
    committed = repo.git("commit", "--no-edit", check=False)
    assert "local changes to app.txt" in committed.out + committed.err
    assert {name: repo.read(name) for name in edits} == edits


@pytest.mark.slow
def test_a_landing_waits_for_edits_that_a_running_hook_has_set_aside(repo, tmp_path, framework):
    hook = {
        "id": "slow",
        "name": "slow",
        "language": "system",
        "entry": f"sh -c '{pause(tmp_path)}'",
        "always_run": True,
    }
    repo.commit({".pre-commit-config.yaml": json.dumps({"repos": [{"repo": "local", "hooks": [hook]}]})})
    repo.branch("cart", {"app.txt": "theirs"})
    repo.write({"app.txt": "mine"})
    hooks = repo.launch([framework, "run"])
    wait_for((tmp_path / "begun").exists)
    assert repo.land("cart").verdict == BUSY
    repo.write({"../go": ""})
    finish(hooks)
    assert repo.read("app.txt") == "mine"
    repo.git("checkout", ".")
    assert repo.land("cart").verdict == LANDED
