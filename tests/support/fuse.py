"""kill -9 at the Nth durable write, seen through Python's audit hooks, so the product needs no switch for it.

Between two writes only reads happen, so dying before write N + 1 is dying after write N.
"""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

READS = """version rev-parse rev-list for-each-ref ls-files ls-tree ls-remote diff diff-tree diff-index cat-file var
    merge-base merge-tree merge-file check-attr status check-ignore grep symbolic-ref hash-object write-tree log
    blame remote""".split()  # noqa: SIM905
CHANGES = {"os.rename": 1, "os.link": 1, "os.symlink": 1, "os.remove": 0, "os.rmdir": 0, "os.mkdir": 0}
FLEETING = ("/gitloop/locks/", "/gitloop/logs/", ".pulse.json", "/__pycache__/")


def _written(event, args):
    if event == "subprocess.Popen" and args[1][0] == "git":
        words = list(map(str, args[1][1:]))
        while words[0] in ("-C", "-c"):
            words = words[2:]
        is_read = words[0] in READS or (words[0] == "config" and {"--get", "--list"} & set(words))
        return None if is_read else f"git {' '.join(words)}"
    if event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR):
        path = args[0]
    elif event in CHANGES:
        path = args[CHANGES[event]]
    else:
        return None
    path = "" if isinstance(path, int) else os.fsdecode(path)
    if event in ("os.remove", "os.rmdir") and args[1] != -1:  # inside rmtree
        path = f"{os.readlink(f'/dev/fd/{args[1]}')}/{path}"
    is_idle = event in ("os.remove", "os.mkdir") and os.path.lexists(path) == (event == "os.mkdir")
    is_durable = path.startswith(os.environ["FUSE_ROOT"]) and not any(each in f"{path}/" for each in FLEETING)
    return f"{event} {path}" if is_durable and not is_idle else None


def arm():
    """FUSE is how many writes go through. They are listed in FUSE_LOG, which forked children share."""
    if "FUSE" not in os.environ:
        return
    allowed, first, path = int(os.environ["FUSE"]), os.getpid(), Path(os.environ["FUSE_LOG"])
    log = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_TRUNC)

    def is_fatal(write):
        os.write(log, f"{write!a}\n".encode())
        return path.read_bytes().count(b"\n") == allowed + 1

    def watch(event, args):
        if dying or not (write := _written(event, args)):
            return
        if not is_fatal(write):
            if event != "open" or not is_fatal(f"fill {args[0]}"):
                return
            dying.append(True)
            with suppress(OSError):
                os.open(args[0], args[2], 0o666)  # made or emptied, and no more
        os.kill(first, signal.SIGKILL)
        os.kill(os.getpid(), signal.SIGKILL)

    dying = []
    sys.addaudithook(watch)


def init_with_hooks(repo):
    repo.loop("init")
    repo.write({"../python": f'#!/bin/sh\nexec {sys.executable} {__file__} "$@"\n'})
    repo.git("config", "loop.python", repo.path.parent / "python")


if __name__ == "__main__":  # in place of the Python that the hooks start
    if "-c" in sys.argv:  # they only ask whether it has gitloop
        sys.exit(0)
    arm()
    sys.argv = sys.argv[sys.argv.index("gitloop") :]
    from gitloop.cli.main import main

    main()
