"""Runs one command and leaves none of its processes behind. A script: it must start fast, so it imports little.

It reads the job from stdin, and stops the command when stdin closes: on request, or because gitloop was killed.
On Linux it adopts the command's orphans, which catches daemons that called setsid. Elsewhere it polls for
descendants and signals the command's process group, and misses only one that leaves that between two polls.
"""

from __future__ import annotations

import marshal
import os
import select
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal

    from psutil import Process
else:
    import _signal as signal  # without the enums, which take a third of its time to start

PR_SET_CHILD_SUBREAPER = 36
GRACE = 2.0
POLL = 0.1


def adopt_orphans() -> bool:
    if sys.platform != "linux":
        return False
    import ctypes

    return bool(ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0)


def descendants() -> set[Process]:
    import psutil

    return set(psutil.Process().children(recursive=True))


def reap(statuses: dict[int, int]) -> bool:
    """Collect the children that have ended; return whether any is left."""
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            statuses[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    except ChildProcessError:
        return False
    return True


def signal_group(group: int, number: int) -> bool:
    """Returns whether it has a member."""
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def stop_group(group: int, statuses: dict[int, int], grace: float) -> None:
    """For what `cmd &` leaves, where orphans can't be adopted."""
    deadline = time.monotonic() + grace
    if signal_group(group, signal.SIGTERM):
        while signal_group(group, 0) and time.monotonic() < deadline:
            reap(statuses)
            time.sleep(0.01)
        signal_group(group, signal.SIGKILL)


def stop(seen: set[Process], statuses: dict[int, int], grace: float) -> None:
    if not reap(statuses) and not seen:
        return
    import psutil

    deadline = time.monotonic() + grace
    asked: set[Process] = set()
    # The outer limit is for a process that can't be killed, such as one started through sudo.
    while time.monotonic() < deadline + GRACE:
        reap(statuses)
        alive = descendants() | {process for process in seen if process.is_running()}
        if not alive:
            return
        late = time.monotonic() > deadline
        for process in alive if late else alive - asked:
            try:
                process.send_signal(signal.SIGKILL if late else signal.SIGTERM)
            except psutil.Error:
                continue
        asked |= alive
        time.sleep(0.01)


def main() -> None:
    adopting = adopt_orphans()
    try:
        argv, cwd, env, stdin, stderr, report, locks, libraries = marshal.load(sys.stdin.buffer)
    except EOFError:  # it was started ahead of a job that never came
        return
    sys.path.append(libraries)
    for descriptor in (report, *locks):
        os.set_inheritable(descriptor, False)
    parent = os.getppid()
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    redirections = [(os.POSIX_SPAWN_OPEN, 0, stdin, os.O_RDONLY, 0)]
    if stderr:
        redirections.append((os.POSIX_SPAWN_OPEN, 2, stderr, os.O_WRONLY | os.O_CREAT, 0o600))
    try:
        os.chdir(cwd)
        os.environ["PATH"] = env.get("PATH", os.defpath)
        child = os.posix_spawnp(
            argv[0],
            argv,
            env,
            file_actions=redirections,
            setpgroup=0,  # so that the command's `kill 0` spares this process
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT),
        )
    except (OSError, ValueError) as error:
        os.write(report, marshal.dumps(f"{argv[0]}: {getattr(error, 'strerror', error)}"))
        return
    statuses: dict[int, int] = {}
    seen: set[Process] = set()
    while reap(statuses) and child not in statuses:
        if not adopting:
            seen |= descendants()
        ready = select.select([0, woken], [], [], None if adopting else POLL)[0]
        if 0 in ready:
            break
        if ready:
            os.read(woken, 4096)
    # After a crash, the next command is waiting for the locks held here.
    grace = GRACE if os.getppid() == parent else POLL
    if not adopting:
        stop_group(child, statuses, grace)
    stop(seen, statuses, grace)
    os.write(report, marshal.dumps(statuses.get(child, -signal.SIGKILL)))


if __name__ == "__main__":
    main()
    os._exit(0)  # gitloop is waiting, and there is nothing to flush
