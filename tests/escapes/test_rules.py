"""Which rule is drafted for a missed place, when a rule fires, and whether it is a proof."""

import pytest
from ledgers import history, opened
from msgspec.structs import replace

from gitloop.escapes import learn
from gitloop.escapes.ledger import evidence
from gitloop.escapes.ledger.past import Span
from gitloop.escapes.ledger.record import Escape, Expand, Rule, Trigger
from gitloop.escapes.ledger.store import Ledger
from gitloop.escapes.origin import fix, suspects
from gitloop.escapes.proofs.proof import Prover
from gitloop.escapes.rules import advice, firing, surface

KINDS = 'KINDS = [\n    register("tea"),\n{}]\n\nNOTE = 0\n'


def escape_of(repo, mistake, correction):
    """Commits both. Returns the record, a prover that stands before the fix, and the fix."""
    span = Span(repo.commit(mistake), repo.commit(correction))
    record = Escape(id="e", at="2026-01-01T00:00:00Z", of=span.old, label="surface")
    return evidence.assess(opened(repo), record, None, *span), Prover(opened(repo), "main", span.old), span


@pytest.mark.parametrize(
    ("before", "mistake", "correction", "noise", "stopped", "free"),
    [
        pytest.param(
            {"a.py": "MAX_ITEMS = 10\nPORT = 1\n# the end\n", "[id].js": "let maxItems = 10;\n"},
            {"a.py": "MAX_ITEMS = 20\nPORT = 1\n"},
            {"[id].js": "let maxItems = 20;\n"},
            None,
            [{"a.py": "MAX_ITEMS = 35\nPORT = 1\n"}, {"[id].js": "let maxItems = 7;\n"}],
            [{"a.py": "MAX_ITEMS = 20\nPORT = 2\n"}, {"a.py": "MAX_ITEMS = 5\n", "[id].js": "let maxItems = 5;\n"}],
            id="a copied value",
        ),
        pytest.param(
            {"kinds.py": KINDS.format(""), "labels.yml": "tea: Tea\n", "else.py": "a = 1\n"},
            {"kinds.py": KINDS.format('    register("cake"),\n'), "else.py": "a = 2\n"},
            {"labels.yml": "tea: Tea\ncake: Cake\n"},
            None,
            [{"kinds.py": KINDS.format('    register("pie"),\n')}, {"labels.yml": "tea: Tea\ncake: Cake\npie: Pie\n"}],
            [{"else.py": "a = 3\n"}],
            id="a list and its labels",
        ),
        pytest.param(
            {"kinds.py": KINDS.format(""), "menu.py": 'offer("tea")\n'},
            {"kinds.py": KINDS.format('    register("cake"),\n')},
            {"menu.py": 'offer("tea")\noffer("cake")\n'},
            lambda number: ("kinds.py", KINDS.format("").replace("0", str(20 - number))),
            [
                {"kinds.py": KINDS.format('    register("pie"),\n')},
                {"menu.py": 'offer("tea")\noffer("cake")\noffer("x")\n'},
            ],
            [{"kinds.py": KINDS.format('    register("cake"),\n').replace("0", "99")}],
            id="a list in a busy file",
        ),
        pytest.param(
            {"state.py": 'class S:\n    OPEN = "open"\n\nn = 1\n', "ui.py": 'L = {\n    S.OPEN: "Open",\n}\n'},
            {"state.py": 'class S:\n    OPEN = "open"\n    PAUSED = "paused"\n\nn = 1\n'},
            {"ui.py": 'L = {\n    S.OPEN: "Open",\n    S.PAUSED: "Paused",\n}\n'},
            None,
            [
                {"state.py": 'class S:\n    OPEN = "open"\n    PAUSED = "paused"\n    GONE = "gone"\n\nn = 1\n'},
                {"ui.py": 'L = {\n    S.PAUSED: "Paused",\n}\n'},
            ],
            [{"state.py": 'class S:\n    OPEN = "open"\n    PAUSED = "paused"\n\nn = 2\n'}],
            id="an enum and its table",
        ),
        pytest.param(
            {"plugins/tea.py": "", "registry.py": "import tea\n"},
            {"plugins/cake.py": "def run(): pass\n"},
            {"registry.py": "import tea\nimport cake\n"},
            None,
            [{"plugins/pie.py": "x = 1\n"}],
            [{"plugins/README.md": "x"}, {"plugins/pie.py": "x = 1\n", "registry.py": "import pie\n"}],
            id="a new plugin",
        ),
    ],
)
def test_a_learned_rule_stops_the_same_kind_of_mistake(repo, before, mistake, correction, noise, stopped, free):
    repo.commit(before)
    if noise:
        history(repo, map(noise, range(21)))
    record, prover, span = escape_of(repo, mistake, correction)
    git = prover.repo
    assert "else.py" in mistake or suspects.suspects(git, fix.between(git, *span, []))[0].commit == record.of
    rule = learn.draft(git, prover, record, span, no_exclude=False)
    for change in (*stopped, *free):
        repo.git("reset", "-q", "--hard", span.new)
        audit = surface.if_due(git, span.new, repo.commit(change), [rule], None, required=False)
        assert bool(audit and audit.blocking(required=False)) == (change in stopped), change


def test_a_rule_is_a_proof_if_it_fires_finds_the_place_and_is_quiet(repo):
    history(repo, [("busy.txt", str(number)) for number in range(18)])
    repo.commit({"a.py": "LIMIT = 1\n", "b.js": "limit = 1\n"})
    record, prover, _ = escape_of(repo, {"a.py": "LIMIT = 2\n"}, {"b.js": "limit = 2\n"})
    for paths, expand, fault in (
        (["b.js"], Expand(["b.js"]), f"does not fire on {record.of[:7]}"),
        (["a.py"], Expand(["app.txt"]), "does not find b.js"),
        (["a.py", "busy.txt"], Expand(["b.js"]), "fires on 20 of the last 21 commits, and 30% is the most allowed"),
        (["a.py"], Expand(["b.js"]), ""),
        (["a.py"], Expand([], ["limit"]), ""),
    ):
        assert prover.fault(record, Rule(id="r", trigger=Trigger(paths), expand=expand)) == fault
    lost = replace(record, of="1" * 40)
    assert prover.fault(lost, Rule(id="r")) == "can't be tried, because this clone lacks 1111111"


def test_workers_are_told_first_of_the_rules_that_their_task_speaks_of(repo):
    tip = repo.commit({"a.py": "", "b.py": "", "far.py": ""})
    rules = {name: Rule(id=name, trigger=Trigger([f"{name}.py"])) for name in ("a", "b", "far")}
    told = advice.rules(opened(repo), tip, Ledger({}, rules, {}), lambda path: path != "far.py", "Edit b.py")
    assert [rule.id for rule in told] == ["b", "a"]


@pytest.mark.parametrize(
    ("trigger", "edits", "fires"),
    [
        (Trigger(), {}, False),
        (Trigger(), {"a": b""}, True),
        (Trigger(["api/**"]), {"api/a.py": b"x"}, True),
        (Trigger(["api/**"]), {"b.py": b"x"}, False),
        (Trigger([], ["route(.*"]), {"b.py": b"route(.*\n"}, True),
        (Trigger([], ["route(.*"]), {"b.py": b"route(x)\n"}, False),
        (Trigger(["api/**"], ["$(x)"]), {"api/a.py": b"y"}, False),
        (Trigger(["api/**"], ["$(x)"]), {"b.py": b"$(x)"}, False),
        (Trigger(["api/**"], ["$(x)"]), {"api/a.py": b"y", "b.py": b"$(x)"}, True),
    ],
)
def test_a_rule_fires_if_each_of_its_lists_matches(trigger, edits, fires):
    assert firing.fires(trigger, edits) == fires


def test_a_rule_follows_only_the_files_that_leave_its_patterns():
    rule = Rule(id="r", trigger=Trigger(["api/**"]), expand=Expand(["/spec.yml"]))
    moved = firing.followed(rule, {"api/a": "api/b", "api/c": "web/c", "spec.yml": "doc/spec.yml", "x": "y"})
    assert (moved.trigger.paths, moved.expand.paths) == (["api/**", "/web/c"], ["/spec.yml", "/doc/spec.yml"])


@pytest.mark.parametrize(
    ("trigger", "expand", "sentence"),
    [
        (Trigger(["/a"]), Expand(["/b"]), "A change to a must change or classify b"),
        (Trigger(["/a", "/b"]), Expand(["/b", "/a"]), "A change to any of a, b must change or classify the others"),
        (
            Trigger([], ["X"]),
            Expand([], ["x"]),
            "A change on a line with `X` must change or classify each file that holds `x`",
        ),
    ],
)
def test_a_rule_as_a_sentence(trigger, expand, sentence):
    assert Rule(id="r", trigger=trigger, expand=expand).says == sentence
