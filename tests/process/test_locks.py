"""Locks, and the signals that a step puts off."""

import queue
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from harness import LANDED, UNIT, wait_for
from ledgers import opened

from gitloop import progress
from gitloop.checks.run import gate_worktree
from gitloop.process import holders, locks, signals

# NFS emulates `flock` with `fcntl` locks, which need a descriptor that is open for the same kind of access.
AS_ON_NFS = """
import errno, fcntl, os

flock = fcntl.flock

def strict(file, operation):
    mode = fcntl.fcntl(file, fcntl.F_GETFL) & os.O_ACCMODE
    kind = "shared" if operation & fcntl.LOCK_SH else "exclusive" if operation & fcntl.LOCK_EX else "unlock"
    with open(os.environ["FLOCKS"], "a") as log:
        print(kind, file=log)
    if (kind, mode) in (("shared", os.O_WRONLY), ("exclusive", os.O_RDONLY)):
        raise OSError(errno.EBADF, os.strerror(errno.EBADF))
    flock(file, operation)

fcntl.flock = strict
"""


def test_each_lock_is_taken_on_a_descriptor_that_nfs_accepts(repo, home):
    home.write({"site/sitecustomize.py": AS_ON_NFS})
    repo.configure(UNIT + '[worktree]\nsetup = "true"\n')
    repo.env |= {"PYTHONPATH": str(home.path / "site"), "FLOCKS": str(home.path / "flocks")}
    repo.sh("gitloop init && gitloop start cart && gitloop start menu && gitloop drop menu")
    repo.at("../shop.loop/cart").commit({"cart.txt": "x"})
    assert repo.sh("gitloop land cart --json").verdict == LANDED
    repo.sh("gitloop status && gitloop doctor && gitloop rollback && gitloop gc")
    assert {"shared", "exclusive"} <= set(home.read("flocks").split())


class Heard(progress.Listener):
    def __init__(self):
        self.said = queue.Queue()

    def say(self, text):
        self.said.put(text)


def in_a_thread(lock):
    """Enters the context, once it can. Gives what that said first, and the future of what it yields."""
    heard = Heard()

    def enter():
        with progress.in_this_thread(heard), lock as value:
            return value or "entered"

    future = ThreadPoolExecutor().submit(enter)
    return heard.said.get(timeout=60), future


def test_a_lock_whose_file_is_deleted_passes_to_the_one_who_waits(tmp_path):
    path = tmp_path / "lock"
    with locks.hold(path):
        said, waiter = in_a_thread(locks.hold(path, "waiting"))
        wait_for(lambda: sum(each.path == str(path) for each in psutil.Process().open_files()) == 2)
        locks.delete(path)
    assert (said, waiter.result(60), path.exists()) == ("waiting", "entered", True)


def test_a_gate_worktree_is_waited_for(repo):
    here = opened(repo)
    with gate_worktree.lease(here, range(1)):
        said, waiter = in_a_thread(gate_worktree.lease(here, range(1)))
        assert not waiter.done()
    assert (said, waiter.result(60).slot) == ("waiting for a free gate worktree", 0)


def test_a_lock_without_a_pid_has_no_known_holder(tmp_path):
    with locks.attempt(tmp_path / "lock", sign=False):
        assert holders.of_lock(tmp_path / "lock") is None


def test_an_interrupt_comes_after_the_step_that_must_not_be_torn():
    steps = []

    def step():
        with signals.uninterrupted():
            signal.raise_signal(signal.SIGINT)
            steps.append("done")

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            step()
    finally:
        signal.signal(signal.SIGINT, before)
    assert steps == ["done"]
