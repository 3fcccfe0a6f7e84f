"""`begin FOLDER` has this environment's Python record from now on, and `end FOLDER` gives the log to coverage.py."""

import os
import sys
import sysconfig
from collections import defaultdict
from pathlib import Path
from types import CodeType

import recorder
from coverage import CoverageData

# coverage.py has no public names for these. Its version is pinned.
from coverage.sysmon import BranchArcResolver, ByteToLine, compute_multiline_map

PACKAGE = Path(__file__).absolute().parents[2] / "gitloop"
SITE = Path(sysconfig.get_path("purelib"))


def begin(folder):
    folder.mkdir(exist_ok=True)
    (folder / "log").write_text("")
    (folder / "seen").write_bytes(bytes(8 * recorder.SLOTS))
    (SITE / "branch_recorder.py").write_text(Path(recorder.__file__).read_text())
    places = f"{PACKAGE}{os.sep}", str(folder)
    (SITE / "branch_recorder.pth").write_text(f"import branch_recorder; branch_recorder.start{places!a}\n")


def end(folder):
    (SITE / "branch_recorder.pth").unlink()
    logged = defaultdict(list)
    for line in (folder / "log").read_text().splitlines():
        name, *event = map(int, line.split())
        logged[name].append(event)
    data = CoverageData(folder / "data")
    data.erase()
    for path in map(str, PACKAGE.rglob("*.py")):
        statements = compute_multiline_map(path)
        codes = nested(compile(Path(path).read_bytes(), path, "exec"))
        data.add_arcs(
            {path: {arc for code in codes for arc in arcs(code, logged[recorder.identify(code)], statements)}}
        )
        data.touch_file(path)  # also one that never ran
    data.write()


def nested(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def arcs(code, events, statements):
    lines = ByteToLine(code)
    resolver = BranchArcResolver(code, lines, statements)
    for kind, *where in events:
        if kind == sys.monitoring.events.LINE:
            arc = where[0], where[0]
        elif kind == sys.monitoring.events.PY_RETURN:
            arc = lines.get(where[0]), -code.co_firstlineno
        else:
            arc = resolver.resolve(*where) or tuple(map(lines.get, where))
        if None not in arc:
            yield arc


{"begin": begin, "end": end}[sys.argv[1]](Path(sys.argv[2]).absolute())
