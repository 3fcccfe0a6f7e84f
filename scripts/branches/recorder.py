"""Notes which lines and branches of gitloop run. scripts/coverage has every Python process of the tests start it.

coverage.py's own recorder takes longer to start and save than most commands take to run, and saves nothing after a
kill. This one appends each event to one log at once, unless some process has done so before.
"""

import mmap
import os
import sys
from zlib import crc32

SLOTS = 1 << 19  # of the hash table that all processes share; several times the number of events


def identify(code):
    """The same in every process, and different for two lambdas on one line."""
    return crc32(os.fsencode(f"{code.co_filename}:{code.co_firstlineno}")) << 24 ^ crc32(code.co_linetable)


def start(package, folder):
    monitoring = sys.monitoring
    tool, events = monitoring.COVERAGE_ID, monitoring.events
    if monitoring.get_tool(tool):  # a virtual environment's .pth files are read twice
        return
    try:
        with open(f"{folder}/seen", "r+b") as file:
            seen = memoryview(mmap.mmap(file.fileno(), 0, trackfd=False)).cast("q")
    except OSError:  # in a sandbox
        return
    names = {}

    def note(*event):
        key = hash(event)
        slot = key % SLOTS
        while seen[slot] not in (0, key):
            slot = (slot + 1) % SLOTS
        if not seen[slot]:
            with open(f"{folder}/log", "a") as log:
                log.write(" ".join(map(str, event)) + "\n")
            seen[slot] = key
        return monitoring.DISABLE

    def begin(code, _):
        if code.co_filename.startswith(package):
            names[id(code)] = identify(code), code  # the reference keeps the id from being used again
            monitoring.set_local_events(tool, code, sum(callbacks))
        return monitoring.DISABLE

    callbacks = {
        events.LINE: lambda code, line: note(names[id(code)][0], events.LINE, line),
        events.PY_RETURN: lambda code, offset, _: note(names[id(code)][0], events.PY_RETURN, offset),
        events.BRANCH_LEFT: lambda code, *offsets: note(names[id(code)][0], events.BRANCH_LEFT, *offsets),
        events.BRANCH_RIGHT: lambda code, *offsets: note(names[id(code)][0], events.BRANCH_RIGHT, *offsets),
    }
    monitoring.use_tool_id(tool, "branches")
    for event, callback in (*callbacks.items(), (events.PY_START, begin)):
        monitoring.register_callback(tool, event, callback)
    monitoring.set_events(tool, events.PY_START)
    sys.addaudithook(_record_reapers)


def _record_reapers(event, args):
    """With -S, Python would not read the .pth file that starts this recorder."""
    if event == "subprocess.Popen" and args[1][:3] == [sys.executable, "-I", "-S"]:
        args[1].remove("-S")
