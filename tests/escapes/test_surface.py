import plans
import pytest
from harness import LANDED, UNIT
from ledgers import ESCAPES, RULES, escape, landed, noted, record, rule

pytestmark = pytest.mark.slow

OPEN = ("rejected", "surface-unclassified", 1)


def states(ran):
    return {place["path"]: place["state"] for place in ran.data["places"]}


def test_the_audit_finds_names_and_strings_and_goes_into_the_receipt(repo):
    common = {f"lib/{number}.py": "shared_helper()\n" for number in range(16)}
    others = {
        "ui/a b.js": "getPrice()\n",
        "ui/é.js": "say('Out of stock')\n",
        "near.py": "getPrices\n",
        "q.txt": "a.*(b",
    }
    repo.commit({"core.py": 'def getPrice():\n    return shared_helper("Out of stock")\n'} | common | others)
    task = repo.start("work")
    task.write({"core.py": 'def unitPrice():\n    return shared_helper("Sold out")\n'})
    ran = task.loop("surface")
    assert states(ran) == {"ui/a b.js": "open", "ui/é.js": "open"}
    assert ran.data["dropped"] == ["shared_helper"]
    assert not ran.data["confirmed"]
    assert not ran.data["blocking"]

    assert states(task.loop("surface", "query", "a.*(b", "--axis", "shared-state"))["q.txt"] == "open"
    for bad in (
        ("query", "a\nb"),
        ("query", "x", "--axis", "up"),
        ("exclude", "nope", "--reason", "x"),
        ("exclude", "q.txt"),
    ):
        assert task.loop("surface", *bad).status == 2
    task.at("ui").loop("surface", "exclude", "a b.js", "--reason", "another price")
    task.commit({"q.txt": "a.*(b again"})
    assert repo.land("work").verdict == LANDED
    assert not repo.refs("refs/gitloop/surface")
    audit = repo.receipts()[0]["surface"]
    assert audit["confirmed"]
    assert audit["queries"] == [{"axis": "shared-state", "text": "a.*(b"}]
    assert [(place["path"], place["state"], place["reason"]) for place in audit["places"]] == [
        ("q.txt", "changed", None),
        ("ui/a b.js", "excluded", "another price"),
        ("ui/é.js", "open", None),
    ]
    repo.loop("rollback")
    assert states(repo.loop("surface", "--branch", "work"))["ui/a b.js"] == "excluded"


def test_the_config_can_require_it(repo):
    repo.configure('surface = "require"\n' + UNIT, {"a.py": "LIMIT = 1\n", "b/c.py": "LIMIT\n"})
    repo.branch("plain", {"a.py": "LIMIT = 2\n"})
    ran = repo.land("plain")
    assert ran.verdict == OPEN
    assert ran.result["files"] == ["b/c.py"]
    assert "b/c.py" in repo.sh(ran.json["next"][0]).out
    repo.loop("surface", "exclude", "b", "--branch", "plain", "--reason", "only reads it")
    assert repo.land("plain").verdict == LANDED


def test_a_rule_needs_each_trigger_list_and_its_places_settled(repo):
    trigger, expand = (
        {"paths": ["api/**"], "tokens": ["route(.*", "$(x)"]},
        {"paths": ["spec.yml"], "queries": ["[api]"]},
    )
    story = record("e1", summary="Forgot the spec [api]")
    repo.commit({f"{RULES}/r1.json": rule("r1", trigger, expand, escape="e1"), f"{ESCAPES}/e1.json": story})
    repo.commit({"spec.yml": "", "plain.txt": "a p i"})
    landed(repo, "path-only", {"api/a.py": "route(x)\n", f"{ESCAPES}/e2.json": record("e2", summary="route(.*")})

    task = repo.task("both", {"api/b.py": "route(.*\n"})
    repo.commit({"later.txt": "the [api] again"})
    ran = repo.land("both")
    assert ran.verdict == OPEN
    assert ran.result["files"] == ["later.txt", "spec.yml"]
    assert "rule r1, from escape e1" in ran.result["message"]
    assert "Forgot the spec" in ran.result["message"]
    assert task.loop("surface").data["blocking"] == ["later.txt", "spec.yml"]
    task.loop("surface", "exclude", "later.txt", "--reason", "prose")
    task.commit({"spec.yml": "b"})
    assert repo.land("both").verdict == LANDED
    (use,) = repo.loop("escape", "report").data["rules"]
    assert (use["fires"], use["hits"], use["stops"], use["retire"]) == (1, 1, 1, None)

    repo.branch("removal", {"api/b.py": None})
    assert repo.land("removal").verdict == OPEN
    repo.branch("sly", {"api/b.py": None, f"{RULES}/r1.json": None})
    assert repo.land("sly").verdict == ("held", "protected-path", 1)
    assert repo.land("sly", "--approve").verdict == LANDED


def test_no_exclude_means_changed(repo):
    task = repo.task("work", {"a.txt": "1"})
    task.loop("surface", "exclude", "app.txt", "--reason", "before the rule came")
    repo.commit({f"{RULES}/r.json": rule("r", {"paths": ["a.txt"]}, {"paths": ["app.txt"]}, no_exclude=True)})
    assert repo.land("work").verdict == OPEN
    assert task.loop("surface", "include", "app.txt", "--reason", "fine").code == "no-exclude"
    task.commit({"app.txt": "changed"})
    assert repo.land("work").verdict == LANDED


def test_a_plain_merge_is_only_warned(repo):
    repo.commit({f"{RULES}/r.json": rule("r", {"paths": ["a.txt"]}, {"paths": ["app.txt"]})})
    repo.loop("init")
    origin = repo.rev()
    head = repo.branch("work", {"a.txt": "1"} | escape("e", origin, "review"))
    assert "would have refused this: app.txt must be" in repo.sh("git merge work").err
    assert repo.rev() == head
    assert [each["id"] for each in noted(repo, origin)] == ["e"]


def test_workers_are_told_the_rules_and_lessons_and_can_answer_them(repo):
    of = repo.rev()
    lesson = {"origin": "escape", "of": of, "label": "scenario"}
    repo.commit(
        {
            "a.txt": "",
            "far.md": "",
            f"{RULES}/near.json": rule("near", {"paths": ["a.txt"]}, {"paths": ["app.txt"]}),
            f"{RULES}/far.json": rule("far", {"paths": ["far.md"]}, {"paths": ["app.txt"]}),
            f"{ESCAPES}/1.json": record("1", paths=["a.txt"], lesson="Mind leap years", **lesson),
            f"{ESCAPES}/2.json": record("2", paths=["far.md"], lesson="Mind the gap", **lesson),
        }
    )
    answers = f"""case $GITLOOP_ATTEMPT in
        2) git loop escape declare --of {of} --label review;;
        3) git loop surface exclude app.txt --reason unrelated;; esac"""
    assert repo.loop("run", plans.plan(repo, plans.task("a", answers, writes=["a.txt"], fix=True))).status == 0
    first = plans.brief(repo, "a")
    assert "(rule near)" in first
    assert "Mind leap years" in first
    assert "escape declare" in first
    assert "(rule far)" not in first
    assert "Mind the gap" not in first
    assert "escape-unproven" in plans.brief(repo, "a", 2)
    assert "surface-unclassified" in plans.brief(repo, "a", 3)


def test_a_new_branch_does_not_inherit_its_namesakes_answers(repo):
    repo.commit({f"{RULES}/r.json": rule("r", {"paths": ["a.txt"]}, {"paths": ["app.txt"]})})
    repo.branch("wip", {"a.txt": "1"})
    repo.loop("surface", "--branch", "wip", "exclude", "app.txt", "--reason", "unrelated")
    assert repo.loop("check", "wip").status == 0
    repo.git("branch", "-D", "wip")
    repo.branch("wip", {"a.txt": "2"})
    assert repo.land("wip").verdict == OPEN
