"""A worker that goes around the gate is noticed, and nobody else's commit is held against it."""

import plans
import pytest
from harness import finish
from plans import entry, plan, task

pytestmark = pytest.mark.slow

COMMIT = "echo x > stray.txt; git add stray.txt; git commit -qm Strayed"
IN_MAIN = f"(cd ../../shop; {COMMIT})"


@pytest.mark.parametrize(
    "script",
    [
        IN_MAIN,
        f"{IN_MAIN}; echo x > own.txt",
        f"{IN_MAIN}; exit 75",
        f"{COMMIT}; git -C ../../shop merge -q $(git rev-parse HEAD)",
        f"{COMMIT}; git update-ref refs/heads/main HEAD",
    ],
    ids=["commit", "beside its own work", "and asks for a retry", "merge", "update-ref"],
)
def test_a_worker_that_moves_the_target_fails_and_nothing_is_undone(repo, script):
    ran = repo.loop("run", plan(repo, {"id": "a", "run": script, "allow_empty": "own" in script}))
    failed = entry(ran.data, "a")
    assert (failed["state"], failed["code"], failed["attempts"]) == ("failed", "left-worktree", 1)
    assert f'{repo.rev()[:7]} "Strayed"' in failed["reason"]
    assert repo.show("stray.txt") == "x"


@pytest.mark.parametrize(
    ("script", "said"),
    [("git reset -q --hard HEAD^", "main no longer has"), (f"git switch -qc side; {COMMIT}", "on side")],
    ids=["reset", "another branch"],
)
def test_other_moves_in_the_main_checkout(repo, script, said):
    repo.commit({"second.txt": "x"})
    failed = entry(repo.loop("run", plan(repo, task("a", f"(cd ../../shop; {script})"))).data, "a")
    assert (failed["code"], said in failed["reason"]) == ("left-worktree", True)


def test_it_is_noticed_once_even_after_a_crash(repo):
    running = repo.spawn("run", plan(repo, task("a", f"[ $GITLOOP_ATTEMPT != 1 ] || {IN_MAIN}; {plans.hold()}")))
    plans.holding(repo, "a")
    running.kill()
    finish(running)
    plans.release(repo)
    assert entry(repo.loop("resume").data, "a")["code"] == "left-worktree"
    assert repo.loop("resume").status == 0


def test_a_persons_commit_and_a_landing_are_not_the_workers(repo):
    looks = f"git -C ../../shop log -1; {plans.hold()}"
    tasks = task("a", f"{COMMIT}; {looks}"), {"id": "idle", "run": looks}
    running = repo.spawn("run", plan(repo, *tasks, on_failure="continue"))
    for name in ("a", "idle"):
        plans.holding(repo, name)
    by_hand = repo.commit({"mine.txt": "x"}, "By hand")
    repo.branch("other", {"other.txt": "x"})
    landing = repo.land("other").result["commit"]
    plans.release(repo)
    ran = finish(running)
    idle = entry(ran.data, "idle")
    assert (entry(ran.data, "a")["state"], idle["code"]) == ("done", "no-change")
    assert f'main got {by_hand[:7]} "By hand" without passing the gate, and gitloop can\'t tell who' in idle["reason"]
    assert landing[:7] not in idle["reason"]


def test_no_change_says_what_was_edited_in_the_main_checkout_meanwhile(repo):
    repo.write({"earlier.txt": "x"})
    ran = repo.loop("run", plan(repo, {"id": "a", "run": "echo x >> ../../shop/app.txt"}))
    assert "someone edited app.txt in the main checkout" in entry(ran.data, "a")["reason"]
