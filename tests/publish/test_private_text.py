"""Output, prompts and a plan's commands stay in their clone. Redaction would recognise none of these secrets."""

import json
import shutil

import plans
import pytest
from harness import FAILED, LANDED, ROLLED_BACK, UNIT, finish, wait_for
from plans import entry, plan, task

from gitloop.receipts.record import digest_of

pytestmark = pytest.mark.slow

SECRET = "aHVudGVyMi1odW50ZXIy"
NOTES = "refs/notes/gitloop/receipts"
LOUD = """[checks.unit]\nrun = "cat ~/secret; ./check.sh"\nretries = 0
[checks.smoke]\nrun = "cat ~/secret; ! grep -r --include='*.txt' LATE ."\nstage = "post-merge"\n"""


@pytest.fixture
def repo(repo):
    repo.write({"../home/secret": f"{SECRET}\n"})
    repo.configure(LOUD)
    return repo


def is_in_git(folder):
    """In any object, and so in whatever a push could send."""
    return SECRET in folder.git("cat-file", "--batch-all-objects", "--batch")


def with_keys(repo, needs):
    needs("ssh-keygen")
    repo.sh("for k in mine other; do ssh-keygen -q -t ed25519 -N '' -f ~/$k; echo $k $(cat ~/$k.pub) > ../$k; done")
    repo.sh("git config gpg.format ssh && git config user.signingkey ~/mine")


def test_output_is_shown_here_and_signed_receipts_verify_elsewhere(repo, clone, needs):
    with_keys(repo, needs)
    start = repo.rev()
    for name, text in {"good": "x", "bad": "BROKEN", "late": "LATE", "proposed": "x", "alone": "BROKEN too"}.items():
        repo.task(name, {f"{name}.txt": text})
    ran = repo.land("good", "bad", "--push")
    rejected = next(each for each in ran.data["results"] if each["name"] == "bad")
    assert SECRET in rejected["output"]
    assert repo.land("late", "--push").verdict == ROLLED_BACK
    assert repo.loop("propose", "proposed").status == repo.land("alone", "--detach").status == 0
    wait_for(lambda: SECRET in repo.loop("status").out)
    assert repo.loop("sync").status == 0
    shutil.rmtree(repo.path / ".git/gitloop/logs")
    for name in (rejected["receipt"], "good"):
        assert SECRET in repo.loop("show", name).data["receipt"]["checks"][0]["tail"]
    assert not is_in_git(repo)
    other = clone("second")
    assert (
        other.loop("sync").status == other.loop("verify", f"{start}..main", "--allowed-signers", "../mine").status == 0
    )
    assert other.loop("show", rejected["receipt"]).data["receipt"]["code"] == "check-failed"


def test_a_plan_stays_out_of_git_and_runs_whole_after_a_crash(repo):
    accept = f"echo {SECRET} | tee -a ~/used; grep -q 3 a.txt"
    work = task("a", f": {SECRET}; {plans.hold()}", prompt=f"Log in\nwith {SECRET}", checks=[accept])
    running = repo.spawn("run", plan(repo, work, goal=f"A shop\nfor {SECRET}"))
    plans.holding(repo, "a")
    running.kill()
    finish(running)
    plans.release(repo)
    repo.loop("status")
    shutil.rmtree(repo.path / ".git/gitloop")
    assert repo.loop("resume").status == repo.loop("rework", "a", "--note", SECRET).status == 0
    assert set(repo.read("../home/used").split()) == {SECRET}
    assert f"```\n{SECRET}\n```" in plans.brief(repo, "a", 3)
    assert repo.receipts()[0]["intent"] == "Log in"
    assert not is_in_git(repo)


def test_a_plan_that_is_lost_is_asked_for_and_its_checks_are_not_skipped(repo):
    path = plan(repo, task("a", checks=["test -e ~/mended"]), repairs=0)
    name = entry(repo.loop("run", path).data, "a")["name"]
    shutil.rmtree(repo.path / ".git/gitloop-private")
    repo.write({"../home/mended": ""})
    assert repo.land(name).verdict == ("deferred", "plan-missing", 3)
    assert entry(repo.loop("resume").data, "a")["code"] == "plan-missing"
    assert repo.loop("replan", path).status == repo.loop("resume").status == 0


def test_what_workers_and_reviewers_repeat_stays_here(repo):
    def says(**result):
        return f"echo '{json.dumps(result)}' | sed s/IT/$(cat ~/secret)/ > $GITLOOP_RESULT"

    critic = says(verdict="pass", risks=["It prints IT"])
    parrot = "[workers.parrot]\nrun = 'cat ~/secret'\n"
    repo.configure(f"{LOUD}[workers.critic]\nrun = {json.dumps(critic)}\n{parrot}")
    quoting = task("a", says(summary="Used IT", risks=["IT"]), prompt=f"Log in\nwith {SECRET}", reviewer="critic")
    assert repo.loop("run", plan(repo, quoting, task("b", says(summary="Made a cart"), needs=["a"]))).status == 0
    assert f"Used {SECRET}" in plans.brief(repo, "b")
    assert {each["claimed"].get("summary") for each in repo.receipts()} == {None, "Made a cart"}
    fix = repo.task("fix", {"a.txt": "mended"})
    assert fix.loop("escape", "declare", "--of", "main^", "--label", "flagged", "--lesson", "Look").status == 0
    fix.commit({})
    asked = repo.loop("council", f"Is {SECRET} safe?", "--member", "parrot,critic")
    assert SECRET in repo.loop("show", asked.data["receipt"]).out
    assert not is_in_git(repo)


def test_what_is_kept_for_a_record_goes_with_it(repo):
    repo.task("cart", {"cart.txt": "x"})
    for _ in range(3):
        repo.loop("check", "cart")
    assert repo.land("cart").verdict == LANDED
    kinds = sorted(json.loads(path.read_text())["kind"] for path in repo.path.glob(".git/gitloop-private/*.json"))
    assert kinds == ["landing", "pass", "post-merge"]


def test_an_isolated_worker_cannot_read_what_is_kept(repo, needs):
    needs("bwrap")
    script = 'cat "$(git rev-parse --git-common-dir)"/gitloop-private/* > seen; echo end >> seen'
    assert repo.loop("run", plan(repo, {"id": "a", "run": script}), "--isolation", "sandbox").status == 0
    assert repo.read("seen") == "end\n"


def as_0_2_0_wrote_it(repo, key):
    """The receipts on main, with the output in them, and signed with that."""
    records = []
    for line in repo.git("notes", "--ref", NOTES, "show", "main").splitlines():
        record = json.loads(line)
        record["checks"][0]["tail"] = SECRET
        signing = f"git -c user.signingkey=~/{key} commit-tree -S $(git mktree < /dev/null)"
        signature = repo.sh(f"git cat-file commit $({signing} -m 'gitloop receipt {digest_of(record)}')").out
        records.append(record | {"signature": signature})
    repo.renote("main", *records)


@pytest.mark.parametrize("how", ["sync", "land"])
def test_older_receipts_open_whole_and_are_sent_without_their_output(repo, clone, needs, how):
    with_keys(repo, needs)
    start = repo.rev()
    for name, key in (("theirs", "other"), ("mine", "mine")):
        repo.branch(name, {name: "x"})
        repo.land(name)
        as_0_2_0_wrote_it(repo, key)
    repo.git("notes", "--ref", NOTES, "add", "-m", f'{{"tail":"{SECRET}', start)
    if how == "land":
        repo.branch("new", {"new": "x"})
        assert repo.land("new", "--push").verdict == LANDED
    else:
        repo.git("push", "-q", "origin", "main")
        assert repo.loop("sync").data["receipts"] == {"received": 0, "sent": 4, "unsent": 1}
    assert repo.loop("sync").data["receipts"] == {"received": 0, "sent": 0, "unsent": 1}
    assert not is_in_git(repo.at("../origin.git"))
    shown = repo.loop("show", "mine").data
    assert (shown["receipt"]["checks"][0]["tail"], shown["intact"], len(shown["related"])) == (SECRET, True, 1)
    other = clone("second")
    assert other.loop("sync").status == other.loop("verify", f"{start}..main").status == 0
    gaps = other.loop("verify", f"{start}..main", "--allowed-signers", "../mine").data["gaps"]
    assert [(gap["code"], "theirs" in gap["subject"]) for gap in gaps] == [("unsigned", True)]


def test_a_line_that_was_removed_is_not_sent_with_the_notes_history(repo, clone):
    repo.branch("bad", {"bad.txt": "BROKEN"})
    repo.git("notes", "--ref", NOTES, "add", "-m", SECRET, "main")
    repo.git("notes", "--ref", NOTES, "remove", "main")
    repo.configure(UNIT)
    assert repo.land("bad").verdict == FAILED
    assert repo.loop("sync").data["receipts"]["sent"] == 1
    assert not is_in_git(repo.at("../origin.git"))


def test_only_the_user_can_read_the_logs(repo):
    (repo.path / ".git/gitloop/logs").mkdir(parents=True)
    repo.task("cart", {"cart.txt": "BROKEN"})
    log = repo.land("cart").result["log"]
    assert repo.at(log).path.parent.stat().st_mode & 0o077 == 0
