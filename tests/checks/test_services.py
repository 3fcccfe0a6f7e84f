"""A check's and a worker's services, as real processes."""

import os
import signal
import sys
from pathlib import Path

import acp_agent
import pytest
from batches import branches, codes
from clusters import Cluster
from harness import CONFIG, FAILED, LANDED, finish, is_running, pause, runs, wait_for
from plans import plan

from gitloop.execution import ports

ERROR = ("deferred", "check-error", 3)
# Serves its data folder, and notes its pid, port and folder.
SERVE = f"""#!/bin/sh
set -e
test -z "$(ls -A "$GITLOOP_DATA")"
(echo "$$ $GITLOOP_PORT $GITLOOP_DATA" >> ~/started) 2>/dev/null || true
. ./server.txt
echo hello > "$GITLOOP_DATA/page"
exec {sys.executable} -m http.server -b 127.0.0.1 -d "$GITLOOP_DATA" "$GITLOOP_PORT"
"""
FETCH = f"""#!{sys.executable}
import os, urllib.request
assert urllib.request.urlopen(os.environ["URL"] + "/page").read() == b"hello\\n"
"""
WEB = '[services.web]\nstart = "./serve"\nvariables = { URL = "http://127.0.0.1:$GITLOOP_PORT" }\n'


def configure(repo, run="./fetch", check="", service="", server="true\n"):
    text = f"[checks.unit]\nrun = '''{run}'''\nservices = ['web']\nretries = 0\n{check}\n{WEB}{service}\n"
    repo.configure(text, {"serve": SERVE, "fetch": FETCH, "server.txt": server})


def started(repo):
    return [line.split(" ", 2) for line in repo.read("../home/started").splitlines()]


def are_gone(repo):
    return not any(is_running(pid) or Path(data).parent.parent.exists() for pid, _, data in started(repo))


def land(repo, name="cart", files=None, *options, **env):
    repo.branch(name, files or {name: "x"})
    return repo.land(name, *options, **env)


def test_a_check_waits_for_its_service_which_then_goes(repo):
    configure(repo, './fetch && test -z "$GITLOOP_DATA" && echo $GITLOOP_PORT > ~/own', server="sleep 0.5\n")
    assert land(repo).verdict == LANDED
    ((_, port, data),) = started(repo)
    assert port != repo.read("../home/own").strip()
    assert not Path(data).is_relative_to(repo.path.parent)
    assert are_gone(repo)
    assert os.listdir(repo.path / ".git/gitloop/services") == []


def test_variables_reach_all_commands_and_later_services_and_stay_text(repo):
    second = """
        ready = 'test -e "$PAGE"'
        [services.web.variables]
        URL = "http://127.0.0.1:$GITLOOP_PORT"
        PAGE = "${GITLOOP_DATA}/page"
        TEXT = '$$HOME `false` $(false) "'
        [services.second]
        start = ["sh", "-c", 'echo "$URL $OTHER" > ~/seen; exec sleep 60']
        ready = "test -s ~/seen"
        variables = { OTHER = "$GITLOOP_PORT" }
    """
    check = """
        [checks.unit]
        run = 'test "$(cat ~/seen)" = "$BOTH" && echo "$TEXT $OTHER" > ~/text'
        services = ["web", "second"]
        variables = { BOTH = "$URL $OTHER" }
        [services.web]
        start = "./serve"
    """
    repo.configure(check + second, {"serve": SERVE, "server.txt": ""})
    assert land(repo).verdict == LANDED
    text, _, other = repo.read("../home/text").strip().rpartition(" ")
    assert text == '$HOME `false` $(false) "'
    assert other != started(repo)[0][1]


def test_a_port_is_reserved_until_the_service_has_ended(monkeypatch):
    with ports.for_service() as first:
        monkeypatch.setattr(ports, "_OF_SERVICES", range(first, first + 1, 10))
        with pytest.raises(ports.Blocked), ports.for_service():
            pass
    with ports.for_service() as again:
        assert again == first


def test_a_failed_check_has_its_services_output_in_the_log(repo):
    configure(repo, "./fetch && echo own && test ! -e cart")
    ran = land(repo)
    assert (ran.verdict, ran.result["output"]) == (FAILED, "own")
    assert "GET /page" in Path(ran.result["log"]).read_text()
    assert are_gone(repo)


def test_a_checks_timeout_begins_once_its_services_are_ready(repo):
    configure(repo, "test ! -e slow || sleep 60", 'timeout = "1s"', server="sleep 1.2\n")
    assert land(repo).verdict == LANDED
    ran = land(repo, "slow")
    assert (ran.verdict, ran.result["checks"][0]["reason"]) == (FAILED, "timed out after 1s")
    assert are_gone(repo)


@pytest.mark.parametrize(
    ("server", "service", "reason", "output"),
    [
        ("echo no licence $API_TOKEN; exit 3", "", "ended before it was ready (exit 3)", "no licence [redacted]"),
        ("exit 0", "", "ended before it was ready (exit 0). Its start command must stay in the foreground", ""),
        ("echo up", 'ready = "echo no; false"\ntimeout = "1s"', "was not ready after 1s", "up\n[ready] no"),
        ("echo up", 'ready = "sleep 60"\ntimeout = "1s"', "was not ready after 1s", "up"),
        ("echo up; kill 0", "", "did not get ready (killed by signal 15, Terminated)", "up"),
    ],
)
def test_a_service_that_fails_on_the_target_too_gives_no_verdict(repo, server, service, reason, output):
    configure(repo, "touch ~/ran", service=service, server=server)
    ran = land(repo, API_TOKEN="abcdef123456")
    assert (ran.verdict, ran.result["checks"][0]["status"], ran.result["output"]) == (ERROR, "error", output)
    assert ran.result["message"] == f'check "unit" could not run: the service "web" {reason}'
    assert not repo.has("../home/ran")
    assert are_gone(repo)


def test_a_change_that_breaks_the_service_is_rejected_and_the_others_land(repo):
    configure(repo)
    names = branches(repo, {"a": {"a": "x"}, "bad": {"server.txt": "echo typo; exit 1\n"}, "c": {"c": "x"}})
    assert codes(repo.land(*names)) == {"bad": "check-failed"}
    ran = repo.land("bad")
    assert (ran.verdict, ran.result["output"]) == (FAILED, "typo")
    assert ran.result["message"] == 'on main + bad, the service "web" ended before it was ready (exit 1)'


def test_a_service_that_ends_in_use_stops_the_check_and_is_tried_on_the_target(repo):
    end = "kill $(tail -1 ~/started | cut -d' ' -f1); sleep 600"
    configure(repo, f"if test -e crash || test -e ~/crash; then {end}; fi")
    ran = land(repo, "crash")
    assert ran.verdict == FAILED
    assert ran.result["message"] == 'on main + crash, the service "web" ended while it was in use (exit 143)'
    repo.write({"../home/crash": ""})
    assert land(repo).verdict == ERROR


def test_a_service_that_fails_once_is_not_held_against_the_change(repo):
    configure(repo, server="test ! -e cart || test -e ~/tried || { touch ~/tried; exit 1; }")
    assert [land(repo).verdict, repo.land("cart").verdict] == [ERROR, LANDED]


def test_a_new_start_command_is_the_changes_to_pass_unless_its_program_is_missing(repo):
    configure(repo)
    for name, verdict in (("false", FAILED), ("missing-program", ERROR)):
        assert land(repo, name, {CONFIG: repo.read(CONFIG).replace("./serve", name)}, "--approve").verdict == verdict


def test_its_script_is_protected(repo):
    configure(repo)
    assert land(repo, files={"serve": f"{SERVE}echo more\n"}).verdict[:2] == ("held", "protected-path")


def test_a_pass_belongs_to_its_definition_and_its_script(repo):
    configure(repo, check='inputs = ["app.txt"]')
    changes = [{}, {"other": "x"}, {CONFIG: repo.read(CONFIG) + 'timeout = "1m"\n'}, {"serve": f"{SERVE}\n"}]
    cached = []
    for number, files in enumerate(changes):
        if files:
            repo.commit(files)
        cached.append(land(repo, f"change-{number}").result["checks"][0]["cached"])
    assert cached == [False, True, False, False]


def test_an_unknown_service_is_a_bad_config(repo):
    repo.configure('[checks.unit]\nrun = "true"\nservices = ["db"]\n')
    ran = land(repo)
    assert (ran.code, "names the service 'db'" in ran.out) == ("bad-config", True)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_it_goes_however_gitloop_ends(repo, tmp_path, number):
    configure(repo, pause(tmp_path), service="""stop = 'echo "$GITLOOP_SERVICE $(cat page)" >> ~/stopped'""")
    repo.branch("cart", {"cart": "x"})
    process = repo.spawn("check", "cart")
    wait_for(lambda: runs(tmp_path / "begun"))
    ((pid, _, data),) = started(repo)
    repo.loop("status")
    repo.sh("cp -a . ../copy")
    repo.at("../copy").loop("status")
    assert (is_running(pid), os.listdir(data)) == (True, ["page"])
    process.send_signal(number)
    finish(process)
    wait_for(lambda: not is_running(pid))
    if number == signal.SIGKILL:
        repo.loop("status")
    assert are_gone(repo)
    assert repo.read("../home/stopped") == f"{Path(data).parent.parent.name}-1 hello\n"


def test_a_worker_has_the_checks_services(repo):
    configure(repo, service="[workers.w]\nrun = './fetch && grep -q \"web: URL\" && echo $URL > made'")
    assert repo.loop("run", "-m", "Fetch it", "--worker", "w").status == 0
    assert repo.show("made") == f"http://127.0.0.1:{started(repo)[0][1]}"
    assert are_gone(repo)


def test_so_has_an_agent(repo):
    configure(repo, service=acp_agent.worker())
    assert repo.loop("run", "-m", "Greet", "--worker", "w").status == 0
    assert (repo.show("hello.txt"), len(started(repo))) == ("hello", 2)  # for the agent, and for the check


def test_a_worker_can_repair_the_service_that_it_broke(repo):
    worker = "if test -e begun; then echo : > server.txt; else touch begun; echo 'echo typo; exit 1' > server.txt; fi"
    configure(repo, service=f'[workers.w]\nrun = "{worker}"')
    ran = repo.loop("run", "-m", "Edit the server", "--worker", "w")
    assert (ran.status, repo.show("server.txt")) == (0, ":")
    assert 'the worker goes on, though the service \\"web\\" ended' in ran.out
    assert any("(exit 1)]\ntypo" in path.read_text() for path in repo.path.glob(".git/gitloop/logs/*"))


@pytest.mark.slow
@pytest.mark.parametrize("network", ["true", "false"])
def test_in_a_sandbox(repo, needs, network):
    needs("bwrap")
    configure(repo, check=f'isolation = {{ mode = "sandbox", network = {network} }}', service='stop = "touch ~/out"')
    assert land(repo).verdict == LANDED
    assert land(repo, "bad", {"server.txt": "echo typo; exit 1\n"}).result["output"] == "typo"
    assert repo.loop("run", plan(repo, {"id": "a", "run": "./fetch && touch a"}), "--isolation=sandbox").status == 0
    assert not repo.has("../home/out")


@pytest.mark.slow
def test_on_a_clusters_node(repo, needs, tmp_path, tmp_path_factory):
    needs("bwrap")
    configure(repo)
    cluster = Cluster(tmp_path_factory.mktemp("nodes"), tmp_path, dict(repo.env))
    try:
        cluster.add("one")
        ran = repo.loop("run", plan(repo, {"id": "a", "run": "./fetch && touch a"}), "--cluster", cluster.address)
        bad = land(repo, "bad", {"server.txt": "exit 1\n"}, "--cluster", cluster.address)
    finally:
        cluster.close()
    assert (ran.status, bad.verdict, repo.has("../home/started")) == (0, FAILED, False)
    assert runs(cluster.folder / "one/started") == 5
