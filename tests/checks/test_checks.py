import hashlib
import os
import pty
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from harness import FAILED, GITLOOP, LANDED, finish, is_running, runs, wait_for
from ledgers import opened

from gitloop.checks.run import log, shared_hooks
from gitloop.checks.run.copies import Copies

PASSED = ("passed", None, 0)
ERROR = ("deferred", "check-error", 3)


def check(repo, run, extra="", files=None):
    repo.configure(f"[checks.unit]\nrun = '''{run} '''\nretries = 0\n{extra}", files)


def test_a_timeout_fails_the_check_even_if_it_ignores_the_signal(repo):
    check(repo, "test ! -e slow || { trap '' TERM; sleep 300; }", 'timeout = "1s"')
    repo.branch("slow", {"slow": "x"})
    ran = repo.land("slow")
    assert ran.verdict == FAILED
    assert "timed out after 1s" in ran.result["message"]


def test_a_pass_on_retry_is_flaky_and_not_cached(repo, tmp_path):
    repo.configure(f'[checks.unit]\nrun = "echo >> {tmp_path}/runs; test $(( $(wc -l < {tmp_path}/runs) % 2 )) = 0"\n')
    repo.branch("cart", {"cart.txt": "x"})
    assert repo.loop("check", "cart").verdict == PASSED
    assert repo.land("cart").verdict == LANDED
    (result,) = repo.receipts()[0]["checks"]
    assert (result["flaky"], result["attempts"], result["cached"], runs(tmp_path / "runs")) == (True, 2, False, 4)


def test_neither_a_retry_nor_the_next_check_sees_what_a_run_left(repo):
    fixer = "test ! -e bad || test -e fixed || grep -q fixed app.txt || { touch fixed; echo fixed > app.txt; false; }"
    repo.configure(f'[checks.first]\nrun = "touch fixed"\n[checks.second]\nrun = "{fixer}"\n')
    repo.branch("bad", {"bad": "x"})
    assert repo.land("bad").verdict == FAILED


def test_the_cache_key(repo, tmp_path):
    check(repo, f"echo >> {tmp_path}/runs", 'env = ["DB"]\n[worktree]\ncopy = [".env"]')
    repo.branch("cart", {"cart.txt": "x"})

    def ran_again(*args, **env):
        before = runs(tmp_path / "runs")
        assert repo.loop("check", "cart", *args, **env).verdict == PASSED
        return runs(tmp_path / "runs") > before

    assert ran_again()
    assert not ran_again()
    assert ran_again(UNDECLARED="1")
    assert ran_again(DB="other")
    assert ran_again("--no-cache")
    repo.write({".env": "A=1"})
    assert ran_again()
    assert not ran_again()
    assert repo.git("notes", "--ref=gitloop/checks", "list").split()[1::2] == [repo.rev("cart^{tree}")]


def test_a_failure_is_not_cached_and_revokes_an_earlier_pass(repo, tmp_path):
    check(repo, f"test ! -e cart.txt || test ! -e {tmp_path}/down")
    repo.branch("cart", {"cart.txt": "x"})
    assert repo.loop("check", "cart").verdict == PASSED
    (tmp_path / "down").touch()
    assert repo.loop("check", "cart", "--no-cache").verdict == FAILED
    assert repo.land("cart").verdict == FAILED
    (tmp_path / "down").unlink()
    assert repo.land("cart").verdict == LANDED


def test_inputs_keep_a_pass_until_they_or_the_script_change(repo):
    check(repo, "./check.sh", 'inputs = ["src/**"]', {"src/a.txt": "x"})
    changes = [{"one.md": "x"}, {"two.md": "x"}, {"src/b.txt": "x"}, {"check.sh": "#!/bin/sh\n"}]
    for number, change in enumerate(changes):
        repo.branch(f"b{number}", change)
    results = [repo.land(f"b{number}", "--approve").result for number in range(4)]
    assert [result["checks"][0]["cached"] for result in results] == [False, True, False, False]


def test_doctor_names_inputs_that_match_no_file(repo):
    check(repo, "./check.sh", 'inputs = ["srcc/**", "!srcc/docs"]', {"src/a.txt": "x"})
    assert 'no file matches srcc/** in the `inputs` of check "unit"' in repo.text("doctor").out


@pytest.mark.parametrize(
    "config",
    ['run = ["./nothing"]', 'run = "nothing"', 'run = "./app.txt"', 'run = "true"\n[worktree]\nsetup = "false"'],
)
def test_a_check_that_cannot_start_is_no_verdict(repo, config):
    repo.configure(f"[checks.unit]\n{config}\n")
    repo.branch("cart", {"cart.txt": "x"})
    assert repo.land("cart").verdict == ERROR


def test_a_missing_command_that_the_change_brought_is_its_fault(repo):
    check(repo, "./check.sh", files={"check.sh": "#!/bin/sh\nsh app.sh\n", "app.sh": "true\n"})
    repo.branch("typo", {"app.sh": "ture\n"})
    assert repo.land("typo").verdict == FAILED


@pytest.mark.parametrize(
    ("report", "cause"),
    [
        (None, "wrote no report"),
        ("<testsuite><testcase name='a'><failure/></testcase></testsuite>", "failed tests"),
    ],
)
def test_exit_zero_is_not_enough_with_junit(repo, report, cause):
    good = "<testsuite><testcase name='a'/></testsuite>"
    check(repo, "cp source.xml r.xml; true", 'junit = "r.xml"', {"source.xml": good, "r.xml": good})
    repo.branch("cart", {"source.xml": report})
    ran = repo.land("cart")
    assert ran.verdict == FAILED
    assert cause in ran.result["message"]


def test_servers_that_a_check_leaves_are_stopped(repo, tmp_path):
    daemon = f"""
        import os, time
        os.fork() and os._exit(0)
        os.setsid()
        os.fork() and os._exit(0)
        print(os.getpid(), file=open("{tmp_path}/pids", "a"), flush=True)
        time.sleep(300)
    """
    wait = f"until test $(wc -l < {tmp_path}/pids) = 2; do sleep 0.2; done"
    check(
        repo,
        f"sleep 300 & echo $! >> {tmp_path}/pids; env -i {sys.executable} daemon.py; {wait}",
        files={"daemon.py": daemon},
    )
    repo.branch("cart", {"cart.txt": "x"})
    assert repo.land("cart").verdict == LANDED
    assert [is_running(pid) for pid in (tmp_path / "pids").read_text().split()] == [False, False]


def test_a_check_does_not_outlive_a_killed_gitloop(repo, tmp_path):
    check(repo, f"echo $$ > {tmp_path}/pid; sleep 300")
    repo.branch("cart", {"cart.txt": "x"})
    lander = repo.spawn("land", "cart")
    wait_for(lambda: runs(tmp_path / "pid"))
    lander.kill()
    finish(lander)
    wait_for(lambda: not is_running((tmp_path / "pid").read_text()))


@pytest.mark.slow
def test_gigabytes_of_output_take_little_memory_and_disk(repo):
    check(repo, "echo START; test ! -e loud || { yes 0123456789abcdef | head -c 2200000000; echo END; false; }")
    repo.branch("loud", {"loud": "x"})
    lander, peak = repo.spawn("land", "loud"), 0
    while lander.poll() is None:
        peak = max(peak, psutil.Process(lander.pid).memory_info().rss)
        time.sleep(0.05)
    ran = finish(lander)
    log = Path(ran.result["log"]).read_bytes()
    assert ran.verdict == FAILED
    assert ran.result["output"].endswith("END")
    assert log.startswith(b"START")
    assert b"left out" in log
    assert len(log) < 20 << 20
    assert peak < 300 << 20
    assert hashlib.sha256(log).hexdigest() == ran.result["checks"][0]["output_digest"]


def test_a_log_keeps_the_start_and_the_end_of_much_output(repo):
    check(repo, "echo START; test ! -e loud || { yes 0123456789abcdef | head -c 24000000; echo END; false; }")
    repo.branch("loud", {"loud": "x"})
    ran = repo.land("loud")
    log = Path(ran.result["log"]).read_bytes()
    assert (log[:5], b"left out" in log, ran.result["output"][-3:]) == (b"START", True, "END")
    assert len(log) < 20 << 20


def test_secrets_and_paths_are_never_stored(repo):
    secrets = ["from-the-environment", "from-the-copied-file", "ghp_" + "a1B2" * 9]
    check(
        repo,
        "echo $API_TOKEN $PLAIN; cat .env; echo $SHAPED; pwd; echo $HOME/x; test ! -e bad",
        '[worktree]\ncopy = [".env"]',
    )
    repo.write({".env": f'\ufeffexport DB="{secrets[1]}"  # ours\r\n'})
    repo.branch("bad", {"bad": "x"})
    repo.task("good", {"good": "x"}, "--intent", f"Rotate {secrets[2]}")
    ran = repo.land("bad", "good", API_TOKEN=secrets[0], SHAPED=secrets[2], PLAIN="harmless-value")
    objects = repo.git("cat-file", "--batch-all-objects", "--batch")
    logs = "".join(path.read_text() for path in repo.path.glob(".git/gitloop/logs/*"))
    kept = "".join(path.read_text() for path in repo.path.glob(".git/gitloop-private/*"))
    for stored in (kept, logs, ran.out):
        assert "[redacted] harmless-value" in stored
        assert not any(secret in stored for secret in secrets)
    assert not any(text in objects for text in (*secrets, "harmless-value"))
    assert str(repo.path.parent) not in objects


def test_live_progress_on_a_terminal(repo, tmp_path):
    check(repo, f"printf 'step \\033]0;title\\007one\\n'; until test -e {tmp_path}/go; do sleep 0.05; done")
    repo.branch("cart", {"cart.txt": "x"})
    screen, terminal = pty.openpty()
    env, shown = repo.env | {"TERM": "xterm", "COLUMNS": "100"}, b""
    with subprocess.Popen([GITLOOP, "land", "cart"], cwd=repo.path, env=env, stderr=terminal, stdout=terminal):
        os.close(terminal)
        while b"step one" not in shown and len(shown) < 30_000:
            shown += os.read(screen, 4096)
        (tmp_path / "go").touch()
    os.close(screen)
    assert b"unit on main + cart" in shown
    assert b"step one" in shown
    assert b"title" not in shown


def test_the_gate_holds_nothing_from_the_last_candidate(repo):
    litter = "mkdir -p build/ro empty && touch build/ro/x stale.log && chmod a-w build/ro && git init -q .gitloop"
    hide = "git update-index --skip-worktree app.txt && echo hidden > app.txt"
    clean = 'test -z "$(ls -d build empty stale.log .gitloop/.git 2>/dev/null)" && grep -q line app.txt'
    check(repo, f"{clean} && {litter} && if test -e a; then {hide}; fi")
    for name in "ab":
        repo.branch(name, {name: "x"})
    assert "it changed tracked files: app.txt" in repo.land("a").result["message"]
    assert repo.land("b").verdict == LANDED


def test_a_check_that_wrecks_the_gate_does_not_stop_the_next(repo):
    check(repo, "test ! -e a || test -e b || rm -rf .git app.txt; test ! -e b || git diff --quiet HEAD")
    for name in "ab":
        repo.branch(name, {name: "x"})
    assert repo.land("a", "b").status == 0


def test_stale_bytecode_does_not_pass_a_broken_change(repo):
    same_second = "touch -t 202001010000 shop.py; python -c 'import shop; assert shop.OK'"
    check(
        repo,
        same_second,
        f'[worktree]\nsetup = """{same_second}"""\nsetup_inputs = []\nkeep = ["*"]',
        {"shop.py": "OK = 1\n"},
    )
    repo.branch("good", {"good": "x"})
    repo.branch("bad", {"shop.py": "OK = 0\n"})
    assert [repo.land(name).result["code"] for name in ("good", "bad")] == [None, "check-failed"]


def test_setup_is_reused_until_its_inputs_or_its_output_change(repo, tmp_path):
    setup = f"echo >> {tmp_path}/setups; mkdir deps; cp lock deps/lib"
    run = "cmp lock deps/lib && test ! -e deps/litter && touch deps/litter && mkdir -p build && echo >> build/n"
    extra = f'[worktree]\nsetup = "{setup}"\nsetup_inputs = ["lock"]\nkeep = ["build/"]'
    check(repo, run + " && if test -e spoil; then echo spoilt > deps/lib; fi", extra, {"lock": "1"})
    counts = []
    for name, change in {
        "a": {"a": ""},
        "b": {"b": ""},
        "c": {"lock": "2"},
        "d": {"spoil": ""},
        "e": {"e": ""},
    }.items():
        repo.branch(name, change)
        assert repo.land(name).verdict == LANDED
        counts.append(runs(tmp_path / "setups"))
    assert counts == [1, 1, 2, 2, 3]
    assert runs(tmp_path / "shop.loop/_gate-0/build/n") == 5


def test_setup_without_inputs_runs_for_every_tree(repo):
    check(repo, "! grep BROKEN built", '[worktree]\nsetup = "cp app.txt built"')
    repo.branch("good", {"good": "x"})
    repo.branch("bad", {"app.txt": "BROKEN"})
    assert [repo.land(name).result["code"] for name in ("good", "bad")] == [None, "check-failed"]


def test_a_folder_of_the_checkout_on_path_is_the_candidates(repo):
    check(repo, "tool", files={"bin/tool": "#!/bin/sh\n"})
    repo.branch("broken", {"bin/tool": "#!/bin/sh\nexit 1\n"})
    assert repo.land("broken", PATH=f"{repo.path}/bin:{repo.env['PATH']}").verdict == FAILED


def test_a_check_cannot_land_on_its_own_repository(repo):
    check(repo, "gitloop land cart; test $? = 2")
    repo.branch("cart", {"cart.txt": "x"})
    assert repo.land("cart").verdict == LANDED


def test_a_command_that_the_locale_cannot_encode(repo):
    repo.configure('[checks.unit]\nrun = "echo caf\u00e9"\n')
    repo.branch("any", {"a.txt": "x"})
    ran = repo.sh("LC_ALL=C PYTHONUTF8=0 PYTHONCOERCECLOCALE=0 gitloop land any --json", check=False)
    assert (ran.status, ran.json["next"]) == (3, ["export PYTHONUTF8=1"])
    repo.sh("LC_ALL=C PYTHONUTF8=1 gitloop land any")


def test_a_line_of_the_cache_that_cannot_be_read_costs_only_a_run(repo):
    repo.branch("cart", {"cart.txt": "x"})
    repo.git("notes", "--ref=gitloop/checks", "add", "-m", "not JSON", "cart^{tree}")
    assert [repo.loop("check", "cart").result["checks"][0]["cached"] for _ in range(2)] == [False, True]


def test_a_repository_that_a_check_made_in_a_tracked_folder_is_gone_for_the_next(repo):
    repo.configure('[checks.unit]\nrun = "test ! -e src/.git && git init -q src"\nretries = 0\n', {"src/a": ""})
    repo.branch("cart", {"cart.txt": "x"})
    assert [repo.loop("check", "cart", "--no-cache").status for _ in range(2)] == [0, 0]


def test_the_oldest_logs_go_first(repo):
    folder = log.new_path(opened(repo), "first").parent
    old = [folder / f"20200101-{number:06}-unit.log" for number in range(502)]
    for path in old:
        path.touch()
    log.new_path(opened(repo), "next")
    assert sorted(folder.iterdir()) == old[2:]


def test_a_copy_never_replaces_the_worktrees_own_file_and_no_link_dangles(tmp_path, repo):
    repo.write({".env": "main's", "build/real": "content", "../tree/.env": "own"})
    (repo.path / "link").symlink_to("build/real")
    Copies(repo.path, [".env", "link"]).into(tmp_path / "tree")
    assert [(tmp_path / "tree" / name).read_text() for name in (".env", "link")] == ["own", "content"]


def test_hooks_that_setup_replaces_come_back_as_they_were(repo):
    hooks = repo.path / ".git/hooks"
    (hooks / "pre-push").symlink_to("../../check.sh")
    repo.git("config", "core.hooksPath", "mine")
    with shared_hooks.left_as_they_were(opened(repo)):
        repo.sh("rm .git/hooks/pre-push && git config core.hooksPath theirs")
    assert ((hooks / "pre-push").readlink().name, repo.git("config", "core.hooksPath")) == ("check.sh", "mine")


def test_a_gate_that_someone_has_put_on_a_branch_is_used_and_the_branch_stays(repo):
    repo.branch("cart", {"cart.txt": "x"})
    repo.branch("bad", {"bad.txt": "BROKEN"})
    repo.loop("check", "cart")
    gate = repo.at("../shop.loop/_gate-0")
    gate.git("switch", "-qc", "mine")
    mine = repo.rev("mine")
    assert (repo.loop("check", "bad").result["code"], repo.rev("mine")) == ("check-failed", mine)
