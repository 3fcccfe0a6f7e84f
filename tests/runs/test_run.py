import json
import os
import pty
import subprocess
import sys

import pytest
from harness import CONFIG, GITLOOP, SMOKE, UNIT, finish, is_running, wait_for
from plans import brief, current, entry, hold, holding, plan, ran, release, states, task

pytestmark = pytest.mark.slow


def run(repo, *tasks, jobs=4, **settings):
    return repo.loop("run", plan(repo, *tasks, **settings), "-j", jobs)


def ending(result, name="a"):
    found = entry(result.data, name)
    return found["state"], found["code"], found["attempts"], result.status


def test_a_plan_runs_to_a_green_target_and_leaves_nothing(repo):
    diamond = [task("a"), task("b", "test -e a.txt || exit 1", needs=["a"]), task("c", needs=["a"])]
    result = run(repo, *diamond, task("d", "cat b.txt c.txt || exit 1", needs=["b", "c"], prompt="Join them"))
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
        sleep 300 & echo $! > "$HOME/server"
    """
    repo.configure(UNIT + '[workers.fixer]\nrun = "./fix.sh"\n', {"fix.sh": script})
    assert repo.loop("run", "-m", "Say $(hello)", "--worker", "fixer").status == 0
    assert (repo.read("mine.txt"), repo.read("left.txt")) == ("task 1 1\n", "left\n")
    assert repo.receipts()[0]["worker"]["name"] == "fixer"
    assert not is_running(repo.read("../home/server"))


def test_a_task_starts_when_its_needs_have_landed_not_when_its_level_has(repo):
    tasks = [task("slow", hold()), task("quick"), task("next", 'touch "$HOME/go"', needs=["quick"])]
    assert run(repo, *tasks, jobs=2).status == 0


def test_tasks_whose_writes_overlap_take_turns(repo):
    append = 'mkdir -p src && mkdir "$HOME/in" && sleep 0.3 && echo $GITLOOP_TASK >> src/all && rmdir "$HOME/in"'
    tasks = [{"id": name, "run": append, "writes": [pattern]} for name, pattern in (("a", "src/**"), ("b", "src/all"))]
    result = run(repo, *tasks)
    assert [each["attempts"] for each in result.data["tasks"]] == [1, 1]
    assert repo.read("src/all") == "a\nb\n"


def test_the_order_with_one_job(repo):
    tasks = [task("small", complexity="trivial"), task("big", complexity="complex"), task("sync", upstream_sync=True)]
    tasks += [task("chain"), task("tail", needs=["chain"], complexity="complex"), task("base", foundation=True)]
    assert run(repo, *tasks, jobs=1).status == 0
    assert ran(repo) == ["base", "sync", "chain", "big", "tail", "small"]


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


def test_a_large_brief_warns_and_an_oversized_one_is_refused(repo):
    big = f"""{sys.executable} -c 'print("{{\\"summary\\": \\"%s\\"}}" % ("x " * 300_000))' > "$GITLOOP_RESULT" """
    fits_alone = "word " * 103_000
    result = run(repo, task("a", big, prompt="word " * 20_000), task("b", needs=["a"], prompt=fits_alone))
    assert "brief is large" in result.json["warnings"][0]
    assert ending(result, "b") == ("failed", "brief-too-large", 0, 1)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"run": "true"}, ("failed", "no-change", 1, 1)),
        ({"run": "true", "allow_empty": True}, ("done", None, 1, 0)),
        ({"run": "true", "allow_empty": True, "checks": ["false"]}, ("failed", "check-failed", 2, 1)),
        ({"run": "touch x; exit 3"}, ("failed", "worker-failed", 1, 1)),
        ({"run": ["no-such-program"]}, ("failed", "worker-failed", 1, 1)),
        ({"run": "touch x", "checks": ["./not-made"]}, ("failed", "check-failed", 2, 1)),
        ({"run": "touch x y", "writes": ["x"]}, ("failed", "outside-writes", 2, 1)),
        ({"run": "mkdir -p sub; touch sub/x", "writes": ["x"]}, ("failed", "outside-writes", 2, 1)),
        ({"run": "git init -q sub; touch sub/x"}, ("failed", "uncommitted", 2, 1)),
        ({"run": 'rm -rf "$PWD"'}, ("failed", "worker-failed", 1, 1)),
        ({"run": "echo BROKEN $GITLOOP_ATTEMPT > x.txt"}, ("failed", "check-failed", 3, 1)),
        ({"run": "touch x", "red_first": True, "checks": ["true"]}, ("failed", "not-red", 0, 1)),
        ({"run": "touch x", "red_first": True, "checks": ["test -e x"]}, ("done", None, 1, 0)),
        ({"run": "echo '# x' >> check.sh"}, ("failed", "protected-path", 1, 1)),
        ({"run": "echo '# x' >> check.sh", "approved": ["check.sh"]}, ("done", None, 1, 0)),
        (
            {"run": f"echo '# x' | tee -a check.sh {CONFIG}", "approved": ["check.sh"]},
            ("failed", "protected-path", 1, 1),
        ),
        ({"run": "echo > accept.sh", "checks": ["./accept.sh"]}, ("failed", "protected-path", 1, 1)),
        ({"run": "git checkout -q -b elsewhere && touch x"}, ("done", None, 1, 0)),
    ],
    ids=lambda value: json.dumps(value)[:60],
)
def test_verification_is_gitloops_own(repo, keys, expected):
    tip = repo.commit({"accept.sh": "#!/bin/sh\nexit 1\n"})
    result = run(repo, {"id": "a"} | keys, approval="never")
    assert ending(result) == expected
    assert sorted(each["attempt"] for each in repo.receipts() + repo.receipts("judgement")) == [
        *range(1, expected[2] + 1)
    ]
    assert expected[0] == "done" or (repo.rev() == tip and entry(result.data, "a")["next"])


def test_land_false_keeps_a_checked_branch(repo):
    tip, result = repo.rev(), run(repo, task("a", land=False))
    assert ending(result) == ("done", None, 1, 0)
    assert repo.rev() == tip
    repo.sh(entry(result.data, "a")["next"][0])
    assert repo.has("a.txt")


def test_a_worker_cannot_land_or_steer(repo):
    tries = 'for c in land approve rollback "run -m x" "skip a" resume; do gitloop $c --json >> "$HOME/said"; done'
    assert (
        run(repo, task("a", f"touch x && git add x && git commit -qm x; {tries}; gitloop check || exit 1")).status == 0
    )
    assert [json.loads(line)["error"]["code"] for line in repo.read("../home/said").splitlines()] == [
        "worker-forbidden"
    ] * 6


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
    tasks = [task("a", 'test -e "$HOME/go" || exit 1'), task("b", needs=["a"]), task("c", needs=["b"]), task("free")]
    result = repo.text("run", plan(repo, *tasks, on_failure="continue"), "-j", 1)
    assert result.status == 1
    assert "c: skipped (need-unfinished): it needs b" in result.out
    assert repo.has("free.txt")
    release(repo)
    assert repo.loop("resume").status == 0
    assert ran(repo) == ["a", "free", "a", "b", "c"]


@pytest.mark.parametrize(
    ("keys", "code"),
    [
        ({"run": "while :; do echo busy; sleep 0.1; done", "timeout": "0.5s"}, "timeout"),
        ({"run": "sleep 300", "budget": {"time": "0.5s"}}, "timeout"),
        ({"run": "sleep 0.7; touch x; test $GITLOOP_ATTEMPT = 2 || exit 75", "budget": {"time": "1s"}}, "timeout"),
        ({"run": "echo once; sleep 300", "stall": "0.5s"}, "stalled"),
        (
            {
                "run": "python -c 'import time; x = b\"x\" * 300_000_000; time.sleep(300)'; true",
                "budget": {"memory": "100MB"},
            },
            "memory",
        ),
        ({"run": "for n in $(seq 15); do echo $n > n; sleep 0.2; done", "stall": "2s"}, None),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_limits(repo, keys, code):
    assert ending(run(repo, {"id": "a"} | keys))[:2] == ("failed" if code else "done", code)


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
    wait_for(lambda: entry(current(repo), "b")["line"])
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
