"""Sixteen landers at once, a tenth of their work broken, and kills at random moments."""

import contextlib
import os
import random
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from harness import SMOKE, UNIT, Ran
from promises import (
    IS_SOAK,
    assert_accountable,
    assert_edits_intact,
    assert_green,
    assert_nothing_waits,
    edit_checkout,
    recover,
)

pytestmark = pytest.mark.slow
LANDERS, TOTAL, KILLED = 16, 1000 if IS_SOAK else 32, 0.15


class Lander:
    def __init__(self, repo, number):
        self.repo, self.name, self.is_broken = repo, f"t{number}", number % 10 == 7
        self.dice, self.kills, self.memory = random.Random(number), 0, 0

    def loop(self, *args, seconds):
        """Until it has been left to finish. `seconds` is about how long that takes."""
        while True:
            process = self.repo.spawn(*args)
            is_doomed = self.dice.random() < KILLED
            deadline = time.monotonic() + (self.dice.uniform(0, seconds) if is_doomed else 600)
            while time.monotonic() < deadline:
                with contextlib.suppress(psutil.NoSuchProcess):
                    self.memory = max(self.memory, psutil.Process(process.pid).memory_info().rss)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    out, err = process.communicate(timeout=0.2)
                    return Ran(process.returncode, out, err)
            assert is_doomed, "it hangs"
            self.dice.choice([os.kill, os.killpg])(process.pid, signal.SIGKILL)  # with its git, or without
            process.communicate()
            self.kills += 1

    def work(self):
        ran = self.loop("start", self.name, seconds=3)
        assert ran.status == 0 or (self.kills and ran.code == "task-exists"), ran.out
        text = "BROKEN" if self.is_broken else "fine"
        self.head = self.repo.at(f"../shop.loop/{self.name}").commit({f"work/{self.name}.txt": text})
        ran = self.loop("land", self.name, seconds=8)
        if self.is_broken:
            assert ran.verdict == ("rejected", "check-failed", 1), ran.out
            ran = self.loop("drop", self.name, seconds=3)
        assert ran.status == 0 or (self.kills and ran.code in ("unknown-branch", "unknown-task")), ran.out
        return self


def size(path):
    return sum(each.lstat().st_size for each in path.rglob("*") if each.is_file())


def test_none_is_lost_or_doubled_and_the_target_is_never_red(repo, needs, record_property):
    needs("faketime")
    repo.configure(UNIT + SMOKE)
    repo.git("config", "gc.autoDetach", "false")
    edit_checkout(repo)
    base = repo.rev()
    with ThreadPoolExecutor(LANDERS) as pool:
        landers = list(pool.map(Lander.work, (Lander(repo, number) for number in range(TOTAL))))
    good, broken = ([each for each in landers if each.is_broken == is_broken] for is_broken in (False, True))
    unheard = {each["name"] for each in recover(repo)["landings"]}
    assert unheard <= {each.name for each in good if each.kills}
    assert assert_accountable(repo, base) == {each.name: 1 for each in good}
    assert_green(repo, *repo.git("reflog", "--format=%H", "main").split())
    assert_edits_intact(repo)
    assert len(repo.refs()) <= len(broken) + 3 * sum(each.kills for each in landers)
    repo.sh_later("gitloop gc", days=2)  # status shows those for a day
    repo.git("gc", "-q", "--prune=now")
    assert_nothing_waits(repo)
    assert {each.head for each in landers} <= set(repo.git("rev-list", "--all").split())

    # All that is left of so many tasks is the saved work of those that were dropped.
    assert sorted(ref.split("/")[2:4] for ref in repo.refs()) == sorted(["saved", each.name] for each in broken)
    assert repo.refs("refs/heads") == ["refs/heads/main"]
    home = repo.path.parent / "shop.loop"
    assert {path.name for path in home.glob("*") if not path.name.startswith("_gate-")} <= {"_saved", "_repository"}
    # A start that is killed in its checkout has no index to show whose the files are, so they are saved for 30 days.
    half_started = {path.name.partition("-")[0] for path in home.glob("_saved/*")}
    assert half_started <= {each.name for each in landers if each.kills}
    live = repo.path / ".git/gitloop"
    logs, others = (
        len([each for each in live.rglob("*") if ("logs" in each.parts) == is_log]) for is_log in (True, False)
    )
    early, late = (max(each.memory for each in part) >> 20 for part in (landers[: TOTAL // 4], landers[-TOTAL // 4 :]))
    assert logs <= 502
    assert others < 30
    assert 0 < late < 1.5 * early
    assert size(repo.path / ".git") < (200 + 4 * TOTAL) << 10
    figures = {"landed": len(good), "rejected": len(broken), "kills": sum(each.kills for each in landers)}
    figures |= {"MiB at first": early, "MiB at last": late, "logs": logs, "KiB in .git": size(repo.path / ".git") >> 10}
    record_property("figures", {f"soak, {name}": value for name, value in figures.items()})
    repo.sh_later("gitloop gc", days=31)
    assert list(home.glob("_saved/*")) == []
