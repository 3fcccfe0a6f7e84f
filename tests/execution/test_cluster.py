"""Workers and checks on real Dask nodes."""

import os
import signal
import socket
import sys
import tempfile
import time
from pathlib import Path

import clusters
import pytest
from clusters import Cluster
from harness import FAILED, LANDED, ROLLED_BACK, SMOKE, UNIT, finish, is_running, wait_for
from ledgers import opened
from plans import entry, plan, states

import gitloop
from gitloop import progress
from gitloop.errors import Blocked, UsageError
from gitloop.execution import cluster as coordinator
from gitloop.execution import node
from gitloop.execution.job import NO_ISOLATION, ReadyIsolation
from gitloop.execution.needs import prepare
from gitloop.execution.site import Need, Site
from gitloop.policy.config import Isolation

pytestmark = pytest.mark.slow
UNREACHABLE = ("deferred", "cluster-unreachable")
WAIT = 'echo $$ > "$SHARED/$NODE.pid"; until [ -e "$SHARED/go" ]; do sleep 0.05; done'


@pytest.fixture
def make(repo, needs, tmp_path, tmp_path_factory):
    needs("bwrap")
    made = []

    def start(protocol="tcp"):
        made.append(Cluster(tmp_path_factory.mktemp("nodes"), tmp_path, dict(repo.env), protocol))
        return made[-1]

    yield start
    for each in made:
        each.close()


@pytest.fixture
def cluster(make):
    return make()


@pytest.fixture(scope="module")
def lasting(tmp_path_factory):
    with tempfile.TemporaryDirectory(prefix="gitloop-nodes-") as name:
        folder = Path(name)
        (folder / "config").write_text("[safe]\nbareRepository = explicit\n")
        env = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "LC_ALL": "C.UTF-8"}
        env |= {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": f"{folder}/config", "GIT_ALLOW_PROTOCOL": "file"}
        made = Cluster(
            folder, tmp_path_factory.getbasetemp(), env | {"PYTHONPATH": str(Path(clusters.__file__).parent)}
        )
        try:
            yield made.add("one")
        finally:
            made.close()


@pytest.fixture
def shared(needs, request):
    """One node, which opens only the bare repositories that are named to it. For tests that leave it as it is."""
    needs("bwrap")
    made = request.getfixturevalue("lasting")
    for path in [*made.folder.glob("*.pid"), made.folder / "go"]:
        path.unlink(missing_ok=True)
    return made


def waiting(cluster):
    """The node on which WAIT has begun, and its process."""
    wait_for(lambda: any(each.read_text() for each in cluster.folder.glob("*.pid")))
    found = next(cluster.folder.glob("*.pid"))
    return found.stem, int(found.read_text())


def test_a_plan_runs_to_green_though_a_node_is_killed(repo, cluster):
    cluster.add("one", "two")
    blind = f"[ ! -e {repo.path} ] && echo $NODE > $GITLOOP_TASK.txt"
    tasks = [{"id": "slow", "run": f"{blind}; echo half done; {WAIT}"}, {"id": "a", "run": blind}]
    tasks.append(
        {
            "id": "last",
            "run": "cat slow.txt a.txt > last.txt && git add . && git commit -qm Mine && echo x > more",
            "needs": ["slow", "a"],
        }
    )
    running = repo.spawn("run", plan(repo, *tasks), "--cluster", cluster.address)
    victim, pid = waiting(cluster)
    wait_for(lambda: "half done" in repo.text("tail", "slow").out)
    cluster.kill(cluster.nodes[victim])
    wait_for(lambda: not is_running(pid))
    (cluster.folder / "go").touch()
    ran = finish(running)
    assert ran.status == 0
    assert entry(ran.data, "slow")["attempts"] == 1
    receipts = {each["run"]["task"]: each for each in repo.receipts()}
    assert len(repo.receipts()) == len(receipts) == 3
    assert repo.show("slow.txt") == receipts["slow"]["worker"]["node"] != victim
    assert all(each["checks"][0]["node"] in cluster.nodes for each in receipts.values())
    assert repo.git("log", "--format=%an", "--grep=^Mine$") == "Test"
    assert repo.has("more")
    assert repo.loop("verify").status == 0
    assert not repo.git("fsck", "--no-dangling")


def test_landings_are_judged_and_rolled_back_from_the_cluster(repo, shared):
    repo.configure(f'{UNIT}{SMOKE}[worktree]\nsetup = "echo x >> $SHARED/setups"\nsetup_inputs = ["lock"]')
    repo.git("config", "loop.cluster", shared.address)
    repo.git("config", "loop.jobs", "2")
    for name, text in {"good": "x", "bad": "BROKEN", "late": "LATE", "here": "x"}.items():
        repo.branch(name, {f"{name}.txt": text})
    good, bad = repo.land("good", "bad").data["results"]
    assert (good["outcome"], bad["outcome"]) == ("landed", "rejected")
    assert "BROKEN" in Path(bad["log"]).read_text()
    assert repo.land("late").verdict == ROLLED_BACK
    assert repo.receipts("rollback")[0]["checks"][0]["node"] == "one"
    assert "on the node one" in bad["message"]
    assert (shared.folder / "setups").read_text() == "x\n"
    ran = repo.land("here", "--cluster", "local", SHARED=str(repo.path.parent))
    assert ran.verdict == LANDED
    assert ran.result["checks"][0]["node"] is None


def test_a_shallow_clone_lands_from_the_cluster(repo, clone, shared):
    repo.commit({"second": "x"})
    repo.git("push", "-q", "origin", "main")
    shallow = clone("shallow", "--depth=1")
    shallow.branch("good", {"a.txt": "x"})
    assert shallow.land("good", "--cluster", shared.address).verdict == LANDED


def test_only_what_the_config_allows_travels(repo, shared):
    repo.write({".env": "KEY=very-secret-value\n", "other.log": "x"})
    copying = f'{UNIT}[worktree]\ncopy = [".env", "other.log"]\n'
    script = 'echo "$(ls -A | grep -e env -e log$) $SENT $KEPT" > seen$GITLOOP_RUN; cat .env; true'
    for config, seen in ((copying, ""), (f'{copying}[cluster]\ncopy = [".env"]\nenv = ["SENT"]', ".env yes")):
        repo.configure(config)
        ran = repo.loop(
            "run", plan(repo, {"id": "a", "run": script}), "--cluster", shared.address, SENT="yes", KEPT="no"
        )
        assert repo.show(f"seen{ran.data['run']}").strip() == seen
        assert ".env" not in repo.files()
    assert "KEY=[redacted]" in repo.text("tail", "a").out


def test_repairs_conflicts_reviews_and_resources(repo, cluster):
    verdict = """grep -q first app.txt && echo '{"verdict": "pass"}' > $GITLOOP_RESULT"""
    reviewer = f"[workers.eye]\nrun = '''{verdict}'''"
    repo.configure(f"{UNIT}isolation = 'sandbox'\n{reviewer}")
    cluster.add("plain").add("big", options=["--resources=GPU=1", "--nthreads=2"])
    second = f"if grep -q '^<<<<' app.txt; then echo both $NODE > app.txt; else echo second > app.txt; {WAIT}; fi"
    tasks = [
        {"id": "a", "run": "echo first > app.txt", "reviewer": "eye"},
        {"id": "b", "run": second, "resources": {"GPU": 1}},
    ]
    with pytest.raises(Blocked) as refused:
        coordinator.survey(cluster.address, [Need(NO_ISOLATION.spec, {"TPU": 1})])
    assert (refused.value.code, "--resources TPU=1" in refused.value.next[0]) == ("node-unfit", True)
    running = repo.spawn("run", plan(repo, *tasks), "--cluster", cluster.address)
    waiting(cluster)
    wait_for(lambda: repo.show("app.txt") == "first")
    (cluster.folder / "go").touch()
    assert finish(running).status == 0
    assert repo.show("app.txt") == "both big"
    assert repo.receipts("answer")[0]["worker"]["node"]
    assert repo.receipts()[0]["checks"][0]["isolation"] == "sandbox"


@pytest.mark.parametrize("ending", ["halt", "crash"])
def test_cancelling_stops_the_remote_processes(repo, shared, ending):
    running = repo.spawn("run", plan(repo, {"id": "a", "run": f"echo x >> begun; {WAIT}"}), "--cluster", shared.address)
    pid = waiting(shared)[1]
    repo.loop("halt") if ending == "halt" else running.kill()
    wait_for(lambda: not is_running(pid))
    finish(running)
    (shared.folder / "go").touch()
    assert repo.loop("resume").status == 0
    assert repo.show("begun") == "x\nx"


def test_a_killed_landing_leaves_no_remote_process(repo, shared):
    repo.configure(f"[checks.unit]\nrun = '{WAIT}'")
    repo.branch("a", {"a": "x"})
    landing = repo.spawn("land", "a", "--cluster", shared.address)
    pid = waiting(shared)[1]
    landing.kill()
    wait_for(lambda: not is_running(pid))


def test_an_unreachable_scheduler_is_exit_3_with_nothing_lost(repo):
    repo.env["DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT"] = "0.2s"
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address, before = f"tcp://127.0.0.1:{closed.getsockname()[1]}", repo.rev()
        for name in "ab":
            repo.branch(name, {name: "x"})
        ran = repo.land("a", "b", "--cluster", address)
        assert [(each["outcome"], each["code"]) for each in ran.data["results"]] == [UNREACHABLE] * 2
        assert ran.status == repo.loop("run", plan(repo, {"id": "a", "run": "true"}), "--cluster", address).status == 3
        assert repo.rev() == before
        assert not repo.refs("refs/gitloop/runs")
    assert {repo.land("a", "--cluster", each).status for each in ("nonsense://", "tcp://127.0.0.1:99999")} == {2}
    assert repo.land("a").verdict == LANDED
    repo.git("config", "loop.cluster", address)
    assert repo.loop("rollback", "--cluster", "local").status == 0


def test_a_run_outlives_its_scheduler(repo, cluster):
    repo.configure(f'{UNIT}[worktree]\nsetup = "mkdir -p build"')
    script = f'[ -d build ] && echo x > a; [ -z "$NODE" ] || {{ {WAIT}; }}'
    running = repo.spawn("run", plan(repo, {"id": "a", "run": script}), "--cluster", cluster.add("one").address)
    pid = waiting(cluster)[1]
    cluster.kill(cluster.scheduler)
    ran = finish(running)
    assert (ran.status, ran.code) == (3, "cluster-unreachable")
    wait_for(lambda: not is_running(pid))
    assert states(repo.loop("resume", "--cluster", "local").data) == {"a": "done"}


def test_a_cluster_without_a_node_or_with_one_whose_git_is_old_is_refused(repo, cluster):
    repo.at(cluster.folder).write({"bin/git": '#!/bin/sh\necho "git version 2.20.1"\n'})
    repo.branch("a", {"a": "BROKEN"})
    ran = repo.land("a", "--cluster", cluster.address, DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT="3s")
    assert (ran.verdict, "has no node" in ran.result["message"]) == ((*UNREACHABLE, 3), True)
    ran = repo.land("a", "--cluster", cluster.add("odd", PATH=f"{cluster.folder}/bin:{os.defpath}").address)
    assert ran.verdict == ("deferred", "node-unfit", 3)
    assert all(part in ran.result["message"] for part in ("the node odd", "2.20.1"))


def test_tls_comes_from_dasks_own_settings(repo, make, needs, tmp_path_factory):
    needs("openssl")
    keys = tmp_path_factory.mktemp("keys")
    repo.sh(f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout {keys}/key -out {keys}/cert")
    settings = {
        f"{role}__{part}": f"{keys}/{part.lower()}"
        for role in ("SCHEDULER", "WORKER", "CLIENT")
        for part in ("CERT", "KEY")
    }
    repo.env |= {
        f"DASK_DISTRIBUTED__COMM__TLS__{name}": path for name, path in (settings | {"CA_FILE": f"{keys}/cert"}).items()
    }
    address = make("tls").add("one").address
    repo.branch("a", {"a.txt": "BROKEN"})
    assert address.startswith("tls://")
    assert repo.land("a", "--cluster", address).verdict == FAILED
    repo.env = {name: value for name, value in repo.env.items() if not name.startswith("DASK_")}
    assert repo.land("a", "--cluster", address).status in (2, 3)


def test_what_a_worker_leaves_on_a_node_or_does_to_its_git_is_not_there_for_checks(repo, shared):
    clean = '[ ! -e build/left ] && [ -z "$(git config litter.bin; git tag)" ] && git rev-parse main'
    repo.configure(f"[checks.unit]\nrun = '{clean}'\n[worktree]\nkeep = ['build/']")
    litter = "mkdir build; echo x > build/left; git config litter.bin full; git tag litter"
    task = {"id": "a", "run": f"{litter}; touch a; git add a; git commit -m Mine"}
    assert repo.loop("run", plan(repo, task, repairs=0), "--cluster", shared.address).status == 0
    assert repo.has("a")


def test_post_merge_checks_outlive_the_scheduler(repo, cluster):
    repo.configure(
        UNIT + f"""[checks.late]\nstage = "post-merge"\nrun = '[ -z "$NODE" ] || {{ {WAIT}; }}; [ ! -e bad ]'"""
    )
    repo.branch("bad", {"bad": "x"})
    repo.branch("good", {"good": "x"})
    landing = repo.spawn("land", "bad", "--cluster", cluster.add("one").address)
    waiting(cluster)
    cluster.kill(cluster.scheduler)
    assert finish(landing).code == "cluster-unreachable"
    assert repo.has("bad")
    assert repo.land("good").verdict == LANDED
    assert not repo.has("bad")


def test_a_node_that_dies_with_the_result_is_replaced(repo, cluster):
    repo.configure(f"[checks.unit]\nrun = '{WAIT}'")
    repo.branch("a", {"a": "x"})
    landing = repo.spawn("land", "a", "--cluster", cluster.add("one", "two").address)
    victim, pid = waiting(cluster)
    landing.send_signal(signal.SIGSTOP)
    (cluster.folder / "go").touch()
    wait_for(lambda: not is_running(pid))
    time.sleep(2)  # for the scheduler to hear of it
    cluster.kill(cluster.nodes[victim])
    landing.send_signal(signal.SIGCONT)
    assert finish(landing).verdict == LANDED
    assert repo.receipts()[0]["checks"][0]["node"] != victim


def test_an_edit_to_a_submodule_on_a_node_fails_the_attempt(repo, shared):
    lib = shared.folder / "lib"
    repo.sh(f"git clone -q . {lib} && git -c protocol.file.allow=always submodule add -q {lib}")
    repo.commit({})
    tasks = {"id": "edits", "run": "echo x | tee a > lib/new"}, {"id": "reads", "run": "cp lib/app.txt b"}
    ran = repo.loop("run", plan(repo, *tasks, on_failure="continue"), "--cluster", shared.address)
    assert "changed the submodule lib" in entry(ran.data, "edits")["reason"]
    assert (repo.has("a"), repo.has("b")) == (False, True)


def test_a_conflict_without_markers_can_be_settled_on_a_node(repo, shared):
    script = f"if [ $GITLOOP_ATTEMPT = 1 ]; then echo kept > app.txt; {WAIT}; else touch app.txt; fi"
    running = repo.spawn("run", plan(repo, {"id": "a", "run": script}), "--cluster", shared.address)
    waiting(shared)
    repo.commit({"app.txt": None})
    (shared.folder / "go").touch()
    assert finish(running).status == 0
    assert repo.show("app.txt") == "kept"


def test_a_nodes_work_overwrites_nothing_unsaved(repo, shared):
    repo.git("config", "filter.strip.clean", "grep -v output")
    repo.commit({".gitattributes": "notebook filter=strip\n", "notebook": "code\n"})
    script = f"{WAIT}; echo more >> notebook; echo x >> app.txt; echo theirs > notes.log; git add -f notes.log"
    running = repo.spawn("run", plan(repo, {"id": "a", "run": script}), "--cluster", shared.address)
    waiting(shared)
    (work,) = (repo.at(each["path"]) for each in repo.tasks().values())
    work.write({"notebook": "code\noutput\n", "notes.log": "mine\n"})
    work.sh("echo staged > new && git add new && rm new")
    (shared.folder / "go").touch()
    assert finish(running).status == 0
    assert repo.show("notebook") == "code\nmore"
    saved = {(path.name, path.read_text()) for path in repo.path.parent.glob("shop.loop/_saved/*/*")}
    assert saved >= {("notebook", "code\noutput\n"), ("notes.log", "mine\n")}
    assert "app.txt" not in dict(saved)
    assert [repo.show("new", ref) for ref in repo.refs("refs/gitloop/returned")] == ["staged"]


def send(repo, address, function, **resources):
    job = coordinator.RemoteJob(address, "working", repo.path.parent / "log", [repo.rev()], "main", resources)
    return coordinator.send(opened(repo), job, function)


class Warnings(progress.Listener, list):
    warn = list.append


def test_a_nodes_warnings_and_errors_come_back(repo, shared):
    warnings = Warnings()
    with progress.in_this_thread(warnings), pytest.raises(Blocked, match="on the node one: The disk is full"):
        send(repo, shared.address, clusters.warn_and_fail)
    assert warnings == ["The disk is filling"]
    with pytest.raises(Blocked, match="its node stopped it"):
        send(repo, shared.address, clusters.interrupt)


def test_a_node_that_was_not_surveyed_still_refuses_another_gitloops_request(repo, shared, monkeypatch):
    monkeypatch.setattr(coordinator, "__version__", "0.0.1")
    with pytest.raises(Blocked, match=r"and the coordinator 0\.0\.1"):
        send(repo, shared.address, clusters.interrupt)


def test_work_that_no_node_can_take_is_not_waited_for_for_ever(repo, shared, monkeypatch):
    monkeypatch.setattr(coordinator, "_LONG_TIMEOUT", 0)
    monkeypatch.setattr(coordinator, "_failed", {})
    with pytest.raises(Blocked, match="has had no node for GPU=1"):
        send(repo, shared.address, clusters.interrupt, GPU=1)
    with pytest.raises(Blocked, match="has had no node for GPU=1"):  # the next in the queue doesn't wait again
        send(repo, shared.address, clusters.warn_and_fail)


def test_git_lfs_is_refused(repo):
    repo.commit({".gitattributes": "*.bin filter=lfs\n"})
    with pytest.raises(Blocked, match="Git LFS"):
        send(repo, "never used", clusters.interrupt)


def test_without_the_extra_it_says_so(repo, monkeypatch):
    monkeypatch.delattr(gitloop.execution, "cluster")
    monkeypatch.setitem(sys.modules, "gitloop.execution.cluster", None)
    with pytest.raises(UsageError, match="`cluster` extra"):
        prepare(opened(repo), Site(cluster="never used"), [Need(NO_ISOLATION.spec, {})])


BOXED = Isolation(mode="container", image="x", engine="podman")


@pytest.mark.parametrize(
    ("other", "said"),
    [
        (ReadyIsolation(BOXED, "sha256:2"), "the copies of x on one, two differ"),
        ("it lacks podman", "the node two can't be used: it lacks podman"),
    ],
)
def test_every_node_must_meet_a_need_alike(other, said):
    own = ReadyIsolation(BOXED, "sha256:1")
    assert coordinator.agreed_isolation("", Need(BOXED, {}), {"one": own, "two": own}) == own
    with pytest.raises(Blocked, match=said):
        coordinator.agreed_isolation("", Need(BOXED, {}), {"one": own, "two": other})


def test_a_node_says_what_it_lacks(repo, monkeypatch):
    monkeypatch.setenv("PATH", str(repo.path))
    assert node._meet(opened(repo), Need(NO_ISOLATION.spec, {}, "claude")) == "claude is not on its PATH"
    assert "needs podman on PATH" in node._meet(opened(repo), Need(BOXED, {}))


def test_a_pass_belongs_to_the_nodes_programs_and_an_edit_there_fails(repo, shared):
    tool = shared.folder / "lint.sh"
    tool.write_text("true\n")
    repo.configure('[checks.unit]\nrun = "sh $SHARED/lint.sh"\n')
    repo.branch("cart", {"cart.txt": "x"})
    results = [repo.loop("check", "cart", "--cluster", shared.address, OF_THE_CALLER=each).result for each in "ab"]
    assert [each["checks"][0]["cached"] for each in results] == [False, True]
    tool.write_text("test ! -e cart.txt || echo fixed > cart.txt\n")
    ran = repo.land("cart", "--cluster", shared.address)
    assert (ran.verdict, "+fixed" in ran.result["output"]) == (FAILED, True)
