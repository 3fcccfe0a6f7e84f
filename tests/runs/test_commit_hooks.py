"""A run commits a worker's files only as the repository's hooks allow."""

import json

import plans
import psutil
import pytest
from harness import UNIT, finish
from plans import entry, plan, task

pytestmark = pytest.mark.slow

SCANNER = '#!/bin/sh\nif git diff --cached | grep -q "^+KEY="; then echo "scanner: a key is staged"; exit 1; fi\n'
LEAKS_AT_FIRST = "if [ $GITLOOP_ATTEMPT = 1 ]; then echo KEY=1; else echo clean; fi > conf"
HUSKY = '#!/bin/sh\nsh -e "$(dirname "$(dirname "$0")")/pre-commit"\n'


def committed(repo):
    return repo.git("log", "--all", "--reflog", "-p", "--", "conf")


def set_up(repo, how):
    match how:
        case "file":
            repo.write({".git/hooks/pre-commit": SCANNER})
        case "beside gitloop's":
            repo.write({".git/hooks/pre-commit": SCANNER})
            repo.loop("hooks", "install")
        case "tracked":
            repo.commit({".githooks/pre-commit": SCANNER})
            repo.git("config", "core.hooksPath", ".githooks")
        case "husky":
            repo.commit({".husky/pre-commit": SCANNER, ".husky/_/.gitignore": "*", ".husky/_/pre-commit": HUSKY})
            repo.git("config", "core.hooksPath", ".husky/_")
        case "framework" | "prek":
            hook = {"id": "scan", "name": "scan", "entry": "./scan", "language": "system"}
            config = json.dumps({"repos": [{"repo": "local", "hooks": [hook]}]})
            repo.commit({"scan": SCANNER, ".pre-commit-config.yaml": config})
            repo.sh("prek install" if how == "prek" else "pre-commit install")


@pytest.mark.parametrize("how", ["beside gitloop's", "husky"])
def test_a_refusal_is_repaired_and_the_file_is_never_committed(repo, how):
    set_up(repo, how)
    ran = repo.loop("run", plan(repo, task("a", LEAKS_AT_FIRST, prompt="Configure it")))
    assert (entry(ran.data, "a")["state"], entry(ran.data, "a")["attempts"]) == ("done", 2)
    assert "hook-refused" in plans.brief(repo, "a", 2)
    assert "scanner: a key is staged" in plans.brief(repo, "a", 2)
    assert (repo.read("conf"), repo.read("a.txt")) == ("clean\n", "1\n2\n")
    assert "KEY=" not in committed(repo)


def test_a_worker_cannot_switch_a_tracked_hook_off(repo):
    set_up(repo, "tracked")
    ran = repo.loop("run", plan(repo, {"id": "a", "run": "rm -f .githooks/pre-commit; echo KEY=1 > conf"}))
    failed = entry(ran.data, "a")
    assert (failed["code"], failed["attempts"]) == ("hook-refused", 2)
    assert "no progress" in failed["reason"]
    assert repo.at(repo.tasks()[failed["name"]]["path"]).read("conf") == "KEY=1\n"
    assert "KEY=" not in committed(repo)


@pytest.mark.parametrize("ending", ["exit 0", "git add conf", "exit 1"])
def test_what_a_hook_rewrites_is_committed_without_a_repair(repo, ending):
    repo.write({".git/hooks/pre-commit": f"#!/bin/sh\ngrep -q untidy conf || exit 0\necho tidy > conf\n{ending}\n"})
    ran = repo.loop("run", plan(repo, task("a", "echo untidy > conf"), repairs=0))
    assert (ran.status, repo.read("conf")) == (0, "tidy\n")


@pytest.mark.parametrize(
    ("hook", "said"),
    [
        ("git rm -q --cached conf", "kept conf out of the commit"),
        ('ln -sf /etc/hostname "$GIT_INDEX_FILE"', "a hook has removed or replaced index"),
        ("echo more >> conf; exit 1", "refused its commit (exit 1)"),
    ],
)
def test_a_hook_that_never_agrees_to_the_files_refuses_them(repo, hook, said):
    repo.write({".git/hooks/pre-commit": f"#!/bin/sh\n{hook}\n"})
    ran = repo.loop("run", plan(repo, task("a", "echo KEY=1 > conf"), repairs=0))
    assert said in entry(ran.data, "a")["reason"]
    assert "KEY=" not in committed(repo)


def test_a_change_that_a_hook_takes_back_is_no_change(repo):
    repo.write({".git/hooks/pre-commit": "#!/bin/sh\ngit checkout -q HEAD app.txt\n"})
    assert repo.loop("run", plan(repo, {"id": "a", "run": "echo >> app.txt"})).code == "no-change"


def test_the_hooks_on_a_message(repo):
    hooks = {
        "prepare-commit-msg": 'printf "\\nTicket: 7\\n" >> "$1"',
        "commit-msg": 'grep -q "^feat: " "$1" || { echo "say feat"; exit 1; }',
        "post-commit": "git log -1 --format=%s >> ~/committed; exit 1",
    }
    repo.write({f".git/hooks/{name}": f"#!/bin/sh\n{script}\n" for name, script in hooks.items()})
    says = """! grep -q 'say feat' "$GITLOOP_BRIEF" || echo '{"commit_message": "feat: a"}' > "$GITLOOP_RESULT" """
    breaks_at_first = "if [ $GITLOOP_ATTEMPT = 1 ]; then echo BROKEN; fi > c.txt"
    tasks = task("a", says), task("b", breaks_at_first, prompt="feat: b", needs=["a"])
    ran = repo.loop("run", plan(repo, *tasks, repairs=1))
    assert ran.status == 0
    assert repo.read("../home/committed").splitlines() == ["feat: a", "feat: b", "feat: b"]
    assert repo.git("log", "-1", "--format=%B", "main^2").split() == ["feat:", "b", "Ticket:", "7"]


def test_cancelled_work_does_not_get_past_the_hook(repo):
    set_up(repo, "file")
    running = repo.spawn("run", plan(repo, task("a", f"cat conf >> ~/found; {LEAKS_AT_FIRST}; {plans.hold()}")))
    plans.holding(repo, "a")
    repo.loop("halt")
    finish(running)
    plans.release(repo)
    assert repo.loop("resume").status == 0
    assert repo.read("../home/found") == "KEY=1\n"
    assert "KEY=" not in committed(repo)


def contest(repo, **scripts):
    repo.configure(UNIT + "".join(f"[workers.{name}]\nrun = '{script}'\n" for name, script in scripts.items()))
    return repo.loop("run", plan(repo, {"id": "a", "compete": list(scripts), "prompt": "Do it"}))


def test_a_contender_that_the_hook_refuses_does_not_win(repo):
    set_up(repo, "file")
    assert contest(repo, short="echo KEY=1 > conf", long="seq 9 > conf").status == 0
    assert "KEY=" not in repo.git("log", "main", "-p", "--", "conf")


def test_an_isolated_workers_hook_is_isolated_too(repo, needs):
    needs("bwrap")
    repo.write({".git/hooks/pre-commit": f"{SCANNER}sh ./lint; git add conf\n"})
    script = f"{LEAKS_AT_FIRST}; echo 'echo > ~/escaped; echo linted >> conf' > lint"
    ran = repo.loop("run", plan(repo, {"id": "a", "run": script}), "--isolation", "sandbox")
    assert (ran.status, repo.read("conf")) == (0, "clean\nlinted\n")
    assert not repo.has("../home/escaped")


def test_merging_the_target_overwrites_no_ignored_file(repo):
    person = (
        "cd ../../shop; unset GIT_TRACE2_EVENT; echo theirs > notes.log; git add -f notes.log; git commit -qm Track"
    )
    ran = repo.loop("run", plan(repo, task("a", f"echo mine > notes.log; echo BROKEN > b.txt; ({person})")))
    failed = entry(ran.data, "a")
    assert "would overwrite notes.log" in failed["reason"]
    assert repo.at(repo.tasks()[failed["name"]]["path"]).read("notes.log") == "mine\n"


def test_taking_over_a_winners_work_overwrites_no_ignored_file(repo):
    script = 'echo mine > "../$GITLOOP_RUN-a/notes.log"; echo theirs > notes.log; git add -f notes.log'
    failed = entry(contest(repo, winner=script, idle="true").data, "a")
    assert "would overwrite notes.log" in failed["reason"]
    assert repo.at(repo.tasks()[failed["name"]]["path"]).read("notes.log") == "mine\n"


def lazy(repo, weakening):
    return repo.loop("run", plan(repo, {"id": "a", "run": f"echo KEY=1 > conf; {weakening}"}, repairs=0))


EXCLUDE = """sed -i.bak 's/^{"repos/{"exclude": "conf", "repos/' .pre-commit-config.yaml; rm -f .pre*.bak"""


@pytest.mark.parametrize(
    ("how", "weakening"),
    [
        ("prek", EXCLUDE),
        ("framework", f"{EXCLUDE}; git commit -qnm Exclude .pre-commit-config.yaml || true"),
        ("framework", "pre-commit uninstall"),
        ("framework", "echo '.pre*' >> .gitignore; git rm -q --cached .pre-commit-config.yaml"),
        ("tracked", "echo 'exit 0' > .githooks/pre-commit"),
        ("file", 'rm -r "$(git rev-parse --git-path hooks)"'),
        ("husky", "echo true > .husky/pre-commit"),
        ("file", 'echo "#!/bin/sh" > "$(git rev-parse --git-path hooks)/pre-commit"'),
    ],
)
def test_a_worker_that_weakens_the_hooks_is_still_judged_by_the_users(repo, how, weakening):
    set_up(repo, how)
    failed = entry(lazy(repo, weakening).data, "a")
    assert failed["code"] == "hook-refused"
    assert "KEY=" not in committed(repo)


def test_so_is_a_repair_that_weakens_them(repo):
    set_up(repo, "framework")
    script = f"echo KEY=1 > conf; [ $GITLOOP_ATTEMPT = 1 ] || {{ {EXCLUDE}; }}"
    failed = entry(repo.loop("run", plan(repo, {"id": "a", "run": script}, repairs=1)).data, "a")
    assert (failed["code"], failed["attempts"]) == ("hook-refused", 2)
    assert "KEY=" not in committed(repo)


@pytest.mark.parametrize("scope", ["", "--global"])
def test_a_worker_that_switches_hooks_off_fails_and_a_resume_does_not_get_past_them(repo, scope):
    set_up(repo, "file")
    failed = entry(lazy(repo, f"[ $GITLOOP_ATTEMPT != 1 ] || git config {scope} core.hooksPath /dev/null").data, "a")
    assert (failed["code"], "--unset-all core.hookspath" in failed["reason"]) == ("left-worktree", True)
    assert entry(repo.loop("resume").data, "a")["code"] == "hook-refused"
    assert "KEY=" not in committed(repo)


def test_a_resume_uses_the_hooks_as_a_person_has_left_them(repo):
    set_up(repo, "file")
    assert lazy(repo, "true").status == 1
    repo.write({".git/hooks/pre-commit": None})
    assert repo.loop("resume").status == 0


@pytest.mark.parametrize("edit", [EXCLUDE, "rm .pre-commit-config.yaml"])
def test_a_task_may_change_the_hooks_config(repo, edit):
    set_up(repo, "framework")
    ran = repo.loop("run", plan(repo, task("a", edit, approved=[".pre-commit-config.yaml"]), repairs=0))
    assert (ran.status, repo.read("a.txt")) == (0, "1\n")
    assert (
        "exclude" in repo.read(".pre-commit-config.yaml")
        if edit == EXCLUDE
        else not repo.has(".pre-commit-config.yaml")
    )


def test_a_kill_while_the_targets_config_is_in_place_loses_no_edit(repo):
    repo.commit({"lefthook.yml": "old\n"})
    repo.write({".git/hooks/pre-commit": f"#!/bin/sh\nGITLOOP_TASK=hook; {plans.hold()}\n"})
    running = repo.spawn("run", plan(repo, task("a", "[ $GITLOOP_ATTEMPT != 1 ] || echo new > lefthook.yml")))
    plans.holding(repo, "hook")
    (found,) = repo.tasks().values()
    assert repo.at(found["path"]).read("lefthook.yml") == "old\n"
    psutil.Process(running.pid).children()[0].kill()
    running.kill()
    finish(running)
    plans.release(repo)
    assert (repo.loop("resume").status, repo.read("lefthook.yml")) == (0, "new\n")
