"""What a run keeps of its plan and its workers' words."""

import json

import plans
from harness import UNIT, finish
from plans import plan, task

SECRET = "hunter2-hunter2-hunter2"


def test_a_plan_is_stored_redacted_and_run_whole(repo):
    work = task("a", f'echo {SECRET} > "$HOME/used"', prompt=f"Log in with {SECRET}")
    assert repo.loop("run", plan(repo, work, goal=f"Use {SECRET}"), SHOP_TOKEN=SECRET).status == 0
    assert repo.read("../home/used").strip() == SECRET
    assert SECRET in plans.brief(repo, "a")
    assert SECRET not in repo.git("cat-file", "--batch-all-objects", "--batch")


def test_a_second_next_leaves_a_live_index_lock(repo):
    runner = repo.spawn("run", plan(repo, {"id": "a", "worker": "manual", "prompt": "Write"}))
    plans.until(repo, a="waiting")
    work = repo.at(repo.loop("next").data["path"])
    work.write({"a.txt": "half"})
    repo.loop("rework", "a")
    plans.until(repo, a="waiting")
    lock = work.path / work.git("rev-parse", "--git-path", "index.lock")
    lock.touch()
    assert repo.loop("next").code == "checkout-busy"
    assert lock.exists()
    lock.unlink()
    assert repo.loop("next").status == 0
    assert work.read("a.txt") == "half"
    repo.loop("halt")
    finish(runner)


def test_a_commit_message_that_repeats_private_text_gives_way_to_the_intent(repo):
    def says(name, message):
        script = f"""echo '{{"commit_message": "{message}"}}' > "$GITLOOP_RESULT" """
        return task(name, script, prompt=f"Add the login page\n\nFor the login page, use {SECRET}")

    tasks = says("a", f"Use {SECRET}"), says("b", "feat: add the login page")
    assert repo.loop("run", plan(repo, *tasks)).status == 0
    assert {"Add the login page", "feat: add the login page"} <= {*repo.git("log", "--format=%s").splitlines()}
    assert SECRET not in repo.git("cat-file", "--batch-all-objects", "--batch")


def test_a_summary_that_repeats_a_note_or_a_contenders_failure_stays_in_the_clone(repo):
    script = "echo BROKEN {} > a.txt; [ $GITLOOP_ATTEMPT = 1 ] || {{ echo x > a.txt; cp ~/result $GITLOOP_RESULT; }}"
    repo.configure(UNIT + f'[workers.w]\nrun = "{script.format("$(cat ~/output)")}"\n')
    output, note = "the output holds private-word-one", "the note holds private-word-two"
    repo.write({"../home/output": output, "../home/result": json.dumps({"summary": f"a.txt:1:BROKEN {output}"})})
    assert repo.loop("run", plan(repo, {"id": "a", "compete": ["w", "w"]})).status == 0
    repo.loop("replan", plan(repo, {"id": "a", "run": "echo y > a.txt; cp ~/result $GITLOOP_RESULT"}))
    repo.loop("rework", "a", "--note", note)
    repo.write({"../home/result": json.dumps({"summary": note})})
    assert repo.loop("resume").status == 0
    assert [each["claimed"] for each in repo.receipts()] == [{"quotes": True}] * 2
    assert repo.show("a.txt") == "y"
