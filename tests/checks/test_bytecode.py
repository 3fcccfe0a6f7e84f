"""Which bytecode a run takes over from earlier ones."""

import os
import time

from gitloop.checks.run.bytecode import up_to_date


def test_bytecode_stays_only_beside_a_lasting_source_that_has_not_been_written_since(tmp_path):
    sources = ["tracked.py", "edited.py", "litter.py", "venv/made.py", "venv/litter.py"]
    compiled = {
        name: f"{os.path.dirname(name)}/__pycache__/{os.path.basename(name)[:-3]}.cpython-311.pyc".lstrip("/")
        for name in [*sources, "deleted.py", "link.py"]
    }
    rewritten = "__pycache__/tracked.cpython-311-pytest-8.3.4.pyc"
    for folder in ("__pycache__", "venv/__pycache__"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "link.py").symlink_to("edited.py")
    for names in (sources, [*compiled.values(), rewritten, "__pycache__/tracked.f-1.py311.nbi"], ["edited.py"]):
        for name in names:
            (tmp_path / name).write_text("x")
        time.sleep(0.05)  # file times are coarse
    os.utime(tmp_path / "edited.py", (0, 0))
    assert up_to_date(tmp_path, {"__pycache__", "litter.py", "venv"}, {"venv", "venv/made.py"}) == {
        *("__pycache__", compiled["tracked.py"], rewritten),
        *("venv/__pycache__", compiled["venv/made.py"]),
    }
