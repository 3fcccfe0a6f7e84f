import json
import os
import pty
import re
import subprocess

import pytest
from harness import CONFIG, GITLOOP, SMOKE, UNIT, finish, is_running
from ledgers import missed_copy
from plans import brief, current, entry, hold, holding, plan, ran, release, states, task, watch

pytestmark = pytest.mark.slow


def run(repo, *tasks, jobs=4, **settings):
    return repo.loop("run", plan(repo, *tasks, **settings), "-j", jobs)


def ending(result, name="a"):
    found = entry(result.data, name)
    return found["state"], found["code"], found["attempts"], result.status


def test_a_plan_runs_to_a_green_target_and_leaves_nothing(repo):
    # c ends only once b has begun, so b can't be waiting for all that began with a.
    first = [task("a"), task("b", 'touch "$HOME/go"; test -e a.txt || exit 1', needs=["a"]), task("c", hold())]
    result = run(repo, *first, task("d", "cat b.txt c.txt || exit 1", needs=["b", "c"], prompt="Join them"))
    assert result.status == 0
    assert set(states(result.data).values()) == {"done"}
    receipts = {receipt["run"]["task"]: receipt for receipt in repo.receipts()}
    assert {each["id"]: each["commit"] for each in result.data["tasks"]} == {
        k: r["commit"] for k, r in receipts.items()
    }
    assert (receipts["d"]["name"], receipts["d"]["intent"]) == (f"{result.data['run']}-d", "Join them")
    assert repo.refs() == [f"refs/gitloop/runs/{result.data['run']}"]
    assert repo.refs("refs/heads") == ["refs/heads/main"]
    assert [path.name for path in repo.path.parent.glob("shop.loop/[!_]*")] == []
    assert repo.has("d.txt")
    assert repo.loop("status").data["runs"] == []
    assert repo.loop("resume").status == 0
    assert len(ran(repo)) == 4


def test_the_worker_protocol(repo):
    script = """#!/bin/sh
        cmp - "$GITLOOP_BRIEF" && grep -q 'Say $(hello)' "$GITLOOP_BRIEF" || exit 1
        echo "$GITLOOP_TASK $GITLOOP_ATTEMPT $((GITLOOP_PORT > 1024))" > mine.txt
        git add mine.txt && git commit -qm "Its own commit" && echo left > left.txt
        ls -ld "$(dirname "$GITLOOP_BRIEF")" > "$HOME/mode"
        sleep 300 & echo $! > "$HOME/server"
    """
    repo.configure(UNIT + '[workers.fixer]\nrun = "./fix.sh"\n', {"fix.sh": script})
    assert repo.loop("run", "-m", "Say $(hello)", "--worker", "fixer").status == 0
    assert (repo.read("mine.txt"), repo.read("left.txt")) == ("task 1 1\n", "left\n")
    assert repo.receipts()[0]["worker"]["name"] == "fixer"
    assert not is_running(repo.read("../home/server"))
    assert repo.read("../home/mode").startswith("drwx------")


def test_tasks_whose_writes_overlap_take_turns(repo):
    append = 'mkdir -p src && mkdir "$HOME/in" && sleep 0.3 && echo $GITLOOP_TASK >> src/all && rmdir "$HOME/in"'
    tasks = [{"id": name, "run": append, "writes": [pattern]} for name, pattern in (("a", "src/**"), ("b", "src/all"))]
    result = run(repo, *tasks)
    assert [each["attempts"] for each in result.data["tasks"]] == [1, 1]
    assert repo.read("src/all") == "a\nb\n"


def declare(**result):
    return f"echo '{json.dumps(result)}' > \"$GITLOOP_RESULT\""


def test_a_brief_holds_the_contracts_of_all_ancestors(repo):
    result = run(
        repo,
        task("a", declare(summary="Added price", contract={"exports": ["price"]}, risks=["slow"], extra=1)),
        task("b", 'echo "{oops" > "$GITLOOP_RESULT"', needs=["a"]),
        task("other", declare(contract={"exports": ["unrelated"]})),
        task("c", needs=["b"], prompt="Use the price", writes=["c.txt"], checks=["test -e c.txt"]),
        goal="A shop",
    )
    text = brief(repo, "c")
    assert all(
        part in text
        for part in ("A shop", "Use the price", "- c.txt", "./check.sh", "test -e c.txt", '"price"', "b.txt")
    )
    assert "unrelated" not in text
    assert "result file was ignored" in result.json["warnings"][0]
    receipt = next(each for each in repo.receipts() if each["run"]["task"] == "a")
    assert receipt["claimed"] == {"summary": "Added price", "contract": {"exports": ["price"]}, "risks": ["slow"]}
    assert receipt["contract"]["files"] == {"a.txt": repo.rev("main:a.txt")}


def test_an_altered_contract_is_refused(repo):
    first = run(repo, task("a", declare(contract={"exports": ["price"]})), task("b", "exit 1", needs=["a"]))
    commit = entry(first.data, "a")["commit"]
    notes = "git notes --ref=gitloop/receipts"
    repo.sh(f"{notes} show {commit} | sed s/price/prize/ | {notes} add -f -F - {commit}")
    assert ending(repo.loop("resume"), "b") == ("failed", "bad-contract", 1, 1)


def test_a_long_summary_is_cut_a_large_brief_warns_and_an_oversized_one_is_refused(repo):
    (repo.path.parent / "home/long").write_text(json.dumps({"summary": "é" * 300_000}, ensure_ascii=False))
    long = task("a", 'cp ~/long "$GITLOOP_RESULT"', prompt="word " * 20_000)
    fits_alone = task("c", needs=["a"], prompt="word " * 103_000)
    result = run(repo, long, task("b", "exit 1", needs=["a"]), fits_alone, on_failure="continue")
    assert "brief is large" in result.json["warnings"][0]
    assert "has all of it]" in brief(repo, "b")
    assert ending(result, "c") == ("failed", "brief-too-large", 0, 1)


def endings(repo, cases, jobs=1):
    """Of one run with a task for each case: its code and its attempts. Each attempt has left a receipt."""
    tasks = [{"id": name} | keys for name, (keys, _) in cases.items()]
    found = run(repo, *tasks, jobs=jobs, approval="never", on_failure="continue").data["tasks"]
    receipts = repo.receipts() + repo.receipts("judgement")
    for each in found:
        numbers = sorted(receipt["attempt"] for receipt in receipts if receipt["run"]["task"] == each["id"])
        assert numbers == [*range(1, each["attempts"] + 1)]
        assert (each["state"], bool(each["next"])) == (("failed", True) if each["code"] else ("done", False))
    return {each["id"]: (each["code"], each["attempts"]) for each in found}


def expected(cases):
    return {name: ending for name, (_, ending) in cases.items()}


FAILING = {
    "idle": ({"run": "true"}, ("no-change", 1)),
    "empty": ({"run": "true", "allow_empty": True, "checks": ["false"]}, ("check-failed", 2)),
    "exit": ({"run": "touch x; exit 3"}, ("worker-failed", 1)),
    "missing": ({"run": ["no-such-program"]}, ("worker-failed", 1)),
    "unmade": ({"run": "touch x", "checks": ["./not-made"]}, ("check-failed", 2)),
    "below": ({"run": "mkdir -p sub; touch x sub/x", "writes": ["x"]}, ("outside-writes", 2)),
    "nested": ({"run": "git init -q sub; touch sub/x"}, ("uncommitted", 2)),
    "gone": ({"run": 'rm -rf "$PWD"'}, ("worker-failed", 1)),
    "broken": ({"run": "echo BROKEN $GITLOOP_ATTEMPT > x.txt"}, ("check-failed", 3)),
    "green": ({"run": "touch x", "red_first": True, "checks": ["true"]}, ("not-red", 0)),
    "judge": ({"run": "echo '# x' >> check.sh"}, ("protected-path", 1)),
    "more": ({"run": f"echo '# x' | tee -a check.sh {CONFIG}", "approved": ["check.sh"]}, ("protected-path", 1)),
    "accept": ({"run": "echo > accept.sh", "checks": ["./accept.sh"]}, ("protected-path", 1)),
}
PASSING = {
    "empty": ({"run": "true", "allow_empty": True}, (None, 1)),
    "red": ({"run": "touch x", "red_first": True, "checks": ["test -e x"]}, (None, 1)),
    "approved": ({"run": "echo '# x' >> check.sh", "approved": ["check.sh"]}, (None, 1)),
    "branch": ({"run": "git checkout -q -b elsewhere && touch y"}, (None, 1)),
    "lock": ({"run": 'touch z "$(git rev-parse --git-dir)/index.lock"'}, (None, 1)),
}


def test_verification_is_gitloops_own(repo):
    tip = repo.commit({"accept.sh": "#!/bin/sh\nexit 1\n"})
    assert endings(repo, FAILING) == expected(FAILING)
    assert repo.rev() == tip


def test_what_passes_it(repo):
    assert endings(repo, PASSING) == expected(PASSING)
    assert {"x", "y", "z"} <= {*repo.files()}


@pytest.mark.parametrize(
    "leaving", ["git checkout -q --detach HEAD^; touch x", "git rebase -q --exec false HEAD^; touch x"]
)
def test_work_beside_its_branch_or_in_a_rebase_neither_lands_nor_replaces_the_branch(repo, leaving):
    tip = repo.rev()
    script = f"touch first; git add first; git commit -qm First; {leaving}"
    failed = entry(run(repo, {"id": "a", "run": script}, repairs=0).data, "a")
    assert (failed["state"], repo.rev()) == ("failed", tip)
    assert repo.git("log", "-1", "--format=%s", f"loop/{failed['name']}") == "First"


def test_a_failed_rollback_stops_the_run(repo):
    smoke = f"test ! -e a.txt || {{ echo edit >> {repo.path}/a.txt; false; }}"
    repo.configure(UNIT + f'[checks.smoke]\nrun = "{smoke}"\nstage = "post-merge"\n')
    result = run(repo, task("a"), task("b"), jobs=1, on_failure="continue")
    assert (result.code, states(result.data)) == ("rollback-failed", {"a": "failed", "b": "pending"})
    assert states(current(repo))["a"] == "failed"


def test_with_loop_remote_a_run_begins_at_what_was_fetched(repo, clone):
    other = clone("other")
    other.commit({"theirs.txt": "x"})
    other.git("push", "-q")
    repo.sh("git config loop.remote origin; git fetch -q")
    assert run(repo, task("a", "test -e theirs.txt || exit 1")).status == 0
    assert repo.rev("main^") == other.rev()


def test_land_false_keeps_a_checked_branch(repo):
    tip, result = repo.rev(), run(repo, task("a", land=False))
    assert ending(result) == ("done", None, 1, 0)
    assert repo.rev() == tip
    repo.sh(entry(result.data, "a")["next"][0])
    assert repo.has("a.txt")


def test_a_worker_cannot_land_or_steer(repo):
    script = "env | grep ^GITLOOP_ > ~/variables; touch x; git add x; git commit -qm x; gitloop check || exit 1"
    name = entry(run(repo, task("a", script, land=False)).data, "a")["name"]
    variables = dict(re.findall(r"^(GITLOOP_\w+)=(.*)", repo.read("../home/variables"), re.MULTILINE))
    worker = repo.at(f"../shop.loop/{name}")
    assert worker.has("a.txt")
    for words in ("land", "approve", "rollback", "run -m x", "skip a", "resume"):
        assert worker.loop(*words.split(), **variables).code == "worker-forbidden"


def as_a_person(repo):
    """Shell that lets a worker's script stand in for someone in the main checkout, whose git leaves no trace."""
    return f"cd {repo.path} && unset GIT_TRACE2_EVENT"


def test_a_repair_sees_the_failure_in_the_same_updated_worktree(repo):
    theirs = f"{as_a_person(repo)}; touch moved; git add .; git commit -qm m"
    first = f"touch scratch.log; echo BROKEN badly > x.txt; {theirs}"
    second = "test -e scratch.log && test -e moved && echo mended > x.txt"
    script = f'cp "$GITLOOP_BRIEF" "$HOME/brief"; if [ $GITLOOP_ATTEMPT = 1 ]; then {first}; else {second}; fi'
    assert ending(run(repo, {"id": "a", "run": script})) == ("done", None, 2, 0)
    assert "x.txt:1:BROKEN badly" in repo.read("../home/brief")
    assert repo.read("x.txt") == "mended\n"


@pytest.mark.parametrize(
    ("repair", "expected"),
    [
        ("echo both > app.txt", ("done", None, 2, 0)),
        ("true", ("failed", "conflict", 2, 1)),
        ("git commit -qam 'With the markers' || true", ("failed", "conflict", 3, 1)),
    ],
)
def test_a_conflict_goes_back_to_the_worker(repo, repair, expected):
    first = f"echo mine > app.txt; ({as_a_person(repo)} && echo theirs > app.txt && git commit -qam Theirs)"
    result = run(repo, task("a", f"if [ $GITLOOP_ATTEMPT = 1 ]; then {first}; else {repair}; exit; fi"))
    assert ending(result) == expected
    assert "- app.txt" in brief(repo, "a", 2)
    assert "<<<" not in repo.read("app.txt")


@pytest.mark.parametrize(("flaw", "attempts"), [("", 1), ("touch x.txt", 2)])
def test_a_conflict_that_can_be_resolved_costs_no_repair_and_leaves_no_markers(repo, flaw, attempts):
    repo.configure(UNIT + "[merge]\nresolve = true\n", {"NEWS.md": "- Begin\n"})
    theirs = f"({as_a_person(repo)} && echo '- Add a menu' >> NEWS.md && git commit -qam Theirs)"
    first = f"echo '- Add a cart' >> NEWS.md; {theirs}; {flaw or 'true'}"
    script = f"if [ $GITLOOP_ATTEMPT = 1 ]; then {first}; else rm x.txt; fi"
    assert ending(run(repo, {"id": "a", "run": script, "writes": ["NEWS.md"]})) == ("done", None, attempts, 0)
    assert repo.read("NEWS.md") == "- Begin\n- Add a menu\n- Add a cart\n"


def test_a_rolled_back_landing_is_repaired_with_its_work_in_place(repo):
    repo.configure(UNIT + SMOKE)
    script = "if [ $GITLOOP_ATTEMPT = 1 ]; then touch feature; echo LATE > late.txt; else rm late.txt || exit 1; fi"
    assert ending(run(repo, task("a", script))) == ("done", None, 2, 0)
    assert repo.has("feature")
    assert not repo.has("late.txt")
    assert "late.txt:1:LATE" in brief(repo, "a", 2)


def test_an_unchanged_repair_of_a_rolled_back_landing_does_not_land_again(repo):
    repo.configure(UNIT + SMOKE)
    assert ending(run(repo, {"id": "a", "run": "echo LATE > late.txt"})) == ("failed", "check-failed", 2, 1)
    assert len(repo.receipts()) == 1


def test_trouble_in_the_environment_is_retried_and_uses_no_repair(repo):
    repo.configure(UNIT + '[worktree]\nsetup = "test -e $HOME/up || { touch $HOME/up; false; }"\n')
    repo.write({"a.txt": "in the way"})
    runner = repo.spawn("run", plan(repo, task("a"), repairs=0))
    assert any("setup-failed" in line for line in iter(runner.stderr.readline, ""))
    assert any("checkout-busy" in line for line in iter(runner.stderr.readline, ""))
    repo.write({"a.txt": None})
    assert ending(finish(runner)) == ("done", None, 1, 0)


def test_stop_cancels_running_workers_and_keeps_their_work(repo):
    slow = task("slow", f"echo half > half.txt; {hold()}")
    failing = task("a", 'until [ -s "$HOME/slow.pid" ]; do sleep 0.02; done; exit 1')
    result = run(repo, slow, failing, task("after", needs=["a"]), task("later", needs=["slow"]))
    assert states(result.data) == {"slow": "cancelled", "a": "failed", "after": "skipped", "later": "pending"}
    assert all(each["reason"] and each["next"] for each in result.data["tasks"])
    assert result.status == 1
    assert not is_running(holding(repo, "slow"))
    assert repo.show("half.txt", f"loop/{result.data['run']}-slow") == "half"


def test_continue_skips_only_the_dependents_and_resume_tries_again(repo):
    tasks = [task("a", 'test -e "$HOME/go" || exit 1'), task("b", needs=["a"]), task("free")]
    result = repo.text("run", plan(repo, *tasks, on_failure="continue"), "-j", 1)
    assert result.status == 1
    assert "b: skipped (need-unfinished): it needs a" in result.out
    assert repo.has("free.txt")
    release(repo)
    assert repo.loop("resume").status == 0
    assert ran(repo) == ["a", "free", "a", "b"]


HUNGRY = "python -c 'import time; x = b\"x\" * 150_000_000; time.sleep(300)'; true"
LIMITED = {
    "busy": ({"run": "while :; do echo busy; sleep 0.1; done", "timeout": "0.5s"}, "timeout"),
    "slow": ({"run": "sleep 300", "budget": {"time": "0.5s"}}, "timeout"),
    "twice": ({"run": "sleep 0.7; touch x; test $GITLOOP_ATTEMPT = 2 || exit 75", "budget": {"time": "1s"}}, "timeout"),
    "silent": ({"run": "echo once; sleep 300", "stall": "0.5s"}, "stalled"),
    "hungry": ({"run": HUNGRY, "budget": {"memory": "100MB"}}, "memory"),
    "writing": ({"run": "for n in $(seq 15); do echo $n > n; sleep 0.2; done", "stall": "2s"}, None),
}


def test_limits(repo):
    assert {name: code for name, (code, _) in endings(repo, LIMITED, jobs=6).items()} == expected(LIMITED)


def test_a_time_budget_that_is_used_up_starts_no_worker_until_a_rework(repo):
    failed = entry(
        run(repo, task("a", "[ $GITLOOP_ATTEMPT != 1 ] || exec sleep 300", budget={"time": "0.5s"})).data, "a"
    )
    again = entry(repo.loop("resume").data, "a")
    assert (failed["code"], again["code"], ran(repo)) == ("timeout", "timeout", ["a"])
    assert "rework gives it a new one" in again["reason"]
    assert repo.text("tail", failed["name"]).err == "The worker of a has printed nothing.\n"


def test_the_runs_budget_halts_it(repo):
    result = run(repo, task("a", hold()), budget={"time": "1s"})
    assert (result.code, states(result.data)) == ("budget", {"a": "cancelled"})
    assert repo.loop("resume").code == "budget"
    assert ran(repo) == ["a"]


def test_status_shows_use_and_an_eta_and_tail_shows_output(repo):
    runner = repo.spawn(
        "run", plan(repo, task("a"), task("b", f"echo $MY_TOKEN hello; {hold()}", needs=["a"])), MY_TOKEN="s3cr3t-value"
    )
    holding(repo, "b")
    watch(repo, lambda seen: entry(seen, "b")["line"])
    shown = current(repo)
    worker = entry(shown, "b")
    assert (worker["phase"], worker["line"], shown["pid"]) == ("working", "[redacted] hello", runner.pid)
    assert worker["memory"] > 0
    assert worker["cpu"] is not None
    assert shown["eta_seconds"] is not None
    assert repo.text("tail", "b").out == "[redacted] hello\n"
    assert "a: landed as" in repo.text("tail").out
    assert "MEMORY" in repo.text("status").out
    assert repo.land(worker["name"]).code == "task-busy"
    follower = repo.spawn("tail", "-f")
    release(repo)
    assert finish(runner).status == 0
    assert "done. 2 done" in finish(follower).data["lines"][-1]


def test_a_terminal_gets_a_live_table(repo):
    screen, terminal = pty.openpty()
    argv, shown = [GITLOOP, "run", plan(repo, task("a", f"echo step one; {hold()}"))], b""
    env = repo.env | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(argv, cwd=repo.path, env=env, stderr=terminal, stdout=subprocess.DEVNULL):
        os.close(terminal)
        while b"step one" not in shown and len(shown) < 20_000:
            shown += os.read(screen, 4096)
        release(repo)
    os.close(screen)
    assert b"PHASE" in shown
    assert b"working" in shown
    assert b"step one" in shown


def test_copies_and_setup_output_stay_out_even_if_the_worker_rewrites_gitignore(repo):
    repo.configure(UNIT + '[worktree]\ncopy = [".env"]\nsetup = "mkdir build && touch build/x"\n')
    repo.write({".env": "TOKEN=sesame-open"})
    assert run(repo, {"id": "a", "run": "echo dist > .gitignore"}).status == 0
    assert list(repo.receipts()[0]["contract"]["files"]) == [".gitignore"]


def test_an_origin_in_a_result_gets_its_rule_and_a_wrong_one_a_warning(repo):
    bad, _ = missed_copy(repo)
    for attempt, of in enumerate(["nowhere", bad], 1):
        repo.write({f"../home/{attempt}": json.dumps({"origin": {"of": of, "label": "surface"}})})
    script = "git checkout loop/fix client.js; cp ~/$GITLOOP_ATTEMPT $GITLOOP_RESULT"
    result = run(repo, {"id": "a", "run": script, "fix": True})
    assert ending(result) == ("done", None, 2, 0)
    assert "the origin that it gave is not recorded" in result.json["warnings"][0]
    assert any(path.startswith(".gitloop/rules/") for path in repo.files())


def test_checks_that_cannot_run_do_not_pass_for_red(repo):
    fails_once_in_a_gate = "test -z $GITLOOP_GATE || test -e ~/up || ! touch ~/up"
    repo.configure(UNIT + f'[worktree]\nsetup = "{fails_once_in_a_gate}"\n')
    assert ending(run(repo, task("a", red_first=True, checks=["true"]))) == ("failed", "not-red", 0, 1)
    assert repo.has("../home/up")


def test_a_file_that_appears_during_the_landing_is_saved(repo):
    repo.configure(UNIT + '[checks.late]\nrun = "cd ../*-a && touch late"\nstage = "post-merge"\n')
    result = run(repo, task("a"))
    name = entry(result.data, "a")["name"]
    assert f"`git loop restore {name}` brings it back" in str(result.json["warnings"])
    assert repo.at(repo.loop("restore", name).data["path"]).has("late")


def test_a_proposal_that_cannot_be_pushed_is_left_to_a_resume(repo, clone):
    result = repo.loop("run", plan(repo, task("a", "mv ../../origin.git ../../away")), "--propose")
    assert (result.status, result.json["next"]) == (3, [f"git loop resume {result.data['run']}"])
