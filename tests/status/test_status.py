"""`status` takes short cuts where there are many tasks or commits. They must agree with git."""

import random
from itertools import combinations

import pytest
from harness import LINES, SMOKE, UNIT


def worktree(repo, name, files, start="main"):
    repo.git("worktree", "add", "-q", "-b", name, f"../{name}", start)
    repo.at(f"../{name}").commit(files)


def rows(repo):
    status = repo.loop("status").data
    return {each["name"]: each for each in (*status["tasks"], *status["worktrees"])}


def test_the_estimate_of_conflicts_between_many_tasks_agrees_with_git(repo):
    repo.commit({".gitattributes": "notes.txt merge=union\n", "notes.txt": "one\n"})
    chance = random.Random(1)
    edits = [{"app.txt": None}, {"app.txt": None, "moved.txt": LINES}, {"new": "a"}, {"new": "b"}, {"new/a": "a"}]
    edits += [{"app.txt": None, "elsewhere.txt": LINES}, {"new": "a", "more": "a"}, {"new/b": "b"}]
    for number in range(12):
        lines = LINES.splitlines(keepends=True)
        start = chance.randrange(len(lines))
        lines[start : start + chance.randrange(3)] = [chance.choice(["same\n", f"own {number}\n"])]
        edits.append({"app.txt": "".join(lines), "notes.txt": f"one\n{number}\n"})
    for number, files in enumerate(edits):
        worktree(repo, f"t{number}", files)
    worktree(repo, "stacked", {"new": "edited"}, "t2")
    found = rows(repo)
    pairs = list(combinations(found, 2))
    merging = "".join(f"git merge-tree --write-tree {a} {b} >&2 || echo {a} {b}\n" for a, b in pairs)
    by_git = [tuple(line.split()) for line in repo.sh(merging).out.splitlines()]
    assert [pair for pair in pairs if pair[1] in found[pair[0]]["conflicts"]] == by_git
    assert 20 < len(by_git) < len(pairs) / 2


def test_the_estimate_leaves_out_what_gitloop_would_resolve(repo):
    notes = "# Changes\n\n- first\n"
    repo.configure(f"{UNIT}[merge]\nresolve = true", {"CHANGELOG.md": notes, "x.lock": "a\n"})
    for number in range(6):
        worktree(repo, f"t{number}", {"CHANGELOG.md": f"{notes}- entry {number}\n", "x.lock": f"a\n{number}\n"})
    assert rows(repo)["t0"]["conflicts"] == {f"t{number}": ["x.lock"] for number in range(1, 6)}


@pytest.mark.slow
def test_tasks_far_behind_are_counted_as_git_counts_them(repo):
    repo.task("clashing", {"app.txt": "mine"})
    repo.task("landed", {"landed.txt": "x"})
    repo.task("reverted", {"reverted.txt": "x"})
    updated = repo.task("updated", {"updated.txt": "x"})
    worktree(repo, "plain", {"plain.txt": "x"})
    repo.land("landed", "reverted", "--keep")
    repo.loop("rollback", "reverted")
    updated.loop("update")
    commit = "commit refs/heads/main\ncommitter T <t@example.com> {} +0000\ndata 1\nx\n"
    commit += "{}M 644 inline app.txt\ndata 5\n{:05}\n"
    now = int(repo.git("log", "-1", "--format=%ct"))
    stream = "".join(commit.format(now + n, "" if n else f"from {repo.rev()}\n", n) for n in range(2500))
    repo.write({"../stream": stream})
    repo.sh("git fast-import --quiet < ../stream && git reset -q --hard")
    repo.task("fresh", {"fresh.txt": "x"})
    found = rows(repo)
    for row in found.values():
        counts = repo.git("rev-list", "--left-right", "--count", f"main...{row['branch']}").split()
        assert [row["behind"], row["ahead"]] == list(map(int, counts))
    assert [name for name, row in found.items() if row["conflicts_with_target"]] == ["clashing"]
    assert [name for name, row in found.items() if row["landed"]] == ["landed"]
    assert [name for name, row in found.items() if row["reverted_by"]] == ["reverted"]


def test_a_worktree_that_cannot_be_judged_is_listed_with_its_problem(repo):
    worktree(repo, "damaged", {"a": "x"})
    repo.write({".git/worktrees/damaged/index": "no index"})
    repo.git("worktree", "add", "-q", "--detach", "../unborn")
    repo.at("../unborn").git("switch", "-q", "--orphan", "unborn")
    found = rows(repo)
    assert (found["damaged"]["next"], "index" in found["damaged"]["problem"]) == ("git loop doctor", True)
    assert found["unborn"]["problem"] == "it has no commit yet"


@pytest.mark.slow
def test_after_a_rollback_that_failed_the_next_command_tries_it_again(repo):
    needs_it = '[checks.needs]\nrun = "test -e cart.txt"\nretries = 0\n'
    repo.configure(UNIT + SMOKE + needs_it)
    repo.task("cart", {"cart.txt": "LATE"})
    assert repo.land("cart").result["outcome"] == "rollback-failed"
    assert rows(repo)["cart"]["next"] == "git loop rollback cart"
