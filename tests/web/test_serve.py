import json
import shutil
import signal
import socket

import plans
import psutil
import pytest
from harness import CHECK, UNIT, finish, is_running, wait_for
from ledgers import receipt_on
from msgspec import to_builtins
from plans import hold, holding, release, task, until
from serving import Server

CONTROLS = ("run", "halt", "pause", "resume", "approve", "reject", "replan", "rework", "approval")
PAGES = ("/", "/status", "/ledger", "/landings", "/runs", "/app.js", "/app.css")


def test_only_the_token_and_its_own_address_get_an_answer(repo):
    server = Server.start(repo)
    (listening,) = [each for each in psutil.Process(server.process.pid).net_connections() if each.status == "LISTEN"]
    token = repo.path / ".git/gitloop/serve/token"
    assert listening.laddr.ip == "127.0.0.1"
    assert token.stat().st_mode & 0o777 == 0o600
    assert token.read_text() == server.token
    for method, path in [*(("GET", page) for page in (*PAGES, "/no")), *(("POST", f"/{name}") for name in CONTROLS)]:
        for wrong in (None, "Bearer é", f"Bearer {server.token}x"):
            assert server.ask(method, path, Authorization=wrong).status == 401
        for foreign in ({"Host": f"example.com:{server.port}"}, {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}):
            assert server.ask(method, path, **foreign).status == 403
    assert [server.get(page).status for page in PAGES] == [200] * len(PAGES)
    assert [server.get(page).status for page in ("/no", "/runs/a/b", "/landings/%00", f"/{server.token}")] == [404] * 4

    assert server.get(f"/?token={server.token}", Authorization=None).status == 303
    as_browser = {"Authorization": None, "Cookie": server.headers["Set-Cookie"].partition(";")[0]}
    assert server.get("/", **as_browser).status == 200
    assert server.ask("POST", "/pause", **as_browser).status == 401
    assert server.token not in as_browser["Cookie"]

    repo.branch("leak", {"leak": server.token})
    commit = repo.land("leak").result["commit"]
    assert "[redacted]" in server.get(f"/landings/{commit}").out
    assert server.get("/status").data == repo.loop("status").data


def test_bad_bodies(repo):
    server = Server.start(repo)
    for name in CONTROLS:
        for body in (
            "{",
            "[]",
            b"\xff",
            '{"nope": 1}',
            '{"run": 1}',
            '{"plan": %s}' % ('{"a":' * 9000),
            '{"run": "\\u0000"}',
            "",
        ):
            assert server.ask("POST", f"/{name}", body).status == 400, (name, body)
        assert server.ask("POST", f"/{name}", " " * 1_000_001).status == 413
    assert server.ask("POST", "/run", iter([b" " * 600_000] * 2)).status == 413
    assert server.post("run", plan="missing.toml").code == server.post("run", plan={"task": [{}]}).code == "bad-plan"
    assert server.get("/halt").status == 405
    for page in ("/changes/nope", "/landings/nope", "/landings/from/1234567"):
        assert server.get(page).status == 404
    repo.git("notes", "--ref=gitloop/receipts", "add", "-m", "{", "main")
    assert "damaged" in server.get("/status").json["warnings"][0]
    repo.renote("main", to_builtins(receipt_on(repo.rev(), at="teatime")))
    assert "teatime" in server.get("/landings").out
    assert not repo.refs("refs/gitloop/runs")


def test_a_second_serve_finds_the_first_and_a_dead_one_is_replaced(repo):
    first = Server.start(repo)
    ran = repo.loop("serve")
    assert (ran.status, ran.data["url"], ran.data["started"]) == (0, first.url, False)
    assert repo.loop("run", plans.plan(repo, task("a")), "--serve").data["url"] == first.url
    first.process.kill()
    first.process.wait()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert repo.loop("serve", "--port", taken.getsockname()[1]).code == "no-port"
    second = Server.start(repo)
    assert second.token != first.token
    assert second.get("/status").status == 200
    second.process.send_signal(signal.SIGINT)
    assert (finish(second.process).status, repo.has(".git/gitloop/serve")) == (0, False)
    assert repo.loop("serve", GITLOOP_WORKER=f"{repo.path}/.git").code == "worker-forbidden"


@pytest.mark.slow
def test_the_api_steers_a_run_which_outlives_the_server(repo):
    server, tasks = Server.start(repo), [task("a"), task("b", hold(), needs=["a"])]
    assert server.post("run", plan={"approval": "always", "task": tasks}).data["state"] == "running"
    until(repo, a="waiting")
    assert server.post("resume").code == "not-applicable"
    assert server.post("approve", head="0" * 40).status == server.post("reject", head="0" * 40).status == 409
    assert server.post("reject", note="Shorter").status == 200
    wait_for(lambda: repo.has("../home/a.2.brief"))
    until(repo, a="waiting")
    assert "Shorter" in plans.brief(repo, "a", 2)
    assert server.post("approval", mode="held").data["approval"] == "held"
    worker = holding(repo, "b")
    assert server.post("pause").data["state"] == "paused"
    assert server.post("pause").status == 409
    assert server.post("halt").data["state"] == "halted"
    assert not is_running(worker)
    assert server.post("replan", plan=plans.plan(repo, *tasks, task("c"), approval="always")).data["approval"] == "held"
    assert server.post("rework", task="a").status == 200
    assert server.post("resume", jobs=3).data.items() >= {("state", "running"), ("jobs", 3)}
    server.process.kill()
    release(repo)
    wait_for(lambda: not repo.loop("status").data["runs"])
    assert repo.has("b.txt")
    assert repo.has("c.txt")
    assert repo.read("a.txt").split() == ["1", "2", "3"]


def test_a_change_that_land_held_can_be_approved_or_declined(repo):
    server = Server.start(repo)
    repo.branch("team/x", {"check.sh": CHECK + "# x\n"})
    changed = repo.task("t", {"check.sh": CHECK + "# t\n", "a long one": "line\n" * 5000})
    repo.land("team/x", "t")
    repo.loop("check", "t")
    assert "+# x" in server.get("/changes/team/x").out
    assert "+# t" in server.get("/").out
    assert server.post("reject", task="t").status == 200
    assert "+# t" not in server.get("/").out
    assert repo.tasks()["t"]["verdict"]["code"] == "declined"
    repo.land("t")
    changed.commit({"check.sh": CHECK + "exit 0\n"})
    assert server.post("approve", task="t").status == 409
    assert server.post("approve", task="team/x").status == 200
    wait_for(lambda: repo.refs("refs/notes/gitloop/receipts") and repo.receipts())
    assert repo.read("check.sh").endswith("# x\n")
    assert repo.receipts()[0]["approvals"][0]["by"].startswith("Test")
    assert repo.receipts()[0]["approvals"][0]["via"] == "dashboard"
    wait_for(lambda: not repo.refs("refs/gitloop/queue"))


@pytest.mark.slow
def test_a_message_starts_a_run_and_what_goes_wrong_is_told(repo):
    repo.configure(f'{UNIT}[workers.idle]\nrun = "exit 1"\n')
    server = Server.start(repo)
    assert server.post("run", message="Do it", worker="idle").status == 200
    wait_for(lambda: plans.current(repo)["state"] == "failed")
    wait_for(lambda: not plans.current(repo)["pid"])
    repo.branch("held", {"check.sh": f"{CHECK}# x\n"})
    repo.land("held")
    repo.sh("mv .git/gitloop/logs ../logs && touch .git/gitloop/logs")
    for refused in (server.post("resume"), server.post("approve", task="held")):
        assert (refused.status, refused.code) == (503, "os-error")


def test_a_changes_page_shows_its_own_work_and_the_overview_what_cannot_be_read(repo):
    repo.task("cart", {"first.txt": "the first"})
    repo.land("cart")
    task = repo.task("cart", {"second.txt": "BROKEN"}, "--from", "main~")
    receipt = repo.land("cart").result["receipt"]
    shutil.rmtree(task.path)
    repo.git("update-ref", "refs/gitloop/runs/bad", "main")
    server = Server.start(repo)
    for page in ("/changes/cart", f"/landings/{receipt}"):
        shown = server.get(page).out
        assert ("+BROKEN" in shown, "the first" in shown) == (True, False)
    repo.loop("drop", "cart")
    shutil.rmtree(repo.start("gone").path)
    wait_for(lambda: "its worktree is gone" in server.get("/").out.partition('id="problems"')[2].partition("</ol>")[0])


def test_declining_withdraws_an_approval_that_no_landing_has_used(repo):
    server = Server.start(repo)
    repo.task("t", {"check.sh": CHECK + "# t\n", "new.txt": "the task's"})
    repo.write({"new.txt": "in the way"})
    assert repo.land("t", "--approve").code == "checkout-busy"
    assert server.post("reject", task="t").status == 200
    repo.write({"new.txt": None})
    assert repo.land("t").code == "protected-path"


@pytest.mark.slow
def test_run_with_serve(repo):
    runner = repo.spawn("run", plans.plan(repo, task("a", hold())), "--serve")
    server = Server(runner.stderr.readline().split()[-1])
    holding(repo, "a")
    assert server.get("/status").data["runs"][0]["state"] == "running"
    release(repo)
    assert json.loads(finish(runner).out)["data"]["url"] == server.url
    assert not repo.has(".git/gitloop/serve")
    server = Server(repo.loop("run", plans.plan(repo, task("b")), "--serve", "--detach").data["url"])
    try:
        wait_for(lambda: not server.get("/status").data["runs"])
    finally:
        assert repo.loop("serve", "--stop").data["stopped"]
        assert not repo.has(".git/gitloop/serve")


def test_a_task_that_was_rolled_back_on_request_is_listed(repo):
    repo.task("cart", {"cart.txt": "x"})
    repo.land("cart")
    repo.loop("rollback")
    server = Server.start(repo)
    wait_for(lambda: "Looking at the worktrees" not in server.get("/").out)  # the first page may come without them
    assert "its work is kept, and can land again" in server.get("/").out
