"""A real repository in a temporary folder, and gitloop as a real process."""

import json
import multiprocessing
import os
import shlex
import subprocess
import sys
import tempfile
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import fuse
import psutil

from gitloop.receipts.record import digest_of

GITLOOP = str(Path(sys.executable).with_name("gitloop"))
CONFIG = ".gitloop/config.toml"
# Fails when any tracked text file holds the word.
CHECK = "#!/bin/sh\n! grep -rn --include='*.txt' BROKEN .\n"
UNIT = '[checks.unit]\nrun = "./check.sh"\nretries = 0\n'
SMOKE = '[checks.smoke]\nrun = "! grep -rn --include=\'*.txt\' LATE ."\nstage = "post-merge"\n'
LINES = "".join(f"line {number}\n" for number in range(1, 21))

spawned = []  # for the fixture that ends what a failed test leaves

# Most of a command's time is imports, so commands are forked from a process that has done them.
_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["preload"])


def _child(args, cwd, env, out, err):
    assert "preload" in sys.modules, "The fork server hides an ImportError. To see it, import tests/support/preload.py."
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    os.dup2(os.open(out, os.O_WRONLY), 1)
    os.dup2(os.open(err, os.O_WRONLY), 2)
    sys.argv = ["gitloop", *args]
    from gitloop.cli.main import main

    fuse.arm()
    main()


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def data(self):
        return self.json["data"]

    @property
    def code(self):
        return self.json["error"]["code"]

    @property
    def result(self):
        (only,) = self.data["results"]
        return only

    @property
    def verdict(self):
        return self.result["outcome"], self.result["code"], self.status


LANDED = ("landed", None, 0)
FAILED = ("rejected", "check-failed", 1)
ROLLED_BACK = ("rolled-back", "check-failed", 1)
BUSY = ("deferred", "checkout-busy", 3)


class Folder:
    """A checkout, or a bare repository."""

    def __init__(self, path, env):
        self.path, self.env = Path(path), env

    def at(self, path):
        return Folder(self.path / path, self.env)

    def sh(self, script, check=True):
        return self._run(["sh", "-c", script], check)

    def sh_later(self, script, days):
        """With the clock so many days ahead. Files keep their real times."""
        return self.sh(f"NO_FAKE_STAT=1 DONT_FAKE_MONOTONIC=1 faketime -f +{days}d sh -ec {shlex.quote(script)}")

    def git(self, *args, check=True):
        ran = self._run(["git", *map(str, args)], check)
        return ran.out.rstrip("\n") if check else ran

    def _run(self, argv, check):
        env = self.env | {"PWD": str(self.path)}
        done = subprocess.run(argv, cwd=self.path, env=env, capture_output=True, stdin=subprocess.DEVNULL, timeout=240)
        ran = Ran(done.returncode, os.fsdecode(done.stdout), os.fsdecode(done.stderr))
        assert not check or ran.status == 0, f"{argv}\n{ran.out}{ran.err}"
        return ran

    def text(self, *args, **env):
        with tempfile.NamedTemporaryFile() as out, tempfile.NamedTemporaryFile() as err:
            env = self.env | {"PWD": str(self.path)} | env
            child = _forks.Process(target=_child, args=(list(map(str, args)), self.path, env, out.name, err.name))
            child.start()
            child.join(240)
            if child.is_alive():
                child.kill()
            ran = Ran(child.exitcode, os.fsdecode(out.read()), os.fsdecode(err.read()))
        print("$ gitloop", *map(ascii, args), f"-> {ran.status}\n{ran.out!a}\n{ran.err!a}")
        assert ran.status not in (70, None), ran.out + ran.err
        return ran

    def loop(self, *args, **env):
        return self.text(*args, "--json", **env)

    def spawn(self, *args, **env):
        """The installed program, in a process group of its own."""
        return self.launch([GITLOOP, *args, "--json"], **env)

    def spawn_git(self, *args):
        return self.launch(["git", *args])

    def launch(self, argv, **env):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        spawned.append(
            subprocess.Popen(argv, cwd=self.path, env=self.env | env, text=True, start_new_session=True, **pipes)
        )
        return spawned[-1]

    def write(self, files):
        for name, content in files.items():
            path = self.path / name
            if content is None:
                path.unlink()
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
            if path.read_bytes().startswith(b"#!"):
                path.chmod(0o755)

    def read(self, name):
        return (self.path / name).read_text()

    def has(self, name):
        return os.path.lexists(self.path / name)

    def commit(self, files, message=None):
        self.write(files)
        self.git("add", "-A")
        self.git("commit", "-q", "--no-verify", "-m", message or f"Change {list(files)!a}")
        return self.rev("HEAD")

    def configure(self, text, files=None):
        return self.commit({CONFIG: textwrap.dedent(text)} | (files or {}), "Configure")

    def prune(self, rev):
        """Lose a loose object, as a racing `git gc --prune=now` does."""
        oid = self.rev(rev)
        (self.path / ".git/objects" / oid[:2] / oid[2:]).unlink()

    def rev(self, name="main"):
        return self.git("rev-parse", name)

    def show(self, name, rev="main"):
        return self.git("show", f"{rev}:{name}")

    def files(self, rev="main"):
        return self.git("ls-tree", "-r", "-z", "--name-only", rev).split("\0")[:-1]

    def refs(self, prefix="refs/gitloop"):
        return self.git("for-each-ref", "--format=%(refname)", prefix).split()

    def start(self, name, *args):
        ran = self.loop("start", name, *args)
        assert ran.status == 0, ran.out
        return self.at(ran.data["path"])

    def task(self, name, files, *args):
        task = self.start(name, *args)
        task.commit(files)
        return task

    def branch(self, name, files, start="main"):
        """A plain branch, made without touching this checkout."""
        with tempfile.TemporaryDirectory() as folder:
            self.git("worktree", "add", "-q", "-b", name, f"{folder}/w", start)
            head = self.at(f"{folder}/w").commit(files)
            self.git("worktree", "remove", "--force", f"{folder}/w")
        return head

    def land(self, *args, **env):
        return self.loop("land", *args, **env)

    def tasks(self):
        return {task["name"]: task for task in self.loop("status").data["tasks"]}

    def receipts(self, kind="landing"):
        """Read with git alone."""
        listed = self.git("notes", "--ref=gitloop/receipts", "list").split()
        lines = [line for blob in listed[::2] for line in self.git("cat-file", "blob", blob).split("\n")]
        return [record for record in map(json.loads, lines) if record["kind"] == kind]

    def renote(self, commit, *records, seal=True):
        """Replace a commit's receipts, as a forger would."""
        lines = [json.dumps(each | {"digest": digest_of(each)} if seal else each) for each in records]
        self.git("notes", "--ref=gitloop/receipts", "add", "-f", "-m", "\n".join(lines), commit)

    def state(self):
        """Everything that a user would miss."""
        files = (p for p in self.path.rglob("*") if p.is_file() and ".git" not in p.relative_to(self.path).parts)
        return {
            "status": self.git("status", "--porcelain", "--ignored"),
            "staged": self.git("diff", "--cached"),
            "files": {str(path.relative_to(self.path)): path.read_bytes() for path in files},
        }


def finish(process):
    out, err = process.communicate(timeout=240)
    print(out, err)
    return Ran(process.returncode, out, err)


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def pause(folder):
    """A shell command that says it has begun, and waits until `go` exists or the test's folder has been deleted."""
    return f"echo $$ >> {folder}/begun; while [ -d {folder} ] && [ ! -e {folder}/go ]; do sleep 0.02; done"


def runs(path):
    return len(path.read_text().splitlines()) if path.exists() else 0


def is_running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
