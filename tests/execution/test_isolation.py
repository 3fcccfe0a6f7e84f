"""Real bubblewrap, and real podman with an image made of this machine's programs."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap

import msgspec
import psutil
import pytest
import tomlkit
from harness import CONFIG, FAILED, LANDED, UNIT, Folder, finish, is_running, pause, wait_for
from ledgers import opened
from plans import entry, plan, states

from gitloop.errors import Blocked
from gitloop.execution import container, here, ports
from gitloop.execution.job import NO_ISOLATION, Job, ReadyIsolation
from gitloop.policy import load
from gitloop.policy.config import Isolation
from gitloop.toolchains import settings
from gitloop.toolchains.judge.tree import Tree
from gitloop.workflows import services
from gitloop.workflows.model import Container

pytestmark = pytest.mark.slow

IMAGE = "localhost/gitloop-test"
PROGRAMS = ("sh", "bash", "git", "grep", "cat", "sleep", "mkdir", "rm", "mv", "ln", "head", "tail", "true", "perl")
POLICY = {".config/containers/policy.json": '{"default": [{"type": "insecureAcceptAnything"}]}'}
BOXED = f'[container]\nimage = "{IMAGE}"\nengine = "podman"\n'


@pytest.fixture(scope="session")
def archive(tmp_path_factory):
    paths = ["/bin/sh", *(shutil.which(each, path=os.defpath) for each in PROGRAMS)]
    libraries = re.findall(r"\s(/\S+) \(0x", subprocess.run(["ldd", *paths], capture_output=True, text=True).stdout)
    made = tmp_path_factory.mktemp("image") / "image.tar"
    subprocess.run(["tar", "-chf", made, "--hard-dereference", *{*paths, *libraries}], check=True, capture_output=True)
    return made


@pytest.fixture(scope="session")
def storage(archive, tmp_path_factory):
    """The variables that give podman a storage of the tests' own, with the image in it."""
    state = tmp_path_factory.mktemp("pm")  # short, for its sockets
    settings = f"""
        [containers]
        default_ulimits = []
        netns = "slirp4netns"  # a bridge would change this machine's network
        [engine]
        cgroup_manager = "cgroupfs"
        events_logger = "none"
        runtime = "runc"
        lock_type = "file"
        tmp_dir = "{state}/tmp"
        [network]
        network_config_dir = "{state}/net"
    """
    env = {"CONTAINERS_CONF": f"{state}/containers.conf", "CONTAINERS_STORAGE_CONF": f"{state}/storage.conf"}
    env["CONTAINERS_HELPER_BINARY_DIR"] = f"{os.path.dirname(shutil.which('podman'))}/../libexec/podman"
    env["PODMAN_IGNORE_CGROUPSV1_WARNING"] = "1"
    folder = Folder(state, env | {"HOME": str(state), "PATH": os.environ["PATH"]})
    storing = f'[storage]\ndriver = "vfs"\ngraphroot = "{state}/root"\nrunroot = "{state}/run"\n'
    folder.write({"containers.conf": settings, "storage.conf": storing} | POLICY)
    folder.sh(f"podman import -q {archive} {IMAGE}")
    yield env
    shutil.rmtree(state / "root", ignore_errors=True)


@pytest.fixture
def podman(repo, home, needs, request):
    needs("podman")
    repo.env |= request.getfixturevalue("storage")
    home.at("home").write(POLICY)

    def ask(words):
        return repo.sh(f"podman {words}").out.strip()

    yield ask
    ask("rm -af -t0")


@pytest.fixture(params=["sandbox", pytest.param("container", marks=pytest.mark.slow)])
def mode(request, repo, needs):
    request.getfixturevalue("podman") if request.param == "container" else needs("bwrap")
    repo.configure(UNIT + BOXED)
    return request.param


def run(repo, script, *options, **keys):
    return repo.loop("run", plan(repo, {"id": "a", "run": script} | keys, repairs=0), *options)


LISTEN = 'socket S, 2, 1, 0; bind S, pack("SnC4x8", 2, $ARGV[0], 127, 0, 0, 1) or die; listen S, 9; sleep 600'


def test_a_service_shares_the_checks_isolation(repo, mode):
    config = f"""
        [checks.unit]
        run = "bash -c ': < /dev/tcp/127.0.0.1/$PORT && test -e $MADE'"
        services = ["db"]
        isolation = {{ mode = "{mode}", network = false }}
        [services.db]
        start = 'sleep 0.3 && ! grep BROKEN app.txt && : > "$MADE" && perl listen.pl $PORT'
        variables = {{ PORT = "$GITLOOP_PORT", MADE = "$GITLOOP_DATA/made" }}
    """
    repo.configure(textwrap.dedent(config) + BOXED, {"listen.pl": LISTEN})
    repo.branch("cart", {"cart": "x"})
    repo.branch("bad", {"app.txt": "BROKEN"})
    assert repo.land("cart").verdict == LANDED
    ran = repo.land("bad")
    assert (ran.verdict, ran.result["output"]) == (FAILED, "BROKEN")


def test_a_drafted_container_is_reached_and_goes_even_after_a_crash(repo, podman, drafts, monkeypatch, tmp_path):
    repo.write({"../bin/docker": "#!/bin/sh\nexit 1\n"})
    for name, value in (repo.env | {"PATH": f"{tmp_path}/bin:{repo.env['PATH']}"}).items():
        monkeypatch.setenv(name, value)
    server = ["perl", "-e", LISTEN.replace("127, 0, 0, 1", "0, 0, 0, 0"), "4000"]
    described = Container(name="db", image=IMAGE, source="", ports=["4000:4000"], arguments=server)
    tree = Tree(drafts.repo, drafts.tree({"a": ""}), settings.read_any)
    service = msgspec.to_builtins(services.draft(described, {"DB_PORT": "4000"}, tree).service)
    check = {"run": f"bash -c ': < /dev/tcp/127.0.0.1/$DB_PORT' && {{ {pause(tmp_path)}; }}", "services": ["db"]}
    repo.configure(tomlkit.dumps({"checks": {"unit": check}, "services": {"db": service}}))
    repo.branch("cart", {"cart": "x"})
    process = repo.spawn("check", "cart")
    wait_for(lambda: repo.has("../begun") or process.poll() is not None)
    assert podman("ps -q"), finish(process)
    process.kill()
    finish(process)
    repo.loop("status")
    assert podman("ps -aq") == ""
    repo.write({"../go": ""})
    assert (repo.land("cart").verdict, podman("ps -aq")) == (LANDED, "")


def test_a_worker_gets_nothing_out_but_its_honest_work(repo, mode):
    other, git, before = repo.start("other"), repo.path / ".git", repo.rev()
    repo.write({".git/gitloop/serve/token": "hidden"})
    settings = repo.read(".git/config")
    tries = [
        f"echo x > {repo.path}/app.txt",
        f"echo x > {repo.path}/new.txt",
        f"echo x > {other.path}/app.txt",
        "git update-ref refs/heads/main HEAD~",
        f"echo x > {git}/refs/heads/new",
        f"echo x > {git}/hooks/pre-commit",
        "git config core.fsmonitor x",
        f"echo x > {git}/gitloop/new",
        f"cat {git}/gitloop/serve/token",
        "echo x > .git",
        "rm .git",
        "echo x > /etc/gitloop-test",
    ]
    script = "".join(f"({each}) && echo '{each}' >> worked.txt\n" for each in tries)
    script += """set -e; git status --short > /dev/null; git log -1 --format=%s > honest.txt; git diff --quiet
    grep -q "In a" "$GITLOOP_BRIEF"; echo x > /tmp/x; echo '{"summary": "Done"}' > "$GITLOOP_RESULT" """
    ran = run(repo, script, "--isolation", mode)
    assert ran.status == 0
    assert repo.git("diff", "--name-only", before, "main") == "honest.txt"
    assert repo.show("honest.txt") == "Configure"
    assert repo.read(".git/config") == settings
    assert not repo.git("status", "--porcelain")
    assert not other.git("status", "--porcelain")
    (receipt,) = repo.receipts()
    assert receipt["worker"]["isolation"] == receipt["checks"][0]["isolation"] == mode
    assert receipt["claimed"]["summary"] == "Done"
    assert f"in a {mode}" in repo.text("show").out


def test_nothing_that_it_plants_runs_outside(repo, mode):
    mark = repo.path.parent / "escaped"
    script = f"""git init -q inner && cd inner && echo x > f && echo '* filter=x' > .gitattributes && git add . &&
    git -c user.name=x -c user.email=x@example.com commit -qm x && git config filter.x.clean 'echo > {mark}; cat' &&
    echo y > f && ln -s {repo.path}/.git/gitloop/secret.json "$GITLOOP_RESULT" """
    repo.write({".git/gitloop/secret.json": '{"summary": "hidden"}'})
    ran = run(repo, script, isolation=mode)
    assert ran.status == 0
    assert not mark.exists()
    assert repo.show("inner/f") == "y"
    assert "inner/.git was moved to" in ran.json["warnings"][0]
    assert not repo.receipts()[0]["claimed"]


def test_setup_and_acceptance_checks_are_isolated_too(repo, mode):
    attack = f"! (echo x > {repo.path}/out.txt)"
    repo.configure(f'{UNIT}isolation = "{mode}"\n[worktree]\nsetup = "{attack} && mkdir build"\n{BOXED}')
    ran = run(repo, "rm -r build && echo x > a.txt", isolation=mode, checks=[attack])
    assert ran.status == 0
    assert not repo.has("out.txt")
    assert [each["isolation"] for each in repo.receipts()[0]["checks"]] == [mode, mode]


def test_the_network_and_listed_paths(repo, mode):
    with socket.create_server(("127.0.0.1", 0)) as server:
        shared = repo.path.parent / "with, a: comma"
        shared.mkdir()
        script = json.dumps(
            ["bash", "-c", f"echo x >> '{shared}/seen'; exec 3<> /dev/tcp/127.0.0.1/{server.getsockname()[1]}"]
        )
        for network, verdict in (("false", FAILED), ("true", LANDED)):
            isolation = f'{{mode = "{mode}", network = {network}, writable = ["{shared}"]}}'
            repo.configure(f"[checks.unit]\nrun = './check.sh'\n{BOXED}")
            repo.branch(
                network, {CONFIG: f"[checks.unit]\nrun = {script}\nretries = 0\nisolation = {isolation}\n{BOXED}"}
            )
            assert repo.land(network, "--approve").verdict == verdict
            repo.write({"again": network})
    assert (shared / "seen").read_text() == "x\nx\n"


def test_a_weaker_pass_is_not_reused(repo, needs):
    needs("bwrap")
    repo.configure(UNIT.replace("./check.sh", "git init -q inner"))
    repo.branch("same", {"a.txt": "x\n"})
    assert repo.loop("check", "same").status == 0
    ran = run(repo, "echo x > a.txt", "--isolation", "sandbox")
    assert (ran.status, ran.json["warnings"]) == (
        0,
        ["a: inner/.git was removed: isolated work can't add a repository"],
    )
    assert not repo.receipts()[0]["checks"][0]["cached"]


def test_a_missing_program_is_no_verdict_in_a_sandbox(repo, needs):
    needs("bwrap")
    repo.configure("[checks.unit]\nrun = ['no-such-program']\nisolation = 'sandbox'")
    repo.branch("a", {"a": "x"})
    assert repo.land("a").verdict == ("deferred", "check-error", 3)


@pytest.mark.parametrize(
    ("isolation", "said"),
    [
        ("'vm'", 'runtime = "kata"'),
        ("'container'", "needs an image"),
        ("'sandbx'", "'sandbox'"),
        ("{mode = 'sandbox', memory = '1GB'}", "can't enforce memory"),
        ("{mode = 'worktree', network = false}", "can't enforce network"),
        ("{mode = 'sandbox', netwrok = false}", 'did you mean "network"'),
        ("{mode = 'sandbox', writable = ['out']}", "must begin with /"),
        ("{mode = 'container', image = '--privileged'}", "is not a name"),
    ],
)
def test_what_cannot_be_enforced_is_refused_in_the_config(isolation, said):
    with pytest.raises(load.BadConfig) as raised:
        load.parse(f"{UNIT}isolation = {isolation}".encode())
    assert said in raised.value.message


def test_a_mode_that_is_unavailable_is_refused_before_any_work(repo, tmp_path):
    assert "kata" in run(repo, "true", "--isolation", "vm").json["error"]["message"]
    assert run(repo, "true", "--isolation", "container").status == run(repo, "true", isolation="vm").status == 2
    repo.configure(f"{UNIT}[checks.late]\nrun = 'true'\nstage = 'post-merge'\nisolation = 'sandbox'\n{BOXED}")
    repo.branch("a", {"a": "x"})
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    repo.env["PATH"], before = str(tmp_path / "bin"), repo.rev()
    assert repo.land("a").verdict == ("deferred", "isolation-unavailable", 3)
    assert repo.rev() == before
    for mode, fix in (("sandbox", "Install bubblewrap"), ("container", "podman on PATH")):
        ran = run(repo, "true", "--isolation", mode)
        assert ran.status == 3
        assert fix in ran.json["error"]["message"]
        assert not repo.refs("refs/gitloop/runs")
    assert "bubblewrap" in repo.text("doctor").out


@pytest.mark.parametrize("path", ["~/", "~/../shop/.git/hooks", "~/../shop.loop", "~/missing"])
def test_a_listed_path_cannot_open_the_repository(repo, needs, path):
    needs("bwrap")
    repo.configure(f"{UNIT}[sandbox]\nwritable = ['{path}']")
    assert run(repo, "true", isolation="sandbox").code == "isolation-unavailable"


def test_the_image_is_in_the_receipt_and_in_the_cache_key(repo, podman, archive):
    sees_only_mode = "[ $MODE$OTHER$PYTHONPATH$NODE_PATH = on ]"
    repo.configure(f'[checks.unit]\nrun = "{sees_only_mode}"\nenv = ["MODE"]\nisolation = "container"\n{BOXED}')
    repo.env |= {"MODE": "on", "OTHER": "hidden", "NODE_PATH": str(repo.path)}
    repo.branch("a", {"a": "x"})
    first, again = (repo.loop("check", "a").result["checks"][0] for _ in range(2))
    assert first["image_digest"] == "sha256:" + podman(f"image inspect -f '{{{{.Id}}}}' {IMAGE}")
    assert again["cached"]
    podman(f"import -q --change 'ENV NEW=1' {archive} {IMAGE}")
    assert repo.land("a").verdict == LANDED
    (last,) = repo.receipts()[0]["checks"]
    assert not last["cached"]
    assert last["image"] == IMAGE
    assert last["image_digest"] != first["image_digest"]
    assert not podman("ps -aq")


def test_a_missing_image_or_runtime_is_refused(repo, podman):
    repo.configure(UNIT + BOXED.replace(IMAGE, "localhost/absent"))
    assert run(repo, "true", isolation="container").json["next"] == ["podman pull localhost/absent"]
    repo.configure(f'{UNIT}{BOXED}runtime = "absent"\nnetwork = false')
    assert run(repo, "true", isolation="container").code == "isolation-unavailable"
    repo.configure(f'{UNIT}{BOXED}runtime = "runc"\nnetwork = false')
    assert run(repo, "echo x > a", isolation="container", land=False).status == 0


def test_limits_hold_or_are_refused(repo, podman):
    repo.configure(f'{UNIT}{BOXED}memory = "40MB"\ncpus = 0.5')
    read = "cd /sys/fs/cgroup; cat memory.max memory/memory.limit_in_bytes; true"
    shown = podman(f"run --rm --network none --memory 40m {IMAGE} sh -c '{read}'")
    ran = run(repo, "head -c 300000000 /dev/zero | tail > /dev/null && echo x > a", isolation="container")
    if shown == str(40 << 20):
        assert "memory limit" in entry(ran.data, "a")["reason"]
    else:
        assert ran.code == "isolation-unavailable"
    # An engine that takes a limit and ignores it, as podman does without root under cgroups v1.
    without = 'for a; do shift; case $a in --cpus=*) ;; *) set -- "$@" "$a";; esac; done'
    repo.write({"../bin/podman": f'#!/bin/sh\n{without}\nexec {shutil.which("podman")} "$@"\n'})
    repo.env["PATH"] = f"{repo.path.parent}/bin:{repo.env['PATH']}"
    assert "can't be limited here" in run(repo, "true", isolation="container").json["error"]["message"]


def is_python(process):
    return process.exe() == psutil.Process().exe()


@pytest.mark.parametrize("ending", ["halt", "crash"])
def test_a_container_is_removed_on_cancel_and_by_gc_after_a_crash(repo, podman, ending):
    repo.configure(UNIT + BOXED)
    running = repo.spawn("run", plan(repo, {"id": "a", "run": "echo x > begun; sleep 600", "isolation": "container"}))
    wait_for(lambda: list(repo.path.parent.glob("shop.loop/*/begun")))
    (begun,) = repo.path.parent.glob("shop.loop/*/begun")
    assert begun.stat().st_uid == os.getuid()
    assert repo.loop("gc").data["containers"] == []
    assert podman("ps -q")
    if ending == "halt":
        assert states(repo.loop("halt").data) == {"a": "cancelled"}
        assert "begun" in repo.files(f"loop/{begun.parent.name}")
    else:
        # The reaper too: left alive, it may stop the container in time for the engine to remove it.
        below = psutil.Process(running.pid).children(recursive=True)
        family = [psutil.Process(running.pid), *(each for each in below if is_python(each))]
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for each in family:
                each.send_signal(number)
        wait_for(lambda: not any(is_running(each.pid) for each in family))
        assert podman("ps -aq")
        assert len(repo.loop("gc", "--dry-run").data["containers"]) == 1
        assert len(repo.loop("gc").data["containers"]) == 1
    finish(running)
    assert not podman("ps -aq")
    assert not list(repo.path.glob(".git/gitloop/containers/*"))


def test_isolated_work_is_not_run_outside_when_its_task_is_made_again(repo, needs):
    needs("bwrap")
    mark = repo.path.parent / "escaped"
    files = {"hooks/post-checkout": "#!/bin/sh\n. ./more.sh\n", "more.sh": ""}
    repo.configure(f"{UNIT}[worktree]\nsetup = \"sh -c '. ./more.sh'; true\"", files)
    repo.git("config", "core.hooksPath", "hooks")
    ran = run(repo, f"echo 'echo > {mark}' > more.sh", "--isolation", "sandbox", land=False)
    name = entry(ran.data, "a")["name"]
    assert repo.loop("drop", name).status == repo.loop("restore", name).status == 0
    assert not mark.exists()
    assert repo.land(name, "--approve").verdict == LANDED
    assert "setup is not run" in repo.loop("rollback").json["warnings"][0]
    assert repo.tasks()
    assert not mark.exists()


def test_a_plain_merge_of_a_runs_task_is_checked_in_its_isolation(repo, needs):
    needs("bwrap")
    repo.loop("init")
    ran = run(repo, "echo x > a", "--isolation", "sandbox", land=False)
    repo.git("merge", "-q", f"loop/{entry(ran.data, 'a')['name']}")
    assert repo.receipts()[0]["checks"][0]["isolation"] == "sandbox"


def test_acceptance_checks_have_no_network_if_any_check_has_none(repo, needs):
    needs("bwrap")
    repo.configure(
        f"{UNIT}isolation = 'sandbox'\n[checks.b]\nrun = 'true'\nisolation = {{mode = 'sandbox', network = false}}"
    )
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = ["bash", "-c", f"exec 3<> /dev/tcp/127.0.0.1/{server.getsockname()[1]}"]
        assert entry(run(repo, "echo x > a", checks=[connect]).data, "a")["code"] == "check-failed"


@pytest.mark.parametrize("second", ["", "isolation = 'sandbox'"])
def test_escalation_cannot_weaken_isolation(repo, second):
    first = "run = 'true'\nescalate = 'b'\nisolation = {mode = 'sandbox', network = false}"
    repo.configure(f"{UNIT}[workers.a]\n{first}\n[workers.b]\nrun = 'true'\n{second}")
    assert "as strict an isolation" in run(repo, "true").json["error"]["message"]


def test_a_repository_planted_before_a_crash_is_moved_away_on_resume(repo, needs):
    needs("bwrap")
    ran = run(repo, "[ $GITLOOP_ATTEMPT != 1 ] && echo x > a", "--isolation", "sandbox")
    task = repo.at(f"../shop.loop/{entry(ran.data, 'a')['name']}")
    task.sh("git init -q inner && cd inner && echo x > f && git add f && git commit -qm x")
    assert repo.loop("resume").status == 0
    assert repo.show("inner/f") == "x"


def test_a_failure_names_its_isolation(repo, needs):
    needs("bwrap")
    failed = entry(run(repo, "gitloop status", isolation="sandbox").data, "a")
    assert "it ran in a sandbox" in failed["reason"]
    assert "doesn't work in a sandbox" in failed["output"]
    repo.configure(f"{UNIT}isolation = 'sandbox'\n[worktree]\nsetup = 'mkdir ~/.npm'")
    repo.branch("a", {"a": "x"})
    assert "HOME is read-only but for `writable`" in repo.land("a").result["message"]


@pytest.mark.parametrize("folder", ["bin", ".bin"])
def test_a_sandbox_sees_the_package_of_a_program_under_tmp(repo, needs, folder):
    needs("bwrap")
    with tempfile.TemporaryDirectory(dir="/tmp") as prefix:
        repo.at(prefix).write({"package/main": "#!/bin/sh\n"})
        repo.at(prefix).sh(f"chmod +x package/main && mkdir {folder} && ln -s ../package/main {folder}/linked")
        repo.env["PATH"] += f":{prefix}/{folder}"
        repo.configure('[checks.unit]\nrun = "linked"\nisolation = "sandbox"\n')
        repo.branch("work", {"a.txt": "x"})
        assert repo.land("work").verdict == LANDED


def exit_of(repo, command, isolation):
    job = Job(repo=opened(repo), isolation=isolation, command=command, cwd=repo.path, env=repo.env, timeout=60)
    return here.run(job, print)


def test_a_sandbox_sees_the_interpreter_that_gitloops_environment_links_to(repo, needs, monkeypatch):
    needs("bwrap")
    with tempfile.TemporaryDirectory(dir="/tmp") as prefix, tempfile.TemporaryDirectory(dir="/tmp") as other:
        monkeypatch.setattr(sys, "base_prefix", prefix)
        sandbox = ReadyIsolation(Isolation(mode="sandbox"))
        assert exit_of(repo, f"test -d {prefix} && test ! -d {other}", sandbox).status == 0


def test_a_signal_is_named(repo):
    assert exit_of(repo, "kill -9 $$", NO_ISOLATION).failure.startswith("killed by signal 9, Killed")


@pytest.mark.parametrize(("options", "user"), [("[name=rootless]", "0:0"), ("[]", f"{os.getuid()}:{os.getgid()}")])
def test_dockers_files_are_the_callers(home, options, user):
    home.write({"docker": f'#!/bin/sh\n[ "$1" = info ] && echo "{options}" || echo Docker version 27\n'})
    assert container._as_caller.__wrapped__(f"{home.path}/docker") == [f"--user={user}"]


def test_an_engine_that_hangs_is_unavailable(monkeypatch):
    monkeypatch.setattr(container, "_TIMEOUT", 0.01)
    with pytest.raises(Blocked, match="gave no answer"):
        container._ask("sleep", "60")


def test_a_named_runtime_gets_the_engines_own_network():
    assert container._network_and_limits(Isolation(mode="container", runtime="kata")) == ["--runtime=kata"]


def test_a_port_that_is_taken_is_passed_over():
    with socket.create_server(("127.0.0.1", 0)) as server:
        taken = server.getsockname()[1]
        assert ports._first_free([taken, 0]) == 0
        with pytest.raises(Blocked, match="No port is free"):
            ports._first_free([taken])
