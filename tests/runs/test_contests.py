"""Contests in which something goes wrong. tests/gate/test_review.py has the others."""

import json

import pytest
from harness import UNIT
from plans import plan

from gitloop.receipts.record import Contender
from gitloop.runs.state.events import TurnEnd
from gitloop.runs.supervise import contest

pytestmark = pytest.mark.slow

SIGNED_OUT = {"type": "result", "is_error": True, "api_error_status": 401, "result": "Signed out"}


def configure(repo, more="", **scripts):
    repo.write({"../home/agent": f"#!/bin/sh\necho '{json.dumps(SIGNED_OUT)}'\n"})
    agent = f'[workers.out]\nagent = "claude"\nprogram = "{repo.path.parent}/home/agent"\n'
    commands = "".join(f"[workers.{name}]\nrun = {json.dumps(script)}\n" for name, script in scripts.items())
    repo.configure(UNIT + agent + commands + more)


@pytest.mark.parametrize("keys", [{"compete": ["w", "out"]}, {"compete": ["w", "w"], "judge": "out"}])
def test_a_contender_or_judge_that_is_signed_out_stops_the_run(repo, keys):
    configure(repo, w="echo x > a.txt")
    assert repo.loop("run", plan(repo, {"id": "a"} | keys)).code == "auth-failed"
    assert not repo.has("a.txt")


def test_one_contenders_error_leaves_the_others_and_the_winners_words_count(repo):
    repo.commit({"c.txt": ""})
    says = """echo x > a.txt; echo '{"exclude": {"c.txt": "unrelated", "?": "x"}}' > $GITLOOP_RESULT"""
    configure(repo, vandal="echo nonsense > .git", w=says)
    ran = repo.loop("run", plan(repo, {"id": "a", "compete": ["vandal", "w"]}))
    (receipt,) = repo.receipts()
    assert [each["eligible"] for each in receipt["contest"]["contenders"]] == [False, True]
    assert [(each["path"], each["state"]) for each in receipt["surface"]["places"]] == [("c.txt", "excluded")]
    assert any(each.startswith("a: w: ? was not excluded") for each in ran.json["warnings"])


@pytest.mark.parametrize(
    ("kinds", "kind"),
    [(["failed", "deferred"], "deferred"), (["deferred", "rejected"], "rejected"), (["failed", "failed"], "failed")],
)
def test_when_nobody_passes_the_likeliest_way_on_is_taken(kinds, kind):
    contender = Contender("w", "a.1", False, None, None, None, None)
    tried = [contest._Tried(contender, TurnEnd(kind=each), True, False, []) for each in kinds]
    assert contest._nobody(tried).kind == kind


def test_contenders_go_when_a_person_lands_the_task(repo):
    configure(repo, w="touch tried; false")
    assert repo.loop("run", plan(repo, {"id": "a", "compete": ["w", "w"]})).status == 1
    own, first, _ = sorted(repo.tasks())
    repo.at(f"../shop.loop/{own}").commit({"a.txt": "x"})
    assert (repo.land(own).status, repo.tasks()) == (0, {})
    assert repo.at(repo.loop("restore", first).data["path"]).has("tried")
