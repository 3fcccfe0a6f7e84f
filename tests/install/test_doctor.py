"""What `doctor` finds."""

import os
import shutil

from harness import CONFIG, SMOKE, UNIT


def warnings(repo):
    return "\n".join(each["message"] for each in repo.loop("doctor").data["findings"] if each["status"] == "warning")


def test_a_healthy_repository_and_then_problems(repo):
    repo.loop("init")
    healthy = repo.loop("doctor")
    assert healthy.status == 0
    assert {finding["status"] for finding in healthy.data["findings"]} == {"ok"}
    shutil.rmtree(repo.start("lost").path)
    repo.configure('[checks.a]\nrun = "pytets -q"\n[checks.b]\nrun = "./missing.sh"\n')
    repo.write({".git/hooks/post-merge": None, ".git/index.lock": "", ".git/fresh.lock": ""})
    os.utime(repo.path / ".git/index.lock", (0, 0))
    ran = repo.text("doctor")
    assert ran.status == 3
    assert repo.has(".git/index.lock")
    for expected in ("pytets was not found", "missing.sh is not committed", "post-merge", "restore lost", "index.lock"):
        assert expected in ran.out
    assert "fresh.lock" not in ran.out


def test_what_only_warns(repo):
    repo.loop("init")
    repo.git("config", "loop.worktrees", "build/trees")
    repo.start("cart").sh("git switch -q --detach && git branch -D loop/cart")
    risky = '[checks.isolated]\nrun = "python3 -I t.py"\nstage = "post-merge"\n'
    repo.configure(f'{SMOKE}{risky}[routes]\nsimple = "nobody"\n', {"go.mod": "", "cart/go.mod": "", "Cargo.toml": ""})
    repo.write({CONFIG: UNIT})
    repo.sh("git config loop.python /nowhere && git bisect start")
    found = warnings(repo)
    for expected in (
        "here differs from the one on main",
        "has Python ignore PYTHONPATH",
        "every check is post-merge",
        "a bisect is unfinished",
        "nobody: ",
        "the Python that installed them is gone",
        "is inside the checkout, so Rust",
        "cart has lost its branch",
    ):
        assert expected in found


def test_what_a_check_of_the_root_leaves_out(empty):
    empty.commit({"go.mod": "", "cart/go.mod": "", CONFIG: '[checks.unit]\nrun = "go test ./..."\n'})
    assert "the check leaves out cart" in warnings(empty)
