"""Workers that are asked for an opinion: reviewers, judges, councils and planners."""

import json

import plans
import pytest
from harness import FAILED, LANDED, UNIT, finish, runs
from ledgers import declare, missed_copy

from gitloop.workers.council import majority

pytestmark = pytest.mark.slow

PASS, FAIL = {"verdict": "pass", "risks": ["Slow"]}, {"verdict": "fail", "findings": ["Say please"]}


def answering(name, *answers, before=""):
    """A worker that keeps its briefs, and gives these answers in turn. The last repeats."""
    texts = [answer if isinstance(answer, str) else json.dumps(answer) for answer in answers]
    cases = "".join(f"{'*' if n == len(texts) else n}) echo '{text}';; " for n, text in enumerate(texts, 1))
    script = f"""echo >> ~/{name}; n=$(wc -l < ~/{name}); cat > ~/{name}.$n
{before}
case $n in {cases}esac > "$GITLOOP_RESULT"
"""
    return f"[workers.{name}]\nrun = {json.dumps(script)}\n"


def heard(repo, name, number=1):
    return repo.read(f"../home/{name}.{number}")


def asked(repo, name):
    return runs(repo.path.parent / "home" / name)


def test_a_reviewer_sees_everything_and_changes_nothing(repo):
    vandal = "echo x > server.py; git commit -qam Mine; git loop land fix"
    repo.configure(
        'reviewer = "critic"\n' + UNIT + answering("critic", FAIL, PASS, before=vandal), {"doc.md": "maxItems"}
    )
    bad, task = missed_copy(repo)
    declare(task, bad, "review", "--lesson", "Two copies")
    task.commit({"b.txt": "BROKEN"})
    assert repo.land("fix", "--review").verdict == FAILED
    assert not asked(repo, "critic")
    task.commit({"b.txt": None}, "Mend the limit")
    ran = repo.land("fix", "--review")
    assert ran.verdict == ("rejected", "review-failed", 1)
    assert "Say please" in ran.result["output"]
    for part in ("Mend the limit", "+const maxItems = 20;", "unit: passed", "open: doc.md", "Two copies"):
        assert part in heard(repo, "critic")
    assert repo.land("fix", "--review").verdict == LANDED
    assert "MAX_ITEMS" in repo.read("server.py")
    landing = repo.loop("show", "fix").data["receipt"]
    assert landing["review"]["commit"] == landing["head"]
    assert declare(repo.task("next", {"c.txt": ""}), "main", "flagged")["risks"] == ["Slow"]


@pytest.mark.parametrize(
    ("answer", "before"),
    [("", ""), ("pass", ""), ({"verdict": "ok"}, ""), ({"verdict": ["pass"]}, ""), (PASS, "trap 'exit 1' 0")],
)
def test_an_unreadable_verdict_is_never_a_pass(repo, answer, before):
    tip = repo.configure(UNIT + answering("critic", answer, before=f'cat "$GITLOOP_BRIEF"; {before}'))
    repo.branch("work", {"a.txt": json.dumps(PASS)})
    assert repo.land("work", "--reviewer", "critic").verdict == ("deferred", "review-error", 3)
    assert repo.rev() == tip


def test_a_verdict_holds_only_for_the_commit_that_it_saw(repo):
    repo.configure(UNIT + answering("critic", PASS))
    task = repo.task("work", {"a.txt": "1"})
    repo.write({"a.txt": "in the way"})
    for times, change in ((1, None), (1, None), (2, {"a.txt": "2"})):
        if change:
            task.commit(change)
        assert repo.land("work", "--reviewer", "critic").result["code"] == "checkout-busy"
        assert asked(repo, "critic") == times


def test_findings_go_back_for_two_cycles_and_bind_a_person_too(repo):
    repo.configure(UNIT + answering("critic", FAIL, FAIL, FAIL, FAIL, "?", PASS))
    ran = repo.loop("run", plans.plan(repo, plans.task("a", reviewer="critic", prompt="Ask nicely"), repairs=0))
    (task,) = ran.data["tasks"]
    assert (task["code"], task["attempts"]) == ("review-failed", 3)
    assert "Say please" in plans.brief(repo, "a", 2)
    assert "Ask nicely" in heard(repo, "critic")
    assert repo.land(task["name"]).result["code"] == "review-failed"
    assert repo.loop("resume").code == "review-error"
    assert repo.loop("resume").data["tasks"][0]["attempts"] == 4
    assert repo.receipts()[0]["review"]["risks"] == ["Slow"]


CONTENDERS = {"broken": "echo BROKEN > a.txt", "long": "seq 9 > a.txt", "short": "seq 2 > a.txt", "idle": "true"}


@pytest.mark.parametrize(
    ("judge", "winner"),
    [(None, "short"), ({"winner": 1}, "long"), ({"winner": "long"}, "long"), ({"winner": "broken"}, "short")],
)
def test_the_best_contender_that_passes_lands_and_the_losers_are_saved(repo, judge, winner):
    workers = "".join(f'[workers.{name}]\nrun = "{run}"\n' for name, run in CONTENDERS.items())
    repo.configure(UNIT + workers + answering("wise", judge))
    ran = repo.loop(
        "run", plans.plan(repo, {"id": "a", "compete": list(CONTENDERS)} | ({"judge": "wise"} if judge else {}))
    )
    (receipt,) = repo.receipts()
    contenders = receipt["contest"]["contenders"]
    assert ran.status == 0
    assert receipt["worker"]["name"] == winner
    assert not repo.tasks()
    assert [each["eligible"] for each in contenders] == [False, True, True, False]
    assert len(repo.read("a.txt").split()) == {"short": 2, "long": 9}[winner]
    assert not judge or ("+9" in heard(repo, "wise") and "BROKEN" not in heard(repo, "wise"))
    assert repo.at(repo.loop("restore", contenders[0]["name"]).data["path"]).read("a.txt") == "BROKEN\n"


def test_when_nobody_passes_each_is_told_its_own_failure(repo):
    script = "n=$GITLOOP_ATTEMPT; cat > ~/NAME.$n; if [ $n = 1 ]; then echo BROKEN NAME; else echo NAME; fi > a.txt"
    repo.configure(
        UNIT + "".join(f'[workers.{name}]\nrun = "{script.replace("NAME", name)}"\n' for name in ("one", "two"))
    )
    assert repo.loop("run", plans.plan(repo, {"id": "a", "compete": ["one", "two"]})).status == 0
    assert "BROKEN two" in heard(repo, "two", 2)
    assert "BROKEN one" not in heard(repo, "two", 2)
    assert repo.read("a.txt") == "one\n"


@pytest.mark.parametrize(
    ("votes", "winner"),
    [(["a", "a", "b"], "a"), (["a", "a", "b", "c"], None), (["a", None], None), ([None, None, "a"], None)],
)
def test_a_majority_is_strict(votes, winner):
    assert majority(votes) == winner


def test_a_council_deliberates_and_its_receipt_cites_each_answer(repo):
    yes, no = {"answer": "It is quick", "vote": "Yes."}, {"answer": "It is risky", "vote": "no"}
    members = answering("a", yes) + answering("b", no, yes, no) + answering("c", "", before="exit 1")
    repo.configure(UNIT + members + answering("wise", {"answer": "Wait a week"}))
    ran = repo.loop("council", "Use $(it)?", "--member", "a,b", "--member", "c", "--rounds", "2", "--synthesis", "vote")
    assert (ran.status, ran.data["decision"]) == (0, "yes")
    assert "It is quick" in heard(repo, "b", 2)
    assert "It is quick" not in heard(repo, "b")
    assert "Use $(it)?" in heard(repo, "b")
    cites = repo.loop("show", ran.data["receipt"]).data["receipt"]["cites"]
    assert len(cites) == 6
    assert {(c["id"], c["digest"]) for c in cites} == {(r["id"], r["digest"]) for r in repo.receipts("answer")}
    assert repo.loop("show", "main").code == "no-receipt"

    assert repo.loop("council", "?", "--member", "a,b", "--synthesis", "vote").code == "no-majority"
    assert repo.loop("council", "?", "--member", "a,b", "--judge", "wise").data["decision"] == "Wait a week"
    assert "It is risky" in heard(repo, "wise")
    assert "It is risky" in repo.text("council", "?", "--member", "a,b").out
    for bad in (["a"], ["a,b", "--rounds", "4"], ["a,nobody"], ["a,b", "--synthesis", "judge"], ["a,a,a,a,a,a"]):
        assert repo.loop("council", "?", "--member", *bad).status == 2


def test_a_council_can_be_the_reviewer(repo):
    members = answering("a", PASS) + answering("b", FAIL) + answering("c", "?", PASS)
    repo.configure(f'{UNIT}{members}[councils.panel]\nmembers = ["a", "b", "c"]\n')
    repo.branch("work", {"a.txt": "1"})
    assert repo.land("work", "--reviewer", "panel").result["code"] == "review-failed"
    ran = repo.land("work", "--reviewer", "panel")
    assert ran.verdict == LANDED
    assert ran.result["review"]["risks"] == ["Slow", "Say please"]


def test_a_written_plan_is_validated_and_waits_for_approval(repo):
    drafts = [
        {"task": [{"id": "a", "needs": ["nope"]}]},
        {"task": [{"id": "a", "approved": ["**"]}]},
        {"plan": {"task": [{"id": "a", "prompt": "Do"}]}},
    ]
    repo.configure(UNIT + answering("planner", *drafts) + '[workers.w]\nrun = "date +%N > a.txt"\n')
    goal = ("run", "--goal", "Add a", "--planner", "planner", "--worker", "w")
    ran = repo.loop(*goal)
    assert (ran.status, ran.code, ran.data["plan"]["goal"]) == (1, "plan-unapproved", "Add a")
    assert not repo.refs()
    assert 'it needs "nope"' in heard(repo, "planner", 2)
    assert "for a person" in heard(repo, "planner", 3)
    repo.sh(ran.json["next"][0])
    assert repo.has("a.txt")
    assert repo.loop(*goal, "--yes").data["state"] == "done"
    assert repo.loop("run", "--goal", "Add a", "--worker", "w").code == "bad-plan"


def test_a_worker_reorders_the_suspects_but_adds_none(repo):
    old = repo.commit({"a.py": "one = 1\ntwo = 2\n"})
    new = repo.commit({"a.py": "one = 1\ntwo = 3\n"})
    repo.configure(UNIT + answering("wise", {"ranking": ["f" * 40, old[:9]], "reason": "It set the base"}, "?"))
    repo.write({"a.py": "one = 1\ntwo = 4\n"})
    first, second = repo.loop("escape", "suspects", "--worker", "wise").data["suspects"]
    assert (first["commit"], second["commit"]) == (old, new)
    assert "It set the base" in first["evidence"][0]["text"]
    ran = repo.loop("escape", "suspects", "--worker", "wise")
    assert ran.data["suspects"][0]["commit"] == new
    assert "no ranking" in ran.json["warnings"][-1]


def test_init_finds_agents_without_starting_them_and_writes_agents_md(repo):
    repo.write({"../bin/pi": "#!/bin/sh\ntouch ~/started\n", "CLAUDE.md": b"\xef\xbb\xbf# Ours\r\ncaf\xc3\xa9"})
    repo.sh("ln -s CLAUDE.md AGENTS.md")
    repo.env["PATH"] = f"{repo.path.parent}/bin:{repo.env['PATH']}"
    assert "pi" in repo.loop("init", "--agents").data["agents"]
    assert "pi" in repo.text("doctor").out
    text = (repo.path / "CLAUDE.md").read_bytes()
    assert text.startswith(b"\xef\xbb\xbf# Ours\r\ncaf\xc3\xa9\r\n\r\n")
    assert text.count(b"\n") == text.count(b"\r\n")
    assert all(word in text for word in (b"loop start", b"loop check", b"loop land", b"loop escape"))
    repo.sh(repo.loop("init", "--agents").json["next"][0])
    assert (repo.path / "CLAUDE.md").read_bytes() == text
    assert "CLAUDE.md" in repo.files()
    assert not repo.has("../home/started")


def test_a_failed_review_outranks_an_older_pass_and_is_not_dropped_in_silence(repo):
    repo.configure(UNIT + answering("critic", PASS, FAIL))
    repo.task("work", {"a.txt": "1"})
    repo.write({"a.txt": "in the way"})
    assert "--reviewer critic" in repo.land("work", "--reviewer", "critic").json["next"][-1]
    assert "--reviewer critic" in repo.tasks()["work"]["next"]
    repo.write({"a.txt": None})
    for options in (["--no-cache"], []):
        assert repo.land("work", "--reviewer", "critic", *options).result["code"] == "review-failed"
    ran = repo.land("work")
    assert "critic had failed" in ran.json["warnings"][0]
    assert repo.receipts()[0]["review"]["verdict"] == "fail"


def test_a_contest_can_be_watched_and_asks_for_approval_if_all_are_held(repo):
    repo.configure('protect = ["a.txt"]\n' + UNIT + '[workers.w]\nrun = "echo hello; date > a.txt"\n')
    runner = repo.spawn("run", plans.plan(repo, {"id": "a", "compete": ["w", "w"]}))
    assert plans.until(repo, a="waiting")["tasks"][0]["attempts"] == 1
    assert repo.loop("tail", "a").data["lines"] == ["1 w: hello", "2 w: hello"]
    repo.loop("approve")
    assert finish(runner).status == 0
    assert not repo.tasks()


def test_a_review_needs_a_reviewer(repo):
    repo.branch("cart", {"cart.txt": "x"})
    ran = repo.land("cart", "--review")
    assert (ran.status, "--reviewer NAME" in ran.json["error"]["message"]) == (2, True)
