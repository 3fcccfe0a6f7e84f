"""Patches as git really prints them, and the fingerprints that receipts store of them."""

import hashlib
import os
from itertools import pairwise
from random import Random

import pytest

from gitloop.git import diffs, trees
from gitloop.git.diffs import Hunk
from gitloop.git.repo import EMPTY, Repo
from gitloop.git.trees import ABSENT, Entry
from gitloop.receipts.fingerprint import fingerprints, fingerprints_of
from gitloop.web import diffs as pages

NAMES = ["a.py", "b c.txt", 'q"uo\te', "dé/jà", os.fsdecode(b"caf\xe9"), "new\nline", "x b/y", "dev/null"]
# Lines that repeat can be aligned in several ways, and some look like a patch's own.
LINES = [b"\n", b"}\n", b"    return x\n", b"def f():\n", b"-- a/x\n", b"++ b/x\n", b"@@ -1 +1 @@\n", b"\xff\r\n"]
LINES += [b"diff --git a/x b/x\n", b"\\ No newline at end of file\n"]
MODES = ["100644"] * 8 + [trees.EXECUTABLE, trees.SYMLINK]


@pytest.fixture
def bare(home):
    home.git("init", "-q", "--bare", "bare.git")
    return Repo(home.path / "bare.git", home.path / "bare.git", None)


def tree_of(repo, files, mode="100644"):
    return trees.with_entries(repo, EMPTY, {name: Entry(mode, trees.blob(repo, text)) for name, text in files.items()})


def random_history(repo, random, length):
    texts = {name: random.choices(LINES, k=300) for name in NAMES}
    history = [repo.write_object("tree", b"")]
    for _ in range(length):
        files = {}
        for name in random.sample(NAMES, 4):
            for _ in range(random.randrange(4)):
                place = random.randrange(len(texts[name]))
                texts[name][place : place + random.randrange(4)] = random.choices(LINES, k=random.randrange(4))
            text = b"".join(texts[name])
            text = random.choice([text] * 8 + [text + b"end", b"\0" + text, b"", text.replace(b" ", b"  ")])
            entry = Entry(random.choice(MODES), trees.blob(repo, text))
            files[name] = random.choice([entry] * 10 + [ABSENT, Entry(trees.SUBMODULE, "1" * 40)])
        history.append(trees.with_entries(repo, history[-1], files))
    return history


def test_fingerprints_are_those_that_released_versions_stored(bare):
    history = random_history(bare, Random(26), 40)
    spans = list(pairwise(history))
    found = fingerprints_of(bare, spans)
    assert found[:5] == [fingerprints(bare, *span) for span in spans[:5]]
    stored = [(file.path, file.status, file.fingerprint, file.lines) for files in found for file in files]
    assert (len(stored), hashlib.sha256(ascii(stored).encode()).hexdigest()[:16]) == (146, "b69817a8fc55a10d")


@pytest.mark.parametrize("name", NAMES)
def test_a_patch_has_its_files_name_even_without_lines(bare, name):
    old = tree_of(bare, {name: b"one\n"})
    for new in (tree_of(bare, {name: b"two\n"}), tree_of(bare, {name: b"\0"}), bare.write_object("tree", b"")):
        assert [patch.path for patch in diffs.between(bare.git, old, new)] == [name]
        assert [patch.path for patch in diffs.between(bare.git, new, old)] == [name]


def test_trees_that_are_the_same_keep_their_place_among_several_pairs(bare):
    one, two = tree_of(bare, {"a": b"1\n"}), tree_of(bare, {"a": b"2\n"})
    found = diffs.between_each(bare.git, [(one, two), (two, two), (two, one)])
    assert [list(diffs.changed_lines(each)) for each in found] == [[b"-1\n", b"+2\n"], [], [b"-2\n", b"+1\n"]]


def test_hunks_follow_a_rename_and_only_exact_ones_have_white_space(bare):
    text = b"".join(b"line %d\n" % number for number in range(1, 21))
    edited = text.replace(b"line 3\n", b"-- three\n").replace(b"line 9", b" line 9") + b"end"
    old, new = tree_of(bare, {"a": text}), tree_of(bare, {"b": edited, "c": b"new\n"})
    assert list(diffs.hunks(bare.git, old, new)) == [
        Hunk("a", 3, ["line 3"], 3, ["-- three"], is_new_file=False),
        Hunk("a", 20, [], 21, ["end"], is_new_file=False),
        Hunk("c", 0, [], 1, ["new"], is_new_file=True),
    ]
    assert [hunk.start for hunk in diffs.exact_hunks(bare.git, old, new)] == [3, 9, 20, 0]


def test_a_page_shows_a_change_of_type_as_one_file(bare):
    old, new = tree_of(bare, {"a": b"text\n"}), tree_of(bare, {"a": b"there"}, trees.SYMLINK)
    (file,), rest = pages.between(bare, old, new, pages.SHORT)
    assert [line for line in file.lines if line[0] in ("add", "del")] == [("del", "-text"), ("add", "+there")]
    assert (file.lines[0], rest) == (("hunk", "deleted file mode 100644"), "")


def test_a_page_that_is_full_still_names_every_file(bare):
    old, new = bare.write_object("tree", b""), tree_of(bare, dict.fromkeys("abcd", b"x\n" * 100))
    files, rest = pages.between(bare, old, new, 30)
    assert [(file.path, len(file.lines), file.is_cut) for file in files] == [
        ("a", 41, True),
        ("b", 21, True),
        ("c", 1, True),
        ("d", 1, True),
    ]
    assert rest.startswith("git diff ")
