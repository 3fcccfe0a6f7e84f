"""The parsers that this project wrote: any input gives a value or their own error, and what they write reads back."""

import json
import os
import shlex
import subprocess
from contextlib import suppress
from pathlib import Path

import msgspec
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from msgspec import inspect
from promises import IS_SOAK

from gitloop.checks.run.redact import Redactor, without_escapes, without_paths
from gitloop.errors import UsageError
from gitloop.escapes.ledger import store
from gitloop.escapes.ledger.record import Escape, Rule
from gitloop.escapes.origin import fix
from gitloop.gate.merge import combine
from gitloop.git import diffs
from gitloop.git.cli import Git
from gitloop.policy import commands, document, values
from gitloop.policy.config import Config
from gitloop.records import encode
from gitloop.runs.plan import planfile
from gitloop.runs.plan.schema import Plan
from gitloop.source import terms
from gitloop.source.units import unit
from gitloop.source.units.span import Unreadable
from gitloop.workers import results
from gitloop.workers.agents import ADAPTERS
from gitloop.workers.agents.base import Call
from gitloop.workers.limits import Limits
from gitloop.workers.stream import Stream
from gitloop.workers.tally import Tally

pytestmark = pytest.mark.slow

fuzz = settings(max_examples=2000 if IS_SOAK else 60)
TELLING = [
    *"\"'`$(){}[]*?!#/\\.,;:=|&<>- \t\r\n\0",
    "..",
    "**",
    "é",
    "\u2028",
    "٣",
    "9" * 400,
    "1",
    "s",
    "ms",
    "GB",
    "PYTHONPATH=",
    "sh -c",
]
TEXT = st.lists(st.sampled_from(TELLING) | st.text(max_size=3), max_size=12).map("".join)
ATOMS = st.none() | st.booleans() | st.integers() | st.just(10**400) | st.floats() | TEXT
JSON = st.recursive(
    ATOMS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3), max_leaves=6
)


def nearly(info):
    """Mostly of the right shape, so that it gets as far as each value's own validation."""
    match info:
        case inspect.StructType():
            fields = {field.encode_name: nearly(field.type) for field in info.fields}
            required = {field.encode_name: fields[field.encode_name] for field in info.fields if field.required}
            some = st.lists(st.sampled_from(sorted(fields)), max_size=3)
            return some.flatmap(lambda keys: st.fixed_dictionaries(required | {key: fields[key] for key in keys}))
        case inspect.UnionType():
            return st.one_of(*map(nearly, info.types))
        case inspect.ListType():
            return st.lists(nearly(info.item_type), max_size=3)
        case inspect.DictType():
            return st.dictionaries(st.just("a") | TEXT, nearly(info.value_type), max_size=2)
        case inspect.LiteralType():
            return st.sampled_from(info.values)
        case inspect.StrType():
            return st.sampled_from(["a", "b", "a" * 40, "2026-01-01T00:00:00Z"]) | TEXT
    return ATOMS


@pytest.mark.parametrize("kind", [Config, Plan, Escape, Rule])
@fuzz
@given(data=st.data())
def test_documents(kind, data):
    table = data.draw(nearly(inspect.type_info(kind)) | JSON)
    try:
        found = document.convert(document.parse_json(json.dumps(table).encode()), kind)
    except document.Invalid:
        return
    assert document.convert(msgspec.to_builtins(found), kind) == found
    if kind is Plan:
        with suppress(UsageError):
            planfile.load(table, Config())
    elif kind is not Config:
        assert list(store.parse({store.path_of(found): store.text(found)})[kind is Rule].values()) == [found]


@fuzz
@given(TEXT.map(str.encode) | st.binary())
def test_bytes(data):
    for parse in (document.parse_toml, document.parse_json):
        with suppress(document.Invalid):
            parse(data)
    assert b"a secret" not in Redactor({"TOKEN": "a secret"}).redact(data + b"a secret" + data)


@fuzz
@given(TEXT | st.integers() | st.floats())
@example("9" * 400)
def test_durations_and_sizes(text):
    for parse in (values.seconds, values.size_in_bytes):
        with suppress(ValueError):
            assert 0 < parse(text) < 1e18


@fuzz
@given(TEXT, st.from_regex(r"[a-z*?\[\]!#é]{1,8}(/[a-z*?\[\]!#é]{1,8})?", fullmatch=True))
def test_after_any_accepted_pattern_the_last_word_on_a_path_counts(pattern, path):
    try:
        values.validate_patterns("key", [pattern])
    except ValueError:
        return
    assert values.matcher([pattern, values.literal(path)])(path)
    assert not values.matcher([pattern, f"!{values.literal(path)}"])(path)


@fuzz
@given(TEXT, st.lists(TEXT, min_size=1, max_size=4))
def test_the_words_of_a_command(script, words):
    operators = {word for word in words if not word.strip("();<>|&`")}
    assert set(words) - operators <= set(commands.words(shlex.join(words)))
    assert {"make", "make check"} <= set(commands.parts(f"make && {script}; make check"))


@fuzz
@given(st.lists(st.tuples(st.from_regex(r"t[a-z]{1,5}\.x", fullmatch=True), st.sampled_from(["&&", "||", ";", "|"]))))
def test_the_programs_of_a_chain_of_commands(steps):
    script = "".join(f"CI=1 ./{program} -v file {joint} " for program, joint in steps) + "sh last"
    assert list(commands.programs(script)) == [*(program for program, _ in steps), "sh", "last"]


@fuzz
@given(TEXT, st.dictionaries(TEXT, JSON, max_size=3))
def test_the_result_at_the_end_of_a_message(prose, result):
    said = results.from_message(f"{prose}\n```json\n{json.dumps(result, indent=1)}\n```", str)
    assert said == json.loads(json.dumps(result), parse_constant=str)
    assert results.from_message(f"{json.dumps(result)}\n{prose} and so on", str) == {}


@fuzz
@given(TEXT)
def test_lines_of_code_and_output(text):
    assert terms.in_line(f"unit_price({text})")[0] == "unit_price"
    plain = text.replace("\x1b", "")
    assert without_escapes(f"\x1b[1;31m{plain}\x1b]8;;file:x\x07{plain}\x1b[0m") == plain * 2
    assert "/usr/lib/" not in without_paths(f"{text} /usr/lib/x")
    assert fix.Blame("fixes", "abcdef1", None) in fix.blamed_by(f"{text}\n\nFixes: abcdef1\n")


SIDES = st.lists(st.sampled_from([b"a\n", b"b\r\n", b"<<<<< c\n", b"====\n", b"\n"]), max_size=3).map(b"".join)


@fuzz
@given(SIDES, SIDES, SIDES, SIDES)
def test_conflict_markers(around, ours, base, theirs):
    marked = b"%b<<<<<<< x\n%b||||||| y\n%b=======\n%b>>>>>>> z\n%b" % (around, ours, base, theirs, around)
    assert combine._keep_rewrites(marked) in (around + ours + around, *[None] * (ours != theirs))


FRAGMENTS = [
    *("import a", "def f():", "class A:", "@b", "x = {", "{", "}", "},", ")", "(", '"a": 1', '"b": {', "a:", "b = 1"),
    *("[a]", "[[a]]", "- a", "# a", "===", "---", "```", "fn f() {", "#[a]", "func f() {}", "const (", "// a", "a;"),
    *("it('a', () => {", "});", "import a.B;", "class A {", "void f() {}", "export", "\r", "é", ""),
]


@fuzz
@given(
    path=st.sampled_from(
        ["a.py", "a.ts", "a.go", "a.rs", "A.java", "a.json", "a.yml", "a.toml", "a.md", "a.rst", "go.mod"]
    ),
    rows=st.lists(st.tuples(st.sampled_from(["", "", "  "]), st.sampled_from(FRAGMENTS)), max_size=6),
)
def test_units_put_together_are_the_file(path, rows):
    text = "".join(f"{indentation}{fragment}\n" for indentation, fragment in rows)
    with suppress(Unreadable):
        assert unit.read(path, text).text == text


@pytest.fixture(scope="module")
def git(tmp_path_factory):
    subprocess.run(["git", "init", "-q", "--bare", folder := tmp_path_factory.mktemp("fuzz")], check=True)
    return Git(folder, env={"GIT_CONFIG_GLOBAL": os.devnull})


@settings(fuzz, max_examples=fuzz.max_examples // 3)
@given(
    name=TEXT.map(lambda text: "f" + text.replace("/", "").replace("\0", "")[:40]),
    added=st.lists(
        st.sampled_from(["x", "-- a/x", "++ b/y", "@@ -1 +1 @@", "diff --git a b", "\\ No newline"]),
        min_size=1,
        max_size=4,
    ),
)
def test_diffs_of_any_name_and_content(git, name, added):
    blob = git.text("hash-object", "-w", "--stdin", input="\n".join([*added, ""]).encode())
    old, new = git.text("mktree"), git.text("mktree", "-z", input=os.fsencode(f"100644 blob {blob}\t{name}\0"))
    assert [(hunk.path, hunk.added) for hunk in diffs.hunks(git, old, new)] == [(name, added)]
    patches = [(patch.path, list(patch.changed_lines())) for patch in diffs.between(git, old, new)]
    assert patches == [(name, [f"+{line}\n".encode() for line in added])]


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini", "opencode", "pi"])
@fuzz
@given(dice=st.randoms(), value=JSON)
def test_an_agents_stream_with_one_value_changed(tmp_path_factory, agent, dice, value):
    tape = Path(__file__).parents[1] / "agents" / f"tapes/{agent}-landing.jsonl"
    events, folder = json.loads(tape.read_text().splitlines()[0])["stream"], tmp_path_factory.getbasetemp()
    holder, key = dice.choice(list(places(events)))
    holder[key] = value
    adapter = ADAPTERS[agent](Call([agent], [], None, None, None, False, [], None, folder, folder, {}))
    stream = Stream(adapter, Tally(None, None), Limits(1, None, None, None, {"tokens": 1e9}), None, str, strict=True)
    stream.feed("".join(f"{json.dumps(event)}\n" for event in events).encode())
    assert msgspec.json.decode(encode(stream.usage), type=type(stream.usage)) == stream.usage
