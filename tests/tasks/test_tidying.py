"""Setup and teardown, what expires first, and `gc`."""

import json
import os
import time

import plans
import pytest
from harness import LANDED, UNIT, runs

TAG = "Signature: 8a477f597d28d172789f06886806bc55\n"


def test_setup_and_teardown_know_the_task_its_port_and_the_main_checkout(repo):
    note = 'echo "%s $GITLOOP_TASK $GITLOOP_PORT ${PWD##*/}" >> "$GITLOOP_MAIN/../notes"'
    repo.configure(f"{UNIT}[worktree]\nsetup = '{note % 'up'}'\nteardown = '{note % 'down'}'")
    cart, menu = (repo.loop("start", name).data["port"] for name in ("cart", "menu"))
    repo.loop("drop", "menu")
    repo.at("../shop.loop/cart").commit({"cart.txt": "x"})
    assert repo.land("cart").verdict == LANDED
    *first, gate, last = repo.read("../notes").splitlines()
    assert first == [f"up cart {cart} cart", f"up menu {menu} menu", f"down menu {menu} menu"]
    assert gate.startswith("up gate-0 ")
    assert last == f"down cart {cart} cart"


def test_a_failing_teardown_warns_and_loses_nothing(repo):
    repo.configure(f"{UNIT}[worktree]\nteardown = 'git reset -q --hard; git clean -qfdx; echo dump > db.log; exit 4'")
    repo.start("cart").write({"app.txt": "edited", "new.txt": "new", ".env": "secret"})
    dropped = repo.loop("drop", "cart")
    assert dropped.status == 0
    assert "teardown of cart failed (exit 4)" in dropped.json["warnings"][0]
    task = repo.at(repo.loop("restore", "cart").data["path"])
    assert list(map(task.read, ("app.txt", "new.txt", ".env", "db.log"))) == ["edited", "new", "secret", "dump\n"]
    assert not list((repo.path / "../shop.loop/_saved").rglob(".env"))


def test_a_teardown_that_cannot_start_only_warns(repo):
    repo.configure(f"{UNIT}[worktree]\nteardown = 'true'")
    task = repo.start("cart")
    repo.sh("rm -rf .git/gitloop/logs && touch .git/gitloop/logs")
    assert "could not run" in repo.loop("drop", "cart").json["warnings"][0]
    assert not task.has(".")


def test_a_setup_that_is_broken_on_the_target_is_reported_once(repo):
    script = f"#!/bin/sh\necho >> {repo.path}/../setups\n"
    config = f"{UNIT}[worktree]\nsetup = './setup.sh'\nteardown = 'echo >> {repo.path}/../teardowns'"
    repo.configure(config, {"setup.sh": script + "echo no such package; exit 1"})
    for name in "abcdef":
        repo.branch(name, {f"{name}.txt": "x"})
    results = repo.land(*"abcdef").data["results"]
    assert {(each["outcome"], each["code"]) for each in results} == {("deferred", "check-error")}
    assert [each["output"] for each in results] == ["no such package", *[""] * 5]
    assert runs(repo.path / "../setups") == 2  # with the changes, and without
    assert "--no-setup" in repo.loop("start", "x").json["next"][-1]
    assert runs(repo.path / "../teardowns") == 1
    repair = repo.at(repo.sh(results[0]["next"][0]).out.strip())
    repair.commit({"setup.sh": script})
    assert repair.land("--approve").verdict == LANDED
    assert repo.land(*"abcdef").status == 0


def test_a_setup_that_one_change_breaks_stops_only_that_one(repo):
    repo.configure(f"{UNIT}[worktree]\nsetup = 'test ! -e b.txt'")
    for name in "abc":
        repo.branch(name, {f"{name}.txt": "x"})
    assert [each["outcome"] for each in repo.land(*"abc").data["results"]] == ["landed", "rejected", "landed"]


def test_caches_expire_first_but_a_repository_among_them_stays(repo):
    ignored = "target/\nnode_modules/\nout/\ndata/\n.venv/\n.env\n"
    repo.configure(f"{UNIT}[worktree]\nkeep = ['out/']", {".gitignore": ignored})
    task = repo.task("cart", {"cart.txt": "x"})
    task.write({"target/CACHEDIR.TAG": TAG, "target/debug/app": "x", "web/node_modules/a/index.js": "x", "out/a": "x"})
    task.write({".venv/pyvenv.cfg": "", "data/db": "x", ".env": "x"})
    task.sh("git init -q out/fork && echo mine > out/fork/patch")
    saved = repo.at(repo.land("cart").result["saved"])
    os.utime(saved.path, (time.time() - 86400,) * 2)
    repo.loop("gc")
    assert set(saved.sh("find . -name .git -prune -o -type f -print").out.split()) == {
        "./.env",
        "./data/db",
        "./out/fork/patch",
    }
    assert saved.has("out/fork/.git/HEAD")


def test_gc_shows_sizes_and_purges_on_request(repo):
    repo.start("big").write({"x.log": "x" * 2_000_000, "wip.txt": "wip"})
    repo.start("nested").sh("git init -q build/inner")
    big, nested = (repo.loop("drop", name).data["folder"] for name in ("big", "nested"))
    assert repo.loop("gc").data["saved"][0] == {"path": big, "bytes": 2_000_000, "has_repository": False}
    assert "2 MB" in repo.text("gc").out
    assert repo.loop("gc", "--purge", "--dry-run").data["expired"] == [big]
    purged = repo.loop("gc", "--purge").data
    assert (purged["freed_bytes"], [each["path"] for each in purged["saved"]]) == (2_000_000, [nested])
    assert not repo.has(big)
    assert repo.at(repo.loop("restore", "big").data["path"]).read("wip.txt") == "wip"


@pytest.mark.slow
def test_gc_sets_an_abandoned_run_aside_and_resume_brings_it_back(repo, needs):
    needs("faketime")
    script = f"echo x >> a.txt; test -e {repo.path}/../mended"
    run = repo.loop("run", plans.plan(repo, {"id": "a", "run": script})).data["run"]
    assert repo.loop("gc").data["runs"] == []
    assert json.loads(repo.sh("faketime '+8 days' gitloop gc --json").out)["data"]["runs"] == [run]
    status = repo.loop("status").data
    assert (status["runs"], status["tasks"]) == ([], [])
    repo.write({"../mended": ""})
    assert repo.loop("resume", run).status == 0
    assert repo.read("a.txt") == "x\nx\n"
