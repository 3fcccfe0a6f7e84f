"""A worker that goes around the gate is noticed, and nobody else's commit is held against it."""

import plans
import pytest
from harness import Folder, finish
from ledgers import opened
from plans import entry, plan, task

from gitloop.git import worktrees
from gitloop.runs.plan.schema import Plan
from gitloop.runs.state.events import Started
from gitloop.runs.state.run_state import RunState
from gitloop.runs.supervise.straying import Trace
from gitloop.runs.supervise.trace import read
from gitloop.tasks import record

pytestmark = pytest.mark.slow

COMMIT = "echo x > stray.txt; git add stray.txt; git commit -qm Strayed"
IN_MAIN = f"(cd ../../shop; {COMMIT})"


class Worker:
    """An attempt with its trace, and no run around it."""

    def __init__(self, repo):
        path, own = repo.start("a").path, opened(repo)
        run = RunState(Started(run="r", plan=Plan(), target="main", base="", policy="", jobs=1))
        self.trace = Trace(own, run, record.find(own, "a"), worktrees.at(own, path))
        self.folder = Folder(path, repo.env | self.trace.variables)

    def does(self, script):
        self.folder.sh(script, check=False)

    def ends_with(self, script):
        """What is held against it."""
        self.does(script)
        return self.trace.end()


def test_a_worker_that_moves_the_target_fails_with_no_retry_and_nothing_is_undone(repo):
    failed = entry(repo.loop("run", plan(repo, task("a", f"{IN_MAIN}; echo x > own.txt; exit 75"))).data, "a")
    assert (failed["state"], failed["code"], failed["attempts"]) == ("failed", "left-worktree", 1)
    assert f'{repo.rev()[:7]} "Strayed"' in failed["reason"]
    assert repo.show("stray.txt") == "x"


@pytest.mark.parametrize(
    ("script", "said"),
    [
        (f"{COMMIT}; git -C ../../shop merge -q $(git rev-parse HEAD)", '"Strayed" without passing the gate'),
        (f"{COMMIT}; git update-ref refs/heads/main HEAD", "and that is this task's own work"),
        ("git -C ../../shop reset -q --hard HEAD^", "main no longer has"),
        (f"cd ../../shop; git switch -qc side; {COMMIT}", "on side"),
    ],
    ids=["merge", "update-ref", "reset", "another branch"],
)
def test_other_moves_of_the_target_and_the_main_checkout(repo, script, said):
    repo.commit({"second.txt": "x"})
    assert said in Worker(repo).ends_with(script)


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


def test_a_worker_may_not_push_to_the_branch_that_its_run_proposes_to(repo, clone):
    repo.git("remote", "set-url", "origin", repo.path.parent / "origin.git")
    ran = repo.loop("run", plan(repo, {"id": "a", "run": f"{COMMIT}; git push -q origin HEAD:main"}), "--propose")
    assert "without passing the gate" in failure(ran)


@pytest.mark.parametrize(
    "push",
    [
        "git push -q origin HEAD:main",
        "git push -q $(git remote get-url origin) HEAD:refs/heads/main",
        "git branch -qu origin/main; git -c push.default=upstream push -q",
    ],
)
def test_a_push_to_the_target_counts(repo, clone, push):
    repo.git("remote", "set-url", "origin", repo.path.parent / "origin.git")
    assert "without passing the gate" in Worker(repo).ends_with(f"{COMMIT}; {push}")


def test_a_worker_may_push_its_own_branch_and_pull_a_teammates_commit(repo, clone):
    other = clone("second")
    repo.git("remote", "set-url", "origin", repo.path.parent / "origin.git")
    teammate = f"cd {other.path}; unset GIT_TRACE2_EVENT; git commit -qm Theirs --allow-empty; git push -q"
    script = f"set -e; {COMMIT}; ({teammate}); git pull -q --rebase origin main; git push -qu origin HEAD"
    assert repo.loop("run", plan(repo, task("a", script)), "--push").status == 0


def test_each_command_that_writes_in_the_main_checkout_counts_though_head_stays(with_submodule):
    repo, worker = with_submodule, Worker(with_submodule)
    writers = ["reset --hard", "checkout -- .", "restore .", "stash", "clean -fd", "add -A"]
    for words in [*writers, "symbolic-ref HEAD refs/heads/main", "submodule update"]:
        repo.write({"app.txt": "edited", "new.txt": "x"})
        worker.does(f"git -C ../../shop {words}")
        with worker.trace.path.open("a") as trace:
            trace.write('{"event": "sta\n')  # as a git that is killed leaves it
    counted = {each.name for each in read(worker.trace.path) if each.writes}
    assert counted >= {"symbolic-ref", "submodule--helper", *(words.split()[0] for words in writers)}
    assert "ran `git reset`, `git checkout`, `git restore`, `git stash`, `git clean` and" in worker.trace.end()


def test_writing_in_another_tasks_worktree_and_removing_it_count(repo):
    written, removed = repo.start("written"), repo.start("removed")
    said = Worker(repo).ends_with(f"(cd {written.path}; {COMMIT}); git worktree remove -ff {removed.path}")
    assert "`git commit` in the worktree written" in said
    assert "`git worktree remove` on the worktree removed" in said


def test_reading_elsewhere_and_writing_in_its_own_places_do_not_count(repo):
    repo.write({"check.sh": repo.read("check.sh") + "\n"})
    reads = ["status", "diff", "stash list", "stash create", "clean -fdn", "branch -a", "branch --contains HEAD"]
    reads += ["tag", "add -n .", "commit -a --dry-run", "config user.email", "checkout no-such-branch"]
    reads += ["symbolic-ref HEAD", "submodule status", "stash drop"]
    script = "".join(f"git -C ../../shop {words}\n" for words in reads)
    script += "git worktree add -q --detach ../base; git -C ../base reset -q --hard\n"
    script += f"git worktree remove ../base; {COMMIT}; git loop check\n"
    script += f"git init -q ~/scratch; (cd ~/scratch; git config user.email t@example.com; {COMMIT}; git stash pop)"
    assert Worker(repo).ends_with(script) == ""
    assert repo.tasks()["a"]["verdict"]["outcome"] == "passed"


@pytest.mark.parametrize(
    "script",
    [
        "git config user.email bot@example.com; git config core.hooksPath /dev/null",
        "git config --remove-section ours",
        "git remote add fork ../fork; git config ours.url x",
    ],
)
def test_a_change_to_the_shared_config_comes_with_the_commands_that_put_it_back(repo, script):
    repo.sh("git config user.email me@example.com; git config ours.url hunter2")
    repo.sh("git config --add ours.list one; git config --add ours.list two")
    before = sorted(repo.git("config", "--local", "-l").splitlines())
    reason = Worker(repo).ends_with(script)
    assert "hunter2" not in reason
    repo.sh(reason.partition("in the main checkout: ")[2])
    assert sorted(repo.git("config", "--local", "-l").splitlines()) == before


def test_config_that_a_person_or_an_honest_tool_writes_is_not_held_against_it(repo):
    repo.git("config", "core.hooksPath", ".husky/_")
    worker = Worker(repo)
    worker.does("git config core.hooksPath .husky/_; git config branch.$(git branch --show-current).description x")
    repo.sh("git config user.email new@example.com; git config core.hooksPath .githooks")
    assert worker.ends_with("git config user.email") == ""


STASH = "echo private >> app.txt; git stash push -qm mine"
OWN_STASH = "echo x > own.txt; git stash -qu"


@pytest.mark.parametrize(
    ("first", "then", "is_meanwhile"),
    [
        ("git stash", "git stash pop", False),
        ("git stash -u", "git stash apply", False),
        ("true", "git stash clear", False),
        ("true", 'git stash pop; rm -rf "$PWD"', False),
        ("git stash", "git stash pop -q", True),
        (OWN_STASH, "git stash pop -q", True),
    ],
)
def test_the_users_stash_comes_back(repo, first, then, is_meanwhile):
    if not is_meanwhile:
        repo.sh(STASH)
    worker = Worker(repo)
    worker.does(first)
    if is_meanwhile:
        repo.sh(STASH)
    stash = repo.git("stash", "list", "--format=%H %gs")
    assert "a stash entry that is not its own" in worker.ends_with(then)
    assert repo.git("stash", "list", "--format=%H %gs") == stash


def test_the_users_stash_does_not_land(repo):
    repo.sh(STASH)
    assert "a stash entry that is not its own" in failure(repo.loop("run", plan(repo, task("a", "git stash pop"))))
    assert "private" not in repo.git("log", "--branches", "-p")


@pytest.mark.parametrize("person", ["true", "git stash pop -q; git checkout -q ."])
def test_a_worker_may_pop_its_own_stash_and_a_person_theirs(repo, person):
    repo.sh(STASH)
    worker = Worker(repo)
    worker.does(f"{OWN_STASH}; git stash pop; echo y >> check.sh; git stash; git stash apply; git stash drop")
    repo.sh(person)
    stash = repo.git("stash", "list")
    assert (worker.trace.end(), repo.git("stash", "list")) == ("", stash)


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
