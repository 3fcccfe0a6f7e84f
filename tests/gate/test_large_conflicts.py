"""Joining additions takes linear time and memory, and past its limits a conflict stays one."""

import resource
import subprocess
import time

import pytest
from harness import GITLOOP, UNIT

from gitloop.gate.merge.conflicts import additions

# A file's start, an entry and its end.
FORMATS = {
    "a.json": ("{\n", '  "¤": "v",\n', '  "z": 1\n}\n'),
    "a.yml": ("", "¤: v\n", ""),
    "a.toml": ("", '¤ = "v"\n', ""),
    "a.py": ("", "def ¤(): pass\n", ""),
    "a.md": ("", "- ¤\n", ""),
}


def entries(path, numbers, suffix=""):
    names = ("k" + "".join(chr(ord("a") + int(digit)) for digit in str(number)) + suffix for number in numbers)
    return "".join(FORMATS[path][1].replace("¤", name) for name in names)


def at_one_place(path, count):
    old = entries(path, range(count))
    return old, old + entries(path, [0], "X"), old + entries(path, [0], "Y")


def many_at_one_place(path, count):
    return [entries(path, [0]) + entries(path, range(1, count if side else 0), side) for side in ("", "X", "Y")]


def mostly_the_same(path, count):
    old, same = entries(path, [0]), entries(path, range(1, count))
    return old, old + same + entries(path, [0], "X"), old + same + entries(path, [0], "Y")


def at_many_places(path, count):
    return [
        "".join(entries(path, range(n, n + 5)) + (side and entries(path, [n], side)) for n in range(0, count, 5))
        for side in ("", "X", "Y")
    ]


def resolve(folder, path, sides):
    for name, text in zip(("base", "ours", "theirs"), sides, strict=True):
        (folder / name).write_text(text)
    merge = ["git", "merge-file", "-p", "--diff3", "ours", "base", "theirs"]
    marked = subprocess.run(merge, cwd=folder, capture_output=True, check=False).stdout
    return additions.resolve(path, additions.Versions(*(side.encode() for side in sides), marked))


def whole(path, sides):
    start, _, end = FORMATS[path]
    return [start + side + end for side in sides]


@pytest.mark.slow
@pytest.mark.parametrize("path", FORMATS)
@pytest.mark.parametrize("shape", [at_one_place, many_at_one_place, mostly_the_same, at_many_places])
def test_eight_times_the_entries_take_far_less_than_64_times_as_long(tmp_path, path, shape):
    seconds = []
    for count in (500, 4000):
        sides = whole(path, shape(path, count))
        began = time.process_time()
        assert resolve(tmp_path, path, sides)
        seconds.append(time.process_time() - began)
    assert seconds[1] < 24 * seconds[0]


def test_a_long_run_that_both_sides_added(tmp_path):
    joined = resolve(tmp_path, "a.json", whole("a.json", mostly_the_same("a.json", 1200)))
    assert joined.count(b"\n") == 1200 + 5


def nested(opening, depth, step=" "):
    return "".join(step * level + opening for level in range(depth))


DEEP = {
    "a.json": lambda depth: ("{\n" + '"a": {\n' * depth, '"¤": "v",\n', '"z": 1\n' + "}\n" * (depth + 1)),
    "a.js": lambda depth: ('describe("a", () => {\n' * depth, 'it("¤", f);\n', "});\n" * depth),
    "a.py": lambda depth: (nested("class A:\n", depth), " " * depth + "def ¤(): pass\n", ""),
    "a.yml": lambda depth: (nested("a:\n", depth), " " * depth + "¤: v\n", ""),
    "b.yml": lambda depth: ("a:\n  " + "- " * depth + "v\n", "¤: v\n", ""),
    "a.rst": lambda depth: (nested("- a\n\n", depth, "  "), "- ¤\n", ""),
    "b.rst": lambda depth: ("- " * depth + "a\n", "- ¤\n", ""),
}


@pytest.mark.parametrize("path", DEEP)
@pytest.mark.parametrize(("depth", "is_joined"), [(20, True), (100, False), (600, False)])
def test_deep_nesting_stays_a_conflict(tmp_path, path, depth, is_joined):
    start, entry, end = DEEP[path](depth)
    sides = [start + "".join(entry.replace("¤", name) for name in names) + end for names in ("b", "bc", "bd")]
    assert bool(resolve(tmp_path, path, sides)) == is_joined


def test_a_file_of_too_many_lines_stays_a_conflict(tmp_path):
    assert not resolve(tmp_path, "a.md", [side + "\n" * 100_000 for side in at_one_place("a.md", 1)])


@pytest.mark.slow
def test_a_json_file_of_700_kb_lands_within_a_gigabyte_and_a_half(repo):
    base, ours, theirs = (
        '{\n"a": ' * 20 + side + "}\n" * 20 for side in whole("a.json", at_one_place("a.json", 42_000))
    )
    repo.configure(f"{UNIT}[merge]\nresolve = true\n", {"a.json": base})
    repo.branch("theirs", {"a.json": theirs})
    repo.commit({"a.json": ours})

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (1500 << 20, 1500 << 20))

    subprocess.run([GITLOOP, "land", "theirs"], cwd=repo.path, env=repo.env, preexec_fn=limit, check=True)
    assert '"kaX"' in repo.read("a.json")
    assert '"kaY"' in repo.read("a.json")
