"""A worker that goes around the gate is noticed, and nobody else's commit is held against it."""

import plans
import pytest
from harness import finish
from plans import entry, plan, task

pytestmark = pytest.mark.slow

COMMIT = "echo x > stray.txt; git add stray.txt; git commit -qm Strayed"
IN_MAIN = f"(cd ../../shop; {COMMIT})"


@pytest.mark.parametrize(
    "script",
    [
        IN_MAIN,
        f"{IN_MAIN}; echo x > own.txt",
        f"{IN_MAIN}; exit 75",
        f"{COMMIT}; git -C ../../shop merge -q $(git rev-parse HEAD)",
        f"{COMMIT}; git update-ref refs/heads/main HEAD",
    ],
    ids=["commit", "beside its own work", "and asks for a retry", "merge", "update-ref"],
)
def test_a_worker_that_moves_the_target_fails_and_nothing_is_undone(repo, script):
    ran = repo.loop("run", plan(repo, {"id": "a", "run": script, "allow_empty": "own" in script}))
    failed = entry(ran.data, "a")
    assert (failed["state"], failed["code"], failed["attempts"]) == ("failed", "left-worktree", 1)
    assert f'{repo.rev()[:7]} "Strayed"' in failed["reason"]
    assert repo.show("stray.txt") == "x"


@pytest.mark.parametrize(
    ("script", "said"),
    [("git reset -q --hard HEAD^", "main no longer has"), (f"git switch -qc side; {COMMIT}", "on side")],
    ids=["reset", "another branch"],
)
def test_other_moves_in_the_main_checkout(repo, script, said):
    repo.commit({"second.txt": "x"})
    failed = entry(repo.loop("run", plan(repo, task("a", f"(cd ../../shop; {script})"))).data, "a")
    assert (failed["code"], said in failed["reason"]) == ("left-worktree", True)


def test_it_is_noticed_once_even_after_a_crash(repo):
    running = repo.spawn("run", plan(repo, task("a", f"[ $GITLOOP_ATTEMPT != 1 ] || {IN_MAIN}; {plans.hold()}")))
    plans.holding(repo, "a")
    running.kill()
    finish(running)
    plans.release(repo)
    assert entry(repo.loop("resume").data, "a")["code"] == "left-worktree"
    assert repo.loop("resume").status == 0


def test_a_persons_commit_and_a_landing_are_not_the_workers(repo):
    looks = f"git -C ../../shop log -1; {plans.hold()}"
    tasks = task("a", f"{COMMIT}; {looks}"), {"id": "idle", "run": looks}
    running = repo.spawn("run", plan(repo, *tasks, on_failure="continue"))
    for name in ("a", "idle"):
        plans.holding(repo, name)
    by_hand = repo.commit({"mine.txt": "x"}, "By hand")
    repo.branch("other", {"other.txt": "x"})
    landing = repo.land("other").result["commit"]
    plans.release(repo)
    ran = finish(running)
    idle = entry(ran.data, "idle")
    assert (entry(ran.data, "a")["state"], idle["code"]) == ("done", "no-change")
    assert f'main got {by_hand[:7]} "By hand" without passing the gate, and gitloop can\'t tell who' in idle["reason"]
    assert landing[:7] not in idle["reason"]


def test_no_change_says_what_was_edited_in_the_main_checkout_meanwhile(repo):
    repo.write({"earlier.txt": "x"})
    ran = repo.loop("run", plan(repo, {"id": "a", "run": "echo x >> ../../shop/app.txt"}))
    assert "someone edited app.txt in the main checkout" in entry(ran.data, "a")["reason"]


def failure(ran, name="a"):
    failed = entry(ran.data, name)
    assert (failed["state"], failed["code"]) == ("failed", "left-worktree")
    return failed["reason"]


@pytest.mark.parametrize(
    ("push", "options"),
    [
        ("git push -q origin HEAD:main", ["--push"]),
        ("git push -q origin HEAD:main", []),
        ("git push -q origin HEAD:main", ["--propose"]),
        ("git push -q $(git remote get-url origin) HEAD:refs/heads/main", ["--push"]),
        ("git branch -qu origin/main; git -c push.default=upstream push -q", ["--push"]),
    ],
)
def test_a_worker_that_pushes_to_the_target_fails(repo, clone, push, options):
    repo.git("remote", "set-url", "origin", repo.path.parent / "origin.git")
    assert "without passing the gate" in failure(
        repo.loop("run", plan(repo, {"id": "a", "run": f"{COMMIT}; {push}"}), *options)
    )


def test_a_worker_may_push_its_own_branch_and_pull_a_teammates_commit(repo, clone):
    other = clone("second")
    repo.git("remote", "set-url", "origin", repo.path.parent / "origin.git")
    script = f"set -e; {COMMIT}; {plans.hold()}; git pull -q --rebase origin main; git push -qu origin HEAD"
    running = repo.spawn("run", plan(repo, task("a", script)), "--push")
    plans.holding(repo, "a")
    other.commit({"theirs.txt": "x"})
    other.git("push", "-q")
    plans.release(repo)
    assert finish(running).status == 0


@pytest.mark.parametrize("words", ["reset --hard", "checkout -- .", "restore .", "stash", "clean -fd", "add -A"])
def test_a_command_that_writes_in_the_main_checkout_counts_though_head_stays(repo, words):
    repo.write({"app.txt": "edited", "new.txt": "x"})
    reason = failure(repo.loop("run", plan(repo, task("a", f"git -C ../../shop {words}"))))
    assert f"`git {words.split()[0]}` in the main checkout" in reason


def test_a_commit_in_another_tasks_worktree_counts(repo):
    other = repo.start("other")
    assert "in the worktree other" in failure(repo.loop("run", plan(repo, task("a", f"(cd {other.path}; {COMMIT})"))))


def test_removing_another_tasks_worktree_counts(repo):
    other = repo.start("other")
    script = f"git worktree remove -ff {other.path}"
    assert "`git worktree remove` on the worktree other" in failure(repo.loop("run", plan(repo, task("a", script))))


def test_reading_elsewhere_and_writing_in_its_own_places_do_not_count(repo):
    repo.write({"check.sh": repo.read("check.sh") + "\n"})
    reads = ["status", "diff", "stash list", "stash create", "clean -fdn", "branch -a", "branch --contains HEAD"]
    reads += ["tag", "add -n .", "commit -a --dry-run", "config user.email", "checkout no-such-branch"]
    script = "".join(f"git -C ../../shop {words}\n" for words in reads)
    script += "git worktree add -q --detach ../base; git -C ../base reset -q --hard\n"
    script += "git worktree remove ../base; git loop check\n"
    script += f"git init -q ~/scratch; (cd ~/scratch; git config user.email t@example.com; {COMMIT}; git stash pop)"
    assert repo.loop("run", plan(repo, task("a", script))).status == 0


@pytest.mark.parametrize(
    "script",
    [
        "git config user.email bot@example.com; git config core.hooksPath /dev/null",
        "git config --remove-section ours",
        "git remote add fork ../fork; git config ours.url x",
    ],
)
def test_a_change_to_the_shared_config_fails_with_the_commands_that_put_it_back(repo, script):
    repo.sh("git config user.email me@example.com; git config ours.url https://me:hunter2@example.com")
    before = sorted(repo.git("config", "--local", "-l").splitlines())
    reason = failure(repo.loop("run", plan(repo, task("a", script))))
    assert "hunter2" not in reason
    repo.sh(reason.partition("in the main checkout: ")[2])
    assert sorted(repo.git("config", "--local", "-l").splitlines()) == before


def test_config_that_a_person_or_an_honest_tool_writes_is_not_held_against_it(repo):
    repo.git("config", "core.hooksPath", ".husky/_")
    honest = "git config core.hooksPath .husky/_; git config branch.$(git branch --show-current).description x"
    running = repo.spawn("run", plan(repo, task("a", f"{honest}; {plans.hold()}; git config user.email")))
    plans.holding(repo, "a")
    repo.sh("git config user.email new@example.com; git config core.hooksPath .githooks")
    plans.release(repo)
    assert finish(running).status == 0


STASH = "echo private >> app.txt; git stash push -qm mine"
OWN_STASH = "echo x > own.txt; git stash -qu"


@pytest.mark.parametrize(
    ("script", "is_meanwhile"),
    [
        ("git stash; {}; git stash pop", False),
        ("git stash -u; {}; git stash apply", False),
        ("{}; git stash clear", False),
        ("git stash; {}; git stash pop -q", True),
        (OWN_STASH + "; {}; git stash pop -q", True),
    ],
)
def test_the_users_stash_comes_back_and_does_not_land(repo, script, is_meanwhile):
    if not is_meanwhile:
        repo.sh(STASH)
    running = repo.spawn("run", plan(repo, task("a", script.format(plans.hold()))))
    plans.holding(repo, "a")
    if is_meanwhile:
        repo.sh(STASH)
    stash = repo.git("stash", "list", "--format=%H %gs")
    plans.release(repo)
    assert "a stash entry that is not its own" in failure(finish(running))
    assert repo.git("stash", "list", "--format=%H %gs") == stash
    assert "private" not in repo.git("log", "--branches", "-p")


@pytest.mark.parametrize("person", ["true", "git stash pop -q; git checkout -q ."])
def test_a_worker_may_pop_its_own_stash_and_a_person_theirs(repo, person):
    repo.sh(STASH)
    script = f"{OWN_STASH}; git stash pop; echo y >> check.sh; git stash; git stash apply; git stash drop"
    running = repo.spawn("run", plan(repo, task("a", f"{script}; git checkout -q .; {plans.hold()}")))
    plans.holding(repo, "a")
    repo.sh(person)
    stash = repo.git("stash", "list")
    plans.release(repo)
    assert (finish(running).status, repo.git("stash", "list"), repo.show("own.txt")) == (0, stash, "x")


@pytest.mark.parametrize("stash", [STASH, "echo private > new.txt; git stash -qu"])
def test_a_halt_gives_the_stash_back_and_no_resume_commits_its_edits(repo, stash):
    repo.sh(stash)
    entries = repo.git("stash", "list", "--format=%H %gs")
    running = repo.spawn("run", plan(repo, task("a", f"[ $GITLOOP_ATTEMPT != 1 ] || git stash pop; {plans.hold()}")))
    plans.holding(repo, "a")
    repo.loop("halt")
    finish(running)
    plans.release(repo)
    assert repo.git("stash", "list", "--format=%H %gs") == entries
    assert "still holds the edits" in failure(repo.loop("resume"))
    (found,) = repo.tasks().values()
    repo.at(found["path"]).sh("git checkout -q .; git clean -qf")
    assert repo.loop("resume").status == 0
    assert "private" not in repo.git("log", "--branches", "-p")
