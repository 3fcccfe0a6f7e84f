"""The other tests use pinned versions, but users get the newest that pyproject.toml allows. This downloads those."""

import subprocess
import sys
import tomllib
import venv
from contextlib import closing
from pathlib import Path

import acp_agent
import pytest
from clusters import Cluster
from harness import UNIT
from plans import plan, task
from serving import Server

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.slow


def try_acp(repo, folder):
    repo.configure(UNIT + acp_agent.worker({"sessionUpdate": "token_usage", "usage": {"totalTokens": 7}}))
    ran = repo.sh(f"gitloop run --json {plan(repo, {'id': 'a', 'worker': 'w', 'prompt': 'Greet'})}")
    assert (repo.read("hello.txt"), ran.data["usage"]["tokens"]) == ("hello\n", 7)


def try_cluster(repo, folder):
    with closing(Cluster(folder, repo.path, repo.env)) as cluster:
        cluster.add("one")
        repo.sh(f"gitloop run {plan(repo, task('b', 'echo $NODE > node.txt'))} --cluster {cluster.address}")
    assert repo.read("node.txt") == "one\n"


EXTRAS = {"acp": try_acp, "cluster": try_cluster}


def test_the_demo_the_dashboard_and_each_extra_work(repo, tmp_path, tmp_path_factory, needs):
    needs("bwrap")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    (wheel,) = tmp_path.glob("*.whl")
    place = tmp_path / "venv"
    venv.create(place, symlinks=True)
    install = [sys.executable, "-m", "pip", "--python", place / "bin/python", "install", "--no-compile"]
    repo.env["PATH"] = f"{place}/bin:{repo.env['PATH']}"

    subprocess.run([*install, wheel], check=True)
    assert repo.sh("command -v gitloop").out == f"{place}/bin/gitloop\n"
    repo.sh(f"TMPDIR={tmp_path} gitloop demo")
    assert Server.start(repo, place / "bin/gitloop").get("/").status == 200

    for extra in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]:
        subprocess.run([*install, f"{wheel}[{extra}]"], check=True)
        EXTRAS[extra](repo, tmp_path_factory.mktemp(extra))
