"""Markers that git wrote don't land, and those that a file only shows do."""

import pytest
from harness import LANDED, LINES

REJECTED = ("rejected", "conflict-markers", 1)
HELD = ("held", "conflict-markers", 1)
EXAMPLE = "<<<<<<< HEAD\nmine\n=======\nyours\n>>>>>>> topic\n"
KEEP = "git add -A && git commit -qm Resolved"
WAYS = {
    "merge": f"git merge main; {KEEP}",
    "diff3": f"git -c merge.conflictStyle=diff3 merge main; {KEEP}",
    "rebase": "git rebase main; git add -A && GIT_EDITOR=true git rebase --continue",
    "cherry-pick": f"old=$(git rev-parse HEAD); git reset -q --hard main; git cherry-pick $old; {KEEP}",
    "stash": f"git reset -q HEAD^ && git stash -q && git merge -q main && git stash pop; {KEEP}",
    "squashed": f"git merge main; {KEEP} && git reset -q --soft main && git commit -qm All",
    "one marker left": f"git merge main; grep -v '^[<=]' app.txt > new; mv new app.txt; {KEEP}",
    "one marker of a rebase": "git rebase main; grep -v '^[<=]' app.txt > new; mv new app.txt; git add -A && "
    "GIT_EDITOR=true git rebase --continue",
    "renamed since": f"git merge main; {KEEP} && git mv app.txt moved.txt && git commit -qm Move",
}


def clash(repo, name="app.txt", text=LINES):
    task = repo.task("cart", {name: text.replace("line 3", "mine").encode()})
    repo.commit({name: text.replace("line 3", "yours").encode()})
    return task


@pytest.mark.parametrize("way", WAYS)
def test_what_git_left_is_rejected(repo, way):
    task = clash(repo)
    task.sh(WAYS[way])
    tip = repo.rev()
    ran = repo.land("cart", "--approve")
    assert (ran.verdict, repo.rev()) == (REJECTED, tip)
    assert ">>>>>>> " in repo.sh(ran.json["next"][0]).out
    task.commit({ran.result["files"][0]: LINES.replace("line 3", "both")})
    assert repo.land("cart").verdict == LANDED


@pytest.mark.parametrize(
    ("name", "text", "attributes"),
    [
        ("app.txt", LINES.replace("\n", "\r\n"), ""),
        ("app.txt", LINES, "*.txt conflict-marker-size=32\n"),
        ("app.txt", LINES, "*.txt conflict-marker-size=3\n"),
        ("guide.md", f"```\n{LINES}{EXAMPLE}```\n", ""),
        ("guide.rst", f"Heading\n=======\n{LINES}", ""),
    ],
    ids=["CRLF", "long", "short", "beside an example", "below a heading"],
)
@pytest.mark.parametrize("way", ["merge", "stash"])
def test_in_any_form(repo, name, text, attributes, way):
    repo.commit({name: text.encode(), ".gitattributes": attributes})
    clash(repo, name, text).sh(WAYS[way])
    assert repo.loop("check", "cart").verdict == REJECTED


STASH = "git reset -q HEAD^; git stash -q; git merge main; git stash pop"
COPY = "cp app.txt new.py; git checkout main app.txt"


@pytest.mark.parametrize(
    ("steps", "verdict"),
    [
        ("git merge main; mv app.txt new.txt", REJECTED),
        (f"git merge main; {COPY}", REJECTED),
        (f"{STASH}; mv app.txt new.txt", REJECTED),
        (f"{STASH}; {COPY}", HELD),  # the history shows nothing of it
    ],
)
def test_a_small_file_that_was_moved_or_copied(repo, steps, verdict):
    repo.commit({"app.txt": "line 3\n"})
    clash(repo, text="line 3\n").sh(f"{steps}; {KEEP}")
    assert repo.land("cart").verdict == verdict


def test_a_file_that_both_sides_added(repo):
    clash(repo, "new.txt", "line 3\n").sh(WAYS["squashed"])
    assert repo.land("cart").verdict == REJECTED


def test_what_only_shows_markers_lands(repo):
    before = {"README.md": "# Shop\n\n```\nmine\n```\n", "test_it.py": "A = 1\n", "old.txt": EXAMPLE, "a.rst": "x\n"}
    repo.commit(before | {"moved.txt": EXAMPLE + LINES, "sized.txt": "x\n"})
    files = {
        "fixtures/conflict.txt": EXAMPLE,
        "README.md": f"{before['README.md']}\n```\n{EXAMPLE}```\n",
        "test_it.py": f'A = 1\nB = """\n{EXAMPLE}"""\n',
        "old.txt": f"above\n{EXAMPLE}",
        "a.rst": "Heading\n=======\n\n>>> 1\n< HTTP/1.1\n",
        "moved.txt": None,
        "elsewhere.txt": EXAMPLE + LINES,
        "sized.txt": f"x\n{EXAMPLE}",
        ".gitattributes": "sized.txt conflict-marker-size=32\n",
        "picture": b"\0\n" + EXAMPLE.encode(),
    }
    task = repo.task("docs", files)
    repo.commit({"other.txt": "x"})
    task.git("merge", "--no-edit", "main")
    assert repo.land("docs").verdict == LANDED


def test_markers_of_unknown_origin_are_held(repo):
    repo.task("cart", {"app.txt": LINES + EXAMPLE})
    assert repo.land("cart").verdict == HELD
    assert repo.loop("approve", "cart").verdict == LANDED


def test_a_large_file(repo):
    text = LINES + "filler\n" * 1_300_000
    repo.commit({"app.txt": text.encode()})
    clash(repo, text=text).sh(WAYS["merge"])
    assert repo.land("cart").verdict == REJECTED


def test_a_plain_merge_with_markers_is_undone_and_saved(repo):
    repo.loop("init")
    clash(repo)
    tip = repo.rev()
    repo.sh(f"git merge loop/cart; {KEEP}")
    repo.loop("status")
    assert (repo.rev(), repo.receipts()) == (tip, [])
    (saved,) = repo.refs("refs/gitloop/undone")
    assert "<<<<<<<" in repo.show("app.txt", saved)
